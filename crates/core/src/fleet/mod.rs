//! The decisions in maintaining many tables: which are due, which overlap, and what each may use.

mod budget;
mod overlap;
mod policy;

pub use budget::Budget;
#[doc(hidden)]
pub use overlap::{Footprint, Overlaps, check_snapshot_ids};
#[doc(hidden)]
pub use policy::manifest_count;
pub use policy::{Policy, Rules, TablePattern, Trigger, Triggers};

#[cfg(test)]
mod tests;
