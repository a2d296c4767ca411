//! Planning, listing and deleting in this process.

use std::sync::Arc;

use async_trait::async_trait;
use calve_core::internal::{ListingScope, OtherTables};
use calve_core::planner::{DeletePermit, DeletePhase, ListedFileClass, Planner};
use calve_core::{FileKind, FileRef, KeptReason, ListedFile, PortError};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};

use super::{
    Compaction, Executor, GarbageHolder, ListedFiles, Listing, LocalRewrites, PendingDeletes, Plan, Rewrites,
    is_stale,
};
use crate::deletions::outcome_of;
use crate::drive::{ListedByClass, drive};
use crate::files::{CORES, Files};
use crate::listing::list_files;
use crate::spool::Spool;
use crate::{Deletions, Error, Garbage, Observer, Outcome, Phase};

/// Eight full batches are as much as one prefix of an object store takes.
const MAX_BATCHES_IN_FLIGHT: usize = 8;

pub(crate) struct Local;

async fn plan(files: &Files, mut planner: Planner, listed: Option<&ListedByClass>) -> Result<Plan, Error> {
    let mut garbage = Garbage::new(files.runtime.memory_limit);
    drive(files, &mut planner, &mut garbage, listed).await?;
    Ok(Plan { planner, garbage, holder: Arc::new(Local) })
}

#[async_trait]
impl Executor for Local {
    fn rewrites(&self, compaction: Compaction<'_>) -> Result<Box<dyn Rewrites>, PortError> {
        let Compaction { runtime, rewriter, groups, .. } = compaction;
        Ok(Box::new(LocalRewrites::new(runtime, rewriter.clone(), groups, *CORES)))
    }

    async fn plan(&self, files: &Files, planner: Planner) -> Result<Plan, Error> {
        plan(files, planner, None).await
    }

    async fn list(
        &self,
        files: &Files,
        scope: &ListingScope,
        seed_depth: Option<u32>,
    ) -> Result<Listing, Error> {
        let mut listing = LocalListing::new(scope, files.runtime.memory_limit);
        let mut pages = list_files(
            files.lister_for("orphan removal")?,
            &scope.prefix(),
            seed_depth,
            files.runtime.concurrency,
        );
        while let Some(mut page) = pages.try_next().await? {
            files.runtime.observer.advance(page.files.len() as u64);
            page.files.iter().try_for_each(|file| listing.add(file))?;
            listing.skipped.append(&mut page.skipped);
        }
        Ok(listing.finish())
    }
}

/// A listing that is being taken in.
pub(crate) struct LocalListing<'a> {
    scope: &'a ListingScope,
    by_class: ListedByClass,
    count: u64,
    marker_files: Vec<String>,
    pub(crate) skipped: Vec<String>,
}

impl<'a> LocalListing<'a> {
    pub(crate) fn new(scope: &'a ListingScope, memory_limit: u64) -> Self {
        let by_class = ListedFileClass::ALL.map(|_| Spool::new(memory_limit));
        Self { scope, by_class, count: 0, marker_files: Vec::new(), skipped: Vec::new() }
    }

    /// Takes a file, unless it lies outside the root.
    pub(crate) fn add(&mut self, file: &ListedFile) -> Result<(), PortError> {
        let Some(relative) = self.scope.relative(&file.path) else { return Ok(()) };
        self.count += 1;
        if OtherTables::is_marker_file(&file.path) || self.scope.is_pending_manifest(&file.path) {
            self.marker_files.push(file.path.clone());
        }
        let class = self.scope.class(&file.path, &relative, file.modified_ms);
        self.by_class[class as usize].push(FileRef::new(&file.path, FileKind::Orphan, file.bytes))
    }

    pub(crate) fn finish(self) -> Listing {
        let Self { by_class, count, marker_files, skipped, .. } = self;
        Listing { files: Box::new(by_class), count, marker_files, skipped }
    }
}

#[async_trait]
impl ListedFiles for ListedByClass {
    async fn plan(&self, files: &Files, planner: Planner) -> Result<Plan, Error> {
        plan(files, planner, Some(self)).await
    }
}

impl GarbageHolder for Local {
    fn pending(&self, garbage: &Garbage, phase: DeletePhase) -> Box<dyn PendingDeletes> {
        Box::new(Chunks {
            spool: garbage.phase(phase).clone(),
            next: 0,
            window: MAX_BATCHES_IN_FLIGHT,
            planned: garbage.totals().total().count,
        })
    }
}

/// Each chunk of the spool is one batch.
struct Chunks {
    spool: Spool,
    next: usize,
    /// How many batches may be in flight. It shrinks when the store throttles.
    window: usize,
    /// The files of all phases, for the progress bar.
    planned: u64,
}

#[async_trait]
impl PendingDeletes for Chunks {
    fn is_empty(&self) -> bool {
        self.next == self.spool.chunk_count()
    }

    fn needs_fresh_state(&self) -> bool {
        false
    }

    async fn delete(
        &mut self,
        files: &Files,
        permit: &DeletePermit<'_>,
        loaded_ms: i64,
        deletions: &mut Deletions,
    ) -> Result<(), Error> {
        let (runtime, observer) = (&files.runtime, &*files.runtime.observer);
        observer.start(Phase::Delete, Some(self.planned));
        observer.advance(deletions.deleted.total().count + deletions.failed.count);
        let widest = runtime.concurrency.min(MAX_BATCHES_IN_FLIGHT);
        self.window = self.window.min(widest);
        let share = runtime.concurrency / widest.min(self.spool.chunk_count()).max(1);
        let (mut in_flight, mut result, first_wave) =
            (FuturesUnordered::new(), Ok(()), self.next + self.window);
        loop {
            while result.is_ok() && in_flight.len() < self.window && !self.is_empty() {
                if self.next >= first_wave && is_stale(files, loaded_ms) {
                    break;
                }
                match self.spool.chunk(self.next) {
                    _ if runtime.cancel.is_cancelled() => result = Err(Error::Interrupted),
                    Err(error) => result = Err(error.into()),
                    Ok(chunk) => {
                        let keep = |file, reason| deletions.record(observer, file, Outcome::Kept(&reason));
                        in_flight.push(
                            files.delete_batch(permit.batch(chunk.iter(), keep).with_concurrency(share)),
                        );
                        self.next += 1;
                    }
                }
            }
            // Batches in flight are always awaited, so that every delete is accounted for.
            let Some((batch, outcomes, was_throttled)) = in_flight.next().await else { return result };
            self.window = if was_throttled { self.window.div_ceil(2) } else { widest.min(self.window + 1) };
            for (file, outcome) in batch.files().zip(&outcomes) {
                deletions.record(observer, file, outcome_of(outcome));
            }
            deletions.add_not_freed(&*files.deleter, &batch, &outcomes);
            observer.advance(outcomes.len() as u64);
        }
    }

    fn hold_back(&self, observer: &dyn Observer, deletions: &mut Deletions) -> Result<(), PortError> {
        for index in self.next..self.spool.chunk_count() {
            self.spool
                .chunk(index)?
                .iter()
                .for_each(|file| deletions.record(observer, file, Outcome::Kept(&KeptReason::HeldBack)));
        }
        Ok(())
    }
}
