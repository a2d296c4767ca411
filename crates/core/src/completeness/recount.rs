//! Counting the entries of snapshots whose lists disagree with their summaries.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::totals::SnapshotTotals;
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
    /// By position.
    doubted: BTreeMap<usize, Doubt>,
    unread_lists: BTreeSet<usize>,
    index: ManifestIndex,
    has_history: bool,
    list_errors: BTreeMap<usize, PortError>,
    manifests: HashMap<String, Result<ManifestCounts, PortError>>,
}

#[derive(Debug, Clone, Copy)]
struct Doubt {
    on_missing: OnMissing,
    rows: usize,
}

impl Recount {
    /// Puts a snapshot in doubt, in whose list the caller has found this many `rows`.
    pub fn doubt(&mut self, root: SnapshotRoot, on_missing: OnMissing, rows: usize) {
        self.unread_lists.insert(self.snapshots.len());
        self.doubted.insert(self.snapshots.len(), Doubt { on_missing, rows });
        self.snapshots.push(root);
    }

    /// Like [`doubt`](Self::doubt), with the list at hand.
    pub(crate) fn doubt_list(&mut self, root: SnapshotRoot, on_missing: OnMissing, list: Manifests) {
        self.doubt(root, on_missing, list.len());
        self.add_list(self.snapshots.len() - 1, Ok(list));
    }

    /// Takes the answer for one of [`Needs::Lists`].
    pub fn add_list(&mut self, position: usize, answer: Result<Manifests, PortError>) {
        self.unread_lists.remove(&position);
        // The caller goes on with the rows that it has, so a better read proves nothing about those.
        let answer = answer.and_then(|list| match self.doubted.get(&position) {
            Some(doubt) if doubt.rows != list.len() => {
                let path = self.snapshots[position].snapshot.manifest_list().unwrap_or_default();
                let message = format!("two reads of it gave {} and {} rows", doubt.rows, list.len());
                Err(PortError::invalid(path, message).with_hint("Check the store, and run it again."))
            }
            _ => Ok(list),
        });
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
        let mut short = totals.finish(&self.index);
        short.retain(|(at, total, _)| total.is_short() && self.doubted.contains_key(at));
        if !short.is_empty() && !self.has_history {
            self.widen(history());
            return Ok(Some(self.lists()));
        }
        let cut = short.iter().find(|(.., is_cut)| *is_cut);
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
        for (snapshots, error) in of_manifests.chain(of_lists) {
            match snapshots.positions().filter_map(|at| Some(self.doubted.get(&at)?.on_missing)).max() {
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
            self.doubted.iter().map(|(at, doubt)| (key(&self.snapshots[*at]), *doubt)).collect();
        history.append(&mut self.snapshots);
        history.sort_by_cached_key(key);
        history.dedup_by_key(|it| key(it));
        self.reset();
        self.doubted =
            history.iter().enumerate().filter_map(|(at, it)| Some((at, *needs.get(&key(it))?))).collect();
        (self.unread_lists, self.snapshots, self.has_history) = ((0..history.len()).collect(), history, true);
    }
}
