//! Writing the next version. Whatever a change does not touch keeps its exact text.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::{
    AddSnapshot, Change, Commit, DeadEntries, MAIN_BRANCH, Removal, Restoration, Snapshot, SnapshotId,
    TableMetadata,
};
use crate::{FileKind, PortError};

type Items = Vec<Box<RawValue>>;
/// Unlike `serde_json::Map`, this keeps its order whatever features the program turns on.
type Object = IndexMap<String, Box<RawValue>>;

impl TableMetadata {
    /// Applies `commit` to this metadata, and returns the JSON of the new metadata file. This is for catalogs
    /// that write that file themselves.
    pub fn apply(&self, commit: &Commit) -> Result<Vec<u8>, PortError> {
        let mut edit = Edit::of(self);
        match &commit.change {
            Change::Remove(removal) => edit.remove(removal)?,
            Change::AddSnapshot(add) => edit.add_snapshot(add)?,
            Change::Restore(restoration) => edit.restore(restoration)?,
            Change::RemoveEntries(entries) => edit.remove_entries(entries)?,
        }
        if !commit.properties.is_empty() {
            let mut properties: IndexMap<String, Box<RawValue>> =
                self.field("properties")?.unwrap_or_default();
            for (key, value) in &commit.properties {
                properties.insert(
                    key.clone(),
                    to_raw_value(value).map_err(|error| PortError::invalid(self.file(), error))?,
                );
            }
            edit.set("properties", &properties)?;
        }
        edit.log_base()?;
        // Java refuses a version that is older than its logs, as a slow clock would make it.
        let newest_snapshot = edit.snapshots.iter().map(|snapshot| snapshot.timestamp_ms()).max();
        edit.set(
            "last-updated-ms",
            &commit.now_ms.max(self.last_updated_ms()).max(newest_snapshot.unwrap_or(0)),
        )?;
        edit.to_json()
    }

    /// This metadata as JSON that [`parse`](Self::parse) reads. The fields keep their order and their exact
    /// text, including unknown fields. Only the white space between fields and between snapshots is left out.
    pub fn to_json(&self) -> Result<Vec<u8>, PortError> {
        Edit::of(self).to_json()
    }

    /// The metadata files, as recorded, that the next commit drops from `metadata-log` and should then
    /// delete. Empty unless `write.metadata.delete-after-commit.enabled` is set.
    pub fn versions_to_delete(&self) -> Result<Vec<&str>, PortError> {
        if !self.properties().delete_after_commit()? {
            return Ok(Vec::new());
        }
        let (dropped, kept) = self.metadata_log().split_at(self.log_overflow()?);
        // Compare file names, so that a retained metadata file is never deleted under another form of its path.
        let name = |path: &'_ str| path.rsplit('/').next().map(str::to_owned);
        let staying: HashSet<_> =
            kept.iter().map(|e| name(&e.metadata_file)).chain([name(self.file())]).collect();
        let dropped = dropped.iter().map(|entry| entry.metadata_file.as_str());
        Ok(dropped.filter(|path| path.contains(".metadata.json") && !staying.contains(&name(path))).collect())
    }

    fn log_overflow(&self) -> Result<usize, PortError> {
        Ok((self.metadata_log().len() + 1).saturating_sub(self.properties().previous_versions_max()?))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Ids {
    snapshot_id: Option<SnapshotId>,
    schema_id: Option<i32>,
    spec_id: Option<i32>,
    first_row_id: Option<i64>,
    added_rows: Option<i64>,
}

struct Edit<'a> {
    base: &'a TableMetadata,
    changed: IndexMap<&'a str, Box<RawValue>>,
    snapshots: Vec<&'a Snapshot>,
}

impl<'a> Edit<'a> {
    fn of(base: &'a TableMetadata) -> Self {
        Self { base, changed: IndexMap::new(), snapshots: base.snapshots().iter().collect() }
    }

    fn remove(&mut self, removal: &Removal) -> Result<(), PortError> {
        let removed: HashSet<_> = removal.snapshot_ids.iter().copied().collect();
        let is_orphaned = |name: &String, id| {
            removed.contains(&id) && (name == MAIN_BRANCH || !removal.refs.contains(name))
        };
        if let Some((name, _)) = self.base.refs().iter().find(|(name, r)| is_orphaned(name, r.snapshot_id)) {
            return Err(self.invalid(format!("the change would remove the snapshot of the ref {name:?}")));
        }
        self.snapshots.retain(|snapshot| !removed.contains(&snapshot.id()));

        self.drop_refs(&removal.refs)?;
        for name in ["statistics", "partition-statistics"] {
            self.drop_items(name, |ids| ids.snapshot_id.is_some_and(|id| removed.contains(&id)))?;
        }
        self.drop_items("schemas", |ids| ids.schema_id.is_some_and(|id| removal.schema_ids.contains(&id)))?;
        self.drop_items("partition-specs", |ids| {
            ids.spec_id.is_some_and(|id| removal.spec_ids.contains(&id))
        })?;

        // Cut through the gap: with only the dead entries gone, time travel would answer with an older state.
        let is_gone = |id| removed.contains(&id) || !self.base.contains(id);
        let last_gone = self.base.snapshot_log()?.iter().rposition(|entry| is_gone(entry.snapshot_id));
        if let Some(last_gone) = last_gone.filter(|_| !removed.is_empty()) {
            self.cut_snapshot_log(last_gone + 1)?;
        }
        Ok(())
    }

    fn remove_entries(&mut self, dead: &DeadEntries) -> Result<(), PortError> {
        self.drop_refs(&dead.refs)?;
        for (name, snapshots) in
            [("statistics", &dead.statistics), ("partition-statistics", &dead.partition_statistics)]
        {
            self.drop_items(name, |ids| ids.snapshot_id.is_some_and(|id| snapshots.contains(&id)))?;
        }
        if dead.snapshot_log > 0 { self.cut_snapshot_log(dead.snapshot_log) } else { Ok(()) }
    }

    fn restore(&mut self, restoration: &'a Restoration) -> Result<(), PortError> {
        let restored = restoration.snapshots.iter().map(|root| &root.snapshot);
        if let Some(snapshot) = restored.clone().find(|snapshot| self.base.contains(snapshot.id())) {
            return Err(self.invalid(format!("the table has snapshot {} already", snapshot.id())));
        }
        let replaced = HashSet::<_>::from_iter(restoration.with_parents.iter().map(Snapshot::id));
        self.snapshots.retain(|snapshot| !replaced.contains(&snapshot.id()));
        self.snapshots.extend(restored.chain(&restoration.with_parents));
        // The order in which they were committed, which some readers take for granted.
        self.snapshots.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));

        if !restoration.refs.is_empty() {
            let mut refs: Object = self.get("refs")?;
            for (name, head) in &restoration.refs {
                refs.insert(name.clone(), self.raw(head)?);
            }
            self.set_refs(refs)?;
        }
        for (name, kind) in
            [("statistics", FileKind::Statistics), ("partition-statistics", FileKind::PartitionStatistics)]
        {
            let described = HashSet::<_>::from_iter(restoration.snapshots.iter().map(|it| it.snapshot.id()));
            // Some writers leave the entries of the snapshots that they expire.
            self.drop_items(name, |ids| ids.snapshot_id.is_some_and(|id| described.contains(&id)))?;
            let entries = restoration.snapshots.iter().flat_map(|root| &root.statistics);
            self.append(name, entries.filter(|entry| entry.0 == kind).map(|entry| &entry.1))?;
        }
        self.append("encryption-keys", restoration.new_keys(self.base))?;
        self.insert_by_id("schemas", self.base.schemas()?, &restoration.schemas)?;
        self.insert_by_id("partition-specs", self.base.partition_specs()?, &restoration.partition_specs)?;
        restoration.snapshot_log.iter().try_for_each(|log| self.set("snapshot-log", log))
    }

    fn insert_by_id(
        &mut self,
        name: &'a str,
        mut items: BTreeMap<i32, String>,
        new: &BTreeMap<i32, String>,
    ) -> Result<(), PortError> {
        if new.is_empty() {
            return Ok(());
        }
        items.extend(new.clone());
        let items: Result<Items, _> = items.into_values().map(RawValue::from_string).collect();
        self.set(name, &items.map_err(|e| self.invalid(e))?)
    }

    fn drop_refs(&mut self, names: &[String]) -> Result<(), PortError> {
        if names.is_empty() {
            return Ok(());
        }
        let mut refs: Object = self.get("refs")?;
        refs.retain(|name, _| !names.contains(name));
        self.set("refs", &refs)
    }

    fn set_refs(&mut self, mut refs: Object) -> Result<(), PortError> {
        if let Some(main) = self.base.refs().get(MAIN_BRANCH) {
            // Java takes a `refs` without `main` for a table without a current snapshot.
            refs.entry(MAIN_BRANCH.into()).or_insert(self.raw(main)?);
        }
        self.set("refs", &refs)
    }

    fn cut_snapshot_log(&mut self, oldest: usize) -> Result<(), PortError> {
        let log: Items = self.get("snapshot-log")?;
        self.set("snapshot-log", &log.get(oldest..).unwrap_or_default())
    }

    fn add_snapshot(&mut self, add: &'a AddSnapshot) -> Result<(), PortError> {
        let snapshot = &add.snapshot;
        let head = self
            .base
            .refs()
            .get(&add.branch)
            .ok_or_else(|| self.invalid(format!("no branch {:?}", add.branch)))?;
        if self.base.contains(snapshot.id()) || snapshot.parent_id() != Some(head.snapshot_id) {
            return Err(
                self.invalid(format!("snapshot {} does not follow the head of its branch", snapshot.id()))
            );
        }
        self.snapshots.push(snapshot);

        let mut refs: Object = self.get("refs")?;
        let mut entry = match refs.get(&add.branch) {
            Some(entry) => serde_json::from_str(entry.get()).map_err(|e| self.invalid(e))?,
            None => Object::from([("type".into(), self.raw(&"branch")?)]),
        };
        entry.insert("snapshot-id".into(), self.raw(&snapshot.id())?);
        refs.insert(add.branch.clone(), self.raw(&entry)?);
        self.set_refs(refs)?;
        if add.branch == MAIN_BRANCH {
            self.set("current-snapshot-id", &snapshot.id())?;
            let entry = self.log_entry(snapshot.timestamp_ms(), "snapshot-id", &snapshot.id())?;
            self.append("snapshot-log", [entry])?;
        }
        if self.base.format_version() > 1 {
            self.set("last-sequence-number", &snapshot.sequence_number())?;
        }
        if let Ids { first_row_id: Some(first), added_rows: Some(added), .. } = self.ids(snapshot.json())? {
            self.set("next-row-id", &first.saturating_add(added))?;
        }
        self.append("encryption-keys", &add.encryption_keys)?;
        self.append("statistics", &add.statistics)?;
        self.append("partition-statistics", &add.partition_statistics)
    }

    fn log_base(&mut self) -> Result<(), PortError> {
        let mut log: Items = self.get("metadata-log")?;
        log.drain(..self.base.log_overflow()?);
        log.push(self.log_entry(self.base.last_updated_ms(), "metadata-file", &self.base.file())?);
        self.set("metadata-log", &log)
    }

    fn log_entry(
        &self,
        timestamp_ms: i64,
        key: &str,
        value: &impl Serialize,
    ) -> Result<Box<RawValue>, PortError> {
        self.raw(&IndexMap::from([("timestamp-ms", self.raw(&timestamp_ms)?), (key, self.raw(value)?)]))
    }

    fn drop_items(&mut self, name: &'a str, is_dropped: impl Fn(&Ids) -> bool) -> Result<(), PortError> {
        let items: Items = self.get(name)?;
        let mut kept = Vec::new();
        for item in &items {
            if !is_dropped(&self.ids(item.get())?) {
                kept.push(item);
            }
        }
        if kept.len() == items.len() { Ok(()) } else { self.set(name, &kept) }
    }

    fn append(&mut self, name: &'a str, new: impl IntoIterator<Item: Serialize>) -> Result<(), PortError> {
        let new = new.into_iter().map(|item| self.raw(&item)).collect::<Result<Items, _>>()?;
        if new.is_empty() {
            return Ok(());
        }
        self.set(name, &[self.get::<Items>(name)?, new].concat())
    }

    fn get<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, PortError> {
        match self.changed.get(name) {
            Some(changed) => serde_json::from_str(changed.get()).map_err(|e| self.invalid(e)),
            None => Ok(self.base.field(name)?.unwrap_or_default()),
        }
    }

    fn set(&mut self, name: &'a str, value: &impl Serialize) -> Result<(), PortError> {
        self.changed.insert(name, self.raw(value)?);
        Ok(())
    }

    fn ids(&self, json: &str) -> Result<Ids, PortError> {
        serde_json::from_str(json).map_err(|e| self.invalid(e))
    }

    fn raw(&self, value: &impl Serialize) -> Result<Box<RawValue>, PortError> {
        to_raw_value(value).map_err(|e| self.invalid(e))
    }

    fn invalid(&self, message: impl std::fmt::Display) -> PortError {
        PortError::invalid(self.base.file(), message)
    }

    fn to_json(&self) -> Result<Vec<u8>, PortError> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Field<'a> {
            Raw(&'a RawValue),
            Snapshots(&'a [&'a Snapshot]),
        }
        let mut fields: IndexMap<&str, Field<'_>> =
            self.base.0.raw.iter().map(|(name, value)| (name.as_str(), Field::Raw(value))).collect();
        fields.extend(self.changed.iter().map(|(name, value)| (*name, Field::Raw(value))));
        fields.insert("snapshots", Field::Snapshots(&self.snapshots));
        serde_json::to_vec(&fields).map_err(|e| self.invalid(e))
    }
}
