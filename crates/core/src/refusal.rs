//! The safety guards, as values.

use crate::{Limit, SnapshotId};

/// A guard that stopped a run.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The table may share its data files with others.
    #[error("the table has gc.enabled=false, so other tables may share its files")]
    GcDisabled,
    /// The table was opened without a way to commit, or by a file that may be out of date.
    #[error("the table is open read-only")]
    ReadOnly,
    /// A cutoff after now would expire snapshots as they are made.
    #[error("the cutoff is in the future")]
    FutureCutoff,
    /// A snapshot named for expiry is the head of a branch, or tagged.
    #[error("snapshot {id} cannot expire, because the ref {name:?} points at it")]
    Referenced {
        /// The snapshot.
        id: SnapshotId,
        /// The ref.
        name: String,
    },
    /// A snapshot named for expiry is one that a streaming writer needs.
    #[error("snapshot {id} cannot expire, because {writer} needs it to restart")]
    Pinned {
        /// The snapshot.
        id: SnapshotId,
        /// The writer.
        writer: String,
    },
    /// The plan is larger than the caller allows.
    #[error("{0}")]
    Limit(Limit),
    /// A retained snapshot reaches fewer files than its summary says, as a truncated file would cause.
    #[error("{path}: snapshot {id} reaches {found} files, but its summary has {total}={expected}")]
    Shortfall {
        /// The snapshot.
        id: SnapshotId,
        /// Its manifest list.
        path: String,
        /// The summary key.
        total: &'static str,
        /// The summary's count.
        expected: u64,
        /// The manifests' count.
        found: u64,
    },
    /// The name now belongs to another table.
    #[error("the table was replaced during the run: its UUID or its location changed")]
    TableReplaced,
    /// By this host's clock, everything looks older than it is.
    #[error("this host's clock is {} minutes ahead of the store's", ahead_ms / 60_000)]
    ClockAhead {
        /// By how much.
        ahead_ms: i64,
    },
}
