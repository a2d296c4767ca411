//! The last check, and the planner's only way to a [`DeleteBatch`].

use serde::{Deserialize, Serialize};

use super::{KeptReason, Planner, RetainedMetadataFiles};
use crate::ownership::Ownership;
use crate::{DeleteBatch, FileKind, FileRef};

/// The order of deletion. A file is deleted before the manifest or manifest list that names it, so that a
/// later run can still find whatever is left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DeletePhase {
    /// Data files, delete files and orphans. Any retained manifest might reference such a file.
    ContentFiles,
    /// Manifests. Any retained manifest list might reference a manifest.
    Manifests,
    /// Manifest lists and statistics files. Only the table's metadata names them.
    ManifestLists,
}

impl DeletePhase {
    /// Every phase, in order.
    pub const ALL: [Self; 3] = [Self::ContentFiles, Self::Manifests, Self::ManifestLists];

    /// The phase of a kind of file.
    pub fn of(kind: FileKind) -> Self {
        match kind {
            FileKind::Data | FileKind::PositionDeletes | FileKind::EqualityDeletes | FileKind::Orphan => {
                Self::ContentFiles
            }
            FileKind::Manifest => Self::Manifests,
            FileKind::ManifestList | FileKind::Statistics | FileKind::PartitionStatistics => {
                Self::ManifestLists
            }
        }
    }
}

/// The permission to delete a plan's files. It proves that the plan was checked against one state of the
/// table, and leaves out every file that this state references.
///
/// Use a permit at once, and [recheck](super::Planner::recheck) again from time to time during a long
/// cleanup.
#[derive(Debug)]
pub struct DeletePermit<'a> {
    retained: &'a RetainedMetadataFiles,
    ownership: &'a Ownership,
    phase: DeletePhase,
}

impl<'a> DeletePermit<'a> {
    pub(super) fn new(
        retained: &'a RetainedMetadataFiles,
        ownership: &'a Ownership,
        phase: DeletePhase,
    ) -> Self {
        Self { retained, ownership, phase }
    }

    /// Makes a batch of the `files` that may still be deleted. Each of the other files is passed to
    /// `on_kept`.
    ///
    /// `files` must come from the plan's [`Unreferenced`](super::Event::Unreferenced) events: the planner no longer
    /// holds the retained data files, and cannot judge any other path.
    pub fn batch<'f>(
        &self,
        files: impl IntoIterator<Item = FileRef<'f>>,
        mut on_kept: impl FnMut(FileRef<'f>, KeptReason),
    ) -> DeleteBatch {
        let mut batch = DeleteBatch::default();
        for file in files {
            let path = self.retained.resolve(file);
            if DeletePhase::of(file.kind) < self.phase {
                on_kept(file, KeptReason::HeldBack);
            } else if self.retained.protects(&self.retained.set, file, &path) {
                on_kept(file, KeptReason::Revived);
            } else if let Some(reason) = self.ownership.keeps(file, &path) {
                on_kept(file, reason);
            } else {
                batch.recorded.push(file.path, file.kind, file.bytes);
                batch.resolved.push(path.into_owned());
            }
        }
        batch
    }
}

/// Makes the later permits of `planner` follow a newer decision. They can then only keep more of its files.
pub fn renew_ownership(planner: &mut Planner, ownership: Ownership) {
    planner.ownership = ownership;
}

/// A [`DeletePermit`] on its way to a worker.
#[derive(Debug, Serialize, Deserialize)]
pub struct OwnedDeletePermit(RetainedMetadataFiles, Ownership, DeletePhase);

impl OwnedDeletePermit {
    /// A copy of `permit`.
    pub fn new(permit: &DeletePermit<'_>) -> Self {
        Self(permit.retained.clone(), permit.ownership.clone(), permit.phase)
    }

    /// The permit that it was made of.
    pub fn permit(&self) -> DeletePermit<'_> {
        DeletePermit::new(&self.0, &self.1, self.2)
    }
}
