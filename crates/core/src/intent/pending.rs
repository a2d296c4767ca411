//! What all of a table's intents, taken together, ask for now.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Intent, IntentProblem};
use crate::ownership::moves::journal_folders;
use crate::{
    Bounds, CleanupLevel, IgnoredTables, JournalEntry, PathRules, Refusal, SnapshotId, SnapshotRoot,
    TableMetadata,
};

/// After this long, an author who has not committed is taken for dead.
const AUTHOR_TIMEOUT_MS: i64 = 24 * 3_600_000;

/// A pending cleanup, as read from the journal.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PendingIntent {
    /// The intent's name in the journal.
    pub id: String,
    /// Where the intent is stored.
    pub path: String,
    /// The intent, or the reason why it cannot be used.
    pub intent: Result<Arc<Intent>, IntentProblem>,
    /// What the cleanup waits for.
    pub state: IntentState,
    /// What a damaged or newer intent seems to hold.
    salvaged: Vec<SnapshotRoot>,
    /// The snapshots of another table's intent.
    pub(crate) foreign: Vec<SnapshotRoot>,
}

/// What a pending cleanup waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum IntentState {
    /// The cleanup can run now.
    Due,
    /// The cleanup waits for the end of a grace period, either its own or that of another intent which names
    /// the same snapshot.
    InGrace {
        /// The end of the grace period.
        deadline_ms: i64,
    },
    /// The run that wrote the intent may still commit, or the cleanup waits for another intent that names the
    /// same snapshots.
    Waiting,
    /// This run carries out a saved plan that does not include the cleanup. Another run can finish the
    /// cleanup.
    OutsidePlan,
    /// The cleanup needs a run with the allowed prefixes and the path map that the intent records.
    NeedsFlags,
    /// The cleanup waits until the table has `gc.enabled=true` again.
    GcDisabled,
    /// The intent protects the files of [lost refs](Intent::lost_refs), until someone restores the refs or
    /// abandons the intent.
    HoldsLostRefs,
    /// The intent cannot be used, for example because it is damaged or has a newer format. It deletes
    /// nothing, and [`PendingIntent::intent`] has the reason.
    Unusable,
    /// The intent belongs to another table that has the same location. This table's runs leave it alone.
    OtherTable,
}

impl IntentState {
    /// Whether the cleanup needs someone to act, because waiting will not finish it.
    pub fn needs_attention(self) -> bool {
        !matches!(
            self,
            Self::Due | Self::InGrace { .. } | Self::Waiting | Self::OutsidePlan | Self::OtherTable
        )
    }
}

impl PendingIntent {
    /// Reads a journal entry of the table that `metadata` describes.
    pub fn read(entry: &JournalEntry, metadata: &TableMetadata) -> Self {
        let mut foreign = None;
        let intent = Intent::parse(&entry.content).and_then(|intent| match &intent.table_uuid {
            Some(uuid) if Some(uuid.as_str()) != metadata.uuid() => {
                foreign = Some(intent.snapshots);
                Err(IntentProblem::Foreign(uuid.clone()))
            }
            _ if intent.id != entry.id => Err(IntentProblem::Damaged("its name is not its id".into())),
            _ => Ok(Arc::new(intent)),
        });
        let salvaged = match intent {
            Ok(_) | Err(IntentProblem::Foreign(_)) => Vec::new(),
            Err(_) => super::format::salvage(&entry.content),
        };
        Self {
            id: entry.id.clone(),
            path: entry.path.clone(),
            intent,
            state: if foreign.is_some() { IntentState::OtherTable } else { IntentState::Unusable },
            salvaged,
            foreign: foreign.unwrap_or_default(),
        }
    }

    /// An intent that the caller already holds, stored at `path`.
    pub fn of(intent: Arc<Intent>, path: String) -> Self {
        Self {
            id: intent.id.clone(),
            path,
            intent: Ok(intent),
            state: IntentState::Unusable,
            salvaged: Vec::new(),
            foreign: Vec::new(),
        }
    }
}

/// The work that a table's intents leave, at one moment.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct PendingCleanups {
    /// Every intent. Those that are [due](IntentState::Due) come in the order to remove them in.
    pub intents: Vec<PendingIntent>,
    /// The expired snapshots whose files go now.
    pub ready_to_delete: Vec<(SnapshotRoot, CleanupLevel)>,
    /// The expired snapshots that still count as retained.
    pub still_retained: Vec<SnapshotRoot>,
}

/// What all intents that name one expired snapshot agree on: the lowest level and the latest deadline.
struct CleanupSettings<'a> {
    root: Cow<'a, SnapshotRoot>,
    level: CleanupLevel,
    deadline_ms: i64,
    /// Whether any one of them has reached its own deadline.
    was_due: bool,
    is_blocked: bool,
}

impl PendingCleanups {
    /// Settles `intents`, which were listed **after** `current` was loaded: the other order can miss both a
    /// snapshot and its intent. `own_id` names the caller's intent, if its commit has a definite outcome.
    pub fn new(
        current: &TableMetadata,
        intents: Vec<PendingIntent>,
        rules: &PathRules,
        now_ms: i64,
        own_id: Option<&str>,
    ) -> Self {
        Self::within(None, current, intents, rules, now_ms, own_id)
    }

    /// Like [`new`](Self::new), but the intents that `bounds` do not cover wait, and hold their snapshots.
    pub fn within(
        bounds: Option<&Bounds>,
        current: &TableMetadata,
        mut intents: Vec<PendingIntent>,
        rules: &PathRules,
        now_ms: i64,
        own_id: Option<&str>,
    ) -> Self {
        let is_outside = |intent: &Intent| bounds.is_some_and(|bounds| !bounds.covers(intent, current));
        // Highest level first: after a crash between two removals, the lowest must be the one that is left.
        intents
            .sort_by_key(|pending| pending.intent.as_ref().ok().map(|it| (Reverse(it.level), it.created_ms)));
        let usable: Vec<_> = intents.iter().filter_map(|pending| pending.intent.clone().ok()).collect();
        let gc_enabled = current.properties().gc_enabled().unwrap_or(false);
        // An expiry with a grace period leaves its files to a later run, even if it takes longer than that period.
        let deferred = usable.iter().find(|it| own_id == Some(&it.id) && it.created_ms < it.deadline_ms);
        let now_ms = deferred.map_or(now_ms, |own| now_ms.min(own.deadline_ms - 1));

        let mut terms = IndexMap::<SnapshotId, CleanupSettings<'_>>::new();
        for intent in &usable {
            let is_blocked =
                !intent.lost_refs.is_empty() || !intent.is_granted_by(rules) || is_outside(intent);
            for root in intent.expired(current) {
                let (level, deadline_ms) = (intent.level, intent.deadline_ms);
                let known = terms.entry(root.snapshot.id()).or_insert(CleanupSettings {
                    root: Cow::Borrowed(root),
                    level,
                    deadline_ms,
                    was_due: false,
                    is_blocked,
                });
                known.level = known.level.min(level);
                known.deadline_ms = known.deadline_ms.max(deadline_ms);
                known.was_due |= deadline_ms <= now_ms;
                known.is_blocked |= is_blocked;
                // A later intent may know statistics that an earlier one did not.
                for entry in &root.statistics {
                    if !known.root.statistics.contains(entry) {
                        known.root.to_mut().statistics.push(entry.clone());
                    }
                }
            }
        }
        // A late intent can put a snapshot back in grace while another run is already deleting its manifests.
        // A file left to that snapshot would then never be found again, so everything waits for it.
        let contested = terms.values().filter(|terms| terms.was_due && terms.deadline_ms > now_ms);
        if let Some(until_ms) = contested.map(|terms| terms.deadline_ms).max() {
            terms.values_mut().for_each(|terms| terms.deadline_ms = terms.deadline_ms.max(until_ms));
        }
        let is_forbidden = |terms: &CleanupSettings<'_>| terms.level == CleanupLevel::All && !gc_enabled;

        let state_of = |intent: &Intent| {
            let own: Vec<_> = intent.snapshot_ids().filter_map(|id| terms.get(&id)).collect();
            let author_is_done =
                own_id == Some(&intent.id) || now_ms.saturating_sub(intent.created_ms) > AUTHOR_TIMEOUT_MS;
            match own.iter().map(|terms| terms.deadline_ms).max() {
                Some(_) if !intent.lost_refs.is_empty() => IntentState::HoldsLostRefs,
                Some(deadline_ms) if deadline_ms > now_ms => IntentState::InGrace { deadline_ms },
                Some(_) if is_outside(intent) => IntentState::OutsidePlan,
                Some(_) if !intent.is_granted_by(rules) => IntentState::NeedsFlags,
                _ if own.iter().any(|terms| is_forbidden(terms)) => IntentState::GcDisabled,
                _ if own.iter().any(|terms| terms.is_blocked) => IntentState::Waiting,
                _ if own.len() < intent.snapshots.len() && !author_is_done => IntentState::Waiting,
                _ => IntentState::Due,
            }
        };
        // For each snapshot, the highest level among the intents that stay. Lower ones must stay with it.
        let mut staying = IndexMap::<SnapshotId, CleanupLevel>::new();
        for pending in &mut intents {
            let Ok(intent) = &pending.intent else { continue };
            let expired = || intent.expired(current).map(|root| root.snapshot.id());
            pending.state = match state_of(intent) {
                IntentState::Due if expired().any(|id| staying.get(&id) > Some(&intent.level)) => {
                    IntentState::Waiting
                }
                state => state,
            };
            if pending.state != IntentState::Due {
                for id in expired() {
                    staying.entry(id).or_insert(intent.level);
                }
            }
        }

        // Their grace may still be running.
        let salvaged = intents.iter().flat_map(|pending| &pending.salvaged);
        let salvaged: Vec<_> = salvaged
            .filter(|root| !current.contains(root.snapshot.id()) && !terms.contains_key(&root.snapshot.id()))
            .cloned()
            .collect();
        let (held, due): (Vec<_>, Vec<_>) = terms
            .into_values()
            .partition(|terms| terms.is_blocked || terms.deadline_ms > now_ms || is_forbidden(terms));
        Self {
            intents,
            ready_to_delete: due.into_iter().map(|terms| (terms.root.into_owned(), terms.level)).collect(),
            still_retained: held.into_iter().map(|terms| terms.root.into_owned()).chain(salvaged).collect(),
        }
    }

    /// One intent for each cleanup level that can stand for several that are due, and the ids of those in the
    /// order to remove them in. `blank` makes an intent of this run, without snapshots.
    pub fn fold_due(&self, mut blank: impl FnMut() -> Intent) -> Option<(Vec<Intent>, Vec<&str>)> {
        let run = blank();
        let due = self.intents.iter().filter(|pending| pending.state == IntentState::Due);
        let due = due.filter_map(|pending| pending.intent.as_deref().ok());
        let is_like_run =
            |it: &&Intent| (&it.allowed_roots, &it.path_map) == (&run.allowed_roots, &run.path_map);
        let folded = Vec::from_iter(due.filter(is_like_run).filter(|intent| !intent.check_refs));
        let ids: HashSet<_> = folded.iter().flat_map(|intent| intent.snapshot_ids()).collect();
        let at_level = |level| {
            let due = self
                .ready_to_delete
                .iter()
                .filter(|(root, own)| *own == level && ids.contains(&root.snapshot.id()));
            let snapshots = due.map(|(root, _)| root.clone()).collect();
            let ignore_summary_totals = folded.iter().any(|intent| intent.ignore_summary_totals);
            Intent { level, snapshots, ignore_summary_totals, ..blank() }
        };
        let mut new =
            Vec::from([CleanupLevel::None, CleanupLevel::Metadata, CleanupLevel::All].map(at_level));
        new.retain(|intent| !intent.snapshots.is_empty());
        (new.len() < folded.len()).then(|| (new, folded.iter().map(|intent| intent.id.as_str()).collect()))
    }

    /// Refuses while the table records a grace period that none of its intents lasts for. The journal may have
    /// stayed where the table's metadata once was, and the held files would look like garbage.
    pub fn check_grace_is_known(&self, metadata: &TableMetadata, now_ms: i64) -> Result<(), Refusal> {
        let until_ms = metadata.properties().grace_until_ms().unwrap_or(0);
        // One that cannot be read has guards of its own.
        let covers = |it: &PendingIntent| {
            it.intent.as_ref().map_or(it.state != IntentState::OtherTable, |it| it.deadline_ms >= until_ms)
        };
        // A new table may have copied the property with the others.
        let has_all_snapshots = metadata.last_sequence_number().is_some_and(|last| {
            metadata.format_version() > 1
                && metadata.snapshots().len() as i64 == last
                && metadata.snapshots().iter().all(|snapshot| snapshot.sequence_number() > 0)
        });
        if until_ms <= now_ms || has_all_snapshots || self.intents.iter().any(covers) {
            return Ok(());
        }
        Err(Refusal::IntentLost { journal: journal_folders(metadata).swap_remove(0), until_ms })
    }

    /// The expired snapshots of every intent, due or not, for orphan removal: their cleanup needs their manifest lists,
    /// and sets its own pace. It refuses the intent of a table that is neither ignored nor among the `sharing` UUIDs.
    pub fn held(
        &self,
        current: &TableMetadata,
        sharing: &[String],
        ignored: &IgnoredTables,
    ) -> Result<Vec<SnapshotRoot>, Refusal> {
        let mut held = Vec::new();
        for pending in &self.intents {
            let path = pending.path.clone();
            match &pending.intent {
                Ok(intent) => held.extend(intent.expired(current).cloned()),
                Err(IntentProblem::Foreign(uuid)) if sharing.contains(uuid) => {
                    held.extend_from_slice(&pending.foreign)
                }
                Err(IntentProblem::Foreign(uuid)) if ignored.has_uuid(uuid) => {}
                Err(IntentProblem::Foreign(uuid)) => {
                    return Err(Refusal::ForeignTable { uuid: uuid.clone(), path });
                }
                Err(problem) => return Err(Refusal::UnusableIntent { path, problem: problem.clone() }),
            }
        }
        Ok(held)
    }

    /// The intents that could be read and belong to this table.
    pub fn usable(&self) -> impl Iterator<Item = &Arc<Intent>> {
        self.intents.iter().filter_map(|pending| pending.intent.as_ref().ok())
    }
}
