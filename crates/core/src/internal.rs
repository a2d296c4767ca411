//! What only calve's own crates use. It may change in any release.

pub use crate::cache::names::NameSet;
pub use crate::cache::pack;
pub use crate::completeness::recount::{Needs, Recount};
pub use crate::completeness::{ManifestCounts, check_entry_count, check_list, expected_entries};
use crate::inspect::Usage;
pub use crate::inspect::audit::{Auditor, Stage};
pub use crate::inspect::files_by_snapshots::FilesBySnapshots;
pub use crate::inspect::forecast::{Forecast, sweep_cutoff_ms};
pub use crate::inspect::inherited::Inherited;
pub use crate::inspect::later_commits::LaterCommits;
pub use crate::inspect::listing::Listing;
pub use crate::inspect::manifest_index::{IndexedManifest, ManifestIndex};
pub use crate::inspect::small_files::SmallFileCount;
pub use crate::inspect::snapshot_order::SnapshotOrder;
pub use crate::inspect::snapshot_set::SnapshotSet;
pub use crate::inspect::verify::Verifier;
pub use crate::inspect::why::Search;
pub use crate::intent::{KeptRecord, PendingCleanups, RemovedEntries, UnattachedRecord};
pub use crate::limits::{
    check_clock, check_data_folder, check_metadata_folder, check_not_older, check_same_table,
};
pub use crate::merge::fate::Fate;
pub use crate::merge::layout::is_due_to_encryption;
pub use crate::merge::plan::{MergedBin, Replacement, plan_bins, rewrite_bins};
pub use crate::merge::snapshot::NewSnapshot;
pub use crate::merge::true_counts::TrueCounts;
pub use crate::metadata::summary_keys::checkpoint_keys_in_use;
pub use crate::orphans::old_versions::OldVersions;
pub use crate::orphans::unlogged::UnloggedVersions;
pub use crate::orphans::{ListingScope, OrphanFilter, OtherTables};
pub use crate::ownership::commit_lines::{VersionSearch, is_second_line, is_unclaimed_commit};
pub use crate::ownership::foreign_places::{ForeignIndex, unusual_partitions};
pub use crate::ownership::formats::OtherFormat;
pub use crate::ownership::locations::{Overlaps, TableLocations, is_rewritten_copy};
pub use crate::ownership::moves::{EarlierJournal, earlier_journals, journal_folders};
pub use crate::paths::{OwnedLocations, metadata_files};
pub use crate::planner::distributed::{
    ComparisonJob, ComparisonResult, comparison_job, distribute, finish_comparison,
};
pub use crate::planner::filter::{FilterOptions, FilterTotals, ReferenceFilter, Verdict};
pub use crate::planner::passes::Pass;
pub use crate::planner::permit::{OwnedDeletePermit, renew_ownership};
pub use crate::planner::steps::OrphanListing;
use crate::planner::{PlanError, Planner, PlannerOptions};
pub use crate::retention::unused_metadata;
use crate::{DeleteBatch, FileKind, PathRules, Refusal, RetentionPolicy, TableMetadata};

/// The parts of a compaction.
pub mod compact {
    pub use crate::compact::encrypted::{encrypted_head, skip_encrypted};
    pub use crate::compact::files::{
        ColumnMetrics, ContentFile, Entries, FileFormat, FileId, LiveFiles, NewDataFile, Scope,
    };
    pub use crate::compact::filter::{PartitionFilter, partition_filter};
    pub use crate::compact::groups::{Choice, Group, Input, choose};
    pub use crate::compact::ports::{ManifestEditor, OpenRewriter, RewriteJob, RowRewriter};
    pub use crate::compact::replace::{ManifestEdit, Replace, Rewritten, Start, Validator};

    /// The specification's single-value serialisation.
    pub fn single_value(
        ty: crate::merge::PartitionType,
        value: &crate::merge::PartitionValue,
    ) -> Option<Vec<u8>> {
        ty.encode(value)
    }
}

/// The parts of an undo.
pub mod undo {
    pub use crate::undo::history::History;
    pub use crate::undo::hold::Pending;
    pub use crate::undo::restore::{Findings, Restore};
}

/// The parts of a repair.
pub mod repair {
    pub use crate::repair::branch::{BranchRepair, Stop};
    pub use crate::repair::entries::{Damage, uncorrectable};
    pub use crate::repair::ports::{Entry, EntryPicker, Verdict};
    pub use crate::repair::salvage::{Need, Remains, commit_id};
}

/// The parts of an account and of a purge.
pub mod warehouse {
    pub use crate::warehouse::claims::{AllClaims, Claim, ClaimRule, ClaimRules, Claims};
    pub use crate::warehouse::dropped::{LiveTable, LiveTables, Newest};
    pub use crate::warehouse::ledger::{Ledger, ReadTable};
    pub use crate::warehouse::markers::{Folder, Markers};
    pub use crate::warehouse::purge::Purge;
}

/// The fingerprint that all forms of a recorded path share.
pub fn path_identity(rules: &PathRules, recorded: &str) -> u64 {
    rules.identity(recorded)
}

/// Plans the removal of the files of a listing. The caller has checked the listing for other tables.
pub fn plan_orphans(
    metadata: &TableMetadata,
    listing: OrphanListing,
    options: PlannerOptions,
) -> Result<Planner, PlanError> {
    Planner::for_orphans(metadata, listing, options)
}

/// A batch that no planner has checked, for the tests of a deleter.
pub fn unchecked_batch(paths: Vec<String>) -> DeleteBatch {
    let mut batch = DeleteBatch::default();
    paths.iter().for_each(|path| batch.recorded.push(path, FileKind::Data, 0));
    batch.resolved = paths;
    batch
}

/// The usage before any data file is counted. Feed it each pass with [`add_usage`].
pub fn new_usage(
    order: &SnapshotOrder,
    index: &ManifestIndex,
    policy: &RetentionPolicy,
) -> Result<Usage, Refusal> {
    Usage::new(order, index, policy)
}

/// Counts the files of one pass.
pub fn add_usage(usage: &mut Usage, files: &FilesBySnapshots<'_>) {
    usage.add(files);
}

/// The key that decides which machine of a cluster judges a resolved path.
pub fn shard_key(resolved: &str) -> u64 {
    PathRules::shard_key(resolved)
}

/// The further shard keys under which a recorded path protects.
pub fn other_shard_keys(rules: &PathRules, recorded: &str) -> Vec<u64> {
    rules.other_shard_keys(recorded)
}
