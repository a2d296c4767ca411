//! Opens the keys of encrypted tables.

mod file;
#[cfg(feature = "aws")]
mod kms;

use std::collections::BTreeMap;
use std::sync::Arc;

use calve_core::{KeyUnwrapper, PortError};

use crate::properties::{Properties, bad_setting};

/// The unwrapper that `properties` ask for, if any.
///
/// `encryption.key-file` names a file of master keys, and comes first, so that it can stand in for a KMS
/// that calve lacks. `encryption.kms-type=aws`, or Java's class in `encryption.kms-impl`, selects AWS KMS.
pub fn key_unwrapper(
    properties: &BTreeMap<String, String>,
) -> Result<Option<Arc<dyn KeyUnwrapper>>, PortError> {
    let properties = Properties(properties);
    if let Some(path) = properties.get("encryption.key-file") {
        return Ok(Some(Arc::new(file::KeyFile::read(path)?)));
    }
    let mut selectors = ["encryption.kms-type", "encryption.kms-impl"].into_iter();
    let Some((name, value)) = selectors.find_map(|name| Some((name, properties.get(name)?))) else {
        return Ok(None);
    };
    #[cfg(feature = "aws")]
    if value.eq_ignore_ascii_case("aws") || value == "org.apache.iceberg.aws.AwsKeyManagementClient" {
        return Ok(Some(Arc::new(kms::AwsKms::new(properties))));
    }
    Err(bad_setting(name, format!("the KMS `{value}` is not supported"))
        .with_hint("Use encryption.kms-type=aws, or give the master key with encryption.key-file."))
}
