//! Results in words and in JSON.

pub(crate) mod cleanup;
pub(crate) mod expiry;
pub(crate) mod files;
pub(crate) mod fleet;
pub(crate) mod intents;
pub(crate) mod merge;
pub(crate) mod orphans;
pub(crate) mod prometheus;
pub(crate) mod rows;
pub(crate) mod words;
