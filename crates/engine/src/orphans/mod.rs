//! Removing orphans: fix the cutoff, list, then load the table; revalidate before deleting.

mod apply;
mod judge;
mod listed;
mod neighbours;
mod plan;

pub use apply::OrphanReport;
pub use plan::OrphanPlan;
