//! Glue's JSON protocol.

use calve_core::{ErrorKind, PortError};
use calve_retry::Retries;
use calve_store::internal::aws::AwsSession;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, Url};
use serde_json::Value;

use crate::errors::config;
use crate::http::{self, Failure};
use crate::table::Properties;

pub(super) struct Client {
    http: http::Client,
    retries: Retries,
    session: AwsSession,
    endpoint: Url,
    catalog_id: Option<String>,
    pub(super) region: String,
}

/// A call that failed.
pub(super) struct Fault {
    /// Glue's name for it, if Glue answered.
    pub(super) code: String,
    pub(super) error: PortError,
    /// Whether the call may have taken effect all the same.
    pub(super) is_unclear: bool,
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self { code: String::new(), error: failure.error, is_unclear: failure.was_sent }
    }
}

impl Client {
    pub(super) async fn new(properties: &Properties, retries: Retries) -> Result<Self, PortError> {
        let session = AwsSession::new(properties, "glue").await?;
        let region = session.region()?;
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint = match properties.get("glue.endpoint") {
            Some(endpoint) => endpoint.clone(),
            None => {
                session.ambient_endpoint().await.unwrap_or_else(|| format!("https://glue.{region}.{domain}"))
            }
        };
        Ok(Self {
            http: http::client(properties)?,
            endpoint: http::url("glue.endpoint", &endpoint)?,
            catalog_id: properties.get("glue.id").map(|id| id.trim().to_owned()),
            region: region.to_string(),
            session,
            retries,
        })
    }

    /// Calls `action`, and again while the fault may pass. An `UpdateTable` in doubt is never repeated.
    pub(super) async fn call(&self, action: &str, subject: &str, mut input: Value) -> Result<Value, Fault> {
        if let Some(id) = &self.catalog_id {
            input["CatalogId"] = id.as_str().into();
        }
        let only_reads = action.starts_with("Get");
        let (http, kind) = match only_reads {
            true => (self.http.clone(), calve_retry::Request::Read),
            false => (self.http.for_commit(), calve_retry::Request::Write),
        };
        let mut attempts = self.retries.begin("Glue", kind).map_err(Failure::from)?;
        loop {
            match self.call_once(&http, action, subject, &input).await {
                Ok(output) => {
                    attempts.answered();
                    return Ok(output);
                }
                Err(fault) if fault.is_unclear && !only_reads => {
                    return Err(Fault { error: attempts.end(fault.error), ..fault });
                }
                Err(Fault { code, error, is_unclear }) => {
                    attempts.wait_after(error).await.map_err(|error| Fault { code, error, is_unclear })?;
                }
            }
        }
    }

    async fn call_once(
        &self,
        http: &http::Client,
        action: &str,
        subject: &str,
        input: &Value,
    ) -> Result<Value, Fault> {
        let target = HeaderValue::from_str(&format!("AWSGlue.{action}"))
            .map_err(|error| Failure::from(config(action, error, "Name one of Glue's actions.")))?;
        let mut request = Request::new(Method::POST, self.endpoint.clone());
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-amz-json-1.1"));
        request.headers_mut().insert("x-amz-target", target);
        *request.body_mut() = Some(input.to_string().into());
        self.session.sign(&mut request, "glue").await.map_err(Failure::from)?;

        let reply = http::send(http, request).await?;
        if reply.status.is_success() {
            let body = if reply.body.is_empty() { b"{}" } else { &reply.body[..] };
            return Ok(http::json(subject, body).map_err(|error| Failure { error, was_sent: true })?);
        }
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        // `namespace#Name:details`, where only the name is sure to be there.
        let code = body["__type"].as_str().unwrap_or_default().split(':').next().unwrap_or_default();
        let code = reply.quote(code.rsplit('#').next().unwrap_or_default());
        let is_unclear = reply.status.is_server_error()
            || matches!(reply.status.as_u16(), 408 | 499)
            || matches!(
                &*code,
                "OperationTimeoutException"
                    | "InternalServiceException"
                    | "FederationSourceRetryableException"
            );
        let (kind, hint) = match (&*code, reply.status.as_u16()) {
            ("EntityNotFoundException", _) => {
                (ErrorKind::NotFound, "Check the name, the region and `glue.id`.")
            }
            ("ThrottlingException", _) | (_, 429) => (ErrorKind::Throttled, "Try again later."),
            _ if is_unclear => (ErrorKind::Transient, "Try again later."),
            ("AccessDeniedException", _) => (
                ErrorKind::Denied,
                "Allow glue:GetTable and glue:UpdateTable; to list, glue:GetDatabases, glue:GetTables and glue:GetPartitions.",
            ),
            ("UnrecognizedClientException" | "InvalidSignatureException" | "ExpiredTokenException", _)
            | (_, 401 | 403) => (ErrorKind::Denied, "Check the AWS credentials and the region."),
            ("ResourceNumberLimitExceededException", _) => (
                ErrorKind::Other,
                "Delete old versions of the table in Glue, and leave glue.skip-archive on.",
            ),
            _ => (ErrorKind::Other, "Check the table in Glue, the region and `glue.endpoint`."),
        };
        let said = reply.quote(body["Message"].as_str().or(body["message"].as_str()).unwrap_or_default());
        let name = if code.is_empty() { reply.status.to_string() } else { code.clone() };
        let message = format!("Glue answered {action} with {name}: {said}");
        let error = reply.error(kind, subject, message.trim_end_matches([':', ' '])).with_hint(hint);
        Err(Fault { code, error, is_unclear })
    }
}
