//! AWS credentials, regions and request signing, shared by S3, KMS, Glue and REST catalogs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::meta::region::ProvideRegion;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;
use calve_core::{ErrorKind, PortError};
use http::{HeaderMap, HeaderValue, Method};
use tokio::sync::Mutex;

use crate::authorities::Bundle;
use crate::cloud::header_safe;
use crate::properties::{Properties, bad_setting, environment};
use crate::remote::causes;
use crate::unsupported;

const RENEW_AHEAD: Duration = Duration::from_secs(300);
const MIN_RENEW_INTERVAL: Duration = Duration::from_secs(10);
const CHAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// Answers for global services, and tells where a bucket is.
pub(crate) const DEFAULT_REGION: &str = "us-east-1";

/// Who calls one AWS service, and in which region. Clones share their credentials.
#[derive(Clone)]
pub struct AwsSession {
    service: String,
    region: Option<String>,
    profile: Option<String>,
    provider: SharedCredentialsProvider,
    cached: Arc<Mutex<Option<Lease>>>,
}

/// Credentials, and the time at which to ask for new ones.
type Lease = (Credentials, Option<SystemTime>);

/// What a signature covers.
struct Unsigned<'a> {
    method: &'a Method,
    url: &'a str,
    headers: &'a HeaderMap,
    body: SignableBody<'a>,
}

impl AwsSession {
    /// Reads the properties of `service` (`s3`, `glue`, `rest` or `kms`), then those of `client`, and
    /// leaves the rest to the standard chain: environment, profiles, SSO, web identity, container, instance.
    ///
    /// The names are `access-key-id`, `secret-access-key`, `session-token`, `profile-name`, `role-arn`,
    /// and `region` or `signing-region`. Credentials are fetched when they are first needed.
    pub async fn new(properties: &BTreeMap<String, String>, service: &str) -> Result<Self, PortError> {
        let properties = Properties(properties);
        let own = |name: &str| properties.get(&format!("{service}.{name}"));
        let setting = |name: &str| own(name).or_else(|| properties.get(&format!("client.{name}")));
        let profile = setting("profile-name").map(str::to_owned);
        let region =
            own("signing-region").or(setting("region")).or(properties.get("client.assume-role.region"));
        let region = match region {
            Some(region) => Some(region.to_owned()),
            None => ambient_region(profile.as_deref()).await,
        };
        let keys = match static_keys(properties, service)? {
            None => static_keys(properties, "client")?,
            keys => keys,
        };
        unsupported::refuse(properties, unsupported::AWS)?;
        if keys.is_none() {
            unsupported::refuse(properties, unsupported::AWS_WITHOUT_KEYS)?;
        }
        let role = setting("role-arn").or(properties.get("client.assume-role.arn"));
        let provider = match (keys, role) {
            (Some(keys), None) => SharedCredentialsProvider::new(keys),
            (keys, role) => {
                let config = load_config(region.as_deref(), profile.as_deref(), keys).await;
                let session_name =
                    setting("role-session-name").or(properties.get("client.assume-role.session-name"));
                match role {
                    Some(role) => {
                        let mut builder =
                            AssumeRoleProvider::builder(role).session_name(session_name.unwrap_or("calve"));
                        if let Some(id) = properties.get("client.assume-role.external-id") {
                            builder = builder.external_id(id);
                        }
                        let tags = Vec::from_iter(properties.below("client.assume-role.tags."));
                        if !tags.is_empty() {
                            builder = builder.tags(tags);
                        }
                        SharedCredentialsProvider::new(builder.configure(&config).build().await)
                    }
                    None => config.credentials_provider().ok_or_else(|| no_credentials(service))?,
                }
            }
        };
        Ok(Self { service: service.to_owned(), region, profile, provider, cached: Arc::default() })
    }

    /// The region, or an error that says how to set one.
    pub fn region(&self) -> Result<&str, PortError> {
        self.region.as_deref().ok_or_else(|| {
            bad_setting("client.region", format!("no AWS region is set for {}", self.service))
                .with_hint("Set this property or AWS_REGION, or give the AWS profile a region.")
        })
    }

    /// The endpoint that `AWS_ENDPOINT_URL_<SERVICE>`, `AWS_ENDPOINT_URL` or the profile sets, if any.
    pub async fn ambient_endpoint(&self) -> Option<String> {
        if environment("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
        {
            return None;
        }
        let own = format!("AWS_ENDPOINT_URL_{}", self.service.to_ascii_uppercase());
        if let Some(endpoint) = environment(&own).or_else(|| environment("AWS_ENDPOINT_URL")) {
            return Some(endpoint);
        }
        self.in_profile("endpoint_url").await
    }

    /// The certificate authorities that `AWS_CA_BUNDLE` or the profile names, if any.
    pub(crate) async fn ambient_authorities(&self) -> Result<Option<Bundle>, PortError> {
        match environment("AWS_CA_BUNDLE") {
            Some(path) => Some(Bundle::read("AWS_CA_BUNDLE", &path)),
            None => self.in_profile("ca_bundle").await.map(|path| Bundle::read("ca_bundle", &path)),
        }
        .transpose()
    }

    async fn in_profile(&self, name: &str) -> Option<String> {
        let (files, variables, paths) = Default::default();
        let profiles =
            aws_config::profile::load(&files, &variables, &paths, self.profile.clone().map(Into::into));
        profiles.await.ok()?.get(name).map(str::to_owned)
    }

    /// Signs `request` with Signature Version 4, for the service that AWS knows as `signing_name`.
    ///
    /// Call it last, since it covers the headers and the body. It replaces any `Authorization` header.
    pub async fn sign(&self, request: &mut reqwest::Request, signing_name: &str) -> Result<(), PortError> {
        let body = request.body().map_or(Some(&[][..]), reqwest::Body::as_bytes);
        let unsigned = Unsigned {
            method: request.method(),
            url: request.url().as_str(),
            headers: request.headers(),
            body: body.map_or(SignableBody::UnsignedPayload, SignableBody::Bytes),
        };
        let signature =
            self.signature(unsigned, signing_name, self.region()?, SigningSettings::default()).await?;
        request.headers_mut().extend(signature);
        Ok(())
    }

    /// Like [`sign`](Self::sign), by S3's rule that a path is signed just as it is sent.
    pub(crate) async fn sign_for_bucket<B>(
        &self,
        request: &mut http::Request<B>,
        body: &[u8],
        signing_name: &str,
        region: &str,
    ) -> Result<(), PortError> {
        let mut settings = SigningSettings::default();
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        let (url, body) = (&request.uri().to_string(), SignableBody::Bytes(body));
        let unsigned = Unsigned { method: request.method(), url, headers: request.headers(), body };
        let signature = self.signature(unsigned, signing_name, region, settings).await?;
        request.headers_mut().extend(signature);
        Ok(())
    }

    /// The headers that sign a request.
    async fn signature(
        &self,
        Unsigned { method, url, headers, body }: Unsigned<'_>,
        signing_name: &str,
        region: &str,
        mut settings: SigningSettings,
    ) -> Result<HeaderMap, PortError> {
        let failed = |error: &dyn fmt::Display| {
            PortError::new(ErrorKind::Config, &self.service, format!("cannot sign the request: {error}"))
        };
        let credentials = self.credentials().await?;
        header_safe("AWS access key id", credentials.access_key_id())?;
        header_safe("AWS session token", credentials.session_token().unwrap_or_default())?;
        let identity = credentials.into();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(region)
            .name(signing_name)
            .time(SystemTime::now())
            .settings(settings)
            .build()
            .map_err(|error| failed(&error))?;
        let headers = headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let signed = SignableRequest::new(method.as_str(), url, headers, body)
            .and_then(|signable| aws_sigv4::http_request::sign(signable, &parameters.into()))
            .map_err(|error| failed(&error))?;
        let mut signature = HeaderMap::new();
        for header in signed.into_parts().0.into_parts().0 {
            let mut value = HeaderValue::from_str(header.value()).map_err(|error| failed(&error))?;
            value.set_sensitive(true);
            signature.insert(header.name(), value);
        }
        Ok(signature)
    }

    pub(crate) async fn credentials(&self) -> Result<Credentials, PortError> {
        let mut cached = self.cached.lock().await;
        let now = SystemTime::now();
        if let Some((credentials, renew_at)) = &*cached
            && renew_at.is_none_or(|due| now < due)
        {
            return Ok(credentials.clone());
        }
        let fetched = tokio::time::timeout(CHAIN_TIMEOUT, self.provider.provide_credentials()).await;
        let fetched = fetched.unwrap_or_else(|_| Err(CredentialsError::provider_timed_out(CHAIN_TIMEOUT)));
        let credentials = match (fetched, &*cached) {
            (Ok(credentials), _) => credentials,
            (Err(_), Some((old, _))) if old.expiry().is_some_and(|expiry| now < expiry) => old.clone(),
            (Err(error), _) => return Err(self.credentials_error(&error)),
        };
        let early = |expiry: SystemTime| expiry.checked_sub(RENEW_AHEAD).unwrap_or(now);
        let renew_at =
            credentials.expiry().map(|expiry| early(expiry).max(now + MIN_RENEW_INTERVAL).min(expiry));
        *cached = Some((credentials.clone(), renew_at));
        Ok(credentials)
    }

    fn credentials_error(&self, error: &CredentialsError) -> PortError {
        if let CredentialsError::CredentialsNotLoaded(_) = error {
            return no_credentials(&self.service);
        }
        PortError::new(ErrorKind::Denied, "AWS credentials", causes(error))
            .with_hint("Check the AWS profile or role; an SSO profile may need `aws sso login`.")
    }
}

impl fmt::Debug for AwsSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AwsSession")
            .field("service", &self.service)
            .field("region", &self.region)
            .finish_non_exhaustive()
    }
}

/// The three parts come from one family of properties, never from two.
fn static_keys(properties: Properties<'_>, family: &str) -> Result<Option<Credentials>, PortError> {
    let [id, secret, token] =
        ["access-key-id", "secret-access-key", "session-token"].map(|name| format!("{family}.{name}"));
    match (properties.get(&id), properties.get(&secret)) {
        (Some(id), Some(secret)) => Ok(Some(Credentials::new(
            id,
            secret,
            properties.get(&token).map(str::to_owned),
            None,
            "properties",
        ))),
        (Some(_), None) => Err(bad_setting(&secret, format!("must be set together with {id}"))),
        (None, Some(_)) => Err(bad_setting(&id, format!("must be set together with {secret}"))),
        (None, None) => Ok(None),
    }
}

/// Unlike the SDK, this does not ask the instance-metadata service, which takes seconds to fail off EC2.
async fn ambient_region(profile: Option<&str>) -> Option<String> {
    if let Some(region) = environment("AWS_REGION").or_else(|| environment("AWS_DEFAULT_REGION")) {
        return Some(region);
    }
    let mut builder = ProfileFileRegionProvider::builder();
    if let Some(profile) = profile {
        builder = builder.profile_name(profile);
    }
    ProvideRegion::region(&builder.build()).await.map(|region| region.to_string())
}

async fn load_config(region: Option<&str>, profile: Option<&str>, keys: Option<Credentials>) -> SdkConfig {
    let region = Region::new(region.unwrap_or(DEFAULT_REGION).to_owned());
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).region(region.clone());
    if let Some(profile) = profile {
        // A profile that is named beats keys in the environment, as with the AWS command line.
        let config = ProviderConfig::without_region().with_region(Some(region));
        let named = ProfileFileCredentialsProvider::builder().configure(&config).profile_name(profile);
        loader = loader.profile_name(profile).credentials_provider(named.build());
    }
    if let Some(keys) = keys {
        loader = loader.credentials_provider(keys);
    }
    loader.load().await
}

fn no_credentials(service: &str) -> PortError {
    PortError::new(ErrorKind::Denied, "AWS credentials", "none were found").with_hint(format!(
        "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the properties \
         {service}.access-key-id and {service}.secret-access-key."
    ))
}
