//! Carrying out a repair: undelete, remove dead entries, commit a whole head, and expire what stays damaged.

use std::collections::HashSet;

use calve_core::internal::check_metadata_folder;
use calve_core::ownership::{Action as Right, Ownership};
use calve_core::repair::{Action, Remedy, Unrepaired, lost_rows};
use calve_core::{Change, Refusal, Removal, SnapshotId, TableMetadata};

use super::plan::{confirm, edits_log};
use super::{RepairPlan, unattached};
use crate::Error;
use crate::ownership::check_ownership;
use crate::workflows::cleanup::Status;
use crate::workflows::inspect::{Inspection, Naming};
use crate::workflows::recovery::{commit_until_done, undelete};

/// What a repair did.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
#[must_use = "a repair can end with problems left; check its `status`"]
pub struct RepairReport {
    /// What was done, in order.
    pub remedies: Vec<Remedy>,
    /// The branch's new head, if it needed one.
    pub snapshot_id: Option<SnapshotId>,
    /// The problems that stay.
    pub unrepaired: Vec<Unrepaired>,
    /// The files that may hold the rows of lost manifests. No later run deletes them.
    pub unattached_files: Vec<String>,
    /// What stopped it, after it had changed something.
    pub error: Option<Error>,
}

impl RepairReport {
    /// How far it got.
    pub fn status(&self) -> Status {
        if self.error.is_some() || !self.unrepaired.is_empty() { Status::Incomplete } else { Status::Done }
    }
}

impl RepairPlan {
    /// Carries out the remedies. It refuses to lose rows without [consent](calve_core::repair::RepairOptions).
    pub async fn apply(mut self) -> Result<RepairReport, Error> {
        self.services.committer()?;
        self.check_consent()?;
        // A plan may have waited while someone restored a file.
        if confirm(&self.services, &self.verification).await?.lost_files() < self.damage.lost_files() {
            let verification = Inspection(&self.services).verify_naming(Naming::All).await?;
            self = Self::new(self.services, &self.options, verification).await?;
            self.check_consent()?;
        }
        let metadata = self.metadata().clone();
        check_metadata_folder(&metadata, &self.services.runtime.rules)?;
        let ownership = check_ownership(&mut self.services, &metadata, &[], Right::Commit).await?;
        let mut report = RepairReport::default();
        match Box::pin(self.run(&ownership, &mut report)).await {
            Err(error) if report.remedies.is_empty() => Err(error),
            result => Ok(RepairReport { error: result.err(), ..report }),
        }
    }

    fn check_consent(&self) -> Result<(), Refusal> {
        match lost_rows(&self.remedies) {
            rows if rows > 0 && !self.options.accept_data_loss => Err(Refusal::DataLoss { rows }),
            _ => Ok(()),
        }
    }

    async fn run(mut self, ownership: &Ownership, report: &mut RepairReport) -> Result<(), Error> {
        if self.remedies.iter().any(|remedy| remedy.action == Action::Undelete) {
            self = self.undelete(report).await?;
            self.check_consent()?;
        }
        let (services, metadata) = (&self.services, &self.verification.metadata);
        if self.options.forget_unattached {
            unattached::forget(services).await?;
        }
        report.unrepaired = self.unrepaired;

        let mut removed = Vec::new();
        let mut dead_entries = |base: &TableMetadata| {
            let (dead, remedies) = self.damage.dead_entries(base, edits_log(services));
            let change = (!remedies.is_empty()).then_some(Change::RemoveEntries(dead));
            removed = if change.is_some() { remedies } else { std::mem::take(&mut removed) };
            Ok(change)
        };
        commit_until_done(services, ownership, metadata, &mut dead_entries).await?;
        report.remedies.extend(removed);

        if let Some((mut head, planned)) = self.head {
            // Record these files before the commit. After it, orphan removal would otherwise delete them.
            unattached::record(services, &self.unattached).await?;
            report.unattached_files = self.unattached.likely;
            if let Some((id, remedies)) = head.commit(ownership, (metadata, &self.damage), &planned).await? {
                report.snapshot_id = Some(id);
                report.remedies.extend(remedies);
            }
            // Writers may have made more snapshots with the same damage meanwhile.
            self.damage = confirm(services, &Inspection(services).verify_naming(Naming::All).await?).await?;
        }

        let (mut expired, mut left) = (None, Vec::new());
        let mut damaged_snapshots = |base: &TableMetadata| {
            let ids;
            (ids, left) = self.damage.expirable(base, None, services.runtime.clock.now_ms())?;
            if ids.is_empty() {
                return Ok(None);
            }
            expired = Some(Remedy::lossless(Action::Expire(ids.clone()), base.location()));
            Ok(Some(Change::Remove(Removal::of_snapshots(ids))))
        };
        commit_until_done(services, ownership, metadata, &mut damaged_snapshots).await?;
        report.remedies.extend(expired);
        report.unrepaired.retain(|it| matches!(it.cause, calve_core::repair::Cause::Metadata(_)));
        report.unrepaired.extend(left);
        Ok(())
    }

    /// Brings files back until no more come, and plans the rest.
    async fn undelete(mut self, report: &mut RepairReport) -> Result<Self, Error> {
        let mut undeleted = HashSet::new();
        while undelete(&self.services, &self.verification, &mut undeleted).await? {
            let mut paths = Vec::from_iter(&undeleted);
            paths.sort_unstable();
            report.remedies =
                paths.into_iter().map(|path| Remedy::lossless(Action::Undelete, path)).collect();
            self.verification = Inspection(&self.services).verify_naming(Naming::All).await?;
        }
        self.options.undelete = false;
        Self::new(self.services, &self.options, self.verification).await
    }
}
