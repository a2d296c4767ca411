//! How an undo keeps cleanups and orphan removal from deleting the files of the snapshots that it will restore.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::{CleanupLevel, Intent, SnapshotId, SnapshotRoot, TableMetadata};

const PREFIX: &str = "undo-";

/// How long the hold of an undo that has died keeps the files.
const HOLD_MS: i64 = 24 * 3_600_000;

/// A grace period with less left than this may be over already by another host's clock.
const SKEW_MS: i64 = 10 * 60_000;

impl Intent {
    /// Whether an undo wrote it to hold its snapshots, and no expiry to clean them up.
    pub fn is_undo_hold(&self) -> bool {
        self.id.starts_with(PREFIX)
    }
}

/// The intents that an undo found, which name expired snapshots.
#[derive(Debug, Clone, Copy)]
pub struct Pending<'a>(pub &'a [Arc<Intent>]);

impl Pending<'_> {
    /// Makes the `blank` intent hold `roots`. Should it ever come due, it deletes no more than their expiry would.
    pub fn hold(self, blank: Intent, roots: Vec<SnapshotRoot>) -> Intent {
        let mut levels = HashMap::new();
        for intent in self.0 {
            for id in intent.snapshot_ids() {
                levels.entry(id).and_modify(|it| *it = intent.level.min(*it)).or_insert(intent.level);
            }
        }
        let level =
            |root: &SnapshotRoot| levels.get(&root.snapshot.id()).copied().unwrap_or(CleanupLevel::None);
        Intent {
            id: format!("{PREFIX}{}", blank.id),
            level: roots.iter().map(level).min().unwrap_or(CleanupLevel::None),
            deadline_ms: blank.created_ms.saturating_add(HOLD_MS),
            snapshots: roots,
            ..blank
        }
    }

    /// Whether a run that began before `hold` was written may be deleting files of its snapshots.
    pub fn may_be_deleting(self, hold: &Intent) -> bool {
        let safe_from_ms = hold.created_ms.saturating_add(SKEW_MS);
        let ids = |is_in_grace| {
            // Another undo's hold may be moments old itself.
            let of_expiries = self.0.iter().filter(|intent| !intent.is_undo_hold());
            let intents = of_expiries.filter(|intent| (intent.deadline_ms > safe_from_ms) == is_in_grace);
            HashSet::<_>::from_iter(intents.flat_map(|intent| intent.snapshot_ids()))
        };
        let (in_grace, due) = (ids(true), ids(false));
        hold.snapshot_ids().any(|id| !in_grace.contains(&id) || due.contains(&id))
    }

    /// The end of the last grace period that still holds a snapshot once `restored` are back, or 0.
    pub fn grace_until_ms(self, current: &TableMetadata, restored: &HashSet<SnapshotId>) -> i64 {
        let holds =
            |it: &&Arc<Intent>| it.expired(current).any(|root| !restored.contains(&root.snapshot.id()));
        let of_expiries = self.0.iter().filter(|intent| !intent.is_undo_hold());
        of_expiries.filter(holds).map(|intent| intent.deadline_ms).max().unwrap_or(0)
    }

    /// The id of each intent that names one of `restored`, and an intent for its other snapshots, if it has any.
    pub fn withdrawn(
        self,
        restored: &HashSet<SnapshotId>,
        mut new_id: impl FnMut() -> String,
    ) -> Vec<(String, Option<Intent>)> {
        let named = self.0.iter().filter(|intent| intent.snapshot_ids().any(|id| restored.contains(&id)));
        let rest = |intent: &Arc<Intent>| {
            let prefix = if intent.is_undo_hold() { PREFIX } else { "" };
            let mut rest = Intent { id: format!("{prefix}{}", new_id()), ..Intent::clone(intent) };
            rest.snapshots.retain(|root| !restored.contains(&root.snapshot.id()));
            rest.lost_refs.retain(|lost| !restored.contains(&lost.snapshot_id));
            (intent.id.clone(), (!rest.snapshots.is_empty()).then_some(rest))
        };
        named.map(rest).collect()
    }
}
