//! One run of one collector, with its own faults.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use calve_core::fleet::{Rules, TablePattern};
use calve_core::{Bounds, CleanupLevel, Clock, ErrorKind, OrphanOptions};
use calve_engine::{Error, ExpireOptions, MaintainOptions, Status, Table, maintain};
use calve_fake::{Call, FakeTable, Fault};
use fastrand::Rng;

use super::neighbour::Neighbour;
use super::world::Settings;
use crate::cache::Memory;
use crate::maintain::Fakes;
use crate::support::*;

/// What a run was asked to do with the snapshots that it removes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Terms {
    pub(super) started_ms: i64,
    pub(super) level: CleanupLevel,
    pub(super) grace: Duration,
}

pub(super) struct Run {
    /// `None` unless it is an expiry.
    pub(super) terms: Option<Terms>,
    future: Outcome,
}

type Outcome = Pin<Box<dyn Future<Output = Result<Status, Error>>>>;

impl Run {
    pub(super) fn start(
        fake: &FakeTable,
        neighbour: Option<&Neighbour>,
        cache: Option<Arc<Memory>>,
        settings: Settings,
        slot: usize,
        rng: &mut Rng,
    ) -> Self {
        let faults = Mutex::new(rng.fork());
        let faulty = fake.with_faults(move |call| {
            let fault = fault(call, settings.faults_in_100, &mut faults.lock().unwrap());
            settings.trace(format_args!("  {slot}: {call:?} {fault:?}"));
            fault
        });
        let table = wire(&faulty).with_concurrency(rng.usize(1..4));
        let table = cache.into_iter().fold(table, |table, cache| table.with_cache(cache));
        let neighbour = neighbour.map(|neighbour| Arc::new(neighbour.through(&faulty)));
        let table = neighbour.iter().fold(table, |table, neighbour| table.with_siblings(neighbour.clone()));
        match rng.u8(..10) {
            0 | 1 => Self { terms: None, future: Box::pin(async { Ok(run_resume(table).await?.status()) }) },
            2 if settings.sweeps => {
                let sweep = async move {
                    Ok(table.orphans(&OrphanOptions::default()).await?.apply().await?.status())
                };
                Self { terms: None, future: Box::pin(sweep) }
            }
            _ => {
                let mut options =
                    if rng.bool() { everything() } else { only(rng.choice(fake.snapshot_ids()).as_slice()) };
                options.retention.retain_last = Some(rng.u64(1..4));
                if settings.grace && rng.bool() {
                    options.grace = HOUR;
                }
                if settings.levels {
                    options.cleanup = rng
                        .choice([
                            CleanupLevel::None,
                            CleanupLevel::Metadata,
                            CleanupLevel::All,
                            CleanupLevel::All,
                        ])
                        .unwrap();
                }
                settings.trace(format_args!("  {slot}: expires with {options:?}"));
                let terms = Terms { started_ms: fake.now_ms(), level: options.cleanup, grace: options.grace };
                let future: Outcome = match rng.u8(..4) {
                    0 => Box::pin(by_maintain(table, neighbour, options)),
                    1 | 2 if settings.saved_plans => Box::pin(by_saved_plan(table, options)),
                    _ => Box::pin(async { Ok(run_expiry(table, options).await?.status()) }),
                };
                Self { terms: Some(terms), future }
            }
        }
    }

    /// Runs up to the next port call, or just past one.
    pub(super) fn step(&mut self) -> Poll<Result<Status, Error>> {
        self.future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }
}

/// Plans twice, and holds the second plan to what the first showed.
async fn by_saved_plan(table: Table, options: ExpireOptions) -> Result<Status, Error> {
    let saved = table.expire(&options).await?;
    let mut bounds = Bounds::new(saved.metadata().uuid(), saved.metadata().location());
    bounds.snapshot_ids = saved.removal().snapshot_ids.iter().copied().collect();
    bounds.refs.clone_from(&saved.selection().removed_refs);
    saved.garbage().files().for_each(|file| bounds.files.insert(&file.unwrap().path));
    let report = run_expiry(table.within(bounds.clone()), options).await?;
    assert!(report.removal.snapshot_ids.iter().all(|id| bounds.snapshot_ids.contains(id)));
    assert!(report.cleanup.deletions.deleted.total().count <= bounds.files.count() as u64);
    Ok(report.status())
}

async fn by_maintain(
    table: Table,
    neighbour: Option<Arc<Neighbour>>,
    expiry: ExpireOptions,
) -> Result<Status, Error> {
    let mut rules = Rules::default();
    (rules.merge, rules.retention, rules.cleanup, rules.grace) =
        (false, expiry.retention, expiry.cleanup, expiry.grace);
    let mut options = MaintainOptions::new(vec![TablePattern::parse("db.t").unwrap()]);
    options.apply = true;
    let others = neighbour.map(|neighbour| (Neighbour::NAME, neighbour.table()));
    let warehouse = Fakes([("db.t", table)].into_iter().chain(others).collect());
    let mut report = maintain(&warehouse, &|_: &str| rules.clone(), &options).await?.tables.remove(0);
    let is_done = report.pending.is_empty() && report.deletions.failed.count == 0;
    report
        .errors
        .pop()
        .map_or(Ok(if is_done { Status::Done } else { Status::Incomplete }), |(_, error)| Err(error))
}

fn fault(call: &Call, in_100: u8, rng: &mut Rng) -> Option<Fault> {
    let failures = [Fault::Fail(ErrorKind::Transient), Fault::Fail(ErrorKind::Denied), Fault::LoseReply];
    match call {
        // There are few commits, and much can go wrong with them.
        Call::Commit if rng.u8(..100) < in_100 * 6 => {
            rng.choice([failures[1], Fault::LoseReply, Fault::Repeat, Fault::Delay])
        }
        Call::Commit => None,
        Call::Delete(_) if rng.u8(..100) < in_100 * 2 => rng.choice(failures),
        _ if rng.u8(..100) < in_100 => rng.choice(failures),
        _ => None,
    }
}
