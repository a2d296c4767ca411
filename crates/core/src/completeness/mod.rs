//! Telling a file that was cut short from a count that its writer got wrong.
//!
//! Avro that is cut between two blocks still looks whole, and only the counts show the loss. But real writers
//! miscount, so a count that is not met needs other evidence before it stops a run.

pub(crate) mod recount;
pub(crate) mod totals;

#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use self::totals::WrongTotal;
use crate::{FileBatch, ManifestFile, ManifestTotals, Manifests, PathMap, PortError, Refusal, Snapshot};

/// What was found in a manifest, apart from its paths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManifestCounts {
    /// Its ADDED and EXISTING entries.
    pub live_files: u64,
    /// The size of the file, if the reader tells.
    pub size: Option<u64>,
    /// The rest, if the reader tells.
    pub totals: Option<ManifestTotals>,
}

impl From<&FileBatch> for ManifestCounts {
    fn from(files: &FileBatch) -> Self {
        Self { live_files: files.len() as u64, size: files.source_size(), totals: files.source_totals() }
    }
}

impl ManifestCounts {
    fn has_last_block(&self) -> bool {
        self.totals.is_some_and(|totals| totals.has_last_block)
    }

    /// How the file's size compares with its `manifest_length`.
    fn size_against(&self, row: &ManifestFile) -> Option<Ordering> {
        self.size.filter(|_| row.length > 0).map(|size| size.cmp(&row.length))
    }

    /// Whether the file could be the cause if its snapshot reaches too few files.
    fn may_be_cut(&self, row: &ManifestFile) -> bool {
        match self.size_against(row) {
            Some(Ordering::Equal) => false,
            Some(Ordering::Less) => !self.has_last_block() || row.live_files_count != Some(self.live_files),
            _ => !self.has_last_block() && row.live_files_count != Some(self.live_files),
        }
    }
}

/// Fails if a manifest has other entries than its row counts, and the file itself does not show that it is whole.
pub fn check_entry_count(row: &ManifestFile, map: &PathMap, found: ManifestCounts) -> Result<(), PortError> {
    let Some(expected) = row.live_files_count else { return Ok(()) };
    let is_cut = match (found.live_files.cmp(&expected), found.size_against(row)) {
        (Ordering::Less, _) => found.may_be_cut(row),
        // A row that counts too few would hide the cut.
        (Ordering::Greater, Some(Ordering::Less)) => !found.has_last_block(),
        _ => false,
    };
    if !is_cut {
        return Ok(());
    }
    let mut message = format!(
        "truncated: it has {} live entries, but its manifest list counts {expected}",
        found.live_files
    );
    if let Some(size) = found.size.filter(|size| *size < row.length) {
        message += &format!(", and it has {size} of {} bytes", row.length);
    }
    Err(PortError::invalid(map.resolve(&row.path), message)
        .with_hint("Restore the file from a backup or an older version."))
}

/// Fails if a list counts fewer files than its snapshot's summary, and does not show that it is whole.
pub fn check_list(snapshot: &Snapshot, list: &Manifests) -> Result<(), Refusal> {
    let short =
        WrongTotal::by_rows(snapshot, &list.rows).find(|total| total.is_short() && !list.has_last_block);
    short.map_or(Ok(()), |total| Err(total.refusal(snapshot)))
}

/// A guess at a manifest's live entries, for budgets only.
pub fn expected_entries(manifest: &ManifestFile) -> u64 {
    manifest.live_files_count.unwrap_or(manifest.length / 16).min(u32::MAX.into())
}
