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
    Ok(listing)
}

/// The properties that the user has given a catalog, without any that its server sends.
pub fn own_properties(
    name_or_uri: Option<&str>,
    settings: &Settings,
) -> Result<BTreeMap<String, String>, PortError> {
    Ok(CatalogConfig::resolve(name_or_uri, settings, &Environment::of_process())?.properties)
}

/// The current metadata of a table, even of one that [`Catalog::open`] would refuse to maintain.
pub async fn read(catalog: &Catalog, table: &TableName) -> Result<TableMetadata, PortError> {
    catalog.0.read(table).await
}

/// Metadata that shows where a listed table has its files, at the lowest cost. It may leave snapshots out.
pub async fn locate(catalog: &Catalog, table: &ListedTable) -> Result<TableMetadata, PortError> {
    catalog.0.locate(table).await
}

/// Parses the content of the metadata file `file`, which may be compressed.
pub fn decode_metadata(file: &str, stored: &[u8]) -> Result<TableMetadata, PortError> {
    crate::files::parse(file, inflate(file, stored, MAX_METADATA_BYTES)?.as_deref().unwrap_or(stored))
}
