use std::time::Duration;

use calve::{CleanupLevel, ExpireOptions, SnapshotId, Strategy};
use calve_report::internal::values::{self, CLEANUP_LEVELS, STRATEGIES};
use calve_report::internal::{PlanOptions, Session};
use calve_report::{Output, Syntax};
use clap::Args;

use crate::args::{ConsentArgs, LimitArgs, ListArgs, RetentionArgs, SaveArgs, TableArgs, default_of, one_of};

const EXAMPLES: &str = "\
Examples:
  calve expire db.orders --catalog prod --older-than 7d --retain-last 20
  calve expire s3://lake/orders --older-than 2024-06-01 --grace 6h --yes";

/// Expire old snapshots, and delete the files that only those snapshots reference
///
/// Without --yes, this command only prints a preview.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Expire {
    #[command(flatten)]
    retention: RetentionArgs,
    /// Also expire this snapshot, whatever its age
    #[arg(long, value_name = "ID", value_delimiter = ',', allow_negative_numbers = true)]
    snapshot_id: Vec<i64>,
    /// Which files of the expired snapshots to delete
    #[arg(long, value_name = "LEVEL")]
    #[arg(value_parser = one_of(CLEANUP_LEVELS), default_value = default_of(CLEANUP_LEVELS))]
    cleanup: CleanupLevel,
    /// How to find the files that only the expired snapshots reference
    #[arg(long, value_parser = one_of(STRATEGIES), default_value = default_of(STRATEGIES))]
    strategy: Strategy,
    /// Expire the snapshots now, but keep their files for this grace period. The first run after the period
    /// deletes the files, and until then `calve undo` can restore the snapshots
    #[arg(long, value_name = "AGE", value_parser = values::age)]
    grace: Option<Duration>,
    /// Also remove unused schemas and partition specs
    #[arg(long)]
    clean_expired_metadata: bool,
    /// Continue even if a manifest list or manifest is missing, provided that only expiring snapshots need it
    #[arg(long)]
    skip_missing: bool,
    /// Continue even if a snapshot's summary counts more files than its manifests contain, which can mean
    /// that its manifest list is truncated
    #[arg(long)]
    ignore_summary_totals: bool,
    /// A REST catalog may drop a new branch or tag along with the expired snapshots. Continue even if calve
    /// cannot check for that
    #[arg(long)]
    skip_ref_check: bool,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    save: SaveArgs,
    #[command(flatten)]
    limits: LimitArgs,
    /// Refuse to run if the plan would expire more than N snapshots
    #[arg(long, value_name = "N", help_heading = "Safety checks")]
    max_snapshots: Option<u64>,
    #[command(flatten)]
    pub(super) table: TableArgs,
    #[command(flatten)]
    list: ListArgs,
}

impl Expire {
    pub(super) async fn run(&self, session: &Session) -> Output {
        let how = PlanOptions {
            will_apply: self.consent.yes,
            list: self.list.list.clone(),
            save_plan: self.save.save_plan.clone(),
        };
        let result = async {
            session
                .plan_expiry(&self.table.target()?, &self.options(), &how)
                .await?
                .conclude(self.consent.yes)
                .await
        };
        result.await.map_or_else(|failure| Output::failed_expiry(failure, Syntax::Command), Output::from)
    }

    fn options(&self) -> ExpireOptions {
        let mut options = ExpireOptions::default();
        options.retention = self.retention.retention();
        options.retention.snapshot_ids = self.snapshot_id.iter().copied().map(SnapshotId).collect();
        options.cleanup = self.cleanup;
        options.strategy = self.strategy;
        options.grace = self.grace.unwrap_or_default();
        options.limits = self.limits.limits();
        options.limits.max_snapshots = self.max_snapshots;
        options.clean_expired_metadata = self.clean_expired_metadata;
        options.skip_missing = self.skip_missing;
        options.ignore_summary_totals = self.ignore_summary_totals;
        options.skip_ref_check = self.skip_ref_check;
        options
    }
}
