//! From a name and settings to a wired table.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use calve_avro::{AvroReader, AvroWriter};
use calve_catalog::{Namespace, OpenedTable, Settings, TableName, internal};
use calve_core::fleet::{Budget, TablePattern};
use calve_core::{
    ErrorKind, IgnoredTables, ListedTable, Location, ManifestCache, ManifestReader, PathMap, PathRules,
    PortError, TableListing, TableMetadata, async_trait,
};
use calve_engine::{Error, Table, Warehouse};
use calve_store::internal::is_in_table_bucket;

use crate::CacheOptions;
use crate::cluster::{Executors, WithCredentials};

/// The settings for finding and opening tables.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// A catalog's name in `.pyiceberg.yaml` or the environment, or its URI.
    pub catalog: Option<String>,
    /// The `catalog_name` to use, where several SQL catalogs in one database hold the table.
    pub catalog_name: Option<String>,
    /// Catalog and storage properties, in Iceberg's names.
    pub properties: BTreeMap<String, String>,
    /// The path map, the extra prefixes where calve may delete, and the names that stand for the same store.
    /// A relative local path starts at the working directory.
    pub paths: PathRules,
    /// See [`Table::ignoring`].
    pub ignored: IgnoredTables,
    /// See [`Table::with_concurrency`].
    pub concurrency: Option<usize>,
    /// See [`Table::with_memory_limit`].
    pub memory_limit: Option<u64>,
    /// Where summaries of manifests are kept between runs.
    pub cache: CacheOptions,
    pub(crate) executors: Option<Arc<dyn Executors>>,
    /// The tables of a catalog share one.
    opened_cache: Option<Arc<dyn ManifestCache>>,
}

/// Leaves out the catalog's URI and the properties' values, which may be secrets.
impl fmt::Debug for OpenOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("OpenOptions");
        fields
            .field("properties", &self.properties.keys())
            .field("paths", &self.paths)
            .finish_non_exhaustive()
    }
}

/// Opens a table by its name in a catalog, by its location, or by a metadata file (read-only).
///
/// ```
/// # tokio::runtime::Runtime::new()?.block_on(async {
/// # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/v2");
/// // A copy of a table needs to be told where its files are now.
/// let mut options = calve::OpenOptions::default();
/// options.paths.map = calve::PathMap::new([("/warehouse/fixtures/v2", folder)]);
///
/// let table = calve::open(folder, &options).await?;
/// assert!(table.verify().await?.is_whole());
/// # Ok::<(), calve::Error>(())
/// # })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub async fn open(table: &str, options: &OpenOptions) -> Result<Table, Error> {
    Ok(load(table, options).await?.0)
}

/// Like [`open`], and also returns the metadata that it read, for [`Table::starting_from`].
pub async fn load(table: &str, options: &OpenOptions) -> Result<(Table, TableMetadata), Error> {
    Ok(load_with_properties(table, options).await?.0)
}

/// Like [`load`], and also returns the properties that reach files beyond the table. They may hold secrets.
pub async fn load_with_properties(
    table: &str,
    options: &OpenOptions,
) -> Result<((Table, TableMetadata), BTreeMap<String, String>), Error> {
    if options.catalog.is_some() && looks_like_a_path(table) && !table.contains('`') {
        let error = PortError::new(
            ErrorKind::Config,
            calve_store::internal::secrets::redact(table),
            "with a catalog, a table is named as namespace.table",
        );
        return Err(error.with_hint("Name it that way, or leave the catalog out to open a path.").into());
    }
    if names_a_path(table, options) {
        let mut options = options.anchored()?;
        options.opened_cache = options.cache.open(|| Ok(options.properties.clone()))?;
        let opened = calve_catalog::open_path(table, &options.settings()).await?;
        let properties = calve_store::internal::own_properties(&opened.storage, &opened.properties);
        return Ok((options.wire(opened)?, properties));
    }
    let name = TableName::parse(table)?;
    let catalog = Catalog::connect(options).await?;
    let opened = catalog.catalog.open(&name).await?;
    let properties = calve_store::internal::own_properties(&opened.storage, &opened.properties);
    Ok((catalog.wire(&name, opened)?, properties))
}

fn looks_like_a_path(table: &str) -> bool {
    table.contains('/') || table.ends_with(".json")
}

/// Whether `table` is a folder or a metadata file, and no name in a catalog.
pub fn names_a_path(table: &str, options: &OpenOptions) -> bool {
    options.catalog.is_none()
        && (looks_like_a_path(table) || !table.contains('.') || Path::new(table).exists())
}

/// One connection to a catalog, for opening many tables.
#[derive(Debug, Clone)]
pub struct Catalog {
    pub(crate) catalog: calve_catalog::Catalog,
    pub(crate) options: OpenOptions,
}

impl Catalog {
    /// Connects to [`OpenOptions::catalog`], or to the configured default.
    ///
    /// ```no_run
    /// # async fn run() -> Result<(), calve::Error> {
    /// let catalog = calve::Catalog::connect(&calve::OpenOptions::default()).await?;
    /// for name in catalog.tables().await? {
    ///     let (_table, metadata) = catalog.load(&name).await?;
    ///     println!("{name} has {} snapshots", metadata.snapshots().len());
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn connect(options: &OpenOptions) -> Result<Self, Error> {
        let mut options = options.anchored()?;
        options.opened_cache = options
            .cache
            .open(|| internal::own_properties(options.catalog.as_deref(), &options.settings()))?;
        let catalog =
            calve_catalog::Catalog::connect(options.catalog.as_deref(), &options.settings()).await?;
        Ok(Self { catalog, options })
    }

    /// The Iceberg tables of all namespaces, in order.
    pub async fn tables(&self) -> Result<Vec<TableName>, Error> {
        Ok(self.catalog.all_tables().await?)
    }

    /// Opens a table, as [`load`] does.
    pub async fn load(&self, table: &TableName) -> Result<(Table, TableMetadata), Error> {
        self.wire(table, self.catalog.open(table).await?)
    }

    fn wire(&self, table: &TableName, opened: OpenedTable) -> Result<(Table, TableMetadata), Error> {
        let (opened, metadata) = self.options.wire(opened)?;
        let siblings = crate::siblings::OtherTables { catalog: self.clone(), table: table.clone() };
        Ok((opened.with_siblings(Arc::new(siblings)), metadata))
    }
}

#[async_trait]
impl Warehouse for Catalog {
    async fn table_names(&self) -> Result<Vec<String>, Error> {
        Ok(self.tables().await?.iter().map(TableName::to_string).collect())
    }

    async fn list_tables(&self) -> Result<TableListing, Error> {
        self.list_tables_for(&[]).await
    }

    async fn list_tables_for(&self, patterns: &[TablePattern]) -> Result<TableListing, Error> {
        let namespaces = Vec::from_iter(patterns.iter().filter_map(namespace_of));
        let mut listing = internal::listing(&self.catalog, &namespaces).await?;
        // A user may have rights on a table without the right to list its namespace.
        for name in patterns.iter().map(TablePattern::as_str).filter(|name| !name.contains(WILDCARDS)) {
            let Ok(table) = TableName::parse(name) else { continue };
            let all = format!("{}.*", table.namespace());
            if listing.failures.iter().any(|(it, error)| *it == all && error.kind() == ErrorKind::Denied)
                && listing.tables.iter().all(|listed| listed.name != name)
            {
                listing.tables.push(ListedTable::new(name));
            }
        }
        Ok(listing)
    }

    async fn locate_table(&self, table: &ListedTable) -> Result<TableMetadata, Error> {
        Ok(internal::locate(&self.catalog, table).await?)
    }

    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, Error> {
        Ok(internal::partition_locations(&self.catalog, table).await?)
    }

    async fn open_table(&self, name: &str, share: Budget) -> Result<(Table, TableMetadata), Error> {
        let options = OpenOptions { concurrency: Some(share.concurrency), ..self.options.clone() };
        options.wire(self.catalog.open(&TableName::parse(name)?).await?)
    }
}

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The namespace that a pattern names before its first wildcard.
fn namespace_of(pattern: &TablePattern) -> Option<Namespace> {
    let plain = pattern.as_str().split(WILDCARDS).next()?;
    let table = TableName::parse(plain).or_else(|_| TableName::parse(&format!("{plain}any"))).ok()?;
    Some(table.namespace().clone())
}

impl OpenOptions {
    /// With absolute local paths, since a relative one owns nothing and would mean another folder on resume.
    pub(crate) fn anchored(&self) -> Result<Self, PortError> {
        let mut options = self.clone();
        let rules = self
            .paths
            .map
            .rules()
            .map(|(from, to)| Ok((from.to_owned(), absolute(if to.is_empty() { "/" } else { to })?)));
        options.paths.map = PathMap::new(rules.collect::<Result<Vec<_>, PortError>>()?);
        options.paths.allowed_roots =
            self.paths.allowed_roots.iter().map(|root| absolute(root)).collect::<Result<_, _>>()?;
        Ok(options)
    }

    pub(crate) fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.properties.clone_from(&self.properties);
        settings.path_map.clone_from(&self.paths.map);
        settings.catalog_name.clone_from(&self.catalog_name);
        settings
    }

    fn wire(&self, opened: OpenedTable) -> Result<(Table, TableMetadata), Error> {
        let (source, reader) = (internal::unmoved_source(&opened), reader(&opened)?);
        let OpenedTable { committer, refusal, storage, metadata, .. } = opened;
        let location = self.paths.map.resolve(metadata.location()).into_owned();
        let of_s3_tables = is_in_table_bucket(&location).then(|| s3_tables_refusal(&location));
        // A journal is read by listing it, and calve can never have written one there.
        let journal =
            of_s3_tables.is_none().then(|| internal::table_journal(&metadata, &storage, &self.paths));
        let concurrency = self.concurrency.unwrap_or(Table::DEFAULT_CONCURRENCY);
        let writer = Arc::new(AvroWriter::new(storage.clone()).with_concurrency(concurrency));
        let cluster = self
            .executors
            .clone()
            .map(|executors| Arc::new(WithCredentials { executors, storage: storage.clone(), location }));
        let retries = calve_store::internal::retries(&storage);
        let storage = Arc::new(storage);
        let table = Table::new(source, reader, storage.clone())
            .ignoring(&self.ignored)
            .with_lister(storage.clone())
            .with_undeleter(storage.clone())
            .with_writer(writer.clone())
            .with_path_rules(self.paths.clone())
            .with_concurrency(concurrency)
            .with_memory_limit(self.memory_limit.unwrap_or(Table::DEFAULT_MEMORY_LIMIT));
        let table = calve_engine::internal::with_picker(table, writer.clone());
        #[cfg(feature = "compact")]
        let table = {
            let rewriter = calve_compact::internal::open_rewriter((*storage).clone());
            calve_engine::internal::with_compactor(table, writer, rewriter)
        };
        let table = journal.into_iter().fold(table, Table::with_journal);
        let table = calve_engine::internal::with_retries(table, retries);
        let table = self.opened_cache.clone().into_iter().fold(table, Table::with_cache);
        let table = cluster
            .into_iter()
            .fold(table, |table, cluster| calve_engine::internal::with_cluster(table, cluster));
        let table = match (of_s3_tables.or(refusal), committer) {
            (Some(refusal), _) => table.refusing_changes(refusal),
            (None, None) => table.read_only(),
            (None, Some(committer)) => table.with_committer(committer),
        };
        Ok((table, metadata))
    }
}

fn s3_tables_refusal(location: &str) -> PortError {
    PortError::new(ErrorKind::Refused, location, "S3 Tables maintains this table itself, and lets no client delete files")
        .with_hint("Set up its snapshot management and compaction, with `aws s3tables put-table-maintenance-configuration`.")
}

pub(crate) fn reader(opened: &OpenedTable) -> Result<Arc<dyn ManifestReader>, PortError> {
    let OpenedTable { storage, properties, metadata, .. } = opened;
    let mut reader = AvroReader::new(storage.clone());
    // A catalog's KMS that calve lacks is no obstacle for its plain tables.
    let is_encrypted = metadata.snapshots().iter().any(|snapshot| snapshot.key_id().is_some())
        || metadata.properties().get("encryption.key-id").is_some();
    if is_encrypted && let Some(unwrapper) = calve_store::key_unwrapper(properties)? {
        reader = reader.with_key_unwrapper(unwrapper);
    }
    Ok(Arc::new(reader))
}

/// The prefix that a user chose for orphan removal. A relative path stays relative to the table's location.
pub fn sweep_location(path: &str) -> Result<String, PortError> {
    let location = Location::parse(path);
    if location.scheme.is_empty() && location.is_relative() { Ok(path.to_owned()) } else { absolute(path) }
}

/// A user's `path`, absolute and without `..` if it is local.
pub fn absolute(path: &str) -> Result<String, PortError> {
    let location = Location::parse(path);
    let climbs = location.path.split('/').any(|name| name == "..");
    if !location.is_local() || !(location.is_relative() || climbs) {
        return Ok(path.to_owned());
    }
    // After a link, `..` is not the text's parent, so ask the disk.
    let full = if climbs { std::fs::canonicalize(location.path) } else { std::path::absolute(location.path) };
    let full = full.map_err(|error| PortError::new(ErrorKind::Config, path, error))?;
    full.into_os_string()
        .into_string()
        .map_err(|_| PortError::new(ErrorKind::Config, path, "the full path is not UTF-8"))
}
