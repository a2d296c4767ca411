//! Deleting the orphans of a plan.

use calve_core::{Refusal, Snapshot};

use super::OrphanPlan;
use super::plan::held_by_intents;
use crate::delete::{Deleting, Live};
use crate::{Deletions, Error, Status};

/// What a sweep did.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct OrphanReport {
    /// The files.
    pub deletions: Deletions,
    /// What stopped it, after it had deleted something.
    pub error: Option<Error>,
}

impl OrphanReport {
    /// How far it got.
    pub fn status(&self) -> Status {
        if self.error.is_some() || self.deletions.failed.count > 0 {
            Status::Incomplete
        } else {
            Status::Done
        }
    }
}

impl OrphanPlan {
    /// Deletes the orphans that the table has not come to reach since the plan was made.
    pub async fn apply(mut self) -> Result<OrphanReport, Error> {
        let table = &self.table;
        if table.is_read_only {
            return Err(Refusal::ReadOnly.into());
        }
        if self.scan.garbage.totals().total().count > 0 {
            // Ages compare this host's clock with the store's.
            table.check_clock(&self.metadata).await?;
        }
        let reload = || async {
            let view = table.view(Some(&self.metadata), None).await?;
            Ok(Live {
                held: held_by_intents(&view, &self.options)?,
                metadata: view.metadata,
                loaded_ms: view.loaded_ms,
            })
        };
        let (mut live, mut deletions) = (reload().await?, Deletions::default());
        let result = loop {
            let before = live.metadata.clone();
            let deleting = Deleting { table, scan: &mut self.scan, deletions: &mut deletions, reload };
            match deleting.run(live).await {
                // Another collector may have expired a snapshot that came since the plan, and deleted its files.
                Err(error @ Error::MissingRetained(_)) if deletions.is_empty() => {
                    live = reload().await?;
                    let is_there = |id| live.metadata.contains(id);
                    if before.snapshots().iter().map(Snapshot::id).all(is_there) {
                        break Err(error);
                    }
                    self.scan.retained.forget_needs();
                }
                result => break result,
            }
        };
        match result {
            Err(error) if deletions.deleted.total().count + deletions.failed.count == 0 => Err(error),
            result => Ok(OrphanReport { deletions, error: result.err() }),
        }
    }
}
