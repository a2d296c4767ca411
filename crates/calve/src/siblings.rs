//! The other tables of a catalog.

use calve_catalog::TableName;
use calve_core::{ListedTable, PortError, SiblingPorts, Siblings, TableListing, TableMetadata, async_trait};

use crate::Catalog;

pub(crate) struct OtherTables {
    pub(crate) catalog: Catalog,
    pub(crate) table: TableName,
}

#[async_trait]
impl Siblings for OtherTables {
    async fn names(&self) -> Result<Vec<String>, PortError> {
        Ok(self.list().await?.tables.into_iter().map(|table| table.name).collect())
    }

    async fn list(&self) -> Result<TableListing, PortError> {
        let mut listing = calve_catalog::internal::listing(
            &self.catalog.catalog,
            std::slice::from_ref(self.table.namespace()),
        )
        .await?;
        // Some catalogs fold the case of names, so the table may be listed in another.
        let own = self.table.to_string();
        let names = || listing.tables.iter().map(|table| &table.name);
        let position = names()
            .position(|name| *name == own)
            .or_else(|| names().position(|name| name.eq_ignore_ascii_case(&own)));
        position.map(|position| listing.tables.remove(position));
        Ok(listing)
    }

    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, PortError> {
        calve_catalog::internal::locate(&self.catalog.catalog, table).await
    }

    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, PortError> {
        calve_catalog::internal::partition_locations(&self.catalog.catalog, table).await
    }

    async fn load(&self, name: &str) -> Result<TableMetadata, PortError> {
        calve_catalog::internal::read(&self.catalog.catalog, &TableName::parse(name)?).await
    }

    async fn ports(&self, name: &str) -> Result<SiblingPorts, PortError> {
        let mut ports = SiblingPorts::default();
        match self.catalog.catalog.open(&TableName::parse(name)?).await {
            Ok(opened) => {
                ports.reader = crate::open::reader(&opened).ok();
                ports.journal = Some(calve_catalog::internal::table_journal(
                    &opened.metadata,
                    &opened.storage,
                    &self.catalog.options.paths,
                ));
            }
            Err(error) if error.is_retryable() => return Err(error),
            // This table's own credentials may be enough to read the other's manifests.
            Err(_) => {}
        }
        Ok(ports)
    }
}
