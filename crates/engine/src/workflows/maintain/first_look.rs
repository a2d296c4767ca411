//! The first look at each table. It keeps no metadata, of which a warehouse has too much.

use std::collections::BTreeSet;

use calve_core::fleet::{Budget, Rules, manifest_count};
use calve_core::internal::{TableLocations, checkpoint_keys_in_use};
use calve_core::{IntentState, ListedTable, PortError, SnapshotRoot, TableMetadata};
use futures::{StreamExt, stream};
use tracing::Instrument;

use super::{Run, Step, TableHealth, TableReport, span_of};
use crate::ownership::port_error;
use crate::services::Services;
use crate::{Error, Phase};

pub(super) struct Look {
    pub(super) listed: ListedTable,
    /// `None` if the survey of the catalog can learn more of this table than the first look did.
    pub(super) locations: Option<Result<TableLocations, PortError>>,
    /// See [`TableLocations::of_run`].
    pub(super) locations_of_run: Option<TableLocations>,
    /// Those of one table that has work are kept, for the survey.
    pub(super) services: Option<Services>,
    /// Whether its journal has work that no trigger waits for.
    has_cleanup: bool,
    /// Whether it gets a compaction or a verification. The metadata cannot show the need for either.
    needs_reading: bool,
    /// See [`checkpoint_keys_in_use`].
    pub(super) checkpoint_keys: Vec<(String, bool)>,
    pub(super) report: TableReport,
}

impl Look {
    pub(super) fn has_work(&self) -> bool {
        self.report.errors.is_empty()
            && !self.report.is_postponed
            && (self.report.trigger.is_some() || self.has_cleanup || self.needs_reading)
    }

    /// How urgent its work is. A cleanup that was cut short has no snapshot left to show how long it has waited.
    pub(super) fn overdue_ms(&self) -> u64 {
        if self.has_cleanup { u64::MAX } else { self.report.health.map_or(0, |it| it.overdue_ms) }
    }
}

/// One policy may name a key for many tables, so only a key that none of them has is likely to be misspelt.
pub(super) fn unmatched_checkpoint_keys(looks: &[Look]) -> Vec<String> {
    let keys = |is_in_use: bool| {
        let all = looks.iter().flat_map(|look| &look.checkpoint_keys);
        BTreeSet::from_iter(all.filter(|it| it.1 == is_in_use).map(|it| it.0.clone()))
    };
    Vec::from_iter(&keys(false) - &keys(true))
}

impl Run<'_> {
    pub(super) async fn look_at_all(&self, tables: Vec<ListedTable>) -> Vec<Look> {
        self.options.observer.start(Phase::LoadTables, Some(tables.len() as u64));
        let (at_once, share) = self.options.budget.split(tables.len());
        let look = |(at, table): (usize, ListedTable)| async move {
            let span = span_of(&table.name);
            (at, self.look_at(table, share).instrument(span).await)
        };
        // In any order, so that a table which hangs holds up no other.
        let mut answers = stream::iter(tables.into_iter().enumerate()).map(look).buffer_unordered(at_once);
        let (mut looks, mut has_services) = (Vec::new(), false);
        while let Some((at, mut look)) = answers.next().await {
            look.services = look
                .services
                .take()
                .filter(|_| look.has_work() && !std::mem::replace(&mut has_services, true));
            looks.push((at, look));
        }
        looks.sort_by_key(|(at, _)| *at);
        looks.into_iter().map(|(_, look)| look).collect()
    }

    async fn look_at(&self, listed: ListedTable, share: Budget) -> Look {
        let rules = self.rules(&listed.name);
        let opened = self.open(&listed.name, share).await;
        let locations = match &opened {
            Ok((_, metadata)) if TableLocations::may_import(metadata) => None,
            Ok((services, metadata)) => Some(Ok(services.files.locations(metadata))),
            // Placing a table takes fewer rights than opening it, but is no faster.
            Err(error) => Some(port_error(error.clone())).filter(PortError::is_retryable).map(Err),
        };
        let locations_of_run = opened.as_ref().ok().map(|(it, metadata)| it.files.locations_of_run(metadata));
        let services = opened.as_ref().ok().map(|(services, _)| services.clone());
        // Only an expiry finishes earlier cleanups, so without one a table with no step has nothing to do.
        let is_skipped = rules.skip
            || !(self.takes(Step::Expire) || rules.compact || rules.merge || rules.sweep || rules.verify);
        let metadata = opened.iter().map(|(_, metadata)| metadata).filter(|_| !is_skipped && rules.expire);
        let checkpoint_keys =
            metadata.flat_map(|it| checkpoint_keys_in_use(it, &rules.retention.checkpoint_keys)).collect();
        let mut report = TableReport { name: listed.name.clone(), is_skipped, ..TableReport::default() };
        let assessed = match opened {
            _ if is_skipped => Ok(false),
            Ok((services, metadata)) => {
                self.stop
                    .or(assess(services, metadata, &rules, self.options.time_limit.is_some(), &mut report))
                    .await
            }
            Err(error) => Err(error),
        };
        let has_cleanup = assessed == Ok(true);
        if let Err(error) = assessed {
            report.add_error(Step::Load, error, self.stop.is_cancelled());
        }
        self.options.observer.advance(1);
        let needs_reading = (rules.compact || rules.verify) && !is_skipped;
        Look {
            listed,
            locations,
            locations_of_run,
            services,
            has_cleanup,
            needs_reading,
            checkpoint_keys,
            report,
        }
    }
}

/// Finds the table's trigger. Returns whether the journal has work, where that decides whether or when the table
/// is served.
async fn assess(
    mut services: Services,
    metadata: TableMetadata,
    rules: &Rules,
    has_time_limit: bool,
    report: &mut TableReport,
) -> Result<bool, Error> {
    let policy = rules.retention.policy(&metadata, services.runtime.clock.now_ms())?;
    let manifests = manifest_count(&metadata);
    report.health = Some(TableHealth::of(&metadata, rules.expire.then_some(&policy)));
    report.trigger = rules.triggers.fired(&metadata, &policy, manifests);
    if report.trigger.is_none() && rules.triggers.manifests.is_some() && manifests.is_none() {
        let heads = SnapshotRoot::all(&metadata, metadata.current_snapshot());
        if let Some((_, list)) = services.files.read_lists(heads.iter().collect()).next().await {
            report.trigger = rules.triggers.fired(&metadata, &policy, Some(list?.rows.len() as u64));
        }
    }
    if report.trigger.is_some() && !has_time_limit {
        return Ok(false);
    }
    services.state.start_from(Some(metadata));
    let state = services.state.load().await?;
    if report.trigger.is_some() {
        return Ok(state.cleanups.intents.iter().any(|it| it.state == IntentState::Due));
    }
    (report.pending, report.remembered) = (state.cleanups.intents, state.remembered);
    let may_delete_remembered =
        state.remembered.count > 0 && !services.runtime.rules.allowed_roots.is_empty();
    Ok(may_delete_remembered
        || state.has_moved_entries
        || report.pending.iter().any(|it| it.state == IntentState::Due))
}
