//! What is wrong with some bytes, before the file's name is known.

use std::fmt::Display;

use calve_core::{ErrorKind, PortError};

pub(crate) type Result<T> = std::result::Result<T, Damage>;

/// Boxed, so that the results of the decoder's inner loops stay in registers.
#[derive(Debug)]
pub(crate) struct Damage(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    hint: &'static str,
}

impl Damage {
    #[cold]
    pub(crate) fn new(message: impl Display) -> Self {
        let hint = "Check that this is the file that its writer wrote, and restore it if it is not.";
        Self(Box::new(Details { kind: ErrorKind::Invalid, message: message.to_string(), hint }))
    }

    #[cold]
    pub(crate) fn over_limit(what: &str, limit: usize) -> Self {
        let hint =
            "Restore the file if it is damaged, or else rewrite the table's manifests to a smaller size.";
        Self(Box::new(Details {
            kind: ErrorKind::Invalid,
            message: format!("{what} is above the limit of {limit}"),
            hint,
        }))
    }

    /// The file may be sound, but rewriting it could change what it says.
    #[cold]
    pub(crate) fn unmergeable(problem: impl Display) -> Self {
        let hint = "Rewrite the table's manifests with the engine that wrote them.";
        Self(Box::new(Details {
            kind: ErrorKind::Refused,
            message: format!("cannot be merged: {problem}"),
            hint,
        }))
    }

    #[cold]
    pub(crate) fn cut_short() -> Self {
        Self::new("the Avro data ends too early")
    }

    pub(crate) fn in_file(self, path: &str) -> PortError {
        PortError::new(self.0.kind, path, &self.0.message).with_hint(self.0.hint)
    }
}

impl Display for Damage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.message)
    }
}
