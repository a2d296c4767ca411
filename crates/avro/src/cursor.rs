//! Avro's binary encoding, read from a slice.

use crate::damage::{Damage, Result};
use crate::limits::MAX_EMPTY_ITEMS;

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

impl<'a> Cursor<'a> {
    pub(crate) fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// An `int` or a `long`.
    #[inline]
    pub(crate) fn long(&mut self) -> Result<i64> {
        let zigzag = match self.0 {
            [byte @ ..0x80, rest @ ..] => {
                self.0 = rest;
                u64::from(*byte)
            }
            _ => self.long_varint()?,
        };
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn long_varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for (index, &byte) in self.0.iter().enumerate() {
            if index == 9 && byte > 1 {
                return Err(Damage::new("an Avro number has more than 64 bits"));
            }
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(Damage::cut_short())
    }

    /// A length, a count or an index.
    #[inline]
    pub(crate) fn size(&mut self) -> Result<usize> {
        usize::try_from(self.long()?).map_err(|_| Damage::new("an Avro length, count or index is negative"))
    }

    #[inline]
    pub(crate) fn fixed(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(Damage::cut_short)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(Damage::cut_short)?;
        self.0 = rest;
        Ok(*array)
    }

    /// A `bytes` or a `string`.
    #[inline]
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.size()?;
        self.fixed(length)
    }

    /// The branch that a union takes.
    #[inline]
    pub(crate) fn branch<'b, T>(&mut self, branches: &'b [T]) -> Result<&'b T> {
        branches.get(self.size()?).ok_or_else(|| Damage::new("an Avro union has no such branch"))
    }

    /// The number of items in the next block of an array or a map, or 0 at its end.
    #[inline]
    pub(crate) fn block_count(&mut self, items_are_empty: bool) -> Result<usize> {
        let count = self.long()?;
        if count < 0 {
            // The block's size follows. Jumping by it would leave the count unchecked.
            self.size()?;
        }
        let count = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
        match items_are_empty {
            true if count > MAX_EMPTY_ITEMS => {
                Err(Damage::over_limit("a count of empty items", MAX_EMPTY_ITEMS))
            }
            false if count > self.0.len() => Err(Damage::cut_short()),
            _ => Ok(count),
        }
    }

    /// Steps over `count` numbers, by counting their last bytes a word at a time.
    #[inline]
    pub(crate) fn skip_longs(&mut self, mut count: usize) -> Result<()> {
        const LOW_BITS: u64 = 0x0101_0101_0101_0101;
        while count > 0 {
            let Some((word, rest)) = self.0.split_first_chunk() else {
                return (0..count).try_for_each(|_| self.long().map(drop));
            };
            // Byte n of `ends` is how many numbers end within the first n + 1 bytes.
            let ends = ((!u64::from_le_bytes(*word) >> 7) & LOW_BITS).wrapping_mul(LOW_BITS);
            let total = (ends >> 56) as usize;
            if total >= count {
                let reached = (ends + LOW_BITS * (0x80 - count as u64)) & (LOW_BITS << 7);
                self.0 = &self.0[reached.trailing_zeros() as usize / 8 + 1..];
                break;
            }
            count -= total;
            self.0 = rest;
        }
        Ok(())
    }

    /// Steps over `count` pairs of an `int` and a `bytes`, as in `lower_bounds`.
    #[inline]
    pub(crate) fn skip_bounds(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            if let [key, length, rest @ ..] = self.0
                && (key & 0x80) | (length & 0x81) == 0
                && let Some(rest) = rest.get(usize::from(length >> 1)..)
            {
                self.0 = rest;
            } else {
                self.long()?;
                self.bytes()?;
            }
        }
        Ok(())
    }
}
