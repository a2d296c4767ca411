//! Reading a file one range at a time, so that its size does not matter.

use bytes::Bytes;
use calve_core::{ErrorKind, PortError};
use futures::{Stream, stream};
use http::{HeaderValue, Method, StatusCode};

use super::files::{of_file, reading};
use super::{Cloud, send};

const RANGE_BYTES: u64 = 16 << 20;

/// The content of the file at `path`. It is an error if the file is replaced meanwhile.
pub(super) fn ranges(cloud: &impl Cloud, path: &str) -> impl Stream<Item = Result<Bytes, PortError>> {
    stream::try_unfold(Some((0, None)), move |next: Option<(u64, Option<String>)>| async move {
        let Some((start, first_etag)) = next else { return Ok(None) };
        let range = HeaderValue::try_from(format!("bytes={start}-{}", start + RANGE_BYTES - 1));
        let range = range.map_err(|error| PortError::new(ErrorKind::Other, path, error))?;
        let reply = match send(cloud, &reading(cloud, Method::GET, path)?.header("range", range)).await {
            Ok(reply) => reply,
            // An empty file has no first byte.
            Err(failure) if start == 0 && failure.is_out_of_range() => return Ok(None),
            Err(failure) => return Err(of_file(cloud, &failure, path).await),
        };
        let end = start + reply.body.len() as u64;
        let size = match reply.status() {
            StatusCode::PARTIAL_CONTENT => reply
                .header("content-range")
                .and_then(|range| range.strip_prefix(&format!("bytes {start}-{}/", end.checked_sub(1)?))),
            // A server may ignore the range, and send all.
            _ => reply.header("content-length").filter(|_| start == 0),
        };
        let Some(size) = size.and_then(|size| size.parse::<u64>().ok()).filter(|_| end > start || start == 0)
        else {
            return Err(PortError::new(
                ErrorKind::Other,
                path,
                "the store's reply is not the range asked for",
            ));
        };
        let etag = reply.header("etag").map(str::to_owned);
        if start > 0 && etag != first_etag {
            return Err(PortError::new(ErrorKind::Transient, path, "was replaced while it was read"));
        }
        Ok(Some((reply.body, (end < size).then_some((end, etag)))))
    })
}
