//! Deleting the orphans of a plan.

use calve_core::Refusal;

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
        let live = reload().await?;
        let mut deletions = Deletions::default();
        match (Deleting { table, scan: &mut self.scan, deletions: &mut deletions, reload }).run(live).await {
            Err(error) if deletions.deleted.total().count + deletions.failed.count == 0 => Err(error),
            result => Ok(OrphanReport { deletions, error: result.err() }),
        }
    }
}
