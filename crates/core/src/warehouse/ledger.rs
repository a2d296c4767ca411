//! Giving each listed file one owner.
//!
//! The tables come first. One listing then settles every file that they reference. The other files are seen a second
//! time, once the listing has shown where the other tables are.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::borrowing::{Borrowing, folders_of};
use super::claims::{AllClaims, Claim, Claims, Release};
use super::dropped::{LiveTable, LiveTables, Newest, OwnFiles};
use super::markers::{Folder, Markers};
use super::{Account, DroppedTable, NotDropped, OtherFiles, Owner, Part, PurgeOptions, TableAccount};
use crate::inspect::small_files::SmallFileCount;
use crate::metadata_files::{VERSION_HINT, catalog_version, file_name, split, stem};
use crate::orphans::{ListedFileClass, ListingScope};
use crate::ownership::foreign_tables::ForeignTables;
use crate::ownership::locations::RealPath;
use crate::ownership::{OtherFormat, TableLocations};
use crate::{FileKind, ListedFile, ListedTable, OrphanOptions, PathRules, PortError, TableMetadata, Tally};

/// Beyond this many folders that nobody owns, the rest is counted under the prefix itself.
const MAX_UNOWNED: usize = 10_000;

/// What was read of one table.
#[derive(Debug)]
pub struct ReadTable {
    /// Its state.
    pub metadata: TableMetadata,
    /// The files that it references.
    pub claims: Claims,
    /// See [`Evidence::links`](crate::ownership::Evidence::links). The listing has such files under other paths.
    pub links: Vec<(String, String)>,
    /// Its health.
    pub small_files: SmallFileCount,
}

/// Who gets the unreferenced files below a folder.
#[derive(Debug, Clone, Copy)]
enum Root {
    Table(usize),
    Dropped(usize),
    Other(usize),
}

/// An [`Account`] in the making.
#[derive(Debug)]
pub struct Ledger<'a> {
    rules: &'a PathRules,
    now_ms: i64,
    account: Account,
    claims: AllClaims,
    live: LiveTables,
    borrowing: Borrowing,
    /// The tables that show a sign of having imported files.
    known_importers: HashSet<usize>,
    /// By the path below the prefix.
    roots: HashMap<String, Root>,
    /// By table, if orphan removal may run on it.
    scopes: HashMap<usize, ListingScope>,
    /// By table, if entries that calve cannot open lie near it.
    foreign: HashMap<usize, ForeignTables>,
    /// The version at which the log of the table with this location starts.
    oldest_logged: HashMap<String, u64>,
    markers: Markers,
    /// For each dropped table: its newest file, and the places where it wrote.
    dropped: Vec<(Newest, OwnFiles)>,
    /// The folders that hold a root.
    parents: HashSet<String>,
    unowned: BTreeMap<String, Tally>,
}

impl<'a> Ledger<'a> {
    /// For the files below `prefix`, which ends with a slash. `live` has no table yet.
    pub fn new(prefix: &str, live: LiveTables, rules: &'a PathRules, now_ms: i64) -> Self {
        Self {
            rules,
            now_ms,
            account: Account { prefix: prefix.to_owned(), ..Account::default() },
            claims: AllClaims::default(),
            live,
            borrowing: Borrowing::default(),
            known_importers: HashSet::new(),
            roots: HashMap::new(),
            foreign: HashMap::new(),
            scopes: HashMap::new(),
            oldest_logged: HashMap::new(),
            markers: Markers::default(),
            dropped: Vec::new(),
            parents: HashSet::new(),
            unowned: BTreeMap::new(),
        }
    }

    /// The path of the resolved `folder` below the prefix. One that holds the prefix counts as the prefix.
    fn relative(&self, folder: &str) -> Option<String> {
        let around = || self.rules.relative_to(&self.account.prefix, folder).map(|_| String::new());
        self.rules.relative_to(folder, &self.account.prefix).or_else(around)
    }

    /// Takes the next table. Its claims must have been made for this position. After an error, `known` is any
    /// state of it that was loaded.
    pub fn add_table(
        &mut self,
        (catalog, listed): (usize, &ListedTable),
        read: Result<ReadTable, (PortError, Option<TableMetadata>)>,
    ) {
        let (at, rules) = (self.account.tables.len(), self.rules);
        let mut row = TableAccount { catalog, name: listed.name.clone(), ..TableAccount::default() };
        match read {
            Ok(ReadTable { metadata, claims, links, small_files }) => {
                let live = LiveTable::new(&listed.name, &metadata, rules);
                (row.location, row.uuid) = (Some(live.folders[0].clone()), live.uuid.clone());
                (row.snapshots, row.small_files) = (metadata.snapshots().len(), small_files.finish());
                row.same_as = self.live.with_uuid_of(&metadata).map(|twin| twin.name.clone());
                if let Some(relative) = self.relative(&live.folders[0]) {
                    let oldest = metadata.metadata_files().filter_map(catalog_version).min().unwrap_or(0);
                    self.oldest_logged.insert(relative.clone(), oldest);
                    self.roots.entry(relative).or_insert(Root::Table(at));
                }
                let may_sweep = metadata.properties().gc_enabled() == Ok(true)
                    && OtherFormat::of(&metadata, &[]).is_none();
                self.scopes.extend(self.scope(&metadata).ok().filter(|_| may_sweep).map(|scope| (at, scope)));
                for folder in live.folders.iter().filter_map(|it| rules.relative_to(it, &self.account.prefix))
                {
                    self.borrowing.owners.entry(folder.clone()).or_default().push(at);
                    self.borrowing.users.insert((at, folder, true));
                }
                if self.relative(&live.folders[0]).is_some_and(|it| it.is_empty()) {
                    self.borrowing.owners.entry(String::new()).or_default().push(at);
                }
                let linked = links.iter().filter_map(|(_, it)| rules.relative_to(it, &self.account.prefix));
                self.borrowing.users.extend(linked.map(|folder| (at, folder, false)));
                self.known_importers.extend(TableLocations::may_import(&metadata).then_some(at));
                let near = self.live.others_near(
                    &TableLocations::new(&metadata, rules).with_links(&links, rules),
                    metadata.location(),
                    rules,
                );
                if !near.is_empty() {
                    self.foreign.insert(at, ForeignTables::new(near.iter(), &metadata, &links, rules));
                }
                self.claims.add(claims);
                self.live.tables.push(live);
            }
            Err((error, known)) => {
                let of_state = known.map(|metadata| TableLocations::new(&metadata, rules));
                let place = of_state.or_else(|| TableLocations::of_unloaded(listed, &error, rules));
                for folder in place.iter().flat_map(|it| it.locations.iter().chain(&it.folders)) {
                    // Whoever else has this folder, nothing in it may look free.
                    self.roots.extend(self.relative(folder).map(|relative| (relative, Root::Table(at))));
                }
                row.location = place.as_ref().map(|it| self.as_listed(&it.locations[0]));
                (row.uuid, row.error) = (place.and_then(|it| it.uuid), Some(error));
                self.live.unread.get_or_insert(listed.name.clone());
            }
        }
        self.account.tables.push(row);
    }

    /// See [`LiveTables::follow_links`]. Call it once all tables are added.
    pub fn follow_links(&mut self, real_path: RealPath<'_>) {
        self.live.follow_links(&self.account.prefix, real_path, self.rules);
    }

    fn as_listed(&self, folder: &str) -> String {
        let below = self.rules.relative_to(folder, &self.account.prefix);
        below.map_or(folder.to_owned(), |below| self.location_of(&below))
    }

    fn location_of(&self, relative: &str) -> String {
        format!("{}{relative}", self.account.prefix).trim_end_matches('/').to_owned()
    }

    fn scope(&self, metadata: &TableMetadata) -> Result<ListingScope, PortError> {
        ListingScope::new(metadata, self.rules, &OrphanOptions::default(), self.now_ms)
    }

    /// Says that every table has been added.
    pub fn end_tables(&mut self) {
        self.claims.sort();
    }

    /// Takes a listed file. If it returns false, the file must come again, to [`add_unclaimed`](Self::add_unclaimed).
    pub fn add_listed(&mut self, file: &ListedFile) -> bool {
        let claim = self.claims.find(&file.path, self.rules);
        match claim {
            Some(claim) => self.add_claimed(
                claim,
                claim.foreign_folder(&file.path),
                Tally { count: 1, bytes: file.bytes },
            ),
            None => {
                self.account.listed.add(file.bytes);
                self.markers.see(&file.path);
            }
        }
        claim.is_some()
    }

    /// Takes listed `files` on which this is the strongest `claim`, with their [folder](Claim::foreign_folder).
    pub fn add_claimed(&mut self, claim: Claim, foreign_folder: Option<&str>, files: Tally) {
        if let Some(folder) = foreign_folder.and_then(|it| self.relative(it)) {
            self.borrowing.users.insert((
                claim.table(),
                folder,
                self.known_importers.contains(&claim.table()),
            ));
        }
        let table = &mut self.account.tables[claim.table()];
        let freed = match claim.release() {
            Release::Nothing => None,
            Release::Expiry => Some(&mut table.freed_by_expiry),
            Release::Resume => Some(&mut table.freed_by_resume),
        };
        for tally in
            [&mut self.account.listed, &mut table.parts[claim.part() as usize]].into_iter().chain(freed)
        {
            *tally = tally.plus(files);
        }
    }

    /// Ends the listing. Returns the folders whose metadata files must be read.
    pub fn end_listing(&mut self) -> impl Iterator<Item = &mut Folder> {
        self.claims = AllClaims::default();
        for (location, folder) in &mut self.markers.0 {
            let relative = self.rules.relative_to(location, &self.account.prefix);
            if let Some(oldest) = relative.and_then(|relative| self.oldest_logged.get(&relative)) {
                folder.look_only_for_a_second_table(*oldest);
            }
        }
        self.markers.folders()
    }

    /// Decides whose those folders are. Returns the dropped tables within the location of a live one, each with the
    /// position for its [claims](Self::add_dropped_claims), since only their manifests tell their files apart.
    pub fn end_folders(&mut self) -> Result<Vec<(usize, TableMetadata)>, PortError> {
        let (markers, mut sharing) = (std::mem::take(&mut self.markers), Vec::new());
        for (location, folder) in &markers.0 {
            let Some(relative) = self.relative(location) else { continue };
            let is_dropped = |it: &&TableMetadata| self.live.with_uuid_of(it).is_none();
            let dropped = Vec::from_iter(folder.tables.iter().filter(is_dropped));
            let owner = match (self.roots.get(&relative), folder.other_format, folder.tables.first()) {
                (_, Some(format), _) => Owner::OtherFormat(format.to_string()),
                (Some(&Root::Table(table)), ..) if self.account.tables[table].error.is_some() => continue,
                (Some(&Root::Table(table)), ..) => {
                    for metadata in dropped {
                        sharing.push((self.account.dropped.len(), metadata.clone()));
                        self.add_dropped(
                            location,
                            metadata,
                            Some(table),
                            self.live.check_table(metadata).err(),
                        )?;
                    }
                    continue;
                }
                _ if folder.is_file_system_table => Owner::FileSystemTable,
                _ if folder.is_view => Owner::View,
                (.., Some(newest)) if let Some(live) = self.live.with_uuid_of(newest) => {
                    Owner::Leftover(live.name.clone())
                }
                (.., Some(newest))
                    if self.rules.is_same(&self.rules.map.resolve(newest.location()), location) =>
                {
                    self.roots.insert(relative, Root::Dropped(self.account.dropped.len()));
                    self.add_dropped(
                        location,
                        newest,
                        None,
                        self.live.check_folder(location, &markers, self.rules).err(),
                    )?;
                    continue;
                }
                _ => Owner::Unknown,
            };
            self.roots.insert(relative, Root::Other(self.account.other.len()));
            self.account.other.push(OtherFiles {
                location: location.clone(),
                owner,
                files: Tally::default(),
            });
        }
        self.parents = self.roots.keys().flat_map(|root| folders_of(root)).map(str::to_owned).collect();
        Ok(sharing)
    }

    fn add_dropped(
        &mut self,
        location: &str,
        metadata: &TableMetadata,
        successor: Option<usize>,
        obstacle: Option<NotDropped>,
    ) -> Result<(), PortError> {
        let (location, uuid, none) =
            (location.to_owned(), metadata.uuid().map(str::to_owned), Tally::default());
        self.dropped.push((Newest::default(), OwnFiles::new(metadata, self.rules)?));
        let row = DroppedTable {
            location,
            uuid,
            last_write_ms: None,
            files: none,
            freed: none,
            successor,
            obstacle,
        };
        self.account.dropped.push(row);
        Ok(())
    }

    /// Takes the claims of the tables that [`end_folders`](Self::end_folders) returned.
    pub fn add_dropped_claims(&mut self, claims: Vec<Claims>) {
        claims.into_iter().for_each(|claims| self.claims.add(claims));
        self.claims.sort();
    }

    /// Takes a file that no live table references.
    pub fn add_unclaimed(&mut self, file: &ListedFile) {
        let relative = self.rules.relative_to(&file.path, &self.account.prefix).unwrap_or_default();
        let root = folders_of(&relative).find_map(|folder| self.roots.get(folder).copied());
        let of_dropped = self.claims.find(&file.path, self.rules).filter(|claim| match root {
            Some(Root::Table(table)) => self.account.dropped[claim.table()].successor == Some(table),
            _ => false,
        });
        match of_dropped.map(|claim| Root::Dropped(claim.table())).or(root) {
            Some(Root::Table(table)) => self.add_unreferenced(table, file),
            Some(Root::Dropped(at)) => {
                let ((newest, own), row) = (&mut self.dropped[at], &mut self.account.dropped[at]);
                newest.see(file);
                row.files.add(file.bytes);
                if own.has(&file.path, false) {
                    row.freed.add(file.bytes);
                }
            }
            Some(Root::Other(at)) => self.account.other[at].files.add(file.bytes),
            None => {
                // The highest folder that holds no table, or else the file's own.
                let folder =
                    folders_of(&relative).filter(|it| !it.is_empty() && !self.parents.contains(*it)).last();
                let folder = folder.unwrap_or(split(&relative).0);
                let has_room = self.unowned.len() < MAX_UNOWNED || self.unowned.contains_key(folder);
                self.unowned
                    .entry(if has_room { folder } else { "" }.to_owned())
                    .or_default()
                    .add(file.bytes);
            }
        }
    }

    fn add_unreferenced(&mut self, at: usize, file: &ListedFile) {
        let (table, path) = (&mut self.account.tables[at], file.path.as_str());
        let is_kept = self.foreign.get(&at).is_some_and(|it| it.keeps(path, FileKind::Orphan).is_some());
        let is_orphan = !is_kept
            && self.scopes.get(&at).is_some_and(|scope| {
                let class =
                    scope.relative(path).map(|relative| scope.class(path, &relative, file.modified_ms));
                class == Some(ListedFileClass::Candidate) && scope.unusual_folder(path).is_none()
            });
        let part = match path {
            _ if table.error.is_some() => Part::Unknown,
            _ if stem(path).is_some() || file_name(path) == VERSION_HINT => Part::MetadataFiles,
            _ if path.contains("/_calve/") => Part::Pending,
            _ if is_orphan => Part::Orphans,
            _ => Part::Unreferenced,
        };
        table.parts[part as usize].add(file.bytes);
        if is_orphan {
            table.freed_by_orphans.add(file.bytes);
        }
    }

    /// The account, without the tables that have nothing to do with the prefix.
    pub fn finish(mut self) -> Account {
        let cutoff_ms = PurgeOptions::default().older_than.at(self.now_ms);
        self.borrowing.mark(&mut self.account.tables);
        for (row, (newest, _)) in self.account.dropped.iter_mut().zip(&self.dropped) {
            row.last_write_ms = newest.time_ms();
            let user = row.successor.and_then(|at| self.account.tables[at].used_by.clone());
            row.obstacle =
                row.obstacle.take().or(user.map(NotDropped::Borrowed)).or(newest.check(cutoff_ms).err());
            row.freed = if row.obstacle.is_some() { Tally::default() } else { row.freed };
        }
        // Each registration keeps the files of the other, and the one that falls behind is refused.
        let twins = self.account.tables.iter().filter(|it| it.same_as.is_some());
        let twins = HashSet::<_>::from_iter(twins.map(|it| it.uuid.clone()));
        for table in
            self.account.tables.iter_mut().filter(|it| twins.contains(&it.uuid) || it.used_by.is_some())
        {
            (table.freed_by_expiry, table.freed_by_resume, table.freed_by_orphans) = Default::default();
        }
        for (at, _) in self.foreign.iter().filter(|(_, foreign)| foreign.has_second_registration()) {
            let table = &mut self.account.tables[*at];
            (table.freed_by_expiry, table.freed_by_resume) = Default::default();
        }
        for (folder, files) in std::mem::take(&mut self.unowned) {
            self.account.other.push(OtherFiles {
                location: self.location_of(&folder),
                owner: Owner::Nobody,
                files,
            });
        }
        self.account.other.retain(|row| row.files.count > 0);

        let is_here = |table: &TableAccount| {
            table.total().count > 0
                || table.error.is_some()
                || table.location.iter().any(|it| self.relative(it).is_some())
        };
        let stays = Vec::from_iter(self.account.tables.iter().map(is_here));
        for successor in self.account.dropped.iter_mut().filter_map(|row| row.successor.as_mut()) {
            *successor = stays[..*successor].iter().filter(|stays| **stays).count();
        }
        let mut stays = stays.into_iter();
        self.account.tables.retain(|_| stays.next() == Some(true));
        self.account
    }
}
