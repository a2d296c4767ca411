//! Maintaining many tables: look at all of them, find the overlaps, and only then change any.

mod report;
mod steps;
mod survey;

use std::sync::Arc;

use async_trait::async_trait;
use calve_core::fleet::{Budget, Footprint, Overlaps, Policy, TablePattern};
use calve_core::{ErrorKind, PortError, Refusal, TableMetadata};
use futures::{StreamExt, stream};
pub use report::{MaintenanceReport, Step, TableReport};

use self::survey::Surveyed;
use crate::{Cancel, Error, Garbage, Notice, Observer, Outcome, Phase, Table};

/// A catalog, as [`maintain`] needs it.
#[async_trait]
pub trait Warehouse: Sync {
    /// The names of all of its tables.
    async fn table_names(&self) -> Result<Vec<String>, Error>;

    /// Opens the table with one of those names, and returns the metadata that it read. Adapters that make
    /// requests in parallel by themselves must keep to `share`.
    async fn open_table(&self, name: &str, share: Budget) -> Result<(Table, TableMetadata), Error>;
}

/// The options of [`maintain`].
#[derive(Clone)]
#[non_exhaustive]
pub struct MaintainOptions {
    /// A table that matches any of these is maintained.
    pub patterns: Vec<TablePattern>,
    /// Without it, every step is only planned.
    pub apply: bool,
    /// For all tables together.
    pub budget: Budget,
    /// Hears of progress by tables, and of every table's files and notices. Tables take turns in calling it.
    pub observer: Arc<dyn Observer>,
    /// Stops the run. Tables that it had not finished report [`Error::Interrupted`].
    pub cancel: Cancel,
}

impl MaintainOptions {
    /// A preview of the tables that match.
    pub fn new(patterns: Vec<TablePattern>) -> Self {
        let budget = Budget::new(Table::DEFAULT_CONCURRENCY, Table::DEFAULT_MEMORY_LIMIT);
        Self { patterns, apply: false, budget, observer: Arc::new(()), cancel: Cancel::default() }
    }
}

/// Expires, merges and sweeps the matching tables, as `policy` says for each.
///
/// `Err` means that no table was touched. A table's own failure is in its report, and stops no other.
#[doc = example!(
    "struct OneTable(Table);",
    "",
    "#[async_trait]",
    "impl Warehouse for OneTable {",
    "    async fn table_names(&self) -> Result<Vec<String>, Error> {",
    r#"        Ok(vec!["db.orders".into()])"#,
    "    }",
    "    async fn open_table(&self, _: &str, _: fleet::Budget) -> Result<(Table, TableMetadata), Error> {",
    "        Ok((self.0.clone(), self.0.metadata().await?))",
    "    }",
    "}",
    "",
    r#"let options = MaintainOptions::new(vec![fleet::TablePattern::parse("db.*")?]);"#,
    "let report = maintain(&OneTable(table), &|_: &str| fleet::Rules::default(), &options).await?;",
    "assert_eq!(report.tables[0].snapshots_expired, 1);",
)]
pub async fn maintain(
    warehouse: &dyn Warehouse,
    policy: &dyn Policy,
    options: &MaintainOptions,
) -> Result<MaintenanceReport, Error> {
    let run = Run { warehouse, policy, options };
    let names = options.cancel.or(warehouse.table_names()).await?;
    let (unmatched, matched): (Vec<_>, Vec<_>) =
        options.patterns.iter().cloned().partition(|pattern| !names.iter().any(|name| pattern.matches(name)));
    if matched.is_empty() {
        let patterns = Vec::from_iter(unmatched.iter().map(TablePattern::as_str)).join(" ");
        let message = format!("matches none of the catalog's {} tables", names.len());
        return Err(PortError::new(ErrorKind::NotFound, patterns, message)
            .with_hint("A pattern matches the whole name, as 'db.*' does. Quote it, so that the shell leaves it alone.")
            .into());
    }
    let (chosen, others): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|name| matched.iter().any(|pattern| pattern.matches(name)));

    let count = chosen.len();
    let mut tables = run.survey(chosen, true).await;
    let due = Vec::from_iter((0..count).filter(|&at| tables[at].has_work()));
    // Any table of the catalog may keep files where one of these is about to delete.
    if !due.is_empty() {
        tables.extend(run.survey(others, false).await);
    }
    let footprints: Vec<Option<&Footprint>> = tables.iter().map(|it| it.footprint.as_ref().ok()).collect();
    let overlaps = Overlaps::new(&footprints);
    let names = Vec::from_iter(tables.iter().map(|it| it.report.name.clone()));
    let unplaced = |it: &Surveyed| Some((it.report.name.clone(), it.footprint.clone().err()?));
    let unplaced: Vec<_> = tables.iter().filter(|_| !due.is_empty()).filter_map(unplaced).collect();
    // A table that is protected every other night must not lose its files to one bad answer.
    let is_passing = |error: &Error| matches!(error, Error::Port(error) if error.is_retryable());
    let doubt = unplaced.iter().find(|(_, error)| is_passing(error));
    let doubt = doubt.map(|(table, _)| Refusal::OverlapUnknown { table: table.clone() });

    let mut reports = Vec::from_iter(tables.into_iter().take(count).map(|it| it.report));
    for (at, report) in reports.iter_mut().enumerate() {
        report.overlaps = overlaps.of(at).map(|other| names[other].clone()).collect();
    }
    for (at, report) in run.work(&reports, overlaps.groups(&due), doubt.as_ref()).await {
        reports[at] = report;
    }
    Ok(MaintenanceReport { tables: reports, unmatched_patterns: unmatched, unplaced })
}

struct Run<'a> {
    warehouse: &'a dyn Warehouse,
    policy: &'a dyn Policy,
    options: &'a MaintainOptions,
}

impl Run<'_> {
    /// Tables that overlap take turns, since they may share one journal.
    async fn work(
        &self,
        reports: &[TableReport],
        groups: Vec<Vec<usize>>,
        doubt: Option<&Refusal>,
    ) -> Vec<(usize, TableReport)> {
        let observer = &self.options.observer;
        observer.start(Phase::MaintainTables, Some(groups.iter().map(|group| group.len() as u64).sum()));
        let (at_once, share) = self.options.budget.split(groups.len());
        let in_turn = |group: Vec<usize>| async move {
            let mut done = Vec::new();
            for at in group {
                let mut report = reports[at].clone();
                self.steps(&mut report, share, doubt).await;
                observer.advance(1);
                done.push((at, report));
            }
            done
        };
        stream::iter(groups).map(in_turn).buffer_unordered(at_once).concat().await
    }

    async fn open(&self, name: &str, share: Budget) -> Result<(Table, TableMetadata), Error> {
        let (table, metadata) = self.options.cancel.or(self.warehouse.open_table(name, share)).await?;
        let table = table
            .with_concurrency(share.concurrency)
            .with_memory_limit(share.memory_limit)
            .with_cancel(self.options.cancel.clone())
            .with_observer(Arc::new(WithoutProgress(self.options.observer.clone())));
        Ok((table, metadata))
    }
}

/// The phases of tables that run at once make no sense together.
struct WithoutProgress(Arc<dyn Observer>);

impl Observer for WithoutProgress {
    fn file(&self, file: calve_core::FileRef<'_>, outcome: Outcome<'_>) {
        self.0.file(file, outcome);
    }

    fn planned(&self, garbage: &Garbage) {
        self.0.planned(garbage);
    }

    fn notice(&self, notice: Notice) {
        self.0.notice(notice);
    }
}
