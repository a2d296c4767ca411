//! What goes into opening a table, and what comes out.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use calve_core::{Committer, MetadataSource, PathMap, PortError, TableMetadata};
use calve_store::Storage;

pub(crate) type Properties = BTreeMap<String, String>;

/// What the user says about reaching tables.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Catalog and storage properties. They beat the environment and `.pyiceberg.yaml`.
    pub properties: BTreeMap<String, String>,
    /// Where recorded paths are found.
    pub path_map: PathMap,
    /// The `catalog_name` to use, where one database holds several SQL catalogs.
    pub catalog_name: Option<String>,
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("properties", &self.properties.keys())
            .field("path_map", &self.path_map)
            .field("catalog_name", &self.catalog_name)
            .finish()
    }
}

/// A table that was found, with the adapters that reach it.
#[derive(Clone)]
#[non_exhaustive]
pub struct OpenedTable {
    /// Loads its current state.
    pub source: Arc<dyn MetadataSource>,
    /// Changes it. A bare metadata file has none, and nor has a read-only catalog.
    pub committer: Option<Arc<dyn Committer>>,
    /// Why neither the table nor its files may be changed, if its catalog says so.
    pub refusal: Option<PortError>,
    /// Reaches its files.
    pub storage: Storage,
    /// The merged catalog and storage properties. They may hold secrets.
    pub properties: BTreeMap<String, String>,
    /// Its state when it was opened.
    pub metadata: TableMetadata,
}

impl OpenedTable {
    pub(crate) fn new(
        table: impl MetadataSource + Committer + 'static,
        storage: Storage,
        properties: Properties,
        metadata: TableMetadata,
    ) -> Self {
        let table = Arc::new(table);
        Self { source: table.clone(), committer: Some(table), refusal: None, storage, properties, metadata }
    }
}

impl fmt::Debug for OpenedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenedTable").field("file", &self.metadata.file()).finish_non_exhaustive()
    }
}
