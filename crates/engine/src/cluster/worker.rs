//! What an executor does: read sources into rows, and delete chunks.

use std::sync::Arc;

use calve_core::sweep::{Neighbours, Scope};
use calve_core::{FileKind, FileRef, ListedFile, ManifestFile, PathRules, PortError};
use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, SinkExt, StreamExt, TryStreamExt, future};
use xxhash_rust::xxh3::xxh3_64;

use super::messages::{
    Chunk, DeleteReceipt, Fate, Found, Source, SourceReceipt, Terms, Work, damaged, decode, encode,
};
use super::rows::Checksum;
use super::{Role, Rows, Shard};
use crate::delete::{delete_batch, outcome_of};
use crate::listing::list_files;
use crate::{Deletions, GarbageFile, Outcome, Table};

/// Rows leave in batches of about this size.
const BATCH_BYTES: usize = 2 << 20;

/// One process's part in one job.
#[derive(Clone)]
pub struct Worker {
    table: Table,
    work: Arc<Work>,
}

impl Worker {
    /// Of `ports`, it uses the reader, the lister, the deleter and the clock.
    pub fn new(ports: Table, terms: &[u8]) -> Result<Self, PortError> {
        let Terms { rules, concurrency, memory_limit, work } = Terms::decode(terms)?;
        let table =
            ports.with_path_rules(rules).with_concurrency(concurrency).with_memory_limit(memory_limit);
        Ok(Self { table, work: Arc::new(work) })
    }

    /// The rows of a task, with a receipt for each of its sources. A failed read is told in the receipt.
    pub fn scan(&self, task: &[u8]) -> Result<BoxStream<'static, Rows>, PortError> {
        let sources = decode(task)?;
        let (sender, receiver) = mpsc::channel(0);
        let mut output =
            Output { worker: self.clone(), sender, rows: Rows::default(), sent: Checksum::default() };
        let reading = async move { output.read_all(sources).await };
        Ok(stream::select(receiver, reading.into_stream().filter_map(|()| future::ready(None))).boxed())
    }

    /// An empty shard of a join.
    pub fn shard(&self) -> Result<Shard, PortError> {
        let Work::Join(sieving) = &*self.work else { return Err(damaged("this job is no join")) };
        Ok(Shard::new(self.table.clone(), (**sieving).clone()))
    }

    /// Deletes the files of a chunk that are still dead, and returns the receipt. It does nothing with a chunk that
    /// the driver did not ask for, or once the driver's permit has lapsed.
    pub async fn delete(&self, chunk: &[u8]) -> Result<Option<Vec<u8>>, PortError> {
        let Work::Delete { permit, pending, until_ms } = &*self.work else {
            return Err(damaged("this job may not delete"));
        };
        let digest = xxh3_64(chunk);
        if !pending.contains(&digest) || self.table.clock.now_ms() > *until_ms {
            return Ok(None);
        }
        let files = decode::<Chunk>(chunk)?.files;
        let mut kept = Vec::new();
        let batch = permit.clearance().batch(files.iter().map(GarbageFile::as_ref), |file, reason| {
            kept.push((file, reason));
        });
        let (_, answers, _) = delete_batch(&self.table, batch).await;

        let (mut kept, mut answers) = (kept.iter().peekable(), answers.iter());
        let mut receipt = DeleteReceipt { digest, deletions: Deletions::default(), runs: Vec::new() };
        for file in files.iter().map(GarbageFile::as_ref) {
            let outcome = match kept.next_if(|(kept, _)| *kept == file) {
                Some((_, reason)) => Outcome::Kept(reason),
                None => outcome_of(answers.next().ok_or_else(|| damaged("a file has no outcome"))?),
            };
            receipt.deletions.record(&self.table, file, outcome);
            let fate = match outcome {
                Outcome::Deleted => Fate::Deleted,
                Outcome::Kept(reason) => Fate::Kept(reason.clone()),
                Outcome::Failed(error) => Fate::Failed(error.message().to_owned()),
            };
            match receipt.runs.last_mut() {
                Some((count, last)) if *last == fate => *count += 1,
                _ => receipt.runs.push((1, fate)),
            }
        }
        encode(&receipt).map(Some)
    }
}

/// The rows of one task on their way out.
struct Output {
    worker: Worker,
    sender: mpsc::Sender<Rows>,
    rows: Rows,
    /// Of the current source.
    sent: Checksum,
}

impl Output {
    async fn read_all(&mut self, sources: Vec<(usize, Source)>) {
        let Worker { table, work } = self.worker.clone();
        let mut manifests = Vec::new();
        for (number, source) in &sources {
            let found = match (source, &*work) {
                (Source::Manifest(manifest, role), _) => {
                    manifests.push((*number, manifest, *role));
                    continue;
                }
                (Source::Files(files, role), _) => {
                    files.iter().for_each(|file| self.add_recorded(*role, file.as_ref()));
                    Ok(Found::default())
                }
                (Source::Met(files), Work::List(scope)) => {
                    let mut found = Found::default();
                    self.add_listed(scope, files, &mut found);
                    Ok(found)
                }
                (Source::Seed(prefix), Work::List(scope)) => self.list(&table, scope, prefix).await,
                _ => Err(damaged("this job is no listing")),
            };
            self.sign(*number, found).await;
        }
        self.read_manifests(&table, &manifests).await;
        self.flush(0).await;
    }

    async fn read_manifests(&mut self, table: &Table, manifests: &[(usize, &ManifestFile, Role)]) {
        let mut answers = table.read_manifests(manifests.iter().map(|(_, manifest, _)| *manifest).collect());
        while let Some((at, answer)) = answers.next().await {
            let (number, manifest, role) = manifests[at];
            if let Ok(files) = &answer {
                files.iter().for_each(|file| self.add_recorded(role, file));
                if role == Role::CANDIDATE {
                    let bytes = files.source_size().unwrap_or(manifest.length);
                    self.add_recorded(role, FileRef::new(&manifest.path, FileKind::Manifest, bytes));
                }
            }
            self.sign(number, answer.map(|files| Found { entries: files.len(), ..Found::default() })).await;
        }
    }

    async fn list(&mut self, table: &Table, scope: &Scope, prefix: &str) -> Result<Found, PortError> {
        let lister = table.lister.as_deref().ok_or_else(|| damaged("the executor cannot list"))?;
        let (mut pages, mut found) = (list_files(lister, prefix, None, table.concurrency), Found::default());
        while let Some(page) = pages.try_next().await? {
            self.add_listed(scope, &page.files, &mut found);
            found.skipped.extend(page.skipped);
            self.flush(BATCH_BYTES).await;
        }
        Ok(found)
    }

    fn add_listed(&mut self, scope: &Scope, files: &[ListedFile], found: &mut Found) {
        for ListedFile { path, bytes, modified_ms, .. } in files {
            let Some(relative) = scope.relative(path) else { continue };
            if Neighbours::is_sign(path) || scope.is_pending_manifest(path) {
                found.signs.push(path.clone());
            }
            let role = Role::Listed(scope.class(path, &relative, *modified_ms));
            let file = FileRef::new(path, FileKind::Orphan, *bytes);
            self.rows.push_file(PathRules::shard_key(path), role, file, &mut self.sent);
        }
    }

    fn add_recorded(&mut self, role: Role, file: FileRef<'_>) {
        let rules = &self.worker.table.rules;
        let path = if role == Role::Present { file.path.into() } else { rules.map.resolve(file.path) };
        self.rows.push_file(PathRules::shard_key(&path), role, file, &mut self.sent);
        if matches!(role, Role::Live | Role::Expected) {
            for key in rules.other_shard_keys(file.path) {
                self.rows.push_file(key, Role::Alias, file, &mut self.sent);
            }
        }
    }

    /// Ends a source. The driver refuses one whose receipt does not arrive, whatever the reason.
    async fn sign(&mut self, source: usize, found: Result<Found, PortError>) {
        if let Ok(receipt) = encode(&SourceReceipt { source, sent: std::mem::take(&mut self.sent), found }) {
            self.rows.push(source as u64, Rows::RECEIPT, 0, 0, &receipt);
        }
        self.flush(BATCH_BYTES).await;
    }

    async fn flush(&mut self, above: usize) {
        if self.rows.bodies.len() > above {
            // The receiver lives in the same stream as this future, so it cannot have gone.
            let _ = self.sender.send(std::mem::take(&mut self.rows)).await;
        }
    }
}
