//! One run of one collector, with its own faults.

use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use calve_core::{CleanupLevel, Clock, ErrorKind, OrphanOptions};
use calve_engine::{Error, Status};
use calve_fake::{Call, FakeTable, Fault};
use fastrand::Rng;

use super::world::Settings;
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
    future: Pin<Box<dyn Future<Output = Result<Status, Error>>>>,
}

impl Run {
    pub(super) fn start(fake: &FakeTable, settings: Settings, slot: usize, rng: &mut Rng) -> Self {
        let faults = Mutex::new(rng.fork());
        let faulty = fake.with_faults(move |call| {
            let fault = fault(call, settings.faults_in_100, &mut faults.lock().unwrap());
            settings.trace(format_args!("  {slot}: {call:?} {fault:?}"));
            fault
        });
        let table = wire(&faulty).with_concurrency(rng.usize(1..4));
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
                Self {
                    terms: Some(terms),
                    future: Box::pin(async { Ok(run_expiry(table, options).await?.status()) }),
                }
            }
        }
    }

    /// Runs up to the next port call, or just past one.
    pub(super) fn step(&mut self) -> Poll<Result<Status, Error>> {
        self.future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }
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
