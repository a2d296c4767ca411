//! Tables that may hold each other's files.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::earlier_journals;
use crate::metadata_files::{catalog_version, file_name, split};
use crate::{FileBatch, ListedTable, Location, PathRules, PortError, Snapshot, TableMetadata};

/// Gives the real path of a resolved folder, if that folder is reached through a symbolic link.
pub(crate) type RealPath<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Who a table is and where it has files: all that must be remembered of it to find overlaps.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableLocations {
    pub(crate) uuid: Option<String>,
    /// Its location first. Every path is resolved and in its canonical form.
    pub(crate) locations: Vec<String>,
    /// Its data and metadata folders, and those of its manifest lists.
    pub(crate) folders: BTreeSet<String>,
    /// The folders outside its location where it has files, if it may have imported any. Its own data path is no
    /// exception, since others may share that.
    imported: BTreeSet<String>,
    /// Set once there were too many of those: each is then cut to this many names, and stands for all below it.
    import_depth: Option<usize>,
}

pub(super) fn key(recorded: &str, rules: &PathRules) -> String {
    resolved_key(&rules.map.resolve(recorded), rules)
}

pub(super) fn resolved_key(resolved: &str, rules: &PathRules) -> String {
    let location = Location::parse(resolved);
    format!("{}/{}", rules.store(&location), location.loose_path()).trim_end_matches('/').to_owned()
}

/// Every folder on the way to `folder`, and then that one.
pub(super) fn folders_to(folder: &str) -> impl Iterator<Item = &str> {
    folder.match_indices('/').map(|(end, _)| &folder[..end]).chain([folder])
}

fn cut(folder: &str, depth: Option<usize>) -> String {
    folders_to(folder).take(depth.unwrap_or(usize::MAX)).last().unwrap_or(folder).to_owned()
}

impl TableLocations {
    /// The locations of the table that `metadata` describes.
    pub fn new(metadata: &TableMetadata, rules: &PathRules) -> Self {
        let lists = metadata.snapshots().iter().filter_map(Snapshot::manifest_list);
        let listed: BTreeSet<_> = lists.chain([metadata.file()]).map(|path| split(path).0).collect();
        let written = Self::written_folders(metadata);
        let folders =
            written.iter().map(String::as_str).chain(listed.into_iter().filter(|it| !it.is_empty()));
        Self::of(metadata.uuid(), metadata.location(), folders, rules)
    }

    /// The table's data and metadata folders, as recorded.
    pub fn written_folders(metadata: &TableMetadata) -> Vec<String> {
        [metadata.data_folders(), vec![metadata.metadata_folder()]].concat()
    }

    /// Like [`new`](Self::new), with every other place where this run may delete.
    pub fn of_run(metadata: &TableMetadata, rules: &PathRules) -> Self {
        let mut footprint = Self::new(metadata, rules);
        let earlier = earlier_journals(metadata, rules).into_iter().filter_map(|journal| journal.location);
        footprint.locations.extend(earlier.chain(rules.allowed_roots.clone()).map(|root| key(&root, rules)));
        footprint
    }

    /// The locations of a table, if the catalog's listing gives all of them.
    pub fn of_listed(table: &ListedTable, rules: &PathRules) -> Option<Self> {
        let (location, others) = table.locations.split_first()?;
        let defaults = ["data", "metadata"].map(|name| format!("{location}/{name}"));
        let folders = others.iter().chain(&defaults).map(String::as_str);
        Some(Self::of(
            None,
            location,
            folders.chain(table.metadata_file.as_deref().map(|it| split(it).0)),
            rules,
        ))
    }

    /// Whatever is known of a table that failed to load with `error`.
    pub fn of_unloaded(table: &ListedTable, error: &PortError, rules: &PathRules) -> Option<Self> {
        let outline = error.table();
        let folder = split(table.metadata_file.as_deref().or(outline.map(|_| error.subject()))?).0;
        let location = outline.and_then(|outline| outline.location.as_deref());
        let location = location.unwrap_or(folder.strip_suffix("/metadata").unwrap_or(folder));
        let written = outline.iter().flat_map(|outline| &outline.write_paths).map(String::as_str);
        let whole = written.filter(|path| !Location::parse(path).is_relative());
        Some(Self::of(
            outline.and_then(|outline| outline.uuid.as_deref()),
            location,
            whole.chain([folder]),
            rules,
        ))
    }

    /// A table of which only these `resolved` paths to its location are known.
    pub(crate) fn of_resolved(resolved: impl Iterator<Item = String>, rules: &PathRules) -> Self {
        let locations = resolved.map(|location| resolved_key(&location, rules)).collect();
        Self { locations, ..Self::of(None, "", [].into_iter(), rules) }
    }

    fn of<'a>(
        uuid: Option<&str>,
        location: &str,
        folders: impl Iterator<Item = &'a str>,
        rules: &PathRules,
    ) -> Self {
        Self {
            uuid: uuid.map(str::to_owned),
            locations: vec![key(location, rules)],
            folders: folders.map(|folder| key(folder, rules)).collect(),
            imported: BTreeSet::new(),
            import_depth: None,
        }
    }

    /// The table's UUID, if that is known.
    pub fn uuid(&self) -> Option<&str> {
        self.uuid.as_deref()
    }

    /// The same places, which then overlap only the tables that have files there.
    #[must_use]
    pub fn without_uuid(self) -> Self {
        Self { uuid: None, ..self }
    }

    /// Whether the table says that it may have files from elsewhere, as `add_files` and `snapshot` leave it.
    pub fn may_import(metadata: &TableMetadata) -> bool {
        let properties = metadata.properties();
        properties.gc_enabled() == Ok(false)
            || ["schema.name-mapping.default", "snapshot"].iter().any(|key| properties.get(key).is_some())
    }

    /// Adds the real path of each place that is reached through a symbolic link.
    #[must_use]
    pub fn with_real_paths(self, real_path: RealPath<'_>, rules: &PathRules) -> Self {
        self.with(|place| real_path(place).map(|real| resolved_key(&real, rules)))
    }

    /// Like [`with_real_paths`](Self::with_real_paths), where the table's `links` are known already.
    pub(crate) fn with_links(self, links: &[(String, String)], rules: &PathRules) -> Self {
        let real_path = |place: &str| {
            links.iter().find(|(link, _)| resolved_key(link, rules) == place).map(|it| it.1.clone())
        };
        self.with_real_paths(&real_path, rules)
    }

    /// Adds the paths by which a table with these `links` reaches the places of this table.
    #[must_use]
    pub fn seen_through(mut self, links: &[(String, String)], rules: &PathRules) -> Self {
        for (link, real) in
            links.iter().map(|(link, real)| (resolved_key(link, rules), resolved_key(real, rules)))
        {
            if folders_to(&real).any(|above| self.folders.contains(above)) {
                self.folders.insert(link.clone());
            }
            self = self.with(|place| {
                rules.relative_to(place, &real).map(|it| resolved_key(&format!("{link}/{it}"), rules))
            });
        }
        self
    }

    fn with(mut self, other_path: impl Fn(&str) -> Option<String>) -> Self {
        self.locations.extend(Vec::from_iter(self.locations.iter().filter_map(|it| other_path(it))));
        self.folders.extend(Vec::from_iter(self.folders.iter().filter_map(|it| other_path(it))));
        self
    }

    /// Takes note of the folders of the table's files.
    pub fn add_files(&mut self, files: &FileBatch, real_path: RealPath<'_>, rules: &PathRules) {
        // Hashed layouts have a folder for nearly every file.
        const MAX_FOLDERS: usize = 1000;
        for folder in BTreeSet::from_iter(files.iter().map(|file| split(file.path).0)) {
            let folder = key(folder, rules);
            for folder in
                real_path(&folder).map(|real| resolved_key(&real, rules)).into_iter().chain([folder])
            {
                if !folders_to(&folder).any(|it| self.locations.iter().any(|location| location == it)) {
                    self.imported.insert(cut(&folder, self.import_depth));
                }
            }
        }
        while self.imported.len() > MAX_FOLDERS && self.import_depth != Some(1) {
            let deepest = self.imported.iter().map(|folder| folders_to(folder).count()).max().unwrap_or(0);
            self.import_depth = Some(deepest.saturating_sub(1).max(1));
            self.imported = self.imported.iter().map(|folder| cut(folder, self.import_depth)).collect();
        }
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &String> {
        self.locations.iter().chain(&self.folders).chain(&self.imported)
    }
}

/// Finds the tables that overlap a given table, by their positions in a list of [`TableLocations`].
///
/// Two tables overlap if one has files within the other's location, or if they are one table under two names. A data
/// path that tables share outside their locations is no overlap, because orphan removal does not go there.
#[derive(Debug, Clone, Default)]
pub struct Overlaps {
    by_uuid: HashMap<String, Vec<usize>>,
    by_location: BTreeMap<String, Vec<usize>>,
    by_place: BTreeMap<String, Vec<usize>>,
    /// The tables that have imported files from somewhere below a folder.
    by_import_root: HashMap<String, Vec<usize>>,
    by_import: BTreeMap<String, Vec<usize>>,
}

pub(super) fn at_or_below<'a>(
    tables: &'a BTreeMap<String, Vec<usize>>,
    folder: &str,
) -> impl Iterator<Item = &'a Vec<usize>> {
    // `0` is the character after `/`.
    tables
        .range(format!("{folder}/")..format!("{folder}0"))
        .map(|(_, tables)| tables)
        .chain(tables.get(folder))
}

impl Overlaps {
    /// A table whose locations are unknown overlaps no other table.
    pub fn new<'a>(footprints: impl IntoIterator<Item = Option<&'a TableLocations>>) -> Self {
        let mut index = Self::default();
        for (at, footprint) in footprints.into_iter().enumerate() {
            footprint.into_iter().for_each(|footprint| index.add(at, footprint));
        }
        index
    }

    pub(super) fn add(&mut self, at: usize, footprint: &TableLocations) {
        footprint.uuid.iter().for_each(|uuid| self.by_uuid.entry(uuid.clone()).or_default().push(at));
        footprint.locations.iter().for_each(|it| self.by_location.entry(it.clone()).or_default().push(at));
        footprint.places().for_each(|place| self.by_place.entry(place.clone()).or_default().push(at));
        footprint.imported.iter().for_each(|it| self.by_import.entry(it.clone()).or_default().push(at));
        let roots =
            footprint.imported.iter().filter(|it| Some(folders_to(it).count()) == footprint.import_depth);
        roots.for_each(|root| self.by_import_root.entry(root.clone()).or_default().push(at));
    }

    pub(super) fn with_uuid(&self, uuid: &str) -> &[usize] {
        self.by_uuid.get(uuid).map_or(&[], Vec::as_slice)
    }

    /// The tables that overlap the given table. That table is among them if it is in the list.
    pub fn of(&self, footprint: &TableLocations) -> BTreeSet<usize> {
        let twins = footprint.uuid.iter().filter_map(|uuid| self.by_uuid.get(uuid));
        let around = footprint.places().flat_map(|place| folders_to(place));
        let within = footprint.locations.iter().flat_map(|location| at_or_below(&self.by_place, location));
        let importing = footprint.folders.iter().flat_map(|folder| at_or_below(&self.by_import, folder));
        let above = footprint.locations.iter().chain(&footprint.folders).flat_map(|place| folders_to(place));
        twins
            .chain(importing)
            .chain(above.filter_map(|folder| self.by_import_root.get(folder)))
            .chain(around.filter_map(|folder| self.by_location.get(folder)))
            .chain(within)
            .flatten()
            .copied()
            .collect()
    }

    /// The tables with a location or another path that contains the given table's location. They never had that table's
    /// files, so they matter only to orphan removal.
    pub fn around(&self, footprint: &TableLocations) -> BTreeSet<usize> {
        let folders = footprint.locations.iter().flat_map(|location| folders_to(location));
        folders.filter_map(|folder| self.by_place.get(folder)).flatten().copied().collect()
    }

    /// The locations of the tables that lie within a folder of `table`, and do not overlap it.
    pub fn locations_within(&self, table: &TableLocations) -> Vec<String> {
        let overlapping = self.of(table);
        let below = table
            .folders
            .iter()
            .flat_map(|folder| self.by_location.range(format!("{folder}/")..format!("{folder}0")));
        below
            .filter(|(_, tables)| !tables.iter().any(|it| overlapping.contains(it)))
            .map(|(it, _)| it.clone())
            .collect()
    }

    /// Splits `tables` into groups, so that no two from different groups overlap.
    pub fn groups(&self, mut tables: BTreeMap<usize, &TableLocations>) -> Vec<Vec<usize>> {
        let mut groups = Vec::new();
        while let Some(first) = tables.pop_first() {
            let (mut group, mut next) = (vec![first], 0);
            while let Some((_, footprint)) = group.get(next) {
                let overlapping = self.of(footprint);
                group.extend(overlapping.iter().filter_map(|other| tables.remove_entry(other)));
                next += 1;
            }
            groups.push(group.into_iter().map(|(at, _)| at).collect());
        }
        groups
    }
}

/// The locations of other tables within a folder that this table writes to. Files there are theirs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct OtherLocations(BTreeSet<String>, PathRules);

impl OtherLocations {
    pub(super) fn new(resolved: &[String], rules: &PathRules) -> Self {
        Self(resolved.iter().map(|location| resolved_key(location, rules)).collect(), rules.clone())
    }

    pub(super) fn hold(&self, resolved: &str) -> bool {
        !self.0.is_empty()
            && folders_to(&resolved_key(resolved, &self.1)).any(|folder| self.0.contains(folder))
    }
}

/// Whether `other` has the UUID of `table` only because its files were copied and their paths rewritten.
pub fn is_rewritten_copy(other: &TableMetadata, table: &TableMetadata, rules: &PathRules) -> bool {
    fn files(it: &TableMetadata) -> impl Iterator<Item = &str> {
        it.snapshots()
            .iter()
            .filter_map(Snapshot::manifest_list)
            .chain(it.metadata_files().filter(|it| catalog_version(it).is_some()))
    }
    let own: HashMap<_, _> = files(table).map(|path| (file_name(path), key(path, rules))).collect();
    let namesakes = files(other).filter_map(|path| Some(*own.get(file_name(path))? == key(path, rules)));
    let is_same = Vec::from_iter(namesakes);
    let elsewhere = TableLocations::new(other, rules).without_uuid();
    !is_same.is_empty()
        && !is_same.contains(&true)
        && Overlaps::new([Some(&elsewhere)]).of(&TableLocations::of_run(table, rules)).is_empty()
}
