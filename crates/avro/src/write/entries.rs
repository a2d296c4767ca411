//! A manifest's entries as flat runs of encoded fields.

use std::sync::Arc;

use calve_core::merge::{EntryHeader, EntryStatus};
use calve_core::{ManifestContent, SnapshotId};

use crate::container::Container;
use crate::cursor::Cursor;
use crate::damage::{Damage, Result};
use crate::decode::projection::{Projection, Row, Shape, Wanted};
use crate::decode::skip::Skip;
use crate::decode::{bad_value, count};
use crate::schema::{Dialect, Field, Kind, SchemaCache, Type};

const HEADER: &[Wanted] = &[
    Wanted::required(0, &["status"], Shape::Long(0)),
    Wanted::optional(1, &["snapshot_id"], Shape::Long(1)),
    Wanted::optional(3, &["sequence_number"], Shape::Long(2)),
    Wanted::optional(4, &["file_sequence_number"], Shape::Long(3)),
    Wanted::required(2, &["data_file"], Shape::Record(FILE_HEADER)),
];

const FILE_HEADER: &[Wanted] = &[
    Wanted::optional(142, &["first_row_id"], Shape::Long(4)),
    Wanted::optional(134, &["content"], Shape::Long(5)),
    Wanted::required(103, &["record_count"], Shape::Long(6)),
];

/// Which of an entry's three nested records a field is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Level {
    Entry,
    File,
    Partition,
}

/// A field other than `data_file` and `partition`, which only hold more fields.
pub(super) struct Leaf {
    pub(super) level: Level,
    pub(super) id: i32,
    pub(super) name: String,
    pub(super) ty: Arc<Type>,
}

pub(super) struct EntrySchema {
    /// In the order of their bytes.
    pub(super) leaves: Vec<Leaf>,
    /// All that is encoded, in order.
    parts: Vec<Part>,
    header: Projection,
}

enum Part {
    Leaf(Skip),
    /// The branch of a `data_file` or a `partition` that is declared optional, as DuckDB 1.4 declares all fields.
    /// For each branch, whether the record's fields follow.
    Branch(Vec<bool>),
}

impl EntrySchema {
    pub(super) fn of(json: &[u8], dialect: Dialect) -> Result<Arc<Self>> {
        static SCHEMAS: [SchemaCache<EntrySchema>; 2] = [SchemaCache::new(), SchemaCache::new()];
        SCHEMAS[dialect as usize].get(json, || {
            let ty = Type::parse(json, dialect)?;
            let mut schema = Self {
                leaves: Vec::new(),
                parts: Vec::new(),
                header: Projection::compile(&ty, HEADER, "a manifest")?,
            };
            check_nested(&ty)?;
            schema.flatten(&ty, Level::Entry)?;
            Ok(schema)
        })
    }

    fn flatten(&mut self, record: &Type, level: Level) -> Result<()> {
        let Kind::Record(fields) = &record.non_null().kind else {
            return Err(Damage::unmergeable("its data_file or partition is not a record"));
        };
        if let Kind::Union(branches) = &record.kind {
            let has_fields = branches.iter().map(|branch| branch.kind != Kind::Null || fields.is_empty());
            self.parts.push(Part::Branch(has_fields.collect()));
        }
        for Field { name, id, ty } in fields {
            match (level, id.unwrap_or_default()) {
                (Level::Entry, 2) => self.flatten(ty, Level::File)?,
                (Level::File, 102) => self.flatten(ty, Level::Partition)?,
                (_, id) => {
                    self.leaves.push(Leaf { level, id, name: name.clone(), ty: ty.clone() });
                    self.parts.push(Part::Leaf(Skip::of(ty)));
                }
            }
        }
        Ok(())
    }

    pub(super) fn position(&self, level: Level, id: i32) -> Option<usize> {
        self.leaves.iter().position(|leaf| (leaf.level, leaf.id) == (level, id))
    }

    /// Reads one entry: its header as a table of `format_version` sees it, and the bytes of each leaf.
    pub(super) fn read<'a>(
        &self,
        cursor: &mut Cursor<'a>,
        format_version: u8,
    ) -> Result<(EntryHeader, Vec<&'a [u8]>)> {
        let Row {
            longs: [status, snapshot_id, sequence, file_sequence, first_row_id, content, records],
            bytes: [],
        } = self.header.read(&mut { *cursor })?;
        let status = match status {
            Some(0) => EntryStatus::Existing,
            Some(1) => EntryStatus::Added,
            Some(2) => EntryStatus::Deleted,
            _ => return Err(bad_value("status", status)),
        };
        let content = match content {
            None | Some(0) => ManifestContent::Data,
            Some(1 | 2) => ManifestContent::Deletes,
            _ => return Err(bad_value("content", content)),
        };
        let records = count(records, "record_count")?.ok_or_else(|| bad_value("record_count", None))?;
        let mut header = EntryHeader::new(status, content, records);
        header.snapshot_id = snapshot_id.map(SnapshotId);
        header.sequence_number = if format_version > 1 { sequence } else { Some(0) };
        header.file_sequence_number = if format_version > 1 { file_sequence } else { Some(0) };
        header.first_row_id = first_row_id.filter(|_| format_version > 2);
        Ok((header, self.take_leaves(cursor)?))
    }

    fn take_leaves<'a>(&self, cursor: &mut Cursor<'a>) -> Result<Vec<&'a [u8]>> {
        let mut leaves = Vec::with_capacity(self.leaves.len());
        for part in &self.parts {
            match part {
                Part::Leaf(skip) => leaves.push(skip.take(cursor)?),
                Part::Branch(has_fields) if *cursor.branch(has_fields)? => {}
                Part::Branch(_) => {
                    return Err(Damage::unmergeable("an entry has a null data_file or partition"));
                }
            }
        }
        Ok(leaves)
    }
}

/// The dialect of a manifest. `None` if it has no `fixed` partition value, and so is in both.
pub(super) fn dialect(container: &Container<'_>) -> Result<Option<Dialect>> {
    let schema = EntrySchema::of(container.schema, Dialect::Java)?;
    if !schema.leaves.iter().any(|leaf| leaf.ty.has_prefixed_fixed()) {
        return Ok(None);
    }
    let mut has_value = false;
    let read = container.for_each_record(|cursor| {
        // A null takes only the byte of its branch.
        let mut leaves = schema.leaves.iter().zip(schema.take_leaves(cursor)?);
        has_value |= leaves.any(|(leaf, bytes)| bytes.len() > 1 && leaf.ty.has_prefixed_fixed());
        Ok(())
    });
    Ok(if read.is_ok() { has_value.then_some(Dialect::Java) } else { Some(Dialect::Standard) })
}

/// How to get the leaf's value from an [`EntryHeader`], if a merge sets it and does not copy it.
pub(super) fn header_field(leaf: &Leaf, format_version: u8) -> Option<fn(&EntryHeader) -> Option<i64>> {
    match (leaf.level, leaf.id, format_version) {
        (Level::Entry, 0, _) => Some(|header| Some(header.status as i64)),
        (Level::Entry, 1, _) => Some(|header| header.snapshot_id.map(|id| id.0)),
        (Level::Entry, 3, 2..) => Some(|header| header.sequence_number),
        (Level::Entry, 4, 2..) => Some(|header| header.file_sequence_number),
        (Level::File, 142, 3..) => Some(|header| header.first_row_id),
        _ => None,
    }
}

/// From v2 on, writers must leave out `block_size_in_bytes`, `file_ordinal` and `sort_columns`.
pub(super) fn is_dropped(leaf: &Leaf, format_version: u8) -> bool {
    format_version > 1 && leaf.level == Level::File && (105..=107).contains(&leaf.id)
}

/// What a required field holds when an input lacks it: `content` and `block_size_in_bytes`, as in Java.
pub(super) fn default_value(leaf: &Leaf) -> Option<i64> {
    match (leaf.level, leaf.id) {
        (Level::File, 134) => Some(0),
        (Level::File, 105) => Some(64 << 20),
        _ => None,
    }
}

/// Fields are matched by id, so each needs its own. And decoded items must take bytes, to bound them.
fn check_nested(ty: &Type) -> Result<()> {
    match &ty.kind {
        Kind::Array(item) if Skip::of(item).is_empty() => {
            Err(Damage::unmergeable("it has an array of empty items"))
        }
        Kind::Array(child) | Kind::Map(child) => check_nested(child),
        Kind::Union(branches) => branches.iter().try_for_each(|branch| check_nested(branch)),
        Kind::Record(fields) => fields.iter().enumerate().try_for_each(|(position, field)| {
            if field.id.is_none() || fields[..position].iter().any(|earlier| earlier.id == field.id) {
                return Err(Damage::unmergeable(format_args!(
                    "its field {:?} has no field id of its own",
                    field.name
                )));
            }
            check_nested(&field.ty)
        }),
        _ => Ok(()),
    }
}
