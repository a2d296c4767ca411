//! Splits a location into prefixes that other processes can list.

use calve_core::{FileLister, ListedFile, PortError};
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
    let mut seeds = Seeds { prefixes: vec![as_prefix(root)], ..Seeds::default() };
    for _ in 0..depth {
        let (folders, leaves): (Vec<_>, _) =
            seeds.prefixes.into_iter().partition(|prefix| lister.supports_delimiter(prefix, "/"));
        seeds.prefixes = leaves;
        if folders.is_empty() {
            break;
        }
        let listings: Vec<_> = folders.iter().map(|folder| lister.list_delimited(folder, "/")).collect();
        let mut pages = stream::iter(listings).flatten_unordered(concurrency.max(1)).boxed();
        while let Some(page) = pages.try_next().await? {
            seeds.prefixes.extend(page.prefixes);
            seeds.files.extend(page.files);
            seeds.skipped.extend(page.skipped);
        }
    }
    seeds.prefixes.sort_unstable();
    seeds.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    seeds.skipped.sort_unstable();
    Ok(seeds)
}
