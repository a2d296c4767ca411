use async_trait::async_trait;

use crate::PortError;

/// Opens the key-encryption keys of an encrypted table, as a KMS does.
#[async_trait]
pub trait KeyUnwrapper: Send + Sync {
    /// The plain key inside `wrapped`. Safe to retry. No error may hold key material, and none is
    /// [`ErrorKind::NotFound`](crate::ErrorKind::NotFound), which would pass for a missing manifest list.
    async fn unwrap_key(&self, master_key_id: &str, wrapped: &[u8]) -> Result<Vec<u8>, PortError>;
}
