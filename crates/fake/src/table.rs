//! The fake table, as a test sees it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use calve_core::{RefKind, SnapshotId, SnapshotRef, TableMetadata};

use crate::faults::pause;
use crate::state::{Content, LOCATION, State, object_key};
use crate::version::Version;
use crate::write::full_path;
use crate::{Call, Fault, Write};

type Hook = dyn Fn(&Call) -> Option<Fault> + Send + Sync;

/// A table, its catalog, its store and a clock, all in memory. It implements every port; clones share it.
///
/// Each port call yields before and after its effect, so a test can interleave runs, or crash one by dropping it.
#[derive(Clone)]
pub struct FakeTable {
    state: Arc<Mutex<State>>,
    hook: Option<Arc<Hook>>,
}

impl std::fmt::Debug for FakeTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FakeTable").field("has_faults", &self.hook.is_some()).finish_non_exhaustive()
    }
}

impl Default for FakeTable {
    fn default() -> Self {
        Self::new()
    }
}

impl FakeTable {
    /// The location of every fake table.
    pub const LOCATION: &str = LOCATION;

    /// An empty table.
    pub fn new() -> Self {
        Self::with_seed(0)
    }

    /// An empty table whose clock draws its random numbers from `seed`.
    pub fn with_seed(seed: u64) -> Self {
        Self { state: Arc::new(Mutex::new(State::new(seed))), hook: None }
    }

    /// The same table through ports that ask `hook` before each call. The hook may itself change the table.
    #[must_use]
    pub fn with_faults(&self, hook: impl Fn(&Call) -> Option<Fault> + Send + Sync + 'static) -> Self {
        Self { state: self.state.clone(), hook: Some(Arc::new(hook)) }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("an earlier call panicked")
    }

    pub(crate) async fn enter(&self, call: impl FnOnce() -> Call) -> Option<Fault> {
        pause().await;
        self.hook.as_ref().and_then(|hook| hook(&call()))
    }

    /// Commits like a REST server: to the latest state if the known refs hold, dropping refs with their snapshots.
    pub fn commit_like_rest(&self) {
        self.state().drops_refs = true;
    }

    /// The snapshots whose refs [such a commit](Self::commit_like_rest) dropped.
    pub fn snapshots_of_dropped_refs(&self) -> Vec<SnapshotId> {
        self.state().dropped.clone()
    }

    /// The statistics files that were added during such a commit, and whose entries it dropped.
    pub fn dropped_statistics(&self) -> Vec<String> {
        self.state().dropped_statistics.clone()
    }

    /// Lets the commits that [`Fault::Delay`] held reach the catalog.
    pub fn land_delayed(&self) {
        let mut state = self.state();
        for (base, commit) in std::mem::take(&mut state.delayed) {
            let _ = state.commit(&base, &commit);
        }
    }

    /// How many commits wait for that.
    pub fn delayed_commits(&self) -> usize {
        self.state().delayed.len()
    }

    /// Moves the clock on.
    pub fn advance(&self, duration: Duration) {
        self.state().now_ms += duration.as_millis() as i64;
    }

    /// Commits a snapshot.
    pub fn write(&self, write: Write) -> SnapshotId {
        write.commit(&mut self.state())
    }

    /// Creates or moves a tag.
    pub fn tag(&self, name: &str, id: SnapshotId) {
        self.set_ref(name, SnapshotRef::new(RefKind::Tag, id));
    }

    /// Creates or moves a branch. For `main`, that is a rollback.
    pub fn branch(&self, name: &str, id: SnapshotId) {
        self.set_ref(name, SnapshotRef::new(RefKind::Branch, id));
    }

    /// Creates or replaces a ref.
    pub fn set_ref(&self, name: &str, snapshot_ref: SnapshotRef) {
        self.edit(|version| _ = version.refs.insert(name.to_owned(), snapshot_ref));
    }

    /// Removes a ref.
    pub fn remove_ref(&self, name: &str) {
        self.edit(|version| _ = version.refs.remove(name));
    }

    /// Removes a snapshot from the metadata and leaves its files, as an engine's own expiry does.
    pub fn remove_snapshot(&self, id: SnapshotId) {
        self.edit(|version| {
            version.snapshots.retain(|snapshot| snapshot.id() != id);
            version.statistics.retain(|entry| entry.0 != id);
        });
    }

    /// Sets a table property.
    pub fn set_property(&self, key: &str, value: &str) {
        self.edit(|version| _ = version.properties.insert(key.to_owned(), value.to_owned()));
    }

    /// Makes this another table of the same name and location.
    pub fn set_uuid(&self, uuid: &str) {
        self.edit(|version| version.uuid = uuid.to_owned());
    }

    /// Gives a snapshot table or partition statistics, in a file that other snapshots may share.
    pub fn add_statistics(&self, id: SnapshotId, name: &str, of_partitions: bool) {
        self.put_file(name, 10);
        self.edit(|version| version.statistics.push((id, full_path(name), of_partitions)));
    }

    fn edit(&self, edit: impl FnOnce(&mut Version)) {
        self.state().edit(edit);
    }

    /// Stores a file that no snapshot knows.
    pub fn put_file(&self, name: &str, bytes: u64) {
        self.state().put(&full_path(name), Content::Opaque, bytes);
    }

    /// Stores another table's metadata file at [its own path](TableMetadata::file).
    pub fn put_metadata(&self, metadata: &TableMetadata) {
        self.state().put(metadata.file(), Content::Metadata(metadata.clone()), 1000);
    }

    /// Stores a file's content under a second name.
    pub fn copy_file(&self, from: &str, to: &str) {
        let mut state = self.state();
        let original = state.written(&full_path(from)).expect("the file was written");
        let (content, bytes) = (original.content.clone(), original.bytes);
        state.put(&full_path(to), content, bytes);
    }

    /// Deletes a file behind the table's back.
    pub fn lose_file(&self, name: &str) {
        self.state().objects[&self.path(name)].exists = false;
    }

    /// The current metadata.
    pub fn metadata(&self) -> TableMetadata {
        self.state().metadata()
    }

    /// The ids of the current snapshots, oldest first.
    pub fn snapshot_ids(&self) -> Vec<SnapshotId> {
        self.state().current().snapshots.iter().map(|snapshot| snapshot.id()).collect()
    }

    /// The ids of the stored intents.
    pub fn intent_ids(&self) -> Vec<String> {
        self.state().journal.keys().cloned().collect()
    }

    /// The stored path of a file, in the form that [`files`](Self::files) uses.
    pub fn path(&self, name: &str) -> String {
        object_key(&full_path(name)).into_owned()
    }

    /// Whether a file is in the store.
    pub fn exists(&self, name: &str) -> bool {
        self.state().written(&full_path(name)).is_some_and(|object| object.exists)
    }

    /// Every file in the store but the table's metadata files and intents.
    pub fn files(&self) -> BTreeSet<String> {
        let state = self.state();
        let stored =
            state.objects.iter().filter(|(path, object)| object.exists && !path.ends_with(".metadata.json"));
        stored.map(|(path, _)| path.clone()).collect()
    }

    /// The naive model: every file that these snapshots reach, whether or not it still exists.
    pub fn reachable(&self, ids: impl IntoIterator<Item = SnapshotId>) -> BTreeSet<String> {
        let state = self.state();
        let mut files = BTreeSet::new();
        for id in ids {
            files.extend(
                state.reach[&id].iter().filter_map(|&at| Some(state.objects.get_index(at)?.0.clone())),
            );
            let statistics = state.current().statistics.iter().filter(|entry| entry.0 == id);
            files.extend(statistics.map(|entry| object_key(&entry.1).into_owned()));
        }
        files
    }

    /// A missing file that a current snapshot or one of `others` reaches. `None` means that they are whole.
    pub fn damage(&self, others: &[SnapshotId]) -> Option<String> {
        let state = self.state();
        let ids =
            state.current().snapshots.iter().map(|snapshot| snapshot.id()).chain(others.iter().copied());
        let named = state.current().statistics.iter().map(|entry| &entry.1).chain([&state.current().file]);
        let named = named.filter_map(|path| state.objects.get_index_of(path));
        let mut needed = ids.flat_map(|id| state.reach[&id].iter().copied()).chain(named);
        needed.find_map(|at| {
            state.objects.get_index(at).filter(|(_, object)| !object.exists).map(|(path, _)| path.clone())
        })
    }
}
