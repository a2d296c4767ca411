//! Writes an Avro object container around records that are already encoded.
//!
//! `apache-avro`'s own container writer takes only values, and writes the schema's JSON in its own form.

use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, Schema, ZstandardSettings};
use calve_core::merge::Compression;
use libdeflater::{CompressionLvl, Compressor};
use xxhash_rust::xxh3::xxh3_128;

use crate::container::{MAGIC, SYNC_BYTES};
use crate::damage::{Damage, Result};

/// As in Java.
const BLOCK_BYTES: usize = 64_000;

pub(super) struct FileWriter {
    file: Vec<u8>,
    block: Vec<u8>,
    records: i64,
    sync: [u8; SYNC_BYTES],
    codec: Codec,
    /// Takes the place of `apache-avro`'s deflate, which is several times slower.
    deflate: Option<Compressor>,
}

impl FileWriter {
    /// `path` is unique, so it seeds the sync marker.
    pub(super) fn new(
        path: &str,
        schema: &str,
        header: &[(&str, String)],
        compression: Compression,
        expected_bytes: u64,
    ) -> Result<Self> {
        let (codec, deflate) = match compression {
            Compression::Deflate(level) => {
                let level =
                    level.and_then(|level| CompressionLvl::new(level.into()).ok()).unwrap_or_default();
                (Codec::Deflate(Default::default()), Some(Compressor::new(level)))
            }
            Compression::Zstandard(level) => {
                (Codec::Zstandard(ZstandardSettings::new(level.unwrap_or(1))), None)
            }
            Compression::Snappy => (Codec::Snappy, None),
            _ => (Codec::Null, None),
        };
        let header = header.iter().map(|(key, value)| (*key, value.as_str()));
        let header = header.chain([("avro.schema", schema), ("avro.codec", codec.into())]);
        let header = header.map(|(key, value)| (key.to_owned(), Value::Bytes(value.into()))).collect();
        let sync = xxh3_128(path.as_bytes()).to_le_bytes();
        let mut file = MAGIC.to_vec();
        super::reserve(&mut file, expected_bytes);
        encode(&Schema::map(Schema::Bytes).build(), &Value::Map(header), &mut file)?;
        file.extend(sync);
        Ok(Self { file, block: Vec::new(), records: 0, sync, codec, deflate })
    }

    pub(super) fn push(&mut self, record: &[u8]) -> Result<()> {
        self.block.extend_from_slice(record);
        self.records += 1;
        if self.block.len() >= BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    pub(super) fn finish(mut self) -> Result<Vec<u8>> {
        if self.records > 0 {
            self.end_block()?;
        }
        Ok(self.file)
    }

    fn end_block(&mut self) -> Result<()> {
        match &mut self.deflate {
            Some(compressor) => {
                let mut packed = vec![0; compressor.deflate_compress_bound(self.block.len())];
                let length =
                    compressor.deflate_compress(&self.block, &mut packed).map_err(Damage::unmergeable)?;
                packed.truncate(length);
                self.block = packed;
            }
            None => self.codec.compress(&mut self.block).map_err(Damage::unmergeable)?,
        }
        put_long(std::mem::take(&mut self.records), &mut self.file);
        put_long(self.block.len() as i64, &mut self.file);
        self.file.append(&mut self.block);
        self.file.extend(self.sync);
        Ok(())
    }
}

pub(super) fn encode(schema: &Schema, value: &Value, out: &mut Vec<u8>) -> Result<()> {
    let writer = GenericDatumWriter::builder(schema).build();
    writer.and_then(|writer| writer.write_value_ref(out, value)).map(drop).map_err(Damage::unmergeable)
}

pub(super) fn put_long(value: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((value << 1) ^ (value >> 63)).cast_unsigned();
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
