//! Gathering the evidence for [`Ownership::decide`]. Every workflow that commits or deletes starts here.

mod foreign;
mod imports;
mod overlapping;
mod own_folders;
mod survey;

use std::sync::Arc;
use std::time::Duration;

use calve_core::internal::{is_second_line, is_unclaimed_commit};
use calve_core::ownership::{Action, Evidence, Ownership};
use calve_core::{Refusal, TableMetadata};
pub(crate) use overlapping::notice_unchecked;
pub(crate) use survey::{ManifestsOf, OtherTables, Surveyor, in_time, port_error, ports_of};

use crate::Error;
use crate::journal::Intents;
use crate::services::Services;
use crate::state::TableState;

/// Like [`check_ownership`], and also puts the snapshots of the overlapping tables into `state`.
pub(crate) async fn check_ownership_in(
    services: &mut Services,
    state: &mut TableState,
    action: Action,
) -> Result<Ownership, Error> {
    if action != Action::Commit {
        services.intents.check_grace_is_known(&state.cleanups, &state.metadata)?;
    }
    let ownership = check_ownership(services, &state.metadata, &state.earlier_locations, action).await?;
    services.state.load_overlapping(state).await.map(|()| ownership)
}

/// Asks for the right to `action`. From then on, every state that `services` load includes the overlapping tables.
pub(crate) async fn check_ownership(
    services: &mut Services,
    metadata: &TableMetadata,
    earlier_locations: &[String],
    action: Action,
) -> Result<Ownership, Error> {
    const COMMIT_TIME: Duration = Duration::from_secs(1);
    let cancel = services.runtime.cancel.clone();
    let checked = async {
        match check_once(services, metadata, earlier_locations, action).await {
            // A writer's metadata file is there a moment before its catalog points at it.
            Err(Error::Refused(Refusal::Forked { .. })) => {
                services.runtime.clock.sleep(COMMIT_TIME).await;
                check_once(services, metadata, earlier_locations, action).await
            }
            result => result,
        }
    };
    cancel.or(Box::pin(checked)).await
}

async fn check_once(
    services: &mut Services,
    metadata: &TableMetadata,
    earlier_locations: &[String],
    action: Action,
) -> Result<Ownership, Error> {
    let (rules, mut evidence) = (services.runtime.rules.clone(), Evidence::default());
    let unlogged;
    (evidence.marker_files, unlogged) = futures::try_join!(
        own_folders::marker_files(&services.files, metadata),
        own_folders::unlogged_versions(services, metadata, action)
    )?;
    evidence.earlier_locations = earlier_locations.to_vec();
    // Another format's table is refused without the cost of asking the catalog.
    Ownership::decide(metadata, &rules, action, &evidence, &services.catalog.ignored)?;
    if action != Action::Commit {
        own_folders::check_no_unseen_intents(services, metadata).await?;
        evidence.unattached = services.state.unattached_files().await?;
    }

    let deletes_files = action != Action::Commit || !metadata.versions_to_delete()?.is_empty();
    if deletes_files || !unlogged.is_empty() {
        survey_catalog(services, metadata).await;
        overlapping::find(services, metadata, &mut evidence).await;
    }
    for other in services.state.overlapping.iter().filter(|_| action == Action::RemoveOrphans) {
        let journal = Intents { runtime: services.runtime.clone(), journal: other.journal.clone() };
        evidence.unattached.extend(journal.unattached_files().await?);
    }
    // Loaded last, so that the commits of this table's own writers do not look like another's.
    let current = match unlogged.is_empty() && evidence.overlapping.is_empty() {
        true => metadata.clone(),
        false => services.state.unchecked_metadata().await?,
    };
    let now_ms = services.runtime.clock.now_ms();
    let lines = unlogged
        .iter()
        .filter(|it| is_second_line(it, &current) || is_unclaimed_commit(it, &current, now_ms));
    evidence.second_lines = lines.map(|found| found.file().to_owned()).collect();
    Ok(Ownership::decide(&current, &rules, action, &evidence, &services.catalog.ignored)?)
}

/// Lists the catalog again, and looks at the tables that are new since the last survey.
async fn survey_catalog(services: &mut Services, metadata: &TableMetadata) {
    let Services { runtime, files, catalog, .. } = &*services;
    let Some(siblings) = catalog.siblings.as_ref().filter(|_| catalog.name_in_survey.is_none()) else {
        return;
    };
    let earlier = catalog.survey.clone().unwrap_or_default();
    let (ignored, uuids) = (&catalog.ignored, &metadata.uuid().map(str::to_owned).into_iter().collect());
    let survey = Surveyor {
        tables: siblings,
        files,
        ignored,
        ignored_by_all: ignored,
        manifests_of: ManifestsOf::Twins(uuids),
    }
    .survey(None, earlier.tables.iter().cloned().collect(), earlier.foreign.clone())
    .await;
    survey.failures().for_each(|(name, error)| notice_unchecked(runtime, name, error));
    services.catalog.survey = Some(Arc::new(survey));
}
