//! What an entry inherits from its manifest. It must be written out, or the new manifest's would apply.

use super::{ManifestRow, MergeJob, refused};
use crate::completeness::{ManifestCounts, check_entry_count};
use crate::{ManifestContent, ManifestFile, ManifestTotals, PortError, SnapshotId};

/// An entry's `status`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum EntryStatus {
    /// An earlier snapshot added the file.
    Existing = 0,
    /// The entry's snapshot added the file.
    Added = 1,
    /// The entry's snapshot removed the file.
    Deleted = 2,
}

/// The fields of an entry that a merge reads or changes. It copies all others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct EntryHeader {
    /// `status`.
    pub status: EntryStatus,
    /// `snapshot_id`.
    pub snapshot_id: Option<SnapshotId>,
    /// `sequence_number`, which decides what deletes apply.
    pub sequence_number: Option<i64>,
    /// `file_sequence_number`.
    pub file_sequence_number: Option<i64>,
    /// The file's `first_row_id`.
    pub first_row_id: Option<i64>,
    /// Whether the file's `content` is data or a kind of deletes.
    pub content: ManifestContent,
    /// The file's `record_count`.
    pub record_count: u64,
}

impl EntryHeader {
    /// An entry that inherits all that it can.
    pub fn new(status: EntryStatus, content: ManifestContent, record_count: u64) -> Self {
        let (snapshot_id, sequence_number, file_sequence_number, first_row_id) = (None, None, None, None);
        Self {
            status,
            snapshot_id,
            sequence_number,
            file_sequence_number,
            first_row_id,
            content,
            record_count,
        }
    }
}

/// Turns the entries of one input, in their order, into those of a merged manifest.
#[derive(Debug)]
pub struct Inheritance<'a> {
    job: &'a MergeJob,
    manifest: &'a ManifestRow,
    next_row_id: Option<i64>,
    live_entries: usize,
}

impl<'a> Inheritance<'a> {
    /// For `manifest`, one of the inputs of `job`.
    pub fn new(job: &'a MergeJob, manifest: &'a ManifestRow) -> Self {
        Self { job, manifest, next_row_id: manifest.first_row_id, live_entries: 0 }
    }

    /// What to write for the next entry, or `None` to drop it.
    pub fn carry(&mut self, entry: EntryHeader) -> Result<Option<EntryHeader>, PortError> {
        let is_committed = self.manifest.sequence_number.is_some();
        let of_manifest = self.manifest.added_snapshot_id.or((!is_committed).then_some(self.job.snapshot_id));
        let snapshot_id = entry.snapshot_id.or(of_manifest);
        let status = match (entry.status, snapshot_id == Some(self.job.snapshot_id)) {
            (EntryStatus::Deleted, false) => return Ok(None),
            (_, false) => EntryStatus::Existing,
            (status, true) => status,
        };
        self.live_entries += usize::from(status != EntryStatus::Deleted);

        let inherited =
            self.manifest.sequence_number.filter(|&number| entry.status == EntryStatus::Added || number == 0);
        let (sequence_number, file_sequence_number) = match self.job.layout.format_version {
            1 => (Some(0), Some(0)),
            _ => (entry.sequence_number.or(inherited), entry.file_sequence_number.or(inherited)),
        };
        let problem = match snapshot_id {
            None => "has no snapshot id",
            _ if sequence_number.is_none() && status != EntryStatus::Added => "has no sequence number",
            _ if entry.content != self.job.content => "is not of the manifest's content type",
            _ => {
                let first_row_id = self.first_row_id(&entry)?;
                return Ok(Some(EntryHeader {
                    status,
                    snapshot_id,
                    sequence_number,
                    file_sequence_number,
                    first_row_id,
                    ..entry
                }));
            }
        };
        Err(self.refused(problem))
    }

    fn first_row_id(&mut self, entry: &EntryHeader) -> Result<Option<i64>, PortError> {
        if self.job.layout.format_version < 3 || self.job.content == ManifestContent::Deletes {
            return Ok(None);
        }
        match self.next_row_id {
            // The manifest is older than the table's upgrade, so its rows have no ids yet.
            None if self.manifest.sequence_number.is_some() => Ok(None),
            Some(next) if entry.first_row_id.is_none() && entry.status != EntryStatus::Deleted => {
                let after = next.checked_add_unsigned(entry.record_count);
                self.next_row_id = Some(after.ok_or_else(|| self.refused("has row ids beyond 64 bits"))?);
                Ok(Some(next))
            }
            _ => Ok(entry.first_row_id),
        }
    }

    /// Checks that no entry was missing. A merge would make the loss permanent, and hide it.
    ///
    /// It fails on a row that counts too many entries. [`finish_file`](Self::finish_file) can tell that from a cut.
    pub fn finish(self) -> Result<(), PortError> {
        self.check(None, false)
    }

    /// Like [`finish`](Self::finish), for an input of `size` bytes in storage.
    /// [`has_last_block`](crate::Manifests::has_last_block) is false if that is unknown.
    pub fn finish_file(self, size: u64, has_last_block: bool) -> Result<(), PortError> {
        self.check(Some(size), has_last_block)
    }

    fn check(&self, size: Option<u64>, has_last_block: bool) -> Result<(), PortError> {
        let row = ManifestFile {
            length: self.manifest.length,
            live_files_count: self.manifest.files.map(|files| files.live()),
            ..ManifestFile::without_counts(&self.manifest.path)
        };
        let totals = Some(ManifestTotals { has_last_block, ..ManifestTotals::default() });
        let found = ManifestCounts { live_files: self.live_entries as u64, size, totals };
        check_entry_count(&row, &crate::PathMap::default(), found)
    }

    fn refused(&self, problem: &str) -> PortError {
        refused(&self.manifest.path, format_args!("an entry {problem}"))
            .with_hint("Rewrite the manifest with the engine that wrote it.")
    }
}
