//! What a planner tells its caller.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Verdict;
use crate::{FileBatch, FileRef, FileTotals, Funnel, PortError, Refusal, SnapshotId};

/// A result of planning. Paths are as the table recorded them, and each file comes once.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// No retained snapshot references these files, and the table owns them.
    Unreferenced(FileBatch),
    /// Nothing is known to reference these files, but they must not be deleted.
    Kept(KeptReason, FileBatch),
    /// A warning to pass on to the user.
    Warning(PlanWarning),
    /// Up to this many reads follow, for a progress bar.
    Reading(ReadKind, usize),
}

/// What a series of requests reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadKind {
    /// Manifest lists.
    ManifestLists,
    /// Manifests.
    Manifests,
}

/// Something that does not stop a plan.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum PlanWarning {
    /// This file of an expired snapshot is missing, so the files that only it references stay as orphans.
    SkippedMissing(String),
    /// The manifest list of an expired snapshot may be truncated, so some of its files may stay as orphans.
    ShortExpiredList(Refusal),
    /// The incremental strategy does not apply, so every retained manifest is read.
    NotIncremental,
}

/// Why a plan or a recheck failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// A read failed, its answer is damaged, or the planner was called out of turn.
    #[error(transparent)]
    Read(#[from] PortError),
    /// A file of a retained snapshot is missing, so the planner cannot know all of the referenced files.
    #[error(transparent)]
    MissingRetained(PortError),
    /// A file of an expired snapshot is missing.
    #[error(transparent)]
    MissingExpired(PortError),
    /// A safety check refused the plan.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// The totals of a plan.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanSummary {
    /// The files of all [`Event::Unreferenced`].
    pub unreferenced: FileTotals,
    /// The size of the retained data and delete files. It is measured only if the options ask for it and the
    /// plan could delete a data or delete file.
    pub retained_bytes: u64,
    /// The expired snapshots whose manifest lists were missing.
    pub missing_manifest_lists: Vec<SnapshotId>,
    /// The first manifest of an expired snapshot that was missing.
    pub missing_manifest: Option<String>,
    /// For orphan removal, the summary of the listing.
    pub listing: Funnel,
}

/// Why calve keeps a file that looked unreferenced.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum KeptReason {
    /// The file lies outside the table's locations and the allowed prefixes.
    #[error("outside the table's own folders")]
    NotOwned,
    /// The same path is live under another scheme or authority, which may name the same store.
    #[error("the same path is live under {0}")]
    LiveElsewhere(String),
    /// A live file in another directory has the same file name. A link or a second mount could make the two
    /// the same file.
    #[error("a live file in another directory has the same name")]
    Namesake,
    /// The file's path passes through a symbolic link, so the file may be another table's.
    #[error("behind a symbolic link")]
    BehindLink,
    /// The table referenced the file again after the plan was made.
    #[error("in use again since the plan was made")]
    Revived,
    /// The store cannot address this exact path.
    #[error("the store cannot name this exact path")]
    Unaddressable,
    /// A later run needs this file to find other files that are not deleted yet.
    #[error("needed to finish the cleanup")]
    HeldBack,
    /// The saved plan that the run carries out does not list the file, although the file is unreferenced.
    #[error("garbage that the saved plan does not show")]
    NotShown,
    /// The file lies in a dropped table's location, but a live table references it.
    #[error("a live table has imported it")]
    Imported,
    /// A dropped table references the file, but the file lies outside that table's location.
    #[error("outside the location, where other tables may write too")]
    OutsidePurge,
    /// A manifest that may have listed the file is lost, so the file may hold the only copy of some rows.
    #[error("a repair could not reattach it")]
    Unattached,
    /// The table only mirrors a table of this other format, which owns the file.
    #[error("the table is a mirror, and its data and delete files belong to {0}")]
    OtherFormat(String),
    /// The file lies in the table's location, but not in a place where an Iceberg writer puts files.
    #[error("outside the directories that the table writes to, so another program may own it")]
    OtherProgram,
    /// The named entry of the catalog may need the file, and calve cannot open that entry as an Iceberg table.
    #[error("possibly needed by {0}, which calve cannot read as an Iceberg table")]
    OtherTable(String),
}

impl KeptReason {
    /// Whether the file lies outside the table's locations or behind a link, where orphan removal would never
    /// find it.
    pub fn is_elsewhere(&self) -> bool {
        matches!(self, Self::NotOwned | Self::BehindLink)
    }
}

#[derive(Debug, Default)]
pub(super) struct Output {
    events: VecDeque<Event>,
    /// The files since the last event.
    unreferenced: FileBatch,
    kept: Vec<(KeptReason, FileBatch)>,
    pub(super) summary: PlanSummary,
}

impl Output {
    pub(super) fn add(&mut self, file: FileRef<'_>, verdict: Verdict) {
        let batch = match verdict {
            Verdict::Referenced | Verdict::Skipped => return,
            Verdict::Unreferenced => {
                self.summary.unreferenced.add(file.kind, file.bytes);
                &mut self.unreferenced
            }
            Verdict::Kept(reason) => {
                let at = self.kept.iter().position(|(known, _)| *known == reason).unwrap_or_else(|| {
                    self.kept.push((reason, FileBatch::default()));
                    self.kept.len() - 1
                });
                &mut self.kept[at].1
            }
        };
        batch.push(file.path, file.kind, file.bytes);
    }

    pub(super) fn warn(&mut self, warning: PlanWarning) {
        self.events.push_back(Event::Warning(warning));
    }

    pub(super) fn announce(&mut self, kind: ReadKind, count: usize) {
        self.events.extend((count > 0).then_some(Event::Reading(kind, count)));
    }

    pub(super) fn next_event(&mut self) -> Option<Event> {
        if !self.unreferenced.is_empty() {
            return Some(Event::Unreferenced(std::mem::take(&mut self.unreferenced)));
        }
        let kept = (!self.kept.is_empty()).then(|| self.kept.remove(0));
        kept.map(|(reason, files)| Event::Kept(reason, files)).or_else(|| self.events.pop_front())
    }
}
