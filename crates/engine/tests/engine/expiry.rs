//! What an expiry takes and leaves, with nothing else going on.

use std::sync::{Arc, Mutex};

use calve_core::{
    CleanupLevel, ErrorKind, FileKind, KeptReason, Limit, PathMap, PathRules, RefKind, Refusal, SnapshotRef,
    deleter_fn,
};
use calve_engine::{Error, ExpireOptions, Notice, Status, Strategy, unreferenced_files};
use calve_fake::{Call, FakeTable, Fault, Write};
use calve_recorder::RecordingDeleter;
use futures::executor::block_on;

use crate::support::*;

#[track_caller]
fn assert_stops(fake: &FakeTable, options: &ExpireOptions) -> Error {
    let before = (fake.files(), fake.snapshot_ids());
    let error = expire(fake, options).unwrap_err();
    assert_eq!((fake.files(), fake.snapshot_ids()), before);
    assert_eq!(fake.intent_ids(), [""; 0]);
    error
}

#[test]
fn h03_gc_disabled_refuses_unless_the_data_files_stay() {
    let (fake, first, _) = overwritten();
    fake.set_property("gc.enabled", "FALSE");
    assert_eq!(assert_stops(&fake, &everything()), Refusal::GcDisabled.into());

    let garbage = block_on(unreferenced_files(&wire(&fake), &[first])).unwrap();
    assert_eq!((garbage.totals().sum(FileKind::is_content).count, garbage.totals().total().count), (0, 2));

    let mut options = everything();
    options.cleanup = CleanupLevel::Metadata;
    _ = expire(&fake, &options).unwrap();
    assert_eq!(&fake.files() - &fake.reachable(fake.snapshot_ids()), [fake.path("old")].into());
}

#[test]
fn level_none_reads_only_the_heads_list_and_deletes_nothing() {
    let (fake, calls) = logged(&overwritten().0);
    let mut options = everything();
    options.cleanup = CleanupLevel::None;
    let before = fake.files();

    assert_eq!(expire(&fake, &options).unwrap().removal.snapshot_ids.len(), 1);

    assert_eq!((fake.files(), fake.intent_ids().len()), (before, 0));
    let mut reads = calls.lock().unwrap().clone();
    reads.retain(|call| matches!(call, Call::ReadList(_) | Call::ReadManifest(_)));
    assert_eq!(reads, [Call::ReadList(fake.metadata().snapshots()[0].manifest_list().unwrap().into())]);
}

#[test]
fn h03_borrowed_files_are_kept_and_reported_unless_their_root_is_allowed() {
    let borrowed = [
        "s3://bucket/table_old/f",
        "s3://other/table/f",
        "s3://bucket/table/../sibling/f",
        "s3://bucket/extra/f",
    ];
    let fake = FakeTable::new();
    fake.write(borrowed.iter().fold(Write::main(), |write, path| write.add(path)));
    fake.write(borrowed.iter().fold(Write::main(), |write, path| write.remove(path)));
    let mut rules = PathRules::default();
    rules.allowed_roots = vec!["s3a://bucket/extra/".into(), "s3://bucket/sibling".into()];

    let report = block_on(run_expiry(wire(&fake).with_path_rules(rules), everything())).unwrap();

    assert_eq!(borrowed.map(|path| fake.exists(path)), [true, true, true, false]);
    assert!(matches!(report.cleanup.deletions.kept[..], [(KeptReason::NotOwned, tally)] if tally.count == 3));
    assert_eq!(
        (report.status(), report.cleanup.remembered.count, report.cleanup.pending.len()),
        (Status::Done, 3, 0)
    );
}

#[test]
fn h05_h06_h09_a_file_added_back_under_any_spelling_stays() {
    for spelling in ["s3://bucket/table/data/f", "s3a://bucket/table/data/f", "s3n://bucket/table//data/f"] {
        let fake = FakeTable::new();
        fake.write(Write::main().add("f"));
        fake.write(Write::main().remove("f"));
        fake.write(Write::main().add(spelling));
        _ = expire(&fake, &everything()).unwrap();
        assert!(fake.exists("f"), "{spelling}");
        assert_clean(&fake);
    }
}

#[test]
fn h05_the_same_path_under_an_unknown_authority_is_kept_and_reported() {
    let fake = FakeTable::new();
    fake.write(Write::main().add("f"));
    fake.write(Write::main().remove("f").add("s3://access-point/table/data/f"));
    let kept = expire(&fake, &everything()).unwrap().cleanup.deletions.kept;
    assert!(fake.exists("f"));
    assert_eq!(kept[0].0, KeptReason::LiveElsewhere("s3://access-point".into()));
}

#[test]
fn h05_a_spelling_that_no_map_matches_still_protects() {
    let fake = FakeTable::new();
    fake.put_file("f", 1);
    fake.write(Write::main().add("hdfs://old/t/f").add("hdfs://old/t/dead"));
    fake.write(Write::main().remove("hdfs://old/t/f").remove("hdfs://old/t/dead").add("hdfs://old:8020/t/f"));
    let mut rules = PathRules::default();
    rules.map = PathMap::new([("hdfs://old/t", "s3://bucket/table/data")]);
    let recorder = RecordingDeleter::new();

    _ = block_on(run_expiry(
        wire(&fake).with_path_rules(rules).with_deleter(Arc::new(recorder.clone())),
        everything(),
    ))
    .unwrap();

    let data = recorder
        .records()
        .into_iter()
        .filter(|record| record.kind == FileKind::Data)
        .map(|record| record.path);
    assert_eq!(Vec::from_iter(data), [fake.path("dead")]);
}

#[test]
fn h06_h07_the_deleter_gets_the_exact_key() {
    let dead = ["ts=10%3A00/f", "a+b/f", "x#1?y", "p//f"];
    let fake = FakeTable::new();
    fake.write(dead.iter().fold(Write::main().add("ts=10:00/f").add("a b/f"), |write, name| write.add(name)));
    fake.write(dead.iter().fold(Write::main(), |write, name| write.remove(name)));
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let closure = deleter_fn(move |path| {
        log.lock().unwrap().push(path);
        async { Ok(()) }
    });

    _ = block_on(run_expiry(wire(&fake).with_deleter(Arc::new(closure)), everything())).unwrap();

    assert_eq!(asked.lock().unwrap()[..4], dead.map(|name| format!("s3://bucket/table/data/{name}")));
    assert_eq!(asked.lock().unwrap().len(), 6, "and one manifest and one list");
}

#[test]
fn h06_a_key_that_the_store_cannot_name_is_kept_and_holds_nothing_back() {
    let (fake, ..) = overwritten();
    let refusing = on_call(
        &fake,
        |call| matches!(call, Call::Delete(path) if path.ends_with("/old")),
        9,
        |_| Some(Fault::Fail(ErrorKind::Refused)),
    );
    let report = expire(&refusing, &everything()).unwrap();
    assert_eq!(
        (report.status(), &report.cleanup.deletions.kept[0].0),
        (Status::Done, &KeptReason::Unaddressable)
    );
    assert_eq!(&fake.files() - &fake.reachable(fake.snapshot_ids()), [fake.path("old")].into());
}

#[test]
fn h10_only_the_files_of_an_abandoned_line_go() {
    let fake = FakeTable::new();
    let base = fake.write(Write::main().add("base"));
    let aged = fake.write(Write::main().add("rolled-back"));
    let mut tag = SnapshotRef::new(RefKind::Tag, aged);
    tag.max_ref_age_ms = Some(1);
    fake.set_ref("aged", tag);
    fake.branch("main", base);
    fake.write(Write::staged().add("picked"));
    fake.write(Write::staged().add("never-picked"));
    fake.write(Write::main().add("picked"));

    assert_eq!(expire(&fake, &everything()).unwrap().removal.refs, ["aged"]);

    assert_eq!(
        ["base", "picked", "rolled-back", "never-picked"].map(|name| fake.exists(name)),
        [true, true, false, false]
    );
    assert_clean(&fake);
}

#[test]
fn h11_h12_statistics_and_puffin_files_go_by_path() {
    let fake = FakeTable::new();
    let vectors = |write: Write, name| {
        write.add_as(name, FileKind::PositionDeletes).add_as(name, FileKind::PositionDeletes)
    };
    let first = fake.write(
        vectors(vectors(Write::main().add("a"), "shared.puffin"), "dead.puffin")
            .add_as("eq", FileKind::EqualityDeletes),
    );
    let second = fake.write(
        Write::main().remove("shared.puffin").remove("dead.puffin").remove("dead.puffin").remove("eq"),
    );
    fake.add_statistics(first, "shared.stats", false);
    fake.add_statistics(second, "shared.stats", false);
    fake.add_statistics(first, "dead.stats", true);

    let deleted = expire(&fake, &everything()).unwrap().cleanup.deletions.deleted;

    assert_eq!(FileKind::ALL.map(|kind| deleted.of(kind).count), [0, 1, 1, 1, 1, 0, 1, 0]);
    assert!(fake.exists("shared.puffin") && fake.exists("shared.stats"));
    assert_clean(&fake);
}

#[test]
fn h11_h13_embedded_manifests_count_and_tombstones_do_not() {
    let fake = FakeTable::new();
    fake.write(Write::main().add("dead").add("live").embedded());
    fake.write(Write::main().remove("dead").embedded());
    _ = expire(&fake, &everything()).unwrap();
    assert_eq!((fake.exists("dead"), fake.exists("live")), (false, true));
    assert_clean(&fake);
}

#[test]
fn h14_a_read_that_fails_or_is_cut_short_changes_nothing() {
    for without_counts in [false, true] {
        let fake = FakeTable::new();
        let counted = |write: Write| if without_counts { write.without_counts() } else { write };
        fake.write(counted(Write::main().add("old").add("both")));
        let head = fake.write(counted(Write::main().remove("old").add("new")));
        let retained = fake.reachable([head]);
        for path in fake.files().into_iter().filter(|path| path.ends_with(".avro")) {
            // Without a count, a cut on the expired side cannot be seen, and only leaks.
            let cut_shows = retained.contains(&path) || !(without_counts || path.contains("snap-"));
            let faults = [
                Fault::Fail(ErrorKind::Invalid),
                Fault::Fail(ErrorKind::NotFound),
                Fault::Fail(ErrorKind::Transient),
            ];
            for fault in faults.into_iter().chain(cut_shows.then_some(Fault::Truncate)) {
                let target = path.clone();
                let is_read = move |call: &Call| matches!(call, Call::ReadList(read) | Call::ReadManifest(read) if *read == target);
                let error =
                    assert_stops(&on_call(&fake, is_read, usize::MAX, move |_| Some(fault)), &everything());
                let names_its_list =
                    without_counts && matches!(error, Error::Refused(Refusal::Shortfall { .. }));
                assert!(error.to_string().contains(&path) || names_its_list, "{fault:?} on {path}: {error}");
            }
        }
    }
}

#[test]
fn a_short_expired_list_warns_and_an_emptied_one_refuses() {
    let cut = |fake: &FakeTable, id| {
        let list = Call::ReadList(format!("s3://bucket/table/metadata/snap-{id}.avro"));
        on_call(fake, move |call| *call == list, usize::MAX, |_| Some(Fault::Truncate))
    };
    let (fake, first, second) = overwritten();
    fake.write(Write::main());
    assert!(matches!(
        assert_stops(&cut(&fake, first), &everything()),
        Error::Refused(Refusal::Shortfall { .. })
    ));

    let notices = Arc::new(Notices::default());
    _ = block_on(run_expiry(wire(&cut(&fake, second)).with_observer(notices.clone()), everything())).unwrap();
    assert!(matches!(notices.0.lock().unwrap()[..], [Notice::ShortExpiredList(_)]));
}

#[test]
fn h05_a_local_file_that_comes_back_through_another_mount_stays() {
    let fake = FakeTable::new();
    fake.write(Write::main().add("f"));
    fake.write(Write::main().remove("f").add("/mnt/lake/data/f"));
    assert_eq!(expire(&fake, &everything()).unwrap().cleanup.deletions.kept[0].0, KeptReason::Namesake);
    assert!(fake.exists("f"));
}

#[test]
fn h15_a_bad_property_is_an_error_before_any_change() {
    let keys = [
        "gc.enabled",
        "history.expire.max-ref-age-ms",
        "commit.retry.num-retries",
        "write.metadata.previous-versions-max",
    ];
    for key in keys {
        let (fake, ..) = overwritten();
        fake.set_property(key, "7 days");
        assert!(assert_stops(&fake, &everything()).to_string().contains(key));
    }
}

#[test]
fn h23_a_fast_host_clock_is_refused() {
    let (fake, ..) = overwritten();
    let host_clock = FakeTable::new();
    host_clock.advance(8 * HOUR);
    let error = block_on(run_expiry(wire(&fake).with_clock(Arc::new(host_clock)), everything())).unwrap_err();
    assert!(matches!(error, Error::Refused(Refusal::ClockAhead { .. })), "{error}");
    assert_eq!((fake.snapshot_ids().len(), fake.intent_ids().len()), (2, 0));
}

#[test]
fn h25_a_missing_file_can_be_skipped_on_the_expired_side_only() {
    let mut options = everything();
    options.skip_missing = true;
    let (fake, first, second) = overwritten();
    let list = |id| format!("s3://bucket/table/metadata/snap-{id}.avro");

    fake.lose_file(&list(second));
    assert!(matches!(assert_stops(&fake, &options), Error::MissingRetained(_)));

    let (fake, ..) = overwritten();
    fake.lose_file(&list(first));
    assert!(matches!(assert_stops(&fake, &everything()), Error::MissingExpired(_)));
    let notices = Arc::new(Notices::default());
    _ = block_on(run_expiry(wire(&fake).with_observer(notices.clone()), options)).unwrap();
    assert_eq!(*notices.0.lock().unwrap(), [Notice::SkippedMissing(list(first))]);
    assert_eq!((fake.snapshot_ids(), fake.damage(&[])), (vec![second], None));
}

#[test]
fn limits_refuse_what_is_above_them_and_pass_what_meets_them() {
    type Set = fn(&mut ExpireOptions, u64);
    // One of three data files goes, with a manifest and a list.
    let cases: [(Set, u64, Limit); 4] = [
        (|options, n| options.limits.max_files = Some(n), 3, Limit::Files(3, 2)),
        (|options, n| options.limits.max_bytes = Some(n), 170, Limit::Bytes(170, 169)),
        (|options, n| options.limits.max_percent = Some(n as f64), 34, Limit::Percent(100.0 / 3.0, 33.0)),
        (|options, n| options.limits.max_snapshots = Some(n), 1, Limit::Snapshots(1, 0)),
    ];
    for (set, enough, limit) in cases {
        let (fake, ..) = overwritten();
        // A second manifest of the same files must not count them twice.
        fake.tag("head", fake.snapshot_ids()[1]);
        fake.write(Write::main().merging());
        let mut options = everything();
        set(&mut options, enough - 1);
        assert_eq!(assert_stops(&fake, &options), Refusal::Limit(limit).into());
        set(&mut options, enough);
        _ = expire(&fake, &options).unwrap();
    }
}

#[test]
fn h28_an_append_only_history_is_settled_by_one_retained_list() {
    let fake = FakeTable::new();
    (0..20).for_each(|n| _ = fake.write(Write::main().add(&format!("f{n}"))));
    let (fake, calls) = logged(&fake);
    let mut options = everything();
    options.retention.retain_last = Some(15);

    _ = expire(&fake, &options).unwrap();

    let count = |is: fn(&Call) -> bool| calls.lock().unwrap().iter().filter(|call| is(call)).count();
    assert_eq!(
        (
            count(|call| matches!(call, Call::ReadList(_))),
            count(|call| matches!(call, Call::ReadManifest(_)))
        ),
        // Five expired lists, their child, and the head.
        (7, 0)
    );
    assert_clean(&fake);
}

#[test]
fn the_incremental_strategy_reads_what_changed_and_falls_back_on_a_fork() {
    let manifests_read = |fork: bool| {
        let fake = FakeTable::new();
        (0..20).for_each(|n| _ = fake.write(Write::main().add(&format!("f{n}")).add(&format!("g{n}"))));
        if fork {
            fake.write(Write::staged().add("staged"));
        }
        fake.write(Write::main().remove("f3"));
        let ((fake, calls), notices) = (logged(&fake), Arc::new(Notices::default()));
        let mut options = everything();
        options.strategy = Strategy::Incremental;
        _ = block_on(run_expiry(wire(&fake).with_observer(notices.clone()), options)).unwrap();
        assert_clean(&fake);
        let reads = calls.lock().unwrap().iter().filter(|call| matches!(call, Call::ReadManifest(_))).count();
        (reads, notices.0.lock().unwrap().clone())
    };
    assert_eq!(manifests_read(false), (2, vec![]));
    assert_eq!(manifests_read(true), (22, vec![Notice::NotIncremental]));
}
