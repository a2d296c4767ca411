//! Reading what may show another table in a sweep's way.

use std::collections::HashSet;

use calve_core::{ErrorKind, OrphanOptions, PortError, TableMetadata};
use futures::{FutureExt, StreamExt, stream};

use super::listed::Listed;
use crate::{Error, Notice, Table};

impl Table {
    /// Loads the catalog's other tables. One may write here without leaving a metadata file here.
    pub(super) async fn check_siblings(&self, listed: &mut Listed<'_>) -> Result<(), Error> {
        let Some(siblings) = &self.siblings else { return Ok(()) };
        // Few users may see every table, so a table that cannot be loaded only warns.
        let excuse = |error: PortError| match error.kind() {
            ErrorKind::Throttled => Err(error),
            ErrorKind::NotFound => Ok(()),
            _ => {
                self.observer.notice(Notice::SiblingUnchecked(error));
                Ok(())
            }
        };
        let names =
            self.retrying(|| siblings.names()).await.or_else(|error| excuse(error).map(|()| Vec::new()))?;
        let load = |at: usize| {
            let name = &names[at];
            self.retrying(move || siblings.load(name)).map(move |other| (name, other))
        };
        let mut answers = stream::iter(0..names.len()).map(load).buffered(self.concurrency.min(8)).boxed();
        while let Some((name, other)) = answers.next().await {
            match other {
                Ok(other) => listed.neighbours.check_sibling(name, &other)?,
                Err(error) => excuse(error)?,
            }
        }
        Ok(())
    }

    /// Reads the metadata files that the table does not account for. Returns those that cannot be parsed.
    pub(super) async fn check_neighbours(
        &self,
        listed: &mut Listed<'_>,
        current: &TableMetadata,
        options: &OrphanOptions,
    ) -> Result<HashSet<String>, Error> {
        // Each may be hundreds of megabytes.
        let in_flight = self.concurrency.min(if current.snapshots().len() > 1000 { 2 } else { 16 });
        let paths = listed.neighbours.files_to_check(current);
        let load = |at: usize| {
            let path = &paths[at];
            self.retrying(move || self.source.load_version(path)).map(move |found| (path, found))
        };
        let mut answers = stream::iter(0..paths.len()).map(load).buffered(in_flight).boxed();
        let mut unreadable = HashSet::new();
        while let Some((path, found)) = answers.next().await {
            match found {
                Ok(found) => listed.neighbours.check_file(path, &found, current, options)?,
                Err(error) if error.is_not_found() => {}
                Err(error) if error.kind() == ErrorKind::Invalid => {
                    listed.neighbours.check_unreadable(path, &error, current, options)?;
                    self.observer.notice(Notice::UnreadableMetadata(error));
                    unreadable.insert(path.clone());
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(unreadable)
    }
}
