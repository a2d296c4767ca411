use serde_json::{Value, json};

use super::recount::{Needs, Recount};
use super::*;
use crate::planner::{OnMissing, PlanError};
use crate::{Manifests, Refusal, SnapshotRoot, TableMetadata};

fn counts(live_files: u64, size: u64, has_last_block: bool) -> ManifestCounts {
    let totals = Some(ManifestTotals { has_last_block, ..ManifestTotals::default() });
    ManifestCounts { live_files, size: Some(size), totals }
}

#[test]
fn h41_a_manifest_is_whole_if_its_length_or_its_last_block_says_so() {
    for (length, found, is_whole) in [
        (100, counts(5, 90, false), true),
        (100, counts(4, 100, false), true),
        (100, counts(6, 100, false), true),
        (100, counts(4, 90, false), false),
        (100, counts(4, 90, true), false),
        (100, counts(6, 90, false), false),
        (100, counts(6, 90, true), true),
        (0, counts(4, 90, false), false),
        (0, counts(4, 90, true), true),
        (100, counts(4, 110, true), true),
        (100, ManifestCounts { live_files: 4, size: None, totals: None }, false),
    ] {
        let row = ManifestFile { length, live_files_count: Some(5), ..ManifestFile::without_counts("m") };
        assert_eq!(
            check_entry_count(&row, &PathMap::default(), found).is_ok(),
            is_whole,
            "{length} {found:?}"
        );
    }
}

/// Manifests are named by their entries, as in `a:AAE` for two ADDED and one EXISTING. A `!` after the last
/// manifest of a list says that its last block is full, and one within a name that the manifest was cut.
type Commit = (&'static str, Value);

/// Whether the newest snapshot may have lost files. The oldest `expired` snapshots are gone.
fn is_cut(history: &[Commit], expired: usize) -> bool {
    is_cut_at(history, expired, history.len() - 1)
}

fn is_cut_at(history: &[Commit], expired: usize, doubted: usize) -> bool {
    let snapshot = |(id, (_, summary)): (usize, &Commit)| {
        json!({"snapshot-id": id, "parent-snapshot-id": id.checked_sub(1), "timestamp-ms": id,
            "manifest-list": id.to_string(), "summary": summary})
    };
    let snapshots = Vec::from_iter(history.iter().enumerate().skip(expired).map(snapshot));
    let json = json!({"format-version": 2, "location": "/t", "last-updated-ms": 0, "snapshots": snapshots});
    let metadata = TableMetadata::parse("/t/v1.metadata.json", json.to_string().as_bytes()).unwrap();
    let roots = SnapshotRoot::all(&metadata, metadata.snapshots());
    let list = |root: &SnapshotRoot| {
        let text = history[root.snapshot.id().0 as usize].0;
        let row = |name| ManifestFile { length: 9, ..ManifestFile::without_counts(name) };
        let mut list = Manifests::new(text.trim_end_matches('!').split_whitespace().map(row).collect(), 1);
        list.has_last_block = !text.ends_with('!');
        list
    };

    let (mut recount, head) = (Recount::default(), &roots[doubted - expired]);
    recount.doubt(head.clone(), OnMissing::Fail, list(head).len());
    loop {
        match recount.needs(|_| None, || roots.clone()) {
            Ok(Some(Needs::Lists(lists))) => {
                lists.iter().for_each(|(at, it)| recount.add_list(*at, Ok(list(it))))
            }
            Ok(Some(Needs::Manifests(rows))) => {
                for row in rows {
                    let [added, existing, deleted] =
                        ['A', 'E', 'D'].map(|it| row.path.matches(it).count() as u64);
                    let totals =
                        ManifestTotals { added_files: added, deleted_files: deleted, ..Default::default() };
                    let size = Some(if row.path.contains('!') { 8 } else { 9 });
                    let found = ManifestCounts { live_files: added + existing, size, totals: Some(totals) };
                    recount.add_manifest(&row, &PathMap::default(), Ok(found));
                }
            }
            Ok(None) => return false,
            Err(PlanError::Refused(Refusal::Shortfall { .. })) => return true,
            Err(other) => panic!("{other}"),
        }
    }
}

fn total(files: u64) -> Value {
    json!({"total-data-files": files.to_string()})
}

fn adding(added: u64, files: u64) -> Value {
    json!({"added-data-files": added.to_string(), "total-data-files": files.to_string()})
}

#[test]
fn h41_a_wrong_total_is_no_loss() {
    let first = ("a:AA", total(2));
    let rewrite = json!({"operation": "replace", "total-data-files": "3", "manifests-created": "1", "manifests-kept": "0"});
    for (why, history, expired) in [
        ("the parent lacks as many", vec![("a:A", total(3)), ("b:A a:A!", total(4))], 0),
        ("DELETED entries explain it", vec![first.clone(), ("b:DE!", total(2))], 0),
        ("the summary's own additions are there", vec![first.clone(), ("c:A b:DE!", adding(1, 3))], 0),
        ("no block can be missing", vec![first.clone(), ("c:A b:DE", adding(1, 3))], 1),
        ("a whole child vouches for it", vec![first.clone(), ("a:AA!", total(3)), ("b:A a:AA", total(4))], 1),
        ("the summary counts the manifests", vec![first.clone(), ("b:EE!", rewrite)], 1),
        ("only the parent was cut", vec![("a:A!", total(4)), ("b:AAA a:A", total(5))], 0),
    ] {
        assert!(!is_cut(&history, expired), "{why}");
    }
}

#[test]
fn h14_a_lost_row_or_entry_is_not_taken_for_a_wrong_total() {
    let (first, second) = (("a:A", total(1)), ("b:A a:A", total(2)));
    for (why, history, expired) in [
        ("a manifest of the parent is gone", vec![first.clone(), second.clone(), ("c:A b:A!", total(3))], 0),
        ("whatever the blocks say", vec![first.clone(), second.clone(), ("c:A b:A", adding(1, 3))], 0),
        ("its own manifest is gone", vec![first.clone(), ("a:A!", total(2))], 0),
        ("although it also deleted a file", vec![first.clone(), ("b:D!", adding(1, 1))], 0),
        ("it was written from a cut list", vec![first.clone(), ("b:A!", total(2)), ("c:A b:A", total(3))], 0),
        ("a mended total hides it", vec![("b:A a:A", total(3)), ("b:A!", total(2))], 0),
        ("nothing else is known", vec![first.clone(), ("b:A!", total(2))], 1),
        ("its child is cut as well", vec![first.clone(), ("b:A!", total(2)), ("c:A b:A!", total(3))], 1),
        ("its parent is empty", vec![("!", total(1)), ("c:A b:A", total(3))], 0),
        ("both list a cut manifest", vec![("a!:A", total(2)), ("b:A a!:A", total(3))], 0),
    ] {
        assert!(is_cut(&history, expired), "{why}");
    }
}

#[test]
fn h14_a_commit_on_a_list_that_ends_with_a_full_block_does_not_clear_that_list() {
    let history = [("a:A", total(1)), ("c:A b:A!", total(3)), ("d:A c:A b:A", total(4))];
    assert_eq!([1, 2].map(|doubted| is_cut_at(&history, 1, doubted)), [true, false]);
}
