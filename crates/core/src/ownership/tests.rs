use serde_json::{Value, json};

use super::*;
use crate::FileKind;
use crate::internal::{EarlierJournal, Overlaps, VersionSearch, is_unclaimed_commit};
use crate::{ListedTable, PathMap};

fn metadata(file: &str, mut fields: Value) -> TableMetadata {
    for (name, default) in
        [("format-version", json!(2)), ("last-updated-ms", json!(0)), ("location", json!("/t"))]
    {
        fields.as_object_mut().unwrap().entry(name).or_insert(default);
    }
    TableMetadata::parse(file, fields.to_string().as_bytes()).unwrap()
}

/// A version of `/t`, written at the time of its number, after the versions in `log`.
fn version(name: &str, log: &[&str], mut fields: Value) -> TableMetadata {
    let time = |name: &str| name.trim_start_matches('v').split('-').next().unwrap().parse::<i64>().unwrap();
    let file = |name: &str| format!("/t/metadata/{name}.metadata.json");
    fields["metadata-log"] =
        log.iter().map(|it| json!({"timestamp-ms": time(it), "metadata-file": file(it)})).collect();
    (fields["last-updated-ms"], fields["table-uuid"]) = (time(name).into(), "u".into());
    metadata(&file(name), fields)
}

#[test]
fn h01_tables_overlap_by_location_data_path_or_uuid() {
    let table = |uuid: &str, location: &str, data: &str| {
        let fields =
            json!({"table-uuid": uuid, "location": location, "properties": {"write.data.path": data}});
        TableLocations::new(&metadata("f", fields), &PathRules::default())
    };
    let first = table("a", "s3://b/db/t", "s3://b/pool");
    for (other, overlaps) in [
        (table("b", "s3a://b/db//t/", ""), true),
        (table("b", "s3://b/db/t/inner", ""), true),
        (table("b", "s3://b", ""), true),
        (table("b", "s3://b/other", "s3://b/db/t/x"), true),
        (table("b", "s3://b/pool", ""), true),
        (table("a", "s3://c/moved", ""), true),
        (table("b", "s3://b/db/t_old", ""), false),
        (table("b", "s3://b/db/t-old", ""), false),
        (table("b", "s3://c/db/t", ""), false),
        (table("b", "s3://b/other", "s3://b/pool"), false),
    ] {
        let found = Overlaps::new([Some(&first), None, Some(&other)]);
        assert_eq!(
            [found.of(&first).contains(&2), found.of(&other).contains(&0)],
            [overlaps; 2],
            "{other:?}"
        );
        assert_eq!(found.groups([(0, &first), (2, &other)].into()).len(), if overlaps { 1 } else { 2 });
    }
}

#[test]
fn h36_a_table_that_fails_to_load_is_placed_by_its_metadata_file() {
    let (rules, error) = (PathRules::default(), PortError::invalid("db.b", "corrupt"));
    let ours = TableLocations::new(&metadata("/t/metadata/v1", json!({})), &rules);
    let overlaps = |file: Option<&str>| {
        let listed = ListedTable { metadata_file: file.map(str::to_owned), ..ListedTable::new("db.b") };
        TableLocations::of_unloaded(&listed, &error, &rules)
            .map(|it| !Overlaps::new([Some(&it)]).of(&ours).is_empty())
    };
    let files = [None, Some("/t/metadata/1-a.metadata.json"), Some("/u/metadata/1-a.metadata.json")];
    assert_eq!(files.map(overlaps), [None, Some(true), Some(false)]);
}

#[test]
fn h36_a_table_that_imported_files_overlaps_their_owner() {
    let rules = PathRules::default();
    let [owner, mut importer] =
        ["/t", "/u"].map(|it| TableLocations::new(&metadata("f", json!({"location": it})), &rules));
    let mut files = crate::FileBatch::default();
    files.push("/t/data/p=1/a.parquet", crate::FileKind::Data, 1);
    importer.add_files(&files, &|_| None, &rules);
    assert_eq!(Overlaps::new([Some(&importer)]).of(&owner), [0].into());
}

#[test]
fn h03_an_import_from_a_data_path_counts_even_if_both_tables_write_there() {
    let rules = PathRules::default();
    let table = |location, data| {
        TableLocations::new(
            &metadata("f", json!({"location": location, "properties": {"write.data.path": data}})),
            &rules,
        )
    };
    for own_data in ["/u/data", "/lake/shared", "/lake"] {
        let (mut importer, mut files) = (table("/u", own_data), crate::FileBatch::default());
        files.push("/lake/shared/p=1/a.parquet", crate::FileKind::Data, 1);
        importer.add_files(&files, &|_| None, &rules);
        assert_eq!(
            Overlaps::new([Some(&importer)]).of(&table("/t", "/lake/shared")),
            [0].into(),
            "{own_data}"
        );
    }
}

#[test]
fn h03_an_import_counts_however_many_folders_the_others_came_from() {
    let rules = PathRules::default();
    let [owner, bystander, mut importer] = ["/w/db/t", "/v/db/t", "/u"]
        .map(|it| TableLocations::new(&metadata("f", json!({"location": it})), &rules));
    let mut files = crate::FileBatch::default();
    (0..3000).for_each(|n| files.push(&format!("/w/db/s{n}/a.parquet"), crate::FileKind::Data, 1));
    files.push("/w/db/t/data/a.parquet", crate::FileKind::Data, 1);
    importer.add_files(&files, &|_| None, &rules);
    let overlaps = Overlaps::new([Some(&importer)]);
    assert_eq!([overlaps.of(&owner), overlaps.of(&bystander)], [[0].into(), [].into()]);
}

#[test]
fn h36_another_tables_location_within_a_shared_data_path_is_not_owned() {
    let (rules, ours) = (
        PathRules::default(),
        metadata("f", json!({"location": "/w/t", "properties": {"write.object-storage.path": "/w"}})),
    );
    let [own, other] =
        [&ours, &metadata("f", json!({"location": "/w/u"}))].map(|it| TableLocations::new(it, &rules));
    let other_locations = Overlaps::new([Some(&own), Some(&other)]).locations_within(&own);
    let evidence = Evidence { other_locations, ..Evidence::default() };
    let ownership =
        Ownership::decide(&ours, &rules, Action::CleanUp, &evidence, &IgnoredTables::default()).unwrap();
    let keeps = |path| ownership.keeps(FileRef::new(path, crate::FileKind::Data, 0), path).is_some();
    assert_eq!(["/w/u/data/f", "/w/0101/t/f", "/w/t/data/f"].map(keeps), [true, false, false]);
}

#[test]
fn h36_an_old_commit_that_the_catalog_never_took_counts_unless_calve_made_it() {
    const ID: &str = "0e059d4b-e5e8-41af-a763-76cbf3a3d0bc";
    let current = version("3-c", &["2-b"], json!({}));
    let adding = |list: &str| {
        version(
            &format!("4-{ID}"),
            &["3-c"],
            json!({"snapshots": [{"snapshot-id": 1, "timestamp-ms": 0, "manifest-list": list}]}),
        )
    };
    let cases = [
        (adding("/t/snap-1"), 3_600_000),
        (adding("/t/snap-1"), 5),
        (adding(&format!("/t/snap-1-{ID}")), 3_600_000),
    ];
    assert_eq!(
        cases.map(|(found, now_ms)| is_unclaimed_commit(&found, &current, now_ms)),
        [true, false, false]
    );
}

#[test]
fn h36_a_second_line_of_commits_is_told_from_a_failed_commit() {
    let snapshots = json!([{"snapshot-id": 1, "timestamp-ms": 0, "manifest-list": "/t/list"}]);
    let current = version("3-c", &["1-a", "2-b"], json!({"snapshots": snapshots}));
    let tagged = json!({"snapshots": snapshots, "refs": {"keep": {"snapshot-id": 1, "type": "tag"}}});
    for (found, is_second) in [
        (version("4-x", &["3-c"], json!({})), false),
        (version("3-x", &["2-b"], json!({})), false),
        (version("2-b", &["1-a"], json!({})), false),
        (version("4-x", &["3-c"], tagged), true),
        (version("5-y", &["3-c", "4-x"], json!({})), true),
        (version("3-y", &["1-a", "2-x"], json!({})), true),
    ] {
        assert_eq!(is_second_line(&found, &current), is_second, "{}", found.file());
    }
    let listed =
        ["2-b", "3-x", "4-x", "4-y", "5-y", "9-z"].map(|name| format!("/t/metadata/{name}.metadata.json"));
    assert_eq!(VersionSearch(&current).worth_reading(&listed), listed[2..]);
}

#[test]
fn h36_a_file_system_table_that_went_on_after_its_registration_is_a_second_line() {
    let registered = version("v2", &["v1"], json!({}));
    assert_eq!(
        VersionSearch(&registered).next_folder_version().as_deref(),
        Some("/t/metadata/v3.metadata.json")
    );
    assert!(is_second_line(&version("v3", &["v1", "v2"], json!({})), &registered));
}

#[test]
fn old_metadata_files_stay_while_a_twin_logs_them() {
    let (rules, ours) = (PathRules::default(), version("2-b", &["1-a"], json!({})));
    let keeps = |overlapping| {
        let evidence = Evidence { overlapping, ..Evidence::default() };
        let ownership =
            Ownership::decide(&ours, &rules, Action::Commit, &evidence, &IgnoredTables::default());
        ownership.unwrap().commit("id", 0, Change::Remove(Default::default())).keeps_old_versions
    };
    assert_eq!(
        [keeps(vec![]), keeps(vec![("db.old".into(), version("1-a", &[], json!({})))])],
        [false, true]
    );
}

#[test]
fn a_moved_table_finds_its_earlier_journal_but_a_copy_not_the_originals() {
    let log = json!([{"timestamp-ms": 1, "metadata-file": "/old/metadata/1-a.metadata.json"}]);
    let moved = metadata("/t/metadata/2-b.metadata.json", json!({"last-updated-ms": 5, "metadata-log": log}));
    let earlier =
        EarlierJournal { folder: "/old/metadata/_calve".into(), location: Some("/old".into()), left_ms: 5 };
    assert_eq!(earlier_journals(&moved, &PathRules::default()), [earlier]);
    let mapped = PathRules { map: PathMap::new([("/t", "/copy")]), ..PathRules::default() };
    assert_eq!(earlier_journals(&moved, &mapped), []);
}

#[test]
fn a_table_of_another_format_keeps_the_files_in_its_location() {
    let ours = metadata("f", json!({"location": "/w/t"}));
    let own = "00000-0-0e059d4b-e5e8-41af-a763-76cbf3a3d0bc.parquet";
    let files = [
        format!("/w/t/p=1/{own}"),
        format!("/w/t/data/{own}"),
        format!("/w/t/data/csv/{own}"),
        "/w/t/data/dt=1/000000_0".into(),
        "/w/t/metadata/00001-a.metadata.json".into(),
        "/w/t/metadata/000000_0".into(),
    ];
    let links = ["", "/data", "/metadata"].map(|it| (format!("/w/t{it}"), format!("/real/t{it}")));
    for (location, ignored, kept) in [
        // What `migrate` leaves of the Hive table.
        ("file:/w/t/", "none", [true, false, false, true, false, true]),
        ("/w", "none", [true, false, false, true, false, true]),
        ("/real/t", "none", [true, false, false, true, false, true]),
        ("/w/t/data", "none", [false, true, true, true, false, false]),
        ("/real/t/data", "none", [false, true, true, true, false, false]),
        ("/w/t/data/csv", "none", [false, false, true, false, false, false]),
        ("/w/t/data", "db.*", [false; 6]),
        ("/w/t2", "none", [false; 6]),
    ] {
        let mut other = ListedTable::new("db.other");
        other.locations.push(location.into());
        let evidence = Evidence { foreign_tables: vec![other], links: links.to_vec(), ..Evidence::default() };
        let ignored = IgnoredTables { names: vec![TablePattern::parse(ignored).unwrap()], uuids: Vec::new() };
        for (action, kind) in [(Action::CleanUp, FileKind::Data), (Action::RemoveOrphans, FileKind::Orphan)] {
            let ownership =
                Ownership::decide(&ours, &PathRules::default(), action, &evidence, &ignored).unwrap();
            let reason = |is_kept: bool| is_kept.then(|| KeptReason::OtherTable("db.other".into()));
            assert_eq!(
                files.each_ref().map(|it| ownership.keeps(FileRef::new(it, kind, 0), it)),
                kept.map(reason),
                "{location}"
            );
        }
    }
}

#[test]
fn an_entry_with_iceberg_metadata_in_a_place_of_the_table_keeps_every_file() {
    let properties = json!({"write.data.path": "/w/data", "write.metadata.path": "/w/new"});
    let ours = metadata("f", json!({"location": "/w/t", "properties": properties}));
    for (folder, location, is_kept) in [
        ("file:/w/new", None, true),
        ("/w/t/metadata", None, true),
        ("/far", Some("/w/t"), true),
        ("/w/view/metadata", None, false),
        ("/w/t/nested/metadata", None, false),
    ] {
        let mut other = ListedTable::new("db.other");
        other.locations.extend(location.map(str::to_owned));
        other.metadata_file = Some(format!("{folder}/00001-a.metadata.json"));
        let evidence = Evidence { foreign_tables: vec![other], ..Evidence::default() };
        let (rules, ignored) = (PathRules::default(), IgnoredTables::default());
        let ownership = Ownership::decide(&ours, &rules, Action::CleanUp, &evidence, &ignored).unwrap();
        let list = FileRef::new("/w/t/metadata/snap-1.avro", FileKind::ManifestList, 0);
        assert_eq!(ownership.keeps(list, list.path).is_some(), is_kept);
        assert_eq!(ownership.may_delete_old_versions(), !is_kept);
        let outside = FileRef::new("/w/data/f", FileKind::Data, 0);
        assert_eq!(ownership.keeps(outside, outside.path).is_some_and(|it| it.is_elsewhere()), is_kept);
    }
}
