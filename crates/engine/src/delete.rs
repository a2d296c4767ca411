//! Deleting a plan's garbage, phase by phase, against a state that is never more than moments old.

use std::collections::HashSet;

use calve_core::planner::DeletePhase;
use calve_core::{ErrorKind, FileKind, FileRef, PortError, SnapshotRoot, TableMetadata};

use crate::drive::drive;
use crate::executor::{PendingDeletes, Plan, is_stale};
use crate::files::may_not_delete;
use crate::services::Services;
use crate::state::TableState;
use crate::{Deletions, Error, Outcome};

const MAX_LOOKS_AT_OTHERS: usize = 5;

/// What counts as retained, as of one load.
pub(crate) struct RetainedState {
    metadata: TableMetadata,
    /// What intents hold, and what overlapping tables need.
    also_retained: Vec<SnapshotRoot>,
    /// The latter, as JSON, since two tables may use one id.
    others: HashSet<String>,
    loaded_ms: i64,
}

impl RetainedState {
    /// `state`, where intents hold the snapshots in `held`.
    pub(crate) fn new(state: &TableState, held: Vec<SnapshotRoot>) -> Self {
        Self {
            metadata: state.metadata.clone(),
            also_retained: [held, state.others.clone()].concat(),
            others: state.others.iter().map(|root| root.snapshot.json().to_owned()).collect(),
            loaded_ms: state.loaded_ms,
        }
    }
}

/// One walk over a plan's garbage.
pub(crate) struct Deleting<'a, Reload> {
    pub(crate) services: &'a Services,
    pub(crate) plan: &'a mut Plan,
    pub(crate) deletions: &'a mut Deletions,
    pub(crate) reload: Reload,
}

impl<Reload, Loading> Deleting<'_, Reload>
where
    Reload: Fn() -> Loading,
    Loading: Future<Output = Result<RetainedState, Error>>,
{
    /// Deletes what is unreferenced in `state`, which must have been loaded after any commit.
    ///
    /// After a failed delete it finishes that phase and skips the later ones. The next run needs the manifests and
    /// manifest lists to find the file again.
    pub(crate) async fn run(mut self, mut state: RetainedState) -> Result<(), Error> {
        let (observer, mut result) = (&*self.services.runtime.observer, Ok(()));
        for phase in DeletePhase::ALL {
            let mut pending = self.plan.holder.pending(&self.plan.garbage, phase);
            let is_open = self.deletions.failed.count == 0;
            while is_open && result.is_ok() && !pending.is_empty() {
                result = self.round(&mut state, phase, &mut *pending).await;
            }
            if result.is_err() && self.deletions.is_empty() {
                return result;
            }
            pending.hold_back(observer, self.deletions)?;
        }
        for kept in self.plan.garbage.kept() {
            self.deletions.keep(kept.reason(), kept.tally());
            kept.spool.for_each(|file| observer.file(file, Outcome::Kept(kept.reason())))?;
        }
        result
    }

    /// Rechecks, and then deletes until the phase is done or `state` has grown old.
    async fn round(
        &mut self,
        state: &mut RetainedState,
        phase: DeletePhase,
        pending: &mut dyn PendingDeletes,
    ) -> Result<(), Error> {
        let files = &self.services.files;
        // Catching up may itself take long. A second look makes up for it; more could starve the deletes.
        for look in 0..2 {
            if is_stale(files, state.loaded_ms) || (look == 0 && pending.needs_fresh_state()) {
                *state = (self.reload)().await?;
            }
            self.recheck(state, phase).await?;
            if !is_stale(files, state.loaded_ms) {
                break;
            }
        }
        self.recheck_others(state, phase).await?;
        let unread = || {
            PortError::new(
                ErrorKind::Other,
                state.metadata.file(),
                "bug: part of the table was not read as retained",
            )
        };
        pending
            .delete(files, &self.plan.planner.permit().ok_or_else(unread)?, state.loaded_ms, self.deletions)
            .await
    }

    async fn recheck(&mut self, state: &RetainedState, phase: DeletePhase) -> Result<(), Error> {
        self.services.intents.check_no_unseen_grace(&state.metadata)?;
        self.plan.planner.recheck(&state.metadata, &state.also_retained, phase)?;
        drive(&self.services.files, &mut self.plan.planner, &mut self.plan.garbage, None).await
    }

    /// An overlapping table's manifest list may be missing because that table has just expired its snapshot. A
    /// newer snapshot then needs the files below that list, so this looks until no snapshot has gone.
    async fn recheck_others(&mut self, state: &mut RetainedState, phase: DeletePhase) -> Result<(), Error> {
        for _ in 0..MAX_LOOKS_AT_OTHERS {
            if state.others.is_empty() {
                return Ok(());
            }
            let older = std::mem::replace(state, (self.reload)().await?);
            self.recheck(state, phase).await?;
            if older.others.is_subset(&state.others) {
                return Ok(());
            }
        }
        let message = "a table that overlaps this one keeps expiring snapshots while they are read";
        Err(PortError::new(ErrorKind::Transient, state.metadata.location(), message).into())
    }
}

/// Fails if the store would not let the plan's garbage be deleted. One file stands for each phase.
pub(crate) async fn check_may_delete(
    services: &Services,
    plan: &Plan,
    metadata: &TableMetadata,
) -> Result<(), PortError> {
    let (runtime, mut paths) = (&services.runtime, Vec::new());
    for chunk in DeletePhase::ALL.into_iter().filter_map(|phase| plan.garbage.phase(phase).chunks().next()) {
        paths.extend(chunk?.iter().next().map(|file| runtime.resolve(file.path)));
    }
    // Workers may hold all names of files.
    if paths.is_empty() && plan.garbage.totals().sum(FileKind::is_content).count > 0 {
        // Beside a Hive table, only a file with such a name may be deleted.
        let name = "00000-0-00000000-0000-0000-0000-000000000000.parquet";
        let path = runtime.resolve(&format!("{}/{name}", metadata.data_folder()));
        paths.extend(
            plan.planner
                .ownership()
                .keeps(FileRef::new(&path, FileKind::Data, 0), &path)
                .is_none()
                .then_some(path),
        );
    }
    let checks =
        paths.iter().map(|path| runtime.retrying(move || services.files.deleter.check_allowed(path)));
    futures::future::try_join_all(checks).await.map(drop).map_err(may_not_delete)
}
