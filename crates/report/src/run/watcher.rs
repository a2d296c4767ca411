//! Turns what a run reports into progress, warnings and the list of files.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use calve::{FileRef, Garbage, Notice, Observer, Outcome, Phase, Step, StepObserver, TableReport, Tally};

use super::file_list::FileList;
use super::messages::{Messages, Severity};
use crate::failure::Failure;
use crate::reports::{files, steps};
use crate::syntax::Setting::Name;
use crate::syntax::{Phrase, phrase};
use crate::words;

pub(crate) const MAX_UNCHECKED_TABLES: usize = 5;

/// The observer of a run.
pub struct Watcher {
    pub(super) messages: Arc<Messages>,
    list: Arc<OnceLock<FileList>>,
    /// The table of the files that it lists.
    table: Mutex<Option<String>>,
    /// Whether that is one table among many, which messages must then name.
    is_among_many: bool,
    unchecked_tables: AtomicUsize,
    uncounted: AtomicUsize,
    has_acted: Arc<AtomicBool>,
}

impl Watcher {
    pub(crate) fn new(messages: Arc<Messages>, list: Option<&Path>) -> Result<Self, Failure> {
        let watcher = Self::without_list(messages);
        watcher.start_list(list).map(|()| watcher)
    }

    fn without_list(messages: Arc<Messages>) -> Self {
        let (list, table, unchecked_tables, uncounted, has_acted) = Default::default();
        Self { messages, list, table, is_among_many: false, unchecked_tables, uncounted, has_acted }
    }

    /// Names the table in the rows that it lists from now on.
    pub fn set_table(&self, name: &str) {
        *self.table.lock().unwrap_or_else(PoisonError::into_inner) = Some(name.to_owned());
    }

    fn list_file(&self, file: FileRef<'_>, outcome: Option<Outcome<'_>>) {
        if let Some(list) = self.list.get() {
            list.write(self.table.lock().unwrap_or_else(PoisonError::into_inner).as_deref(), file, outcome);
        }
    }

    fn table_among_many(&self) -> Option<String> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner).clone().filter(|_| self.is_among_many)
    }

    fn tell(&self, severity: Severity, message: &str) {
        self.messages.frontend.tell(severity, self.table_among_many().as_deref(), message);
    }

    /// Whether the run has begun a commit, or has deleted a file.
    pub fn has_acted(&self) -> bool {
        self.has_acted.load(Ordering::Relaxed)
    }

    /// Lists the files from now on, if there is a `path` and no list yet.
    pub(crate) fn start_list(&self, path: Option<&Path>) -> Result<(), Failure> {
        if let Some(list) = path.map(FileList::create).transpose()? {
            self.list.get_or_init(|| list);
        }
        Ok(())
    }

    /// Lists files that this run does not delete.
    pub(crate) fn list_planned(&self, garbage: &Garbage) -> Result<(), Failure> {
        let Some(list) = self.list.get() else { return Ok(()) };
        for file in garbage.files() {
            self.list_file(file?.as_ref(), None);
        }
        for kept in garbage.kept() {
            for file in kept.files() {
                self.list_file(file?.as_ref(), Some(Outcome::Kept(kept.reason())));
            }
        }
        list.flush()
    }

    /// Completes the list after a real run. The exit code speaks of the table, so a failure here only warns.
    pub fn finish_list(&self, deferred: Option<&Garbage>) {
        let planned = deferred.map_or(Ok(()), |garbage| self.list_planned(garbage));
        if let Err(failure) = planned.and_then(|()| self.list.get().map_or(Ok(()), FileList::flush)) {
            self.messages.warn(failure.message);
        }
    }
}

impl StepObserver for Watcher {
    fn step_started(&self, step: Step, table: &TableReport) {
        self.messages.frontend.tell(
            Severity::Info,
            Some(&table.name),
            &format!("{}: started", steps::name(step)),
        );
    }

    fn step_ended(&self, step: Step, files: Tally, table: &TableReport) {
        self.has_acted.fetch_or(table.has_changed, Ordering::Relaxed);
        let (severity, line) = steps::log_line(step, files, table);
        self.messages.frontend.tell(severity, Some(&table.name), &line);
    }
}

impl Observer for Watcher {
    fn start(&self, phase: Phase, steps: Option<u64>) {
        self.messages.frontend.note_phase(phase);
        self.has_acted.fetch_or(phase == Phase::Commit, Ordering::Relaxed);
        let what = match phase {
            Phase::ReadLists => "Reading manifest lists",
            Phase::ReadManifests => "Reading manifests",
            Phase::List => "Listing files",
            Phase::WriteManifests => "Writing manifests",
            Phase::RewriteRows => "Rewriting rows",
            Phase::LoadTables => "Loading tables",
            Phase::MaintainTables => "Maintaining tables",
            Phase::Commit => "Committing",
            Phase::Delete => "Deleting files",
            Phase::AwaitCleanups => "Waiting 35 s for running cleanups to stop",
            Phase::Undelete => "Undeleting files",
            _ => "Working",
        };
        if steps != Some(0) {
            self.tell(Severity::Info, &steps.map_or(what.to_owned(), |steps| format!("{what}: {steps}")));
            self.messages.frontend.start_progress(what, steps);
        }
    }

    fn advance(&self, steps: u64) {
        self.messages.frontend.advance_progress(steps);
    }

    fn file(&self, file: FileRef<'_>, outcome: Outcome<'_>) {
        self.has_acted.fetch_or(outcome == Outcome::Deleted, Ordering::Relaxed);
        self.list_file(file, Some(outcome));
    }

    fn planned(&self, garbage: &Garbage) {
        self.finish_list(Some(garbage));
    }

    fn planned_file(&self, file: FileRef<'_>) {
        self.list_file(file, None);
    }

    fn of_table(&self, table: &str) -> Option<Arc<dyn Observer>> {
        let (list, has_acted) = (self.list.clone(), self.has_acted.clone());
        let watcher =
            Self { list, has_acted, is_among_many: true, ..Self::without_list(self.messages.clone()) };
        watcher.set_table(table);
        Some(Arc::new(watcher))
    }

    fn notice(&self, notice: Notice) {
        let warning: Phrase = match notice {
            Notice::Conflict => {
                return self.tell(Severity::Info, "another writer committed first; trying again");
            }
            Notice::SkippedMissing(path) => {
                format!("{path} is missing; any files that only it references stay as orphans").into()
            }
            Notice::NotIncremental => phrase![
                "using the reachable strategy: the incremental one needs linear history and no ",
                Name("max_percent")
            ],
            Notice::LevelLowered { intent_id } => phrase![
                format!("the earlier intent {intent_id} names the same snapshots at a lower "),
                Name("cleanup"),
                " level, so calve uses that level"
            ],
            Notice::RefsUnchecked(error) => {
                format!("cannot check that the catalog dropped no ref: {error}").into()
            }
            Notice::NotTidied(error) => {
                format!("cannot remove what an unfinished commit may have left: {error}").into()
            }
            Notice::UnreadableMetadata(error) => {
                format!("keeping a metadata file whose owner is unknown: {error}").into()
            }
            Notice::ShortExpiredList(shortfall) => {
                format!("{shortfall}; if the manifest list is truncated, orphan removal will find its files")
                    .into()
            }
            Notice::SiblingUnchecked(error) => {
                // A user who may see few of a catalog's tables would get a page of these.
                match self.unchecked_tables.fetch_add(1, Ordering::Relaxed) {
                    ..MAX_UNCHECKED_TABLES => {
                        format!("cannot check another table for shared files: {error}").into()
                    }
                    _ => "cannot check some further tables for shared files".into(),
                }
            }
            Notice::NotCounted(path) => match self.uncounted.fetch_add(1, Ordering::Relaxed) {
                ..MAX_UNCHECKED_TABLES => {
                    format!("{path} is not counted: it is a link, or its name is not valid").into()
                }
                _ => "some further links or invalid names are not counted".into(),
            },
            Notice::FolderUnchecked(error) => {
                format!("cannot check that no other format or catalog owns the table: {error}").into()
            }
            Notice::SpecSkipped(error) => format!("some manifests stay unmerged: {error}").into(),
            Notice::NotMeasured(reason) => format!("cannot measure the table's health: {reason}").into(),
            Notice::UnmatchedCheckpointKey(key) => words::unmatched_checkpoint_key(&key).into(),
            Notice::Remembered(tally) => files::remembered_warning(tally),
            other => format!("{other:?}").into(),
        };
        self.messages.warn_about(self.table_among_many().as_deref(), warning);
    }
}
