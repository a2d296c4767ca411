//! Counting the entries of snapshots whose lists disagree with their summaries.

use std::collections::{BTreeSet, HashMap};

use super::totals::{SnapshotTotals, WrongTotal};
use super::{ManifestCounts, check_entry_count};
use crate::inspect::manifest_index::ManifestIndex;
use crate::inspect::snapshot_set::SnapshotSet;
use crate::planner::{OnMissing, PlanError};
use crate::{ManifestFile, Manifests, PathMap, PortError, SnapshotRoot};

/// What a [`Recount`] needs next. Paths are as recorded.
#[derive(Debug)]
pub enum Needs {
    /// The manifest lists of these snapshots, each with the position to answer with.
    Lists(Vec<(usize, SnapshotRoot)>),
    /// These manifests.
    Manifests(Vec<ManifestFile>),
}

/// Settles whether some snapshots have lost files. It reads their manifests, and if those really hold too few
/// entries, the rest of the history too.
#[derive(Debug, Default)]
pub struct Recount {
    snapshots: Vec<SnapshotRoot>,
    /// The positions of the snapshots in doubt, with what a missing file of each means.
    doubted: Vec<(usize, OnMissing)>,
    unread_lists: BTreeSet<usize>,
    index: ManifestIndex,
    has_history: bool,
    list_errors: HashMap<usize, PortError>,
    manifests: HashMap<String, Result<ManifestCounts, PortError>>,
}

impl Recount {
    /// Puts a snapshot in doubt, with its list if that is at hand.
    pub fn doubt(&mut self, root: SnapshotRoot, on_missing: OnMissing, list: Option<Manifests>) {
        let position = self.snapshots.len();
        self.snapshots.push(root);
        self.doubted.push((position, on_missing));
        match list {
            Some(list) => self.index.add(position, list),
            None => _ = self.unread_lists.insert(position),
        }
    }

    /// Takes the answer for one of [`Needs::Lists`].
    pub fn add_list(&mut self, position: usize, answer: Result<Manifests, PortError>) {
        self.unread_lists.remove(&position);
        match answer {
            Ok(list) => self.index.add(position, list),
            Err(error) => _ = self.list_errors.insert(position, error),
        }
    }

    /// Takes the answer for one of [`Needs::Manifests`].
    pub fn add_manifest(
        &mut self,
        row: &ManifestFile,
        map: &PathMap,
        answer: Result<ManifestCounts, PortError>,
    ) {
        let checked = answer.and_then(|found| check_entry_count(row, map, found).map(|()| found));
        self.manifests.insert(row.path.clone(), checked);
    }

    /// What was found in the manifest at the recorded `path`.
    pub fn counts(&self, path: &str) -> Option<ManifestCounts> {
        self.manifests.get(path)?.as_ref().ok().copied()
    }

    /// The reads to make before the next call, or `None` once no snapshot is in doubt.
    ///
    /// `known` gives the counts of a manifest that the caller has read, and `history` all snapshots at hand.
    pub fn needs(
        &mut self,
        known: impl Fn(&str) -> Option<ManifestCounts>,
        history: impl FnOnce() -> Vec<SnapshotRoot>,
    ) -> Result<Option<Needs>, PlanError> {
        if !self.unread_lists.is_empty() {
            return Ok(Some(self.lists()));
        }
        let mut totals = SnapshotTotals::new(self.snapshots.iter().map(|it| it.snapshot.clone()).collect());
        let mut unread = Vec::new();
        for listed in self.index.manifests() {
            let path = &listed.manifest.path;
            match (known(path), self.manifests.get(path)) {
                (None, None) => unread.push(listed.manifest.clone()),
                (known, _) => totals.add(listed, known.or_else(|| self.counts(path))),
            }
        }
        if !unread.is_empty() {
            return Ok(Some(Needs::Manifests(unread)));
        }
        self.check_errors()?;
        let doubted = SnapshotSet::from_iter(self.doubted.iter().map(|(at, _)| *at));
        let mut short = totals.finish(&self.index);
        short.retain(|(at, total, _)| total.is_short() && doubted.contains(*at));
        if !short.is_empty() && !self.has_history {
            self.widen(history());
            return Ok(Some(self.lists()));
        }
        let cut: Option<&(usize, WrongTotal, bool)> = short.iter().find(|(.., is_cut)| *is_cut);
        let refusal = cut.map(|(at, total, _)| total.refusal(&self.snapshots[*at].snapshot));
        self.reset();
        refusal.map_or(Ok(None), |refusal| Err(refusal.into()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.doubted.is_empty()
    }

    /// Forgets all but the counts of the manifests, which never change.
    pub fn reset(&mut self) {
        self.manifests.retain(|_, found| found.is_ok());
        *self = Self { manifests: std::mem::take(&mut self.manifests), ..Self::default() };
    }

    fn lists(&self) -> Needs {
        Needs::Lists(self.unread_lists.iter().map(|&at| (at, self.snapshots[at].clone())).collect())
    }

    /// An unreadable file of any other snapshot only means less evidence.
    fn check_errors(&self) -> Result<(), PlanError> {
        let manifests = self.index.manifests();
        let of_manifests = manifests
            .filter_map(|it| Some((it.runs.clone(), self.manifests.get(&it.manifest.path)?.as_ref().err()?)));
        let of_lists = self.list_errors.iter().map(|(at, error)| (SnapshotSet::of(*at), error));
        let needs: HashMap<_, _> = self.doubted.iter().copied().collect();
        for (snapshots, error) in of_manifests.chain(of_lists) {
            match snapshots.positions().filter_map(|at| needs.get(&at)).max() {
                Some(on_missing) => {
                    _ = on_missing.allow::<()>(Err(error.clone()), PlanError::MissingRetained)?
                }
                None if error.is_retryable() => return Err(error.clone().into()),
                None => {}
            }
        }
        Ok(())
    }

    /// Starts again with all snapshots, oldest first, so that each manifest is one run of them.
    fn widen(&mut self, mut history: Vec<SnapshotRoot>) {
        let key = |it: &SnapshotRoot| {
            let it = &it.snapshot;
            (it.sequence_number(), it.timestamp_ms(), it.id(), it.manifest_list().map(str::to_owned))
        };
        let needs: HashMap<_, _> =
            self.doubted.iter().map(|(at, on_missing)| (key(&self.snapshots[*at]), *on_missing)).collect();
        history.append(&mut self.snapshots);
        history.sort_by_cached_key(key);
        history.dedup_by_key(|it| key(it));
        self.reset();
        self.doubted =
            history.iter().enumerate().filter_map(|(at, it)| Some((at, *needs.get(&key(it))?))).collect();
        (self.unread_lists, self.snapshots, self.has_history) = ((0..history.len()).collect(), history, true);
    }
}
