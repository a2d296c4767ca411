//! Handing a storage's settings and credentials to another process.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use calve_core::{ErrorKind, PortError};

use crate::authorities::{Bundle, CA_BUNDLE};
use crate::properties::is_storage_property;
use crate::{Grant, Storage, VendedCredentials};

type Properties = BTreeMap<String, String>;

/// The storage properties and the current grants. **It holds secrets**, though none of the catalog's.
pub async fn hand_over(storage: &Storage) -> Result<String, PortError> {
    if storage.router.has_mounts() {
        let message = "an object store of this process cannot be sent to an executor";
        return Err(PortError::new(ErrorKind::Config, "storage", message));
    }
    let mut properties = storage.router.properties.clone();
    properties
        .retain(|name, _| is_storage_property(name) || name.starts_with("dfs.") || name.starts_with("fs."));
    // The file may be on this machine alone.
    let bundle = Bundle::of(crate::properties::Properties(&storage.router.properties))?;
    properties.extend(bundle.map(|bundle| (CA_BUNDLE.to_owned(), bundle.pem)));
    let grants = storage.router.grants().await?;
    let grants = Vec::from_iter(grants.into_iter().map(|grant| (grant.prefix, grant.properties)));
    serde_json::to_string(&(properties, grants)).map_err(|_| damaged())
}

/// The storage that [`hand_over`] describes. It cannot renew its grants.
pub fn take_over(handed: &str) -> Result<Storage, PortError> {
    let (properties, grants): (Properties, Vec<(String, Properties)>) =
        serde_json::from_str(handed).map_err(|_| damaged())?;
    let grants = grants.into_iter().map(|(prefix, properties)| Grant::new(prefix, properties));
    Ok(Storage::new(properties)?.with_vended(Arc::new(Fixed(grants.collect()))))
}

/// The parser's own message could quote a secret.
fn damaged() -> PortError {
    PortError::invalid("storage credentials", "they were damaged on the way to an executor")
}

struct Fixed(Vec<Grant>);

#[async_trait]
impl VendedCredentials for Fixed {
    async fn grants(&self) -> Result<Vec<Grant>, PortError> {
        Ok(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn grants_and_storage_properties_travel_but_a_catalogs_token_does_not() {
        let pair = |name: &str, value: &str| (name.to_owned(), value.to_owned());
        let grant = Grant::new("s3://b/t", [pair("s3.session-token", "vended")].into());
        let properties = [pair("token", "of the catalog"), pair("s3.region", "us-east-1")];
        let storage =
            Storage::new(properties.into()).unwrap().with_vended(Arc::new(Fixed(vec![grant.clone()])));

        let taken = take_over(&hand_over(&storage).await.unwrap()).unwrap();

        assert_eq!(taken.router.properties, [pair("s3.region", "us-east-1")].into());
        assert_eq!(taken.router.grants().await.unwrap(), [grant]);
    }

    #[tokio::test]
    async fn a_private_authority_travels_without_its_file() {
        let (file, pem) = (tempfile::NamedTempFile::new().unwrap(), "-----BEGIN CERTIFICATE-----");
        std::fs::write(&file, pem).unwrap();
        let storage = Storage::new([(CA_BUNDLE.into(), file.path().display().to_string())].into()).unwrap();
        let handed = hand_over(&storage).await.unwrap();
        drop(file);

        let taken = take_over(&handed).unwrap();

        let bundle = Bundle::of(crate::properties::Properties(&taken.router.properties)).unwrap();
        assert_eq!(bundle.unwrap().pem, pem);
    }
}
