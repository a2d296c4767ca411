//! The manifests of the three clouds, brought into one form.

use std::io::Read;
use std::sync::LazyLock;

use calve_core::Location;
use regex_lite::Regex;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::COPY_AGAIN;
use super::row::Cloud;
use crate::inventory::text::Text;
use crate::inventory::time::{self, pattern};
use crate::inventory::{Problem, quoted};

const LONGEST_MANIFEST: u64 = 64 << 20;
/// S3's inventory is eventually consistent, so it may lack what was written shortly before it began.
const S3_LAG_MS: i64 = 24 * 3_600_000;

/// Keys that only one cloud's manifest has, and that come before its list of parts.
static SIGN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""(?:(?<s3>fileSchema)|(?<gcs>report_config)|destinationContainer)"\s*:"#));

pub(in crate::inventory) struct Manifest {
    pub(super) cloud: Cloud,
    /// `None` for Parquet.
    pub(super) csv: Option<CsvLayout>,
    pub(super) parts: Vec<Part>,
    /// How many rows the parts hold, for a manifest that does not have their sizes.
    pub(super) rows: Option<u64>,
    pub(in crate::inventory) complete_until_ms: Option<i64>,
}

pub(super) struct CsvLayout {
    pub(super) separator: u8,
    pub(super) names: Vec<String>,
    pub(super) has_header: bool,
}

#[derive(Deserialize)]
pub(super) struct Part {
    #[serde(alias = "blob")]
    pub(super) key: String,
    pub(super) size: Option<u64>,
}

pub(in crate::inventory) fn is_manifest(head: &[u8]) -> bool {
    head.trim_ascii_start().starts_with(b"{") && SIGN.is_match(&String::from_utf8_lossy(head))
}

impl Manifest {
    pub(in crate::inventory) fn read(text: Text) -> Result<Self, Problem> {
        let mut json = String::new();
        if text.take(LONGEST_MANIFEST).read_to_string(&mut json).map_err(Problem::unreadable)? as u64
            == LONGEST_MANIFEST
        {
            let message =
                format!("has more than the {} MiB that a manifest may have", LONGEST_MANIFEST >> 20);
            return Err(Problem::new(message, "Limit the inventory to the table's prefix."));
        }
        let is = |cloud| SIGN.captures(&json).is_some_and(|sign| sign.name(cloud).is_some());
        let mut manifest = match (is("s3"), is("gcs")) {
            (true, _) => parse::<S3>(&json, "S3 Inventory")?.manifest(),
            (_, true) => parse::<Gcs>(&json, "a Storage Insights inventory report")?.manifest(),
            _ => parse::<Azure>(&json, "an Azure blob inventory")?.manifest(),
        }?;
        // A missing field is reported before any part is downloaded.
        manifest.csv.iter().try_for_each(|csv| manifest.cloud.columns(&csv.names).map(drop))?;
        manifest.parts.retain(|part| part.size != Some(0));
        Ok(manifest)
    }
}

fn parse<T: DeserializeOwned>(json: &str, what: &str) -> Result<T, Problem> {
    serde_json::from_str(json)
        .map_err(|error| Problem::new(format!("is not a whole manifest of {what}: {error}"), COPY_AGAIN))
}

fn is_csv(format: &str) -> Result<bool, Problem> {
    match &*format.to_ascii_lowercase() {
        "csv" => Ok(true),
        "parquet" => Ok(false),
        _ => Err(Problem::new(
            format!("is an inventory in the format {}, which calve does not read", quoted(format)),
            "Set the inventory's output format to CSV or Parquet, and use the next report.",
        )),
    }
}

fn instant(text: Option<&str>) -> Result<Option<i64>, Problem> {
    Ok(text.map(time::parse).transpose()?.flatten())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct S3 {
    /// Milliseconds, in quotes.
    creation_timestamp: Option<serde_json::Value>,
    file_format: String,
    file_schema: String,
    files: Vec<Part>,
}

impl S3 {
    fn manifest(self) -> Result<Manifest, Problem> {
        let names = self.file_schema.split(',').map(|name| name.trim().to_owned()).collect();
        let csv =
            is_csv(&self.file_format)?.then_some(CsvLayout { separator: b',', names, has_header: false });
        let began = self.creation_timestamp.map(|time| time.to_string().replace('"', ""));
        Ok(Manifest {
            cloud: Cloud::S3 { is_encoded: csv.is_some() },
            csv,
            parts: self.files,
            rows: None,
            complete_until_ms: instant(began.as_deref())?.map(|began_ms| began_ms - S3_LAG_MS),
        })
    }
}

#[derive(Deserialize)]
struct Gcs {
    report_config: ReportConfig,
    records_processed: u64,
    snapshot_time: Option<String>,
    shard_count: usize,
    report_shards_file_names: Vec<String>,
}

/// Protocol Buffers' JSON has two names for each key, and leaves out a default value.
#[derive(Deserialize)]
struct ReportConfig {
    #[serde(alias = "csvOptions")]
    csv_options: Option<CsvOptions>,
    #[serde(alias = "objectMetadataReportOptions")]
    object_metadata_report_options: ReportOptions,
}

#[derive(Deserialize)]
struct CsvOptions {
    #[serde(default)]
    delimiter: String,
    #[serde(default, alias = "headerRequired")]
    header_required: bool,
}

#[derive(Deserialize)]
struct ReportOptions {
    #[serde(alias = "metadataFields")]
    metadata_fields: Vec<String>,
}

impl Gcs {
    fn manifest(self) -> Result<Manifest, Problem> {
        let (shards, config) = (self.report_shards_file_names, self.report_config);
        if shards.len() != self.shard_count {
            let message = format!("counts {} shards, and names {}", self.shard_count, shards.len());
            return Err(Problem::new(message, COPY_AGAIN));
        }
        let layout = |options: CsvOptions| {
            let separator = match *options.delimiter.as_bytes() {
                [] => b',',
                [separator] => separator,
                _ => {
                    let message = format!("has the delimiter {}", quoted(&options.delimiter));
                    return Err(Problem::new(message, "Give the report a delimiter of one ASCII character."));
                }
            };
            let names = config.object_metadata_report_options.metadata_fields;
            Ok(CsvLayout { separator, names, has_header: options.header_required })
        };
        Ok(Manifest {
            cloud: Cloud::Gcs,
            csv: config.csv_options.map(layout).transpose()?,
            parts: shards.into_iter().map(|key| Part { key, size: None }).collect(),
            rows: Some(self.records_processed),
            complete_until_ms: instant(self.snapshot_time.as_deref())?,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Azure {
    endpoint: String,
    #[serde(default)]
    files: Vec<Part>,
    inventory_start_time: Option<String>,
    rule_definition: Rule,
    status: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    format: String,
    object_type: String,
    schema_fields: Vec<String>,
}

impl Azure {
    fn manifest(self) -> Result<Manifest, Problem> {
        let Rule { format, object_type, schema_fields: names } = self.rule_definition;
        if !self.status.eq_ignore_ascii_case("succeeded") {
            let message = format!("is an inventory whose status is {}", quoted(&self.status));
            return Err(Problem::new(message, "Name the manifest of a run that has succeeded."));
        }
        if !object_type.eq_ignore_ascii_case("blob") {
            return Err(Problem::new(
                "is an inventory of containers",
                "Use a rule whose object type is blob.",
            ));
        }
        Ok(Manifest {
            cloud: Cloud::Azure {
                host: Location::parse(&self.endpoint).authority.replacen(".blob.", ".dfs.", 1),
            },
            csv: is_csv(&format)?.then_some(CsvLayout { separator: b',', names, has_header: true }),
            parts: self.files,
            rows: None,
            complete_until_ms: instant(self.inventory_start_time.as_deref())?,
        })
    }
}
