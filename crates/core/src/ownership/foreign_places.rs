//! Where the catalog's entries that calve cannot open, such as Hive tables, may have files.

use std::collections::{BTreeMap, BTreeSet};

use super::locations::{Overlaps, TableLocations, at_or_below, folders_to, key};
use crate::metadata_files::split;
use crate::{ListedTable, PathRules};

/// The folders in which `entry` may need files. A `*` stands for any part of one name, as in a path that Spark reads.
fn places(entry: &ListedTable, rules: &PathRules) -> Vec<String> {
    let metadata_folder = entry.metadata_file.as_deref().map(|file| split(file).0);
    let location = metadata_folder.and_then(|folder| folder.strip_suffix("/metadata"));
    let all = entry.locations.iter().map(String::as_str).chain(metadata_folder).chain(location);
    all.filter(|it| !it.is_empty()).map(|place| with_only_stars(key(place, rules))).collect()
}

/// Widens each name of a glob that has one of Hadoop's other wildcards to `*`.
fn with_only_stars(place: String) -> String {
    if !place.contains('*') {
        return place;
    }
    let names = place.split('/').map(|name| if name.contains(['?', '[', '{', '\\']) { "*" } else { name });
    Vec::from_iter(names).join("/")
}

/// The folders of `place` that come before its first `*`.
fn fixed_part(place: &str) -> &str {
    place.split_once('*').map_or(place, |(start, _)| split(start).0)
}

/// The folder in or around `folder` that holds every match of `glob` there, if `glob` can match there.
fn narrow(glob: &str, folder: &str) -> Option<String> {
    let (mut names, mut narrowed) = (folder.split('/'), Vec::new());
    for pattern in glob.split('/') {
        let matches = |name: &&str| match pattern.split_once('*').zip(pattern.rsplit_once('*')) {
            Some(((start, _), (_, end))) => name.starts_with(start) && name.ends_with(end),
            None => *name == pattern,
        };
        narrowed.push(names.next().map_or(Some(pattern), |name| Some(name).filter(matches))?);
    }
    Some(fixed_part(&narrowed.join("/")).to_owned())
}

/// Whether `folder` lies below `table` where partitions usually do: in folders such as `day=1` or `2024/01`.
fn is_usual_partition(folder: &str, table: &str) -> bool {
    let below = folder.strip_prefix(table).and_then(|it| it.strip_prefix('/'));
    let is_value = |name: &str| name.contains(|it: char| it == '=' || it.is_ascii_digit());
    below.is_some_and(|it| it.split('/').all(is_value))
}

/// Those of `partitions` that calve has to remember. The location of their `table` stands for the others.
pub fn unusual_partitions(
    table: &ListedTable,
    mut partitions: Vec<String>,
    rules: &PathRules,
) -> Vec<String> {
    let places = places(table, rules);
    partitions.retain(|partition| {
        let partition = key(partition, rules);
        !places.iter().any(|place| is_usual_partition(&partition, place))
    });
    partitions.sort();
    partitions.dedup();
    partitions.shrink_to_fit();
    partitions
}

/// The folders in which `entry` may need files, as far as they matter to `table`.
pub(super) fn places_beside(entry: &ListedTable, table: &TableLocations, rules: &PathRules) -> Vec<String> {
    let mut found = Vec::new();
    for place in places(entry, rules) {
        let may_be_partition = |folder: &&String| entry.is_partitioned && is_usual_partition(folder, &place);
        found.extend(table.folders.iter().filter(may_be_partition).cloned());
        match place.contains('*') {
            true => found.extend(table.places().filter_map(|folder| narrow(&place, folder))),
            false => found.push(place),
        }
    }
    found
}

/// All such entries of a catalog, by their places.
#[derive(Debug, Clone, Default)]
pub struct ForeignIndex {
    entries: Vec<ListedTable>,
    by_place: BTreeMap<String, Vec<usize>>,
    /// The entries whose Iceberg metadata was read, and the overlaps with them.
    located: Vec<ListedTable>,
    overlaps: Overlaps,
}

impl ForeignIndex {
    /// Adds one of the [other entries](crate::TableListing::others) of a listing.
    pub fn add(&mut self, entry: ListedTable, rules: &PathRules) {
        for place in places(&entry, rules) {
            let fixed = fixed_part(&place).trim_end_matches('/');
            self.by_place.entry(fixed.to_owned()).or_default().push(self.entries.len());
        }
        self.entries.push(entry);
    }

    /// Adds an entry with the `locations` that its Iceberg metadata shows.
    pub fn add_located(&mut self, entry: ListedTable, locations: &TableLocations) {
        self.overlaps.add(self.located.len(), locations);
        self.located.push(entry);
    }

    /// The entries whose Iceberg metadata has this UUID.
    pub(crate) fn with_uuid(&self, uuid: &str) -> impl Iterator<Item = &ListedTable> {
        self.overlaps.with_uuid(uuid).iter().map(|at| &self.located[*at])
    }

    /// An entry that lies in a place of `table`.
    pub(crate) fn any_within(&self, table: &TableLocations) -> Option<&ListedTable> {
        let mut within = table.places().flat_map(|place| at_or_below(&self.by_place, place));
        within.find_map(|positions| self.entries.get(*positions.first()?))
    }

    /// The entries that lie in or around a place of `table`, whose recorded location is `location`, or that overlap it.
    pub fn near(&self, table: &TableLocations, location: &str, rules: &PathRules) -> Vec<ListedTable> {
        let around =
            table.places().flat_map(|place| folders_to(place)).filter_map(|it| self.by_place.get(it));
        let within = table.places().flat_map(|place| at_or_below(&self.by_place, place));
        let reaches = |entry: &&ListedTable| {
            places(entry, rules)
                .iter()
                .any(|place| table.places().any(|folder| narrow(place, folder).is_some()))
        };
        let listed =
            BTreeSet::from_iter(around.chain(within).flatten()).into_iter().map(|at| &self.entries[*at]);
        // Such a table cannot be loaded again during the deletes, so it keeps every file, as one at this location does.
        let at_location =
            |at: usize| ListedTable { locations: vec![location.into()], ..self.located[at].clone() };
        listed.filter(reaches).cloned().chain(self.overlaps.of(table).into_iter().map(at_location)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(location: &str) -> ListedTable {
        ListedTable { locations: vec![location.into()], ..ListedTable::new(location) }
    }

    #[test]
    fn the_index_finds_the_entries_in_and_around_a_table() {
        let (rules, mut index) = (PathRules::default(), ForeignIndex::default());
        let near = ["s3://b/w", "s3://b/w/t/data/x", "s3://b/w/t*", "s3://b/*/t/x", "s3://*/w/t/data"];
        let far =
            ["s3://b/w/t2", "s3://b/w/u/*/x", "s3://b/data", "s3://b/logs_*", "s3://logs-*/w", "s3://b/*/u"];
        near.iter().chain(&far).for_each(|location| index.add(at(location), &rules));
        let table = TableLocations::of_listed(&at("s3a://b/w/t"), &rules).unwrap();
        assert_eq!(Vec::from_iter(index.near(&table, "s3a://b/w/t", &rules).iter().map(|it| &it.name)), near);
    }

    #[test]
    fn a_glob_or_a_usual_partition_can_lie_at_a_tables_data_folder() {
        let rules = PathRules::default();
        let listed = ListedTable { locations: vec!["s3://b/w/t".into(), "s3://b/h/src=t".into()], ..at("t") };
        let table = TableLocations::of_listed(&listed, &rules).unwrap();
        let has = |entry, folder: &str| places_beside(&entry, &table, &rules).contains(&key(folder, &rules));
        assert!(has(at("s3://b/w/*/data/day=*"), "s3://b/w/t/data"));
        for glob in ["s3://b/w/*/{data,x}", "s3://b/w/*/dat?", "s3://b/w/[s-t]*/data"] {
            assert!(has(at(glob), "s3://b/w/t/data"), "{glob}");
        }
        assert!(!has(at("s3://b/w/*/logs/day=*"), "s3://b/w/t/data"));
        assert!(has(ListedTable { is_partitioned: true, ..at("s3://b/h") }, "s3://b/h/src=t"));
        assert!(!has(at("s3://b/h"), "s3://b/h/src=t"));
        assert!(!has(ListedTable { is_partitioned: true, ..at("s3://b/w/t") }, "s3://b/w/t/data"));
    }

    #[test]
    fn only_the_unusual_partitions_are_remembered() {
        let unusual =
            ["s3://b/logs/data/day=1", "s3://b/logs2/day=1", "s3://b/t/data/day=1", "s3://c/logs/day=1"];
        let usual = ["s3://b/logs/day=1", "s3a://b/logs/day=2/hour=3/", "s3://b/logs/us-east-1/2024/01"];
        let all = Vec::from_iter(usual.into_iter().chain([unusual[2]]).chain(unusual).map(str::to_owned));
        assert_eq!(unusual_partitions(&at("s3://b/logs/"), all, &PathRules::default()), unusual);
    }
}
