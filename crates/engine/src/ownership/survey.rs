//! Finding out where each table of a catalog has its files.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use calve_core::internal::{ForeignIndex, Overlaps, TableLocations};
use calve_core::{
    Clock, ErrorKind, IgnoredTables, ListedTable, PortError, SiblingPorts, Siblings, TableListing,
    TableMetadata, async_trait,
};
use futures::{StreamExt, stream};

use super::imports::Imports;
use crate::files::Files;
use crate::runtime::within;
use crate::services::{ForeignPlaces, Place, Services, Survey};
use crate::{Error, Phase};

/// Java's REST server tries a corrupt metadata file for about this long, and its clients then ask again.
const LOAD_TIME: Duration = Duration::from_secs(90);
const IGNORED_LOAD_TIME: Duration = Duration::from_secs(10);
/// Once a run is sure to be refused, it only looks for more tables to name until this time.
const SEARCH_TIME_MS: u64 = 30_000;
/// The memory to allow for loading one table.
const METADATA_BYTES: u64 = 128 << 20;
const MAX_LISTINGS: usize = 3;
/// The reads in flight for one table's manifests, however many tables are being read.
const MIN_READS: usize = 4;

/// The tables of a catalog, as a survey needs them.
#[async_trait]
pub(crate) trait OtherTables: Sync {
    async fn list(&self) -> Result<TableListing, PortError>;

    /// See [`Siblings::locate`].
    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, PortError>;

    /// See [`Siblings::partition_locations`].
    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, PortError>;

    /// All of a table's snapshots, and the adapters to read them with.
    async fn open(&self, name: &str) -> Result<(TableMetadata, SiblingPorts), PortError>;
}

#[async_trait]
impl OtherTables for Arc<dyn Siblings> {
    async fn list(&self) -> Result<TableListing, PortError> {
        Siblings::list(&**self).await
    }

    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, PortError> {
        Siblings::locate(&**self, table).await
    }

    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, PortError> {
        Siblings::partition_locations(&**self, table).await
    }

    async fn open(&self, name: &str) -> Result<(TableMetadata, SiblingPorts), PortError> {
        futures::try_join!(self.load(name), self.ports(name))
    }
}

/// Another table's failure, in the form that [`OtherTables`] gives it.
pub(crate) fn port_error(error: Error) -> PortError {
    match error {
        Error::Port(error) => error,
        other => PortError::new(ErrorKind::Other, "table", other),
    }
}

/// The adapters of an opened table.
pub(crate) fn ports_of(table: &Services) -> SiblingPorts {
    let mut ports = SiblingPorts::default();
    (ports.reader, ports.journal) = (Some(table.files.reader.clone()), table.intents.journal.clone());
    ports
}

pub(crate) struct Surveyor<'a> {
    pub(crate) tables: &'a dyn OtherTables,
    pub(crate) files: &'a Files,
    pub(crate) ignored: &'a IgnoredTables,
    /// Of the tables that this survey serves, some ignore the others above, and all ignore these.
    pub(crate) ignored_by_all: &'a IgnoredTables,
    pub(crate) manifests_of: ManifestsOf<'a>,
}

/// The tables of other catalogs whose manifests a survey reads, besides those that may have imported files.
#[derive(Clone, Copy)]
pub(crate) enum ManifestsOf<'a> {
    /// Those with the UUID of a table that the survey serves. Such a table may be a second registration, or a copy
    /// with rewritten paths.
    Twins(&'a HashSet<String>),
    All,
}

impl Surveyor<'_> {
    /// Places every table of the catalog, whose `listing` the caller may have at hand. It loads only the tables
    /// that are neither `known` nor placed by the listing itself. `foreign` is from the run's last survey.
    pub(crate) async fn survey(
        &self,
        mut listing: Option<TableListing>,
        mut known: HashMap<ListedTable, Place>,
        mut foreign: ForeignPlaces,
    ) -> Survey {
        let unplaced = |error| Place { locations: None, error: Some(error) };
        let mut tables = Vec::new();
        for _ in 0..MAX_LISTINGS {
            let listed = match listing.take() {
                Some(listing) => Ok(listing),
                None => self.files.runtime.retrying(|| self.tables.list()).await,
            };
            let others = listed.as_ref().map(|it| it.others.clone()).unwrap_or_default();
            let (listed, failures) = listed
                .map_or_else(|error| (Vec::new(), vec![("*".into(), error)]), |it| (it.tables, it.failures));
            let has_lost_one =
                self.place_all(&listed, &mut known).await | self.place_others(others, &mut foreign).await;
            let (placed, skipped): (Vec<_>, Vec<_>) =
                listed.into_iter().partition(|table| known.contains_key(table));
            let skipped = skipped.into_iter().map(|table| {
                let error = PortError::new(
                    ErrorKind::Other,
                    &table.name,
                    "not loaded, since another table had failed",
                );
                (table, unplaced(error))
            });
            let failures =
                failures.into_iter().map(|(name, error)| (ListedTable::new(name), unplaced(error)));
            tables = placed
                .into_iter()
                .map(|table| (table.clone(), known[&table].clone()))
                .chain(skipped)
                .chain(failures)
                .collect();
            // A table that has gone since the listing may only have been renamed.
            if !has_lost_one {
                break;
            }
        }
        let mut others = ForeignIndex::default();
        foreign.add_to(&mut others, self.files);
        let overlaps = Overlaps::new(tables.iter().map(|(_, place)| place.locations.as_ref()));
        Survey { tables, overlaps, others, foreign }
    }

    /// Adds `tables` to `known`, and returns whether one of them was not found.
    pub(super) async fn place_all(
        &self,
        tables: &[ListedTable],
        known: &mut HashMap<ListedTable, Place>,
    ) -> bool {
        let runtime = &self.files.runtime;
        let mut unknown = Vec::new();
        for table in tables {
            match TableLocations::of_listed(table, &runtime.rules) {
                _ if known.contains_key(table) => {}
                Some(locations) => {
                    _ = known
                        .insert(table.clone(), self.place(table, Ok(self.files.with_real_paths(locations))))
                }
                None => unknown.push(table.clone()),
            }
        }
        runtime.observer.start(Phase::LoadTables, Some(unknown.len() as u64));
        let at_once = usize::try_from(runtime.memory_limit / METADATA_BYTES)
            .unwrap_or(usize::MAX)
            .clamp(1, runtime.concurrency)
            .min(unknown.len().max(1));
        let look = |table: ListedTable| async move { (self.look_at(&table, at_once).await, table) };
        let mut answers = stream::iter(unknown).map(look).buffer_unordered(at_once);
        let (started_ms, mut is_refused, mut has_lost_one) = (runtime.clock.now_ms(), false, false);
        while let Some((place, table)) = answers.next().await {
            runtime.observer.advance(1);
            match place.error.as_ref().filter(|_| place.locations.is_none()).map(PortError::kind) {
                None | Some(ErrorKind::Denied) => {}
                Some(ErrorKind::NotFound) => has_lost_one = true,
                Some(_) => is_refused |= !self.ignored.has_name(&table.name),
            }
            known.insert(table, place);
            if is_refused && runtime.clock.now_ms().abs_diff(started_ms) > SEARCH_TIME_MS {
                return false;
            }
        }
        has_lost_one
    }

    /// Also reads the manifests of a table that may have imported files.
    async fn look_at(&self, table: &ListedTable, at_once: usize) -> Place {
        let runtime = &self.files.runtime;
        let locate = runtime.retrying(|| self.tables.locate(table));
        let located = in_time(&*runtime.clock, self.ignored, &table.name, locate).await.and_then(|it| it);
        let metadata = match located {
            Ok(metadata) => metadata,
            Err(error) => return self.place(table, Err(error)),
        };
        let locations = self.files.locations(&metadata);
        if !TableLocations::may_import(&metadata) || self.ignored_by_all.has_name(&table.name) {
            return self.place(table, Ok(locations));
        }
        // Its files could lie anywhere, so a failure that may pass leaves it without a place.
        let placed = self.with_imports(&table.name, metadata, locations, at_once).await;
        placed.unwrap_or_else(|error| Place { locations: None, error: Some(error) })
    }

    pub(super) async fn with_imports(
        &self,
        name: &str,
        located: TableMetadata,
        mut locations: TableLocations,
        at_once: usize,
    ) -> Result<Place, PortError> {
        let mut files = self.files.clone();
        files.runtime.observer = Arc::new(());
        files.runtime.memory_limit /= at_once as u64;
        files.runtime.concurrency = files.runtime.concurrency.div_ceil(at_once).max(MIN_READS);
        let open = async || match self.files.runtime.retrying(|| self.tables.open(name)).await {
            // Placing a table takes fewer rights than opening it.
            Err(error) if !error.is_retryable() => {
                Ok((located.clone(), SiblingPorts::default(), Some(error)))
            }
            opened => opened.map(|(metadata, ports)| (metadata, ports, None)),
        };
        let (metadata, ports, unopened) = open().await?;
        let mut imports = Imports::new(files, &ports);
        imports.add_to(&mut locations, &metadata, &ports).await?;
        if imports.has_missed {
            imports.add_to(&mut locations, &open().await?.0, &ports).await?;
        }
        // Only a new listing leads to the current state of a table in another catalog.
        let outdated = unopened.filter(|error| imports.has_missed && error.is_not_found());
        Ok(Place { locations: Some(locations), error: imports.unreadable.or(outdated) })
    }

    /// The place of `table`, from its locations or from whatever its failure to load reveals.
    pub(crate) fn place(&self, table: &ListedTable, loaded: Result<TableLocations, PortError>) -> Place {
        match loaded {
            Ok(locations) => Place { locations: Some(locations), error: None },
            Err(error) => Place {
                locations: TableLocations::of_unloaded(table, &error, &self.files.runtime.rules)
                    .map(|it| self.files.with_real_paths(it)),
                error: Some(error),
            },
        }
    }
}

/// Gives up on loading the table `name` when that takes too long.
pub(crate) async fn in_time<T>(
    clock: &dyn Clock,
    ignored: &IgnoredTables,
    name: &str,
    load: impl Future<Output = T>,
) -> Result<T, PortError> {
    let limit = if ignored.has_name(name) { IGNORED_LOAD_TIME } else { LOAD_TIME };
    let late = || {
        PortError::new(
            ErrorKind::Transient,
            name,
            format!("it did not load within {} seconds", limit.as_secs()),
        )
    };
    within(clock, limit, load).await.ok_or_else(late)
}
