//! Reading and dropping metadata files. The path map is applied here, and only here.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use calve_core::internal::OwnedLocations;
use calve_core::{PathMap, PathRules, PortError, TableMetadata};
use calve_store::Storage;
use xxhash_rust::xxh3::xxh3_128;

use crate::codec::{self, MAX_METADATA_BYTES};
use crate::errors::or_hint;
use crate::placement;
use crate::versions::{VERSION_HINT, file_name, is_hinted, sibling};

/// The storage of a table, and where its recorded paths lead.
#[derive(Clone)]
pub(crate) struct MetadataFiles {
    pub(crate) storage: Storage,
    pub(crate) rules: PathRules,
    /// The version that was parsed last, with a digest of its bytes.
    parsed: Arc<Mutex<Option<(u128, TableMetadata)>>>,
}

impl MetadataFiles {
    pub(crate) fn new(storage: Storage, map: &PathMap) -> Self {
        let mut rules = PathRules::default();
        rules.map = map.clone();
        Self { storage, rules, parsed: Arc::default() }
    }

    pub(crate) fn resolve<'a>(&self, recorded: &'a str) -> Cow<'a, str> {
        self.rules.map.resolve(recorded)
    }

    /// The content of the file at the resolved `path`, as stored.
    pub(crate) async fn read_stored(&self, path: &str) -> Result<Vec<u8>, PortError> {
        let bytes = self.storage.read(path).await.map_err(|error| match error.is_not_found() {
            true if error.hint().is_none() => error.with_setting_hint(
                "Check the path. If the table was moved, add ",
                placement::path_map([("FROM", "TO")]),
                ".",
            ),
            _ => or_hint(error, "Check that the storage is reachable and that you may read the file."),
        })?;
        Ok(bytes.into())
    }

    /// The version in the bytes `stored` at the resolved `path`, under the name `file`.
    ///
    /// A run reloads its table several times. It reads the file each time, but parses the same bytes once.
    pub(crate) fn decode(&self, path: &str, file: &str, stored: &[u8]) -> Result<TableMetadata, PortError> {
        let digest = xxh3_128(stored);
        let parsed = || self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, same)) = parsed().as_ref().filter(|(known, it)| *known == digest && it.file() == file)
        {
            return Ok(same.clone());
        }
        let metadata =
            parse(file, codec::inflate(path, stored, MAX_METADATA_BYTES)?.as_deref().unwrap_or(stored))?;
        *parsed() = Some((digest, metadata.clone()));
        Ok(metadata)
    }

    /// The version in the file at the resolved `path`, under the name `file`.
    pub(crate) async fn read_as(&self, path: &str, file: &str) -> Result<TableMetadata, PortError> {
        self.decode(path, file, &self.read_stored(path).await?)
    }

    /// The version in the file that is recorded as `file`.
    pub(crate) async fn read(&self, file: &str) -> Result<TableMetadata, PortError> {
        self.read_as(&self.resolve(file), file).await
    }

    /// The text of the version hint at the resolved `path`.
    pub(crate) async fn read_hint(&self, path: &str) -> Result<String, PortError> {
        Ok(String::from_utf8_lossy(&self.storage.read(path).await?).into_owned())
    }

    /// Refuses a version that lies somewhere other than where it says.
    pub(crate) async fn check_in_place(&self, metadata: &TableMetadata) -> Result<(), PortError> {
        placement::recorded_folder(metadata, &self.resolve(metadata.file()), &self.rules).await.map(drop)
    }

    /// Deletes the versions that the commit on `base` dropped from the log. A leftover only costs space.
    pub(crate) async fn drop_versions(&self, base: &TableMetadata, keep: &HashSet<&str>) {
        let roots = OwnedLocations::for_expiry(base, &self.rules);
        // A bad property has failed the commit already.
        let files = base.versions_to_delete().unwrap_or_default();
        if files.is_empty() {
            return;
        }
        // Readers without the catalog start from the file that a hint names.
        let hint = match self.read_hint(&sibling(&self.resolve(base.file()), VERSION_HINT)).await {
            Err(error) if !error.is_not_found() => {
                return tracing::warn!("old metadata files stay until orphan removal: {error}");
            }
            hint => hint.unwrap_or_default(),
        };
        for file in files {
            let path = self.resolve(file);
            if roots.owns(&path) && !keep.contains(file_name(file)) && !is_hinted(&hint, file) {
                self.discard(&path).await;
            }
        }
    }

    /// Repeats [`drop_versions`](Self::drop_versions) for the commit that was made on the logged `file`.
    pub(crate) async fn drop_versions_again(
        &self,
        current: &TableMetadata,
        file: &str,
    ) -> Result<(), PortError> {
        if !current.properties().delete_after_commit()? {
            return Ok(());
        }
        match self.read(file).await {
            Ok(base) if base.uuid() == current.uuid() => {
                self.drop_versions(&base, &current.metadata_files().map(file_name).collect()).await;
                Ok(())
            }
            Err(error) if error.is_retryable() => Err(error),
            // Without that file, the dropped metadata files are unknown. Orphan removal finds them.
            _ => Ok(()),
        }
    }

    /// Removes the metadata file at the resolved `path`, or warns.
    pub(crate) async fn discard(&self, path: &str) {
        if let Err(error) = self.storage.remove(path).await {
            tracing::warn!("an unused metadata file stays until orphan removal: {error}");
        }
    }
}

pub(crate) fn parse(file: &str, json: &[u8]) -> Result<TableMetadata, PortError> {
    TableMetadata::parse(file, json)
        .map_err(|error| or_hint(error, "Check that this is a table's metadata file, or restore it."))
}
