//! Results in words and in JSON.

pub(crate) mod advice;
pub(crate) mod audit;
pub(crate) mod cleanup;
pub(crate) mod expiry;
pub(crate) mod files;
pub(crate) mod fleet;
pub(crate) mod holders;
pub(crate) mod intents;
pub(crate) mod merge;
pub(crate) mod orphans;
pub(crate) mod prometheus;
pub(crate) mod resume;
pub(crate) mod rows;
pub(crate) mod usage;
pub(crate) mod usage_page;
pub(crate) mod verify;
pub(crate) mod why;
pub(crate) mod words;
