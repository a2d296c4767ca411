//! Splitting the work by hash range.

use serde::{Deserialize, Serialize};

/// One of several equal ranges of path fingerprints. All forms of a file's path fall in the same range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pass {
    index: u32,
    count: u32,
}

impl Pass {
    /// The only pass of a plan that fits in memory.
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };

    /// `count` passes that cover every path once.
    pub(crate) fn split(count: u32) -> impl ExactSizeIterator<Item = Self> + Clone {
        let count = count.max(1);
        (0..count).map(move |index| Self { index, count })
    }

    /// As few passes as keep the sets within `budget` bytes, for `live` keys in a set of fingerprints
    /// and `distinct` paths that are told apart exactly.
    pub(crate) fn within(
        budget: u64,
        live: u64,
        distinct: u64,
    ) -> impl ExactSizeIterator<Item = Self> + Clone {
        // Counts come from files, and a wrong one must not cause endless passes.
        const MAX_PASSES: u64 = 256;
        // A sorted fingerprint with its share of the index; a hash table's slot just after it grew.
        let bytes = live.saturating_mul(9).saturating_add(distinct.saturating_mul(21));
        Self::split(bytes.div_ceil(budget.max(1)).min(MAX_PASSES) as u32)
    }

    /// Whether this is the first pass, where work that is done once belongs.
    pub(crate) fn is_first(self) -> bool {
        self.index == 0
    }

    /// By the low bits, since the live set's index takes the high ones.
    pub(crate) fn holds(self, fingerprint: u64) -> bool {
        ((fingerprint & 0xFFFF_FFFF) * u64::from(self.count)) >> 32 == u64::from(self.index)
    }
}
