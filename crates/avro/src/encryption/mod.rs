//! Opens encrypted manifest lists and manifests. Nothing here that holds a key implements `Debug`.

mod gcm;
mod keyring;
mod stream;
#[cfg(test)]
mod tests;

pub(crate) use keyring::Keyring;
pub(crate) use stream::FileKey;
