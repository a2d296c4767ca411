//! Finding the folders from which another table has imported files.

use std::collections::HashSet;
use std::sync::Arc;

use calve_core::internal::{PendingCleanups, TableLocations, check_list};
use calve_core::{
    ErrorKind, ManifestContent, PendingIntent, PortError, SiblingPorts, SnapshotRoot, TableMetadata,
};
use futures::StreamExt;

use super::overlapping::EitherReader;
use crate::files::Files;
use crate::journal::{Intents, is_intent};

/// Reads every data manifest of one table. Nothing less shows whose files it has.
pub(super) struct Imports {
    files: Files,
    read: HashSet<String>,
    /// The first file that is out of this user's reach.
    pub(super) unreadable: Option<PortError>,
    /// Whether a file was missing, perhaps because the table has moved on since it was loaded.
    pub(super) has_missed: bool,
}

impl Imports {
    /// `files` are the run's own, and `ports` those of the other table.
    pub(super) fn new(mut files: Files, ports: &SiblingPorts) -> Self {
        if let Some(theirs) = &ports.reader {
            files.reader = Arc::new(EitherReader(theirs.clone(), files.reader));
        }
        Self { files, read: HashSet::new(), unreadable: None, has_missed: false }
    }

    /// Adds the folders of the files of every snapshot, those in a grace period too.
    pub(super) async fn add_to(
        &mut self,
        locations: &mut TableLocations,
        metadata: &TableMetadata,
        ports: &SiblingPorts,
    ) -> Result<(), PortError> {
        let (files, runtime) = (self.files.clone(), self.files.runtime.clone());
        let entries =
            Intents { runtime: runtime.clone(), journal: ports.journal.clone() }.entries(is_intent).await;
        let entries = self.tolerate(entries)?.unwrap_or_default();
        let intents =
            entries.iter().filter(|it| is_intent(&it.id)).map(|it| PendingIntent::read(it, metadata));
        let mut roots =
            PendingCleanups::new(metadata, intents.collect(), &runtime.rules, runtime.clock.now_ms(), None)
                .still_retained;
        roots.extend(SnapshotRoot::all(metadata, metadata.snapshots()));

        let (mut lists, mut manifests) = (files.read_lists(roots.iter().collect()), Vec::new());
        while let Some((at, list)) = lists.next().await {
            let whole = |list| match check_list(&roots[at].snapshot, &list) {
                Ok(()) => Ok(list),
                Err(shortfall) => Err(PortError::invalid(metadata.file(), shortfall)),
            };
            let list = list.and_then(whole);
            let rows = self.tolerate(list)?.into_iter().flat_map(|list| list.rows);
            manifests.extend(rows.filter(|row| {
                row.content == ManifestContent::Data
                    && !self.read.contains(&row.path)
                    && self.read.insert(row.path.clone())
            }));
        }
        let mut answers = files.read_manifests(manifests.iter().collect());
        while let Some((_, answer)) = answers.next().await {
            if let Some(batch) = self.tolerate(answer)? {
                locations.add_files(&batch, &|folder| files.real_path(folder), &runtime.rules);
            }
        }
        Ok(())
    }

    fn tolerate<T>(&mut self, answer: Result<T, PortError>) -> Result<Option<T>, PortError> {
        match answer {
            Ok(value) => return Ok(Some(value)),
            // Restoring a damaged file would not help once the files that it names are gone.
            Err(error) if error.is_retryable() || error.kind() == ErrorKind::Invalid => return Err(error),
            Err(error) if error.is_not_found() => self.has_missed = true,
            Err(error) => _ = self.unreadable.get_or_insert(error),
        }
        Ok(None)
    }
}
