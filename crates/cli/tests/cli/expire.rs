use std::collections::BTreeSet;
use std::fs;
use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::*;

fn listed(table: &Fixture, outcome: &str) -> BTreeSet<String> {
    let lines = table.list().into_iter().filter(|line| line["outcome"] == outcome);
    lines.map(|line| line["path"].as_str().unwrap().replace(&format!("{}/", table.location()), "")).collect()
}

fn content(files: BTreeSet<String>) -> BTreeSet<String> {
    files.into_iter().filter(|file| !file.ends_with(".metadata.json")).collect()
}

#[test]
fn every_format_version_loses_the_files_that_java_deletes() {
    for name in ["v1", "v2", "v3"] {
        let table = Fixture::new(name);
        let (before, garbage) = (table.files(), table.expected("deleted_files"));
        let bytes: u64 = garbage.iter().map(|file| table.root.join(file).metadata().unwrap().len()).sum();

        let preview = table.run("expire orders --older-than 0s --json --list list").exits(0).json();
        assert_eq!((table.files(), listed(&table, "planned")), (before.clone(), garbage.clone()));
        let done = table.run("expire orders --older-than 0s --json --list list --yes").exits(0).json();

        assert_eq!(
            (content(&before - &table.files()), listed(&table, "deleted")),
            (garbage.clone(), garbage)
        );
        assert_eq!(
            [&preview["status"], &done["status"], &done["files"]],
            [&json!("preview"), &json!("done"), &preview["files"]]
        );
        assert_eq!(
            done["files"]
                .as_object()
                .unwrap()
                .values()
                .map(|kind| kind["bytes"].as_u64().unwrap())
                .sum::<u64>(),
            bytes
        );
        let expired: BTreeSet<String> = serde_json::from_value(done["expired_snapshot_ids"].clone()).unwrap();
        assert_eq!(expired, table.expected("expired_snapshot_ids"));
        let kept = table.metadata()["snapshots"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["snapshot-id"].to_string())
            .collect();
        assert_eq!(table.expected("kept_snapshot_ids"), kept);
    }
}

#[test]
fn a_preview_a_run_and_a_second_run() {
    let (table, _masked) = (Fixture::new("v2"), masked());
    let screens = ["", " --yes", " --yes"]
        .map(|yes| table.run(&format!("expire orders --older-than 0s{yes}")).screen());
    assert_snapshot!(screens.join("\n"));
}

#[test]
fn h34_a_run_that_frees_nothing_says_why() {
    let (table, _masked) = (Fixture::new("v2"), masked());
    assert_snapshot!(table.run("expire orders --older-than 2001-01-01 --retain-last 3").screen());
}

#[test]
fn a_grace_period_is_shown_and_can_be_abandoned() {
    let (table, _masked) = (Fixture::new("v2"), masked());
    let before = content(table.files());
    let deferred = table.run("expire orders --older-than 0s --grace 1h --yes").screen();
    let pending = table.run("resume orders --yes --json").exits(0).json();
    assert_eq!(
        (&pending["status"], &pending["intents"][0]["state"]),
        (&json!("deferred"), &json!("in_grace"))
    );

    let abandon = format!("resume orders --abandon {}", pending["intents"][0]["id"].as_str().unwrap());
    assert_snapshot!(
        [deferred, table.run(&abandon).screen(), table.run(&format!("{abandon} --yes")).screen()].join("\n")
    );
    assert_eq!(content(table.files()), before);
}

#[test]
fn h26_a_failed_delete_exits_with_4_and_the_next_run_finishes() {
    let table = Fixture::new("v2");
    let garbage = table.expected("deleted_files");
    let stuck = garbage.first().unwrap();
    fs::remove_file(table.root.join(stuck)).unwrap();
    table.write(&format!("{stuck}/a-folder-cannot-be-deleted"), "");

    let run = table.run("expire orders --older-than 0s --yes --json --list list").exits(4);

    assert_eq!(
        (&run.json()["status"], listed(&table, "failed")),
        (&json!("incomplete"), [stuck.clone()].into())
    );
    assert!(
        run.stderr.contains(stuck) && listed(&table, "kept").iter().all(|file| file.starts_with("metadata/"))
    );
    assert_eq!(run.json()["kept"][0]["code"], "held_back");
    assert_eq!(table.list().len(), garbage.len());
    fs::remove_dir_all(table.root.join(stuck)).unwrap();
    table.run("expire orders --older-than 0s --yes").exits(0);
    assert!(table.files().is_disjoint(&garbage) && !table.root.join("metadata/_calve").exists());
}

#[cfg(unix)]
#[test]
fn h08_garbage_behind_a_link_stays_unless_the_link_is_allowed() {
    for (flag, is_kept) in [("-q", true), ("--allow-root=orders/data", false)] {
        let (copy, original) = (Fixture::new("v2"), Fixture::new("v2"));
        fs::remove_dir_all(copy.root.join("data")).unwrap();
        std::os::unix::fs::symlink(original.root.join("data"), copy.root.join("data")).unwrap();
        let before = original.files();
        copy.run(&format!("expire orders --older-than 0s --yes {flag}")).exits(0);
        assert_eq!(original.files() == before, is_kept);
    }
}

#[test]
fn a_preview_shows_the_files_of_earlier_cleanups_that_are_due() {
    let table = Fixture::new("v2");
    table.run("expire orders --older-than 0s --grace 1s --yes").exits(0);
    let is_due = || table.run("resume orders --json").json()["intents"][0]["state"] != "in_grace";
    while !is_due() {
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    let preview = table.run("expire orders --cleanup none --json --list list").exits(0).json();
    assert_eq!(listed(&table, "planned"), table.expected("deleted_files"));
    assert_eq!(
        table.run("expire orders --cleanup none --json --yes").exits(0).json()["files"],
        preview["files"]
    );
}

#[test]
fn a_copy_never_commits_into_the_originals_metadata_folder() {
    let table = Fixture::new("v2");
    let original = table.scratch.path().join("original-metadata");
    table.edit_metadata(|metadata| metadata["properties"]["write.metadata.path"] = original.to_str().into());
    let before = table.files();
    for command in ["expire orders --older-than 0s --yes", "merge-manifests orders --yes"] {
        table.run(command);
        assert!(table.files() == before && !original.exists(), "{command}");
    }
}

#[test]
fn checksum_sidecars_go_with_their_files() {
    let table = Fixture::new("v2");
    let sidecar =
        |file: &str| file.rsplit_once('/').map(|(folder, name)| format!("{folder}/.{name}.crc")).unwrap();
    table.files().iter().for_each(|file| table.write(&sidecar(file), "crc"));

    table.run("expire orders --older-than 0s --yes").exits(0);

    let (sidecars, files): (BTreeSet<_>, BTreeSet<_>) =
        table.files().into_iter().partition(|file| file.ends_with(".crc"));
    let unchanged =
        files.iter().filter(|file| **file != table.metadata_file() && !file.ends_with("version-hint.text"));
    assert_eq!(sidecars, unchanged.map(|file| sidecar(file)).collect());
}

#[test]
fn h17_a_stale_hint_is_looked_past_and_a_metadata_file_is_read_only() {
    let table = Fixture::new("v2");
    let (old, hint) =
        (table.metadata_file(), fs::read(table.root.join("metadata/version-hint.text")).unwrap());
    table.run("expire orders --older-than 0s --cleanup none --yes").exits(0);
    table.write("metadata/version-hint.text", hint);
    let before = table.files();

    assert_eq!(
        table.run("expire orders --older-than 0s --json").exits(0).json()["expired_snapshot_ids"],
        json!([])
    );
    assert_ne!(
        table.run(&format!("expire orders/{old} --older-than 0s --json")).exits(0).json()["expired_snapshot_ids"],
        json!([])
    );
    for command in ["expire", "resume", "orphans"] {
        table.run(&format!("{command} orders/{old} --yes")).exits(3);
    }
    assert_eq!(table.files(), before);
}

#[test]
fn names_from_the_table_cannot_steer_the_terminal() {
    let table = Fixture::new("v2");
    table.edit_metadata(|metadata| {
        let main = metadata["refs"]["main"].clone();
        metadata["refs"]["\u{1b}[2J\n"] =
            json!({"type": "tag", "snapshot-id": main["snapshot-id"], "max-ref-age-ms": 1});
    });
    let stdout = table.run("expire orders").exits(0).stdout;
    assert!(stdout.contains(r"\u{1b}[2J\n") && !stdout.contains('\u{1b}'), "{stdout}");
}

#[test]
fn a_closed_stdout_is_no_error_and_quiet_prints_nothing() {
    let table = Fixture::new("v2");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(Run::of(table.command("expire orders").stdout(Stdio::from(writer))).exits(0).stderr, "");
    assert_eq!(table.run("expire orders -q").screen(), "exit 0\n--- stdout\n--- stderr\n");
}

#[cfg(unix)]
#[test]
fn a_signal_before_the_commit_exits_with_1_and_changes_nothing() {
    use std::process::Command;
    for signal in ["-INT", "-TERM"] {
        // A catalog that accepts the connection and never answers.
        let catalog = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let table = Fixture::new("v2");
        let mut command = table
            .command(&format!("expire db.t --json --yes --catalog http://{}", catalog.local_addr().unwrap()));
        let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let _connection = catalog.accept().unwrap();

        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill {signal} {}", child.id())])
                .status()
                .unwrap()
                .success()
        );

        let output = child.wait_with_output().unwrap();
        let json: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!((output.status.code(), &json["error"]["message"]), (Some(1), &json!("interrupted")));
    }
}

#[test]
fn the_demo_frees_files() {
    let scratch = tempfile::tempdir().unwrap();
    let demo = Run::of(calve(scratch.path()).args(["demo", "--json"])).exits(0).json();
    assert_eq!(
        demo["expired_snapshot_ids"].as_array().unwrap().len(),
        Fixture::new("v2").expected("expired_snapshot_ids").len()
    );
    assert!(demo["after"]["bytes"].as_u64() < demo["before"]["bytes"].as_u64());
}

#[test]
fn the_cache_is_on_by_default_and_no_state_of_it_changes_the_result() {
    let table = Fixture::new("v2");
    let planned = |flags: &str| {
        let run = table.run(&format!("expire orders --older-than 0s --json{flags}")).exits(0).json();
        (run["files"].clone(), run["warnings"].as_array().unwrap().len())
    };
    let (home, expected) = (table.scratch.path(), planned(" --no-cache"));
    assert!(!home.join(".cache").exists());

    assert_eq!([planned(""), planned("")], [expected.clone(), expected.clone()]);
    let folder = std::fs::read_dir(home.join(".cache/calve")).unwrap().next().unwrap().unwrap().path();
    let files = Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    assert_eq!(files.len(), 1);
    assert!(!String::from_utf8_lossy(&std::fs::read(&files[0]).unwrap()).contains("parquet"));

    std::fs::write(&files[0], "damaged").unwrap();
    assert_eq!((planned(""), files[0].exists()), (expected.clone(), false));
    std::fs::write(home.join("file"), "").unwrap();
    assert_eq!(planned(" --cache-dir file/cache"), (expected.0, expected.1 + 1));
}
