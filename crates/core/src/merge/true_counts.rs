//! Mending the counts that a writer got wrong.

use std::collections::HashSet;

use super::ManifestRow;
use crate::completeness::ManifestCounts;
use crate::completeness::totals::WrongTotal;
use crate::{ManifestContent, ManifestTotals, Snapshot};

/// What a snapshot's manifests really hold. The default is for a snapshot that was not counted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TrueCounts {
    /// The paths of the manifests whose rows are wrong.
    wrong_rows: HashSet<String>,
    /// In the keys of a summary.
    totals: Vec<(&'static str, u64)>,
    pub(super) is_summary_wrong: bool,
}

pub(super) fn wrong_totals(head: &Snapshot, rows: &[ManifestRow]) -> impl Iterator<Item = WrongTotal> {
    WrongTotal::by_counts(head, rows.iter().map(|row| (row.content, row.files.map(|files| files.live()))))
}

impl TrueCounts {
    /// Whether the list `rows` and the summary of `head` disagree, so that the manifests must be counted.
    pub fn are_needed(head: &Snapshot, rows: &[ManifestRow]) -> bool {
        wrong_totals(head, rows).next().is_some()
    }

    /// `None` unless `counts` knows every manifest.
    pub fn new(
        head: &Snapshot,
        rows: &[ManifestRow],
        counts: impl Fn(&str) -> Option<ManifestCounts>,
    ) -> Option<Self> {
        let found = rows.iter().map(|row| Some((row, counts(&row.path)?))).collect::<Option<Vec<_>>>()?;
        let files = |content| {
            found.iter().filter(|(row, _)| row.content == content).map(|(_, it)| it.live_files).sum::<u64>()
        };
        let sum = |field: fn(ManifestTotals) -> u64| {
            found.iter().try_fold(0_u64, |sum, (_, it)| Some(sum.saturating_add(field(it.totals?))))
        };
        let totals = [
            ("total-data-files", Some(files(ManifestContent::Data))),
            ("total-delete-files", Some(files(ManifestContent::Deletes))),
            ("total-records", sum(|it| it.records)),
            ("total-files-size", sum(|it| it.files_size)),
            ("total-position-deletes", sum(|it| it.position_deletes)),
            ("total-equality-deletes", sum(|it| it.equality_deletes)),
        ];
        let wrong =
            found.iter().filter(|(row, it)| row.files.is_some_and(|files| files.live() != it.live_files));
        let by_entries = found.iter().map(|(row, it)| (row.content, Some(it.live_files)));
        Some(Self {
            wrong_rows: wrong.map(|(row, _)| row.path.clone()).collect(),
            totals: totals.into_iter().filter_map(|(key, total)| Some((key, total?))).collect(),
            is_summary_wrong: WrongTotal::by_counts(head, by_entries).next().is_some(),
        })
    }

    pub(super) fn is_wrong(&self, row: &ManifestRow) -> bool {
        self.wrong_rows.contains(&row.path)
    }

    pub(super) fn total(&self, key: &str) -> Option<u64> {
        self.totals.iter().find(|(known, _)| *known == key).map(|(_, total)| *total)
    }
}
