//! The algorithm: what is read, and in which order. A step begins when all reads of the one before are answered.

use std::collections::{HashSet, VecDeque};

use super::filter::{FilterOptions, FilterTotals, ReferenceFilter};
use super::reads::Purpose;
use super::skipping::Skipping;
use super::{
    DeletePhase, ListedFileClass, LiveSet, OnMissing, Pass, PlanError, Planner, PlannerOptions, Progress,
    ReadKind, Replay, Request, RequestId, Strategy,
};
use crate::completeness::{ManifestCounts, expected_entries};
use crate::orphans::OrphanFilter;
use crate::{FileBatch, FileKind, FileRef, ManifestFile, Snapshot, SnapshotId, SnapshotRoot};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    ReadExpiredLists,
    /// Reads retained lists until they have every expired manifest, or none is left to read.
    RemoveRetainedManifests {
        only_adjacent: bool,
    },
    ReadListsBeforeListing,
    NoteManifestsBeforeListing,
    ReadListsOfTable,
    ReadAllLists,
    PrepareExpiry,
    AskForSummaries,
    SkipManifests,
    PrepareOrphanRemoval,
    /// Becomes the steps of each pass, unless workers make the comparison.
    Compare,
    BeginPass(Pass),
    ReplayListedPaths(ListedFileClass),
    ReadRetainedManifests,
    EndRetained,
    ReadExpiredManifests,
    ReplayListedCandidates(ListedFileClass),
    FilterMetadataFiles,
    EndComparison,
    ReadHeadLists,
    CheckHeadManifests,
    /// Settles the counts that disagree, if there are any.
    Recount,
    EndPlan,
    PrepareRecheck,
    BeginRecheckPass(Pass),
    MarkReferencedAgain,
    EndRecheck,
}

impl Step {
    pub(super) fn of_expiry(options: &PlannerOptions, expires_any: bool) -> VecDeque<Self> {
        let mut steps = VecDeque::from([
            Self::ReadExpiredLists,
            // In an append-only history the first retained child has every manifest, so adjacent snapshots go first.
            Self::RemoveRetainedManifests { only_adjacent: true },
            Self::RemoveRetainedManifests { only_adjacent: false },
        ]);
        steps.extend((!options.more_candidates.is_empty()).then_some(Self::ReadAllLists));
        steps.extend([Self::PrepareExpiry, Self::AskForSummaries, Self::Compare]);
        if options.check_heads && expires_any {
            steps.extend([Self::ReadHeadLists, Self::CheckHeadManifests]);
        }
        steps.extend([Self::Recount, Self::EndPlan]);
        steps
    }

    pub(super) fn of_orphan_removal() -> VecDeque<Self> {
        // Only what was committed before the listing began has to be in the listing, so those lists go first.
        let lists = [Self::ReadListsBeforeListing, Self::NoteManifestsBeforeListing, Self::ReadAllLists];
        lists
            .into_iter()
            .chain([Self::PrepareOrphanRemoval, Self::Compare, Self::Recount, Self::EndPlan])
            .collect()
    }

    pub(super) fn of_recheck(phase: DeletePhase) -> VecDeque<Self> {
        match phase {
            DeletePhase::ContentFiles => {
                [Self::ReadAllLists, Self::PrepareRecheck, Self::Recount, Self::EndRecheck].into()
            }
            DeletePhase::Manifests => [Self::ReadAllLists, Self::Recount, Self::EndRecheck].into(),
            DeletePhase::ManifestLists => [Self::EndRecheck].into(),
        }
    }

    fn of_pass(pass: Pass, has_listing: bool) -> impl Iterator<Item = Self> {
        // An inventory can list a path twice. Recent files come first, so that a path with both times is kept.
        let classes = move || ListedFileClass::ALL.into_iter().filter(move |_| has_listing);
        [Self::BeginPass(pass)]
            .into_iter()
            .chain(classes().map(Self::ReplayListedPaths))
            .chain([Self::ReadRetainedManifests, Self::EndRetained, Self::ReadExpiredManifests])
            .chain(classes().map(Self::ReplayListedCandidates))
            .chain([Self::FilterMetadataFiles])
    }
}

/// What orphan removal knows of its listing. The files themselves stay with the caller.
#[derive(Debug)]
pub struct OrphanListing {
    /// The reasons to keep a listed file.
    pub filter: OrphanFilter,
    /// How many files were listed.
    pub count: u64,
    /// Whether the files come from an inventory, which may repeat a path.
    pub is_inventory: bool,
    /// The snapshots that were committed before the listing began. Their files have to be in it.
    pub snapshots_before: HashSet<SnapshotId>,
    /// The keys that were listed but cannot be named exactly.
    pub unnamed_keys: Vec<String>,
    /// The manifests that a streaming writer has not committed yet. Their files stay.
    pub pending_manifests: Vec<String>,
}

/// The two sides of the comparison that is under way.
#[derive(Debug, Default)]
pub(super) struct Comparison {
    pub(super) retained: Vec<RetainedManifest>,
    /// For orphan removal, the retained files that no manifest lists, each with whether it has to be listed.
    pub(super) retained_metadata: Vec<(String, bool)>,
    /// The manifests that have to be in the listing, with their files.
    expected: HashSet<String>,
    /// The manifests whose entries are candidates, each with its size once a read has found it.
    pub(super) expired: Vec<(ManifestFile, Option<u64>)>,
    /// The candidates that no manifest lists.
    pub(super) metadata_files: FileBatch,
    pub(super) skipping: Skipping,
    pub(super) filter: Option<Box<ReferenceFilter>>,
    /// For a recheck, the entries of the manifests that are new.
    pub(super) new_entries: Option<LiveSet>,
    /// How many files the first replay of each class had.
    pub(super) listed_counts: [Option<u64>; ListedFileClass::ALL.len()],
}

#[derive(Debug)]
pub(super) struct RetainedManifest {
    pub(super) manifest: ManifestFile,
    pub(super) on_missing: OnMissing,
    pub(super) is_expected: bool,
    /// Its entries, once it has been read and was there.
    pub(super) entries: Option<ManifestCounts>,
}

impl Planner {
    pub(super) fn next_request(&mut self) -> Result<Option<(RequestId, Request)>, PlanError> {
        loop {
            if let Some((id, index)) = self.reads.open_next(self.options.manifest_lists_ahead) {
                match self.request(id, index)? {
                    Some(request) => return Ok(Some((id, request))),
                    None => continue,
                }
            }
            if !self.reads.is_done() || self.waits_for_workers() {
                return Ok(None);
            }
            let Some(step) = self.steps.pop_front() else { return Ok(None) };
            self.take(step)?;
        }
    }

    pub(super) fn waits_for_workers(&self) -> bool {
        self.is_distributed && self.reads.is_done() && self.steps.front() == Some(&Step::Compare)
    }

    fn take(&mut self, step: Step) -> Result<(), PlanError> {
        match step {
            Step::ReadExpiredLists => {
                self.read(Purpose::ExpiredLists, ReadKind::ManifestLists, self.expired.len())
            }
            Step::RemoveRetainedManifests { only_adjacent } => self.remove_retained_manifests(only_adjacent),
            Step::ReadListsBeforeListing => {
                let before = self.listing.as_ref().map(|listing| &listing.snapshots_before);
                let is_before = |it: &Snapshot, need| {
                    need == OnMissing::Fail && before.is_some_and(|ids| ids.contains(&it.id()))
                };
                self.read_lists(self.retained.unread_lists(is_before), false);
            }
            Step::NoteManifestsBeforeListing => {
                self.comparison.expected =
                    self.retained.unread_manifests().map(|(it, _)| it.path.clone()).collect();
            }
            Step::ReadListsOfTable => {
                self.read_lists(self.retained.unread_lists(|_, need| need == OnMissing::Fail), false)
            }
            Step::ReadAllLists => self.read_lists(self.retained.unread_lists(|_, _| true), false),
            Step::PrepareExpiry => self.prepare_expiry(),
            Step::AskForSummaries => self.ask_for_summaries(),
            Step::SkipManifests => self.skip_manifests(),
            Step::PrepareOrphanRemoval => self.prepare_orphan_removal(),
            Step::Compare => self.plan_passes(),
            Step::BeginPass(pass) => self.begin_pass(pass),
            Step::ReplayListedPaths(class) => self.reads.begin(Purpose::ListedPaths(class), 1),
            Step::ReadRetainedManifests => {
                self.read(Purpose::RetainedManifests, ReadKind::Manifests, self.comparison.retained.len());
            }
            Step::EndRetained => self.end_retained()?,
            Step::ReadExpiredManifests => {
                self.read(Purpose::ExpiredManifests, ReadKind::Manifests, self.comparison.expired.len());
            }
            Step::ReplayListedCandidates(class) => self.reads.begin(Purpose::ListedCandidates(class), 1),
            Step::FilterMetadataFiles => self.filter_metadata_files()?,
            Step::EndComparison => {
                let totals = self.comparison.filter.take().map(|filter| filter.finish());
                self.end_comparison(totals);
            }
            Step::ReadHeadLists => self.read_lists(self.retained.unread_head_lists(), false),
            Step::CheckHeadManifests => {
                let manifests = Vec::from_iter(self.retained.unconfirmed_head_manifests().cloned());
                let count = manifests.len();
                self.reads.begin(Purpose::HeadManifests(manifests), count);
            }
            Step::Recount => self.recount()?,
            Step::EndPlan => {
                (self.expired, self.expired_manifests, self.listing) = Default::default();
                self.progress = Progress::Planned;
            }
            Step::PrepareRecheck => self.prepare_recheck()?,
            Step::BeginRecheckPass(pass) => {
                self.comparison.new_entries = Some(self.retained.metadata_files.live_set(pass))
            }
            Step::MarkReferencedAgain if self.is_distributed => {
                // The workers hold the planned files, and subtract all of these entries as they delete.
                self.comparison
                    .new_entries
                    .take()
                    .into_iter()
                    .for_each(|live| self.retained.metadata_files.set.extend(live));
            }
            Step::MarkReferencedAgain => self.reads.begin(Purpose::UnreferencedFiles, 1),
            Step::EndRecheck => self.retained.metadata_files.set.seal(),
        }
        Ok(())
    }

    pub(super) fn read(&mut self, purpose: Purpose, kind: ReadKind, count: usize) {
        self.output.announce(kind, count);
        self.reads.begin(purpose, count);
    }

    fn read_lists(&mut self, positions: Vec<usize>, stops_early: bool) {
        let count = positions.len();
        self.read(Purpose::RetainedLists { positions, stops_early }, ReadKind::ManifestLists, count);
    }

    fn next_steps(&mut self, steps: Vec<Step>) {
        steps.into_iter().rev().for_each(|step| self.steps.push_front(step));
    }

    fn remove_retained_manifests(&mut self, only_adjacent: bool) {
        if self.expired_manifests.is_empty() {
            return;
        }
        let snapshots = || self.expired.iter().map(|(root, _)| &root.snapshot);
        let ids: HashSet<_> = snapshots().map(Snapshot::id).collect();
        let parents: HashSet<_> = snapshots().filter_map(Snapshot::parent_id).collect();
        let is_adjacent =
            |it: &Snapshot| parents.contains(&it.id()) || it.parent_id().is_some_and(|id| ids.contains(&id));
        self.read_lists(
            self.retained.unread_lists(|snapshot, _| !only_adjacent || is_adjacent(snapshot)),
            true,
        );
    }

    fn prepare_expiry(&mut self) {
        let Self { comparison, expired_manifests, retained, .. } = self;
        comparison.metadata_files = std::mem::take(&mut self.options.more_candidates);
        let has_more_candidates = !comparison.metadata_files.is_empty();
        retained.metadata_files.set.seal();
        // A retained list may name one of them under another form of its path.
        for (manifest, with_entries) in
            expired_manifests.iter().filter(|(it, _)| !retained.metadata_files.has(&it.path))
        {
            match with_entries {
                true => comparison.expired.push((manifest.clone(), None)),
                false => comparison.metadata_files.push(&manifest.path, FileKind::Manifest, manifest.length),
            }
        }
        for file in expired_manifests.lists_and_statistics().iter() {
            comparison.metadata_files.push(file.path, file.kind, file.bytes);
        }
        if self.options.strategy == Strategy::Incremental {
            retained.skip_manifests(expired_manifests.is_disjoint());
        }
        if has_more_candidates || !comparison.expired.is_empty() {
            self.take_unread_manifests();
        }
    }

    fn prepare_orphan_removal(&mut self) {
        let Some(listing) = &self.listing else { return };
        listing.pending_manifests.iter().for_each(|path| self.retained.add_pending_manifest(path));
        let metadata = &self.metadata;
        let statistics = metadata.statistics().iter().chain(metadata.partition_statistics());
        let optional = metadata
            .metadata_files()
            .chain(statistics.map(|it| &*it.statistics_path))
            .map(|path| (path, false));
        let snapshots = metadata.snapshots().iter();
        let lists = snapshots
            .filter_map(|it| Some((it.manifest_list()?, listing.snapshots_before.contains(&it.id()))));
        let manifests = self
            .retained
            .unread_manifests()
            .map(|(it, _)| (&*it.path, self.comparison.expected.contains(&it.path)));
        self.comparison.retained_metadata = optional
            .chain(lists)
            .chain(manifests)
            .map(|(path, is_expected)| (path.to_owned(), is_expected))
            .collect();
        self.take_unread_manifests();
    }

    fn take_unread_manifests(&mut self) {
        let expected = std::mem::take(&mut self.comparison.expected);
        let unread = self.retained.unread_manifests().map(|(manifest, on_missing)| RetainedManifest {
            is_expected: expected.contains(&manifest.path),
            manifest: manifest.clone(),
            on_missing,
            entries: None,
        });
        self.comparison.retained = unread.collect();
    }

    pub(super) fn filter_options(&self) -> FilterOptions {
        FilterOptions {
            metadata_files: self.retained.metadata_files.clone(),
            ownership: self.ownership.clone(),
            orphans: self.listing.as_ref().map(|listing| listing.filter.clone()),
            has_repeats: self.listing.as_ref().is_none_or(|listing| listing.is_inventory),
            measures_retained_bytes: self.options.measure_retained_bytes,
            live_folders: HashSet::new(),
        }
    }

    fn retained_entries(&self) -> u64 {
        self.comparison.retained.iter().map(|it| expected_entries(&it.manifest)).sum()
    }

    /// The passes that fit the retained entries, and `distinct` paths besides, into the memory limit.
    fn passes(&self, distinct: u64) -> impl Iterator<Item = Pass> + use<> {
        // A mapped path is live under two keys.
        let keys_per_path = if self.options.paths.map.rules().next().is_some() { 2 } else { 1 };
        // The other half of the memory is for the caller's reads and results.
        Pass::within(
            self.options.memory_limit / 2,
            self.retained_entries().saturating_mul(keys_per_path),
            distinct,
        )
    }

    fn plan_passes(&mut self) {
        let expired: u64 = self.comparison.expired.iter().map(|(it, _)| expected_entries(it)).sum();
        // A listed path costs a fingerprint, and in an inventory also a place among the distinct paths.
        let listed =
            self.listing.as_ref().map_or(0, |it| if it.is_inventory { it.count } else { it.count / 2 });
        let measured = if self.options.measure_retained_bytes { self.retained_entries() } else { 0 };
        let has_listing = self.listing.is_some();
        let passes =
            self.passes(expired + listed + measured).flat_map(|pass| Step::of_pass(pass, has_listing));
        self.next_steps(passes.chain([Step::EndComparison]).collect());
        let filter = ReferenceFilter::new(self.filter_options()).within(self.options.saved_plan.clone());
        self.comparison.filter = Some(Box::new(filter));
    }

    fn begin_pass(&mut self, pass: Pass) {
        let Comparison { filter: Some(filter), expired, .. } = &mut self.comparison else { return };
        filter.begin(pass);
        self.listing
            .iter()
            .flat_map(|listing| &listing.unnamed_keys)
            .for_each(|path| filter.add_listed(path));
        // A manifest that the first pass found missing has had its warning.
        expired.retain(|(_, size)| pass.is_first() || size.is_some());
    }

    fn end_retained(&mut self) -> Result<(), PlanError> {
        let Comparison { filter: Some(filter), retained_metadata, .. } = &mut self.comparison else {
            return Ok(());
        };
        for (path, is_expected) in retained_metadata {
            filter.add_retained(FileRef::new(path, FileKind::Manifest, 0), *is_expected);
        }
        Ok(filter.end_retained()?)
    }

    fn filter_metadata_files(&mut self) -> Result<(), PlanError> {
        let Comparison { filter: Some(filter), expired, metadata_files, .. } = &mut self.comparison else {
            return Ok(());
        };
        let manifests = expired
            .iter()
            .filter_map(|(it, size)| Some(FileRef::new(&it.path, FileKind::Manifest, (*size)?)));
        for file in manifests.chain(metadata_files.iter()) {
            self.output.add(file, filter.judge(file, ListedFileClass::Candidate)?);
        }
        Ok(())
    }

    /// A manifest only counts as read once its entries have been subtracted in every pass.
    pub(super) fn end_comparison(&mut self, totals: impl IntoIterator<Item = FilterTotals>) {
        for RetainedManifest { manifest, entries, .. } in std::mem::take(&mut self.comparison).retained {
            entries.into_iter().for_each(|found| self.doubt_row(&manifest, found));
            self.retained.mark_read(&manifest.path, entries);
        }
        let summary = &mut self.output.summary;
        for totals in totals {
            summary.retained_bytes = summary.retained_bytes.saturating_add(totals.retained_bytes);
            summary.listing.extend(totals.listing);
        }
    }

    fn prepare_recheck(&mut self) -> Result<(), PlanError> {
        self.take_unread_manifests();
        if self.comparison.retained.is_empty() {
            return Ok(());
        }
        let passes = match self.is_distributed {
            true => super::distributed::check_fits(
                self.retained_entries(),
                self.retained.metadata_files.set.count(),
            )
            .map(|()| vec![Pass::WHOLE])?,
            false => self.passes(0).collect(),
        };
        let of_pass =
            |pass| [Step::BeginRecheckPass(pass), Step::ReadRetainedManifests, Step::MarkReferencedAgain];
        self.next_steps(passes.into_iter().flat_map(of_pass).chain([Step::EndComparison]).collect());
        Ok(())
    }

    /// The read at `index` of the series. `None` if the planner could answer it by itself.
    fn request(&mut self, id: RequestId, index: usize) -> Result<Option<Request>, PlanError> {
        let resolved = |recorded: &ManifestFile| ManifestFile {
            path: self.options.paths.map.resolve(&recorded.path).into_owned(),
            ..recorded.clone()
        };
        let root: &SnapshotRoot = match &self.reads.purpose {
            Purpose::ExpiredLists => &self.expired[index].0,
            Purpose::RetainedLists { positions, .. } => self.retained.snapshot(positions[index]).0,
            Purpose::Summaries => {
                let manifests = self.compared_manifests().map(resolved).collect();
                return Ok(Some(Request::Summaries(crate::cache::pack::table_of(&self.metadata), manifests)));
            }
            Purpose::CandidateNames(positions) => {
                return Ok(Some(Request::Manifest(resolved(&self.comparison.expired[positions[index]].0))));
            }
            Purpose::RecountedLists(lists) => &lists[index].1,
            Purpose::RecountedManifests(rows) => return Ok(Some(Request::Manifest(resolved(&rows[index])))),
            Purpose::RetainedManifests => {
                return Ok(Some(Request::Manifest(resolved(&self.comparison.retained[index].manifest))));
            }
            Purpose::ExpiredManifests => {
                return Ok(Some(Request::Manifest(resolved(&self.comparison.expired[index].0))));
            }
            Purpose::HeadManifests(manifests) => {
                return Ok(Some(Request::Exists(resolved(&manifests[index]))));
            }
            Purpose::ListedPaths(class) | Purpose::ListedCandidates(class) => {
                return Ok(Some(Request::Replay(Replay::Listed(*class))));
            }
            Purpose::UnreferencedFiles => return Ok(Some(Request::Replay(Replay::Unreferenced))),
            Purpose::Nothing => return Ok(None),
        };
        let answer = match root.manifest_list(&self.options.paths.map) {
            Ok(Some(list)) => return Ok(Some(Request::ManifestList(list))),
            Ok(None) => Ok(root.embedded_manifests()),
            Err(error) => Err(error),
        };
        self.add_list(id, answer).map(|()| None)
    }
}
