//! Intents that others wrote, left behind or damaged.

use std::sync::Mutex;

use calve_core::{CleanupLevel, IntentState, Journal, PathRules};
use calve_engine::Status;
use calve_fake::{Call, FakeTable, Write};
use futures::executor::block_on;

use crate::support::*;

#[test]
fn two_collectors_that_each_counted_the_others_snapshot_leave_no_shared_file() {
    let fake = FakeTable::new();
    let first = fake.write(Write::main().add("shared"));
    let second = fake.write(Write::main());
    fake.write(Write::main().remove("shared"));
    let plans = [first, second].map(|id| block_on(wire(&fake).expire(&only(&[id]))).unwrap());
    plans.into_iter().for_each(|plan| _ = block_on(plan.apply()).unwrap());
    assert_clean(&fake);
}

#[test]
fn an_uncommitted_intent_stays_for_a_day_and_its_author_writes_it_again() {
    let (fake, ..) = overwritten();
    let stalled = before_commit(&fake, |fake| {
        let resume_elsewhere = || std::thread::scope(|scope| scope.spawn(|| resume(fake)).join().unwrap());
        fake.advance(23 * HOUR);
        assert_eq!(resume_elsewhere().pending.len(), 1);
        fake.advance(2 * HOUR);
        assert_eq!(resume_elsewhere().finished_intents.len(), 1);
    });
    _ = expire(&stalled, &everything()).unwrap();
    assert_clean(&fake);
}

#[test]
fn the_lowest_level_and_the_latest_deadline_win() {
    let (fake, first, _) = overwritten();
    fake.write(Write::main());
    die_before_commit(&fake, everything());
    let mut careful = only(&[first]);
    careful.cleanup = CleanupLevel::None;
    _ = expire(&fake, &careful).unwrap();
    for _ in 0..2 {
        _ = resume(&fake);
        fake.advance(2 * DAY);
    }
    assert_eq!((fake.damage(&[first]), fake.intent_ids().len()), (None, 0));

    let (fake, first, _) = overwritten();
    die_before_commit(&fake, with_grace());
    assert_eq!(expire(&fake, &everything()).unwrap().status(), Status::Deferred);
    assert_eq!(fake.damage(&[first]), None);
}

#[test]
fn an_expiry_that_outlasts_its_grace_period_leaves_its_files_to_a_later_run() {
    let (fake, ..) = overwritten();
    let is_commit = |call: &Call| *call == Call::Commit;
    let slow = on_call(&fake, is_commit, 1, |fake| {
        fake.advance(9 * DAY);
        None
    });

    let report = expire(&slow, &with_grace()).unwrap();

    assert_eq!(
        (report.removal.snapshot_ids.len(), fake.exists("old"), fake.intent_ids().len()),
        (1, true, 1)
    );
    _ = resume(&fake);
    assert!(!fake.exists("old"));
    assert_clean(&fake);
}

#[test]
fn a_late_intent_that_puts_a_snapshot_back_in_grace_strands_no_shared_file() {
    let fake = FakeTable::new();
    let first = fake.write(Write::main().add("shared"));
    let second = fake.write(Write::main().merging());
    fake.write(Write::main().remove("shared"));
    let graced = |id| {
        let mut options = only(&[id]);
        options.grace = HOUR;
        options
    };
    let late = Mutex::new(Some(block_on(wire(&fake).expire(&graced(second))).unwrap()));
    _ = expire(&fake, &graced(first)).unwrap();
    let overtaken = on_call(&fake, is_delete, 1, move |fake| {
        fake.advance(2 * HOUR);
        let late = late.lock().unwrap().take().unwrap();
        _ = std::thread::spawn(|| block_on(late.apply()).unwrap()).join().unwrap();
        None
    });

    _ = expire(&overtaken, &only(&[second])).unwrap();

    fake.advance(2 * HOUR);
    _ = resume(&fake);
    assert_clean(&fake);
}

#[test]
fn a_snapshot_that_is_newer_than_the_load_is_not_taken_for_expired() {
    let (fake, ..) = overwritten();
    let overtaken = on_call(
        &fake,
        |call| *call == Call::ReadJournal,
        1,
        |fake| {
            let staged = fake.write(Write::staged().add("staged"));
            die_before_commit(fake, only(&[staged]));
            None
        },
    );
    let plan = block_on(wire(&overtaken).resume(&Default::default())).unwrap();
    assert_eq!((plan.intents()[0].state, plan.garbage().totals().total().count), (IntentState::Waiting, 0));
}

#[test]
fn an_intent_grants_no_rights() {
    let fake = FakeTable::new();
    fake.write(Write::main().add("s3://bucket/extra/f"));
    fake.write(Write::main().remove("s3://bucket/extra/f"));
    let mut rules = PathRules::default();
    rules.allowed_roots = vec!["s3://bucket/extra".into()];
    let allowed = wire(&fake).with_path_rules(rules);
    _ = block_on(run_expiry(allowed.clone(), with_grace())).unwrap();
    fake.advance(2 * HOUR);
    let before = fake.files();

    assert_eq!(resume(&fake).pending[0].state, IntentState::NeedsFlags);
    assert_eq!(fake.files(), before);

    _ = block_on(run_resume(allowed)).unwrap();
    assert_clean(&fake);
}

#[test]
fn a_resume_checks_gc_enabled_again() {
    let (fake, first, _) = overwritten();
    _ = expire(&fake, &with_grace()).unwrap();
    fake.set_property("gc.enabled", "false");
    fake.advance(2 * HOUR);
    assert_eq!((resume(&fake).pending[0].state, fake.damage(&[first])), (IntentState::GcDisabled, None));
}

#[test]
fn an_intent_that_is_damaged_or_newer_is_reported_and_never_acted_on() {
    let edits: [fn(String) -> String; 3] = [
        |json| json[..json.len() / 2].to_owned(),
        |json| json.replace("\"level\":\"all\"", "\"level\":\"metadata\""),
        |json| json.replace("\"version\":2", "\"version\":3"),
    ];
    for edit in edits {
        let (fake, first, _) = overwritten();
        _ = expire(&fake, &with_grace()).unwrap();
        let entry = block_on(fake.entries()).unwrap().remove(0);
        block_on(Journal::write(
            &fake,
            &entry.id,
            edit(String::from_utf8(entry.content).unwrap()).as_bytes(),
        ))
        .unwrap();
        fake.advance(2 * DAY);

        let report = resume(&fake);

        assert_eq!((report.status(), report.pending[0].state), (Status::Incomplete, IntentState::Unusable));
        assert_eq!((fake.damage(&[first]), fake.intent_ids()), (None, vec![entry.id]));
    }
}
