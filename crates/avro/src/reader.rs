//! The [`ManifestReader`] port over a [`Storage`].

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use calve_core::{
    FileBatch, KeyUnwrapper, Location, ManifestEntries, ManifestFile, ManifestList, ManifestReader,
    Manifests, PortError,
};
use calve_store::Storage;
use calve_store::internal::read_blocking;

use crate::codec::KEPT_BUFFER_BYTES;
use crate::decode::audit;
use crate::encryption::{FileKey, Keyring};
use crate::{decode_manifest, decode_manifest_list, pool};

/// Reads manifest lists and manifests, plain or encrypted.
///
/// All readers of a process decode on one pool, with a thread for each core. Clones share unwrapped keys.
#[derive(Clone)]
pub struct AvroReader {
    storage: Storage,
    keyring: Arc<Keyring>,
}

impl AvroReader {
    /// A reader of the files in `storage`. It refuses an encrypted list.
    pub fn new(storage: Storage) -> Self {
        Self { storage, keyring: Arc::default() }
    }

    /// Also reads encrypted tables. `unwrapper` is asked once for each key-encryption key.
    #[must_use]
    pub fn with_key_unwrapper(self, unwrapper: Arc<dyn KeyUnwrapper>) -> Self {
        Self { keyring: Arc::new(Keyring::new(unwrapper)), ..self }
    }

    async fn decode<T: Send + 'static>(
        &self,
        path: &str,
        decode: impl FnOnce(&[u8]) -> Result<T, PortError> + Send + 'static,
    ) -> Result<T, PortError> {
        if !Location::parse(path).is_local() {
            let file = self.storage.read(path).await?;
            return pool::run(path, move || decode(&file)).await;
        }
        // A hop between threads costs as much as a small manifest, so one thread reads and decodes.
        let local = path.to_owned();
        pool::run(path, move || {
            // Fresh pages for each file would cost a tenth as much as inflating it.
            thread_local!(static KEPT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
            let mut file = KEPT.take();
            let decoded = read_blocking(&local, &mut file).and_then(|()| decode(&file));
            if file.capacity() <= KEPT_BUFFER_BYTES {
                KEPT.set(file);
            }
            decoded
        })
        .await
    }
}

#[async_trait]
impl ManifestReader for AvroReader {
    async fn manifests(&self, list: &ManifestList) -> Result<Manifests, PortError> {
        let key = self.keyring.list_key(list).await?;
        let path = list.path.clone();
        self.decode(&list.path, move |file| {
            let Some(key) = key else { return decode_manifest_list(&path, file) };
            let plain = key.decrypt(file).map_err(|damage| damage.in_file(&path))?;
            let mut list = decode_manifest_list(&path, &plain)?;
            list.file_size = file.len() as u64;
            Ok(list)
        })
        .await
    }

    async fn live_files(&self, manifest: &ManifestFile) -> Result<FileBatch, PortError> {
        let row = manifest.clone();
        self.decode(&manifest.path, move |file| {
            let plain =
                FileKey::of_manifest(&row, file).and_then(|key| key.map(|key| key.decrypt(file)).transpose());
            let plain = plain.map_err(|damage| damage.in_file(&row.path))?;
            let mut files = decode_manifest(&row.path, plain.as_deref().unwrap_or(file))?;
            files.set_source_size(file.len() as u64);
            Ok(files)
        })
        .await
    }

    async fn check_exists(&self, manifest: &ManifestFile) -> Result<(), PortError> {
        self.storage
            .exists(&manifest.path)
            .await?
            .then_some(())
            .ok_or_else(|| PortError::not_found(&manifest.path))
    }

    async fn audit_entries(&self, manifest: &ManifestFile) -> Result<ManifestEntries, PortError> {
        let row = manifest.clone();
        self.decode(&manifest.path, move |file| {
            let plain =
                FileKey::of_manifest(&row, file).and_then(|key| key.map(|key| key.decrypt(file)).transpose());
            let entries = plain.and_then(|plain| audit::entries(plain.as_deref().unwrap_or(file)));
            let mut entries = entries.map_err(|damage| damage.in_file(&row.path))?;
            entries.live.set_source_size(file.len() as u64);
            Ok(entries)
        })
        .await
    }
}

impl fmt::Debug for AvroReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AvroReader").finish_non_exhaustive()
    }
}
