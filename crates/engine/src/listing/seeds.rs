//! Splits a location into prefixes that other processes can list.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use calve_core::{FileLister, ListPage, ListedFile, PortError};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::as_prefix;

/// A location in parts. Each of its files is either in `files` or below exactly one of `prefixes`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Seeds {
    /// Still to be listed recursively. Sorted, and each ends with `/`.
    pub prefixes: Vec<String>,
    /// The files met on the way down, sorted.
    pub files: Vec<ListedFile>,
    /// The links and odd keys met on the way down, sorted.
    pub skipped: Vec<String>,
}

/// Finds the prefixes `depth` levels below `root`. At 0, or if the lister has no delimited listing, the
/// root is the only seed.
///
/// The files above the seeds are held in memory. To stream them, use [`list_files`](super::list_files).
pub async fn discover_seeds(
    lister: &dyn FileLister,
    root: &str,
    depth: u32,
    concurrency: usize,
) -> Result<Seeds, PortError> {
    discover_seeds_within(lister, root, depth, concurrency, usize::MAX).await
}

/// Holds about `most` names at most. A folder with more than there is room for stays a seed.
pub(crate) async fn discover_seeds_within(
    lister: &dyn FileLister,
    root: &str,
    depth: u32,
    concurrency: usize,
    most: usize,
) -> Result<Seeds, PortError> {
    let (mut seeds, mut level) = (Seeds::default(), vec![as_prefix(root)]);
    let held = AtomicUsize::new(0);
    for _ in 0..depth {
        if level.is_empty() {
            break;
        }
        let folders = stream::iter(std::mem::take(&mut level));
        let mut answers = folders
            .map(|folder| open(lister, folder, &held, most))
            .buffer_unordered(concurrency.max(1))
            .boxed();
        while let Some((folder, content)) = answers.try_next().await? {
            let Some(pages) = content else {
                seeds.prefixes.push(folder);
                continue;
            };
            for page in pages {
                level.extend(page.prefixes);
                seeds.files.extend(page.files);
                seeds.skipped.extend(page.skipped);
            }
        }
    }
    seeds.prefixes.append(&mut level);
    seeds.prefixes.sort_unstable();
    seeds.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    seeds.skipped.sort_unstable();
    Ok(seeds)
}

/// The folder, with its pages unless it stays a seed.
async fn open(
    lister: &dyn FileLister,
    folder: String,
    held: &AtomicUsize,
    most: usize,
) -> Result<(String, Option<Vec<ListPage>>), PortError> {
    if held.load(Relaxed) > most / 2 || !lister.supports_delimiter(&folder, "/") {
        return Ok((folder, None));
    }
    let (mut listing, mut pages, mut own) = (lister.list_delimited(&folder, "/"), Vec::new(), 0);
    while let Some(page) = listing.try_next().await? {
        let names = page.files.len() + page.prefixes.len();
        own += names;
        if held.fetch_add(names, Relaxed) + names > most {
            held.fetch_sub(own, Relaxed);
            return Ok((folder, None));
        }
        pages.push(page);
    }
    Ok((folder, Some(pages)))
}
