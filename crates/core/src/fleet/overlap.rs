//! Tables that may hold each other's files.

use std::collections::{BTreeSet, HashMap};

use crate::{Location, PathRules, Refusal, Snapshot, TableMetadata};

/// Who a table is and where it writes: all that must be remembered of it to find overlaps.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub struct Footprint {
    uuid: Option<String>,
    location: String,
    /// The location, the data folder and the metadata folder.
    folders: [String; 3],
}

impl Footprint {
    /// The footprint of the table that `metadata` describes.
    pub fn new(metadata: &TableMetadata, rules: &PathRules) -> Self {
        let key = |recorded: &str| {
            let resolved = rules.map.resolve(recorded);
            let location = Location::parse(&resolved);
            format!("{}/{}", rules.store(&location), location.loose_path()).trim_end_matches('/').to_owned()
        };
        let location = key(metadata.location());
        let folders = [location.clone(), key(&metadata.data_folder()), key(&metadata.metadata_folder())];
        Self { uuid: metadata.uuid().map(str::to_owned), location, folders }
    }
}

/// Which tables overlap, by their positions in a list of footprints.
///
/// Two do if one writes within the other's location, or if they are one table under two names. A data folder
/// that tables share outside their locations is no overlap: no sweep goes there.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub struct Overlaps(Vec<BTreeSet<usize>>);

impl Overlaps {
    /// A table without a footprint overlaps none.
    pub fn new(footprints: &[Option<&Footprint>]) -> Self {
        let known = || footprints.iter().enumerate().filter_map(|(at, footprint)| Some((at, (*footprint)?)));
        let (mut by_location, mut by_uuid) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (at, footprint) in known() {
            by_location.entry(footprint.location.as_str()).or_default().push(at);
            footprint.uuid.iter().for_each(|uuid| by_uuid.entry(uuid).or_default().push(at));
        }
        let mut overlaps = vec![BTreeSet::new(); footprints.len()];
        for (at, footprint) in known() {
            let around = footprint.folders.iter().flat_map(|folder| {
                folder.match_indices('/').map(|(end, _)| &folder[..end]).chain([folder.as_str()])
            });
            let twins = footprint.uuid.as_ref().and_then(|uuid| by_uuid.get(uuid));
            for &other in around.filter_map(|folder| by_location.get(folder)).chain(twins).flatten() {
                if other != at {
                    overlaps[at].insert(other);
                    overlaps[other].insert(at);
                }
            }
        }
        Self(overlaps)
    }

    /// The tables that overlap this one.
    pub fn of(&self, table: usize) -> impl Iterator<Item = usize> {
        self.0.get(table).into_iter().flatten().copied()
    }

    /// Splits `tables` into groups, so that no two from different groups overlap.
    pub fn groups(&self, tables: &[usize]) -> Vec<Vec<usize>> {
        let mut left: BTreeSet<_> = tables.iter().copied().collect();
        let mut groups = Vec::new();
        while let Some(first) = left.pop_first() {
            let (mut group, mut next) = (vec![first], 0);
            while let Some(&table) = group.get(next) {
                group.extend(self.of(table).filter(|other| left.remove(other)));
                next += 1;
            }
            groups.push(group);
        }
        groups
    }
}

/// Refuses two snapshots with one id and different files, as a rewritten copy of a table has. The planner
/// knows retained snapshots by id, so one would hide the other.
#[doc(hidden)]
pub fn check_snapshot_ids<'a>(snapshots: impl IntoIterator<Item = &'a Snapshot>) -> Result<(), Refusal> {
    let mut seen = HashMap::new();
    for snapshot in snapshots {
        let files = (snapshot.manifest_list(), snapshot.embedded_manifests());
        if *seen.entry(snapshot.id()).or_insert(files) != files {
            return Err(Refusal::AmbiguousSnapshot { id: snapshot.id() });
        }
    }
    Ok(())
}
