//! The scheduler.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use calve_core::{Clock, IntentState, OrphanOptions, Refusal};
use calve_engine::{Error, Status};
use calve_fake::{FakeTable, Step, Write};
use fastrand::Rng;
use futures::executor::block_on;

use super::collector::{Run, Terms};
use super::neighbour::Neighbour;
use super::promises::Promises;
use crate::cache::Memory;
use crate::support::*;

const TURNS: usize = 40;

/// What a seed allows. Each seed leaves some things out, which makes the others more likely to meet.
#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    pub(super) faults_in_100: u8,
    pub(super) grace: bool,
    pub(super) levels: bool,
    pub(super) sweeps: bool,
    pub(super) saved_plans: bool,
    crashes: bool,
    long_pauses: bool,
    is_traced: bool,
}

impl Settings {
    pub(super) fn trace(self, line: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{line}");
        }
    }
}

pub(super) struct World {
    fake: FakeTable,
    neighbour: Option<Neighbour>,
    /// Both collectors share it.
    cache: Option<Arc<Memory>>,
    rng: Rng,
    settings: Settings,
    runs: [Option<Run>; 2],
    /// The runs whose commits are still on their way to the catalog.
    delayed: Vec<Terms>,
    /// Files that a writer has written and not committed, with the time of writing.
    uncommitted: Vec<(String, i64)>,
    promises: Promises,
}

impl World {
    pub(super) fn new(seed: u64, is_traced: bool) -> Self {
        let (fake, mut rng) = (FakeTable::with_seed(seed), Rng::with_seed(!seed));
        if rng.u8(..4) == 0 {
            fake.commit_like_rest();
        }
        (0..rng.u8(3..8)).for_each(|_| Step::random(rng.u64(..)).apply(&fake));
        let levels = rng.u8(..5) == 0;
        let settings = Settings {
            faults_in_100: rng.choice([0, 2, 8]).unwrap(),
            grace: rng.u8(..3) == 0,
            levels,
            // A sweep rightly takes what a lower level left.
            sweeps: !levels && rng.bool(),
            saved_plans: rng.u8(..6) == 0,
            crashes: rng.bool(),
            long_pauses: rng.u8(..3) == 0,
            is_traced,
        };
        if settings.sweeps {
            fake.advance(4 * DAY);
        }
        Self {
            neighbour: (rng.u8(..4) == 0).then(|| Neighbour::new(&fake)),
            cache: (seed % 3 == 2).then(|| Memory::faulty(Rng::with_seed(seed))),
            fake,
            rng,
            settings,
            runs: [None, None],
            delayed: Vec::new(),
            uncommitted: Vec::new(),
            promises: Promises::default(),
        }
    }

    /// Panics at the first broken promise. Returns whether this seed was checked for leaks.
    pub(super) fn run(mut self) -> bool {
        self.check(&[]);
        for _ in 0..TURNS {
            if self.settings.is_traced {
                println!(
                    "at {}: {:?}, intents {:?}",
                    self.fake.now_ms(),
                    self.fake.snapshot_ids(),
                    self.fake.intent_ids()
                );
            }
            let slot = self.rng.usize(..2);
            match self.rng.u8(..20) {
                0..4 => Step::random(self.rng.u64(..)).apply(&self.fake),
                4 if self.settings.sweeps => self.write_slowly(),
                5 | 6 if self.settings.crashes => self.end(slot, false),
                7 => self.pass_time(),
                8 => self.land_delayed(),
                9 | 10 if self.neighbour.is_some() => {
                    self.neighbour
                        .iter()
                        .for_each(|it| it.change(&mut self.rng, self.settings.faults_in_100 > 0));
                }
                _ => (0..self.rng.usize(1..24)).for_each(|_| self.step(slot)),
            }
            self.check(&[]);
        }
        while let Some(slot) = self.runs.iter().position(Option::is_some) {
            self.step(slot);
        }
        self.land_delayed();
        self.finish_quietly()
    }

    fn step(&mut self, slot: usize) {
        let run = self.runs[slot].get_or_insert_with(|| {
            Run::start(
                &self.fake,
                self.neighbour.as_ref(),
                self.cache.clone(),
                self.settings,
                slot,
                &mut self.rng,
            )
        });
        let (terms, delayed_before) = (run.terms, self.fake.delayed_commits());
        let poll = run.step();
        if self.fake.delayed_commits() > delayed_before {
            self.delayed.extend(terms);
        }
        self.check(terms.as_slice());
        if let Poll::Ready(result) = poll {
            let is_expected = matches!(
                result,
                Ok(_) | Err(Error::Conflict { .. } | Error::Refused(Refusal::Referenced { .. }))
            ) || (self.neighbour.is_some()
                && matches!(result, Err(Error::Refused(Refusal::Overlap { .. }))));
            assert!(
                is_expected || self.settings.faults_in_100 > 0,
                "a run failed without a fault: {result:?}"
            );
            self.end(slot, result == Ok(Status::Done));
        }
    }

    fn end(&mut self, slot: usize, is_done: bool) {
        self.settings.trace(format_args!("  {slot}: ends"));
        let terms = self.runs[slot].take().and_then(|run| run.terms);
        self.promises.may_leak |= !is_done && terms.is_some_and(|terms| terms.has_stalled(&self.fake));
    }

    fn check(&mut self, authors: &[Terms]) {
        let live: Vec<_> = self.runs.iter().flatten().filter_map(|run| run.terms).collect();
        self.promises.check(&self.fake, authors, &live);
        let borrowed = self.neighbour.as_ref().map(Neighbour::snapshot_ids).unwrap_or_default();
        assert_eq!(self.fake.damage(&borrowed), None, "the neighbour lost a file");
    }

    fn land_delayed(&mut self) {
        self.fake.land_delayed();
        let authors = std::mem::take(&mut self.delayed);
        self.promises.may_leak |= authors.iter().any(|terms| terms.has_stalled(&self.fake));
        self.check(&authors);
    }

    fn pass_time(&mut self) {
        let longest = if self.settings.long_pauses { 4 } else { 2 };
        let pauses = [Duration::from_secs(40), 2 * HOUR, 25 * HOUR, 4 * DAY];
        self.fake.advance(pauses[self.rng.usize(..longest)]);
    }

    /// Writes a file now and commits it later, or never. A writer slower than the cutoff is in `unclosable.rs`.
    fn write_slowly(&mut self) {
        let now_ms = self.fake.now_ms();
        match self
            .uncommitted
            .pop_if(|(_, written_ms)| now_ms - *written_ms < 3 * 86_400_000 && self.rng.bool())
        {
            Some((name, _)) => _ = self.fake.write(Write::main().add(&name)),
            None => {
                let name = format!("slow{}", self.rng.u64(..));
                self.fake.put_file(&name, 1);
                self.uncommitted.push((name, now_ms));
            }
        }
    }

    fn finish_quietly(mut self) -> bool {
        let borrowed = self.neighbour.take().map(|neighbour| neighbour.ever_had()).unwrap_or_default();
        self.fake.advance(25 * HOUR);
        let pending = resume(&self.fake).pending;
        self.check(&[]);
        let holds: Vec<_> = pending.iter().filter(|it| it.state == IntentState::HoldsLostRefs).collect();
        assert!(pending.is_empty() || !holds.is_empty(), "intents are left: {pending:?}");
        if self.settings.levels {
            self.promises.check_levels(&self.fake);
        }

        let held = pending.iter().flat_map(|it| &it.intent.as_ref().unwrap().snapshots);
        let mut accounted = self.fake.reachable(
            self.fake.snapshot_ids().into_iter().chain(held.clone().map(|root| root.snapshot.id())),
        );
        accounted
            .extend(held.flat_map(|root| &root.statistics).map(|(_, file)| file.statistics_path.clone()));
        // A saved plan leaves the garbage that it does not show to a sweep.
        let promises_no_leak = !self.settings.levels && !self.settings.saved_plans && !self.promises.may_leak;
        if promises_no_leak {
            let uncommitted = self.uncommitted.iter().map(|(name, _)| self.fake.path(name));
            let litter: BTreeSet<_> = uncommitted
                .chain(self.fake.dropped_statistics())
                .chain(self.fake.reachable(borrowed))
                .collect();
            assert_eq!(&(&self.fake.files() - &accounted) - &litter, [].into(), "files leaked");
        }
        if self.settings.sweeps || !promises_no_leak {
            self.fake.advance(4 * DAY);
            _ = block_on(async { wire(&self.fake).orphans(&OrphanOptions::default()).await?.apply().await })
                .unwrap();
            self.check(&[]);
            assert_eq!(&self.fake.files() - &accounted, [].into(), "a sweep left orphans");
        }
        promises_no_leak
    }
}
