//! Reading many lists and manifests at once, within the table's budgets.

use std::num::NonZero;
use std::sync::LazyLock;

use calve_core::planner::check_entry_count;
use calve_core::{FileBatch, ManifestFile, Manifests, PortError, SnapshotRoot};
use futures::stream::{self, BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt};

use crate::{Phase, Table};

static CORES: LazyLock<u64> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get) as u64);

/// Each answer comes with the position of its question.
pub(crate) type Answers<'a, T> = BoxStream<'a, (usize, Result<T, PortError>)>;

impl Table {
    /// The manifests of each snapshot, in order.
    pub(crate) fn read_lists<'a>(&'a self, roots: Vec<&'a SnapshotRoot>) -> Answers<'a, Manifests> {
        self.observer.start(Phase::ReadLists, Some(roots.len() as u64));
        let positions = stream::iter(0..roots.len());
        let read = move |at: usize| self.read_list(roots[at]).map(move |manifests| (at, manifests));
        positions.map(read).buffered(self.concurrency).boxed()
    }

    async fn read_list(&self, root: &SnapshotRoot) -> Result<Manifests, PortError> {
        let manifests = match root.manifest_list(&self.rules.map)? {
            Some(list) => self.retrying(|| self.reader.manifests(&list)).await,
            None => Ok(root.embedded_manifests()),
        };
        self.observer.advance(1);
        manifests
    }

    /// The live files of each manifest, checked against its row, as they arrive.
    pub(crate) fn read_manifests<'a>(&'a self, manifests: Vec<&'a ManifestFile>) -> Answers<'a, FileBatch> {
        self.read_within_budget(manifests, move |manifest| self.read_manifest(manifest))
    }

    /// Calls `read` for each manifest, on as many at once as the budgets allow.
    pub(crate) fn read_within_budget<'a, T, F>(
        &'a self,
        manifests: Vec<&'a ManifestFile>,
        read: impl Fn(&'a ManifestFile) -> F + Send + 'a,
    ) -> Answers<'a, T>
    where
        F: Future<Output = Result<T, PortError>> + Send + 'a,
    {
        self.observer.start(Phase::ReadManifests, Some(manifests.len() as u64));
        let budget = (*CORES * (32 << 20)).min(self.memory_limit / 4);
        let mut in_flight = FuturesUnordered::new();
        let (mut next, mut held) = (0, 0u64);
        let poll = move |context: &mut std::task::Context<'_>| {
            while let Some(&manifest) = manifests.get(next) {
                let has_room = in_flight.len() < self.concurrency && held + weight(manifest) <= budget;
                if !has_room && !in_flight.is_empty() {
                    break;
                }
                in_flight.push(read(manifest).map(move |files| (next, files)));
                held += weight(manifest);
                next += 1;
            }
            in_flight
                .poll_next_unpin(context)
                .map(|done| done.inspect(|(at, _)| held -= weight(manifests[*at])))
        };
        stream::poll_fn(poll).boxed()
    }

    async fn read_manifest(&self, recorded: &ManifestFile) -> Result<FileBatch, PortError> {
        let mut manifest = recorded.clone();
        manifest.path = self.rules.map.resolve(&recorded.path).into_owned();
        let files = self.retrying(|| self.reader.live_files(&manifest)).await;
        self.observer.advance(1);
        files.and_then(|files| check_entry_count(&manifest, files.len()).map(|()| files))
    }
}

/// A guess at a manifest's live entries, for budgets only.
pub(crate) fn expected_entries(manifest: &ManifestFile) -> u64 {
    manifest.live_files_count.unwrap_or(manifest.length / 16).min(u32::MAX.into())
}

/// The memory that reading it takes: the file, and its paths.
fn weight(manifest: &ManifestFile) -> u64 {
    manifest.length.min(u32::MAX.into()) + expected_entries(manifest) * 200
}
