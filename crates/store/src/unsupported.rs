//! The properties that ask for an identity which calve cannot take.
//!
//! Ignoring one would make calve act as whoever the host happens to be.

use calve_core::{CallerSetting, ErrorKind, PortError};

use crate::properties::Properties;

/// A property, and the values of it that ask for what calve does anyway.
type Rule = (&'static str, &'static [&'static str]);

const AWS_FACTORIES: &[&str] = &[
    "org.apache.iceberg.aws.AssumeRoleAwsClientFactory",
    "org.apache.iceberg.aws.AwsClientFactories$DefaultAwsClientFactory",
    "org.apache.iceberg.aws.s3.DefaultS3FileIOAwsClientFactory",
];

pub(crate) const AWS: &[Rule] = &[("client.factory", AWS_FACTORIES)];
/// In Java too, fixed keys beat a provider.
pub(crate) const AWS_WITHOUT_KEYS: &[Rule] = &[(
    "client.credentials-provider",
    &["software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"],
)];
pub(crate) const S3: &[Rule] = &[
    ("glue.lakeformation-enabled", &["false"]),
    ("s3.access-grants.enabled", &["false"]),
    ("s3.client-factory-impl", AWS_FACTORIES),
];
pub(crate) const GCS: &[Rule] = &[("gcs.impersonate.service-account", &[])];
pub(crate) const AZURE: &[Rule] = &[("adls.credential", &[])];
pub(crate) const AZURE_WITHOUT_KEYS: &[Rule] = &[(
    "adls.token-credential-provider",
    &["org.apache.iceberg.azure.AdlsTokenCredentialProviders$DefaultTokenCredentialProvider"],
)];
pub(crate) const HDFS: &[Rule] = &[("hdfs.kerberos-ticket", &[]), ("hdfs.kerberos_ticket", &[])];

const ALL: [&[Rule]; 7] = [AWS, AWS_WITHOUT_KEYS, S3, GCS, AZURE, AZURE_WITHOUT_KEYS, HDFS];

/// Whether some value of the property `name` is refused.
pub(crate) fn is_refusable(name: &str) -> bool {
    ALL.into_iter().flatten().any(|(known, _)| *known == name)
}

pub(crate) fn refuse(properties: Properties<'_>, rules: &[Rule]) -> Result<(), PortError> {
    let is_broken = |(name, usual): &&Rule| {
        properties.get(name).is_some_and(|value| !usual.iter().any(|usual| usual.eq_ignore_ascii_case(value)))
    };
    let Some(&(name, usual)) = rules.iter().find(is_broken) else { return Ok(()) };
    let off = if usual == ["false"] { "false" } else { "" };
    Err(PortError::new(ErrorKind::Refused, name, "asks for an identity that calve cannot take")
        .with_setting_hint(
            "Your settings or the catalog's have it. To use calve's own credentials instead, add ",
            CallerSetting::Property(name.into(), off.into()),
            ".",
        ))
}
