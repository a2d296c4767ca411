//! AWS KMS.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use calve_core::{ErrorKind, KeyUnwrapper, PortError};
use reqwest::{Client, StatusCode, Url};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::aws::AwsSession;
use crate::cloud::parse_endpoint;
use crate::properties::{Properties, bad_setting};
use crate::remote::causes;
use crate::secrets::RequestSecrets;

pub(super) struct AwsKms {
    properties: BTreeMap<String, String>,
    /// Most tables of a catalog are not encrypted, so this is made on first use.
    connection: OnceCell<(AwsSession, Client, Url)>,
}

impl AwsKms {
    pub(super) fn new(properties: Properties<'_>) -> Self {
        Self { properties: properties.0.clone(), connection: OnceCell::new() }
    }

    async fn connect(&self) -> Result<(AwsSession, Client, Url), PortError> {
        let session = AwsSession::new(&self.properties, "kms").await?;
        let region = session.region()?;
        let endpoint = match Properties(&self.properties).get("kms.endpoint") {
            Some(endpoint) => Some(endpoint.to_owned()),
            None => session.ambient_endpoint().await,
        };
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        let endpoint = endpoint.unwrap_or_else(|| format!("kms.{region}.amazonaws.com{suffix}"));
        let client =
            Client::builder().connect_timeout(Duration::from_secs(3)).timeout(Duration::from_secs(30));
        let client = client.build().map_err(|error| bad_setting("AWS KMS", causes(&error)))?;
        Ok((session, client, parse_endpoint("kms.endpoint", &endpoint)?))
    }
}

#[async_trait]
impl KeyUnwrapper for AwsKms {
    async fn unwrap_key(&self, master_key_id: &str, wrapped: &[u8]) -> Result<Vec<u8>, PortError> {
        let subject = format!("KMS key {master_key_id}");
        let unanswered = |error: reqwest::Error| {
            let failure = PortError::new(ErrorKind::Transient, &subject, causes(&error));
            if error.is_connect() { calve_retry::unreachable(failure) } else { failure }
        };
        let (session, client, endpoint) = self.connection.get_or_try_init(|| self.connect()).await?;
        let algorithm = Properties(&self.properties).get("kms.encryption-algorithm-spec");
        let body = json!({
            "KeyId": master_key_id,
            "CiphertextBlob": BASE64_STANDARD.encode(wrapped),
            "EncryptionAlgorithm": algorithm.unwrap_or("SYMMETRIC_DEFAULT"),
        });
        let request = client.post(endpoint.clone()).header("content-type", "application/x-amz-json-1.1");
        let request = request.header("x-amz-target", "TrentService.Decrypt").body(body.to_string());
        let mut request = request.build().map_err(unanswered)?;
        session.sign(&mut request, "kms").await?;
        let secrets = RequestSecrets::of(request.headers(), None);
        let reply = client.execute(request).await.map_err(unanswered)?;
        let status = reply.status();
        let reply: Value =
            serde_json::from_slice(&reply.bytes().await.map_err(unanswered)?).unwrap_or_default();
        if !status.is_success() {
            return Err(rejection(&subject, status, &reply, &secrets));
        }
        let key = reply["Plaintext"].as_str().and_then(|key| BASE64_STANDARD.decode(key).ok());
        key.ok_or_else(|| PortError::invalid(&subject, "the reply of KMS holds no key"))
    }
}

fn rejection(subject: &str, status: StatusCode, reply: &Value, secrets: &RequestSecrets) -> PortError {
    let code = reply["__type"].as_str().and_then(|name| name.rsplit('#').next()).unwrap_or(status.as_str());
    // After its first line, a complaint about a signature quotes the session token.
    let detail = reply["message"].as_str().or(reply["Message"].as_str()).and_then(|text| text.lines().next());
    let detail = secrets.hide(detail.unwrap_or_default());
    let error = |kind| PortError::new(kind, subject, format!("KMS answered {code}: {detail}"));
    if code == "ThrottlingException" || status == StatusCode::TOO_MANY_REQUESTS {
        error(ErrorKind::Throttled)
    } else if status.is_server_error() {
        error(ErrorKind::Transient)
    } else {
        error(ErrorKind::Denied)
            .with_hint("Check the region, and that the AWS credentials allow kms:Decrypt on this key.")
    }
}
