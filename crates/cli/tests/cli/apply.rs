use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Fixture, Run, calve, masked};
use crate::warehouse::Warehouse;

fn edit_plan(table: &Fixture, edit: impl FnOnce(&mut Value)) {
    let path = table.scratch.path().join("plan");
    let mut plan = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut plan);
    fs::write(path, plan.to_string()).unwrap();
}

#[test]
fn an_edited_plan_spares_what_was_struck_out_and_what_is_live() {
    let _masked = masked();
    let table = Fixture::new("v2");
    let (before, mut dead) = (table.files(), table.expected("deleted_files"));
    table.run("expire orders --older-than 0s --save-plan plan").exits(0);
    let spared = dead.pop_first().unwrap();
    edit_plan(&table, |plan| {
        let file = |name| json!({"path": format!("{}/{name}", table.location()), "kind": "data", "bytes": 1});
        assert_eq!(plan["files"].as_array().unwrap().len(), dead.len() + 1);
        plan["files"] = before.iter().filter(|name| **name != spared).map(file).collect();
    });
    assert_snapshot!(table.run("apply plan").screen());
    assert_eq!(table.files(), before);

    table.run("apply plan --yes").exits(0);
    let mut gone = &before - &table.files();
    gone.retain(|file| !file.ends_with(".metadata.json"));
    assert_eq!(gone, dead);
}

#[test]
fn a_sweep_leaves_orphans_that_it_did_not_show() {
    let _masked = masked();
    let table = Fixture::new("v2");
    table.write("data/shown", "x");
    assert_snapshot!(table.run("orphans orders --save-plan plan").stdout.lines().last().unwrap());
    assert_snapshot!(fs::read_to_string(table.scratch.path().join("plan")).unwrap());
    table.write("data/later", "x");
    table.run("apply plan --yes").exits(0);
    assert!(!table.files().contains("data/shown") && table.files().contains("data/later"));
}

#[test]
fn a_plan_grants_nothing_and_fits_one_table() {
    let _masked = masked();
    let table = Fixture::new("v2");
    let before = table.files();
    table.run("expire orders --older-than 0s --allow-root /shared --save-plan plan").exits(0);
    assert_snapshot!(Run::of(calve(table.scratch.path()).args(["apply", "plan", "--yes"])).screen());

    edit_plan(&table, |plan| plan["table"]["uuid"] = "another".into());
    assert!(table.run("apply plan --allow-root /shared --yes").exits(3).stderr.contains("another table"));
    edit_plan(&table, |plan| plan["version"] = 2.into());
    assert!(table.run("apply plan --yes").exits(1).stderr.contains("it has version 2"));
    fs::write(table.scratch.path().join("plan"), r#"{"version": 1, "files": ["#).unwrap();
    assert!(table.run("apply plan --yes").exits(1).stderr.contains("not a usable plan"));
    assert_eq!(table.files(), before);
}

#[test]
fn a_plan_holds_no_secret() {
    let warehouse = Warehouse::new();
    let (catalog, property) = ("--catalog=sqlite:///catalog.db?password=hunter2", "--property=token=hunter2");
    Run::of(&mut warehouse.command(&["expire", "db.sales", catalog, property, "--save-plan=plan"])).exits(0);
    assert!(!fs::read_to_string(warehouse.home().join("plan")).unwrap().contains("hunter2"));
    assert!(Run::of(&mut warehouse.command(&["apply", "plan"])).exits(2).stderr.contains("Give --catalog"));
    warehouse.run(&["apply", "plan", "--yes"]).exits(0);
}

#[test]
fn any_line_of_a_list_can_be_struck_out() {
    let table = Fixture::new("v2");
    let path = table.scratch.path().join("plan");
    table.run("expire orders --older-than 0s --save-plan plan").exits(0);
    let whole = table.run("apply plan --json").exits(0).json();
    let text = fs::read_to_string(&path).unwrap();
    for start in [r#"    {"id""#, r#"    {"path""#] {
        let items = Vec::from_iter(text.lines().filter(|line| line.starts_with(start)));
        for struck in [&items[..1], &items[items.len() - 1..], &items] {
            let lines = Vec::from_iter(text.lines().filter(|line| !struck.contains(line)));
            fs::write(&path, lines.join("\n")).unwrap();
            assert_ne!(table.run("apply plan --json").exits(0).json()["files"], whole["files"], "{struck:?}");
        }
    }
}
