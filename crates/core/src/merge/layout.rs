//! What a table's metadata says about how to write its manifests.

use serde_json::{Value, json};

use super::{PartitionType, refused};
use crate::{ErrorKind, PortError, Properties, TableMetadata};

/// How manifests and lists are compressed, with the level if the table sets one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// `uncompressed`.
    None,
    /// `gzip`, which Avro calls `deflate`.
    Deflate(Option<u8>),
    /// `zstd`.
    Zstandard(Option<u8>),
    /// `snappy`.
    Snappy,
}

impl Compression {
    pub(super) fn of(properties: &Properties) -> Result<Self, PortError> {
        const CODEC: &str = "write.manifest.compression-codec";
        const LEVEL: &str = "write.manifest.compression-level";
        let level = |most: u8| {
            let level =
                properties.get(LEVEL).map(|level| level.trim().parse().ok().filter(|level| *level <= most));
            level
                .map(|level| level.ok_or_else(|| properties.bad_value(LEVEL, &format!("from 0 to {most}"))))
                .transpose()
        };
        match properties.get(CODEC).unwrap_or("gzip").trim().to_ascii_lowercase().as_str() {
            "gzip" => level(9).map(Self::Deflate),
            "zstd" => level(22).map(Self::Zstandard),
            "snappy" => Ok(Self::Snappy),
            "uncompressed" => Ok(Self::None),
            _ => Err(properties.bad_value(CODEC, "gzip, zstd, snappy or uncompressed")),
        }
    }
}

/// One field of a partition spec.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionField {
    /// `field-id`.
    pub id: i32,
    /// `name`.
    pub name: String,
    /// The type of its values.
    pub result_type: PartitionType,
    /// Whether its transform is `void`, so that every value is null.
    pub is_void: bool,
    /// `transform`, in small letters.
    pub transform: String,
    /// `source-id`.
    pub source_id: i32,
}

/// How a table writes the manifests of one partition spec today.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ManifestLayout {
    /// The table's `format-version`.
    pub format_version: u8,
    /// The spec's id.
    pub spec_id: i32,
    /// The spec's fields, in order.
    pub partition_fields: Vec<PartitionField>,
    /// The same as JSON, for the header's `partition-spec`.
    pub spec_json: String,
    /// For the header's `schema`: the current schema, or the newest that still has the spec's columns.
    pub schema_json: String,
    /// That schema's id.
    pub schema_id: i64,
    /// The table's codec.
    pub compression: Compression,
    /// Whether the table is encrypted, so that its manifests must be too.
    pub encrypted: bool,
}

impl ManifestLayout {
    /// An id that the user gave is bad usage, unlike one that a manifest names.
    pub(super) fn check_known(metadata: &TableMetadata, spec_id: i32) -> Result<(), PortError> {
        spec_fields(metadata, spec_id)?.map(drop).ok_or_else(|| {
            PortError::new(
                ErrorKind::Config,
                format!("partition spec {spec_id}"),
                "the table has no such spec",
            )
            .with_hint("A preview without a spec id shows those in use.")
        })
    }

    /// Refuses an encrypted table, and a spec whose types cannot be worked out.
    pub fn new(metadata: &TableMetadata, spec_id: i32) -> Result<Self, PortError> {
        check_plain(metadata)?;
        Self::of_any_table(metadata, spec_id)
    }

    pub(super) fn of_any_table(metadata: &TableMetadata, spec_id: i32) -> Result<Self, PortError> {
        let refuse = |problem: &str| {
            refused(metadata.file(), format_args!("partition spec {spec_id} {problem}"))
                .with_hint("Merge the manifests of another spec, by its id.")
        };
        let mut spec = spec_fields(metadata, spec_id)?.ok_or_else(|| refuse("is not in the table"))?;
        let schemas = schemas(metadata)?;
        let schema =
            schema_for(&schemas, &spec).ok_or_else(|| refuse("has source columns that no schema holds"))?;
        let mut partition_fields = Vec::new();
        // Format v1 has implied ids.
        for (implied_id, field) in (1000..).zip(&mut spec) {
            let transform = field["transform"].as_str().unwrap_or_default().to_ascii_lowercase();
            let result_type = match transform.split('[').next().unwrap_or_default() {
                "identity" | "truncate" | "void" => {
                    source_type(schema, field).and_then(Value::as_str).and_then(PartitionType::parse)
                }
                "bucket" | "year" | "month" | "hour" => Some(PartitionType::Int),
                "day" => Some(PartitionType::Date),
                _ => None,
            };
            let id = field.get("field-id").map_or(Some(implied_id), |id| id.as_i64()?.try_into().ok());
            let (Some(id), Some(name), Some(result_type)) = (id, field["name"].as_str(), result_type) else {
                return Err(refuse(&format!("has a field of an unknown transform or type: {field}")));
            };
            partition_fields.push(PartitionField {
                id,
                name: name.into(),
                result_type,
                is_void: transform == "void",
                source_id: source_id(field).and_then(|id| id.try_into().ok()).unwrap_or_default(),
                transform,
            });
            field["field-id"] = json!(id);
        }
        Ok(Self {
            format_version: metadata.format_version(),
            spec_id,
            partition_fields,
            spec_json: Value::Array(spec).to_string(),
            schema_id: schema["schema-id"].as_i64().unwrap_or(0),
            schema_json: schema.to_string(),
            compression: Compression::of(metadata.properties())?,
            encrypted: check_plain(metadata).is_err(),
        })
    }
}

pub(crate) fn check_plain(metadata: &TableMetadata) -> Result<(), PortError> {
    match metadata.properties().get("encryption.key-id") {
        Some(_) => Err(encrypted(metadata.file())),
        None => Ok(()),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the table is encrypted, and a plain manifest would expose the keys of its files")]
struct Encrypted;

pub(super) fn encrypted(subject: &str) -> PortError {
    refused(subject, Encrypted)
        .with_source(Encrypted)
        .with_hint("Do it with the engine that writes the table.")
}

/// Whether `error` refuses to write a manifest because its table is encrypted.
pub fn is_due_to_encryption(error: &PortError) -> bool {
    std::error::Error::source(error).is_some_and(|source| source.is::<Encrypted>())
}

/// The ids of the schemas from which the manifests of these specs take their partition types.
pub(crate) fn schemas_of_specs(
    metadata: &TableMetadata,
    spec_ids: impl Iterator<Item = i32>,
) -> Result<Vec<i64>, PortError> {
    let (schemas, mut ids) = (schemas(metadata)?, Vec::new());
    for spec_id in spec_ids {
        let schema = spec_fields(metadata, spec_id)?.and_then(|spec| schema_for(&schemas, &spec));
        ids.extend(schema.and_then(|schema| schema["schema-id"].as_i64()));
    }
    Ok(ids)
}

fn schema_for<'a>(schemas: &'a [Value], spec: &[Value]) -> Option<&'a Value> {
    schemas.iter().find(|schema| spec.iter().all(|field| source_type(schema, field).is_some()))
}

fn spec_fields(metadata: &TableMetadata, spec_id: i32) -> Result<Option<Vec<Value>>, PortError> {
    match metadata.field::<Vec<Value>>("partition-specs")? {
        Some(specs) => Ok(specs
            .iter()
            .find(|spec| spec["spec-id"] == spec_id)
            .and_then(|spec| spec["fields"].as_array().cloned())),
        None => Ok(metadata.field("partition-spec")?.filter(|_| spec_id == 0)),
    }
}

/// The current schema, then the others from the newest.
fn schemas(metadata: &TableMetadata) -> Result<Vec<Value>, PortError> {
    let Some(mut schemas) = metadata.field::<Vec<Value>>("schemas")? else {
        return Ok(metadata.field("schema")?.into_iter().collect());
    };
    let current = metadata.field::<i64>("current-schema-id")?;
    schemas.sort_by_key(|schema| {
        let id = schema["schema-id"].as_i64();
        std::cmp::Reverse((id == current, id))
    });
    Ok(schemas)
}

pub(crate) fn current_schema(metadata: &TableMetadata) -> Result<Option<Value>, PortError> {
    Ok(schemas(metadata)?.into_iter().next())
}

fn source_id(partition_field: &Value) -> Option<i64> {
    partition_field["source-id"].as_i64().or(partition_field["source-ids"][0].as_i64())
}

/// A source column may be nested in structs, but not in lists or maps.
fn source_type<'a>(parent: &'a Value, partition_field: &Value) -> Option<&'a Value> {
    let id = source_id(partition_field)?;
    parent["fields"].as_array()?.iter().find_map(|column| match column["id"] == id {
        true => Some(&column["type"]),
        false => source_type(&column["type"], partition_field),
    })
}
