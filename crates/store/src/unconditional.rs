//! Creating files on a store without conditional writes.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;

use bytes::Bytes;
use calve_core::internal::metadata_files::file_name;
use calve_core::{ErrorKind, PortError};

use crate::Storage;
use crate::router::lock;

/// By path, a digest of what was sent without a condition. A try that seemed to fail may land at any time.
pub(crate) type SentWrites = Mutex<HashMap<String, u64>>;

impl Storage {
    /// [`create`](Self::create), after the store has turned down the condition with these `words`.
    ///
    /// No other program writes a name with a UUID in it, so only this one's earlier tries can be in the way.
    pub(crate) async fn create_unconditionally(
        &self,
        path: &str,
        content: &Bytes,
        words: &str,
    ) -> Result<bool, PortError> {
        if !holds_uuid(file_name(path)) {
            let message = format!(
                "another writer may take this name, and the store has no conditional writes: {words}"
            );
            return Err(PortError::new(ErrorKind::Refused, path, message).with_hint(
                "A file-system table cannot commit safely here. Register the table in a catalog.",
            ));
        }
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(content);
        if self.exists(path).await?
            || *lock(&self.router.sent_writes).entry(path.to_owned()).or_insert(digest) != digest
        {
            return Ok(false);
        }
        self.replace(path, content.clone()).await.map(|()| true)
    }
}

fn holds_uuid(name: &str) -> bool {
    let fits = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    name.as_bytes().windows(36).any(|window| window.iter().enumerate().all(fits))
}
