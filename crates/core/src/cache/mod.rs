//! What is remembered of a manifest, so that a later run can tell without reading it that it names no candidate.

pub(crate) mod names;
pub mod pack;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use crate::completeness::{ManifestCounts, check_entry_count};
use crate::{FileBatch, ManifestFile, PathMap, PathRules};

/// A manifest's counts, and an 8-byte hash of the name of each of its live files. It holds no path.
///
/// Every form of a path has the same file name, so a summary depends on no path rule.
#[derive(Clone)]
pub struct ManifestSummary {
    pub(crate) counts: ManifestCounts,
    /// Many summaries share the bytes of the file that stored them.
    bytes: Arc<Vec<u8>>,
    names: Range<usize>,
}

impl ManifestSummary {
    /// The summary of a manifest whose live files are `files`.
    pub fn of(files: &FileBatch) -> Self {
        let mut bytes = Vec::with_capacity(files.len() * 8);
        files.iter().for_each(|file| bytes.extend(PathRules::shard_key(file.path).to_le_bytes()));
        Self { counts: files.into(), names: 0..bytes.len(), bytes: Arc::new(bytes) }
    }

    /// A manifest that would fail the check against its row has to be read, so that it does.
    pub(crate) fn fits(&self, row: &ManifestFile) -> bool {
        check_entry_count(row, &PathMap::default(), self.counts).is_ok()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = u64> {
        self.bytes[self.names.clone()].as_chunks().0.iter().map(|name| u64::from_le_bytes(*name))
    }
}

impl std::fmt::Debug for ManifestSummary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ManifestSummary").field("counts", &self.counts).finish_non_exhaustive()
    }
}
