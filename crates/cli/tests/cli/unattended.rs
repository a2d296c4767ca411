//! What a nightly run needs: a time limit, a true exit code, logs and metrics.

use std::fs;

use serde_json::{Value, json};

use crate::maintain::with_policy;
use crate::support::{Fixture, Run, calve};
use crate::warehouse::Warehouse;

const EXPIRE_ALL: &str = "[defaults]\nolder-than = '0s'\n";

fn maintain(warehouse: &Warehouse, more: &[&str]) -> Run {
    warehouse.run(&[&["maintain", "*", "--policy=p.toml"], more].concat())
}

fn sales(run: &Run) -> Value {
    run.json()["tables"].as_array().unwrap().iter().find(|it| it["table"] == "db.sales").unwrap().clone()
}

#[test]
fn a_time_limit_postpones_and_fails_nothing() {
    let warehouse = with_policy(EXPIRE_ALL);
    let files = || warehouse.tables.each_ref().map(Fixture::files);
    let before = files();
    let result = maintain(&warehouse, &["--time-limit=0s", "--yes", "--json"]).exits(0).json();
    let statuses = Vec::from_iter(result["tables"].as_array().unwrap().iter().map(|it| &it["status"]));
    assert_eq!(statuses, ["postponed"; 3]);
    assert_eq!((&result["status"], files()), (&json!("postponed"), before));

    assert_eq!(
        maintain(&warehouse, &["--time-limit=1h", "--yes", "--json"]).exits(0).json()["status"],
        "done"
    );
}

#[test]
fn a_table_that_forbids_deletes_is_merged_and_the_run_is_green() {
    let warehouse = with_policy(&format!("{EXPIRE_ALL}sweep = true"));
    warehouse.tables[1].edit_metadata(|metadata| metadata["properties"]["gc.enabled"] = "false".into());
    let before = warehouse.tables[1].files();
    let table = sales(&maintain(&warehouse, &["--yes", "--json"]).exits(0));
    let skipped = table["skipped_steps"].as_array().unwrap().iter().map(|it| [&it["step"], &it["code"]]);
    assert_eq!(Vec::from_iter(skipped), [["expire", "gc_disabled"], ["sweep", "gc_disabled"]]);
    assert!(table["manifests_replaced"] != 0 && warehouse.tables[1].files().is_superset(&before), "{table}");
    assert_eq!(sales(&maintain(&warehouse, &["--yes", "--json"]).exits(0))["status"], "skipped");
}

#[test]
fn a_refusal_never_asks_for_another_run_or_claims_work() {
    let warehouse = with_policy(&format!("{EXPIRE_ALL}max-files = 1\nmerge = false"));
    let run = maintain(&warehouse, &["--yes", "--json"]).exits(3);
    assert_eq!([&run.json()["error"]["code"], &sales(&run)["errors"][0]["code"]], ["limit", "limit"]);
    assert!(run.stderr.contains("Nothing changed."), "{}", run.stderr);

    fs::write(warehouse.home().join("p.toml"), format!("{EXPIRE_ALL}max-files = 1")).unwrap();
    let run = maintain(&warehouse, &["--yes"]).exits(3);
    assert!(run.stderr.contains("no table was maintained in full"), "{}", run.stderr);
}

#[test]
fn damage_holds_back_the_expiry_and_shows_in_the_metrics() {
    let warehouse = with_policy(&format!("{EXPIRE_ALL}verify = true"));
    let table = &warehouse.tables[1];
    let needed = &table.files() - &table.expected("deleted_files");
    fs::remove_file(table.root.join(needed.iter().find(|it| it.ends_with(".parquet")).unwrap())).unwrap();
    let before = table.files();

    let run = maintain(&warehouse, &["--yes", "--json", "--prometheus=m"]).exits(3);

    assert_eq!((&sales(&run)["errors"][0]["code"], table.files()), (&json!("damaged"), before));
    let metrics = fs::read_to_string(warehouse.home().join("m")).unwrap();
    for (name, table, value) in [
        ("problems", "sales", 1),
        ("problems", "v1", 0),
        ("snapshots", "sales", 8),
        ("snapshots", "v1", 4),
        ("manifests", "v1", 1),
    ] {
        let line = format!("calve_table_{name}{{table=\"db.{table}\"}} {value}");
        assert!(metrics.lines().any(|it| it == line), "{line}\n{metrics}");
    }
}

#[test]
fn the_log_and_the_list_name_each_table() {
    let warehouse = with_policy(EXPIRE_ALL);
    let text = maintain(&warehouse, &[]).exits(0).stderr;
    assert!(
        text.lines().any(|it| it.contains("Z info: db.sales: expire: 5 snapshots and 20 files")),
        "{text}"
    );
    assert_eq!(maintain(&warehouse, &["-q"]).exits(0).stderr, "");

    let log = maintain(&warehouse, &["--log-format=json", "--list=list", "--yes"]).exits(0).stderr;
    let lines = Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(lines.iter().all(|it| it["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()));
    assert!(lines.iter().any(|it| it["table"] == "logs.v3" && it["message"] == "merge: started"), "{log}");
    let rows = warehouse.tables[0].list();
    let is_of_sales = |row: &&Value| row["table"] == "db.sales";
    assert_eq!(rows.iter().filter(is_of_sales).count(), 20);
    assert!(rows.iter().filter(is_of_sales).all(|row| row["path"].as_str().unwrap().contains("/v2/")));
}

#[test]
fn a_preview_tells_the_files_that_wait_from_those_that_go() {
    let warehouse = with_policy(&format!("{EXPIRE_ALL}[tables.'db.sales']\ngrace = '1d'"));
    assert_eq!(maintain(&warehouse, &["--json"]).exits(0).json()["waiting"]["count"], 20);
    let text = maintain(&warehouse, &[]).stdout;
    assert!(text.contains(") now and 20 files ("), "{text}");
}

#[test]
fn a_named_checkpoint_stays_and_a_named_key_carries_over() {
    let table = Fixture::new("v2");
    let head = table.metadata()["current-snapshot-id"].clone();
    table.edit_metadata(|metadata| {
        for (at, snapshot) in metadata["snapshots"].as_array_mut().unwrap().iter_mut().enumerate() {
            if snapshot["snapshot-id"] == head {
                snapshot["summary"]["etl.watermark"] = "42".into();
            } else if at == 3 {
                snapshot["summary"]["stream.offset.0"] = "7".into();
            }
        }
    });
    let pinned = json!(table.metadata()["snapshots"][3]["snapshot-id"].to_string());
    let expires_it = |flag: &str| {
        let run = table.run(&format!("expire orders --older-than=0s --writer-pin=36500d --json{flag}"));
        run.exits(0).json()["expired_snapshot_ids"].as_array().unwrap().contains(&pinned)
    };
    assert_eq!(
        ["", " --checkpoint-key=stream", " --checkpoint-key=stream.*"].map(expires_it),
        [true, true, false]
    );

    for command in ["merge-manifests orders", "compact orders --min-files=2"] {
        table.run(&format!("{command} --carry-summary-key=etl.* --yes")).exits(0);
        let listing = table.metadata();
        let newest = listing["snapshots"].as_array().unwrap().last().unwrap();
        assert_eq!([&newest["summary"]["operation"], &newest["summary"]["etl.watermark"]], ["replace", "42"]);
    }
    assert_eq!(table.metadata()["snapshots"].as_array().unwrap().len(), 10);
}

#[test]
fn a_mistyped_command_never_suggests_one_that_changes_a_table() {
    let home = tempfile::tempdir().unwrap();
    let said = |word: &str| Run::of(calve(home.path()).args([word, "db.t"])).exits(2).stderr;
    for (typed, risky) in
        [("explain", "expire"), ("orphan", "orphans"), ("purg", "purge"), ("--yes", "expire")]
    {
        assert!(!said(typed).contains(&format!("'{risky}")), "{}", said(typed));
    }
    assert!(said("verfy").contains("'verify'"));
}

#[test]
fn a_table_that_is_not_due_is_still_verified() {
    let warehouse = with_policy("[defaults]\nverify = true\nwhen-snapshots = 99");
    assert_eq!(sales(&maintain(&warehouse, &["--json", "--only=merge"]).exits(0))["problems"], 0);
}

#[test]
fn a_malformed_gateway_stops_the_run_before_it_starts() {
    let warehouse = with_policy(EXPIRE_ALL);
    let before = warehouse.tables[1].files();
    for address in ["--pushgateway=", "--pushgateway=ftp://127.0.0.1"] {
        maintain(&warehouse, &[address, "--yes"]).exits(2);
    }
    assert_eq!(warehouse.tables[1].files(), before);
}

#[test]
fn h35_a_mirror_keeps_its_mark_through_a_merge() {
    let table = Fixture::new("v2");
    table.edit_metadata(|metadata| metadata["snapshots"][7]["summary"]["XTABLE_METADATA"] = "{}".into());
    table.run("merge-manifests orders --carry-summary-key=* --yes").exits(0);
    assert_eq!(table.metadata()["snapshots"][8]["summary"].get("added-records"), None);

    let before = table.files();
    table.run("expire orders --older-than=0s --yes").exits(0);
    let gone = &before - &table.files();
    assert!(!gone.is_empty() && gone.iter().all(|file| file.starts_with("metadata/")), "{gone:?}");
}

#[test]
fn a_checkpoint_key_that_no_table_has_gets_one_warning() {
    let warehouse = with_policy(&format!("{EXPIRE_ALL}checkpoint-keys = ['etl.offset', 'etl.ofset']"));
    warehouse.tables[1]
        .edit_metadata(|metadata| metadata["snapshots"][3]["summary"]["etl.offset"] = "7".into());
    let expire =
        ["expire", "db.sales", "--checkpoint-key=etl.offset", "--checkpoint-key=etl.ofset", "--json"];
    for run in [maintain(&warehouse, &["--json"]), warehouse.run(&expire)] {
        let warnings = run.exits(0).json()["warnings"].as_array().unwrap().clone();
        assert!(matches!(&warnings[..], [it] if it.as_str().unwrap().contains("etl.ofset")), "{warnings:?}");
    }
}
