//! Reading what may show another table where orphans are looked for.

use calve_core::internal::{ListingScope, OtherTables, TableLocations, UnloggedVersions};
use calve_core::{ErrorKind, PortError, Refusal, TableMetadata};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::files::Files;
use crate::services::Services;
use crate::{Error, Notice};

/// Lists the marker files that the listing of the root has not shown.
pub(super) async fn marker_files_around(
    files: &Files,
    scope: &ListingScope,
    prefixes: Vec<String>,
) -> Result<Vec<String>, PortError> {
    let mut found = Vec::new();
    for prefix in prefixes {
        let mut pages = files.lister_for("orphan removal")?.list(&prefix);
        while let Some(page) = pages.try_next().await? {
            let paths = page.files.into_iter().map(|file| file.path);
            found.extend(
                paths.filter(|path| OtherTables::is_marker_file(path) || scope.is_pending_manifest(path)),
            );
        }
    }
    Ok(found)
}

/// A table of the catalog may write here without leaving a metadata file here.
pub(super) fn check_catalog(
    services: &Services,
    others: &mut OtherTables<'_>,
    current: &TableMetadata,
) -> Result<(), Refusal> {
    let Services { catalog, files, runtime, .. } = services;
    let links = files.links_of(current);
    let as_listed = |locations: TableLocations| locations.seen_through(&links, &runtime.rules);
    for other in services.state.overlapping.iter() {
        others.share_with(&other.name, &other.metadata, &as_listed(files.locations(&other.metadata)))?;
    }
    let Some(survey) = &catalog.survey else { return Ok(()) };
    for at in survey.overlaps.around(&files.locations_of_run(current)) {
        let (table, place) = &survey.tables[at];
        let is_ignored = place.error.is_some() && catalog.ignored.has_name(&table.name);
        let is_loaded = services.state.overlapping.iter().any(|other| other.name == table.name);
        if !is_ignored && !is_loaded && catalog.name_in_survey.as_ref() != Some(&table.name) {
            place
                .locations
                .iter()
                .try_for_each(|other| others.check_sibling(&table.name, &as_listed(other.clone())))?;
        }
    }
    Ok(())
}

/// Reads the metadata files that the table does not account for, and the version hints.
pub(super) async fn check_metadata_files(
    services: &Services,
    others: &mut OtherTables<'_>,
    current: &TableMetadata,
) -> Result<(), Error> {
    let (runtime, source, ignored) = (&services.runtime, &services.state.source, &services.catalog.ignored);
    // Each may be hundreds of megabytes.
    let in_flight = runtime.concurrency.min(if current.snapshots().len() > 1000 { 2 } else { 16 });
    let mut unknown = UnloggedVersions::new(others.files_to_check(current), current);
    while let Some(ancestor) = unknown.next_ancestor() {
        let ancestor = runtime.resolve(&ancestor);
        match runtime.retrying(|| source.load_version(&ancestor)).await {
            Ok(found) => unknown.add_ancestor(&found),
            // Its own ancestors are then read one by one.
            Err(_) => break,
        }
    }
    let paths = unknown.into_paths();
    let load = |at: usize| {
        let path = &paths[at];
        runtime.retrying(move || source.load_version(path)).map(move |found| (path, found))
    };
    let mut answers = stream::iter(0..paths.len()).map(load).buffered(in_flight).boxed();
    while let Some((path, found)) = answers.next().await {
        match found {
            Ok(found) => others.check_file(path, &found, current, ignored)?,
            Err(error) if error.is_not_found() => {}
            Err(error) if error.kind() == ErrorKind::Invalid => {
                others.check_unreadable(path, &error, current, ignored)?;
                runtime.observer.notice(Notice::UnreadableMetadata(error));
            }
            Err(error) => return Err(error.into()),
        }
    }
    others.check_uncatalogued(current, services.catalog.survey.is_some())?;
    for path in others.hints() {
        match runtime.retrying(|| source.read_version_hint(&path)).await {
            Err(error) if error.is_not_found() => {}
            text => others.keep_hinted(&path, text?.as_deref()),
        }
    }
    Ok(())
}
