//! Inventories as CSV, with whatever separator.

use calve_core::ListedFile;
use csv::ByteRecord;

use super::csv_rows::CsvRows;
use super::ending::{self, Ending};
use super::text::Text;
use super::{Columns, FORMAT, Problem, Rows, listed_file, quoted, unless_blank};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Room for a title and notes above the header.
const ROWS_TO_HEADER: usize = 20;

pub(super) struct Table {
    name: String,
    rows: CsvRows,
    header: ByteRecord,
    columns: Columns,
    /// Whether the header shows that spaces after a path are only there for the looks.
    is_padded: bool,
    /// The last path and the last time that were read.
    above: (String, String),
}

impl Table {
    pub(super) fn new(name: &str, head: &[u8], text: Text) -> Result<Self, Problem> {
        let mut lacks = "file_path";
        for separator in SEPARATORS {
            let rows =
                CsvRows::dialect(separator).from_reader(head).into_byte_records().map_while(Result::ok);
            for (index, header) in rows.take(ROWS_TO_HEADER).enumerate() {
                let columns = Columns::find(header.iter().map(String::from_utf8_lossy))?;
                let Some(path) = columns.path else { continue };
                if columns.time.is_none() {
                    lacks = "last_modified";
                    continue;
                }
                let mut rows = CsvRows::new(separator, text);
                (0..=index).try_for_each(|_| rows.advance().map(drop))?;
                let (is_padded, above) = (header[path].ends_with(b" "), Default::default());
                return Ok(Self { name: name.to_owned(), rows, header, columns, is_padded, above });
            }
        }
        Err(Problem::new(format!("has no header with a column {lacks}"), FORMAT))
    }

    fn holds_no_file(&self) -> bool {
        let is_comment = self.rows.row.get(0).is_some_and(|cell| cell.starts_with(b"#") || cell == b"```");
        // A total, a row of units or a closing remark has no time and no folder, and is not the start of a path.
        let is_footer = match (self.cell(self.columns.path), self.cell(self.columns.time)) {
            (Ok(""), Ok(time)) => {
                self.columns.path < Some(self.rows.row.len()) && !time.contains(|c: char| c.is_ascii_digit())
            }
            (Ok(path), Ok("")) => !path.contains(['/', '\n']) && !self.above.0.starts_with(path),
            _ => false,
        };
        // Files that were joined repeat their header.
        is_comment
            || is_footer
            || self.rows.row == self.header
            || self.rows.row.as_slice().iter().all(|byte| b" \t\x1a".contains(byte))
    }

    fn file(&self) -> Result<ListedFile, Problem> {
        if self.rows.row.iter().skip(self.header.len()).any(|cell| !cell.trim_ascii().is_empty()) {
            let message =
                format!("has {} values, and the header has {}", self.rows.row.len(), self.header.len());
            return Err(Problem::new(message, "Put quotes around a value that holds the separator."));
        }
        let path = self.cell(self.columns.path)?;
        if path.contains('\n') {
            return Err(Problem::new(
                "has a path with a line break in it",
                "Look for a quote that is never closed.",
            ));
        }
        // A separator at the end of the header starts no column.
        let width = self.header.len()
            - self.header.iter().rev().take_while(|name| name.trim_ascii().is_empty()).count();
        if self.rows.row.len() < width {
            let message =
                format!("is cut short: it has {} of the header's {width} values", self.rows.row.len());
            return Err(Problem::new(
                message,
                "Write the list again. A value that is unknown still needs its separator.",
            ));
        }
        // A key may really end with a space, and must not be deleted under another name.
        if !self.is_padded && path.trim_end() != path {
            let hint = "Remove the space or, if it is part of the name, give the list as JSON Lines.";
            return Err(Problem::new(format!("the path {} ends with a space", quoted(path)), hint));
        }
        let (path, time) = (path.trim_end(), self.cell(self.columns.time)?);
        let mut file = listed_file(path, time, self.cell(self.columns.size)?)?;
        match self.ending(path, time) {
            Ending::Whole => {}
            Ending::Cut => {
                let hint = "Write the list again. If it is whole, end it with a line break.";
                return Err(Problem::new("is cut short: the list ends inside a value", hint));
            }
            Ending::Unsure => {
                file.modified_ms = None;
                tracing::warn!(
                    "{}: line {} may be cut short, so its file stays; end the list with a line break",
                    self.name,
                    self.rows.line()
                );
            }
        }
        Ok(file)
    }

    /// A size that lost digits cannot be told from a whole one, but it only adds to totals.
    fn ending(&self, path: &str, time: &str) -> Ending {
        let last = self.rows.row.len().checked_sub(1);
        match unless_blank(time) {
            _ if !self.rows.is_open() => Ending::Whole,
            _ if self.rows.ends_inside_quotes() => Ending::Cut,
            _ if self.rows.ends_with_quote() => Ending::Whole,
            Some(_) if last == self.columns.path => ending::of_path(path, &self.above.0),
            Some(time) if last == self.columns.time => ending::of_time(time, &self.above.1),
            _ => Ending::Whole,
        }
    }

    fn cell(&self, column: Option<usize>) -> Result<&str, Problem> {
        let cell = column.and_then(|column| self.rows.row.get(column)).unwrap_or_default();
        let cell =
            str::from_utf8(cell).map_err(|_| Problem::new("is not UTF-8", "Save the list as CSV UTF-8."))?;
        // The parser sees no quotes that come after a space.
        let trimmed = cell.trim_start();
        let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.trim_end().strip_suffix('"'));
        Ok(unquoted.filter(|_| trimmed != cell).unwrap_or(trimmed))
    }
}

impl Rows for Table {
    fn next_file(&mut self) -> Result<Option<ListedFile>, Problem> {
        while self.rows.advance()? {
            if !self.holds_no_file() {
                let file = self.file().map_err(|problem| problem.on_line(self.rows.line()))?;
                self.above.0.clone_from(&file.path);
                let time = self.columns.time.and_then(|column| self.rows.row.get(column));
                if let Some(time) = time.filter(|_| file.modified_ms.is_some()) {
                    String::from_utf8_lossy(time).as_ref().clone_into(&mut self.above.1);
                }
                return Ok(Some(file));
            }
        }
        Ok(None)
    }
}
