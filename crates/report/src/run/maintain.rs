//! The workflow over many tables.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use calve::fleet::{Policy, Rules, TablePattern, UnmatchedSection};
use calve::{
    Catalog, Clock, Cutoff, Error, Limits, MaintainOptions, MaintenanceReport, OpenOptions, PolicyFile, Step,
    SystemClock, TableReport,
};

use super::access::Access;
use super::messages::{Severity, Verbosity};
use super::session::Session;
use super::watcher::{MAX_UNCHECKED_TABLES, Watcher};
use crate::failure::Failure;
use crate::output::Output;
use crate::reports::maintain::Summary;
use crate::reports::{files, prometheus, steps};
use crate::syntax::{Phrase, Setting, phrase};
use crate::{codes, words};

/// The settings of a maintenance run.
pub struct Maintenance {
    /// The tables to maintain.
    pub patterns: Vec<TablePattern>,
    /// How to reach them. An error fails the run like any other, so that the metrics show it.
    pub access: Result<Access, Failure>,
    /// The policy file.
    pub policy: Option<PathBuf>,
    /// Replaces the policy's cutoff, unless a table's own section keeps more.
    pub older_than: Option<Cutoff>,
    /// Replaces the policy's number, unless a table's own section keeps more.
    pub retain_last: Option<u64>,
    /// Each limit that is set replaces the policy's.
    pub limits: Limits,
    /// The only steps to take. Empty means all.
    pub only: Vec<Step>,
    /// Whether to change the tables.
    pub apply: bool,
    /// The file for every garbage file and its outcome.
    pub list: Option<PathBuf>,
    /// The file for the result in Prometheus's text format.
    pub prometheus: Option<PathBuf>,
    /// The Pushgateway for the same metrics.
    pub pushgateway: Option<String>,
    /// When to stop, and to postpone the rest.
    pub time_limit: Option<Duration>,
}

impl Session {
    /// Maintains many tables, or previews that.
    pub async fn maintain(&self, settings: &Maintenance) -> Output {
        let (started, syntax) = (Instant::now(), self.syntax());
        let gateway = match settings.pushgateway.as_deref().map(calve::internal::Pushgateway::new).transpose()
        {
            Ok(gateway) => gateway,
            Err(error) => return Output::failed(error.into(), syntax),
        };
        let result = match self.maintain_tables(settings, started).await {
            Err(failure)
                if self.cancel.is_cancelled() && failure.code == codes::of_error(&Error::Interrupted) =>
            {
                Ok(Summary::new(&MaintenanceReport::default(), settings.apply, false, syntax))
            }
            result => result,
        };
        // Also after a failure, which is what an alert most needs to hear.
        let run = prometheus::Run {
            tables: result.as_ref().map_or(&[], |summary| &summary.tables),
            is_applied: settings.apply,
            exit: result.as_ref().map_or_else(|failure| failure.exit, Summary::exit),
            ended_ms: SystemClock.now_ms(),
            duration: started.elapsed(),
        };
        if let Some(path) = &settings.prometheus
            && let Err(error) = calve::internal::write_atomically(path, |out| run.write(out))
        {
            self.messages.warn(error.to_string());
        }
        let mut metrics = Vec::new();
        if let Some(gateway) = gateway.filter(|_| run.write(&mut metrics).is_ok())
            && let Err(error) = gateway.push(metrics).await
        {
            self.messages.warn(format!("cannot push the metrics: {error}"));
        }
        result.map_or_else(|failure| Output::failed(failure, syntax), |summary| summary.into_output(syntax))
    }

    /// Maintains the tables of an open catalog by any policy.
    pub async fn maintain_by(
        &self,
        catalog: &Catalog,
        policy: &dyn Policy,
        options: &MaintainOptions,
    ) -> Result<Output, Failure> {
        Ok(self
            .summary(&calve::maintain(catalog, policy, options).await?, options)
            .into_output(self.syntax()))
    }

    /// The options that leave the policy to decide, within the limits of `open`.
    pub fn maintain_options(
        &self,
        patterns: Vec<TablePattern>,
        open: &OpenOptions,
        watcher: Arc<Watcher>,
    ) -> MaintainOptions {
        let mut options = MaintainOptions::new(patterns);
        options.budget.concurrency = open.concurrency.unwrap_or(options.budget.concurrency);
        options.budget.memory_limit = open.memory_limit.unwrap_or(options.budget.memory_limit);
        options.step_observer = watcher.clone();
        (options.observer, options.cancel) = (watcher, self.cancel.clone());
        options
    }

    fn summary(&self, report: &MaintenanceReport, options: &MaintainOptions) -> Summary {
        let is_verbose = self.messages.verbosity == Verbosity::Verbose;
        let summary = Summary::new(report, options.apply, is_verbose, self.syntax());
        self.warn_of(report, &summary);
        let is_unserved =
            |table: &TableReport| !table.has_changed && (table.is_postponed || table.trigger.is_none());
        if options.apply
            && report.tables.iter().any(|it| it.is_postponed)
            && report.tables.iter().all(is_unserved)
        {
            self.messages.warn("the run was stopped before it had changed any table");
        }
        self.messages.frontend.tell(Severity::Info, None, &summary.counts());
        summary
    }

    async fn maintain_tables(&self, settings: &Maintenance, started: Instant) -> Result<Summary, Failure> {
        let policy = settings.policy.as_deref().map(PolicyFile::read).transpose()?.unwrap_or_default();
        let open = settings.access.as_ref().map_err(Failure::clone)?.open_options();
        let watcher = self.watcher(settings.list.as_deref())?;
        let mut options = self.maintain_options(settings.patterns.clone(), &open, watcher.clone());
        options.apply = settings.apply;
        options.only.clone_from(&settings.only);

        let catalog = self.cancel.or(Catalog::connect(&open)).await?;
        options.time_limit = settings.time_limit.map(|limit| limit.saturating_sub(started.elapsed()));
        options.measure_health = settings.prometheus.is_some() || settings.pushgateway.is_some();
        let overridden = Overridden { policy: &policy, settings, ignored: &open.ignored.names };
        let report = calve::maintain(&catalog, &overridden, &options).await?;
        watcher.finish_list(None);
        for step in &options.only {
            let is_on = |table: &TableReport| {
                let rules = policy.rules(&table.name);
                [(Step::Sweep, rules.sweep), (Step::Compact, rules.compact), (Step::Verify, rules.verify)]
                    .into_iter()
                    .all(|(optional, is_on)| optional != *step || is_on)
            };
            if !report.tables.iter().any(is_on) {
                let name = steps::name(*step);
                self.messages
                    .warn(format!("no table gets this step, because the policy sets {name} = true for none"));
            }
        }
        Ok(self.summary(&report, &options))
    }

    fn warn_of(&self, report: &MaintenanceReport, summary: &Summary) {
        let messages = &self.messages;
        for pattern in &report.unmatched_patterns {
            messages.warn(format!("{:?} matches no table", pattern.as_str()));
        }
        for key in &report.unmatched_checkpoint_keys {
            messages.warn(words::unmatched_checkpoint_key(key));
        }
        for (table, step) in report.tables.iter().filter_map(|it| Some((&it.name, it.too_long_step?))) {
            let name = steps::name(step);
            let problem = format!("the step {name} took most of the time limit and got nowhere. Raise ");
            let remedy = ", or give this table a run of its own.";
            messages.warn_about(Some(table), phrase![problem, Setting::Name("time_limit"), remedy]);
        }
        for section in &report.unmatched_sections {
            let effect = match section.stops_run {
                true => phrase![". It protects files, so it stops a run with ", Setting::Apply],
                false => Phrase::default(),
            };
            messages.warn(phrase![section.error().to_string(), effect]);
        }
        for (name, error) in report.unplaced.iter().take(MAX_UNCHECKED_TABLES) {
            messages.warn(format!("cannot check {name} for files that it shares with other tables: {error}"));
        }
        if report.unplaced.len() > MAX_UNCHECKED_TABLES {
            let further = words::count(report.unplaced.len() - MAX_UNCHECKED_TABLES, "further table");
            messages.warn(format!("nor can {further} be checked"));
        }
        for table in summary.tables.iter().filter(|table| table.remembered.count > 0) {
            messages.warn_about(Some(&table.table), files::remembered_warning(table.remembered));
        }
        // Under cron, these are all that anyone sees.
        for table in summary.tables.iter().filter(|_| messages.verbosity == Verbosity::Quiet) {
            table
                .errors
                .iter()
                .for_each(|error| messages.warn_about(Some(&table.table), error.message.clone()));
        }
    }
}

/// A policy file with the settings that replace parts of it.
struct Overridden<'a> {
    policy: &'a PolicyFile,
    settings: &'a Maintenance,
    ignored: &'a [TablePattern],
}

impl Policy for Overridden<'_> {
    fn rules(&self, table: &str) -> Rules {
        let (mut rules, limits) = (self.policy.rules(table), self.settings.limits);
        let retention = &mut rules.retention;
        // A flag is for all tables, so it never shortens what a table's own section keeps.
        let now_ms = SystemClock.now_ms();
        let own_cutoff = retention.older_than.filter(|_| !retention.older_than_is_default);
        let own_count = retention.retain_last.filter(|_| !retention.retain_last_is_default);
        if let Some(cutoff) = self.settings.older_than
            && own_cutoff.is_none_or(|own| cutoff.at(now_ms) < own.at(now_ms))
        {
            (retention.older_than, retention.older_than_is_default) = (Some(cutoff), true);
        }
        if let Some(count) = self.settings.retain_last
            && own_count.is_none_or(|own| count > own)
        {
            (retention.retain_last, retention.retain_last_is_default) = (Some(count), true);
        }
        rules.limits.max_files = limits.max_files.or(rules.limits.max_files);
        rules.limits.max_bytes = limits.max_bytes.or(rules.limits.max_bytes);
        rules.limits.max_percent = limits.max_percent.or(rules.limits.max_percent);
        rules.ignored.names.extend_from_slice(self.ignored);
        rules
    }

    fn unmatched_sections(&self, tables: &[String]) -> Vec<UnmatchedSection> {
        self.policy.unmatched_sections(tables)
    }
}
