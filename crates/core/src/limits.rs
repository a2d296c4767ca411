//! Sizes of plans, and the guards on them.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::{ErrorKind, FileKind, MetadataLogEntry, PathRules, PortError, Refusal, TableMetadata};

/// A count of files and their total bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// The number of files.
    pub count: u64,
    /// The total size of the files.
    pub bytes: u64,
}

impl Tally {
    /// Counts one more file.
    pub fn add(&mut self, bytes: u64) {
        *self = self.plus(Self { count: 1, bytes });
    }

    /// The sum of both.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self { count: self.count.saturating_add(other.count), bytes: self.bytes.saturating_add(other.bytes) }
    }
}

/// A [`Tally`] for each kind of file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileTotals([Tally; FileKind::ALL.len()]);

impl FileTotals {
    /// Counts one more file.
    pub fn add(&mut self, kind: FileKind, bytes: u64) {
        self.0[kind as usize].add(bytes);
    }

    /// The sum of both.
    #[must_use]
    pub fn plus(&self, other: &Self) -> Self {
        Self(FileKind::ALL.map(|kind| self.of(kind).plus(other.of(kind))))
    }

    /// The files of one kind.
    pub fn of(&self, kind: FileKind) -> Tally {
        self.0[kind as usize]
    }

    /// The files of the kinds that `include` accepts.
    pub fn sum(&self, include: impl Fn(FileKind) -> bool) -> Tally {
        FileKind::ALL
            .into_iter()
            .filter(|kind| include(*kind))
            .fold(Tally::default(), |sum, kind| sum.plus(self.of(kind)))
    }

    /// All files.
    pub fn total(&self) -> Tally {
        self.sum(|_| true)
    }
}

/// Limits on what one run may remove. If a plan exceeds any limit, calve refuses the whole plan.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// The maximum number of files to delete, of all kinds together.
    pub max_files: Option<u64>,
    /// The maximum number of bytes to delete, of all kinds together.
    pub max_bytes: Option<u64>,
    /// The maximum percentage to delete, from 0 to 100, of the bytes in all snapshots' data and delete files.
    pub max_percent: Option<f64>,
    /// The maximum number of snapshots to expire.
    pub max_snapshots: Option<u64>,
}

/// The limit that a plan exceeds. Each variant has the plan's figure, and then the allowed maximum.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Limit {
    /// [`Limits::max_files`].
    #[error("the plan deletes {0} files, and the limit is {1}")]
    Files(u64, u64),
    /// [`Limits::max_bytes`].
    #[error("the plan deletes {0} bytes, and the limit is {1}")]
    Bytes(u64, u64),
    /// [`Limits::max_percent`].
    #[error("the plan deletes {0:.1}% of the table's bytes, and the limit is {1}%")]
    Percent(f64, f64),
    /// [`Limits::max_snapshots`].
    #[error("the plan expires {0} snapshots, and the limit is {1}")]
    Snapshots(u64, u64),
}

impl Limits {
    /// Checks the number of snapshots to expire.
    pub fn check_snapshots(&self, count: usize) -> Result<(), Refusal> {
        exceeds(count as u64, self.max_snapshots, Limit::Snapshots)
    }

    /// Checks the files to delete. `retained_bytes` is the size of the data and delete files that stay.
    pub fn check_files(&self, garbage: &FileTotals, retained_bytes: u64) -> Result<(), Refusal> {
        exceeds(garbage.total().count, self.max_files, Limit::Files)?;
        exceeds(garbage.total().bytes, self.max_bytes, Limit::Bytes)?;
        let freed = garbage.sum(|kind| kind.is_content() || kind == FileKind::Orphan).bytes as f64;
        let percent = if freed == 0.0 { 0.0 } else { 100.0 * freed / (freed + retained_bytes as f64) };
        exceeds(percent, self.max_percent, Limit::Percent)
    }
}

fn exceeds<T: PartialOrd + Copy>(
    planned: T,
    limit: Option<T>,
    name: fn(T, T) -> Limit,
) -> Result<(), Refusal> {
    limit.filter(|limit| planned > *limit).map_or(Ok(()), |limit| Err(Refusal::Limit(name(planned, limit))))
}

/// Refuses a host whose clock runs ahead, because recent snapshots and files would look old there.
///
/// `host_ms` is a reading from before a write, and `store_ms` the time that the store gave that write.
pub fn check_clock(host_ms: i64, store_ms: Option<i64>) -> Result<(), Refusal> {
    const TOLERANCE_MS: i64 = 10 * 60_000;
    match store_ms.map(|store_ms| host_ms.saturating_sub(store_ms)) {
        Some(ahead_ms) if ahead_ms > TOLERANCE_MS => Err(Refusal::ClockAhead { ahead_ms }),
        _ => Ok(()),
    }
}

/// Refuses to commit to a mapped copy whose new metadata files would land in the original's folder.
pub fn check_metadata_folder(metadata: &TableMetadata, rules: &PathRules) -> Result<(), Refusal> {
    let folder = metadata.metadata_folder();
    if is_in_original(&folder, metadata, rules) {
        Err(Refusal::MetadataFolderUnmapped { folder })
    } else {
        Ok(())
    }
}

/// Refuses to write data files where the table's readers would not find them, or orphan removal would not look.
pub fn check_data_folder(metadata: &TableMetadata, rules: &PathRules) -> Result<(), PortError> {
    let folder = metadata.data_folder();
    let problem = if is_in_original(&folder, metadata, rules) {
        "the table's location is mapped, but it writes its data files here, which is not"
    } else if crate::Location::parse(&rules.map.resolve(&folder)).is_relative() {
        "the table's data folder is a relative path"
    } else {
        return Ok(());
    };
    let setting = crate::CallerSetting::PathMap(vec![(folder.clone(), "FOLDER".into())]);
    Err(PortError::new(ErrorKind::Refused, folder, problem).with_setting_hint(
        "Say where it is, with ",
        setting,
        ".",
    ))
}

fn is_in_original(folder: &str, metadata: &TableMetadata, rules: &PathRules) -> bool {
    let is_mapped = |folder: &str| matches!(rules.map.resolve(folder), Cow::Owned(_));
    is_mapped(metadata.location()) && !is_mapped(folder)
}

/// Refuses a reload that found another table, or the same one under another root.
pub fn check_same_table(before: &TableMetadata, now: &TableMetadata) -> Result<(), Refusal> {
    // A v1 table may gain a UUID with its next commit.
    let same_uuid = before.uuid().is_none() || before.uuid() == now.uuid();
    if same_uuid && before.location() == now.location() { Ok(()) } else { Err(Refusal::TableReplaced) }
}

/// Fails if a snapshot that `metadata` lacks is newer than it, and so only looks expired.
pub(crate) fn check_has_seen<'a>(
    metadata: &TableMetadata,
    snapshots: impl IntoIterator<Item = &'a crate::Snapshot>,
) -> Result<(), PortError> {
    // Format 1 has only times. The log counts too, since a writer with a slow clock may have come last.
    let logged = metadata.metadata_log().iter().map(|entry| entry.timestamp_ms);
    let last_ms = logged.fold(metadata.last_updated_ms(), i64::max);
    let is_newer = |snapshot: &crate::Snapshot| match snapshot.sequence_number() {
        0 => snapshot.timestamp_ms() > last_ms,
        number => metadata.last_sequence_number().is_some_and(|last| number > last),
    };
    let newer = snapshots.into_iter().find(|it| is_newer(it) && !metadata.contains(it.id()));
    let Some(id) = newer.map(crate::Snapshot::id) else { return Ok(()) };
    let message =
        format!("this state of the table is older than snapshot {id}, whose files are to be deleted");
    let hint =
        "Load the table without a cache. If it was restored to this state, abandon the pending cleanup.";
    Err(PortError::new(ErrorKind::Transient, metadata.file(), message).with_hint(hint))
}

/// Fails if `now` is an earlier state of the table than `before`, as a cache or a lagging replica gives. The
/// newer snapshots would look expired.
pub fn check_not_older(before: &TableMetadata, now: &TableMetadata) -> Result<(), PortError> {
    let logs = |newer: &TableMetadata, older: &TableMetadata| {
        let is_older = |it: &MetadataLogEntry| {
            it.metadata_file == older.file() && it.timestamp_ms == older.last_updated_ms()
        };
        newer.file() != older.file() && newer.metadata_log().iter().any(is_older)
    };
    let sequence_number = |it: &TableMetadata| it.last_sequence_number().unwrap_or(0);
    let is_older = match sequence_number(now).cmp(&sequence_number(before)) {
        Ordering::Equal if sequence_number(now) > 0 => logs(before, now),
        // Writers' clocks differ, so in format 1 the time only counts where the log says nothing.
        Ordering::Equal => {
            logs(before, now) || (now.last_updated_ms() < before.last_updated_ms() && !logs(now, before))
        }
        order => order == Ordering::Less,
    };
    if !is_older {
        return Ok(());
    }
    let message =
        format!("this is an older state of the table than {}, which was loaded before", before.file());
    Err(PortError::new(ErrorKind::Transient, now.file(), message)
        .with_hint("Load the table without a cache, and try again."))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn in_format_1_a_snapshot_from_after_every_commit_is_not_taken_for_expired() {
        let table = |updated_ms: i64, logged_ms: i64, snapshots| {
            let log = json!([{"timestamp-ms": logged_ms, "metadata-file": "/t/metadata/v1.metadata.json"}]);
            let json = json!({
                "format-version": 1, "location": "/t", "last-updated-ms": updated_ms, "metadata-log": log,
                "snapshots": snapshots,
            });
            TableMetadata::parse("/t/metadata/v2.metadata.json", json.to_string().as_bytes()).unwrap()
        };
        let later =
            table(50, 0, json!([{"snapshot-id": 1, "timestamp-ms": 50, "manifest-list": "/t/l.avro"}]));
        let has_seen = |updated_ms, logged_ms| {
            check_has_seen(&table(updated_ms, logged_ms, json!([])), later.snapshots()).is_ok()
        };
        assert_eq!([has_seen(49, 10), has_seen(50, 10), has_seen(40, 50)], [false, true, true]);
    }
}
