//! A table's files: reading many at once within the budgets, and deleting a batch.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use calve_core::internal::{check_entry_count, expected_entries};
use calve_core::{
    DeleteBatch, ErrorKind, FileBatch, FileDeleter, FileLister, ManifestCache, ManifestFile, ManifestReader,
    Manifests, PortError, SnapshotRoot,
};
use calve_retry::{Request, is_worth_repeating, store_of};
use futures::stream::{self, BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt};

use crate::runtime::Runtime;
use crate::{Error, Phase};

pub(crate) static CORES: LazyLock<u64> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get) as u64);

/// Each answer comes with the position of its question.
pub(crate) type Answers<'a, T> = BoxStream<'a, (usize, Result<T, PortError>)>;

#[derive(Clone)]
pub(crate) struct Files {
    pub(crate) runtime: Runtime,
    pub(crate) reader: Arc<dyn ManifestReader>,
    pub(crate) deleter: Arc<dyn FileDeleter>,
    pub(crate) lister: Option<Arc<dyn FileLister>>,
    pub(crate) cache: Option<Arc<dyn ManifestCache>>,
}

impl Files {
    /// The lister, which this `purpose` cannot do without.
    pub(crate) fn lister_for(&self, purpose: &str) -> Result<&dyn FileLister, PortError> {
        self.lister.as_deref().ok_or_else(|| {
            PortError::new(ErrorKind::Config, "lister", format!("{purpose} needs a file lister"))
        })
    }

    /// The most memory, by [`weight`], for the manifests that are being read.
    pub(crate) fn read_budget(&self) -> u64 {
        (*CORES * (32 << 20)).min(self.runtime.memory_limit / 4)
    }

    /// The manifests of each snapshot, in order.
    pub(crate) fn read_lists<'a>(&'a self, roots: Vec<&'a SnapshotRoot>) -> Answers<'a, Manifests> {
        self.runtime.observer.start(Phase::ReadLists, Some(roots.len() as u64));
        let positions = stream::iter(0..roots.len());
        let read = move |at: usize| self.read_list(roots[at]).map(move |manifests| (at, manifests));
        positions.map(read).buffered(self.runtime.concurrency).boxed()
    }

    async fn read_list(&self, root: &SnapshotRoot) -> Result<Manifests, PortError> {
        let manifests = match root.manifest_list(&self.runtime.rules.map)? {
            Some(list) => self.runtime.retrying(|| self.reader.manifests(&list)).await,
            None => Ok(root.embedded_manifests()),
        };
        self.runtime.observer.advance(1);
        manifests
    }

    /// Hands `take` each manifest of these retained snapshots, with its live files.
    pub(crate) async fn read_snapshots(
        &self,
        roots: &[SnapshotRoot],
        mut take: impl FnMut(&ManifestFile, &FileBatch),
    ) -> Result<(), Error> {
        let failed = |it: PortError| if it.is_not_found() { Error::MissingRetained(it) } else { it.into() };
        let mut lists = self.read_lists(roots.iter().collect());
        while let Some((_, list)) = lists.next().await {
            let manifests = list.map_err(failed)?.rows;
            let mut answers = self.read_manifests(manifests.iter().collect());
            while let Some((at, files)) = answers.next().await {
                take(&manifests[at], &files.map_err(failed)?);
            }
        }
        Ok(())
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
        self.runtime.observer.start(Phase::ReadManifests, Some(manifests.len() as u64));
        let budget = self.read_budget();
        let mut in_flight = FuturesUnordered::new();
        let (mut next, mut held) = (0, 0u64);
        let poll = move |context: &mut std::task::Context<'_>| {
            while let Some(&manifest) = manifests.get(next) {
                let has_room =
                    in_flight.len() < self.runtime.concurrency && held + weight(manifest) <= budget;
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
        let manifest = self.resolved(recorded);
        let files = self.runtime.retrying(|| self.reader.live_files(&manifest)).await;
        self.runtime.observer.advance(1);
        files.and_then(|files| {
            check_entry_count(recorded, &self.runtime.rules.map, (&files).into()).map(|()| files)
        })
    }

    pub(crate) fn resolved(&self, recorded: &ManifestFile) -> ManifestFile {
        let mut manifest = recorded.clone();
        manifest.path = self.runtime.resolve(&recorded.path);
        manifest
    }

    /// Deletes a batch, sending only its transient failures again. Also says whether the store throttled.
    pub(crate) async fn delete_batch(
        &self,
        batch: DeleteBatch,
    ) -> (DeleteBatch, Vec<Result<(), PortError>>, bool) {
        let store = store_of(batch.paths().first().map_or("", String::as_str));
        let mut attempts = match self.runtime.retries.begin(&store, Request::DeleteBatch) {
            Ok(attempts) => attempts,
            Err(error) => {
                let untried = |path| Err(PortError::new(error.kind(), path, &error));
                let outcomes = batch.paths().iter().map(untried).collect();
                return (batch, outcomes, false);
            }
        };
        let is_open = |outcome: &Result<(), PortError>| outcome.as_ref().is_err_and(is_worth_repeating);
        let (mut outcomes, mut was_throttled) = (self.delete_once(&batch).await, false);
        while let Some(Err(error)) = outcomes.iter().find(|outcome| is_open(outcome)) {
            was_throttled |=
                outcomes.iter().any(|it| it.as_ref().is_err_and(|e| e.kind() == ErrorKind::Throttled));
            if self.runtime.cancel.ending_waits(attempts.wait_after(error.clone())).await.is_err() {
                return (batch, outcomes, was_throttled);
            }
            let again = self.delete_once(&batch.subset(|at| is_open(&outcomes[at]))).await;
            // Only a retry that helps is progress. Otherwise a few keys that always fail would delay every batch.
            if again.iter().any(Result::is_ok) {
                attempts.answered();
            }
            outcomes
                .iter_mut()
                .filter(|outcome| is_open(outcome))
                .zip(again)
                .for_each(|(old, new)| *old = new);
        }
        if outcomes.iter().any(Result::is_ok) {
            attempts.answered();
        }
        (batch, outcomes, was_throttled)
    }

    async fn delete_once(&self, batch: &DeleteBatch) -> Vec<Result<(), PortError>> {
        if batch.paths().is_empty() {
            return Vec::new();
        }
        let outcomes = self.runtime.cancel.ending_waits(self.deleter.delete(batch)).await;
        if outcomes.len() == batch.paths().len() {
            return outcomes
                .into_iter()
                .map(|outcome| outcome.or_else(|e| if e.is_not_found() { Ok(()) } else { Err(e) }))
                .collect();
        }
        // Outcomes that cannot be matched to paths confirm nothing.
        let message =
            format!("the deleter gave {} outcomes for {} paths", outcomes.len(), batch.paths().len());
        batch.paths().iter().map(|path| Err(PortError::new(ErrorKind::Other, path, &message))).collect()
    }
}

/// The memory that reading a manifest takes: the file, and its paths.
pub(crate) fn weight(manifest: &ManifestFile) -> u64 {
    manifest.length.min(u32::MAX.into()) + expected_entries(manifest) * 200
}

/// Explains a failed test of the right to delete.
pub(crate) fn may_not_delete(error: PortError) -> PortError {
    match error.kind() {
        ErrorKind::Denied => error.with_hint(
            "calve checks that it may delete before it changes anything. Use credentials that may delete in this folder.",
        ),
        _ => error,
    }
}
