//! Expiring snapshots: plan, write an intent, commit, clean up.

mod apply;
mod commit;
mod options;
mod plan;

pub use apply::ExpiryReport;
pub use options::{ExpireOptions, Strategy};
pub use plan::ExpiryPlan;
