//! Files that may be too large for memory.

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
