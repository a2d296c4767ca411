//! The one retry policy of calve, for every request to a catalog or a store. Only calve's own crates use it, and
//! it may change in any release.
//!
//! A request is repeated where it is made, so that one throttled page does not repeat a whole listing. An error
//! that [`Retries`] has given up on is marked, and no caller further up repeats it.
//!
//! The time limit belongs to the outage and not to the request. Requests that fail at once or one after another
//! share it, so a run gives up once, however many tables and batches it has left.

mod attempts;
mod clock;
mod login;
mod marks;
mod outage;
mod stop;
#[cfg(test)]
mod tests;

pub use attempts::{Attempts, LIMIT_PROPERTY, Retries, store_of};
pub use login::LoginHistory;
pub use marks::{is_given_up, is_worth_repeating, unreachable, with_retry_after};
pub use outage::Request;
pub use stop::{Signal, ending_waits_on, signalled};
