use async_trait::async_trait;

use crate::{PortError, TableMetadata};

/// The other tables near one table in its catalog. A sweep checks that none keeps files where it looks.
#[async_trait]
pub trait Siblings: Send + Sync {
    /// Their names, without the table's own.
    async fn names(&self) -> Result<Vec<String>, PortError>;

    /// The current metadata of one of them.
    async fn load(&self, name: &str) -> Result<TableMetadata, PortError>;
}
