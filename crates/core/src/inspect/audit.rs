//! Finding what is left of deleted rows, from metadata alone.
//!
//! The *baseline* is the snapshot that `main` had at the cutoff, or its oldest one if that has expired. It
//! reflects every delete by then. So deleted rows can only be in a data file that `main` has not had since, or
//! in one that a delete file of that time masks. A baseline that is later than the cutoff has later deletes too,
//! which only count unless [`LaterCommits`] proves them to be later.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::branch_appends::BranchAppends;
use super::files_by_snapshots::shard;
use super::forecast::Forecast;
use super::later_commits::{LaterCommits, Proof};
use super::old_deletes::OldDeletes;
use super::{
    Audit, Doubt, Erasure, IndexedManifest, ManifestIndex, Remains, SnapshotOrder, SnapshotSet, Step,
};
use crate::completeness::expected_entries;
use crate::metadata_files::split;
use crate::planner::Pass;
use crate::{
    FileBatch, FileKind, FileRef, KeepRule, Location, MAIN_BRANCH, ManifestContent, ManifestEntries,
    OwnedLocations, PathRules, RefKind, Refusal, RetentionPolicy, Selection, SnapshotId, Tally,
};

const DAY_MS: i64 = 86_400_000;

/// When a manifest is read. Each stage needs all of those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Delete manifests of the table.
    Deletes,
    /// Data manifests of `main` since the baseline.
    Current,
    /// Data manifests that may hold files which `main` has dropped.
    Suspect,
    /// Data manifests of a branch whose fork point has expired or is cut off, with files from before and after it.
    Detached,
    /// Data manifests that a branch or a staged write added, and still uses.
    Added,
    /// Manifests of expired snapshots.
    Expired,
}

/// Makes an [`Audit`], from a caller that reads the manifests by [`Stage`] in each [`Pass`].
#[derive(Debug)]
pub struct Auditor<'a> {
    lineage: &'a SnapshotOrder,
    rules: &'a PathRules,
    sweep_roots: OwnedLocations,
    audit: Audit,
    proof: Proof,
    /// The head of `main`, and every snapshot that the forecast does not expire.
    staying: SnapshotSet,
    /// The data files that the forecast rewrites.
    replaced: HashSet<u64>,
    /// `main` from the baseline on.
    current: SnapshotSet,
    /// The baseline and its descendants.
    descendants: SnapshotSet,
    /// `main`, and the snapshots that are seen to fork from it. Any other may once have been on `main`.
    rooted: SnapshotSet,
    appends: BranchAppends,
    /// The files of this pass that so far only those appends account for.
    appended: HashSet<u64>,
    /// Whether a fork has files of its own. Only its fork point shows that they are.
    needs_fork_point: bool,
    /// The descendants that are later than the cutoff.
    later: SnapshotSet,
    /// What each branch has had since the cutoff, and every snapshot after it.
    recent: SnapshotSet,
    /// Every file of this pass that is accounted for, and whether it is [held](Audit::held).
    seen: [HashMap<u64, bool, foldhash::fast::RandomState>; 32],
    deletes: OldDeletes,
    /// The paths of the manifests that list any of `deletes`.
    delete_manifests: HashSet<String>,
    head_deletes: BTreeSet<FileKind>,
    unswept: Option<String>,
    orphan_roots: Vec<Option<String>>,
    /// The folders of the files that earlier cleanups kept.
    kept_roots: Vec<String>,
}

impl<'a> Auditor<'a> {
    /// For the rows that were deleted by `cutoff_ms`. See [`Audit::bounds_count`].
    ///
    /// It takes the table as it will be after `forecast`. The head of `main` then stands for its successor.
    pub fn new(
        lineage: &'a SnapshotOrder,
        rules: &'a PathRules,
        (cutoff_ms, commits): (i64, &LaterCommits),
        bounds_count: bool,
        forecast: &Forecast,
    ) -> Self {
        let is_doomed = |position: &usize| forecast.doomed.contains(&lineage.snapshot(*position).id());
        let head = lineage.main_end.checked_sub(1);
        let cut = (0..lineage.main_end).rfind(is_doomed).map_or(0, |position| position + 1);
        let staying: SnapshotSet =
            (0..lineage.roots().len()).filter(|at| !is_doomed(at)).chain(head).collect();
        // Nothing descends from a successor that is yet to be committed.
        let forks = if cut < lineage.main_end { staying.clone() } else { SnapshotSet::default() };
        let is_later = |position: &usize| lineage.snapshot(*position).timestamp_ms() > cutoff_ms;
        let baseline = (0..lineage.main_end).rfind(|position| !is_later(position)).unwrap_or(0);
        let baseline = baseline.max(cut).min(head.unwrap_or(0));
        let current: SnapshotSet = (baseline..lineage.main_end).collect();
        let descendants = lineage.with_descendants(current.clone(), &forks);
        let branches = lineage.metadata.refs().values().filter(|head| head.kind == RefKind::Branch);
        let branches = branches.filter(|head| !forecast.doomed.contains(&head.snapshot_id));
        let at_cutoff = branches.filter_map(|head| {
            let mut line = lineage.metadata.ancestors(head.snapshot_id);
            lineage.position(line.find(|snapshot| snapshot.timestamp_ms() <= cutoff_ms)?.id())
        });
        let none = || {
            let snapshots = lineage.holders(&SnapshotSet::default());
            Remains { tally: Tally::default(), paths: Vec::new(), snapshots, pins: Vec::new() }
        };
        Self {
            lineage,
            rules,
            sweep_roots: OwnedLocations::for_sweep(&lineage.metadata, rules),
            audit: Audit {
                cutoff_ms,
                snapshot_id: head.map(|position| lineage.snapshot(position).id()),
                held: none(),
                masked: none(),
                deletes: none(),
                pending: none(),
                orphans: none(),
                bounds: none(),
                bounds_count,
                doubts: Vec::new(),
                steps: Vec::new(),
                bounds_of_head: BTreeSet::new(),
            },
            proof: commits.proof(),
            appends: BranchAppends::new(lineage, commits, &staying),
            appended: HashSet::new(),
            staying,
            replaced: forecast.replaced.iter().map(|path| rules.identity(path)).collect(),
            later: descendants
                .positions()
                .filter(|position| *position != baseline && is_later(position))
                .collect(),
            recent: (0..lineage.table_end).filter(is_later).chain(at_cutoff).collect(),
            rooted: lineage.with_descendants((cut..lineage.main_end).collect(), &forks),
            needs_fork_point: false,
            current,
            descendants,
            seen: Default::default(),
            deletes: OldDeletes::default(),
            delete_manifests: HashSet::new(),
            head_deletes: BTreeSet::new(),
            unswept: None,
            orphan_roots: Vec::new(),
            kept_roots: Vec::new(),
        }
    }

    /// The passes that keep the files of `index` within `budget` bytes.
    pub fn passes(budget: u64, index: &ManifestIndex) -> impl ExactSizeIterator<Item = Pass> + use<> {
        // In slots of a set of fingerprints. A delete file is also in the sets of `OldDeletes`.
        let slots = |IndexedManifest { manifest, .. }: &IndexedManifest| {
            expected_entries(manifest) * if manifest.content == ManifestContent::Data { 2 } else { 7 }
        };
        Pass::within(budget, 0, index.manifests().map(slots).fold(0, u64::saturating_add))
    }

    /// When to read a manifest. `None` if the forecast leaves no snapshot that lists it.
    pub fn stage(&self, listed: &IndexedManifest) -> Option<Stage> {
        let runs = listed.runs.intersection(&self.staying);
        Some(match () {
            () if runs.is_empty() => return None,
            () if self.lineage.is_expired(&runs) => Stage::Expired,
            () if listed.manifest.content == ManifestContent::Deletes => Stage::Deletes,
            () if runs.meets(&self.current) => Stage::Current,
            () if runs.meets(&self.recent) && self.adds_only_new_rows(&runs) => Stage::Added,
            () if runs.meets(&self.recent) && self.appends.contains(runs.first()?) => Stage::Detached,
            () => Stage::Suspect,
        })
    }

    fn holders(&self, listed: &IndexedManifest) -> SnapshotSet {
        listed.runs.within(0..self.lineage.table_end).intersection(&self.staying)
    }

    /// Whether the snapshot that first listed a manifest cannot have copied deleted rows into new files. The
    /// files that it carried over are judged by its parent's manifests, and so on back to `main`.
    fn adds_only_new_rows(&self, runs: &SnapshotSet) -> bool {
        let Some(first) = runs.first().filter(|first| *first >= self.lineage.main_end) else { return false };
        let is_append =
            || self.lineage.snapshot(first).summary().get("operation").is_some_and(|it| it == "append");
        self.rooted.contains(first) && (self.descendants.contains(first) || is_append())
    }

    /// Takes the entries of a manifest of this `stage`.
    pub fn add(&mut self, pass: Pass, stage: Stage, listed: &IndexedManifest, entries: &ManifestEntries) {
        let runs = self.holders(listed);
        self.needs_fork_point |= stage == Stage::Added;
        let is_old = runs.intersection(&self.later) != runs;
        // Only on the line of `main` do sequence numbers and summaries say what came before.
        let is_datable = runs.intersection(&self.descendants) == runs;
        let has_later_bounds = is_datable
            && !entries.removed_by.is_empty()
            && entries.removed_by.iter().all(|id| self.proof.removed_live_rows(*id));
        if pass.is_first() && is_old && entries.removed_with_bounds > 0 && !has_later_bounds {
            self.audit
                .bounds_of_head
                .extend(self.lineage.has_head(&runs).then(|| listed.manifest.path.clone()));
            self.audit.bounds.add(&listed.manifest.path, listed.manifest.length);
            self.audit.bounds.snapshots.runs.add(&runs);
        }
        let (mut holds_dropped, mut holds_masked, mut holds_deletes) = (false, false, false);
        for (index, file) in entries.live.iter().enumerate() {
            let identity = self.rules.identity(file.path);
            let stated = entries.origins.get(index).copied().flatten();
            let origin = stated.filter(|_| is_datable);
            if file.kind != FileKind::Data && stage != Stage::Expired {
                let is_later = match file.kind {
                    FileKind::EqualityDeletes => self.proof.is_later(origin),
                    _ => self.proof.inherits_nothing(origin),
                };
                self.head_deletes.extend(self.lineage.has_head(&runs).then_some(file.kind));
                if is_old && !is_later {
                    // Its target may be in this pass although it is not.
                    let target = entries.target(index).map(|(path, only)| (self.rules.identity(path), only));
                    self.deletes.add(pass, identity, file.kind, target);
                    holds_deletes = true;
                }
            }
            if !pass.holds(identity) {
                continue;
            }
            let seen = &mut self.seen[shard(identity)];
            let is_inherited = stage == Stage::Detached && !self.appends.added(stated);
            // One branch may have appended a file that another has from `main`, and either may be read first.
            if is_inherited && self.appended.remove(&identity) {
                seen.remove(&identity);
            }
            let is_new = !seen.contains_key(&identity);
            let is_suspect = stage == Stage::Suspect || is_inherited || self.replaced.contains(&identity);
            if is_new && !is_suspect && stage == Stage::Detached {
                self.appended.insert(identity);
            }
            let is_dropped = *seen.entry(identity).or_insert(is_suspect && file.kind == FileKind::Data);
            if is_new {
                self.note_folder(file.path);
            }
            if stage == Stage::Expired {
                if is_new {
                    self.audit.pending.add(file.path, file.bytes);
                }
            } else if file.kind == FileKind::Data {
                // No row can be deleted from a file before the file is there.
                let is_masked = !self.proof.is_later(origin) && self.deletes.add_data(identity);
                let (place, holds) = match (is_dropped, is_masked) {
                    (true, _) => (&mut self.audit.held, &mut holds_dropped),
                    (_, true) => (&mut self.audit.masked, &mut holds_masked),
                    _ => continue,
                };
                *holds = true;
                if is_new {
                    place.add(file.path, file.bytes);
                }
            }
        }
        for (place, holds) in [(&mut self.audit.held, holds_dropped), (&mut self.audit.masked, holds_masked)]
        {
            if holds {
                place.snapshots.runs.add(&runs);
            }
        }
        if holds_deletes {
            self.delete_manifests.insert(listed.manifest.path.clone());
        }
    }

    /// Whether a snapshot or a pending cleanup has this file, and it is in this pass. Ask after the last manifest.
    pub fn is_accounted(&self, path: &str) -> bool {
        let identity = self.rules.identity(path);
        self.seen[shard(identity)].contains_key(&identity)
    }

    /// Forgets the files of a pass.
    pub fn end_pass(&mut self) {
        (self.seen, self.appended) = Default::default();
        self.deletes.end_pass();
    }

    /// Whether [`add_deletes`](Self::add_deletes) needs this manifest. Ask after the last pass.
    pub fn needs_again(&self, listed: &IndexedManifest) -> bool {
        self.deletes.any_remains() && self.delete_manifests.contains(&listed.manifest.path)
    }

    /// Takes the names, sizes and snapshots of the delete files that remain, which no pass has kept.
    pub fn add_deletes(&mut self, listed: &IndexedManifest, files: &FileBatch) {
        let mut holds_any = false;
        for file in files.iter().filter(|file| file.kind != FileKind::Data) {
            let Some(is_new) = self.deletes.count(self.rules.identity(file.path)) else { continue };
            holds_any = true;
            if is_new {
                self.audit.deletes.add(file.path, file.bytes);
            }
        }
        if holds_any {
            let runs = self.holders(listed);
            self.audit.deletes.snapshots.runs.add(&runs);
        }
    }

    /// Notes a directory that orphan removal does not cover. The first in sort order wins, so that the result does not
    /// depend on the order of the files.
    fn note_folder(&mut self, recorded: &str) {
        let path = self.rules.map.resolve(recorded);
        let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        if self.unswept.as_deref().is_none_or(|least| folder < least) && !self.sweep_roots.owns(&path) {
            self.unswept = Some(folder.to_owned());
        }
    }

    /// The time before which an orphan can hold deleted rows. A job that started before the delete can still write
    /// those rows afterwards. Like orphan removal's minimum age, this allows such a job one day.
    pub fn orphan_cutoff_ms(&self, now_ms: i64) -> i64 {
        self.audit.cutoff_ms.saturating_add(DAY_MS).min(now_ms)
    }

    /// Takes an orphan from before [that time](Self::orphan_cutoff_ms), found in the location or in another `root`.
    pub fn add_orphan(&mut self, root: Option<&str>, path: &str, bytes: u64) {
        if self.orphan_roots.last().is_none_or(|last| last.as_deref() != root) {
            self.orphan_roots.push(root.map(str::to_owned));
        }
        self.audit.orphans.add(path, bytes);
    }

    /// Takes a file that an earlier cleanup kept because it lies elsewhere, and that still exists.
    pub fn add_kept(&mut self, file: FileRef<'_>) {
        self.audit.pending.add(file.path, file.bytes);
        let resolved = self.rules.map.resolve(file.path);
        let folder = split(&resolved).0;
        let is_covered = |root: &String| self.rules.relative_to(folder, root).is_some();
        // One root for each top folder of a store: the deepest that holds all of its files.
        if !self.kept_roots.iter().any(is_covered) {
            match self.kept_roots.iter_mut().find_map(|root| Some((common_folder(root, folder)?.len(), root)))
            {
                Some((length, root)) => root.truncate(length),
                None => self.kept_roots.push(folder.to_owned()),
            }
        }
    }

    /// Takes something that the caller could not see.
    pub fn doubt(&mut self, doubt: Doubt) {
        self.audit.doubts.push(doubt);
    }

    /// Works out the pins, by the table's own `policy`, and the steps.
    pub fn finish(mut self, policy: &RetentionPolicy) -> Result<Audit, Refusal> {
        let metadata = &self.lineage.metadata;
        let data_folder = self.rules.map.resolve(&metadata.data_folder()).into_owned();
        let unswept =
            Some(data_folder).filter(|folder| !self.sweep_roots.covers(folder)).or(self.unswept.take());
        self.audit.doubts.extend(unswept.map(Doubt::Unswept));
        let OldDeletes { equality_deletes, unnamed_targets, .. } = self.deletes;
        self.audit.doubts.extend((equality_deletes > 0).then_some(Doubt::EqualityDeletes(equality_deletes)));
        self.audit.doubts.extend((unnamed_targets > 0).then_some(Doubt::UnnamedTargets(unnamed_targets)));

        let kept = Selection::new(metadata, policy)?.kept;
        let Audit { held, masked, deletes, pending, orphans, bounds, .. } = &mut self.audit;
        for place in [held, masked, deletes, pending, orphans, bounds] {
            let pins = kept.iter().filter(|(_, ids)| ids.iter().any(|id| place.snapshots.contains(*id)));
            place.pins = pins.map(|(rule, _)| rule.clone()).collect();
        }
        if self.audit.verdict() == Erasure::Remains {
            self.audit.steps = self.steps(&kept, policy.now_ms);
        }
        Ok(self.audit)
    }

    fn steps(&self, kept: &[(KeepRule, Vec<SnapshotId>)], now_ms: i64) -> Vec<Step> {
        let Self { audit, lineage, .. } = self;
        let mut steps = Vec::new();
        let mut doomed = audit.held.snapshots.clone();
        doomed.runs.add(&audit.masked.snapshots.runs);
        doomed.runs.add(&audit.deletes.snapshots.runs);

        // A delete file of the head may have taken the place of an old one, and so carry its deletes.
        let compacts = !audit.deletes.is_empty() && !self.head_deletes.is_empty();
        if compacts {
            let has_equality_deletes = self.head_deletes.contains(&FileKind::EqualityDeletes);
            steps.push(Step::Compact { has_equality_deletes });
        }
        // Unless it is asked for, do not give up a fork point or the history after the cutoff for the bounds.
        let clears_bounds =
            audit.bounds_count || !doomed.is_empty() && self.later.is_empty() && !self.needs_fork_point;
        if clears_bounds {
            doomed.runs.add(&audit.bounds.snapshots.runs);
        }
        if compacts || clears_bounds && lineage.has_head(&audit.bounds.snapshots.runs) {
            steps.push(Step::RewriteManifests);
        }
        let moves_head = !steps.is_empty();
        if moves_head {
            doomed.runs.add(&self.current);
        }
        let refs = doomed.refs().filter(|(name, _)| *name != MAIN_BRANCH);
        steps.extend(refs.map(|(name, head)| Step::DropRef { name: name.to_owned(), kind: head.kind }));

        if let Some(newest_ms) = doomed.snapshots().map(|snapshot| snapshot.timestamp_ms()).max() {
            let holds = |ids: &[SnapshotId]| ids.iter().any(|id| doomed.contains(*id));
            let is_own = |rule: &KeepRule| {
                matches!(
                    rule,
                    KeepRule::Young { own_setting: true, .. }
                        | KeepRule::RecentHead { own_setting: true, .. }
                        | KeepRule::RetainLast { own_setting: true, .. }
                )
            };
            let own: HashSet<_> =
                kept.iter().filter(|(rule, _)| is_own(rule)).flat_map(|(_, ids)| ids).collect();
            steps.push(Step::Expire {
                older_than_ms: (!moves_head).then_some(newest_ms.saturating_add(1)),
                snapshot_ids: doomed.ids().filter(|id| own.contains(id)).collect(),
                unpins_writer: kept
                    .iter()
                    .any(|(rule, ids)| matches!(rule, KeepRule::WriterPin { .. }) && holds(ids)),
            });
        }
        if self.kept_roots.is_empty() {
            steps.extend((!audit.pending.is_empty()).then_some(Step::Resume));
        } else {
            steps.push(Step::DeleteKept { roots: self.kept_roots.clone() });
        }
        for root in self.orphan_roots.iter().cloned() {
            let older_than_ms = self.orphan_cutoff_ms(now_ms);
            steps.push(Step::Sweep { root, older_than_ms, is_recent: older_than_ms > now_ms - DAY_MS });
        }
        steps
    }
}

/// The deepest folder that holds both, unless that is their whole store.
fn common_folder<'a>(mut folder: &'a str, other: &str) -> Option<&'a str> {
    while !other.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
        folder = split(folder).0;
        if Location::parse(folder).loose_path().is_empty() {
            return None;
        }
    }
    Some(folder)
}
