//! A hash of what an entry says, whatever schema it is stored in.
//!
//! It walks the values by itself, and so checks the transcoder. Field order, nullability, absent against
//! null, and the width of numbers do not count; field ids and values do.

use calve_core::merge::PartitionValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::entries::{EntrySchema, default_value, header_field, is_dropped};
use crate::cursor::Cursor;
use crate::damage::Result;
use crate::schema::{Kind, Type};

/// Covers every field that a merge copies.
pub(super) fn of_entry(schema: &EntrySchema, leaves: &[&[u8]], format_version: u8) -> Result<u64> {
    let mut sum = 0_u64;
    for (leaf, bytes) in schema.leaves.iter().zip(leaves) {
        if header_field(leaf, format_version).is_none() && !is_dropped(leaf, format_version) {
            let value = of_value(&leaf.ty, &mut Cursor(bytes))?;
            if let Some(value) = value.filter(|value| default_value(leaf) != Some(value.cast_signed())) {
                sum = sum.wrapping_add(chain(chain(leaf.level as u64, leaf.id as u64), value));
            }
        }
    }
    Ok(sum)
}

/// `None` for null. A number stands for itself.
fn of_value(ty: &Type, cursor: &mut Cursor<'_>) -> Result<Option<u64>> {
    let of_bytes = |bytes: &[u8]| match (ty.logical_type() == Some("decimal"))
        .then(|| PartitionValue::from_big_endian(bytes))
    {
        Some(Some(PartitionValue::Integer(unscaled))) => xxh3_64_with_seed(&unscaled.to_le_bytes(), 1),
        _ => xxh3_64_with_seed(bytes, 0),
    };
    Ok(Some(match &ty.kind {
        Kind::Null => return Ok(None),
        Kind::Union(branches) => return of_value(cursor.branch(branches)?, cursor),
        Kind::Int | Kind::Long | Kind::Enum => cursor.long()?.cast_unsigned(),
        Kind::Boolean => u8::from_le_bytes(cursor.array()?).into(),
        Kind::Float => f64::from(f32::from_le_bytes(cursor.array()?)).to_bits(),
        Kind::Double => u64::from_le_bytes(cursor.array()?),
        Kind::Bytes | Kind::String | Kind::PrefixedFixed(_) => of_bytes(cursor.bytes()?),
        Kind::Fixed(size) => of_bytes(cursor.fixed(*size)?),
        Kind::Record(fields) => {
            let mut sum = 0_u64;
            for field in fields {
                let value = of_value(&field.ty, cursor)?;
                sum = sum
                    .wrapping_add(value.map_or(0, |value| chain(field.id.unwrap_or_default() as u64, value)));
            }
            sum
        }
        Kind::Array(item) | Kind::Map(item) => {
            let mut hash = 1_u64;
            while let count @ 1.. = cursor.block_count(false)? {
                for _ in 0..count {
                    let key = if let Kind::Map(_) = ty.kind { Some(of_bytes(cursor.bytes()?)) } else { None };
                    let value = of_value(item, cursor)?.map_or(0, |value| chain(0, value));
                    // A map has no order.
                    hash = key.map_or_else(|| chain(hash, value), |key| hash.wrapping_add(chain(key, value)));
                }
            }
            hash
        }
    }))
}

fn chain(first: u64, second: u64) -> u64 {
    xxh3_64_with_seed(&(u128::from(first) << 64 | u128::from(second)).to_le_bytes(), 0)
}
