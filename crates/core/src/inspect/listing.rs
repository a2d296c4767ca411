//! What a store holds, without the names.

use std::collections::{HashMap, HashSet};

use foldhash::fast::RandomState;

use super::files_by_snapshots::shard;
use crate::planner::Pass;
use crate::{FileRef, ListPage, Location, PathRules};

/// The sizes of the listed files of one [`Pass`].
#[derive(Debug)]
pub struct Listing<'a> {
    rules: &'a PathRules,
    pub(super) pass: Pass,
    sizes: [HashMap<u64, u64, RandomState>; 32],
    /// The folders that were asked for by themselves.
    asked: HashSet<u64, RandomState>,
}

/// What a listing says of one file.
pub(super) enum ListingCheck {
    Size(u64),
    /// A link, or a key that the store cannot describe.
    Unsized,
    Absent,
    InOtherPass,
}

const UNSIZED: u64 = u64::MAX;

impl<'a> Listing<'a> {
    /// Nothing is listed yet.
    pub fn new(rules: &'a PathRules, pass: Pass) -> Self {
        Self { rules, pass, sizes: Default::default(), asked: HashSet::default() }
    }

    /// Takes one page.
    pub fn add(&mut self, page: &ListPage) {
        let files = page.files.iter().map(|file| (&file.path, file.bytes));
        for (path, bytes) in files.chain(page.skipped.iter().map(|path| (path, UNSIZED))) {
            if let Some(key) = self.key(path) {
                let key = self.doubled_key(path).unwrap_or(key);
                self.sizes[shard(key)].insert(key, bytes);
            }
        }
    }

    /// The folders to list before any of the recorded `files` may be called missing. Each comes only once.
    ///
    /// A file can lie outside the table's folders, or behind a link that their listing does not follow.
    pub fn folders_to_ask<'f>(&mut self, files: impl IntoIterator<Item = FileRef<'f>>) -> Vec<String> {
        let mut folders = Vec::new();
        for file in files {
            if matches!(self.find(file.path), ListingCheck::Absent) {
                let path = self.rules.map.resolve(file.path);
                let folder = path.rfind('/').map_or("./", |slash| &path[..=slash]);
                if self.asked.insert(self.rules.object_fingerprint(folder)) {
                    folders.push(folder.to_owned());
                }
            }
        }
        folders
    }

    /// The resolved paths of those recorded `files` that are not known to exist, for a store that cannot list.
    pub fn files_to_ask<'f>(&self, files: impl IntoIterator<Item = FileRef<'f>>) -> Vec<String> {
        let unknown = files.into_iter().filter(|file| matches!(self.find(file.path), ListingCheck::Absent));
        unknown.map(|file| self.rules.map.resolve(file.path).into_owned()).collect()
    }

    /// Takes a file that exists, and whose size is unknown.
    pub fn add_unsized(&mut self, path: &str) {
        if let Some(key) = self.key(path) {
            self.sizes[shard(key)].insert(key, UNSIZED);
        }
    }

    pub(super) fn find(&self, recorded: &str) -> ListingCheck {
        let path = self.rules.map.resolve(recorded);
        let Some(key) = self.key(&path) else { return ListingCheck::InOtherPass };
        // Some writers record `a//b` and store `a/b`.
        match self
            .doubled_key(&path)
            .into_iter()
            .chain([key])
            .find_map(|key| self.sizes[shard(key)].get(&key))
        {
            None => ListingCheck::Absent,
            Some(&UNSIZED) => ListingCheck::Unsized,
            Some(&bytes) => ListingCheck::Size(bytes),
        }
    }

    /// In a bucket, `a//b` is another file than `a/b`, with a size of its own.
    fn doubled_key(&self, resolved: &str) -> Option<u64> {
        let location = Location::parse(resolved);
        (!location.is_local() && location.path.contains("//"))
            .then(|| self.rules.object_fingerprint(resolved))
    }

    fn key(&self, resolved: &str) -> Option<u64> {
        let key = self.rules.key(resolved);
        self.pass.holds(key.fingerprint).then(|| key.fingerprint ^ key.store.fingerprint())
    }
}
