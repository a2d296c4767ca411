//! Gets UTF-8 out of a file, however it was packed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::{FORMAT, Problem};

const HEAD_BYTES: u64 = 64 << 10;
const OTHER_FORMATS: [(&[u8], &str); 5] = [
    (b"PAR1", "a Parquet file"),
    (b"ORC\n", "an ORC file"),
    (b"PK\x03\x04", "a zip archive or a workbook"),
    (b"\xd0\xcf\x11\xe0", "a workbook"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
];

pub(super) type Text = Box<dyn Read + Send>;

/// The start of the text, and all of it. Nothing seeks, so a pipe will do.
pub(super) fn open(path: &Path) -> Result<(Vec<u8>, Text), Problem> {
    let (mut head, mut text) = peek(File::open(path).map_err(Problem::unreadable)?)?;
    if head.starts_with(b"\x1f\x8b") {
        (head, text) = peek(MultiGzDecoder::new(text))?;
    }
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(Problem::new(format!("is {format}"), FORMAT));
    }
    let unit: Option<fn([u8; 2]) -> u16> = match head[..] {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => Some(u16::from_be_bytes),
        _ => None,
    };
    if let Some(unit) = unit {
        (head, text) = peek(Utf16 { source: BufReader::new(text), unit, decoded: Cursor::default() })?;
    }
    if head.starts_with("\u{feff}".as_bytes()) {
        text.read_exact(&mut [0; 3]).map_err(Problem::unreadable)?;
        head.drain(..3);
    }
    Ok((head, Box::new(LineFeeds { source: text, after_return: false })))
}

fn peek(mut source: impl Read + Send + 'static) -> Result<(Vec<u8>, Text), Problem> {
    let mut head = Vec::new();
    source.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(Problem::unreadable)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(source))))
}

/// Ends every line with one line feed, so that lines are counted alike whichever system wrote them.
struct LineFeeds {
    source: Text,
    after_return: bool,
}

impl Read for LineFeeds {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.source.read(buffer)?;
            let mut kept = 0;
            for index in 0..read {
                let byte = buffer[index];
                if !(self.after_return && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}

/// What PowerShell's `>` and Excel's "Unicode text" write.
struct Utf16 {
    source: BufReader<Text>,
    unit: fn([u8; 2]) -> u16,
    decoded: Cursor<Vec<u8>>,
}

impl Read for Utf16 {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.fill_buf()?.is_empty() {
            let mut units = Vec::new();
            let is_half_a_pair = |unit: &u16| (0xd800..0xdc00).contains(unit);
            while (units.len() < 4096 || units.last().is_some_and(is_half_a_pair))
                && !self.source.fill_buf()?.is_empty()
            {
                let mut bytes = [0; 2];
                self.source.read_exact(&mut bytes)?;
                units.push((self.unit)(bytes));
            }
            self.decoded = Cursor::new(String::from_utf16(&units).map_err(io::Error::other)?.into_bytes());
        }
        self.decoded.read(buffer)
    }
}
