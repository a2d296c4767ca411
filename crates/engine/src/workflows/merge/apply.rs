//! Writing the bins and committing them.

use async_trait::async_trait;
use calve_core::internal::{Fate, MergedBin, NewSnapshot, Replacement};
use calve_core::merge::SpecCounts;
use calve_core::ownership::Action;
use calve_core::{ErrorKind, Snapshot, SnapshotId};

use super::MergePlan;
use super::outputs::Outputs;
use crate::Error;
use crate::commit::{Attempt, CommitLoop, Committed, Operation, tidy};
use crate::ownership::check_ownership;
use crate::services::Services;
use crate::state::TableState;

/// What a merge did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeReport {
    /// The `replace` snapshot. `None` if nothing would have improved, and nothing was committed.
    pub snapshot_id: Option<SnapshotId>,
    /// The manifests before and after. They differ from the plan's if another writer committed meanwhile.
    pub specs: Vec<SpecCounts>,
    /// The entries in the new manifests.
    pub entries: u64,
}

/// Bins that have been written for one new snapshot, whose id is in their rows.
struct WrittenBins {
    snapshot_id: SnapshotId,
    format_version: u8,
    bins: Vec<MergedBin>,
}

/// A merge, as the commit loop sees it.
struct Merge<'a> {
    plan: &'a mut MergePlan,
    outputs: Outputs,
    written: Option<WrittenBins>,
    /// Whether the bins no longer hold, and the head must be packed again.
    is_outdated: bool,
    /// The snapshot that went to the catalog last.
    sent: Option<(Snapshot, Replacement)>,
}

impl MergePlan {
    /// Writes the new manifests, checks them against the old ones, and commits a `replace` snapshot.
    ///
    /// If the branch has moved, the bins that still hold are put into its new head. The old manifests stay
    /// until their snapshots expire. Files that were not committed are deleted, except after
    /// [`Error::CommitUnknown`].
    pub async fn apply(mut self) -> Result<MergeReport, Error> {
        self.services.committer()?;
        if self.is_empty() {
            return Ok(MergeReport { snapshot_id: None, specs: self.specs(), entries: 0 });
        }
        // Asked again, since a plan may have waited for days.
        let ownership = check_ownership(&mut self.services, &self.metadata, &[], Action::Commit).await?;
        self.check_deletes_enabled().await?;
        let (services, planned_on, id) =
            (self.services.clone(), self.metadata.clone(), self.services.runtime.new_id());
        let mut merge = Merge {
            plan: &mut self,
            outputs: Outputs::new(id.clone()),
            written: None,
            is_outdated: false,
            sent: None,
        };
        let mut commit = CommitLoop::new(&services, &ownership, &id);
        let result = commit.run(&planned_on, &mut merge).await;
        if let Err(error @ Error::CommitUnknown(_)) = result {
            return Err(error);
        }

        let Merge { mut outputs, sent, .. } = merge;
        let landed = sent.filter(|_| matches!(result, Ok(Committed::Confirmed | Committed::Found)));
        if let Some((snapshot, replacement)) = &landed {
            let rows = replacement.rows.iter().map(|row| row.path.as_str());
            rows.chain(snapshot.manifest_list()).for_each(|path| _ = outputs.uncommitted.remove(path));
        }
        self.services = services.uncancellable();
        self.discard(&outputs).await;
        if commit.needs_tidying
            && let Ok(current) = self.services.state.metadata().await
        {
            tidy(&self.services, &ownership, &current, &id).await;
        }
        result.map(|_| match landed {
            Some((snapshot, Replacement { specs, entries, .. })) => {
                MergeReport { snapshot_id: Some(snapshot.id()), specs, entries }
            }
            None => MergeReport { snapshot_id: None, specs: self.specs(), entries: 0 },
        })
    }

    /// A merge only deletes files of its own, after a lost race. It needs no right to, but obeys a setting.
    async fn check_deletes_enabled(&self) -> Result<(), Error> {
        let list = self
            .services
            .runtime
            .resolve(self.head.as_ref().and_then(Snapshot::manifest_list).unwrap_or_default());
        match self.services.runtime.retrying(|| self.services.files.deleter.check_allowed(&list)).await {
            Err(error) if error.kind() == ErrorKind::Refused => Err(error.into()),
            _ => Ok(()),
        }
    }
}

impl Merge<'_> {
    /// `None` if an input is gone because the branch moved on and an expiry took it.
    async fn write(&mut self) -> Result<Option<WrittenBins>, Error> {
        let (plan, mut snapshot_id) = (&mut *self.plan, SnapshotId(0));
        while snapshot_id.0 == 0 || plan.metadata.contains(snapshot_id) {
            snapshot_id = SnapshotId((plan.services.runtime.clock.random() >> 1).cast_signed());
        }
        match plan.write_bins(snapshot_id, &mut self.outputs).await {
            Ok(bins) => {
                Ok(Some(WrittenBins { snapshot_id, format_version: plan.metadata.format_version(), bins }))
            }
            Err(Error::Port(error)) if error.is_not_found() => match plan.refresh().await? {
                true => Ok(None),
                false => Err(Error::MissingRetained(error)),
            },
            Err(error) => Err(error),
        }
    }

    /// Whether `sent` has landed. Any other result means that it never will, and that no snapshot needs its files.
    async fn status(&self, services: &Services, sent: &Snapshot, state: TableState) -> Result<Fate, Error> {
        let fate = Fate::of(sent, &self.plan.metadata, &state.metadata);
        if fate != Fate::Unsure {
            return Ok(fate);
        }
        // It may have expired already. A descendant, or a grace period, would still need its manifests.
        let held = state.cleanups.still_retained.iter().map(|root| &root.snapshot);
        let newer = state
            .metadata
            .snapshots()
            .iter()
            .chain(held)
            .filter(|other| !self.plan.metadata.contains(other.id()));
        let is_ours = |path: &str| self.outputs.uncommitted.contains(path);
        for list in Vec::from_iter(newer.filter_map(Snapshot::manifest_list)) {
            let resolved = services.runtime.resolve(list);
            let rows = match services.runtime.retrying(|| self.plan.writer.read_list(&resolved)).await {
                Err(error) if error.is_not_found() => return Err(Error::MissingRetained(error)),
                rows => rows?,
            };
            if is_ours(list) || rows.iter().any(|row| is_ours(&row.path)) {
                return Ok(Fate::Landed);
            }
        }
        Ok(fate)
    }
}

#[async_trait]
impl Operation for Merge<'_> {
    async fn prepare(&mut self, services: &Services) -> Result<Attempt, Error> {
        if std::mem::replace(&mut self.is_outdated, true) {
            self.written = None;
            self.plan.refresh().await?;
            self.plan.pack()?;
        }
        if self.written.is_none() {
            if self.plan.is_empty() {
                return Ok(Attempt::NothingToDo);
            }
            self.written = self.write().await?;
        }
        self.plan.refresh().await?;
        let plan = &*self.plan;
        let written =
            self.written.as_ref().filter(|written| written.format_version == plan.metadata.format_version());
        let replacement = written
            .and_then(|written| Some((written.snapshot_id, Replacement::new(&plan.rows, &written.bins)?)));
        let (Some((id, mut replacement)), Some(parent)) = (replacement, &plan.head) else {
            return Ok(Attempt::Conflict);
        };

        replacement.counts.clone_from(&plan.counts);
        let list = self.outputs.reserve(plan, |commit_id, n| format!("snap-{id}-{n}-{commit_id}"));
        let new = NewSnapshot::new(
            &plan.metadata,
            parent,
            id,
            &list,
            &replacement,
            services.runtime.clock.now_ms(),
        )?;
        let resolved = services.runtime.resolve(&list);
        services.runtime.retrying(|| plan.writer.write_list(&resolved, &new.list)).await?;
        let change = new.change(&plan.metadata, &plan.options.branch);
        self.sent = Some((new.snapshot, replacement));
        Ok(Attempt::Commit { base: plan.metadata.clone(), change, properties: Default::default() })
    }

    async fn has_landed(&mut self, services: &Services) -> Result<bool, Error> {
        let Some((sent, _)) = &self.sent else { return Ok(false) };
        let status = |state| self.status(services, sent, state);
        let fate = services.state.retry_on_race(services.state.load().await?, status).await?;
        // Only if the snapshot is known never to have been in the table can its id and its manifests serve again.
        self.is_outdated = fate != Fate::Absent;
        Ok(fate == Fate::Landed)
    }
}
