//! The `metadata.json` of a history, with summaries as long as Spark's.

use serde_json::{Value, json};

use super::History;
use super::history::{Commit, Status, snapshot_id, uuid};
use crate::COLUMNS;
use crate::manifests::ROWS;

/// 2024-06-01, so that every snapshot is old enough to expire.
const START_MS: u64 = 1_717_200_000_000;
const FILE_BYTES: u64 = 1 << 28;

impl History {
    /// The metadata of this history, for a table at `location`.
    pub fn metadata_json(&self, location: &str) -> String {
        let last = self.commits.len() as u64;
        let logged = |at| format!(r#"{{"timestamp-ms":{},"snapshot-id":{}}}"#, time_ms(at), snapshot_id(at));
        let log: Vec<_> = (1..=last).map(logged).collect();
        let snapshots: Vec<_> = self.commits.iter().map(|it| snapshot(it, location).to_string()).collect();
        let head = json!({
            "format-version": 2,
            "table-uuid": uuid(location),
            "location": location,
            "last-sequence-number": last,
            "last-updated-ms": time_ms(last),
            "last-column-id": COLUMNS,
            "current-schema-id": 0,
            "schemas": [table_schema()],
            "default-spec-id": 0,
            "partition-specs": [{"spec-id": 0, "fields": []}],
            "last-partition-id": 999,
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "properties": {},
            "current-snapshot-id": snapshot_id(last),
            "refs": {"main": {"snapshot-id": snapshot_id(last), "type": "branch"}},
            "metadata-log": [],
        });
        let mut json = head.to_string();
        json.pop();
        format!(r#"{json},"snapshots":[{}],"snapshot-log":[{}]}}"#, snapshots.join(","), log.join(","))
    }
}

pub(super) fn table_schema() -> Value {
    let column = |id| {
        let ty = if id % 2 == 0 { "string" } else { "long" };
        json!({"id": id, "name": format!("column_{id}"), "required": false, "type": ty})
    };
    json!({"type": "struct", "schema-id": 0, "fields": (1..=COLUMNS).map(column).collect::<Value>()})
}

fn snapshot(commit: &Commit, location: &str) -> Value {
    let count = |status: Status| commit.written().map(|it| it.counts[status as usize]).sum::<u64>();
    let (added, deleted) = (count(Status::Added), count(Status::Deleted));
    let total: u64 = commit.manifests.iter().map(|manifest| manifest.live()).sum();
    let mut snapshot = json!({
        "sequence-number": commit.sequence,
        "snapshot-id": snapshot_id(commit.sequence),
        "timestamp-ms": time_ms(commit.sequence),
        "summary": {
            "operation": commit.operation,
            "spark.app.id": "application_1717200000000_0001",
            "added-data-files": added.to_string(),
            "deleted-data-files": deleted.to_string(),
            "added-records": (added * ROWS as u64).to_string(),
            "added-files-size": (added * FILE_BYTES).to_string(),
            "changed-partition-count": "1",
            "total-records": (total * ROWS as u64).to_string(),
            "total-files-size": (total * FILE_BYTES).to_string(),
            "total-data-files": total.to_string(),
            "total-delete-files": "0",
            "total-position-deletes": "0",
            "total-equality-deletes": "0",
        },
        "manifest-list": format!("{location}/metadata/{}", commit.list_name),
        "schema-id": 0,
    });
    if commit.sequence > 1 {
        snapshot["parent-snapshot-id"] = snapshot_id(commit.sequence - 1).into();
    }
    snapshot
}

fn time_ms(sequence: u64) -> u64 {
    START_MS + sequence * 1000
}
