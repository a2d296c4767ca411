//! Whether a commit that was not confirmed has landed after all.

use crate::{Snapshot, TableMetadata};

/// What a later version of the table says about a snapshot that was sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It landed.
    Landed,
    /// It had not landed by that version.
    Absent,
    /// It is not there, but it may have landed and expired since. Its manifests may then be live in a
    /// descendant, or be garbage that a collector is about to delete.
    Unsure,
}

impl Fate {
    /// `sent` was committed on `base`, and `current` was loaded afterwards.
    pub fn of(sent: &Snapshot, base: &TableMetadata, current: &TableMetadata) -> Self {
        let mut snapshots = current.snapshots().iter();
        if current.contains(sent.id()) || snapshots.clone().any(|other| other.parent_id() == Some(sent.id()))
        {
            return Self::Landed;
        }
        // To come and go takes two versions.
        let previous = current.metadata_log().last().map(|entry| entry.metadata_file.as_str());
        let is_too_soon = current.file() == base.file() || previous == Some(base.file());
        // A sequence number is given out once.
        let number = sent.sequence_number();
        let last = current.last_sequence_number();
        let is_not_ours = last.is_some_and(|last| last < number)
            || snapshots.any(|other| other.sequence_number() == number);
        if is_too_soon || (number > 0 && is_not_ours) { Self::Absent } else { Self::Unsure }
    }
}
