//! Master keys in a local file.

use std::collections::BTreeMap;

use aes_gcm::AesGcm;
use aes_gcm::aead::consts::U12;
use aes_gcm::aead::{Aead, KeyInit, Nonce};
use aes_gcm::aes::{Aes128, Aes192, Aes256};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use calve_core::{ErrorKind, KeyUnwrapper, PortError};

use crate::properties::bad_setting;

const NONCE_BYTES: usize = 12;
const FORMAT: &str = "Write one `id=key` a line, or a JSON object, with each key in hex or base64.";

pub(super) struct KeyFile {
    path: String,
    keys: BTreeMap<String, Vec<u8>>,
}

impl KeyFile {
    pub(super) fn read(path: &str) -> Result<Self, PortError> {
        Self::parse(path, &crate::text::read(path.as_ref(), "the key file")?)
    }

    /// No error quotes the text: even what looks like an id may be a key.
    fn parse(path: &str, text: &str) -> Result<Self, PortError> {
        let bad = |place: String| {
            bad_setting(path, format!("{place} is not an id with a key of 16, 24 or 32 bytes"))
                .with_hint(FORMAT)
        };
        let mut keys = BTreeMap::new();
        if text.trim_start().starts_with('{') {
            let object: serde_json::Map<_, _> =
                serde_json::from_str(text).map_err(|error| bad(format!("line {}", error.line())))?;
            for (index, (id, key)) in object.into_iter().enumerate() {
                keys.insert(
                    id,
                    key.as_str().and_then(decode).ok_or_else(|| bad(format!("entry {}", index + 1)))?,
                );
            }
        } else {
            let lines = (1..).zip(text.lines().map(str::trim));
            for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
                let entry =
                    line.split_once('=').and_then(|(id, key)| Some((id.trim().to_owned(), decode(key)?)));
                let (id, key) = entry.ok_or_else(|| bad(format!("line {number}")))?;
                keys.insert(id, key);
            }
        }
        Ok(Self { path: path.to_owned(), keys })
    }
}

/// 32 hex digits are also valid base64, but the base64 of a random key almost never has only hex digits.
fn decode(text: &str) -> Option<Vec<u8>> {
    let text = text.trim();
    let digits: Option<Vec<_>> = text.chars().map(|digit| digit.to_digit(16)).collect();
    let key = match digits.filter(|digits| digits.len() % 2 == 0) {
        Some(digits) => digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect(),
        None => BASE64_STANDARD.decode(text).ok()?,
    };
    matches!(key.len(), 16 | 24 | 32).then_some(key)
}

fn open<Cipher: Aead + KeyInit>(key: &[u8], wrapped: &[u8]) -> Option<Vec<u8>> {
    let (nonce, sealed) = wrapped.split_at_checked(NONCE_BYTES)?;
    Cipher::new_from_slice(key).ok()?.decrypt(&Nonce::<Cipher>::try_from(nonce).ok()?, sealed).ok()
}

#[async_trait]
impl KeyUnwrapper for KeyFile {
    async fn unwrap_key(&self, master_key_id: &str, wrapped: &[u8]) -> Result<Vec<u8>, PortError> {
        let denied = |problem| PortError::new(ErrorKind::Denied, &self.path, problem);
        let key = self.keys.get(master_key_id);
        let key =
            key.ok_or_else(|| denied(format!("holds no master key `{master_key_id}`")).with_hint(FORMAT))?;
        let opened = match key.len() {
            16 => open::<AesGcm<Aes128, U12>>(key, wrapped),
            24 => open::<AesGcm<Aes192, U12>>(key, wrapped),
            _ => open::<AesGcm<Aes256, U12>>(key, wrapped),
        };
        opened
            .ok_or_else(|| denied(format!("its master key `{master_key_id}` does not open the table's key")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // Test case 2 of the GCM specification: a zero key and nonce over 16 zero bytes.
    const SEALED: &str = "0388dace60b6a392f328c2b971b2fe78ab6e47d42cec13bdf53a67b21257bddf";

    fn wrapped() -> Vec<u8> {
        [vec![0; NONCE_BYTES], decode(SEALED).unwrap()].concat()
    }

    #[tokio::test]
    async fn every_spelling_of_a_key_opens_the_published_vector() {
        let hex = "0".repeat(32);
        let texts = [
            format!("\u{feff}# keys\r\n\r\narn:a/b = {hex}\r\n"),
            "arn:a/b=AAAAAAAAAAAAAAAAAAAAAA==".to_owned(),
            format!(r#"{{"arn:a/b": "{hex}"}}"#),
        ];
        let utf16 = texts[0].encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            let saved = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&saved, bytes).unwrap();
            let file = KeyFile::read(saved.path().to_str().unwrap()).unwrap();
            assert_eq!(file.unwrap_key("arn:a/b", &wrapped()).await.unwrap(), [0; 16]);
        }
    }

    #[tokio::test]
    async fn a_wrong_key_an_unknown_id_and_a_short_input_are_denied() {
        let file = KeyFile::parse("keys", &format!("k={}", "1".repeat(32))).unwrap();
        for (id, wrapped) in [("k", wrapped()), ("other", wrapped()), ("k", vec![1, 2])] {
            assert_eq!(file.unwrap_key(id, &wrapped).await.unwrap_err().kind(), ErrorKind::Denied);
        }
    }

    #[test]
    fn a_bad_file_is_not_quoted() {
        for text in
            ["c2VjcmV0c2VjcmV0c2VjcmV0c2U=", "k=c2VjcmV0", r#"{"k": c2VjcmV0}"#, r#"{"k": "c2VjcmV0"}"#]
        {
            let error = KeyFile::parse("keys", text).err().unwrap();
            assert!(error.message().contains(" 1 ") && !error.to_string().contains("c2Vj"), "{error}");
        }
    }
}
