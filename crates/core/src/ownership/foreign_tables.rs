//! The catalog's entries that calve cannot open, such as Hive tables. Nothing lists their files, so they keep files
//! by location.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::locations::{TableLocations, folders_to, key, resolved_key};
use crate::metadata_files::{file_name, split, stem};
use crate::{FileKind, ListedTable, PathRules, TableMetadata};

/// The entries that lie in or around this table.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ForeignTables {
    /// The name of the table in each location.
    names: BTreeMap<String, String>,
    /// An entry that points to a metadata file beside this table's, and so may need any file.
    second_registration: Option<String>,
    own_folders: BTreeSet<String>,
    /// The real path of each of this table's folders that is reached through a symbolic link.
    links: BTreeMap<String, String>,
    rules: PathRules,
}

impl ForeignTables {
    pub(super) fn new<'a>(
        others: impl Iterator<Item = &'a ListedTable> + Clone,
        metadata: &TableMetadata,
        links: &[(String, String)],
        rules: &PathRules,
    ) -> Self {
        let own = TableLocations::of_run(metadata, rules).with_links(links, rules);
        let holds = |outer: &str, inner: &str| folders_to(inner).any(|folder| folder == outer);
        let is_near =
            |location: &str| own.places().any(|place| holds(place, location) || holds(location, place));
        let points_here = |other: &&ListedTable| {
            other.metadata_file.as_deref().is_some_and(|it| own.folders.contains(&key(split(it).0, rules)))
        };
        let second_registration = others.clone().find(points_here).map(|it| it.name.clone());
        let located = others.flat_map(|it| it.locations.iter().map(|at| (key(at, rules), it.name.clone())));
        let links = links.iter().map(|(link, real)| (resolved_key(link, rules), resolved_key(real, rules)));
        Self {
            names: located.filter(|(location, _)| is_near(location)).collect(),
            second_registration,
            links: links.collect(),
            own_folders: own.folders,
            rules: rules.clone(),
        }
    }

    pub(super) fn has_second_registration(&self) -> bool {
        self.second_registration.is_some()
    }

    /// The table that may need the file at `resolved`.
    pub(super) fn holder(&self, resolved: &str, kind: FileKind) -> Option<&String> {
        if self.has_second_registration()
            || self.names.is_empty()
            || !(kind.is_content() || kind == FileKind::Orphan)
        {
            return self.second_registration.as_ref();
        }
        let path = resolved_key(resolved, &self.rules);
        let real =
            |folder: &str| self.links.get(folder).map(|real| format!("{real}{}", &path[folder.len()..]));
        self.holder_at(&path).or_else(|| self.holder_at(&folders_to(&path).filter_map(real).last()?))
    }

    /// `migrate` leaves a Hive table around this table's folders, and may have imported files that lie in them.
    /// There, only its name shows that a file is not the Hive table's.
    fn holder_at(&self, path: &str) -> Option<&String> {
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
    let is_by_java = after(name, "99999-9").is_some() && name.split('-').count() > 6;
    let is_manifest = after(name, UUID).is_some_and(|it| it.starts_with("-m")) || name.starts_with("snap-");
    is_by_java
        || after(name, TRINO_QUERY).is_some()
        || (is_manifest && name.ends_with(".avro"))
        || stem(name).is_some()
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
            "snap-1.parquet",
            "0000é-0",
            "",
        ] {
            assert!(!is_iceberg(name), "{name}");
        }
    }
}
