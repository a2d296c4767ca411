//! Telling a table's own old metadata files from others, without reading each.

use std::collections::HashSet;

use crate::metadata_files::{file_name, split};
use crate::{Location, TableMetadata};

/// Reading a log is a step that waits for the one before, so it must spare more than a round of parallel reads.
const LEAST_SPARED: usize = 16;

/// The metadata files that have to be read. The log of each ancestor names a hundred more ancestors, which need not.
#[derive(Debug)]
pub struct UnloggedVersions {
    paths: Vec<String>,
    uuid: Option<String>,
    /// The oldest file that is known to be the table's own, with its `last-updated-ms`, while it is worth reading.
    oldest: Option<(String, i64)>,
}

impl UnloggedVersions {
    /// `paths` are the resolved files that `current` does not account for.
    pub fn new(paths: Vec<String>, current: &TableMetadata) -> Self {
        let mut versions = Self { paths, uuid: current.uuid().map(str::to_owned), oldest: None };
        versions.follow(current);
        versions
    }

    /// The recorded path of the file to give to [`add_ancestor`](Self::add_ancestor).
    pub fn next_ancestor(&self) -> Option<String> {
        self.oldest.as_ref().filter(|_| self.paths.len() > LEAST_SPARED).map(|(path, _)| path.clone())
    }

    /// Takes the file that was loaded from that path, and drops the files beside it that its log names.
    pub fn add_ancestor(&mut self, found: &TableMetadata) {
        let logged_ms = self.oldest.take().map(|(_, time_ms)| time_ms);
        if found.uuid() != self.uuid.as_deref() || logged_ms != Some(found.last_updated_ms()) {
            return;
        }
        let logged = found.metadata_log().iter().map(|entry| file_name(&entry.metadata_file));
        let ancestors: HashSet<_> = logged.collect();
        let (folder, before) = (split(found.file()).0, self.paths.len());
        self.paths.retain(|path| !is_same(split(path).0, folder) || !ancestors.contains(file_name(path)));
        if before - self.paths.len() >= LEAST_SPARED {
            self.follow(found);
        }
    }

    /// The files that are left to read.
    pub fn into_paths(self) -> Vec<String> {
        self.paths
    }

    fn follow(&mut self, version: &TableMetadata) {
        self.oldest =
            version.metadata_log().first().map(|entry| (entry.metadata_file.clone(), entry.timestamp_ms));
    }
}

/// A listing returns a local path in the form that the caller gave, with or without `file:`.
fn is_same(listed: &str, recorded: &str) -> bool {
    let (a, b) = (Location::parse(listed), Location::parse(recorded));
    listed == recorded || a.is_local() && b.is_local() && a.path == b.path
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn path(number: i64) -> String {
        format!("/t/metadata/{number:05}-a.metadata.json")
    }

    fn version(number: i64, uuid: &str) -> TableMetadata {
        let entry = |it| json!({"timestamp-ms": it, "metadata-file": path(it)});
        let log = Vec::from_iter(((number - 100).max(0)..number).map(entry));
        let json = json!({"format-version": 2, "table-uuid": uuid, "location": "/t", "last-updated-ms": number, "metadata-log": log});
        TableMetadata::parse(path(number), json.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn a_log_accounts_for_its_own_folder_in_any_local_spelling() {
        for (prefix, left) in [("file://", 0), ("file:", 0), ("file:///other", 100), ("s3://b", 100)] {
            let paths = (0..100).map(|number| format!("{prefix}{}", path(number))).collect();
            let mut unknown = UnloggedVersions::new(paths, &version(200, "u"));
            unknown.add_ancestor(&version(100, "u"));
            assert_eq!(unknown.into_paths().len(), left, "{prefix}");
        }
    }

    #[test]
    fn one_read_accounts_for_a_hundred_ancestors_and_for_no_other_file() {
        let other = "/t/metadata/00500-b.metadata.json".to_owned();
        for (uuid, reads, left) in [("u", 9, 1), ("another", 1, 901)] {
            let paths = (0..900).map(path).chain([other.clone()]).collect();
            let (mut unknown, mut count) = (UnloggedVersions::new(paths, &version(1000, "u")), 0);
            while let Some(next) = unknown.next_ancestor() {
                unknown.add_ancestor(&version(file_name(&next)[..5].parse().unwrap(), uuid));
                count += 1;
            }
            let paths = unknown.into_paths();
            assert_eq!((count, paths.len(), paths.last()), (reads, left, Some(&other)));
        }
    }
}
