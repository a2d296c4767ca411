//! Inventories as one JSON object a line.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};

use calve_core::ListedFile;
use serde_json::{Map, Value};

use super::text::Text;
use super::{Columns, FORMAT, LONGEST_ROW, Problem, Rows, is_remark, listed_file};

pub(super) struct JsonLines {
    reader: BufReader<Text>,
    line: u64,
    /// Spark leaves out a key whose value is null, so only a key that no line has is missing.
    has_times: bool,
}

impl JsonLines {
    pub(super) fn new(text: Text) -> Self {
        Self { reader: BufReader::new(text), line: 0, has_times: false }
    }

    fn file(&mut self, line: &[u8]) -> Result<ListedFile, Problem> {
        let object: Map<_, _> = serde_json::from_slice(line).map_err(|error| {
            let words = error.to_string();
            let cause = words.split(" at line ").next().unwrap_or_default();
            Problem::new(
                format!("is not one whole JSON object: {cause} at column {}", error.column()),
                FORMAT,
            )
        })?;
        let columns = Columns::find(object.keys())?;
        self.has_times |= columns.time.is_some();
        let value = |column: Option<usize>| column.and_then(|column| object.values().nth(column));
        let text = |column| match value(column) {
            None | Some(Value::Null) => Cow::Borrowed(""),
            Some(Value::String(text)) => Cow::Borrowed(text.as_str()),
            Some(other) => Cow::Owned(other.to_string()),
        };
        let path = value(columns.path).and_then(Value::as_str).unwrap_or_default();
        listed_file(path, &text(columns.time), &text(columns.size))
    }
}

impl Rows for JsonLines {
    fn next_file(&mut self) -> Result<Option<ListedFile>, Problem> {
        let mut line = Vec::new();
        while is_remark(line.trim_ascii()) {
            line.clear();
            self.line += 1;
            if self
                .reader
                .by_ref()
                .take(LONGEST_ROW)
                .read_until(b'\n', &mut line)
                .map_err(Problem::unreadable)?
                == 0
            {
                return if self.has_times {
                    Ok(None)
                } else {
                    Err(Problem::new("no line has last_modified", FORMAT))
                };
            }
        }
        self.file(&line).map(Some).map_err(|problem| problem.on_line(self.line))
    }
}
