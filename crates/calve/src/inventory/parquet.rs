//! Reads chosen columns of a Parquet file, holding one page of each at a time.

use std::fmt::Display;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::records::{Choose, Record, Records};
use super::{LONGEST_ROW, Problem};

/// Small, because a dictionary can repeat its longest value in every row.
const BATCH_ROWS: usize = 32;

pub(super) fn open(file: File, choose: Choose<'_>) -> Result<Box<dyn Records>, Problem> {
    let file = guarded(|| SerializedFileReader::new(file))?;
    let columns = file.metadata().file_metadata().schema_descr().columns().iter().enumerate();
    let (leaves, names): (Vec<_>, Vec<_>) = columns
        .filter(|(_, column)| column.path().parts().len() == 1 && column.max_rep_level() == 0)
        .map(|(leaf, column)| (leaf, column.name().to_owned()))
        .unzip();
    let chosen = choose(&names)?.into_iter().map(|index| Some(leaves[index?])).collect();
    Ok(Box::new(Parquet {
        file,
        chosen,
        next_group: 0,
        rows_left: 0,
        readers: Vec::new(),
        batch: Vec::new(),
    }))
}

struct Parquet {
    file: SerializedFileReader<File>,
    chosen: Vec<Option<usize>>,
    next_group: usize,
    /// In the row group that `readers` are in, after `batch`.
    rows_left: usize,
    readers: Vec<Option<ColumnReader>>,
    /// Last row first.
    batch: Vec<Record>,
}

impl Records for Parquet {
    fn next_record(&mut self) -> Result<Option<Record>, Problem> {
        if self.batch.is_empty() {
            guarded(|| self.read_batch())?;
        }
        Ok(self.batch.pop())
    }
}

impl Parquet {
    fn read_batch(&mut self) -> Result<(), ParquetError> {
        while self.rows_left == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(());
            }
            let group = self.file.get_row_group(self.next_group)?;
            let readers =
                self.chosen.iter().map(|leaf| leaf.map(|it| group.get_column_reader(it)).transpose());
            self.readers = readers.collect::<Result<_, _>>()?;
            self.rows_left = group.metadata().num_rows().try_into()?;
            self.next_group += 1;
        }
        let rows = self.rows_left.min(BATCH_ROWS);
        self.rows_left -= rows;
        self.batch = vec![vec![None; self.readers.len()]; rows];
        for (column, reader) in self.readers.iter_mut().enumerate() {
            let Some(reader) = reader else { continue };
            for (record, value) in self.batch.iter_mut().rev().zip(texts(reader, rows)?) {
                record[column] = Some(value);
            }
        }
        Ok(())
    }
}

/// A timestamp becomes its count since 1970, whose size tells its unit.
fn texts(reader: &mut ColumnReader, rows: usize) -> Result<Vec<String>, ParquetError> {
    fn shown(value: &impl Display) -> Result<String, ParquetError> {
        Ok(value.to_string())
    }
    match reader {
        ColumnReader::BoolColumnReader(reader) => read(reader, rows, shown),
        ColumnReader::Int32ColumnReader(reader) => read(reader, rows, shown),
        ColumnReader::Int64ColumnReader(reader) => read(reader, rows, shown),
        ColumnReader::Int96ColumnReader(reader) => read(reader, rows, |time| shown(&time.to_millis())),
        ColumnReader::FloatColumnReader(reader) => read(reader, rows, shown),
        ColumnReader::DoubleColumnReader(reader) => read(reader, rows, shown),
        ColumnReader::ByteArrayColumnReader(reader) => read(reader, rows, |bytes| match bytes.len() as u64 {
            ..=LONGEST_ROW => bytes.as_utf8().map(str::to_owned),
            _ => Err(ParquetError::General(format!("a value has more than {} MiB", LONGEST_ROW >> 20))),
        }),
        ColumnReader::FixedLenByteArrayColumnReader(_) => {
            Err(ParquetError::General("a column is neither text, a whole number nor a timestamp".into()))
        }
    }
}

fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    text: impl Fn(&T::T) -> Result<String, ParquetError>,
) -> Result<Vec<String>, ParquetError> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    let (found, ..) = reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    let short = || ParquetError::General("a column has fewer values than its row group has rows".into());
    if found != rows {
        return Err(short());
    }
    let mut values = values.iter();
    // A required column has no levels.
    let is_null = |row: usize| levels.get(row) == Some(&0);
    (0..rows)
        .map(|row| if is_null(row) { Ok(String::new()) } else { text(values.next().ok_or_else(short)?) })
        .collect()
}

/// The decoder panics on some kinds of damage.
fn guarded<T>(read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Problem> {
    let hint = "Check that the file is complete, and compressed with Snappy, gzip, zstd or not at all.";
    let problem = |cause: &dyn Display| Problem::new(format!("cannot be read as Parquet: {cause}"), hint);
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(ParquetError::General(message))) => Err(problem(&message)),
        Ok(Err(error)) => Err(problem(&error)),
        Err(_) => Err(problem(&"it is damaged")),
    }
}
