//! The read-only questions: is the table whole, why is a file here, where are the bytes, is it really gone.

// A `Lineage` numbers the snapshots so that those which share a file lie side by side. A set of snapshots
// is then a few `Runs`, and `Reach` keeps one such set for each manifest, never one for each file.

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

pub use erasure::{Audit, Doubt, Erasure, Remains, Step};
pub use lineage::Holders;
pub use problem::{Fault, Problem};
pub use usage::{RefUsage, Usage, UsagePoint};
pub use verify::Verification;
pub use why::{Explanation, Fate, Keeper};

// For the engine.
pub use self::{
    audit::{Auditor, Stage},
    census::Census,
    lineage::Lineage,
    listing::Listing,
    reach::{Listed, Reach},
    runs::Runs,
    verify::Verifier,
    why::Search,
};

type FastMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
