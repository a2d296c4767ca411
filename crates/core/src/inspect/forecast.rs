//! What an erasure has to change, so that the audit after it passes.
//!
//! An expiry cuts `main`'s line, and the next audit starts from the cut and can prove less. So the table is
//! audited as if the snapshots found so far were gone, until an audit finds no more.

use std::collections::{BTreeMap, HashSet};

use super::Audit;
use crate::orphans::DEFAULT_AGE;
use crate::{MAIN_BRANCH, Refusal, Retention, Snapshot, SnapshotId, TableMetadata};

/// Each reads every manifest, and may move the cut by only one snapshot.
const MAX_AUDITS: usize = 8;

/// The changes that are known to be needed. The default is none, for an audit of the table as it is.
#[derive(Debug, Clone, Default)]
pub struct Forecast {
    pub(super) doomed: HashSet<SnapshotId>,
    /// The recorded paths of the data files that the compaction replaces.
    pub(super) replaced: HashSet<String>,
    /// Whether the head of `main` has rows that are only masked, or the delete files of such rows.
    pub needs_compaction: bool,
    /// The recorded paths of the head's manifests that have old bounds.
    pub manifests: HashSet<String>,
    audits: usize,
}

impl Forecast {
    /// Takes an audit that was made with this forecast, and says whether another is needed.
    pub fn add(&mut self, metadata: &TableMetadata, audit: &Audit) -> bool {
        let (before, head) = (self.doomed.len(), metadata.refs().get(MAIN_BRANCH).map(|it| it.snapshot_id));
        for place in [&audit.held, &audit.masked, &audit.deletes, &audit.bounds] {
            self.doomed.extend(place.snapshots.ids());
        }
        self.needs_compaction |= head.is_some_and(|id| audit.deletes.snapshots.contains(id));
        self.manifests.extend(audit.bounds_of_head.iter().cloned());
        self.audits += 1;
        let has_grown = self.doomed.len() > before;
        if has_grown && self.audits == MAX_AUDITS {
            let history = head.into_iter().flat_map(|id| metadata.ancestors(id)).skip(1);
            self.doomed.extend(history.map(Snapshot::id));
        }
        has_grown
    }

    /// Takes the data files that the compaction replaces. Another audit is needed then.
    pub fn replace<'a>(&mut self, paths: impl Iterator<Item = &'a str>) {
        self.replaced.extend(paths.map(str::to_owned));
    }

    /// The snapshots that have to expire, oldest first. The head of `main` is among them if it gets a successor.
    pub fn snapshots<'a>(&self, metadata: &'a TableMetadata) -> Vec<&'a Snapshot> {
        let mut doomed =
            Vec::from_iter(metadata.snapshots().iter().filter(|it| self.doomed.contains(&it.id())));
        doomed.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));
        doomed
    }

    /// The refs that have to go, and where they point. It refuses unless `may_drop` names them all.
    pub fn refs(
        &self,
        metadata: &TableMetadata,
        may_drop: &[String],
    ) -> Result<BTreeMap<String, SnapshotId>, Refusal> {
        let refs = metadata.refs().iter().map(|(name, head)| (name.clone(), head.snapshot_id));
        let refs =
            BTreeMap::from_iter(refs.filter(|(name, id)| name != MAIN_BRANCH && self.doomed.contains(id)));
        let names = Vec::from_iter(refs.keys().filter(|name| !may_drop.contains(name)).cloned());
        if names.is_empty() { Ok(refs) } else { Err(Refusal::RefsHoldRows { names }) }
    }

    /// The staged writes among the snapshots that have to expire. Their own files would go with them.
    fn unpublished(&self, metadata: &TableMetadata) -> Vec<SnapshotId> {
        let mut published = HashSet::new();
        for head in metadata.refs().values() {
            let line = metadata.ancestors(head.snapshot_id).map(Snapshot::id);
            line.take_while(|id| published.insert(*id)).for_each(drop);
        }
        let picked = metadata.snapshots().iter().filter_map(|it| it.summary().remove("published-wap-id"));
        let picked = HashSet::<_>::from_iter(picked);
        let is_staged = |it: &&Snapshot| {
            !published.contains(&it.id()) && it.summary().get("wap.id").is_some_and(|id| !picked.contains(id))
        };
        self.snapshots(metadata).into_iter().filter(is_staged).map(Snapshot::id).collect()
    }

    /// Expires these snapshots and refs, and no others at any age. Writer pins still hold.
    pub fn retention(&self, metadata: &TableMetadata, may_drop: &[String]) -> Result<Retention, Refusal> {
        let ids = self.unpublished(metadata);
        if !ids.is_empty() {
            return Err(Refusal::StagedHoldRows { ids });
        }
        Ok(Retention {
            snapshot_ids: self.snapshots(metadata).into_iter().map(Snapshot::id).collect(),
            only_named: Some(self.refs(metadata, may_drop)?),
            ..Retention::default()
        })
    }
}

/// The cutoff for the orphan removal of an erasure. Unless `allow_recent` is set, it keeps every file that orphan
/// removal's default cutoff would keep.
pub fn sweep_cutoff_ms(wanted_ms: i64, allow_recent: bool, now_ms: i64) -> i64 {
    if allow_recent { wanted_ms } else { wanted_ms.min(now_ms - DEFAULT_AGE.as_millis() as i64) }
}
