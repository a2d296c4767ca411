//! Keeps secrets out of messages: by their form in any text, and by their value in a server's answer.

mod forms;
mod sent;

pub use forms::{holds_secret, may_hold_secret, redact, redact_paths};
pub use sent::RequestSecrets;

/// What a message shows in place of a secret.
pub const MASK: &str = "***";
