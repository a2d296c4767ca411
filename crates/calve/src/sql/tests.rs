use std::time::Duration;

use calve_core::{Cutoff, PrefixMismatch, SnapshotId};

use super::*;

fn parse(text: &str) -> Statement {
    Statement::parse(text).unwrap()
}

fn expiry(text: &str) -> ExpireOptions {
    let Procedure::ExpireSnapshots(options) = parse(text).procedure else { panic!("{text}") };
    options
}

#[test]
fn every_spelling_of_one_expiry_gives_the_same_options() {
    let mut expected = ExpireOptions::default();
    expected.retention.older_than = Some(Cutoff::Time(1_717_200_000_000));
    expected.retention.retain_last = Some(20);
    expected.retention.by_commit_time = true;
    for text in [
        "CALL c.system.expire_snapshots(table =>'db.t', older_than =>TIMESTAMP '2024-06-01 00:00:00.000', retain_last =>20);",
        "call c.SYSTEM.Expire_Snapshots('db.t', timestamp \"2024-06-01\", 20, NULL) -- nightly",
        "CALL system.expire_snapshots('db.t', /* why */ RETAIN_LAST => 20, older_than => DATE '2024-06-01')",
        "VACUUM TABLE s3.t EXPIRE SNAPSHOTS older_than '2024-06-01 00:00:00.000' retain_last 20;",
        "vacuum table \"s3\".db.\"t\"\r\n expire snapshots retain_last = 20 older_than = '2024-06-01'",
    ] {
        assert_eq!(expiry(text), expected, "{text}");
    }
}

#[test]
fn names_split_into_catalog_namespace_and_table() {
    for (text, catalog, namespace, table) in [
        ("CALL c.system.expire_snapshots('c.db.t')", Some("c"), "db", "t"),
        ("CALL c.system.expire_snapshots('c.t')", Some("c"), "c", "t"),
        ("CALL `my-c`.system.expire_snapshots('a.b.`it''s.v2`')", Some("my-c"), "a.b", "it's.v2"),
        ("CALL system.expire_snapshots('t')", None, "", "t"),
        ("VACUUM TABLE s3.s3.a.t REMOVE ORPHAN FILES", Some("s3"), "s3.a", "t"),
        ("VACUUM TABLE t EXPIRE SNAPSHOTS", None, "", "t"),
    ] {
        let it = parse(text);
        assert_eq!(
            (it.catalog.as_deref(), &*it.namespace.to_string(), &*it.table),
            (catalog, namespace, table)
        );
    }
}

#[test]
fn every_position_is_sparks() {
    let options = expiry(
        "CALL system.expire_snapshots('t', now() - INTERVAL 7 DAYS, 2, 4, true, ARRAY(-9223372036854775808, 7L), true)",
    );
    assert_eq!(options.retention.older_than, Some(Cutoff::Age(Duration::from_secs(7 * 86_400))));
    assert_eq!(options.retention.snapshot_ids, [SnapshotId(i64::MIN), SnapshotId(7)]);
    assert!(options.clean_expired_metadata);

    let it = parse(
        "CALL system.remove_orphan_files('t', NULL, 's3://b/t/data', true, 3, NULL, map('a, b', 'c'), \
         map('x', 'y'), 'ignore', true, true, 2)",
    );
    let Procedure::RemoveOrphanFiles(options) = &it.procedure else { panic!() };
    assert_eq!((options.location.as_deref(), options.seed_depth), (Some("s3://b/t/data"), Some(2)));
    let relative = parse("CALL system.remove_orphan_files('t', location => 'data')").procedure;
    assert!(matches!(relative, Procedure::RemoveOrphanFiles(it) if it.location.as_deref() == Some("data")));
    assert_eq!(options.prefix_mismatch, PrefixMismatch::Ignore);
    assert_eq!((it.dry_run, it.concurrency, it.most_rows), (true, Some(3), Some(20_000)));
    assert_eq!(it.paths.equal_schemes, [("a".into(), "c".into()), ("b".into(), "c".into())]);
    assert_eq!(
        (it.paths.equal_authorities, it.tuning),
        (vec![("x".into(), "y".into())], vec!["prefix_listing"])
    );

    let it = parse("CALL system.rewrite_manifests('t', false, 1)");
    assert!(matches!(it.procedure, Procedure::RewriteManifests(options) if options.spec_id == Some(1)));
}

#[test]
fn nothing_is_ignored_or_guessed() {
    for (text, cause) in [
        ("", "expected CALL"),
        ("CALL c.system.rewrite_data_files('t')", "no such procedure"),
        ("CALL c.expire_snapshots('t')", "CATALOG.system.PROCEDURE"),
        ("CALL system.expire_snapshots()", "`table` is missing"),
        ("CALL system.expire_snapshots('t', dry_run => true)", "dry_run: no such argument"),
        ("CALL system.expire_snapshots(table => 't', 5)", "cannot follow a named one"),
        ("CALL system.expire_snapshots('t', table => 'u')", "given twice"),
        ("CALL system.expire_snapshots('t', 1717200000)", "takes a time"),
        ("CALL system.expire_snapshots('t', retain_last => 0)", "at least 1"),
        ("CALL system.expire_snapshots('t', now() + INTERVAL 1 DAY)", "found `+`"),
        ("CALL system.expire_snapshots('t); ", "not closed"),
        ("CALL system.expire_snapshots('t'); CALL system.expire_snapshots('u')", "the one statement"),
        ("CALL system.remove_orphan_files('t', dry_run => 'true')", "true or false"),
        ("CALL system.remove_orphan_files('t', file_list_view => 'v')", "Spark view"),
        ("CALL system.remove_orphan_files('t', equal_schemes => map('a'))", "a map of strings"),
        ("CALL system.rewrite_manifests('t', sort_by => array('a'))", "chosen fields"),
        ("CALL system.rewrite_manifests('t', true, 0, NULL, 1)", "too many"),
        ("VACUUM CATALOG c", "expected TABLE"),
        ("VACUUM TABLE c.t EXPIRE SNAPSHOTS retain 3", "retain: no such argument"),
    ] {
        let error = Statement::parse(text).unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_bare_name_must_be_unique() {
    let tables = || ["a.t", "b.t", "b.u"].map(|name| TableName::parse(name).unwrap()).to_vec();
    assert_eq!(only_table("u", tables()).unwrap().to_string(), "b.u");
    assert_eq!(only_table("t", tables()).unwrap_err().message(), "several tables have this name: a.t, b.t");
    assert!(only_table("v", tables()).unwrap_err().is_not_found());
}
