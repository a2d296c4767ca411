//! What only calve's own crates use. It may change in any release.

use std::collections::BTreeMap;

use calve_core::{ListedTable, PortError, TableListing, TableMetadata};

use crate::codec::{MAX_METADATA_BYTES, inflate};
use crate::config::{CatalogConfig, Environment};
pub use crate::journal::{table_journal, unmoved_source};
use crate::{Catalog, Namespace, Settings, TableName};

/// The Iceberg tables of all namespaces that can be listed. `known` ones are tried even if their parents cannot be.
pub async fn listing(catalog: &Catalog, known: &[Namespace]) -> Result<TableListing, PortError> {
    let mut listing = catalog.0.listing(known).await?;
    listing
        .tables
        .sort_by_cached_key(|table| (TableName::parse(&table.name).ok(), table.metadata_file.clone()));
    listing.tables.dedup();
    listing.others.sort_by(|a, b| a.name.cmp(&b.name));
    listing.missing_namespaces.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(listing)
}

/// The properties that the user has given a catalog, without any that its server sends.
pub fn own_properties(
    name_or_uri: Option<&str>,
    settings: &Settings,
) -> Result<BTreeMap<String, String>, PortError> {
    Ok(CatalogConfig::resolve(name_or_uri, settings, &Environment::of_process())?.properties)
}

/// The name of this catalog, or of the default one, if the user's configuration has it.
pub fn configured_name(name_or_uri: Option<&str>) -> Option<String> {
    let config = CatalogConfig::resolve(name_or_uri, &Settings::default(), &Environment::of_process());
    config.ok()?.name.map(|name| name.to_lowercase())
}

/// The current metadata of a table, even of one that [`Catalog::open`] would refuse to maintain.
pub async fn read(catalog: &Catalog, table: &TableName) -> Result<TableMetadata, PortError> {
    catalog.0.read(table).await
}

/// Metadata that shows where a listed table has its files, at the lowest cost. It may leave snapshots out.
pub async fn locate(catalog: &Catalog, table: &ListedTable) -> Result<TableMetadata, PortError> {
    catalog.0.locate(table).await
}

/// The locations of all Hive partitions of a listed entry.
pub async fn partition_locations(catalog: &Catalog, table: &ListedTable) -> Result<Vec<String>, PortError> {
    catalog.0.partition_locations(&TableName::parse(&table.name)?).await
}

/// Parses the content of the metadata file `file`, which may be compressed.
pub fn decode_metadata(file: &str, stored: &[u8]) -> Result<TableMetadata, PortError> {
    crate::files::parse(file, inflate(file, stored, MAX_METADATA_BYTES)?.as_deref().unwrap_or(stored))
}

/// The address of a group of metrics in a Prometheus Pushgateway.
pub struct Pushgateway(#[cfg(any(feature = "glue", feature = "hive", feature = "rest"))] reqwest::Url);

#[cfg(any(feature = "glue", feature = "hive", feature = "rest"))]
impl Pushgateway {
    /// Without a job in `url`, the job is `calve`.
    pub fn new(url: &str) -> Result<Self, PortError> {
        let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
        let mut url = crate::http::url("the Pushgateway", &url)?;
        if !url.path().contains("/metrics/job") {
            url.set_path(&format!("{}/metrics/job/calve", url.path().trim_end_matches('/')));
        }
        Ok(Self(url))
    }

    /// Replaces the group's metrics.
    pub async fn push(self, metrics: Vec<u8>) -> Result<(), PortError> {
        use crate::http;

        let (subject, client) = (http::shown(&self.0), http::client(&BTreeMap::new())?);
        let request =
            client.post(self.0).header("content-type", "text/plain; version=0.0.4").body(metrics).build();
        let mut request = request.map_err(|error| PortError::invalid(&subject, error.without_url()))?;
        // A POST would leave the metrics of tables that are gone.
        *request.method_mut() = reqwest::Method::PUT;
        let reply = http::send(&client, request).await.map_err(|failure| failure.error)?;
        let words = || {
            format!("it answered {}: {}", reply.status, reply.quote(&String::from_utf8_lossy(&reply.body)))
        };
        if reply.status.is_success() { Ok(()) } else { Err(PortError::invalid(subject, words())) }
    }
}

#[cfg(not(any(feature = "glue", feature = "hive", feature = "rest")))]
impl Pushgateway {
    /// Fails, since this build has no HTTP client.
    pub fn new(_: &str) -> Result<Self, PortError> {
        Err(crate::config::Kind::Rest.not_built())
    }

    /// Fails for the same reason.
    pub async fn push(self, _: Vec<u8>) -> Result<(), PortError> {
        Self::new("").map(drop)
    }
}
