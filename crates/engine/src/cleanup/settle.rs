//! One cleanup, from the reload to the removal of the intents.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use calve_core::{
    CleanupLevel, ErrorKind, Intent, IntentState, PortError, Settlement, SnapshotId, SnapshotRoot,
    TableMetadata,
};

use super::{CleanupReport, ResumeOptions};
use crate::delete::{Deleting, Live};
use crate::scan::{Difference, Missing, Scan};
use crate::view::View;
use crate::{Error, Notice, Table};

/// Scans that may lose a race with another collector before the run gives up.
const MOST_SCANS: usize = 4;

/// A scan that was made earlier in the run, and the snapshots that it took as expired.
#[derive(Debug)]
pub(crate) struct Prepared {
    pub(crate) scan: Scan,
    /// With the level, and the number of statistics files, which another intent may add to.
    expired: HashMap<SnapshotId, (CleanupLevel, usize)>,
    /// The intents that there were.
    intent_ids: HashSet<String>,
}

impl Prepared {
    pub(crate) fn new(scan: Scan, expired: &[(SnapshotRoot, CleanupLevel)], view: &View) -> Self {
        let terms = |(root, level): &(SnapshotRoot, _)| (root.snapshot.id(), (*level, root.statistics.len()));
        let intent_ids = view.settlement.intents.iter().map(|pending| pending.id.clone()).collect();
        Self { scan, expired: expired.iter().map(terms).collect(), intent_ids }
    }

    /// Whether subtracting from this scan gives all of the garbage that `view` asks for.
    fn serves(&self, view: &View, own: Option<&Intent>) -> bool {
        let held: HashSet<_> = view.settlement.held.iter().map(|root| root.snapshot.id()).collect();
        let stays = |id| view.metadata.contains(id) || held.contains(&id);
        let due = &view.settlement.due;
        // Where intents came or went, a snapshot that is held now may have been cleaned up meanwhile.
        let others = view.settlement.intents.iter().filter(|it| own.is_none_or(|own| own.id != it.id));
        let is_calm = self.intent_ids == others.map(|pending| pending.id.clone()).collect();
        let is_whole = |id| view.metadata.contains(id) || (is_calm && held.contains(&id));
        // If a retained snapshot has gone, its collector may have counted ours as retained too.
        let nothing_retained_has_gone = self.scan.retained.snapshot_ids().all(is_whole);
        nothing_retained_has_gone
            && due.iter().all(|(root, level)| {
                self.expired.get(&root.snapshot.id()) == Some(&(*level, root.statistics.len()))
            })
            && self.expired.keys().filter(|id| !stays(**id)).count() == due.len()
    }
}

pub(crate) struct Cleanup<'a> {
    pub(crate) table: &'a Table,
    /// An earlier state of the same table.
    pub(crate) before: &'a TableMetadata,
    /// This run's intent, whose commit has a definite outcome.
    pub(crate) own: Option<Arc<Intent>>,
    /// Whether that commit ran to its end, and so needs no tidying.
    pub(crate) is_tidy: bool,
    /// The snapshots that this run's commit is known to have removed.
    pub(crate) removed: Vec<SnapshotId>,
    pub(crate) options: ResumeOptions,
}

impl<'a> Cleanup<'a> {
    /// A cleanup that follows no commit of this run.
    pub(crate) fn new(table: &'a Table, before: &'a TableMetadata, options: ResumeOptions) -> Self {
        Self { table, before, own: None, is_tidy: false, removed: Vec::new(), options }
    }

    pub(crate) async fn run(mut self, prepared: Option<Prepared>) -> CleanupReport {
        let mut report = CleanupReport::default();
        report.error = self.settle(prepared, &mut report).await.err();
        report
    }

    async fn settle(
        &mut self,
        mut prepared: Option<Prepared>,
        report: &mut CleanupReport,
    ) -> Result<(), Error> {
        let mut view = self.first_view().await?;
        let mut scans = 1;
        loop {
            while self.check_refs(&view).await? {
                view = self.with_own(self.view().await?).await?;
            }
            report.pending.clone_from(&view.settlement.intents);
            match self.delete_due(&view, prepared.take(), report).await {
                // Another collector may have expired that snapshot and deleted its files meanwhile.
                Err(Error::MissingRetained(_)) if scans < MOST_SCANS && report.deletions.is_empty() => {
                    scans += 1;
                    view = self.with_own(self.view().await?).await?;
                }
                result => break result?,
            }
        }
        if report.deletions.failed.count == 0 {
            self.retire(&view, report).await?;
        }
        Ok(())
    }

    pub(super) async fn view(&self) -> Result<View, Error> {
        self.table.view(Some(self.before), self.own.as_ref()).await
    }

    async fn first_view(&self) -> Result<View, Error> {
        let view = self.with_own(self.view_of_commit().await?).await?;
        self.own.iter().for_each(|own| self.notice_lower_level(own, &view.settlement));
        Ok(view)
    }

    /// `view`, or a later one that has this run's intent. Without it the run would look finished.
    async fn with_own(&self, mut view: View) -> Result<View, Error> {
        let Some(own) = &self.own else { return Ok(view) };
        for _ in 0..MOST_SCANS {
            if view.settlement.usable().any(|intent| intent.id == own.id) {
                return Ok(view);
            }
            // Someone took us for dead, or abandoned the intent, while we were committing.
            self.table.write_intent(own).await?;
            view = self.view().await?;
        }
        Err(PortError::new(ErrorKind::Other, &own.id, "this intent keeps vanishing from the journal").into())
    }

    /// Some catalogs answer from a cache. In a state from before the commit, our intent would look finished.
    async fn view_of_commit(&self) -> Result<View, Error> {
        let mut backoff = self.table.backoff(self.before.properties().status_check()?);
        loop {
            let view = self.view().await?;
            if !self.removed.iter().any(|id| view.metadata.contains(*id)) {
                return Ok(view);
            }
            if !backoff.wait().await {
                let message = "the catalog accepted the commit, but still shows the expired snapshots";
                return Err(Error::CommitUnknown(PortError::new(
                    ErrorKind::Other,
                    view.metadata.file(),
                    message,
                )));
            }
        }
    }

    fn notice_lower_level(&self, own: &Intent, settlement: &Settlement) {
        for lower in settlement.usable().filter(|intent| intent.level < own.level) {
            let named: HashSet<_> = lower.snapshot_ids().collect();
            if own.snapshot_ids().any(|id| named.contains(&id)) {
                self.table.observer.notice(Notice::LevelLowered { intent_id: lower.id.clone() });
            }
        }
    }

    async fn delete_due(
        &self,
        view: &View,
        prepared: Option<Prepared>,
        report: &mut CleanupReport,
    ) -> Result<(), Error> {
        if view.settlement.due.iter().all(|(_, level)| *level == CleanupLevel::None) {
            return Ok(());
        }
        // A fast clock would end a grace period early.
        let ends_grace = |intent: &Arc<Intent>| {
            intent.created_ms < intent.deadline_ms && intent.deadline_ms <= view.loaded_ms
        };
        if view.settlement.usable().any(ends_grace) {
            self.table.check_clock(&view.metadata).await?;
        }
        // What was due stays due for this run, or its intent would go while its files stay.
        let due: HashSet<_> = view.settlement.due.iter().map(|(root, _)| root.snapshot.id()).collect();
        let live = |view: &View| Live {
            metadata: view.metadata.clone(),
            held: view
                .settlement
                .held
                .iter()
                .filter(|root| !due.contains(&root.snapshot.id()))
                .cloned()
                .collect(),
            loaded_ms: view.loaded_ms,
        };
        let reload = || async { Ok(live(&self.view().await?)) };
        let (mut scan, first) = match prepared.filter(|prepared| prepared.serves(view, self.own.as_deref())) {
            Some(prepared) => (prepared.scan, live(view)),
            None => (self.scan_due(view).await?.scan, reload().await?),
        };
        Deleting { table: self.table, scan: &mut scan, deletions: &mut report.deletions, reload }
            .run(first)
            .await
    }

    /// Plans afresh from the roots in the intents.
    pub(super) async fn scan_due(&self, view: &View) -> Result<Prepared, Error> {
        let Settlement { due, held, .. } = &view.settlement;
        let due_ids: HashSet<_> = due.iter().map(|(root, _)| root.snapshot.id()).collect();
        let is_acted_on = |intent: &Intent| intent.snapshot_ids().any(|id| due_ids.contains(&id));
        let is_overridden =
            view.settlement.usable().any(|intent| intent.ignore_summary_totals && is_acted_on(intent));
        let difference = Difference {
            metadata: &view.metadata,
            expired: due,
            held,
            missing: Missing::Done,
            check_totals: !self.options.ignore_summary_totals && !is_overridden,
            is_incremental: false,
            retained_bytes: None,
        };
        let scan = self.table.cancel.or(difference.scan(self.table)).await?;
        Ok(Prepared::new(scan, due, view))
    }

    async fn retire(&self, view: &View, report: &mut CleanupReport) -> Result<(), Error> {
        for due in view.settlement.intents.iter().filter(|pending| pending.state == IntentState::Due) {
            let is_tidy = self.is_tidy && self.own.as_ref().is_some_and(|own| own.id == due.id);
            if let Some(committer) = self.table.committer.as_ref().filter(|_| !is_tidy)
                && let Err(error) = self.table.retrying(|| committer.tidy(&view.metadata, &due.id)).await
            {
                self.table.observer.notice(Notice::NotTidied(error));
            }
            self.table.remove_intent(&due.id).await?;
            report.pending.retain(|pending| pending.id != due.id);
            report.finished_intents.push(due.id.clone());
        }
        Ok(())
    }
}
