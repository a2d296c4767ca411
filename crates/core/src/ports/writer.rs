use async_trait::async_trait;

use crate::PortError;
use crate::merge::{ManifestRow, MergeJob, NewList};

/// Writes manifests and manifest lists. Every call is safe to retry, and many run at once.
///
/// A file that cannot be rewritten without loss is [`ErrorKind::Refused`](crate::ErrorKind::Refused).
/// After an error, any of the call's outputs may exist; the caller [discards](Self::discard) them.
#[async_trait]
pub trait ManifestWriter: Send + Sync {
    /// The whole rows of a plain manifest list, with paths as recorded.
    async fn read_list(&self, path: &str) -> Result<Vec<ManifestRow>, PortError>;

    /// Writes the entries that [`Inheritance`](crate::merge::Inheritance) carries over, with all their fields.
    ///
    /// Returns one row for each output that was needed, in order: none if no entry is left. `Ok` promises
    /// that each input was [complete](crate::merge::Inheritance::finish), and that the outputs are
    /// durable, were read back, and hold the same entries.
    async fn merge(&self, job: &MergeJob) -> Result<Vec<ManifestRow>, PortError>;

    /// Writes `list` durably at the unused `path`, and reads it back.
    async fn write_list(&self, path: &str, list: &NewList) -> Result<(), PortError>;

    /// Deletes a file that the caller had this writer write, and never committed. Already absent is success.
    async fn discard(&self, path: &str) -> Result<(), PortError>;
}
