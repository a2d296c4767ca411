use async_trait::async_trait;
use futures::StreamExt;

use crate::{FileBatch, FileRef, PortError};

/// Files that a finished plan found dead, checked against the table's state after the commit.
///
/// Only calve's planner can make one.
#[derive(Debug, Clone, Default)]
pub struct DeleteBatch {
    pub(crate) recorded: FileBatch,
    pub(crate) resolved: Vec<String>,
    concurrency: Option<usize>,
}

impl DeleteBatch {
    /// The number of files.
    pub fn len(&self) -> usize {
        self.resolved.len()
    }

    /// Whether there is no file.
    pub fn is_empty(&self) -> bool {
        self.resolved.is_empty()
    }

    /// How many requests a deleter may have in flight for this batch. It is at least 1, and 8 unless it was set.
    pub fn concurrency(&self) -> usize {
        self.concurrency.unwrap_or(8)
    }

    /// Sets the [concurrency](Self::concurrency). Batches that are sent together should divide the limit.
    #[must_use]
    pub fn with_concurrency(self, requests: usize) -> Self {
        Self { concurrency: Some(requests.max(1)), ..self }
    }

    /// The exact paths to delete.
    pub fn paths(&self) -> &[String] {
        &self.resolved
    }

    /// The same files in the same order, as the table recorded them.
    pub fn files(&self) -> impl ExactSizeIterator<Item = FileRef<'_>> {
        self.recorded.iter()
    }

    /// The files at the positions that `keep` accepts.
    #[must_use]
    pub fn subset(&self, mut keep: impl FnMut(usize) -> bool) -> Self {
        let mut subset = Self { concurrency: self.concurrency, ..Self::default() };
        for (_, (file, path)) in
            self.files().zip(&self.resolved).enumerate().filter(|(index, _)| keep(*index))
        {
            subset.recorded.push(file.path, file.kind, file.bytes);
            subset.resolved.push(path.clone());
        }
        subset
    }
}

/// Deletes files.
#[async_trait]
pub trait FileDeleter: Send + Sync {
    /// Deletes exactly the [paths](DeleteBatch::paths) of `batch`, and returns one outcome for each, in order.
    ///
    /// - `Ok` means that the file is confirmed gone. Already absent is `Ok`.
    /// - One failure does not stop the others. The caller retries transient ones and backs off when throttled.
    /// - Never delete a folder, or a path under a changed spelling. A path that the store cannot name
    ///   exactly is [`ErrorKind::Refused`](crate::ErrorKind::Refused), and is reported as kept.
    async fn delete(&self, batch: &DeleteBatch) -> Vec<Result<(), PortError>>;

    /// Whether the store is known to keep the bytes of the file at `path`, which was just deleted, as an old
    /// version or by soft delete.
    fn keeps_deleted(&self, path: &str) -> bool {
        let _ = path;
        false
    }

    /// Fails if deleting a file beside the one at `path` would not be allowed. It deletes no file of the table.
    /// An expiry asks before it commits.
    async fn check_allowed(&self, path: &str) -> Result<(), PortError> {
        let _ = path;
        Ok(())
    }
}

/// Makes a deleter of a closure that deletes one path.
///
/// At most [`DeleteBatch::concurrency`] calls run at once for each batch. A not-found error counts as success.
///
/// ```
/// let deleter = calve_core::deleter_fn(|path| async move {
///     println!("rm {path}");
///     Ok(())
/// });
/// ```
pub fn deleter_fn<F, Fut>(delete: F) -> impl FileDeleter
where
    F: Fn(String) -> Fut + Send + Sync,
    Fut: Future<Output = Result<(), PortError>> + Send,
{
    FnDeleter(delete)
}

struct FnDeleter<F>(F);

#[async_trait]
impl<F, Fut> FileDeleter for FnDeleter<F>
where
    F: Fn(String) -> Fut + Send + Sync,
    Fut: Future<Output = Result<(), PortError>> + Send,
{
    async fn delete(&self, batch: &DeleteBatch) -> Vec<Result<(), PortError>> {
        let outcomes =
            futures::stream::iter(batch.paths().to_vec()).map(&self.0).buffered(batch.concurrency());
        outcomes
            .map(|outcome| outcome.or_else(|e| if e.is_not_found() { Ok(()) } else { Err(e) }))
            .collect()
            .await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures::FutureExt;

    use super::*;
    use crate::FileKind;

    #[test]
    fn deleter_fn_starts_as_many_deletes_as_the_batch_allows() {
        let mut batch = DeleteBatch::default();
        for path in (0..50).map(|n| format!("/t/{n}")) {
            batch.recorded.push(&path, FileKind::Data, 0);
            batch.resolved.push(path);
        }
        let started = |batch: DeleteBatch| {
            let calls = AtomicUsize::new(0);
            let deleter = deleter_fn(|_| {
                calls.fetch_add(1, Ordering::Relaxed);
                std::future::pending()
            });
            assert!(deleter.delete(&batch).now_or_never().is_none());
            calls.load(Ordering::Relaxed)
        };
        let limits = [0, 1, 32, usize::MAX];
        assert_eq!(limits.map(|limit| started(batch.clone().with_concurrency(limit))), [1, 1, 32, 50]);
        assert_eq!(started(batch.clone().with_concurrency(3).subset(|index| index > 9)), 3);
        assert_eq!(started(batch), 8);
    }
}
