//! Maintaining the tables of a catalog.

use std::sync::OnceLock;

use async_trait::async_trait;
use calve_core::fleet::{Budget, Policy, TablePattern};
use calve_core::{ErrorKind, ListedTable, PortError, TableListing, TableMetadata};
use calve_retry::Retries;

use super::{Table, with_retries};
use crate::services::Services;
use crate::workflows::maintain::{Share, Tables, run};
use crate::{Error, MaintainOptions, MaintenanceReport};

/// A catalog, as [`maintain`] needs it.
#[async_trait]
pub trait Warehouse: Sync {
    /// The names of all of its tables.
    async fn table_names(&self) -> Result<Vec<String>, Error>;

    /// Opens the named table, and also returns the metadata that was loaded. An adapter that makes parallel
    /// requests by itself must stay within `share`.
    async fn open_table(&self, name: &str, share: Budget) -> Result<(Table, TableMetadata), Error>;

    /// Like [`table_names`](Self::table_names), with whatever else the catalog's listing holds.
    async fn list_tables(&self) -> Result<TableListing, Error> {
        self.table_names().await.map(TableListing::of_names)
    }

    /// Like [`list_tables`](Self::list_tables). Where the catalog forbids a listing, the run's `patterns` show in
    /// which namespaces to look all the same.
    async fn list_tables_for(&self, patterns: &[TablePattern]) -> Result<TableListing, Error> {
        let _ = patterns;
        self.list_tables().await
    }

    /// Metadata that shows where a table has its files. It may leave snapshots out.
    async fn locate_table(&self, table: &ListedTable) -> Result<TableMetadata, Error> {
        Ok(self.open_table(&table.name, Budget::new(1, Table::DEFAULT_MEMORY_LIMIT)).await?.1)
    }

    /// The locations of all partitions of an entry that [is partitioned](ListedTable::is_partitioned).
    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, Error> {
        Err(PortError::new(ErrorKind::Other, &table.name, "this catalog cannot list partitions").into())
    }
}

/// Maintains the matching tables of a catalog. `policy` says for each table whether to compact data files,
/// expire snapshots, merge manifests and remove orphans.
///
/// `Err` means that no table was changed. If one table fails, its report has the error and the other tables
/// are still maintained.
#[doc = example!(
    "struct OneTable(Table);",
    "",
    "#[async_trait]",
    "impl Warehouse for OneTable {",
    "    async fn table_names(&self) -> Result<Vec<String>, Error> {",
    r#"        Ok(vec!["db.orders".into()])"#,
    "    }",
    "    async fn open_table(&self, _: &str, _: fleet::Budget) -> Result<(Table, TableMetadata), Error> {",
    "        Ok((self.0.clone(), self.0.metadata().await?))",
    "    }",
    "}",
    "",
    r#"let options = MaintainOptions::new(vec![fleet::TablePattern::parse("db.*")?]);"#,
    "let report = maintain(&OneTable(table), &|_: &str| fleet::Rules::default(), &options).await?;",
    "assert_eq!(report.tables[0].snapshots_expired, 1);",
)]
pub async fn maintain(
    warehouse: &dyn Warehouse,
    policy: &dyn Policy,
    options: &MaintainOptions,
) -> Result<MaintenanceReport, Error> {
    run(&Opener(warehouse, OnceLock::new()), policy, options).await
}

/// All tables take the retries of the first, so that an outage is waited for once.
struct Opener<'a>(&'a dyn Warehouse, OnceLock<Retries>);

#[async_trait]
impl Tables for Opener<'_> {
    async fn list(&self, patterns: &[TablePattern]) -> Result<TableListing, Error> {
        self.0.list_tables_for(patterns).await
    }

    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, Error> {
        self.0.locate_table(table).await
    }

    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, Error> {
        self.0.partition_locations(table).await
    }

    async fn open(&self, name: &str, share: Share<'_>) -> Result<(Services, TableMetadata), Error> {
        let (table, metadata) = self.0.open_table(name, share.budget).await?;
        let mut paths = table.path_rules().clone();
        paths.allowed_roots.extend_from_slice(&share.rules.allowed_roots);
        paths.equal_schemes.extend_from_slice(&share.rules.equal_schemes);
        paths.equal_authorities.extend_from_slice(&share.rules.equal_authorities);
        let retries = self.1.get_or_init(|| table.services().runtime.retries).clone();
        let table = with_retries(table, retries)
            .with_path_rules(paths)
            .ignoring(&share.rules.ignored)
            .with_cancel(share.cancel)
            .with_observer(share.observer);
        Ok((
            table
                .with_concurrency(share.budget.concurrency)
                .with_memory_limit(share.budget.memory_limit)
                .services(),
            metadata,
        ))
    }
}
