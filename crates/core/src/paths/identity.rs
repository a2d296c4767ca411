//! The one function that says whether two paths name the same file.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Location, PathMap};

/// A scheme and an authority, in their canonical form.
#[derive(Debug, Clone, Eq, Serialize, Deserialize)]
pub(crate) struct Store<'a> {
    scheme: Cow<'a, str>,
    authority: Cow<'a, str>,
}

impl PartialEq for Store<'_> {
    fn eq(&self, other: &Self) -> bool {
        is_equal(&self.scheme, &other.scheme) && is_equal(&self.authority, &other.authority)
    }
}

/// glibc's `memcmp` is very slow on the dangling pointer of an empty string, and local paths have empty parts.
fn is_equal(a: &str, b: &str) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}

impl Store<'_> {
    /// An absent part takes its value from the reader's configuration, so it may be anything.
    pub(crate) fn may_be(&self, other: &Store<'_>) -> bool {
        let agree = |a: &str, b: &str| a.is_empty() || b.is_empty() || a == b;
        agree(&self.scheme, &other.scheme) && agree(&self.authority, &other.authority)
    }

    /// Whether calve itself would reach both through the same store.
    pub(crate) fn is(&self, other: &Store<'_>) -> bool {
        self.addressed_scheme() == other.addressed_scheme() && is_equal(&self.authority, &other.authority)
    }

    /// Whether both are S3, both the local disk, and so on.
    pub(crate) fn is_same_kind(&self, other: &Store<'_>) -> bool {
        self.addressed_scheme() == other.addressed_scheme()
    }

    fn addressed_scheme(&self) -> &str {
        if self.scheme.is_empty() { "file" } else { &self.scheme }
    }

    /// Equal where [`is`](Self::is) holds.
    pub(crate) fn fingerprint(&self) -> u64 {
        xxh3_64_with_seed(self.authority.as_bytes(), xxh3_64(self.addressed_scheme().as_bytes()))
    }

    pub(crate) fn to_static(&self) -> Store<'static> {
        Store { scheme: self.scheme.to_string().into(), authority: self.authority.to_string().into() }
    }
}

impl fmt::Display for Store<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.addressed_scheme(), self.authority)
    }
}

/// The loose key of a path. The fingerprint is the same in every process.
pub(crate) struct PathKey<'a> {
    pub(crate) store: Store<'a>,
    pub(crate) fingerprint: u64,
}

/// The rules for one table's paths: where its files are, where calve may delete, and which paths are equal.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PathRules {
    /// The path map, which says where the files are now if the table was copied or moved.
    pub map: PathMap,
    /// Further prefixes where calve may delete, besides the table's own locations.
    pub allowed_roots: Vec<String>,
    /// Pairs of schemes that name the same store. `s3a`, `s3n` and Azure's four are built in.
    pub equal_schemes: Vec<(String, String)>,
    /// Pairs of authorities that name the same store.
    pub equal_authorities: Vec<(String, String)>,
}

impl PathRules {
    #[inline]
    pub(crate) fn store<'a>(&self, location: &Location<'a>) -> Store<'a> {
        let scheme = replace(lower_case(location.scheme), &self.equal_schemes);
        let mut authority = replace(lower_case(location.authority), &self.equal_authorities);
        let scheme = match &*scheme {
            "s3a" | "s3n" => "s3".into(),
            "gcs" => "gs".into(),
            "abfs" | "abfss" | "wasb" | "wasbs" => {
                if authority.contains(".blob.") {
                    authority = authority.replacen(".blob.", ".dfs.", 1).into();
                }
                "abfs".into()
            }
            _ => scheme,
        };
        Store { scheme, authority }
    }

    /// The key of a path that is already resolved, or was listed.
    pub(crate) fn key<'a>(&self, resolved: &'a str) -> PathKey<'a> {
        let location = Location::parse(resolved);
        PathKey { store: self.store(&location), fingerprint: xxh3_64(location.loose_path().as_bytes()) }
    }

    /// Visits every key that a recorded path protects.
    ///
    /// A path map matches text, so a map of `s3://b/t` misses `s3a://b/t/f`. Each form must protect the other.
    pub(crate) fn for_each_key(&self, recorded: &str, mut visit: impl FnMut(PathKey<'_>)) {
        visit(self.key(recorded));
        match self.map.resolve(recorded) {
            Cow::Owned(resolved) => visit(self.key(&resolved)),
            Cow::Borrowed(_) => {
                self.map.resolve_loosely(recorded).iter().for_each(|path| visit(self.key(path)))
            }
        }
    }

    /// The part of a resolved path's key that decides its machine in a cluster: the file's name. All that can
    /// protect a file shares it, since a namesake in another folder can.
    pub(crate) fn shard_key(resolved: &str) -> u64 {
        xxh3_64(super::metadata_files::file_name(&Location::parse(resolved).loose_path()).as_bytes())
    }

    /// The shard keys under which a recorded path also protects, if a map gives the file another name.
    pub(crate) fn other_shard_keys(&self, recorded: &str) -> Vec<u64> {
        if self.map.rules().next().is_none() {
            return Vec::new();
        }
        let own = Self::shard_key(&self.map.resolve(recorded));
        let loose = self.map.resolve_loosely(recorded);
        loose
            .iter()
            .map(String::as_str)
            .chain([recorded])
            .map(Self::shard_key)
            .filter(|key| *key != own)
            .collect()
    }

    /// The fingerprint that all forms of a recorded path share. It comes from the key where the file is found.
    pub(crate) fn identity(&self, recorded: &str) -> u64 {
        let (mut identity, mut keys) = (0, 0);
        self.for_each_key(recorded, |key| {
            keys += 1;
            if keys <= 2 {
                identity = key.fingerprint;
            }
        });
        identity
    }

    /// Tells objects apart: equal for `s3a://b/k` and `s3://b/k`, but not for `a//b` and `a/b`.
    pub(crate) fn object_fingerprint(&self, resolved: &str) -> u64 {
        let location = Location::parse(resolved);
        let seed = self.store(&location).fingerprint();
        // A file system collapses what an object store tells apart.
        let path = if location.is_local() { location.loose_path() } else { location.path.into() };
        xxh3_64_with_seed(path.as_bytes(), seed)
    }

    /// Whether two resolved paths are forms of the same file or directory.
    pub fn is_same(&self, a: &str, b: &str) -> bool {
        self.relative_to(a, b).is_some_and(|rest| rest.is_empty())
    }

    /// The part of the resolved `path` below `folder`, if it lies there, with `//`, `.` and `..` collapsed.
    pub fn relative_to(&self, path: &str, folder: &str) -> Option<String> {
        let (path, folder) = (Location::parse(path), Location::parse(folder));
        if !self.store(&path).is(&self.store(&folder)) || path.is_relative() != folder.is_relative() {
            return None;
        }
        let path = path.loose_path();
        let rest = super::location::strip_folder(&path, &folder.loose_path())?;
        Some(rest.trim_start_matches('/').to_owned())
    }
}

#[inline]
fn lower_case(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

#[inline]
fn replace<'a>(text: Cow<'a, str>, pairs: &[(String, String)]) -> Cow<'a, str> {
    let pair = pairs.iter().find(|(from, _)| from.eq_ignore_ascii_case(&text));
    pair.map_or(text, |(_, to)| to.to_ascii_lowercase().into())
}
