//! The projecting decoder: the few fields of lists and manifests that a collector needs.

pub(crate) mod audit;
pub(crate) mod projection;
pub(crate) mod skip;
#[cfg(test)]
mod tests;

use calve_core::{FileBatch, FileKind, ManifestContent, ManifestFile, ManifestTotals, Manifests, PortError};

use self::projection::{Projection, Row, Shape, Wanted};
use crate::container::Container;
use crate::damage::{Damage, Result};
use crate::schema::{Dialect, SchemaCache, Type};

const ENTRY: &[Wanted] = &[
    Wanted::required(0, &["status"], Shape::Long(0)),
    Wanted::required(2, &["data_file"], Shape::Record(DATA_FILE)),
];

const DATA_FILE: &[Wanted] = &[
    Wanted::optional(134, &["content"], Shape::Long(1)),
    Wanted::optional(104, &["file_size_in_bytes"], Shape::Long(2)),
    Wanted::optional(103, &["record_count"], Shape::Long(3)),
    Wanted::optional(145, &["content_size_in_bytes"], Shape::Long(4)),
    Wanted::required(100, &["file_path"], Shape::Bytes(0)),
];

const LIST_ROW: &[Wanted] = &[
    Wanted::required(500, &["manifest_path"], Shape::Bytes(0)),
    Wanted::optional(519, &["key_metadata"], Shape::Bytes(1)),
    Wanted::optional(501, &["manifest_length"], Shape::Long(0)),
    Wanted::required(502, &["partition_spec_id"], Shape::Long(1)),
    Wanted::optional(517, &["content"], Shape::Long(2)),
    Wanted::optional(504, &["added_files_count", "added_data_files_count"], Shape::Long(3)),
    Wanted::optional(505, &["existing_files_count", "existing_data_files_count"], Shape::Long(4)),
];

/// The files of the ADDED and EXISTING entries of a plain manifest. `path` only names it in errors.
///
/// ```
/// let error = calve_avro::decode_manifest("m0.avro", b"PAR1").unwrap_err();
/// assert_eq!(error.to_string(), "m0.avro: the file is Parquet, not Avro");
/// ```
pub fn decode_manifest(path: &str, bytes: &[u8]) -> std::result::Result<FileBatch, PortError> {
    live_files(bytes).map_err(|damage| damage.in_file(path))
}

/// The rows of a plain manifest list. `path` only names it in errors.
pub fn decode_manifest_list(path: &str, bytes: &[u8]) -> std::result::Result<Manifests, PortError> {
    list_rows(bytes).map_err(|damage| damage.in_file(path))
}

fn live_files(file: &[u8]) -> Result<FileBatch> {
    static PROJECTIONS: Projections = SchemaCache::new();
    let mut files = project_manifest(file, &PROJECTIONS, ENTRY, project_files)?;
    files.set_source_size(file.len() as u64);
    Ok(files)
}

/// For each schema, a projection in Java's dialect if that differs, and one in the standard's.
type Projections = SchemaCache<(Option<Projection>, Projection)>;

fn project_manifest<T>(
    file: &[u8],
    projections: &Projections,
    wanted: &[Wanted],
    project: impl Fn(&Container<'_>, &Projection) -> Result<T>,
) -> Result<T> {
    let container = Container::open(file)?;
    let (java, standard) = &*projections.get(container.schema, || {
        let compile = |ty: &Type| Projection::compile(ty, wanted, "a manifest");
        let ty = Type::parse(container.schema, Dialect::Java)?;
        match ty.has_prefixed_fixed() {
            true => Ok((Some(compile(&ty)?), compile(&*Type::parse(container.schema, Dialect::Standard)?)?)),
            false => Ok((None, compile(&ty)?)),
        }
    })?;
    let projected = java.as_ref().and_then(|java| project(&container, java).ok());
    projected.map_or_else(|| project(&container, standard), Ok)
}

fn project_files(container: &Container<'_>, projection: &Projection) -> Result<FileBatch> {
    let (mut files, mut totals) = (FileBatch::default(), ManifestTotals::default());
    let blocks = container.for_each_record(|cursor| {
        let Row { longs: [status, content, size, records, vector_size], bytes: [path] } =
            projection.read(cursor)?;
        let path = path_text(path, "file_path")?;
        let kind = file_kind(content)?;
        match status {
            Some(0 | 1) => {
                files.push(path, kind, size_or_zero(size));
                totals.added_files += u64::from(status == Some(1));
                totals.files_size = totals.files_size.saturating_add(size_or_zero(vector_size.or(size)));
                let sum = match kind {
                    FileKind::PositionDeletes => &mut totals.position_deletes,
                    FileKind::EqualityDeletes => &mut totals.equality_deletes,
                    _ => &mut totals.records,
                };
                *sum = sum.saturating_add(size_or_zero(records));
            }
            Some(2) => totals.deleted_files += 1,
            _ => return Err(bad_value("status", status)),
        }
        Ok(())
    })?;
    totals.has_last_block = blocks.has_last_block();
    files.set_source_totals(totals);
    Ok(files)
}

pub(crate) fn list_rows(file: &[u8]) -> Result<Manifests> {
    static PROJECTIONS: SchemaCache<Projection> = SchemaCache::new();
    let container = Container::open(file)?;
    let projection = PROJECTIONS.get(container.schema, || {
        Projection::compile(&*Type::parse(container.schema, Dialect::Standard)?, LIST_ROW, "a manifest list")
    })?;
    let mut rows = Vec::new();
    let blocks = container.for_each_record(|cursor| {
        let Row { longs: [length, spec_id, content, added, existing], bytes: [path, key_metadata] } =
            projection.read(cursor)?;
        let mut row = ManifestFile::without_counts(path_text(path, "manifest_path")?);
        row.length = size_or_zero(length);
        row.partition_spec_id = spec_id
            .and_then(|id| id.try_into().ok())
            .ok_or_else(|| bad_value("partition_spec_id", spec_id))?;
        row.content = match content {
            None | Some(0) => ManifestContent::Data,
            Some(1) => ManifestContent::Deletes,
            _ => return Err(bad_value("content", content)),
        };
        let (added, existing) =
            (count(added, "added_files_count")?, count(existing, "existing_files_count")?);
        row.live_files_count = added.zip(existing).map(|(added, existing)| added + existing);
        row.key_metadata = key_metadata.map(Box::from);
        rows.push(row);
        Ok(())
    })?;
    let mut list = Manifests::new(rows, file.len() as u64);
    list.has_last_block = blocks.has_last_block();
    Ok(list)
}

#[inline]
fn file_kind(content: Option<i64>) -> Result<FileKind> {
    match content {
        None | Some(0) => Ok(FileKind::Data),
        Some(1) => Ok(FileKind::PositionDeletes),
        Some(2) => Ok(FileKind::EqualityDeletes),
        _ => Err(bad_value("content", content)),
    }
}

#[inline]
fn path_text<'a>(path: Option<&'a [u8]>, name: &str) -> Result<&'a str> {
    match path.map(str::from_utf8) {
        None => Err(bad_value(name, None)),
        Some(Ok("")) => Err(Damage::new(format_args!("a record has an empty {name}"))),
        Some(Ok(path)) => Ok(path),
        Some(Err(_)) => Err(Damage::new(format_args!("a record has a {name} that is not UTF-8"))),
    }
}

/// Sizes only feed reports, so a writer's placeholder is no reason to stop.
fn size_or_zero(size: Option<i64>) -> u64 {
    size.map_or(0, |size| size.max(0).unsigned_abs())
}

pub(crate) fn count(value: Option<i64>, name: &str) -> Result<Option<u64>> {
    value.map(u64::try_from).transpose().map_err(|_| bad_value(name, value))
}

pub(crate) fn bad_value(name: &str, value: Option<i64>) -> Damage {
    match value {
        Some(value) => {
            Damage::new(format_args!("a record has the {name} {value}, which Iceberg does not allow"))
        }
        None => Damage::new(format_args!("a record has a null {name}")),
    }
}
