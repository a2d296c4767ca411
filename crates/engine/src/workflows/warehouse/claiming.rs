//! Reading which files one table claims.

use calve_core::internal::warehouse::{ClaimRules, Claims, ReadTable};
use calve_core::internal::{PendingCleanups, SmallFileCount, SnapshotOrder};
use calve_core::{FileRef, TableMetadata};

use super::reading::{Reading, visit_files, visit_lists};
use crate::Error;
use crate::executor::ClaimedManifest;
use crate::services::Services;
use crate::state::TableState;

/// How far down this process reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    Lists,
    Manifests,
}

/// What was read of a table, and the manifests that are still unread.
pub(super) type Claimed = (ReadTable, Vec<ClaimedManifest>);

/// The table at position `at`. An error comes with any state that was loaded.
pub(super) async fn read_live(
    opened: Result<(Services, TableMetadata), Error>,
    at: usize,
    depth: Depth,
) -> Result<Claimed, (Error, Option<TableMetadata>)> {
    let (services, metadata) = opened.map_err(|error| (error, None))?;
    let services = &services;
    let read = |state: TableState| async move {
        read(services, state.metadata, &state.cleanups, at, (Reading::Live, depth)).await
    };
    let claimed = async { services.state.retry_on_race(services.state.load().await?, read).await };
    claimed.await.map_err(|error| (error, Some(metadata)))
}

pub(super) async fn read_dropped(
    services: &Services,
    metadata: TableMetadata,
    at: usize,
) -> Result<Claims, Error> {
    let how = (Reading::Dropped, Depth::Manifests);
    Ok(read(services, metadata, &PendingCleanups::default(), at, how).await?.0.claims)
}

async fn read(
    services: &Services,
    metadata: TableMetadata,
    cleanups: &PendingCleanups,
    at: usize,
    (reading, depth): (Reading, Depth),
) -> Result<Claimed, Error> {
    let (runtime, order) = (&services.runtime, SnapshotOrder::new(&metadata, cleanups));
    let rules = ClaimRules::new(&order, &runtime.rules, at, runtime.clock.now_ms())?;
    let (mut claims, mut small_files) =
        (rules.on_metadata_files(&runtime.rules), SmallFileCount::new(&metadata));
    let mut add = |runs: &_, files: &mut dyn Iterator<Item = FileRef<'_>>| {
        let files = Vec::from_iter(files);
        claims.add(&rules.of(runs), &runtime.rules, files.iter().copied());
        if order.has_head(runs) {
            small_files.add(files.into_iter().filter(|file| file.kind.is_content()));
        }
    };
    let mut unread = Vec::new();
    if depth == Depth::Manifests {
        visit_files(services, &order, (reading, &|_| false), &mut add).await?;
    } else {
        for it in visit_lists(services, &order, (reading, &|_| false), &mut add).await?.manifests() {
            let count = order.has_head(&it.runs).then(|| small_files.clone());
            unread.push(ClaimedManifest(it.manifest.clone(), rules.of(&it.runs), count));
        }
    }
    Ok((ReadTable { claims, small_files, links: services.files.links_of(&metadata), metadata }, unread))
}
