//! Reading what is left of a branch's head, and committing its successor.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use calve_core::inspect::Fault;
use calve_core::internal::metadata_files::{file_name, sibling};
use calve_core::internal::repair::{
    BranchRepair, Damage, Entry, EntryPicker, Need, Remains, Stop, commit_id,
};
use calve_core::internal::{Fate, MergedBin};
use calve_core::merge::{ManifestLayout, ManifestRow, MergeJob};
use calve_core::ownership::Ownership;
use calve_core::repair::{Cause, Remedy, RepairOptions, Unrepaired, lost_rows};
use calve_core::{
    ErrorKind, ManifestWriter, PortError, RefKind, Refusal, Snapshot, SnapshotId, TableMetadata,
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::commit::{Attempt, CommitLoop, Operation};
use crate::services::Services;
use crate::workflows::branch::{Outputs, check_folder};
use crate::workflows::recovery::existing;
use crate::{Error, Phase};

/// Each holds a few copies of its manifest.
const MANIFESTS_IN_FLIGHT: usize = 8;

/// The files of one branch, as far as they can be found.
pub(super) struct Head {
    services: Services,
    writer: Arc<dyn ManifestWriter>,
    picker: Arc<dyn EntryPicker>,
    branch: String,
    remains: Remains,
    /// The names of the manifests in each folder that has been listed.
    folders: HashMap<String, BTreeSet<String>>,
}

/// The head of `branch`, unless the table has no snapshots.
pub(super) fn head_of<'a>(
    metadata: &'a TableMetadata,
    branch: &str,
) -> Result<Option<&'a Snapshot>, PortError> {
    match metadata.refs().get(branch) {
        Some(head) if head.kind == RefKind::Branch => Ok(metadata.snapshot(head.snapshot_id)),
        None if branch == RepairOptions::default().branch => Ok(None),
        _ => Err(PortError::new(ErrorKind::Config, format!("{branch:?}"), "the table has no such branch")),
    }
}

impl Head {
    pub(super) fn new(services: &Services, branch: &str) -> Result<Self, PortError> {
        let lacking =
            || PortError::new(ErrorKind::Config, "repair", "a damaged head needs a table from `calve::open`");
        let (writer, picker) = services.writer.clone().zip(services.picker.clone()).ok_or_else(lacking)?;
        Ok(Self {
            services: services.clone(),
            writer,
            picker,
            branch: branch.into(),
            remains: Remains::default(),
            folders: HashMap::new(),
        })
    }

    /// Reads whatever the decision about `head` asks for.
    pub(super) async fn decide(
        &mut self,
        metadata: &TableMetadata,
        head: &Snapshot,
        damage: &Damage,
    ) -> Result<BranchRepair, Error> {
        let (runtime, mut needs) = (self.services.runtime.clone(), Vec::new());
        loop {
            match BranchRepair::new(metadata, head, (damage, &runtime.rules), &self.remains) {
                Ok(repair) => return Ok(repair),
                Err(Stop::Invalid(error)) => return Err(error.into()),
                Err(Stop::Need(need)) => needs.push(need),
            }
            while let Some(need) = needs.pop() {
                if let Some(need) = self.remains.still_needs(need) {
                    needs.extend(runtime.cancel.or(self.read(metadata, need, damage)).await?);
                }
            }
        }
    }

    /// Returns the parts of a need that has several.
    async fn read(
        &mut self,
        metadata: &TableMetadata,
        need: Need,
        damage: &Damage,
    ) -> Result<Vec<Need>, Error> {
        let runtime = &self.services.runtime.clone();
        match need {
            Need::List(snapshot) => {
                let path = snapshot.manifest_list().ok_or_else(|| {
                    PortError::new(ErrorKind::Refused, metadata.file(), "the snapshot has no manifest list")
                        .with_hint("Make a commit with the engine that writes the table, and repair it then.")
                })?;
                let rows = match damage.fault(path, &runtime.rules) {
                    Some(Fault::WrongTotal { .. }) => {
                        return Err(cut_short(metadata, damage, &self.branch, path));
                    }
                    Some(_) => None,
                    None => {
                        let path = runtime.resolve(path);
                        Some(runtime.retrying(|| self.writer.read_list(&path)).await?)
                    }
                };
                self.remains.add_list(snapshot.id(), rows);
            }
            Need::Manifests(rows) => {
                runtime.observer.start(Phase::ReadManifests, Some(rows.len() as u64));
                let reads = Vec::from_iter(rows.iter().map(|row| self.entries(metadata, row, damage)));
                let read: Vec<_> = stream::iter(reads).buffered(MANIFESTS_IN_FLIGHT).try_collect().await?;
                let unverified = rows
                    .iter()
                    .zip(&read)
                    .filter(|(row, _)| is_leftover(row))
                    .flat_map(|it| it.1.iter().flatten());
                let paths = Vec::from_iter(unverified.map(|entry| entry.file.path.clone()));
                let found = existing(&self.services, paths.clone()).await?;
                self.remains.add_missing(paths.into_iter().filter(|path| !found.contains(path)).collect());
                rows.into_iter().zip(read).for_each(|(row, entries)| self.remains.add_manifest(row, entries));
            }
            Need::Leftovers(snapshot) => self.read_leftovers(&snapshot, false).await?,
            Need::AllManifests(snapshot) => self.read_leftovers(&snapshot, true).await?,
            Need::Each(needs) => return Ok(needs),
        }
        Ok(Vec::new())
    }

    fn job(
        &self,
        metadata: &TableMetadata,
        row: &ManifestRow,
        id: SnapshotId,
    ) -> Result<MergeJob, PortError> {
        let layout = Arc::new(ManifestLayout::new(metadata, row.partition_spec_id)?);
        let (mut job, mut input) = (MergeJob::new(layout, row.content, id), row.clone());
        input.path = self.services.runtime.resolve(&row.path);
        job.inputs = vec![input];
        Ok(job)
    }

    /// `None` only for a manifest that the verification found lost, or that no list names and cannot be used.
    async fn entries(
        &self,
        metadata: &TableMetadata,
        row: &ManifestRow,
        damage: &Damage,
    ) -> Result<Option<Vec<Entry>>, PortError> {
        let runtime = &self.services.runtime;
        runtime.observer.advance(1);
        if damage.fault(&row.path, &runtime.rules).is_some() {
            return Ok(None);
        }
        let job = self.job(metadata, row, row.added_snapshot_id.unwrap_or(SnapshotId(0)))?;
        match runtime.retrying(|| self.picker.entries(&job)).await {
            Err(error) if is_leftover(row) && is_unusable(&error) => Ok(None),
            entries => entries.map(Some),
        }
    }

    /// Describes `all` manifests beside the list of `snapshot`, or only its own.
    async fn read_leftovers(&mut self, snapshot: &Snapshot, all: bool) -> Result<(), PortError> {
        let (runtime, list) = (&self.services.runtime, snapshot.manifest_list().unwrap_or_default());
        let folder = runtime.resolve(&sibling(list, ""));
        if !self.folders.contains_key(&folder) {
            let lister = self.services.files.lister_for("a repair")?;
            let listing = || lister.list_folder(&folder, is_manifest_name).try_collect::<Vec<_>>();
            let files = runtime.retrying(listing).await?.into_iter().flat_map(|page| page.files);
            let names =
                files.map(|file| file_name(&file.path).to_owned()).filter(|name| is_manifest_name(name));
            self.folders.insert(folder.clone(), names.collect());
        }
        let start = if all { Some("") } else { commit_id(snapshot) };
        let names = start.into_iter().flat_map(|start| {
            self.folders[&folder].range(start.to_owned()..).take_while(move |name| name.starts_with(start))
        });
        let mut rows = Vec::new();
        for recorded in Vec::from_iter(names.map(|name| sibling(list, name))) {
            let path = runtime.resolve(&recorded);
            match runtime.retrying(|| self.picker.describe(&path)).await {
                Ok(mut row) => {
                    row.path = recorded;
                    rows.push(row);
                }
                Err(error) if is_unusable(&error) => {}
                Err(error) => return Err(error),
            }
        }
        self.remains.add_leftovers(snapshot, all, rows);
        Ok(())
    }

    /// Commits the successor of the branch's head, and returns its id and its remedies. If a writer has moved the
    /// branch, the same damage is taken out of the new head.
    pub(super) async fn commit(
        &mut self,
        ownership: &Ownership,
        (metadata, damage): (&TableMetadata, &Damage),
        planned: &BranchRepair,
    ) -> Result<Option<(SnapshotId, Vec<Remedy>)>, Error> {
        let services = self.services.clone();
        check_folder(&services, metadata)?;
        let id = services.runtime.new_id();
        let mut successor =
            Successor { head: self, damage, planned, outputs: Outputs::new(id.clone()), sent: None };
        let mut commit = CommitLoop::new(&services, ownership, &id);
        commit.keeps_old_versions = true;
        // The files of a failed attempt are left for orphan removal.
        commit.run(metadata, &mut successor).await?;
        Ok(successor.sent.map(|(_, snapshot, remedies)| (snapshot.id(), remedies)))
    }
}

/// A row from a manifest list always has this number.
fn is_leftover(row: &ManifestRow) -> bool {
    row.min_sequence_number.is_none()
}

fn is_manifest_name(name: &str) -> bool {
    name.ends_with(".avro") && !name.starts_with("snap-")
}

fn is_unusable(error: &PortError) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid | ErrorKind::Refused)
}

/// Whether the list or the summary is wrong cannot be told, so nothing is dropped.
fn cut_short(metadata: &TableMetadata, damage: &Damage, branch: &str, path: &str) -> Error {
    refusal(Unrepaired::new(path, Cause::Unknown), metadata, damage, branch).into()
}

pub(super) fn refusal(
    mut obstacle: Unrepaired,
    metadata: &TableMetadata,
    damage: &Damage,
    branch: &str,
) -> Refusal {
    obstacle.rollback = damage.rollback(metadata, branch);
    Refusal::Unrepairable(Box::new(obstacle))
}

struct Successor<'a> {
    head: &'a mut Head,
    damage: &'a Damage,
    planned: &'a BranchRepair,
    outputs: Outputs,
    /// The last attempt's base, snapshot and remedies.
    sent: Option<(TableMetadata, Snapshot, Vec<Remedy>)>,
}

#[async_trait]
impl Operation for Successor<'_> {
    async fn prepare(&mut self, services: &Services) -> Result<Attempt, Error> {
        let (base, runtime) = (services.state.metadata().await?, &services.runtime);
        self.sent = None;
        let Some(head) = head_of(&base, &self.head.branch)? else { return Ok(Attempt::NothingToDo) };
        let repair = self.head.decide(&base, head, self.damage).await?;
        if let Some(obstacle) = repair.obstacle {
            return Err(refusal(obstacle, &base, self.damage, &self.head.branch).into());
        }
        let agreed = HashSet::<_>::from_iter(self.planned.remedies.iter().map(|it| &it.subject));
        if repair.remedies.iter().any(|it| it.lost_rows > 0 && !agreed.contains(&it.subject))
            || lost_rows(&repair.remedies) > lost_rows(&self.planned.remedies)
        {
            let message = "the branch has changed, so that the repair would lose more than its plan shows";
            return Err(PortError::new(ErrorKind::Refused, base.file(), message)
                .with_hint("Plan it again.")
                .into());
        }
        if repair.remedies.is_empty() && head != self.planned.head() {
            return Ok(Attempt::NothingToDo);
        }

        let (id, rewrites) = (runtime.new_snapshot_id(&base), repair.rewrites(&base));
        runtime.observer.start(Phase::WriteManifests, Some(rewrites.len() as u64));
        let mut writes = Vec::new();
        for (row, verdicts) in rewrites {
            let (mut job, recorded) = (self.head.job(&base, row, id)?, self.outputs.new_manifest(&base));
            job.outputs = vec![runtime.resolve(&recorded)];
            let picker = &self.head.picker;
            writes.push(async move {
                let mut outputs = runtime.retrying(|| picker.pick(&job, verdicts)).await?;
                outputs.iter_mut().for_each(|output| output.path.clone_from(&recorded));
                runtime.observer.advance(1);
                Ok::<_, PortError>(MergedBin { inputs: vec![row.clone()], outputs })
            });
        }
        let written: Vec<_> =
            stream::iter(writes).buffer_unordered(MANIFESTS_IN_FLIGHT).try_collect().await?;
        let list = self.outputs.new_list(&base, id);
        let (new, change) =
            repair.snapshot((&base, &self.head.branch), (id, &list), &written, runtime.clock.now_ms())?;
        let resolved = runtime.resolve(&list);
        runtime.retrying(|| self.head.writer.write_list(&resolved, &new.list)).await?;
        self.sent = Some((base.clone(), new.snapshot, repair.remedies));
        Ok(Attempt::Commit { base, change, properties: BTreeMap::new() })
    }

    /// If it has landed and expired again, the next attempt finds nothing to do.
    async fn has_landed(&mut self, services: &Services) -> Result<bool, Error> {
        let current = services.state.metadata().await?;
        Ok(self.sent.as_ref().is_some_and(|(base, sent, _)| Fate::of(sent, base, &current) == Fate::Landed))
    }
}
