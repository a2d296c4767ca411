//! The decisions of merging manifests.
//!
//! [`pack`] is Java's bin packing. A
//! [`ManifestWriter`](crate::ManifestWriter) passes each entry of a [`MergeJob`] through [`Inheritance`],
//! and describes what it wrote with a [`RowBuilder`].

mod cluster;
mod entry;
pub(crate) mod fate;
mod job;
pub(crate) mod layout;
mod list;
mod packing;
mod partition;
pub(crate) mod plan;
mod row;
pub(crate) mod snapshot;
pub(crate) mod true_counts;

#[cfg(test)]
use self::{
    plan::{MergedBin, Replacement},
    snapshot::NewSnapshot,
};
pub use cluster::cut_by_partition;
pub use entry::{EntryHeader, EntryStatus, Inheritance};
pub use job::MergeJob;
pub use layout::{Compression, ManifestLayout, PartitionField};
pub use list::NewList;
pub use packing::{Bin, BinAction, MergeSettings, pack};
pub use partition::{FieldSummary, PartitionType, PartitionValue};
pub use plan::{MergeOptions, SpecCounts};
pub use row::{EntryCounts, ManifestRow, RowBuilder};

#[cfg(test)]
mod tests;

fn refused(subject: &str, message: impl std::fmt::Display) -> crate::PortError {
    crate::PortError::new(crate::ErrorKind::Refused, subject, message)
}
