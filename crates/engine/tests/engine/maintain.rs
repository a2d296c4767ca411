//! Many tables at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use calve_core::fleet::{Budget, Rules, TablePattern, Trigger};
use calve_core::{ErrorKind, Refusal, TableMetadata, async_trait};
use calve_engine::{Error, MaintainOptions, Step, Table, TableReport, Warehouse, maintain};
use calve_fake::{Call, FakeTable, Fault, Write};
use futures::executor::block_on;

use crate::support::*;

pub(crate) struct Fakes(pub(crate) BTreeMap<&'static str, Table>);

#[async_trait]
impl Warehouse for Fakes {
    async fn table_names(&self) -> Result<Vec<String>, Error> {
        Ok(self.0.keys().map(|name| (*name).to_owned()).collect())
    }

    async fn open_table(&self, name: &str, _: Budget) -> Result<(Table, TableMetadata), Error> {
        Ok((self.0[name].clone(), self.0[name].metadata().await?))
    }
}

fn run<const N: usize>(tables: [(&'static str, Table); N], edit: fn(&mut Rules)) -> Vec<TableReport> {
    let mut options = MaintainOptions::new(vec![TablePattern::parse("db.*").unwrap()]);
    options.apply = true;
    let policy = |_: &str| {
        let mut rules = Rules::default();
        (rules.merge, rules.retention) = (false, everything().retention);
        edit(&mut rules);
        rules
    };
    block_on(maintain(&Fakes(tables.into()), &policy, &options)).unwrap().tables
}

#[test]
fn a_quiet_table_costs_one_load_and_unmatched_ones_none() {
    let (fake, ..) = overwritten();
    let (quiet, calls) = logged(&fake);
    let tables = [("db.t", wire(&quiet)), ("other.t", wire(&quiet))];
    assert_eq!(run(tables, |rules| rules.triggers.snapshots = Some(3))[0].trigger, None);
    assert_eq!(*calls.lock().unwrap(), [Call::Load, Call::ReadJournal]);
}

#[test]
fn manifests_are_counted_in_the_list_where_the_summary_is_silent() {
    let fake = FakeTable::new();
    (0..3).for_each(|n| _ = fake.write(Write::main().add(&format!("f{n}"))));
    let reports = run([("db.t", wire(&fake))], |rules| rules.triggers.manifests = Some(3));
    assert_eq!(reports[0].trigger, Some(Trigger::Manifests(3)));
}

#[test]
fn a_quiet_tables_due_cleanup_is_finished() {
    let (fake, ..) = overwritten();
    let mut options = everything();
    options.grace = HOUR;
    _ = expire(&fake, &options).unwrap();
    fake.advance(DAY);
    assert!(run([("db.t", wire(&fake))], |rules| rules.triggers.snapshots = Some(99))[0].has_changed);
    assert_clean(&fake);
}

#[test]
fn a_failed_table_or_step_stops_no_other() {
    let (fake, ..) = overwritten();
    let broken = FakeTable::new().with_faults(|_| Some(Fault::Fail(ErrorKind::Denied)));
    // Without a writer, the merge fails.
    let reports = run([("db.a", wire(&broken)), ("db.b", wire(&fake))], |rules| rules.merge = true);
    let steps = |report: &TableReport| Vec::from_iter(report.errors.iter().map(|(step, _)| *step));
    assert_eq!([steps(&reports[0]), steps(&reports[1])], [[Step::Load], [Step::Merge]]);
    assert!(!fake.exists("old"));
}

#[test]
fn h01_a_table_that_is_out_of_reach_for_now_may_be_a_twin() {
    let (fake, first, second) = overwritten();
    let away = FakeTable::new().with_faults(|_| Some(Fault::Fail(ErrorKind::Transient)));

    let reports = run([("db.t", wire(&fake)), ("other.twin", wire(&away))], |_| {});

    let refusal = Refusal::OverlapUnknown { table: "other.twin".into() };
    assert_eq!(reports[0].errors, [(Step::Expire, refusal.into())]);
    assert_eq!(fake.snapshot_ids(), [first, second]);
}

#[test]
fn h22_the_head_that_a_merge_replaces_outlives_the_run() {
    let (fake, ..) = overwritten();
    let head = fake.write(Write::main().add("more"));
    let table = wire(&fake).with_writer(Arc::new(fake.clone()));

    let reports = run([("db.t", table)], |rules| rules.merge = true);

    assert_eq!((reports[0].manifests_created, reports[0].snapshots_expired), (1, 2));
    assert_eq!(fake.snapshot_ids()[0], head);
}

#[test]
fn a_preview_counts_the_cleanups_that_are_due() {
    let (fake, ..) = overwritten();
    let mut deferred = everything();
    deferred.grace = HOUR;
    let files = *expire(&fake, &deferred).unwrap().deferred.unwrap().totals();
    fake.advance(DAY);

    let options = MaintainOptions::new(vec![TablePattern::parse("*").unwrap()]);
    let warehouse = Fakes([("db.t", wire(&fake))].into());
    let report = block_on(maintain(&warehouse, &|_: &str| Rules::default(), &options)).unwrap();

    assert_eq!(report.tables[0].deletions.deleted, files);
}

pub(crate) struct Frozen(pub(crate) TableMetadata);

#[async_trait]
impl calve_core::MetadataSource for Frozen {
    async fn load(&self) -> Result<TableMetadata, calve_core::PortError> {
        Ok(self.0.clone())
    }
}

#[test]
fn h01_an_unmatched_twin_keeps_its_files_through_expiry_and_sweep() {
    let (fake, first, second) = overwritten();
    let ports = Arc::new(fake.clone());
    let twin = Table::new(Arc::new(Frozen(fake.metadata())), ports.clone(), ports);
    fake.write(Write::main().add("own"));
    fake.write(Write::main().remove("own").remove("new").add("newest"));
    fake.put_file("orphan", 1);
    fake.advance(9 * DAY);

    let reports = run([("db.t", wire(&fake)), ("other.twin", twin)], |rules| rules.sweep = true);
    assert_eq!(reports[0].snapshots_expired, 3);
    assert_eq!(reports[0].errors, []);
    assert_eq!(fake.damage(&[first, second]), None);
    assert!(!fake.exists("own") && !fake.exists("orphan"));
}

#[test]
fn h01_a_shared_location_is_not_swept_against_the_policy_of_one_of_its_tables() {
    let (fake, ..) = overwritten();
    let ports = Arc::new(fake.clone());
    let twin = Table::new(Arc::new(Frozen(fake.metadata())), ports.clone(), ports);
    fake.put_file("orphan", 1);
    fake.advance(9 * DAY);
    let mut options = MaintainOptions::new(vec![TablePattern::parse("db.t").unwrap()]);
    (options.apply, options.only) = (true, vec![Step::Sweep]);
    let policy = |name: &str| {
        let mut rules = Rules::default();
        rules.sweep = name == "db.t";
        rules
    };

    let warehouse = Fakes([("db.t", wire(&fake)), ("other.twin", twin)].into());
    let report = block_on(maintain(&warehouse, &policy, &options)).unwrap();

    assert_eq!(
        report.tables[0].errors,
        [(Step::Sweep, Refusal::Overlap { table: "other.twin".into() }.into())]
    );
    assert!(fake.exists("orphan"));
}

#[test]
fn only_a_sweep_expires_nothing_and_waits_for_no_trigger() {
    let (fake, ..) = overwritten();
    fake.put_file("orphan", 1);
    fake.advance(9 * DAY);
    let mut options = MaintainOptions::new(vec![TablePattern::parse("*").unwrap()]);
    (options.apply, options.only) = (true, vec![Step::Sweep]);
    let policy = |_: &str| {
        let mut rules = Rules::default();
        (rules.sweep, rules.triggers.snapshots) = (true, Some(99));
        rules
    };

    let report = block_on(maintain(&Fakes([("db.t", wire(&fake))].into()), &policy, &options)).unwrap();

    assert_eq!(
        (&report.tables[0].errors[..], fake.snapshot_ids().len(), fake.exists("orphan")),
        (&[][..], 2, false)
    );
}

#[test]
fn h36_the_catalog_is_surveyed_once_for_all_tables_and_steps() {
    let elsewhere =
        TableMetadata::parse("/x/1", br#"{"format-version": 2, "location": "/x", "last-updated-ms": 0}"#);
    struct Counted(TableMetadata, AtomicUsize);
    #[async_trait]
    impl calve_core::MetadataSource for Counted {
        async fn load(&self) -> Result<TableMetadata, calve_core::PortError> {
            self.1.fetch_add(1, Ordering::Relaxed);
            Ok(self.0.clone())
        }
    }
    let (counted, (fake, ..)) = (Arc::new(Counted(elsewhere.unwrap(), AtomicUsize::new(0))), overwritten());
    let other = Table::new(counted.clone(), Arc::new(fake.clone()), Arc::new(fake.clone()));

    let reports = run([("db.t", wire(&fake)), ("other.t", other)], |rules| rules.sweep = true);

    assert_eq!((reports[0].snapshots_expired, counted.1.load(Ordering::Relaxed)), (1, 1));
}

#[test]
fn h36_a_policy_can_ignore_a_table_that_never_loads() {
    let (fake, ..) = overwritten();
    let corrupt = FakeTable::new().with_faults(|_| Some(Fault::Fail(ErrorKind::Invalid)));
    let tables = || [("db.t", wire(&fake)), ("other.t", wire(&corrupt))];
    assert_eq!(run(tables(), |_| {})[0].snapshots_expired, 0);
    let ignore = |rules: &mut Rules| rules.ignored.names.push(TablePattern::parse("other.t").unwrap());
    assert_eq!(run(tables(), ignore)[0].snapshots_expired, 1);
}

#[test]
fn deletes_that_never_work_are_waited_for_once_for_all_tables() {
    let fakes = [1, 2, 3].map(|n| {
        let (fake, name) = (FakeTable::new(), format!("old{n}"));
        fake.set_uuid(&format!("00000000-0000-4000-8000-00000000010{n}"));
        // All fakes have one location, so each must use up the names of files that the others have.
        for _ in 0..n * 5 {
            let id = fake.write(Write::main().add("x"));
            fake.remove_ref("main");
            fake.remove_snapshot(id);
        }
        fake.write(Write::main().add(&name));
        fake.write(Write::main().remove(&name));
        fake
    });
    let busy = |call: &Call| matches!(call, Call::Delete(_)).then_some(Fault::Fail(ErrorKind::Throttled));
    let table = |at: usize| wire(&fakes[at]).with_deleter(Arc::new(fakes[at].with_faults(busy)));
    let time_ms = || fakes.iter().map(calve_core::Clock::now_ms).sum::<i64>();
    let started_ms = time_ms();

    let reports = run([("db.a", table(0)), ("db.b", table(1)), ("db.c", table(2))], |_| {});

    assert!(reports.iter().all(|report| report.deletions.failed.count > 0), "{reports:?}");
    assert!((75_000..120_000).contains(&(time_ms() - started_ms)), "{}", time_ms() - started_ms);
}

/// Its one table never loads, and leaves the listing when the counter runs down.
struct Dropping(AtomicUsize);

#[async_trait]
impl Warehouse for Dropping {
    async fn table_names(&self) -> Result<Vec<String>, Error> {
        Ok(Vec::from_iter((self.0.fetch_sub(1, Ordering::Relaxed) > 1).then(|| "db.t".to_owned())))
    }

    async fn open_table(&self, name: &str, _: Budget) -> Result<(Table, TableMetadata), Error> {
        Err(calve_core::PortError::not_found(name).into())
    }
}

#[test]
fn a_table_that_is_dropped_during_the_run_is_skipped_and_one_that_is_still_listed_fails() {
    for (listings, is_dropped) in [(1, true), (2, false)] {
        let options = MaintainOptions::new(vec![TablePattern::parse("*").unwrap()]);
        let warehouse = Dropping(AtomicUsize::new(listings + 1));
        let report = block_on(maintain(&warehouse, &|_: &str| Rules::default(), &options)).unwrap();
        assert_eq!(
            (report.tables[0].is_skipped, report.tables[0].errors.is_empty()),
            (is_dropped, is_dropped)
        );
    }
}
