//! The set difference `files(expired) − files(retained)`, fed by a caller that does the reading.
//!
//! [`Candidates`] is the expired side and [`Retained`] the other. A [`Sieve`] passes candidate files by the
//! [`LiveSet`] of one hash range. After the commit, a [`Clearance`] turns what is still dead into batches.

mod candidates;
mod clearance;
mod live_set;
mod passes;
mod protected;
mod retained;
mod root;
mod sieve;
mod totals;

pub use candidates::{Candidates, CleanupLevel};
pub use clearance::{Clearance, Permit, Tier};
pub use live_set::LiveSet;
pub(crate) use live_set::Liveness;
pub use passes::Pass;
pub use protected::Protected;
pub use retained::{Need, Retained};
pub use root::SnapshotRoot;
pub use sieve::{DistinctBytes, KeptReason, Sieve, Verdict};
pub use totals::{check_entry_count, expired_shortfall};

type FastMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

#[cfg(test)]
mod tests;
