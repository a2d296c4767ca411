//! Live paths, at 8 bytes each. A collision can only keep a file.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Pass;
use crate::paths::{PathKey, Store};
use crate::{FileRef, Location, PathRules};

/// The fingerprints of the live paths that fall in one [`Pass`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LiveSet {
    rules: PathRules,
    pass: Pass,
    stores: Vec<(Store<'static>, Fingerprints)>,
    /// The table's location as recorded, with a slash.
    home: String,
    /// Local files outside it or behind a link, by name and size: a link or a second mount may make them files inside it.
    outside: Fingerprints,
}

pub(crate) enum Liveness<'a> {
    Live,
    /// The same path is live under this other scheme or authority, which may be the same store.
    Elsewhere(&'a Store<'static>),
    Dead,
}

impl LiveSet {
    /// An empty set.
    pub(crate) fn new(rules: &PathRules, pass: Pass) -> Self {
        Self {
            rules: rules.clone(),
            pass,
            stores: Vec::new(),
            home: String::new(),
            outside: Fingerprints::default(),
        }
    }

    pub(super) fn with_home(self, home: &str) -> Self {
        Self { home: home.to_owned(), ..self }
    }

    /// Protects a data or delete file by its path, and if it is a local file outside the table, by its name too.
    pub(crate) fn insert_file(&mut self, file: FileRef<'_>) {
        self.insert(file.path);
        if !file.path.starts_with(&self.home)
            && Location::parse(&self.rules.map.resolve(file.path)).is_local()
        {
            self.insert_name(file);
        }
    }

    /// Protects every data or delete file of this name and size.
    pub(crate) fn insert_name(&mut self, file: FileRef<'_>) {
        self.outside.push(name_and_size(file));
    }

    pub(crate) fn has_namesake(&self, file: FileRef<'_>) -> bool {
        !self.outside.values.is_empty()
            && file.kind.is_content()
            && self.outside.contains(name_and_size(file))
    }

    /// Protects the file recorded as `path`, under every form of that path.
    pub(crate) fn insert(&mut self, path: &str) {
        let Self { rules, pass, stores, .. } = self;
        rules.for_each_key(path, |key| insert_key(stores, *pass, &key));
    }

    /// Adds a path that no map applies to.
    pub(crate) fn insert_resolved(&mut self, path: &str) {
        insert_key(&mut self.stores, self.pass, &self.rules.key(path));
    }

    pub(super) fn extend(&mut self, other: Self) {
        other.outside.values.into_iter().for_each(|value| self.outside.push(value));
        for (store, fingerprints) in other.stores {
            let own = fingerprints_of(&mut self.stores, &store);
            fingerprints.values.into_iter().for_each(|value| own.push(value));
        }
    }

    pub(super) fn count(&self) -> usize {
        self.stores.iter().map(|(_, fingerprints)| fingerprints.values.len()).sum()
    }

    pub(crate) fn pass(&self) -> Pass {
        self.pass
    }

    /// Must come between the last insert and the next lookup.
    pub(crate) fn seal(&mut self) {
        self.outside.seal();
        self.stores.iter_mut().for_each(|(_, fingerprints)| fingerprints.seal());
    }

    pub(crate) fn lookup(&self, key: &PathKey<'_>) -> Liveness<'_> {
        let mut liveness = Liveness::Dead;
        for (store, _) in
            self.stores.iter().filter(|(_, fingerprints)| fingerprints.contains(key.fingerprint))
        {
            if store.may_be(&key.store) {
                return Liveness::Live;
            }
            liveness = Liveness::Elsewhere(store);
        }
        liveness
    }
}

fn name_and_size(file: FileRef<'_>) -> u64 {
    xxh3_64_with_seed(crate::metadata_files::file_name(file.path).as_bytes(), file.bytes)
}

fn insert_key(stores: &mut Vec<(Store<'static>, Fingerprints)>, pass: Pass, key: &PathKey<'_>) {
    if pass.holds(key.fingerprint) {
        fingerprints_of(stores, &key.store).push(key.fingerprint);
    }
}

fn fingerprints_of<'a>(
    stores: &'a mut Vec<(Store<'static>, Fingerprints)>,
    store: &Store<'_>,
) -> &'a mut Fingerprints {
    let position = stores.iter().position(|(known, _)| known == store).unwrap_or_else(|| {
        stores.push((store.to_static(), Fingerprints::default()));
        stores.len() - 1
    });
    &mut stores[position].1
}

/// A sorted vector under an index of its high bits: a third of a hash table's memory, and faster to fill.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Fingerprints {
    values: Vec<u64>,
    /// How many of `values` are sorted.
    sorted: usize,
    /// Where each value of the high bits starts, and then the end.
    starts: Vec<usize>,
    shift: u32,
}

impl Fingerprints {
    fn push(&mut self, fingerprint: u64) {
        // Many retained manifests can repeat the same files, so squeeze now and then.
        const SQUEEZE_FROM: usize = 1 << 24;
        self.values.push(fingerprint);
        if self.values.len() >= SQUEEZE_FROM.max(self.sorted * 4) {
            self.seal();
        }
    }

    fn seal(&mut self) {
        if self.sorted == self.values.len() {
            return;
        }
        self.values.sort_unstable();
        self.values.dedup();
        self.sorted = self.values.len();

        let bits = (self.sorted / 16).max(2).ilog2();
        self.shift = u64::BITS - bits;
        self.starts = vec![0; (1 << bits) + 1];
        for value in &self.values {
            self.starts[(value >> self.shift) as usize + 1] += 1;
        }
        for bucket in 1..self.starts.len() {
            self.starts[bucket] += self.starts[bucket - 1];
        }
    }

    fn contains(&self, fingerprint: u64) -> bool {
        // The unsorted tail is empty after `seal`. Searching it makes a forgotten `seal` slow, not fatal.
        let (sorted, tail) = self.values.split_at(self.sorted);
        let bucket = (fingerprint >> self.shift) as usize;
        (!sorted.is_empty() && sorted[self.starts[bucket]..self.starts[bucket + 1]].contains(&fingerprint))
            || tail.contains(&fingerprint)
    }
}
