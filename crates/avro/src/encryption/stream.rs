//! Iceberg's standard key metadata, and the AES GCM stream (AGS1) that it opens.

use calve_core::ManifestFile;

use super::gcm;
use crate::cursor::Cursor;
use crate::damage::{Damage, Result};

const MAGIC: &[u8] = b"AGS1";

/// The key of one file.
pub(crate) struct FileKey {
    key: Vec<u8>,
    aad_prefix: Vec<u8>,
    file_length: Option<u64>,
}

impl FileKey {
    /// `None` if this is not standard key metadata.
    pub(super) fn parse(key_metadata: &[u8]) -> Option<Self> {
        let mut cursor = Cursor(key_metadata.strip_prefix(&[1])?);
        let is_set = |cursor: &mut Cursor<'_>| cursor.branch(&[false, true]).ok().copied();
        let key = cursor.bytes().ok().filter(|key| gcm::KEY_BYTES.contains(&key.len()))?.to_vec();
        let aad_prefix = if is_set(&mut cursor)? { cursor.bytes().ok()?.to_vec() } else { Vec::new() };
        // The first writers had no such field.
        let has_length = !cursor.is_empty() && is_set(&mut cursor)?;
        let file_length = if has_length { Some(cursor.size().ok()? as u64) } else { None };
        Some(Self { key, aad_prefix, file_length })
    }

    /// The key of the manifest that holds `file`, or `None` if it is to be read as plain Avro.
    ///
    /// Plain Avro may come with `key_metadata` of some other scheme. With a standard key it may not,
    /// or anyone who can write to the store could swap in a manifest of their own.
    pub(crate) fn of_manifest(manifest: &ManifestFile, file: &[u8]) -> Result<Option<Self>> {
        let Some(key_metadata) = &manifest.key_metadata else { return Ok(None) };
        match Self::parse(key_metadata) {
            // The row is authenticated with its list, so its length is as good as the key's own.
            Some(key) => Ok(Some(Self { file_length: key.file_length.or(Some(manifest.length)), ..key })),
            None if file.starts_with(crate::container::MAGIC) => Ok(None),
            None => Err(Damage::new(
                "the file is not Avro, and its key_metadata is not in Iceberg's standard form",
            )),
        }
    }

    pub(crate) fn decrypt(&self, file: &[u8]) -> Result<Vec<u8>> {
        let (block_bytes, blocks) =
            file.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or_else(|| {
                Damage::new("the table records a key for the file, but it is not an AGS1 stream")
            })?;
        // Each block authenticates alone, so only the length shows that the last ones are missing.
        let expected =
            self.file_length.ok_or_else(|| Damage::new("the file's key does not record its length"))?;
        if expected != file.len() as u64 {
            let actual = file.len();
            return Err(Damage::new(format_args!(
                "the encrypted file has {actual} bytes, but should have {expected}"
            )));
        }
        let block_bytes = (u32::from_le_bytes(*block_bytes) as usize).saturating_add(gcm::OVERHEAD_BYTES);
        let mut plain = Vec::with_capacity(blocks.len());
        for (index, block) in (0..=u32::MAX).zip(blocks.chunks(block_bytes)) {
            let aad = [&self.aad_prefix[..], &index.to_le_bytes()].concat();
            let failed =
                || Damage::new(format_args!("block {index} of the encrypted file fails authentication"));
            plain.extend(gcm::open(&self.key, block, &aad).ok_or_else(failed)?);
        }
        Ok(plain)
    }
}
