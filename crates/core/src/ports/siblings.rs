use std::sync::Arc;

use async_trait::async_trait;

use crate::{ErrorKind, Journal, ManifestReader, PortError, TableMetadata};

/// A table as its catalog lists it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ListedTable {
    /// The table's full name.
    pub name: String,
    /// The table's current metadata file, if the listing gives it.
    pub metadata_file: Option<String>,
    /// The table's location and then all of its data and metadata paths. Empty unless the listing gives them
    /// all.
    pub locations: Vec<String>,
    /// Whether this is one of the [other entries](TableListing::others) and has Hive partitions, each with a
    /// location of its own. calve then calls [`Siblings::partition_locations`].
    pub is_partitioned: bool,
}

impl ListedTable {
    /// A table of which only the name is known.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// The tables of a catalog, as far as they could be listed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableListing {
    /// The tables.
    pub tables: Vec<ListedTable>,
    /// What could not be listed, as a pattern such as `db.*`, and why.
    pub failures: Vec<(String, PortError)>,
    /// The namespaces that were listed and then not found, as patterns such as `db.*`. They may have just
    /// been dropped.
    pub missing_namespaces: Vec<(String, PortError)>,
    /// Other entries of the listing that have files: tables of other formats, and tables of other catalogs.
    pub others: Vec<ListedTable>,
}

impl TableListing {
    /// A complete listing that has only names.
    pub fn of_names(names: Vec<String>) -> Self {
        Self { tables: names.into_iter().map(ListedTable::new).collect(), ..Self::default() }
    }
}

/// The other tables in a table's catalog.
///
/// Before calve deletes a file, it checks that none of these tables needs the file.
#[async_trait]
pub trait Siblings: Send + Sync {
    /// The names of the other tables, without the name of the table being cleaned up.
    async fn names(&self) -> Result<Vec<String>, PortError>;

    /// Loads the current metadata of another table, with all of its snapshots.
    async fn load(&self, name: &str) -> Result<TableMetadata, PortError>;

    /// Like [`names`](Self::names), with whatever else the catalog's listing holds.
    async fn list(&self) -> Result<TableListing, PortError> {
        self.names().await.map(TableListing::of_names)
    }

    /// Metadata that shows where a table has its files. It may leave snapshots out.
    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, PortError> {
        self.load(&table.name).await
    }

    /// The locations of all partitions of an entry that [is partitioned](ListedTable::is_partitioned).
    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, PortError> {
        Err(PortError::new(ErrorKind::Other, &table.name, "this catalog cannot list partitions"))
    }

    /// The adapters for another table that may share files with the table being cleaned up.
    async fn ports(&self, name: &str) -> Result<SiblingPorts, PortError> {
        let _ = name;
        Ok(SiblingPorts::default())
    }
}

/// The adapters that calve needs to find all files of another table.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct SiblingPorts {
    /// A reader for the other table's manifests, if they need their own credentials or keys.
    pub reader: Option<Arc<dyn ManifestReader>>,
    /// The other table's journal, which shows the snapshots that are in a grace period.
    pub journal: Option<Arc<dyn Journal>>,
}
