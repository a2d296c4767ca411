//! What maintenance did to each table.

use calve_core::compact::{CompactTotals, SkippedFile};
use calve_core::fleet::{TablePattern, Trigger, UnmatchedSection};
use calve_core::internal::is_due_to_encryption;
use calve_core::{FileTotals, PendingIntent, Refusal, Tally};

use super::TableHealth;
use crate::{Deletions, Error};

/// What [`maintain`](crate::maintain()) did, or in a preview would do.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct MaintenanceReport {
    /// The matching tables, in the catalog's order.
    pub tables: Vec<TableReport>,
    /// The patterns that match no table.
    pub unmatched_patterns: Vec<TablePattern>,
    /// The sections of the policy that match no table of the catalog.
    pub unmatched_sections: Vec<UnmatchedSection>,
    /// The [checkpoint keys](calve_core::Retention::checkpoint_keys) that no snapshot of any table has.
    pub unmatched_checkpoint_keys: Vec<String>,
    /// The tables and namespaces that failed to load, so that calve could not check them for shared files.
    pub unplaced: Vec<(String, Error)>,
}

/// Hears of each step that [`maintain`](crate::maintain()) takes. Calls should return quickly.
#[allow(unused_variables)]
pub trait StepObserver: Send + Sync {
    /// A step begins. `table` is the table's report so far.
    fn step_started(&self, step: Step, table: &TableReport) {}

    /// A step has ended, and has deleted or planned these `files`.
    fn step_ended(&self, step: Step, files: Tally, table: &TableReport) {}
}

/// An observer that ignores everything.
impl StepObserver for () {}

/// A part of a table's maintenance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Loading the table, and the tables that overlap it.
    Load,
    /// Merging manifests.
    Merge,
    /// Expiring snapshots.
    Expire,
    /// Finishing the cleanups of earlier runs, without an expiry.
    Resume,
    /// Removing orphans.
    Sweep,
    /// Compacting data files.
    Compact,
    /// Checking that no file is missing.
    Verify,
    /// Removing the metadata files that have left the log.
    OldMetadata,
}

/// What maintenance did to one table. In a preview, the numbers are the planned numbers.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TableReport {
    /// The table.
    pub name: String,
    /// Whether the policy skips the table.
    pub is_skipped: bool,
    /// Why the table was due, or `None` if it was not due.
    pub trigger: Option<Trigger>,
    /// The other tables that may share files with this table.
    pub overlaps: Vec<String>,
    /// What the compaction changed.
    pub compacted: CompactTotals,
    /// The data files that the compaction skipped, because it cannot rewrite them exactly.
    pub skipped_files: Vec<SkippedFile>,
    /// See [`CompactReport::conflicting_files`](crate::CompactReport::conflicting_files).
    pub conflicting_files: u64,
    /// The manifests that the merge replaced.
    pub manifests_replaced: usize,
    /// The manifests that took their place.
    pub manifests_created: usize,
    /// The expiry's cutoff.
    pub cutoff_ms: Option<i64>,
    /// The snapshots that expired.
    pub snapshots_expired: usize,
    /// The files of all steps. In a preview, `deleted` holds the planned ones.
    pub deletions: Deletions,
    /// The cleanups that are still pending.
    pub pending: Vec<PendingIntent>,
    /// See [`CleanupReport::remembered`](crate::CleanupReport::remembered).
    pub remembered: Tally,
    /// Whether a commit succeeded, or a cleanup deleted files or tried to.
    pub has_changed: bool,
    /// The planned files that wait for a grace period. In a preview, `deletions` counts them too.
    pub waiting: Tally,
    /// The steps that the table rules out by design, each with its reason.
    pub skipped_steps: Vec<(Step, Error)>,
    /// Whether work is left for the next run, because this run was stopped or other writers kept committing
    /// first.
    pub is_postponed: bool,
    /// A step that ran for most of the time limit and got nowhere. Later runs are unlikely to finish it.
    pub too_long_step: Option<Step>,
    /// How many problems the verification found, if there was one.
    pub problems: Option<u64>,
    /// The table's health. Unless it was [measured](crate::MaintainOptions::measure_health), the figures are
    /// from before the run.
    pub health: Option<TableHealth>,
    /// The steps that failed or were refused.
    pub errors: Vec<(Step, Error)>,
}

impl TableReport {
    /// Takes note that `step` has ended with `error`, in a run that may have been `stopped`.
    pub(super) fn add_error(&mut self, step: Step, error: Error, stopped: bool) {
        match &error {
            Error::Interrupted | Error::Conflict { .. } => self.is_postponed = true,
            // The stop has cut its retries short.
            Error::Port(it) if stopped && it.is_retryable() => self.is_postponed = true,
            Error::Refused(
                Refusal::GcDisabled
                | Refusal::OtherFormat { .. }
                | Refusal::PaimonView { .. }
                | Refusal::Mirror { .. },
            ) => self.skipped_steps.push((step, error)),
            Error::Port(it) if is_due_to_encryption(it) => self.skipped_steps.push((step, error)),
            // The user did not ask for this step, and orphan removal deletes the same files.
            Error::Refused(_) if step == Step::OldMetadata => self.skipped_steps.push((step, error)),
            Error::Port(it) if step == Step::OldMetadata && !it.is_retryable() => {
                self.skipped_steps.push((step, error))
            }
            _ => self.errors.push((step, error)),
        }
    }

    /// A number that grows with every step that does some of its work.
    pub(super) fn progress(&self) -> u64 {
        let in_metadata = (self.snapshots_expired + self.manifests_replaced) as u64;
        in_metadata + self.compacted.rewritten.count + self.deletions.deleted.total().count
    }

    pub(super) fn add_planned(&mut self, files: &FileTotals) {
        self.deletions.deleted = self.deletions.deleted.plus(files);
    }

    pub(super) fn add_deletions(&mut self, deletions: &Deletions) {
        self.has_changed |= deletions.has_acted();
        self.deletions.extend(deletions);
    }
}
