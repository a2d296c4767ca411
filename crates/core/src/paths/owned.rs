//! Where a table may delete.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::location::strip_folder;
use super::{Location, PathRules, Store};
use crate::TableMetadata;

/// The folders under which files may be deleted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnedLocations {
    rules: PathRules,
    folders: Vec<(Store<'static>, String)>,
    /// The same folders as text.
    resolved: Vec<String>,
}

impl OwnedLocations {
    /// For expiry: the location, the data and metadata folders, and the allowed roots.
    pub fn for_expiry(metadata: &TableMetadata, rules: &PathRules) -> Self {
        Self::with_earlier_locations(metadata, rules, &[])
    }

    /// Like [`for_expiry`](Self::for_expiry), with locations that the table had when a cleanup began.
    pub(crate) fn with_earlier_locations(
        metadata: &TableMetadata,
        rules: &PathRules,
        earlier: &[String],
    ) -> Self {
        let mut own = vec![metadata.location().to_owned(), metadata.metadata_folder()];
        own.extend(metadata.data_folders());
        own.extend_from_slice(earlier);
        // Those within the location add nothing, and could be links that lead out of it.
        let resolve = |folder: &str| rules.map.resolve(folder).into_owned();
        own.retain(|folder| {
            rules
                .relative_to(&resolve(folder), &resolve(metadata.location()))
                .is_none_or(|below| below.is_empty())
        });
        // A copy's unmapped `write.data.path` still leads to the original's files.
        let is_mapped = |folder: &str| matches!(rules.map.resolve(folder), Cow::Owned(_));
        if is_mapped(metadata.location()) {
            own.retain(|folder| is_mapped(folder));
        }
        Self::new(&own, rules)
    }

    /// Where orphan removal may delete: the table's location and the allowed roots. A data path outside them is left
    /// out, because tables often share one.
    pub fn for_sweep(metadata: &TableMetadata, rules: &PathRules) -> Self {
        Self::new(&[metadata.location().to_owned()], rules)
    }

    fn new(recorded: &[String], rules: &PathRules) -> Self {
        let own = recorded.iter().map(|folder| rules.map.resolve(folder));
        // The user may name a root as recorded or as found.
        let allowed = rules.allowed_roots.iter().flat_map(|root| [root.into(), rules.map.resolve(root)]);
        let resolved: Vec<_> = own.chain(allowed).map(Cow::into_owned).collect();
        let folders = resolved
            .iter()
            .filter_map(|folder| {
                let location = Location::parse(folder);
                let root = (rules.store(&location).to_static(), location.loose_path().into_owned());
                (!location.is_relative()).then_some(root)
            })
            .collect();
        Self { rules: rules.clone(), folders, resolved }
    }

    /// Whether the resolved `path` is one of the roots or lies below one. A path with `..` never does.
    pub fn covers(&self, path: &str) -> bool {
        self.find(path, |_| true)
    }

    /// Whether the resolved `path` names a file below one of the roots.
    pub fn owns(&self, path: &str) -> bool {
        !path.ends_with('/') && self.find(path, |rest| !rest.is_empty())
    }

    /// Each root that holds the resolved `path`, with the part of the path below it.
    pub fn ways_to(&self, path: &str) -> impl Iterator<Item = (&str, String)> {
        self.resolved.iter().filter_map(|root| Some((root.as_str(), self.rules.relative_to(path, root)?)))
    }

    fn find(&self, path: &str, accept: impl Fn(&str) -> bool) -> bool {
        let location = Location::parse(path);
        if location.is_relative()
            || (path.contains("..") && location.path.split('/').any(|name| name == ".."))
        {
            return false;
        }
        let (store, path) = (self.rules.store(&location), location.loose_path());
        self.folders
            .iter()
            .any(|(root, folder)| root.is(&store) && strip_folder(&path, folder).is_some_and(&accept))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PathMap;

    #[test]
    fn a_mapped_table_does_not_own_an_unmapped_data_path() {
        let json = br#"{"format-version": 2, "location": "s3://b/t", "last-updated-ms": 0,
        "properties": {"write.data.path": "s3://b/data"}}"#;
        let metadata = TableMetadata::parse("f", json).unwrap();
        let owns = |map: &[(&str, &str)], path| {
            let rules = PathRules { map: PathMap::new(map.iter().copied()), ..PathRules::default() };
            OwnedLocations::for_expiry(&metadata, &rules).owns(path)
        };
        assert!(owns(&[], "s3://b/data/f"));
        assert!(!owns(&[("s3://b/t", "/copy/t")], "s3://b/data/f"));
        assert!(owns(&[("s3://b", "/copy")], "/copy/data/f"));
    }
}
