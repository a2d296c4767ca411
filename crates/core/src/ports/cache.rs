use async_trait::async_trait;

use crate::PortError;

/// Stores [summaries of manifests](crate::ManifestSummary) between runs, as a few files for each table.
///
/// It may lose, cut or fail to store any file, and several runs may share it: that only costs time. But whoever
/// can forge its files can make calve delete a live one. `table` and `name` hold only letters, digits and `-`.
/// No call is retried.
#[async_trait]
pub trait ManifestCache: Send + Sync {
    /// The names and sizes of a table's files.
    async fn list(&self, table: &str) -> Result<Vec<(String, u64)>, PortError>;

    /// One of those files.
    async fn read(&self, table: &str, name: &str) -> Result<Vec<u8>, PortError>;

    /// Stores a file under a new name. This is also the time to evict others.
    async fn write(&self, table: &str, name: &str, content: Vec<u8>) -> Result<(), PortError>;

    /// Removes a file that is of no more use.
    async fn remove(&self, table: &str, name: &str) -> Result<(), PortError>;
}
