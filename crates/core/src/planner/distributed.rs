//! A plan whose comparison runs on many machines. The planner reads the manifest lists, hands the manifests out
//! as one job, and takes the workers' counts back.

use super::filter::{FilterOptions, FilterTotals};
use super::{PlanError, Planner, misuse};
use crate::completeness::ManifestCounts;
use crate::{ErrorKind, FileBatch, FileTotals, ManifestFile, PortError};

/// The most files that the driver protects by itself, at 8 bytes each.
const MAX_PROTECTED: u64 = 20_000_000;

/// The comparison that workers make, each with a [`ReferenceFilter`](super::filter::ReferenceFilter) for its shard.
#[derive(Debug)]
pub struct ComparisonJob {
    /// For each worker's filter.
    pub filter: FilterOptions,
    /// The retained manifests, each with whether its files have to be in the listing.
    pub retained_manifests: Vec<(ManifestFile, bool)>,
    /// The retained files that no manifest lists, in the same way.
    pub retained_metadata: Vec<(String, bool)>,
    /// The keys that were listed but cannot be named exactly.
    pub unnamed_keys: Vec<String>,
    /// The manifests that are candidates, together with their entries.
    pub expired_manifests: Vec<ManifestFile>,
    /// The other candidates of an expiry.
    pub metadata_files: FileBatch,
}

/// What the workers found.
#[derive(Debug)]
pub struct ComparisonResult {
    /// The entries of each retained manifest and then of each expired one, in the job's order.
    pub entries: Vec<Result<ManifestCounts, PortError>>,
    /// The unreferenced files of all shards.
    pub unreferenced: FileTotals,
    /// One for each shard.
    pub totals: Vec<FilterTotals>,
}

/// Makes `planner` stop before its comparison. Returns false, and changes nothing, if that has nothing to read.
pub fn distribute(planner: &mut Planner) -> bool {
    planner.is_distributed = planner.listing.is_some() || !planner.expired.is_empty();
    planner.is_distributed
}

/// The job that a planner has stopped for.
pub fn comparison_job(planner: &Planner) -> Result<ComparisonJob, PlanError> {
    let comparison = &planner.comparison;
    planner.waits_for_workers().then_some(()).ok_or_else(|| misuse("no comparison is due"))?;
    Ok(ComparisonJob {
        filter: planner.filter_options(),
        retained_manifests: comparison
            .retained
            .iter()
            .map(|it| (it.manifest.clone(), it.is_expected))
            .collect(),
        retained_metadata: comparison.retained_metadata.clone(),
        unnamed_keys: planner.listing.iter().flat_map(|listing| listing.unnamed_keys.clone()).collect(),
        expired_manifests: comparison.expired.iter().map(|(manifest, _)| manifest.clone()).collect(),
        metadata_files: comparison.metadata_files.clone(),
    })
}

/// Takes the result of that job, and lets the planner go on.
pub fn finish_comparison(planner: &mut Planner, result: ComparisonResult) -> Result<(), PlanError> {
    planner.checked(|planner| {
        let retained = planner.comparison.retained.len();
        if !planner.waits_for_workers() || result.entries.len() != retained + planner.comparison.expired.len()
        {
            return Err(misuse("this is not the result of the comparison that is due"));
        }
        for (index, entries) in result.entries.into_iter().enumerate() {
            match index.checked_sub(retained) {
                None => planner.count_retained_manifest(index, entries)?,
                Some(index) => planner.count_expired_manifest(index, entries)?,
            }
        }
        planner.steps.pop_front();
        planner.output.summary.unreferenced = result.unreferenced;
        planner.end_comparison(result.totals);
        Ok(())
    })
}

/// A recheck sends the entries of all new manifests to the workers, so they must fit the driver.
pub(super) fn check_fits(new_entries: u64, protected: usize) -> Result<(), PortError> {
    if new_entries + protected as u64 <= MAX_PROTECTED {
        return Ok(());
    }
    let message =
        format!("manifests with {new_entries} entries came since the plan, too many for the driver");
    Err(PortError::new(ErrorKind::Other, "cluster", message).with_hint("Run it again."))
}
