//! `verify`, `why`, `usage` and `audit` on the tables that Java wrote.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Fixture, Run, calve, masked};

fn ask(table: &Fixture, line: &str) -> Value {
    table.run(&format!("{line} --json")).json()
}

/// The screen, without the scratch folder that SQL takes for the table's namespace.
fn screen(table: &Fixture, line: &str) -> String {
    let folder = table.scratch.path().file_name().unwrap().to_str().unwrap();
    table.run(line).screen().replace(&format!("`{folder}`"), "db")
}

/// The data file that only this ref points at.
fn file_of(table: &Fixture, name: &str) -> String {
    let mut data = table.files().into_iter().filter(|path| path.starts_with("data/"));
    data.find(|path| ask(table, &format!("why orders {path}"))["refs"] == json!([name])).unwrap()
}

#[test]
fn verify_passes_the_fixtures_and_names_all_damage() {
    let _masks = masked();
    for name in ["v1", "v2", "v3"] {
        let found = Fixture::new(name).run("verify orders --json").exits(0).json();
        assert_eq!([&found["problems"], &found["notes"]], [&json!([]); 2]);
    }
    let table = Fixture::new("v2");
    let (tagged, branched) = (file_of(&table, "opening-balance"), file_of(&table, "backfill"));
    fs::remove_file(table.root.join(tagged)).unwrap();
    insta::assert_snapshot!("verify", screen(&table, "verify orders"));

    table.write(&branched, "cut");
    table.edit_metadata(|metadata| metadata["refs"]["lost"] = json!({"snapshot-id": 1, "type": "tag"}));
    let found = ask(&table, "verify orders");
    assert_eq!(
        [&found["problem_count"], &found["damaged_refs"]],
        [&json!(3), &json!(["backfill", "opening-balance"])]
    );
}

#[test]
fn why_gives_the_rule_or_the_command() {
    let (_masks, table) = (masked(), Fixture::new("v2"));
    let tagged = file_of(&table, "opening-balance");
    insta::assert_snapshot!(
        "why_kept",
        screen(&table, &format!("why orders {tagged} --older-than 2025-03-05"))
    );
    table.write("data/lost.parquet", "rows");
    insta::assert_snapshot!("why_orphan", screen(&table, "why orders orders/data/lost.parquet"));
}

#[test]
fn why_and_usage_agree_with_what_java_deletes() {
    for name in ["v1", "v2", "v3"] {
        let table = Fixture::new(name);
        let deleted = table.expected("deleted_files");
        let data = Vec::from_iter(table.files().into_iter().filter(|path| path.starts_with("data/")));
        let mut freed = (0, 0);
        for path in data {
            let status = &ask(&table, &format!("why orders {path} --older-than=0s"))["status"];
            assert_eq!(status, if deleted.contains(&path) { "expiring" } else { "kept" }, "{path}");
            if deleted.contains(&path) {
                freed = (freed.0 + 1, freed.1 + fs::metadata(table.root.join(path)).unwrap().len());
            }
        }
        let found = ask(&table, "usage orders --older-than=0s");
        assert_eq!(found["freed_by_cutoff"], json!({"count": freed.0, "bytes": freed.1}), "{name}");
    }
}

#[test]
fn usage_draws_its_charts() {
    // Unmasked, since the columns and the bars are the point.
    insta::assert_snapshot!("usage", screen(&Fixture::new("v2"), "usage orders --older-than 2025-03-08"));
}

#[test]
fn usage_counts_small_files_and_advises_a_compaction_that_works() {
    let table = Fixture::new("v3");
    let found = ask(&table, "usage orders --html page.html");
    let figure = |name: &str, unit: &str| found[name][unit].as_u64().unwrap();
    assert_eq!(figure("small_files", "count"), 4);
    for unit in ["count", "bytes"] {
        assert_eq!(figure("small_files", unit) + figure("delete_files", unit), figure("current", unit));
    }
    let page = fs::read_to_string(table.scratch.path().join("page.html")).unwrap();
    assert!(
        page.contains("small (target 512.00 MiB)") && page.contains("<code>calve compact orders"),
        "{page}"
    );

    let command: Vec<String> = serde_json::from_value(found["compact_command"].clone()).unwrap();
    Run::of(calve(table.scratch.path()).args(&command[1..]).arg("--yes")).exits(0);
    let after = ask(&table, "usage orders");
    assert_eq!([&after["delete_files"]["count"], &after["compact_command"]], [&json!(0), &Value::Null]);

    for (size, small) in [("100", 0), ("no size", 4)] {
        table.edit_metadata(|metadata| metadata["properties"]["write.target-file-size-bytes"] = size.into());
        assert_eq!(ask(&table, "usage orders")["small_files"]["count"], small, "{size}");
    }
}

#[test]
fn hostile_names_stay_text() {
    let table = Fixture::new("v2");
    let hostile = "<script>alert('&')</script>\u{1b}[2J";
    table.edit_metadata(|metadata| metadata["refs"][hostile] = metadata["refs"]["opening-balance"].clone());

    let printed = screen(&table, "usage orders --html page.html") + &screen(&table, "audit orders");

    let page = fs::read_to_string(table.scratch.path().join("page.html")).unwrap();
    assert!(page.contains(r"tag &lt;script&gt;alert(&#39;&amp;&#39;)&lt;/script&gt;\u{1b}[2J"), "{page}");
    assert!(!page.contains("<script") && !page.contains("http:") && !page.contains("https:"));
    assert!(printed.contains("<script>") && !printed.contains('\u{1b}'));
    assert!(table.run("usage orders --html no/such/page.html").exits(1).stderr.contains("no/such/page.html"));
}

#[test]
fn audit_names_what_remains_and_the_steps() {
    let _masks = masked();
    insta::assert_snapshot!("audit_v2", screen(&Fixture::new("v2"), "audit orders"));
    insta::assert_snapshot!("audit_v3", screen(&Fixture::new("v3"), "audit orders"));
}

#[test]
fn the_printed_commands_of_an_audit_make_it_pass() {
    let table = Fixture::new("v2");
    table.edit_metadata(|metadata| _ = metadata["refs"].as_object_mut().unwrap().remove("opening-balance"));
    table.write("data/lost.parquet", "rows");
    table.run("audit orders --deleted-before 2025-03-04").exits(0);

    let found = table.run("audit orders --json").exits(1).json();
    for step in found["steps"].as_array().unwrap() {
        let words = step["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
        Run::of(calve(table.scratch.path()).args(words.skip(1))).exits(0);
    }

    table.run("audit orders").exits(0);
    assert!(!table.files().contains("data/lost.parquet"));
}

#[test]
fn h17_a_bare_metadata_file_answers_every_question() {
    let table = Fixture::new("v2");
    // A version that the log does not name has to be read.
    table.write("metadata/v0.metadata.json", fs::read(table.root.join(table.metadata_file())).unwrap());
    let before = table.files();
    let questions = [
        ("verify FILE", 0, "The table is whole."),
        ("usage FILE", 0, "Freed by --older-than"),
        ("why FILE metadata/v0.metadata.json", 0, "calve orphans TABLE"),
        ("audit FILE", 1, "calve expire TABLE"),
    ];
    for (line, code, words) in questions {
        let run = table.run(&line.replace("FILE", &format!("orders/{}", table.metadata_file()))).exits(code);
        assert!(run.stdout.contains(words), "{line}: {}", run.stdout);
    }
    assert_eq!(table.files(), before);
}
