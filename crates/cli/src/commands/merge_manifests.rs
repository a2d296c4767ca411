use calve::merge::MergeOptions;
use calve_report::internal::{PlanOptions, Session, values};
use calve_report::{Failure, Output};
use clap::Args;

use crate::args::{ConsentArgs, TableArgs};

const EXAMPLES: &str = "\
Examples:
  calve merge-manifests db.events --catalog prod
  calve merge-manifests s3://lake/events --cluster --yes";

/// Merge small manifests, so that queries plan faster
///
/// Without --yes, this command only prints a preview.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct MergeManifests {
    /// The maximum total size of the manifests that are merged into one
    /// [default: the table's commit.manifest.target-size-bytes, or 8MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::target_size)]
    target_size: Option<u64>,
    /// Manifests are packed into bins of the target size. Merge the newest bin only if it has at least N
    /// manifests
    #[arg(long, value_name = "N", default_value_t = MergeOptions::default().min_count)]
    min_count: usize,
    /// Merge only the manifests of this partition spec
    #[arg(long, value_name = "N")]
    spec_id: Option<i32>,
    /// The branch to commit to
    #[arg(long, value_name = "NAME", default_value = calve::MAIN_BRANCH)]
    branch: String,
    /// Copy KEY from the parent snapshot's summary into the new snapshot's summary. A * in KEY stands for any text
    #[arg(long, value_name = "KEY")]
    carry_summary_key: Vec<String>,
    /// Sort manifest entries by partition, so that queries can skip whole manifests
    #[arg(long)]
    cluster: bool,
    /// Continue even if the snapshot's summary counts more files than its manifests contain, which can mean
    /// that its manifest list is truncated
    #[arg(long)]
    ignore_summary_totals: bool,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    pub(super) table: TableArgs,
}

impl MergeManifests {
    pub(super) async fn run(&self, session: &Session) -> Result<Output, Failure> {
        let how = PlanOptions { will_apply: self.consent.yes, ..PlanOptions::default() };
        let planned = session.plan_merge(&self.table.target()?, &self.options(), &how).await?;
        Ok(planned.conclude(self.consent.yes).await?.into())
    }

    fn options(&self) -> MergeOptions {
        let mut options = MergeOptions::default();
        options.branch.clone_from(&self.branch);
        options.target_size = self.target_size;
        options.min_count = self.min_count;
        options.spec_id = self.spec_id;
        options.cluster = self.cluster;
        options.carry_summary_keys.clone_from(&self.carry_summary_key);
        options.ignore_summary_totals = self.ignore_summary_totals;
        options
    }
}
