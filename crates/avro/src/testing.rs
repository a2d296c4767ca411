//! Test inputs: random Avro types and values, and files that `apache-avro` writes.

use apache_avro::types::Value;
use apache_avro::{Codec, Schema, Writer};
use proptest::collection::{hash_map, vec};
use proptest::prelude::*;
use serde_json::{Value as Json, json};

/// Any Avro type.
#[derive(Debug, Clone)]
pub(crate) enum AnyType {
    Primitive(&'static str),
    Fixed(usize),
    Enum,
    Array(Box<AnyType>),
    Map(Box<AnyType>),
    Optional { null_first: bool, ty: Box<AnyType> },
    Record(Vec<AnyType>),
}

impl AnyType {
    pub(crate) fn strategy() -> impl Strategy<Value = Self> {
        let names = &["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
        let pairs =
            |value| Self::Array(Self::Record(vec![Self::Primitive("int"), Self::Primitive(value)]).into());
        let leaf = prop_oneof![
            6 => proptest::sample::select(names).prop_map(Self::Primitive),
            1 => (1..20_usize).prop_map(Self::Fixed),
            1 => Just(Self::Enum),
            2 => Just(pairs("long")),
            2 => Just(pairs("bytes")),
        ];
        leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                inner.clone().prop_map(|ty| Self::Array(ty.into())),
                inner.clone().prop_map(|ty| Self::Map(ty.into())),
                (any::<bool>(), inner.clone()).prop_map(|(null_first, ty)| match ty {
                    Self::Optional { .. } | Self::Primitive("null") => ty,
                    _ => Self::Optional { null_first, ty: ty.into() },
                }),
                vec(inner, 0..4).prop_map(Self::Record),
            ]
        })
    }

    /// `name` must be unique in the schema.
    pub(crate) fn json(&self, name: &str) -> Json {
        match self {
            Self::Primitive(primitive) => json!(primitive),
            Self::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
            Self::Enum => json!({"type": "enum", "name": name, "symbols": ["A", "B"]}),
            Self::Array(item) => json!({"type": "array", "items": item.json(name)}),
            Self::Map(value) => json!({"type": "map", "values": value.json(name)}),
            Self::Optional { null_first: true, ty } => json!(["null", ty.json(name)]),
            Self::Optional { ty, .. } => json!([ty.json(name), "null"]),
            Self::Record(fields) => {
                let numbered = |(n, ty): (usize, &Self)| {
                    field(n as i32, &format!("f{n}"), ty.json(&format!("{name}_{n}")))
                };
                record(name, fields.iter().enumerate().map(numbered).collect())
            }
        }
    }

    pub(crate) fn values(&self) -> BoxedStrategy<Value> {
        // Of every width, since the fast paths depend on it.
        let long = (any::<i64>(), 0..64).prop_map(|(value, shift)| value >> shift);
        match self {
            Self::Primitive("boolean") => any::<bool>().prop_map(Value::Boolean).boxed(),
            Self::Primitive("int") => long.prop_map(|value| Value::Int(value as i32)).boxed(),
            Self::Primitive("long") => long.prop_map(Value::Long).boxed(),
            Self::Primitive("float") => any::<f32>().prop_map(Value::Float).boxed(),
            Self::Primitive("double") => any::<f64>().prop_map(Value::Double).boxed(),
            Self::Primitive("bytes") => vec(any::<u8>(), 0..80).prop_map(Value::Bytes).boxed(),
            Self::Primitive("string") => "[a-zé]{0,5}".prop_map(Value::String).boxed(),
            Self::Primitive(_) => Just(Value::Null).boxed(),
            &Self::Fixed(size) => {
                vec(any::<u8>(), size).prop_map(move |bytes| Value::Fixed(size, bytes)).boxed()
            }
            Self::Enum => Just(Value::Enum(1, "B".into())).boxed(),
            Self::Array(item) => vec(item.values(), 0..6).prop_map(Value::Array).boxed(),
            Self::Map(value) => hash_map("[a-z]", value.values(), 0..3).prop_map(Value::Map).boxed(),
            &Self::Optional { null_first, ref ty } => proptest::option::of(ty.values())
                .prop_map(move |value| {
                    Value::Union(
                        u32::from(value.is_some() == null_first),
                        value.unwrap_or(Value::Null).into(),
                    )
                })
                .boxed(),
            Self::Record(fields) => {
                let named = |values: Vec<Value>| (0..).map(|n| format!("f{n}")).zip(values).collect();
                let values: Vec<_> = fields.iter().map(Self::values).collect();
                values.prop_map(move |values| Value::Record(named(values))).boxed()
            }
        }
    }
}

pub(crate) fn codecs() -> [Codec; 5] {
    [
        Codec::Null,
        Codec::Deflate(Default::default()),
        Codec::Snappy,
        Codec::Zstandard(Default::default()),
        Codec::Bzip2(apache_avro::Bzip2Settings::new(1)),
    ]
}

pub(crate) fn field(id: i32, name: &str, ty: Json) -> Json {
    json!({"name": name, "type": ty, "field-id": id})
}

pub(crate) fn record(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

pub(crate) fn values<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// Records are matched to the schema by field name, and a block ends after `per_block` of them.
pub(crate) fn write(schema: &Json, records: &[Value], codec: Codec, per_block: usize) -> Vec<u8> {
    let schema = Schema::parse(schema.clone()).unwrap();
    let mut writer = Writer::with_codec(&schema, Vec::new(), codec).unwrap();
    for block in records.chunks(per_block) {
        writer.extend_from_slice(block).unwrap();
    }
    writer.into_inner().unwrap()
}

/// A manifest with one ADDED entry for each path.
pub(crate) fn manifest(paths: &[&str], codec: Codec) -> Vec<u8> {
    let data_file = record("r2", vec![field(100, "file_path", json!("string"))]);
    let schema = record("entry", vec![field(0, "status", json!("int")), field(2, "data_file", data_file)]);
    let entry =
        |path: &&str| values([("status", 1.into()), ("data_file", values([("file_path", (*path).into())]))]);
    write(&schema, &paths.iter().map(entry).collect::<Vec<_>>(), codec, usize::MAX)
}

/// Avro's encoding of a number, for files that no writer would make.
pub(crate) fn long(value: i64) -> Vec<u8> {
    let writer = apache_avro::writer::datum::GenericDatumWriter::builder(&Schema::Long).build().unwrap();
    writer.write_value_to_vec(value).unwrap()
}

pub(crate) fn bytes(value: &[u8]) -> Vec<u8> {
    [&long(value.len() as i64), value].concat()
}

/// A file of one block, which is taken as it is.
pub(crate) fn container(schema: &Json, codec: &str, count: i64, block: &[u8]) -> Vec<u8> {
    let schema = schema.to_string();
    let metadata = ["avro.schema", &schema, "avro.codec", codec].map(|text| bytes(text.as_bytes())).concat();
    [&b"Obj\x01"[..], &long(2), &metadata, &[0], &[7; 16], &long(count), &bytes(block), &[7; 16]].concat()
}
