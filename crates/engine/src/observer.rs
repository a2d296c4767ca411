//! Watching a run.

use std::sync::Arc;

use calve_core::{FileRef, KeptReason, PortError, Refusal, Tally};

use crate::Garbage;

/// A stretch of work that is worth a progress bar.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Reading manifest lists.
    ReadLists,
    /// Reading manifests.
    ReadManifests,
    /// Listing files.
    List,
    /// Writing manifests.
    WriteManifests,
    /// Rewriting data files. A step is a row.
    RewriteRows,
    /// Committing.
    Commit,
    /// Deleting files.
    Delete,
    /// Loading many tables, before any of them is maintained.
    LoadTables,
    /// Maintaining the tables that are due.
    MaintainTables,
    /// Waiting until every running cleanup has seen that an undo needs its files.
    AwaitCleanups,
    /// Bringing deleted files back.
    Undelete,
}

/// What happened to an unreferenced file when a plan was applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome<'a> {
    /// The file is confirmed gone.
    Deleted,
    /// The file was kept on purpose.
    Kept(&'a KeptReason),
    /// The file could not be deleted.
    Failed(&'a PortError),
}

/// A warning or a note for the user, about something that did not stop the run.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Notice {
    /// This file of an expiring snapshot is missing, so any files that only it references stay as orphans.
    SkippedMissing(String),
    /// The manifest list of an expiring snapshot may be truncated, so some of its files may stay as orphans.
    ShortExpiredList(Refusal),
    /// Another writer committed first, and the commit is tried again.
    Conflict,
    /// The incremental strategy does not apply, so calve uses the reachable strategy.
    NotIncremental,
    /// Another intent names the same snapshots with a lower cleanup level, so calve uses the lower level.
    LevelLowered {
        /// That intent.
        intent_id: String,
    },
    /// calve cannot tell which metadata file a commit replaced, so it would not notice a dropped ref.
    RefsUnchecked(PortError),
    /// Orphan removal cannot parse a metadata file. The file stays, because its table is unknown.
    UnreadableMetadata(PortError),
    /// Another table of the catalog, or a namespace, cannot be read. Its files may be among this table's.
    SiblingUnchecked(PortError),
    /// calve may not list one of the table's directories, so it would not notice another table format or
    /// another registration.
    FolderUnchecked(PortError),
    /// This much garbage lies outside the table's locations. calve records the files until a run may delete
    /// them.
    Remembered(Tally),
    /// calve could not remove what an interrupted commit left behind. Orphan removal will find those files.
    NotTidied(PortError),
    /// The account of a prefix leaves out this path, which is a symbolic link or a key that cannot be
    /// addressed exactly.
    NotCounted(String),
    /// The manifests of one partition spec cannot be merged, and stay as they are.
    SpecSkipped(PortError),
    /// A table's health could not be measured, for this reason.
    NotMeasured(String),
    /// No snapshot has this [checkpoint key](calve_core::Retention::checkpoint_keys), so the key keeps nothing.
    UnmatchedCheckpointKey(String),
}

/// Receives a run's progress and warnings. Calls come one at a time, and should return quickly.
#[allow(unused_variables)]
pub trait Observer: Send + Sync {
    /// A phase begins, with this many steps if the number is known. A phase may end early, and may occur
    /// again.
    fn start(&self, phase: Phase, steps: Option<u64>) {}

    /// The current phase has done this many more steps.
    fn advance(&self, steps: u64) {}

    /// An unreferenced file was deleted or kept, or could not be deleted.
    fn file(&self, file: FileRef<'_>, outcome: Outcome<'_>) {}

    /// [`maintain`](crate::maintain()) has planned these files, and does not delete them in this run.
    fn planned(&self, garbage: &Garbage) {}

    /// Like [`planned`](Self::planned), for an old metadata file.
    fn planned_file(&self, file: FileRef<'_>) {}

    /// The observer for one of the tables of [`maintain`](crate::maintain()), if it is not this one.
    fn of_table(&self, table: &str) -> Option<Arc<dyn Observer>> {
        None
    }

    /// See [`Notice`].
    fn notice(&self, notice: Notice) {}
}

/// An observer that ignores everything.
impl Observer for () {}
