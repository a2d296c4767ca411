use std::sync::{Arc, Mutex, PoisonError};

use calve::merge::MergeOptions;
use calve::sql::{Procedure, Statement};
use calve::{
    ExpireOptions, FileKind, FileRef, FileTotals, Notice, Observer, OrphanOptions, Outcome, Phase, Table,
};
use clap::Args;
use serde_json::Value;

use crate::args::{AccessArgs, ConsentArgs, LimitArgs, ListArgs};
use crate::failure::{Exit, Failure};
use crate::output::Output;
use crate::planned::{Plan, Planned};
use crate::render::rows;
use crate::session::Session;
use crate::watcher::Watcher;

const EXAMPLES: &str = "\
Examples:
  calve sql \"CALL prod.system.expire_snapshots(table => 'db.sales', retain_last => 20)\"
  calve sql \"CALL prod.system.remove_orphan_files('db.sales', now() - INTERVAL 7 DAYS)\" --yes
  calve sql \"CALL prod.system.rewrite_manifests('db.sales')\" --yes
  calve sql \"VACUUM TABLE prod.db.sales EXPIRE SNAPSHOTS older_than '2024-06-01' retain_last 20\"";

/// Run a maintenance statement of Spark or Dremio
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Sql {
    /// CALL CATALOG.system.PROCEDURE(…) or VACUUM TABLE …. --catalog replaces its catalog
    statement: String,
    /// Let remove_orphan_files take a cutoff within the last 24 hours
    #[arg(long)]
    allow_recent: bool,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    list: ListArgs,
}

impl Sql {
    pub(super) async fn run(&self, session: &Session) -> Result<Output, Failure> {
        let statement = Statement::parse(&self.statement)?;
        for argument in &statement.tuning {
            session.terminal.warn(&format!("{argument} only tunes Spark; the result is the same either way"));
        }
        let watcher = session.watcher(self.list.list.as_deref())?;
        let (name, table, metadata) = session.cancel.or(statement.load(&self.access.options()?)).await?;
        let current_spec_id = calve::sql::current_spec_id(&metadata)?;
        let most_rows = statement.most_rows.unwrap_or(usize::MAX);
        let deleted =
            Arc::new(Deleted { watcher, totals: Mutex::default(), orphans: Mutex::default(), most_rows });
        let table =
            table.starting_from(metadata).with_observer(deleted.clone()).with_cancel(session.cancel.clone());
        let yes = self.consent.yes && !statement.dry_run;
        let mut run = Run { name: name.to_string(), table, deleted, yes, output: Output::default() };

        let result = match statement.procedure {
            Procedure::ExpireSnapshots(mut options) => {
                options.limits = self.limits.limits();
                run.expire(&options, session).await
            }
            Procedure::RemoveOrphanFiles(mut options) => {
                (options.limits, options.allow_recent) = (self.limits.limits(), self.allow_recent);
                run.sweep(&options, most_rows).await
            }
            Procedure::RewriteManifests(mut options) => {
                options.spec_id = options.spec_id.or(Some(current_spec_id));
                run.merge(&options).await
            }
            _ => Err(Failure::new(Exit::Usage, "this command cannot run that procedure")),
        };
        let mut output = result.map_or_else(Output::failed, |()| run.output);
        if let Some(last) = output.lines.last_mut().filter(|_| statement.dry_run) {
            *last = "Nothing changed. To delete, leave dry_run out and add --yes.".into();
        }
        output.field("table", run.name);
        Ok(output)
    }
}

struct Run {
    name: String,
    table: Table,
    deleted: Arc<Deleted>,
    yes: bool,
    output: Output,
}

impl Run {
    async fn conclude(&mut self, plan: Plan) -> Result<(), Failure> {
        let planned = Planned::new(&self.name, self.table.clone(), self.deleted.watcher.clone(), plan);
        self.output = planned.conclude(self.yes).await?;
        Ok(())
    }

    async fn expire(&mut self, options: &ExpireOptions, session: &Session) -> Result<(), Failure> {
        let plan = super::expire::plan(session, &self.table, options).await?;
        let planned = *plan.garbage().totals();
        self.conclude(Plan::Expiry(plan)).await?;
        let files = if self.yes { self.deleted.totals() } else { planned };
        rows::record(&mut self.output, &calve::sql::expiry_columns(&files));
        Ok(())
    }

    async fn sweep(&mut self, options: &OrphanOptions, most_rows: usize) -> Result<(), Failure> {
        let plan = self.table.orphans(options).await?;
        let planned = plan.garbage().files().take(if self.yes { 0 } else { most_rows });
        let mut paths = planned.map(|file| file.map(|file| file.path)).collect::<Result<Vec<_>, _>>()?;
        self.conclude(Plan::Sweep(plan)).await?;
        paths.append(&mut self.deleted.orphans.lock().unwrap_or_else(PoisonError::into_inner));
        paths.sort_unstable();
        rows::column(&mut self.output, "orphan_file_location", paths);
        Ok(())
    }

    async fn merge(&mut self, options: &MergeOptions) -> Result<(), Failure> {
        let plan = self.table.merge_manifests(options).await?;
        self.conclude(Plan::Merge(plan, options.branch.clone())).await?;
        self.output.field("spec_id", options.spec_id);
        let count = |field| self.output.fields.get(field).and_then(Value::as_u64).unwrap_or_default();
        let columns = [
            ("rewritten_manifests_count", count("manifests_replaced")),
            ("added_manifests_count", count("manifests_created")),
        ];
        rows::record(&mut self.output, &columns);
        Ok(())
    }
}

/// Collects confirmed deletes for the result set.
struct Deleted {
    watcher: Arc<Watcher>,
    totals: Mutex<FileTotals>,
    orphans: Mutex<Vec<String>>,
    most_rows: usize,
}

impl Deleted {
    fn totals(&self) -> FileTotals {
        *self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Deleted {
    fn start(&self, phase: Phase, steps: Option<u64>) {
        self.watcher.start(phase, steps);
    }

    fn advance(&self, steps: u64) {
        self.watcher.advance(steps);
    }

    fn file(&self, file: FileRef<'_>, outcome: Outcome<'_>) {
        self.watcher.file(file, outcome);
        if outcome != Outcome::Deleted {
            return;
        }
        self.totals.lock().unwrap_or_else(PoisonError::into_inner).add(file.kind, file.bytes);
        let mut orphans = self.orphans.lock().unwrap_or_else(PoisonError::into_inner);
        if file.kind == FileKind::Orphan && orphans.len() < self.most_rows {
            orphans.push(file.path.to_owned());
        }
    }

    fn notice(&self, notice: Notice) {
        self.watcher.notice(notice);
    }
}
