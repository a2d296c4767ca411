use async_trait::async_trait;

use crate::{FileBatch, ManifestFile, ManifestList, Manifests, PortError};

/// Reads manifest lists and manifests.
///
/// Both calls return the whole file or fail; a partial answer would make live files look dead. A missing
/// file is [`ErrorKind::NotFound`](crate::ErrorKind::NotFound). Paths in the answer are as recorded. Many
/// calls run at once, and the caller retries transient errors.
#[async_trait]
pub trait ManifestReader: Send + Sync {
    /// The rows of a snapshot's manifest list.
    async fn manifests(&self, list: &ManifestList) -> Result<Manifests, PortError>;

    /// One file for each ADDED or EXISTING entry of the manifest, in any order.
    ///
    /// A Puffin file appears once for each of its deletion vectors, so that the count matches the list's.
    async fn live_files(&self, manifest: &ManifestFile) -> Result<FileBatch, PortError>;
}
