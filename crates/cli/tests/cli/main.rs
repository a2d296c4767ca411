//! The `calve` binary, on copies of the fixture tables.

// Helpers outside `#[test]` functions may panic too.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod bad_input;
mod expire;
mod orphans;
mod support;
