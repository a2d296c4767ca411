//! Deleting the orphans of a plan.

use calve_core::Refusal;
use calve_core::internal::renew_ownership;
use calve_core::ownership::Action;

use super::OrphanPlan;
use crate::delete::{Deleting, RetainedState};
use crate::ownership::check_ownership;
use crate::workflows::cleanup::Status;
use crate::{Deletions, Error};

/// What an orphan removal did.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
#[must_use = "a removal can end with work left; check its `status`"]
pub struct OrphanReport {
    /// The files that were deleted or kept, or could not be deleted.
    pub deletions: Deletions,
    /// The error that stopped the run after it had deleted some files.
    pub error: Option<Error>,
}

impl OrphanReport {
    /// Whether the orphan removal is finished, or work is left.
    pub fn status(&self) -> Status {
        if self.error.is_some() || self.deletions.failed.count > 0 {
            Status::Incomplete
        } else {
            Status::Done
        }
    }
}

impl OrphanPlan {
    /// Deletes the planned orphans, except for any that the table has referenced since the plan was made.
    pub async fn apply(mut self) -> Result<OrphanReport, Error> {
        self.services.check_writable()?;
        if self.plan.garbage.totals().total().count > 0 {
            self.check_ownership_again().await?;
            // Ages compare this host's clock with the store's.
            self.services.intents.check_clock(&self.metadata).await?;
        }
        let (services, sharing) = (&self.services, &self.sharing_uuids);
        let reload = || async {
            let state = services.state.load().await?;
            Ok(RetainedState::new(
                &state,
                state.cleanups.held(&state.metadata, sharing, &services.catalog.ignored)?,
            ))
        };
        let (mut deletions, mut race) = (Deletions::default(), services.state.race());
        let result = loop {
            let deleting = Deleting { services, plan: &mut self.plan, deletions: &mut deletions, reload };
            match deleting.run(reload().await?).await {
                Err(error) if deletions.is_empty() => services.state.excuse(&mut race, error).await?,
                result => break result,
            }
        };
        match result {
            Err(error) if !deletions.has_acted() => Err(error),
            result => Ok(OrphanReport { deletions, error: result.err() }),
        }
    }

    /// A plan may have waited for days, and the listing was never checked against a table that has come since.
    async fn check_ownership_again(&mut self) -> Result<(), Error> {
        let known = self.services.state.overlapping.clone();
        let ownership =
            check_ownership(&mut self.services, &self.metadata, &[], Action::RemoveOrphans).await?;
        renew_ownership(&mut self.plan.planner, ownership);
        let new =
            self.services.state.overlapping.iter().find(|other| known.iter().all(|it| it.name != other.name));
        new.map_or(Ok(()), |other| Err(Refusal::Overlap { table: other.name.clone() }.into()))
    }
}
