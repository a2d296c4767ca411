use calve::{FileTotals, IntentState, ResumeOptions, Table};
use clap::Args;

use crate::args::{ConsentArgs, ListArgs, TableArgs};
use crate::failure::{Exit, Failure};
use crate::output::Output;
use crate::render::{cleanup, files, intents, words};
use crate::session::Session;

/// Finish the cleanups that an interrupted run or a grace period left
#[derive(Args)]
#[command(after_help = "Example:\n  calve resume db.orders --catalog prod --yes")]
pub(crate) struct Resume {
    /// Drop this intent instead, and leave its files as orphans
    #[arg(long, value_name = "ID")]
    abandon: Option<String>,
    /// Go on when a snapshot's summary counts more files than its manifests hold
    #[arg(long)]
    ignore_summary_totals: bool,
    /// Go on when it cannot be checked that a REST catalog dropped no ref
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
        let watcher = session.watcher(self.list.list.as_deref())?;
        let table = session.open_to_change(&self.table, &self.consent, &watcher).await?;
        let mut output = Output::default();
        output.line(format!("Table      {}", self.table.table));
        if let Some(id) = &self.abandon {
            self.abandon(&table, id, &mut output).await?;
            return Ok(output);
        }

        let mut options = ResumeOptions::default();
        options.ignore_summary_totals = self.ignore_summary_totals;
        options.skip_ref_check = self.skip_ref_check;
        let plan = table.resume(&options).await?;
        if self.consent.yes {
            let report = plan.apply().await?;
            watcher.finish_list(None);
            cleanup::report(&mut output, &report, false);
            let (finished, deleted) =
                (words::count(report.finished.len(), "cleanup"), report.deletions.deleted.total());
            output.gap();
            output.line(match report.has_acted() {
                true => format!("Finished {finished} and deleted {}.", words::files(deleted)),
                false => "No cleanup is due.".to_owned(),
            });
        } else {
            watcher.list_planned(plan.garbage())?;
            files::planned(&mut output, plan.garbage());
            intents::list(&mut output, plan.intents());
            let garbage = plan.garbage().totals().total();
            let due = plan.intents().iter().filter(|pending| pending.state == IntentState::Due).count();
            let action =
                format!("finish {} and delete {}", words::count(due, "cleanup"), words::files(garbage));
            files::preview_ending(
                &mut output,
                (due > 0 || garbage.count > 0).then_some(action),
                table.is_read_only(),
            );
        }
        Ok(output)
    }

    async fn abandon(&self, table: &Table, id: &str, output: &mut Output) -> Result<(), Failure> {
        let id = id.strip_suffix(".json").unwrap_or(id);
        let pending =
            table.intents().await?.into_iter().find(|pending| pending.id == id).ok_or_else(|| {
                Failure::new(Exit::Failed, format!("the table has no intent {id}"))
                    .with_hint("`calve resume TABLE` lists them.")
            })?;
        output.field("files", files::json(&FileTotals::default()));
        if self.consent.yes {
            table.abandon(id).await?;
            output.field("status", "done");
            output.field("abandoned", id);
            output.gap();
            output.line(format!("Dropped the intent {id}. Files that only it reached are now orphans."));
        } else {
            output.field("status", "preview");
            intents::list(output, &[pending]);
            files::preview_ending(
                output,
                Some("drop this intent, leaving its files as orphans".into()),
                table.is_read_only(),
            );
        }
        Ok(())
    }
}
