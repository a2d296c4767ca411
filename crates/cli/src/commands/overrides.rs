//! The flags that lift a guard. A hint can name them, so every command that can meet the guard has them.

use std::time::Duration;

use calve::compact::CompactOptions;
use calve::fleet::Rules;
use calve::merge::MergeOptions;
use calve::{ExpireOptions, OpenOptions, OrphanOptions, PrefixMismatch};
use calve_report::internal::values::{self, PREFIX_MISMATCHES};
use clap::Args;

use crate::args::{default_of, one_of};

// The flags of a sweep that a saved plan cannot grant.
#[derive(Args)]
pub(super) struct SweepGuardArgs {
    /// In orphan removal, treat the URI schemes A and B as the same
    #[arg(long, value_name = "A=B", value_parser = equal)]
    equal_scheme: Vec<Equal>,
    /// In orphan removal, treat the hosts or buckets A and B as the same
    #[arg(long, value_name = "A=B", value_parser = equal)]
    equal_authority: Vec<Equal>,
    /// What orphan removal does if a file looks orphaned, but the table references the same path under
    /// another scheme, host or bucket
    #[arg(long, value_name = "MODE", ignore_case = true)]
    #[arg(value_parser = one_of(PREFIX_MISMATCHES), default_value = default_of(PREFIX_MISMATCHES))]
    prefix_mismatch: PrefixMismatch,
    /// Also delete orphans that match this glob. By default, calve deletes orphans only in the directories
    /// that the table writes to
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Continue even if a snapshot's summary counts more files than its manifests contain, which can mean
    /// that its manifest list is truncated
    #[arg(long)]
    ignore_summary_totals: bool,
}

impl SweepGuardArgs {
    pub(super) fn set_paths(&self, open: &mut OpenOptions) {
        open.paths.equal_schemes = self.equal_scheme.iter().flat_map(|equal| equal.0.clone()).collect();
        open.paths.equal_authorities =
            self.equal_authority.iter().flat_map(|equal| equal.0.clone()).collect();
    }

    pub(super) fn set_options(&self, options: &mut OrphanOptions) {
        // Without the flag, a saved plan or a statement keeps its own mode.
        if self.prefix_mismatch != PrefixMismatch::default() {
            options.prefix_mismatch = self.prefix_mismatch;
        }
        options.include.clone_from(&self.include);
        options.ignore_summary_totals = self.ignore_summary_totals;
    }
}

#[derive(Clone)]
struct Equal(Vec<(String, String)>);

fn equal(text: &str) -> Result<Equal, String> {
    let (names, to) = text.split_once('=').unwrap_or_default();
    values::equal_names(names, to).map(Equal)
}

// For the commands whose other options come from a plan or a statement.
#[derive(Args)]
pub(super) struct OverrideArgs {
    /// Continue even if a manifest list or manifest is missing, provided that only expiring snapshots need it
    #[arg(long)]
    skip_missing: bool,
    /// A REST catalog may drop a new branch or tag along with the expired snapshots. Continue even if calve
    /// cannot check for that
    #[arg(long)]
    skip_ref_check: bool,
    /// Keep the last checkpoint snapshot of each Flink or Kafka Connect writer until the snapshot is this old
    /// [default: as in the plan]
    #[arg(long, value_name = "AGE", value_parser = values::age)]
    writer_pin: Option<Duration>,
    /// Allow a cutoff for orphan removal within the last 24 hours. This can delete the files of a write in
    /// progress
    #[arg(long)]
    allow_recent: bool,
    /// In orphan removal, keep the files and directories that match this glob
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    #[command(flatten)]
    pub(super) sweep: SweepGuardArgs,
}

impl OverrideArgs {
    pub(super) fn set_expiry(&self, options: &mut ExpireOptions) {
        options.skip_missing |= self.skip_missing;
        options.skip_ref_check |= self.skip_ref_check;
        options.ignore_summary_totals = self.sweep.ignore_summary_totals;
        options.retention.writer_pin = self.writer_pin.unwrap_or(options.retention.writer_pin);
    }

    pub(super) fn set_sweep(&self, options: &mut OrphanOptions) {
        options.allow_recent |= self.allow_recent;
        options.exclude.extend_from_slice(&self.exclude);
        options.writer_pin = self.writer_pin.unwrap_or(options.writer_pin);
        self.sweep.set_options(options);
    }

    pub(super) fn set_rules(&self, rules: &mut Rules) {
        (rules.skip_missing, rules.skip_ref_check) = (self.skip_missing, self.skip_ref_check);
        rules.ignore_summary_totals = self.sweep.ignore_summary_totals;
        rules.retention.writer_pin = self.writer_pin.unwrap_or(rules.retention.writer_pin);
        self.set_sweep(&mut rules.sweeping);
    }

    pub(super) fn set_compaction(&self, options: &mut CompactOptions) {
        options.ignore_summary_totals = self.sweep.ignore_summary_totals;
    }

    pub(super) fn set_merge(&self, options: &mut MergeOptions) {
        options.ignore_summary_totals = self.sweep.ignore_summary_totals;
    }
}
