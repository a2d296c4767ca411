//! Rewriting one group: find its deleted rows, and then copy or encode the others.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow_buffer::BooleanBufferBuilder;
use arrow_select::filter::filter_record_batch;
use calve_core::internal::compact::{ContentFile, NewDataFile, RewriteJob};
use calve_core::{ErrorKind, PortError};
use roaring::RoaringTreemap;

use crate::ahead::{self, Pass};
use crate::deletes::deleted_rows;
use crate::failure::{Result, in_input};
use crate::read::{Projection, Source};
use crate::schema::{Column, LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID};
use crate::table::Table;
use crate::write::{Copied, Copier, Layout, Outputs, Sorter};

/// When files are joined, a row group is copied if it has at least this share of the table's size for one.
/// Smaller ones would stay small, and scan and compress worse.
const LARGE_SHARE: u64 = 8;
/// Enough for the reader to go on while the writer compresses a page of each column.
const AHEAD_BYTES: u64 = 16 << 20;

/// What the reader hands to the writer.
enum Piece {
    /// Live rows to encode.
    Rows(RecordBatch),
    /// Begins a copied row group of this many rows.
    BeginCopy(u64),
    /// Some of its rows in the columns that are not copied, each with its position.
    Beside(Vec<(usize, ArrayRef)>),
    /// Ends it.
    EndCopy(Copied),
}

/// Returns the new files, and how many rows they leave out.
pub(crate) fn run(table: &Table, job: &RewriteJob) -> Result<(Vec<NewDataFile>, u64)> {
    let failed = |message: &str| PortError::new(ErrorKind::Other, &job.group.inputs[0].file.path, message);
    let layout = table.layout.as_ref().map_err(|reason| failed(reason))?;
    let mut outputs = Outputs::new(&table.files, layout, job);
    rewrite(table, layout, job, &mut outputs).inspect_err(|_| outputs.discard())
}

pub(crate) fn check(table: &Table, file: &ContentFile) -> Result<()> {
    let source = Source::new(
        table.files.open_footer(&file.path, file.bytes)?,
        file.records,
        table.mapping.as_deref(),
    )?;
    let projection = Projection { source: &source, constants: &table.constants(file)? };
    table.layout.iter().try_for_each(|layout| projection.check_types(&layout.columns))
}

/// Reports `rows` as done, and fails if the run is over.
pub(crate) fn go_on(job: &RewriteJob, rows: u64) -> Result<()> {
    let stopped =
        || PortError::new(ErrorKind::Other, &job.group.inputs[0].file.path, "its rewrite was stopped");
    (job.progress)(rows).then_some(()).ok_or_else(stopped)
}

fn rewrite(
    table: &Table,
    layout: &Layout,
    job: &RewriteJob,
    outputs: &mut Outputs<'_>,
) -> Result<(Vec<NewDataFile>, u64)> {
    let (inputs, deleted) = (&job.group.inputs, deleted_rows(table, job)?);
    // A single file keeps its order and its row groups.
    let is_single = inputs.len() == 1;
    let order = layout.order.as_ref().filter(|_| !is_single);
    let mut sorter = order.map(|order| Sorter::new(order, job.memory));
    let least_copied = if is_single { 0 } else { layout.row_group_bytes / LARGE_SHARE };
    let copied_sizes = order.is_none().then_some(least_copied..=job.group.split_size);
    let read = |pass: Pass<'_, Piece>| {
        let files = || inputs.iter().map(|input| &*input.file);
        for ((file, deleted), chunks) in files().zip(&deleted).zip(table.files.open_all(files())) {
            let source = Source::new(chunks?, file.records, table.mapping.as_deref())?;
            let projection = Projection { source: &source, constants: &table.constants(file)? };
            Input { file, deleted, projection }.read_all(layout, job, copied_sizes.as_ref(), pass)?;
        }
        Ok(())
    };
    ahead::run((job.memory / 4).clamp(1, AHEAD_BYTES) as u32, read, |piece| match (piece, &mut sorter) {
        (Piece::Rows(batch), Some(sorter)) => sorter.push(&batch),
        (Piece::Rows(batch), None) => outputs.write(&batch),
        (Piece::BeginCopy(rows), _) => outputs.begin_copy(rows),
        (Piece::Beside(arrays), _) => outputs.encode_beside(&arrays),
        (Piece::EndCopy(copied), _) => outputs.end_copy(copied),
    })?;
    sorter
        .into_iter()
        .try_for_each(|it| it.finish(&mut |batch| go_on(job, 0).and_then(|()| outputs.write(batch))))?;

    let mut written = outputs.finish()?;
    let sort_order_id =
        if is_single { inputs[0].file.sort_order_id } else { order.and_then(|order| order.id).or(Some(0)) };
    written.iter_mut().for_each(|file| file.sort_order_id = sort_order_id);
    Ok((written, deleted.iter().map(RoaringTreemap::len).sum()))
}

struct Input<'a> {
    file: &'a ContentFile,
    deleted: &'a RoaringTreemap,
    projection: Projection<'a>,
}

impl Input<'_> {
    /// Passes on every row group. One without a deleted row is copied if it has one of the `copied_sizes`.
    fn read_all(
        &self,
        layout: &Layout,
        job: &RewriteJob,
        copied_sizes: Option<&RangeInclusive<u64>>,
        pass: Pass<'_, Piece>,
    ) -> Result<()> {
        let source = self.projection.source;
        let bytes = |group: usize| source.footer().row_group(group).compressed_size().unsigned_abs();
        let is_worth_copying = |(group, rows): &(usize, Range<u64>)| {
            copied_sizes.is_some_and(|sizes| sizes.contains(&bytes(*group))) && self.deleted_among(rows) == 0
        };
        let copier = match source.row_groups().any(|group| is_worth_copying(&group)) {
            true => Copier::new(layout, source)?,
            false => None,
        };
        for group in source.row_groups() {
            let count = group.1.end - group.1.start;
            if let Some(copier) = copier.as_ref().filter(|_| is_worth_copying(&group)) {
                pass(Piece::BeginCopy(count), 0)?;
                let columns = Vec::from_iter(copier.encoded.iter().map(|at| &layout.columns[*at]));
                if !columns.is_empty() {
                    self.read(&group, &columns, |arrays, _| {
                        let bytes = arrays.iter().map(|array| array.get_array_memory_size()).sum();
                        pass(Piece::Beside(copier.encoded.iter().copied().zip(arrays).collect()), bytes)
                    })?;
                }
                pass(Piece::EndCopy(copier.fetch(group.0)?), bytes(group.0) as usize)?;
            } else {
                self.read_live(layout, job, &group, |batch| {
                    pass(Piece::Rows(batch.clone()), batch.get_array_memory_size())
                })?;
            }
            go_on(job, count)?;
        }
        Ok(())
    }

    fn deleted_among(&self, rows: &Range<u64>) -> u64 {
        self.deleted.rank(rows.end - 1)
            - rows.start.checked_sub(1).map_or(0, |before| self.deleted.rank(before))
    }

    /// Hands `take` each batch of a row group, with explicit row lineage, and the positions of its rows.
    fn read(
        &self,
        (group, rows): &(usize, Range<u64>),
        columns: &[&Column],
        mut take: impl FnMut(Vec<ArrayRef>, Range<u64>) -> Result<()>,
    ) -> Result<()> {
        let mut next = rows.start;
        self.projection.read(*group, columns, |mut arrays, count| {
            let first = next;
            next += count as u64;
            for (column, array) in columns.iter().zip(&mut arrays) {
                self.spell_out_lineage(column, array, first);
            }
            take(arrays, first..next)
        })
    }

    /// A null stands for what the row inherits from its file, and the new file would give it another value.
    fn spell_out_lineage(&self, column: &Column, array: &mut ArrayRef, first: u64) {
        // Rows from before an upgrade to format 3 have no lineage yet, and get it from their new file.
        let Some(first_row_id) = self.file.first_row_id else { return };
        let (start, step) = match column.id {
            ROW_ID => (first_row_id.wrapping_add_unsigned(first), 1),
            LAST_UPDATED_SEQUENCE_NUMBER => (self.file.sequence_number, 0),
            _ => return,
        };
        let values = array.as_primitive::<Int64Type>().iter().zip(0..);
        *array = Arc::new(Int64Array::from_iter_values(
            values.map(|(it, row)| it.unwrap_or(start.wrapping_add(row * step))),
        ));
    }

    /// Hands `take` the rows of a row group that are not deleted.
    fn read_live(
        &self,
        layout: &Layout,
        job: &RewriteJob,
        group: &(usize, Range<u64>),
        mut take: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        if self.deleted_among(&group.1) == group.1.end - group.1.start {
            return Ok(());
        }
        let mut deleted = self.deleted.iter();
        deleted.advance_to(group.1.start);
        let mut deleted = deleted.peekable();
        self.read(group, &Vec::from_iter(&layout.columns), |arrays, rows| {
            let mut batch = RecordBatch::try_new(layout.arrow.clone(), arrays)
                .map_err(|it| in_input(&self.file.path, it))?;
            if deleted.peek().is_some_and(|position| rows.contains(position)) {
                let mut is_live = BooleanBufferBuilder::new(batch.num_rows());
                is_live.append_n(batch.num_rows(), true);
                while let Some(position) = deleted.next_if(|position| rows.contains(position)) {
                    is_live.set_bit((position - rows.start) as usize, false);
                }
                let is_live = BooleanArray::new(is_live.finish(), None);
                batch = filter_record_batch(&batch, &is_live).map_err(|it| in_input(&self.file.path, it))?;
            }
            go_on(job, 0)?;
            if batch.num_rows() == 0 { Ok(()) } else { take(&batch) }
        })
    }
}
