//! The workflows, on the fake table and on mocks.

// Helpers outside `#[test]` functions may panic too.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod bounds;
mod cache;
mod cluster;
mod compaction;
mod counts;
mod embedding;
mod expiry;
mod foreign;
mod inspect;
mod intents;
mod maintain;
mod mocks;
mod orphans;
mod ownership;
mod properties;
mod protocol;
mod remembered;
mod repair;
mod simulation;
mod support;
mod undo;
mod warehouse;
