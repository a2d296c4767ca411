//! A purge's looks at the live tables.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use calve_core::FileRef;
use calve_core::internal::warehouse::{LiveTable, LiveTables, Purge};
use calve_core::internal::{SnapshotOrder, TableLocations, path_identity};
use calve_core::warehouse::PurgeOptions;
use futures::StreamExt;

use super::catalogs::Catalogs;
use super::reading::{Reading, visit_files};
use crate::services::{ForeignPlaces, Services};
use crate::state::TableState;
use crate::{Error, Notice};

/// A listed table that is not found was dropped or renamed, and only a new listing tells which.
const LISTINGS: usize = 4;

/// What the last look at the catalogs has found.
pub(super) struct Watch {
    pub(super) live: LiveTables,
    pub(super) looked_ms: i64,
    /// The manifest lists and manifests that have been read, by their identity.
    read: HashSet<u64>,
    foreign: Vec<ForeignPlaces>,
    allows_empty_catalog: bool,
}

impl Watch {
    pub(super) fn new(options: &PurgeOptions) -> Self {
        let (live, looked_ms, read, foreign) = Default::default();
        Self { live, looked_ms, read, foreign, allows_empty_catalog: options.allow_empty_catalog }
    }

    /// Loads every table, and reads its new manifests. It refuses unless the purge may go on, and returns the name of a
    /// table that keeps further files.
    pub(super) async fn look(
        &mut self,
        catalogs: Catalogs<'_>,
        purge: &mut Purge,
    ) -> Result<Option<String>, Error> {
        let mut importer = None;
        for left in (0..LISTINGS).rev() {
            if self.read_tables(catalogs, purge, &mut importer, left > 0).await? {
                break;
            }
        }
        let Services { files, runtime, .. } = catalogs.services;
        self.live.follow_links(purge.location(), &|folder| files.real_path(folder), &runtime.rules);
        purge.check(&self.live)?;
        self.looked_ms = catalogs.services.runtime.clock.now_ms();
        Ok(importer)
    }

    /// Returns false if it `may_list_again`, and a listed table has gone.
    async fn read_tables(
        &mut self,
        catalogs: Catalogs<'_>,
        purge: &mut Purge,
        importer: &mut Option<String>,
        may_list_again: bool,
    ) -> Result<bool, Error> {
        let Services { runtime, catalog: settings, .. } = catalogs.services;
        let (entries, mut live, mut has_gone) = catalogs.list(&mut self.foreign).await?;
        live.has_empty_catalog &= !self.allows_empty_catalog;
        let (purge, known) = (&Mutex::new(purge), &self.read);
        let mut answers = catalogs.read_each(&entries, move |_, opened| async move {
            let (services, metadata) = opened.map_err(|error| (error, None))?;
            match add_files(&services, purge, known).await {
                Ok(found) => Ok((metadata, found)),
                Err(error) => Err((error, Some(metadata))),
            }
        });
        let (mut read, mut failures) = (Vec::new(), Vec::new());
        for entry in &entries {
            let (name, answer) = (&entry.table.name, answers.next().await.ok_or(Error::Interrupted)?);
            match entry.outcome(answer)? {
                Ok((metadata, found)) => {
                    live.tables.push(LiveTable::new(name, &metadata, &runtime.rules));
                    read.extend(found.read);
                    *importer = importer.take().or(found.keeps_more.then(|| name.clone()));
                }
                // Ignoring a table only waives its manifests. Its UUID and its folders still count.
                Err((error, known)) => {
                    let is_ignored = settings.ignored.has_name(name);
                    has_gone |= known.is_none() && error.is_not_found() && !is_ignored;
                    live.tables.push(match known {
                        Some(metadata) => LiveTable::new(name, &metadata, &runtime.rules),
                        None => LiveTable::of_listed(&entry.table, Some(&error), &runtime.rules),
                    });
                    live.unread = live.unread.or((!is_ignored).then(|| name.clone()));
                    failures.push(error);
                }
            }
        }
        drop(answers);
        self.read.extend(read);
        self.live = live;
        let is_last = !(has_gone && may_list_again);
        failures
            .into_iter()
            .filter(|_| is_last)
            .for_each(|it| runtime.observer.notice(Notice::SiblingUnchecked(it)));
        Ok(is_last)
    }
}

/// What one look at a live table has found.
struct Found {
    /// Whether the purge keeps a further file for it.
    keeps_more: bool,
    /// See [`Watch::read`].
    read: Vec<u64>,
}

/// Tells `purge` of every file of a live table, except for those below the `known` lists and manifests.
async fn add_files(
    services: &Services,
    purge: &Mutex<&mut Purge>,
    known: &HashSet<u64>,
) -> Result<Found, Error> {
    let identity = |path: &str| path_identity(&services.runtime.rules, path);
    // An attempt that has to be repeated may have found the file already.
    let keeps_more = &AtomicBool::new(false);
    let read = |state: TableState| async move {
        let (order, mut read) = (SnapshotOrder::new(&state.metadata, &state.cleanups), Vec::new());
        let reading =
            if TableLocations::may_import(&state.metadata) { Reading::LiveAndCounted } else { Reading::Live };
        let mut add = |_: &_, files: &mut dyn Iterator<Item = FileRef<'_>>| {
            let mut purge = purge.lock().unwrap_or_else(PoisonError::into_inner);
            for file in files {
                keeps_more.fetch_or(purge.add_live(file), Ordering::Relaxed);
                read.extend((!file.kind.is_content()).then(|| identity(file.path)));
            }
        };
        visit_files(services, &order, (reading, &|path| known.contains(&identity(path))), &mut add).await?;
        Ok(Found { keeps_more: keeps_more.load(Ordering::Relaxed), read })
    };
    services.state.retry_on_race(services.state.load().await?, read).await
}
