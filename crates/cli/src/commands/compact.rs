use calve::compact::CompactOptions;
use calve_report::internal::{PlanOptions, Session, values};
use calve_report::{Failure, Output};
use clap::Args;

use crate::args::{ConsentArgs, TableArgs};

const EXAMPLES: &str = "\
Examples:
  calve compact db.events --catalog prod
  calve compact db.events --catalog prod --partition ts_day=2024-06-21 --yes
  calve compact db.users --catalog prod --apply-deletes --yes";

/// Rewrite small data files into large files, and leave out deleted rows
///
/// The replaced files stay until `calve expire` removes the snapshots that reference them.
///
/// Without --yes, this command only prints a preview.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Compact {
    /// The target size of a new data file [default: the table's write.target-file-size-bytes, or 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::target_size)]
    target_size: Option<u64>,
    /// Rewrite a partition's small files once there are N of them, or once they exceed the target size
    /// together. A small file has less than 75% of the target size
    #[arg(long, value_name = "N", default_value_t = CompactOptions::default().min_files)]
    min_files: usize,
    /// Rewrite every data file that a delete file or deletion vector applies to, whatever the data file's
    /// size
    #[arg(long)]
    apply_deletes: bool,
    /// Compact only this partition, such as ts_day=2024-06-21. Repeat the flag for more fields or values
    #[arg(long, value_name = "FIELD=VALUE", value_parser = partition)]
    partition: Vec<(String, String)>,
    /// The branch to commit to
    #[arg(long, value_name = "NAME", default_value = calve::MAIN_BRANCH)]
    branch: String,
    /// Copy KEY from the parent snapshot's summary into the new snapshot's summary. A * in KEY stands for any text
    #[arg(long, value_name = "KEY")]
    carry_summary_key: Vec<String>,
    /// Commit the finished files this often, so that an interrupted run keeps its progress [default: 5m]
    #[arg(long, value_name = "AGE", value_parser = values::age)]
    commit_interval: Option<std::time::Duration>,
    /// Continue even if the snapshot's summary counts more files than its manifests contain, which can mean
    /// that its manifest list is truncated
    #[arg(long)]
    ignore_summary_totals: bool,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    pub(super) table: TableArgs,
}

fn partition(text: &str) -> Result<(String, String), &'static str> {
    let (field, value) = text.split_once('=').ok_or("expected FIELD=VALUE, such as ts_day=2024-06-21")?;
    Ok((field.to_owned(), value.to_owned()))
}

impl Compact {
    pub(super) async fn run(&self, session: &Session) -> Result<Output, Failure> {
        let how = PlanOptions { will_apply: self.consent.yes, ..PlanOptions::default() };
        let planned = session.plan_compaction(&self.table.target()?, &self.options(), &how).await?;
        Ok(planned.conclude(self.consent.yes).await?.into())
    }

    fn options(&self) -> CompactOptions {
        let mut options = CompactOptions::default();
        options.branch.clone_from(&self.branch);
        options.target_size = self.target_size;
        options.min_files = self.min_files;
        options.apply_deletes = self.apply_deletes;
        options.partitions.clone_from(&self.partition);
        options.carry_summary_keys.clone_from(&self.carry_summary_key);
        options.commit_interval = self.commit_interval.unwrap_or(options.commit_interval);
        options.ignore_summary_totals = self.ignore_summary_totals;
        options
    }
}
