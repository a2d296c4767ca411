//! Avro's binary encoding, read from a slice.

use crate::damage::{Damage, Result};
use crate::limits::MAX_EMPTY_ITEMS;

const LOW_BITS: u64 = 0x0101_0101_0101_0101;

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

impl<'a> Cursor<'a> {
    pub(crate) fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// An `int` or a `long`.
    #[inline(always)]
    pub(crate) fn long(&mut self) -> Result<i64> {
        let zigzag = match self.0 {
            [byte @ ..0x80, rest @ ..] => {
                self.0 = rest;
                u64::from(*byte)
            }
            _ => {
                let (value, length) = long_varint(self.0)?;
                self.0 = &self.0[length..];
                value
            }
        };
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// A length, a count or an index.
    #[inline(always)]
    pub(crate) fn size(&mut self) -> Result<usize> {
        usize::try_from(self.long()?).map_err(|_| Damage::new("an Avro length, count or index is negative"))
    }

    #[inline(always)]
    pub(crate) fn fixed(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(Damage::cut_short)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(Damage::cut_short)?;
        self.0 = rest;
        Ok(*array)
    }

    /// A `bytes` or a `string`.
    #[inline(always)]
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.size()?;
        self.fixed(length)
    }

    /// The branch that a union takes.
    #[inline(always)]
    pub(crate) fn branch<'b, T>(&mut self, branches: &'b [T]) -> Result<&'b T> {
        branches.get(self.size()?).ok_or_else(|| Damage::new("an Avro union has no such branch"))
    }

    /// The number of items in the next block of an array or a map, or 0 at its end.
    #[inline(always)]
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
    #[inline(always)]
    pub(crate) fn skip_longs(&mut self, mut count: usize) -> Result<()> {
        while let Some((words, rest)) = self.0.split_first_chunk::<16>().filter(|_| count > 4) {
            let words = u128::from_le_bytes(*words);
            let total = ((last_bytes(words as u64) + last_bytes((words >> 64) as u64)).wrapping_mul(LOW_BITS)
                >> 56) as usize;
            if total >= count {
                break;
            }
            count -= total;
            self.0 = rest;
        }
        while count > 0 {
            let Some((word, rest)) = self.0.split_first_chunk() else {
                for _ in 0..count {
                    self.long()?;
                }
                break;
            };
            // Byte n of `ends` is how many numbers end within the first n + 1 bytes.
            let ends = last_bytes(u64::from_le_bytes(*word)).wrapping_mul(LOW_BITS);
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
    #[inline(always)]
    pub(crate) fn skip_bounds(&mut self, mut count: usize) -> Result<()> {
        loop {
            // Most keys and lengths take one byte each. An overrun is noticed at the next pair, or below.
            let mut at = 0;
            while count > 0 && at + 1 < self.0.len() {
                let (key, length) = (self.0[at], self.0[at + 1]);
                if key >= 0x80 || length & 0x81 != 0 {
                    break;
                }
                at += 2 + usize::from(length >> 1);
                count -= 1;
            }
            self.fixed(at)?;
            if count == 0 {
                return Ok(());
            }
            self.long()?;
            self.bytes()?;
            count -= 1;
        }
    }
}

/// A 1 in each byte of `word` that ends a number.
#[inline]
fn last_bytes(word: u64) -> u64 {
    (!word >> 7) & LOW_BITS
}

/// A number of several bytes, and their count. It takes no cursor, so that the caller's can stay in registers.
fn long_varint(bytes: &[u8]) -> Result<(u64, usize)> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == 9 && byte > 1 {
            return Err(Damage::new("an Avro number has more than 64 bits"));
        }
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((value, index + 1));
        }
    }
    Err(Damage::cut_short())
}
