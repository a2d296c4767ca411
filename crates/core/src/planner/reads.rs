//! The account of open requests. One series of reads is under way at a time.

use std::collections::{BTreeMap, HashSet};

use super::{ListedFileClass, PlanError, RequestId, misuse};
use crate::{ManifestFile, Manifests, PortError, SnapshotRoot};

/// What a series of reads is for.
#[derive(Debug, Default)]
pub(super) enum Purpose {
    #[default]
    Nothing,
    ExpiredLists,
    /// The lists of the retained snapshots at these positions. If it `stops_early`, the series ends as soon as
    /// retained lists have every expired manifest.
    RetainedLists {
        positions: Vec<usize>,
        stops_early: bool,
    },
    Summaries,
    /// The expired manifests at these positions, for the names of their files.
    CandidateNames(Vec<usize>),
    RetainedManifests,
    ExpiredManifests,
    HeadManifests(Vec<ManifestFile>),
    /// Each with its position in the recount.
    RecountedLists(Vec<(usize, SnapshotRoot)>),
    RecountedManifests(Vec<ManifestFile>),
    ListedPaths(ListedFileClass),
    ListedCandidates(ListedFileClass),
    UnreferencedFiles,
}

#[derive(Debug, Default)]
pub(super) struct Reads {
    pub(super) purpose: Purpose,
    /// The id of the series' first read. Ids are never used twice.
    first_id: u64,
    count: usize,
    requested: usize,
    open: HashSet<usize>,
    /// Manifest lists are taken in the order of their requests, so that the order of answers changes nothing.
    early_lists: BTreeMap<usize, Result<Manifests, PortError>>,
    lists_taken: usize,
    /// Whether the series has what it needs, although some reads were still open.
    pub(super) has_stopped: bool,
    /// The files in the pages of a replay so far.
    pub(super) replayed: u64,
}

impl Reads {
    pub(super) fn begin(&mut self, purpose: Purpose, count: usize) {
        *self = Self { purpose, first_id: self.first_id + self.requested as u64, count, ..Self::default() };
    }

    pub(super) fn cancel(&mut self) {
        self.begin(Purpose::Nothing, 0);
    }

    /// Requests nothing more.
    pub(super) fn stop(&mut self) {
        (self.count, self.has_stopped) = (self.requested, true);
    }

    pub(super) fn is_for_lists(&self) -> bool {
        matches!(
            self.purpose,
            Purpose::ExpiredLists | Purpose::RetainedLists { .. } | Purpose::RecountedLists(_)
        )
    }

    pub(super) fn is_done(&self) -> bool {
        self.requested == self.count && self.open.is_empty()
    }

    /// The id and the index of the next read, unless too many lists wait for an earlier one.
    pub(super) fn open_next(&mut self, lists_ahead: usize) -> Option<(RequestId, usize)> {
        let is_ordered = self.is_for_lists();
        if self.requested == self.count
            || (is_ordered && self.requested - self.lists_taken >= lists_ahead.max(1))
        {
            return None;
        }
        let index = self.requested;
        self.requested += 1;
        self.open.insert(index);
        Some((RequestId(self.first_id + index as u64), index))
    }

    /// The index of the open read `id`.
    pub(super) fn index(&self, id: RequestId) -> Result<usize, PlanError> {
        let index = id.0.checked_sub(self.first_id).and_then(|index| usize::try_from(index).ok());
        index.filter(|index| self.open.contains(index)).ok_or_else(|| misuse("no open request has this id"))
    }

    /// Like [`index`](Self::index), and the read is no longer open.
    pub(super) fn close(&mut self, id: RequestId) -> Result<usize, PlanError> {
        self.index(id).inspect(|index| _ = self.open.remove(index))
    }

    pub(super) fn add_list(&mut self, index: usize, answer: Result<Manifests, PortError>) {
        self.early_lists.insert(index, answer);
    }

    /// The oldest manifest list that was not taken yet, once it has an answer.
    pub(super) fn take_list(&mut self) -> Option<(usize, Result<Manifests, PortError>)> {
        self.early_lists.remove_entry(&self.lists_taken).inspect(|_| self.lists_taken += 1)
    }
}
