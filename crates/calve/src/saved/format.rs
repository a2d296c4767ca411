//! The stored form of a plan. Every release must read what an earlier one wrote.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use calve_core::{CleanupLevel, FileKind, ShownFiles, SnapshotId};
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

pub(super) const VERSION: u64 = 1;

/// An unknown key is an error, since it may be a reviewer's misspelt restriction.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Plan {
    #[serde(deserialize_with = "known_version")]
    pub(super) version: u64,
    pub(super) table: Table,
    pub(super) operation: Operation,
    pub(super) needs_flags: Vec<StoredFlag>,
    pub(super) refs: BTreeMap<String, Id>,
    pub(super) schema_ids: Vec<i32>,
    pub(super) spec_ids: Vec<i32>,
    /// This and `files` are written an item to a line, after the rest.
    #[serde(skip_serializing)]
    pub(super) snapshots: Vec<Snapshot>,
    #[serde(skip_serializing, deserialize_with = "shown_files")]
    pub(super) files: ShownFiles,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    pub(super) name: String,
    pub(super) uuid: Option<String>,
    pub(super) location: String,
    pub(super) catalog: Option<String>,
    pub(super) catalog_withheld: bool,
    pub(super) catalog_name: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Operation {
    Expire {
        older_than: Option<Time>,
        retain_last: Option<u64>,
        snapshot_ids: Vec<Id>,
        writer_pin_ms: u64,
        cleanup: CleanupLevel,
        grace_ms: u64,
        clean_expired_metadata: bool,
        skip_missing: bool,
    },
    Orphans {
        older_than: Time,
        allow_recent: bool,
        location: Option<String>,
        exclude: Vec<String>,
        seed_depth: Option<u32>,
        writer_pin_ms: u64,
        keep_prefix_mismatches: bool,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredFlag {
    pub(super) flag: String,
    pub(super) value: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Snapshot {
    pub(super) id: Id,
    pub(super) time: Option<Time>,
    pub(super) operation: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File<'a> {
    pub(super) path: Cow<'a, str>,
    pub(super) kind: FileKind,
    pub(super) bytes: u64,
}

/// A string, since many JSON tools round numbers above 2^53.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Id(pub(super) SnapshotId);

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.0.to_string()
    }
}

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(|id| Self(SnapshotId(id))).map_err(|_| format!("{text:?} is not a snapshot id"))
    }
}

/// RFC 3339.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Time(pub(super) jiff::Timestamp);

impl Time {
    /// A time beyond the calendar becomes 1970, before which no table has anything to remove.
    pub(super) fn new(time_ms: i64) -> Self {
        Self(jiff::Timestamp::from_millisecond(time_ms).unwrap_or_default())
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.0.to_string()
    }
}

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("{text:?} is not a time like 2024-06-01T00:00:00Z"))
    }
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    match u64::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => {
            Err(D::Error::custom(format!("it has version {other}, and this calve reads version {VERSION}")))
        }
    }
}

/// Takes one file at a time, and keeps only its fingerprint.
fn shown_files<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ShownFiles, D::Error> {
    struct Files;

    impl<'de> Visitor<'de> for Files {
        type Value = ShownFiles;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of files")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<ShownFiles, A::Error> {
            let mut shown = ShownFiles::default();
            while let Some(file) = items.next_element::<File<'_>>()? {
                shown.insert(&file.path);
            }
            Ok(shown)
        }
    }

    deserializer.deserialize_seq(Files)
}
