//! One commit of a compaction: the groups that still hold, and the delete files that no longer apply.

use async_trait::async_trait;
use calve_core::internal::compact::{Replace, Rewritten, Validator};
use calve_core::internal::{Fate, MergedBin, NewSnapshot, Replacement};
use calve_core::ownership::Ownership;
use calve_core::{Change, ErrorKind, PortError, Snapshot, SnapshotId, TableMetadata};
use futures::{StreamExt, TryStreamExt, stream};

use super::{CompactPlan, CompactReport};
use crate::commit::{Attempt, CommitLoop, Committed, Operation};
use crate::services::Services;
use crate::workflows::branch::{Branch, Outputs};
use crate::{Error, Phase};

/// Each holds a few copies of its manifests.
const BINS_IN_FLIGHT: usize = 4;

/// Manifests that have been written for one new snapshot, whose id is in their entries.
struct Written {
    snapshot_id: SnapshotId,
    format_version: u8,
    replace: Replace,
    bins: Vec<MergedBin>,
}

struct Part<'a> {
    plan: &'a mut CompactPlan,
    groups: &'a [Rewritten],
    outputs: Outputs,
    written: Option<Written>,
    /// The snapshot that went to the catalog last.
    sent: Option<(Snapshot, Replacement, Replace)>,
}

impl CompactPlan {
    /// Commits those of `groups` that hold, and deletes the files of the others.
    pub(super) async fn commit(
        &mut self,
        ownership: &Ownership,
        groups: Vec<Rewritten>,
        report: &mut CompactReport,
    ) -> Result<(), Error> {
        let (services, planned_on) = (self.head.branch.services.clone(), self.metadata().clone());
        let id = services.runtime.new_id();
        let mut outputs = Outputs::new(id.clone());
        outputs.uncommitted.extend(groups.iter().flat_map(Rewritten::outputs).map(|file| file.path.clone()));
        let mut part = Part { plan: self, groups: &groups, outputs, written: None, sent: None };
        let mut commit = CommitLoop::new(&services, ownership, &id);
        let result = commit.run(&planned_on, &mut part).await;
        if let Err(error @ Error::CommitUnknown(_)) = result {
            return Err(error);
        }

        let Part { mut outputs, sent, .. } = part;
        let mut left_out = groups.iter().map(|it| it.group().inputs.len() as u64).sum::<u64>();
        if let Some((snapshot, replacement, replace)) =
            sent.filter(|_| matches!(result, Ok(Committed::Confirmed | Committed::Found)))
        {
            outputs.landed(&snapshot, &replacement.rows);
            replace.edit.added.values().flatten().for_each(|file| _ = outputs.uncommitted.remove(&file.path));
            report.snapshot_ids.push(snapshot.id());
            report.totals.add(&replace.totals);
            left_out -= replace.totals.rewritten.count;
        }
        report.conflicting_files += if result.is_ok() { left_out } else { 0 };
        self.head.branch.finish(&commit, &outputs).await;
        result.map(drop)
    }
}

impl Part<'_> {
    async fn on_current_head(&mut self) -> Result<Replace, Error> {
        let CompactPlan { head, start, filter, .. } = &mut *self.plan;
        head.refresh().await?;
        Ok(Validator::new(start, &head.branch.metadata, &head.files).replace(self.groups, filter))
    }

    /// The head's list with the written manifests, if those still make the change `replace`.
    fn replacement(&self, replace: &Replace) -> Option<(SnapshotId, Replacement)> {
        let (head, written) = (&self.plan.head, self.written.as_ref()?);
        let replacement = Replacement::new(&head.branch.rows, &written.bins)?;
        let fits = written.replace.edit == replace.edit
            && written.format_version == head.branch.metadata.format_version()
            && replace.is_carried_out_by(&head.files, &replacement.rows);
        fits.then_some((written.snapshot_id, replacement))
    }

    /// New files may wait hours for their commit, and an orphan removal with a short cutoff would delete them.
    async fn check_outputs_exist(&self, replace: &Replace) -> Result<(), PortError> {
        let Branch { services: Services { runtime, .. }, writer, .. } = &self.plan.head.branch;
        let check = async |path: String| match runtime.retrying(|| writer.exists(&path)).await? {
            true => Ok(()),
            false => {
                Err(PortError::new(ErrorKind::Other, path, "this new file was deleted before its commit")
                    .with_hint("Run it again, while nothing removes recent orphans of the table."))
            }
        };
        let checks = Vec::from_iter(
            replace.edit.added.values().flatten().map(|file| check(runtime.resolve(&file.path))),
        );
        stream::iter(checks).buffer_unordered(runtime.concurrency).try_collect().await
    }

    /// No write is in flight when it returns, so its files can be discarded.
    async fn write(&mut self, replace: Replace) -> Result<Written, Error> {
        let head = &self.plan.head;
        let (runtime, snapshot_id) = (&head.branch.services.runtime, head.branch.new_snapshot_id());
        let bins = replace.bins(&head.branch.metadata, &head.files)?;
        runtime.observer.start(Phase::WriteManifests, Some(bins.iter().map(|bin| bin.len() as u64).sum()));
        let edit = &replace.edit;
        let writes = Vec::from_iter(bins.into_iter().map(|inputs| {
            let (mut job, recorded) =
                (head.job(snapshot_id, &inputs), self.outputs.new_manifest(&head.branch.metadata));
            job.outputs = vec![runtime.resolve(&recorded)];
            async move {
                let mut outputs = runtime.retrying(|| head.editor.edit(&job, edit)).await?;
                outputs.iter_mut().for_each(|row| row.path.clone_from(&recorded));
                runtime.observer.advance(inputs.len() as u64);
                Ok::<_, PortError>(MergedBin { inputs, outputs })
            }
        }));
        let written: Vec<_> = stream::iter(writes).buffer_unordered(BINS_IN_FLIGHT).collect().await;
        let bins = written.into_iter().collect::<Result<_, _>>()?;
        Ok(Written { snapshot_id, format_version: head.branch.metadata.format_version(), replace, bins })
    }
}

#[async_trait]
impl Operation for Part<'_> {
    async fn prepare(&mut self, services: &Services) -> Result<Attempt, Error> {
        let keeps_statistics = self.plan.options.keep_statistics;
        let mut replace = self.on_current_head().await?;
        if !replace.totals.is_empty() && self.replacement(&replace).is_none() {
            let head_id = self.plan.head.branch.head.as_ref().map(Snapshot::id);
            let written = self.write(replace).await;
            // Writing takes long, and a busy table would always have moved on by then.
            replace = self.on_current_head().await?;
            let has_moved = head_id != self.plan.head.branch.head.as_ref().map(Snapshot::id);
            match written {
                Err(Error::Port(error)) if error.is_not_found() && has_moved => return Ok(Attempt::Conflict),
                written => self.written = Some(written?),
            }
            if !has_moved
                && self.replacement(&replace).is_none()
                && self.written.as_ref().is_some_and(|it| it.replace.edit == replace.edit)
            {
                let message = "the new manifests do not count the files that they should";
                return Err(PortError::new(ErrorKind::Other, self.plan.metadata().file(), message).into());
            }
        }
        if replace.totals.is_empty() {
            return Ok(Attempt::NothingToDo);
        }
        let head = &self.plan.head;
        let (Some((id, replacement)), Some(parent)) = (self.replacement(&replace), &head.branch.head) else {
            return Ok(Attempt::Conflict);
        };

        self.check_outputs_exist(&replace).await?;
        let (base, list) = (&head.branch.metadata, self.outputs.new_list(&head.branch.metadata, id));
        let counts = replace.summary(&head.files).into_iter().map(|(key, count)| (key, count.to_string()));
        let now_ms = services.runtime.clock.now_ms();
        let new = NewSnapshot::with_summary(base, parent, (id, &list), &replacement, counts, now_ms)?
            .carrying(base, &head.branch.options.carry_summary_keys)?;
        let resolved = services.runtime.resolve(&list);
        services.runtime.retrying(|| head.branch.writer.write_list(&resolved, &new.list)).await?;
        let mut change = new.change(base, &head.branch.options.branch);
        if let Change::AddSnapshot(add) = &mut change {
            // Partition statistics count files, and a sketch would keep hashes of the rows that were removed.
            add.partition_statistics = None;
            add.statistics.take_if(|_| replace.totals.rows_removed > 0 && !keeps_statistics);
        }
        self.sent = Some((new.snapshot, replacement, replace));
        Ok(Attempt::Commit { base: base.clone(), change, properties: Default::default() })
    }

    async fn has_landed(&mut self, services: &Services) -> Result<bool, Error> {
        let Some((sent, ..)) = &self.sent else { return Ok(false) };
        match self.plan.head.branch.fate(services, sent, &self.outputs).await? {
            Fate::Landed => Ok(true),
            Fate::Absent => Ok(false),
            // Its manifests may have been merged away since, and its data files be live all the same.
            Fate::Unsure => was_ever_in(services, self.plan.metadata(), sent.id()).await,
        }
    }
}

/// Whether any version of the table since `base` had the snapshot `id`.
async fn was_ever_in(services: &Services, base: &TableMetadata, id: SnapshotId) -> Result<bool, Error> {
    let current = services.state.metadata().await?;
    let Some(at) = current.metadata_log().iter().position(|entry| entry.metadata_file == base.file()) else {
        let message = "the table has changed too much since to tell whether it had the snapshot";
        return Err(Error::CommitUnknown(PortError::new(ErrorKind::Other, id.to_string(), message)));
    };
    for entry in &current.metadata_log()[at + 1..] {
        let path = services.runtime.resolve(&entry.metadata_file);
        if services.runtime.retrying(|| services.state.source.load_version(&path)).await?.contains(id) {
            return Ok(true);
        }
    }
    Ok(current.contains(id))
}
