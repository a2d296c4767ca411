//! Totals that a writer got wrong, and lists that were cut short, through every workflow.

use std::sync::Arc;

use calve_core::inspect::Fault as Finding;
use calve_core::merge::MergeOptions;
use calve_core::{OrphanOptions, Refusal, SnapshotId};
use calve_engine::{Error, Table};
use calve_fake::{Call, FakeTable, Fault, Write};
use futures::executor::block_on;

use crate::support::*;

fn sweep(table: &Table) -> Result<(), Error> {
    block_on(async { table.orphans(&OrphanOptions::default()).await?.apply().await }).map(drop)
}

fn merge(fake: &FakeTable) -> Result<Option<SnapshotId>, Error> {
    let table = wire(fake).with_writer(Arc::new(fake.clone()));
    block_on(async { table.merge_manifests(&MergeOptions::default()).await?.apply().await })
        .map(|it| it.snapshot_id)
}

fn cutting(fake: &FakeTable, id: SnapshotId, times: usize) -> FakeTable {
    let list = Call::ReadList(fake.metadata().snapshot(id).unwrap().manifest_list().unwrap().into());
    on_call(fake, move |call| *call == list, times, |_| Some(Fault::Truncate))
}

#[test]
fn h41_a_wrong_total_stops_nothing_and_a_merge_mends_it() {
    for total in ["99", "1"] {
        let (fake, ..) = overwritten();
        fake.write(Write::main().add("more").merging().summary("total-data-files", total));
        fake.put_file("orphan", 1);
        fake.advance(9 * DAY);

        let verified = block_on(wire(&fake).verify()).unwrap();
        assert!(verified.is_whole());
        assert!(
            matches!(verified.notes[..], [ref it] if matches!(it.fault, Finding::WrongTotal { found: 3, .. }))
        );
        _ = expire(&fake, &everything()).unwrap();
        sweep(&wire(&fake)).unwrap();
        assert_clean(&fake);

        let merged = merge(&fake).unwrap().unwrap();
        assert_eq!(fake.metadata().snapshot(merged).unwrap().summary()["total-data-files"], "3");
        assert_eq!(merge(&fake), Ok(None));
    }
}

#[test]
fn h14_a_cut_list_stops_every_workflow_although_the_totals_were_wrong_before() {
    // Once, as a download that ends early, and for good.
    for times in [1, usize::MAX] {
        let fake = FakeTable::new();
        fake.write(Write::main().add("a").summary("total-data-files", "2"));
        fake.write(Write::main().add("b").summary("total-data-files", "3"));
        let head = fake.write(Write::main().add("c").summary("total-data-files", "4"));
        fake.advance(9 * DAY);
        let (files, cut) = (fake.files(), || cutting(&fake, head, times));

        let errors = [expire(&cut(), &everything()).err(), sweep(&wire(&cut())).err(), merge(&cut()).err()];

        let list = fake.metadata().current_snapshot().unwrap().manifest_list().unwrap().to_owned();
        assert!(errors.iter().all(|it| it.as_ref().unwrap().to_string().contains(&list)), "{errors:?}");
        assert!(!block_on(wire(&cut()).verify()).unwrap().is_whole());
        assert_eq!(fake.files(), files);
    }
}

#[test]
fn an_override_for_a_short_list_lasts_until_its_cleanup_is_done() {
    let (fake, ..) = overwritten();
    let head = fake.write(Write::main().add("more").summary("total-data-files", "99"));
    let cut = cutting(&fake, head, usize::MAX);
    let mut options = with_grace();
    assert!(matches!(expire(&cut, &options), Err(Error::Refused(Refusal::Shortfall { expected: 99, .. }))));

    options.ignore_summary_totals = true;
    _ = expire(&cut, &options).unwrap();
    fake.advance(2 * HOUR);

    assert_eq!(resume(&cut).finished_intents.len(), 1);
}
