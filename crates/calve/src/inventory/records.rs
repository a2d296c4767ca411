//! Chosen columns of a file that a program wrote, as text.

use calve_core::ListedFile;

use super::{Columns, FORMAT, Problem, Rows, listed_file};

/// The chosen values of a row. `None` stands for a column that the file lacks, and a blank for a null.
pub(super) type Record = Vec<Option<String>>;

/// Picks columns by their names, in the order that a [`Record`] will have.
pub(super) type Choose<'a> = &'a dyn Fn(&[String]) -> Result<Vec<Option<usize>>, Problem>;

pub(super) trait Records: Send {
    fn next_record(&mut self) -> Result<Option<Record>, Problem>;

    /// Whether the last record is known to have all of its last value.
    fn is_whole(&self) -> bool {
        true
    }
}

#[cfg(feature = "parquet")]
pub(super) use super::parquet::open as of_parquet;

#[cfg(not(feature = "parquet"))]
pub(super) fn of_parquet(_: std::fs::File, _: Choose<'_>) -> Result<Box<dyn Records>, Problem> {
    Err(Problem::new("is a Parquet file", "Build calve with its `parquet` feature, or give CSV."))
}

/// A Parquet file with whole paths.
pub(super) struct ParquetList {
    records: Box<dyn Records>,
    row: u64,
}

impl ParquetList {
    pub(super) fn new(file: std::fs::File) -> Result<Self, Problem> {
        let records = of_parquet(file, &|names| match Columns::find(names.iter())? {
            Columns { path: None, .. } => Err(Problem::new("has no column file_path", FORMAT)),
            Columns { time: None, .. } => Err(Problem::new("has no column last_modified", FORMAT)),
            Columns { path, time, size } => Ok(vec![path, time, size]),
        })?;
        Ok(Self { records, row: 0 })
    }
}

impl Rows for ParquetList {
    fn next_file(&mut self) -> Result<Option<ListedFile>, Problem> {
        let Some(record) = self.records.next_record()? else { return Ok(None) };
        self.row += 1;
        let value = |index: usize| record[index].as_deref().unwrap_or_default();
        listed_file(value(0), value(1), value(2)).map(Some).map_err(|problem| problem.on_row(self.row))
    }
}
