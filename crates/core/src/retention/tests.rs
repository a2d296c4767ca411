use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::{Refusal, Removal, SnapshotId, TableMetadata};

const NOW: i64 = 100;

/// Snapshots as `(id, parent, timestamp)`, where parent 0 is none. `main` is at `head`.
fn table(snapshots: &[(i64, i64, i64)], head: i64, edit: impl FnOnce(&mut Value)) -> TableMetadata {
    let snapshot = |&(id, parent, time): &(i64, i64, i64)| json!({"snapshot-id": id, "parent-snapshot-id": (parent != 0).then_some(parent), "timestamp-ms": time, "manifest-list": "l"});
    let mut json = json!({
        "format-version": 2, "location": "/t", "last-updated-ms": 0, "current-snapshot-id": head,
        "snapshots": Vec::from_iter(snapshots.iter().map(snapshot)),
    });
    edit(&mut json);
    TableMetadata::parse("v1", json.to_string().as_bytes()).unwrap()
}

/// Five snapshots in a line, at the times 10 to 50.
fn line(edit: impl FnOnce(&mut Value)) -> TableMetadata {
    table(&[(1, 0, 10), (2, 1, 20), (3, 2, 30), (4, 3, 40), (5, 4, 50)], 5, edit)
}

fn retention(cutoff_ms: i64, retain_last: u64) -> Retention {
    Retention {
        older_than: Some(Cutoff::Time(cutoff_ms)),
        retain_last: Some(retain_last),
        ..Retention::default()
    }
}

fn select(metadata: &TableMetadata, retention: &Retention) -> Result<Selection, Refusal> {
    Selection::new(metadata, &retention.policy(metadata, NOW).unwrap())
}

fn expired(metadata: &TableMetadata, retention: &Retention) -> Vec<i64> {
    select(metadata, retention).unwrap().expired.iter().map(|id| id.0).collect()
}

#[test]
fn a_snapshot_expires_when_strictly_older_and_beyond_the_minimum() {
    let metadata = line(|_| {});
    assert_eq!(expired(&metadata, &retention(30, 1)), [1, 2]);
    assert_eq!(expired(&metadata, &retention(NOW, 2)), [1, 2, 3]);
    assert_eq!(expired(&metadata, &Retention::default()), [0; 0]);
    assert_eq!(select(&metadata, &retention(NOW + 1, 1)), Err(Refusal::FutureCutoff));
}

#[test]
fn h15_a_refs_setting_beats_the_caller_who_beats_the_property() {
    let properties =
        json!({"history.expire.max-snapshot-age-ms": "60", "history.expire.min-snapshots-to-keep": 3});
    let metadata = line(|json| json["properties"] = properties);
    assert_eq!(expired(&metadata, &Retention::default()), [1, 2]);
    assert_eq!(expired(&metadata, &retention(NOW, 1)), [1, 2, 3, 4]);

    for own in [("min-snapshots-to-keep", 4), ("max-snapshot-age-ms", 75)] {
        let metadata =
            line(|json| json["refs"] = json!({"main": {"snapshot-id": 5, "type": "branch", own.0: own.1}}));
        assert_eq!(expired(&metadata, &retention(NOW, 1)), [1]);
    }
}

fn age(age_ms: u64) -> Retention {
    Retention { older_than: Some(Cutoff::Age(Duration::from_millis(age_ms))), ..Retention::default() }
}

#[test]
fn h37_an_age_from_any_source_keeps_the_state_at_the_cutoff() {
    let by_property = line(|json| json["properties"] = json!({"history.expire.max-snapshot-age-ms": "65"}));
    let by_ref = line(|json| {
        json["refs"] = json!({"main": {"snapshot-id": 5, "type": "branch", "max-snapshot-age-ms": 65}});
    });
    let sources = [(line(|_| {}), age(65)), (by_property, Retention::default()), (by_ref, retention(NOW, 1))];
    for (metadata, retention) in sources {
        assert_eq!(expired(&metadata, &retention), [1, 2]);
        assert_eq!(expired(&metadata, &Retention { by_commit_time: true, ..retention.clone() }), [1, 2, 3]);
        assert_eq!(
            expired(&metadata, &Retention { snapshot_ids: vec![SnapshotId(3)], ..retention }),
            [1, 2, 3]
        );
    }
    assert_eq!(expired(&line(|_| {}), &retention(35, 1)), [1, 2, 3], "a time is taken literally");
    assert_eq!(expired(&line(|_| {}), &age(60)), [1, 2, 3], "snapshot 4 was the head at the cutoff");
}

#[test]
fn h37_a_rollback_or_a_fast_forward_within_the_age_can_be_undone() {
    let logged = |head: i64, log: &[(i64, i64)]| {
        line(|json| {
            json["current-snapshot-id"] = head.into();
            json["snapshot-log"] =
                log.iter().map(|(id, time)| json!({"snapshot-id": id, "timestamp-ms": time})).collect();
        })
    };
    assert_eq!(expired(&logged(2, &[(4, 40), (5, 50), (2, 95)]), &age(10)), [1, 3, 4]);
    assert_eq!(expired(&logged(5, &[(1, 10), (2, 20), (5, 95)]), &age(10)), [1, 3, 4]);
    assert_eq!(expired(&logged(5, &[(1, 10), (2, 20), (5, 85)]), &age(10)), [1, 2, 3, 4]);
}

#[test]
fn h37_a_replaced_table_keeps_what_it_held_before() {
    let (old, log) = ([(1, 0, 10), (2, 1, 20)], json!([{"snapshot-id": 2, "timestamp-ms": 20}]));
    for log in [log, json!([])] {
        let edit = |json: &mut Value| {
            json["snapshot-log"] = log.clone();
            json["last-updated-ms"] = 95.into();
        };
        for metadata in [table(&old, -1, edit), table(&[old[0], old[1], (3, 0, 95)], 3, edit)] {
            assert_eq!(expired(&metadata, &age(10)), [1]);
            assert_eq!(expired(&metadata, &age(4)), [1, 2]);
        }
    }
}

#[test]
fn h38_a_default_for_many_tables_never_shortens_a_tables_own_retention() {
    let default =
        |retention| Retention { older_than_is_default: true, retain_last_is_default: true, ..retention };
    let with = |key: &str, value: i64| line(|json| json["properties"] = json!({key: value}));
    let aged = with("history.expire.max-snapshot-age-ms", 65);
    assert_eq!(expired(&aged, &default(age(0))), [1, 2]);
    assert_eq!(expired(&aged, &default(retention(34, 1))), [1, 2]);
    assert_eq!(expired(&aged, &default(age(75))), [1]);
    let counted = with("history.expire.min-snapshots-to-keep", 3);
    assert_eq!(expired(&counted, &default(retention(NOW, 1))), [1, 2]);
    assert_eq!(
        expired(&line(|_| {}), &default(age(0))),
        [1, 2, 3, 4],
        "Iceberg's 5 days are not the table's own"
    );
}

#[test]
fn h15_a_tag_keeps_one_snapshot_until_the_tag_itself_ages_out_and_main_never_does() {
    let tagged = |max_age: i64| {
        line(|json| {
            json["properties"] = json!({"history.expire.max-ref-age-ms": "1"});
            json["refs"] = json!({"t": {"snapshot-id": 2, "type": "tag", "max-ref-age-ms": max_age}});
        })
    };
    assert_eq!(expired(&tagged(80), &retention(NOW, 1)), [1, 3, 4]);
    let removal = select(&tagged(79), &retention(NOW, 1)).unwrap().removal();
    assert_eq!((removal.snapshot_ids.len(), removal.refs), (4, vec!["t".to_owned()]));
}

#[test]
fn h15_young_unreferenced_snapshots_stay_and_a_missing_parent_ends_the_walk() {
    let metadata = table(&[(1, 0, 10), (3, 2, 30), (4, 3, 35), (5, 3, 90)], 3, |_| {});
    assert_eq!(expired(&metadata, &retention(50, 9)), [1, 4]);
    let cycle = table(&[(1, 2, 10), (2, 1, 20)], 2, |_| {});
    assert_eq!(expired(&cycle, &retention(NOW, 1)), [1]);
}

#[test]
fn h23_the_walk_stops_at_the_first_old_snapshot_when_times_run_backwards() {
    let metadata = table(&[(1, 0, 90), (2, 1, 10), (3, 2, 95)], 3, |_| {});
    assert_eq!(expired(&metadata, &retention(50, 1)), [2, 1]);
}

#[test]
fn explicit_ids_bypass_age_and_minimum_but_not_a_ref() {
    let named = |ids: &[i64]| Retention {
        snapshot_ids: ids.iter().copied().map(SnapshotId).collect(),
        ..retention(20, 3)
    };
    assert_eq!(expired(&line(|_| {}), &named(&[4, 99])), [1, 4]);
    assert_eq!(
        select(&line(|_| {}), &named(&[5])),
        Err(Refusal::Referenced { id: SnapshotId(5), name: "main".into() })
    );
}

#[test]
fn h21_each_writers_newest_marker_pins_the_chain_to_it_while_it_is_young() {
    let flink = json!({"flink.job-id": "j", "flink.max-committed-checkpoint-id": "7"});
    let metadata = line(|json| {
        json["snapshots"][0]["summary"] = flink.clone();
        json["snapshots"][1]["summary"] = json!({"kafka.connect.offsets.control.group": "{}"});
        json["snapshots"][2]["summary"] = flink.clone();
    });
    let pinned = |ms| Retention { writer_pin: Duration::from_millis(ms), ..retention(NOW, 1) };
    assert_eq!(expired(&metadata, &pinned(1000)), [1]);
    assert_eq!(expired(&metadata, &pinned(75)), [1, 2]);
    assert_eq!(expired(&metadata, &pinned(0)), [1, 2, 3, 4]);
    let named = Retention { snapshot_ids: vec![SnapshotId(4)], ..pinned(1000) };
    assert!(matches!(select(&metadata, &named), Err(Refusal::Pinned { .. })));
}

#[test]
fn h34_every_snapshot_that_stays_has_one_counted_reason() {
    let selection = select(&line(|_| {}), &retention(20, 2)).unwrap();
    let counts = selection.kept_counts();
    assert!(matches!(
        counts[..],
        [(KeepRule::Ref { .. }, 1), (KeepRule::RetainLast { count: 2, .. }, 1), (KeepRule::Young { .. }, 2)]
    ));
}

#[test]
fn h18_selecting_again_only_shrinks() {
    let (planned, policy) = (line(|_| {}), retention(30, 1).policy(&line(|_| {}), NOW).unwrap());
    let selection = Selection::new(&planned, &policy).unwrap();
    // A rollback frees more snapshots, and a new tag is old enough to age out at once. Neither was planned.
    let now = line(|json| {
        json["snapshots"][4]["timestamp-ms"] = 1.into();
        json["current-snapshot-id"] = 4.into();
        json["refs"] = json!({"new": {"snapshot-id": 1, "type": "tag", "max-ref-age-ms": 1}});
    });
    assert_eq!(selection.shrink(&now, &policy).removal(), Removal::of_snapshots([SnapshotId(2)]));
}

#[test]
fn unused_schemas_and_specs_go_unless_a_snapshot_might_use_any() {
    let evolved = |head_schema: Value| {
        line(|json| {
            (json["current-schema-id"], json["default-spec-id"]) = (2.into(), 2.into());
            json["schemas"] = json!([{"schema-id": 0}, {"schema-id": 1}, {"schema-id": 2}]);
            json["partition-specs"] = json!([{"spec-id": 0}, {"spec-id": 1}, {"spec-id": 2}]);
            json["snapshots"][4]["schema-id"] = head_schema;
        })
    };
    let unused = |metadata| {
        let removal =
            unused_metadata(&metadata, Removal::of_snapshots((1..5).map(SnapshotId)), &[0].into()).unwrap();
        (removal.schema_ids, removal.spec_ids)
    };
    assert_eq!(unused(evolved(1.into())), (vec![0], vec![1]));
    assert_eq!(unused(evolved(Value::Null)), (vec![], vec![1]));

    let by_dropped_column = json!({
        "format-version": 2, "location": "/t", "last-updated-ms": 0, "current-schema-id": 1, "default-spec-id": 2,
        "schemas": [{"schema-id": 0, "fields": [{"id": 7, "name": "dropped", "type": "int"}]}, {"schema-id": 1}],
        "partition-specs": [{"spec-id": 0, "fields": [{"source-id": 7}]}, {"spec-id": 1}, {"spec-id": 2}],
    });
    let by_dropped_column =
        TableMetadata::parse("/t/v1.json", by_dropped_column.to_string().as_bytes()).unwrap();
    assert_eq!(unused(by_dropped_column), (vec![], vec![1]));
}
