//! Which snapshots list which manifest.

use super::{FastMap, SnapshotSet};
use crate::{ManifestFile, Manifests};

/// A distinct manifest, and the snapshots that list it.
#[derive(Debug)]
#[non_exhaustive]
pub struct IndexedManifest {
    /// Its row in the first list, with the highest count that any list gives it.
    pub manifest: ManifestFile,
    /// The snapshots.
    pub runs: SnapshotSet,
    /// Those whose list names it more than once.
    pub(crate) repeated: SnapshotSet,
}

/// What the manifest lists of a [`SnapshotOrder`](super::SnapshotOrder) say.
#[derive(Debug, Default)]
pub struct ManifestIndex {
    manifests: FastMap<String, IndexedManifest>,
    /// Each list that was read, by position.
    pub(crate) lists: FastMap<usize, IndexedList>,
}

#[derive(Debug)]
pub(crate) struct IndexedList {
    pub(crate) size: u64,
    pub(crate) rows: u64,
    pub(crate) has_last_block: bool,
}

impl ManifestIndex {
    /// Takes the list of the snapshot at `position`. It is fastest in the order of positions.
    pub fn add(&mut self, position: usize, list: Manifests) {
        let Manifests { file_size: size, has_last_block, .. } = list;
        self.lists.insert(position, IndexedList { size, rows: list.len() as u64, has_last_block });
        for manifest in list.rows {
            let Some(known) = self.manifests.get_mut(&manifest.path) else {
                let listed = IndexedManifest {
                    manifest,
                    runs: SnapshotSet::of(position),
                    repeated: SnapshotSet::default(),
                };
                self.manifests.insert(listed.manifest.path.clone(), listed);
                continue;
            };
            known.manifest.live_files_count = known.manifest.live_files_count.max(manifest.live_files_count);
            if !known.runs.insert(position) {
                known.repeated.insert(position);
            }
        }
    }

    /// Each distinct manifest.
    pub fn manifests(&self) -> impl Iterator<Item = &IndexedManifest> {
        self.manifests.values()
    }
}
