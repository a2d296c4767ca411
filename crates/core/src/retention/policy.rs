//! What the caller asks for, laid over the table's properties.

use std::time::Duration;

use crate::{PortError, SnapshotId, TableMetadata};

/// A point in time, given as such or as an age.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cutoff {
    /// This long before now.
    Age(Duration),
    /// Milliseconds since 1970, UTC.
    Time(i64),
}

impl Cutoff {
    /// In milliseconds since 1970, UTC.
    pub fn at(self, now_ms: i64) -> i64 {
        match self {
            Self::Age(age) => now_ms.saturating_sub(i64::try_from(age.as_millis()).unwrap_or(i64::MAX)),
            Self::Time(time_ms) => time_ms,
        }
    }
}

/// The caller's retention settings. They beat the table's properties, and a ref's own settings beat both.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// Snapshots strictly older may expire. Default: `history.expire.max-snapshot-age-ms`, or 5 days.
    pub older_than: Option<Cutoff>,
    /// Snapshots that each branch keeps at any age. Default: `history.expire.min-snapshots-to-keep`, or 1.
    pub retain_last: Option<u64>,
    /// Snapshots to expire at any age, as well as the old ones. Unknown ids are ignored.
    pub snapshot_ids: Vec<SnapshotId>,
    /// How long a streaming writer's newest marker is kept. Default: 7 days. Zero gives Java's behaviour.
    pub writer_pin: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        let writer_pin = Duration::from_secs(7 * 86_400);
        Self { older_than: None, retain_last: None, snapshot_ids: Vec::new(), writer_pin }
    }
}

/// [`Retention`] with every default filled in, at one fixed time.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RetentionPolicy {
    /// The time that every age is counted from.
    pub now_ms: i64,
    /// The cutoff of branches without their own, and of snapshots on no branch.
    pub cutoff_ms: i64,
    /// The minimum of branches without their own.
    pub retain_last: u64,
    /// The age at which refs without their own expire.
    pub max_ref_age_ms: i64,
    /// A writer's marker after this time pins.
    pub writer_cutoff_ms: i64,
    /// See [`Retention::snapshot_ids`].
    pub snapshot_ids: Vec<SnapshotId>,
}

impl Retention {
    /// Fills in the defaults from the table's `history.expire.*` properties.
    pub fn policy(&self, metadata: &TableMetadata, now_ms: i64) -> Result<RetentionPolicy, PortError> {
        let properties = metadata.properties();
        let max_age_ms = properties.number("history.expire.max-snapshot-age-ms", 5 * 86_400_000, 0)?;
        let minimum = properties.number("history.expire.min-snapshots-to-keep", 1, 0)?.unsigned_abs();
        Ok(RetentionPolicy {
            now_ms,
            cutoff_ms: self.older_than.map_or(now_ms.saturating_sub(max_age_ms), |cutoff| cutoff.at(now_ms)),
            retain_last: self.retain_last.unwrap_or(minimum),
            max_ref_age_ms: properties.number("history.expire.max-ref-age-ms", i64::MAX, 0)?,
            writer_cutoff_ms: if self.writer_pin.is_zero() {
                i64::MAX
            } else {
                Cutoff::Age(self.writer_pin).at(now_ms)
            },
            snapshot_ids: self.snapshot_ids.clone(),
        })
    }
}
