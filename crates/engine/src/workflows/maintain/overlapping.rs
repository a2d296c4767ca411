//! One survey of the catalog for all tables of a run, and the tables that overlap each.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use calve_core::fleet::Budget;
use calve_core::{
    ErrorKind, IgnoredTables, ListedTable, PortError, SiblingPorts, Siblings, TableListing, TableMetadata,
    async_trait,
};
use futures::lock::Mutex;

use super::first_look::Look;
use super::{Run, TableReport};
use crate::Error;
use crate::files::Files;
use crate::ownership::{ManifestsOf, OtherTables, Surveyor, port_error, ports_of};
use crate::runtime::Runtime;
use crate::services::{ForeignPlaces, Place, Services, Survey};

/// A run can take hours, so it lists the catalog again this often, and looks at the tables that are new.
const LISTING_FRESH_FOR_MS: u64 = 60_000;

pub(super) struct SharedSurvey {
    pub(super) first: Arc<Survey>,
    /// With the time when it was finished.
    latest: Mutex<(Arc<Survey>, i64)>,
    files: Files,
    /// The tables that any table with work ignores.
    ignored: IgnoredTables,
    ignored_by_all: IgnoredTables,
    uuids: HashSet<String>,
}

impl Run<'_> {
    /// Places every table of the catalog, unless none of `looks` has work, or the run is stopped.
    pub(super) async fn survey(&self, listing: TableListing, looks: &[Look]) -> Option<SharedSurvey> {
        let Services { mut files, catalog, .. } = looks.iter().find_map(|look| look.services.clone())?;
        let (Budget { concurrency, memory_limit, .. }, observer) =
            (self.options.budget, self.options.observer.clone());
        files.runtime = Runtime { concurrency: concurrency.max(1), memory_limit, observer, ..files.runtime };
        let working = looks.iter().filter(|look| look.has_work());
        let uuids = working
            .clone()
            .filter_map(|look| look.locations_of_run.as_ref()?.uuid())
            .map(str::to_owned)
            .collect();
        let lists = Vec::from_iter(working.map(|look| self.policy.rules(&look.report.name).ignored.names));
        let (mut ignored, mut ignored_by_all) = (catalog.ignored.clone(), catalog.ignored);
        ignored_by_all.names.retain(|name| lists.iter().all(|list| list.contains(name)));
        ignored.names.extend(lists.concat());
        ignored.names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        ignored.names.dedup();

        let surveyor = Surveyor {
            tables: self,
            files: &files,
            ignored: &ignored,
            ignored_by_all: &ignored_by_all,
            manifests_of: ManifestsOf::Twins(&uuids),
        };
        let place =
            |look: &Look| Some((look.listed.clone(), surveyor.place(&look.listed, look.locations.clone()?)));
        let first = self
            .place_tables(
                &surveyor,
                Some(listing),
                looks.iter().filter_map(place).collect(),
                ForeignPlaces::default(),
            )
            .await
            .ok()?;
        // Later surveys run beside the tables' own work, and show no progress.
        files.runtime.observer = Arc::new(());
        Some(SharedSurvey {
            latest: Mutex::new((first.clone(), files.runtime.clock.now_ms())),
            first,
            files,
            ignored,
            ignored_by_all,
            uuids,
        })
    }

    async fn place_tables(
        &self,
        surveyor: &Surveyor<'_>,
        listing: Option<TableListing>,
        known: HashMap<ListedTable, Place>,
        foreign: ForeignPlaces,
    ) -> Result<Arc<Survey>, Error> {
        self.stop.or(async { Ok(Arc::new(surveyor.survey(listing, known, foreign).await)) }).await
    }

    async fn fresh_survey(&self, shared: &SharedSurvey) -> Result<Arc<Survey>, Error> {
        let (mut latest, clock) = (shared.latest.lock().await, &shared.files.runtime.clock);
        if clock.now_ms().abs_diff(latest.1) > LISTING_FRESH_FOR_MS {
            let surveyor = Surveyor {
                tables: self,
                files: &shared.files,
                ignored: &shared.ignored,
                ignored_by_all: &shared.ignored_by_all,
                manifests_of: ManifestsOf::Twins(&shared.uuids),
            };
            let known = HashMap::from_iter(latest.0.tables.iter().cloned());
            *latest =
                (self.place_tables(&surveyor, None, known, latest.0.foreign.clone()).await?, clock.now_ms());
        }
        Ok(latest.0.clone())
    }

    /// Opens the table `name`, with the tables that overlap it as its siblings.
    pub(super) async fn open_among(
        &self,
        shared: &SharedSurvey,
        name: &str,
        share: Budget,
    ) -> Result<(Services, TableMetadata), Error> {
        let survey = self.fresh_survey(shared).await?;
        let (mut services, metadata) = self.open(name, share).await?;
        let mut others = BTreeMap::new();
        for at in survey.overlaps.of(&services.files.locations_of_run(&metadata)) {
            let (other, place) = &survey.tables[at];
            if other.name != name && place.error.is_none() {
                let opened = self.open(&other.name, share).await;
                others.insert(other.name.clone(), opened.map(|(services, _)| services).map_err(port_error));
            }
        }
        let catalog = &mut services.catalog;
        (catalog.survey, catalog.name_in_survey) = (Some(survey), Some(name.to_owned()));
        catalog.siblings = Some(Arc::new(Opened(others)));
        services.state.start_from(Some(metadata.clone()));
        Ok((services, metadata))
    }
}

#[async_trait]
impl OtherTables for Run<'_> {
    async fn list(&self) -> Result<TableListing, PortError> {
        self.warehouse.list(&self.options.patterns).await.map_err(port_error)
    }

    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, PortError> {
        self.warehouse.locate(table).await.map_err(port_error)
    }

    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, PortError> {
        self.warehouse.partition_locations(table).await.map_err(port_error)
    }

    async fn open(&self, name: &str) -> Result<(TableMetadata, SiblingPorts), PortError> {
        let (services, metadata) = Run::open(self, name, self.options.budget).await.map_err(port_error)?;
        Ok((metadata, ports_of(&services)))
    }
}

/// The positions of the `looks` that have work, so that no two from different groups overlap.
pub(super) fn groups(survey: &Survey, looks: &[Look]) -> Vec<Vec<usize>> {
    let due = looks.iter().enumerate().filter(|(_, look)| look.has_work());
    let due: HashMap<_, _> = due.map(|(at, look)| (&look.listed, at)).collect();
    let placed = survey.tables.iter().enumerate().filter(|(_, (table, _))| due.contains_key(table));
    let placed =
        placed.filter_map(|(at, (table, _))| Some((at, looks[due[table]].locations_of_run.as_ref()?)));
    let groups = survey.overlaps.groups(placed.collect());
    groups.into_iter().map(|group| group.into_iter().map(|at| due[&survey.tables[at].0]).collect()).collect()
}

pub(super) fn with_overlaps(survey: &Survey, look: Look) -> TableReport {
    let overlapping = look.locations_of_run.iter().flat_map(|locations| survey.overlaps.of(locations));
    let names =
        overlapping.map(|at| survey.tables[at].0.name.clone()).filter(|name| *name != look.report.name);
    TableReport { overlaps: names.collect(), ..look.report }
}

struct Opened(BTreeMap<String, Result<Services, PortError>>);

impl Opened {
    fn table(&self, name: &str) -> Result<&Services, PortError> {
        let moved =
            || PortError::new(ErrorKind::Other, name, "it has come to overlap this table during the run");
        self.0.get(name).ok_or_else(moved)?.as_ref().map_err(Clone::clone)
    }
}

#[async_trait]
impl Siblings for Opened {
    async fn names(&self) -> Result<Vec<String>, PortError> {
        Ok(self.0.keys().cloned().collect())
    }

    async fn load(&self, name: &str) -> Result<TableMetadata, PortError> {
        self.table(name)?.state.source.load().await
    }

    async fn ports(&self, name: &str) -> Result<SiblingPorts, PortError> {
        self.table(name).map(ports_of)
    }
}
