//! The decisions in maintaining many tables: which are due, which overlap, and what each may use.

mod budget;
mod overlap;
mod policy;

pub use budget::Budget;
pub use overlap::{Footprint, Overlaps, check_snapshot_ids};
pub use policy::{Policy, Rules, TablePattern, Trigger, Triggers, manifest_count};

#[cfg(test)]
mod tests;
