//! Catalogs that only store the path of the current metadata file: write a new file, then swap the path.

use std::collections::HashSet;

use calve_core::{
    Commit, CommitOutcome, Committer, ListedTable, MetadataSource, PortError, TableMetadata, async_trait,
};

use crate::catalog::Backend;
use crate::errors::LOST_METADATA_HINT;
use crate::files::MetadataFiles;
use crate::table::Properties;
use crate::versions::{self, catalog_version, file_name, sibling};
use crate::{OpenedTable, TableName, codec, placement};

/// How often a load starts over, since a busy writer may delete the file that the pointer just named.
const LOAD_ATTEMPTS: u32 = 4;

/// A pointer's move from one metadata file to the next, both as the catalog writes them.
pub(crate) struct Move<'a> {
    pub(crate) from: &'a str,
    pub(crate) to: &'a str,
    /// What `from` holds, and what was changed in it.
    pub(crate) base: &'a TableMetadata,
    pub(crate) commit: &'a Commit,
}

/// One table's entry in a catalog.
#[async_trait]
pub(crate) trait Pointer: Send + Sync + 'static {
    /// Whatever else a swap needs to know of the entry.
    type Entry: Send + Sync;

    /// The path of the current metadata file, in the form that the catalog records.
    async fn get(&self) -> Result<(String, Self::Entry), PortError>;

    /// Moves the pointer atomically, with the promises of [`Committer::commit`].
    async fn swap(&self, entry: Self::Entry, change: Move<'_>) -> Result<CommitOutcome, PortError>;
}

/// The metadata in the file that a catalog's `pointer` names, wherever the table says that it lies.
pub(crate) async fn read_at(files: &MetadataFiles, pointer: &str) -> Result<TableMetadata, PortError> {
    files.read(&placement::as_recorded(pointer, &files.rules.map)).await
}

fn lost_metadata_file(not_found: &PortError) -> PortError {
    let message = "the catalog names this as the table's metadata file, but it does not exist";
    PortError::new(not_found.kind(), not_found.subject(), message).with_setting_hint(
        "If the table was moved, add ",
        placement::path_map([("FROM", "TO")]),
        &format!(". Otherwise the file is lost. {LOST_METADATA_HINT}"),
    )
}

pub(crate) struct PointerTable<P> {
    pointer: P,
    files: MetadataFiles,
}

impl<P: Pointer> PointerTable<P> {
    pub(crate) async fn open(
        pointer: P,
        files: &MetadataFiles,
        properties: &Properties,
    ) -> Result<OpenedTable, PortError> {
        let table = Self { pointer, files: files.clone() };
        let metadata = table.load().await?;
        Ok(OpenedTable::new(table, files.storage.clone(), properties.clone(), metadata))
    }

    fn file_at(&self, pointer: &str) -> String {
        placement::as_recorded(pointer, &self.files.rules.map)
    }

    /// The resolved path of the file `name` beside the file of `metadata`.
    fn path_beside(&self, metadata: &TableMetadata, name: &str) -> String {
        sibling(&self.files.resolve(metadata.file()), name)
    }

    /// Writes the successor of `base` beside it, and returns its name.
    async fn write(&self, base: &TableMetadata, commit: &Commit) -> Result<String, PortError> {
        let (bytes, ending) = codec::encode(base, base.apply(commit)?)?;
        let version = catalog_version(base.file()).map_or(0, |version| version.saturating_add(1));
        let mut name = format!("{version:05}-{}{ending}", commit.id);
        // An earlier attempt on this base may yet land, so its file is neither replaced nor shared.
        for attempt in 2..100 {
            if self.files.storage.create(&self.path_beside(base, &name), bytes.clone()).await? {
                return Ok(name);
            }
            name = format!("{version:05}-{}-{attempt}{ending}", commit.id);
        }
        Err(PortError::invalid(
            self.path_beside(base, &name),
            "every name for the new metadata file is taken",
        )
        .with_hint("Run the command again."))
    }

    /// Whether the file `name` is the current or a logged version.
    async fn has_landed(&self, base: &TableMetadata, name: &str) -> Result<bool, PortError> {
        let file = self.file_at(&self.pointer.get().await?.0);
        if file == base.file() || file_name(&file) == name {
            return Ok(file_name(&file) == name);
        }
        Ok(self.files.read(&file).await?.metadata_files().any(|file| file_name(file) == name))
    }
}

#[async_trait]
impl<P: Pointer> MetadataSource for PointerTable<P> {
    async fn load(&self) -> Result<TableMetadata, PortError> {
        let (mut pointer, mut attempt) = (self.pointer.get().await?.0, 1);
        loop {
            match self.files.read(&self.file_at(&pointer)).await {
                Ok(metadata) => return self.files.check_in_place(&metadata).await.map(|()| metadata),
                Err(error) if error.is_not_found() && attempt < LOAD_ATTEMPTS => {
                    let stale = std::mem::replace(&mut pointer, self.pointer.get().await?.0);
                    if stale == pointer {
                        return Err(lost_metadata_file(&error));
                    }
                    attempt += 1;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn load_version(&self, path: &str) -> Result<TableMetadata, PortError> {
        self.files.read_as(path, path).await
    }

    async fn read_version_hint(&self, path: &str) -> Result<Option<String>, PortError> {
        self.files.read_hint(path).await.map(Some)
    }
}

#[async_trait]
impl<P: Pointer> Committer for PointerTable<P> {
    async fn commit(&self, base: &TableMetadata, commit: &Commit) -> Result<CommitOutcome, PortError> {
        let (from, entry) = self.pointer.get().await?;
        if self.file_at(&from) != base.file() {
            return Ok(CommitOutcome::Conflict);
        }
        let name = self.write(base, commit).await?;
        let change = Move { from: &from, to: &sibling(&from, &name), base, commit };
        let outcome = match self.pointer.swap(entry, change).await {
            outcome @ Ok(CommitOutcome::Committed | CommitOutcome::Unknown(_)) => outcome,
            // A repeated request fails against its own success, and the file is then the table.
            failure => match self.has_landed(base, &name).await {
                Ok(true) => Ok(CommitOutcome::Committed),
                Ok(false) => {
                    self.files.discard(&self.path_beside(base, &name)).await;
                    failure
                }
                Err(_) => failure,
            },
        };
        if outcome == Ok(CommitOutcome::Committed) && !commit.keeps_old_versions {
            self.files.drop_versions(base, &HashSet::new()).await;
        }
        outcome
    }

    async fn tidy(&self, current: &TableMetadata, commit_id: &str) -> Result<(), PortError> {
        let is_ours = |file: &str| {
            let rest = versions::stem(file).and_then(|stem| stem.split_once('-')?.1.strip_prefix(commit_id));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        let files: Vec<_> = current.metadata_files().collect();
        let taken = taken_versions(&files);

        // A file whose version went to another can never land. Any other might, if its author is alive.
        let path = self.files.resolve(current.file());
        for name in self.files.storage.file_names(versions::split(&path).0).await? {
            if is_ours(&name)
                && catalog_version(&name).is_some_and(|version| taken.contains(&version))
                && files.iter().all(|file| file_name(file) != name)
            {
                self.files.storage.remove(&sibling(&path, &name)).await?;
            }
        }
        match files.windows(2).find(|pair| is_ours(pair[0])).or(files.get(..2)) {
            Some([_, base]) => self.files.drop_versions_again(current, base).await,
            _ => Ok(()),
        }
    }
}

/// The versions of `files`, newest first, back to where the numbering last started over.
fn taken_versions(files: &[&str]) -> Vec<u64> {
    let mut taken = Vec::new();
    for version in files.iter().map_while(|file| catalog_version(file)) {
        if taken.last().is_some_and(|newer| *newer <= version) {
            break;
        }
        taken.push(version);
    }
    taken
}

/// [`Backend::locate`] for a catalog whose listing names each table's metadata file.
pub(crate) async fn locate(
    catalog: &impl Backend,
    files: &MetadataFiles,
    table: &ListedTable,
) -> Result<TableMetadata, PortError> {
    if let Some(file) = &table.metadata_file {
        match read_at(files, file).await {
            // A busy writer may have deleted that version since the listing.
            Err(error) if error.is_not_found() => {}
            found => return found,
        }
    }
    catalog.read(&TableName::parse(&table.name)?).await
}
