use std::fs;

use insta::assert_snapshot;
use serde_json::json;

use crate::support::*;

fn littered() -> Fixture {
    let table = Fixture::new("v2");
    for file in [
        "data/p=1/failed.parquet",
        "data/p=1/failed2.parquet",
        "metadata/failed.avro",
        "data/_SUCCESS",
        "notes/keep.txt",
    ] {
        table.write(file, "litter");
    }
    fs::write(table.root.join("data/being-written.parquet"), "young").unwrap();
    table
}

#[test]
fn the_preview_is_a_funnel() {
    let (table, _masked) = (littered(), masked());
    let before = table.files();
    let screens = ["", " --older-than 1h", " --yes"]
        .map(|more| table.run(&format!("orphans orders --exclude notes{more}")).screen());
    assert_snapshot!(screens.join("\n"));
    assert_eq!(
        Vec::from_iter(&before - &table.files()),
        ["data/p=1/failed.parquet", "data/p=1/failed2.parquet", "metadata/failed.avro"]
    );
}

#[test]
fn every_seed_depth_and_an_inventory_give_the_same_files() {
    let table = littered();
    let row = |file: String| {
        format!(
            "{}/{file};{}\r\n",
            table.location(),
            if file.contains("being") { "" } else { "2020-01-01 00:00:00" }
        )
    };
    fs::write(
        table.scratch.path().join("inventory.csv"),
        format!("File_Path;Last_Modified\r\n{}", String::from_iter(table.files().into_iter().map(row))),
    )
    .unwrap();
    let orphans = |flag| {
        table.run(&format!("orphans orders --list list {flag}")).exits(0);
        let mut paths = Vec::from_iter(table.list().iter().map(|line| line["path"].to_string()));
        paths.sort();
        paths
    };
    let expected = orphans("--dry-run");
    assert_eq!(expected.len(), 4);
    for flag in ["--seed-depth 0", "--seed-depth 1", "--seed-depth 5", "--file-list inventory.csv"] {
        assert_eq!(orphans(flag), expected, "{flag}");
    }
}

#[test]
fn h04_a_partition_folder_that_starts_with_an_underscore_is_not_hidden() {
    let table = Fixture::new("v2");
    table.edit_metadata(|metadata| metadata["partition-specs"][0]["fields"] = json!([{"name": "_c"}]));
    ["data/_c=1/orphan", "data/_d=1/hidden"].iter().for_each(|file| table.write(file, "x"));
    let before = table.files();
    table.run("orphans orders --yes").exits(0);
    assert_eq!(Vec::from_iter(&before - &table.files()), ["data/_c=1/orphan"]);
}

#[cfg(unix)]
#[test]
fn h08_links_are_never_followed_and_folders_stay() {
    use std::os::unix::fs::symlink;
    let table = Fixture::new("v2");
    table.write("../outside/victim", "x");
    table.write("data/empty-afterwards/orphan", "x");
    symlink(table.scratch.path().join("outside"), table.root.join("out")).unwrap();
    symlink(table.root.join("data"), table.root.join("alias")).unwrap();
    let before = table.files();

    let sweep = table.run("orphans orders --yes --json").exits(0).json();

    assert_eq!(Vec::from_iter(&before - &table.files()), ["data/empty-afterwards/orphan"]);
    assert_eq!(sweep["skipped"].as_array().unwrap().len(), 2);
    assert!(table.root.join("out/victim").exists() && table.root.join("data/empty-afterwards").is_dir());
}

#[cfg(unix)]
#[test]
fn h08_no_way_through_a_link_reaches_a_live_or_foreign_file() {
    use std::os::unix::fs::symlink;
    let table = Fixture::new("v2");
    table.write("../outside/victim", "x");
    symlink(table.scratch.path().join("outside"), table.root.join("out")).unwrap();
    symlink(table.root.join("data"), table.root.join("alias")).unwrap();
    let before = table.files();
    let through_links = before
        .iter()
        .filter_map(|file| Some(format!("alias/{}", file.strip_prefix("data/")?)))
        .chain(["out/victim".into()]);
    let rows = before
        .iter()
        .cloned()
        .chain(through_links)
        .map(|file| format!("{}/{file},2020-01-01\n", table.root.display()));
    fs::write(
        table.scratch.path().join("inventory.csv"),
        format!("file_path,last_modified\n{}", String::from_iter(rows)),
    )
    .unwrap();

    for flag in ["--location alias", "--location out", "--file-list inventory.csv"] {
        table.run(&format!("orphans orders --yes {flag}"));
        assert!(table.files() == before && table.root.join("out/victim").exists(), "{flag}");
    }
}

#[cfg(unix)]
#[test]
fn h08_excluding_a_linked_folder_does_not_give_up_its_target() {
    let table = Fixture::new("v2");
    fs::rename(table.root.join("data"), table.root.join("real")).unwrap();
    std::os::unix::fs::symlink("real", table.root.join("data")).unwrap();
    let before = table.files();
    table.run("orphans orders --yes --exclude data").exits(0);
    assert_eq!(table.files(), before);
}

#[test]
fn h01_metadata_that_cannot_be_parsed_stays_and_refuses_if_it_names_another_table() {
    let table = Fixture::new("v2");
    table.write("metadata/a.metadata.json", "{");
    let before = table.files();
    table.run("orphans orders --yes").exits(0);
    assert_eq!(table.files(), before);
    table.write(
        "metadata/b.metadata.json",
        r#"{"table-uuid": "other", "format-version": 2, "snapshots": [{}]}"#,
    );
    assert!(table.run("orphans orders").exits(3).stderr.contains("another table"));
}

#[cfg(unix)]
#[test]
fn h08_a_live_file_that_is_a_link_refuses_the_sweep() {
    let table = Fixture::new("v2");
    let live = table.files().into_iter().find(|file| file.starts_with("data/")).unwrap();
    fs::rename(table.root.join(&live), table.root.join("data/target")).unwrap();
    std::os::unix::fs::symlink("target", table.root.join(&live)).unwrap();
    assert!(table.run("orphans orders --yes").exits(3).stderr.contains(&live));
}

#[test]
fn a_relative_location_starts_at_the_tables_and_cannot_leave_it() {
    let table = littered();
    table.write("../data/beside.parquet", "x");
    let before = table.files();
    for location in ["data", "./data/", "data/./p=1", &format!("{}/data", table.location())] {
        let sweep = table.run(&format!("orphans orders --json --location {location}")).exits(0).json();
        assert!(sweep["location"].as_str().unwrap().starts_with(&format!("{}/data/", table.root.display())));
        assert_eq!(sweep["funnel"]["orphaned"]["count"], 2, "{location}");
    }
    let beside = format!("--allow-root {}", table.root.parent().unwrap().display());
    for location in ["..", "../data", "data/../../data"] {
        let run = table.run(&format!("orphans orders --yes {beside} --location {location}"));
        assert!(run.exits(2).stderr.contains("cannot hold `..`"));
    }
    assert!(
        table.run("orphans orders --yes --location orders/data").exits(0).stderr.contains("holds no file")
    );
    assert_eq!(table.files(), before);

    table.run("orphans orders --location metadata --save-plan plan").exits(0);
    table.run("apply plan --yes").exits(0);
    assert_eq!(Vec::from_iter(&before - &table.files()), ["metadata/failed.avro"]);
    assert!(table.scratch.path().join("data/beside.parquet").exists());
}

#[cfg(unix)]
#[test]
fn invisible_characters_are_escaped_wherever_a_name_is_written() {
    const FOLDER: &str = "data/\u{1b}\u{7f}\u{9b}\u{61c}\u{200f}\u{2028}\u{202e}\u{2066}";
    let table = Fixture::new("v2");
    table.write(&format!("{FOLDER}/a"), "x");
    let run = table.run("orphans orders --json --list list --save-plan plan").exits(0);
    let file = |name| fs::read_to_string(table.scratch.path().join(name)).unwrap();
    for text in [&run.stdout, &file("list"), &file("plan"), &table.run("orphans orders").stdout] {
        assert!(text.contains("202e") && !text.contains(|c| FOLDER[5..].contains(c)), "{text}");
    }
    assert!(run.json()["largest_folders"][0]["folder"].as_str().unwrap().contains(FOLDER));
    assert_eq!(table.list()[0]["path"], format!("{}/{FOLDER}/a", table.root.display()));
    table.run("apply plan --yes").exits(0);
    assert!(!table.root.join(FOLDER).join("a").exists());
}
