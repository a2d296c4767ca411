//! Whether a block could be missing from the end of an Avro file.
//!
//! A writer only begins a new block when the one before is full. So a file whose last block is not full is whole.

/// The size before compression from which Java ends a block.
const JAVA_BLOCK_BYTES: usize = 64_000;
/// The same for the Avro libraries that other writers use.
const OTHER_BLOCK_BYTES: [usize; 4] = [16_000, 16 << 10, JAVA_BLOCK_BYTES, 64 << 10];
/// pyiceberg gives each entry of a manifest a block of its own, and Go's library takes a hundred.
const OTHER_BLOCK_RECORDS: [usize; 2] = [1, 100];

#[derive(Debug, Clone, Copy)]
pub(crate) struct Block {
    pub(crate) records: usize,
    /// Before compression.
    pub(crate) bytes: usize,
    pub(crate) bytes_before_last_record: usize,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct BlockSizes {
    is_from_java: bool,
    /// The least records and bytes with which the earlier blocks could have been full.
    full: Option<(usize, usize)>,
    last: Option<Block>,
}

impl BlockSizes {
    pub(crate) fn new(is_from_java: bool) -> Self {
        Self { is_from_java, full: None, last: None }
    }

    pub(crate) fn add(&mut self, block: Block) {
        if let Some(Block { records, bytes_before_last_record: bytes, .. }) = self.last.replace(block) {
            self.full =
                Some(self.full.map_or((records, bytes), |full| (full.0.min(records), full.1.min(bytes))));
        }
    }

    pub(crate) fn has_last_block(&self) -> bool {
        let Some(last) = self.last.filter(|last| last.records > 0) else { return false };
        // Some writers end a block as soon as the next record does not fit.
        let with_next = last.bytes + 2 * (last.bytes / last.records);
        let is_full = match self.full {
            Some((records, bytes)) => last.records >= records || with_next >= bytes,
            None if self.is_from_java => last.bytes >= JAVA_BLOCK_BYTES,
            // A block that went on past a size was written without that limit, as pyiceberg writes its lists.
            None => {
                OTHER_BLOCK_RECORDS.contains(&last.records)
                    || OTHER_BLOCK_BYTES
                        .iter()
                        .any(|size| (last.bytes_before_last_record..=with_next).contains(size))
            }
        };
        !is_full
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
            (false, &[(300, 39_000)], true),
            (false, &[(493, 64_090)], false),
            (true, &[(1, 130)], true),
            (true, &[(493, 64_120), (300, 64_012)], false),
            (true, &[(300, 39_000)], true),
            (true, &[(493, 64_090)], false),
            (true, &[(493, 64_090), (1, 130)], true),
            (true, &[(493, 64_090), (490, 64_010)], false),
            (false, &[(1, 130), (1, 120)], false),
            (true, &[(2, 260), (2, 250)], false),
            (false, &[(3, 390), (3, 390), (1, 130)], true),
        ] {
            let mut sizes = BlockSizes::new(is_from_java);
            blocks.iter().for_each(|&(records, bytes)| {
                sizes.add(Block { records, bytes, bytes_before_last_record: bytes - bytes / records })
            });
            assert_eq!(sizes.has_last_block(), is_whole, "{blocks:?}");
        }
    }
}
