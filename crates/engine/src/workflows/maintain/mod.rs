//! Maintaining many tables: look at all of them, find the overlaps, and only then change any.

mod first_look;
mod health;
mod overlapping;
mod report;
mod steps;

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use calve_core::fleet::{Budget, Policy, Rules, TablePattern, serving_order};
use calve_core::{Clock, ErrorKind, ListedTable, PortError, TableListing, TableMetadata};
use futures::future::{self, Either};
use futures::{StreamExt, stream};
pub use health::TableHealth;
pub use report::{MaintenanceReport, Step, StepObserver, TableReport};
use tracing::Instrument;

use self::first_look::Look;
use self::overlapping::SharedSurvey;
use crate::ownership::in_time;
use crate::runtime::{DEFAULT_CONCURRENCY, DEFAULT_MEMORY_LIMIT};
use crate::services::Services;
use crate::{Cancel, Error, Garbage, Notice, Observer, Outcome, Phase, SystemClock};

/// The tables of a catalog.
#[async_trait]
pub(crate) trait Tables: Sync {
    async fn list(&self, patterns: &[TablePattern]) -> Result<TableListing, Error>;

    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, Error>;

    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, Error>;

    /// Opens a table with its share of the run's budget, and returns the metadata that it read.
    async fn open(&self, name: &str, share: Share<'_>) -> Result<(Services, TableMetadata), Error>;
}

/// What a table takes over from the run.
pub(crate) struct Share<'a> {
    pub(crate) budget: Budget,
    pub(crate) rules: &'a Rules,
    pub(crate) cancel: Cancel,
    pub(crate) observer: Arc<dyn Observer>,
}

/// The options of [`maintain`](crate::maintain()).
#[derive(Clone)]
#[non_exhaustive]
pub struct MaintainOptions {
    /// A table that matches any of these is maintained.
    pub patterns: Vec<TablePattern>,
    /// Whether to make the changes. If false, the run is a preview.
    pub apply: bool,
    /// If not empty, calve takes only these steps, and only where the policy turns them on. If the steps
    /// include orphan removal but no expiry or merge, orphan removal waits for no trigger.
    pub only: Vec<Step>,
    /// The memory and the concurrent requests for all tables together.
    pub budget: Budget,
    /// Receives the run's progress, and every table's files and notices. The tables take turns in calling the
    /// observer.
    pub observer: Arc<dyn Observer>,
    /// Hears when each step of each table begins and ends.
    pub step_observer: Arc<dyn StepObserver>,
    /// Stops the run. The unfinished tables are [postponed](TableReport::is_postponed).
    pub cancel: Cancel,
    /// Stops the run after this long, in the same way as `cancel`.
    pub time_limit: Option<Duration>,
    /// Whether to look at each table again at the end, for its [health](TableReport::health). That reads the
    /// manifests of its current snapshot.
    pub measure_health: bool,
}

impl MaintainOptions {
    /// A preview of the tables that match.
    pub fn new(patterns: Vec<TablePattern>) -> Self {
        let budget = Budget::new(DEFAULT_CONCURRENCY, DEFAULT_MEMORY_LIMIT);
        Self {
            patterns,
            apply: false,
            only: Vec::new(),
            budget,
            observer: Arc::new(()),
            step_observer: Arc::new(()),
            cancel: Cancel::default(),
            time_limit: None,
            measure_health: false,
        }
    }
}

pub(crate) async fn run(
    warehouse: &dyn Tables,
    policy: &dyn Policy,
    options: &MaintainOptions,
) -> Result<MaintenanceReport, Error> {
    let run = Run { warehouse, policy, options, stop: Cancel::default() };
    let time_is_up = async {
        match options.time_limit {
            Some(Duration::ZERO) => {}
            Some(limit) => SystemClock.sleep(limit).await,
            None => future::pending().await,
        }
        Ok(())
    };
    match future::select(pin!(options.cancel.or(time_is_up)), Box::pin(maintain_all(&run))).await {
        Either::Left((_, rest)) => {
            run.stop.cancel();
            rest.await
        }
        Either::Right((result, _)) => result,
    }
}

async fn maintain_all(run: &Run<'_>) -> Result<MaintenanceReport, Error> {
    let Run { warehouse, policy, options, .. } = run;
    // The time limit spares the listing, so that the report can name what it has postponed.
    let listing = options.cancel.or(warehouse.list(&options.patterns)).await?;
    let names = Vec::from_iter(listing.tables.iter().map(|table| table.name.clone()));
    let (unmatched_patterns, matched): (Vec<_>, Vec<_>) =
        options.patterns.iter().cloned().partition(|pattern| !names.iter().any(|name| pattern.matches(name)));
    if matched.is_empty() {
        return Err(no_match(&unmatched_patterns, &listing).into());
    }
    let mut unmatched_sections = policy.unmatched_sections(&names);
    unmatched_sections.retain(|section| !is_out_of_sight(&section.pattern, &listing));
    if let Some(section) = unmatched_sections.iter().find(|section| options.apply && section.stops_run) {
        return Err(section.error().into());
    }

    let chosen =
        listing.tables.iter().filter(|table| matched.iter().any(|pattern| pattern.matches(&table.name)));
    let looks = run.look_at_all(chosen.cloned().collect()).await;
    // Any table of the catalog may keep files where one of these is about to delete.
    let survey = run.survey(listing, &looks).await;
    let mut report = MaintenanceReport { unmatched_patterns, unmatched_sections, ..Default::default() };
    report.unmatched_checkpoint_keys = first_look::unmatched_checkpoint_keys(&looks);
    let mut measured = HashSet::new();
    if let Some(survey) = survey {
        let groups = overlapping::groups(&survey.first, &looks);
        let need = |group: &Vec<usize>| group.iter().map(|at| looks[*at].overdue_ms()).max().unwrap_or(0);
        let order = serving_order(&Vec::from_iter(groups.iter().map(need)), SystemClock.random());
        report.unplaced =
            survey.first.failures().map(|(name, error)| (name.to_owned(), error.clone().into())).collect();
        report.tables =
            looks.into_iter().map(|look| overlapping::with_overlaps(&survey.first, look)).collect();
        let groups = order.into_iter().map(|at| groups[at].clone()).collect();
        for (at, table) in run.work(&report.tables, groups, &survey).await {
            measured.insert(table.name.clone());
            report.tables[at] = table;
        }
    } else {
        // Either no table has work, or the run has been stopped.
        let postponed = |look: Look| TableReport {
            is_postponed: look.report.is_postponed || look.has_work(),
            ..look.report
        };
        report.tables = looks.into_iter().map(postponed).collect();
    }
    run.skip_dropped(&mut report.tables).await;
    if options.measure_health {
        run.measure(report.tables.iter_mut().filter(|it| !measured.contains(&it.name)).collect()).await;
    }
    Ok(report)
}

/// Whether `pattern` lies in a namespace of which this user may see no table. One policy may serve many users.
fn is_out_of_sight(pattern: &TablePattern, listing: &TableListing) -> bool {
    let forbidden = listing.failures.iter().filter(|(_, error)| error.kind() == ErrorKind::Denied);
    forbidden.filter_map(|(all, _)| all.strip_suffix('*')).any(|namespace| {
        pattern.as_str().starts_with(namespace)
            && !listing.tables.iter().any(|it| it.name.starts_with(namespace))
    })
}

fn no_match(patterns: &[TablePattern], listing: &TableListing) -> PortError {
    if let Some((_, error)) = listing.failures.first().filter(|_| listing.tables.is_empty()) {
        return error.clone();
    }
    let patterns = Vec::from_iter(patterns.iter().map(TablePattern::as_str)).join(" ");
    let unlisted =
        listing.failures.first().map(|(name, error)| format!(", and {name} cannot be listed: {error}"));
    let message = format!(
        "matches none of the catalog's {} tables{}",
        listing.tables.len(),
        unlisted.unwrap_or_default()
    );
    PortError::new(ErrorKind::NotFound, patterns, message).with_hint(
        "A pattern matches the whole name, as 'db.*' does. Quote it, so that the shell leaves it alone.",
    )
}

struct Run<'a> {
    warehouse: &'a dyn Tables,
    policy: &'a dyn Policy,
    options: &'a MaintainOptions,
    /// Given by the caller's signal, or at the time limit.
    stop: Cancel,
}

impl Run<'_> {
    /// Tables that overlap take turns, since they may share one journal.
    async fn work(
        &self,
        reports: &[TableReport],
        groups: Vec<Vec<usize>>,
        survey: &SharedSurvey,
    ) -> Vec<(usize, TableReport)> {
        let observer = &self.options.observer;
        observer.start(Phase::MaintainTables, Some(groups.iter().map(|group| group.len() as u64).sum()));
        let (at_once, share) = self.options.budget.split(groups.len());
        let in_turn = |group: Vec<usize>| async move {
            let mut done = Vec::new();
            for at in group {
                let mut report = reports[at].clone();
                let span = span_of(&report.name);
                self.steps(&mut report, share, survey).instrument(span).await;
                // Now, since the run may be stopped before it comes to the others.
                if self.options.measure_health {
                    self.measure_one(&mut report, share).await;
                }
                observer.advance(1);
                done.push((at, report));
            }
            done
        };
        stream::iter(groups).map(in_turn).buffer_unordered(at_once).concat().await
    }

    /// A table that was dropped during the run needs nobody. One that has only lost a file is still listed.
    async fn skip_dropped(&self, reports: &mut [TableReport]) {
        let is_missing =
            |(_, error): &(Step, Error)| matches!(error, Error::Port(it) if it.kind() == ErrorKind::NotFound);
        let mut missing = reports.iter_mut().filter(|it| it.errors.iter().any(is_missing)).peekable();
        if missing.peek().is_some()
            && let Ok(listing) = self.options.cancel.or(self.warehouse.list(&self.options.patterns)).await
            && listing.failures.is_empty()
        {
            let listed = HashSet::<_>::from_iter(listing.tables.iter().map(|table| &table.name));
            for report in missing.filter(|it| !listed.contains(&it.name)) {
                (report.is_skipped, report.health) = (true, None);
                report.skipped_steps.append(&mut report.errors);
            }
        }
    }

    fn takes(&self, step: Step) -> bool {
        self.options.only.is_empty() || self.options.only.contains(&step)
    }

    /// The policy's rules for a table, without the steps that this run leaves out. A verification guards them all.
    fn rules(&self, table: &str) -> Rules {
        let mut rules = self.policy.rules(table);
        rules.compact &= self.takes(Step::Compact);
        rules.expire &= self.takes(Step::Expire);
        rules.merge &= self.takes(Step::Merge);
        rules.sweep &= self.takes(Step::Sweep);
        rules.merging.ignore_summary_totals |= rules.ignore_summary_totals;
        rules.compacting.ignore_summary_totals |= rules.ignore_summary_totals;
        rules.sweeping.ignore_summary_totals |= rules.ignore_summary_totals;
        // A compaction that is stopped loses what it has not committed.
        let interval = &mut rules.compacting.commit_interval;
        *interval = self.options.time_limit.map_or(*interval, |limit| (limit / 10).min(*interval));
        // Triggers count snapshots and manifests, which the nightly run has just brought down.
        if !self.takes(Step::Expire) && !self.takes(Step::Merge) {
            rules.triggers = Default::default();
        }
        rules
    }

    fn observer_of(&self, table: &str) -> Arc<dyn Observer> {
        self.options.observer.of_table(table).unwrap_or_else(|| self.options.observer.clone())
    }

    async fn open(&self, name: &str, budget: Budget) -> Result<(Services, TableMetadata), Error> {
        let (rules, observer) = (&self.policy.rules(name), Arc::new(WithoutProgress(self.observer_of(name))));
        let share = Share { budget, rules, cancel: self.stop.clone(), observer };
        let open = in_time(&SystemClock, &rules.ignored, name, self.warehouse.open(name, share));
        self.stop.or(async { open.await? }).await
    }
}

/// Names the table in what adapters log meanwhile, such as their waits.
fn span_of(table: &str) -> tracing::Span {
    tracing::warn_span!("maintain", table = %table)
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
        // The run's report has these.
        if !matches!(notice, Notice::Remembered(_) | Notice::UnmatchedCheckpointKey(_)) {
            self.0.notice(notice);
        }
    }
}
