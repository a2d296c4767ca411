//! What a run may do to a table, given who else uses its files.
//!
//! [`Ownership::decide`] makes that decision. The planner needs the result to delete a file, and every
//! workflow needs it to commit.

pub(crate) mod commit_lines;
pub(crate) mod foreign_places;
pub(crate) mod foreign_tables;
pub(crate) mod formats;
pub(crate) mod locations;
pub(crate) mod moves;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub(crate) use self::commit_lines::{is_second_line, is_successor};
use self::foreign_tables::ForeignTables;
pub(crate) use self::formats::OtherFormat;
use self::locations::OtherLocations;
pub(crate) use self::locations::TableLocations;
use self::moves::earlier_journals;
use crate::fleet::TablePattern;
use crate::{
    Change, CleanupLevel, Commit, ErrorKind, FileRef, KeptReason, ListedTable, OwnedLocations, PathRules,
    PortError, Refusal, TableMetadata,
};

/// The tables that the user vouches for, although calve cannot check them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IgnoredTables {
    /// Other tables of the catalog that may fail to load. If such a table does load, calve still keeps its
    /// files.
    pub names: Vec<TablePattern>,
    /// The UUIDs of dropped tables in this location. The table's own UUID means that any commits which its
    /// catalog does not have are leftovers.
    pub uuids: Vec<String>,
}

impl IgnoredTables {
    /// Adds the tables of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.names.extend_from_slice(&other.names);
        self.uuids.extend_from_slice(&other.uuids);
    }

    /// Whether the table with this name is one of them.
    pub fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|pattern| pattern.matches(name))
    }

    /// Whether the table with this UUID is one of them.
    pub fn has_uuid(&self, uuid: &str) -> bool {
        self.uuids.iter().any(|ignored| ignored.eq_ignore_ascii_case(uuid))
    }
}

/// What a run is about to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Action {
    /// Commit, and delete no file of any snapshot.
    Commit,
    /// Delete files of expired snapshots, perhaps after a commit.
    CleanUp,
    /// Delete listed files that no snapshot has.
    RemoveOrphans,
}

impl Action {
    /// The action of an expiry at this cleanup level.
    pub fn at(level: CleanupLevel) -> Self {
        if level == CleanupLevel::None { Self::Commit } else { Self::CleanUp }
    }
}

/// What was found in and around a table.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Evidence {
    /// Files under the table's `schema`, `snapshot`, `_delta_log` and `.hoodie` directories. A few of each
    /// are enough.
    pub marker_files: Vec<String>,
    /// The catalog's tables that overlap this one.
    pub overlapping: Vec<(String, TableMetadata)>,
    /// The catalog's tables that could not be loaded.
    pub unloaded: Vec<UnloadedTable>,
    /// The metadata files that show commits to this table which its catalog does not have.
    pub second_lines: Vec<String>,
    /// The locations, as recorded, that the table has left while a cleanup was pending.
    pub earlier_locations: Vec<String>,
    /// The locations of other tables that lie within a data or metadata folder of this one.
    pub other_locations: Vec<String>,
    /// The [other entries](crate::TableListing::others) of the catalog's listing.
    pub foreign_tables: Vec<ListedTable>,
    /// The table's location and folders that are reached through a symbolic link, each with its real path.
    pub links: Vec<(String, String)>,
    /// The files, as recorded, that a repair could not reattach.
    pub unattached: Vec<String>,
}

/// A table of the catalog, or a namespace, that could not be loaded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnloadedTable {
    /// Its name. For a namespace, a pattern.
    pub name: String,
    /// Why it could not be loaded.
    pub error: PortError,
    /// Whether it overlaps this table, if anything is known of its place.
    pub overlaps: Option<bool>,
}

impl UnloadedTable {
    fn may_share_files(&self, action: Action) -> bool {
        match self.overlaps {
            Some(true) => true,
            // The other table's data path is unknown. Only orphan removal deletes files that this table never had.
            Some(false) => action == Action::RemoveOrphans && self.error.is_retryable(),
            // Few users may see every table, and some catalogs list tables of other formats, which they cannot load.
            None => !matches!(self.error.kind(), ErrorKind::Denied | ErrorKind::NotFound),
        }
    }
}

/// Where a table may delete, and which of its files belong to someone else.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    action: Action,
    roots: OwnedLocations,
    other_locations: OtherLocations,
    foreign_tables: ForeignTables,
    /// The format that owns the data and delete files.
    mirror_of: Option<OtherFormat>,
    /// Whether another table may use the table's old metadata files.
    is_shared: bool,
    /// Fingerprints of the names of the files that a repair could not reattach.
    unattached: BTreeSet<u64>,
}

impl Ownership {
    /// Refuses `action` unless the table that `metadata` describes has the right to it.
    ///
    /// The caller must also count the snapshots of [`Evidence::overlapping`] as retained.
    pub fn decide(
        metadata: &TableMetadata,
        rules: &PathRules,
        action: Action,
        evidence: &Evidence,
        ignored: &IgnoredTables,
    ) -> Result<Self, Refusal> {
        let mirror_of = match OtherFormat::of(metadata, &evidence.marker_files) {
            // Paimon skips a commit whose Iceberg version exists already, and cleans up its view by itself.
            Some((OtherFormat::Paimon, path)) => return Err(Refusal::PaimonView { path }),
            Some((_, path)) if action == Action::RemoveOrphans => return Err(Refusal::OtherFormat { path }),
            found => found.map(|(format, _)| format),
        };
        check_is_current(metadata, rules, evidence, ignored)?;
        check_map(metadata, rules)?;

        let mut unloaded = evidence.unloaded.iter().filter(|table| !ignored.has_name(&table.name));
        let unknown = unloaded.find(|table| table.may_share_files(action));
        if let Some(table) = unknown.filter(|_| action != Action::Commit) {
            return Err(Refusal::OverlapUnknown { table: table.name.clone() });
        }
        let roots = match action {
            Action::RemoveOrphans => OwnedLocations::for_sweep(metadata, rules),
            Action::Commit | Action::CleanUp => {
                OwnedLocations::with_earlier_locations(metadata, rules, &evidence.earlier_locations)
            }
        };
        let has_twin = evidence
            .overlapping
            .iter()
            .any(|(_, other)| commit_lines::share_metadata_files(other, metadata, rules));
        let foreign_tables = evidence.foreign_tables.iter().filter(|table| !ignored.has_name(&table.name));
        let foreign_tables = ForeignTables::new(foreign_tables, metadata, &evidence.links, rules);
        Ok(Self {
            action,
            roots,
            other_locations: OtherLocations::new(&evidence.other_locations, rules),
            mirror_of,
            is_shared: has_twin || unknown.is_some() || foreign_tables.has_second_registration(),
            foreign_tables,
            unattached: evidence.unattached.iter().map(|path| name_fingerprint(path)).collect(),
        })
    }

    /// Whether files may be deleted on this decision. Otherwise it only allows a commit.
    pub fn allows_deletes(&self) -> bool {
        self.action != Action::Commit
    }

    /// The other format that owns the table's data and delete files, if the table only mirrors one.
    pub fn mirror_of(&self) -> Option<String> {
        self.mirror_of.map(|format| format.to_string())
    }

    /// Whether metadata files that have left the log may be deleted.
    pub fn may_delete_old_versions(&self) -> bool {
        !self.is_shared
    }

    /// Each owned location that holds the resolved `folder`, with the part of the folder's path below it.
    pub fn ways_to(&self, folder: &str) -> impl Iterator<Item = (&str, String)> {
        self.roots.ways_to(folder)
    }

    /// Why the unreferenced `file`, which is found at `resolved`, is not this table's to delete.
    pub fn keeps(&self, file: FileRef<'_>, resolved: &str) -> Option<KeptReason> {
        match self.mirror_of {
            Some(format) if file.kind.is_content() => Some(KeptReason::OtherFormat(format.to_string())),
            _ if !self.unattached.is_empty() && self.unattached.contains(&name_fingerprint(resolved)) => {
                Some(KeptReason::Unattached)
            }
            _ if !self.allows_deletes()
                || !self.roots.owns(resolved)
                || self.other_locations.hold(resolved) =>
            {
                Some(KeptReason::NotOwned)
            }
            _ => self.foreign_tables.keeps(resolved, file.kind),
        }
    }

    /// One attempt to make `change`.
    pub fn commit(&self, id: &str, now_ms: i64, change: Change) -> Commit {
        Commit { keeps_old_versions: self.is_shared, ..Commit::new(id, now_ms, change) }
    }
}

/// Hashes only the file name, so that the file is kept under every form or mapping of its path.
fn name_fingerprint(path: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(crate::metadata_files::file_name(path).as_bytes())
}

/// Refuses a registration that its table has left behind.
fn check_is_current(
    metadata: &TableMetadata,
    rules: &PathRules,
    evidence: &Evidence,
    ignored: &IgnoredTables,
) -> Result<(), Refusal> {
    let uuid = metadata.uuid().unwrap_or("none");
    let twins = || evidence.overlapping.iter().filter(|(_, other)| other.uuid() == metadata.uuid());
    if let Some((name, _)) = twins().find(|(_, twin)| commit_lines::descends_from(twin, metadata, rules)) {
        return Err(Refusal::Stale { table: name.clone(), uuid: uuid.to_owned() });
    }
    // The line of a twin in this catalog is no mystery: its files are kept.
    let is_known = |path: &str| twins().any(|(_, twin)| commit_lines::has_version(twin, path));
    match evidence.second_lines.iter().find(|path| !is_known(path)) {
        Some(path) if !ignored.has_uuid(uuid) => {
            Err(Refusal::Forked { uuid: uuid.to_owned(), path: path.clone() })
        }
        _ => Ok(()),
    }
}

/// Refuses a path map that names the table's location in another form. A map matches text, so the run would work on the
/// original table.
fn check_map(metadata: &TableMetadata, rules: &PathRules) -> Result<(), Refusal> {
    let location = metadata.location();
    let is_meant =
        |(from, to): &(&str, &str)| rules.relative_to(location, from).is_some() && !rules.is_same(from, to);
    match rules.map.rules().find(is_meant).filter(|_| rules.map.resolve(location) == location) {
        Some((from, _)) => Err(Refusal::MapMisspelt { from: from.to_owned(), location: location.to_owned() }),
        None => Ok(()),
    }
}
