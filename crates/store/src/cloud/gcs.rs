//! Google Cloud Storage, through its XML API.

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use calve_core::{Location, PortError};
use futures::FutureExt;
use object_store::gcp::{
    GcpCredential, GcpCredentialProvider, GoogleCloudStorage, GoogleCloudStorageBuilder,
};
use object_store::{ObjectStoreExt, StaticCredentialProvider};
use reqwest::Url;
use tokio::sync::Semaphore;

use super::tap::TapConnector;
use super::{
    Cloud, SINGLE_DELETES_IN_FLIGHT, bucket_name, client_options, delete_singly, header_safe, page,
    parse_endpoint, retries, send, token_retries,
};
use crate::properties::{Properties, bad_setting, environment};
use crate::remote::{Listing, PageRequest};

pub(crate) struct Gcs {
    store: GoogleCloudStorage,
    is_emulator: bool,
    delete_slots: Semaphore,
}

pub(crate) fn connect(location: Location<'_>, properties: Properties<'_>) -> Result<Gcs, PortError> {
    let bucket = bucket_name(location, location.authority)?;
    let endpoint = endpoint(properties)?;
    let is_emulator = endpoint.as_ref().is_some_and(|url| url.scheme() == "http");
    let mut builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(bucket)
        .with_client_options(client_options(endpoint.as_ref()))
        .with_retry(retries())
        .with_http_connector(TapConnector);
    if let Some(endpoint) = &endpoint {
        builder = builder.with_base_url(endpoint.as_str().trim_end_matches('/'));
    }
    let builder = match credentials(bucket, properties, is_emulator)? {
        Some(credentials) => builder.with_credentials(credentials),
        None => builder.with_credentials(bearer("")).with_skip_signature(true),
    };
    let store = builder.build().map_err(|error| bad_setting(&format!("gs://{bucket}"), error))?;
    Ok(Gcs { store, is_emulator, delete_slots: Semaphore::new(SINGLE_DELETES_IN_FLIGHT) })
}

fn endpoint(properties: Properties<'_>) -> Result<Option<Url>, PortError> {
    if let Some(host) = properties.get("gcs.service.host") {
        return parse_endpoint("gcs.service.host", host).map(Some);
    }
    let Some(host) = environment("STORAGE_EMULATOR_HOST") else { return Ok(None) };
    let url = if host.contains("://") { host } else { format!("http://{host}") };
    parse_endpoint("STORAGE_EMULATOR_HOST", &url).map(Some)
}

fn credentials(
    bucket: &str,
    properties: Properties<'_>,
    is_emulator: bool,
) -> Result<Option<GcpCredentialProvider>, PortError> {
    if let Some(token) = properties.get("gcs.oauth2.token") {
        return Ok(Some(bearer(header_safe("gcs.oauth2.token", token)?)));
    }
    // An emulator, over plain HTTP, is no place for the user's own token.
    if properties.flag("gcs.no-auth")? == Some(true) || is_emulator {
        return Ok(None);
    }
    let builder = match (properties.get("gcs.credentials-key"), properties.get("gcs.credentials-path")) {
        (Some(key), _) => {
            let decoded = BASE64_STANDARD.decode(key).ok().and_then(|json| String::from_utf8(json).ok());
            GoogleCloudStorageBuilder::new().with_service_account_key(decoded.as_deref().unwrap_or(key))
        }
        (None, Some(path)) => GoogleCloudStorageBuilder::new().with_application_credentials(path),
        (None, None) => GoogleCloudStorageBuilder::from_env(),
    };
    // The parser's own message may quote the key.
    let unusable = |_| {
        bad_setting("Google credentials", "cannot be read as those of a service account or a user")
            .with_hint(Gcs::CREDENTIALS_HINT)
    };
    let store = builder.with_bucket_name(bucket).with_retry(token_retries()).build().map_err(unusable)?;
    Ok(Some(store.credentials().clone()))
}

fn bearer(token: &str) -> GcpCredentialProvider {
    Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: token.to_owned() }))
}

#[async_trait]
impl Cloud for Gcs {
    type Store = GoogleCloudStorage;

    const CREDENTIALS_HINT: &str = "Set GOOGLE_APPLICATION_CREDENTIALS or gcs.oauth2.token, or run `gcloud auth \
        application-default login`, as someone who may get, create, delete and list objects.";

    fn store(&self) -> GoogleCloudStorage {
        self.store.clone()
    }

    /// fake-gcs-server ignores the parameter.
    fn lacks_start_after(&self) -> bool {
        self.is_emulator
    }

    async fn delete(&self, paths: &[&str]) -> Vec<Result<(), PortError>> {
        let delete = |key| async move {
            let key = &key;
            send(self, None, |store| async move { store.delete(key).await }.boxed()).await.map(drop)
        };
        delete_singly(paths, &self.delete_slots, delete).await
    }

    async fn list(&self, request: &PageRequest) -> Result<Listing, PortError> {
        page::list_bucket(self, request).await
    }
}
