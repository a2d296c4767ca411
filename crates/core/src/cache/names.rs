//! The one question that a summary answers: can this manifest name any of these files?

use super::ManifestSummary;
use crate::{ManifestFile, PathRules};

/// The hashes of the names of some files, while they are collected.
#[derive(Debug, Default)]
pub(crate) struct Names(Vec<u64>);

impl Names {
    /// A path map can give a single file another name, so the names at both ends of each rule always count.
    pub(crate) fn new(rules: &PathRules) -> Self {
        Self(rules.map.rules().flat_map(|(from, to)| [from, to]).map(PathRules::shard_key).collect())
    }

    pub(crate) fn add(&mut self, path: &str) {
        self.0.push(PathRules::shard_key(path));
    }

    pub(crate) fn add_all(&mut self, summary: &ManifestSummary) {
        self.0.extend(summary.names());
    }

    pub(crate) fn finish(mut self) -> NameSet {
        self.0.sort_unstable();
        self.0.dedup();
        // At 32 bits for each name, the bits turn away all but 3% of the others, and stay in the processor's cache.
        let shift = u64::BITS - (self.0.len() * 32).max(64).next_power_of_two().ilog2();
        let mut bits = vec![0_u64; 1 << (u64::BITS - shift - 6)];
        for bit in self.0.iter().map(|name| name >> shift) {
            bits[(bit / 64) as usize] |= 1 << (bit % 64);
        }
        NameSet { sorted: self.0, bits, shift }
    }
}

/// File names to look for in summaries.
#[derive(Debug)]
pub struct NameSet {
    sorted: Vec<u64>,
    /// One bit for each value of a hash's high bits.
    bits: Vec<u64>,
    shift: u32,
}

impl NameSet {
    /// Whether the manifest need not be read: it names none of the files, and its row's count holds.
    pub fn rules_out(&self, row: &ManifestFile, summary: &ManifestSummary) -> bool {
        summary.fits(row) && !self.may_be_in(summary)
    }

    /// False only if the manifest names none of the files, in any form of their paths.
    pub(super) fn may_be_in(&self, summary: &ManifestSummary) -> bool {
        summary.names().any(|name| {
            let bit = name >> self.shift;
            self.bits[(bit / 64) as usize] >> (bit % 64) & 1 == 1 && self.sorted.binary_search(&name).is_ok()
        })
    }
}
