//! Merging inside another engine's commit.

use std::collections::HashSet;
use std::sync::Arc;

use calve_core::merge::{BinAction, ManifestLayout, ManifestRow, MergeJob, MergeSettings, pack};
use calve_core::{ManifestContent, ManifestWriter, PortError, SnapshotId, TableMetadata};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};

use super::BINS_IN_FLIGHT;

/// Where and how one merged manifest is written.
pub struct NewManifest {
    path: String,
    writer: Arc<dyn ManifestWriter>,
}

impl NewManifest {
    /// `path` must be unused, and is recorded as it is.
    pub fn new(path: impl Into<String>, writer: Arc<dyn ManifestWriter>) -> Self {
        Self { path: path.into(), writer }
    }
}

type Delete = dyn Fn(String) -> BoxFuture<'static, Result<(), PortError>> + Send + Sync;

/// Merges the small manifests of a snapshot that an engine is about to commit, as Java's class of this name does.
///
/// Make one for data and one for deletes, and keep them over all attempts of one commit.
///
/// ```
/// # use std::sync::Arc;
/// use calve_core::merge::MergeSettings;
/// use calve_core::{ManifestContent, ManifestWriter, SnapshotId};
/// use calve_engine::{ManifestMergeManager, NewManifest};
/// # use calve_fake::{FakeTable, Write};
///
/// # futures::executor::block_on(async {
/// # let writer = Arc::new(FakeTable::new());
/// # writer.set_property("commit.manifest.min-count-to-merge", "2");
/// # for name in ["a", "b"] { writer.write(Write::main().add(name)); }
/// # let metadata = writer.metadata();
/// # let list = metadata.current_snapshot().unwrap().manifest_list().unwrap();
/// let existing = writer.read_list(list).await?;
/// let settings = MergeSettings::from_properties(metadata.properties())?;
/// let mut manager = ManifestMergeManager::new(ManifestContent::Data, settings, || SnapshotId(42));
///
/// let factory = |_spec_id, _content| NewManifest::new("s3://bucket/table/metadata/unique.avro", writer.clone());
/// let manifests = manager.merge_manifests(&existing, &[], &metadata, factory).await?;
/// assert_eq!((manifests.len(), manager.replaced_manifests_count()), (1, 2));
///
/// // Once the commit has succeeded:
/// manager.clean_uncommitted(&manifests).await?;
/// # Ok::<(), calve_core::PortError>(())
/// # }).unwrap();
/// ```
pub struct ManifestMergeManager {
    content: ManifestContent,
    settings: MergeSettings,
    snapshot_id: Box<dyn Fn() -> SnapshotId + Send + Sync>,
    delete: Option<Box<Delete>>,
    written: Vec<Written>,
}

struct Written {
    job: MergeJob,
    target: NewManifest,
    /// `None` unless the write succeeded and the file is still there. Empty if no entry was left.
    outputs: Option<Vec<ManifestRow>>,
    is_in_last_result: bool,
}

impl ManifestMergeManager {
    /// A manager for manifests of `content`. `snapshot_id` gives the id of the snapshot being committed.
    pub fn new(
        content: ManifestContent,
        settings: MergeSettings,
        snapshot_id: impl Fn() -> SnapshotId + Send + Sync + 'static,
    ) -> Self {
        Self { content, settings, snapshot_id: Box::new(snapshot_id), delete: None, written: Vec::new() }
    }

    /// Deletes uncommitted manifests through `delete`, and not through the writer that wrote them.
    #[must_use]
    pub fn with_delete_callback<F>(self, delete: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), PortError>> + Send + 'static,
    {
        Self { delete: Some(Box::new(move |path| delete(path).boxed())), ..self }
    }

    /// The manifests for the new snapshot's list: `new` and then `existing`, with the bins of [`pack`] merged.
    ///
    /// `writer_factory` is called with the spec id and the content type of each bin that no earlier call
    /// has written. A merged row has no sequence number yet: the commit gives it one.
    pub async fn merge_manifests(
        &mut self,
        existing: &[ManifestRow],
        new: &[ManifestRow],
        metadata: &TableMetadata,
        mut writer_factory: impl FnMut(i32, ManifestContent) -> NewManifest,
    ) -> Result<Vec<ManifestRow>, PortError> {
        let manifests = new.iter().chain(existing);
        if let Some(row) = manifests.clone().find(|row| row.content != self.content) {
            return Err(PortError::invalid(&row.path, format_args!("not a manifest of {:?}", self.content)));
        }
        self.written.iter_mut().for_each(|written| written.is_in_last_result = false);
        if !self.settings.enabled {
            return Ok(manifests.cloned().collect());
        }

        enum Part {
            Kept(Vec<ManifestRow>),
            Written(usize),
        }
        let (snapshot_id, first_new) = ((self.snapshot_id)(), self.written.len());
        let mut parts = Vec::new();
        for bin in pack(manifests.cloned(), self.settings) {
            if bin.action == BinAction::Keep {
                parts.push(Part::Kept(bin.manifests));
                continue;
            }
            let spec_id = bin.manifests[0].partition_spec_id;
            let mut job =
                MergeJob::new(Arc::new(ManifestLayout::new(metadata, spec_id)?), self.content, snapshot_id);
            job.inputs = bin.manifests;
            let position = self.written.iter().position(|written| written.serves(&job));
            parts.push(Part::Written(position.unwrap_or(self.written.len())));
            if position.is_none() {
                // On record before it is written, so that it is cleaned even if this call is dropped.
                let target = writer_factory(spec_id, self.content);
                job.outputs.push(target.path.clone());
                self.written.push(Written { job, target, outputs: None, is_in_last_result: false });
            }
        }

        // Every write ends before an error is returned, so that none lands after the cleaning.
        let writes: Vec<_> = self.written[first_new..].iter_mut().map(Written::write).collect();
        let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(BINS_IN_FLIGHT).collect().await;
        outcomes.into_iter().collect::<Result<(), _>>()?;
        let rows = |part| match part {
            Part::Kept(rows) => rows,
            Part::Written(position) => {
                self.written[position].is_in_last_result = true;
                self.written[position].outputs.clone().unwrap_or_default()
            }
        };
        Ok(parts.into_iter().flat_map(rows).collect())
    }

    /// How many manifests of earlier snapshots went into the bins that were written and not cleaned.
    pub fn replaced_manifests_count(&self) -> usize {
        let jobs =
            self.written.iter().filter(|written| written.outputs.is_some()).map(|written| &written.job);
        let is_earlier = |row: &ManifestRow, id| {
            row.added_snapshot_id.map_or(row.sequence_number.is_some(), |added| added != id)
        };
        jobs.map(|job| job.inputs.iter().filter(|row| is_earlier(row, job.snapshot_id)).count()).sum()
    }

    /// Deletes each merged manifest that is not in `committed`, and takes its inputs off the count.
    ///
    /// After a failed commit, pass none. **After an unknown outcome, do not call it.** A failed delete does
    /// not stop the others; the first is returned, and another call tries again.
    pub async fn clean_uncommitted(&mut self, committed: &[ManifestRow]) -> Result<(), PortError> {
        let committed: HashSet<_> = committed.iter().map(|row| row.path.as_str()).collect();
        let mut result = Ok(());
        for position in (0..self.written.len()).rev() {
            let Written { target, outputs, is_in_last_result, .. } = &mut self.written[position];
            let was_dropped =
                *is_in_last_result && !committed.is_empty() && outputs.as_ref().is_some_and(Vec::is_empty);
            if was_dropped || committed.contains(target.path.as_str()) {
                continue;
            }
            *outputs = None;
            let deleted = match &self.delete {
                Some(delete) => delete(target.path.clone()).await,
                None => target.writer.discard(&target.path).await,
            };
            match deleted {
                Err(error) if !error.is_not_found() => result = result.and(Err(error)),
                _ => drop(self.written.remove(position)),
            }
        }
        result
    }
}

impl Written {
    async fn write(&mut self) -> Result<(), PortError> {
        self.outputs = Some(self.target.writer.merge(&self.job).await?);
        Ok(())
    }

    /// Whole rows count, not paths: an upgrade to v3 changes what the same manifest's entries inherit.
    fn serves(&self, job: &MergeJob) -> bool {
        self.outputs.is_some()
            && self.job.snapshot_id == job.snapshot_id
            && self.job.layout.format_version == job.layout.format_version
            && self.job.inputs == job.inputs
    }
}
