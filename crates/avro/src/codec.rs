//! Decompresses blocks, into a buffer that each thread keeps.

use std::cell::Cell;
use std::fmt::Display;
use std::io::Read;

use libdeflater::{DecompressionError, Decompressor};
use zstd::zstd_safe::{DCtx, ResetDirective};

use crate::damage::{Damage, Result};
use crate::limits::MAX_BLOCK_BYTES;

/// Twice the block size of Java's writer.
const FIRST_BUFFER_BYTES: usize = 128 << 10;
pub(crate) const KEPT_BUFFER_BYTES: usize = 16 << 20;
/// Snappy's densest element turns 3 bytes into 64.
const SNAPPY_MAX_RATIO: usize = 22;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
    Bzip2,
}

impl Codec {
    pub(crate) fn from_name(name: &[u8]) -> Result<Self> {
        match name {
            b"null" => Ok(Self::Null),
            b"deflate" => Ok(Self::Deflate),
            b"snappy" => Ok(Self::Snappy),
            b"zstandard" => Ok(Self::Zstandard),
            b"bzip2" => Ok(Self::Bzip2),
            _ => Err(Damage::new(format_args!(
                "the Avro codec \"{}\" is not one of null, deflate, snappy, zstandard and bzip2",
                name[..name.len().min(40)].escape_ascii()
            ))),
        }
    }
}

#[derive(Default)]
pub(crate) struct Inflater {
    buffer: Vec<u8>,
    deflate: Option<Decompressor>,
    zstandard: Option<DCtx<'static>>,
}

impl Inflater {
    /// Lends this thread's inflater. A nested call gets a new one.
    pub(crate) fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static KEPT: Cell<Option<Inflater>> = const { Cell::new(None) });
        let mut inflater = KEPT.take().unwrap_or_default();
        let result = work(&mut inflater);
        if inflater.buffer.capacity() <= KEPT_BUFFER_BYTES {
            KEPT.set(Some(inflater));
        }
        result
    }

    pub(crate) fn inflate<'a>(&'a mut self, codec: Codec, block: &'a [u8]) -> Result<&'a [u8]> {
        if block.len() > MAX_BLOCK_BYTES {
            return Err(too_large());
        }
        match codec {
            Codec::Null => Ok(block),
            Codec::Deflate => self.deflate(block),
            Codec::Snappy => self.snappy(block),
            Codec::Zstandard => {
                let context = self.zstandard.get_or_insert_with(DCtx::create);
                context.reset(ResetDirective::SessionOnly).map_err(undecodable)?;
                read_all(zstd::Decoder::with_context(block, context), &mut self.buffer)
            }
            Codec::Bzip2 => read_all(bzip2::bufread::MultiBzDecoder::new(block), &mut self.buffer),
        }
    }

    /// Bytes after the end of the stream are ignored: pyiceberg leaves three there.
    fn deflate(&mut self, block: &[u8]) -> Result<&[u8]> {
        let decompressor = self.deflate.get_or_insert_with(Decompressor::new);
        let mut room = block.len().saturating_mul(4).clamp(FIRST_BUFFER_BYTES, MAX_BLOCK_BYTES);
        loop {
            if self.buffer.len() < room {
                self.buffer = vec![0; room];
            }
            match decompressor.deflate_decompress(block, &mut self.buffer) {
                Ok(length) => return Ok(&self.buffer[..length]),
                Err(DecompressionError::BadData) => return Err(undecodable("bad deflate data")),
                Err(_) if self.buffer.len() >= MAX_BLOCK_BYTES => return Err(too_large()),
                Err(_) => room = self.buffer.len().saturating_mul(4).min(MAX_BLOCK_BYTES),
            }
        }
    }

    fn snappy(&mut self, block: &[u8]) -> Result<&[u8]> {
        let (block, checksum) = block.split_last_chunk().ok_or_else(Damage::cut_short)?;
        let length = snap::raw::decompress_len(block).map_err(undecodable)?;
        if length > block.len().saturating_mul(SNAPPY_MAX_RATIO) {
            return Err(undecodable("it claims more bytes than it can hold"));
        } else if length > MAX_BLOCK_BYTES {
            return Err(too_large());
        }
        self.buffer.resize(length, 0);
        snap::raw::Decoder::new().decompress(block, &mut self.buffer).map_err(undecodable)?;
        if libdeflater::crc32(&self.buffer) != u32::from_be_bytes(*checksum) {
            return Err(undecodable("its checksum is wrong"));
        }
        Ok(&self.buffer)
    }
}

fn read_all(decoder: impl Read, buffer: &mut Vec<u8>) -> Result<&[u8]> {
    buffer.clear();
    decoder.take(MAX_BLOCK_BYTES as u64 + 1).read_to_end(buffer).map_err(undecodable)?;
    if buffer.len() > MAX_BLOCK_BYTES { Err(too_large()) } else { Ok(buffer) }
}

fn too_large() -> Damage {
    Damage::over_limit("the size of an Avro block", MAX_BLOCK_BYTES)
}

fn undecodable(cause: impl Display) -> Damage {
    Damage::new(format_args!("an Avro block does not decompress: {cause}"))
}
