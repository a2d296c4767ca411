//! Tables whose files are not theirs alone, through every workflow.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use calve_core::fleet::TablePattern;
use calve_core::merge::MergeOptions;
use calve_core::{
    CleanupLevel, Clock, ErrorKind, IgnoredTables, KeptReason, OrphanOptions, PortError, Refusal, Siblings,
    TableMetadata, async_trait,
};
use calve_engine::{Error, Notice, Table, clean_up, unreferenced_files};
use calve_fake::{Call, FakeTable, Fault, Write};
use futures::executor::block_on;
use serde_json::json;

use crate::support::*;

fn put(fake: &FakeTable, relative: &str) {
    fake.put_file(&format!("{}/{relative}", FakeTable::LOCATION), 1);
}

fn sweep(table: &Table) -> Result<u64, Error> {
    let report = block_on(async { table.orphans(&OrphanOptions::default()).await?.apply().await })?;
    Ok(report.deletions.deleted.total().count)
}

fn merge(table: &Table, fake: &FakeTable) -> Result<(), Error> {
    let table = table.clone().with_writer(Arc::new(fake.clone()));
    block_on(async { table.merge_manifests(&MergeOptions::default()).await?.apply().await }).map(drop)
}

fn expire_in(table: &Table) -> Result<usize, Error> {
    block_on(run_expiry(table.clone(), everything())).map(|report| report.removal.snapshot_ids.len())
}

#[test]
fn h35_nothing_acts_on_paimons_view() {
    let (fake, first, _) = overwritten();
    ["schema/schema-0", "snapshot/snapshot-1"].into_iter().for_each(|name| put(&fake, name));
    fake.advance(9 * DAY);
    let (table, before, files) = (wire(&fake), fake.metadata(), fake.files());

    let errors = [
        expire_in(&table).err(),
        sweep(&table).err(),
        merge(&table, &fake).err(),
        block_on(run_resume(table.clone())).err(),
        block_on(unreferenced_files(&table, &[first])).err(),
        block_on(clean_up(&table, &before, CleanupLevel::All)).err(),
    ];

    assert!(
        errors.iter().all(|it| matches!(it, Some(Error::Refused(Refusal::PaimonView { .. })))),
        "{errors:?}"
    );
    assert_eq!((fake.metadata().file(), fake.files()), (before.file(), files));
}

#[test]
fn h35_a_mirror_loses_its_old_metadata_and_keeps_its_content() {
    let signs: [fn(&FakeTable); 4] = [
        |fake| put(fake, "_delta_log/00000000000000000000.json"),
        |fake| put(fake, "data/.hoodie/hoodie.properties"),
        |fake| fake.set_property("delta-version", "3"),
        |fake| _ = fake.write(Write::main().summary("XTABLE_METADATA", "{}")),
    ];
    for sign in signs {
        let (fake, first, _) = overwritten();
        let list = fake.metadata().snapshot(first).unwrap().manifest_list().unwrap().to_owned();
        sign(&fake);
        fake.advance(9 * DAY);

        let cleanup = expire(&fake, &everything()).unwrap().cleanup;

        assert_eq!((fake.exists("old"), fake.exists(&list), cleanup.remembered.count), (true, false, 0));
        assert!(
            matches!(cleanup.deletions.kept[..], [(KeptReason::OtherFormat(_), tally)] if tally.count == 1)
        );
        assert!(matches!(sweep(&wire(&fake)), Err(Error::Refused(Refusal::OtherFormat { .. }))));
    }
}

#[test]
fn h35_a_table_that_becomes_a_mirror_during_a_grace_period_keeps_its_content() {
    let (fake, ..) = overwritten();
    _ = expire(&fake, &with_grace()).unwrap();
    put(&fake, "_delta_log/0.json");
    fake.advance(DAY);
    assert_eq!((resume(&fake).finished_intents.len(), fake.exists("old")), (1, true));
}

#[test]
fn h36_a_second_registration_keeps_its_files_whenever_it_comes() {
    type Run = fn(&FakeTable, &Table, &dyn Fn());
    let runs: [Run; 4] = [
        |_, table, register| {
            register();
            expire_in(table).unwrap();
        },
        |_, table, register| {
            let plan = block_on(table.expire(&everything())).unwrap();
            register();
            _ = block_on(plan.apply()).unwrap();
        },
        |fake, table, register| {
            _ = block_on(run_expiry(table.clone(), with_grace())).unwrap();
            register();
            fake.advance(DAY);
            assert_eq!(block_on(run_resume(table.clone())).unwrap().finished_intents.len(), 1);
        },
        |fake, table, register| {
            let before = fake.metadata();
            fake.snapshot_ids()[..3].iter().for_each(|id| fake.remove_snapshot(*id));
            register();
            _ = block_on(clean_up(table, &before, CleanupLevel::All)).unwrap();
        },
    ];
    for run in runs {
        let (fake, first, second) = overwritten();
        let (twin, others) = (fake.metadata(), Others::default());
        fake.write(Write::main().add("own"));
        fake.write(Write::main().remove("own").remove("new"));

        run(&fake, &others.beside(&fake), &|| _ = others.clone().with("backup.t", Ok(twin.clone())));

        assert_eq!(
            (fake.snapshot_ids().len(), fake.damage(&[first, second]), fake.exists("own")),
            (1, None, false)
        );
    }
}

#[test]
fn h36_a_table_that_overlaps_since_the_plan_refuses_the_sweep() {
    let (fake, others) = (overwritten().0, Others::default());
    fake.put_file("theirs", 1);
    fake.advance(9 * DAY);
    let plan = block_on(others.beside(&fake).orphans(&OrphanOptions::default())).unwrap();
    others.with("hr.b", Ok(borrower(&[])));
    assert_eq!(block_on(plan.apply()), Err(Refusal::Overlap { table: "hr.b".into() }.into()));
}

#[test]
fn h36_a_neighbour_that_expires_while_it_is_read_keeps_the_files_of_its_new_snapshot() {
    let (fake, first, _) = overwritten();
    // Two snapshots with the file `old`, which stand for the neighbour's.
    let theirs = [(); 2].map(|()| {
        let id = fake.write(Write::staged().add("old"));
        let snapshot = fake.metadata().snapshot(id).unwrap().clone();
        fake.remove_snapshot(id);
        snapshot
    });
    let others = Others::default().with("hr.b", Ok(borrower(&[])));
    let plan = {
        let (list, others, theirs) =
            (theirs[0].manifest_list().unwrap().to_owned(), others.clone(), theirs.clone());
        let (read, table) = (Call::ReadList(list.clone()), others.clone());
        let racing = on_call(
            &fake,
            move |call| *call == read,
            1,
            move |fake| {
                others.clone().with("hr.b", Ok(borrower(&theirs[1..])));
                fake.lose_file(&list);
                None
            },
        );
        block_on(table.beside(&racing).expire(&only(&[first]))).unwrap()
    };
    others.with("hr.b", Ok(borrower(&theirs[..1])));

    _ = block_on(plan.apply()).unwrap();

    assert!(!fake.exists(theirs[0].manifest_list().unwrap()), "the race did not happen");
    assert_eq!(fake.damage(&[theirs[1].id()]), None);
}

#[test]
fn h36_a_stale_registration_is_refused_even_if_its_uuid_is_ignored() {
    let (fake, ..) = overwritten();
    let ours = fake.metadata();
    let log = json!([{"timestamp-ms": ours.last_updated_ms(), "metadata-file": ours.file()}]);
    let json = json!({"format-version": 2, "table-uuid": ours.uuid(), "location": ours.location(), "last-updated-ms": 9, "metadata-log": log});
    let newer = TableMetadata::parse(
        format!("{}/metadata/7-a.metadata.json", ours.location()),
        json.to_string().as_bytes(),
    );
    let table = Others::default().with("db.new", newer).beside(&fake);
    fake.advance(9 * DAY);

    let stale = Error::from(Refusal::Stale { table: "db.new".into(), uuid: ours.uuid().unwrap().into() });
    assert_eq!((expire_in(&table), sweep(&table)), (Err(stale.clone()), Err(stale.clone())));
    let mut ignored = IgnoredTables::default();
    ignored.uuids.push(ours.uuid().unwrap().into());
    assert_eq!(expire_in(&table.ignoring(&ignored)), Err(stale));
}

#[test]
fn a_rewritten_copy_with_the_same_uuid_and_snapshot_ids_is_no_obstacle() {
    let (fake, ..) = overwritten();
    let ours = fake.metadata();
    let log = json!([{"timestamp-ms": ours.last_updated_ms(), "metadata-file": ours.file()}]);
    let json = json!({"format-version": 2, "table-uuid": ours.uuid(), "location": ours.location(), "last-updated-ms": 9,
        "metadata-log": log, "snapshots": ours.snapshots()});
    let json = json.to_string().replace(FakeTable::LOCATION, "s3://backup/table");
    let copy = TableMetadata::parse("s3://backup/table/metadata/v9.metadata.json", json.as_bytes());

    assert_eq!(expire_in(&Others::default().with("dr.t", copy).beside(&fake)), Ok(1));
    assert_clean(&fake);
}

#[test]
fn h36_a_neighbour_that_cannot_be_placed_stops_every_delete_until_it_is_ignored() {
    for kind in [ErrorKind::Transient, ErrorKind::Throttled, ErrorKind::Invalid, ErrorKind::Other] {
        let (fake, ..) = overwritten();
        fake.put_file("orphan", 1);
        fake.advance(9 * DAY);
        let table = Others::default().with("hr.b", Err(PortError::new(kind, "hr.b", "503"))).beside(&fake);
        let (files, unknown) = (fake.files(), Error::from(Refusal::OverlapUnknown { table: "hr.b".into() }));

        assert_eq!((expire_in(&table), sweep(&table)), (Err(unknown.clone()), Err(unknown)));
        assert_eq!((fake.files(), fake.snapshot_ids().len()), (files, 2));
        assert_eq!(merge(&table, &fake), Ok(()), "a merge deletes nothing");

        let table = table.ignoring(&ignoring("hr.*"));
        assert!(expire_in(&table).is_ok() && sweep(&table) == Ok(1));
    }
}

#[test]
fn h36_a_neighbour_that_is_forbidden_or_listed_but_missing_only_warns() {
    for kind in [ErrorKind::Denied, ErrorKind::NotFound] {
        let ((fake, ..), notices) = (overwritten(), Arc::new(Notices::default()));
        let error = PortError::new(kind, "hr.b", "no");
        let table =
            Others::default().with("hr.b", Err(error.clone())).beside(&fake).with_observer(notices.clone());
        assert_eq!(expire_in(&table), Ok(1));
        assert!(notices.0.lock().unwrap().contains(&Notice::SiblingUnchecked(error)));
        assert_clean(&fake);
    }
}

#[test]
fn h36_a_neighbour_of_a_newer_format_is_placed_by_its_location() {
    for (location, is_refused) in [("s3://bucket/other", false), ("s3://bucket/table/inner", true)] {
        let json = json!({"format-version": 9, "location": location}).to_string();
        let newer = TableMetadata::parse(format!("{location}/metadata/1-a.metadata.json"), json.as_bytes());
        assert!(newer.is_err());
        let table = Others::default().with("hr.b", newer).beside(&overwritten().0);
        assert_eq!(expire_in(&table).is_err(), is_refused, "{location}");
    }
}

/// Thousands of tables that never answer, and a clock on which each wait ends at once.
struct Hanging(FakeTable, AtomicUsize);

#[async_trait]
impl Siblings for Hanging {
    async fn names(&self) -> Result<Vec<String>, PortError> {
        Ok((0..5000).map(|n| format!("db.t{n}")).collect())
    }

    async fn load(&self, _: &str) -> Result<TableMetadata, PortError> {
        self.1.fetch_add(1, Ordering::Relaxed);
        std::future::pending().await
    }
}

#[async_trait]
impl Clock for Hanging {
    fn now_ms(&self) -> i64 {
        self.0.now_ms()
    }

    async fn sleep(&self, duration: Duration) {
        self.0.sleep(duration).await;
    }

    async fn timeout(&self, duration: Duration) {
        self.0.advance(duration);
    }

    fn random(&self) -> u64 {
        self.0.random()
    }
}

#[test]
fn h36_tables_that_hang_are_waited_for_once() {
    let (fake, ..) = overwritten();
    let (hanging, started_ms) = (Arc::new(Hanging(fake.clone(), AtomicUsize::new(0))), fake.now_ms());

    let result = expire_in(&wire(&fake).with_siblings(hanging.clone()).with_clock(hanging.clone()));

    assert_eq!(result, Err(Refusal::OverlapUnknown { table: "db.t0".into() }.into()));
    assert_eq!((hanging.1.load(Ordering::Relaxed), fake.now_ms() - started_ms), (1, 90_000));
}

#[test]
fn h39_nothing_expires_while_any_head_lacks_its_list_or_a_manifest() {
    for (branch, loses_list) in [("main", false), ("main", true), ("side", false), ("side", true)] {
        let fake = FakeTable::new();
        fake.write(Write::main().add("a"));
        fake.write(Write::main().add("b"));
        let before = fake.files();
        fake.write(Write::on(branch).add("c"));
        let is_lost = |path: &&String| path.contains(if loses_list { "/snap-" } else { "/metadata/m" });
        let lost = fake.files().difference(&before).find(is_lost).unwrap().clone();
        fake.lose_file(&lost);

        assert_eq!(
            expire(&fake, &everything()).err(),
            Some(Error::MissingRetained(PortError::not_found(lost)))
        );
        assert_eq!(fake.snapshot_ids().len(), 3);
    }
}

#[test]
fn h42_nothing_is_committed_without_the_right_to_delete() {
    let (fake, ..) = overwritten();
    let denied = fake.with_faults(|call| {
        matches!(call, Call::MayDelete(path) if path.contains("/data/"))
            .then_some(Fault::Fail(ErrorKind::Denied))
    });
    assert!(
        matches!(expire(&denied, &everything()), Err(Error::Port(error)) if error.kind() == ErrorKind::Denied)
    );
    assert_eq!((fake.snapshot_ids().len(), fake.intent_ids().len()), (2, 0));
}

#[test]
fn intents_do_not_pile_up_behind_a_locked_file_or_a_silent_catalog() {
    let faults: [fn(&Call) -> Option<Fault>; 2] = [
        |call| {
            matches!(call, Call::Delete(path) if path.ends_with("/old"))
                .then_some(Fault::Fail(ErrorKind::Denied))
        },
        |call| (*call == Call::Commit).then_some(Fault::Delay),
    ];
    for fault in faults {
        let (fake, ..) = overwritten();
        for night in 0..4 {
            fake.write(Write::main().add(&format!("f{night}")));
            _ = expire(&fake.with_faults(fault), &everything());
            assert_eq!(fake.intent_ids().len(), 1);
            fake.advance(HOUR);
        }
        fake.land_delayed();
        _ = expire(&fake, &everything()).unwrap();
        assert_clean(&fake);
    }
}

#[test]
fn h03_a_table_elsewhere_keeps_what_any_of_its_refs_has_imported() {
    for holder in ["main", "dev"] {
        let (fake, first, _) = overwritten();
        let mut snapshots = serde_json::json!([fake.metadata().snapshot(first), {
            "snapshot-id": 7, "timestamp-ms": 0, "manifests": [],
        }]);
        snapshots[0]["sequence-number"] = 1.into();
        let mut refs = serde_json::json!({"main": {"snapshot-id": 7, "type": "branch"}});
        refs[holder] = serde_json::json!({"snapshot-id": first, "type": "branch"});
        let json = serde_json::json!({
            "format-version": 1, "location": "s3://bucket/importer", "last-updated-ms": 1, "snapshots": snapshots,
            "current-snapshot-id": refs["main"]["snapshot-id"], "refs": refs, "properties": {"gc.enabled": "false"},
        });
        let importer = calve_core::TableMetadata::parse(
            "s3://bucket/importer/metadata/1-a.metadata.json",
            json.to_string().as_bytes(),
        );
        assert!(importer.is_ok(), "{importer:?}");

        assert_eq!(expire_in(&Others::default().with("db.importer", importer).beside(&fake)), Ok(1));

        assert!(fake.exists("old"), "{holder}");
    }
}

/// A table elsewhere, whose many snapshots are empty but for the one in the middle, which has the fake's `first`.
fn importer(fake: &FakeTable, first: calve_core::SnapshotId) -> Result<TableMetadata, PortError> {
    let list = fake.metadata().snapshot(first).unwrap().manifest_list().unwrap().to_owned();
    fake.copy_file(&list, "s3://bucket/importer/metadata/list.avro");
    let mut snapshots =
        Vec::from_iter((0..30).map(|id| json!({"snapshot-id": id, "timestamp-ms": id, "manifests": []})));
    snapshots[15] = json!({"snapshot-id": 15, "timestamp-ms": 15, "manifest-list": "s3://bucket/importer/metadata/list.avro"});
    let json = json!({
        "format-version": 1, "location": "s3://bucket/importer", "last-updated-ms": 1, "snapshots": snapshots,
        "current-snapshot-id": 29, "properties": {"schema.name-mapping.default": "[]"},
    });
    TableMetadata::parse("s3://bucket/importer/metadata/1-a.metadata.json", json.to_string().as_bytes())
}

#[test]
fn h03_an_import_into_any_snapshot_keeps_its_files() {
    let (fake, first, _) = overwritten();
    let others = Others::default().with("db.importer", importer(&fake, first));
    assert_eq!((expire_in(&others.beside(&fake)), fake.exists("old")), (Ok(1), true));
}

#[test]
fn h03_an_audit_does_not_pass_while_an_importer_keeps_a_file() {
    let (fake, first, _) = overwritten();
    let table = Others::default().with("db.importer", importer(&fake, first)).beside(&fake);
    assert_eq!(expire_in(&table), Ok(1));
    fake.advance(4 * DAY);
    let mut options = calve_engine::AuditOptions::default();
    options.assume_unversioned = true;
    let audit = block_on(table.audit(&options)).unwrap();
    assert!(format!("{audit:?}").contains("db.importer shares files"), "{audit:?}");
    assert_ne!(audit.verdict(), calve_core::inspect::Erasure::Gone);
}

#[test]
fn h03_an_importer_that_cannot_be_read_now_stops_the_run_and_a_forbidden_one_warns() {
    for kind in [ErrorKind::Transient, ErrorKind::Invalid, ErrorKind::Denied] {
        let (fake, first, _) = overwritten();
        let others = Others::default().with("db.importer", importer(&fake, first));
        let is_theirs = |call: &Call| matches!(call, Call::ReadList(path) if path.contains("importer"));
        let (failing, notices) = (
            on_call(&fake, is_theirs, usize::MAX, move |_| Some(Fault::Fail(kind))),
            Arc::new(Notices::default()),
        );
        let table = others.beside(&failing).with_observer(notices.clone());

        let refusal = Refusal::OverlapUnknown { table: "db.importer".into() };
        assert_eq!(expire_in(&table), if kind == ErrorKind::Denied { Ok(1) } else { Err(refusal.into()) });
        assert!(notices.0.lock().unwrap().iter().any(|it| matches!(it, Notice::SiblingUnchecked(_))));
    }
}

#[test]
fn h22_nothing_is_deleted_during_a_grace_period_whose_intent_is_out_of_sight() {
    let (fake, ..) = overwritten();
    fake.advance(9 * DAY);
    _ = expire(&fake, &with_grace()).unwrap();
    fake.write(Write::main().remove("both"));
    block_on(calve_core::Journal::remove(&fake, &fake.intent_ids()[0])).unwrap();

    let mut deleting_nothing = with_grace();
    deleting_nothing.cleanup = CleanupLevel::None;
    let errors =
        [expire_in(&wire(&fake)).err(), sweep(&wire(&fake)).err(), expire(&fake, &deleting_nothing).err()];

    assert!(
        errors.iter().all(|it| matches!(it, Some(Error::Refused(Refusal::IntentLost { .. })))),
        "{errors:?}"
    );
    fake.advance(2 * HOUR);
    assert!(sweep(&wire(&fake)).is_ok() && !fake.exists("old"));
}

#[test]
fn an_abandoned_grace_period_holds_nothing_back() {
    let (fake, ..) = overwritten();
    fake.advance(9 * DAY);
    _ = expire(&fake, &with_grace()).unwrap();
    block_on(wire(&fake).abandon(&fake.intent_ids()[0])).unwrap();
    assert!(sweep(&wire(&fake)).is_ok() && !fake.exists("old"));
}

#[test]
fn h03_one_tables_ignored_neighbour_is_still_checked_for_the_others() {
    let ((fake, first, _), (other, ..)) = (overwritten(), overwritten());
    let theirs = FakeTable::clone(&fake);
    let source = Arc::new(Fixed(importer(&fake, first).unwrap()));
    let importer = Table::new(source, Arc::new(theirs.clone()), Arc::new(theirs));
    other.set_uuid("11111111-2222-4333-8444-555555555555");
    let tables = [("db.a", wire(&other)), ("db.t", wire(&fake)), ("db.importer", importer)];
    let policy = |name: &str| {
        let mut rules = calve_core::fleet::Rules::default();
        (rules.merge, rules.retention, rules.skip) = (false, everything().retention, name == "db.importer");
        rules.ignored = if name == "db.a" { ignoring("db.importer") } else { IgnoredTables::default() };
        rules
    };
    let options = calve_engine::MaintainOptions::new(vec![TablePattern::parse("db.*").unwrap()]);

    let report =
        block_on(calve_engine::maintain(&crate::maintain::Fakes(tables.into()), &policy, &options)).unwrap();

    let lender = report.tables.iter().find(|table| table.name == "db.t").unwrap();
    assert!(lender.overlaps.contains(&"db.importer".to_owned()), "{:?}", lender.overlaps);
}

struct Fixed(TableMetadata);

#[async_trait]
impl calve_core::MetadataSource for Fixed {
    async fn load(&self) -> Result<TableMetadata, PortError> {
        Ok(self.0.clone())
    }
}
