//! Streaming writers record their checkpoints in snapshot summaries, and find the last checkpoint by walking
//! back from the head of the branch.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use crate::metadata::summary_keys::SummaryKeys;
use crate::{Snapshot, SnapshotId, TableMetadata};

const FLINK_CHECKPOINT: &str = "flink.max-committed-checkpoint-id";
const KAFKA_OFFSETS: &str = "kafka.connect.offsets.";

/// A streaming writer, which needs its last checkpoint snapshot to restart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Writer {
    /// One sink of a Flink job.
    Flink {
        /// `flink.job-id`.
        job_id: String,
        /// `flink.operator-id`, which old versions do not write.
        operator_id: Option<String>,
    },
    /// A Kafka Connect sink, by its control topic and consumer group.
    KafkaConnect(String),
    /// Any writer that records its checkpoints under this summary key, which the user has named.
    SummaryKey(String),
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flink { job_id, .. } => write!(f, "Flink job {job_id}"),
            Self::KafkaConnect(name) => write!(f, "Kafka Connect sink {name}"),
            Self::SummaryKey(key) => write!(f, "the writer of {key}"),
        }
    }
}

/// A streaming writer's last checkpoint snapshot on a branch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct WriterPin {
    /// The writer.
    pub(crate) writer: Writer,
    /// The snapshot that records the writer's last checkpoint.
    pub(crate) marker: SnapshotId,
    /// The number of snapshots from the head to the checkpoint snapshot, both included.
    pub(crate) depth: usize,
}

/// The checkpoint snapshots that are newer than a cutoff, with their writers.
pub(crate) struct Markers(HashMap<SnapshotId, Vec<Writer>>, usize);

impl Markers {
    pub(crate) fn new(metadata: &TableMetadata, cutoff_ms: i64, checkpoint_keys: &[String]) -> Self {
        let named = SummaryKeys::of_checkpoints(metadata, checkpoint_keys);
        let writers = |it| {
            [writers(it), Vec::from_iter(named.entries(it).into_keys().map(Writer::SummaryKey))].concat()
        };
        let young = metadata.snapshots().iter().filter(|snapshot| snapshot.timestamp_ms() > cutoff_ms);
        let markers: HashMap<_, _> =
            young.map(|it| (it.id(), writers(it))).filter(|it| !it.1.is_empty()).collect();
        let writers = BTreeSet::from_iter(markers.values().flatten()).len();
        Self(markers, writers)
    }

    /// Each writer's last checkpoint snapshot among `head` and its ancestors, newest first.
    pub(crate) fn pins(&self, metadata: &TableMetadata, head: SnapshotId) -> Vec<WriterPin> {
        let (Self(markers, writers), mut seen, mut pins) = (self, BTreeSet::new(), Vec::new());
        for (index, snapshot) in metadata.ancestors(head).enumerate() {
            if seen.len() == *writers {
                break;
            }
            for writer in markers.get(&snapshot.id()).into_iter().flatten().filter(|it| seen.insert(*it)) {
                pins.push(WriterPin { writer: writer.clone(), marker: snapshot.id(), depth: index + 1 });
            }
        }
        pins
    }
}

fn writers(snapshot: &Snapshot) -> Vec<Writer> {
    if !snapshot.json().contains(FLINK_CHECKPOINT) && !snapshot.json().contains(KAFKA_OFFSETS) {
        return Vec::new();
    }
    let summary = snapshot.summary();
    let flink =
        summary.get("flink.job-id").filter(|_| summary.contains_key(FLINK_CHECKPOINT)).map(|job_id| {
            Writer::Flink { job_id: job_id.clone(), operator_id: summary.get("flink.operator-id").cloned() }
        });
    let kafka =
        summary.keys().filter_map(|key| Some(Writer::KafkaConnect(key.strip_prefix(KAFKA_OFFSETS)?.into())));
    flink.into_iter().chain(kafka).collect()
}
