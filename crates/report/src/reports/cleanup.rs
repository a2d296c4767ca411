//! What a real run deleted, and what it left.

use calve::{CleanupReport, Deletions, Tally};
use serde::Serialize;

use super::files::{self, Kept};
use super::intents::{self, PendingCleanup};
use crate::failure::{Exit, Failure};
use crate::fields::{Files, Status};
use crate::syntax::{Phrase, Setting, Syntax, phrase};
use crate::text::Text;
use crate::words;

#[derive(Serialize)]
pub(crate) struct Deleted {
    pub(crate) files: Files,
    pub(crate) not_freed: Tally,
    pub(crate) kept: Vec<Kept>,
    pub(crate) failed: Tally,
    failures: Vec<FailedFile>,
}

#[derive(Serialize)]
struct FailedFile {
    path: String,
    reason: String,
}

impl Deleted {
    pub(crate) fn new(deletions: &Deletions) -> Self {
        let failures = deletions.failures.iter();
        Self {
            files: Files(deletions.deleted),
            not_freed: deletions.not_freed,
            kept: Kept::in_order(deletions.kept.iter().map(|(reason, tally)| (reason, *tally))),
            failed: deletions.failed,
            failures: failures
                .map(|it| FailedFile { path: it.subject().into(), reason: it.message().into() })
                .collect(),
        }
    }

    pub(crate) fn total(&self) -> Tally {
        self.files.0.total()
    }

    pub(crate) fn write(&self, text: &mut Text) {
        files::table(text, "Deleted", &self.files.0);
        files::write_not_freed(text, self.not_freed);
        files::write_kept(text, &self.kept);
    }
}

/// The failure that some files could not be deleted.
pub(crate) fn undeleted(deletions: &Deletions) -> Option<Failure> {
    let first = Failure::from(deletions.failures.first()?.clone());
    let message = phrase![words::files(deletions.failed), " could not be deleted, such as ", first.message];
    let hint = first.hint.map_or_else(Phrase::default, |hint| hint.then(" "));
    Some(Failure { code: first.code, ..Failure::new(Exit::Incomplete, message) }.with_hint(phrase![
        hint,
        "Then run it again. ",
        Setting::List,
        " names every file."
    ]))
}

#[derive(Serialize)]
pub(crate) struct Cleanup {
    status: Status,
    #[serde(flatten)]
    pub(crate) deleted: Deleted,
    remembered: Tally,
    pub(crate) finished_intents: Vec<String>,
    intents: Vec<PendingCleanup>,
    #[serde(skip)]
    pub(crate) has_acted: bool,
    #[serde(skip)]
    pub(crate) failure: Option<Failure>,
}

impl Cleanup {
    /// `has_committed` says whether the run changed the table before its cleanup.
    pub(crate) fn new(report: &CleanupReport, has_committed: bool, syntax: Syntax) -> Self {
        let failure = (report.error.clone().map(Failure::from))
            .or_else(|| undeleted(&report.deletions))
            .or_else(|| intents::failure(&report.pending))
            .map(
                |failure| if has_committed || report.has_acted() { failure.after_change() } else { failure },
            );
        let status = if report.status() == calve::Status::Deferred { Status::Deferred } else { Status::Done };
        Self {
            status: status.unless(failure.as_ref()),
            deleted: Deleted::new(&report.deletions),
            remembered: report.remembered,
            finished_intents: report.finished_intents.clone(),
            intents: intents::list(&report.pending, syntax),
            has_acted: report.has_acted(),
            failure,
        }
    }

    pub(crate) fn write(&self, text: &mut Text) {
        self.deleted.write(text);
        intents::write(text, &self.intents);
    }
}

/// What an orphan removal or a purge has left undone.
pub(crate) fn of_orphans(report: &calve::OrphanReport) -> Option<Failure> {
    report
        .error
        .clone()
        .map(Failure::from)
        .or_else(|| undeleted(&report.deletions))
        .map(Failure::after_change)
}
