//! Rewrites entries from one input's schema to the output's, field by field id.

use std::sync::Arc;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use calve_core::merge::{EntryHeader, ManifestLayout, PartitionValue};

use super::entries::{EntrySchema, Leaf, Level, default_value, header_field};
use super::file::{encode, put_long};
use super::{partition, schemas};
use crate::cursor::Cursor;
use crate::damage::{Damage, Result};
use crate::schema::{Kind, Type};

pub(super) struct Transcoder {
    pub(super) input: Arc<EntrySchema>,
    /// One for each leaf of the output. Positions are those of the input's leaves.
    steps: Vec<Step>,
    /// The position of each field of the spec, which a void field need not have.
    partition: Vec<Option<usize>>,
}

enum Step {
    Header {
        get: fn(&EntryHeader) -> Option<i64>,
        optional: bool,
    },
    /// A number, or the branch of a null.
    Constant(i64),
    Copy(usize),
    WidenDecimal {
        position: usize,
        size: usize,
    },
    Convert {
        position: usize,
        from: Box<Schema>,
        to: Box<Schema>,
    },
}

impl Transcoder {
    pub(super) fn new(
        input: Arc<EntrySchema>,
        output: &EntrySchema,
        layout: &ManifestLayout,
    ) -> Result<Self> {
        let mismatch = |name: &str| {
            Damage::unmergeable(format_args!(
                "it and partition spec {} differ in the field {name:?}",
                layout.spec_id
            ))
        };
        let is_foreign =
            |leaf: &&Leaf| leaf.level == Level::Partition && output.position(leaf.level, leaf.id).is_none();
        if let Some(leaf) = input.leaves.iter().find(is_foreign) {
            return Err(mismatch(&leaf.name));
        }
        let partition =
            layout.partition_fields.iter().map(|field| match input.position(Level::Partition, field.id) {
                None if !field.is_void => Err(mismatch(&field.name)),
                position => Ok(position),
            });
        let partition = partition.collect::<Result<_>>()?;
        let steps = output
            .leaves
            .iter()
            .map(|leaf| step(&input, leaf, layout.format_version))
            .collect::<Result<_>>()?;
        Ok(Self { input, steps, partition })
    }

    /// The entry's partition tuple, in the order of the spec.
    pub(super) fn partition(&self, leaves: &[&[u8]]) -> Result<Vec<PartitionValue>> {
        self.partition
            .iter()
            .map(|position| position.map_or(Ok(PartitionValue::Null), |at| self.value(leaves, at)))
            .collect()
    }

    fn value(&self, leaves: &[&[u8]], position: usize) -> Result<PartitionValue> {
        partition::read(&self.input.leaves[position].ty, &mut Cursor(leaves[position]))
    }

    pub(super) fn write(&self, header: &EntryHeader, leaves: &[&[u8]], out: &mut Vec<u8>) -> Result<()> {
        for step in &self.steps {
            match step {
                Step::Header { get, optional } => {
                    let value = get(header);
                    if *optional {
                        put_long(value.is_some().into(), out);
                    }
                    value.into_iter().for_each(|value| put_long(value, out));
                }
                Step::Constant(value) => put_long(*value, out),
                Step::Copy(position) => out.extend_from_slice(leaves[*position]),
                Step::WidenDecimal { position, size } => match self.value(leaves, *position)? {
                    PartitionValue::Integer(unscaled) => {
                        put_long(1, out);
                        out.extend_from_slice(&unscaled.to_be_bytes()[16_usize.saturating_sub(*size)..]);
                    }
                    _ => put_long(0, out),
                },
                Step::Convert { position, from, to } => {
                    let reader = GenericDatumReader::builder(from).build();
                    let value =
                        reader.and_then(|reader| reader.read_value(&mut &*leaves[*position])?.resolve(to));
                    // The cause is left out, since it would quote the value, which may be a key.
                    let name = &self.input.leaves[*position].name;
                    let unfit = |_| {
                        Damage::unmergeable(format_args!("a value of {name:?} does not fit the field's type"))
                    };
                    encode(to, &value.map_err(unfit)?, out)?;
                }
            }
        }
        Ok(())
    }
}

fn step(input: &EntrySchema, leaf: &Leaf, format_version: u8) -> Result<Step> {
    let null_branch = match &leaf.ty.kind {
        Kind::Union(branches) => branches.iter().position(|branch| branch.kind == Kind::Null),
        _ => None,
    };
    if let Some(get) = header_field(leaf, format_version) {
        return Ok(Step::Header { get, optional: null_branch.is_some() });
    }
    let Some(position) = input.position(leaf.level, leaf.id) else {
        let constant = null_branch.map(|branch| branch as i64).or(default_value(leaf));
        let missing = || Damage::unmergeable(format_args!("it lacks the field {:?}", leaf.name));
        return constant.map(Step::Constant).ok_or_else(missing);
    };
    let (from, to) = (&*input.leaves[position].ty, &*leaf.ty);
    let is_partition = leaf.level == Level::Partition;
    if is_partition && !partition::is_promotable(from, to) {
        let name = &leaf.name;
        return Err(Damage::unmergeable(format_args!(
            "its partition field {name:?} has a type that cannot become the spec's"
        )));
    }
    let encoding =
        |ty| Schema::parse(schemas::to_json(ty, &mut 0, false)).map(Box::new).map_err(Damage::unmergeable);
    Ok(match (&to.non_null().kind, to.non_null().logical_type()) {
        _ if reads_as(from, to) => Step::Copy(position),
        (&Kind::Fixed(size), Some("decimal")) if is_partition => Step::WidenDecimal { position, size },
        _ => Step::Convert { position, from: encoding(from)?, to: encoding(to)? },
    })
}

/// Whether the bytes of every value of `from` are also the bytes of that value as `to`.
fn reads_as(from: &Type, to: &Type) -> bool {
    match (&from.kind, &to.kind) {
        (Kind::Int, Kind::Long) => true,
        (Kind::Enum, Kind::Enum) => from.attributes.get("symbols") == to.attributes.get("symbols"),
        (Kind::Array(from), Kind::Array(to)) | (Kind::Map(from), Kind::Map(to)) => reads_as(from, to),
        (Kind::Union(from), Kind::Union(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(a, b)| reads_as(a, b))
        }
        (Kind::Record(from), Kind::Record(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(a, b)| a.id == b.id && reads_as(&a.ty, &b.ty))
        }
        (from, to) => from == to,
    }
}
