//! Whether a block could be missing from the end of an Avro file.
//!
//! A writer only begins a new block when the one before is full. So a file whose last block is not full is whole.

/// The size before compression at which Java ends a block.
const JAVA_BLOCK_BYTES: usize = 64_000;
/// The least of the other Avro libraries' sizes.
const OTHER_BLOCK_BYTES: usize = 16_000;
/// Go's library ends a block after this many records.
const GO_BLOCK_RECORDS: usize = 100;

#[derive(Debug, Clone, Copy)]
pub(crate) struct BlockSizes {
    /// The least that a full block holds, in records and in bytes.
    full: (usize, usize),
    last: Option<(usize, usize)>,
}

impl BlockSizes {
    pub(crate) fn new(is_from_java: bool) -> Self {
        Self {
            full: (usize::MAX, if is_from_java { JAVA_BLOCK_BYTES } else { OTHER_BLOCK_BYTES }),
            last: None,
        }
    }

    pub(crate) fn add(&mut self, records: usize, bytes: usize) {
        // The blocks that another follows show what their writer takes for full.
        self.full = match self.last.replace((records, bytes)) {
            Some(before) if self.full.0 == usize::MAX => before,
            Some(before) => (self.full.0.min(before.0), self.full.1.min(before.1)),
            None => self.full,
        };
    }

    pub(crate) fn has_last_block(&self) -> bool {
        let Some((records @ 1.., bytes)) = self.last else { return false };
        let is_limit = match self.full.0 {
            // pyiceberg gives each entry of a manifest a block of its own.
            usize::MAX => records == 1 || records == GO_BLOCK_RECORDS,
            full => records >= full,
        };
        // Some writers end a block as soon as the next record does not fit.
        !is_limit && bytes + bytes / records < self.full.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn h41_only_a_block_that_is_not_full_can_be_known_to_be_the_last() {
        for (is_from_java, blocks, is_whole) in [
            (false, &[][..], false),
            (false, &[(3, 400)], true),
            (false, &[(1, 130)], false),
            (false, &[(100, 13_000)], false),
            (false, &[(123, 15_990)], false),
            (false, &[(300, 39_000)], false),
            (true, &[(300, 39_000)], true),
            (true, &[(493, 64_090)], false),
            (true, &[(493, 64_090), (1, 130)], true),
            (true, &[(493, 64_090), (490, 64_010)], false),
            (false, &[(1, 130), (1, 120)], false),
            (true, &[(2, 260), (2, 250)], false),
            (false, &[(3, 390), (3, 390), (1, 130)], true),
        ] {
            let mut sizes = BlockSizes::new(is_from_java);
            blocks.iter().for_each(|(records, bytes)| sizes.add(*records, *bytes));
            assert_eq!(sizes.has_last_block(), is_whole, "{blocks:?}");
        }
    }
}
