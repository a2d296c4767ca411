//! The SQL catalog that Java's JDBC catalog and pyiceberg share.

mod database;
mod uri;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use calve_core::{
    CallerSetting, CommitOutcome, ErrorKind, ListedTable, PortError, TableListing, TableMetadata, async_trait,
};
use calve_store::Storage;

use self::database::Database;
use crate::catalog::Backend;
use crate::config::{CatalogConfig, Kind};
use crate::errors::{config, is_a_view, missing, no_such_table};
use crate::files::MetadataFiles;
use crate::pointer::{self, Move, Pointer, PointerTable};
use crate::table::Properties;
use crate::{Namespace, OpenedTable, Settings, TableName};

pub(crate) struct SqlCatalog {
    database: Arc<Database>,
    /// The `catalog_name` of its rows. Without one, any row counts that has no namesake.
    name: Option<String>,
    /// The names of the catalogs whose rows count, once they have been asked for.
    catalogs: OnceLock<Vec<String>>,
    files: MetadataFiles,
    properties: Properties,
}

/// A row of `iceberg_tables`.
struct Row {
    catalog: String,
    namespace: String,
    table: String,
    location: Option<String>,
    is_view: bool,
}

impl SqlCatalog {
    pub(crate) async fn connect(catalog: CatalogConfig, settings: &Settings) -> Result<Self, PortError> {
        let storage = Storage::new(catalog.properties.clone())?;
        let retries = calve_store::internal::retries(&storage);
        let database = match catalog.kind {
            #[cfg(feature = "sqlite")]
            Kind::Sqlite => Database::sqlite(catalog.uri()?, retries).await?,
            #[cfg(feature = "postgres")]
            Kind::Postgres => Database::postgres(catalog.uri()?, &catalog.properties, retries).await?,
            #[cfg(feature = "mysql")]
            Kind::Mysql => Database::mysql(catalog.uri()?, &catalog.properties, retries).await?,
            other => return Err(other.not_built()),
        };
        Ok(Self {
            database: Arc::new(database),
            name: settings.catalog_name.clone().or(catalog.name),
            catalogs: OnceLock::new(),
            files: MetadataFiles::new(storage, &settings.path_map),
            properties: catalog.properties,
        })
    }

    async fn pointer(&self, table: &TableName) -> Result<SqlPointer, PortError> {
        let namespace = table.namespace().levels().join(".");
        let catalog = match &self.rows_of(&namespace, table.name()).await?[..] {
            [] => return Err(no_such_table(table, &self.database.name)),
            [row] => row.catalog.clone(),
            rows => {
                let names: Vec<_> = rows.iter().map(|row| row.catalog.as_str()).collect();
                let message = "several catalogs in this database hold such a table";
                return Err(pick_one(config(table, message, ""), &names.join(", ")));
            }
        };
        Ok(SqlPointer { database: self.database.clone(), catalog, namespace, table: table.clone() })
    }

    /// The primary key begins with the catalog's name, so a query without one reads every row.
    async fn rows_of(&self, namespace: &str, table: &str) -> Result<Vec<Row>, PortError> {
        if self.catalogs.get().is_none() {
            let rows = rows(&self.database, "SELECT DISTINCT catalog_name FROM iceberg_tables", &[]).await?;
            self.catalogs.get_or_init(|| {
                rows.into_iter().map(|row| row.catalog).filter(|it| self.holds(it)).collect()
            });
        }
        let mut found = Vec::new();
        for catalog in self.catalogs.get().into_iter().flatten() {
            found.extend(rows(&self.database, BY_KEY, &[catalog, namespace, table]).await?);
        }
        if found.is_empty() { self.own_rows(ONE_TABLE, &[namespace, table]).await } else { Ok(found) }
    }

    /// The current metadata file of a listed table of another catalog, whose name starts with that catalog's.
    async fn file_in_other_catalog(&self, table: &ListedTable) -> Result<Option<String>, PortError> {
        let table = TableName::parse(&table.name)?;
        let levels = table.namespace().levels();
        for (catalog, namespace) in (1..levels.len()).map(|at| levels.split_at(at)) {
            let key = [&catalog.join("."), &namespace.join("."), table.name()];
            if let Some(row) =
                rows(&self.database, BY_KEY, &key).await?.pop().filter(|it| !self.holds(&it.catalog))
            {
                return Ok(row.location);
            }
        }
        Ok(None)
    }

    fn holds(&self, catalog: &str) -> bool {
        self.name.as_ref().is_none_or(|name| name == catalog)
    }

    /// The rows that `sql` selects in this catalog.
    async fn own_rows(&self, sql: &'static str, parameters: &[&str]) -> Result<Vec<Row>, PortError> {
        let mut rows = rows(&self.database, sql, parameters).await?;
        rows.retain(|row| self.holds(&row.catalog));
        if rows.is_empty() {
            self.check_name().await?;
        }
        Ok(rows)
    }

    /// An empty answer under a wrong name would be a silent no-op.
    async fn check_name(&self) -> Result<(), PortError> {
        let Some(name) = &self.name else { return Ok(()) };
        let sql = "SELECT DISTINCT catalog_name FROM iceberg_tables ORDER BY catalog_name";
        let names = self.database.select(sql, &[], ["catalog_name"]).await?;
        let names: Vec<_> = names.into_iter().flatten().flatten().collect();
        if !names.is_empty() && !names.contains(name) {
            let message = format!("no tables in a catalog named {name:?}");
            return Err(pick_one(missing(&self.database.name, message, ""), &names.join(", ")));
        }
        Ok(())
    }
}

/// Selects `*`, since only the newer layout has `iceberg_type`.
const ONE_TABLE: &str = "SELECT * FROM iceberg_tables WHERE table_namespace = $1 AND table_name = $2";
const BY_KEY: &str =
    "SELECT * FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3";

fn pick_one(error: PortError, names: &str) -> PortError {
    error.with_setting_hint("Pick one with ", CallerSetting::CatalogName, &format!(": {names}."))
}

async fn rows(database: &Database, sql: &'static str, parameters: &[&str]) -> Result<Vec<Row>, PortError> {
    let columns = ["catalog_name", "table_namespace", "table_name", "metadata_location", "iceberg_type"];
    let rows = database.select(sql, parameters, columns).await?.into_iter();
    Ok(rows
        .map(|[catalog, namespace, table, location, kind]| Row {
            catalog: catalog.unwrap_or_default(),
            namespace: namespace.unwrap_or_default(),
            table: table.unwrap_or_default(),
            location,
            is_view: kind.is_some_and(|kind| kind.eq_ignore_ascii_case("VIEW")),
        })
        .collect())
}

fn listed(rows: Vec<Row>) -> Vec<ListedTable> {
    let table = |row: Row| {
        let name = TableName::new(Namespace::new(row.namespace.split('.')), row.table);
        let mut table = ListedTable::new(name.to_string());
        table.metadata_file = row.location.filter(|location| !location.is_empty());
        table
    };
    rows.into_iter().filter(|row| !row.is_view).map(table).collect()
}

#[async_trait]
impl Backend for SqlCatalog {
    async fn open(&self, table: &TableName) -> Result<OpenedTable, PortError> {
        PointerTable::open(self.pointer(table).await?, &self.files, &self.properties).await
    }

    async fn read(&self, table: &TableName) -> Result<TableMetadata, PortError> {
        pointer::read_at(&self.files, &self.pointer(table).await?.get().await?.0).await
    }

    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, PortError> {
        match pointer::locate(self, &self.files, table).await {
            Err(error) if error.is_not_found() => {
                pointer::read_at(&self.files, &self.file_in_other_catalog(table).await?.ok_or(error)?).await
            }
            found => found,
        }
    }

    async fn namespaces(&self) -> Result<Vec<Namespace>, PortError> {
        let sql = "SELECT DISTINCT catalog_name, table_namespace FROM iceberg_tables";
        let mut names: Vec<_> = self.own_rows(sql, &[]).await?.into_iter().map(|row| row.namespace).collect();

        // Empty namespaces are only here, and a catalog made by hand may lack the table.
        let sql = "SELECT DISTINCT catalog_name, namespace FROM iceberg_namespace_properties";
        let rows = match self.database.select(sql, &[], ["catalog_name", "namespace"]).await {
            Err(error) if error.kind() == ErrorKind::Invalid => Vec::new(),
            other => other?,
        };
        names.extend(rows.into_iter().filter_map(|[catalog, name]| self.holds(&catalog?).then_some(name?)));

        let mut namespaces = BTreeSet::new();
        for name in &names {
            let levels: Vec<_> = name.split('.').collect();
            namespaces
                .extend((1..=levels.len()).map(|depth| Namespace::new(levels[..depth].iter().copied())));
        }
        Ok(namespaces.into_iter().collect())
    }

    async fn tables(&self, namespace: &Namespace) -> Result<Vec<ListedTable>, PortError> {
        let sql = "SELECT * FROM iceberg_tables WHERE table_namespace = $1";
        Ok(listed(self.own_rows(sql, &[&namespace.levels().join(".")]).await?))
    }

    async fn listing(&self, _: &[Namespace]) -> Result<TableListing, PortError> {
        let mut listing = TableListing::default();
        let all = rows(&self.database, "SELECT * FROM iceberg_tables", &[]).await?;
        let (own, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|row| self.holds(&row.catalog));
        if own.is_empty() {
            self.check_name().await?;
        }
        // Their names start with their catalog's, since this catalog may have a namesake.
        let in_catalog = |row: Row| Row { namespace: format!("{}.{}", row.catalog, row.namespace), ..row };
        (listing.tables, listing.others) =
            (listed(own), listed(others.into_iter().map(in_catalog).collect()));
        Ok(listing)
    }
}

struct SqlPointer {
    database: Arc<Database>,
    catalog: String,
    namespace: String,
    table: TableName,
}

#[async_trait]
impl Pointer for SqlPointer {
    type Entry = ();

    async fn get(&self) -> Result<(String, ()), PortError> {
        let rows = rows(&self.database, BY_KEY, &[&self.catalog, &self.namespace, self.table.name()]).await?;
        match rows.into_iter().next() {
            None => Err(no_such_table(&self.table, &self.database.name)),
            Some(Row { is_view: true, .. }) => Err(is_a_view(&self.table)),
            Some(Row { location: Some(location), .. }) if !location.is_empty() => Ok((location, ())),
            Some(_) => Err(PortError::invalid(self.table.to_string(), "its row has no metadata_location")
                .with_hint("Register the table again with its current metadata file.")),
        }
    }

    async fn swap(&self, (): (), Move { from, to, .. }: Move<'_>) -> Result<CommitOutcome, PortError> {
        let sql = "UPDATE iceberg_tables SET metadata_location = $1, previous_metadata_location = $2 \
                   WHERE catalog_name = $3 AND table_namespace = $4 AND table_name = $5 \
                   AND metadata_location = $6";
        self.database.swap(sql, &[to, from, &self.catalog, &self.namespace, self.table.name(), from]).await
    }
}
