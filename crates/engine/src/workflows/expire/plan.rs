//! Selecting the snapshots, planning their files and checking the limits. A preview ends here.

use calve_core::internal::{checkpoint_keys_in_use, unused_metadata};
use calve_core::ownership::Action;
use calve_core::planner::{OnMissing, Planner};
use calve_core::{
    FileBatch, IntentState, PendingIntent, Removal, RetentionPolicy, Selection, SnapshotRoot, TableMetadata,
    Tally,
};

use super::ExpireOptions;
use crate::drive::drive;
use crate::executor::Plan;
use crate::ownership::check_ownership_in;
use crate::services::Services;
use crate::state::TableState;
use crate::workflows::cleanup::{Remembered, ResumePlan, ReusablePlan, remembered, resume};
use crate::{Error, Garbage, Notice};

/// What an expiry would do. Nothing has changed yet; [`apply`](Self::apply) carries it out.
pub struct ExpiryPlan {
    pub(super) services: Services,
    pub(super) options: ExpireOptions,
    /// The state that it was made on.
    pub(super) state: TableState,
    pub(super) action: Action,
    pub(super) policy: RetentionPolicy,
    pub(super) selection: Selection,
    pub(super) removal: Removal,
    pub(super) planned: ReusablePlan,
}

pub(crate) async fn plan(services: &Services, options: &ExpireOptions) -> Result<ExpiryPlan, Error> {
    services.intents.check_grace(options.grace)?;
    let now_ms = services.runtime.clock.now_ms();
    let plan = |state| plan_on(services.clone(), state, options, now_ms);
    services.state.retry_on_race(services.state.load().await?, plan).await
}

async fn plan_on(
    mut services: Services,
    mut state: TableState,
    options: &ExpireOptions,
    now_ms: i64,
) -> Result<ExpiryPlan, Error> {
    let metadata = &state.metadata.clone();
    options.check_properties(metadata)?;
    let policy = options.retention.policy(metadata, now_ms)?;
    let selection = match &services.state.saved_plan {
        Some(saved) => saved.select(metadata, &policy)?,
        None => Selection::new(metadata, &policy)?,
    };
    options.limits.check_snapshots(selection.expired.len())?;
    for (key, _) in checkpoint_keys_in_use(metadata, &policy.checkpoint_keys).into_iter().filter(|it| !it.1) {
        services.runtime.observer.notice(Notice::UnmatchedCheckpointKey(key));
    }
    let roots = SnapshotRoot::all(metadata, selection.expired.iter().filter_map(|id| metadata.snapshot(*id)));
    let expired = Vec::from_iter(roots.into_iter().map(|root| (root, options.cleanup)));

    let takes_remembered = options.remembered(&services) != Remembered::Leave && state.remembered.count > 0;
    let action =
        if takes_remembered || !expired.is_empty() { Action::at(options.cleanup) } else { Action::Commit };
    if !options.grace.is_zero() {
        // Even if it deletes nothing, its later deadline would hide the loss of an earlier intent.
        services.intents.check_grace_is_known(&state.cleanups, &state.metadata)?;
    }
    let ownership = check_ownership_in(&mut services, &mut state, action).await?;
    let tried = if takes_remembered {
        remembered::candidates(&services, &state, &ownership).await?
    } else {
        FileBatch::default()
    };

    let mut planning = services.planner_options(&ownership, state.also_retained());
    planning.on_missing_expired = if options.skip_missing { OnMissing::Warn } else { OnMissing::Fail };
    (planning.strategy, planning.more_candidates) = (options.strategy, tried.clone());
    (planning.check_summary_totals, planning.check_heads) =
        (!options.ignore_summary_totals, !services.is_read_only);
    planning.measure_retained_bytes = options.limits.max_percent.is_some();
    let mut plan = services
        .executor
        .plan(&services.files, Planner::for_snapshots(metadata, expired.clone(), planning)?)
        .await?;
    options.limits.check_files(plan.garbage.totals(), plan.planner.summary().retained_bytes)?;

    let mut removal = removal(&services, metadata, &selection, options, &mut plan).await?;
    services.state.saved_plan.iter().for_each(|saved| saved.trim(&mut removal));
    let planned = ReusablePlan::new(plan, &expired, tried, &state);
    Ok(ExpiryPlan { services, options: options.clone(), state, action, policy, selection, removal, planned })
}

/// The change to commit. Finding unused specs takes every retained manifest list that has not been read yet.
pub(super) async fn removal(
    services: &Services,
    metadata: &TableMetadata,
    selection: &Selection,
    options: &ExpireOptions,
    plan: &mut Plan,
) -> Result<Removal, Error> {
    if !options.clean_expired_metadata {
        return Ok(selection.removal());
    }
    plan.planner.read_retained_lists(metadata, &selection.expired)?;
    drive(&services.files, &mut plan.planner, &mut plan.garbage, None).await?;
    Ok(unused_metadata(metadata, selection.removal(), plan.planner.retained_spec_ids())?)
}

impl ExpiryPlan {
    /// The table metadata that the plan was made from.
    pub fn metadata(&self) -> &TableMetadata {
        &self.state.metadata
    }

    /// The options that the plan was made with.
    pub fn options(&self) -> &ExpireOptions {
        &self.options
    }

    /// The cutoff and the other settings in force.
    pub fn policy(&self) -> &RetentionPolicy {
        &self.policy
    }

    /// The snapshots that expire, and why the others stay.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// Everything that the commit will remove from the metadata.
    pub fn removal(&self) -> &Removal {
        &self.removal
    }

    /// The files that only the expiring snapshots reference.
    pub fn garbage(&self) -> &Garbage {
        &self.planned.plan.garbage
    }

    /// Plans the cleanups of earlier runs that applying this plan would also finish, if any is due.
    pub async fn earlier_cleanups(&self) -> Result<Option<ResumePlan>, Error> {
        if self.intents().iter().all(|pending| pending.state != IntentState::Due) {
            return Ok(None);
        }
        resume::plan_with(&self.services, &self.options.of_cleanup(), Remembered::Leave).await.map(Some)
    }

    /// The garbage that earlier cleanups kept because it lies outside the table's locations.
    pub fn remembered(&self) -> Tally {
        self.state.remembered
    }

    /// The pending cleanups of earlier runs. Applying the plan also finishes the cleanups that are due.
    pub fn intents(&self) -> &[PendingIntent] {
        &self.state.cleanups.intents
    }
}
