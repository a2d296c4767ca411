//! The driver's side of deleting: a job for each tier, and another whenever the state behind it has grown old.

use std::collections::{BTreeSet, HashMap};

use calve_core::planner::Tier;
use calve_core::{ErrorKind, KeptReason, PortError, Tally};

use super::messages::{ChunkNote, DeleteReceipt, Terms, Work, decode};
use super::{Cluster, Job, Stored};
use crate::delete::{Deleting, Live, REVALIDATE_AFTER_MS};
use crate::{Deletions, Error, Phase};

/// On a busy cluster, a job may only start when its permit has lapsed.
const MOST_IDLE_JOBS: usize = 3;

impl<Reload, Loading> Deleting<'_, Reload>
where
    Reload: Fn() -> Loading,
    Loading: Future<Output = Result<Live, Error>>,
{
    /// [`run`](Self::run), for garbage that `cluster` holds.
    pub(crate) async fn run_on(
        mut self,
        cluster: &dyn Cluster,
        stored: &Stored,
        mut live: Live,
    ) -> Result<(), Error> {
        let mut result = Ok(());
        for tier in Tier::ALL {
            let chunks = stored.chunks.iter().filter(|chunk| chunk.tier == tier);
            let mut pending: HashMap<_, _> = chunks.map(|chunk| (chunk.digest, chunk)).collect();
            if result.is_ok() && self.deletions.failed.count == 0 {
                result = self.delete_tier(cluster, stored.id, &mut live, tier, &mut pending).await;
            }
            if result.is_err() && self.deletions.is_empty() {
                return result;
            }
            pending.values().for_each(|chunk| self.deletions.keep(&KeptReason::HeldBack, chunk.files));
        }
        self.scan.garbage.kept().iter().for_each(|kept| self.deletions.keep(kept.reason(), kept.tally()));
        result
    }

    async fn delete_tier(
        &mut self,
        cluster: &dyn Cluster,
        garbage: u64,
        live: &mut Live,
        tier: Tier,
        pending: &mut HashMap<u64, &ChunkNote>,
    ) -> Result<(), Error> {
        let mut idle_jobs = 0;
        while !pending.is_empty() {
            if self.table.cancel.is_cancelled() {
                return Err(Error::Interrupted);
            }
            // A job deletes for as long as a state stays fresh, so it starts with a new one.
            *live = (self.reload)().await?;
            self.revalidate(live, tier).await?;
            let work = Work::Delete {
                permit: Box::new(live.clear(&mut self.scan.retained, &self.scan.roots, tier)?.permit()),
                pending: pending.keys().copied().collect(),
                until_ms: self.table.clock.now_ms().saturating_add(REVALIDATE_AFTER_MS),
            };
            let shards = BTreeSet::from_iter(pending.values().map(|chunk| chunk.shard)).into_iter().collect();
            let job = Job::Delete {
                terms: Terms::encode(self.table, self.table.concurrency, work)?,
                garbage,
                shards,
            };
            self.table.observer.start(Phase::Delete, None);
            let before = pending.len();
            let confirmed = cluster.run(job).await.and_then(|done| self.confirm(&done.receipts, pending));
            idle_jobs = if pending.len() < before { 0 } else { idle_jobs + 1 };
            match confirmed {
                Ok(()) if idle_jobs < MOST_IDLE_JOBS => {}
                // Workers may have deleted any of the rest, so the run cannot say that nothing changed.
                other => {
                    let failed =
                        pending.drain().fold(Tally::default(), |sum, (_, chunk)| sum.plus(chunk.files));
                    let failures = vec![other.err().unwrap_or_else(unconfirmed)];
                    self.deletions.extend(&Deletions { failed, failures, ..Deletions::default() });
                }
            }
        }
        Ok(())
    }

    fn confirm(
        &mut self,
        receipts: &[Vec<u8>],
        pending: &mut HashMap<u64, &ChunkNote>,
    ) -> Result<(), PortError> {
        for receipt in receipts {
            let receipt: DeleteReceipt = decode(receipt)?;
            if pending.remove(&receipt.digest).is_some() {
                self.deletions.extend(&receipt.deletions);
            }
        }
        Ok(())
    }
}

fn unconfirmed() -> PortError {
    PortError::new(ErrorKind::Other, "cluster", "no executor confirmed these deletes").with_hint(
        "The stored plan may be lost. Also check that tasks start within 30 seconds, and that the executors' \
         clocks agree with the driver's.",
    )
}
