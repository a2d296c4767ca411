//! The summary of a maintenance run.

use calve::fleet::Trigger;
use calve::{Error, FileTotals, IntentState, MaintenanceReport, Step, TableHealth, TableReport, Tally};
use indicatif::HumanCount;
use serde::Serialize;

use super::cleanup::{self, Deleted};
use super::compact::Skipped;
use super::intents::{self, PendingCleanup};
use super::{ending, files, steps};
use crate::failure::{Exit, Failure};
use crate::fields::{Files, Status, Time};
use crate::output::{ErrorText, Output, Report};
use crate::syntax::{Syntax, phrase};
use crate::text::Text;
use crate::words;

#[derive(Serialize)]
pub(crate) struct Summary {
    status: Status,
    files: Files,
    not_freed: Tally,
    waiting: Tally,
    pub(crate) tables: Vec<MaintainedTable>,
    #[serde(skip)]
    is_applied: bool,
    /// Hundreds of quiet tables would bury the others.
    #[serde(skip)]
    shows_quiet_tables: bool,
    #[serde(skip)]
    failure: Option<Failure>,
}

#[derive(Serialize)]
pub(crate) struct MaintainedTable {
    pub(crate) table: String,
    status: Status,
    pub(crate) exit_code: u8,
    trigger: Option<&'static str>,
    overlaps: Vec<String>,
    cutoff: Option<Time>,
    pub(crate) compaction: Compacted,
    pub(crate) manifests_replaced: usize,
    manifests_created: usize,
    pub(crate) snapshots_expired: usize,
    pub(crate) remembered: Tally,
    waiting: Tally,
    skipped_steps: Vec<SkippedStep>,
    pub(crate) postponed: bool,
    pub(crate) problems: Option<u64>,
    #[serde(skip)]
    pub(crate) health: Option<TableHealth>,
    pub(crate) errors: Vec<ErrorText>,
    #[serde(flatten)]
    pub(crate) deleted: Deleted,
    pub(crate) intents: Vec<PendingCleanup>,
    #[serde(skip)]
    exit: Exit,
}

#[derive(Serialize)]
struct SkippedStep {
    step: &'static str,
    code: &'static str,
    reason: String,
}

/// The fields have the names that they have in the result of `compact`.
#[derive(Serialize)]
pub(crate) struct Compacted {
    pub(crate) rewritten: Tally,
    pub(crate) written: Tally,
    pub(crate) delete_files_removed: u64,
    pub(crate) rows_removed: u64,
    pub(super) skipped: Vec<Skipped>,
    conflicting_files: u64,
}

impl Compacted {
    fn new(table: &TableReport) -> Self {
        Self {
            rewritten: table.compacted.rewritten,
            written: table.compacted.written,
            delete_files_removed: table.compacted.delete_files_removed,
            rows_removed: table.compacted.rows_removed,
            skipped: Skipped::all(&table.skipped_files),
            conflicting_files: table.conflicting_files,
        }
    }

    fn is_empty(&self) -> bool {
        self.rewritten.count == 0 && self.delete_files_removed == 0
    }

    fn notes(&self) -> Vec<String> {
        let change = (!self.is_empty()).then(|| {
            format!(
                "  compacts {} into {}, and removes {} and {}",
                words::files(self.rewritten),
                words::files(self.written),
                words::count(self.rows_removed, "deleted row"),
                words::count(self.delete_files_removed, "delete file"),
            )
        });
        let skipped = self.skipped.first().map(|Skipped { path, reason }| {
            format!(
                "  cannot compact {}, such as {path}: {reason}",
                words::count(self.skipped.len(), "data file")
            )
        });
        change.into_iter().chain(skipped).collect()
    }
}

impl Summary {
    pub(crate) fn new(
        report: &MaintenanceReport,
        is_applied: bool,
        shows_quiet_tables: bool,
        syntax: Syntax,
    ) -> Self {
        let tables =
            Vec::from_iter(report.tables.iter().map(|it| MaintainedTable::new(it, is_applied, syntax)));
        let troubled = Vec::from_iter(tables.iter().filter(|table| table.exit != Exit::Done));
        let failure = troubled.iter().max_by_key(|table| urgency(table.exit)).map(|worst| {
            let message = format!(
                "{} of {} did not finish, such as {}: {}",
                troubled.len(),
                words::count(tables.len(), "table"),
                worst.table,
                worst.errors.first().map_or("", |error| &error.message),
            );
            // The usual sentence speaks of one table.
            let is_served = |it: &MaintainedTable| matches!(it.status, Status::Done | Status::Deferred);
            let is_in_doubt = report
                .tables
                .iter()
                .flat_map(|it| &it.errors)
                .any(|(_, it)| matches!(it, Error::CommitUnknown(_)));
            let state = match report.tables.iter().any(|table| table.has_changed) {
                true if tables.iter().any(is_served) => "Other tables were still maintained.",
                true => "Some steps changed a table, but no table was maintained in full.",
                false if is_in_doubt => "A table may have changed. No file was deleted.",
                false => "Nothing changed.",
            };
            let code = worst.errors.first().map_or("failed", |error| error.code);
            Failure { code, state: Some(state), ..Failure::new(worst.exit, message) }
        });
        let status = match is_applied {
            false => Status::Preview,
            // Without any table, the run was stopped before it had listed the catalog.
            true if tables.is_empty() || tables.iter().any(|table| table.postponed) => Status::Postponed,
            true if tables.iter().any(|table| table.status == Status::Deferred) => Status::Deferred,
            true => Status::Done,
        };
        let files = tables.iter().fold(FileTotals::default(), |sum, table| sum.plus(&table.deleted.files.0));
        Self {
            status: status.unless(failure.as_ref()),
            files: Files(files),
            not_freed: tables.iter().fold(Tally::default(), |sum, table| sum.plus(table.deleted.not_freed)),
            waiting: tables.iter().fold(Tally::default(), |sum, table| sum.plus(table.waiting)),
            tables,
            is_applied,
            shows_quiet_tables,
            failure,
        }
    }

    pub(crate) fn exit(&self) -> Exit {
        self.failure.as_ref().map_or(Exit::Done, |failure| failure.exit)
    }

    /// The counts of its tables by status, as in `2 done, 1 postponed`.
    pub(crate) fn counts(&self) -> String {
        use Status::{Deferred, Done, Failed, Incomplete, Postponed, Preview, Quiet, Refused, Skipped};
        let statuses = [Preview, Done, Deferred, Postponed, Quiet, Skipped, Refused, Failed, Incomplete];
        let in_words = |status: Status| match status {
            Preview => "with work to do",
            Quiet => "with nothing to do",
            other => other.name(),
        };
        let counts = statuses.into_iter().filter(|it| self.count(*it) > 0);
        let counts = Vec::from_iter(counts.map(|it| format!("{} {}", self.count(it), in_words(it))));
        format!("{}: {}", words::count(self.tables.len(), "table"), counts.join(", "))
    }

    fn count(&self, status: Status) -> usize {
        self.tables.iter().filter(|table| table.status == status).count()
    }

    pub(crate) fn into_output(self, syntax: Syntax) -> Output {
        let (failure, is_applied) = (self.failure.clone(), self.is_applied);
        Output::new(self, syntax).with_failure(failure).applied(is_applied)
    }
}

impl Report for Summary {
    fn write(&self, text: &mut Text) {
        use Status::{Failed, Preview, Quiet, Refused, Skipped};
        let tables = &self.tables;
        let shown =
            tables.iter().filter(|it| self.shows_quiet_tables || !matches!(it.status, Quiet | Skipped));
        grid(text, shown.map(MaintainedTable::row).collect());
        tables.iter().for_each(|table| text.section(&table.table, table.notes()));
        files::write_not_freed(text, self.not_freed);

        let has = |status| self.count(status);
        text.gap();
        if tables.is_empty() {
            return text.line("The run was stopped before it had listed the tables. Nothing changed.");
        }
        text.line(format!("{}.", self.counts()));

        let sum = |count: fn(&MaintainedTable) -> usize| tables.iter().map(count).sum::<usize>();
        let manifests = words::count(sum(|table| table.manifests_replaced), "manifest");
        let snapshots = words::count(sum(|table| table.snapshots_expired), "snapshot");
        let (total, waiting) = (self.files.0.total(), self.waiting);
        let garbage = match (waiting.count, self.is_applied) {
            (0, _) => words::files(total),
            (_, true) => format!("{}. A grace period holds {}", words::files(total), words::files(waiting)),
            (all, false) if all == total.count => format!("{} after a grace period", words::files(waiting)),
            (_, false) => {
                let now = Tally { count: total.count - waiting.count, bytes: total.bytes - waiting.bytes };
                format!("{} now and {} after a grace period", words::files(now), words::files(waiting))
            }
        };
        let compacted = tables.iter().filter(|table| !table.compaction.is_empty()).count();
        let (compact, merged) = match compacted {
            0 => (String::new(), "Merged".to_owned()),
            _ => {
                let tables = words::count(compacted, "table");
                (format!("compact {tables}, "), format!("Compacted {tables}, merged"))
            }
        };
        if self.is_applied {
            text.line(format!("{merged} {manifests}, expired {snapshots} and deleted {garbage}."));
        } else if has(Preview) == 0 && has(Failed) + has(Refused) > 0 {
            text.line("Nothing changed.");
        } else {
            let action = format!("{compact}merge {manifests}, expire {snapshots} and delete {garbage}");
            text.gap();
            text.line(ending::of_preview((has(Preview) > 0).then_some(&action), false, text.syntax));
        }
    }
}

impl MaintainedTable {
    fn new(table: &TableReport, is_applied: bool, syntax: Syntax) -> Self {
        let failures = failures(table);
        let exit_of = |failure: &Failure| {
            // Exit code 4 says to run it again, which only mends a fault that may pass.
            match failure.exit {
                Exit::Failed if failure.may_pass() => Exit::Incomplete,
                Exit::Incomplete if !failure.may_pass() => Exit::Failed,
                exit => exit,
            }
        };
        let exit = failures.iter().map(exit_of).max_by_key(|exit| urgency(*exit)).unwrap_or(Exit::Done);
        Self {
            table: table.name.clone(),
            status: Status::of_exit(exit).unwrap_or_else(|| status(table, is_applied)),
            exit_code: exit as u8,
            trigger: table.trigger.map(|trigger| match trigger {
                Trigger::Snapshots(_) => "when-snapshots",
                Trigger::Manifests(_) => "when-manifests",
                Trigger::OldestSnapshot(_) => "when-oldest-snapshot",
                _ => "always",
            }),
            overlaps: table.overlaps.clone(),
            cutoff: table.cutoff_ms.map(Time),
            compaction: Compacted::new(table),
            manifests_replaced: table.manifests_replaced,
            manifests_created: table.manifests_created,
            snapshots_expired: table.snapshots_expired,
            remembered: table.remembered,
            waiting: table.waiting,
            skipped_steps: Vec::from_iter(table.skipped_steps.iter().map(|(step, error)| {
                let ErrorText { code, message, .. } = ErrorText::new(&error.clone().into(), syntax);
                SkippedStep { step: steps::name(*step), code, reason: message }
            })),
            postponed: table.is_postponed,
            problems: table.problems,
            health: table.health,
            errors: failures.iter().map(|failure| ErrorText::new(failure, syntax)).collect(),
            deleted: Deleted::new(&table.deletions),
            intents: intents::list(&table.pending, syntax),
            exit,
        }
    }

    fn row(&self) -> [String; 7] {
        let number = |count: usize| HumanCount(count as u64).to_string();
        let deleted = self.deleted.total();
        [
            words::printable(&self.table).into_owned(),
            self.status.name().to_owned(),
            self.cutoff.map_or("-".into(), |cutoff| cutoff.to_string()),
            match self.manifests_replaced {
                0 => "-".into(),
                replaced => format!("{} into {}", number(replaced), number(self.manifests_created)),
            },
            number(self.snapshots_expired),
            HumanCount(deleted.count).to_string(),
            words::bytes(deleted.bytes),
        ]
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = self.compaction.notes();
        if !self.overlaps.is_empty() {
            notes.push(format!(
                "  overlaps {}, so calve keeps the files that they share",
                self.overlaps.join(", ")
            ));
        }
        notes.extend(
            self.deleted
                .kept
                .iter()
                .map(|kept| format!("  keeps {}: {}", words::files(kept.files), kept.reason)),
        );
        if self.waiting.count > 0 {
            notes.push(format!("  holds {} for a grace period", words::files(self.waiting)));
        }
        notes.extend(self.skipped_steps.iter().map(|it| format!("  skips {}: {}", it.step, it.reason)));
        for error in &self.errors {
            notes.push(format!("  {}", error.message));
            notes.extend(error.hint.iter().map(|hint| format!("    {hint}")));
        }
        notes
    }
}

/// An error that needs a person ranks above one that the next run may mend.
fn urgency(exit: Exit) -> (bool, Exit) {
    (matches!(exit, Exit::Failed | Exit::Usage | Exit::Refused), exit)
}

/// All that went wrong with one table.
fn failures(table: &TableReport) -> Vec<Failure> {
    let of_step = |(step, error): &(Step, Error)| {
        let failure = Failure::from(error.clone()).in_maintain();
        Failure { message: phrase![format!("{}: ", steps::name(*step)), failure.message], ..failure }
    };
    // A stop cuts the retries of deletes short. The next run finishes them.
    let undeleted = cleanup::undeleted(&table.deletions).filter(|it| !(table.is_postponed && it.may_pass()));
    // A preview of a quiet table shows these too: nobody else would look at it.
    let errors = table.errors.iter().map(of_step);
    errors.chain(undeleted).chain(intents::failure(&table.pending)).collect()
}

/// The status of a table without a failure.
fn status(table: &TableReport, is_applied: bool) -> Status {
    let waits = |test: fn(IntentState) -> bool| table.pending.iter().any(|pending| test(pending.state));
    let has_plan = table.manifests_replaced + table.snapshots_expired > 0
        || !table.compacted.is_empty()
        || table.deletions.deleted.total().count > 0
        || waits(|state| state == IntentState::Due);
    if table.is_skipped {
        Status::Skipped
    } else if table.is_postponed {
        Status::Postponed
    } else if !is_applied && has_plan {
        Status::Preview
    } else if waits(|state| matches!(state, IntentState::InGrace { .. })) {
        Status::Deferred
    } else if table.has_changed {
        Status::Done
    } else if !table.skipped_steps.is_empty() {
        Status::Skipped
    } else {
        Status::Quiet
    }
}

fn grid(text: &mut Text, mut rows: Vec<[String; 7]>) {
    const TEXT_COLUMNS: usize = 3;
    if rows.is_empty() {
        return;
    }
    rows.insert(
        0,
        ["Table", "status", "cutoff", "manifests", "snapshots", "files", "size"].map(String::from),
    );
    let widths: [usize; 7] = std::array::from_fn(|at| {
        rows.iter().map(|row| console::measure_text_width(&row[at])).max().unwrap_or(0)
    });
    for row in &rows {
        let cells = row.iter().enumerate().map(|(at, cell)| {
            let side = if at < TEXT_COLUMNS { console::Alignment::Left } else { console::Alignment::Right };
            console::pad_str(cell, widths[at], side, None)
        });
        text.line(Vec::from_iter(cells).join("  "));
    }
}
