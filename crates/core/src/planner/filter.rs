//! The verdict on each candidate file. One machine and every worker of a cluster run this same code.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{KeptReason, ListedFileClass, LiveSet, Liveness, Pass, RetainedMetadataFiles};
use crate::orphans::{ListingCheck, LiveFilesElsewhere, OrphanFilter};
use crate::ownership::Ownership;
use crate::{Bounds, FileRef, Funnel, PathRules, Refusal};

/// What a candidate turned out to be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// Something retained references it.
    Referenced,
    /// Nothing references it, and the table owns it.
    Unreferenced,
    /// Nothing is known to reference it, but it must not be deleted.
    Kept(KeptReason),
    /// It is no part of the plan, was judged before, or falls in another pass.
    Skipped,
}

/// All that a [`ReferenceFilter`] needs besides the entries of the retained manifests. It can go to a worker.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FilterOptions {
    pub(super) metadata_files: RetainedMetadataFiles,
    /// Where the plan may delete.
    pub ownership: Ownership,
    pub(super) orphans: Option<OrphanFilter>,
    /// Whether a candidate can come twice. A listing's files cannot, which saves the memory to tell them apart.
    pub(super) has_repeats: bool,
    pub(super) measures_retained_bytes: bool,
    /// The [`FilterTotals::live_folders`] of the other shards.
    pub live_folders: HashSet<u64>,
}

/// What a [`ReferenceFilter`] has counted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FilterTotals {
    pub(super) listing: Funnel,
    pub(super) retained_bytes: u64,
    /// The fingerprints of the folders that hold live files although no writer of the table is known to use them.
    pub live_folders: HashSet<u64>,
}

/// Compares candidates with the retained files, one range of path hashes at a time.
///
/// A pass takes the listed paths, then the retained files, and then the candidates.
#[derive(Debug)]
pub struct ReferenceFilter {
    options: FilterOptions,
    saved_plan: Option<Arc<Bounds>>,
    live: LiveSet,
    candidates_seen: Distinct,
    retained_seen: Distinct,
    listing_check: Option<ListingCheck>,
    elsewhere: Option<LiveFilesElsewhere>,
    totals: FilterTotals,
}

impl ReferenceFilter {
    /// A filter with one pass over all paths.
    pub fn new(mut options: FilterOptions) -> Self {
        options.metadata_files.set.seal();
        let scope = options.orphans.as_ref().map(|orphans| &orphans.scope);
        Self {
            saved_plan: None,
            live: options.metadata_files.live_set(Pass::WHOLE),
            candidates_seen: Distinct::default(),
            retained_seen: Distinct::default(),
            listing_check: scope.map(|scope| ListingCheck::new(scope, Pass::WHOLE)),
            elsewhere: scope.map(|scope| LiveFilesElsewhere::new(scope, options.live_folders.clone())),
            totals: FilterTotals::default(),
            options,
        }
    }

    pub(super) fn within(self, saved_plan: Option<Arc<Bounds>>) -> Self {
        Self { saved_plan, ..self }
    }

    pub(super) fn begin(&mut self, pass: Pass) {
        self.live = self.options.metadata_files.live_set(pass);
        (self.candidates_seen, self.retained_seen) = Default::default();
        self.listing_check =
            self.options.orphans.as_ref().map(|orphans| ListingCheck::new(&orphans.scope, pass));
    }

    /// Whether its candidates are a listing's.
    pub fn is_for_orphans(&self) -> bool {
        self.options.orphans.is_some()
    }

    /// Takes a path of the listing.
    pub fn add_listed(&mut self, path: &str) {
        self.listing_check.iter_mut().for_each(|check| check.add_listed(path));
    }

    /// Takes a retained file. If it `is_expected`, it has to be in the listing.
    #[inline]
    pub fn add_retained(&mut self, file: FileRef<'_>, is_expected: bool) {
        self.live.insert_file(file);
        if let (Some(orphans), Some(check), Some(elsewhere)) =
            (&self.options.orphans, &mut self.listing_check, &mut self.elsewhere)
        {
            if is_expected {
                check.expect(&orphans.scope, file.path);
            }
            if self.live.pass().is_first() {
                elsewhere.add_live(&orphans.scope, file.path);
            }
        }
        if self.options.measures_retained_bytes {
            let rules = &self.options.metadata_files.rules;
            let path = rules.map.resolve(file.path);
            if self.live.pass().holds(rules.key(&path).fingerprint) && self.retained_seen.insert(rules, &path)
            {
                self.totals.retained_bytes = self.totals.retained_bytes.saturating_add(file.bytes);
            }
        }
    }

    /// Takes a retained file that another shard counts, and that protects a file of this one under another name.
    pub fn add_alias(&mut self, file: FileRef<'_>) {
        self.live.insert_file(file);
    }

    /// Takes a retained file again, if it is reached through a symbolic link.
    pub fn add_behind_link(&mut self, file: FileRef<'_>) {
        self.live.insert_name(file);
    }

    /// Must come between the last retained file and the first candidate.
    pub fn end_retained(&mut self) -> Result<(), Refusal> {
        self.live.seal();
        self.listing_check.take().map_or(Ok(()), ListingCheck::finish)
    }

    /// Judges one candidate. The files of an expiry are all of the class [`ListedFileClass::Candidate`].
    pub fn judge(&mut self, file: FileRef<'_>, class: ListedFileClass) -> Result<Verdict, Refusal> {
        let verdict = self.by_reference(file);
        let within_saved_plan =
            |verdict| self.saved_plan.iter().fold(verdict, |it, saved| saved.judge(file.path, it));
        match self.options.orphans.as_ref().zip(self.elsewhere.as_ref()) {
            Some((orphans, elsewhere)) => orphans.verdict(
                (file, class),
                verdict,
                elsewhere,
                within_saved_plan,
                &mut self.totals.listing,
            ),
            None => Ok(within_saved_plan(verdict)),
        }
    }

    fn by_reference(&mut self, file: FileRef<'_>) -> Verdict {
        let FilterOptions { metadata_files, ownership, has_repeats, .. } = &self.options;
        let path = metadata_files.resolve(file);
        let key = metadata_files.rules.key(&path);
        if !self.live.pass().holds(key.fingerprint) {
            return Verdict::Skipped;
        }
        let mut other_store = None;
        for set in [&self.live, &metadata_files.set] {
            match set.lookup(&key) {
                Liveness::Live => return Verdict::Referenced,
                Liveness::Elsewhere(store) if !metadata_files.trusts_prefixes => other_store = Some(store),
                Liveness::Elsewhere(_) | Liveness::Dead => {}
            }
        }
        if *has_repeats && !self.candidates_seen.insert(&metadata_files.rules, &path) {
            return Verdict::Skipped;
        }
        let reason = other_store
            .map(|store| KeptReason::LiveElsewhere(store.to_string()))
            .or_else(|| ownership.keeps(file, &path))
            .or_else(|| self.live.has_namesake(file).then_some(KeptReason::Namesake));
        reason.map_or(Verdict::Unreferenced, Verdict::Kept)
    }

    /// What it has counted over all passes.
    pub fn finish(self) -> FilterTotals {
        FilterTotals { live_folders: self.elsewhere.map(|it| it.folders).unwrap_or_default(), ..self.totals }
    }
}

/// The objects met so far. A collision skips a file, which then stays.
#[derive(Debug, Default)]
struct Distinct {
    /// Many small tables, because a growing one briefly needs half as much again.
    shards: [HashSet<u64, foldhash::fast::RandomState>; 32],
}

impl Distinct {
    /// Whether the resolved `path` is new.
    fn insert(&mut self, rules: &PathRules, path: &str) -> bool {
        let fingerprint = rules.object_fingerprint(path);
        self.shards[(fingerprint >> 59) as usize].insert(fingerprint)
    }
}
