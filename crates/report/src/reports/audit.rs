//! What is left of deleted rows, and how to finish the job.

use calve::inspect::{Audit, Doubt, Erasure, Remains, Step};
use calve::{AuditOptions, Tally};
use serde::Serialize;

use super::advice::{self, Advice};
use super::{expiry, holders, intents};
use crate::fields::{self, Id, Time};
use crate::output::Report;
use crate::syntax::{Setting, Syntax, phrase};
use crate::text::Text;
use crate::words;

const MAX_PATHS: usize = 3;

#[derive(Serialize)]
pub(crate) struct AuditReport {
    #[serde(skip)]
    table: String,
    status: &'static str,
    #[serde(skip)]
    pub(crate) verdict: &'static str,
    cutoff: Time,
    held: Place,
    masked: Place,
    deletes: Place,
    pending: Place,
    orphans: Place,
    bounds: Place,
    #[serde(skip)]
    bounds_count: bool,
    unknown: Vec<Unknown>,
    steps: Vec<Action>,
    /// The `calve erase` that takes them all.
    command: Option<Vec<String>>,
    #[serde(skip)]
    are_commands_incomplete: bool,
}

/// Files that may still hold deleted rows.
#[derive(Serialize)]
struct Place {
    #[serde(flatten)]
    files: Tally,
    paths: Vec<String>,
    snapshot_ids: Vec<Id>,
    refs: Vec<String>,
    pins: Vec<String>,
    #[serde(skip)]
    is_empty: bool,
    /// The snapshots in words.
    #[serde(skip)]
    snapshots: Option<String>,
}

#[derive(Serialize)]
struct Unknown {
    code: &'static str,
    detail: String,
}

/// One step, with its command if it has one of its own. The statements do the same in Spark.
#[derive(Serialize)]
struct Action {
    action: &'static str,
    detail: String,
    statements: Vec<String>,
    command: Option<Vec<String>>,
}

impl AuditReport {
    pub(crate) fn new(table: &str, audit: &Audit, advice: &Advice, syntax: Syntax) -> Self {
        let (status, verdict) = match audit.verdict() {
            Erasure::Gone => {
                ("gone", "No data file, delete file or orphan holds a row that was deleted by then.")
            }
            Erasure::Remains => ("remains", "The erasure is not finished. Take the steps, then audit again."),
            Erasure::Unknown => {
                ("unknown", "Nothing was found, but calve cannot tell that the rows are gone.")
            }
        };
        let unknown = audit.doubts.iter().map(|it| doubt(it, syntax));
        Self {
            table: table.to_owned(),
            status,
            verdict,
            cutoff: Time(audit.cutoff_ms),
            held: Place::new(&audit.held, syntax),
            masked: Place::new(&audit.masked, syntax),
            deletes: Place::new(&audit.deletes, syntax),
            pending: Place::new(&audit.pending, syntax),
            orphans: Place::new(&audit.orphans, syntax),
            bounds: Place::new(&audit.bounds, syntax),
            bounds_count: audit.bounds_count,
            unknown: unknown.map(|(code, detail)| Unknown { code, detail }).collect(),
            steps: audit.steps.iter().map(|step| action(step, advice)).collect(),
            command: None,
            are_commands_incomplete: advice.is_incomplete,
        }
    }

    /// Adds the command that takes all steps. `options` are those of the audit.
    pub(crate) fn with_command(mut self, audit: &Audit, options: &AuditOptions, advice: &Advice) -> Self {
        let cutoff =
            options.deleted_before.map(|_| ["--deleted-before".into(), advice::exact_time(audit.cutoff_ms)]);
        let refs = audit.steps.iter().filter_map(|step| match step {
            Step::DropRef { name, .. } => Some(format!("--drop-ref={name}")),
            _ => None,
        });
        let assumption = options.assume_unversioned.then(|| "--assume-unversioned".into());
        let flags = cutoff.into_iter().flatten().chain(refs).chain(assumption);
        self.command = (!audit.steps.is_empty()).then(|| advice.command("erase", flags));
        self
    }

    /// The verdict, the counts and the codes of the doubts.
    pub(crate) fn without_paths(&self) -> serde_json::Value {
        serde_json::json!({
            "status": self.status,
            "held": self.held.files,
            "masked": self.masked.files,
            "deletes": self.deletes.files,
            "pending": self.pending.files,
            "orphans": self.orphans.files,
            "bounds": self.bounds.files,
            "unknown": Vec::from_iter(self.unknown.iter().map(|doubt| doubt.code)),
        })
    }

    fn write_steps(&self, text: &mut Text) {
        let lines = self.steps.iter().enumerate().flat_map(|(index, step)| {
            let command =
                step.command.iter().map(|command| format!("       {}", advice::command_line(command)));
            [format!("  {}. {}", index + 1, step.detail)].into_iter().chain(command)
        });
        text.section("Steps", lines);
        if let Some(command) = &self.command {
            text.line("  One command takes them all. Without --yes, it shows which time travel ends:");
            text.line(format!("       {}", advice::command_line(command)));
        }
        if self.are_commands_incomplete && !self.steps.is_empty() {
            text.line(
                "  In the commands, name the table by its folder or catalog, with your --property flags.",
            );
        }
    }

    /// What remains, and what is in doubt.
    pub(crate) fn write_findings(&self, text: &mut Text) {
        self.held.write(text, "Removed from main, but held by snapshots");
        self.masked.write(text, "Data files that still hold deleted rows");
        self.deletes.write(text, "Delete files and vectors");
        self.pending.write(text, "Waiting for a cleanup");
        self.orphans.write(text, "Orphans");
        self.bounds.write(text, "Manifests with minimum and maximum values of removed files");
        if !self.bounds.is_empty && !self.bounds_count {
            let setting = Setting::On("include_bounds");
            text.line(phrase![
                "  A deleted value can be one of those. Only with ",
                setting,
                " does that fail the audit."
            ]);
        }
        text.section("What calve cannot know", self.unknown.iter().map(|it| format!("  {}", it.detail)));
    }
}

impl Report for AuditReport {
    fn write(&self, text: &mut Text) {
        text.line(format!("Table      {}", self.table));
        text.line(format!("Covers     rows deleted up to {}", self.cutoff));
        self.write_findings(text);
        self.write_steps(text);
        text.gap();
        text.line(self.verdict);
    }
}

impl Place {
    fn new(remains: &Remains, syntax: Syntax) -> Self {
        Self {
            files: remains.tally,
            paths: remains.paths.clone(),
            snapshot_ids: fields::ids(remains.snapshots.ids()),
            refs: holders::ref_names(&remains.snapshots),
            pins: remains.pins.iter().map(|rule| expiry::reason(rule, syntax)).collect(),
            is_empty: remains.is_empty(),
            snapshots: (!remains.snapshots.is_empty()).then(|| holders::snapshots(&remains.snapshots)),
        }
    }

    fn write(&self, text: &mut Text, title: &str) {
        if self.is_empty {
            return;
        }
        text.gap();
        text.line(format!("{title}: {}", words::files(self.files)));
        self.paths.iter().take(MAX_PATHS).for_each(|path| text.line(format!("  {path}")));
        if self.files.count > MAX_PATHS as u64 {
            text.line(phrase![
                format!("  and {} more; see ", self.files.count - MAX_PATHS as u64),
                Setting::Json
            ]);
        }
        self.snapshots.iter().for_each(|snapshots| text.line(format!("  in {snapshots}")));
        if !self.pins.is_empty() {
            text.line(format!("  kept as: {}", holders::some_of(self.pins.iter().cloned(), self.pins.len())));
        }
    }
}

fn doubt(doubt: &Doubt, syntax: Syntax) -> (&'static str, String) {
    match doubt {
        Doubt::EqualityDeletes(count) => (
            "equality_deletes",
            format!(
                "Which data files hold the rows deleted by {}. Equality delete files hold the deleted keys, too.",
                words::count(*count, "equality delete file")
            ),
        ),
        Doubt::UnnamedTargets(count) => (
            "position_deletes",
            format!(
                "Which data files hold the rows deleted by {} whose manifests name no single data file.",
                words::count(*count, "position delete file")
            ),
        ),
        Doubt::Versioning => (
            "versioning",
            format!(
                "Whether the store keeps deleted files, by versioning, soft delete or a trash. If it does \
                 not, or they are purged, add {}.",
                Setting::On("assume_unversioned").spell(syntax)
            ),
        ),
        Doubt::Versioned(folder) => (
            "versioning",
            format!(
                "Whether deleted files are still there: the bucket of {folder} keeps them, as old versions or by \
                 soft delete. Once they are purged, add {}.",
                Setting::On("assume_unversioned").spell(syntax)
            ),
        ),
        Doubt::Unswept(folder) => (
            "unswept",
            format!(
                "Whether there are orphans in {folder}, outside the table's location. If only \
                 this table uses it, add {} before you take any step.",
                Setting::Name("allow_root").spell(syntax)
            ),
        ),
        Doubt::OrphansUnchecked(reason) => {
            ("orphans_unchecked", format!("Whether there are orphans: {reason}."))
        }
        Doubt::LeftAlone(path) => (
            "left_alone",
            format!(
                "What is in {path}, which no snapshot references and orphan removal leaves alone. There may be more such files."
            ),
        ),
        Doubt::Undated(count) => (
            "undated",
            format!(
                "What is in {} without a snapshot, still being written or of unknown age.",
                words::count(*count, "file")
            ),
        ),
        other => ("other", format!("{other:?}")),
    }
}

fn action(step: &Step, advice: &Advice) -> Action {
    let in_spark = |name, text: &str, statements| Action {
        action: name,
        detail: text.to_owned(),
        statements,
        command: None,
    };
    let in_shell = |name, text: &str, command| Action {
        action: name,
        detail: text.to_owned(),
        statements: Vec::new(),
        command: Some(command),
    };
    match step {
        Step::Compact { has_equality_deletes } => {
            // An equality delete stays in the table while any data file is older than it.
            let which =
                if *has_equality_deletes { ["rewrite-all", "true"] } else { ["delete-file-threshold", "1"] };
            let statements = vec![
                advice.call("rewrite_data_files", &[which, ["remove-dangling-deletes", "true"]].concat()),
                advice.call("rewrite_position_delete_files", &["rewrite-all", "true"]),
            ];
            let text = "Compact, to write the data files again without the deleted rows:";
            Action {
                statements,
                ..in_shell("compact", text, advice.command("compact", ["--apply-deletes".into()]))
            }
        }
        Step::RewriteManifests => in_spark(
            "rewrite_manifests",
            "Rewrite the manifests, to drop the minimum and maximum values of removed files.",
            vec![advice.call("rewrite_manifests", &[])],
        ),
        Step::DropRef { name, kind } => {
            let text = format!(
                "Save what you need of the {} {name}. Then drop it, or point it at the head of main.",
                intents::ref_kind(*kind)
            );
            in_spark("drop_ref", &text, vec![advice.drop_ref(*kind, name)])
        }
        Step::Expire { older_than_ms, snapshot_ids, unpins_writer } => {
            let cutoff = older_than_ms.map_or("0s".into(), advice::exact_time);
            let mut flags = vec!["--older-than".into(), cutoff, "--retain-last".into(), "1".into()];
            if !snapshot_ids.is_empty() {
                let ids = Vec::from_iter(snapshot_ids.iter().map(ToString::to_string));
                flags.push(format!("--snapshot-id={}", ids.join(",")));
            }
            let mut text = "Expire the snapshots that hold the rows. Time travel to them ends".to_owned();
            if *unpins_writer {
                flags.extend(["--writer-pin".into(), "0s".into()]);
                text +=
                    ". A streaming writer loses its checkpoint, so let it commit first or stop it for good";
            }
            in_shell("expire", &(text + ":"), advice.command("expire", flags))
        }
        Step::Resume => in_shell(
            "resume",
            "Finish the pending cleanups, once they are due:",
            advice.command("resume", []),
        ),
        Step::DeleteKept { roots } => in_shell(
            "resume",
            "Delete what earlier cleanups kept outside the table's locations, if no other table uses those files:",
            advice.command("resume", roots.iter().flat_map(|root| ["--allow-root".into(), root.clone()])),
        ),
        Step::Sweep { root, older_than_ms, is_recent } => {
            let mut flags = vec!["--older-than".into(), advice::exact_time(*older_than_ms)];
            flags.extend(root.iter().flat_map(|root| ["--location".into(), root.clone()]));
            flags.extend(is_recent.then(|| "--allow-recent".into()));
            let text = match is_recent {
                true => {
                    "Remove the orphans. Stop all writers first, or wait a day and leave out --allow-recent:"
                }
                false => "Remove the orphans:",
            };
            in_shell("sweep", text, advice.command("orphans", flags))
        }
        other => in_spark("other", &format!("{other:?}"), Vec::new()),
    }
}
