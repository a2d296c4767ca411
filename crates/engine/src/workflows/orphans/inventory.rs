//! Taking in an inventory instead of a listing.

use std::collections::{HashMap, HashSet};

use calve_core::internal::ListingScope;
use calve_core::internal::metadata_files::file_name;
use calve_core::{FileLister, ListedFile, PortError, SnapshotId, TableMetadata};

use crate::Error;
use crate::executor::{Listing, LocalListing};
use crate::files::Files;

/// The rows under the root, and the snapshots of `metadata` that were committed before the inventory began.
pub(super) fn read(
    files: &Files,
    scope: &ListingScope,
    metadata: &TableMetadata,
    complete_until_ms: Option<i64>,
    rows: impl Iterator<Item = Result<ListedFile, PortError>>,
) -> Result<(Listing, HashSet<SnapshotId>), Error> {
    let (runtime, prefix) = (&files.runtime, scope.prefix());
    let mut listing = LocalListing::new(scope, runtime.memory_limit);
    let lists: HashMap<_, _> = metadata
        .snapshots()
        .iter()
        .filter_map(|it| Some((file_name(it.manifest_list()?), it.id())))
        .collect();
    // An inventory may not say when it began. It follows the snapshots whose lists it has, or a later file.
    let (mut before, mut latest_ms) = (HashSet::new(), i64::MIN);
    for (index, row) in rows.enumerate() {
        if (index % 1024 == 0 || row.is_err()) && runtime.cancel.is_cancelled() {
            return Err(Error::Interrupted);
        }
        let mut file = row?;
        if scope.relative(&file.path).is_none() {
            file.path = runtime.resolve(&file.path);
        }
        latest_ms = latest_ms.max(file.modified_ms.unwrap_or(i64::MIN));
        let Some(relative) = scope.relative(&file.path).filter(|_| scope.could_list(&file.path)) else {
            continue;
        };
        if files
            .lister
            .as_deref()
            .is_some_and(|lister: &dyn FileLister| lister.crosses_link(&prefix, &relative))
        {
            listing.skipped.push(file.path);
            continue;
        }
        if file.path.ends_with(".avro") {
            before.extend(lists.get(file_name(&file.path)));
        }
        listing.add(&file)?;
    }
    before.extend(metadata.snapshots().iter().filter(|it| it.timestamp_ms() < latest_ms).map(|it| it.id()));
    // A scan of a busy table passes `data/` before it finds the manifest lists of files written meanwhile.
    if let Some(until_ms) = complete_until_ms {
        before.retain(|id| metadata.snapshot(*id).is_some_and(|it| it.timestamp_ms() < until_ms));
    }
    Ok((listing.finish(), before))
}
