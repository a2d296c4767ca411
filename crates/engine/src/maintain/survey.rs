//! The first look at each table. It keeps no metadata, of which a warehouse has too much.

use calve_core::fleet::{Budget, Footprint, Rules, manifest_count};
use calve_core::{IntentState, SnapshotRoot, TableMetadata};
use futures::{StreamExt, stream};

use super::{Run, Step, TableReport};
use crate::{Error, Phase, Table};

pub(super) struct Surveyed {
    pub(super) footprint: Result<Footprint, Error>,
    pub(super) report: TableReport,
}

impl Surveyed {
    pub(super) fn has_work(&self) -> bool {
        let report = &self.report;
        report.errors.is_empty()
            && (report.trigger.is_some() || report.pending.iter().any(|it| it.state == IntentState::Due))
    }
}

impl Run<'_> {
    /// Of tables that are not `chosen`, only the footprints matter.
    pub(super) async fn survey(&self, names: Vec<String>, is_chosen: bool) -> Vec<Surveyed> {
        self.options.observer.start(Phase::LoadTables, Some(names.len() as u64));
        let (at_once, share) = self.options.budget.split(names.len());
        stream::iter(names).map(|name| self.look_at(name, is_chosen, share)).buffered(at_once).collect().await
    }

    async fn look_at(&self, name: String, is_chosen: bool, share: Budget) -> Surveyed {
        let rules = self.policy.rules(&name);
        let opened = self.open(&name, share).await;
        let footprint = opened.as_ref().map(|(table, metadata)| Footprint::new(metadata, &table.rules));
        let footprint = footprint.map_err(Clone::clone);
        let mut report = TableReport { name, is_skipped: rules.skip, ..TableReport::default() };
        if is_chosen && !rules.skip {
            let assessed = match opened {
                Ok((table, metadata)) => assess(table, metadata, &rules, &mut report).await,
                Err(error) => Err(error),
            };
            report.errors.extend(assessed.err().map(|error| (Step::Load, error)));
        }
        self.options.observer.advance(1);
        Surveyed { footprint, report }
    }
}

async fn assess(
    table: Table,
    metadata: TableMetadata,
    rules: &Rules,
    report: &mut TableReport,
) -> Result<(), Error> {
    let policy = rules.retention.policy(&metadata, table.clock.now_ms())?;
    let manifests = manifest_count(&metadata);
    report.trigger = rules.triggers.fired(&metadata, &policy, manifests);
    if report.trigger.is_none() && rules.triggers.manifests.is_some() && manifests.is_none() {
        let heads = SnapshotRoot::all(&metadata, metadata.current_snapshot());
        if let Some((_, list)) = table.read_lists(heads.iter().collect()).next().await {
            report.trigger = rules.triggers.fired(&metadata, &policy, Some(list?.rows.len() as u64));
        }
    }
    if report.trigger.is_none() {
        report.pending = table.starting_from(metadata).intents().await?;
    }
    Ok(())
}
