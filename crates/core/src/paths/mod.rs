//! Paths: protect by a loose key, delete by the exact one. Keys are opaque and never percent-decoded.

mod identity;
mod location;
mod map;
pub mod metadata_files;
mod owned;

pub use identity::PathRules;
pub(crate) use identity::{PathKey, Store};
pub use location::Location;
pub use map::PathMap;
pub use owned::OwnedLocations;

/// Keeps the least of several paths as their example, so that it does not depend on the order in which they arrive.
pub(crate) fn keep_least(example: &mut Option<String>, path: &str) {
    if example.as_deref().is_none_or(|known| path < known) {
        *example = Some(path.to_owned());
    }
}

#[cfg(test)]
mod tests;
