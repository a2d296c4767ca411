//! The Hive Metastore, from version 2.3 on.

mod client;
mod commit;
mod gssapi;
mod lock;
mod parameters;
mod settings;
mod socket;
mod table;
mod thrift;

use std::sync::Arc;

use calve_core::{CommitOutcome, ListedTable, PortError, TableMetadata, async_trait};
use calve_store::Storage;

use self::client::Client;
use self::commit::Swap;
use self::parameters::Updates;
use self::table::Table;
use crate::catalog::Backend;
use crate::config::CatalogConfig;
use crate::errors::{no_such_namespace, refused};
use crate::files::MetadataFiles;
use crate::other_entries::has_files;
use crate::pointer::{self, Move, Pointer, PointerTable};
use crate::{Namespace, OpenedTable, Settings, TableName};

pub(crate) struct HiveCatalog {
    client: Arc<Client>,
    files: MetadataFiles,
}

impl HiveCatalog {
    pub(crate) fn connect(catalog: &CatalogConfig, settings: &Settings) -> Result<Self, PortError> {
        let storage = Storage::new(catalog.properties.clone())?;
        let own = settings::Settings::new(catalog.uri()?, &catalog.properties)?;
        Ok(Self {
            client: Arc::new(Client::new(Arc::new(own), calve_store::internal::retries(&storage))?),
            files: MetadataFiles::new(storage, &settings.path_map),
        })
    }

    fn pointer(&self, table: &TableName) -> Result<HivePointer, PortError> {
        let database = table.namespace().database("a metastore")?.to_owned();
        Ok(HivePointer { client: self.client.clone(), database, name: table.name().to_owned() })
    }
}

#[async_trait]
impl Backend for HiveCatalog {
    async fn open(&self, table: &TableName) -> Result<OpenedTable, PortError> {
        PointerTable::open(self.pointer(table)?, &self.files, &self.client.settings.properties).await
    }

    async fn read(&self, table: &TableName) -> Result<TableMetadata, PortError> {
        pointer::read_at(&self.files, &self.pointer(table)?.get().await?.0).await
    }

    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, PortError> {
        pointer::locate(self, &self.files, table).await
    }

    async fn namespaces(&self) -> Result<Vec<Namespace>, PortError> {
        Ok(self.client.databases().await?.into_iter().map(|name| Namespace::new([name])).collect())
    }

    async fn tables(&self, namespace: &Namespace) -> Result<Vec<ListedTable>, PortError> {
        self.entries(namespace).await.map(|[tables, _]| tables)
    }

    async fn entries(&self, namespace: &Namespace) -> Result<[Vec<ListedTable>; 2], PortError> {
        let listed = self.client.tables(namespace.database("a metastore")?).await?;
        let (mut tables, mut others) = (Vec::new(), Vec::new());
        for table in listed.ok_or_else(|| no_such_namespace(namespace, &self.client.settings.name))? {
            match table {
                Ok(table) => tables.push(table),
                Err(other) => others.extend(has_files(&other).then_some(other)),
            }
        }
        Ok([tables, others])
    }

    async fn partition_locations(&self, table: &TableName) -> Result<Vec<String>, PortError> {
        self.client.partition_locations((table.namespace().database("a metastore")?, table.name())).await
    }
}

struct HivePointer {
    client: Arc<Client>,
    database: String,
    name: String,
}

#[async_trait]
impl Pointer for HivePointer {
    type Entry = Table;

    async fn get(&self) -> Result<(String, Table), PortError> {
        let table = self.client.table((&self.database, &self.name)).await?;
        Ok((table.pointer()?.to_owned(), table))
    }

    async fn swap(&self, table: Table, change: Move<'_>) -> Result<CommitOutcome, PortError> {
        let Move { from, to, base, commit } = change;
        // Java hashes its own serialisation of the metadata, and loads no version that has another hash.
        if table.parameter("metadata_hash").is_some() {
            return Err(refused(
                table.name(),
                "the metastore holds a hash of this encrypted table's metadata, which calve cannot renew",
                "Expire and rewrite this table with Spark. calve can still remove its orphans.",
            ));
        }
        let metadata = TableMetadata::parse(to, &base.apply(commit)?)?;
        let updates = Updates::new(&metadata, [from, to], self.client.settings.max_parameter_chars)?;
        Swap { client: self.client.apart()?, table, from: from.to_owned(), updates }.run().await
    }
}
