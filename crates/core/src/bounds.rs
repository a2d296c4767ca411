//! The limits that a saved plan sets for a run.

use std::collections::{BTreeMap, HashSet};

use crate::planner::Verdict;
use crate::{
    Intent, KeptReason, PathRules, Refusal, Removal, RetentionPolicy, Selection, SnapshotId, TableMetadata,
};

/// The limits of a saved plan: the snapshots, refs and files that a run may remove. These are not Iceberg's
/// column bounds.
///
/// A run still plans from the table's current state, and then leaves out whatever the saved plan does not
/// list. A stale or edited plan therefore cannot delete a live file.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Bounds {
    /// The table's UUID, which a v1 table may lack.
    pub table_uuid: Option<String>,
    /// The table's location, as recorded.
    pub location: String,
    /// The snapshots that may expire.
    pub snapshot_ids: HashSet<SnapshotId>,
    /// The refs that may be removed, each with the snapshot that it must still point at.
    pub refs: BTreeMap<String, SnapshotId>,
    /// The schemas that may be removed.
    pub schema_ids: Vec<i32>,
    /// The partition specs that may be removed.
    pub spec_ids: Vec<i32>,
    /// The files that may be deleted.
    pub files: ShownFiles,
}

/// The files that a saved plan allows a run to delete. The set stores an 8-byte hash of each path, as the
/// path was recorded or listed.
#[derive(Debug, Clone, Default)]
pub struct ShownFiles(HashSet<u64>);

impl ShownFiles {
    /// Adds a file.
    pub fn insert(&mut self, path: &str) {
        self.0.insert(fingerprint(path));
    }

    /// Whether the set contains `path`.
    pub fn contains(&self, path: &str) -> bool {
        self.0.contains(&fingerprint(path))
    }

    /// The number of distinct files.
    pub fn count(&self) -> usize {
        self.0.len()
    }
}

/// All forms of an object's path share this fingerprint, because planning may meet any of them first.
fn fingerprint(path: &str) -> u64 {
    PathRules::default().object_fingerprint(path)
}

impl Bounds {
    /// Bounds that allow nothing, for the table with this UUID and location.
    pub fn new(table_uuid: Option<&str>, location: &str) -> Self {
        let table_uuid = table_uuid.map(str::to_ascii_lowercase);
        Self { table_uuid, location: location.to_owned(), ..Self::default() }
    }

    /// Refuses any table other than the table that the plan was made for.
    pub fn check_table(&self, metadata: &TableMetadata) -> Result<(), Refusal> {
        // A v1 table may gain a UUID with its next commit.
        let same_uuid = self.table_uuid.is_none() || self.table_uuid.as_deref() == metadata.uuid();
        if same_uuid && self.location == metadata.location() { Ok(()) } else { Err(Refusal::OtherTable) }
    }

    /// What `policy` removes from `metadata` now, limited to what the saved plan lists.
    pub fn select(&self, metadata: &TableMetadata, policy: &RetentionPolicy) -> Result<Selection, Refusal> {
        if policy.cutoff_ms > policy.now_ms {
            return Err(Refusal::FutureCutoff);
        }
        let expired = self.snapshot_ids.iter().copied().collect();
        Ok(Selection { expired, removed_refs: self.refs.clone(), kept: Vec::new() }.shrink(metadata, policy))
    }

    /// Takes the schemas and partition specs that the saved plan does not list out of `removal`.
    pub fn trim(&self, removal: &mut Removal) {
        removal.schema_ids.retain(|id| self.schema_ids.contains(id));
        removal.spec_ids.retain(|id| self.spec_ids.contains(id));
    }

    /// Keeps a dead file that is not shown.
    pub(crate) fn judge(&self, path: &str, verdict: Verdict) -> Verdict {
        match verdict {
            Verdict::Unreferenced if !self.files.contains(path) => Verdict::Kept(KeptReason::NotShown),
            verdict => verdict,
        }
    }

    /// Whether finishing `intent` is part of the plan. Finishing any other would turn its files into orphans.
    pub(crate) fn covers(&self, intent: &Intent, current: &TableMetadata) -> bool {
        intent.expired(current).all(|root| self.snapshot_ids.contains(&root.snapshot.id()))
    }
}
