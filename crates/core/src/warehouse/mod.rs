//! Who owns each file under a prefix, and whether a location holds a dropped table that may be deleted.

mod borrowing;
pub(crate) mod claims;
pub(crate) mod dropped;
pub(crate) mod ledger;
pub(crate) mod markers;
pub(crate) mod purge;

use std::time::Duration;

use crate::inspect::SmallFiles;
use crate::{Cutoff, HiddenObjects, Limits, PortError, Tally};

/// Every listed file under a prefix, each with one owner. The three lists add up to `listed`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Account {
    /// The prefix, with a trailing slash.
    pub prefix: String,
    /// All files.
    pub listed: Tally,
    /// The tables of the catalogs that have a location or a file here, and those that could not be read.
    pub tables: Vec<TableAccount>,
    /// Iceberg tables that no catalog has.
    pub dropped: Vec<DroppedTable>,
    /// Everything else.
    pub other: Vec<OtherFiles>,
    /// What the store keeps beyond the listing.
    pub hidden: HiddenObjects,
}

/// What a file is to the table that owns it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Part {
    /// A data or delete file of the head of `main`.
    Current,
    /// One of the head of another branch, or of a tagged snapshot.
    OtherRefs,
    /// One that only other snapshots have.
    History,
    /// A manifest, a manifest list or a statistics file.
    Manifests,
    /// A metadata file, or the version hint.
    MetadataFiles,
    /// A file that only a pending cleanup has, or an entry of the journal.
    Pending,
    /// An old file that nothing references, where the table writes.
    Orphans,
    /// Any other file that nothing references: a recent or hidden one, or another program's.
    Unreferenced,
    /// A file in the location of a table that could not be read.
    Unknown,
}

impl Part {
    /// Every part, in order.
    pub const ALL: [Self; 9] = [
        Self::Current,
        Self::OtherRefs,
        Self::History,
        Self::Manifests,
        Self::MetadataFiles,
        Self::Pending,
        Self::Orphans,
        Self::Unreferenced,
        Self::Unknown,
    ];
}

/// One table of a catalog. A file that several tables reference is counted for the one that needs it most.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TableAccount {
    /// The position of its catalog among those that were given.
    pub catalog: usize,
    /// Its name. For a namespace that could not be listed, a pattern.
    pub name: String,
    /// Its location, resolved, if that is known.
    pub location: Option<String>,
    /// Its UUID.
    pub uuid: Option<String>,
    /// Why it could not be read.
    pub error: Option<PortError>,
    /// The earlier table with the same UUID, which gets the files that both have.
    pub same_as: Option<String>,
    /// Another table that has files in its folders, and that a run on this one would not see. Nothing counts as
    /// freed then.
    pub used_by: Option<String>,
    /// How many snapshots it has.
    pub snapshots: usize,
    /// The small files and the delete files of its current snapshot.
    pub small_files: SmallFiles,
    /// What an expiry with the table's own settings would delete.
    pub freed_by_expiry: Tally,
    /// What its cleanups that are due would delete.
    pub freed_by_resume: Tally,
    /// What orphan removal would delete, old metadata files included.
    pub freed_by_orphans: Tally,
    parts: [Tally; Part::ALL.len()],
}

impl TableAccount {
    /// Its files of one part.
    pub fn part(&self, part: Part) -> Tally {
        self.parts[part as usize]
    }

    /// All of its files.
    pub fn total(&self) -> Tally {
        self.parts.into_iter().fold(Tally::default(), Tally::plus)
    }
}

/// An Iceberg table that none of the catalogs has.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DroppedTable {
    /// Its folder.
    pub location: String,
    /// Its UUID, which a v1 table may lack.
    pub uuid: Option<String>,
    /// The time of its newest file, if the store tells.
    pub last_write_ms: Option<i64>,
    /// Its files, without those that a live table has imported.
    pub files: Tally,
    /// Those that can be deleted now.
    pub freed: Tally,
    /// The position in [`Account::tables`] of the live table that has taken over its location. That table's orphan
    /// removal frees it, and no purge.
    pub successor: Option<usize>,
    /// Why nothing of it can be deleted now.
    pub obstacle: Option<NotDropped>,
}

/// Files that belong to no Iceberg table of a catalog, live or dropped.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct OtherFiles {
    /// Their folder.
    pub location: String,
    /// Whose they are.
    pub owner: Owner,
    /// Their number and size.
    pub files: Tally,
}

/// The owner of [`OtherFiles`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Owner {
    /// An Iceberg view.
    View,
    /// An Iceberg table without a catalog.
    FileSystemTable,
    /// A table of this other format.
    OtherFormat(String),
    /// This live table has the UUID in the folder's metadata files. The folder is its earlier location, or a copy.
    Leftover(String),
    /// The folder's metadata files cannot be read, or say that their table is elsewhere.
    Unknown,
    /// Nobody. A table that is being created looks like this too, and so does a plain Hive table.
    Nobody,
}

/// What to purge.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PurgeOptions {
    /// Every file in the location must be strictly older. The default is 7 days.
    pub older_than: Cutoff,
    /// Accepts a cutoff within the last 24 hours.
    pub allow_recent: bool,
    /// Accepts a catalog that lists no table.
    pub allow_empty_catalog: bool,
    /// The most to delete.
    pub limits: Limits,
}

impl Default for PurgeOptions {
    fn default() -> Self {
        let older_than = Cutoff::Age(Duration::from_secs(7 * 86_400));
        Self { older_than, allow_recent: false, allow_empty_catalog: false, limits: Limits::default() }
    }
}

/// Why calve does not treat a location as a dropped table that may be deleted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotDropped {
    /// It has no metadata folder of a catalog's table.
    #[error("it is not the location of a table: its metadata folder has no metadata files of a catalog")]
    NoTable,
    /// It is a view, a file-system table or a table of another format.
    #[error("it holds {0}")]
    OtherKind(String),
    /// Its metadata gives another location.
    #[error("its metadata files say that the table is at {0}")]
    Elsewhere(String),
    /// Another table lies within it.
    #[error("another table lies within it, at {0}")]
    Nested(String),
    /// One of its metadata files cannot be read.
    #[error("{0}")]
    Unreadable(String),
    /// A catalog has a table with its UUID.
    #[error("the table is not dropped: {0} has its UUID")]
    Live(String),
    /// A live table writes in it.
    #[error("the live table {0} has its location, or writes within it")]
    InUse(String),
    /// A catalog has a table of another format there, or its database has one of another catalog.
    #[error("{0} lies in or around that location, and calve cannot read which files it needs")]
    Listed(String),
    /// Its successor's orphan removal would not see this table, which has files there.
    #[error("{0} has files there, which orphan removal would not see")]
    Borrowed(String),
    /// One of the catalogs has no table at all, as a wrong one might.
    #[error("one of the catalogs lists no table at all")]
    EmptyCatalog,
    /// A live table has begun to use it since the plan was made.
    #[error("the live table {0} has come to reference its files")]
    Imported(String),
    /// A table or a namespace of a catalog could not be read.
    #[error("{0} cannot be read, and may be this table or use its files")]
    Unchecked(String),
    /// This file is too recent, or of unknown age.
    #[error("{0} is not older than the cutoff")]
    Recent(String),
    /// The table had `gc.enabled=false`.
    #[error("the table has gc.enabled=false, so other tables may share its files")]
    GcDisabled,
}
