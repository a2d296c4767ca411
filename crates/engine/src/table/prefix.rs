//! A prefix of a store, with the catalogs whose tables may use it.

use std::sync::Arc;

use async_trait::async_trait;
use calve_core::fleet::Budget;
use calve_core::warehouse::{Account, PurgeOptions};
use calve_core::{ListedFile, ListedTable, PortError, TableListing, TableMetadata};

use super::{Table, Warehouse};
use crate::services::Services;
use crate::workflows::warehouse::catalogs::Catalog;
use crate::workflows::warehouse::{account, purge};
use crate::{Cancel, Error, PurgePlan};

/// A directory, bucket or prefix, with the catalogs whose tables may have files there. `calve::open_prefix`
/// makes a `Prefix`.
#[derive(Clone)]
pub struct Prefix {
    location: String,
    store: Table,
    catalogs: Vec<Arc<dyn Warehouse + Send>>,
}

impl Prefix {
    /// Makes a prefix at the resolved `location`. `store` supplies the adapters and the settings, and must
    /// have a lister. Its source is only asked for
    /// [metadata files by their paths](calve_core::MetadataSource::load_version).
    pub fn new(location: &str, store: Table, catalogs: Vec<Arc<dyn Warehouse + Send>>) -> Self {
        Self { location: format!("{}/", location.trim_end_matches('/')), store, catalogs }
    }

    /// The adapters and the settings that calve uses for the prefix.
    pub fn store(&self) -> &Table {
        &self.store
    }

    /// Changes the store's settings, such as its observer.
    #[must_use]
    pub fn map_store(self, change: impl FnOnce(Table) -> Table) -> Self {
        Self { store: change(self.store), ..self }
    }

    /// Lists the prefix once, and works out who owns each file. This method changes nothing.
    pub async fn account(&self) -> Result<Account, Error> {
        self.account_with(None::<std::iter::Empty<_>>).await
    }

    /// Like [`account`](Self::account), with an inventory instead of a listing. Rows outside the prefix are ignored.
    pub async fn account_in(
        &self,
        inventory: impl Iterator<Item = Result<ListedFile, PortError>> + Send,
    ) -> Result<Account, Error> {
        self.account_with(Some(inventory)).await
    }

    async fn account_with(
        &self,
        inventory: Option<impl Iterator<Item = Result<ListedFile, PortError>> + Send>,
    ) -> Result<Account, Error> {
        let (services, catalogs) = (self.store.services(), self.catalogs());
        let work = account::account(&services, (&self.location, &catalogs), inventory);
        services.runtime.cancel.or(Box::pin(work)).await
    }

    /// Plans to delete the dropped table whose location this prefix is.
    pub async fn purge(&self, options: &PurgeOptions) -> Result<PurgePlan, Error> {
        let work = purge::plan(self.store.services(), (&self.location, self.catalogs().into()), options);
        self.store.runtime.cancel.or(Box::pin(work)).await
    }

    fn catalogs(&self) -> Vec<Box<dyn Catalog>> {
        let cancel = &self.store.runtime.cancel;
        self.catalogs
            .iter()
            .map(|it| Box::new(Connection(it.clone(), cancel.clone())) as Box<dyn Catalog>)
            .collect()
    }
}

impl std::fmt::Debug for Prefix {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Prefix").field("location", &self.location).finish_non_exhaustive()
    }
}

struct Connection(Arc<dyn Warehouse + Send>, Cancel);

#[async_trait]
impl Catalog for Connection {
    async fn list(&self) -> Result<TableListing, Error> {
        self.0.list_tables().await
    }

    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, Error> {
        self.0.locate_table(table).await
    }

    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, Error> {
        self.0.partition_locations(table).await
    }

    async fn open(&self, name: &str, share: Budget) -> Result<(Services, TableMetadata), Error> {
        let (table, metadata) = self.0.open_table(name, share).await?;
        let table = table.with_concurrency(share.concurrency).with_memory_limit(share.memory_limit);
        Ok((table.with_cancel(self.1.clone()).starting_from(metadata.clone()).services(), metadata))
    }
}
