//! What a [`ManifestWriter`](crate::ManifestWriter) is asked to do.

use std::sync::Arc;

use super::{ManifestLayout, ManifestRow};
use crate::{ManifestContent, SnapshotId};

/// Manifests of one partition spec and one content type, to be written anew.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct MergeJob {
    /// How the table writes manifests of this spec.
    pub layout: Arc<ManifestLayout>,
    /// Data or deletes.
    pub content: ManifestContent,
    /// The snapshot that is being made.
    pub snapshot_id: SnapshotId,
    /// The manifests, in the order in which their entries are copied.
    pub inputs: Vec<ManifestRow>,
    /// Unused paths to write to, first to last. Only a job that clusters has more than one.
    pub outputs: Vec<String>,
    /// Whether to sort the entries by partition, and [cut](crate::merge::cut_by_partition) them to the outputs.
    pub cluster: bool,
}

impl MergeJob {
    /// A job without inputs or outputs yet, which keeps the order of entries.
    pub fn new(layout: Arc<ManifestLayout>, content: ManifestContent, snapshot_id: SnapshotId) -> Self {
        Self { layout, content, snapshot_id, inputs: Vec::new(), outputs: Vec::new(), cluster: false }
    }
}
