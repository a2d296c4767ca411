//! The files that each snapshot really reaches, against the totals in its summary.

use std::collections::{BTreeMap, HashMap};

use super::ManifestCounts;
use crate::fleet::policy::listed_manifests;
use crate::inspect::manifest_index::{IndexedManifest, ManifestIndex};
use crate::{ManifestContent, ManifestFile, Refusal, Snapshot};

/// The summary's keys for one content type.
struct Keys {
    content: ManifestContent,
    total: &'static str,
    added: &'static str,
    removed: &'static str,
}

const KEYS: [Keys; 2] = [
    Keys {
        content: ManifestContent::Data,
        total: "total-data-files",
        added: "added-data-files",
        removed: "deleted-data-files",
    },
    Keys {
        content: ManifestContent::Deletes,
        total: "total-delete-files",
        added: "added-delete-files",
        removed: "removed-delete-files",
    },
];

/// A total in a snapshot's summary that is not the number of files found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct WrongTotal {
    pub(crate) key: &'static str,
    pub(crate) recorded: u64,
    pub(crate) found: u64,
}

impl WrongTotal {
    /// Going by the counts in a list's rows, each with its content type. A row without a count settles nothing.
    pub(crate) fn by_counts(
        snapshot: &Snapshot,
        rows: impl Iterator<Item = (ManifestContent, Option<u64>)> + Clone,
    ) -> impl Iterator<Item = Self> {
        KEYS.iter().zip(snapshot.file_totals()).filter_map(move |(keys, recorded)| {
            let mut counts = rows.clone().filter(|(content, _)| *content == keys.content);
            let found = counts.try_fold(0_u64, |sum, (_, count)| Some(sum.saturating_add(count?)))?;
            recorded.filter(|it| *it != found).map(|recorded| Self { key: keys.total, recorded, found })
        })
    }

    pub(crate) fn by_rows(snapshot: &Snapshot, rows: &[ManifestFile]) -> impl Iterator<Item = Self> {
        Self::by_counts(snapshot, rows.iter().map(|row| (row.content, row.live_files_count)))
    }

    pub(crate) fn is_short(&self) -> bool {
        self.found < self.recorded
    }

    pub(crate) fn refusal(self, snapshot: &Snapshot) -> Refusal {
        Refusal::Shortfall {
            id: snapshot.id(),
            path: snapshot.manifest_list().unwrap_or("embedded manifests").to_owned(),
            total: self.key,
            expected: self.recorded,
            found: self.found,
        }
    }
}

/// The entries of one content type in one snapshot.
#[derive(Debug, Clone, Copy, Default)]
struct Entries {
    live: i64,
    /// In the manifests that the snapshot's parent does not list.
    added: i64,
    deleted: i64,
    manifests_that_may_be_cut: i64,
    unread_manifests: i64,
}

/// Adds up the entries of the manifests in a [`ManifestIndex`], for each of its snapshots.
#[derive(Debug)]
pub(crate) struct SnapshotTotals {
    /// By position in the index.
    snapshots: Vec<Snapshot>,
    parents: Vec<Option<usize>>,
    /// By how much each number changes at a position. `added` and `deleted` are the snapshot's own.
    changes: Vec<[Entries; 2]>,
}

/// A snapshot whose list and manifests of one content type were all read.
struct Counted<'a> {
    entries: Entries,
    /// By how much the summary's total is above the live entries.
    shortfall: i64,
    /// Whether the list shows that no row is missing from its end.
    has_last_row: bool,
    rows: u64,
    snapshot: &'a Snapshot,
}

impl SnapshotTotals {
    pub(crate) fn new(snapshots: Vec<Snapshot>) -> Self {
        let positions: HashMap<_, _> = snapshots.iter().enumerate().map(|(at, it)| (it.id(), at)).collect();
        let parents = snapshots.iter().map(|it| positions.get(&it.parent_id()?).copied()).collect();
        Self { changes: vec![Default::default(); snapshots.len() + 1], snapshots, parents }
    }

    /// Takes each manifest of the index once. `None` says that it cannot be read.
    pub(crate) fn add(&mut self, listed: &IndexedManifest, found: Option<ManifestCounts>) {
        let content = listed.manifest.content as usize;
        let live = found.map_or(0, |found| signed(found.live_files));
        let may_be_cut = found.is_some_and(|found| found.may_be_cut(&listed.manifest));
        for run in listed.runs.ranges().chain(listed.repeated.ranges()) {
            for (at, sign) in [(run.start, 1), (run.end, -1)] {
                let change = &mut self.changes[at][content];
                change.live += sign * live;
                change.manifests_that_may_be_cut += sign * i64::from(may_be_cut);
                change.unread_manifests += sign * i64::from(found.is_none());
            }
        }
        let Some(totals) = found.and_then(|found| found.totals) else { return };
        for first in listed.runs.ranges().map(|run| run.start) {
            if !self.parents[first].is_some_and(|parent| listed.runs.contains(parent)) {
                self.changes[first][content].added += signed(totals.added_files);
                self.changes[first][content].deleted += signed(totals.deleted_files);
            }
        }
    }

    /// Each wrong total by its snapshot's position, with whether a file may have been cut short.
    pub(crate) fn finish(&self, index: &ManifestIndex) -> Vec<(usize, WrongTotal, bool)> {
        let mut wrong = Vec::new();
        for keys in &KEYS {
            let counted = self.count(index, keys);
            let is_cut = self.judge(&counted, keys);
            for (at, counted) in counted.iter().enumerate() {
                let Some(counted) = counted.as_ref().filter(|it| it.shortfall != 0) else { continue };
                let (found, recorded) = (counted.entries.live, counted.entries.live + counted.shortfall);
                let total = WrongTotal {
                    key: keys.total,
                    recorded: recorded.unsigned_abs(),
                    found: found.unsigned_abs(),
                };
                wrong.push((at, total, is_cut[at]));
            }
        }
        wrong
    }

    fn count(&self, index: &ManifestIndex, keys: &Keys) -> Vec<Option<Counted<'_>>> {
        let mut sum = Entries::default();
        let count = |(at, snapshot): (usize, _)| {
            let (snapshot, change): (&Snapshot, Entries) =
                (snapshot, self.changes[at][keys.content as usize]);
            sum = Entries {
                live: sum.live + change.live,
                manifests_that_may_be_cut: sum.manifests_that_may_be_cut + change.manifests_that_may_be_cut,
                unread_manifests: sum.unread_manifests + change.unread_manifests,
                ..change
            };
            let list = index.lists.get(&at).filter(|_| sum.unread_manifests == 0)?;
            let total = snapshot.file_totals()[keys.content as usize];
            let shortfall = total.map_or(0, |total| signed(total) - sum.live);
            let has_last_row =
                shortfall > 0 && (list.has_last_block || listed_manifests(snapshot) == Some(list.rows));
            Some(Counted { entries: sum, shortfall, has_last_row, rows: list.rows, snapshot })
        };
        self.snapshots.iter().enumerate().map(count).collect()
    }

    fn judge(&self, counted: &[Option<Counted<'_>>], keys: &Keys) -> Vec<bool> {
        let parent_of =
            |at: usize| self.parents[at].and_then(|parent| Some((parent, counted[parent].as_ref()?)));
        // A single row shows nothing of its writer's blocks. Then a whole child that lacks just as many vouches for it.
        let mut has_like_child = vec![false; counted.len()];
        for (at, child) in counted.iter().enumerate() {
            if let (Some(child), Some((parent, counted))) = (child, parent_of(at)) {
                has_like_child[parent] |= child.has_last_row && child.shortfall == counted.shortfall;
            }
        }
        let mut oldest_first = Vec::from_iter(0..counted.len());
        oldest_first
            .sort_by_key(|at| (self.snapshots[*at].sequence_number(), self.snapshots[*at].timestamp_ms()));
        // Whether a loss is certain, so that a snapshot which was written from that list has it too.
        let (mut is_cut, mut has_lost) = (vec![false; counted.len()], vec![false; counted.len()]);
        for at in oldest_first {
            let Some(own) = counted[at].as_ref().filter(|it| it.shortfall > 0) else { continue };
            let verdict = match parent_of(at) {
                _ if own.entries.manifests_that_may_be_cut > 0 => Some(true),
                Some((parent, counted)) if !is_cut[parent] => Some(own.has_lost_files_since(counted, keys)),
                Some((parent, counted)) if has_lost[parent] && own.shortfall >= counted.shortfall => {
                    Some(true)
                }
                _ => None,
            };
            is_cut[at] = verdict.unwrap_or(!own.has_last_row && (own.rows != 1 || !has_like_child[at]));
            has_lost[at] = is_cut[at] && (verdict.is_some() || own.rows == 0);
        }
        is_cut
    }
}

impl Counted<'_> {
    fn has_lost_files_since(&self, parent: &Self, keys: &Keys) -> bool {
        let summary: BTreeMap<_, _> = self.snapshot.summary();
        let recorded = |key| summary.get(key)?.parse().ok().map(signed);
        let Entries { live, added, deleted, .. } = self.entries;
        // Some writers mark every entry that they rewrite as ADDED.
        let is_rewrite = summary.get("operation").is_some_and(|it| it == "replace");
        let new_files = added.min(recorded(keys.added).unwrap_or(if is_rewrite { 0 } else { added }));
        let lacks_parents_files =
            live < parent.entries.live + new_files - deleted.max(recorded(keys.removed).unwrap_or(0));
        let growth = self.shortfall - parent.shortfall;
        match recorded(keys.added) {
            _ if lacks_parents_files => growth > 0 || !self.has_last_row,
            _ if growth <= 0 || self.has_last_row => false,
            Some(recorded) => added < recorded,
            // The writer did not take the files that it removed off the total.
            None => growth > deleted,
        }
    }
}

/// Small enough that no sum overflows.
fn signed(count: u64) -> i64 {
    count.min(1 << 48).cast_signed()
}
