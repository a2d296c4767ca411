//! Tests through the public API, on the local disk, SQLite and loopback mocks.

mod conformance;
mod folder;
#[cfg(feature = "glue")]
mod glue;
#[cfg(feature = "rest")]
mod rest;
#[cfg(feature = "rest")]
mod rest_access;
#[cfg(any(feature = "glue", feature = "rest"))]
mod server;
#[cfg(feature = "sqlite")]
mod sql;

use std::path::Path;

use calve_core::{Change, Commit, CommitOutcome, PathMap, PortError, Removal, SnapshotId, TableMetadata};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::config::Environment;
use crate::{Catalog, OpenedTable, Settings, TableName};

const COMMIT_ID: &str = "0e059d4b-e5e8-41af-a763-76cbf3a3d0bc";
const UUID: &str = "9c12d441-03fe-4693-9a96-a0705ddf69c1";

/// A scratch folder.
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, relative: &str) -> String {
        format!("{}/{relative}", self.0.path().display())
    }

    fn write(&self, relative: &str, content: impl ToString) -> String {
        let path = self.path(relative);
        std::fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        std::fs::write(&path, content.to_string()).unwrap();
        path
    }

    fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap()
    }

    fn names(&self, relative: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(relative)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

/// A table at `location` with the snapshots 1 to `snapshots` on `main`.
fn table_json(location: &str, snapshots: i64) -> Value {
    let snapshot = |id: i64| {
        json!({
            "snapshot-id": id, "parent-snapshot-id": (id > 1).then_some(id - 1), "timestamp-ms": id,
            "sequence-number": id, "manifest-list": format!("{location}/metadata/snap-{id}.avro"),
        })
    };
    json!({
        "format-version": 2, "table-uuid": UUID, "location": location, "last-updated-ms": 1_000_000,
        "current-schema-id": 3, "default-spec-id": 2, "current-snapshot-id": snapshots,
        "refs": {"main": {"snapshot-id": snapshots, "type": "branch"}},
        "snapshots": (1..=snapshots).map(snapshot).collect::<Vec<_>>(),
    })
}

/// The same, keeping one earlier version and deleting the others.
fn tidy_table_json(location: &str, snapshots: i64) -> Value {
    let mut table = table_json(location, snapshots);
    table["properties"] = json!({
        "write.metadata.delete-after-commit.enabled": "true",
        "write.metadata.previous-versions-max": "1",
    });
    table
}

fn removal(ids: impl IntoIterator<Item = i64>) -> Removal {
    Removal::of_snapshots(ids.into_iter().map(SnapshotId))
}

fn expiry(id: i64) -> Commit {
    Commit::new(COMMIT_ID, 2_000_000 + id, Change::Remove(removal([id])))
}

async fn commit(table: &OpenedTable, commit: &Commit) -> Result<CommitOutcome, PortError> {
    table.committer.as_ref().unwrap().commit(&table.metadata, commit).await
}

/// Commits on the current state.
async fn expire(table: &OpenedTable, id: i64) -> TableMetadata {
    let base = table.source.load().await.unwrap();
    let outcome = table.committer.as_ref().unwrap().commit(&base, &expiry(id)).await;
    assert_eq!(outcome, Ok(CommitOutcome::Committed));
    table.source.load().await.unwrap()
}

async fn tidy(table: &OpenedTable) {
    let current = table.source.load().await.unwrap();
    table.committer.as_ref().unwrap().tidy(&current, COMMIT_ID).await.unwrap();
}

fn ids(metadata: &TableMetadata) -> Vec<i64> {
    metadata.snapshots().iter().map(|snapshot| snapshot.id().0).collect()
}

/// These properties, over dummy keys and a dead loopback endpoint.
fn settings(properties: &[(&str, &str)]) -> Settings {
    let offline = [
        ("client.access-key-id", "testkey"),
        ("client.secret-access-key", "testsecret"),
        ("client.region", "us-east-1"),
        ("s3.endpoint", "http://127.0.0.1:9"),
    ];
    let properties =
        offline.iter().chain(properties).map(|(key, value)| (key.to_string(), value.to_string()));
    Settings { properties: properties.collect(), ..Settings::default() }
}

fn mapped(rules: &[(&str, &str)]) -> Settings {
    Settings { path_map: PathMap::new(rules.iter().copied()), ..settings(&[]) }
}

/// Connects without this machine's own configuration.
async fn connect(uri: &str, settings: &Settings) -> Result<Catalog, PortError> {
    Catalog::connect_in(&Environment::default(), Some(uri), settings).await
}

async fn open(uri: &str, settings: &Settings) -> Result<OpenedTable, PortError> {
    connect(uri, settings).await?.open(&TableName::parse("db.t")?).await
}

fn texts(names: Result<Vec<impl ToString>, PortError>) -> Vec<String> {
    names.unwrap().iter().map(ToString::to_string).collect()
}
