use calve_core::{
    AddSnapshot, Change, Commit, CommitOutcome, Committer, MAIN_BRANCH, MetadataSource, Removal, SnapshotId,
    TableMetadata,
};
use serde_json::json;

/// Valid v2 metadata with four snapshots on `main`, to register for [`catalog`]. Their lists do not exist.
pub fn sample_metadata(location: &str) -> Vec<u8> {
    let (id, time) = (|n: i64| (1 << 62) + n, |n: i64| 1_700_000_000_000 + n);
    let snapshot = |n| {
        let mut snapshot = json!({
            "snapshot-id": id(n), "sequence-number": n, "timestamp-ms": time(n), "schema-id": 0,
            "summary": {"operation": "append"}, "manifest-list": format!("{location}/metadata/snap-{n}.avro"),
        });
        if n > 1 {
            snapshot["parent-snapshot-id"] = id(n - 1).into();
        }
        snapshot
    };
    let log = |n| json!({"snapshot-id": id(n), "timestamp-ms": time(n)});
    let metadata = json!({
        "format-version": 2, "table-uuid": "5f0c9a3e-7d1b-4c62-9e48-0b6a2d7c1f35", "location": location,
        "last-sequence-number": 4, "last-updated-ms": time(4), "last-column-id": 1, "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": [{"id": 1, "name": "id", "required": false, "type": "long"}]}],
        "default-spec-id": 0, "partition-specs": [{"spec-id": 0, "fields": []}], "last-partition-id": 999,
        "default-sort-order-id": 0, "sort-orders": [{"order-id": 0, "fields": []}], "properties": {},
        "current-snapshot-id": id(4), "refs": {"main": {"snapshot-id": id(4), "type": "branch"}},
        "snapshots": Vec::from_iter((1..=4).map(snapshot)), "snapshot-log": Vec::from_iter((1..=4).map(log)),
    });
    metadata.to_string().into_bytes()
}

/// Checks a catalog on a scratch v1 or v2 table with two snapshots that no ref points at. It changes the table.
pub async fn catalog(source: &dyn MetadataSource, committer: &dyn Committer) {
    let load = async || source.load().await.expect("the table loads");
    let ids =
        |metadata: &TableMetadata| Vec::from_iter(metadata.snapshots().iter().map(|snapshot| snapshot.id()));
    let commit_id = |n: u8| format!("00000000-0000-4000-8000-0000000000{n:02}");
    let commit = async |n, base: &TableMetadata, change| {
        let commit = Commit::new(commit_id(n), base.last_updated_ms() + 1, change);
        committer.commit(base, &commit).await.expect("the commit has an outcome")
    };
    let remove = |id| Change::Remove(Removal::of_snapshots([id]));

    let first = load().await;
    let loose: Vec<_> =
        ids(&first).into_iter().filter(|id| first.refs().values().all(|r| r.snapshot_id != *id)).collect();
    assert!(loose.len() >= 2, "the table needs two snapshots without a ref");

    assert_eq!(commit(1, &first, remove(loose[0])).await, CommitOutcome::Committed);
    let second = load().await;
    assert_eq!(
        ids(&second),
        Vec::from_iter(ids(&first).into_iter().filter(|id| *id != loose[0])),
        "loads are not cached"
    );
    assert_eq!((second.uuid(), second.refs()), (first.uuid(), first.refs()));
    assert_eq!(second.metadata_log().last().map(|entry| entry.metadata_file.as_str()), Some(first.file()));

    let head = second.current_snapshot().expect("the table has a main branch");
    let new_id = SnapshotId(head.id().0 ^ 0x5555);
    let sequence_number =
        second.field::<i64>("last-sequence-number").expect("a number").map_or(0, |last| last + 1);
    let snapshot = json!({
        "snapshot-id": new_id, "parent-snapshot-id": head.id(), "timestamp-ms": second.last_updated_ms() + 1,
        "sequence-number": if second.format_version() > 1 { sequence_number } else { 0 },
        "summary": {"operation": "replace"}, "manifest-list": head.manifest_list(),
    });
    let add = AddSnapshot::new(MAIN_BRANCH, serde_json::from_str(&snapshot.to_string()).expect("a snapshot"));
    assert_eq!(commit(2, &second, Change::AddSnapshot(add)).await, CommitOutcome::Committed);
    let third = load().await;
    assert_eq!(third.current_snapshot().map(|snapshot| snapshot.id()), Some(new_id));

    assert_eq!(
        commit(3, &second, remove(loose[1])).await,
        CommitOutcome::Conflict,
        "main has moved since that base"
    );
    for n in 1..=3 {
        committer.tidy(&third, &commit_id(n)).await.expect("tidying works");
    }
    let last = load().await;
    assert_eq!(
        (last.file(), ids(&last)),
        (third.file(), ids(&third)),
        "a conflict and tidying change nothing"
    );
    assert_eq!(
        commit(4, &last, remove(loose[1])).await,
        CommitOutcome::Committed,
        "the same change on a fresh base"
    );
}
