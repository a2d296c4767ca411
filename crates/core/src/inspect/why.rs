//! What keeps one file, and what would free it.

use super::{Holders, ManifestIndex, SnapshotOrder, SnapshotSet};
use crate::cache::names::{NameSet, Names};
use crate::retention::heads_replaced_after;
use crate::{
    ErrorKind, FileKind, FileRef, KeepRule, KeptReason, Location, MAIN_BRANCH, OwnedLocations, PathRules,
    PendingIntent, PortError, Refusal, RetentionPolicy, Selection, Snapshot, SnapshotId,
};

/// Why a file is still kept, and what will happen to it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Explanation {
    /// The path as the table records it, or else as it is looked for in the store.
    pub path: String,
    /// The file's kind and size, unless it is a metadata file or nothing knows it.
    pub file: Option<(FileKind, u64)>,
    /// The table's snapshots that reference the file.
    pub snapshots: Holders,
    /// The retention rules that keep any of those snapshots.
    pub keepers: Vec<Keeper>,
    /// The pending cleanups whose snapshots reference the file.
    pub intents: Vec<PendingIntent>,
    /// The cutoff that the rules were applied with.
    pub cutoff_ms: i64,
    /// The file's status.
    pub fate: Fate,
    /// Whether the file lies outside the locations where an expiry deletes.
    pub is_outside: bool,
    /// Whether `gc.enabled=false` keeps every expiry from deleting the file.
    pub is_gc_disabled: bool,
}

/// A reason why a file is retained: a retention rule, and the snapshots with the file that the rule keeps.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Keeper {
    /// The rule.
    pub rule: KeepRule,
    /// The snapshots that the rule keeps and that reference the file.
    pub snapshot_ids: Vec<SnapshotId>,
    /// When the rule stops applying, if time alone ends it. This assumes that the cutoff stays the same age.
    pub until_ms: Option<i64>,
}

/// A file's status: whether calve keeps the file or will delete it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Fate {
    /// The file belongs to the table without belonging to a snapshot. It is a metadata file, the version
    /// hint, an intent, or a statistics file of no snapshot.
    Metadata,
    /// The file stays as long as its [retention reasons](Explanation::keepers) apply.
    Kept,
    /// Only snapshots that the next expiry removes reference the file.
    Expiring,
    /// No retained snapshot references the file, but a pending cleanup does.
    Pending,
    /// Nothing references the file, and orphan removal deletes it once it is old enough.
    Orphan {
        /// When the file was last written.
        modified_ms: Option<i64>,
    },
    /// Nothing references the file, but orphan removal keeps it. Without a reason here, the cause is the
    /// file's name, age or directory.
    LeftAlone(Option<KeptReason>),
    /// Nothing references the file, but orphan removal is refused in its directory.
    Unsweepable(Refusal),
    /// Nothing references the file, and it is not in the store.
    Absent,
}

#[derive(Debug, Clone)]
struct Found {
    path: String,
    file: Option<(FileKind, u64)>,
    runs: SnapshotSet,
    is_metadata: bool,
}

/// Looks for one file among all that a table names.
#[derive(Debug)]
pub struct Search<'a> {
    lineage: &'a SnapshotOrder,
    rules: &'a PathRules,
    wanted: &'a str,
    /// Its identities as a recorded path and as a resolved one.
    identities: [u64; 2],
    /// For a relative path, `/` and that path.
    ending: Option<String>,
    found: Option<Found>,
}

impl<'a> Search<'a> {
    /// `wanted` is a whole path in any form, or the end of a path, such as a file's name.
    pub fn new(lineage: &'a SnapshotOrder, rules: &'a PathRules, wanted: &'a str) -> Self {
        let location = Location::parse(wanted);
        let ending = location.is_relative().then(|| format!("/{}", location.loose_path()));
        let identities = [rules.identity(wanted), rules.key(wanted).fingerprint];
        Self { lineage, rules, wanted, identities, ending, found: None }
    }

    /// The names that a manifest must have one of, if it is worth reading.
    pub fn names(&self) -> NameSet {
        let mut names = Names::new(self.rules);
        names.add(self.wanted);
        names.finish()
    }

    /// Looks among the metadata files, lists, manifests and statistics.
    pub fn among_metadata(
        &mut self,
        reach: &ManifestIndex,
        intents: &[PendingIntent],
    ) -> Result<(), PortError> {
        let (lineage, metadata) = (self.lineage, &self.lineage.metadata);
        let hint = format!("{}/metadata/version-hint.text", metadata.location());
        let statistics = metadata.statistics().iter().chain(metadata.partition_statistics());
        let named = (metadata.metadata_log().iter().map(|entry| &entry.metadata_file))
            .chain(intents.iter().map(|pending| &pending.path))
            .chain(statistics.filter(|it| !metadata.contains(it.snapshot_id)).map(|it| &it.statistics_path));
        for path in [metadata.file(), &hint].into_iter().chain(named.map(String::as_str)) {
            if let Some(found) = self.matched(path)? {
                found.is_metadata = true;
            }
        }
        for (position, root) in lineage.roots().iter().enumerate() {
            let size = reach.lists.get(&position).map_or(0, |list| list.size);
            let list =
                root.snapshot.manifest_list().map(|path| FileRef::new(path, FileKind::ManifestList, size));
            self.among(&SnapshotSet::of(position), root.statistics_files().chain(list))?;
        }
        reach.manifests().try_for_each(|listed| {
            let manifest = FileRef::new(&listed.manifest.path, FileKind::Manifest, listed.manifest.length);
            self.among(&listed.runs, [manifest])
        })
    }

    /// Looks among `files`, which `runs` reach.
    pub fn among<'f>(
        &mut self,
        runs: &SnapshotSet,
        files: impl IntoIterator<Item = FileRef<'f>>,
    ) -> Result<(), PortError> {
        for file in files {
            if let Some(found) = self.matched(file.path)? {
                found.file.get_or_insert((file.kind, file.bytes));
                found.runs.add(runs);
            }
        }
        Ok(())
    }

    fn matched(&mut self, path: &str) -> Result<Option<&mut Found>, PortError> {
        let identity = self.rules.identity(path);
        let has_ending = |ending: &String| Location::parse(path).loose_path().ends_with(ending);
        if !self.identities.contains(&identity) && !self.ending.as_ref().is_some_and(has_ending) {
            return Ok(None);
        }
        let new =
            || Found { path: path.to_owned(), file: None, runs: SnapshotSet::default(), is_metadata: false };
        let found = self.found.get_or_insert_with(new);
        if self.rules.identity(&found.path) != identity {
            let message = format!("this could be {} or {path}", found.path);
            return Err(
                PortError::new(ErrorKind::Config, self.wanted, message).with_hint("Give the whole path.")
            );
        }
        Ok(Some(found))
    }

    /// Whether the file has turned up.
    pub fn has_found(&self) -> bool {
        self.found.is_some()
    }

    /// Where to look in the store for a file that has not turned up.
    pub fn resolved(&self) -> String {
        let whole =
            self.ending.as_ref().map(|ending| format!("{}{ending}", self.lineage.metadata.location()));
        self.rules.map.resolve(whole.as_deref().unwrap_or(self.wanted)).into_owned()
    }

    /// Applies `policy`. A file that has not turned up is [absent](Fate::Absent), until the caller finds it.
    pub fn explain(
        &self,
        policy: &RetentionPolicy,
        intents: &[PendingIntent],
    ) -> Result<Explanation, Refusal> {
        let (lineage, metadata) = (self.lineage, &self.lineage.metadata);
        let unknown =
            || Found { path: self.resolved(), file: None, runs: SnapshotSet::default(), is_metadata: false };
        let Found { path, file, runs, is_metadata } = self.found.clone().unwrap_or_else(unknown);
        let snapshots = lineage.holders(&runs);

        let keepers = Selection::new(metadata, policy)?.kept.into_iter().filter_map(|(rule, mut ids)| {
            ids.retain(|id| snapshots.contains(*id));
            (!ids.is_empty()).then(|| Keeper {
                until_ms: self.until(&rule, &ids, policy),
                rule,
                snapshot_ids: ids,
            })
        });
        let keepers = Vec::from_iter(keepers);
        let is_pending =
            |id| lineage.position(id).is_some_and(|at| at >= lineage.table_end && runs.contains(at));
        let holds = |pending: &&PendingIntent| {
            pending.intent.as_ref().is_ok_and(|it| it.snapshot_ids().any(is_pending))
        };
        let is_held = !runs.within(lineage.table_end..lineage.retained_end).is_empty();
        let fate = match () {
            () if is_metadata => Fate::Metadata,
            () if !keepers.is_empty() => Fate::Kept,
            () if is_held || lineage.is_expired(&runs) => Fate::Pending,
            () if !snapshots.is_empty() => Fate::Expiring,
            () => Fate::Absent,
        };
        let is_content = file.is_some_and(|(kind, _)| kind.is_content());
        Ok(Explanation {
            is_outside: file.is_some()
                && !OwnedLocations::for_expiry(metadata, self.rules).owns(&self.rules.map.resolve(&path)),
            is_gc_disabled: is_content && !metadata.properties().gc_enabled().unwrap_or(false),
            intents: intents.iter().filter(holds).cloned().collect(),
            cutoff_ms: policy.cutoff_ms,
            path,
            file,
            snapshots,
            keepers,
            fate,
        })
    }

    fn until(&self, rule: &KeepRule, ids: &[SnapshotId], policy: &RetentionPolicy) -> Option<i64> {
        let metadata = &self.lineage.metadata;
        let time = |id: &SnapshotId| metadata.snapshot(*id).map(Snapshot::timestamp_ms);
        let newest_ms = ids.iter().filter_map(time).max()?;
        let passes =
            |time_ms: i64, cutoff_ms: i64| time_ms.checked_add(policy.now_ms.checked_sub(cutoff_ms)?);
        match rule {
            KeepRule::Ref { name, .. } if name != MAIN_BRANCH => {
                let age_ms = metadata.refs().get(name)?.max_ref_age_ms.unwrap_or(policy.max_ref_age_ms);
                newest_ms.checked_add(age_ms).filter(|_| age_ms != i64::MAX)
            }
            KeepRule::Young { cutoff_ms, .. } => passes(newest_ms, *cutoff_ms),
            KeepRule::RecentHead { branch, cutoff_ms, .. } => {
                let replaced = heads_replaced_after(metadata, branch, *cutoff_ms);
                passes(*ids.iter().filter_map(|id| replaced.get(id)).max()?, *cutoff_ms)
            }
            KeepRule::YoungUnreferenced => passes(newest_ms, policy.cutoff_ms),
            KeepRule::WriterPin { marker, .. } => passes(time(marker)?, policy.writer_cutoff_ms),
            _ => None,
        }
    }
}
