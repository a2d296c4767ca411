//! The snapshots and refs that hold a file.

use calve::inspect::Holders;
use serde_json::Value;

use super::{intents, words};

/// The first few of `count` names, and how many more there are.
pub(crate) fn some_of(names: impl Iterator<Item = String>, count: usize) -> String {
    const MOST: usize = 3;
    let shown = Vec::from_iter(names.take(MOST)).join(", ");
    if count > MOST { format!("{shown} and {} more", count - MOST) } else { shown }
}

/// `2 snapshots (7, 9)`.
pub(crate) fn snapshots(holders: &Holders) -> String {
    let ids = some_of(holders.ids().map(|id| id.to_string()), holders.len());
    format!("{} ({ids})", words::count(holders.len(), "snapshot"))
}

/// `branch main, tag v1`, if a ref points at any of them.
pub(crate) fn refs(holders: &Holders) -> Option<String> {
    let names = holders.refs().map(|(name, head)| format!("{} {name}", intents::ref_kind(head.kind)));
    Some(some_of(names, holders.refs().count())).filter(|names| !names.is_empty())
}

/// Both.
pub(crate) fn described(holders: &Holders) -> String {
    refs(holders).into_iter().fold(snapshots(holders), |snapshots, refs| format!("{snapshots}; {refs}"))
}

pub(crate) fn json_refs(holders: &Holders) -> Value {
    holders.refs().map(|(name, _)| name).collect()
}
