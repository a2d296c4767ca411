//! The catalog's entries that calve cannot open, such as Hive tables. Nothing lists their files, so they keep files
//! by location.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::foreign_places::places_beside;
use super::locations::{TableLocations, folders_to, resolved_key};
use crate::metadata_files::{file_name, stem};
use crate::{FileKind, KeptReason, ListedTable, PathRules, TableMetadata};

/// What the entries keep of one table's files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ForeignTables {
    /// The name of the table in each location.
    names: BTreeMap<String, String>,
    /// An entry with Iceberg metadata in a place of this table. It may be this table, and need any file.
    second_registration: Option<String>,
    own_location: String,
    own_folders: BTreeSet<String>,
    /// The real path of each of this table's folders that is reached through a symbolic link.
    links: BTreeMap<String, String>,
    rules: PathRules,
}

impl ForeignTables {
    pub(crate) fn new<'a>(
        entries: impl Iterator<Item = &'a ListedTable>,
        metadata: &TableMetadata,
        links: &[(String, String)],
        rules: &PathRules,
    ) -> Self {
        let own = TableLocations::of_run(metadata, rules).with_links(links, rules);
        let keys = |(link, real): &(String, String)| (resolved_key(link, rules), resolved_key(real, rules));
        let links = BTreeMap::from_iter(links.iter().map(keys));
        let (mut names, mut second_registration) = (BTreeMap::new(), None);
        for entry in entries {
            let places = places_beside(entry, &own, rules);
            if entry.metadata_file.is_some() && own.places().any(|place| places.contains(place)) {
                second_registration = Some(entry.name.clone());
            }
            names.extend(places.into_iter().map(|place| (place, entry.name.clone())));
        }
        let (own_location, own_folders) = (own.locations[0].clone(), own.folders);
        Self { names, second_registration, own_location, own_folders, links, rules: rules.clone() }
    }

    pub(crate) fn has_second_registration(&self) -> bool {
        self.second_registration.is_some()
    }

    /// Why the file at `resolved` stays, if one of the entries may need it.
    pub(crate) fn keeps(&self, resolved: &str, kind: FileKind) -> Option<KeptReason> {
        let may_hold_rows = kind.is_content() || kind == FileKind::Orphan;
        if self.names.is_empty() || !(may_hold_rows || self.has_second_registration()) {
            return None;
        }
        let path = resolved_key(resolved, &self.rules);
        let real =
            |folder: &str| self.links.get(folder).map(|real| format!("{real}{}", &path[folder.len()..]));
        let holder = (self.second_registration.as_ref().or_else(|| self.holder(&path)))
            .or_else(|| self.holder(&folders_to(&path).filter_map(real).last()?))?;
        // Orphan removal would never find a file outside the location, so the journal must remember that file.
        let is_listed = folders_to(&path).any(|folder| folder == self.own_location);
        Some(if is_listed { KeptReason::OtherTable(holder.clone()) } else { KeptReason::NotOwned })
    }

    /// `migrate` leaves a Hive table around this table's folders, and may have imported files that lie in them.
    /// There, only its name shows that a file is not the Hive table's.
    fn holder(&self, path: &str) -> Option<&String> {
        let is_iceberg_file = is_named_by_iceberg_writer(path);
        folders_to(path).fold(None, |outer, folder| {
            self.names
                .get(folder)
                .or(outer.filter(|_| !(is_iceberg_file && self.own_folders.contains(folder))))
        })
    }
}

/// Whether the file has a name that Iceberg's writers give, and the writers of Hive tables do not.
fn is_named_by_iceberg_writer(path: &str) -> bool {
    // In each pattern, `9` stands for a digit and `x` for a letter or a digit.
    const UUID: &str = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    const TRINO_QUERY: &str = "99999999_999999_99999_xxxxx-";
    fn after<'a>(name: &'a str, pattern: &str) -> Option<&'a str> {
        let fits = |(byte, wanted): (u8, u8)| match wanted {
            b'9' => byte.is_ascii_digit(),
            b'x' => byte.is_ascii_alphanumeric(),
            _ => byte == wanted,
        };
        name.get(pattern.len()..).filter(|_| name.bytes().zip(pattern.bytes()).all(fits))
    }
    let name = file_name(path);
    // Hadoop keeps a hidden checksum beside each file.
    let name = name.strip_prefix('.').and_then(|it| it.strip_suffix(".crc")).unwrap_or(name);
    let has_uuid = name.char_indices().any(|(at, _)| after(&name[at..], UUID).is_some());
    let is_of_java_task = name.split_once('-').is_some_and(|(partition, rest)| {
        partition.len() >= 5 && partition.bytes().all(|it| it.is_ascii_digit()) && after(rest, "9").is_some()
    });
    let is_of_task = is_of_java_task || after(name, TRINO_QUERY).is_some();
    let starts_with = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_manifest = after(name, UUID).is_some_and(|it| it.starts_with("-m"));
    let is_usual = match name.rsplit('.').next() {
        Some("avro") => is_of_task || is_manifest || starts_with(&["snap-", "optimized-m-"]),
        Some("parquet" | "orc") => is_of_task || starts_with(&["partition-stats-"]),
        Some("puffin" | "stats") => true,
        _ => false,
    };
    (is_usual && has_uuid) || stem(name).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_the_names_of_iceberg_writers_from_those_of_hive_writers() {
        let is_iceberg = |name: &str| {
            is_named_by_iceberg_writer(&name.replace("UUID", "0e059d4b-e5e8-41af-a763-76cbf3a3d0bc"))
        };
        for name in [
            "t/00000-12-UUID-0-00001.parquet",
            "00003-0-UUID.parquet",
            "00000-0-UUID-00001-deletes.puffin",
            "00000-0-data-me_20240101_UUID-job_1_2-00001.orc",
            ".00000-0-UUID.parquet.crc",
            "20240101_093000_00042_wa3kj-UUID.parquet",
            "100000-5-UUID-0-00001.parquet",
            "7-UUID.stats",
            "partition-stats-7-UUID.parquet",
            "optimized-m-1-UUID.avro",
            "UUID-m0.avro",
            "snap-7-1-UUID.avro",
            "00004-UUID.metadata.json",
        ] {
            assert!(is_iceberg(name), "{name}");
        }
        for name in [
            "000000_0",
            "00000-1.parquet",
            "part-00000-UUID-c000.snappy.parquet",
            "20240101_093000_00042_wa3kj_UUID",
            "UUID-0_1-2-3_20240101.parquet",
            "UUID.avro",
            "snap-2024-01-01.avro",
            "10042-2024-01-01-09-30-00.parquet",
            "10042-1-UUID.csv",
            "20240101_093000_00042_wa3kj-UUID",
            "0000é-0",
            "",
        ] {
            assert!(!is_iceberg(name), "{name}");
        }
    }
}
