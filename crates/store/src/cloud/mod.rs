//! S3, GCS and Azure, through `object_store`.

#[cfg(feature = "azure")]
pub(crate) mod azure;
#[cfg(feature = "azure")]
mod azure_account;
mod failure;
#[cfg(feature = "gcs")]
pub(crate) mod gcs;
mod page;
#[cfg(feature = "aws")]
pub(crate) mod s3;
mod tap;
mod xml;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use calve_core::{ErrorKind, Location, PortError};
use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use reqwest::Url;
use tokio::sync::Semaphore;

use self::failure::Failure;
use self::tap::Trace;
use crate::key::{exact_key, unnameable};
use crate::properties::bad_setting;
use crate::remote::{Created, Listing, PageRequest, Remote};
use crate::storage::check_size;

/// For each bucket of a store that deletes one key in a request.
const SINGLE_DELETES_IN_FLIGHT: usize = 96;

/// What differs between the clouds.
#[async_trait]
pub(crate) trait Cloud: Send + Sync {
    type Store: ObjectStore + Clone;

    /// What to do about missing or rejected credentials.
    const CREDENTIALS_HINT: &str;

    fn store(&self) -> Self::Store;

    /// Takes note of what a reply says about the bucket. `true` asks for the request to be sent again.
    fn learn(&self, _: &Trace) -> bool {
        false
    }

    fn lacks_start_after(&self) -> bool {
        false
    }

    async fn delete(&self, paths: &[&str]) -> Vec<Result<(), PortError>>;

    async fn list(&self, request: &PageRequest) -> Result<Listing, PortError>;
}

/// Makes one call of the store, and returns what went over the wire with its outcome.
async fn send<'a, C: Cloud, T>(
    cloud: &'a C,
    stand_in: Option<&'static str>,
    call: impl Fn(C::Store) -> BoxFuture<'a, object_store::Result<T>>,
) -> Result<(T, Trace), Failure> {
    let (mut outcome, mut trace) = tap::observe(stand_in, call(cloud.store())).await;
    if cloud.learn(&trace) {
        (outcome, trace) = tap::observe(stand_in, call(cloud.store())).await;
    }
    match outcome {
        Ok(value) => Ok((value, trace)),
        Err(error) => Err(Failure::new(&error, trace, C::CREDENTIALS_HINT)),
    }
}

#[async_trait]
impl<C: Cloud> Remote for C {
    async fn read(&self, path: &str) -> Result<Bytes, PortError> {
        let key = &key(path)?;
        let reply = send(self, None, |store| async move { store.get(key).await }.boxed()).await;
        let (reply, _) = reply.map_err(|failure| failure.of_file(path))?;
        let bytes = reply.meta.size;
        check_size(path, bytes)?;
        let mut content = Vec::with_capacity(bytes as usize);
        let mut chunks = reply.into_stream();
        let broken = |_| PortError::new(ErrorKind::Transient, path, "the download broke off");
        while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
            content.extend_from_slice(&chunk);
        }
        Ok(content.into())
    }

    async fn exists(&self, path: &str) -> Result<bool, PortError> {
        let key = &key(path)?;
        let head = send(self, None, |store| async move { store.head(key).await.map(drop) }.boxed());
        let Err(mut failure) = head.await else { return Ok(true) };
        // The reply to a HEAD has no body to tell a missing key from a missing bucket. The GET only
        // explains it: SeaweedFS answers a GET of a folder with success.
        if failure.is_unexplained() {
            let get = send(self, None, |store| async move { store.get(key).await.map(drop) }.boxed());
            failure = get.await.err().unwrap_or(failure);
        }
        let error = failure.of_file(path);
        if error.is_not_found() { Ok(false) } else { Err(error) }
    }

    async fn create(&self, path: &str, content: Bytes) -> Result<Created, PortError> {
        match put(self, &key(path)?, &content, PutMode::Create).await {
            Ok(()) => Ok(Created::Yes),
            Err(failure) => failure.of_create(path),
        }
    }

    async fn replace(&self, path: &str, content: Bytes) -> Result<(), PortError> {
        put(self, &key(path)?, &content, PutMode::Overwrite).await.map_err(|failure| failure.of_request(path))
    }

    async fn delete(&self, paths: &[&str]) -> Vec<Result<(), PortError>> {
        Cloud::delete(self, paths).await
    }

    async fn list(&self, request: &PageRequest) -> Result<Listing, PortError> {
        Cloud::list(self, request).await
    }

    fn lacks_start_after(&self) -> bool {
        Cloud::lacks_start_after(self)
    }
}

async fn put(cloud: &impl Cloud, key: &Path, content: &Bytes, mode: PutMode) -> Result<(), Failure> {
    let mode = &mode;
    let sent = send(cloud, None, |store| {
        async move { store.put_opts(key, content.clone().into(), mode.clone().into()).await }.boxed()
    });
    sent.await.map(drop)
}

/// Deletes with a request for each path. Once the store is struggling, the rest are left for the retry.
async fn delete_singly<'a, F>(
    paths: &[&'a str],
    slots: &Semaphore,
    delete: impl Fn(Path) -> F,
) -> Vec<Result<(), PortError>>
where
    F: Future<Output = Result<(), Failure>>,
{
    let trouble = std::sync::OnceLock::<PortError>::new();
    let delete_one = async |path: &'a str| {
        let key = key(path)?;
        let _slot = slots.acquire().await;
        if let Some(error) = trouble.get() {
            return Err(PortError::new(error.kind(), path, format!("not tried, after: {}", error.message())));
        }
        let Err(failure) = delete(key).await else { return Ok(()) };
        let error = failure.of_file(path);
        if error.kind() == ErrorKind::Throttled || failure.is_unreachable() {
            trouble.get_or_init(|| error.clone());
        }
        if error.is_not_found() { Ok(()) } else { Err(error) }
    };
    join_all(paths.iter().copied().map(delete_one).collect::<Vec<_>>()).await
}

/// What follows the bucket and its slash.
fn raw_key(path: &str) -> &str {
    let path = Location::parse(path).path;
    path.strip_prefix('/').unwrap_or(path)
}

fn key(path: &str) -> Result<Path, PortError> {
    exact_key(raw_key(path)).ok_or_else(|| unnameable(path))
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

/// `object_store` panics on a token that cannot go into a header.
fn header_safe<'a>(setting: &str, value: &'a str) -> Result<&'a str, PortError> {
    if value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return Ok(value);
    }
    Err(bad_setting(setting, "holds a line break or another character that cannot be sent"))
}

fn client_options(endpoint: Option<&Url>) -> ClientOptions {
    ClientOptions::new()
        .with_allow_http(endpoint.is_some_and(|url| url.scheme() == "http"))
        .with_connect_timeout(Duration::from_secs(3))
        // A large file may take long, but not a silent one.
        .with_timeout_disabled()
        .with_read_timeout(Duration::from_secs(30))
}

/// The retry policy is above the clients, which must add none of their own.
fn retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// For a cloud's token server. Its failure means that there are no credentials, which the policy does not wait for.
#[cfg(any(feature = "azure", feature = "gcs"))]
fn token_retries() -> RetryConfig {
    let backoff =
        object_store::BackoffConfig { init_backoff: Duration::from_millis(50), ..Default::default() };
    RetryConfig { backoff, max_retries: 2, retry_timeout: Duration::from_secs(2) }
}
