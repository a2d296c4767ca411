//! Partition values in Avro.

use std::fmt::Write;

use calve_core::merge::{PartitionField, PartitionType, PartitionValue};
use serde_json::{Value, json};

use crate::cursor::Cursor;
use crate::damage::{Damage, Result};
use crate::schema::{Kind, Type};

/// Avro allows only ASCII letters, digits and `_`, and no digit first.
pub(super) fn avro_name(name: &str) -> String {
    let mut avro =
        String::from(if name.starts_with(|first: char| !first.is_ascii_digit()) { "" } else { "_" });
    for letter in name.chars() {
        match letter {
            '_' | '0'..='9' | 'A'..='Z' | 'a'..='z' => avro.push(letter),
            _ => drop(write!(avro, "_x{:X}", u32::from(letter))),
        }
    }
    avro
}

pub(super) fn avro_type(field: &PartitionField) -> Value {
    let name = format!("fixed_{}", field.id.cast_unsigned());
    match field.result_type {
        PartitionType::Boolean => json!("boolean"),
        PartitionType::Int => json!("int"),
        PartitionType::Long => json!("long"),
        PartitionType::Float => json!("float"),
        PartitionType::Double => json!("double"),
        PartitionType::String => json!("string"),
        PartitionType::Binary => json!("bytes"),
        PartitionType::Date => json!({"type": "int", "logicalType": "date"}),
        PartitionType::Time => json!({"type": "long", "logicalType": "time-micros"}),
        PartitionType::Timestamp { zoned, nanos } => {
            let logical_type = if nanos { "timestamp-nanos" } else { "timestamp-micros" };
            json!({"type": "long", "logicalType": logical_type, "adjust-to-utc": zoned})
        }
        PartitionType::Uuid => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        PartitionType::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
        PartitionType::Decimal { precision, scale } => {
            let bits = 10_u128.saturating_pow(precision.into()).ilog2() + 2;
            json!({"type": "fixed", "name": name, "size": bits.div_ceil(8), "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        // No value fits it, so nothing is written.
        _ => json!("null"),
    }
}

/// Whether a value stored as `from` means the same once it is stored as `to`.
pub(super) fn is_promotable(from: &Type, to: &Type) -> bool {
    let (from, to) = (from.non_null(), to.non_null());
    let same_unit = match (from.logical_type(), to.logical_type()) {
        (Some(from), Some(to)) => from.trim_start_matches("local-") == to,
        (Some(from), None) => from == "date",
        // A bare int is no time: it could be a day, from before a promotion to timestamp.
        (None, Some(_)) => from.kind != Kind::Int || to.kind == Kind::Int,
        (None, None) => true,
    };
    match (&from.kind, &to.kind) {
        (Kind::Null, _) => true,
        (Kind::Fixed(_) | Kind::Bytes, _) if to.logical_type() == Some("decimal") => {
            same_unit && from.attributes.get("scale").unwrap_or(&json!(0)) == &to.attributes["scale"]
        }
        (Kind::Int | Kind::Long, Kind::Int | Kind::Long) | (Kind::Float, Kind::Double) => same_unit,
        (from, to) => same_unit && from == to,
    }
}

/// Reads a value of a type that [is promotable](is_promotable).
pub(super) fn read(ty: &Type, cursor: &mut Cursor<'_>) -> Result<PartitionValue> {
    let bytes = match &ty.kind {
        Kind::Null => return Ok(PartitionValue::Null),
        Kind::Union(branches) => return read(cursor.branch(branches)?, cursor),
        Kind::Boolean => return Ok(PartitionValue::Integer((cursor.fixed(1)? != [0]).into())),
        Kind::Int | Kind::Long => return Ok(PartitionValue::Integer(cursor.long()?.into())),
        Kind::Float => return Ok(PartitionValue::Float(f32::from_le_bytes(cursor.array()?).into())),
        Kind::Double => return Ok(PartitionValue::Float(f64::from_le_bytes(cursor.array()?))),
        Kind::Fixed(size) => cursor.fixed(*size)?,
        _ => cursor.bytes()?,
    };
    match ty.logical_type() {
        Some("decimal") => {
            PartitionValue::from_big_endian(bytes).ok_or_else(|| Damage::new("a decimal is out of range"))
        }
        _ => Ok(PartitionValue::Bytes(bytes.into())),
    }
}
