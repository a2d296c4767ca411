use std::fs;

use insta::assert_snapshot;

use crate::support::{Fixture, masked};
use crate::warehouse::Warehouse;

pub(crate) fn with_policy(policy: &str) -> Warehouse {
    let warehouse = Warehouse::new();
    fs::write(warehouse.home().join("p.toml"), policy).unwrap();
    warehouse
}

#[test]
fn previews_then_maintains_past_a_broken_table() {
    let _masked = masked();
    let warehouse = with_policy("[defaults]\nolder-than = '0s'\n[tables.'db.v?']\nwhen-snapshots = 99\n");
    let files = || warehouse.tables.each_ref().map(Fixture::files);
    let before = files();
    assert_snapshot!(warehouse.run(&["maintain", "*", "--policy=p.toml"]).screen());
    assert_eq!(files(), before);

    warehouse.register("db", "a\"b", "/warehouse/fixtures/v1/gone.metadata.json");
    assert_snapshot!(
        warehouse.run(&["maintain", "*", "--policy=p.toml", "--yes", "--prometheus=m"]).screen()
    );
    assert_eq!(files()[0], before[0]);
    let metrics = fs::read_to_string(warehouse.home().join("m")).unwrap();
    for line in ["calve_maintain_exit_code 1", r#"calve_table_exit_code{table="db.a\"b"} 1"#] {
        assert!(metrics.lines().any(|it| it == line), "{metrics}");
    }
}

#[test]
fn expires_what_java_does_and_sweeps_only_where_asked() {
    let warehouse = with_policy("[defaults]\nmerge = false\n[tables.'logs.*']\nsweep = true\n");
    warehouse.tables.iter().for_each(|table| table.write("data/stray", "x"));
    let before = warehouse.tables.each_ref().map(Fixture::files);
    let run =
        warehouse.run(&["maintain", "*", "--policy=p.toml", "--older-than=0s", "--yes", "--json"]).exits(0);
    assert_eq!(run.json()["files"]["orphan"]["count"], 1);
    for (at, table) in warehouse.tables.iter().enumerate() {
        let mut gone = &before[at] - &table.files();
        gone.retain(|file| !file.ends_with(".metadata.json"));
        assert_eq!(gone.remove("data/stray"), at == 2);
        assert_eq!(gone, table.expected("deleted_files"));
    }
}

#[test]
fn h01_a_table_that_is_registered_twice_loses_no_file() {
    let _masked = masked();
    let warehouse = with_policy("[defaults]\nmerge = false\nsweep = true\nolder-than = '0s'\n");
    warehouse.register("backup", "sales", &warehouse.metadata_location(1));
    let before = warehouse.tables[1].files();
    assert_snapshot!(warehouse.run(&["maintain", "db.sales", "--policy=p.toml", "--yes"]).screen());
    assert_eq!(
        before.difference(&warehouse.tables[1].files()).find(|it| !it.ends_with(".metadata.json")),
        None
    );
}

#[test]
fn a_misspelt_key_or_pattern_is_an_error() {
    let _masked = masked();
    let warehouse = with_policy("[defaults]\n\nolder_than = '7d'\n");
    assert_snapshot!(warehouse.run(&["maintain", "*", "--policy=p.toml"]).screen());
    assert_snapshot!(warehouse.run(&["maintain", "db"]).screen());
}

#[test]
fn a_misspelt_section_stops_the_run_before_its_table_gets_the_defaults() {
    let warehouse = with_policy("[defaults]\nolder-than = '0s'\n[tables.'db.slaes']\nskip = true\n");
    let before = warehouse.tables[1].files();
    let run = warehouse.run(&["maintain", "*", "--policy=p.toml", "--yes"]).exits(2);
    assert!(run.stderr.contains(r#"did you mean "db.sales"?"#), "{}", run.stderr);
    assert_eq!(warehouse.tables[1].files(), before);
}

#[test]
fn h38_a_flag_never_shortens_a_tables_own_section() {
    for own in ["older-than = '36500d'", "retain-last = 99"] {
        let warehouse = with_policy(&format!("[defaults]\nmerge = false\n[tables.'db.sales']\n{own}\n"));
        let before = warehouse.tables.each_ref().map(Fixture::files);
        warehouse
            .run(&["maintain", "*", "--policy=p.toml", "--older-than=0s", "--retain-last=1", "--yes"])
            .exits(0);
        let is_whole = |at: usize| warehouse.tables[at].files().is_superset(&before[at]);
        assert_eq!([0, 1, 2].map(is_whole), [false, true, false], "{own}");
    }
}

#[test]
fn only_takes_one_step_and_never_turns_one_on() {
    let warehouse = with_policy("[defaults]\nolder-than = '0s'\n[tables.'logs.*']\nsweep = true\n");
    warehouse.tables.iter().for_each(|table| table.write("data/stray", "x"));
    let before = warehouse.tables.each_ref().map(Fixture::files);
    warehouse.run(&["maintain", "*", "--policy=p.toml", "--only=sweep", "--yes"]).exits(0);
    let gone = [0, 1, 2].map(|at| Vec::from_iter(&before[at] - &warehouse.tables[at].files()));
    assert_eq!(gone, [&[][..], &[], &["data/stray"]]);
}

const COMPACT: &str = "[defaults]\nolder-than = '0s'\nmerge = false\n\
    [tables.'db.sales']\ncompact = true\ncompact-min-files = 2\n";

#[test]
fn a_quiet_table_is_compacted_where_the_policy_asks() {
    let _masked = masked();
    let warehouse = with_policy(&COMPACT.replace("merge = false", "when-snapshots = 99"));
    let files = || warehouse.tables.each_ref().map(Fixture::files);
    let before = files();
    assert_snapshot!(warehouse.run(&["maintain", "*", "--policy=p.toml"]).screen());
    warehouse.run(&["maintain", "*", "--policy=p.toml", "--only=expire,merge", "--yes"]).exits(0);
    assert_eq!(files(), before);

    let line = ["maintain", "db.sales", "--policy=p.toml", "--yes", "--json", "--prometheus=m"];
    let table = warehouse.run(&line).exits(0).json()["tables"][0].take();
    assert_eq!(
        [&table["compaction"]["rewritten"]["count"], &table["compaction"]["written"]["count"]],
        [2, 1]
    );
    assert!(table["status"] == "done" && table["snapshots_expired"] == 0, "{table}");
    let metrics = fs::read_to_string(warehouse.home().join("m")).unwrap();
    assert!(metrics.contains("calve_table_compacted_files{table=\"db.sales\"} 2\n"), "{metrics}");
    assert_eq!(warehouse.run(&line).exits(0).json()["tables"][0]["status"], "quiet");
}

#[test]
fn the_head_that_a_compaction_replaced_lasts_until_a_later_run() {
    let warehouse = with_policy(COMPACT);
    let table = &warehouse.tables[1];
    let mut read_now = &table.files() - &table.expected("deleted_files");
    read_now.retain(|file| file.starts_with("data/"));
    let line = ["maintain", "db.sales", "--policy=p.toml", "--yes", "--json"];
    let result = warehouse.run(&line).exits(0).json()["tables"][0].take();
    assert!(result["compaction"]["written"]["count"] == 1 && result["snapshots_expired"] != 0, "{result}");
    assert!(table.files().is_superset(&read_now));
    warehouse.run(&line).exits(0);
    assert!(!table.files().is_superset(&read_now));
}

#[test]
fn only_compact_takes_no_other_step_and_never_turns_it_on() {
    let warehouse = with_policy(COMPACT);
    let before = warehouse.tables.each_ref().map(Fixture::files);
    let run = warehouse.run(&["maintain", "logs.*", "--policy=p.toml", "--only=compact", "--yes"]).exits(0);
    assert!(run.stderr.contains("sets compact = true for none"), "{}", run.stderr);
    warehouse.run(&["maintain", "*", "--policy=p.toml", "--only=compact", "--yes"]).exits(0);
    let after = warehouse.tables.each_ref().map(Fixture::files);
    assert_eq!([0, 1, 2].map(|at| after[at] == before[at]), [true, false, true]);
    assert!(after[1].is_superset(&before[1]));
}

#[test]
fn a_mirror_is_skipped_by_the_compaction_and_still_expired() {
    let warehouse = with_policy(COMPACT);
    warehouse.tables[1].write("_delta_log/00000000000000000000.json", "{}");
    let run = warehouse.run(&["maintain", "db.sales", "--policy=p.toml", "--json"]).exits(0);
    let table = &run.json()["tables"][0];
    assert_eq!(
        [&table["skipped_steps"][0]["step"], &table["skipped_steps"][0]["code"]],
        ["compact", "other_format"]
    );
    assert_ne!(table["snapshots_expired"], 0);
}

#[test]
fn an_encrypted_table_is_skipped_by_the_compaction_and_the_merge() {
    let warehouse = with_policy("[defaults]\ncompact = true\n");
    warehouse.tables[1].edit_metadata(|metadata| metadata["properties"]["encryption.key-id"] = "k".into());
    let before = warehouse.tables[1].files();
    let run =
        |step| warehouse.run(&["maintain", "db.sales", "--policy=p.toml", "--only", step, "--json", "--yes"]);

    let skipped = run("compact").exits(0).json()["tables"][0]["compaction"]["skipped"].take();
    let refusal = run("merge").exits(0).json()["tables"][0]["skipped_steps"][0]["reason"].take();

    assert_eq!(skipped[0]["reason"], "the table is encrypted");
    assert!(refusal.as_str().unwrap().contains("the table is encrypted"));
    assert_eq!(warehouse.tables[1].files(), before);
}

#[test]
fn h03_a_registration_under_another_catalog_name_loses_no_file() {
    let warehouse = with_policy("[defaults]\nolder-than = '0s'\nsweep = true");
    let sql = "INSERT INTO iceberg_tables VALUES ('old', 'db', 'sales', $1, NULL)";
    warehouse.execute(sql, &[&warehouse.metadata_location(1)]);
    let before = warehouse.tables[1].files();
    let maintain = ["maintain", "db.sales", "--policy=p.toml", "--catalog-name=lake", "--yes"];
    for _ in 0..2 {
        assert!(warehouse.run(&maintain).exits(0).stdout.contains("old.db.sales"));
        assert!(warehouse.tables[1].files().is_superset(&before));
        // The second run finds the kept files as orphans.
        before.iter().for_each(|file| {
            warehouse.tables[1].write(file, fs::read(warehouse.tables[1].root.join(file)).unwrap())
        });
    }
}
