//! The way from a master key in a KMS down to the key of a manifest list.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use calve_core::{EncryptedKey, ErrorKind, KeyUnwrapper, ManifestList, PortError};
use tokio::sync::OnceCell;

use super::{FileKey, gcm};

/// A master key's id, and a key that it wraps.
type Wrapped = (String, Vec<u8>);

#[derive(Default)]
pub(crate) struct Keyring {
    unwrapper: Option<Arc<dyn KeyUnwrapper>>,
    /// A cell for each key, so that the many lists that ask at once make one call to the KMS.
    unwrapped: Mutex<HashMap<Wrapped, Arc<OnceCell<Vec<u8>>>>>,
}

impl Keyring {
    pub(crate) fn new(unwrapper: Arc<dyn KeyUnwrapper>) -> Self {
        Self { unwrapper: Some(unwrapper), ..Self::default() }
    }

    /// `None` for a plain list.
    pub(crate) async fn list_key(&self, list: &ManifestList) -> Result<Option<FileKey>, PortError> {
        let mut keys = list.keys.iter().rev();
        let Some(mut wrapper) = keys.next() else { return Ok(None) };
        let mut plain = self.unwrap_in_kms(&list.path, wrapper).await?;
        for key in keys {
            let timestamp =
                wrapper.properties.as_ref().and_then(|properties| properties.get("KEY_TIMESTAMP"));
            let aad = timestamp.map_or(&[][..], String::as_bytes);
            plain = gcm::open(&plain, &wrapped_bytes(&list.path, key)?, aad).ok_or_else(|| {
                let message = format!("the key {:?} does not open the key {:?}", wrapper.key_id, key.key_id);
                PortError::new(ErrorKind::Denied, &list.path, message)
                    .with_hint("Check that the master key is the one that the table was written with.")
            })?;
            wrapper = key;
        }
        let key = FileKey::parse(&plain);
        key.map(Some).ok_or_else(|| bad_key(&list.path, wrapper, "is not in Iceberg's standard form"))
    }

    async fn unwrap_in_kms(&self, path: &str, key: &EncryptedKey) -> Result<Vec<u8>, PortError> {
        let unwrapper = self.unwrapper.as_ref().ok_or_else(|| {
            PortError::new(
                ErrorKind::Denied,
                path,
                "the manifest list is encrypted, and no source of keys is set",
            )
            .with_hint("Set the property encryption.kms-type=aws or encryption.key-file=PATH.")
        })?;
        let master = key.encrypted_by_id.as_ref().ok_or_else(|| bad_key(path, key, "names no master key"))?;
        let wrapped = wrapped_bytes(path, key)?;
        let cell = {
            let mut cells = self.unwrapped.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(cells.entry((master.clone(), wrapped.clone())).or_default())
        };
        cell.get_or_try_init(|| unwrapper.unwrap_key(master, &wrapped)).await.cloned().map_err(|error| {
            // A missing key must never pass for a missing manifest list.
            match error.kind() {
                ErrorKind::NotFound => PortError::new(ErrorKind::Denied, path, error),
                _ => error,
            }
        })
    }
}

fn wrapped_bytes(path: &str, key: &EncryptedKey) -> Result<Vec<u8>, PortError> {
    BASE64_STANDARD.decode(&key.encrypted_key_metadata).map_err(|_| bad_key(path, key, "is not base64"))
}

fn bad_key(path: &str, key: &EncryptedKey, problem: &str) -> PortError {
    PortError::invalid(path, format_args!("the key {:?} in encryption-keys {problem}", key.key_id))
        .with_hint("Repair the table with the engine that wrote it.")
}
