//! Table formats that publish Iceberg metadata over their own files.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::metadata_files::{file_name, split};
use crate::{Location, PathRules, TableMetadata};

/// A format whose files an Iceberg table only mirrors.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum OtherFormat {
    /// Delta Lake, through UniForm or XTable.
    Delta,
    /// Hudi, through XTable.
    Hudi,
    /// Paimon, which writes its own Iceberg view.
    Paimon,
    /// Whichever format XTable translates.
    XTable,
}

const LOGS: [(&str, OtherFormat); 2] = [("_delta_log", OtherFormat::Delta), (".hoodie", OtherFormat::Hudi)];
const PROPERTIES: [(&str, OtherFormat); 3] = [
    ("delta-version", OtherFormat::Delta),
    ("XTABLE_METADATA", OtherFormat::XTable),
    ("ONETABLE_METADATA", OtherFormat::XTable),
];

impl OtherFormat {
    /// The resolved prefixes where another format would keep its metadata. One page of each is enough.
    pub fn prefixes(metadata: &TableMetadata, rules: &PathRules) -> Vec<String> {
        let [location, data] =
            [metadata.location(), &metadata.data_folder()].map(|it| rules.map.resolve(it).into_owned());
        let mut prefixes = vec![format!("{location}/schema/"), format!("{location}/snapshot/")];
        // Paimon may keep its view apart from its files, and a path map is then the way to open the view.
        let store = |path| rules.store(&Location::parse(path));
        if location != metadata.location() && store(&location).is(&store(metadata.location())) {
            prefixes.extend(["schema", "snapshot"].map(|name| format!("{}/{name}/", metadata.location())));
        }
        // XTable puts a log beside the data files.
        let data = rules.relative_to(&data, &location).is_some_and(|below| !below.is_empty()).then_some(data);
        for folder in [location].into_iter().chain(data) {
            prefixes.extend(LOGS.map(|(log, _)| format!("{folder}/{log}/")));
        }
        prefixes
    }

    /// The files that such a format would have under one of the [`prefixes`](Self::prefixes). They can be
    /// asked for without the right to list.
    pub fn usual_files(prefix: &str) -> Vec<String> {
        let names: &[_] = match file_name(prefix.trim_end_matches('/')) {
            "schema" => &["schema-0"],
            "snapshot" => &["LATEST", "EARLIEST"],
            ".hoodie" => &["hoodie.properties"],
            _ => &["_last_checkpoint", "00000000000000000000.json"],
        };
        names.iter().map(|name| format!("{prefix}{name}")).collect()
    }

    /// The format that owns the table's files, and what shows it. `listed` holds files under the prefixes.
    pub(crate) fn of(metadata: &TableMetadata, listed: &[String]) -> Option<(Self, String)> {
        let has_snapshots = listed.iter().any(|path| split(path).0.ends_with("/snapshot"));
        let paimon = listed.iter().find(|path| has_snapshots && paimon_root(path).is_some());
        let by_log =
            || listed.iter().find_map(|path| Self::log_of(path)).map(|(format, _, log)| (format, log));
        let by_property = || {
            let summary = metadata.current_snapshot().map(|head| head.summary()).unwrap_or_default();
            let is_set = |key: &str| metadata.properties().get(key).is_some() || summary.contains_key(key);
            let (key, format) = PROPERTIES.into_iter().find(|(key, _)| is_set(key))?;
            Some((format, format!("the property {key}")))
        };
        paimon.map(|path| (Self::Paimon, path.clone())).or_else(by_log).or_else(by_property)
    }

    /// The keys that mark a mirror in a snapshot's summary.
    pub(crate) fn summary_keys() -> [&'static str; 3] {
        PROPERTIES.map(|(key, _)| key)
    }

    /// The names of the folders that hold Delta's and Hudi's logs.
    pub(crate) fn log_names() -> [&'static str; 2] {
        LOGS.map(|(log, _)| log)
    }

    /// If `path` lies in a Delta or Hudi log: the format, the root of its table, and the log's folder.
    pub(crate) fn log_of(path: &str) -> Option<(Self, &str, String)> {
        LOGS.into_iter().filter(|(log, _)| path.contains(log)).find_map(|(log, format)| {
            let (root, _) = path.rsplit_once(&format!("/{log}/"))?;
            Some((format, root, format!("{root}/{log}")))
        })
    }

    /// The root of the table of another format whose metadata `path` is part of.
    pub(crate) fn root_of(path: &str) -> Option<&str> {
        Self::log_of(path).map(|(_, root, _)| root).or_else(|| paimon_root(path))
    }
}

fn paimon_root(path: &str) -> Option<&str> {
    let (folder, name) = split(path);
    name.strip_prefix("schema-")?.parse::<u64>().ok().and(folder.strip_suffix("/schema"))
}

impl fmt::Display for OtherFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Delta => "Delta Lake",
            Self::Hudi => "Hudi",
            Self::Paimon => "Paimon",
            Self::XTable => "the format that XTable translates",
        })
    }
}
