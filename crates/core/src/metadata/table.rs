//! One version of a table's metadata.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{EncryptedKey, Properties, Snapshot, SnapshotId, SnapshotRef, StatisticsFile};
use crate::{CallerSetting, Location, PortError};

/// The branch that `current-snapshot-id` points at.
pub const MAIN_BRANCH: &str = "main";

/// The properties that move data files, in the order in which Java reads them.
pub(super) const DATA_PATHS: [&str; 3] =
    ["write.data.path", "write.object-storage.path", "write.folder-storage.path"];
pub(super) const METADATA_PATH: &str = "write.metadata.path";

/// An entry of `metadata-log`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct MetadataLogEntry {
    /// The `last-updated-ms` of the earlier metadata file.
    pub timestamp_ms: i64,
    /// The path of the earlier metadata file, as recorded.
    pub metadata_file: String,
}

/// An entry of `snapshot-log`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SnapshotLogEntry {
    /// When the snapshot became current.
    pub timestamp_ms: i64,
    /// The snapshot.
    pub snapshot_id: SnapshotId,
}

/// The contents of one table metadata file. It is cheap to clone. Make a value with [`parse`](Self::parse).
#[derive(Debug, Clone)]
pub struct TableMetadata(pub(super) Arc<Fields>);

#[derive(Debug)]
pub(super) struct Fields {
    pub(super) file: String,
    /// Every top-level field, in order. `snapshots` is only a placeholder here.
    pub(super) raw: IndexMap<String, Box<RawValue>>,
    pub(super) format_version: u8,
    pub(super) uuid: Option<String>,
    pub(super) location: String,
    pub(super) last_updated_ms: i64,
    pub(super) properties: Properties,
    pub(super) current_snapshot_id: Option<SnapshotId>,
    pub(super) snapshots: Vec<Snapshot>,
    pub(super) positions: HashMap<SnapshotId, usize>,
    pub(super) refs: BTreeMap<String, SnapshotRef>,
    pub(super) metadata_log: Vec<MetadataLogEntry>,
    pub(super) statistics: Vec<StatisticsFile>,
    pub(super) partition_statistics: Vec<StatisticsFile>,
    pub(super) encryption_keys: IndexMap<String, EncryptedKey>,
}

impl TableMetadata {
    /// The metadata file, as its catalog names it.
    pub fn file(&self) -> &str {
        &self.0.file
    }

    /// `last-sequence-number`, which format version 1 lacks.
    pub(crate) fn last_sequence_number(&self) -> Option<i64> {
        self.field("last-sequence-number").ok().flatten()
    }

    /// `format-version`: 1, 2 or 3.
    pub fn format_version(&self) -> u8 {
        self.0.format_version
    }

    /// `table-uuid`, in lower case. Optional in v1.
    pub fn uuid(&self) -> Option<&str> {
        self.0.uuid.as_deref()
    }

    /// `location`, as recorded, without a trailing slash.
    pub fn location(&self) -> &str {
        &self.0.location
    }

    /// Where new metadata files go, as recorded: `write.metadata.path`, or `metadata` in the location.
    pub fn metadata_folder(&self) -> String {
        self.folder(METADATA_PATH).unwrap_or_else(|| format!("{}/metadata", self.location()))
    }

    /// Where new data files go, as recorded: `write.data.path`, one of the two properties that it replaced, or
    /// `data` in the location.
    pub fn data_folder(&self) -> String {
        let set = DATA_PATHS.into_iter().find_map(|property| self.folder(property));
        set.unwrap_or_else(|| format!("{}/data", self.location()))
    }

    /// The [data folder](Self::data_folder), and any other that a property names for older writers.
    pub(crate) fn data_folders(&self) -> Vec<String> {
        let set = DATA_PATHS.into_iter().filter_map(|property| self.folder(property));
        [self.data_folder()].into_iter().chain(set.skip(1)).collect()
    }

    fn folder(&self, property: &str) -> Option<String> {
        let path = self.properties().get(property)?.trim_end_matches('/');
        // If a table's location is relative, all of its relative paths start at the same directory.
        let is_whole = !Location::parse(path).is_relative() || Location::parse(self.location()).is_relative();
        (!path.is_empty())
            .then(|| if is_whole { path.to_owned() } else { format!("{}/{path}", self.location()) })
    }

    /// The current metadata file and the logged ones, as recorded, newest first.
    pub fn metadata_files(&self) -> impl Iterator<Item = &str> {
        let logged = self.metadata_log().iter().rev().map(|entry| entry.metadata_file.as_str());
        std::iter::once(self.file()).chain(logged)
    }

    /// `last-updated-ms`.
    pub fn last_updated_ms(&self) -> i64 {
        self.0.last_updated_ms
    }

    /// `properties`.
    pub fn properties(&self) -> &Properties {
        &self.0.properties
    }

    /// All snapshots, in the file's order.
    pub fn snapshots(&self) -> &[Snapshot] {
        &self.0.snapshots
    }

    /// The snapshot with this id.
    pub fn snapshot(&self, id: SnapshotId) -> Option<&Snapshot> {
        self.0.positions.get(&id).map(|&position| &self.0.snapshots[position])
    }

    /// Whether the table has a snapshot with this id.
    pub fn contains(&self, id: SnapshotId) -> bool {
        self.0.positions.contains_key(&id)
    }

    /// The head of `main`.
    pub fn current_snapshot(&self) -> Option<&Snapshot> {
        self.snapshot(self.0.refs.get(MAIN_BRANCH)?.snapshot_id)
    }

    /// `head` and its ancestors, newest first, up to the first parent that is missing.
    pub fn ancestors(&self, head: SnapshotId) -> impl Iterator<Item = &Snapshot> {
        // The bound ends a cycle of parent ids.
        std::iter::successors(self.snapshot(head), |snapshot| self.snapshot(snapshot.parent_id()?))
            .take(self.0.snapshots.len())
    }

    /// Whether every snapshot is the head of `main` or one of its ancestors.
    pub fn is_linear(&self) -> bool {
        self.current_snapshot().map_or(0, |head| self.ancestors(head.id()).count()) == self.snapshots().len()
    }

    /// Branches and tags by name. `main` is here even where the file only has `current-snapshot-id`.
    pub fn refs(&self) -> &BTreeMap<String, SnapshotRef> {
        &self.0.refs
    }

    /// `metadata-log`, oldest first.
    pub fn metadata_log(&self) -> &[MetadataLogEntry] {
        &self.0.metadata_log
    }

    /// `snapshot-log`, oldest first.
    pub fn snapshot_log(&self) -> Result<Vec<SnapshotLogEntry>, PortError> {
        Ok(self.field("snapshot-log")?.unwrap_or_default())
    }

    /// `statistics`.
    pub fn statistics(&self) -> &[StatisticsFile] {
        &self.0.statistics
    }

    /// `partition-statistics`.
    pub fn partition_statistics(&self) -> &[StatisticsFile] {
        &self.0.partition_statistics
    }

    /// The entry of `encryption-keys` with this id.
    pub fn encryption_key(&self, key_id: &str) -> Option<&EncryptedKey> {
        self.0.encryption_keys.get(key_id)
    }

    /// Any top-level field but `snapshots`, such as `schemas`. Absent and `null` are `None`.
    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, PortError> {
        super::parse::field(&self.0.file, &self.0.raw, name)
    }

    /// The JSON of each entry of `schemas`, by id.
    pub(crate) fn schemas(&self) -> Result<BTreeMap<i32, String>, PortError> {
        Ok(by_id(self.field("schemas")?.unwrap_or_default(), "schema-id"))
    }

    /// The JSON of each entry of `partition-specs`, by id.
    pub(crate) fn partition_specs(&self) -> Result<BTreeMap<i32, String>, PortError> {
        Ok(by_id(self.field("partition-specs")?.unwrap_or_default(), "spec-id"))
    }

    /// Checks that the refs and the snapshots agree. Where they do not, part of the live set is unknown.
    pub fn check_refs(&self) -> Result<(), PortError> {
        let invalid = |message: String| {
            Err(PortError::invalid(self.file(), message).with_setting_hint(
                "",
                CallerSetting::Repair,
                " shows what can be done about it.",
            ))
        };
        if let Some((name, lost)) = self.refs().iter().find(|(_, r)| !self.contains(r.snapshot_id)) {
            return invalid(format!(
                "the ref {name:?} points at snapshot {}, which is not there",
                lost.snapshot_id
            ));
        }
        match (self.0.current_snapshot_id, self.refs().get(MAIN_BRANCH)) {
            (Some(current), Some(main)) if current != main.snapshot_id => {
                invalid(format!("current-snapshot-id is {current}, but main points at {}", main.snapshot_id))
            }
            _ => Ok(()),
        }
    }
}

/// The JSON of those `items` that have a number under `key`, by that number.
pub(crate) fn by_id(items: Vec<Box<RawValue>>, key: &str) -> BTreeMap<i32, String> {
    let with_id = |item: Box<RawValue>| {
        let id = serde_json::from_str::<serde_json::Value>(item.get()).ok()?[key].as_i64()?;
        Some((id.try_into().ok()?, item.get().to_owned()))
    };
    items.into_iter().filter_map(with_id).collect()
}
