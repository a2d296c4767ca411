//! The tables of several catalogs.

use std::collections::HashSet;

use async_trait::async_trait;
use calve_core::fleet::Budget;
use calve_core::internal::warehouse::LiveTables;
use calve_core::{ErrorKind, ListedTable, PortError, SiblingPorts, TableListing, TableMetadata};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};

use crate::ownership::{ManifestsOf, OtherTables, Surveyor, in_time, notice_unchecked, port_error, ports_of};
use crate::services::{ForeignPlaces, Services};
use crate::{Error, Phase};

#[async_trait]
pub(crate) trait Catalog: Send + Sync {
    async fn list(&self) -> Result<TableListing, Error>;

    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, Error>;

    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, Error>;

    async fn open(&self, name: &str, share: Budget) -> Result<(Services, TableMetadata), Error>;
}

/// A catalog as a survey needs it.
struct Surveyed<'a>(&'a dyn Catalog, Budget);

#[async_trait]
impl OtherTables for Surveyed<'_> {
    async fn list(&self) -> Result<TableListing, PortError> {
        self.0.list().await.map_err(port_error)
    }

    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, PortError> {
        self.0.locate(table).await.map_err(port_error)
    }

    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, PortError> {
        self.0.partition_locations(table).await.map_err(port_error)
    }

    async fn open(&self, name: &str) -> Result<(TableMetadata, SiblingPorts), PortError> {
        let (services, metadata) = self.0.open(name, self.1).await.map_err(port_error)?;
        Ok((metadata, ports_of(&services)))
    }
}

/// A table, or a namespace that could not be listed.
#[derive(Debug, Clone)]
pub(super) struct Entry {
    pub(super) catalog: usize,
    pub(super) table: ListedTable,
    failure: Option<PortError>,
}

type Known = Option<TableMetadata>;

impl Entry {
    /// Keeps the table's own failure apart from one that ends the run.
    pub(super) fn outcome<T>(
        &self,
        answer: Result<T, (Error, Known)>,
    ) -> Result<Result<T, (PortError, Known)>, Error> {
        match answer {
            Ok(table) => Ok(Ok(table)),
            Err((error, known)) => Ok(Err((of_table(error, &self.table.name)?, known))),
        }
    }
}

/// `services` are those of the store.
#[derive(Clone, Copy)]
pub(super) struct Catalogs<'a> {
    pub(super) services: &'a Services,
    pub(super) all: &'a [Box<dyn Catalog>],
}

/// A table's own failure, which stops no other.
fn of_table(error: Error, name: &str) -> Result<PortError, Error> {
    match error {
        Error::Interrupted => Err(error),
        Error::Port(error) | Error::MissingRetained(error) => Ok(error),
        other => Ok(PortError::new(ErrorKind::Other, name, other)),
    }
}

impl<'a> Catalogs<'a> {
    /// Every table in the order of the catalogs, what the listings show apart from those, and whether one of those
    /// other entries was not found. `foreign` keeps what was read about them, for the next call.
    pub(super) async fn list(
        self,
        foreign: &mut Vec<ForeignPlaces>,
    ) -> Result<(Vec<Entry>, LiveTables, bool), Error> {
        let (mut entries, mut live, mut all_others) = (Vec::new(), LiveTables::default(), Vec::new());
        for (catalog, connection) in self.all.iter().enumerate() {
            let TableListing { tables, failures, missing_namespaces, others, .. } = connection.list().await?;
            live.has_empty_catalog |= tables.is_empty();
            all_others.push(others);
            entries.extend(tables.into_iter().map(|table| Entry { catalog, table, failure: None }));
            let failed =
                |(name, error)| Entry { catalog, table: ListedTable::new(name), failure: Some(error) };
            entries.extend(failures.into_iter().chain(missing_namespaces).map(failed));
        }

        let Services { files, runtime, catalog: settings, .. } = self.services;
        let (ignored, budget) = (&settings.ignored, Budget::new(runtime.concurrency, runtime.memory_limit));
        let mut has_lost_one = false;
        foreign.resize_with(self.all.len(), ForeignPlaces::default);
        for (catalog, (mut others, places)) in all_others.into_iter().zip(foreign).enumerate() {
            // Catalogs that share a database list each other's tables, and those are read as tables.
            let opened = entries.iter().filter(|entry| entry.catalog != catalog);
            let opened =
                HashSet::<_>::from_iter(opened.filter_map(|entry| entry.table.metadata_file.as_ref()));
            others.retain(|other| other.metadata_file.as_ref().is_none_or(|file| !opened.contains(file)));

            let tables = &Surveyed(&*self.all[catalog], budget);
            let surveyor =
                Surveyor { tables, files, ignored, ignored_by_all: ignored, manifests_of: ManifestsOf::All };
            has_lost_one |= surveyor.place_others(others, places).await;
            places.add_to(&mut live.others, files);
            for (name, error, _) in places.failures() {
                notice_unchecked(runtime, name, error);
                live.unread = live.unread.or((!ignored.has_name(name)).then(|| name.to_owned()));
            }
        }
        live.ignored = ignored.clone();
        Ok((entries, live, has_lost_one))
    }

    /// Opens each of `entries` and calls `read` with its position, for several at once. The answers keep their order.
    pub(super) fn read_each<T: Send + 'a, F>(
        self,
        entries: &'a [Entry],
        read: impl Fn(usize, Result<(Services, TableMetadata), Error>) -> F + Copy + Send + Sync + 'a,
    ) -> BoxStream<'a, T>
    where
        F: Future<Output = T> + Send + 'a,
    {
        let runtime = &self.services.runtime;
        let (at_once, share) = Budget::new(runtime.concurrency, runtime.memory_limit).split(entries.len());
        runtime.observer.start(Phase::LoadTables, Some(entries.len() as u64));
        let answer = move |at: usize| async move {
            let answer = read(at, self.open(&entries[at], share).await).await;
            runtime.observer.advance(1);
            answer
        };
        stream::iter(0..entries.len()).map(answer).buffered(at_once).boxed()
    }

    async fn open(self, entry: &Entry, share: Budget) -> Result<(Services, TableMetadata), Error> {
        let (Services { runtime, catalog, .. }, name) = (self.services, &entry.table.name);
        entry.failure.clone().map_or(Ok(()), Err)?;
        in_time(&*runtime.clock, &catalog.ignored, name, self.all[entry.catalog].open(name, share)).await?
    }
}
