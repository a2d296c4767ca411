//! Two guards against a listing that writes paths in another form than the table does.

use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_64;

use super::ListingScope;
use crate::Refusal;
use crate::metadata_files::file_name;
use crate::paths::keep_least;
use crate::planner::{LiveSet, Liveness, Pass};

/// Checks that live files under the root are in the listing. If they are not, the listed files that match
/// nothing may be those very files under other names.
#[derive(Debug)]
pub(crate) struct ListingCheck {
    listed: LiveSet,
    missing: u64,
    example: Option<String>,
}

impl ListingCheck {
    /// For the paths that fall in `pass`.
    pub(crate) fn new(scope: &ListingScope, pass: Pass) -> Self {
        Self { listed: LiveSet::new(&scope.rules, pass), missing: 0, example: None }
    }

    /// Adds a listed path. All listed paths come before the first live one.
    pub(crate) fn add_listed(&mut self, path: &str) {
        self.listed.insert_resolved(path);
    }

    /// Notes the live file recorded as `path` if it should be in the listing, and is not.
    pub(crate) fn expect(&mut self, scope: &ListingScope, path: &str) {
        self.listed.seal();
        let path = scope.rules.map.resolve(path);
        let key = scope.rules.key(&path);
        if !self.listed.pass().holds(key.fingerprint) || !matches!(self.listed.lookup(&key), Liveness::Dead) {
            return;
        }
        if scope.relative(&path).is_some_and(|relative| !scope.is_spared(&path, &relative)) {
            self.missing += 1;
            keep_least(&mut self.example, &path);
        }
    }

    /// Refuses if any live file was missing.
    pub(crate) fn finish(self) -> Result<(), Refusal> {
        self.example.map_or(Ok(()), |path| Err(Refusal::LiveNotListed { count: self.missing, path }))
    }
}

/// The live files that lie where a writer of the table would not put them.
#[derive(Debug)]
pub(crate) struct LiveFilesElsewhere {
    prefix: String,
    /// The names of those that [`ListingCheck`] does not cover: outside the root, hidden or excluded. Through a
    /// link or a second mount, such a file can be a listed one, so a candidate of the same name stays.
    names: HashSet<u64>,
    /// The folders that hold live files although no writer of the table is known to use them.
    pub(crate) folders: HashSet<u64>,
}

impl LiveFilesElsewhere {
    pub(crate) fn new(scope: &ListingScope, folders: HashSet<u64>) -> Self {
        Self { prefix: scope.prefix(), names: HashSet::new(), folders }
    }

    /// Takes the recorded path of any live file.
    pub(crate) fn add_live(&mut self, scope: &ListingScope, path: &str) {
        let path = scope.rules.map.resolve(path);
        self.folders.extend(scope.unusual_folder(&path).map(|folder| xxh3_64(folder.as_bytes())));
        if path.starts_with(&self.prefix) && !scope.may_spare(&path) {
            return;
        }
        if scope.relative(&path).is_none_or(|relative| scope.is_spared(&path, &relative)) {
            self.names.insert(xxh3_64(file_name(&path).as_bytes()));
        }
    }

    /// Whether a listed file lies where the table writes, or is of a kind that it has in that folder.
    pub(super) fn is_in_own_place(&self, scope: &ListingScope, path: &str) -> bool {
        // One imported file does not make a script or an export beside it the table's.
        let is_table_file =
            || [".parquet", ".orc", ".avro", ".puffin", ".stats"].iter().any(|it| path.ends_with(it));
        scope
            .unusual_folder(path)
            .is_none_or(|folder| self.folders.contains(&xxh3_64(folder.as_bytes())) && is_table_file())
    }

    /// Whether a listed file has the name of a live file that the listing does not cover.
    pub(super) fn is_namesake(&self, path: &str) -> bool {
        !self.names.is_empty() && self.names.contains(&xxh3_64(file_name(path).as_bytes()))
    }
}
