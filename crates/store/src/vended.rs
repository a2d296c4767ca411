//! Storage credentials that a catalog hands out, and that lapse.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use async_trait::async_trait;
use calve_core::{Location, PortError};

use crate::remote::Kind;

/// The properties that say who is asking.
const IDENTITIES: &[&str] = &[
    "adls.account-key",
    "adls.auth.shared-key.account.key",
    "adls.client-secret",
    "adls.connection-string",
    "adls.sas-token",
    "adls.token",
    "client.access-key-id",
    "gcs.oauth2.token",
    "s3.access-key-id",
];

/// A source of short-lived storage properties, such as a REST catalog.
#[async_trait]
pub trait VendedCredentials: Send + Sync {
    /// Every grant for the table. Called before the first request to a remote store, and again shortly
    /// before a grant expires or when a store rejects one, so later calls must ask the server anew.
    /// Where a later call leaves a location without credentials, the earlier ones stay in use.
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

/// Whether a store that is given `properties` does without the host's own credentials.
pub fn has_identity(properties: &BTreeMap<String, String>) -> bool {
    let says_who = |name: &str| IDENTITIES.contains(&name) || name.starts_with("adls.sas-token.");
    properties.iter().any(|(name, value)| says_who(name) && !value.trim().is_empty())
}

/// The position of the grant that serves `path`.
pub(crate) fn serving(grants: &[Grant], path: &str) -> Option<usize> {
    let covering = grants.iter().enumerate().filter(|(_, grant)| grant.covers(path));
    covering.max_by_key(|(_, grant)| grant.prefix.len()).map(|(index, _)| index)
}

/// The `new` grants, with the `old` credentials wherever those would leave none.
///
/// Credentials that have lapsed only get a denial. Without any, the run would go on as the host, which may be
/// allowed to delete far more.
pub(crate) fn renewed(old: &[Grant], mut new: Vec<Grant>, now_ms: i64) -> Vec<Grant> {
    let identity = |grants: &[Grant], prefix: &str| {
        serving(grants, prefix).map(|at| &grants[at]).filter(|grant| has_identity(&grant.properties)).cloned()
    };
    let prefixes = BTreeSet::from_iter(old.iter().chain(&new).map(|grant| grant.prefix.clone()));
    let lost = prefixes.into_iter().filter(|prefix| identity(&new, prefix).is_none());
    let kept = Vec::from_iter(lost.filter_map(|prefix| {
        let grant = identity(old, &prefix)?;
        // An expiry in the past would have the catalog asked every second.
        Some(Grant { prefix, expires_ms: grant.expires_ms.filter(|at| *at > now_ms), ..grant })
    }));
    new.retain(|grant| kept.iter().all(|it| it.prefix != grant.prefix));
    new.extend(kept);
    new
}

impl fmt::Debug for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grant").field("prefix", &self.prefix).field("expires_ms", &self.expires_ms).finish()
    }
}
