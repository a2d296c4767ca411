//! A table and its intents, at one moment.

use std::sync::Arc;

use calve_core::fleet::check_snapshot_ids;
use calve_core::{
    ErrorKind, Intent, JournalEntry, PendingIntent, PortError, Settlement, SnapshotRoot, TableMetadata,
    check_clock,
};

use crate::{Error, Table};

#[derive(Clone)]
pub(crate) struct View {
    pub(crate) metadata: TableMetadata,
    pub(crate) settlement: Settlement,
    /// When the load began.
    pub(crate) loaded_ms: i64,
}

impl Table {
    /// Loads the table, which must be the one that `before` describes, and then its intents.
    ///
    /// In the other order, an expiry between the two would hide a snapshot from both. `own` is the
    /// caller's intent, once its commit has a definite outcome.
    pub(crate) async fn view(
        &self,
        before: Option<&TableMetadata>,
        own: Option<&Arc<Intent>>,
    ) -> Result<View, Error> {
        let mut view = self.view_alone(before, own).await?;
        if self.neighbours.is_empty() {
            return Ok(view);
        }
        let Settlement { due, held, .. } = &mut view.settlement;
        for neighbour in self.neighbours.iter() {
            let other = neighbour.view_alone(None, None).await?;
            held.extend(SnapshotRoot::all(&other.metadata, other.metadata.snapshots()));
            held.extend(other.settlement.held);
        }
        let roots = held.iter().chain(due.iter().map(|(root, _)| root));
        check_snapshot_ids(roots.map(|root| &root.snapshot).chain(view.metadata.snapshots()))?;
        Ok(view)
    }

    async fn view_alone(
        &self,
        before: Option<&TableMetadata>,
        own: Option<&Arc<Intent>>,
    ) -> Result<View, Error> {
        let own_id = own.map(|intent| intent.id.as_str());
        let mut older_than_load = Vec::from_iter(own_id.map(str::to_owned));
        loop {
            let loaded_ms = self.clock.now_ms();
            let metadata = match before {
                Some(before) => self.reload(before).await?,
                None => self.load().await?,
            };
            let intents: Vec<_> = match &self.journal {
                Some(journal) => {
                    let entries =
                        self.cancel.or(async { Ok(self.retrying(|| journal.entries()).await?) }).await?;
                    // An intent can be as large as the metadata, and writing it is cheaper than parsing it.
                    let is_stored = |own: &Intent, entry: &JournalEntry| {
                        own.id == entry.id && own.to_json().is_ok_and(|json| json == entry.content)
                    };
                    let read = |entry| match own.filter(|own| is_stored(own, entry)) {
                        Some(own) => PendingIntent::of(own.clone(), entry.path.clone()),
                        None => PendingIntent::read(entry, &metadata),
                    };
                    entries.iter().map(read).collect()
                }
                None => {
                    own.map(|intent| PendingIntent::of(intent.clone(), String::new())).into_iter().collect()
                }
            };
            // An intent written since the load may name a snapshot that is absent because it is new, not expired.
            let usable = intents.iter().filter_map(|pending| pending.intent.as_ref().ok());
            let mut doubtful = usable.filter(|intent| !older_than_load.contains(&intent.id));
            if doubtful.any(|intent| intent.may_be_ahead_of(&metadata)) {
                older_than_load.extend(intents.into_iter().map(|pending| pending.id));
                continue;
            }
            let settlement = Settlement::within(
                self.bounds.as_deref(),
                &metadata,
                intents,
                &self.rules,
                loaded_ms,
                own_id,
            );
            return Ok(View { metadata, settlement, loaded_ms });
        }
    }

    /// A newer view, if a file went missing since `old` because another collector expired a snapshot.
    /// Otherwise the table is damaged, and `error` stands.
    pub(crate) async fn view_after_race(&self, old: &View, error: Error) -> Result<View, Error> {
        let new = self.view(Some(&old.metadata), None).await?;
        let has_lost_none =
            old.metadata.snapshots().iter().all(|snapshot| new.metadata.contains(snapshot.id()));
        if has_lost_none { Err(error) } else { Ok(new) }
    }

    pub(crate) async fn write_intent(&self, intent: &Intent) -> Result<(), PortError> {
        let Some(journal) = &self.journal else { return Ok(()) };
        let json = intent.to_json().map_err(|error| PortError::invalid(&intent.id, error))?;
        self.retrying(|| journal.write(&intent.id, &json)).await
    }

    /// Writes an intent before any change, and uses the time that the store gave it to check this host's clock.
    pub(crate) async fn declare(&self, intent: &Intent) -> Result<(), Error> {
        let Some(journal) = &self.journal else { return Ok(()) };
        let declared = async {
            self.write_intent(intent).await.map_err(|error| match error.kind() {
                ErrorKind::Denied => error.with_hint("calve must write this file before it changes anything. Check the credentials, and that the store allows the folder."),
                _ => error,
            })?;
            let entries = self.retrying(|| journal.entries()).await?;
            let stored = entries.iter().find(|entry| entry.id == intent.id);
            Ok(check_clock(intent.created_ms, stored.and_then(|entry| entry.modified_ms))?)
        };
        let result = declared.await;
        if result.is_err() {
            self.withdraw(intent).await;
        }
        result
    }

    /// Checks this host's clock against the store's, by writing an empty intent.
    pub(crate) async fn check_clock(&self, metadata: &TableMetadata) -> Result<(), Error> {
        let probe = Intent::new(self.new_id(), metadata, &self.rules, self.clock.now_ms());
        self.declare(&probe).await?;
        self.withdraw(&probe).await;
        Ok(())
    }

    pub(crate) async fn remove_intent(&self, id: &str) -> Result<(), PortError> {
        let Some(journal) = &self.journal else { return Ok(()) };
        self.retrying(|| journal.remove(id)).await
    }

    /// Takes back an intent that changed nothing. If that fails, a later run removes it when it is a day old.
    pub(crate) async fn withdraw(&self, intent: &Intent) {
        if let Err(error) = self.remove_intent(&intent.id).await {
            tracing::debug!("the intent stays: {error}");
        }
    }
}
