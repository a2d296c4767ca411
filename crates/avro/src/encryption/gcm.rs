//! One AES-GCM message, as Iceberg lays it out: nonce, ciphertext, tag.

use aes_gcm::aead::consts::U12;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes192;
use aes_gcm::{Aes128Gcm, Aes256Gcm, AesGcm};

const NONCE_BYTES: usize = 12;
/// What the nonce and the tag add to a message.
pub(super) const OVERHEAD_BYTES: usize = NONCE_BYTES + 16;
pub(super) const KEY_BYTES: [usize; 3] = [16, 24, 32];

/// `None` if the key, the message or the additional data is not what the writer used.
pub(super) fn open(key: &[u8], message: &[u8], aad: &[u8]) -> Option<Vec<u8>> {
    let (nonce, msg) = message.split_first_chunk::<NONCE_BYTES>()?;
    let (nonce, payload) = (nonce.into(), Payload { msg, aad });
    match key.len() {
        16 => Aes128Gcm::new_from_slice(key).ok()?.decrypt(nonce, payload).ok(),
        24 => AesGcm::<Aes192, U12>::new_from_slice(key).ok()?.decrypt(nonce, payload).ok(),
        _ => Aes256Gcm::new_from_slice(key).ok()?.decrypt(nonce, payload).ok(),
    }
}
