//! The files that show where a table is, and reading as few of its metadata files as tell whose it is.

use std::collections::{BTreeMap, HashSet};

use crate::metadata_files::{VERSION_HINT, catalog_version, file_name, folder_version, split, stem};
use crate::ownership::OtherFormat;
use crate::{ErrorKind, PortError, TableMetadata};

/// What lies in one folder that looks like a table's location.
#[derive(Debug, Clone, Default)]
pub struct Folder {
    /// Its metadata files that have not been read or accounted for, the highest version last.
    unread: Vec<String>,
    /// A file that only a file-system table has.
    pub(super) is_file_system_table: bool,
    pub(super) other_format: Option<OtherFormat>,
    pub(super) is_view: bool,
    pub(super) unreadable: Option<PortError>,
    /// The newest metadata file of each table that has been here.
    pub(super) tables: Vec<TableMetadata>,
}

/// The folders that look like locations, by their listed paths.
#[derive(Debug, Clone, Default)]
pub struct Markers(pub(super) BTreeMap<String, Folder>);

impl Markers {
    /// Takes note of a listed file.
    pub fn see(&mut self, path: &str) {
        if let Some(root) = OtherFormat::root_of(path) {
            let format = OtherFormat::log_of(path).map_or(OtherFormat::Paimon, |(format, ..)| format);
            // XTable leaves the logs of several formats in one folder, and they are listed in any order.
            let known = &mut self.0.entry(root.to_owned()).or_default().other_format;
            *known = Some(format).max(*known);
        } else if stem(path).is_some() || file_name(path) == VERSION_HINT {
            let parent = split(path).0;
            let folder =
                self.0.entry(parent.strip_suffix("/metadata").unwrap_or(parent).to_owned()).or_default();
            folder.is_file_system_table |= folder_version(path).is_some() || stem(path).is_none();
            folder.unread.extend(stem(path).map(|_| path.to_owned()));
        }
    }

    /// The folders, for reading their metadata files.
    pub fn folders(&mut self) -> impl Iterator<Item = &mut Folder> {
        self.0
            .values_mut()
            .for_each(|it| it.unread.sort_by_cached_key(|path| (catalog_version(path), path.clone())));
        self.0.values_mut()
    }
}

impl Folder {
    /// The next metadata file to read. Give the answer to [`add`](Self::add).
    pub fn next_file(&mut self) -> Option<String> {
        let is_settled = self.is_file_system_table || self.other_format.is_some() || self.is_view;
        self.unread.pop().filter(|_| !is_settled && self.unreadable.is_none())
    }

    /// Takes what was read. A failure that may pass is handed back.
    pub fn add(&mut self, answer: Result<TableMetadata, PortError>) -> Result<(), PortError> {
        match answer {
            Ok(found) => {
                let logged = HashSet::<_>::from_iter(found.metadata_files().map(file_name));
                self.unread.retain(|path| !logged.contains(file_name(path)));
                match self.tables.iter_mut().find(|known| known.uuid() == found.uuid()) {
                    Some(known) if known.last_updated_ms() < found.last_updated_ms() => *known = found,
                    Some(_) => {}
                    None => self.tables.push(found),
                }
            }
            Err(error) if error.is_retryable() => return Err(error),
            // A writer removes its old metadata files.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) if error.table().is_some_and(|outline| outline.is_view) => self.is_view = true,
            Err(error) => self.unreadable = Some(error),
        }
        Ok(())
    }

    /// Reads nothing unless two tables seem to number their metadata files here. The live one's log starts at
    /// the version `oldest_logged`.
    pub(super) fn look_only_for_a_second_table(&mut self, oldest_logged: u64) {
        let mut seen = HashSet::new();
        let mut versions = self.unread.iter().filter_map(|path| catalog_version(path));
        if !versions.any(|version| version >= oldest_logged || !seen.insert(version)) {
            self.unread.clear();
        }
    }
}
