use std::sync::Arc;

use calve_core::inspect::{Fault, Verification};
use calve_core::{
    ErrorKind, FileBatch, FileKind, ManifestFile, ManifestList, ManifestReader, Manifests, MetadataSource,
    PortError, SnapshotId, TableMetadata, async_trait,
};
use calve_engine::{Error, Table};
use calve_fake::{Call, FakeTable, Write};
use futures::executor::block_on;
use serde_json::{Value, json};

use crate::support::*;

fn verify(fake: &FakeTable) -> Verification {
    block_on(wire(fake).verify()).unwrap()
}

fn faults(found: &Verification) -> Vec<(Fault, Vec<SnapshotId>)> {
    found.problems.iter().map(|it| (it.fault.clone(), it.snapshots.ids().collect())).collect()
}

/// The fake, with each list's rows edited as they are read.
struct Edited(FakeTable, fn(&mut Vec<ManifestFile>));

#[async_trait]
impl ManifestReader for Edited {
    async fn manifests(&self, list: &ManifestList) -> Result<Manifests, PortError> {
        let mut manifests = self.0.manifests(list).await?;
        self.1(&mut manifests.rows);
        Ok(manifests)
    }

    async fn live_files(&self, manifest: &ManifestFile) -> Result<FileBatch, PortError> {
        self.0.live_files(manifest).await
    }
}

fn with_rows(edit: fn(&mut Vec<ManifestFile>)) -> (Verification, SnapshotId) {
    let fake = Arc::new(FakeTable::new());
    let id = fake.write(Write::main().add("a").add("b"));
    let table =
        Table::new(fake.clone(), Arc::new(Edited((*fake).clone(), edit)), fake.clone()).with_lister(fake);
    (block_on(table.verify()).unwrap(), id)
}

struct Fixed(TableMetadata);

#[async_trait]
impl MetadataSource for Fixed {
    async fn load(&self) -> Result<TableMetadata, PortError> {
        Ok(self.0.clone())
    }
}

/// A table whose snapshot 2 follows 1, with `fields` laid over its metadata.
fn with_metadata(fields: Value) -> Verification {
    let mut json = json!({
        "format-version": 1, "location": FakeTable::LOCATION, "last-updated-ms": 0, "current-snapshot-id": 2,
        "snapshots": [snapshot(1, None), snapshot(2, Some(1))],
    });
    json.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let metadata = TableMetadata::parse("v1.metadata.json", json.to_string().as_bytes()).unwrap();
    let fake = Arc::new(FakeTable::new());
    block_on(Table::new(Arc::new(Fixed(metadata)), fake.clone(), fake.clone()).with_lister(fake).verify())
        .unwrap()
}

fn snapshot(id: i64, parent: Option<i64>) -> Value {
    json!({"snapshot-id": id, "parent-snapshot-id": parent, "timestamp-ms": id, "manifests": []})
}

#[test]
fn h25_every_problem_is_reported_with_its_refs_and_the_newest_whole_snapshot() {
    let (fake, first, second) = overwritten();
    let third = fake.write(Write::main().add("last"));
    fake.tag("v1", first);
    fake.lose_file("old");
    fake.put_file("last", 7);

    let found = verify(&fake);

    let resized = Fault::WrongSize { recorded: 100, found: 7 };
    assert_eq!(faults(&found), [(resized, vec![third]), (Fault::Missing, vec![first])]);
    assert_eq!(Vec::from_iter(found.problems[1].snapshots.refs().map(|(name, _)| name)), ["v1"]);
    assert_eq!(found.newest_whole.map(|snapshot| snapshot.id()), Some(second));
}

#[test]
fn h14_a_truncated_or_corrupt_file_is_damage_but_a_denied_read_is_an_error() {
    let fake = FakeTable::new();
    let id = fake.write(Write::main().add("a").add("b"));
    let failing = |list: bool, fault| {
        let when = move |call: &Call| {
            matches!((call, list), (Call::ReadList(_), true) | (Call::ReadManifest(_), false))
        };
        block_on(wire(&on_call(&fake, when, usize::MAX, move |_| Some(fault))).verify())
    };
    let short = Fault::Unreadable(
        "truncated: it has 1 live entries, but its manifest list counts 2, and it has 49 of 50 bytes".into(),
    );
    assert_eq!(faults(&failing(false, calve_fake::Fault::Truncate).unwrap()), [(short, vec![id])]);
    let total = Fault::WrongTotal { total: "total-data-files", recorded: 2, found: 0 };
    assert_eq!(faults(&failing(true, calve_fake::Fault::Truncate).unwrap()), [(total, vec![id])]);
    for list in [true, false] {
        let corrupt = failing(list, calve_fake::Fault::Fail(ErrorKind::Invalid)).unwrap();
        assert_eq!(faults(&corrupt), [(Fault::Unreadable("injected failure".into()), vec![id])]);
        assert!(matches!(failing(list, calve_fake::Fault::Fail(ErrorKind::Denied)), Err(Error::Port(_))));
    }
}

#[test]
fn h27_a_failed_listing_is_no_damage() {
    let (fake, ..) = overwritten();
    let denied = |_: &FakeTable| Some(calve_fake::Fault::Fail(ErrorKind::Denied));
    let fake = on_call(&fake, |call| matches!(call, Call::List(_)), 1, denied);
    assert!(matches!(block_on(wire(&fake).verify()), Err(Error::Port(_))));
}

#[test]
fn h05_a_data_file_that_is_live_twice_is_found_under_any_spelling() {
    for again in ["a", "s3a://bucket/table/data/a", "s3://bucket/table//data/a"] {
        let fake = FakeTable::new();
        fake.write(
            Write::main()
                .add("a")
                .add_as("v", FileKind::PositionDeletes)
                .add_as("v", FileKind::PositionDeletes),
        );
        let apart = fake.write(Write::main().add(again));
        let merged = fake.write(Write::main().merging());
        fake.write(Write::main().remove("a"));
        assert_eq!(faults(&verify(&fake)), [(Fault::Duplicate, vec![apart, merged])], "{again}");
    }
    let (found, id) = with_rows(|rows| rows.push(rows[0].clone()));
    assert_eq!(faults(&found), [(Fault::Duplicate, vec![id])]);
}

#[test]
fn h41_a_wrong_count_and_a_wrong_manifest_length_are_only_notes() {
    let miscounted = [
        (1, with_rows(|rows| rows[0].live_files_count = Some(1))),
        (3, with_rows(|rows| rows[0].live_files_count = Some(3))),
    ];
    for (recorded, (found, _)) in miscounted {
        assert!(found.is_whole() && found.damaged.is_empty());
        assert_eq!(found.notes[0].fault, Fault::WrongCount { recorded, found: 2 });
    }

    let (found, _) = with_rows(|rows| rows[0].length = 9);
    assert!(found.is_whole() && found.damaged.is_empty());
    assert_eq!(found.notes[0].fault, Fault::WrongSize { recorded: 9, found: 50 });
}

#[test]
fn h04_files_outside_the_location_are_checked_too() {
    let fake = FakeTable::new();
    let id = fake.write(Write::main().add("s3://other/x/a").add("s3://other/y/b"));
    assert!(verify(&fake).is_whole());
    fake.lose_file("s3://other/y/b");
    fake.put_file("s3://bucket/y/b", 100);
    assert_eq!(faults(&verify(&fake)), [(Fault::Missing, vec![id])]);
}

#[test]
fn a_snapshot_that_expires_during_the_check_is_no_damage() {
    let (fake, ..) = overwritten();
    let racing = on_call(
        &fake,
        |call| matches!(call, Call::List(_)),
        1,
        |fake| {
            fake.remove_snapshot(fake.snapshot_ids()[0]);
            fake.lose_file("old");
            None
        },
    );
    assert!(verify(&racing).is_whole());
}

#[test]
fn refs_and_logs_must_agree() {
    let entry = |id: i64, time_ms: i64| json!({"snapshot-id": id, "timestamp-ms": time_ms});
    let version = |time_ms: i64| json!({"metadata-file": "f", "timestamp-ms": time_ms});
    let cases = [
        (
            json!({"refs": {"t": {"snapshot-id": 9, "type": "tag"}}}),
            "the ref \"t\" points at snapshot 9, which is not there",
        ),
        (
            json!({"refs": {"main": {"snapshot-id": 1, "type": "branch"}}}),
            "current-snapshot-id is 2, but main points at 1",
        ),
        (
            json!({"snapshots": [snapshot(1, Some(2)), snapshot(2, Some(1))]}),
            "snapshot 1 is its own ancestor",
        ),
        (json!({"snapshot-log": [entry(1, 1)]}), "the snapshot log ends with 1, but main points at 2"),
        (
            json!({"snapshot-log": [entry(1, 99_000), entry(2, 2)]}),
            "the snapshot log is not in the order of time",
        ),
        (
            json!({"metadata-log": [version(99_000), version(2)]}),
            "the metadata log is not in the order of time",
        ),
    ];
    for (fields, problem) in cases {
        assert_eq!(
            Vec::from_iter(with_metadata(fields).problems.iter().map(|it| it.fault.to_string())),
            [problem]
        );
    }
    let untidy = with_metadata(json!({"snapshot-log": [entry(7, 0), entry(2, 2)]}));
    assert!(untidy.is_whole() && matches!(untidy.notes[0].fault, Fault::UntidyLog(_)));
}
