//! Removing orphans: fix the cutoff, list, then load the table; revalidate before deleting.

mod apply;
mod classes;
mod listed;
mod neighbours;
mod plan;
mod scan;

pub use apply::OrphanReport;
pub(crate) use classes::ByClass;
pub use plan::OrphanPlan;
