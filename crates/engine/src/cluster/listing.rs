//! The driver's side of listing: discover seeds, and have the workers list them.

use calve_core::FileLister;
use calve_core::sweep::Scope;

use super::messages::{Found, Source, SourceReceipt, Terms, Work, decode, encode, one_each};
use super::rows::Checksum;
use super::{Cluster, Job};
use crate::listing::discover_seeds_within;
use crate::{Error, Table};

const DEFAULT_SEED_DEPTH: u32 = 3;
/// The files and folders that the driver holds on its way to the seeds.
const MOST_NAMES: usize = 20_000;

/// A listing that a cluster holds.
pub(crate) struct Listing {
    pub(super) id: u64,
    /// If the cluster lists again, after the table was loaded, it must find exactly this.
    pub(super) sent: Checksum,
}

impl Listing {
    pub(crate) async fn make(
        table: &Table,
        cluster: &dyn Cluster,
        lister: &dyn FileLister,
        scope: &Scope,
        depth: Option<u32>,
    ) -> Result<(Self, Found), Error> {
        let (depth, parallelism) = (depth.unwrap_or(DEFAULT_SEED_DEPTH), cluster.parallelism().max(1));
        let on_driver = table.concurrency.min(parallelism);
        let seeds = discover_seeds_within(lister, &scope.prefix(), depth, on_driver, MOST_NAMES).await?;

        // A task lists its seeds one after the other, with its share of the requests.
        let task_count = seeds.prefixes.len().clamp(1, parallelism);
        let mut tasks = Vec::from_iter((0..task_count).map(|_| Vec::new()));
        let sources = seeds.prefixes.iter().cloned().map(Source::Seed).chain([Source::Met(seeds.files)]);
        sources.enumerate().for_each(|source| tasks[source.0 % task_count].push(source));
        let job = Job::List {
            terms: Terms::encode(table, parallelism / task_count, Work::List(scope.clone()))?,
            tasks: tasks.iter().map(encode).collect::<Result<_, _>>()?,
        };
        let done = cluster.run(job).await?;

        let receipts =
            done.receipts.iter().map(|it| decode::<SourceReceipt>(it)).collect::<Result<_, _>>()?;
        let name = |at: usize| seeds.prefixes.get(at).cloned().unwrap_or_else(|| scope.prefix());
        let mut listing = Self { id: done.id, sent: Checksum::default() };
        let mut seen = Found { skipped: seeds.skipped, ..Found::default() };
        for receipt in one_each(receipts, seeds.prefixes.len() + 1, name)? {
            let found = receipt.found?;
            listing.sent.add(receipt.sent);
            seen.signs.extend(found.signs);
            seen.skipped.extend(found.skipped);
        }
        Ok((listing, seen))
    }
}
