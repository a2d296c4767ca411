//! Reading the retained side. A miss here would destroy data, so every failure ends the scan.

use std::collections::HashSet;

use calve_core::planner::{LiveSet, Need, Pass, Retained};
use calve_core::{
    FileBatch, ManifestFile, Manifests, PortError, Snapshot, SnapshotId, SnapshotRoot, TableMetadata,
};
use futures::StreamExt;

use super::expected_entries;
use crate::{Error, Table};

/// Retains a loaded state: its snapshots but the `expiring` ones, and those that intents hold.
pub(crate) fn add_state(
    retained: &mut Retained,
    current: &TableMetadata,
    expiring: &HashSet<SnapshotId>,
    held: &[SnapshotRoot],
) {
    retained.add_table(current, expiring);
    held.iter().for_each(|root| retained.add_snapshot(root, Need::IfPresent));
}

/// Reads the unread lists of the snapshots that `include` accepts, until `is_enough` says so.
pub(crate) async fn read_retained_lists(
    table: &Table,
    retained: &mut Retained,
    include: impl Fn(&Snapshot) -> bool,
    mut is_enough: impl FnMut(&Manifests) -> bool,
) -> Result<(), Error> {
    let unread = retained.unread_lists().filter(|(root, _)| include(&root.snapshot));
    let (roots, needs): (Vec<_>, Vec<_>) = unread.map(|(root, need)| (root.clone(), need)).unzip();
    if roots.is_empty() {
        return Ok(());
    }
    let mut lists = table.read_lists(roots.iter().collect());
    while let Some((at, answer)) = lists.next().await {
        let manifests = tolerate_retained(answer, needs[at])?;
        retained.add_list(roots[at].snapshot.id(), manifests.as_ref())?;
        if manifests.is_some_and(|manifests| is_enough(&manifests)) {
            break;
        }
    }
    Ok(())
}

pub(crate) fn unread_manifests(retained: &Retained) -> Vec<(ManifestFile, Need)> {
    retained.unread_manifests().map(|(manifest, need)| (manifest.clone(), need)).collect()
}

/// The passes that fit the entries of `manifests`, and `distinct` paths besides, into the memory limit.
pub(crate) fn passes(table: &Table, manifests: &[(ManifestFile, Need)], distinct: u64) -> Vec<Pass> {
    // A mapped path is live under two keys.
    let keys_per_path = if table.rules.map.rules().next().is_some() { 2 } else { 1 };
    let entries: u64 = manifests.iter().map(|(manifest, _)| expected_entries(manifest)).sum();
    // The other half is for reads in flight, spools and metadata.
    Pass::within(table.memory_limit / 2, entries.saturating_mul(keys_per_path), distinct).collect()
}

/// Reads `manifests` into the live set of one pass, and shows each to `visit`.
pub(crate) async fn read_retained_manifests(
    table: &Table,
    retained: &mut Retained,
    manifests: &[(ManifestFile, Need)],
    pass: Pass,
    mut visit: impl FnMut(&ManifestFile, &FileBatch),
) -> Result<LiveSet, Error> {
    let mut live = retained.protected.live_set(pass);
    let mut answers = table.read_manifests(manifests.iter().map(|(manifest, _)| manifest).collect());
    while let Some((at, answer)) = answers.next().await {
        let (manifest, need) = &manifests[at];
        let files = tolerate_retained(answer, *need)?;
        if let Some(files) = &files {
            files.iter().for_each(|file| live.insert_file(file));
            visit(manifest, files);
        }
        retained.mark_read(&manifest.path, files.map(|files| files.len()));
    }
    retained.check_totals()?;
    Ok(live)
}

pub(crate) fn tolerate_retained<T>(answer: Result<T, PortError>, need: Need) -> Result<Option<T>, Error> {
    match answer {
        Ok(value) => Ok(Some(value)),
        Err(error) if !error.is_not_found() => Err(error.into()),
        Err(_) if need == Need::IfPresent => Ok(None),
        Err(error) => Err(Error::MissingRetained(error)),
    }
}
