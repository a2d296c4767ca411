//! Plans in a file, to review now and apply later. docs/saved-plans.md describes the format.
//!
//! ```no_run
//! # use std::path::Path;
//! use calve::saved::{Operation, SavedPlan, Target};
//!
//! # async fn run(open: calve::OpenOptions) -> Result<(), calve::Error> {
//! let plan = calve::open("db.orders", &open).await?.expire(&Default::default()).await?;
//! calve::saved::save_expiry(Path::new("plan.json"), &Target::new("db.orders", &open)?, &plan)?;
//!
//! let saved = SavedPlan::read(Path::new("plan.json"))?;
//! let table = calve::open(&saved.target.table, &open).await?.within(saved.bounds);
//! if let Operation::Expire(options) = &saved.operation {
//!     table.expire(options).await?.apply().await?;
//! }
//! # Ok(())
//! # }
//! ```

mod edited;
mod format;
mod read;
mod target;
#[cfg(test)]
mod tests;
mod write;

use calve_core::{Bounds, OrphanOptions};
use calve_engine::ExpireOptions;
pub use target::{Flag, Target};
pub use write::{save_expiry, save_sweep};

/// What a plan does, with the settings to plan it again.
///
/// None of them can make a live file look dead: those are [flags](Flag), which a file only names.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Operation {
    /// An expiry.
    Expire(ExpireOptions),
    /// A sweep.
    Sweep(OrphanOptions),
}

/// A plan that was read from its file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SavedPlan {
    /// Where its table is.
    pub target: Target,
    /// What it does.
    pub operation: Operation,
    /// What it shows, for [`Table::within`](calve_engine::Table::within).
    pub bounds: Bounds,
}
