//! The other tables of a namespace.

use calve_catalog::{Catalog, TableName};
use calve_core::{PortError, Siblings, TableMetadata, async_trait};

pub(crate) struct SameNamespace {
    pub(crate) catalog: Catalog,
    pub(crate) table: TableName,
}

#[async_trait]
impl Siblings for SameNamespace {
    async fn names(&self) -> Result<Vec<String>, PortError> {
        let mut names = Vec::from_iter(
            self.catalog.tables(self.table.namespace()).await?.iter().map(TableName::to_string),
        );
        // Some catalogs fold the case of names, so the table may be listed in another.
        let own = self.table.to_string();
        let position = names
            .iter()
            .position(|name| *name == own)
            .or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(&own)));
        position.map(|position| names.remove(position));
        Ok(names)
    }

    async fn load(&self, name: &str) -> Result<TableMetadata, PortError> {
        Ok(self.catalog.open(&TableName::parse(name)?).await?.metadata)
    }
}
