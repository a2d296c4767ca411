//! Sorting files into groups that the very same snapshots hold.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use foldhash::fast::RandomState;

use super::SnapshotSet;
use crate::planner::Pass;
use crate::{FileRef, PathRules, Tally};

/// The distinct files of one [`Pass`]. A file costs one slot of 25 bytes, however many snapshots hold it.
#[derive(Debug)]
pub struct FilesBySnapshots<'a> {
    rules: &'a PathRules,
    pass: Pass,
    /// By loose key. Many small tables, because a growing one briefly needs half as much again.
    files: [HashMap<u64, File, RandomState>; 32],
    /// Further objects under a known key, such as `a//b` beside `a/b`.
    twins: HashMap<u64, Twin, RandomState>,
    is_past_retained: bool,
    groups: Vec<Group>,
    /// The groups that every file has left, for reuse.
    vacant: Vec<u32>,
}

#[derive(Debug)]
struct File {
    bytes: u64,
    group: u32,
    /// Part of the fingerprint of the first path seen. It tells this object from another with the same key.
    object: u32,
}

#[derive(Debug)]
struct Twin {
    key: u64,
    bytes: u64,
    is_owned: bool,
    /// Its own snapshots, if no retained one names it. Otherwise it shares the fate of its key.
    runs: Option<SnapshotSet>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Group {
    pub(super) runs: SnapshotSet,
    pub(super) is_owned: bool,
    pub(super) tally: Tally,
}

impl<'a> FilesBySnapshots<'a> {
    /// The passes that keep `entries` manifest entries within `budget` bytes, beside a listing of as many.
    pub fn passes(budget: u64, entries: u64) -> impl ExactSizeIterator<Item = Pass> {
        Pass::within(budget, 0, entries.saturating_mul(3))
    }

    /// No file yet.
    pub fn new(rules: &'a PathRules, pass: Pass) -> Self {
        // Every file starts in one of two groups that nothing holds, by whether it is owned.
        let groups = [false, true].map(|is_owned| Group { is_owned, ..Group::default() }).into();
        Self {
            rules,
            pass,
            files: Default::default(),
            twins: HashMap::default(),
            is_past_retained: false,
            groups,
            vacant: Vec::new(),
        }
    }

    /// Says that only the manifests of [due](super::SnapshotOrder::is_due) snapshots are still to come.
    pub fn end_retained(&mut self) {
        self.is_past_retained = true;
    }

    /// Notes that `runs` hold `files`. `is_owned` is asked about each new object, by its resolved path.
    pub fn add<'f>(
        &mut self,
        runs: &SnapshotSet,
        files: impl IntoIterator<Item = FileRef<'f>>,
        is_owned: impl Fn(&str) -> bool,
    ) {
        self.add_watching(runs, files, is_owned, |_, _| {});
    }

    /// Also tells `on_repeat` of each file that some of `runs` already held, and which.
    pub(super) fn add_watching<'f>(
        &mut self,
        runs: &SnapshotSet,
        files: impl IntoIterator<Item = FileRef<'f>>,
        is_owned: impl Fn(&str) -> bool,
        mut on_repeat: impl FnMut(FileRef<'f>, &SnapshotSet),
    ) {
        // Files of one group move together, so the sets are joined once for each group and not for each file.
        let mut moves = HashMap::<u32, (u32, SnapshotSet), RandomState>::default();
        for file in files {
            let key = self.rules.identity(file.path);
            if !self.pass.holds(key) {
                continue;
            }
            let resolved = self.rules.map.resolve(file.path);
            let object = self.rules.object_fingerprint(&resolved);
            let known = match self.files[shard(key)].entry(key) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => {
                    let group = u32::from(is_owned(&resolved));
                    slot.insert(File { bytes: file.bytes, group, object: object as u32 })
                }
            };
            if known.object != object as u32 {
                self.twins.entry(object).or_insert_with(|| Twin {
                    key,
                    bytes: file.bytes,
                    is_owned: is_owned(&resolved),
                    runs: self.is_past_retained.then(|| runs.clone()),
                });
            }
            let from = known.group as usize;
            let (to, repeated) = moves.entry(known.group).or_insert_with(|| {
                let mut group = Group { tally: Tally::default(), ..self.groups[from].clone() };
                let repeated = group.runs.intersection(runs);
                group.runs.add(runs);
                let to = self.vacant.pop().unwrap_or_else(|| {
                    self.groups.push(Group::default());
                    self.groups.len() as u32 - 1
                });
                self.groups[to as usize] = group;
                (to, repeated)
            });
            let left = &mut self.groups[from].tally;
            *left =
                Tally { count: left.count.saturating_sub(1), bytes: left.bytes.saturating_sub(known.bytes) };
            self.groups[*to as usize].tally.add(known.bytes);
            known.group = *to;
            if !repeated.is_empty() {
                on_repeat(file, repeated);
            }
        }
        let is_vacant = |group: &u32| *group > 1 && self.groups[*group as usize].tally.count == 0;
        self.vacant.extend(moves.into_keys().filter(is_vacant));
    }

    /// The groups that hold a file.
    pub(super) fn groups(&self) -> impl Iterator<Item = Group> {
        let twins = self.twins.values().filter_map(|twin| {
            let of_key = &self.groups[self.files[shard(twin.key)].get(&twin.key)?.group as usize].runs;
            let runs = twin.runs.as_ref().unwrap_or(of_key).clone();
            Some(Group { runs, is_owned: twin.is_owned, tally: Tally { count: 1, bytes: twin.bytes } })
        });
        self.groups.iter().filter(|group| group.tally.count > 0).cloned().chain(twins)
    }
}

pub(super) fn shard(fingerprint: u64) -> usize {
    (fingerprint >> 59) as usize
}
