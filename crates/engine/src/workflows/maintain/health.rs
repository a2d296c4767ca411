//! The figures that show whether maintenance keeps up with a table.

use calve_core::fleet::{Budget, manifest_count, overdue_ms};
use calve_core::internal::SmallFileCount;
use calve_core::{Retention, RetentionPolicy, Snapshot, SnapshotRoot, TableMetadata, Tally};
use futures::{StreamExt, stream};

use super::{Run, TableReport};
use crate::services::Services;
use crate::workflows::inspect::Inspection;
use crate::{Error, Notice};

/// A table's state. A figure that takes more than the metadata is `None` unless it was
/// [measured](crate::MaintainOptions::measure_health).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableHealth {
    /// How many snapshots the table has.
    pub snapshots: u64,
    /// When the oldest one was committed.
    pub oldest_snapshot_ms: Option<i64>,
    /// For how long a snapshot has been waiting to expire.
    pub overdue_ms: u64,
    /// The manifests of the current snapshot.
    pub manifests: Option<u64>,
    /// Its data files that are small enough to compact.
    pub small_files: Option<Tally>,
    /// Its delete files.
    pub delete_files: Option<Tally>,
    /// The files that only pending cleanups hold.
    pub pending: Option<Tally>,
}

impl TableHealth {
    /// `policy` is that of the table's expiry, if it gets one.
    pub(super) fn of(metadata: &TableMetadata, policy: Option<&RetentionPolicy>) -> Self {
        let policy = policy.filter(|_| metadata.properties().gc_enabled() == Ok(true));
        Self {
            snapshots: metadata.snapshots().len() as u64,
            oldest_snapshot_ms: metadata.snapshots().iter().map(Snapshot::timestamp_ms).min(),
            overdue_ms: policy.map_or(0, |policy| overdue_ms(metadata, policy)),
            manifests: manifest_count(metadata),
            ..Self::default()
        }
    }
}

impl Run<'_> {
    /// Measures those of the tables that have loaded.
    pub(super) async fn measure(&self, reports: Vec<&mut TableReport>) {
        let (at_once, share) = self.options.budget.split(reports.len());
        let loaded = reports.into_iter().filter(|it| it.health.is_some());
        let measures = Vec::from_iter(loaded.map(|report| self.measure_one(report, share)));
        stream::iter(measures).buffer_unordered(at_once).count().await;
    }

    /// A figure is worth no failure, so a table keeps its earlier ones after an error.
    pub(super) async fn measure_one(&self, report: &mut TableReport, share: Budget) {
        let rules = self.policy.rules(&report.name);
        let measured = async {
            let (services, metadata) = self.open(&report.name, share).await?;
            let policy = rules.retention.policy(&metadata, services.runtime.clock.now_ms())?;
            let health = TableHealth::of(&metadata, rules.expire.then_some(&policy));
            let health = with_files(&services, &metadata, health).await?;
            let pending = match report.pending.is_empty() {
                true => Tally::default(),
                false => Box::pin(Inspection(&services).usage(&Retention::default())).await?.pending,
            };
            Ok(TableHealth { pending: Some(pending), ..health })
        };
        match self.stop.or(measured).await {
            Ok(health) => report.health = Some(health),
            Err(Error::Interrupted) => {}
            Err(error) => self.observer_of(&report.name).notice(Notice::NotMeasured(error.to_string())),
        }
    }
}

async fn with_files(
    services: &Services,
    metadata: &TableMetadata,
    health: TableHealth,
) -> Result<TableHealth, Error> {
    let (files, heads) = (&services.files, SnapshotRoot::all(metadata, metadata.current_snapshot()));
    let list = files.read_lists(heads.iter().collect()).next().await.map(|(_, list)| list).transpose()?;
    let (rows, mut count) = (list.map(|list| list.rows).unwrap_or_default(), SmallFileCount::new(metadata));
    let mut batches = files.read_manifests(rows.iter().collect());
    while let Some((_, batch)) = batches.next().await {
        count.add(batch?.iter());
    }
    let found = count.finish();
    Ok(TableHealth {
        manifests: Some(rows.len() as u64),
        small_files: Some(found.data),
        delete_files: Some(found.deletes),
        ..health
    })
}
