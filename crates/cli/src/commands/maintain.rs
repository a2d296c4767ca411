use std::path::PathBuf;
use std::time::Instant;

use calve::fleet::{Policy, Rules, TablePattern};
use calve::{Catalog, Clock, Cutoff, MaintainOptions, MaintenanceReport, PolicyFile, SystemClock, Warehouse};
use clap::Args;

use crate::args::{self, AccessArgs, ConsentArgs, LimitArgs, ListArgs};
use crate::failure::Failure;
use crate::output::Output;
use crate::render::{fleet, prometheus};
use crate::session::Session;

const EXAMPLES: &str = "\
Examples:
  calve maintain 'db.*' --catalog prod --older-than 7d
  calve maintain '*' --catalog prod --policy calve.toml --prometheus calve.prom --yes

A policy:
  [defaults]
  older-than = \"7d\"
  when-snapshots = 50

  [tables.\"events.*\"]
  older-than = \"1d\"
  sweep = true";

/// Expire, merge and, where the policy asks, sweep many tables
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Maintain {
    /// Globs over NAMESPACE.TABLE, in quotes
    #[arg(required = true, value_name = "PATTERN", value_parser = TablePattern::parse)]
    patterns: Vec<TablePattern>,
    /// A TOML file with defaults, overrides by pattern, and triggers
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The expiry's cutoff for every table, whatever the policy says
    #[arg(long, value_name = "WHEN", value_parser = args::when)]
    older_than: Option<Cutoff>,
    /// Snapshots that each branch keeps at any age, whatever the policy says
    #[arg(long, value_name = "N", value_parser = args::at_least_one)]
    retain_last: Option<u64>,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    list: ListArgs,
    /// Write the result to FILE in Prometheus's text format
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    prometheus: Option<PathBuf>,
}

impl Maintain {
    pub(super) async fn run(&self, session: &Session) -> Output {
        let started = Instant::now();
        let result = self.maintain(session).await;
        let output = match &result {
            Ok(report) => fleet::summary(report, self.consent.yes, &session.terminal),
            Err(failure) => Output::failed(failure.clone()),
        };
        // Also after a failure, which is what an alert most needs to hear.
        if let Some(path) = &self.prometheus {
            let run = prometheus::Run {
                tables: result.as_ref().map_or(&[], |report| &report.tables),
                is_applied: self.consent.yes,
                exit: output.exit(),
                ended_ms: SystemClock.now_ms(),
                duration: started.elapsed(),
            };
            if let Err(error) = calve::write_atomically(path, |out| run.write(out)) {
                session.terminal.warn(&error.to_string());
            }
        }
        output
    }

    async fn maintain(&self, session: &Session) -> Result<MaintenanceReport, Failure> {
        let policy = self.policy.as_deref().map(PolicyFile::read).transpose()?.unwrap_or_default();
        let open = self.access.options()?;
        let watcher = session.watcher(self.list.list.as_deref())?;
        let mut options = MaintainOptions::new(self.patterns.clone());
        options.apply = self.consent.yes;
        options.budget.concurrency = open.concurrency.unwrap_or(options.budget.concurrency);
        options.budget.memory_limit = open.memory_limit.unwrap_or(options.budget.memory_limit);
        options.observer = watcher.clone();
        options.cancel = session.cancel.clone();

        let catalog = session.cancel.or(Catalog::connect(&open)).await?;
        if policy.patterns().next().is_some() {
            policy.check_names(&session.cancel.or(catalog.table_names()).await?)?;
        }
        let report = calve::maintain(&catalog, &|table: &str| self.rules(&policy, table), &options).await?;
        watcher.finish_list(None);
        // A misspelt pattern would leave its table to the defaults, which may keep less.
        for pattern in
            policy.patterns().filter(|it| !report.tables.iter().any(|table| it.matches(&table.name)))
        {
            session
                .terminal
                .warn(&format!("the policy's {:?} matches no table of this run", pattern.as_str()));
        }
        Ok(report)
    }

    fn rules(&self, policy: &PolicyFile, table: &str) -> Rules {
        let (mut rules, limits) = (policy.rules(table), self.limits.limits());
        rules.retention.older_than = self.older_than.or(rules.retention.older_than);
        rules.retention.retain_last = self.retain_last.or(rules.retention.retain_last);
        rules.limits.max_files = limits.max_files.or(rules.limits.max_files);
        rules.limits.max_bytes = limits.max_bytes.or(rules.limits.max_bytes);
        rules.limits.max_percent = limits.max_percent.or(rules.limits.max_percent);
        rules
    }
}
