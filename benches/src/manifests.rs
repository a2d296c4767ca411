//! Format v2 manifests and lists as Java lays them out: full statistics, deflate, 64 KB blocks.

use std::ops::Range;

use apache_avro::types::Value;
use apache_avro::{AvroResult, Codec, Schema, Writer};
use fastrand::Rng;
use serde_json::{Value as Json, json};

/// The columns of the generated table, which is unpartitioned. Even ones are strings, odd ones longs.
pub const COLUMNS: i32 = 20;

/// The path of data file number `file` of the table at `location`.
pub fn data_path(location: &str, file: u64) -> String {
    let mut rng = Rng::with_seed(file);
    let (day, task, id) = (file % 28 + 1, file % 100_000, rng.u128(..));
    format!("{location}/data/event_day=2024-06-{day:02}/{task:05}-{file:09}-{id:032x}-0-00001.parquet")
}

/// A manifest with an ADDED entry for each [`data_path`] in `files`.
pub fn manifest(location: &str, files: Range<u64>) -> AvroResult<Vec<u8>> {
    let column = |id| json!({"id": id, "name": format!("column_{id}"), "required": false, "type": if id % 2 == 0 { "string" } else { "long" }});
    let table =
        json!({"type": "struct", "schema-id": 0, "fields": (1..=COLUMNS).map(column).collect::<Json>()});
    let header = [
        ("schema", &*table.to_string()),
        ("partition-spec", "[]"),
        ("partition-spec-id", "0"),
        ("format-version", "2"),
        ("content", "data"),
    ];
    write(entry_schema(), &header, files.map(|file| entry(location, file)))
}

/// A list of manifests, each given by its path, its size and its number of entries.
pub fn manifest_list<'a>(manifests: impl IntoIterator<Item = (&'a str, i64, i32)>) -> AvroResult<Vec<u8>> {
    let fields = [
        (500, "manifest_path", "string"),
        (501, "manifest_length", "long"),
        (502, "partition_spec_id", "int"),
        (517, "content", "int"),
        (515, "sequence_number", "long"),
        (516, "min_sequence_number", "long"),
        (503, "added_snapshot_id", "long"),
        (504, "added_files_count", "int"),
        (505, "existing_files_count", "int"),
        (506, "deleted_files_count", "int"),
        (512, "added_rows_count", "long"),
        (513, "existing_rows_count", "long"),
        (514, "deleted_rows_count", "long"),
    ];
    let row = |(path, length, entries): (&str, i64, i32)| {
        let (zero, one) = (|| Value::Int(0), || Value::Long(1));
        let head = [path.into(), length.into(), zero(), zero(), one(), one(), one()];
        let counts =
            [entries.into(), zero(), zero(), (i64::from(entries) * ROWS).into(), 0_i64.into(), 0_i64.into()];
        record(fields.iter().map(|field| field.1).zip(head.into_iter().chain(counts)))
    };
    let schema = record_type("manifest_file", fields.map(|(id, name, ty)| field(id, name, json!(ty))));
    write(schema, &[("format-version", "2")], manifests.into_iter().map(row))
}

pub(crate) const ROWS: i64 = 1_000_000;

fn entry(location: &str, file: u64) -> Value {
    let mut rng = Rng::with_seed(!file);
    let mut map = |value: fn(&mut Rng, i32) -> Value| {
        let pair = |id: i32| record([("key", id.into()), ("value", value(&mut rng, id))]);
        Some(Value::Array((1..=COLUMNS).map(pair).collect())).into()
    };
    let bound = |rng: &mut Rng, id| match id % 2 {
        0 => Value::Bytes((0..12).map(|_| rng.lowercase() as u8).collect()),
        _ => Value::Bytes(rng.i64(0..1 << 24).to_le_bytes().into()),
    };
    let null = || Value::from(None::<i64>);
    let data_file = record([
        ("content", 0.into()),
        ("file_path", data_path(location, file).into()),
        ("file_format", "PARQUET".into()),
        ("partition", record([])),
        ("record_count", ROWS.into()),
        ("file_size_in_bytes", Rng::with_seed(file).i64(1 << 20..1 << 29).into()),
        ("column_sizes", map(|rng, _| rng.i64(1 << 10..1 << 24).into())),
        ("value_counts", map(|_, _| ROWS.into())),
        ("null_value_counts", map(|rng, id| rng.i64(0..=i64::from(id % 4 / 3) * 1000).into())),
        ("nan_value_counts", Some(Value::Array(Vec::new())).into()),
        ("lower_bounds", map(bound)),
        ("upper_bounds", map(bound)),
        ("key_metadata", null()),
        ("split_offsets", Some(Value::Array(vec![4_i64.into()])).into()),
        ("equality_ids", null()),
        ("sort_order_id", Some(0).into()),
    ]);
    record([
        ("status", 1.into()),
        ("snapshot_id", Some(1_i64).into()),
        ("sequence_number", null()),
        ("file_sequence_number", null()),
        ("data_file", data_file),
    ])
}

pub(crate) fn entry_schema() -> Json {
    let optional = |id, name, ty: Json| field(id, name, json!(["null", ty]));
    let list =
        |id, name, item| optional(id, name, json!({"type": "array", "items": item, "element-id": id + 1}));
    let map = |id, name, key: i32, value| {
        let pair = [field(key, "key", json!("int")), field(key + 1, "value", json!(value))];
        let items = record_type(&format!("k{key}_v{}", key + 1), pair);
        optional(id, name, json!({"type": "array", "items": items, "logicalType": "map"}))
    };
    let data_file = [
        field(134, "content", json!("int")),
        field(100, "file_path", json!("string")),
        field(101, "file_format", json!("string")),
        field(102, "partition", record_type("r102", [])),
        field(103, "record_count", json!("long")),
        field(104, "file_size_in_bytes", json!("long")),
        map(108, "column_sizes", 117, "long"),
        map(109, "value_counts", 119, "long"),
        map(110, "null_value_counts", 121, "long"),
        map(137, "nan_value_counts", 138, "long"),
        map(125, "lower_bounds", 126, "bytes"),
        map(128, "upper_bounds", 129, "bytes"),
        optional(131, "key_metadata", json!("bytes")),
        list(132, "split_offsets", "long"),
        list(135, "equality_ids", "int"),
        optional(140, "sort_order_id", json!("int")),
    ];
    let entry = [
        field(0, "status", json!("int")),
        optional(1, "snapshot_id", json!("long")),
        optional(3, "sequence_number", json!("long")),
        optional(4, "file_sequence_number", json!("long")),
        field(2, "data_file", record_type("r2", data_file)),
    ];
    record_type("manifest_entry", entry)
}

pub(crate) fn field(id: i32, name: &str, ty: Json) -> Json {
    json!({"name": name, "type": ty, "field-id": id})
}

pub(crate) fn record_type<const N: usize>(name: &str, fields: [Json; N]) -> Json {
    json!({"type": "record", "name": name, "fields": &fields[..]})
}

fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

fn write(schema: Json, header: &[(&str, &str)], records: impl Iterator<Item = Value>) -> AvroResult<Vec<u8>> {
    let schema = Schema::parse(schema)?;
    let codec = Codec::Deflate(Default::default());
    let mut writer =
        Writer::builder().schema(&schema).writer(Vec::new()).codec(codec).block_size(64_000).build()?;
    for (key, value) in header {
        writer.add_user_metadata((*key).to_owned(), value)?;
    }
    for record in records {
        writer.unvalidated_append_value(record)?;
    }
    writer.into_inner()
}
