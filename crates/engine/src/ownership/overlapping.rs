//! Opening the tables that overlap one. Whatever they reference counts as retained.

use std::sync::Arc;

use calve_core::internal::is_rewritten_copy;
use calve_core::ownership::{Evidence, UnloadedTable};
use calve_core::{
    FileBatch, ManifestFile, ManifestList, ManifestReader, Manifests, PortError, Siblings, SnapshotRoot,
    TableMetadata, async_trait,
};
use futures::StreamExt;
use futures::future::BoxFuture;

use super::{OtherTables, in_time};
use crate::Notice;
use crate::runtime::Runtime;
use crate::services::Services;
use crate::state::OverlappingTable;

/// Loads the surveyed tables that overlap the one in `metadata`, into `evidence` and into `services`.
pub(super) async fn find(services: &mut Services, metadata: &TableMetadata, evidence: &mut Evidence) {
    let (Some(survey), Some(siblings)) = (services.catalog.survey.clone(), services.catalog.siblings.clone())
    else {
        return;
    };
    let locations = services.files.locations_of_run(metadata);
    evidence.links = services.files.links_of(metadata);
    evidence.foreign_tables = survey.others.near(&locations, metadata.location(), &services.runtime.rules);
    // Wherever such an entry is known to lie, `foreign_tables` keeps its files.
    evidence.unloaded.extend(survey.foreign.failures().map(|(name, error, is_placed)| UnloadedTable {
        name: name.to_owned(),
        error: error.clone(),
        overlaps: is_placed.then_some(false),
    }));
    evidence.other_locations = survey.overlaps.locations_within(&locations);
    let (positions, mut overlapping) = (survey.overlaps.of(&locations), Vec::new());
    for (at, (table, place)) in survey.tables.iter().enumerate() {
        let (name, overlaps) = (&table.name, place.locations.as_ref().map(|_| positions.contains(&at)));
        let error = match &place.error {
            _ if services.catalog.name_in_survey.as_ref() == Some(name) => continue,
            Some(error) => error.clone(),
            None if overlaps != Some(true) => continue,
            None => match open(services, &siblings, name, metadata).await {
                Ok(other) => {
                    overlapping.extend(other);
                    continue;
                }
                Err(error) => {
                    notice_unchecked(&services.runtime, name, &error);
                    error
                }
            },
        };
        evidence.unloaded.push(UnloadedTable { name: name.clone(), error, overlaps });
    }
    evidence.overlapping =
        overlapping.iter().map(|other| (other.name.clone(), other.metadata.clone())).collect();
    services.state.overlapping = overlapping.into();
}

async fn open(
    services: &mut Services,
    catalog: &Arc<dyn Siblings>,
    name: &str,
    own: &TableMetadata,
) -> Result<Option<OverlappingTable>, PortError> {
    let runtime = &services.runtime;
    let load = runtime.retrying(|| catalog.open(name));
    let (metadata, ports) = in_time(&*runtime.clock, &services.catalog.ignored, name, load).await??;
    if is_rewritten_copy(&metadata, own, &runtime.rules) {
        return Ok(None);
    }
    let is_known = services.state.overlapping.iter().any(|other| other.name == name);
    if let Some(second) = ports.reader.filter(|_| !is_known) {
        services.files.reader = Arc::new(EitherReader(services.files.reader.clone(), second));
    }
    // Now the error can still name the table whose files are out of reach.
    let heads = SnapshotRoot::all(&metadata, metadata.current_snapshot());
    match services.files.read_lists(heads.iter().collect()).next().await {
        Some((_, Err(error))) if !error.is_not_found() => return Err(error),
        _ => {}
    }
    Ok(Some(OverlappingTable {
        name: name.to_owned(),
        metadata,
        catalog: catalog.clone(),
        journal: ports.journal,
    }))
}

pub(crate) fn notice_unchecked(runtime: &Runtime, name: &str, error: &PortError) {
    let error = if error.subject() == name {
        error.clone()
    } else {
        PortError::new(error.kind(), name, error).with_source(error.clone())
    };
    runtime.observer.notice(Notice::SiblingUnchecked(error));
}

/// Reads with the second reader what the first has no credentials or keys for.
pub(super) struct EitherReader(pub(super) Arc<dyn ManifestReader>, pub(super) Arc<dyn ManifestReader>);

impl EitherReader {
    async fn read<'a, T>(
        &'a self,
        read: impl Fn(&'a dyn ManifestReader) -> BoxFuture<'a, Result<T, PortError>>,
    ) -> Result<T, PortError> {
        match read(&*self.0).await {
            Err(error) if !error.is_not_found() && !error.is_retryable() => {
                read(&*self.1).await.map_err(|second| {
                    if second.is_not_found() || second.is_retryable() { second } else { error }
                })
            }
            answer => answer,
        }
    }
}

#[async_trait]
impl ManifestReader for EitherReader {
    async fn manifests(&self, list: &ManifestList) -> Result<Manifests, PortError> {
        self.read(|reader| reader.manifests(list)).await
    }

    async fn live_files(&self, manifest: &ManifestFile) -> Result<FileBatch, PortError> {
        self.read(|reader| reader.live_files(manifest)).await
    }

    async fn check_exists(&self, manifest: &ManifestFile) -> Result<(), PortError> {
        self.0.check_exists(manifest).await
    }
}
