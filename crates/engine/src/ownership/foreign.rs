//! Finding out where the entries that calve cannot open have files, as far as the listing does not say.

use std::collections::HashMap;
use std::sync::Arc;

use calve_core::internal::{ForeignIndex, unusual_partitions};
use calve_core::{ListedTable, PortError};
use futures::{StreamExt, stream};

use super::Surveyor;
use crate::Phase;
use crate::files::Files;
use crate::services::ForeignPlaces;

/// A metastore can have millions of partitions. A run uses them for this many times as long as it took to read them.
const REUSE_FACTOR: i64 = 10;
/// Each holds all partitions of a table for a moment.
const TABLES_AT_ONCE: usize = 8;

impl Surveyor<'_> {
    /// Places the [other entries](calve_core::TableListing::others) of a listing. `earlier` is the run's last answer.
    pub(crate) async fn place_others(
        &self,
        entries: Vec<ListedTable>,
        earlier: &ForeignPlaces,
    ) -> ForeignPlaces {
        let clock = &self.files.runtime.clock;

        // Only its metadata file shows where a table of another catalog has its files.
        let unplaced = entries.iter().filter(|it| it.locations.is_empty() && it.metadata_file.is_some());
        let (unplaced, mut known) =
            (Vec::from_iter(unplaced.cloned()), HashMap::from_iter(earlier.located.clone()));
        if !unplaced.is_empty() {
            self.place_all(&unplaced, &mut known).await;
        }
        let located = Vec::from_iter(unplaced.iter().filter_map(|it| known.remove_entry(it)));

        let started_ms = clock.now_ms();
        let is_fresh = started_ms < earlier.partitions_fresh_until_ms;
        let known = HashMap::<_, _>::from_iter(earlier.partitions.iter().filter(|_| is_fresh).cloned());
        let partitioned =
            entries.iter().filter(|it| it.is_partitioned && !self.ignored_by_all.has_name(&it.name));
        let (partitioned, observer) = (Vec::from_iter(partitioned.cloned()), &self.files.runtime.observer);
        if !partitioned.is_empty() {
            observer.start(Phase::LoadTables, Some(partitioned.len() as u64));
        }
        let read = |(at, table): (usize, ListedTable)| {
            let known = known.get(&table).cloned();
            async move {
                let answer = if let Some(known) = known { known } else { self.partitions(&table).await };
                observer.advance(1);
                (at, (table, answer))
            }
        };
        let reads = stream::iter(partitioned.into_iter().enumerate()).map(read);
        let mut partitions: Vec<_> = reads.buffer_unordered(TABLES_AT_ONCE).collect().await;
        partitions.sort_by_key(|(at, _)| *at);
        let partitions = partitions.into_iter().map(|(_, it)| it).collect();

        let now_ms = clock.now_ms();
        let partitions_fresh_until_ms = if is_fresh {
            earlier.partitions_fresh_until_ms
        } else {
            now_ms + (now_ms - started_ms) * REUSE_FACTOR
        };
        ForeignPlaces { entries, located, partitions, partitions_fresh_until_ms }
    }

    async fn partitions(&self, table: &ListedTable) -> Result<Arc<[String]>, PortError> {
        let runtime = &self.files.runtime;
        let mut locations = match runtime.retrying(|| self.tables.partition_locations(table)).await {
            Err(error) if error.is_not_found() => Vec::new(),
            answer => answer?,
        };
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
