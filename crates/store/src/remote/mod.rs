//! Every store but the local disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use calve_core::{ErrorKind, ListPage, Location, PortError};

use crate::properties::Properties;

/// The client for one bucket, container or cluster. Paths are whole locations.
#[async_trait]
pub(crate) trait Remote: Send + Sync {
    async fn read(&self, path: &str) -> Result<Bytes, PortError>;
    async fn exists(&self, path: &str) -> Result<bool, PortError>;
    /// An error is retryable if the write may have landed.
    async fn create(&self, path: &str, content: Bytes) -> Result<Created, PortError>;
    async fn replace(&self, path: &str, content: Bytes) -> Result<(), PortError>;
    /// One outcome for each path, in order.
    async fn delete(&self, paths: &[&str]) -> Vec<Result<(), PortError>>;
    /// One page, and the token of the next. Prefixes in a recursive listing are folders still to be listed.
    async fn list(&self, request: &PageRequest) -> Result<(ListPage, Option<String>), PortError>;
}

pub(crate) enum Created {
    Yes,
    Existed,
    /// It exists, but an earlier attempt of this same call may have made it.
    ExistedOnRetry,
}

pub(crate) struct PageRequest {
    pub(crate) prefix: String,
    pub(crate) delimited: bool,
    pub(crate) after: Option<String>,
    pub(crate) token: Option<String>,
}

impl PageRequest {
    pub(crate) fn new(prefix: &str) -> Self {
        Self { prefix: prefix.to_owned(), delimited: false, after: None, token: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    S3,
    Gcs,
    Azure,
    Hdfs,
}

impl Kind {
    pub(crate) fn of(scheme: &str) -> Option<Self> {
        Some(match scheme.to_ascii_lowercase().as_str() {
            "s3" | "s3a" | "s3n" => Self::S3,
            "gs" | "gcs" => Self::Gcs,
            "abfs" | "abfss" | "wasb" | "wasbs" => Self::Azure,
            "hdfs" | "viewfs" => Self::Hdfs,
            _ => return None,
        })
    }
}

/// Finds the bad values that can be found without knowing a location.
pub(crate) fn check(properties: &BTreeMap<String, String>) -> Result<(), PortError> {
    let flags = [
        "gcs.no-auth",
        "s3.anonymous",
        "s3.force-virtual-addressing",
        "s3.path-style-access",
        "s3.remote-signing-enabled",
    ];
    flags.iter().try_for_each(|name| Properties(properties).flag(name).map(drop))
}

pub(crate) async fn connect(
    location: Location<'_>,
    _properties: &BTreeMap<String, String>,
) -> Result<Arc<dyn Remote>, PortError> {
    Err(PortError::new(ErrorKind::Config, location.scheme, "this scheme is not supported"))
}
