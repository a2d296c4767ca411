//! Whether a folder is a dropped table's, and nobody else's.

use super::NotDropped;
use super::markers::Markers;
use crate::metadata_files::{catalog_version, split};
use crate::orphans::ListingScope;
use crate::ownership::foreign_places::ForeignIndex;
use crate::ownership::locations::RealPath;
use crate::ownership::{OtherFormat, TableLocations};
use crate::{ListedFile, ListedTable, OrphanOptions, PathRules, PortError, TableMetadata};

/// What must be known of a live table to keep a purge away from it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LiveTable {
    pub(super) name: String,
    pub(super) uuid: Option<String>,
    /// Its location, and then every folder that it writes to. All are resolved.
    pub(super) folders: Vec<String>,
}

impl LiveTable {
    /// The table that its catalog calls `name`.
    pub fn new(name: &str, metadata: &TableMetadata, rules: &PathRules) -> Self {
        let own =
            [metadata.location().to_owned(), metadata.metadata_folder(), split(metadata.file()).0.to_owned()];
        let folders =
            own.into_iter().chain(metadata.data_folders()).map(|it| rules.map.resolve(&it).into_owned());
        Self { name: name.into(), uuid: metadata.uuid().map(str::to_owned), folders: folders.collect() }
    }

    /// What is known of a table without its state: from the listing, and from the `error` of its load.
    pub fn of_listed(listed: &ListedTable, error: Option<&PortError>, rules: &PathRules) -> Self {
        let outline = error.and_then(PortError::table);
        let file =
            listed.metadata_file.as_deref().or(error.filter(|_| outline.is_some()).map(PortError::subject));
        let recorded = outline.into_iter().flat_map(|it| it.location.iter().chain(&it.write_paths));
        let folders =
            listed.locations.iter().chain(recorded).map(String::as_str).chain(file.map(|it| split(it).0));
        Self {
            name: listed.name.clone(),
            uuid: outline.and_then(|it| it.uuid.clone()),
            folders: folders.map(|it| rules.map.resolve(it).into_owned()).collect(),
        }
    }
}

/// The tables of the catalogs.
#[derive(Debug, Clone, Default)]
pub struct LiveTables {
    /// As far as they are known.
    pub tables: Vec<LiveTable>,
    /// The name of a table or a namespace that was not read whole.
    pub unread: Option<String>,
    /// The [other entries](crate::TableListing::others) of their listings.
    pub others: ForeignIndex,
    /// The tables that the user vouches for.
    pub ignored: crate::IgnoredTables,
    /// The prefix and its real path, if it is reached through a symbolic link.
    link: Option<(String, String)>,
    /// Whether one of the catalogs lists no table, and nobody has said that this is right.
    pub has_empty_catalog: bool,
}

/// Which files in its location a dropped table takes with it.
#[derive(Debug)]
pub(super) struct OwnFiles {
    scope: ListingScope,
    rules: PathRules,
    /// If it may have taken over the files of a Hive table where they lay: the folders that only it wrote to.
    only_within: Option<Vec<String>>,
}

impl OwnFiles {
    pub(super) fn new(metadata: &TableMetadata, rules: &PathRules) -> Result<Self, PortError> {
        let only_within = TableLocations::may_import(metadata).then(|| {
            let mut folders = LiveTable::new("", metadata, rules).folders;
            let location = folders.remove(0);
            folders.push(format!("{location}/data"));
            folders.retain(|folder| !rules.is_same(folder, &location));
            folders
        });
        let scope = ListingScope::new(metadata, rules, &OrphanOptions::default(), 0)?;
        Ok(Self { scope, rules: rules.clone(), only_within })
    }

    pub(super) fn has(&self, path: &str, is_referenced: bool) -> bool {
        let is_within =
            |folders: &Vec<String>| folders.iter().any(|it| self.rules.relative_to(path, it).is_some());
        // Hadoop keeps a hidden checksum beside each file.
        let is_others = |relative: String| {
            let visible = if path.ends_with(".crc") { split(&relative).0 } else { &relative };
            self.scope.is_hidden(visible) && !path.contains("/_calve/")
        };
        let is_left_by_a_writer =
            || self.scope.unusual_folder(path).is_none() && !self.scope.relative(path).is_some_and(is_others);
        self.only_within.as_ref().is_none_or(is_within) && (is_referenced || is_left_by_a_writer())
    }
}

/// The newest of some listed files.
#[derive(Debug, Clone, Default)]
pub struct Newest(Option<(i64, String)>);

impl Newest {
    /// A file of unknown age counts as new. The journal does not count, since a purge tests the clock there.
    pub fn see(&mut self, file: &ListedFile) {
        let modified_ms = file.modified_ms.filter(|ms| *ms > 0).unwrap_or(i64::MAX);
        // Stores round times, so the path breaks a tie. The order of a listing must not show in the result.
        let is_newer = self.0.as_ref().is_none_or(|(ms, path)| (*ms, path) < (modified_ms, &file.path));
        if is_newer && !file.path.contains("/_calve/") {
            self.0 = Some((modified_ms, file.path.clone()));
        }
    }

    /// Its time, if that is known.
    pub fn time_ms(&self) -> Option<i64> {
        self.0.as_ref().map(|newest| newest.0).filter(|ms| *ms < i64::MAX)
    }

    pub(super) fn check(&self, cutoff_ms: i64) -> Result<(), NotDropped> {
        self.0
            .iter()
            .filter(|newest| newest.0 >= cutoff_ms)
            .try_for_each(|it| Err(NotDropped::Recent(it.1.clone())))
    }
}

impl LiveTables {
    /// Adds the paths below `prefix` that lead to the tables' folders, if symbolic links give them other paths.
    pub fn follow_links(&mut self, prefix: &str, real_path: RealPath<'_>, rules: &PathRules) {
        self.link = real_path(prefix).map(|real| (prefix.to_owned(), real));
        let real = |folder: &str| real_path(folder).unwrap_or_else(|| folder.to_owned());
        let (real_prefix, prefix) = (real(prefix), prefix.trim_end_matches('/'));
        for table in &mut self.tables {
            let below = table.folders.iter().filter_map(|it| rules.relative_to(&real(it), &real_prefix));
            table.folders.extend(Vec::from_iter(below.map(|it| format!("{prefix}/{it}"))));
        }
    }

    /// The other entries in or around `table`, without the ignored ones.
    pub(super) fn others_near(
        &self,
        table: &TableLocations,
        location: &str,
        rules: &PathRules,
    ) -> Vec<ListedTable> {
        self.others
            .near(table, location, rules)
            .into_iter()
            .filter(|it| !self.ignored.has_name(&it.name))
            .collect()
    }

    pub(super) fn with_uuid_of(&self, metadata: &TableMetadata) -> Option<&LiveTable> {
        self.tables.iter().find(|live| live.uuid.is_some() && live.uuid.as_deref() == metadata.uuid())
    }

    /// Refuses unless the table that `metadata` describes is known to be dropped, and to own its files.
    pub(super) fn check_table(&self, metadata: &TableMetadata) -> Result<(), NotDropped> {
        if let Some((format, _)) = OtherFormat::of(metadata, &[]) {
            return Err(NotDropped::OtherKind(format!("the Iceberg metadata of a table in {format}")));
        }
        self.with_uuid_of(metadata).map_or(Ok(()), |live| Err(NotDropped::Live(live.name.clone())))?;
        // It may be a copy that needs none of the files, so the user can vouch for it.
        let mut twins = metadata.uuid().into_iter().flat_map(|uuid| self.others.with_uuid(uuid));
        if let Some(twin) = twins.find(|it| !self.ignored.has_name(&it.name)) {
            return Err(NotDropped::Live(twin.name.clone()));
        }
        if metadata.properties().gc_enabled() != Ok(true) {
            return Err(NotDropped::GcDisabled);
        }
        self.unread.clone().map_or(Ok(()), |name| Err(NotDropped::Unchecked(name)))
    }

    /// Refuses unless `location`, as it was listed, holds dropped tables and nothing that may be alive.
    pub fn check_folder(
        &self,
        location: &str,
        markers: &Markers,
        rules: &PathRules,
    ) -> Result<(), NotDropped> {
        let folder = markers.0.get(location).ok_or(NotDropped::NoTable)?;
        match (folder.other_format, &folder.unreadable) {
            (Some(format), _) => return Err(NotDropped::OtherKind(format!("a table in {format}"))),
            _ if folder.is_file_system_table => {
                return Err(NotDropped::OtherKind("a file-system table".into()));
            }
            _ if folder.is_view => return Err(NotDropped::OtherKind("a view".into())),
            (_, Some(error)) => return Err(NotDropped::Unreadable(error.to_string())),
            _ if !folder.tables.iter().any(|it| catalog_version(it.file()).is_some()) => {
                return Err(NotDropped::NoTable);
            }
            _ => {}
        }
        for table in &folder.tables {
            if !rules.is_same(&rules.map.resolve(table.location()), location) {
                return Err(NotDropped::Elsewhere(table.location().to_owned()));
            }
        }
        // `0` is the character after `/`.
        if let Some((nested, _)) = markers.0.range(format!("{location}/")..format!("{location}0")).next() {
            return Err(NotDropped::Nested(nested.clone()));
        }
        folder.tables.iter().try_for_each(|table| self.check_table(table))?;
        let writes_here =
            |live: &&LiveTable| live.folders.iter().any(|it| rules.relative_to(it, location).is_some());
        if let Some(live) = self.tables.iter().find(writes_here) {
            return Err(NotDropped::InUse(live.name.clone()));
        }
        // Like an expiry, a purge cannot tell the files of a table around the location from the dropped table's.
        let real = self
            .link
            .iter()
            .filter_map(|(link, real)| Some(format!("{real}/{}", rules.relative_to(location, link)?)));
        let here = TableLocations::of_resolved([location.to_owned()].into_iter().chain(real), rules);
        if let Some(other) =
            self.others.any_within(&here).cloned().or_else(|| self.others_near(&here, location, rules).pop())
        {
            return Err(NotDropped::Listed(other.name));
        }
        if self.has_empty_catalog { Err(NotDropped::EmptyCatalog) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_files_with_one_time_the_same_is_the_newest_in_any_order() {
        for paths in [["/t/a", "/t/b"], ["/t/b", "/t/a"]] {
            let mut newest = Newest::default();
            paths.iter().for_each(|path| newest.see(&ListedFile::new(*path, 1, Some(7))));
            newest.see(&ListedFile::new("/t/c", 1, Some(6)));
            assert_eq!(newest.check(0), Err(NotDropped::Recent("/t/b".into())));
        }
    }
}
