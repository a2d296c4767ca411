//! Signs that a location is not one table's alone.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Judge, OrphanOptions, PrefixMismatch, Scope};
use crate::{PortError, Refusal, TableMetadata};

/// The folders that mark another table format's root.
const OTHER_FORMATS: [&str; 2] = ["_delta_log", ".hoodie"];

/// What the listed paths say about other tables in, around and below a sweep's root.
#[derive(Debug)]
pub struct Neighbours<'a> {
    scope: &'a Scope,
    /// The resolved folders where the table keeps its own metadata files.
    own_folders: Vec<String>,
    own_files: BTreeSet<String>,
    /// One metadata file, the last by name, from each other folder that has some.
    other_files: BTreeMap<String, String>,
    /// The roots of nested tables, relative to the sweep's. Empty means all of it.
    nested: BTreeSet<String>,
    other_format: Option<String>,
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_metadata_file(path: &str) -> bool {
    path.ends_with(".metadata.json") || path.ends_with(".metadata.json.gz")
}

/// Whether the file with this path below the root lies in one of the `nested` tables.
pub(super) fn is_nested(nested: &BTreeSet<String>, relative: &str) -> bool {
    let mut folders = relative.match_indices('/').map(|(end, _)| &relative[..end]).chain([""]);
    !nested.is_empty() && folders.any(|folder| nested.contains(folder))
}

impl<'a> Neighbours<'a> {
    /// Nothing is seen yet.
    pub fn new(scope: &'a Scope, metadata: &TableMetadata) -> Self {
        let written = scope.rules.map.resolve(&metadata.metadata_folder()).into_owned();
        let own_folders = vec![written, format!("{}/metadata", scope.location), scope.location.clone()];
        let (own_files, other_files, nested) = Default::default();
        Self { scope, own_folders, own_files, other_files, nested, other_format: None }
    }

    /// The prefixes to list besides the root: a sweep of one folder must still see who else is in the table.
    /// An inventory may leave out anything, so without `is_root_listed` the root's own signs are among them.
    pub fn prefixes_around(&self, is_root_listed: bool) -> BTreeSet<String> {
        let Scope { rules, root, location, .. } = self.scope;
        let below = rules.relative_to(root, location).unwrap_or_default();
        let above = below.match_indices('/').map(|(end, _)| format!("{location}/{}", &below[..end]));
        let tables = above.chain([location.clone(), root.clone()]);
        let signs = tables.flat_map(|table| {
            ["metadata", OTHER_FORMATS[0], OTHER_FORMATS[1]].map(|sign| format!("{table}/{sign}/"))
        });
        let prefixes = signs.chain([format!("{}/", self.own_folders[0])]);
        prefixes.filter(|prefix| !is_root_listed || rules.relative_to(prefix, root).is_none()).collect()
    }

    /// Refuses if `other`, which the catalog knows as `name`, keeps files where this sweep looks. One that lies
    /// wholly below the root is skipped instead.
    pub fn check_sibling(&mut self, name: &str, other: &TableMetadata) -> Result<(), Refusal> {
        if self.overlaps(other) { Err(Refusal::Overlap { table: name.to_owned() }) } else { Ok(()) }
    }

    fn overlaps(&mut self, other: &TableMetadata) -> bool {
        let Scope { rules, root, location: ours, .. } = self.scope;
        let [location, data, metadata] = [other.location(), &other.data_folder(), &other.metadata_folder()]
            .map(|folder| rules.map.resolve(folder).into_owned());
        if self.scope.relative(&location).is_some() {
            self.skip(&location);
        }
        let is_swept = |folder: &String| match self.scope.relative(folder) {
            Some(relative) => {
                !is_nested(&self.nested, &format!("{relative}/")) && !self.scope.is_spared(folder, &relative)
            }
            None => rules.relative_to(root, folder).is_some(),
        };
        rules.is_same(&location, ours)
            || rules.is_same(&location, root)
            || [data, metadata].iter().any(is_swept)
    }

    /// Refuses if a metadata file that cannot be parsed still says that it is another table's.
    pub fn check_unreadable(
        &self,
        path: &str,
        error: &PortError,
        current: &TableMetadata,
        options: &OrphanOptions,
    ) -> Result<(), Refusal> {
        let is_ours = |uuid: &&str| Some(*uuid) == current.uuid() || options.ignores(uuid);
        match error
            .table_uuid()
            .filter(|uuid| !is_ours(uuid) && self.own_files.contains(path) && self.is_in_location(path))
        {
            Some(uuid) => Err(Refusal::ForeignTable { uuid: uuid.to_owned(), path: path.to_owned() }),
            None => Ok(()),
        }
    }

    fn is_in_location(&self, path: &str) -> bool {
        self.scope.rules.relative_to(path, &self.scope.location).is_some()
    }

    /// Whether [`see`](Self::see) may have a use for this listed file.
    pub fn is_sign(path: &str) -> bool {
        is_metadata_file(path) || OTHER_FORMATS.iter().any(|sign| path.contains(sign))
    }

    /// Takes note of a listed file.
    pub fn see(&mut self, path: &str) {
        let Some((folder, _)) = path.rsplit_once('/') else { return };
        if is_metadata_file(path) {
            if self.own_folders.iter().any(|own| self.scope.rules.is_same(folder, own)) {
                self.own_files.insert(path.to_owned());
            } else {
                let last = self.other_files.entry(folder.to_owned()).or_default();
                *last = path.max(last.as_str()).to_owned();
                self.skip(folder.strip_suffix("/metadata").unwrap_or(folder));
            }
        }
        for sign in OTHER_FORMATS.into_iter().filter(|sign| folder.contains(sign)) {
            let Some((table, _)) = path.rsplit_once(&format!("/{sign}/")) else { continue };
            if self.scope.rules.relative_to(&self.scope.root, table).is_some() {
                self.other_format = Some(format!("{table}/{sign}"));
            }
            self.skip(table);
        }
    }

    fn skip(&mut self, table: &str) {
        let rules = &self.scope.rules;
        let around = || rules.relative_to(&self.scope.root, table).map(|_| String::new());
        self.nested.extend(rules.relative_to(table, &self.scope.root).or_else(around));
    }

    /// Refuses a root that another format owns. Its log names files that Iceberg's metadata does not.
    pub fn check_format(&self) -> Result<(), Refusal> {
        self.other_format.clone().map_or(Ok(()), |path| Err(Refusal::OtherFormat { path }))
    }

    /// The metadata files that `current` does not account for. Each goes to [`check_file`](Self::check_file).
    pub fn files_to_check(&self, current: &TableMetadata) -> Vec<String> {
        let known = lineage(current);
        let unlogged = self.own_files.iter().filter(|path| !known.contains(name(path)));
        unlogged.chain(self.other_files.values()).cloned().collect()
    }

    /// Refuses if `found`, which was read from `path`, shows a second table that lives where this sweep looks.
    pub fn check_file(
        &mut self,
        path: &str,
        found: &TableMetadata,
        current: &TableMetadata,
        options: &OrphanOptions,
    ) -> Result<(), Refusal> {
        let uuid = found.uuid().unwrap_or("none").to_owned();
        if options.ignores(&uuid) {
            return Ok(());
        }
        let is_foreign = found.uuid().is_some() && found.uuid() != current.uuid();
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        if self.other_files.contains_key(folder) {
            if !is_foreign {
                return Ok(());
            }
            let homes = [found.location().to_owned(), found.data_folder()]
                .map(|home| self.scope.rules.map.resolve(&home).into_owned());
            homes.iter().for_each(|home| self.skip(home));
            if !self.nested.contains("") {
                return Ok(());
            }
        }
        // A metadata folder elsewhere may serve many tables.
        if is_foreign && self.own_files.contains(path) && !self.is_in_location(path) && !self.overlaps(found)
        {
            return Ok(());
        }
        if is_foreign {
            return Err(Refusal::ForeignTable { uuid, path: path.to_owned() });
        }
        // A failed commit leaves one file whose parent is ours. A parent that is not ours, from the time that
        // our log covers, shows a second line of commits: the table is registered twice, or our pointer is stale.
        let log_start_ms =
            current.metadata_log().first().map_or(current.last_updated_ms(), |entry| entry.timestamp_ms);
        match found.metadata_log().last() {
            Some(parent)
                if parent.timestamp_ms > log_start_ms
                    && !lineage(current).contains(name(&parent.metadata_file)) =>
            {
                Err(Refusal::Forked { uuid, path: path.to_owned() })
            }
            _ => Ok(()),
        }
    }

    /// The judge of the listed files, once all signs are checked. `unreadable` are metadata files of unknown owners.
    pub fn judge(&self, unreadable: HashSet<String>, mode: PrefixMismatch) -> Judge {
        Judge { scope: self.scope.clone(), nested: self.nested.clone(), unreadable, mode }
    }

    /// The folders of nested tables.
    pub fn nested_tables(&self) -> Vec<String> {
        let outermost =
            self.nested.iter().filter(|folder| folder.is_empty() || !is_nested(&self.nested, folder));
        outermost.map(|folder| format!("{}/{folder}", self.scope.root)).collect()
    }
}

/// The names of the current and the logged metadata files.
fn lineage(current: &TableMetadata) -> HashSet<&str> {
    current
        .metadata_log()
        .iter()
        .map(|entry| name(&entry.metadata_file))
        .chain([name(current.file())])
        .collect()
}
