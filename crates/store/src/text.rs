//! The text of files that people write: UTF-8, or UTF-16 with a byte order mark.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::{fmt, mem};

use calve_core::{ErrorKind, PortError};
use encoding_rs::{Decoder, DecoderResult, UTF_8};

const CHUNK_BYTES: usize = 32 << 10;

/// The whole of a small file. `what` is its name in an error, such as "the policy".
pub fn read(path: &Path, what: &str) -> Result<String, PortError> {
    read_all(File::open(path), &path.display().to_string(), what)
}

/// Like [`read`], from standard input.
pub fn read_stdin(what: &str) -> Result<String, PortError> {
    read_all(Ok(io::stdin()), "stdin", what)
}

fn read_all(source: io::Result<impl Read>, file: &str, what: &str) -> Result<String, PortError> {
    source.and_then(|source| io::read_to_string(decode(source))).map_err(|error| {
        let bad =
            |subject, message, hint| PortError::new(ErrorKind::Config, subject, message).with_hint(hint);
        match NotText::behind(&error) {
            Some(NotText { line }) => {
                bad(format!("{file}:{line}"), format!("{what} is not UTF-8 text"), NotText::REMEDY)
            }
            None => {
                let hint = "Check the name of the file, and that you may read it.";
                bad(file.to_string(), format!("cannot read {what}: {error}"), hint)
            }
        }
    })
}

/// `source` in UTF-8, with one line feed for each line ending. Reading fails with [`NotText`] at a bad byte.
pub fn decode(source: impl Read) -> impl Read {
    Text {
        source: BufReader::with_capacity(CHUNK_BYTES, source),
        decoder: Some(UTF_8.new_decoder()),
        decoded: Cursor::default(),
        after_return: false,
        line: 1,
        has_failed: false,
    }
}

/// Bytes that encode no character. A replacement character could make a path name another file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NotText {
    /// Where they are, from 1.
    pub line: u64,
}

impl NotText {
    /// What to do about it.
    pub const REMEDY: &str = "Save the file as UTF-8.";

    /// The one that caused `error`, if any.
    pub fn behind(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().copied()
    }
}

impl fmt::Display for NotText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: is not UTF-8", self.line)
    }
}

impl std::error::Error for NotText {}

struct Text<R> {
    source: BufReader<R>,
    /// Gone once the source has ended.
    decoder: Option<Decoder>,
    decoded: Cursor<Vec<u8>>,
    after_return: bool,
    line: u64,
    has_failed: bool,
}

impl<R: Read> Read for Text<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() {
            if self.has_failed {
                return Err(io::Error::new(io::ErrorKind::InvalidData, NotText { line: self.line }));
            }
            let Some(decoder) = &mut self.decoder else { break };
            let (bytes, mut text) = (self.source.fill_buf()?, String::with_capacity(CHUNK_BYTES));
            let is_last = bytes.is_empty();
            let (result, used) = decoder.decode_to_string_without_replacement(bytes, &mut text, is_last);
            self.source.consume(used);
            self.decoder.take_if(|_| is_last);
            // A NUL is UTF-16 without its mark, or a hole that a crash left. Some parsers stop at one.
            let nul = text.find('\0').inspect(|at| text.truncate(*at));
            self.has_failed = nul.is_some() || matches!(result, DecoderResult::Malformed(..));
            self.decoded = Cursor::new(self.with_line_feeds(text.into_bytes()));
        }
        self.decoded.read(buffer)
    }
}

impl<R> Text<R> {
    fn with_line_feeds(&mut self, mut text: Vec<u8>) -> Vec<u8> {
        if self.after_return || text.contains(&b'\r') {
            text.retain_mut(|byte| {
                let is_second_half = mem::replace(&mut self.after_return, *byte == b'\r') && *byte == b'\n';
                *byte = if self.after_return { b'\n' } else { *byte };
                !is_second_half
            });
        }
        self.line += text.iter().filter(|byte| **byte == b'\n').count() as u64;
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    /// The same whether the bytes come at once or in two parts, split anywhere.
    fn decoded(bytes: &[u8]) -> Result<String, Option<NotText>> {
        let split_at = |at| {
            let (start, end) = bytes.split_at(at);
            io::read_to_string(decode(start.chain(end))).map_err(|error| NotText::behind(&error))
        };
        (1..bytes.len()).for_each(|at| assert_eq!(split_at(at), split_at(0), "{at}"));
        split_at(0)
    }

    #[test]
    fn every_encoding_and_line_ending_gives_the_same_text() {
        let plain = "é\n\n🧊\u{fffd}\n";
        for ending in ["\n", "\r\n", "\r"] {
            let marked = format!("\u{feff}{}", plain.replace('\n', ending));
            let (little, big) = (utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes));
            for bytes in [&marked.as_bytes()[3..], marked.as_bytes(), &little, &big] {
                assert_eq!(decoded(bytes).as_deref(), Ok(plain));
            }
        }
        let long = "語".repeat(CHUNK_BYTES);
        let bytes = utf16(&format!("\u{feff}{long}"), u16::to_le_bytes);
        assert_eq!(io::read_to_string(decode(&bytes[..])).unwrap(), long);
    }

    #[test]
    fn a_bad_byte_is_an_error_with_its_line_and_never_another_character() {
        let cases: [(&[u8], u64); 7] = [
            (b"a\r\n\xe9b\n", 2),
            (b"\xef\xbb\xbfa\r\xe9b", 2),
            (b"a\n\n\xc3", 3),
            (b"a\n\0\0", 2),
            (b"a\0\n\0", 1),
            (b"\xff\xfe\n\0\x3e\xd8a\0", 2),
            (b"\xff\xfe\n\0a", 2),
        ];
        for (bytes, line) in cases {
            assert_eq!(decoded(bytes), Err(Some(NotText { line })), "{bytes:?}");
        }
    }
}
