//! Sorts what a cloud answered by what the caller should do next.

use std::error::Error;

use calve_core::{ErrorKind, PortError};
use object_store::client::HttpErrorKind;

use super::tap::{Attempt, Trace};
use super::xml::Element;
use crate::remote::{Created, causes};
use crate::secrets::RequestSecrets;

/// A request that did not succeed.
pub(super) struct Failure {
    cause: Cause,
    in_doubt: bool,
    retry_after: Option<String>,
    credentials_hint: &'static str,
}

enum Cause {
    Rejected(Rejection),
    Unanswered(HttpErrorKind, String),
    /// Before the request was sent, or after its success.
    Local(Box<PortError>),
}

/// A store's own words on a request, or on one key of a bulk delete.
pub(super) struct Rejection {
    status: Option<u16>,
    code: String,
    message: String,
}

impl Failure {
    pub(super) fn new(error: &(dyn Error + 'static), trace: Trace, credentials_hint: &'static str) -> Self {
        let mut sources = std::iter::successors(Some(error), |&cause| cause.source());
        let ours = sources.find_map(|cause| cause.downcast_ref::<PortError>());
        let local = |kind, message| PortError::new(kind, "", message);
        let cause = match (ours, &trace.last) {
            (Some(ours), _) => {
                let error =
                    local(ours.kind(), ours.to_string()).with_hint(ours.hint().unwrap_or(credentials_hint));
                Cause::Local(error.into())
            }
            (None, Attempt::NotSent) => {
                let message = format!("found no usable credentials: {}", causes(error));
                Cause::Local(local(ErrorKind::Denied, message).with_hint(credentials_hint).into())
            }
            (None, Attempt::Unanswered(kind, message)) => Cause::Unanswered(*kind, message.clone()),
            (None, Attempt::Answered(reply, _)) if reply.status.is_success() => {
                Cause::Local(local(ErrorKind::Other, format!("unexpected reply: {}", causes(error))).into())
            }
            (None, Attempt::Answered(reply, body)) => {
                let mut rejection = Rejection::new(&Element::parse(body).unwrap_or_default(), &trace.secrets);
                rejection.status = Some(reply.status.as_u16());
                if let Some(code) = trace.header("x-ms-error-code") {
                    code.clone_into(&mut rejection.code);
                }
                Cause::Rejected(rejection)
            }
        };
        let retry_after = trace.header("retry-after").map(str::to_owned);
        Self { cause, in_doubt: trace.in_doubt, retry_after, credentials_hint }
    }

    /// Whether the store turned the request down for good, without saying why.
    pub(super) fn is_unexplained(&self) -> bool {
        matches!(&self.cause, Cause::Rejected(Rejection { status: Some(..500), code, .. }) if code.is_empty())
    }

    pub(super) fn is_unreachable(&self) -> bool {
        matches!(self.cause, Cause::Unanswered(HttpErrorKind::Connect | HttpErrorKind::Timeout, _))
    }

    /// For a request that reads or deletes one file, which may turn out to be missing.
    pub(super) fn of_file(&self, path: &str) -> PortError {
        match &self.cause {
            Cause::Rejected(rejection) if rejection.is_missing_key() => PortError::not_found(path),
            _ => self.of_request(path),
        }
    }

    /// For any other request. Its 404 is about the bucket or the endpoint.
    pub(super) fn of_request(&self, subject: &str) -> PortError {
        match &self.cause {
            Cause::Rejected(rejection) => calve_retry::with_retry_after(
                rejection.to_error(subject, self.credentials_hint),
                self.retry_after.as_deref(),
            ),
            Cause::Unanswered(HttpErrorKind::Connect, message) => {
                let error =
                    PortError::new(ErrorKind::Transient, subject, format!("cannot connect to {message}"));
                calve_retry::unreachable(error.with_hint("Check the endpoint and the network."))
            }
            Cause::Unanswered(_, message) => {
                PortError::new(ErrorKind::Transient, subject, format!("no whole reply from {message}"))
            }
            Cause::Local(error) => {
                let named = PortError::new(error.kind(), subject, error.message());
                error.hint().into_iter().fold(named, PortError::with_hint)
            }
        }
    }

    pub(super) fn of_create(&self, path: &str) -> Result<Created, PortError> {
        if let Cause::Rejected(Rejection { status: Some(status @ (304 | 409 | 412)), code, .. }) = &self.cause
        {
            // S3's 409 only says that another write was under way.
            let is_certain = !self.in_doubt && (*status != 409 || code == "BlobAlreadyExists");
            return Ok(if is_certain { Created::Existed } else { Created::ExistedOnRetry });
        }
        let error = self.of_request(path);
        if self.in_doubt && !error.is_retryable() {
            let message = format!("the write may have landed: {}", error.message());
            return Err(PortError::new(ErrorKind::Transient, path, message));
        }
        Err(error)
    }
}

impl Rejection {
    /// Takes the code and the message only. The rest of an error document quotes signatures and tokens.
    pub(super) fn new(error: &Element, secrets: &RequestSecrets) -> Self {
        let line = |name| error.text_of(name).and_then(|text| text.lines().next()).unwrap_or_default();
        Self { status: None, code: line("Code").to_owned(), message: secrets.hide(line("Message")) }
    }

    pub(super) fn is_missing_key(&self) -> bool {
        matches!(self.code.as_str(), "NoSuchKey" | "BlobNotFound" | "PathNotFound")
            || self.code.is_empty() && self.status == Some(404)
    }

    /// Never [`ErrorKind::NotFound`].
    pub(super) fn to_error(&self, subject: &str, credentials_hint: &str) -> PortError {
        let kind = match (self.code.as_str(), self.status) {
            ("SlowDown" | "ServerBusy" | "TooManyRequests" | "ServiceUnavailable", _)
            | (_, Some(429 | 503)) => ErrorKind::Throttled,
            ("NotImplemented", _) | (_, Some(501)) => ErrorKind::Other,
            ("InternalError" | "RequestTimeout" | "OperationAborted", _) | (_, Some(408 | 500..)) => {
                ErrorKind::Transient
            }
            (
                "AccessDenied"
                | "AllAccessDisabled"
                | "ExpiredToken"
                | "InvalidToken"
                | "TokenRefreshRequired",
                _,
            )
            | (_, Some(401 | 403)) => ErrorKind::Denied,
            ("NoSuchBucket" | "AuthorizationHeaderMalformed", _) | (_, Some(300..=399 | 404)) => {
                ErrorKind::Config
            }
            _ => ErrorKind::Other,
        };
        let status = self.status.map(|status| format!("HTTP {status}")).unwrap_or_default();
        let parts = [status.as_str(), &self.code, &self.message];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        let error = PortError::new(kind, subject, format!("the store answered {}", parts.join(": ")));
        match kind {
            ErrorKind::Denied => error.with_hint(credentials_hint),
            ErrorKind::Config => {
                error.with_hint("Check the name of the bucket, the endpoint and the region.")
            }
            _ => error,
        }
    }
}
