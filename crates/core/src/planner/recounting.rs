//! When the planner doubts a list's counts, and how it has them [recounted](Recount).

use super::reads::Purpose;
use super::{OnMissing, PlanError, Planner, ReadKind, Step};
use crate::completeness::ManifestCounts;
use crate::completeness::recount::{Needs, Recount};
use crate::completeness::totals::WrongTotal;
use crate::{ManifestFile, Manifests};

#[derive(Debug, Default)]
pub(super) struct Doubts {
    pub(super) recount: Recount,
    /// Whether the recount is worth its reads. Lists without counts alone are not, until manifests are read anyway.
    pub(super) is_due: bool,
    /// Whether a row has counted too many files. Such a row can hide the loss of another.
    has_high_row: bool,
}

impl Planner {
    /// Takes note of the list of the retained snapshot at `position`.
    pub(super) fn doubt_list(&mut self, position: usize, list: &Manifests) {
        let ((root, on_missing), doubts) = (self.retained.snapshot(position), &mut self.doubts);
        if !self.options.check_summary_totals {
            return;
        }
        let disagrees =
            doubts.has_high_row || WrongTotal::by_rows(&root.snapshot, &list.rows).next().is_some();
        let has_totals = || root.snapshot.file_totals() != [None; 2];
        if (disagrees || list.rows.iter().any(|row| row.live_files_count.is_none())) && has_totals() {
            doubts.is_due |= disagrees;
            doubts.recount.doubt_list(root.clone(), on_missing, list.clone());
        }
    }

    /// Takes note of what a read has found in a retained manifest.
    pub(super) fn doubt_row(&mut self, row: &ManifestFile, found: ManifestCounts) {
        let is_high = row.live_files_count > Some(found.live_files);
        self.doubts.is_due |= is_high || row.live_files_count.is_none();
        if is_high
            && self.options.check_summary_totals
            && !std::mem::replace(&mut self.doubts.has_high_row, true)
        {
            let read =
                self.retained.read_snapshots().filter(|(it, ..)| it.snapshot.file_totals() != [None; 2]);
            read.for_each(|(root, on_missing, rows)| {
                self.doubts.recount.doubt(root.clone(), on_missing, rows)
            });
        }
    }

    /// An empty list of an expired snapshot may have lost every row, and with them all of its garbage.
    pub(super) fn doubt_empty_list(&mut self, index: usize) {
        self.doubts.is_due = true;
        self.doubts.recount.doubt(self.expired[index].0.clone(), OnMissing::Fail, 0);
    }

    /// Begins the recount's next reads, and comes back after them.
    pub(super) fn recount(&mut self) -> Result<(), PlanError> {
        if !self.doubts.is_due || self.doubts.recount.is_empty() {
            return Ok(());
        }
        let expired = self.expired.iter().map(|(root, _)| root);
        let history = || expired.chain(self.retained.snapshots()).cloned().collect();
        let (kind, count, purpose) =
            match self.doubts.recount.needs(|path| self.retained.counts(path), history)? {
                Some(Needs::Lists(lists)) => {
                    (ReadKind::ManifestLists, lists.len(), Purpose::RecountedLists(lists))
                }
                Some(Needs::Manifests(rows)) => {
                    (ReadKind::Manifests, rows.len(), Purpose::RecountedManifests(rows))
                }
                None => {
                    self.doubts.is_due = false;
                    return Ok(());
                }
            };
        self.steps.push_front(Step::Recount);
        self.read(purpose, kind, count);
        Ok(())
    }
}
