//! Storage credentials that a catalog hands out, and that lapse.

use std::collections::BTreeMap;
use std::fmt;

use async_trait::async_trait;
use calve_core::{Location, PortError};

use crate::remote::Kind;

/// A source of short-lived storage properties, such as a REST catalog.
#[async_trait]
pub trait VendedCredentials: Send + Sync {
    /// Every grant for the table. Called before the first request to a remote store, and again shortly
    /// before a grant expires or when a store rejects one, so later calls must ask the server anew.
    ///
    /// Calls never overlap. It must not use the [`Storage`](crate::Storage) that it serves.
    async fn grants(&self) -> Result<Vec<Grant>, PortError>;
}

/// Storage properties for the locations under a prefix. The longest matching prefix wins.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    /// Matched as text, with `s3a://` equal to `s3://` and so on. Empty for a fallback.
    pub prefix: String,
    /// Laid over the storage's own properties.
    pub properties: BTreeMap<String, String>,
    /// When the credentials lapse, in milliseconds since the epoch.
    pub expires_ms: Option<i64>,
}

impl Grant {
    /// A grant that expires when its properties say so (`s3.session-token-expires-at-ms` and the like).
    pub fn new(prefix: impl Into<String>, properties: BTreeMap<String, String>) -> Self {
        let expiries = properties.iter().filter(|(name, _)| name.contains("token-expires-at"));
        let expires_ms = expiries.filter_map(|(_, value)| value.trim().parse().ok()).min();
        Self { prefix: prefix.into(), properties, expires_ms }
    }

    pub(crate) fn covers(&self, path: &str) -> bool {
        fn split(text: &str) -> Option<(Kind, &str)> {
            Some((Kind::of(Location::parse(text).scheme)?, text.split_once(':')?.1))
        }
        match (split(&self.prefix), split(path)) {
            (Some((granted, prefix)), Some((kind, path))) => granted == kind && path.starts_with(prefix),
            _ => path.starts_with(&self.prefix),
        }
    }
}

impl fmt::Debug for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grant").field("prefix", &self.prefix).field("expires_ms", &self.expires_ms).finish()
    }
}
