//! Taking in a listing or an inventory, which may be far larger than memory.

use calve_core::sweep::{Neighbours, Scope};
use calve_core::{ErrorKind, FileKind, FileLister, FileRef, ListedFile, Location, PortError, TableMetadata};
use futures::TryStreamExt;

use super::ByClass;
use crate::cluster::Listing;
use crate::listing::list_files;
use crate::{Error, Phase, Table};

pub(super) struct Listed<'a> {
    pub(super) scope: &'a Scope,
    pub(super) by_class: ByClass,
    /// If a cluster holds the files instead.
    pub(super) stored: Option<Listing>,
    pub(super) count: u64,
    /// Symbolic links, and keys that cannot be named exactly.
    pub(super) skipped: Vec<String>,
    pub(super) neighbours: Neighbours<'a>,
    pub(super) pending_manifests: Vec<String>,
    /// For an inventory, the latest time in it.
    pub(super) inventory_ms: Option<i64>,
}

impl<'a> Listed<'a> {
    pub(super) fn new(table: &Table, scope: &'a Scope, metadata: &TableMetadata) -> Self {
        Self {
            scope,
            by_class: ByClass::new(table.memory_limit),
            stored: None,
            count: 0,
            skipped: Vec::new(),
            neighbours: Neighbours::new(scope, metadata),
            pending_manifests: Vec::new(),
            inventory_ms: None,
        }
    }

    pub(super) async fn list(&mut self, table: &Table, seed_depth: Option<u32>) -> Result<(), Error> {
        table.observer.start(Phase::List, None);
        if let Some(cluster) = table.cluster() {
            let (listing, seen) =
                Listing::make(table, cluster, lister(table)?, self.scope, seed_depth).await?;
            seen.signs.iter().for_each(|path| self.see(path));
            seen.skipped.iter().for_each(|path| self.neighbours.see(path));
            (self.stored, self.skipped) = (Some(listing), seen.skipped);
            return Ok(());
        }
        let mut pages = list_files(lister(table)?, &self.scope.prefix(), seed_depth, table.concurrency);
        while let Some(mut page) = pages.try_next().await? {
            table.observer.advance(page.files.len() as u64);
            page.files.iter().try_for_each(|file| self.add(file))?;
            page.skipped.iter().for_each(|path| self.neighbours.see(path));
            self.skipped.append(&mut page.skipped);
        }
        Ok(())
    }

    pub(super) fn read(
        &mut self,
        table: &Table,
        rows: impl Iterator<Item = Result<ListedFile, PortError>>,
    ) -> Result<(), Error> {
        table.observer.start(Phase::List, None);
        let (prefix, mut latest_ms) = (self.scope.prefix(), i64::MIN);
        for (index, row) in rows.enumerate() {
            let mut file = row?;
            if index % 1024 == 0 && table.cancel.is_cancelled() {
                return Err(Error::Interrupted);
            }
            if self.scope.relative(&file.path).is_none() {
                file.path = table.rules.map.resolve(&file.path).into_owned();
            }
            latest_ms = latest_ms.max(file.modified_ms.unwrap_or(i64::MIN));
            let is_linked = |lister: &dyn FileLister| {
                self.scope
                    .relative(&file.path)
                    .is_some_and(|relative| lister.crosses_link(&prefix, &relative))
            };
            if table.lister.as_deref().is_some_and(is_linked) {
                self.skipped.push(file.path);
            } else {
                self.add(&file)?;
            }
        }
        self.inventory_ms = Some(latest_ms);
        Ok(())
    }

    /// Looks for other tables and for pending manifests where the listing did not.
    pub(super) async fn look_around(&mut self, table: &Table) -> Result<(), Error> {
        for prefix in self.neighbours.prefixes_around(self.inventory_ms.is_none()) {
            let mut pages = lister(table)?.list(&prefix);
            while let Some(page) = pages.try_next().await? {
                page.files.iter().for_each(|file| self.see(&file.path));
            }
        }
        Ok(())
    }

    /// An odd key is there under its own name. A link is not: its target could be one of the candidates.
    pub(super) fn odd_keys(&self) -> impl Iterator<Item = &str> {
        self.skipped.iter().map(String::as_str).filter(|path| !Location::parse(path).is_local())
    }

    fn see(&mut self, path: &str) {
        self.neighbours.see(path);
        if self.scope.is_pending_manifest(path) {
            self.pending_manifests.push(path.to_owned());
        }
    }

    fn add(&mut self, file: &ListedFile) -> Result<(), PortError> {
        let Some(relative) = self.scope.relative(&file.path) else { return Ok(()) };
        self.count += 1;
        self.see(&file.path);
        let class = self.scope.class(&file.path, &relative, file.modified_ms);
        self.by_class.of(class).push(FileRef::new(&file.path, FileKind::Orphan, file.bytes))
    }
}

fn lister(table: &Table) -> Result<&dyn FileLister, PortError> {
    table
        .lister
        .as_deref()
        .ok_or_else(|| PortError::new(ErrorKind::Config, "lister", "a sweep needs a file lister"))
}
