//! An expiry's plan and its result.

use calve::{ExpiryPlan, ExpiryReport, FileTotals, KeepRule, RefKind, Removal, ResumePlan, Tally};
use serde::Serialize;

use super::cleanup::Cleanup;
use super::ending::Ending;
use super::files::{self, PlannedFiles};
use super::intents::{self, PendingCleanup};
use crate::fields::{self, Files, Id, Time};
use crate::syntax::{Setting, Syntax, phrase};
use crate::text::Text;
use crate::words;

/// A tag for every day would bury the other rules.
pub(super) const MAX_TAGS: usize = 10;

/// The cutoff, and why each remaining snapshot stays.
#[derive(Serialize)]
pub(crate) struct Selection {
    cutoff: Time,
    #[serde(skip)]
    snapshots: usize,
    #[serde(skip)]
    expiring: usize,
    kept_snapshots: Vec<KeptSnapshots>,
}

#[derive(Serialize)]
struct KeptSnapshots {
    count: usize,
    reason: String,
    #[serde(skip)]
    is_tag: bool,
}

impl Selection {
    pub(crate) fn new(plan: &ExpiryPlan, syntax: Syntax) -> Self {
        let kept = plan.selection().kept_counts().into_iter();
        Self {
            cutoff: Time(plan.policy().cutoff_ms),
            snapshots: plan.metadata().snapshots().len(),
            expiring: plan.selection().expired.len(),
            kept_snapshots: kept
                .map(|(rule, count)| KeptSnapshots {
                    count,
                    reason: reason(rule, syntax),
                    is_tag: is_tag(rule),
                })
                .collect(),
        }
    }

    fn write(&self, text: &mut Text) {
        text.line(format!("Cutoff     {}", self.cutoff));
        text.line(format!("Snapshots  {} in all, {} to expire", self.snapshots, self.expiring));
        let tags = self.kept_snapshots.iter().filter(|kept| kept.is_tag).count();
        let shown = self.kept_snapshots.iter().filter(|kept| tags <= MAX_TAGS || !kept.is_tag);
        let rows = shown.map(|kept| format!("  {:>6}  {}", kept.count, kept.reason));
        text.section(
            "Snapshots that stay",
            rows.chain((tags > MAX_TAGS).then(|| format!("  {tags:>6}  tagged"))),
        );
    }
}

pub(super) fn is_tag(rule: &KeepRule) -> bool {
    matches!(rule, KeepRule::Ref { kind: RefKind::Tag, .. })
}

pub(super) fn reason(rule: &KeepRule, syntax: Syntax) -> String {
    let whose = |own_setting: &bool| if *own_setting { ", by the branch's own setting" } else { "" };
    match rule {
        KeepRule::Ref { name, kind: RefKind::Branch } => format!("head of branch {name}"),
        KeepRule::Ref { name, kind: RefKind::Tag } => format!("tagged {name}"),
        KeepRule::RetainLast { branch, count, own_setting } => {
            format!("among the last {count} of {branch}{}", whose(own_setting))
        }
        KeepRule::Young { branch, own_setting: false, .. } => {
            format!("on {branch} and newer than the cutoff")
        }
        KeepRule::Young { branch, cutoff_ms, own_setting } => {
            format!("on {branch} since {}{}", words::time(*cutoff_ms), whose(own_setting))
        }
        KeepRule::RecentHead { branch, own_setting: false, .. } => {
            format!("was the head of {branch} until after the cutoff")
        }
        KeepRule::RecentHead { branch, cutoff_ms, own_setting } => {
            format!("was the head of {branch} until after {}{}", words::time(*cutoff_ms), whose(own_setting))
        }
        KeepRule::YoungUnreferenced => "on no branch, but newer than the cutoff".into(),
        KeepRule::WriterPin { branch, writer, marker } => {
            let setting = Setting::Name("writer_pin").spell(syntax);
            format!(
                "pinned by {writer}, whose last checkpoint on {branch} is snapshot {marker} (see {setting})"
            )
        }
        other => format!("{other:?}"),
    }
}

/// What a commit removes from the metadata.
#[derive(Default, Serialize)]
pub(crate) struct Removed {
    expired_snapshot_ids: Vec<Id>,
    removed_refs: Vec<String>,
    removed_schema_ids: Vec<i32>,
    removed_spec_ids: Vec<i32>,
    #[serde(skip)]
    is_empty: bool,
}

impl Removed {
    fn new(removal: &Removal) -> Self {
        Self {
            expired_snapshot_ids: fields::ids(removal.snapshot_ids.iter().copied()),
            removed_refs: removal.refs.clone(),
            removed_schema_ids: removal.schema_ids.clone(),
            removed_spec_ids: removal.spec_ids.clone(),
            is_empty: removal.is_empty(),
        }
    }

    fn write(&self, text: &mut Text, verb: &str) {
        let numbers = |ids: &[i32]| Vec::from_iter(ids.iter().map(i32::to_string));
        let parts = [
            ("Aged-out refs", self.removed_refs.clone()),
            ("Unused schemas", numbers(&self.removed_schema_ids)),
            ("Unused partition specs", numbers(&self.removed_spec_ids)),
        ];
        for (what, names) in parts.iter().filter(|(_, names)| !names.is_empty()) {
            text.gap();
            text.line(format!("{what} {verb}: {}", names.join(", ")));
        }
    }
}

#[derive(Serialize)]
pub(crate) struct ExpiryPreview {
    #[serde(flatten)]
    selection: Selection,
    #[serde(flatten)]
    removed: Removed,
    /// Its files are the sum of `own` and `earlier`.
    #[serde(flatten)]
    planned: PlannedFiles,
    #[serde(skip)]
    own: FileTotals,
    #[serde(skip)]
    earlier: FileTotals,
    remembered: Tally,
    intents: Vec<PendingCleanup>,
}

impl ExpiryPreview {
    /// `earlier` holds the earlier cleanups that the expiry would also finish.
    pub(crate) fn new(plan: &ExpiryPlan, earlier: Option<&ResumePlan>, syntax: Syntax) -> Self {
        let own = *plan.garbage().totals();
        let earlier = earlier.map(|earlier| *earlier.garbage().totals()).unwrap_or_default();
        Self {
            selection: Selection::new(plan, syntax),
            removed: Removed::new(plan.removal()),
            planned: PlannedFiles { files: Files(own.plus(&earlier)), ..PlannedFiles::new(plan.garbage()) },
            own,
            earlier,
            remembered: plan.remembered(),
            intents: intents::list(plan.intents(), syntax),
        }
    }

    pub(crate) fn write(&self, text: &mut Text) {
        self.selection.write(text);
        self.removed.write(text, "to remove");
        files::table(text, "To delete", &self.own);
        files::write_kept(text, &self.planned.kept);
        files::table(text, "From earlier cleanups", &self.earlier);
        files::write_remembered(text, self.remembered);
        intents::write(text, &self.intents);
    }

    pub(crate) fn ending(&self) -> Ending {
        let mut actions = Vec::new();
        match self.removed.expired_snapshot_ids.len() {
            0 if self.removed.is_empty => {}
            0 => actions.push("edit the metadata".to_owned()),
            count => actions.push(format!("expire {}", words::count(count, "snapshot"))),
        }
        let garbage = self.planned.files.0.total();
        if garbage.count > 0 {
            actions.push(format!("delete {}", words::files(garbage)));
        }
        let due = intents::due(&self.intents);
        if due > 0 {
            actions.push(format!("finish {}", words::count(due, "earlier cleanup")));
        }
        Ending::Preview((!actions.is_empty()).then(|| actions.join(" and ")))
    }
}

#[derive(Serialize)]
pub(crate) struct ExpiryResult {
    #[serde(flatten)]
    selection: Selection,
    #[serde(flatten)]
    removed: Removed,
    #[serde(skip_serializing_if = "Option::is_none")]
    deferred_files: Option<Files>,
    #[serde(skip)]
    is_deferred: bool,
    replaced_metadata_file: Option<String>,
    undo_until: Option<Time>,
    /// Whether the expiry leaves every file to orphan removal.
    #[serde(skip)]
    leaves_files: bool,
    #[serde(flatten)]
    pub(crate) cleanup: Cleanup,
}

impl ExpiryResult {
    pub(crate) fn new(selection: Selection, report: &ExpiryReport, syntax: Syntax) -> Self {
        Self {
            selection,
            removed: Removed::new(&report.removal),
            deferred_files: report.deferred.as_ref().map(|deferred| Files(*deferred.totals())),
            is_deferred: report.status() == calve::Status::Deferred,
            replaced_metadata_file: report.replaced_metadata_file.clone(),
            undo_until: report.undo_until_ms.map(Time),
            leaves_files: report.cleanup.deletions.deleted.total().count == 0,
            cleanup: Cleanup::new(&report.cleanup, !report.removal.is_empty(), syntax),
        }
    }

    pub(crate) fn write(&self, text: &mut Text) {
        self.selection.write(text);
        self.removed.write(text, "removed");
        self.deferred_files.iter().for_each(|files| files::table(text, "After the grace period", &files.0));
        self.cleanup.write(text);
        let Some(file) = &self.replaced_metadata_file else { return };
        text.gap();
        text.line(format!("Replaced   {file}"));
        let undo = Setting::Call("undo", vec![Setting::Table]);
        match self.undo_until {
            _ if self.removed.expired_snapshot_ids.is_empty() => {}
            Some(until) => text.line(phrase!["Undo       ", undo, format!(" is possible until {until}")]),
            None if self.leaves_files => {
                text.line(phrase!["Undo       ", undo, " is possible until the files are deleted"])
            }
            None => text.line(phrase![
                "Undo       needs a versioned bucket, since the files are deleted. Use ",
                Setting::Name("grace"),
                " to keep them for a while."
            ]),
        }
    }

    pub(crate) fn ending(&self) -> Ending {
        let expired = words::count(self.removed.expired_snapshot_ids.len(), "snapshot");
        let deleted = words::files(self.cleanup.deleted.total());
        Ending::Applied(vec![if self.removed.is_empty && !self.cleanup.has_acted {
            "Nothing to expire.".to_owned()
        } else if self.is_deferred && self.leaves_files {
            format!("Expired {expired}. A run after the grace period deletes their files.")
        } else if self.is_deferred {
            format!("Expired {expired} and deleted {deleted}. A run after the grace period deletes the rest.")
        } else {
            format!("Expired {expired} and deleted {deleted}.")
        }])
    }
}
