//! The rows of a CSV text, each of bounded length.

use std::io::{self, Chain, Read};

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::text::Text;
use super::{FORMAT, LONGEST_ROW, Problem};

pub(super) struct CsvRows {
    /// With a line feed added, so that every row ends after one.
    reader: Reader<Chain<Counted, &'static [u8]>>,
    pub(super) row: ByteRecord,
}

impl CsvRows {
    pub(super) fn dialect(separator: u8) -> ReaderBuilder {
        let mut dialect = ReaderBuilder::new();
        dialect.delimiter(separator).has_headers(false).flexible(true);
        dialect
    }

    pub(super) fn new(separator: u8, text: Text) -> Self {
        let text = Counted { text, bytes: 0, limit: 0, last: None };
        Self { reader: Self::dialect(separator).from_reader(text.chain(&b"\n"[..])), row: ByteRecord::new() }
    }

    /// Reads the next [`row`](Self::row), if there is one.
    pub(super) fn advance(&mut self) -> Result<bool, Problem> {
        let start = self.reader.position().clone();
        self.reader.get_mut().get_mut().0.limit = start.byte() + LONGEST_ROW;
        self.reader.read_byte_record(&mut self.row).map_err(|error| {
            let message = error.to_string();
            match error.into_kind() {
                _ if self.text().is_past_limit() => {
                    let message = format!("starts a row of more than {} MiB", LONGEST_ROW >> 20);
                    Problem::new(message, "Look for a quote that is never closed.").on_line(start.line())
                }
                csv::ErrorKind::Io(error) => Problem::unreadable(error),
                _ => Problem::new(message, FORMAT),
            }
        })
    }

    /// Where the row starts. Its own position would be that of any blank lines before it, so this counts
    /// back from its end.
    pub(super) fn line(&self) -> u64 {
        let inner = self.row.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        let is_unclosed = u64::from(self.row.as_slice().ends_with(b"\n"));
        self.reader.position().line() + is_unclosed - inner - 1
    }

    /// Whether no line break of the text ends the row.
    pub(super) fn is_open(&self) -> bool {
        self.reader.position().byte() > self.text().bytes
    }

    /// Whether the text ends inside the quotes of the row's last value, which then took the added line feed.
    pub(super) fn ends_inside_quotes(&self) -> bool {
        self.is_open() && self.row.iter().next_back().is_some_and(|cell| cell.ends_with(b"\n"))
    }

    pub(super) fn ends_with_quote(&self) -> bool {
        self.text().last == Some(b'"')
    }

    fn text(&self) -> &Counted {
        self.reader.get_ref().get_ref().0
    }
}

/// Fails past a limit, since the parser would take all that follows a stray quote for one value.
struct Counted {
    text: Text,
    bytes: u64,
    limit: u64,
    last: Option<u8>,
}

impl Counted {
    fn is_past_limit(&self) -> bool {
        self.bytes > self.limit
    }
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_past_limit() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let read = self.text.read(buffer)?;
        self.bytes += read as u64;
        self.last = buffer[..read].last().copied().or(self.last);
        Ok(read)
    }
}
