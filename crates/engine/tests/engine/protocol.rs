//! One scripted test for each race, crash and fault of the expiry protocol.

use std::sync::Arc;
use std::time::Duration;

use calve_core::{
    ErrorKind, IntentProblem, IntentState, Journal, KeptReason, MetadataSource, PortError, Refusal,
    TableMetadata,
};
use calve_engine::{Cancel, Error, Status};
use calve_fake::{Call, FakeTable, Fault, Write};
use calve_recorder::RecordingDeleter;
use futures::executor::block_on;

use crate::support::*;

fn is_commit(call: &Call) -> bool {
    *call == Call::Commit
}

#[test]
fn h24_a_crash_at_any_point_is_finished_by_the_same_command() {
    for polls in 0.. {
        let (fake, first, second) = overwritten();
        fake.add_statistics(first, "stats", false);
        let mut countdown = 0..polls;
        let has_crashed = crash_when(run_expiry(wire(&fake), everything()), || countdown.next().is_none());
        assert_eq!(fake.damage(&[]), None);

        assert_eq!(expire(&fake, &everything()).unwrap().status(), Status::Done);

        assert_eq!(fake.snapshot_ids(), [second]);
        assert_clean(&fake);
        if !has_crashed {
            return assert!(polls > 15, "the run has only {polls} points to crash at");
        }
    }
}

#[test]
fn h18_a_tag_that_lands_before_the_commit_saves_its_snapshot_without_a_rescan() {
    let fake = FakeTable::new();
    let saved = fake.write(Write::main().add("shared").add("only-saved"));
    let lost = fake.write(Write::main().remove("only-saved").add("only-lost"));
    fake.write(Write::main().remove("shared").remove("only-lost"));

    let report = expire(&before_commit(&fake, move |fake| fake.tag("keep", saved)), &everything()).unwrap();

    assert_eq!(report.removal.snapshot_ids, [lost]);
    assert_eq!(report.cleanup.deletions.kept[0].0, KeptReason::Revived);
    assert_clean(&fake);
}

#[test]
fn h18_a_ref_that_a_rest_server_drops_keeps_its_files_until_it_is_abandoned() {
    for author_dies in [false, true] {
        let (fake, first, _) = overwritten();
        fake.write(Write::main().remove("new"));
        fake.commit_like_rest();
        let racing = before_commit(&fake, move |fake| fake.tag("audit", first));
        if author_dies {
            assert!(crash_when(run_expiry(wire(&racing), everything()), || fake.snapshot_ids().len() == 1));
            (0..5).for_each(|n| _ = fake.write(Write::main().add(&format!("later{n}"))));
        } else {
            assert_eq!(expire(&racing, &everything()).unwrap().status(), Status::Incomplete);
        }
        fake.advance(30 * DAY);

        let pending = resume(&fake).pending;

        assert_eq!((fake.damage(&[first]), fake.exists("new")), (None, false));
        assert_eq!(Vec::from_iter(pending.iter().map(|it| it.state)), [IntentState::HoldsLostRefs]);
        assert_eq!(pending[0].intent.as_ref().unwrap().lost_refs[0].name, "audit");
        block_on(wire(&fake).abandon(&pending[0].id)).unwrap();
        assert!(resume(&fake).pending.is_empty() && fake.exists("old"));
    }
}

#[test]
fn h18_a_dropped_ref_is_found_through_the_logs_of_earlier_metadata_files() {
    for later_commits in [2, 3, 4, 20] {
        let (fake, first, _) = overwritten();
        fake.commit_like_rest();
        fake.set_property("write.metadata.previous-versions-max", "3");
        let racing = before_commit(&fake, move |fake| fake.tag("audit", first));
        assert!(crash_when(run_expiry(wire(&racing), everything()), || fake.snapshot_ids().len() == 1));
        for _ in 0..later_commits {
            fake.advance(HOUR);
            fake.write(Write::main());
        }

        let pending = resume(&fake).pending;

        assert_eq!(pending[0].intent.as_ref().unwrap().lost_refs[0].name, "audit");
        assert_eq!(fake.damage(&[first]), None);
    }
}

#[test]
fn h18_when_no_metadata_file_shows_the_commit_nothing_goes_without_the_override() {
    for first_run in ["crashes", "defers", "is stopped"] {
        let (fake, first, _) = overwritten();
        fake.commit_like_rest();
        fake.set_property("write.metadata.previous-versions-max", "1");
        let (replaced, was_checked) = (fake.metadata().file().to_owned(), first_run != "crashes");
        match first_run {
            "crashes" => {
                assert!(crash_when(run_expiry(wire(&fake), everything()), || fake.snapshot_ids().len() == 1))
            }
            "defers" => _ = expire(&fake, &with_grace()).unwrap(),
            _ => {
                let cancel = Cancel::default();
                let signal = cancel.clone();
                let stopping = fake.with_faults(move |call| {
                    matches!(call, Call::Commit).then(|| signal.cancel());
                    None
                });
                let report = block_on(run_expiry(wire(&stopping).with_cancel(cancel), everything())).unwrap();
                assert_eq!(report.cleanup.error, Some(Error::Interrupted));
                assert!(fake.exists("old"));
            }
        }
        fake.write(Write::main());
        fake.lose_file(&replaced);
        fake.advance(2 * HOUR);

        let refused =
            matches!(block_on(run_resume(wire(&fake))), Err(Error::Refused(Refusal::RefsUnchecked(_))));

        assert_eq!((refused, fake.damage(&[first]).is_none()), (!was_checked, !was_checked));
        let mut options = calve_engine::ResumeOptions::default();
        options.skip_ref_check = true;
        _ = block_on(async { wire(&fake).resume(&options).await?.apply().await }).unwrap();
        assert_clean(&fake);
    }
}

#[test]
fn h17_a_stale_answer_after_the_commit_does_not_end_the_cleanup() {
    struct Cached(FakeTable, TableMetadata, std::sync::atomic::AtomicIsize);
    #[calve_core::async_trait]
    impl MetadataSource for Cached {
        async fn load(&self) -> Result<TableMetadata, PortError> {
            let is_stale = self.2.fetch_sub(1, std::sync::atomic::Ordering::Relaxed) > 0;
            Ok(if is_stale { self.1.clone() } else { self.0.metadata() })
        }
    }
    for (stale_loads, status) in [(3, Status::Done), (99, Status::Incomplete)] {
        let (fake, ..) = overwritten();
        let (cached, port) =
            (Arc::new(Cached(fake.clone(), fake.metadata(), stale_loads.into())), Arc::new(fake.clone()));
        let table = calve_engine::Table::new(cached, port.clone(), port.clone())
            .with_committer(port.clone())
            .with_journal(port.clone())
            .with_clock(port);
        assert_eq!(block_on(run_expiry(table, everything())).unwrap().status(), status);
        _ = resume(&fake);
        assert_clean(&fake);
    }
}

#[test]
fn h22_h23_neither_a_newer_intent_nor_a_fast_clock_cuts_a_grace_period_short() {
    let (fake, first, _) = overwritten();
    _ = expire(&fake, &with_grace()).unwrap();
    let host_clock = FakeTable::with_seed(1);
    host_clock.advance(2 * HOUR);
    assert!(matches!(
        block_on(run_resume(wire(&fake).with_clock(Arc::new(host_clock)))),
        Err(Error::Refused(Refusal::ClockAhead { .. }))
    ));

    let entry = block_on(fake.entries()).unwrap().remove(0);
    let newer = String::from_utf8(entry.content).unwrap().replace("\"version\":1", "\"version\":3");
    block_on(Journal::write(&fake, &entry.id, newer.as_bytes())).unwrap();
    fake.write(Write::main().remove("both").remove("new"));
    _ = expire(&fake, &everything()).unwrap();
    assert_eq!((fake.damage(&[first]), fake.exists("new")), (None, false));
}

#[test]
fn a_snapshot_that_gains_statistics_before_the_commit_waits_for_the_next_run() {
    let (fake, first, _) = overwritten();
    _ = expire(&before_commit(&fake, move |fake| fake.add_statistics(first, "late", false)), &everything())
        .unwrap();
    assert_eq!(fake.snapshot_ids().len(), 2);
    assert_clean(&fake);
}

#[test]
fn h19_a_file_that_comes_back_after_the_commit_stays() {
    let (fake, ..) = overwritten();
    _ = expire(&after_commit(&fake, |fake| _ = fake.write(Write::main().add("old"))), &everything()).unwrap();
    assert!(fake.exists("old"));
    assert_clean(&fake);
}

#[test]
fn h19_a_long_delete_looks_at_the_table_again() {
    let fake = FakeTable::new();
    let first = fake.write((0..2500).fold(Write::main(), |write, n| write.add(&format!("f{n}"))));
    fake.remove_ref("main");
    fake.write(Write::main().add("new"));
    let slow = on_call(&fake, is_delete, 1, |fake| {
        fake.write(Write::main().add("f2499"));
        fake.advance(Duration::from_secs(60));
        None
    });

    let report = block_on(run_expiry(wire(&slow).with_concurrency(1), everything())).unwrap();

    assert_eq!(report.removal.snapshot_ids, [first]);
    assert_clean(&fake);
}

#[test]
fn h19_a_table_that_is_replaced_is_left_alone() {
    let replace = |fake: &FakeTable| fake.set_uuid("00000000-0000-4000-8000-000000000002");
    let (fake, ..) = overwritten();
    let report = expire(&after_commit(&fake, replace), &everything()).unwrap();
    assert_eq!(report.cleanup.error, Some(Refusal::TableReplaced.into()));
    assert!(matches!(resume(&fake).pending[0].intent, Err(IntentProblem::Foreign(_))));
    assert!(fake.exists("old"));

    let (fake, ..) = overwritten();
    // The conflict may answer a repeat of a commit that landed in the old table, so the intent must stay.
    let error = expire(&before_commit(&fake, replace), &everything()).unwrap_err();
    assert!(matches!(&error, Error::CommitUnknown(cause) if cause.message().contains("replaced")), "{error}");
    assert_eq!(fake.intent_ids().len(), 1);
    assert_eq!(fake.snapshot_ids().len(), 2);
}

#[test]
fn h20_a_commit_that_lands_without_saying_so_is_found_and_not_sent_again() {
    for (fault, retries) in [(Fault::LoseReply, "4"), (Fault::Repeat, "4"), (Fault::Repeat, "0")] {
        let (fake, first, _) = overwritten();
        fake.set_property("commit.retry.num-retries", retries);
        let versions = fake.metadata().metadata_log().len();

        let report =
            expire(&on_call(&fake, is_commit, usize::MAX, move |_| Some(fault)), &everything()).unwrap();

        assert_eq!((report.status(), report.removal.snapshot_ids), (Status::Done, vec![first]));
        assert_eq!(fake.metadata().metadata_log().len(), versions + 1);
        assert_clean(&fake);
    }
}

#[test]
fn h20_while_the_outcome_is_unknown_nothing_is_deleted_and_the_intent_stays() {
    let (fake, ..) = overwritten();
    let before = fake.files();
    let error = expire(&on_call(&fake, is_commit, 1, |_| Some(Fault::Delay)), &everything()).unwrap_err();
    assert!(matches!(error, Error::CommitUnknown(_)), "{error}");
    assert_eq!(resume(&fake).pending[0].state, IntentState::Waiting);
    assert_eq!(fake.files(), before);

    fake.land_delayed();
    _ = resume(&fake);
    assert_clean(&fake);
}

#[test]
fn conflicts_retry_by_the_tables_properties_and_never_rescan() {
    for (conflicts, succeeds) in [(2, true), (3, false)] {
        let (fake, ..) = overwritten();
        fake.set_property("commit.retry.num-retries", "2");
        let (log, calls) = logged(&fake);
        let busy = on_call(&fake, is_commit, conflicts, |fake| {
            fake.write(Write::main());
            None
        });

        let result = block_on(run_expiry(wire(&log).with_committer(Arc::new(busy)), everything()));

        assert_eq!(result.err(), (!succeeds).then_some(Error::Conflict { attempts: 3 }));
        assert_eq!(fake.exists("old"), !succeeds);
        assert_eq!(
            calls.lock().unwrap().iter().filter(|call| matches!(call, Call::ReadManifest(_))).count(),
            3
        );
        assert_clean(&fake);
    }
}

#[test]
fn h22_files_in_grace_count_as_retained_for_other_expiries() {
    let fake = FakeTable::new();
    let first = fake.write(Write::main().add("shared"));
    let second = fake.write(Write::main().add("other"));
    fake.write(Write::main().remove("shared").remove("other"));
    let mut deferred = only(&[first]);
    deferred.grace = HOUR;

    assert_eq!(expire(&fake, &deferred).unwrap().status(), Status::Deferred);
    _ = expire(&fake, &only(&[second])).unwrap();
    assert_eq!((fake.damage(&[first]), fake.exists("other")), (None, false));

    fake.advance(HOUR);
    assert_eq!(expire(&fake, &everything()).unwrap().cleanup.finished_intents.len(), 1);
    assert_clean(&fake);
}

#[test]
fn h26_a_failed_delete_spares_its_neighbours_and_holds_back_the_later_tiers() {
    let fake = FakeTable::new();
    fake.write(Write::main().add("a").add("b").add("c"));
    fake.write(Write::main().remove("a").remove("b").remove("c"));
    let denied = on_call(
        &fake,
        |call| *call == Call::Delete("s3://bucket/table/data/b".into()),
        usize::MAX,
        |_| Some(Fault::Fail(ErrorKind::Denied)),
    );

    let report = expire(&denied, &everything()).unwrap();

    let deletions = &report.cleanup.deletions;
    assert_eq!(
        (report.status(), deletions.deleted.total().count, deletions.failed.count),
        (Status::Incomplete, 2, 1)
    );
    assert!(matches!(deletions.kept[..], [(KeptReason::HeldBack, tally)] if tally.count == 2));
    assert_eq!(resume(&fake).status(), Status::Done);
    assert_clean(&fake);
}

#[test]
fn h26_only_throttled_keys_are_sent_again_after_a_wait() {
    let fake = FakeTable::new();
    fake.write(Write::main().add("a").add("b"));
    fake.write(Write::main().remove("a").remove("b"));
    let throttled = on_call(
        &fake,
        |call| *call == Call::Delete("s3://bucket/table/data/a".into()),
        3,
        |_| Some(Fault::Fail(ErrorKind::Throttled)),
    );
    let recorder = RecordingDeleter::around(Arc::new(throttled));
    let started_ms = calve_core::Clock::now_ms(&fake);

    let report =
        block_on(run_expiry(wire(&fake).with_deleter(Arc::new(recorder.clone())), everything())).unwrap();

    let tries = |name| recorder.records().iter().filter(|record| record.path == fake.path(name)).count();
    assert_eq!((tries("a"), tries("b"), report.cleanup.deletions.deleted.total().count), (4, 1, 4));
    assert!(calve_core::Clock::now_ms(&fake) - started_ms >= 50 + 100 + 200, "on the fake's clock");
    assert_clean(&fake);
}

#[test]
fn a_cancelled_run_says_whether_it_changed_anything() {
    for (when, has_changed) in [
        ((|call| *call == Call::WriteIntent) as fn(&Call) -> bool, false),
        (is_commit, true),
        (is_delete, true),
    ] {
        let (fake, ..) = overwritten();
        let cancel = Cancel::default();
        let signal = cancel.clone();
        let interrupted = on_call(&fake, when, 1, move |_| {
            signal.cancel();
            None
        });

        let result = block_on(run_expiry(wire(&interrupted).with_cancel(cancel), everything()));

        let expected = if has_changed { Ok(Some(Error::Interrupted)) } else { Err(Error::Interrupted) };
        assert_eq!(result.map(|report| report.cleanup.error), expected);
        assert_eq!(
            (fake.snapshot_ids().len() == 1, fake.intent_ids().len() == 1),
            (has_changed, has_changed)
        );
        _ = resume(&fake);
        assert_clean(&fake);
    }
}

#[test]
fn runs_can_move_between_threads() {
    fn is_send<T: Send>(_: T) {}
    let table = wire(&FakeTable::new());
    is_send(run_expiry(table.clone(), everything()));
    is_send(run_resume(table.clone()));
    is_send(async { table.orphans(&Default::default()).await?.apply().await });
}
