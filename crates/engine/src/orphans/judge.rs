//! The scan of a sweep: the planner, with a listing as its candidates.

use std::collections::HashSet;

use calve_core::planner::{DistinctBytes, Need, Pass, Retained, Sieve, Verdict};
use calve_core::sweep::{Class, Presence, Strays};
use calve_core::{
    ErrorKind, FileBatch, Funnel, KeptReason, Location, ManifestFile, OrphanOptions, PrefixMismatch, Refusal,
    Roots, Snapshot, SnapshotId, SnapshotRoot, TableMetadata,
};
use futures::StreamExt;

use super::listed::Listed;
use crate::scan::{
    Scan, add_state, expected_entries, passes, read_retained_lists, read_retained_manifests, unread_manifests,
};
use crate::{Error, Garbage, Table};

pub(super) struct Judge<'a> {
    pub(super) table: &'a Table,
    pub(super) options: &'a OrphanOptions,
    pub(super) listed: &'a Listed<'a>,
    /// Metadata files of unknown owners.
    pub(super) unreadable: &'a HashSet<String>,
    /// The table before the listing began.
    pub(super) first: &'a TableMetadata,
}

impl Judge<'_> {
    pub(super) async fn run(
        &self,
        current: &TableMetadata,
        held: &[SnapshotRoot],
    ) -> Result<(Scan, Funnel), Error> {
        let Self { table, options, listed, .. } = *self;
        let mut retained = Retained::new(&table.rules, !options.ignore_summary_totals);
        if options.prefix_mismatch == PrefixMismatch::Delete {
            retained.trust_prefixes();
        }
        add_state(&mut retained, current, &HashSet::new(), held);

        // Only what was committed before the listing began has to be in it, so those lists go first.
        let earlier = self.committed_before_listing(current)?;
        read_retained_lists(table, &mut retained, |snapshot| earlier.contains(&snapshot.id()), |_| false)
            .await?;
        let expected: HashSet<_> =
            retained.unread_manifests().map(|(manifest, _)| manifest.path.clone()).collect();
        read_retained_lists(table, &mut retained, |_| true, |_| false).await?;
        self.add_pending_manifests(&mut retained).await?;

        let manifests = unread_manifests(&retained);
        let mut retained_bytes = options.limits.max_percent.map(|_| DistinctBytes::default());
        let measured =
            retained_bytes.as_ref().map_or(0, |_| manifests.iter().map(|(it, _)| expected_entries(it)).sum());
        // A listed path costs a fingerprint, and in an inventory also a place among the distinct ones.
        let distinct = measured + if listed.inventory_ms.is_some() { listed.count } else { listed.count / 2 };

        let roots = Roots::for_sweep(current, &table.rules);
        let (mut garbage, mut funnel) =
            (Garbage::new(table.memory_limit).within(table.bounds.clone()), Funnel::default());
        let mut strays = Strays::new(listed.scope);
        [current.file()]
            .into_iter()
            .chain(current.metadata_log().iter().map(|it| &*it.metadata_file))
            .for_each(|path| strays.add_live(path));
        for pass in passes(table, &manifests, distinct) {
            let mut presence = self.presence(pass)?;
            let lists = || {
                current
                    .snapshots()
                    .iter()
                    .filter(|s| earlier.contains(&s.id()))
                    .filter_map(Snapshot::manifest_list)
            };
            lists().chain(expected.iter().map(String::as_str)).for_each(|path| presence.expect(path));
            if pass.is_first() {
                let statistics = current.statistics().iter().chain(current.partition_statistics());
                let named = current
                    .snapshots()
                    .iter()
                    .filter_map(Snapshot::manifest_list)
                    .chain(statistics.map(|it| &*it.statistics_path));
                named.chain(manifests.iter().map(|(it, _)| &*it.path)).for_each(|path| strays.add_live(path));
            }
            let visit = |manifest: &ManifestFile, files: &FileBatch| {
                if expected.contains(&manifest.path) {
                    files.iter().for_each(|file| presence.expect(file.path));
                }
                if pass.is_first() {
                    files.iter().for_each(|file| strays.add_live(file.path));
                }
                if let Some(bytes) = &mut retained_bytes {
                    files.iter().for_each(|file| bytes.add(&table.rules, pass, file));
                }
            };
            let live = read_retained_manifests(table, &mut retained, &manifests, pass, visit).await?;
            presence.finish()?;
            let sieve = retained.sieve(live, &roots);
            let sieve = if listed.inventory_ms.is_some() { sieve } else { sieve.without_repeats() };
            self.sift(sieve, &strays, &mut garbage, &mut funnel)?;
        }
        let limits_bytes = options.limits.max_bytes.is_some() || options.limits.max_percent.is_some();
        if limits_bytes
            && listed.inventory_ms.is_some()
            && funnel.orphaned.count > 0
            && funnel.listed().bytes == 0
        {
            return Err(Refusal::SizesUnknown.into());
        }
        options.limits.check_files(garbage.totals(), retained_bytes.map_or(0, |bytes| bytes.total()))?;
        Ok((Scan { garbage, retained, roots }, funnel))
    }

    fn committed_before_listing(&self, current: &TableMetadata) -> Result<HashSet<SnapshotId>, Error> {
        let known = current.snapshots().iter().filter(|snapshot| self.first.contains(snapshot.id()));
        let Some(inventory_ms) = self.listed.inventory_ms else {
            return Ok(known.map(Snapshot::id).collect());
        };
        // An inventory does not say when it began. It follows the snapshots whose lists it has, or a later file.
        let name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
        let mut unseen: HashSet<_> = known.clone().filter_map(Snapshot::manifest_list).map(name).collect();
        for chunk in self.listed.by_class.iter().flat_map(|spool| spool.chunks()) {
            chunk?
                .iter()
                .filter(|file| file.path.ends_with(".avro"))
                .for_each(|file| _ = unseen.remove(&name(file.path)));
        }
        let is_in_it =
            |snapshot: &Snapshot| snapshot.manifest_list().is_some_and(|list| !unseen.contains(&name(list)));
        Ok(known
            .filter(|snapshot| is_in_it(snapshot) || snapshot.timestamp_ms() < inventory_ms)
            .map(Snapshot::id)
            .collect())
    }

    /// A Flink job's checkpoint names these, and commits their files when the job resumes.
    async fn add_pending_manifests(&self, retained: &mut Retained) -> Result<(), Error> {
        let manifests: Vec<_> = self.listed.pending_manifests.iter().map(ManifestFile::new).collect();
        let mut answers = self.table.read_manifests(manifests.iter().collect());
        while let Some((at, answer)) = answers.next().await {
            match answer {
                Ok(_) => retained.add_manifest(&manifests[at], Need::IfPresent),
                // No checkpoint holds one that was never finished.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn presence(&self, pass: Pass) -> Result<Presence<'_>, Error> {
        let mut presence = Presence::new(self.listed.scope, pass);
        for chunk in self.listed.by_class.iter().flat_map(|spool| spool.chunks()) {
            chunk?.iter().for_each(|file| presence.add_listed(file.path));
        }
        // An odd key is there under its own name. A link is not: its target could be one of the candidates.
        let odd_keys = self.listed.skipped.iter().filter(|path| !Location::parse(path).is_local());
        odd_keys.for_each(|path| presence.add_listed(path));
        Ok(presence)
    }

    fn sift(
        &self,
        mut sieve: Sieve<'_>,
        strays: &Strays<'_>,
        garbage: &mut Garbage,
        funnel: &mut Funnel,
    ) -> Result<(), Error> {
        let mode = self.options.prefix_mismatch;
        // Candidates come last, so that a path which an inventory also has as young is spoken for.
        for (class, spool) in Class::ALL.into_iter().zip(&self.listed.by_class) {
            for chunk in spool.chunks() {
                for file in chunk?.iter() {
                    let verdict = match (sieve.judge(file), class) {
                        (Verdict::Skipped, _) => continue,
                        (Verdict::Live, _) => Err(&mut funnel.live),
                        (_, Class::Hidden) => {
                            funnel.add_hidden(file.path, file.bytes);
                            continue;
                        }
                        (_, Class::Young) => Err(&mut funnel.too_young),
                        (_, Class::Excluded) => Err(&mut funnel.excluded),
                        (verdict, Class::Candidate) => Ok(verdict),
                    };
                    let Ok(verdict) = verdict.map_err(|tally| tally.add(file.bytes)) else { continue };
                    let relative = self.listed.scope.relative(file.path).unwrap_or_default();
                    let verdict = match verdict {
                        _ if self.listed.neighbours.is_nested(&relative)
                            || self.unreadable.contains(file.path) =>
                        {
                            Verdict::Skipped
                        }
                        Verdict::Kept(KeptReason::LiveElsewhere(store)) if mode == PrefixMismatch::Error => {
                            return Err(Refusal::PrefixMismatch { path: file.path.to_owned(), store }.into());
                        }
                        Verdict::Dead if mode != PrefixMismatch::Delete && strays.is_namesake(file.path) => {
                            Verdict::Kept(KeptReason::Namesake)
                        }
                        verdict => garbage.bound(file, verdict),
                    };
                    match verdict {
                        Verdict::Dead => funnel.add_orphan(&relative, file.bytes),
                        _ => funnel.excluded.add(file.bytes),
                    }
                    garbage.add(file, verdict)?;
                }
            }
        }
        Ok(())
    }
}
