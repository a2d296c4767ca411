//! The keys of snapshot summaries that a user names, in an option or in a table property.

use std::collections::BTreeMap;

use crate::ownership::OtherFormat;
use crate::{Snapshot, TableMetadata};

/// The starts of the keys in which Iceberg describes one commit. In another snapshot they would be false.
const OF_ONE_COMMIT: [&str; 13] = [
    "added-",
    "changed-",
    "deleted-",
    "entries-",
    "manifests-",
    "partition-",
    "partitions.",
    "published-wap-id",
    "removed-",
    "replace-partitions",
    "source-snapshot-id",
    "total-",
    "wap.id",
];

/// Each checkpoint key that is `given` or in the table's properties, and whether a snapshot of the table has it.
pub fn checkpoint_keys_in_use(metadata: &TableMetadata, given: &[String]) -> Vec<(String, bool)> {
    let is_in_use =
        |key| metadata.snapshots().iter().rev().any(|it| !SummaryKeys(vec![key]).entries(it).is_empty());
    let keys = SummaryKeys::of_checkpoints(metadata, given).0.into_iter();
    keys.map(|key| (key.to_owned(), is_in_use(key))).collect()
}

/// One `*` in a key stands for any text.
pub(crate) struct SummaryKeys<'a>(Vec<&'a str>);

impl<'a> SummaryKeys<'a> {
    /// The keys whose newest snapshot an expiry keeps.
    pub(crate) fn of_checkpoints(metadata: &'a TableMetadata, given: &'a [String]) -> Self {
        Self::new(metadata, "calve.checkpoint-keys", given)
    }

    /// The entries that a snapshot of calve's own takes over from its `parent`.
    pub(crate) fn carried(
        metadata: &'a TableMetadata,
        given: &'a [String],
        parent: &Snapshot,
    ) -> BTreeMap<String, String> {
        let mut keys = Self::new(metadata, "calve.carry-summary-keys", given);
        // Without its mark, a mirror would pass for the owner of its data files.
        keys.0.extend(OtherFormat::summary_keys());
        let mut entries = keys.entries(parent);
        entries.retain(|key, _| !OF_ONE_COMMIT.iter().any(|start| key.starts_with(start)));
        entries
    }

    fn new(metadata: &'a TableMetadata, property: &str, given: &'a [String]) -> Self {
        let lists = metadata.properties().get(property).into_iter().chain(given.iter().map(String::as_str));
        Self(lists.flat_map(|list| list.split(',')).map(str::trim).filter(|key| !key.is_empty()).collect())
    }

    /// The entries of the snapshot's summary that have one of the keys.
    pub(crate) fn entries(&self, snapshot: &Snapshot) -> BTreeMap<String, String> {
        let matches = |named: &str, key: &str| match named.split_once('*') {
            Some((start, end)) => key.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => named == key,
        };
        let mut summary = if self.0.is_empty() { BTreeMap::new() } else { snapshot.summary() };
        summary.retain(|key, _| self.0.iter().any(|named| matches(named, key)));
        summary
    }
}
