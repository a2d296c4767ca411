//! What calve has promised so far, kept apart from calve's own account.

use std::collections::{BTreeMap, BTreeSet};

use calve_core::{CleanupLevel, Clock, SnapshotId};
use calve_fake::FakeTable;

use super::collector::Terms;

const DAY_MS: i64 = 86_400_000;

#[derive(Default)]
pub(super) struct Promises {
    present: Vec<SnapshotId>,
    /// Expired snapshots that must stay whole until a time.
    whole_until: BTreeMap<SnapshotId, i64>,
    /// Expired snapshots whose data files must stay, and those whose data files may go.
    spared: Vec<SnapshotId>,
    collected: Vec<SnapshotId>,
    /// See `unclosable.rs`: an author that stalls for a day may have lost its intent.
    pub(super) may_leak: bool,
}

impl Terms {
    pub(super) fn has_stalled(&self, fake: &FakeTable) -> bool {
        fake.now_ms() - self.started_ms > DAY_MS
    }
}

impl Promises {
    /// Call after every step. `authors` holds the runs whose commit can have landed in it, and `others` the live runs.
    pub(super) fn check(&mut self, fake: &FakeTable, authors: &[Terms], others: &[Terms]) {
        let present = fake.snapshot_ids();
        let gone: Vec<_> = self.present.iter().copied().filter(|id| !present.contains(id)).collect();
        self.present = present;
        for id in gone {
            assert!(!authors.is_empty(), "snapshot {id} went without an expiry");
            let has_stalled = authors.iter().any(|terms| terms.has_stalled(fake));
            let deadline_ms =
                authors.iter().map(|terms| terms.started_ms + terms.grace.as_millis() as i64).min();
            let is_dropped_ref = fake.snapshots_of_dropped_refs().contains(&id) && !has_stalled;
            self.whole_until.extend(if is_dropped_ref {
                Some((id, i64::MAX))
            } else {
                deadline_ms.map(|until| (id, until))
            });
            // A live run at level `all` may have chosen the same snapshot, and then does as it was asked.
            let is_spared =
                !has_stalled && authors.iter().chain(others).all(|terms| terms.level < CleanupLevel::All);
            if is_spared { &mut self.spared } else { &mut self.collected }.push(id);
        }

        let now_ms = fake.now_ms();
        self.whole_until.retain(|_, until_ms| *until_ms > now_ms);
        let held: Vec<_> = self.whole_until.keys().copied().collect();
        assert_eq!(fake.damage(&held), None, "a live file was deleted");
    }

    /// No run at a lower level lost a data file, unless a run at level `all` expired a snapshot that shared it.
    pub(super) fn check_levels(&self, fake: &FakeTable) {
        let spared = &fake.reachable(self.spared.clone()) - &fake.reachable(self.collected.clone());
        let lost: BTreeSet<_> =
            spared.into_iter().filter(|path| path.contains("/data/") && !fake.exists(path)).collect();
        assert_eq!(lost, [].into(), "data files went below level `all`");
    }
}
