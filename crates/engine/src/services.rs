//! The services of one run, which its workflow passes to the steps that need them.

use std::sync::Arc;

use calve_core::internal::compact::{ManifestEditor, OpenRewriter};
use calve_core::internal::repair::EntryPicker;
use calve_core::internal::{ForeignIndex, Overlaps, TableLocations};
use calve_core::ownership::Ownership;
use calve_core::planner::PlannerOptions;
use calve_core::{
    Committer, IgnoredTables, ListedTable, ManifestWriter, PortError, Refusal, Siblings, SnapshotRoot,
    Undeleter,
};

use crate::Error;
use crate::executor::Executor;
use crate::files::Files;
use crate::journal::Intents;
use crate::runtime::Runtime;
use crate::state::StateLoader;

pub(crate) type Compactor = (Arc<dyn ManifestEditor>, Arc<OpenRewriter>);

#[derive(Clone)]
pub(crate) struct Services {
    pub(crate) runtime: Runtime,
    pub(crate) state: StateLoader,
    pub(crate) intents: Intents,
    pub(crate) files: Files,
    pub(crate) executor: Arc<dyn Executor>,
    pub(crate) catalog: CatalogTables,
    pub(crate) committer: Option<Arc<dyn Committer>>,
    pub(crate) writer: Option<Arc<dyn ManifestWriter>>,
    pub(crate) compactor: Option<Compactor>,
    pub(crate) picker: Option<Arc<dyn EntryPicker>>,
    pub(crate) undeleter: Option<Arc<dyn Undeleter>>,
    pub(crate) is_read_only: bool,
    /// Why the catalog or the store allows no change.
    pub(crate) refusal: Option<Arc<PortError>>,
}

/// The other tables of the catalog.
#[derive(Clone, Default)]
pub(crate) struct CatalogTables {
    pub(crate) siblings: Option<Arc<dyn Siblings>>,
    pub(crate) ignored: IgnoredTables,
    /// Where they were when this run last looked.
    pub(crate) survey: Option<Arc<Survey>>,
    /// Set if the survey serves many tables. It then includes this one, and its owner keeps it up to date.
    pub(crate) name_in_survey: Option<String>,
}

/// The places of a catalog's tables. It keeps no metadata, of which a catalog has too much.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub(crate) tables: Vec<(ListedTable, Place)>,
    pub(crate) overlaps: Overlaps,
    /// See [`TableListing::others`](calve_core::TableListing::others).
    pub(crate) others: ForeignIndex,
    /// What `others` was made from.
    pub(crate) foreign: ForeignPlaces,
}

/// Where the entries that calve cannot open have files.
#[derive(Debug, Clone, Default)]
pub(crate) struct ForeignPlaces {
    pub(crate) entries: Vec<ListedTable>,
    /// The entries that were placed by their metadata files.
    pub(crate) located: Vec<(ListedTable, Place)>,
    pub(crate) partitions: Vec<(ListedTable, Partitions)>,
    pub(crate) partitions_fresh_until_ms: i64,
}

/// The [unusual partitions](calve_core::internal::unusual_partitions) of a table.
pub(crate) type Partitions = Result<Arc<[String]>, PortError>;

impl ForeignPlaces {
    /// The entries that could not be read, and for each whether something is known of its place.
    pub(crate) fn failures(&self) -> impl Iterator<Item = (&str, &PortError, bool)> {
        let located = self.located.iter().filter_map(|(entry, place)| {
            Some((entry.name.as_str(), place.error.as_ref()?, place.locations.is_some()))
        });
        let partitioned = self.partitions.iter();
        located.chain(
            partitioned.filter_map(|(table, it)| Some((table.name.as_str(), it.as_ref().err()?, false))),
        )
    }
}

/// What is known of one table's place.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    pub(crate) locations: Option<TableLocations>,
    /// Why its metadata could not be read.
    pub(crate) error: Option<PortError>,
}

impl Survey {
    /// The tables and namespaces that could not be read.
    pub(crate) fn failures(&self) -> impl Iterator<Item = (&str, &PortError)> {
        let own = self
            .tables
            .iter()
            .filter_map(|(table, place)| Some((table.name.as_str(), place.error.as_ref()?)));
        own.chain(self.foreign.failures().map(|(name, error, _)| (name, error)))
    }
}

impl Services {
    pub(crate) fn check_writable(&self) -> Result<(), Error> {
        match self.refusal.as_deref() {
            Some(refusal) => Err(refusal.clone().into()),
            None if self.is_read_only => Err(Refusal::ReadOnly.into()),
            None => Ok(()),
        }
    }

    pub(crate) fn committer(&self) -> Result<Arc<dyn Committer>, Error> {
        self.check_writable()?;
        Ok(self.committer.clone().ok_or(Refusal::ReadOnly)?)
    }

    /// The run's settings, for a planner.
    pub(crate) fn planner_options(
        &self,
        ownership: &Ownership,
        also_retained: Vec<SnapshotRoot>,
    ) -> PlannerOptions {
        let mut options = PlannerOptions::default();
        // A cleanup loads the other tables again until none of their snapshots has gone.
        options.on_missing_also_retained = calve_core::planner::OnMissing::Ignore;
        options.paths = (*self.runtime.rules).clone();
        (options.memory_limit, options.manifest_lists_ahead) =
            (self.runtime.memory_limit, self.runtime.concurrency);
        (options.ownership, options.also_retained) = (Some(ownership.clone()), also_retained);
        (options.saved_plan, options.check_heads) = (self.state.saved_plan.clone(), false);
        options.asks_for_summaries = self.files.cache.is_some();
        options
    }

    /// The same services, for the steps that must finish even after a cancellation.
    pub(crate) fn uncancellable(&self) -> Self {
        let mut services = self.clone();
        let Self { runtime, state, intents, files, .. } = &mut services;
        for runtime in [
            runtime,
            &mut state.runtime,
            &mut state.intents.runtime,
            &mut intents.runtime,
            &mut files.runtime,
        ] {
            runtime.cancel = runtime.cancel.of_waits_only();
        }
        services
    }
}
