//! S3, GCS and Azure, over their HTTP interfaces.

#[cfg(feature = "azure")]
pub(crate) mod azure;
#[cfg(feature = "azure")]
mod azure_account;
#[cfg(feature = "azure")]
mod azure_batch;
#[cfg(feature = "azure")]
mod azure_deletes;
mod deletes;
mod failure;
mod files;
#[cfg(feature = "gcs")]
pub(crate) mod gcs;
mod page;
mod ranges;
mod request;
#[cfg(feature = "aws")]
pub(crate) mod s3;
#[cfg(feature = "aws")]
mod s3_address;
#[cfg(feature = "aws")]
mod s3_deletes;
#[cfg(feature = "aws")]
mod s3_headers;
#[cfg(feature = "aws")]
mod s3_hidden;
#[cfg(feature = "aws")]
mod s3_signing;
#[cfg(feature = "aws")]
mod s3_versions;
mod uploads;
mod xml;

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use calve_core::{ErrorKind, HiddenObjects, ListPage, Location, PortError, Versioning};
use http::{HeaderMap, HeaderValue};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, ReqwestConnector};
use object_store::{Certificate, ClientOptions};
use reqwest::Url;
use tokio::sync::Semaphore;

use self::failure::Failure;
use self::request::{Reply, Request, exchange};
use crate::authorities::Bundle;
use crate::key::{is_bucket_key, unnameable};
use crate::properties::bad_setting;
use crate::remote::{PageRequest, causes};

/// For each bucket of a store that deletes one key in a request.
const SINGLE_DELETES_IN_FLIGHT: usize = 96;

/// A page of a listing, and the token of the next.
type Page = (ListPage, Option<String>);

/// What differs between the clouds.
#[async_trait]
trait Cloud: Send + Sync {
    /// What to do about missing or rejected credentials.
    const CREDENTIALS_HINT: &str;
    /// The header that makes a write fail if the key exists.
    const IF_ABSENT: (&str, &str);
    /// Whether a large file goes up in Azure's blocks, rather than in S3's parts.
    const UPLOADS_BLOCKS: bool = false;

    fn bucket(&self) -> &Bucket;

    /// Addresses and signs `request`.
    async fn prepare(&self, request: &Request<'_>) -> Result<HttpRequest, PortError>;

    /// Whether a catalog signs each request, and may turn down any one of them.
    fn signs_remotely(&self) -> bool {
        false
    }

    /// Takes note of what a reply says about the bucket. `true` asks for the request to be sent again.
    fn learn(&self, _: &Reply) -> bool {
        false
    }

    fn lacks_start_after(&self) -> bool {
        false
    }

    /// One outcome for each path. Each names its key exactly.
    async fn delete_keys(&self, paths: &[&str]) -> Vec<Result<(), PortError>>;

    async fn page(&self, request: &PageRequest) -> Result<Page, PortError>;

    /// Asks the bucket whether it keeps deleted files.
    async fn ask_versioning(&self, subject: &str) -> Result<Versioning, PortError>;

    /// See [`Remote::old_version`](crate::remote::Remote::old_version).
    async fn look_up_version(&self, path: &str, _restores: bool) -> Result<bool, PortError> {
        Err(crate::undelete::not_s3(path))
    }

    async fn ask_hidden(&self, _prefix: &str) -> Result<HiddenObjects, PortError> {
        Ok(HiddenObjects::default())
    }

    /// Whether the bucket is known to keep the files that were deleted through this client.
    async fn has_kept_deleted(&self) -> bool;
}

/// What the clients of all clouds hold.
struct Bucket {
    http: HttpClient,
    read_headers: HeaderMap,
    write_headers: HeaderMap,
    delete_slots: Semaphore,
    /// Whether the server is known to tell `a//b` from `a/b`.
    keeps_empty_segments: AtomicBool,
    /// The server's words, once it has turned down a conditional write as not implemented.
    lacks_conditions: OnceLock<String>,
    logins: calve_retry::LoginHistory,
}

impl Bucket {
    fn new(options: &ClientOptions) -> Result<Self, PortError> {
        let http = ReqwestConnector::default().connect(options);
        Ok(Self {
            http: http.map_err(|error| bad_setting("the store's connection", causes(&error)))?,
            read_headers: HeaderMap::new(),
            write_headers: HeaderMap::new(),
            delete_slots: Semaphore::new(SINGLE_DELETES_IN_FLIGHT),
            keeps_empty_segments: AtomicBool::new(false),
            lacks_conditions: OnceLock::new(),
            logins: Default::default(),
        })
    }
}

/// The successful reply to `request`. The retry policy is above the clients, which add none of their own.
async fn send<C: Cloud>(cloud: &C, request: &Request<'_>) -> Result<Reply, Failure> {
    let attempt = async || exchange(&cloud.bucket().http, signed(cloud, request).await?).await;
    let mut reply = attempt().await?;
    if cloud.learn(&reply) {
        reply = attempt().await?;
    }
    accepted::<C>(reply)
}

async fn signed<C: Cloud>(cloud: &C, request: &Request<'_>) -> Result<HttpRequest, Failure> {
    let logins = &cloud.bucket().logins;
    let unsent = |error| Failure::unsent(&error, logins, C::CREDENTIALS_HINT);
    let signed = cloud.prepare(request).await.map_err(unsent)?;
    // A remote signer decides on each request, so its denial stands.
    if !cloud.signs_remotely() {
        logins.succeeded();
    }
    Ok(signed)
}

fn accepted<C: Cloud>(reply: Reply) -> Result<Reply, Failure> {
    if reply.status().is_success() { Ok(reply) } else { Err(Failure::rejected(&reply, C::CREDENTIALS_HINT)) }
}

/// What follows the bucket and its slash.
fn raw_key(path: &str) -> &str {
    let path = Location::parse(path).path;
    path.strip_prefix('/').unwrap_or(path)
}

fn key(path: &str) -> Result<&str, PortError> {
    Some(raw_key(path)).filter(|key| is_bucket_key(key)).ok_or_else(|| unnameable(path))
}

/// The error for a provider of `object_store` that has no credentials to give.
fn no_credentials(error: object_store::Error) -> PortError {
    PortError::new(ErrorKind::Denied, "credentials", format!("found no usable ones: {}", causes(&error)))
}

/// A bucket's name goes into a URL, where anything else could address another bucket or host.
fn bucket_name<'a>(location: Location<'_>, name: &'a str) -> Result<&'a str, PortError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_$:".contains(&byte));
    if is_plain && name.bytes().any(|byte| byte.is_ascii_alphanumeric()) {
        return Ok(name);
    }
    let message = "does not name a bucket, container or account";
    Err(PortError::new(ErrorKind::Config, format!("{}://", location.scheme), message))
}

/// A bare host means HTTPS. The value is never quoted, since it may hold a signature.
pub(crate) fn parse_endpoint(setting: &str, value: &str) -> Result<Url, PortError> {
    let url = if value.contains("://") { Url::parse(value) } else { Url::parse(&format!("https://{value}")) };
    let is_plain = |url: &Url| url.query().is_none() && url.fragment().is_none() && url.username().is_empty();
    url.ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url))
        .filter(|url| url.as_str().parse::<http::Uri>().is_ok())
        .ok_or_else(|| bad_setting(setting, "must be a URL like https://host or http://host:9000"))
}

/// The value is never quoted, since it may be a token.
pub(crate) fn header_safe<'a>(setting: &str, value: &'a str) -> Result<&'a str, PortError> {
    if value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return Ok(value);
    }
    Err(bad_setting(setting, "holds a line break or another character that cannot be sent"))
}

fn header(setting: &str, value: &str) -> Result<HeaderValue, PortError> {
    HeaderValue::from_str(header_safe(setting, value)?).map_err(|error| bad_setting(setting, error))
}

fn in_base64(bytes: &[u8]) -> Result<HeaderValue, PortError> {
    header("base64", &BASE64_STANDARD.encode(bytes))
}

/// The bytes of an AES-256 key, and the header that carries it.
fn encryption_key(setting: &str, value: &str) -> Result<(Vec<u8>, HeaderValue), PortError> {
    let bytes = BASE64_STANDARD.decode(value).ok().filter(|bytes| bytes.len() == 32);
    let bytes = bytes.ok_or_else(|| bad_setting(setting, "must be 32 bytes in base64"))?;
    let mut header = in_base64(&bytes)?;
    header.set_sensitive(true);
    Ok((bytes, header))
}

/// Adds certificate authorities to the system's.
fn trusting(
    options: ClientOptions,
    bundles: impl IntoIterator<Item = Bundle>,
) -> Result<ClientOptions, PortError> {
    bundles.into_iter().try_fold(options, |options, Bundle { setting, pem }| {
        let certificates =
            Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|found| !found.is_empty());
        let certificates = certificates.ok_or_else(|| bad_setting(setting, "holds no certificate in PEM"))?;
        Ok(certificates.into_iter().fold(options, ClientOptions::with_root_certificate))
    })
}

fn client_options(endpoint: Option<&Url>) -> ClientOptions {
    ClientOptions::new()
        .with_allow_http(endpoint.is_some_and(|url| url.scheme() == "http"))
        .with_connect_timeout(Duration::from_secs(3))
        // A large file may take long, but not a silent one.
        .with_timeout_disabled()
        .with_read_timeout(Duration::from_secs(30))
}

/// For a cloud's token server. Its failure means that there are no credentials, which the policy does not wait for.
#[cfg(feature = "azure")]
fn token_retries() -> object_store::RetryConfig {
    let backoff =
        object_store::BackoffConfig { init_backoff: Duration::from_millis(50), ..Default::default() };
    object_store::RetryConfig { backoff, max_retries: 2, retry_timeout: Duration::from_secs(2) }
}
