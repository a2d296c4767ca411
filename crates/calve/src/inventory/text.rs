//! Gets the text out of a file, however it was packed.

use std::fs::File;
use std::io::{Cursor, Read};

use flate2::read::MultiGzDecoder;

use super::{FORMAT, Problem};

const HEAD_BYTES: u64 = 64 << 10;
const OTHER_FORMATS: [(&[u8], &str); 6] = [
    (b"PAR1", "a gzipped Parquet file"),
    (b"ORC\n", "an ORC file"),
    (b"Obj\x01", "an Avro file"),
    (b"PK\x03\x04", "a zip archive or a workbook"),
    (b"\xd0\xcf\x11\xe0", "a workbook"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
];

pub(super) type Text = Box<dyn Read + Send>;

pub(super) enum Content {
    Parquet(File),
    /// Not decoded yet.
    Text(Text),
}

/// Nothing seeks in a text, so a pipe will do.
pub(super) fn unpack(file: File) -> Result<Content, Problem> {
    let (mut head, mut bytes) = peek(file.try_clone().map_err(Problem::unreadable)?)?;
    if head.starts_with(b"PAR1") {
        return Ok(Content::Parquet(file));
    }
    if head.starts_with(b"\x1f\x8b") {
        (head, bytes) = peek(MultiGzDecoder::new(bytes))?;
    }
    match OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
        Some((_, format)) => Err(Problem::new(format!("is {format}"), FORMAT)),
        None => Ok(Content::Text(bytes)),
    }
}

/// The start of the text in UTF-8, and all of it.
pub(super) fn decode(bytes: Text) -> Result<(Vec<u8>, Text), Problem> {
    peek(calve_store::internal::text::decode(bytes))
}

fn peek(mut source: impl Read + Send + 'static) -> Result<(Vec<u8>, Text), Problem> {
    let mut head = Vec::new();
    source.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(Problem::unreadable)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(source))))
}
