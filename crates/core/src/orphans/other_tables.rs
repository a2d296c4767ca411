//! Signs that a location is not one table's alone.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{ListingScope, OrphanFilter, PrefixMismatch};
use crate::metadata_files::{VERSION_HINT, file_name, is_hinted, split, stem};
use crate::ownership::{OtherFormat, TableLocations, is_second_line, is_successor};
use crate::{IgnoredTables, PortError, Refusal, Snapshot, SnapshotId, SnapshotRoot, TableMetadata};

/// What the listed paths say about other tables in, around and below the prefix that orphan removal lists.
#[derive(Debug)]
pub struct OtherTables<'a> {
    scope: &'a ListingScope,
    /// The resolved folders where the table keeps its own metadata files.
    own_folders: Vec<String>,
    own_files: BTreeSet<String>,
    /// One metadata file, the last by name, from each other folder that has some.
    other_files: BTreeMap<String, String>,
    /// The locations of nested tables, relative to the listed prefix. An empty string means the whole prefix.
    nested: BTreeSet<String>,
    other_format: Option<String>,
    /// The version hints in the table's own folders.
    hints: BTreeSet<String>,
    /// See [`OrphanFilter::spared`].
    spared: HashSet<String>,
    /// The snapshots of commits that may have landed under another registration.
    unconfirmed: Vec<SnapshotRoot>,
    /// The catalog's tables that keep files in the listed prefix, with their names.
    sharing: Vec<(String, TableMetadata)>,
    /// The newest metadata files of other tables that have been in this location, and that the catalog lacks.
    uncatalogued: Vec<TableMetadata>,
    /// The manifest lists of theirs that are among the `unconfirmed`.
    uncatalogued_lists: HashSet<String>,
}

/// Whether the file with this path below the root lies in one of the `nested` tables.
pub(super) fn is_nested(nested: &BTreeSet<String>, relative: &str) -> bool {
    let mut folders = relative.match_indices('/').map(|(end, _)| &relative[..end]).chain([""]);
    !nested.is_empty() && folders.any(|folder| nested.contains(folder))
}

fn foreign(table: &TableMetadata) -> Refusal {
    Refusal::ForeignTable { uuid: table.uuid().unwrap_or("none").to_owned(), path: table.file().to_owned() }
}

/// Whether a table's snapshots show all of its files that are older than a write in progress.
fn may_share(table: &TableMetadata) -> bool {
    // Flink keeps checkpointed files uncommitted for as long as its job is stopped.
    let has_flink = table.snapshots().iter().any(|snapshot| snapshot.json().contains("\"flink.job-id\""));
    table.properties().gc_enabled() == Ok(true) && OtherFormat::of(table, &[]).is_none() && !has_flink
}

impl<'a> OtherTables<'a> {
    /// Nothing is seen yet.
    pub fn new(scope: &'a ListingScope, metadata: &TableMetadata) -> Self {
        let written = scope.rules.map.resolve(&metadata.metadata_folder()).into_owned();
        let own_folders = vec![written, format!("{}/metadata", scope.location), scope.location.clone()];
        let (own_files, other_files, nested, hints, spared, unconfirmed) = Default::default();
        Self {
            scope,
            own_folders,
            own_files,
            other_files,
            nested,
            other_format: None,
            hints,
            spared,
            unconfirmed,
            sharing: Vec::new(),
            uncatalogued: Vec::new(),
            uncatalogued_lists: HashSet::new(),
        }
    }

    /// The other prefixes to list. Orphan removal in one directory must still see who else uses the table's location.
    /// An inventory may omit anything, so without `is_root_listed`, prefixes inside the scope are included too.
    pub fn prefixes_around(&self, is_root_listed: bool) -> BTreeSet<String> {
        let ListingScope { rules, root, location, .. } = self.scope;
        let below = rules.relative_to(root, location).unwrap_or_default();
        let above = below.match_indices('/').map(|(end, _)| format!("{location}/{}", &below[..end]));
        let tables = above.chain([location.clone(), root.clone()]);
        let names = || ["metadata"].into_iter().chain(OtherFormat::log_names());
        let markers = tables.flat_map(|table| names().map(move |name| format!("{table}/{name}/")));
        let prefixes = markers.chain([format!("{}/", self.own_folders[0])]);
        prefixes.filter(|prefix| !is_root_listed || rules.relative_to(prefix, root).is_none()).collect()
    }

    /// Refuses if `other`, which the catalog knows as `name`, keeps files in the listed prefix. A table that lies
    /// wholly below that prefix is skipped instead.
    pub fn check_sibling(&mut self, name: &str, other: &TableLocations) -> Result<(), Refusal> {
        if self.overlaps(other) { Err(Refusal::Overlap { table: name.to_owned() }) } else { Ok(()) }
    }

    /// Like [`check_sibling`](Self::check_sibling), for a table whose snapshots orphan removal counts as retained. This
    /// refuses only if that table may need files which none of its snapshots references.
    pub fn share_with(
        &mut self,
        name: &str,
        other: &TableMetadata,
        locations: &TableLocations,
    ) -> Result<(), Refusal> {
        if !self.overlaps(locations) {
            return Ok(());
        }
        if !may_share(other) {
            return Err(Refusal::Overlap { table: name.to_owned() });
        }
        let logged: HashSet<_> = other.metadata_files().map(file_name).collect();
        self.spared.extend(self.own_files.iter().filter(|path| logged.contains(file_name(path))).cloned());
        self.sharing.push((name.to_owned(), other.clone()));
        Ok(())
    }

    /// Refuses unless each table that the catalog lacks seems to have been dropped to make way for `current`: its
    /// last commit came before the cutoff, and before all that `current` logs. Without a catalog, nothing suggests that.
    pub fn check_uncatalogued(&self, current: &TableMetadata, has_catalog: bool) -> Result<(), Refusal> {
        let logged = current.metadata_log().iter().map(|entry| entry.timestamp_ms);
        let committed = logged.chain(current.snapshots().iter().map(|it| it.timestamp_ms()));
        let quiet_since_ms = committed.fold(self.scope.cutoff_ms().min(current.last_updated_ms()), i64::min);
        let rules = &self.scope.rules;
        let writes_here =
            |it: &TableMetadata| rules.is_same(&rules.map.resolve(&it.metadata_folder()), split(it.file()).0);
        let is_quiet = |it: &&TableMetadata| {
            has_catalog && it.last_updated_ms() < quiet_since_ms && may_share(it) && writes_here(it)
        };
        self.uncatalogued.iter().find(|it| !is_quiet(it)).map_or(Ok(()), |it| Err(foreign(it)))
    }

    /// The refusal to give if orphan removal cannot read all files of a table that the catalog lacks. It is `None` if
    /// no such table was found.
    pub fn uncatalogued_refusal(&self) -> Option<Refusal> {
        self.uncatalogued.first().map(foreign)
    }

    /// The names of the catalog's tables that share the listed prefix.
    pub fn sharing_names(&self) -> Vec<String> {
        self.sharing.iter().map(|(name, _)| name.clone()).collect()
    }

    /// The UUIDs of the other tables whose files lie among this table's files, and which orphan removal keeps.
    pub fn sharing_uuids(&self) -> Vec<String> {
        let tables = self.sharing.iter().map(|(_, table)| table).chain(&self.uncatalogued);
        BTreeSet::from_iter(tables.filter_map(|table| table.uuid())).into_iter().map(str::to_owned).collect()
    }

    fn overlaps(&mut self, other: &TableLocations) -> bool {
        let ListingScope { rules, root, location: ours, .. } = self.scope;
        for location in &other.locations {
            if self.scope.relative(location).is_some() {
                self.skip(location);
            }
        }
        let is_swept = |folder: &String| match self.scope.relative(folder) {
            Some(relative) => {
                !is_nested(&self.nested, &format!("{relative}/")) && !self.scope.is_spared(folder, &relative)
            }
            None => rules.relative_to(root, folder).is_some(),
        };
        other.locations.iter().any(|it| rules.is_same(it, ours) || rules.is_same(it, root))
            || other.folders.iter().any(is_swept)
    }

    /// Keeps a metadata file that cannot be parsed, and refuses if it still says that it is another table's.
    pub fn check_unreadable(
        &mut self,
        path: &str,
        error: &PortError,
        current: &TableMetadata,
        ignored: &IgnoredTables,
    ) -> Result<(), Refusal> {
        let is_known = |uuid: &str| self.sharing.iter().any(|(_, other)| other.uuid() == Some(uuid));
        let is_ours = |uuid: &&str| Some(*uuid) == current.uuid() || ignored.has_uuid(uuid) || is_known(uuid);
        self.spared.insert(path.to_owned());
        match error
            .table()
            .and_then(|table| table.uuid.as_deref())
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
    pub fn is_marker_file(path: &str) -> bool {
        stem(path).is_some() || file_name(path) == VERSION_HINT || OtherFormat::root_of(path).is_some()
    }

    /// Takes note of a listed file.
    pub fn see(&mut self, path: &str) {
        let Some((folder, _)) = path.rsplit_once('/') else { return };
        let is_own_folder = || self.own_folders.iter().any(|own| self.scope.rules.is_same(folder, own));
        if file_name(path) == VERSION_HINT && is_own_folder() {
            self.hints.insert(path.to_owned());
        } else if stem(path).is_some() {
            if is_own_folder() {
                self.own_files.insert(path.to_owned());
            } else {
                let last = self.other_files.entry(folder.to_owned()).or_default();
                *last = path.max(last.as_str()).to_owned();
                self.skip(folder.strip_suffix("/metadata").unwrap_or(folder));
            }
        }
        let Some(table) = OtherFormat::root_of(path) else { return };
        if self.scope.rules.relative_to(&self.scope.root, table).is_none() {
            self.skip(table);
        } else if let Some((.., log)) = OtherFormat::log_of(path) {
            self.other_format = Some(log);
        }
    }

    /// The version hints that were listed. The text of each goes to [`keep_hinted`](Self::keep_hinted).
    pub fn hints(&self) -> Vec<String> {
        self.hints.iter().cloned().collect()
    }

    /// Keeps the metadata file that the hint at `path` names, or all beside it if its text is unknown.
    pub fn keep_hinted(&mut self, path: &str, text: Option<&str>) {
        let beside = self.own_files.iter().filter(|file| split(file).0 == split(path).0);
        self.spared.extend(beside.filter(|file| text.is_none_or(|text| is_hinted(text, file))).cloned());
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
        let tables = self.sharing.iter().map(|(_, other)| other).chain([current]);
        let known: HashSet<_> = tables.flat_map(TableMetadata::metadata_files).map(file_name).collect();
        let unlogged = self.own_files.iter().filter(|path| !known.contains(file_name(path)));
        unlogged.chain(self.other_files.values()).cloned().collect()
    }

    /// Refuses if `found`, which was read from `path`, shows a second table that uses the listed prefix.
    pub fn check_file(
        &mut self,
        path: &str,
        found: &TableMetadata,
        current: &TableMetadata,
        ignored: &IgnoredTables,
    ) -> Result<(), Refusal> {
        let is_ignored = ignored.has_uuid(found.uuid().unwrap_or("none"));
        let is_foreign = found.uuid().is_some() && found.uuid() != current.uuid();
        if let Some((_, other)) =
            self.sharing.iter().find(|(_, other)| is_foreign && other.uuid() == found.uuid())
        {
            // That table's own orphan removal deletes its old metadata files.
            self.spared.insert(path.to_owned());
            return self.check_line(path, found, &other.clone(), is_ignored);
        }
        let folder = split(path).0;
        if self.other_files.contains_key(folder) {
            if !is_foreign {
                return Ok(());
            }
            let homes = [found.location().to_owned(), found.data_folder()]
                .map(|home| self.scope.rules.map.resolve(&home).into_owned());
            // A dropped table that had this location has no claim left. One that was nested is still skipped.
            if !is_ignored || self.scope.rules.relative_to(&self.scope.root, &homes[0]).is_none() {
                homes.iter().for_each(|home| self.skip(home));
            }
            if !self.nested.contains("") {
                return Ok(());
            }
        }
        // A metadata folder elsewhere may serve many tables.
        if is_foreign
            && self.own_files.contains(path)
            && !self.is_in_location(path)
            && !self.overlaps(&TableLocations::new(found, &self.scope.rules))
        {
            return Ok(());
        }
        match (is_foreign, is_ignored) {
            (false, _) => return self.check_line(path, found, current, is_ignored),
            (true, true) => {}
            // Of any other folder, only one metadata file has been read.
            (true, false) if !self.own_files.contains(path) => return Err(foreign(found)),
            (true, false) => self.add_uncatalogued(path, found),
        }
        Ok(())
    }

    fn add_uncatalogued(&mut self, path: &str, found: &TableMetadata) {
        let logs = |newer: &TableMetadata, older: &TableMetadata| {
            newer.metadata_files().any(|file| file_name(file) == file_name(older.file()))
        };
        self.spared.insert(path.to_owned());
        // It may have been registered again at any of its metadata files.
        let is_new = |it: &&Snapshot| {
            self.uncatalogued_lists.insert(it.manifest_list().unwrap_or(it.json()).to_owned())
        };
        let new = Vec::from_iter(found.snapshots().iter().filter(is_new));
        self.unconfirmed.extend(SnapshotRoot::all(found, new));
        if !self.uncatalogued.iter().any(|known| logs(known, found)) {
            self.uncatalogued.retain(|known| !logs(found, known));
            self.uncatalogued.push(found.clone());
        }
    }

    /// Looks at `found`, a metadata file of the table `current` that its log lacks.
    fn check_line(
        &mut self,
        path: &str,
        found: &TableMetadata,
        current: &TableMetadata,
        is_ignored: bool,
    ) -> Result<(), Refusal> {
        if is_second_line(found, current) && !is_ignored {
            let uuid = found.uuid().unwrap_or("none").to_owned();
            return Err(Refusal::Forked { uuid, path: path.to_owned() });
        }
        // Until this table commits again, nothing shows that the commit failed.
        if is_successor(found, current) {
            self.spared.insert(path.to_owned());
            let new = found.snapshots().iter().filter(|snapshot| !current.contains(snapshot.id()));
            self.unconfirmed.extend(SnapshotRoot::all(found, new));
        }
        Ok(())
    }

    /// The snapshots of commits that may have landed under another registration, and those of tables that the
    /// catalog lacks. They count as retained.
    pub fn unconfirmed_snapshots(&self) -> Vec<SnapshotRoot> {
        let of_tables =
            self.uncatalogued.iter().flat_map(|table| SnapshotRoot::all(table, table.snapshots()));
        self.unconfirmed.iter().cloned().chain(of_tables).collect()
    }

    /// The snapshots of the tables that the catalog lacks.
    pub fn uncatalogued_snapshot_ids(&self) -> impl Iterator<Item = SnapshotId> {
        self.uncatalogued.iter().flat_map(|table| table.snapshots().iter().map(|it| it.id()))
    }

    /// The filter for the listed files, once all marker files are checked.
    pub fn filter(&self, mode: PrefixMismatch) -> OrphanFilter {
        OrphanFilter {
            scope: self.scope.clone(),
            nested: self.nested.clone(),
            spared: self.spared.clone(),
            mode,
        }
    }

    /// The folders of nested tables.
    pub fn nested_tables(&self) -> Vec<String> {
        let outermost =
            self.nested.iter().filter(|folder| folder.is_empty() || !is_nested(&self.nested, folder));
        outermost.map(|folder| format!("{}/{folder}", self.scope.root)).collect()
    }
}
