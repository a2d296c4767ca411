//! Dropping an intent, so that its files become orphans.

use std::collections::BTreeMap;

use async_trait::async_trait;
use calve_core::ownership::Action;
use calve_core::{Change, ErrorKind, PendingIntent, PortError, Properties, Removal};

use crate::Error;
use crate::commit::{Attempt, CommitLoop, Operation};
use crate::ownership::check_ownership;
use crate::services::Services;
use crate::state::TableState;

pub(crate) async fn abandon(services: &Services, id: &str) -> Result<PendingIntent, Error> {
    services.check_writable()?;
    let state = services.state.load().await?;
    let intent = state.cleanups.intents.iter().find(|pending| pending.id == id).cloned();
    let intent =
        intent.ok_or_else(|| PortError::new(ErrorKind::NotFound, id, "the table has no such intent"))?;
    // Otherwise the table would record a grace period without an intent, and that stops every delete.
    let mut operation = EndGrace { id };
    if operation.new_deadline_ms(&state).is_some() && services.committer.is_some() {
        let (mut services, commit_id) = (services.clone(), services.runtime.new_id());
        let ownership = check_ownership(&mut services, &state.metadata, &[], Action::Commit).await?;
        CommitLoop::new(&services, &ownership, &commit_id).run(&state.metadata, &mut operation).await?;
    }
    services.intents.remove(id).await?;
    Ok(intent)
}

/// Sets the table's grace property back to the deadline of the other intents.
struct EndGrace<'a> {
    id: &'a str,
}

impl EndGrace<'_> {
    fn new_deadline_ms(&self, state: &TableState) -> Option<i64> {
        let others = state.cleanups.usable().filter(|intent| intent.id != self.id);
        let deadline_ms = others.map(|intent| intent.deadline_ms).max().unwrap_or(0);
        let recorded_ms = state.metadata.properties().grace_until_ms().unwrap_or(0);
        (recorded_ms > deadline_ms.max(state.loaded_ms)).then_some(deadline_ms)
    }
}

#[async_trait]
impl Operation for EndGrace<'_> {
    async fn prepare(&mut self, services: &Services) -> Result<Attempt, Error> {
        let state = services.state.load().await?;
        let Some(deadline_ms) = self.new_deadline_ms(&state) else { return Ok(Attempt::NothingToDo) };
        let properties = BTreeMap::from([(Properties::GRACE_UNTIL.into(), deadline_ms.to_string())]);
        Ok(Attempt::Commit { base: state.metadata, change: Change::Remove(Removal::default()), properties })
    }

    async fn has_landed(&mut self, services: &Services) -> Result<bool, Error> {
        Ok(self.new_deadline_ms(&services.state.load().await?).is_none())
    }
}
