//! Which snapshots expire. The rules are those of Java's `RemoveSnapshots`, plus recent heads and
//! the writer pin.

mod heads;
mod policy;
mod select;
mod unused;
mod writers;

pub(crate) use heads::heads_replaced_after;
pub use policy::{Cutoff, Retention, RetentionPolicy};
pub use select::{KeepRule, Selection};
pub use unused::unused_metadata;
pub(crate) use writers::Markers;
pub use writers::Writer;

#[cfg(test)]
mod tests;
