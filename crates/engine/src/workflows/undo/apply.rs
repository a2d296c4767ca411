//! Carrying out an undo, while a cleanup or an orphan removal may be deleting the same files.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use calve_core::internal::check_metadata_folder;
use calve_core::internal::undo::{Findings, Pending};
use calve_core::ownership::{Action, Ownership};
use calve_core::undo::{Form, Undo};
use calve_core::{Change, ErrorKind, Intent, Properties, Removal, SnapshotId, TableMetadata};

use super::UndoPlan;
use super::plan::Search;
use crate::commit::{Attempt, CommitLoop, Operation};
use crate::executor::FRESH_FOR_MS;
use crate::ownership::check_ownership;
use crate::services::Services;
use crate::workflows::cleanup::Status;
use crate::workflows::recovery::{commit_until_done, missing, undelete};
use crate::{Error, Phase};

/// By then, a run that is deleting has loaded the intents again, and its last requests have been answered.
const CLEANUPS_NOTICE: Duration = Duration::from_millis(FRESH_FOR_MS.unsigned_abs() + 5_000);

/// What an undo did.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct UndoReport {
    /// What has come back, and what could not.
    pub undo: Undo,
    /// How many deleted files were brought back.
    pub undeleted_files: u64,
    /// What stopped it after the commit.
    pub error: Option<Error>,
}

impl UndoReport {
    /// How far it got.
    pub fn status(&self) -> Status {
        if self.error.is_some() || self.undo.is_empty() { Status::Incomplete } else { Status::Done }
    }
}

struct Restoring<'a> {
    search: &'a mut Search,
    findings: &'a Findings,
    /// The table's other intents, as of the last attempt.
    intents: Vec<Arc<Intent>>,
    sent: Option<Undo>,
}

impl UndoPlan {
    /// Restores those of the plan's snapshots that are still whole.
    ///
    /// Unless a grace period holds all of them, it first waits for 35 seconds, so that running cleanups stop. After an
    /// error, files that were undeleted stay.
    pub async fn apply(mut self) -> Result<UndoReport, Error> {
        self.search.services.committer()?;
        check_metadata_folder(&self.metadata, &self.search.services.runtime.rules)?;
        let ownership =
            check_ownership(&mut self.search.services, &self.metadata, &[], Action::Commit).await?;
        let services = self.search.services.clone();

        let state = services.state.load().await?;
        let (intents, blank) =
            (Vec::from_iter(state.cleanups.usable().cloned()), services.intents.blank(&state.metadata));
        let planned = HashSet::<_>::from_iter(self.undo.snapshots.iter().map(|it| it.original.id()));
        self.search.history.keep_only(&planned);
        let hold = Pending(&intents).hold(blank, self.search.history.expired(&state.metadata));
        services.intents.write_and_check_clock(&hold).await?;
        let result = Box::pin(self.restore(&ownership, &hold)).await;
        // The commit may yet land, and then it needs the files.
        if !matches!(result, Err(Error::CommitUnknown(_))) {
            services.uncancellable().intents.remove_unused(&hold).await;
        }
        result
    }

    async fn restore(&mut self, ownership: &Ownership, hold: &Intent) -> Result<UndoReport, Error> {
        let (services, search) = (&self.search.services.clone(), &mut self.search);
        // Loaded after the hold was written, so a run either shows here or has seen the hold.
        let intents = Vec::from_iter(services.state.load().await?.cleanups.usable().cloned());
        let is_contested = Pending(&intents).may_be_deleting(hold);
        let check = || search.check(&self.metadata, hold.snapshots.clone(), false);
        let (mut findings, mut verification, _) = loop {
            if is_contested {
                await_cleanups(services).await?;
            }
            let checked = check().await?;
            // A batch of deletes that was sent before may take longer than the wait.
            let known = self.missing.len();
            self.missing.extend(missing(&checked.1));
            if !is_contested || self.missing.len() == known {
                break checked;
            }
        };
        let mut undeleted = HashSet::new();
        while search.options.undelete && undelete(services, &verification, &mut undeleted).await? {
            (findings, verification, _) = check().await?;
        }

        let mut restoring = Restoring { search, findings: &findings, intents, sent: None };
        let mut undo = restoring.commit(ownership, &self.metadata).await?;
        let intents = restoring.intents;
        let mut unrecoverable = self.undo.unrecoverable.clone();
        unrecoverable.retain(|(id, _)| undo.unrecoverable.iter().all(|(known, _)| known != id));
        undo.unrecoverable.extend(unrecoverable);

        self.search.services = services.uncancellable();
        let finish = async {
            if is_contested {
                self.take_back_damaged(ownership, hold, &mut undo).await?;
            }
            withdraw(&self.search.services, &intents, hold, &undo).await
        };
        let error = finish.await.err();
        Ok(UndoReport { undo, undeleted_files: undeleted.len() as u64, error })
    }

    /// A run that stalled for longer than the wait may have deleted a file since the check.
    async fn take_back_damaged(
        &self,
        ownership: &Ownership,
        hold: &Intent,
        undo: &mut Undo,
    ) -> Result<(), Error> {
        let (findings, ..) = self.search.check(&self.metadata, hold.snapshots.clone(), false).await?;
        let mut damaged = HashSet::new();
        for restored in &undo.snapshots {
            if let Some(obstacle) = findings.damage(restored.original.id()) {
                undo.unrecoverable.push((restored.original.id(), obstacle.clone()));
                damaged.insert(restored.id);
            }
        }
        if damaged.is_empty() {
            return Ok(());
        }
        let tags = undo.snapshots.iter().filter_map(|it| it.tag.clone());
        let own_refs = HashSet::<_>::from_iter(undo.refs.keys().cloned().chain(tags));
        undo.snapshots.retain(|restored| !damaged.contains(&restored.id));
        undo.refs.retain(|_, head| !damaged.contains(&head.snapshot_id));
        let mut needed = |base: &TableMetadata| {
            let mut removal = Removal::of_snapshots(damaged.iter().copied().filter(|id| base.contains(*id)));
            let refs = base
                .refs()
                .iter()
                .filter(|(name, head)| own_refs.contains(*name) && damaged.contains(&head.snapshot_id));
            removal.refs = refs.map(|(name, _)| name.clone()).collect();
            Ok((!removal.is_empty()).then_some(Change::Remove(removal)))
        };
        commit_until_done(&self.search.services, ownership, &self.metadata, &mut needed).await
    }
}

async fn await_cleanups(services: &Services) -> Result<(), Error> {
    services.runtime.observer.start(Phase::AwaitCleanups, None);
    let wait = async {
        services.runtime.clock.sleep(CLEANUPS_NOTICE).await;
        Ok(())
    };
    services.runtime.cancel.or(wait).await
}

fn original_ids(undo: &Undo) -> HashSet<SnapshotId> {
    undo.snapshots.iter().map(|restored| restored.original.id()).collect()
}

/// Takes the restored snapshots out of the intents, so that a later expiry of them starts a grace period of its own.
async fn withdraw(
    services: &Services,
    intents: &[Arc<Intent>],
    hold: &Intent,
    undo: &Undo,
) -> Result<(), Error> {
    let withdrawn = Pending(intents).withdrawn(&original_ids(undo), || services.runtime.new_id());
    for (id, rest) in withdrawn.into_iter().filter(|(id, _)| *id != hold.id) {
        if let Some(rest) = rest {
            services.intents.write(&rest).await?;
        }
        services.intents.remove(&id).await?;
    }
    Ok(())
}

impl Restoring<'_> {
    async fn commit(&mut self, ownership: &Ownership, planned_on: &TableMetadata) -> Result<Undo, Error> {
        let services = self.search.services.clone();
        loop {
            let id = services.runtime.new_id();
            let mut commit = CommitLoop::new(&services, ownership, &id);
            // The oldest one may be the last that has a snapshot which the user wants next.
            commit.keeps_old_versions = true;
            let result = commit.run(planned_on, self).await;
            let may_mind_the_time = match &result {
                Err(Error::Port(error)) => error.kind() != ErrorKind::Denied && !error.is_retryable(),
                result => matches!(result, Err(Error::Conflict { .. })),
            };
            match self.sent.take() {
                // Some servers refuse a snapshot that is older than the table's last update.
                Some(sent) if sent.form == Form::Renumbered && may_mind_the_time => {
                    self.search.form = Form::NewIds
                }
                Some(sent) => return result.map(|_| sent),
                None => return Err(result.err().unwrap_or(Error::Interrupted)),
            }
        }
    }
}

#[async_trait]
impl Operation for Restoring<'_> {
    async fn prepare(&mut self, services: &Services) -> Result<Attempt, Error> {
        let state = services.state.load().await?;
        let base = state.metadata;
        // One that has expired none of them may be a new expiry's, which is about to commit.
        self.intents =
            Vec::from_iter(state.cleanups.usable().filter(|it| it.expired(&base).next().is_some()).cloned());
        let (undo, restoration) = self.search.decide(&base, self.findings).await?;
        // A grace period that the table records, but no intent, would stop every delete.
        let until_ms = Pending(&self.intents).grace_until_ms(&base, &original_ids(&undo));
        let is_shorter = base.properties().grace_until_ms().unwrap_or(0) > until_ms.max(state.loaded_ms)
            && state.cleanups.check_grace_is_known(&base, state.loaded_ms).is_ok();
        let grace = is_shorter.then(|| (Properties::GRACE_UNTIL.into(), until_ms.to_string()));
        self.sent = Some(undo);
        Ok(Attempt::Commit {
            base,
            change: Change::Restore(restoration),
            properties: BTreeMap::from_iter(grace),
        })
    }

    async fn has_landed(&mut self, services: &Services) -> Result<bool, Error> {
        let current = services.state.metadata().await?;
        Ok(self.sent.as_ref().is_some_and(|sent| match &sent.snapshots[..] {
            [] => sent.refs.keys().all(|name| current.refs().contains_key(name)),
            snapshots => snapshots.iter().all(|it| current.contains(it.id)),
        }))
    }
}
