//! Deleting the metadata files that have left a table's metadata log, without a full orphan removal.

use calve_core::internal::metadata_files::{VERSION_HINT, file_name, split, stem};
use calve_core::internal::{ListingScope, OldVersions};
use calve_core::ownership::Action;
use calve_core::{Cutoff, DeleteBatch, Limits, OrphanOptions};
use futures::TryStreamExt;

use crate::deletions::outcome_of;
use crate::ownership::check_ownership;
use crate::services::Services;
use crate::{Deletions, Error};

const BATCH_SIZE: usize = 1000;

/// The files that were replaced before `cutoff_ms`, and that the globs in `exclude` do not name. With
/// `written_since_ms`, older ones are left out.
pub(crate) async fn plan(
    services: &Services,
    cutoff_ms: i64,
    written_since_ms: Option<i64>,
    exclude: &[String],
    limits: &Limits,
) -> Result<Vec<DeleteBatch>, Error> {
    let (mut services, runtime) = (services.clone(), &services.runtime);
    let state = services.state.load().await?;
    let (metadata, source) = (&state.metadata, services.state.source.clone());
    let Some(lister) = services.files.lister.clone() else { return Ok(Vec::new()) };
    // An undo, and the check for refs that a catalog has dropped, read the files from around an intent's commit.
    let since_ms = state.cleanups.intents.iter().map(|it| it.intent.as_ref().map_or(0, |it| it.created_ms));
    let mut options = OrphanOptions::default();
    (options.older_than, options.exclude) =
        (Cutoff::Time(since_ms.fold(cutoff_ms, i64::min)), exclude.to_vec());
    options.location = Some(split(metadata.file()).0.to_owned());
    let scope = ListingScope::new(metadata, &runtime.rules, &options, runtime.clock.now_ms())?;

    let folder = scope.prefix();
    let list = || lister.list_folder(&folder, |name| stem(name).is_some() || name == VERSION_HINT);
    let mut listed = runtime.retrying(|| list().map_ok(|page| page.files).try_concat()).await?;
    let hint = match listed.iter().position(|file| file_name(&file.path) == VERSION_HINT) {
        Some(at) => {
            let path = listed.swap_remove(at).path;
            // A source that cannot read the hint cannot tell which file it names.
            let Some(text) = runtime.retrying(|| source.read_version_hint(&path)).await? else {
                return Ok(Vec::new());
            };
            text
        }
        None => String::new(),
    };
    listed.retain(|file| file.modified_ms >= written_since_ms);
    let ownership = check_ownership(&mut services, metadata, &[], Action::CleanUp).await?;
    let others = services.state.overlapping.iter().map(|other| &other.metadata);
    let mut old = OldVersions::new(metadata, others, (&scope, &ownership), listed, &hint);
    while let Some(ancestor) = old.next_ancestor().map(|path| runtime.resolve(&path)) {
        match runtime.retrying(|| source.load_version(&ancestor)).await {
            Ok(found) => old.add_ancestor(&found),
            Err(error) if error.is_retryable() => return Err(error.into()),
            // The chain of metadata files ends here. Orphan removal finds any older files.
            Err(_) => break,
        }
    }
    Ok(old.into_batches(limits, BATCH_SIZE))
}

pub(crate) async fn apply(
    services: &Services,
    batches: Vec<DeleteBatch>,
    deletions: &mut Deletions,
) -> Result<(), Error> {
    let Services { runtime, files, .. } = services;
    services.check_writable()?;
    for batch in batches {
        if runtime.cancel.is_cancelled() {
            return Err(Error::Interrupted);
        }
        let (batch, outcomes, _) = files.delete_batch(batch.with_concurrency(runtime.concurrency)).await;
        for (file, outcome) in batch.files().zip(&outcomes) {
            deletions.record(&*runtime.observer, file, outcome_of(outcome));
        }
        deletions.add_not_freed(&*files.deleter, &batch, &outcomes);
        // Only the newer files lead to one that is left.
        if outcomes.iter().any(Result::is_err) {
            break;
        }
    }
    Ok(())
}
