//! Opens the keys of encrypted tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use calve_core::{ErrorKind, KeyUnwrapper, PortError};

/// The unwrapper that `properties` ask for, if any.
pub fn key_unwrapper(
    properties: &BTreeMap<String, String>,
) -> Result<Option<Arc<dyn KeyUnwrapper>>, PortError> {
    match properties.keys().find(|name| name.starts_with("encryption.k")) {
        Some(name) => Err(PortError::new(ErrorKind::Config, name, "not supported")),
        None => Ok(None),
    }
}
