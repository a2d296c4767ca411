//! One table's maintenance. The merge follows the expiry, which would otherwise take the head that queries are
//! reading as soon as the merge has replaced it. The compaction comes first, so the expiry spares that head.

use std::time::Duration;

use calve_core::fleet::{Budget, Rules};
use calve_core::inspect::Problem;
use calve_core::internal::OldVersions;
use calve_core::merge::SpecCounts;
use calve_core::{CleanupLevel, Clock, Cutoff, DeleteBatch, Refusal, Tally};

use super::overlapping::SharedSurvey;
use super::{Run, Step, TableReport};
use crate::services::Services;
use crate::workflows::cleanup::{CleanupReport, ResumeOptions, resume};
use crate::workflows::expire::{self, ExpireOptions};
use crate::workflows::inspect::Inspection;
use crate::workflows::orphans::old_versions;
use crate::workflows::{compact, merge, orphans};
use crate::{Deletions, Error, Garbage, Observer, SystemClock};

impl Run<'_> {
    pub(super) async fn steps(&self, report: &mut TableReport, share: Budget, survey: &SharedSurvey) {
        let (services, metadata) = match self.open_among(survey, &report.name, share).await {
            Ok(opened) => opened,
            Err(error) => return report.add_error(Step::Load, error, self.stop.is_cancelled()),
        };
        if let Some(refusal) = services.refusal.as_deref().filter(|_| self.options.apply) {
            return report.errors.push((Step::Load, refusal.clone().into()));
        }
        let (rules, observer) = (self.rules(&report.name), self.observer_of(&report.name));
        let is_due = report.trigger.is_some();
        let (expires, sweeps) = (is_due && rules.expire, is_due && rules.sweep);
        let has_old_metadata = rules.remove_old_metadata
            && rules.cleanup != CleanupLevel::None
            && OldVersions::may_exist(&metadata);
        let mut steps = [
            (Step::Verify, rules.verify),
            (Step::Compact, rules.compact),
            (Step::Expire, expires),
            (Step::Resume, !expires && self.takes(Step::Expire)),
            (Step::Merge, is_due && rules.merge),
            (Step::OldMetadata, expires && has_old_metadata),
            (Step::Sweep, sweeps),
        ];
        if self.options.time_limit.is_some() {
            // A compaction can fill any window, so the quick steps go before it.
            steps[1..6].rotate_left(1);
        }
        let mut work =
            TableSteps { services, rules, apply: self.options.apply, report, observer: &*observer };
        for (step, _) in steps.into_iter().filter(|(_, is_wanted)| *is_wanted) {
            if self.stop.is_cancelled() {
                return work.report.is_postponed = true;
            }
            self.options.step_observer.step_started(step, work.report);
            let (before, errors) = (work.report.deletions.deleted.total(), work.report.errors.len());
            let (started_ms, progress) = (SystemClock.now_ms(), work.report.progress());
            let result = match step {
                Step::Verify => Box::pin(work.verify()).await,
                Step::Compact => Box::pin(work.compact()).await,
                Step::Merge => Box::pin(work.merge()).await,
                Step::Expire => Box::pin(work.expire()).await,
                Step::OldMetadata => Box::pin(work.remove_old_metadata()).await,
                Step::Sweep => Box::pin(work.sweep(&|name| self.rules(name))).await,
                Step::Load | Step::Resume => Box::pin(work.resume()).await,
            };
            // Each step has guards of its own, so a table that cannot be expired can still be merged.
            let is_final =
                matches!(result, Err(Error::CommitUnknown(_))) || (step == Step::Verify && result.is_err());
            let report = &mut *work.report;
            if let Err(error) = result {
                report.add_error(step, error, self.stop.is_cancelled());
            }
            let after = report.deletions.deleted.total();
            if report.is_postponed && report.progress() == progress && self.filled_the_limit(started_ms) {
                report.too_long_step = Some(step);
            }
            self.options.step_observer.step_ended(
                step,
                Tally { count: after.count - before.count, bytes: after.bytes - before.bytes },
                report,
            );
            if is_final && (report.errors.len() > errors || report.is_postponed) {
                break;
            }
        }
    }

    /// Whether the run has been stopped, with most of its time limit spent since `started_ms`.
    fn filled_the_limit(&self, started_ms: i64) -> bool {
        let spent = Duration::from_millis(SystemClock.now_ms().abs_diff(started_ms));
        self.stop.is_cancelled() && self.options.time_limit.is_some_and(|limit| spent > limit / 4 * 3)
    }
}

struct TableSteps<'a> {
    services: Services,
    rules: Rules,
    apply: bool,
    report: &'a mut TableReport,
    observer: &'a dyn Observer,
}

impl TableSteps<'_> {
    async fn verify(&mut self) -> Result<(), Error> {
        let found = Inspection(&self.services).verify().await?;
        let problems = found.problems.len() as u64 + found.unnamed;
        self.report.problems = Some(problems);
        let damaged = |first: &Problem| {
            Err(Refusal::Damaged { problems, first: format!("{}: {}", first.path, first.fault) }.into())
        };
        found.problems.first().map_or(Ok(()), damaged)
    }

    async fn remove_old_metadata(&mut self) -> Result<(), Error> {
        // An expiry that was refused, or has failed, leaves the history as it is.
        let is_expiry = |(step, _): &(Step, Error)| *step == Step::Expire;
        let has_failed = self.report.errors.iter().any(is_expiry);
        let Some(cutoff_ms) = self.report.cutoff_ms.filter(|_| !has_failed) else { return Ok(()) };
        let (services, rules) = (&self.services, &self.rules);
        let (now_ms, deleted) = (services.runtime.clock.now_ms(), self.report.deletions.deleted.total());
        let cutoff_ms = cutoff_ms.min(Cutoff::Age(rules.grace).at(now_ms));
        // The preview of the orphan removal has the older files.
        let since_ms = (rules.sweep && !self.apply).then(|| rules.sweeping.older_than.at(now_ms));
        let mut limits = rules.limits;
        limits.max_files = limits.max_files.map(|most| most.saturating_sub(deleted.count));
        limits.max_bytes = limits.max_bytes.map(|most| most.saturating_sub(deleted.bytes));
        let plan = old_versions::plan(services, cutoff_ms, since_ms, &rules.sweeping.exclude, &limits);
        let batches = services.runtime.cancel.or(plan).await?;
        if !self.apply {
            for file in batches.iter().flat_map(DeleteBatch::files) {
                self.report.deletions.deleted.add(file.kind, file.bytes);
                self.observer.planned_file(file);
            }
            return Ok(());
        }
        let mut deletions = Deletions::default();
        let result = old_versions::apply(services, batches, &mut deletions).await;
        self.report.add_deletions(&deletions);
        result
    }

    async fn compact(&mut self) -> Result<(), Error> {
        let plan = compact::plan::plan(&self.services, &self.rules.compacting).await?;
        if !self.apply {
            (self.report.compacted, self.report.skipped_files) = (plan.totals(), plan.skipped().to_vec());
            return Ok(());
        }
        let compacted = plan.apply_what_holds().await?;
        self.report.is_postponed |= compacted.conflicting_files > 0;
        self.report.has_changed |= !compacted.snapshot_ids.is_empty();
        (self.report.compacted, self.report.skipped_files) = (compacted.totals, compacted.skipped);
        self.report.conflicting_files = compacted.conflicting_files;
        self.rules.spare_head_before(compacted.snapshot_ids.len() as u64);
        compacted.error.map_or(Ok(()), Err)
    }

    async fn merge(&mut self) -> Result<(), Error> {
        let plan = merge::plan::plan(&self.services, &self.rules.merging).await?;
        let specs = if self.apply && !plan.is_empty() {
            let merged = plan.apply().await?;
            self.report.has_changed |= merged.snapshot_id.is_some();
            merged.specs
        } else {
            plan.specs()
        };
        let sum = |count: fn(&SpecCounts) -> usize| specs.iter().map(count).sum();
        self.report.manifests_replaced = sum(|spec| spec.replaced);
        self.report.manifests_created = sum(|spec| spec.created);
        Ok(())
    }

    async fn expire(&mut self) -> Result<(), Error> {
        let options = ExpireOptions {
            retention: self.rules.retention.clone(),
            cleanup: self.rules.cleanup,
            grace: self.rules.grace,
            limits: self.rules.limits,
            clean_expired_metadata: self.rules.clean_expired_metadata,
            skip_missing: self.rules.skip_missing,
            ignore_summary_totals: self.rules.ignore_summary_totals,
            skip_ref_check: self.rules.skip_ref_check,
            ..ExpireOptions::default()
        };
        let plan = expire::plan::plan(&self.services, &options).await?;
        (self.report.cutoff_ms, self.report.remembered) = (Some(plan.policy().cutoff_ms), plan.remembered());
        if !self.apply {
            if !self.rules.grace.is_zero() {
                self.report.waiting = plan.garbage().totals().total();
            }
            self.report.snapshots_expired = plan.removal().snapshot_ids.len();
            self.report.pending = plan.intents().to_vec();
            self.planned(plan.garbage());
            plan.earlier_cleanups().await?.iter().for_each(|earlier| self.planned(earlier.garbage()));
            self.services.state.start_from(Some(plan.metadata().clone()));
            return Ok(());
        }
        let expired = plan.apply().await?;
        self.report.waiting = expired.deferred.as_ref().map(|it| it.totals().total()).unwrap_or_default();
        self.report.snapshots_expired = expired.removal.snapshot_ids.len();
        self.report.has_changed |= !expired.removal.is_empty();
        expired.deferred.iter().for_each(|garbage| self.services.runtime.observer.planned(garbage));
        self.cleaned(expired.cleanup)
    }

    async fn resume(&mut self) -> Result<(), Error> {
        let Rules { ignore_summary_totals, skip_ref_check, .. } = self.rules;
        let options = ResumeOptions { ignore_summary_totals, skip_ref_check, ..ResumeOptions::default() };
        let plan = resume::plan(&self.services, &options).await?;
        (self.report.pending, self.report.remembered) = (plan.intents().to_vec(), plan.remembered());
        if !self.apply || (plan.intents().is_empty() && plan.remembered().count == 0) {
            self.planned(plan.garbage());
            return Ok(());
        }
        self.cleaned(plan.apply().await?)
    }

    async fn sweep(&mut self, rules_of: &(dyn Fn(&str) -> Rules + Sync)) -> Result<(), Error> {
        let mut options = self.rules.sweeping.clone();
        options.limits = self.rules.limits;
        let plan = orphans::plan::plan(&self.services, &options).await?;
        // Their orphans go too, so their cutoff and their excludes must be the same.
        let differs = |other: Rules| other.skip || !other.sweep || other.sweeping != self.rules.sweeping;
        if let Some(table) = plan.sharing_tables().iter().find(|name| differs(rules_of(name))) {
            return Err(Refusal::Overlap { table: table.clone() }.into());
        }
        if !self.apply {
            self.planned(plan.garbage());
            return Ok(());
        }
        let swept = plan.apply().await?;
        self.report.add_deletions(&swept.deletions);
        swept.error.map_or(Ok(()), Err)
    }

    fn planned(&mut self, garbage: &Garbage) {
        self.services.runtime.observer.planned(garbage);
        self.report.add_planned(garbage.totals());
        self.report
            .deletions
            .kept
            .extend(garbage.kept().iter().map(|kept| (kept.reason().clone(), kept.tally())));
    }

    fn cleaned(&mut self, cleanup: CleanupReport) -> Result<(), Error> {
        self.report.has_changed |= cleanup.has_acted();
        self.report.add_deletions(&cleanup.deletions);
        (self.report.pending, self.report.remembered) = (cleanup.pending, cleanup.remembered);
        cleanup.error.map_or(Ok(()), Err)
    }
}
