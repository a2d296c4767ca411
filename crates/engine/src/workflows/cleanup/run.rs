//! One cleanup, from the reload to the removal of the intents.

use std::collections::HashSet;
use std::sync::Arc;

use calve_core::ownership::{Action, Ownership};
use calve_core::planner::{OnMissing, Planner};
use calve_core::{
    CleanupLevel, ErrorKind, FileBatch, Intent, IntentState, PortError, Refusal, SnapshotId, TableMetadata,
};

use super::{CleanupReport, ResumeOptions, ReusablePlan, remembered};
use crate::commit::tidy;
use crate::delete::{Deleting, RetainedState};
use crate::ownership::check_ownership_in;
use crate::services::Services;
use crate::state::TableState;
use crate::{Error, Notice};

/// How often a run writes its intent again before it gives up.
const MAX_REWRITES: usize = 4;

/// What a cleanup does about the garbage that earlier ones kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remembered {
    Leave,
    /// Deletes what it may.
    Delete,
    /// Also forgets the files that no longer exist.
    DeleteAndCheck,
}

pub(crate) struct Cleanup<'a> {
    pub(crate) services: Services,
    /// The run's right to act, once it has asked.
    pub(crate) ownership: Option<Ownership>,
    /// An earlier state of the same table.
    pub(crate) before: &'a TableMetadata,
    /// This run's intent, whose commit has a definite outcome.
    pub(crate) own: Option<Arc<Intent>>,
    /// Whether that commit may have left a file or a stale version hint.
    pub(crate) needs_tidying: bool,
    /// The snapshots that this run's commit is known to have removed.
    pub(crate) removed: Vec<SnapshotId>,
    pub(crate) remembered: Remembered,
    pub(crate) options: ResumeOptions,
}

impl<'a> Cleanup<'a> {
    /// A cleanup that follows no commit of this run.
    pub(crate) fn new(
        services: Services,
        before: &'a TableMetadata,
        options: ResumeOptions,
        remembered: Remembered,
    ) -> Self {
        Self {
            services,
            ownership: None,
            before,
            own: None,
            needs_tidying: false,
            removed: Vec::new(),
            remembered,
            options,
        }
    }

    pub(crate) async fn run(mut self, planned: Option<ReusablePlan>) -> CleanupReport {
        let mut report = CleanupReport::default();
        report.error = Box::pin(self.clean(planned, &mut report)).await.err();
        if report.error == Some(Error::Interrupted) {
            Box::pin(self.check_refs_before_stopping()).await;
        }
        remembered::notice(&self.services, report.remembered);
        report
    }

    async fn clean(
        &mut self,
        mut planned: Option<ReusablePlan>,
        report: &mut CleanupReport,
    ) -> Result<(), Error> {
        let mut state = self.with_own(self.state_after_commit().await?).await?;
        self.notice_lower_level(&state);
        let mut race = state.race;
        let ownership = loop {
            (report.pending, report.remembered) = (state.cleanups.intents.clone(), state.remembered);
            let ownership = self.check_ownership(&mut state).await?;
            if !self.check_refs(&state).await? {
                match Box::pin(self.delete_due(&state, &ownership, planned.take(), report)).await {
                    Err(error) if report.deletions.is_empty() => {
                        self.services.state.excuse(&mut race, error).await?
                    }
                    result => break result.map(|()| ownership)?,
                }
            }
            state = self.with_own(self.load().await?).await?;
        };
        match report.deletions.failed.count {
            0 => self.remove_finished_intents(&state, &ownership, report).await,
            _ => self.fold_intents(&state, &ownership, report).await,
        }
    }

    /// The right to do what `state` asks for. An earlier answer serves if it allows that much.
    pub(super) async fn check_ownership(&mut self, state: &mut TableState) -> Result<Ownership, Error> {
        let action = if self.has_files_due(state) { Action::CleanUp } else { Action::Commit };
        if let Some(ownership) =
            self.ownership.as_ref().filter(|it| it.allows_deletes() || action == Action::Commit)
        {
            return Ok(ownership.clone());
        }
        Ok(self.ownership.insert(check_ownership_in(&mut self.services, state, action).await?).clone())
    }

    fn has_files_due(&self, state: &TableState) -> bool {
        state.cleanups.ready_to_delete.iter().any(|(_, level)| *level != CleanupLevel::None)
            || self.takes_remembered(state)
    }

    /// A saved plan cannot show remembered files, so a run within one leaves them.
    fn takes_remembered(&self, state: &TableState) -> bool {
        self.remembered != Remembered::Leave
            && state.remembered.count > 0
            && self.services.state.saved_plan.is_none()
    }

    async fn load(&self) -> Result<TableState, Error> {
        self.services.state.load_with(self.own.as_ref()).await
    }

    /// `state`, or a later one that has this run's intent. Without it the run would look finished.
    async fn with_own(&self, mut state: TableState) -> Result<TableState, Error> {
        let Some(own) = &self.own else { return Ok(state) };
        for _ in 0..MAX_REWRITES {
            if state.cleanups.usable().any(|intent| intent.id == own.id) {
                return Ok(state);
            }
            // Another run took this one for dead, or abandoned the intent, during the commit.
            self.services.intents.write(own).await?;
            state = self.load().await?;
        }
        Err(PortError::new(ErrorKind::Other, &own.id, "this intent keeps vanishing from the journal").into())
    }

    /// Some catalogs answer from a cache. In a state from before the commit, this run's intent would look finished.
    async fn state_after_commit(&self) -> Result<TableState, Error> {
        let mut backoff = self.services.runtime.backoff(self.before.properties().status_check()?);
        loop {
            let state = self.load().await?;
            if !self.removed.iter().any(|id| state.metadata.contains(*id)) {
                return Ok(state);
            }
            if !backoff.wait().await {
                let message = "the catalog accepted the commit, but still shows the expired snapshots";
                return Err(Error::CommitUnknown(PortError::new(
                    ErrorKind::Other,
                    state.metadata.file(),
                    message,
                )));
            }
        }
    }

    fn notice_lower_level(&self, state: &TableState) {
        let Some(own) = &self.own else { return };
        for lower in state.cleanups.usable().filter(|intent| intent.level < own.level) {
            let named: HashSet<_> = lower.snapshot_ids().collect();
            if own.snapshot_ids().any(|id| named.contains(&id)) {
                self.services.runtime.observer.notice(Notice::LevelLowered { intent_id: lower.id.clone() });
            }
        }
    }

    async fn delete_due(
        &self,
        state: &TableState,
        ownership: &Ownership,
        planned: Option<ReusablePlan>,
        report: &mut CleanupReport,
    ) -> Result<(), Error> {
        let services = &self.services;
        if state.has_moved_entries {
            services.intents.copy_moved_entries(&state.metadata).await?;
        }
        if !self.has_files_due(state) {
            return Ok(());
        }
        // A fast clock would end a grace period early.
        let ends_grace =
            |it: &Arc<Intent>| it.created_ms < it.deadline_ms && it.deadline_ms <= state.loaded_ms;
        if state.cleanups.usable().any(ends_grace) {
            services.intents.check_clock(&state.metadata).await?;
        } else if self.own.is_none() {
            services.intents.check_removable().await?;
        }
        // The set of snapshots to clean up is fixed now. If a reload shrank it, this run would remove their intent
        // without deleting their files.
        let due: HashSet<_> =
            state.cleanups.ready_to_delete.iter().map(|(root, _)| root.snapshot.id()).collect();
        let retained = |state: &TableState| {
            let held = state.cleanups.still_retained.iter().filter(|root| !due.contains(&root.snapshot.id()));
            RetainedState::new(state, held.cloned().collect())
        };
        let reload = || async {
            let state = self.load().await?;
            let holds =
                state.cleanups.usable().filter(|it| it.is_undo_hold() && it.deadline_ms > state.loaded_ms);
            match holds
                .flat_map(|hold| hold.snapshot_ids())
                .any(|id| due.contains(&id) && !state.metadata.contains(id))
            {
                true => Err(Refusal::Undoing.into()),
                false => Ok(retained(&state)),
            }
        };
        let (ReusablePlan { mut plan, remembered: tried, .. }, first) =
            match planned.filter(|planned| planned.serves(state, ownership, self.own.as_deref())) {
                Some(planned) => (planned, retained(state)),
                None => (self.plan_due(state, ownership).await?, reload().await?),
            };
        report.missing_manifest_lists.clone_from(&plan.planner.summary().missing_manifest_lists);
        // Before their manifests go, which are the only other record of these files.
        let has_added = remembered::add(services, state, &plan.garbage).await?;
        Deleting { services, plan: &mut plan, deletions: &mut report.deletions, reload }.run(first).await?;

        if self.takes_remembered(state) && report.deletions.failed.count == 0 {
            remembered::remove_finished(
                services,
                state,
                &tried,
                &plan.garbage,
                self.remembered == Remembered::DeleteAndCheck,
            )
            .await?;
        }
        if has_added || self.takes_remembered(state) {
            report.remembered = remembered::total(services).await?;
        }
        Ok(())
    }

    /// Plans afresh from the snapshots in the intents.
    pub(super) async fn plan_due(
        &self,
        state: &TableState,
        ownership: &Ownership,
    ) -> Result<ReusablePlan, Error> {
        let (services, due) = (&self.services, &state.cleanups.ready_to_delete);
        let due_ids: HashSet<_> = due.iter().map(|(root, _)| root.snapshot.id()).collect();
        let is_acted_on = |intent: &Intent| intent.snapshot_ids().any(|id| due_ids.contains(&id));
        let is_overridden =
            state.cleanups.usable().any(|intent| intent.ignore_summary_totals && is_acted_on(intent));
        let tried = match self.takes_remembered(state) {
            true => remembered::candidates(services, state, ownership).await?,
            false => FileBatch::default(),
        };
        let mut options = services.planner_options(ownership, state.also_retained());
        (options.on_missing_expired, options.more_candidates) = (OnMissing::Ignore, tried.clone());
        options.check_summary_totals = !self.options.ignore_summary_totals && !is_overridden;
        let planner = Planner::for_snapshots(&state.metadata, due.clone(), options)?;
        Ok(ReusablePlan::new(services.executor.plan(&services.files, planner).await?, due, tried, state))
    }

    async fn remove_finished_intents(
        &self,
        state: &TableState,
        ownership: &Ownership,
        report: &mut CleanupReport,
    ) -> Result<(), Error> {
        for due in state.cleanups.intents.iter().filter(|pending| pending.state == IntentState::Due) {
            self.remove_intent(&due.id, state, ownership).await?;
            report.pending.retain(|pending| pending.id != due.id);
            report.finished_intents.push(due.id.clone());
        }
        Ok(())
    }

    /// Replaces the due intents by one, so that a file which can never be deleted does not cost one a night.
    async fn fold_intents(
        &self,
        state: &TableState,
        ownership: &Ownership,
        report: &mut CleanupReport,
    ) -> Result<(), Error> {
        let intents = &self.services.intents;
        let Some((new, old_ids)) = state.cleanups.fold_due(|| intents.blank(&state.metadata)) else {
            return Ok(());
        };
        for intent in &new {
            intents.write(intent).await?;
        }
        for id in old_ids {
            self.remove_intent(id, state, ownership).await?;
        }
        report.pending = self.services.state.load().await?.cleanups.intents;
        Ok(())
    }

    async fn remove_intent(
        &self,
        id: &str,
        state: &TableState,
        ownership: &Ownership,
    ) -> Result<(), PortError> {
        if self.needs_tidying || self.own.as_ref().is_none_or(|own| own.id != id) {
            tidy(&self.services, ownership, &state.metadata, id).await;
        }
        self.services.intents.remove(id).await
    }
}
