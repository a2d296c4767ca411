//! Copying the compressed column chunks of a row group that has no deleted row.

use parquet::basic::{ColumnOrder, ConvertedType, LogicalType, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
};
use parquet::schema::types::Type as ParquetType;

use super::{Layout, floats};
use crate::failure::{Result, reading};
use crate::read::{Chunks, Source};

/// The copied part of one row group.
pub(crate) struct Copied {
    /// The source, with the chunks at hand.
    pub(super) file: Chunks,
    /// For each primitive column of the output, its chunk if that is copied.
    pub(super) chunks: Vec<Option<ColumnCloseResult>>,
}

/// Which columns of one file can be copied. The others are encoded beside them.
pub(crate) struct Copier<'a> {
    layout: &'a Layout,
    source: &'a Source,
    /// With the page indexes, and all that a chunk's description holds.
    footer: ParquetMetaData,
    /// For each primitive column of the output, its position in the source if it is copied.
    leaves: Vec<Option<usize>>,
    /// The positions of the top-level columns that are not copied.
    pub(crate) encoded: Vec<usize>,
}

impl<'a> Copier<'a> {
    /// `None` if no column can be copied.
    pub(crate) fn new(layout: &'a Layout, source: &'a Source) -> Result<Option<Self>> {
        let stored = source.footer().file_metadata().schema_descr().root_schema().get_fields();
        let (mut leaves, mut encoded) = (Vec::new(), Vec::new());
        for (at, (column, wanted)) in
            layout.columns.iter().zip(layout.parquet.root_schema().get_fields()).enumerate()
        {
            // A null in the columns of row lineage means something else in another file.
            let root = source
                .position(column.id)
                .filter(|root| !column.is_lineage() && is_same(&stored[*root], wanted));
            let own = root.map(|root| source.leaves(&[root])).filter(|own| {
                own.iter()
                    .zip(leaves.len()..)
                    .all(|(leaf, output)| is_copyable(layout, source.footer(), *leaf, output))
            });
            match own {
                Some(own) => leaves.extend(own.into_iter().map(Some)),
                None => {
                    leaves.extend(column.leaves().iter().map(|_| None));
                    encoded.push(at);
                }
            }
        }
        if encoded.len() == layout.columns.len() {
            return Ok(None);
        }
        let reader = ParquetMetaDataReader::new()
            .with_metadata_options(Some(ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false)))
            .with_page_index_policy(PageIndexPolicy::Optional);
        let footer = reading(&source.chunks.path, || reader.parse_and_finish(&source.chunks))?;
        Ok(Some(Self { layout, source, footer, leaves, encoded }))
    }

    pub(crate) fn fetch(&self, group: usize) -> Result<Copied> {
        let file = self.source.fetch(group, &Vec::from_iter(self.leaves.iter().flatten().copied()))?;
        let chunks =
            (0..self.leaves.len()).map(|leaf| reading(&file.path, || self.chunk(&file, group, leaf)));
        let chunks = chunks.collect::<Result<_>>()?;
        Ok(Copied { file, chunks })
    }

    /// The chunk for the output's column `leaf`, under that column's name.
    fn chunk(
        &self,
        file: &Chunks,
        group: usize,
        leaf: usize,
    ) -> std::result::Result<Option<ColumnCloseResult>, ParquetError> {
        let Some(stored) = self.leaves[leaf] else { return Ok(None) };
        let (of_group, pages) = (self.footer.row_group(group), self.footer.page_index_for_row_group(group));
        let chunk = of_group.column(stored);
        let mut renamed = ColumnChunkMetaData::builder(self.layout.parquet.column(leaf))
            .set_compression_codec(chunk.compression_codec())
            .set_encodings_mask(*chunk.encodings_mask())
            .set_total_compressed_size(chunk.compressed_size())
            .set_total_uncompressed_size(chunk.uncompressed_size())
            .set_num_values(chunk.num_values())
            .set_data_page_offset(chunk.data_page_offset())
            .set_dictionary_page_offset(chunk.dictionary_page_offset())
            .set_unencoded_byte_array_data_bytes(chunk.unencoded_byte_array_data_bytes());
        let measured = floats::measure(file, chunk, of_group.num_rows().unsigned_abs() as usize)?;
        if let Some(statistics) = measured.or_else(|| chunk.statistics().cloned()) {
            renamed = renamed.set_statistics(statistics);
        }
        if let Some(encodings) = chunk.page_encoding_stats() {
            renamed = renamed.set_page_encoding_stats(encodings.clone());
        }
        Ok(Some(ColumnCloseResult {
            bytes_written: chunk.compressed_size().unsigned_abs(),
            rows_written: of_group.num_rows().unsigned_abs(),
            metadata: renamed.build()?,
            bloom_filter: None,
            column_index: pages.column_index(stored).cloned(),
            offset_index: pages.offset_index(stored).cloned(),
        }))
    }
}

/// Whether two columns differ in nothing but their names.
fn is_same(stored: &ParquetType, wanted: &ParquetType) -> bool {
    let (a, b) = (stored.get_basic_info(), wanted.get_basic_info());
    let is_alike = a.has_repetition()
        && a.repetition() == b.repetition()
        && (!b.has_id() || (a.has_id() && a.id() == b.id()))
        && stored.is_primitive() == wanted.is_primitive();
    if !is_alike || stored.is_group() {
        let is_tagged_alike = a.converted_type() == b.converted_type() || !b.has_id();
        let pairs = || stored.get_fields().iter().zip(wanted.get_fields());
        return is_alike
            && is_tagged_alike
            && stored.get_fields().len() == wanted.get_fields().len()
            && pairs().all(|(stored, wanted)| is_same(stored, wanted));
    }
    let length = |ty: &ParquetType| match ty {
        ParquetType::PrimitiveType { physical_type: Physical::FIXED_LEN_BYTE_ARRAY, type_length, .. } => {
            *type_length
        }
        _ => 0,
    };
    // Some writers state explicitly that an integer is signed.
    let logical = |ty: &ParquetType| match ty.get_basic_info().logical_type_ref() {
        Some(LogicalType::Integer(integer)) if integer.is_signed => Some(None),
        None if ty.get_basic_info().converted_type() != ConvertedType::NONE => None,
        other => Some(other.cloned()),
    };
    (stored.get_physical_type(), length(stored), logical(stored))
        == (wanted.get_physical_type(), length(wanted), logical(wanted))
}

/// Whether the chunks of the source's column `leaf` are as the table wants those of its column `output`.
fn is_copyable(layout: &Layout, footer: &ParquetMetaData, leaf: usize, output: usize) -> bool {
    let column = layout.parquet.column(output);
    let codec = layout.properties.compression(column.path());
    let is_sound = |chunk: &ColumnChunkMetaData| {
        // The new footer would vouch for bounds that an old writer got wrong.
        let is_trusted =
            chunk.statistics().is_some_and(|it| !it.is_min_max_deprecated() || it.min_bytes_opt().is_none());
        is_trusted
            && std::mem::discriminant(&chunk.compression()) == std::mem::discriminant(&codec)
            && chunk.file_path().is_none()
            && chunk
                .dictionary_page_offset()
                .is_none_or(|offset| (1..chunk.data_page_offset()).contains(&offset))
    };
    // Arrow C++ writes an array's whole dictionary into every chunk, with the values of rows that are elsewhere.
    let is_from_arrow = footer.file_metadata().created_by().is_none_or(|it| it.starts_with("parquet-cpp"));
    let may_hold_other_rows = is_from_arrow
        && column.physical_type() == Physical::BYTE_ARRAY
        && footer.row_groups().iter().any(|group| group.column(leaf).dictionary_page_offset().is_some());
    // The two orders differ only in NaNs and zeros, and the statistics of floats are measured anew.
    let order = footer.file_metadata().column_order(leaf);
    !may_hold_other_rows
        && layout.properties.bloom_filter_properties(column.path()).is_none()
        && matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_) | ColumnOrder::IEEE_754_TOTAL_ORDER)
        && footer
            .row_groups()
            .iter()
            .filter(|group| group.num_rows() > 0)
            .all(|group| is_sound(group.column(leaf)))
}
