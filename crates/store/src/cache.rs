//! A manifest cache in a folder, on disk or in a bucket.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use async_trait::async_trait;
use calve_core::{ErrorKind, FileLister, ListedFile, ManifestCache, PortError};
use futures::TryStreamExt;

use crate::Storage;

/// A new format gets a new ending.
const ENDING: &str = ".summaries-1";

/// Keeps each table's files in a folder of its own, and evicts the tables that were written longest ago.
#[derive(Debug)]
pub struct FolderCache {
    storage: Storage,
    /// With its slash.
    root: String,
    limit: u64,
    /// Whether a failure is worth a warning. Nobody has to make the default folder usable.
    is_chosen: bool,
    /// A cache that has failed once is not written again.
    has_failed: AtomicBool,
    /// How many more bytes may be written before the size is checked again.
    unchecked_bytes: AtomicU64,
}

impl FolderCache {
    /// A cache of at most about `limit` bytes in `folder`, which need not exist.
    pub fn new(storage: Storage, folder: &str, limit: u64, is_chosen: bool) -> Self {
        let root = format!("{}/", folder.trim_end_matches('/'));
        Self { storage, root, limit, is_chosen, has_failed: false.into(), unchecked_bytes: 0.into() }
    }

    fn path(&self, table: &str, name: &str) -> String {
        format!("{}{table}/{name}{ENDING}", self.root)
    }

    /// The table and the name of a file of the cache. Nothing else in the folder is ever touched.
    fn parts<'a>(&self, file: &'a ListedFile) -> Option<(&'a str, &'a str)> {
        let parts = file.path.strip_prefix(&self.root)?.strip_suffix(ENDING)?.split_once('/')?;
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        (is_plain(parts.0) && is_plain(parts.1)).then_some(parts)
    }

    async fn files(&self, prefix: &str) -> Result<Vec<ListedFile>, PortError> {
        let mut files: Vec<_> = self.storage.list(prefix).map_ok(|page| page.files).try_concat().await?;
        files.retain(|file| self.parts(file).is_some());
        Ok(files)
    }

    /// Listing the whole cache after each of a warehouse's tables would cost more than the cache saves.
    async fn evict_if_due(&self, written: u64) -> Result<(), PortError> {
        if self.unchecked_bytes.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(written)).is_ok() {
            return Ok(());
        }
        self.unchecked_bytes.store(self.limit / 16, Relaxed);
        let files = self.files(&self.root).await?;
        let table = |file| self.parts(file).map(|(table, _)| table);
        let mut last_written = HashMap::new();
        for file in &files {
            let last = last_written.entry(table(file)).or_insert(file.modified_ms);
            *last = file.modified_ms.max(*last);
        }
        let mut oldest_first = Vec::from_iter(&files);
        oldest_first.sort_by_key(|file| (last_written[&table(file)], file.modified_ms));
        let mut size: u64 = files.iter().map(|file| file.bytes).sum();
        for file in oldest_first {
            if size <= self.limit {
                break;
            }
            self.storage.remove(&file.path).await?;
            size -= file.bytes;
        }
        self.unchecked_bytes.store((self.limit - size).min(self.limit / 16), Relaxed);
        Ok(())
    }

    fn note(&self, error: &PortError) {
        if !self.has_failed.swap(true, Relaxed) && self.is_chosen {
            tracing::warn!("going on without the cache: {error}");
        }
    }
}

#[async_trait]
impl ManifestCache for FolderCache {
    async fn list(&self, table: &str) -> Result<Vec<(String, u64)>, PortError> {
        let files =
            self.files(&format!("{}{table}/", self.root)).await.inspect_err(|error| self.note(error))?;
        Ok(files.iter().filter_map(|file| Some((self.parts(file)?.1.to_owned(), file.bytes))).collect())
    }

    async fn read(&self, table: &str, name: &str) -> Result<Vec<u8>, PortError> {
        self.storage.read(&self.path(table, name)).await.map(Vec::from)
    }

    async fn write(&self, table: &str, name: &str, content: Vec<u8>) -> Result<(), PortError> {
        let bytes = content.len() as u64;
        if self.has_failed.load(Relaxed) || bytes > self.limit {
            return Err(PortError::new(ErrorKind::Other, &self.root, "the cache takes no more"));
        }
        let written = async {
            self.storage.replace(&self.path(table, name), content).await?;
            self.evict_if_due(bytes).await
        };
        written.await.inspect_err(|error| self.note(error))
    }

    async fn remove(&self, table: &str, name: &str) -> Result<(), PortError> {
        self.storage.remove(&self.path(table, name)).await
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::time::{Duration, SystemTime};

    use super::*;

    #[tokio::test]
    async fn the_table_that_was_written_longest_ago_goes_first_and_nothing_else_does() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_str().unwrap();
        let cache = FolderCache::new(Storage::new(Default::default()).unwrap(), root, 300, true);
        let bystander = folder.path().join("notes.txt");
        std::fs::write(&bystander, [0; 1000]).unwrap();
        for (days, table, name) in [(9, "a", "1"), (5, "b", "1"), (1, "a", "2"), (0, "c", "1")] {
            cache.write(table, name, vec![0; 100]).await.unwrap();
            let time = SystemTime::now() - Duration::from_secs(days * 86_400);
            File::open(cache.path(table, name)).unwrap().set_modified(time).unwrap();
        }

        let mut counts = Vec::new();
        for table in ["a", "b", "c"] {
            counts.push(cache.list(table).await.unwrap().len());
        }

        assert_eq!((counts, bystander.exists()), (vec![2, 0, 1], true));
        assert!(cache.write("d", "1", vec![0; 301]).await.is_err());
    }
}
