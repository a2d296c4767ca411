//! The summary of a listing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Tally;
use crate::paths::keep_least;

/// The summary of an orphan removal's listing. Each listed file is counted in the first field that applies.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Funnel {
    /// Files that the table or a pending cleanup references.
    pub live: Tally,
    /// Files whose name, or the name of one of whose directories, starts with `_` or `.`.
    pub hidden: Tally,
    /// Files that are not older than the cutoff, or whose age is unknown.
    pub too_young: Tally,
    /// Files that are excluded, belong to an engine or to a nested table, or are kept because calve is in
    /// doubt.
    pub excluded: Tally,
    /// All other files, which are the orphans.
    pub orphaned: Tally,
    /// An example of a hidden file that could contain rows, because it is not empty, a checksum or an intent.
    pub hidden_content: Option<String>,
    folders: BTreeMap<String, Tally>,
}

impl Funnel {
    /// The total of all listed files.
    pub fn listed(&self) -> Tally {
        [self.hidden, self.too_young, self.excluded, self.orphaned].into_iter().fold(self.live, Tally::plus)
    }

    /// Counts a hidden file.
    pub(super) fn add_hidden(&mut self, path: &str, bytes: u64) {
        self.hidden.add(bytes);
        if bytes > 0 && !path.ends_with(".crc") && !path.contains("/_calve/") {
            keep_least(&mut self.hidden_content, path);
        }
    }

    /// Counts an orphan by its path below the root.
    pub(super) fn add_orphan(&mut self, relative: &str, bytes: u64) {
        self.orphaned.add(bytes);
        let end = relative.match_indices('/').take(2).last().map_or(0, |(end, _)| end + 1);
        self.add_to_folder(&relative[..end], Tally { count: 1, bytes });
    }

    /// Adds the funnel of another part of the listing.
    pub(crate) fn extend(&mut self, other: Self) {
        self.live = self.live.plus(other.live);
        self.hidden = self.hidden.plus(other.hidden);
        self.too_young = self.too_young.plus(other.too_young);
        self.excluded = self.excluded.plus(other.excluded);
        self.orphaned = self.orphaned.plus(other.orphaned);
        other.hidden_content.iter().for_each(|path| keep_least(&mut self.hidden_content, path));
        other.folders.iter().for_each(|(folder, tally)| self.add_to_folder(folder, *tally));
    }

    fn add_to_folder(&mut self, folder: &str, orphans: Tally) {
        // Hashed layouts have a folder for nearly every file.
        const MAX_FOLDERS: usize = 100_000;
        if let Some(tally) = self.folders.get_mut(folder) {
            *tally = tally.plus(orphans);
        } else if self.folders.len() < MAX_FOLDERS {
            self.folders.insert(folder.to_owned(), orphans);
        }
    }

    /// The folders, down to two levels below the root, that hold the most orphaned bytes.
    pub fn largest_folders(&self, count: usize) -> Vec<(&str, Tally)> {
        let mut folders: Vec<_> =
            self.folders.iter().map(|(folder, tally)| (folder.as_str(), *tally)).collect();
        folders.sort_by_key(|(_, tally)| Reverse((tally.bytes, tally.count)));
        folders.truncate(count);
        folders
    }
}
