//! One face for every kind of catalog.

use std::fmt;
use std::sync::Arc;

use calve_core::{ListedTable, PortError, TableListing, TableMetadata, async_trait};
use futures::{StreamExt, stream};

use crate::config::{CatalogConfig, Environment, Kind};
use crate::{Namespace, OpenedTable, Settings, TableName};

/// How many namespaces are listed at once.
pub(crate) const LISTING_CONCURRENCY: usize = 32;

#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn open(&self, table: &TableName) -> Result<OpenedTable, PortError>;

    async fn namespaces(&self) -> Result<Vec<Namespace>, PortError>;

    /// The table's current metadata, without the checks that only its own maintenance needs.
    async fn read(&self, table: &TableName) -> Result<TableMetadata, PortError>;

    /// See [`Catalog::locate`].
    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, PortError>;

    async fn tables(&self, namespace: &Namespace) -> Result<Vec<ListedTable>, PortError>;

    /// The [`tables`](Self::tables), and the [others](TableListing::others) of the namespace.
    async fn entries(&self, namespace: &Namespace) -> Result<[Vec<ListedTable>; 2], PortError> {
        Ok([self.tables(namespace).await?, Vec::new()])
    }

    /// The locations of the table's Hive partitions, which only a metastore and Glue have.
    async fn partition_locations(&self, _: &TableName) -> Result<Vec<String>, PortError> {
        Ok(Vec::new())
    }

    /// The namespaces that could be found, and those whose children could not be listed. `known` ones count
    /// as found where a namespace above them cannot be listed.
    async fn reachable_namespaces(
        &self,
        known: &[Namespace],
    ) -> (Vec<Namespace>, Vec<(Namespace, PortError)>) {
        match self.namespaces().await {
            Ok(namespaces) => (namespaces, Vec::new()),
            Err(error) => (known.to_vec(), vec![(Namespace::default(), error)]),
        }
    }

    /// See [`listing`](crate::internal::listing).
    async fn listing(&self, known: &[Namespace]) -> Result<TableListing, PortError> {
        let (namespaces, mut failures) = self.reachable_namespaces(known).await;
        let list = |namespace: Namespace| async move { (self.entries(&namespace).await, namespace) };
        let mut answers = stream::iter(in_order(namespaces)).map(list).buffer_unordered(LISTING_CONCURRENCY);
        let mut listing = TableListing::default();
        let pattern = |it: Namespace| if it.levels().is_empty() { "*".into() } else { format!("{it}.*") };
        while let Some((answer, namespace)) = answers.next().await {
            match answer {
                Ok([tables, others]) => {
                    listing.tables.extend(tables);
                    listing.others.extend(others);
                }
                Err(error) if error.is_not_found() => {
                    listing.missing_namespaces.push((pattern(namespace), error))
                }
                Err(error) => failures.push((namespace, error)),
            }
        }
        failures.sort_by(|a, b| a.0.cmp(&b.0));
        failures.dedup_by(|a, b| a.0 == b.0 && a.1.kind() == b.1.kind());
        listing.failures =
            failures.into_iter().map(|(namespace, error)| (pattern(namespace), error)).collect();
        Ok(listing)
    }
}

/// A connection to a catalog. Cheap to clone, and shared by all the tables that it opens.
#[derive(Clone)]
pub struct Catalog(pub(crate) Arc<dyn Backend>);

impl Catalog {
    /// Connects to the catalog with this name or URI, or to the configured default.
    ///
    /// A name is looked up in `.pyiceberg.yaml` and the `PYICEBERG_CATALOG__…` variables. A URI is one of
    /// `sqlite:///…`, `postgresql://…`, `mysql://…`, their JDBC forms, `http(s)://…` for REST,
    /// `thrift://…` for a Hive Metastore, and `glue`.
    pub async fn connect(name_or_uri: Option<&str>, settings: &Settings) -> Result<Self, PortError> {
        Self::connect_in(&Environment::of_process(), name_or_uri, settings).await
    }

    pub(crate) async fn connect_in(
        environment: &Environment,
        name_or_uri: Option<&str>,
        settings: &Settings,
    ) -> Result<Self, PortError> {
        let config = CatalogConfig::resolve(name_or_uri, settings, environment)?;
        crate::config::warn_of_unknown(&config.properties);
        match config.kind {
            #[cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]
            Kind::Sqlite | Kind::Postgres | Kind::Mysql => {
                Ok(Self(Arc::new(crate::sql::SqlCatalog::connect(config, settings).await?)))
            }
            #[cfg(feature = "rest")]
            Kind::Rest => Ok(Self(Arc::new(crate::rest::RestCatalog::connect(config, settings).await?))),
            #[cfg(feature = "glue")]
            Kind::Glue => Ok(Self(Arc::new(crate::glue::GlueCatalog::connect(config, settings).await?))),
            #[cfg(feature = "hive")]
            Kind::Hive => Ok(Self(Arc::new(crate::hive::HiveCatalog::connect(&config, settings)?))),
            #[allow(unreachable_patterns, reason = "reached in a build without some catalog")]
            other => Err(other.not_built()),
        }
    }

    /// Opens a table. One that does not exist is [`NotFound`](calve_core::ErrorKind::NotFound).
    pub async fn open(&self, table: &TableName) -> Result<OpenedTable, PortError> {
        self.0.open(table).await
    }

    /// All namespaces, nested ones too, in order.
    pub async fn namespaces(&self) -> Result<Vec<Namespace>, PortError> {
        self.0.namespaces().await.map(in_order)
    }

    /// The Iceberg tables directly in `namespace`, in order. Views are left out.
    pub async fn tables(&self, namespace: &Namespace) -> Result<Vec<TableName>, PortError> {
        names(&self.0.tables(namespace).await?)
    }

    /// The Iceberg tables of all namespaces, in order.
    pub async fn all_tables(&self) -> Result<Vec<TableName>, PortError> {
        let listing = self.0.listing(&[]).await?;
        listing.failures.into_iter().next().map_or_else(|| names(&listing.tables), |(_, error)| Err(error))
    }
}

fn names(tables: &[ListedTable]) -> Result<Vec<TableName>, PortError> {
    tables.iter().map(|table| TableName::parse(&table.name)).collect::<Result<_, _>>().map(in_order)
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").finish_non_exhaustive()
    }
}

fn in_order<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items.dedup();
    items
}
