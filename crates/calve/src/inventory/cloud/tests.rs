//! CSV on disk. The interop suite has Parquet, and real servers.

use std::fs;

use serde_json::{Value, json};

use super::*;
use crate::Inventory;
use crate::inventory::tests::{TIME, gzip};

const WHEN: &str = "2024-06-21T15:04:05.000Z";

/// Part names are relative to the manifest.
fn open(manifest: &Value, parts: &[(&str, &[u8])]) -> (Option<i64>, Result<Vec<ListedFile>, PortError>) {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, text) = (scratch.path().join("2024-06-21"), format!("{manifest:#}"));
    for (name, content) in [("manifest.json", text.as_bytes())].iter().chain(parts) {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), content).unwrap();
    }
    match Inventory::open(folder.join("manifest.json"), &Default::default(), &Default::default()) {
        Ok(inventory) => (inventory.complete_until_ms(), inventory.collect()),
        Err(error) => (None, Err(error)),
    }
}

fn old(path: &str) -> ListedFile {
    ListedFile::new(path, 4, Some(TIME))
}

fn s3(sizes: &[usize]) -> Value {
    let part = |(n, size)| json!({"key": format!("in/lake/daily/data/{n}.csv.gz"), "size": size});
    json!({
        "sourceBucket": "lake", "destinationBucket": "arn:aws:s3:::reports", "version": "2016-11-30",
        "creationTimestamp": TIME.to_string(), "fileFormat": "CSV",
        "fileSchema": "Bucket, Key, VersionId, IsLatest, IsDeleteMarker, Size, LastModifiedDate",
        "files": Vec::from_iter(sizes.iter().enumerate().map(part)),
    })
}

fn s3_row(key: &str, is_latest: bool, is_marker: bool) -> String {
    format!("\"lake\",\"{key}\",\"v\",\"{is_latest}\",\"{is_marker}\",\"4\",\"{WHEN}\"\n")
}

fn gcs(rows: u64, options: Value) -> Value {
    let fields = ["project", "bucket", "name", "size", "timeDeleted", "updated"];
    json!({
        "report_config": {"csvOptions": options, "objectMetadataReportOptions": {"metadataFields": fields}},
        "records_processed": rows, "snapshot_time": WHEN, "shard_count": 1,
        "report_shards_file_names": ["id_2024-06-21T15:04_0.csv"],
    })
}

fn azure(header: &str, size: usize) -> Value {
    json!({
        "destinationContainer": "reports", "endpoint": "https://acct.blob.core.windows.net",
        "files": [{"blob": "2024/Rule/Rule.csv", "size": 0}, {"blob": "2024/Rule/Rule_0.csv", "size": size}],
        "inventoryStartTime": WHEN, "status": "Succeeded",
        "ruleDefinition": {"format": "csv", "objectType": "blob", "schemaFields": Vec::from_iter(header.split(',').rev())},
    })
}

#[test]
fn s3_keys_are_decoded_once_and_only_current_versions_are_files() {
    let first = [s3_row("t/ts%3D10%253A00/a+b%2Bc%20%C3%A9%0D+", true, false), s3_row("t/old", false, false)];
    let second = [s3_row("t/old", true, true), s3_row("t/folder/", true, false), s3_row("t//b", true, false)];
    let (first, second) = (gzip(first.concat().as_bytes()), gzip(second.concat().as_bytes()));
    for folder in ["../data", "data", "."] {
        let names = [format!("{folder}/0.csv.gz"), format!("{folder}/1.csv.gz")];
        let (until_ms, files) =
            open(&s3(&[first.len(), second.len()]), &[(&names[0], &first), (&names[1], &second)]);
        assert_eq!(files.unwrap(), [old("s3://lake/t/ts=10%3A00/a b+c é\r "), old("s3://lake/t//b")]);
        assert_eq!(until_ms, Some(TIME - 86_400_000));
    }
}

#[test]
fn a_gcs_report_has_plain_names_and_may_have_a_header() {
    let rows =
        format!("p,lake,t/a+%3A,4,,{WHEN}\np,lake,t/old,4,{WHEN},{WHEN}\np,lake,\"t/b\"\" \",4,,{WHEN}\n");
    let headed = format!("project,bucket,name,size,timeDeleted,updated\n{rows}");
    for (options, text) in [
        (json!({}), rows),
        (json!({"headerRequired": true}), headed.clone()),
        (
            json!({"delimiter": "|", "recordSeparator": "\r\n"}),
            headed.replace(',', "|").replace('\n', "\r\n"),
        ),
    ] {
        let (until_ms, files) = open(&gcs(3, options), &[("id_2024-06-21T15:04_0.csv", text.as_bytes())]);
        assert_eq!(files.unwrap(), [old("gs://lake/t/a+%3A"), old("gs://lake/t/b\" ")]);
        assert_eq!(until_ms, Some(TIME));
    }
}

#[test]
fn no_cut_of_a_gcs_shard_gives_a_wrong_file() {
    let rows = format!("p,lake,t/a,4,,{WHEN}\np,lake,t/b,4,,{WHEN}\n");
    for end in 0..rows.len() {
        if let Ok(files) =
            open(&gcs(2, json!({})), &[("id_2024-06-21T15:04_0.csv", &rows.as_bytes()[..end])]).1
        {
            assert_eq!(files, [old("gs://lake/t/a"), ListedFile::new("gs://lake/t/b", 4, None)], "{end}");
        }
    }
}

#[test]
fn only_azures_current_blobs_are_files() {
    let read = |header: &str, rows: &[&str]| {
        let text = String::from_iter(rows.iter().map(|row| format!("{WHEN},{row}\r\n")));
        let text = format!("{header}\r\n{text}");
        open(&azure(header, text.len()), &[("Rule_0.csv", text.as_bytes())]).1.unwrap()
    };
    let at = |name| format!("abfss://lake@acct.dfs.core.windows.net/{name}");
    let rows = [
        "lake/unversioned,4,,,,",
        "lake/current,4,,v2,True,False",
        "lake/version,4,,v1,,",
        "lake/snapshot,4,2024-06-21T15:04:05.1234567Z,,,",
        "lake/deleted,4,,,,true",
        "lake/maybe-folder,0,,,,",
    ];
    assert_eq!(
        read("Last-Modified,Name,Content-Length,Snapshot,VersionId,IsCurrentVersion,Deleted", &rows),
        [old(&at("unversioned")), old(&at("current")), ListedFile::new(at("maybe-folder"), 0, None)]
    );
    assert_eq!(
        read("Last-Modified,Name,Content-Length,hdi_isfolder", &["lake/folder,0,true", "lake/empty,0,"]),
        [ListedFile::new(at("empty"), 0, Some(TIME))]
    );
}

#[test]
fn a_missing_or_cut_part_is_an_error_that_names_it() {
    let whole = gzip(s3_row("a", true, false).as_bytes());
    let cut = &whole[..whole.len() - 4];
    let cases: [(&str, &[u8], usize, &str); 6] = [
        ("other", &whole, whole.len(), "is missing"),
        ("0.csv.gz", cut, whole.len(), "the inventory's manifest says"),
        ("0.csv.gz", cut, cut.len(), "cannot be read"),
        ("0.csv.gz", b"lake,a\n", 7, "has a row of 2 values"),
        ("0.csv.gz", b"lake,a,,yes,,,\n", 15, "`yes` is neither true nor false"),
        ("0.csv.gz", b"lake,%ff,,,,,\n", 14, "is not UTF-8"),
    ];
    for (name, content, size, words) in cases {
        let error = open(&s3(&[size]), &[(name, content)]).1.unwrap_err();
        assert!(error.subject().ends_with("0.csv.gz") && error.message().contains(words), "{error}");
    }
}

#[test]
fn a_manifest_that_cannot_serve_says_why() {
    let azure = azure("Name,Last-Modified,Content-Length", 1);
    for (mut manifest, key, value, words) in [
        (s3(&[1]), "/fileFormat", json!("ORC"), "the format `ORC`"),
        (s3(&[1]), "/fileSchema", json!("Bucket, Key, Size"), "has no field LastModifiedDate"),
        (s3(&[1]), "/files", json!(null), "is not a whole manifest of S3 Inventory"),
        (gcs(1, json!({})), "/shard_count", json!(2), "counts 2 shards, and names 1"),
        (azure.clone(), "/status", json!("Pending"), "status is `Pending`"),
        (azure, "/ruleDefinition/objectType", json!("container"), "of containers"),
    ] {
        *manifest.pointer_mut(key).unwrap() = value;
        let error = open(&manifest, &[]).1.unwrap_err();
        assert!(error.subject().ends_with("manifest.json") && error.message().contains(words), "{error}");
    }
}
