//! Finding out where the entries that calve cannot open have files, as far as the listing does not say.

use std::collections::HashMap;

use calve_core::internal::{ForeignIndex, unusual_partitions};
use calve_core::{ListedTable, PortError};
use futures::{StreamExt, stream};

use super::{ManifestsOf, Surveyor};
use crate::Phase;
use crate::files::Files;
use crate::runtime::Runtime;
use crate::services::{ForeignPlaces, Partitions, Place};

/// A metastore can have millions of partitions. A run uses them for this many times as long as it took to read them.
const REUSE_FACTOR: i64 = 10;
/// Each holds all partitions of a table for a moment.
const TABLES_AT_ONCE: usize = 8;

impl Surveyor<'_> {
    /// Brings `places` up to date with the [other entries](calve_core::TableListing::others) of a listing. Returns
    /// whether one of them was not found, so that a new listing may show it under another name.
    pub(crate) async fn place_others(&self, entries: Vec<ListedTable>, places: &mut ForeignPlaces) -> bool {
        places.entries = entries;
        self.read_metadata_files(places).await | self.read_partitions(places).await
    }

    /// Only its metadata file shows where a table of another catalog has its files.
    async fn read_metadata_files(&self, places: &mut ForeignPlaces) -> bool {
        let unplaced =
            places.entries.iter().filter(|it| it.locations.is_empty() && it.metadata_file.is_some());
        let unplaced = Vec::from_iter(unplaced.cloned());
        let lasts = |place: &Place| !place.error.as_ref().is_some_and(PortError::is_retryable);
        let mut known = HashMap::from_iter(places.located.drain(..).filter(|(_, place)| lasts(place)));
        let new = Vec::from_iter(unplaced.iter().filter(|it| !known.contains_key(it)).cloned());
        if !new.is_empty() {
            self.place_all(&new, &mut known).await;
        }
        for entry in &new {
            let Some(place) = known.get_mut(entry) else { continue };
            if place.error.is_none() && !self.ignored_by_all.has_name(&entry.name) {
                self.read_manifests(entry, place).await;
            }
        }
        let has_lost_one =
            new.iter().filter_map(|it| known.get(it)?.error.as_ref()).any(PortError::is_not_found);
        places.located = unplaced.iter().filter_map(|it| known.remove_entry(it)).collect();
        has_lost_one
    }

    /// Adds the folders of the entry's files to its `place`, if the survey asks for them.
    async fn read_manifests(&self, entry: &ListedTable, place: &mut Place) {
        let Some(locations) = place.locations.clone() else { return };
        let read = async |locations| {
            let metadata = self.files.runtime.retrying(|| self.tables.locate(entry)).await?;
            let by_files = self.with_imports(&entry.name, metadata, locations, 1).await?;
            by_files.error.map_or(Ok(by_files.locations), Err)
        };
        match self.manifests_of {
            // Unless its files show otherwise, it overlaps the table with its UUID.
            ManifestsOf::Twins(uuids) if locations.uuid().is_some_and(|uuid| uuids.contains(uuid)) => {
                read(locations.without_uuid()).await.into_iter().for_each(|found| place.locations = found)
            }
            ManifestsOf::Twins(_) => {}
            ManifestsOf::All => match read(locations).await {
                Ok(found) => place.locations = found,
                Err(error) => place.error = Some(error),
            },
        }
    }

    async fn read_partitions(&self, places: &mut ForeignPlaces) -> bool {
        let Runtime { clock, observer, .. } = &self.files.runtime;
        let started_ms = clock.now_ms();
        let is_fresh = started_ms < places.partitions_fresh_until_ms;
        let lasts = |answer: &Partitions| is_fresh && !answer.as_ref().is_err_and(PortError::is_retryable);
        let mut known = HashMap::<_, _>::from_iter(places.partitions.drain(..).filter(|(_, it)| lasts(it)));
        let partitioned =
            places.entries.iter().filter(|it| it.is_partitioned && !self.ignored_by_all.has_name(&it.name));
        let partitioned = Vec::from_iter(partitioned.cloned());

        let new = Vec::from_iter(partitioned.iter().filter(|it| !known.contains_key(it)).cloned());
        if !new.is_empty() {
            observer.start(Phase::LoadTables, Some(new.len() as u64));
        }
        let read = |table: ListedTable| async move { (self.partitions(&table).await, table) };
        let (mut answers, mut has_lost_one) =
            (stream::iter(new).map(read).buffer_unordered(TABLES_AT_ONCE), false);
        while let Some((answer, table)) = answers.next().await {
            observer.advance(1);
            has_lost_one |= answer.as_ref().is_err_and(PortError::is_not_found);
            known.insert(table, answer);
        }
        places.partitions = partitioned.iter().filter_map(|it| known.remove_entry(it)).collect();
        if !is_fresh {
            let now_ms = clock.now_ms();
            places.partitions_fresh_until_ms = now_ms + (now_ms - started_ms) * REUSE_FACTOR;
        }
        has_lost_one
    }

    async fn partitions(&self, table: &ListedTable) -> Partitions {
        let runtime = &self.files.runtime;
        let mut locations = runtime.retrying(|| self.tables.partition_locations(table)).await?;
        locations.extend(self.files.real_paths(&locations));
        Ok(unusual_partitions(&self.files.real_entry(table), locations, &runtime.rules).into())
    }
}

impl ForeignPlaces {
    /// Adds every entry to `index`, with all of its places.
    pub(crate) fn add_to(&self, index: &mut ForeignIndex, files: &Files) {
        let rules = &files.runtime.rules;
        self.entries.iter().for_each(|entry| index.add(files.real_entry(entry), rules));
        for (entry, place) in &self.located {
            place.locations.iter().for_each(|locations| index.add_located(entry.clone(), locations));
        }
        for (table, partitions) in &self.partitions {
            for location in partitions.iter().flat_map(|locations| &**locations) {
                let mut partition = ListedTable::new(&table.name);
                partition.locations = vec![location.clone()];
                index.add(partition, rules);
            }
        }
    }
}
