//! The files of the cache. Each is a run of entries, and each entry is a run of little-endian 8-byte words:
//! a checksum of the rest, the [`Key`], the counts, and the hashes of the names.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_128};

use super::ManifestSummary;
use crate::completeness::ManifestCounts;
use crate::{FileBatch, ListedFile, ManifestFile, ManifestTotals, TableMetadata};

const HEADER_WORDS: usize = 13;

/// One version of one file of one table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileVersion(u128);

impl FileVersion {
    /// `None` if the store gives the file no time, so that a new version could pass for the old one.
    pub fn of(table: &str, file: &ListedFile) -> Option<Self> {
        let text = format!("{table}\0{}\0{}\0{}", file.path, file.bytes, file.modified_ms?);
        Some(Self(xxh3_128(text.as_bytes())))
    }
}

/// All that an entry is bound to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    file: FileVersion,
    row: u64,
    size: u64,
}

impl Key {
    /// For the manifest that has this `row`, as it is `listed` now. `None` for one that must not be cached.
    pub fn new(table: &str, row: &ManifestFile, listed: &ListedFile) -> Option<Self> {
        // Even a hash would confirm a guess at the name of an encrypted table's file.
        if row.key_metadata.as_ref().is_some_and(|key| !key.is_empty()) {
            return None;
        }
        let fields = [
            row.length,
            row.partition_spec_id as u64,
            row.content as u64,
            row.live_files_count.unwrap_or(!0),
        ];
        let row = xxh3_64(fields.map(u64::to_le_bytes).as_flattened());
        Some(Self { file: FileVersion::of(table, listed)?, row, size: listed.bytes })
    }
}

/// What stands for a table in keys.
pub fn table_of(metadata: &TableMetadata) -> String {
    format!("{} {}", metadata.uuid().unwrap_or_default(), metadata.location())
}

/// The name of a table's folder in the cache.
pub fn folder_of(table: &str) -> String {
    format!("{:016x}", xxh3_64(table.as_bytes()))
}

/// A file of the cache in the making.
#[derive(Debug, Default)]
pub struct PackWriter(Vec<u8>);

impl PackWriter {
    /// Adds what a read has found, unless it read another file than the one that was listed.
    pub fn add_files(&mut self, key: Key, files: &FileBatch) {
        if files.source_size() == Some(key.size) {
            self.add(key, &ManifestSummary::of(files));
        }
    }

    fn add(&mut self, key: Key, summary: &ManifestSummary) {
        let ManifestCounts { live_files, totals, .. } = summary.counts;
        let flags = totals.map_or(0, |it| 1 + u64::from(it.has_last_block));
        let totals = totals.unwrap_or_default();
        let header: [u64; HEADER_WORDS - 1] = [
            (key.file.0 >> 64) as u64,
            key.file.0 as u64,
            key.row,
            key.size,
            live_files,
            flags,
            totals.added_files,
            totals.deleted_files,
            totals.records,
            totals.position_deletes,
            totals.equality_deletes,
            totals.files_size,
        ];
        let (header, mut checksum) = (header.map(u64::to_le_bytes), Xxh3::new());
        let parts = [header.as_flattened(), &summary.bytes[summary.names.clone()]];
        parts.iter().for_each(|part| checksum.update(part));
        self.0.extend(checksum.digest().to_le_bytes());
        parts.iter().for_each(|part| self.0.extend_from_slice(part));
    }

    /// The bytes to store, if there are at least this many.
    pub fn take(&mut self, least: usize) -> Option<Vec<u8>> {
        (self.0.len() >= least.max(1)).then(|| std::mem::take(&mut self.0))
    }
}

/// The sound entries of a table's files in the cache.
#[derive(Debug, Default)]
pub struct Summaries(HashMap<Key, ManifestSummary>);

impl Summaries {
    /// Takes the entries of one file that are for manifests which still `exist`.
    ///
    /// A file that is mostly of no use, or that `is_crumb`, is worth replacing. Then this copies its entries to
    /// `writer`, and returns true.
    pub fn add_pack(
        &mut self,
        bytes: Vec<u8>,
        exist: &HashSet<FileVersion>,
        is_crumb: bool,
        writer: &mut PackWriter,
    ) -> bool {
        let (bytes, mut start, mut used, mut keys) = (Arc::new(bytes), 0, 0, Vec::new());
        while let Some((key, summary)) = entry_at(&bytes, start) {
            let end = summary.names.end;
            if exist.contains(&key.file) && !self.0.contains_key(&key) {
                used += end - start;
                keys.push(key);
                self.0.insert(key, summary);
            }
            start = end;
        }
        let is_replaced = is_crumb || used * 8 <= bytes.len() * 7;
        keys.iter().filter(|_| is_replaced).for_each(|key| writer.add(*key, &self.0[key]));
        is_replaced
    }

    /// The summary that is bound to exactly this key.
    pub fn get(&self, key: &Key) -> Option<ManifestSummary> {
        self.0.get(key).cloned()
    }
}

/// `None` at the end of the file, and at any damage.
fn entry_at(bytes: &Arc<Vec<u8>>, start: usize) -> Option<(Key, ManifestSummary)> {
    let header: &[[u8; 8]; HEADER_WORDS] = bytes.get(start..)?.as_chunks().0.first_chunk()?;
    let [checksum, high, low, row, size, live_files, flags, totals @ ..] = header.map(u64::from_le_bytes);
    let first = start + HEADER_WORDS * 8;
    let names = first..usize::try_from(live_files).ok()?.checked_mul(8)?.checked_add(first)?;
    if xxh3_64(bytes.get(start + 8..names.end)?) != checksum {
        return None;
    }
    let [added_files, deleted_files, records, position_deletes, equality_deletes, files_size] = totals;
    let totals = (flags > 0).then_some(ManifestTotals {
        added_files,
        deleted_files,
        records,
        position_deletes,
        equality_deletes,
        files_size,
        has_last_block: flags == 2,
    });
    let key = Key { file: FileVersion(u128::from(high) << 64 | u128::from(low)), row, size };
    let counts = ManifestCounts { live_files, size: Some(size), totals };
    Some((key, ManifestSummary { counts, bytes: bytes.clone(), names }))
}
