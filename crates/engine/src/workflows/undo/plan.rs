//! Finding the expired snapshots, and checking which of them are whole. A preview ends here.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use calve_core::inspect::Verification;
use calve_core::internal::SnapshotOrder;
use calve_core::internal::undo::{Findings, History, Restore};
use calve_core::ownership::Action;
use calve_core::undo::{Form, Undo, UndoOptions};
use calve_core::{ErrorKind, Intent, Restoration, SnapshotId, SnapshotRoot, TableMetadata};

use crate::Error;
use crate::ownership::check_ownership;
use crate::services::Services;
use crate::workflows::inspect::{Inspection, Naming};
use crate::workflows::recovery::{is_versioned, missing, undeletable};

/// The snapshots that an undo would restore. Nothing has changed yet; [`apply`](Self::apply) carries it out.
pub struct UndoPlan {
    pub(super) search: Search,
    pub(super) metadata: TableMetadata,
    pub(super) undo: Undo,
    /// The files of expired snapshots that were not found.
    pub(super) missing: HashSet<String>,
    undeletable: u64,
}

/// What each decision of one undo starts from.
pub(super) struct Search {
    pub(super) services: Services,
    pub(super) options: UndoOptions,
    pub(super) history: History,
    pub(super) form: Form,
    /// The same for every attempt, so that a commit which has landed is recognised.
    new_ids: HashMap<SnapshotId, SnapshotId>,
}

pub(crate) async fn plan(services: &Services, options: &UndoOptions) -> Result<UndoPlan, Error> {
    let mut services = services.clone();
    let state = services.state.load().await?;
    let metadata = state.metadata;
    check_ownership(&mut services, &metadata, &[], Action::Commit).await?;
    let intents = Vec::from_iter(state.cleanups.usable().cloned());
    let history = services.runtime.cancel.or(read_history(&services, &metadata, &intents, options)).await?;
    let is_exact = services.committer.as_ref().is_none_or(|committer| !committer.takes_only_new_snapshots());
    let form = if is_exact { Form::Exact } else { Form::Renumbered };
    let mut search = Search { services, options: options.clone(), history, form, new_ids: HashMap::new() };

    let (findings, verification, undeletable) =
        search.check(&metadata, search.history.expired(&metadata), options.undelete).await?;
    let (undo, _) = search.decide(&metadata, &findings).await?;
    Ok(UndoPlan { search, metadata, undo, missing: HashSet::from_iter(missing(&verification)), undeletable })
}

async fn read_history(
    services: &Services,
    current: &TableMetadata,
    intents: &[Arc<Intent>],
    options: &UndoOptions,
) -> Result<History, Error> {
    let mut history = History::new(current, &options.snapshot_ids)?;
    for entry in current.metadata_log().iter().rev() {
        if history.is_complete() {
            break;
        }
        let path = services.runtime.resolve(&entry.metadata_file);
        match services.runtime.retrying(|| services.state.source.load_version(&path)).await {
            Ok(version) => history.add_version(&version)?,
            // Orphan removal or a lifecycle rule may have deleted an old metadata file.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) => {}
            Err(error) => return Err(error.into()),
        }
    }
    history.add_intents(intents, current);
    Ok(history)
}

impl Search {
    /// Looks for every file of `roots`. If it `trusts_undelete`, the files with old versions count as there, and
    /// it also returns their number.
    pub(super) async fn check(
        &self,
        metadata: &TableMetadata,
        roots: Vec<SnapshotRoot>,
        trusts_undelete: bool,
    ) -> Result<(Findings, Verification, u64), Error> {
        let order = SnapshotOrder::of(metadata, roots);
        let (verification, index) = Inspection(&self.services).verify_snapshots(&order, Naming::All).await?;
        let whole = match trusts_undelete {
            true => undeletable(&self.services, missing(&verification)).await?,
            false => HashSet::new(),
        };
        Ok((Findings::new(&order, &index, &verification, &whole), verification, whole.len() as u64))
    }

    /// What comes back on `base`. It refuses if that is nothing.
    pub(super) async fn decide(
        &mut self,
        base: &TableMetadata,
        findings: &Findings,
    ) -> Result<(Undo, Restoration), Error> {
        let (clock, history) = (&self.services.runtime.clock, &self.history);
        let restore = Restore {
            base,
            history,
            findings,
            form: self.form,
            hold: self.options.hold,
            now_ms: clock.now_ms(),
        };
        let new_id =
            |old| *self.new_ids.entry(old).or_insert_with(|| self.services.runtime.new_snapshot_id(base));
        let (undo, change) = restore.decide(new_id)?;
        let may_undelete =
            undo.snapshots.is_empty() && !self.options.undelete && is_versioned(&self.services, base).await;
        restore.check(&undo, may_undelete)?;
        Ok((undo, change))
    }
}

impl UndoPlan {
    /// The state that it was made on.
    pub fn metadata(&self) -> &TableMetadata {
        &self.metadata
    }

    /// What would come back. With [`undelete`](UndoOptions::undelete) it may turn out to be less, since a deleted
    /// manifest cannot be read before it is back.
    pub fn undo(&self) -> &Undo {
        &self.undo
    }

    /// How many deleted files are known so far that would be brought back.
    pub fn undeletable_files(&self) -> u64 {
        self.undeletable
    }
}
