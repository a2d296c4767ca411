//! The keys that can be named exactly.

use calve_core::{ErrorKind, PortError};
use object_store::path::Path;

/// Whether every request of calve's own would name this very key. A URL loses `.` and `..`, XML cannot carry
/// control characters, U+FFFE and U+FFFF, and a trailing slash makes a folder.
pub(crate) fn is_bucket_key(raw: &str) -> bool {
    !raw.is_empty()
        && !raw.ends_with('/')
        && !raw.contains(|char: char| char.is_ascii_control() || matches!(char, '\u{fffe}' | '\u{ffff}'))
        && raw.split('/').all(|segment| !matches!(segment, "." | ".."))
}

/// The key as `object_store` names it, which it cannot with an empty segment.
pub(crate) fn exact_key(raw: &str) -> Option<Path> {
    Path::parse(raw).ok().filter(|key| key.as_ref() == raw && is_bucket_key(raw))
}

/// The error for a path whose key is not exact.
pub(crate) fn unnameable(path: &str) -> PortError {
    let message =
        "cannot be named exactly: its key has an empty, `.` or `..` segment, or a control character";
    PortError::new(ErrorKind::Refused, path, message)
}
