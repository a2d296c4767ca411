//! A part in CSV. A program wrote it, so every value counts exactly as it stands.

use super::COPY_AGAIN;
use super::manifest::CsvLayout;
use crate::inventory::Problem;
use crate::inventory::csv_rows::CsvRows;
use crate::inventory::records::{Choose, Record, Records};
use crate::inventory::text::Text;

pub(super) fn open(text: Text, layout: &CsvLayout, choose: Choose<'_>) -> Result<Box<dyn Records>, Problem> {
    let mut rows = CsvRows::new(layout.separator, text);
    let has_row = rows.advance()?;
    let first = Vec::from_iter(rows.row.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()));
    // A header need not follow the manifest's order, but it has the same names.
    let is_header =
        has_row && layout.names.iter().all(|name| first.iter().any(|cell| cell.eq_ignore_ascii_case(name)));
    let names = if is_header || has_row && layout.has_header { &first } else { &layout.names };
    let is_ahead = has_row && !is_header && !layout.has_header;
    Ok(Box::new(CsvPart { chosen: choose(names)?, width: names.len(), rows, is_ahead }))
}

struct CsvPart {
    rows: CsvRows,
    chosen: Vec<Option<usize>>,
    width: usize,
    /// Whether the next row has been read already.
    is_ahead: bool,
}

impl Records for CsvPart {
    fn next_record(&mut self) -> Result<Option<Record>, Problem> {
        if !std::mem::take(&mut self.is_ahead) && !self.rows.advance()? {
            return Ok(None);
        }
        let row = &self.rows.row;
        if self.rows.ends_inside_quotes() {
            return Err(Problem::new("ends inside a quoted value", COPY_AGAIN));
        }
        if row.len() != self.width {
            let message = format!("has a row of {} values, and {} columns", row.len(), self.width);
            return Err(Problem::new(message, COPY_AGAIN));
        }
        let text = |column: usize| str::from_utf8(&row[column]).map(str::to_owned);
        let record: Result<_, _> = self.chosen.iter().map(|column| column.map(text).transpose()).collect();
        record.map(Some).map_err(|_| Problem::new("is not UTF-8", COPY_AGAIN))
    }

    fn is_whole(&self) -> bool {
        !self.rows.is_open()
    }
}
