//! Files that may be too large for memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::pin::pin;

use bytes::Bytes;
use calve_core::{ErrorKind, PortError};
use futures::{Stream, TryStreamExt};

use crate::Storage;

/// A temporary copy of a file in a remote store. Writing it blocks the calling task.
pub async fn download(storage: &Storage, path: &str) -> Result<File, PortError> {
    storage.router.call(path, |remote| async move { remote.download(path).await }).await
}

/// The properties for files beyond a table: the `storage`'s own, and where the table's `merged` ones say that
/// the store is. Credentials that a catalog vends among those cover only the table.
pub fn own_properties(storage: &Storage, merged: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    const ADDRESS: [&str; 5] =
        ["client.region", "gcs.service.host", "s3.endpoint", "s3.path-style-access", "s3.region"];
    let address = merged.iter().filter(|(name, _)| ADDRESS.contains(&name.as_str()));
    address.chain(&storage.router.properties).map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// A temporary file with the `chunks` of `path`, to be read from its start.
pub(crate) async fn spool(
    path: &str,
    chunks: impl Stream<Item = Result<Bytes, PortError>>,
) -> Result<File, PortError> {
    let no_room = |error: io::Error| {
        PortError::new(ErrorKind::Other, path, format!("cannot keep a temporary copy: {error}"))
            .with_hint("Set TMPDIR to a folder that is writable and has room.")
    };
    let (mut file, mut chunks) = (tempfile::tempfile().map_err(no_room)?, pin!(chunks));
    while let Some(chunk) = chunks.try_next().await? {
        file.write_all(&chunk).map_err(no_room)?;
    }
    file.rewind().map_err(no_room)?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vended_credentials_never_mix_with_the_users() {
        let map = |names: &[&str], value: &str| {
            BTreeMap::from_iter(names.iter().map(|name| ((*name).to_owned(), value.to_owned())))
        };
        let mut own = map(&["s3.access-key-id", "s3.region"], "own");
        let vended = map(&["s3.access-key-id", "s3.session-token", "s3.region", "s3.endpoint"], "vended");
        let found = own_properties(&Storage::new(own.clone()).unwrap(), &vended);
        own.insert("s3.endpoint".into(), "vended".into());
        assert_eq!(found, own);
    }
}
