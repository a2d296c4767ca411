//! Warnings for misspelt properties, which would otherwise be ignored in silence.

use crate::table::Properties;

/// What this crate reads.
const READ: &[&str] = &[
    "audience",
    "auth.basic.password",
    "auth.basic.username",
    "auth.entra.managed-identity-client-id",
    "auth.entra.scopes",
    "auth.google.credentials-path",
    "auth.google.scopes",
    "auth.oauth2.client-id",
    "auth.oauth2.client-secret",
    "auth.oauth2.scope",
    "auth.oauth2.token-url",
    "auth.type",
    "catalog-impl",
    "credential",
    "gcp.auth.credentials-json",
    "gcp.auth.credentials-path",
    "gcp.auth.scopes",
    "glue.access-key-id",
    "glue.endpoint",
    "glue.id",
    "glue.profile-name",
    "glue.region",
    "glue.secret-access-key",
    "glue.session-token",
    "glue.skip-archive",
    "hive.kerberos-authentication",
    "hive.kerberos-service-name",
    "hive.metastore.client.transport.mode",
    "hive.metastore.kerberos.principal",
    "hive.metastore.sasl.enabled",
    "hive.metastore.thrift.framed.transport.enabled",
    "hive.metastore.use.ssl",
    "iceberg.hive.lock-timeout-ms",
    "iceberg.hive.table-property-max-size",
    "jdbc.password",
    "jdbc.user",
    "metastore.catalog.default",
    "namespace-separator",
    "oauth2-server-uri",
    "prefix",
    "py-catalog-impl",
    "resource",
    "rest-page-size",
    "rest.access-key-id",
    "rest.auth.basic.password",
    "rest.auth.basic.username",
    "rest.auth.type",
    "rest.secret-access-key",
    "rest.session-token",
    "rest.signing-name",
    "rest.signing-region",
    "rest.sigv4-enabled",
    "scope",
    "ssl.cabundle",
    "ssl.client.cert",
    "ssl.client.key",
    "token",
    "type",
    "ugi",
    "uri",
    "warehouse",
];

/// What other clients read from the same file. A name that ends in a dot is a prefix.
const OF_OTHERS: &[&str] = &[
    "adls.dfs-storage-authority",
    "adls.dfs-storage-scheme",
    "auth.oauth2.expires-in",
    "auth.oauth2.refresh-margin",
    "cache-enabled",
    "cache.",
    "clients",
    "echo",
    "glue.max-retries",
    "glue.retry-mode",
    "glue.skip-name-validation",
    "header.",
    "hive.hive2-compatible",
    "init-catalog-tables",
    "io-impl",
    "jdbc.",
    "list-all-tables",
    "lock-check-max-wait-time",
    "lock-check-min-wait-time",
    "lock-check-retries",
    "lock.",
    "metrics-reporter-impl",
    "pool-pre-ping",
    "py-io-impl",
    "pyarrow.",
    "rest-metrics-reporting-enabled",
    "rest.auth.sigv4.",
    "rest.client.",
    "rest.sigv4.max-retries",
    "client.refresh-credentials-endpoint",
    "s3.signer.",
    "scan-planning-mode",
    "schema-version",
    "snapshot-loading-mode",
    "table-default.",
    "table-override.",
    "token-exchange-enabled",
    "token-refresh-enabled",
    "view-endpoints-supported",
];

pub(crate) fn warn_of_unknown(properties: &Properties) {
    for warning in properties.iter().filter_map(|(key, value)| warning(key, value)) {
        tracing::warn!("{warning}");
    }
}

pub(super) fn warning(key: &str, value: &str) -> Option<String> {
    let dashed = key.replace('_', "-");
    // pyiceberg writes these keys with underscores, but its environment variables yield dashes.
    let spelt = if key.starts_with("auth.") || OF_OTHERS.contains(&&*dashed) { &dashed } else { key };
    let matches = |known: &&str| *known == spelt || (known.ends_with('.') && spelt.starts_with(known));
    if READ.iter().chain(OF_OTHERS).any(matches) || calve_store::internal::is_storage_property(key) {
        return None;
    }
    let names = READ.iter().chain(calve_store::internal::STORAGE_PROPERTIES);
    let nearest = names.map(|known| (strsim::damerau_levenshtein(known, &dashed), known)).min();
    let key = crate::errors::shown_key(key);
    Some(match nearest.filter(|(distance, _)| *distance <= 1 + key.len() / 6) {
        Some((_, known)) => format!("the property {key:?} is unknown and ignored; did you mean {known:?}?"),
        // A bare secret in base64 ends with `=`.
        None if value.trim_matches('=').is_empty() => {
            "a property without a value is unknown and ignored".into()
        }
        None => format!("the property {key:?} is unknown and ignored"),
    })
}
