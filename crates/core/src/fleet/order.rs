//! Which table goes first, when a run may end before it has served them all.

use std::cmp::Reverse;

use crate::{RetentionPolicy, Selection, Snapshot, TableMetadata};

/// For how long the oldest snapshot that would expire has been past the cutoff. It grows until the table is served.
pub fn overdue_ms(metadata: &TableMetadata, policy: &RetentionPolicy) -> u64 {
    let expired = Selection::new(metadata, policy).map(|it| it.expired).unwrap_or_default();
    let oldest_ms = expired.iter().filter_map(|id| metadata.snapshot(*id)).map(Snapshot::timestamp_ms).min();
    oldest_ms.map_or(0, |time_ms| policy.cutoff_ms.saturating_sub(time_ms).max(1).unsigned_abs())
}

/// The positions of `overdue` in the order in which to serve them.
///
/// The most overdue table takes every other turn. Nothing records a table's last orphan removal or compaction, so the
/// turns between go round all tables, from a `start` that differs for each run.
pub fn serving_order(overdue: &[u64], start: u64) -> Vec<usize> {
    let count = overdue.len();
    let round = Vec::from_iter((0..count).map(|at| ((start % count as u64) as usize + at) % count));
    let mut by_need = round.clone();
    by_need.sort_by_key(|at| Reverse(overdue[*at]));
    let (mut queues, mut is_served) = ([by_need.into_iter(), round.into_iter()], vec![false; count]);
    let next = |turn: usize| queues[turn % 2].find(|at| !std::mem::replace(&mut is_served[*at], true));
    (0..count).filter_map(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_overdue_goes_first_and_any_other_can_go_second() {
        assert_eq!(serving_order(&[0, 5, 0, 9, 7], 2), [3, 2, 4, 0, 1]);
        assert_eq!(Vec::from_iter((0..3).map(|start| serving_order(&[0, 0, 1, 9], start)[1])), [0, 1, 2]);
        assert!(serving_order(&[], 7).is_empty());
    }
}
