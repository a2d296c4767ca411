//! Private certificate authorities.

use calve_core::PortError;

use crate::properties::{Properties, bad_setting};

/// The catalog's client reads it too.
pub(crate) const CA_BUNDLE: &str = "ssl.cabundle";

/// Certificates to trust besides the system's.
pub(crate) struct Bundle {
    /// What named them.
    pub(crate) setting: &'static str,
    pub(crate) pem: String,
}

impl Bundle {
    pub(crate) fn of(properties: Properties<'_>) -> Result<Option<Self>, PortError> {
        properties.get(CA_BUNDLE).map(|value| Self::read(CA_BUNDLE, value)).transpose()
    }

    /// `value` is a file's path, or the certificates themselves, as an executor gets them.
    pub(crate) fn read(setting: &'static str, value: &str) -> Result<Self, PortError> {
        if value.contains("-----BEGIN ") {
            return Ok(Self { setting, pem: value.to_owned() });
        }
        let pem = std::fs::read(value).map_err(|error| {
            bad_setting(value, error).with_hint(format!("Set {setting} to a PEM file that you may read."))
        })?;
        Ok(Self { setting, pem: String::from_utf8_lossy(&pem).into_owned() })
    }
}
