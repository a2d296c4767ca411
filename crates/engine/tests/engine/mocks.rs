//! Retries, aborts and call counts, on mocks of the three ports that an engine brings.

use std::sync::Arc;

use calve_core::{
    CleanupLevel, DeleteBatch, ErrorKind, FileBatch, FileDeleter, FileKind, ManifestFile, ManifestList,
    ManifestReader, Manifests, MetadataSource, PortError, SnapshotId, TableMetadata, async_trait,
};
use calve_engine::{Error, Garbage, Status, Table, clean_up, unreferenced_files};
use calve_fake::FakeTable;
use futures::executor::block_on;
use mockall::{Sequence, mock};
use serde_json::json;

mock! {
    Source {}
    #[async_trait]
    impl MetadataSource for Source {
        async fn load(&self) -> Result<TableMetadata, PortError>;
    }
}

mock! {
    Reader {}
    #[async_trait]
    impl ManifestReader for Reader {
        async fn manifests(&self, list: &ManifestList) -> Result<Manifests, PortError>;
        async fn live_files(&self, manifest: &ManifestFile) -> Result<FileBatch, PortError>;
    }
}

mock! {
    Deleter {}
    #[async_trait]
    impl FileDeleter for Deleter {
        async fn delete(&self, batch: &DeleteBatch) -> Vec<Result<(), PortError>>;
    }
}

/// Snapshot 1 lists `m1` and `shared`; snapshots 2 and 3 list `m2` and `shared`. Only `m1` holds `dead`.
const READS: [(&str, &[&str]); 6] = [
    ("/t/list1", &["/t/m1", "/t/shared"]),
    ("/t/list2", &["/t/m2", "/t/shared"]),
    ("/t/list3", &["/t/m2", "/t/shared"]),
    ("/t/m1", &["/t/dead", "/t/live"]),
    ("/t/m2", &["/t/live"]),
    ("/t/shared", &["/t/other"]),
];

fn metadata(ids: &[i64]) -> TableMetadata {
    let snapshot =
        |id| json!({"snapshot-id": id, "timestamp-ms": id, "manifest-list": format!("/t/list{id}")});
    let snapshots = Vec::from_iter(ids.iter().map(snapshot));
    let json = json!({"format-version": 2, "location": "/t", "last-updated-ms": 9, "snapshots": snapshots});
    TableMetadata::parse("/t/v1.metadata.json", json.to_string().as_bytes()).unwrap()
}

/// Expects `failures` failed reads of `failing`, and then each file to be read as often as `times` allows.
fn reader(
    failing: &'static str,
    kind: ErrorKind,
    failures: usize,
    times: std::ops::Range<usize>,
) -> MockReader {
    let mut reader = MockReader::new();
    let error = PortError::new(kind, failing, "mocked");
    if failures > 0 && failing.contains("list") {
        reader
            .expect_manifests()
            .withf(move |list| list.path == failing)
            .times(failures)
            .return_const(Err(error));
    } else if failures > 0 {
        reader
            .expect_live_files()
            .withf(move |manifest| manifest.path == failing)
            .times(failures)
            .return_const(Err(error));
    }
    for (path, children) in READS {
        if path.contains("list") {
            let rows =
                Manifests::new(children.iter().copied().map(ManifestFile::without_counts).collect(), 1);
            reader
                .expect_manifests()
                .withf(move |list| list.path == path)
                .times(times.clone())
                .return_const(Ok(rows));
        } else {
            let mut files = FileBatch::default();
            children.iter().for_each(|child| files.push(child, FileKind::Data, 1));
            reader
                .expect_live_files()
                .withf(move |it| it.path == path)
                .times(times.clone())
                .return_const(Ok(files));
        }
    }
    reader
}

fn table(ids: &[i64], reader: MockReader, deleter: MockDeleter) -> Table {
    let mut source = MockSource::new();
    source.expect_load().return_const(Ok(metadata(ids)));
    Table::new(Arc::new(source), Arc::new(reader), Arc::new(deleter)).with_clock(Arc::new(FakeTable::new()))
}

/// A deleter without expectations fails on any call.
fn scan(reader: MockReader) -> Result<Garbage, Error> {
    block_on(unreferenced_files(&table(&[1, 2, 3], reader, MockDeleter::new()), &[SnapshotId(1)]))
}

#[test]
fn each_file_is_read_once_and_the_garbage_comes_by_kind() {
    let garbage = scan(reader("", ErrorKind::Other, 0, 1..2)).unwrap();
    let of = |kind| Vec::from_iter(garbage.files_of(kind).map(|file| file.unwrap().path));
    assert_eq!(
        [FileKind::Data, FileKind::Manifest, FileKind::ManifestList].map(of),
        [["/t/dead"], ["/t/m1"], ["/t/list1"]]
    );
}

#[test]
fn a_transient_read_error_is_retried() {
    for (path, _) in READS {
        assert_eq!(scan(reader(path, ErrorKind::Transient, 12, 1..2)).unwrap().totals().total().count, 3);
    }
}

#[test]
fn any_other_read_error_aborts_at_once_with_the_files_name() {
    for (path, _) in READS {
        for kind in [ErrorKind::NotFound, ErrorKind::Denied, ErrorKind::Invalid] {
            assert_eq!(scan(reader(path, kind, 1, 0..2)).unwrap_err().to_string(), format!("{path}: mocked"));
        }
    }
}

#[test]
fn a_load_is_retried_and_its_failure_reads_nothing() {
    let mut source = MockSource::new();
    let (busy, clock) = (PortError::new(ErrorKind::Throttled, "catalog", "busy"), Arc::new(FakeTable::new()));
    source.expect_load().times(14..24).return_const(Err(busy.clone()));
    let table = Table::new(Arc::new(source), Arc::new(MockReader::new()), Arc::new(MockDeleter::new()));
    let started_ms = calve_core::Clock::now_ms(&*clock);
    assert_eq!(block_on(unreferenced_files(&table.with_clock(clock.clone()), &[])).unwrap_err(), busy.into());
    assert_eq!(calve_core::Clock::now_ms(&*clock) - started_ms, 75_000);
}

#[test]
fn h24_children_are_deleted_before_their_parents() {
    let (mut deleter, mut order) = (MockDeleter::new(), Sequence::new());
    for path in ["/t/dead", "/t/m1", "/t/list1"] {
        deleter
            .expect_delete()
            .withf(move |batch| batch.paths() == [path])
            .once()
            .in_sequence(&mut order)
            .return_const(vec![Ok(())]);
    }
    let table = table(&[2, 3], reader("", ErrorKind::Other, 0, 1..2), deleter);
    assert_eq!(
        block_on(clean_up(&table, &metadata(&[1, 2, 3]), CleanupLevel::All)).unwrap().status(),
        Status::Done
    );
}

#[test]
fn outcomes_that_do_not_match_the_batch_confirm_nothing() {
    let mut deleter = MockDeleter::new();
    deleter.expect_delete().once().return_const(vec![Ok(()), Ok(())]);
    let table = table(&[2, 3], reader("", ErrorKind::Other, 0, 1..2), deleter);
    let deletions = block_on(clean_up(&table, &metadata(&[1, 2, 3]), CleanupLevel::All)).unwrap().deletions;
    assert_eq!((deletions.deleted.total().count, deletions.failed.count), (0, 1));
}

#[test]
fn a_cleanup_before_the_commit_deletes_nothing() {
    let table = table(&[1, 2, 3], MockReader::new(), MockDeleter::new());
    let report = block_on(clean_up(&table, &metadata(&[1, 2, 3]), CleanupLevel::All)).unwrap();
    assert_eq!(report.deletions.deleted.total().count, 0);
}
