//! The retained side: what must stay, and an exact account of how much of it has been read.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use super::{DeletePhase, FastMap, OnMissing, RetainedMetadataFiles, SnapshotRoot};
use crate::completeness::ManifestCounts;
use crate::{ManifestFile, Manifests, PathRules, Snapshot, SnapshotId, TableMetadata};

/// Everything that counts as retained so far. It only grows.
#[derive(Debug)]
pub(super) struct Retained {
    pub(super) metadata_files: RetainedMetadataFiles,
    /// By manifest list and not by id, since another table may use the same id for other files.
    snapshots: FastMap<String, Account<SnapshotRoot, usize>>,
    /// By exact path: a collision here would skip a manifest, and so lose its files.
    manifests: FastMap<String, Account<ManifestFile, ManifestCounts>>,
    spec_ids: BTreeSet<i32>,
    /// The positions of the snapshots that refs point at, and of their manifests.
    heads: HashSet<usize>,
    head_manifests: BTreeSet<usize>,
    pending_manifests: HashSet<String>,
}

#[derive(Debug)]
struct Account<T, Found> {
    item: T,
    on_missing: OnMissing,
    state: State<Found>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State<Found> {
    Unread,
    Read(Found),
    /// Missing, or proven to hold no candidate.
    Skipped,
}

impl<Found> State<Found> {
    fn found(self) -> Option<Found> {
        if let Self::Read(found) = self { Some(found) } else { None }
    }
}

fn key(snapshot: &Snapshot) -> Cow<'_, str> {
    // No path holds a NUL.
    snapshot
        .manifest_list()
        .map_or_else(|| format!("\0{}", snapshot.embedded_manifests().join("\0")).into(), Cow::from)
}

impl Retained {
    /// Nothing is retained yet.
    pub(super) fn new(rules: &PathRules) -> Self {
        Self {
            metadata_files: RetainedMetadataFiles::new(rules),
            snapshots: FastMap::default(),
            manifests: FastMap::default(),
            spec_ids: BTreeSet::new(),
            heads: HashSet::new(),
            head_manifests: BTreeSet::new(),
            pending_manifests: HashSet::new(),
        }
    }

    /// Retains all of `metadata` but the `expiring` snapshots and their statistics.
    pub(super) fn add_table(&mut self, metadata: &TableMetadata, expiring: &HashSet<SnapshotId>) {
        self.metadata_files.home = format!("{}/", metadata.location());
        let set = &mut self.metadata_files.set;
        metadata.metadata_files().for_each(|file| set.insert(file));
        set.insert(&format!("{}/metadata/version-hint.text", metadata.location()));
        let statistics = metadata.statistics().iter().chain(metadata.partition_statistics());
        statistics
            .filter(|it| !expiring.contains(&it.snapshot_id))
            .for_each(|it| set.insert(&it.statistics_path));

        let is_new = |it: &&Snapshot| !expiring.contains(&it.id()) && !self.has(it, OnMissing::Fail);
        for root in SnapshotRoot::all(metadata, metadata.snapshots().iter().filter(is_new)) {
            self.add_snapshot(&root, OnMissing::Fail);
        }
        let heads = metadata.refs().values().filter(|head| !expiring.contains(&head.snapshot_id));
        self.heads.extend(
            heads.filter_map(|head| self.snapshots.get_index_of(&*key(metadata.snapshot(head.snapshot_id)?))),
        );
    }

    pub(super) fn add_snapshot(&mut self, root: &SnapshotRoot, on_missing: OnMissing) {
        let set = &mut self.metadata_files.set;
        root.statistics.iter().for_each(|(_, entry)| set.insert(&entry.statistics_path));
        if !self.has(&root.snapshot, on_missing) {
            root.snapshot.manifest_list().into_iter().for_each(|list| self.metadata_files.set.insert(list));
            let account = Account { item: root.clone(), on_missing, state: State::Unread };
            self.snapshots.insert(key(&root.snapshot).into_owned(), account);
        }
    }

    fn has(&self, snapshot: &Snapshot, on_missing: OnMissing) -> bool {
        self.snapshots.get(&*key(snapshot)).is_some_and(|known| known.on_missing >= on_missing)
    }

    /// Whether every retained snapshot is among `snapshots`.
    pub(super) fn is_within<'a>(&self, snapshots: impl Iterator<Item = &'a Snapshot>) -> bool {
        let found: HashSet<_> = snapshots.filter_map(|it| self.snapshots.get_index_of(&*key(it))).collect();
        found.len() == self.snapshots.len()
    }

    pub(super) fn snapshot(&self, position: usize) -> (&SnapshotRoot, OnMissing) {
        (&self.snapshots[position].item, self.snapshots[position].on_missing)
    }

    pub(super) fn snapshots(&self) -> impl Iterator<Item = &SnapshotRoot> {
        self.snapshots.values().map(|it| &it.item)
    }

    /// The snapshots whose lists have been read, each with its number of rows.
    pub(super) fn read_snapshots(&self) -> impl Iterator<Item = (&SnapshotRoot, OnMissing, usize)> {
        self.snapshots.values().filter_map(|it| Some((&it.item, it.on_missing, it.state.found()?)))
    }

    /// The positions of the snapshots that `include` accepts, and whose lists have not been read as retained.
    pub(super) fn unread_lists(&self, include: impl Fn(&Snapshot, OnMissing) -> bool) -> Vec<usize> {
        let unread = self.snapshots.values().enumerate().filter(|(_, it)| it.state == State::Unread);
        unread
            .filter(|(_, it)| include(&it.item.snapshot, it.on_missing))
            .map(|(position, _)| position)
            .collect()
    }

    pub(super) fn unread_head_lists(&self) -> Vec<usize> {
        self.unread_lists(|_, _| true).into_iter().filter(|position| self.heads.contains(position)).collect()
    }

    /// Takes the rows of a retained snapshot's list. `None` says that a list that may be missing is.
    pub(super) fn add_list(&mut self, position: usize, manifests: Option<&Manifests>) {
        let Some(manifests) = manifests else { return self.snapshots[position].skip_if_optional() };
        let (on_missing, is_head) = (self.snapshots[position].on_missing, self.heads.contains(&position));
        for row in &manifests.rows {
            let manifest = self.insert_manifest(row, on_missing);
            self.head_manifests.extend(is_head.then_some(manifest));
        }
        self.snapshots[position].state = State::Read(manifests.len());
    }

    /// Retains a manifest that a streaming writer has not committed yet.
    pub(super) fn add_pending_manifest(&mut self, path: &str) {
        if !self.manifests.contains_key(path) {
            self.pending_manifests.insert(path.to_owned());
            self.insert_manifest(
                &ManifestFile { path: path.to_owned(), ..ManifestFile::default() },
                OnMissing::Ignore,
            );
        }
    }

    pub(super) fn is_pending(&self, path: &str) -> bool {
        self.pending_manifests.contains(path)
    }

    fn insert_manifest(&mut self, row: &ManifestFile, on_missing: OnMissing) -> usize {
        if let Some((position, _, known)) = self.manifests.get_full_mut(&row.path) {
            let count = known.item.live_files_count.max(row.live_files_count);
            // What was enough for an earlier list may not be for this one.
            let is_short = count > known.item.live_files_count
                && matches!(known.state, State::Read(found) if Some(found.live_files) < count);
            if is_short || (on_missing > known.on_missing && known.state == State::Skipped) {
                known.state = State::Unread;
            }
            (known.on_missing, known.item.live_files_count) = (known.on_missing.max(on_missing), count);
            return position;
        }
        self.metadata_files.set.insert(&row.path);
        self.spec_ids.insert(row.partition_spec_id);
        self.manifests
            .insert_full(row.path.clone(), Account { item: row.clone(), on_missing, state: State::Unread })
            .0
    }

    /// The manifests that have not been read as retained.
    pub(super) fn unread_manifests(&self) -> impl Iterator<Item = (&ManifestFile, OnMissing)> {
        self.manifests.values().filter(|it| it.state == State::Unread).map(|it| (&it.item, it.on_missing))
    }

    /// The manifests in the lists of the refs' heads that no read has shown to exist.
    pub(super) fn unconfirmed_head_manifests(&self) -> impl Iterator<Item = &ManifestFile> {
        let accounts = self.head_manifests.iter().map(|&position| &self.manifests[position]);
        accounts.filter(|it| !matches!(it.state, State::Read(_))).map(|it| &it.item)
    }

    /// Records that the `live_entries` of a manifest were subtracted. `None` says that an optional one is missing.
    pub(super) fn mark_read(&mut self, path: &str, live_entries: Option<ManifestCounts>) {
        match (self.manifests.get_mut(path), live_entries) {
            (Some(account), Some(count)) => account.state = State::Read(count),
            (Some(account), None) => account.skip_if_optional(),
            (None, _) => {}
        }
    }

    /// Forgets which files may not be missing, because snapshots may have left the table. Adding the table
    /// again marks those that it still has.
    pub(super) fn reset_required(&mut self) {
        for account in self.snapshots.values_mut() {
            (account.on_missing, account.state) = (OnMissing::Ignore, State::Unread);
        }
        self.manifests.values_mut().for_each(|account| account.on_missing = OnMissing::Ignore);
    }

    /// Spares the reading of the manifests that cannot hold a candidate.
    pub(super) fn skip_manifests(&mut self, is_disjoint: impl Fn(&ManifestFile) -> bool) {
        for account in self.manifests.values_mut().filter(|account| is_disjoint(&account.item)) {
            account.state = State::Skipped;
        }
    }

    /// What a read has found in the manifest at `path`.
    pub(super) fn counts(&self, path: &str) -> Option<ManifestCounts> {
        self.manifests.get(path)?.state.found()
    }

    /// Whether everything in `current` that could reference a file of `phase` or a later one has been read.
    pub(super) fn covers(&self, current: &TableMetadata, phase: DeletePhase) -> bool {
        current.snapshots().iter().all(|snapshot| self.has(snapshot, OnMissing::Fail))
            && (phase == DeletePhase::ManifestLists
                || self.snapshots.values().all(|it| it.state != State::Unread))
            && (phase != DeletePhase::ContentFiles || self.unread_manifests().next().is_none())
    }

    pub(super) fn spec_ids(&self) -> &BTreeSet<i32> {
        &self.spec_ids
    }
}

impl<T, Found> Account<T, Found> {
    fn skip_if_optional(&mut self) {
        if self.on_missing == OnMissing::Ignore {
            self.state = State::Skipped;
        }
    }
}
