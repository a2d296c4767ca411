//! The steps of an erasure, and the audit that ends it.

use calve::compact::SkippedFile;
use calve::inspect::{Audit, Erasure, Step};
use calve::{ErasePlan, EraseReport, EraseStep, Error, Refusal, Snapshot};
use serde::Serialize;

use super::advice::{Advice, exact_time};
use super::audit::AuditReport;
use super::cleanup::{self, Deleted};
use super::ending::Ending;
use super::{holders, intents};
use crate::failure::{Exit, Failure};
use crate::fields::{self, Id, Status, Time};
use crate::syntax::{Phrase, Setting, Syntax, phrase};
use crate::text::Text;
use crate::words;

#[derive(Serialize)]
pub(crate) struct Erasing {
    pub(crate) status: Status,
    pub(crate) cutoff: Time,
    pub(crate) steps: Vec<Action>,
    skipped: Vec<Skipped>,
    #[serde(flatten)]
    deleted: Deleted,
    /// In a preview, what remains now.
    pub(crate) audit: Option<AuditReport>,
    #[serde(skip)]
    pub(crate) failure: Option<Failure>,
}

#[derive(Serialize)]
pub(crate) struct Action {
    action: &'static str,
    detail: String,
    /// Those that it commits, those that it expires, or the one that a dropped ref pointed at.
    snapshot_ids: Vec<Id>,
    #[serde(rename = "ref")]
    name: Option<String>,
}

#[derive(Serialize)]
struct Skipped {
    path: String,
    reason: String,
}

impl Erasing {
    pub(crate) fn preview(table: &str, plan: &ErasePlan, advice: &Advice, syntax: Syntax) -> Self {
        Self {
            status: Status::Preview,
            cutoff: Time(plan.audit().cutoff_ms),
            steps: plan.steps().iter().map(action).collect(),
            skipped: skipped(plan.skipped()),
            deleted: Deleted::new(&calve::Deletions::default()),
            audit: Some(AuditReport::new(table, plan.audit(), advice, syntax)),
            failure: None,
        }
    }

    pub(crate) fn result(
        table: &str,
        done: &EraseReport,
        cutoff_ms: i64,
        advice: &Advice,
        syntax: Syntax,
    ) -> Self {
        let failure =
            failure(done, cutoff_ms).map(|it| if done.steps.is_empty() { it } else { it.after_change() });
        Self {
            status: Status::Done.unless(failure.as_ref()),
            cutoff: Time(cutoff_ms),
            steps: done.steps.iter().map(action).collect(),
            skipped: skipped(&done.skipped),
            deleted: Deleted::new(&done.deletions),
            audit: done.audit.as_ref().map(|audit| AuditReport::new(table, audit, advice, syntax)),
            failure,
        }
    }

    pub(crate) fn write(&self, text: &mut Text) {
        text.line(format!("Covers     rows deleted up to {}", self.cutoff));
        let is_preview = self.status == Status::Preview;
        if is_preview {
            self.audit.iter().for_each(|audit| audit.write_findings(text));
        }
        let steps = self.steps.iter().enumerate().map(|(at, step)| format!("  {}. {}", at + 1, step.detail));
        text.section(if is_preview { "Steps" } else { "Steps taken" }, steps);
        if is_preview && !self.steps.is_empty() {
            let cutoff = Setting::Is("deleted_before", exact_time(self.cutoff.0));
            text.line(phrase!["  A later cutoff can end more time travel. For this one, use ", cutoff, "."]);
        }
        let files = self.skipped.iter().map(|it| format!("{} ({})", it.path, it.reason));
        if !self.skipped.is_empty() {
            text.section(
                "Cannot be rewritten",
                [format!("  {}", holders::some_of(files, self.skipped.len()))],
            );
            text.line("  While such a file has a deleted row, no snapshot expires.");
        }
        if !is_preview {
            self.deleted.write(text);
            self.audit.iter().for_each(|audit| audit.write_findings(text));
        }
    }

    pub(crate) fn ending(&self) -> Ending {
        match &self.audit {
            _ if self.status == Status::Preview => {
                Ending::Preview((!self.steps.is_empty()).then(|| "take these steps".into()))
            }
            Some(audit) if self.failure.is_none() => Ending::Applied(vec![audit.verdict.into()]),
            _ => Ending::Applied(vec!["The erasure is not finished.".into()]),
        }
    }
}

fn skipped(files: &[SkippedFile]) -> Vec<Skipped> {
    files.iter().map(|file| Skipped { path: file.path.clone(), reason: file.reason.clone() }).collect()
}

fn action(step: &EraseStep) -> Action {
    let new = |action, detail, snapshot_ids| Action { action, detail, snapshot_ids, name: None };
    match step {
        EraseStep::Compact { totals, snapshot_ids } => new(
            "compact",
            format!(
                "Rewrite {} without the deleted rows, and remove {}.",
                words::files(totals.rewritten).replacen("file", "data file", 1),
                words::count(totals.delete_files_removed, "delete file")
            ),
            fields::ids(snapshot_ids.iter().copied()),
        ),
        EraseStep::RewriteManifests { snapshot_id } => new(
            "rewrite_manifests",
            "Rewrite the manifests that have the minimum and maximum values of removed files.".into(),
            fields::ids(*snapshot_id),
        ),
        EraseStep::DropRef { name, kind, snapshot_id } => Action {
            name: Some(name.clone()),
            ..new(
                "drop_ref",
                format!("Drop the {} {name}.", intents::ref_kind(*kind)),
                vec![Id(*snapshot_id)],
            )
        },
        EraseStep::Expire { snapshots } => {
            let times = || snapshots.iter().map(Snapshot::timestamp_ms);
            let [oldest, newest] = [times().min(), times().max()].map(|time| Time(time.unwrap_or_default()));
            let ids = holders::some_of(snapshots.iter().map(|it| it.id().to_string()), snapshots.len());
            let count = words::count(snapshots.len(), "snapshot");
            let detail =
                format!("Expire {count} ({ids}), from {oldest} to {newest}. Time travel to them ends.");
            new("expire", detail, fields::ids(snapshots.iter().map(Snapshot::id)))
        }
        EraseStep::Resume => new("resume", "Finish the pending cleanups that are due.".into(), Vec::new()),
        EraseStep::Sweep { root, older_than_ms } => {
            let place = root.as_ref().map(|root| format!(" in {root}")).unwrap_or_default();
            new(
                "sweep",
                format!("Remove the orphans{place} from before {}.", Time(*older_than_ms)),
                Vec::new(),
            )
        }
        other => new("other", format!("{other:?}"), Vec::new()),
    }
}

fn failure(done: &EraseReport, cutoff_ms: i64) -> Option<Failure> {
    if done.status() == calve::Status::Done {
        return None;
    }
    // A cutoff that moves with the clock would never catch up with a table that is in use.
    let again = phrase!["run it again with ", Setting::Is("deleted_before", exact_time(cutoff_ms))];
    match &done.error {
        Some(error @ Error::Refused(Refusal::Pinned { .. })) => {
            let stop = Setting::Is("writer_pin", "0s".into());
            let hint =
                phrase!["Let it commit once more, and ", again, ". If it is gone for good, add ", stop, "."];
            Some(Failure::from(error.clone()).with_hint(hint))
        }
        Some(error) => Some(error.clone().into()),
        None => {
            cleanup::undeleted(&done.deletions).or_else(|| intents::failure(&done.pending)).or_else(|| {
                let (message, hint) = done.audit.as_ref().map(|audit| work_left(audit, again))?;
                Some(Failure::new(Exit::Failed, message).with_hint(hint))
            })
        }
    }
}

/// Which guard has kept the final audit from passing, and the way past it.
fn work_left(audit: &Audit, again: Phrase) -> (&'static str, Phrase) {
    match audit.steps.first() {
        _ if audit.verdict() == Erasure::Unknown => (
            "calve cannot tell that the rows are gone",
            phrase!["Settle each point of what it cannot know, and ", again, "."],
        ),
        Some(Step::Resume) => (
            "a pending cleanup still holds files",
            phrase![
                Setting::Call("resume", vec![Setting::Table]),
                " shows when it is due. Then ",
                again,
                "."
            ],
        ),
        Some(Step::DeleteKept { roots }) => (
            "files outside the table's locations remain",
            phrase![
                "If no other table uses them, ",
                again,
                " and ",
                Setting::Each("allow_root", roots.clone()),
                "."
            ],
        ),
        Some(Step::Sweep { .. }) => (
            "orphans of the last 3 days remain, which may belong to a write in progress",
            phrase![
                "Wait until they are older, or stop all writers and add ",
                Setting::On("allow_recent"),
                ". Then ",
                again,
                "."
            ],
        ),
        _ => ("files that may hold the rows remain", phrase!["At a time with fewer writes, ", again, "."]),
    }
}
