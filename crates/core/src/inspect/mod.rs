//! The read-only questions: is the table whole, why is a file here, where are the bytes, is it really gone.
//!
//! A [`Lineage`] numbers the snapshots so that those which share a file lie side by side. A set of snapshots
//! is then a few [`Runs`], and [`Reach`] keeps one such set for each manifest, never one for each file.

mod audit;
mod census;
mod erasure;
mod lineage;
mod listing;
mod problem;
mod reach;
mod runs;
mod usage;
mod verify;
mod why;

pub use audit::{Auditor, Stage};
pub use census::Census;
pub use erasure::{Audit, Doubt, Erasure, Remains, Step};
pub use lineage::{Holders, Lineage};
pub use listing::Listing;
pub use problem::{Fault, Problem};
pub use reach::{Listed, Reach};
pub use runs::Runs;
pub use usage::{RefUsage, Usage, UsagePoint};
pub use verify::{Verification, Verifier};
pub use why::{Explanation, Fate, Keeper, Search};

type FastMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
