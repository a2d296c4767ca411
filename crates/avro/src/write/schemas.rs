//! The Avro schemas that calve writes: the specification's, in Java's layout.

use calve_core::merge::ManifestLayout;
use serde_json::{Value, json};

use super::entries::{EntrySchema, Level, is_dropped};
use super::partition;
use crate::schema::{Kind, Type};

/// The schema of a merged manifest: that of the format version, and every other field of any input.
pub(super) fn manifest(layout: &ManifestLayout, inputs: &[&EntrySchema]) -> Value {
    let version = layout.format_version;
    let mut partition = Vec::new();
    for field in &layout.partition_fields {
        let name = unused_name(&partition, partition::avro_name(&field.name));
        let mut json = optional(field.id, &name, partition::avro_type(field));
        if name != field.name {
            json["iceberg-field-name"] = field.name.as_str().into();
        }
        partition.push(json);
    }
    let data_file = [
        (version > 1, required(134, "content", "int")),
        (true, required(100, "file_path", "string")),
        (true, required(101, "file_format", "string")),
        (true, required(102, "partition", record("r102", partition))),
        (true, required(103, "record_count", "long")),
        (true, required(104, "file_size_in_bytes", "long")),
        (version == 1, required(105, "block_size_in_bytes", "long")),
        (true, map(108, "column_sizes", 117, "long")),
        (true, map(109, "value_counts", 119, "long")),
        (true, map(110, "null_value_counts", 121, "long")),
        (true, map(137, "nan_value_counts", 138, "long")),
        (true, map(125, "lower_bounds", 126, "bytes")),
        (true, map(128, "upper_bounds", 129, "bytes")),
        (true, optional(131, "key_metadata", "bytes")),
        (true, list(132, "split_offsets", 133, "long")),
        (version > 1, list(135, "equality_ids", 136, "int")),
        (true, optional(140, "sort_order_id", "int")),
        (version > 2, optional(142, "first_row_id", "long")),
        (version > 1, optional(143, "referenced_data_file", "string")),
        (version > 2, optional(144, "content_offset", "long")),
        (version > 2, optional(145, "content_size_in_bytes", "long")),
    ];
    let mut names = 0;
    let mut with_others = |mut fields: Vec<Value>, level| {
        for leaf in inputs.iter().flat_map(|input| &input.leaves).filter(|leaf| leaf.level == level) {
            if !is_dropped(leaf, version) && fields.iter().all(|field| field["field-id"] != leaf.id) {
                // Optional, since other inputs may lack it.
                let name = unused_name(&fields, leaf.name.clone());
                let mut field = optional(leaf.id, &name, to_json(leaf.ty.non_null(), &mut names, true));
                if field["type"][1].is_array() || field["type"][1] == "null" {
                    field = required(leaf.id, &name, field["type"][1].take());
                }
                fields.push(field);
            }
        }
        fields
    };
    let data_file = with_others(present(data_file), Level::File);
    let entry = [
        (true, required(0, "status", "int")),
        (version == 1, required(1, "snapshot_id", "long")),
        (version > 1, optional(1, "snapshot_id", "long")),
        (version > 1, optional(3, "sequence_number", "long")),
        (version > 1, optional(4, "file_sequence_number", "long")),
        (true, required(2, "data_file", record("r2", data_file))),
    ];
    record("manifest_entry", with_others(present(entry), Level::Entry))
}

pub(super) fn manifest_list(version: u8) -> Value {
    let count = |id, name, ty: &str| {
        (true, if version == 1 { optional(id, name, ty) } else { required(id, name, ty) })
    };
    let summary = vec![
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let fields = [
        (true, required(500, "manifest_path", "string")),
        (true, required(501, "manifest_length", "long")),
        (true, required(502, "partition_spec_id", "int")),
        (version > 1, required(517, "content", "int")),
        (version > 1, required(515, "sequence_number", "long")),
        (version > 1, required(516, "min_sequence_number", "long")),
        (true, required(503, "added_snapshot_id", "long")),
        count(504, "added_files_count", "int"),
        count(505, "existing_files_count", "int"),
        count(506, "deleted_files_count", "int"),
        count(512, "added_rows_count", "long"),
        count(513, "existing_rows_count", "long"),
        count(514, "deleted_rows_count", "long"),
        (true, list(507, "partitions", 508, record("r508", summary))),
        (true, optional(519, "key_metadata", "bytes")),
        (version > 2, optional(520, "first_row_id", "long")),
    ];
    record("manifest_file", present(fields))
}

/// `names` numbers the named types. Without `annotated`, only what decides the encoding is kept.
pub(super) fn to_json(ty: &Type, names: &mut usize, annotated: bool) -> Value {
    *names += 1;
    let name = format!("t{names}");
    let mut child = |ty: &Type| to_json(ty, names, annotated);
    let mut json = match &ty.kind {
        Kind::Null => return json!("null"),
        Kind::Union(branches) => return branches.iter().map(|branch| child(branch)).collect(),
        Kind::Boolean => json!({"type": "boolean"}),
        Kind::Int => json!({"type": "int"}),
        Kind::Long => json!({"type": "long"}),
        Kind::Float => json!({"type": "float"}),
        Kind::Double => json!({"type": "double"}),
        Kind::Bytes => json!({"type": "bytes"}),
        Kind::String => json!({"type": "string"}),
        Kind::Fixed(size) | Kind::PrefixedFixed(size) => json!({"type": "fixed", "name": name, "size": size}),
        Kind::Enum => json!({"type": "enum", "name": name, "symbols": ty.attributes.get("symbols")}),
        Kind::Array(item) => json!({"type": "array", "items": child(item)}),
        Kind::Map(value) => json!({"type": "map", "values": child(value)}),
        Kind::Record(fields) => {
            let fields = fields
                .iter()
                .map(|field| json!({"name": field.name, "type": child(&field.ty), "field-id": field.id}));
            record(&name, fields.collect())
        }
    };
    for (key, value) in ty.attributes.iter().filter(|_| annotated) {
        json[key] = value.clone();
    }
    // Some readers know a primitive only by its bare name.
    if json.as_object().is_some_and(|object| object.len() == 1) { json["type"].take() } else { json }
}

fn unused_name(fields: &[Value], mut name: String) -> String {
    while fields.iter().any(|field| field["name"] == name) {
        name.push('_');
    }
    name
}

fn present<const N: usize>(fields: [(bool, Value); N]) -> Vec<Value> {
    fields.into_iter().filter_map(|(is_present, field)| is_present.then_some(field)).collect()
}

fn record(name: &str, fields: Vec<Value>) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

fn required(id: i32, name: &str, ty: impl Into<Value>) -> Value {
    json!({"name": name, "type": ty.into(), "field-id": id})
}

fn optional(id: i32, name: &str, ty: impl Into<Value>) -> Value {
    json!({"name": name, "type": ["null", ty.into()], "default": null, "field-id": id})
}

fn list(id: i32, name: &str, element_id: i32, items: impl Into<Value>) -> Value {
    optional(id, name, json!({"type": "array", "items": items.into(), "element-id": element_id}))
}

fn map(id: i32, name: &str, key_id: i32, value: &str) -> Value {
    let pair = vec![required(key_id, "key", "int"), required(key_id + 1, "value", value)];
    let items = record(&format!("k{key_id}_v{}", key_id + 1), pair);
    optional(id, name, json!({"type": "array", "items": items, "logicalType": "map"}))
}
