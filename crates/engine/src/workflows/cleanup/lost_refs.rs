//! Looking back for a ref that a REST server dropped with one of our snapshots.

use std::collections::HashSet;
use std::time::Duration;

use calve_core::internal::check_same_table;
use calve_core::{ErrorKind, Intent, LostRef, PortError, Refusal, TableMetadata};

use super::Cleanup;
use crate::runtime::within;
use crate::state::TableState;
use crate::{Error, Notice};

const TIME_BEFORE_STOPPING: Duration = Duration::from_secs(5);

impl Cleanup<'_> {
    /// Checks each intent that asks for it. Returns whether it replaced any.
    pub(super) async fn check_refs(&mut self, state: &TableState) -> Result<bool, Error> {
        let mut has_changed = false;
        for intent in state.cleanups.usable().filter(|intent| intent.check_refs) {
            has_changed |= self.check_refs_of(intent, &state.metadata).await?;
        }
        Ok(has_changed)
    }

    /// Checks this run's intent although the run has been stopped. By the next run, a busy writer may have deleted
    /// the metadata files that the check needs.
    pub(super) async fn check_refs_before_stopping(&mut self) {
        let Some(own) = self.own.clone().filter(|own| own.check_refs) else { return };
        let clock = self.services.runtime.clock.clone();
        let check = async {
            let current = self.services.state.source.load().await?;
            let shows_commit = !self.removed.iter().any(|id| current.contains(*id));
            if shows_commit && check_same_table(self.before, &current).is_ok() {
                self.check_refs_of(&own, &current).await?;
            }
            Ok::<_, Error>(())
        };
        // After a failure the intent still asks for the check.
        _ = within(&*clock, TIME_BEFORE_STOPPING, check).await;
    }

    /// Replaces a checked intent by one that says so, since the metadata files will not last for ever. The
    /// snapshots of lost refs move to an intent that holds them. Returns whether it wrote any.
    async fn check_refs_of(&mut self, intent: &Intent, current: &TableMetadata) -> Result<bool, Error> {
        let expired = intent.expired(current).count();
        if expired == 0 {
            return Ok(false);
        }
        let lost = match self.find_lost_refs(intent, current).await {
            Ok(lost) => lost,
            Err(error) if error.is_retryable() => return Err(error.into()),
            // A catalog that keeps no log can never be checked.
            Err(error) if self.options.skip_ref_check || current.metadata_log().is_empty() => {
                self.services.runtime.observer.notice(Notice::RefsUnchecked(error));
                Vec::new()
            }
            Err(error) => return Err(Refusal::RefsUnchecked(error).into()),
        };
        let is_own = self.own.as_ref().is_some_and(|own| own.id == intent.id);
        // The run that wrote this intent may still expire its remaining snapshots, and drop another ref.
        let may_go_on = !is_own && expired < intent.snapshots.len();
        if lost.is_empty() && may_go_on {
            return Ok(false);
        }
        let [hold, mut rest] =
            intent.split(lost, [self.services.runtime.new_id(), self.services.runtime.new_id()]);
        rest.check_refs = may_go_on;
        if !hold.snapshots.is_empty() {
            self.services.intents.write(&hold).await?;
        }
        self.services.intents.write(&rest).await?;
        self.services.intents.remove(&intent.id).await?;
        if is_own {
            self.own = Some(rest.into());
        }
        Ok(true)
    }

    /// Compares each metadata file with the next, back to one that still has all of the expired snapshots. Where
    /// a log ends, it goes on with the log of the oldest file in it.
    async fn find_lost_refs(
        &self,
        intent: &Intent,
        current: &TableMetadata,
    ) -> Result<Vec<LostRef>, PortError> {
        let expired: Vec<_> = intent.expired(current).map(|root| root.snapshot.id()).collect();
        let present = |version: &TableMetadata| expired.iter().filter(|id| version.contains(**id)).count();

        let (mut lost, mut after, mut seen) = (Vec::new(), current.clone(), HashSet::new());
        while let Some(oldest) =
            after.metadata_log().first().filter(|it| seen.insert(it.metadata_file.clone()))
        {
            // A busy table has thousands of files since the commit. A whole log of them takes one read.
            if oldest.timestamp_ms > intent.created_ms
                && let Ok(oldest) = self.version(&oldest.metadata_file).await
                && present(&oldest) == present(&after)
            {
                after = oldest;
                continue;
            }
            let log = after.metadata_log().to_vec();
            for entry in log.iter().rev() {
                let before = self.version(&entry.metadata_file).await?;
                lost.extend(intent.refs_lost(&before, &after));
                if present(&before) == expired.len() {
                    return Ok(lost);
                }
                after = before;
            }
        }
        if !lost.is_empty() {
            return Ok(lost);
        }
        Err(PortError::new(
            ErrorKind::Other,
            current.file(),
            "its metadata-log does not reach back to the commit",
        ))
    }

    async fn version(&self, file: &str) -> Result<TableMetadata, PortError> {
        if file == self.before.file() {
            return Ok(self.before.clone());
        }
        let path = self.services.runtime.rules.map.resolve(file);
        self.services.runtime.retrying(|| self.services.state.source.load_version(&path)).await
    }
}
