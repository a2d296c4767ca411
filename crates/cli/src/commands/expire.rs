use std::time::Duration;

use calve::saved::{Flag, Target};
use calve::{CleanupLevel, ExpireOptions, ExpiryPlan, Removal, SnapshotId, Strategy, Table};
use clap::{Args, ValueEnum};

use super::apply;
use crate::args::{self, ConsentArgs, LimitArgs, ListArgs, RetentionArgs, SaveArgs, TableArgs};
use crate::failure::Failure;
use crate::output::Output;
use crate::planned::{Plan, Planned};
use crate::render::expiry;
use crate::session::Session;

const EXAMPLES: &str = "\
Examples:
  calve expire db.orders --catalog prod --older-than 7d --retain-last 20
  calve expire s3://lake/orders --older-than 2024-06-01 --grace 6h --yes";

/// Expire old snapshots, and delete the files that only they reach
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Expire {
    #[command(flatten)]
    retention: RetentionArgs,
    /// Also expire this snapshot, at any age
    #[arg(long, value_name = "ID", value_delimiter = ',', allow_negative_numbers = true)]
    snapshot_id: Vec<i64>,
    /// Which files go with the snapshots
    #[arg(long, value_name = "LEVEL", value_enum, default_value_t = Level::All)]
    cleanup: Level,
    /// How to find those files
    #[arg(long, value_enum, default_value_t = Search::Reachable)]
    strategy: Search,
    /// Commit now, and leave the files to a run at least this much later
    #[arg(long, value_name = "AGE", value_parser = args::age)]
    grace: Option<Duration>,
    /// Also remove unused schemas and partition specs
    #[arg(long)]
    clean_expired_metadata: bool,
    /// Go on when a file that only expiring snapshots need is missing
    #[arg(long)]
    skip_missing: bool,
    /// Go on when a snapshot's summary counts more files than its manifests hold
    #[arg(long)]
    ignore_summary_totals: bool,
    /// Go on when it cannot be checked that a REST catalog dropped no ref
    #[arg(long)]
    skip_ref_check: bool,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    save: SaveArgs,
    #[command(flatten)]
    limits: LimitArgs,
    /// Refuse to expire more snapshots
    #[arg(long, value_name = "N", help_heading = "Guards")]
    max_snapshots: Option<u64>,
    #[command(flatten)]
    pub(super) table: TableArgs,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    /// Delete none of their files
    None,
    /// Delete manifests, manifest lists and statistics
    Metadata,
    /// Delete those, and data and delete files
    All,
}

#[derive(Clone, Copy, ValueEnum)]
enum Search {
    /// Read every retained manifest
    Reachable,
    /// Read only what changed. Unsafe on a table with duplicate entries, which `verify` finds
    Incremental,
}

impl Expire {
    pub(super) async fn run(&self, session: &Session) -> Output {
        let result = async { self.plan(session).await?.conclude(self.consent.yes).await };
        result.await.unwrap_or_else(|failure| {
            let mut output = Output::failed(failure);
            expiry::removal(&mut output, &Removal::default(), "");
            output
        })
    }

    pub(super) async fn plan(&self, session: &Session) -> Result<Planned, Failure> {
        let watcher = session.watcher(self.list.list.as_deref())?;
        let table = session.open_to_change(&self.table, &self.consent, &watcher).await?;
        let plan = plan(session, &table, &self.options()).await?;
        let mut saved = None;
        if let Some(path) = &self.save.save_plan {
            let target = Target::new(&self.table.table, &self.table.access.options()?)?;
            calve::saved::save_expiry(path, &target, &plan)?;
            let grants = Flag::of_totals(self.ignore_summary_totals);
            saved =
                Some((path.clone(), apply::flags_needed(&target, grants.as_slice(), table.is_read_only())));
        }
        Ok(Planned::new(&self.table.table, table, watcher, Plan::Expiry(plan)).saved_as(saved))
    }

    fn options(&self) -> ExpireOptions {
        let mut options = ExpireOptions::default();
        options.retention = self.retention.retention();
        options.retention.snapshot_ids = self.snapshot_id.iter().copied().map(SnapshotId).collect();
        options.cleanup = match self.cleanup {
            Level::None => CleanupLevel::None,
            Level::Metadata => CleanupLevel::Metadata,
            Level::All => CleanupLevel::All,
        };
        options.strategy = match self.strategy {
            Search::Reachable => Strategy::Reachable,
            Search::Incremental => Strategy::Incremental,
        };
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

/// Plans an expiry, and warns of snapshots that were named in vain.
pub(super) async fn plan(
    session: &Session,
    table: &Table,
    options: &ExpireOptions,
) -> Result<ExpiryPlan, Failure> {
    let plan = table.expire(options).await?;
    for id in options.retention.snapshot_ids.iter().filter(|id| !plan.metadata().contains(**id)) {
        session.terminal.warn(&format!("the table has no snapshot {id}"));
    }
    Ok(plan)
}
