use calve::ResumeOptions;
use calve_report::internal::{PlanOptions, Session};
use calve_report::{Failure, Output};
use clap::Args;

use crate::args::{ConsentArgs, ListArgs, TableArgs};

/// Finish deleting the files of snapshots that have already expired
///
/// A cleanup stays pending after an interrupted run, and during a grace period. calve records each pending
/// cleanup in a small file, called an intent.
///
/// Without --yes, this command only prints a preview, which shows the pending cleanups.
#[derive(Args)]
#[command(after_help = "Example:\n  calve resume db.orders --catalog prod --yes")]
pub(crate) struct Resume {
    /// Give up the pending cleanup with this intent id. Its files stay, and become orphans
    #[arg(long, value_name = "ID")]
    abandon: Option<String>,
    /// Forget the unreferenced files that earlier cleanups kept because they lie outside the table's
    /// locations. The files are not deleted
    #[arg(long, conflicts_with = "abandon")]
    forget_kept: bool,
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
    pub(super) table: TableArgs,
    #[command(flatten)]
    list: ListArgs,
}

impl Resume {
    pub(super) async fn run(&self, session: &Session) -> Result<Output, Failure> {
        let mut options = ResumeOptions::default();
        options.ignore_summary_totals = self.ignore_summary_totals;
        options.skip_ref_check = self.skip_ref_check;
        options.forget_kept = self.forget_kept;
        let how = PlanOptions { will_apply: self.consent.yes, list: self.list.list.clone(), save_plan: None };
        let planned =
            session.plan_resume(&self.table.target()?, &options, self.abandon.as_deref(), &how).await?;
        Ok(planned.conclude(self.consent.yes).await?.into())
    }
}
