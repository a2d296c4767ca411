use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Poll;

use calve_core::{ErrorKind, ListPage, ListedFile, PortError};
use futures::executor::block_on;
use futures::{TryStreamExt, stream};
use proptest::prelude::*;

use super::*;

const ROOT: &str = "s3://b/t/";

/// Sorted keys in pages, with the capabilities and faults that a test asks for. Keys with `//` are skipped.
#[derive(Debug, Default)]
struct Bucket {
    keys: Vec<String>,
    page_size: usize,
    delimits: bool,
    starts_after: bool,
    reverses_pages: bool,
    /// Takes back its support for starting after a key once it has seen a reply.
    recants: bool,
    failing_request: Option<usize>,
    requests: AtomicUsize,
    in_flight: AtomicUsize,
    most_in_flight: AtomicUsize,
}

impl Bucket {
    fn new(names: impl IntoIterator<Item = String>, page_size: usize) -> Self {
        let keys: BTreeSet<_> = names.into_iter().map(|name| format!("{ROOT}{name}")).collect();
        Self { keys: Vec::from_iter(keys), page_size, delimits: true, starts_after: true, ..Self::default() }
    }

    fn pages(&self, prefix: &str, delimited: bool, after: &str) -> ListStream<'_> {
        let keys = self.keys[self.keys.partition_point(|key| key.as_str() <= after)..].iter();
        let length = prefix.len();
        let names = keys.take_while(|key| key.starts_with(prefix)).map(|key| match key[length..].find('/') {
            Some(slash) if delimited => &key[..=length + slash],
            _ => key,
        });
        let mut names: Vec<&str> = names.collect();
        names.dedup();
        let mut pages: Vec<_> = names.chunks(self.page_size).map(<[_]>::to_vec).collect();
        pages.resize(pages.len().max(1), Vec::new());
        stream::iter(pages).then(|names| self.request(names)).boxed()
    }

    async fn request(&self, mut names: Vec<&str>) -> Result<ListPage, PortError> {
        let number = self.requests.fetch_add(1, SeqCst);
        self.most_in_flight.fetch_max(self.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        // Replies overtake each other.
        let mut delay = 8 + number % 5;
        let wait = std::future::poll_fn(|context| {
            context.waker().wake_by_ref();
            delay.checked_sub(1).map_or(Poll::Ready(()), |left| {
                delay = left;
                Poll::Pending
            })
        });
        wait.await;
        self.in_flight.fetch_sub(1, SeqCst);
        if self.failing_request == Some(number) {
            return Err(PortError::new(ErrorKind::Denied, ROOT, "injected"));
        }
        if self.reverses_pages {
            names.reverse();
        }
        let mut page = ListPage::default();
        for name in names {
            match name {
                _ if name.ends_with('/') => page.prefixes.push(name.to_owned()),
                _ if name["s3://".len()..].contains("//") => page.skipped.push(name.to_owned()),
                _ => page.files.push(ListedFile::new(name, 1, None)),
            }
        }
        Ok(page)
    }

    /// The files and the skipped keys together, sorted.
    fn listed(&self, root: &str, depth: Option<u32>, concurrency: usize) -> Result<Vec<String>, PortError> {
        let mut paths = Vec::new();
        for page in block_on(list_files(self, root, depth, concurrency).try_collect::<Vec<_>>())? {
            assert_eq!(page.prefixes, [""; 0]);
            paths.extend(page.files.into_iter().map(|file| file.path).chain(page.skipped));
        }
        paths.sort();
        Ok(paths)
    }
}

impl FileLister for Bucket {
    fn list(&self, prefix: &str) -> ListStream<'_> {
        self.pages(prefix, false, prefix)
    }

    fn supports_delimiter(&self, _: &str, _: &str) -> bool {
        self.delimits
    }

    fn list_delimited(&self, prefix: &str, _: &str) -> ListStream<'_> {
        assert!(self.delimits);
        self.pages(prefix, true, prefix)
    }

    fn supports_start_after(&self, _: &str) -> bool {
        self.starts_after && !(self.recants && self.requests.load(SeqCst) > 0)
    }

    fn list_after(&self, prefix: &str, after: &str) -> ListStream<'_> {
        assert!(self.starts_after && after.starts_with(prefix));
        self.pages(prefix, false, after)
    }
}

fn buckets() -> impl Strategy<Value = Bucket> {
    // Short names from few characters, so that keys equal cuts and are prefixes of each other.
    let names = prop::collection::vec("(data/|part-00)?[0-3af~é日/ -]{0,5}[0-3a~é]", 0..150);
    (names, 1..8usize, any::<(bool, bool)>()).prop_map(|(names, size, (delimits, starts_after))| Bucket {
        delimits,
        starts_after,
        ..Bucket::new(names, size)
    })
}

proptest! {
    #[test]
    fn every_depth_gives_every_file_once(bucket in buckets(), depth in prop::option::of(0..5u32), slots in 0..20usize) {
        prop_assert_eq!(&bucket.listed("s3://b/t", depth, slots).unwrap(), &bucket.keys);
        prop_assert!(bucket.most_in_flight.load(SeqCst) <= slots.max(1));
    }

    #[test]
    fn seeds_cover_every_file_once_after_a_trip_through_json(bucket in buckets(), depth in 0..5u32) {
        let seeds = block_on(discover_seeds(&bucket, ROOT, depth, 4)).unwrap();
        prop_assert!(bucket.most_in_flight.load(SeqCst) <= 4);
        let seeds: Seeds = serde_json::from_str(&serde_json::to_string(&seeds).unwrap()).unwrap();
        let mut paths: Vec<_> = seeds.files.into_iter().map(|file| file.path).chain(seeds.skipped).collect();
        for prefix in seeds.prefixes {
            let levels = prefix[ROOT.len()..].matches('/').count() as u32;
            prop_assert_eq!(levels, if bucket.delimits { depth } else { 0 });
            paths.extend(bucket.listed(&prefix, Some(0), 1).unwrap());
        }
        paths.sort();
        prop_assert_eq!(paths, bucket.keys);
    }

    #[test]
    fn a_folder_with_too_many_names_stays_a_seed(bucket in buckets(), depth in 0..5u32, most in 0..30usize) {
        let seeds = block_on(discover_seeds_within(&bucket, ROOT, depth, 4, most)).unwrap();
        prop_assert!(seeds.files.len() <= most);
        let mut paths: Vec<_> = seeds.files.into_iter().map(|file| file.path).chain(seeds.skipped).collect();
        paths.extend(seeds.prefixes.iter().flat_map(|prefix| bucket.listed(prefix, Some(0), 1).unwrap()));
        paths.sort();
        prop_assert_eq!(paths, bucket.keys);
    }

    #[test]
    fn a_failed_request_fails_the_listing(bucket in buckets(), depth in prop::option::of(0..3u32), pick: prop::sample::Index) {
        bucket.listed(ROOT, depth, 8).unwrap();
        let failing_request = Some(pick.index(bucket.requests.swap(0, SeqCst)));
        let bucket = Bucket { failing_request, ..bucket };
        prop_assert_eq!(bucket.listed(ROOT, depth, 8).unwrap_err().kind(), ErrorKind::Denied);
    }
}

#[test]
fn h29_a_flat_prefix_is_split_without_many_wasted_requests() {
    let mut random = fastrand::Rng::with_seed(1);
    let shapes: [&mut dyn FnMut(u32) -> String; 2] =
        [&mut |_| format!("data/{:032x}.parquet", random.u128(..)), &mut |number| {
            format!("data/a-long-prefix-that-every-key-shares-{number:012}.parquet")
        }];
    for shape in shapes {
        let bucket = Bucket::new((0..20_000).map(shape), 50);
        assert_eq!(bucket.listed(ROOT, None, 16).unwrap(), bucket.keys);
        assert_eq!(bucket.most_in_flight.load(SeqCst), 16);
        let (requests, pages) = (bucket.requests.load(SeqCst), bucket.keys.len() / bucket.page_size);
        assert!(requests < 2 * pages, "{requests} requests for {pages} pages");
    }
}

#[test]
fn a_small_table_costs_one_request() {
    let bucket = Bucket::new((0..900).map(|number| format!("data/p={}/{number}", number % 30)), 1000);
    assert_eq!(bucket.listed(ROOT, None, 32).unwrap(), bucket.keys);
    assert_eq!(bucket.requests.load(SeqCst), 1);
}

#[test]
fn h29_folders_are_found_no_faster_than_they_are_listed() {
    let bucket = Bucket::new((0..5000).map(|number| format!("{number}/f")), 10);
    block_on(list_files(&bucket, ROOT, Some(1), 4).take(20).try_collect::<Vec<_>>()).unwrap();
    assert!(bucket.requests.load(SeqCst) < 40);
}

#[test]
fn a_store_that_lists_out_of_order_is_an_error_unless_listed_by_folder() {
    let bucket = Bucket { reverses_pages: true, ..Bucket::new((0..50).map(|number| number.to_string()), 5) };
    assert_eq!(bucket.listed(ROOT, None, 4).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(bucket.listed(ROOT, Some(1), 4).unwrap(), bucket.keys);
    let bucket = Bucket { recants: true, requests: 0.into(), ..bucket };
    assert_eq!(bucket.listed(ROOT, None, 4).unwrap(), bucket.keys);
}
