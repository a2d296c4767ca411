//! Field ids for a manifest that has none, as ClickHouse 25.8 writes them.

use std::borrow::Cow;

use calve_core::merge::ManifestLayout;
use serde_json::Value;

use super::schemas;

const PARTITION: i32 = 102;

/// A schema without any ids gets those of the specification's fields of the same names.
pub(super) fn with_field_ids<'a>(schema: &'a [u8], layout: &ManifestLayout) -> Cow<'a, [u8]> {
    let has_ids = schema.windows(b"field-id".len()).any(|text| text == b"field-id");
    let parsed = if has_ids { None } else { serde_json::from_slice::<Value>(schema).ok() };
    let Some(mut json) = parsed else { return schema.into() };
    // The manifest may be older than the table's format version, and no version has all fields.
    for format_version in [1, 3] {
        let mut layout = layout.clone();
        layout.format_version = format_version;
        copy_ids(&schemas::manifest(&layout, &[]), &mut json, false);
    }
    json.to_string().into_bytes().into()
}

fn copy_ids(known: &Value, ty: &mut Value, is_partition: bool) {
    let known = known.as_array().and_then(|branches| branches.last()).unwrap_or(known);
    if let Some(branches) = ty.as_array_mut() {
        return branches.iter_mut().for_each(|branch| copy_ids(known, branch, is_partition));
    }
    if let Some(items) = ty.get_mut("items") {
        return copy_ids(&known["items"], items, false);
    }
    let fields = ty.get_mut("fields").and_then(Value::as_array_mut);
    let (Some(fields), Some(known)) = (fields, known["fields"].as_array()) else { return };
    // Writers name partition fields in their own ways, but keep the order of the partition spec.
    let by_position = is_partition && fields.len() == known.len();
    for (position, field) in fields.iter_mut().enumerate().filter(|(_, field)| field.is_object()) {
        let named = || known.iter().find(|it| it["name"] == field["name"]);
        if let Some(known) = if by_position { known.get(position) } else { named() } {
            field["field-id"] = known["field-id"].clone();
            copy_ids(&known["type"], &mut field["type"], known["field-id"] == PARTITION);
        }
    }
}
