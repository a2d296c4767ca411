//! Lists a million keys in a store that does nothing but wait 20 ms for each request.
//!
//! `cargo bench --bench listing` fails unless every parallel listing beats the sequential one tenfold.

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use calve_core::{FileLister, ListPage, ListStream, ListedFile, PortError};
use calve_engine::listing::list_files;
use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt, stream};
use futures_timer::Delay;

const ROOT: &str = "s3://bucket/warehouse/orders/";
const KEYS: usize = 1_000_000;
const PAGE_SIZE: usize = 1000;
const LATENCY: Duration = Duration::from_millis(20);
const CONCURRENCY: usize = calve_engine::Table::DEFAULT_CONCURRENCY;
const TARGET: f64 = 10.0;

struct SlowBucket {
    keys: Vec<String>,
    requests: AtomicUsize,
}

impl SlowBucket {
    fn pages(&self, prefix: &str, delimited: bool, after: &str) -> ListStream<'_> {
        let below = &self.keys[self.keys.partition_point(|key| key.as_str() <= after)..];
        let below = &below[..below.partition_point(|key| key.starts_with(prefix))];
        let length = prefix.len();
        let pages = stream::unfold(Some(below), move |rest| async move {
            let mut rest = rest?;
            self.requests.fetch_add(1, Relaxed);
            Delay::new(LATENCY).await;
            let mut page = ListPage::default();
            for _ in 0..PAGE_SIZE {
                let Some(key) = rest.first() else { break };
                if delimited && let Some(slash) = key[length..].find('/') {
                    let folder = &key[..=length + slash];
                    page.prefixes.push(folder.to_owned());
                    rest = &rest[rest.partition_point(|key| key.starts_with(folder))..];
                } else {
                    page.files.push(ListedFile::new(key, 1, None));
                    rest = &rest[1..];
                }
            }
            Some((Ok(page), (!rest.is_empty()).then_some(rest)))
        });
        pages.boxed()
    }

    fn time(&self, seed_depth: Option<u32>) -> Result<(f64, usize), PortError> {
        let start = Instant::now();
        let pages = list_files(self, ROOT, seed_depth, CONCURRENCY);
        let files = block_on(pages.try_fold(0, async |files, page| Ok(files + page.files.len())))?;
        assert_eq!(files, KEYS);
        Ok((start.elapsed().as_secs_f64(), self.requests.swap(0, Relaxed)))
    }
}

impl FileLister for SlowBucket {
    fn list(&self, prefix: &str) -> ListStream<'_> {
        self.pages(prefix, false, prefix)
    }

    fn supports_delimiter(&self, _: &str, delimiter: &str) -> bool {
        delimiter == "/"
    }

    fn list_delimited(&self, prefix: &str, _: &str) -> ListStream<'_> {
        self.pages(prefix, true, prefix)
    }

    fn supports_start_after(&self, _: &str) -> bool {
        true
    }

    fn list_after(&self, prefix: &str, after: &str) -> ListStream<'_> {
        self.pages(prefix, false, after)
    }
}

fn random_id(seed: usize) -> String {
    format!("{:032x}", fastrand::Rng::with_seed(seed as u64).u128(..))
}

fn partitioned(number: usize) -> String {
    let day = number % 1008;
    let (year, month, day) = (2022 + day / 336, 1 + day / 28 % 12, 1 + day % 28);
    format!("day={year}-{month:02}-{day:02}/00000-0-{}", random_id(number))
}

/// As Spark names them: partition, task, the job's id, and a counter.
fn flat_from_spark(number: usize) -> String {
    format!("{:05}-{}-{}-0-00001", number % 200, number % 7919, random_id(number / 200))
}

fn flat_counter(number: usize) -> String {
    format!("export-{}-{number:09}", random_id(0))
}

type Layout = (&'static str, fn(usize) -> String, &'static [Option<u32>]);

fn main() -> Result<ExitCode, PortError> {
    let layouts: [Layout; 4] = [
        ("partitioned by day", partitioned, &[None, Some(2)]),
        ("flat, random names", random_id, &[None]),
        ("flat, Spark's names", flat_from_spark, &[None]),
        ("flat, one counter", flat_counter, &[None]),
    ];
    let mut outcome = ExitCode::SUCCESS;
    println!("{KEYS} keys, {PAGE_SIZE} a page, {LATENCY:?} a request, {CONCURRENCY} requests in flight");
    for (layout, name, depths) in layouts {
        let mut keys: Vec<_> =
            (0..KEYS).map(|number| format!("{ROOT}data/{}.parquet", name(number))).collect();
        keys.sort_unstable();
        let bucket = SlowBucket { keys, requests: AtomicUsize::new(0) };
        let (sequential, requests) = bucket.time(Some(0))?;
        println!("{layout:<20} sequential {sequential:6.2} s {requests:5} requests");
        for &depth in depths {
            let (seconds, requests) = bucket.time(depth)?;
            let mode = depth.map_or("automatic".to_owned(), |depth| format!("depth {depth}"));
            let speedup = sequential / seconds;
            println!(
                "{layout:<20} {mode:<10} {seconds:6.2} s {requests:5} requests {speedup:5.1} times faster"
            );
            if speedup < TARGET {
                outcome = ExitCode::FAILURE;
            }
        }
    }
    Ok(outcome)
}
