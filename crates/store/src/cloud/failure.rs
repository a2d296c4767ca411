//! Sorts what a cloud answered by what the caller should do next.

use std::error::Error;

use calve_core::{ErrorKind, PortError};
use calve_retry::LoginHistory;
use object_store::client::{HttpError, HttpErrorKind};

use super::request::Reply;
use super::xml::Element;
use crate::remote::Created;
use crate::secrets::RequestSecrets;

/// A request that did not succeed.
pub(super) struct Failure {
    cause: Cause,
    /// The request may have taken effect without saying so.
    in_doubt: bool,
}

enum Cause {
    /// With what to do about a denial.
    Rejected(Rejection, &'static str),
    Unanswered(HttpErrorKind, String),
    /// Before the request was sent, or after its success.
    Local(Box<PortError>),
}

/// A store's own words on a request, or on one key of a bulk delete.
pub(super) struct Rejection {
    status: Option<u16>,
    code: String,
    message: String,
    retry_after: Option<String>,
}

impl Failure {
    /// A request that could not be addressed or signed.
    pub(super) fn unsent(error: &PortError, logins: &LoginHistory, credentials_hint: &str) -> Self {
        let kind = logins.kind_of_failure(error.kind());
        let named = PortError::new(kind, "", error).with_hint(error.hint().unwrap_or(credentials_hint));
        Self { cause: Cause::Local(named.into()), in_doubt: false }
    }

    pub(super) fn unanswered(host: &str, error: &HttpError) -> Self {
        let root = std::iter::successors(Some(error as &dyn Error), |&cause| cause.source()).last();
        let cause = Cause::Unanswered(error.kind(), format!("{host}: {}", root.unwrap_or(error)));
        Self { cause, in_doubt: error.kind() != HttpErrorKind::Connect }
    }

    pub(super) fn rejected(reply: &Reply, credentials_hint: &'static str) -> Self {
        let status = reply.status().as_u16();
        let mut rejection = Rejection {
            status: Some(status),
            retry_after: reply.header("retry-after").map(str::to_owned),
            ..Rejection::new(&reply.document(), &reply.secrets)
        };
        if let Some(code) = reply.header("x-ms-error-code") {
            code.clone_into(&mut rejection.code);
        }
        let in_doubt = !matches!(status, 300..=407 | 409..=499 | 501);
        Self { cause: Cause::Rejected(rejection, credentials_hint), in_doubt }
    }

    /// A reply that cannot be used.
    pub(super) fn unusable(error: PortError) -> Self {
        Self { cause: Cause::Local(error.into()), in_doubt: true }
    }

    fn rejection(&self) -> Option<&Rejection> {
        if let Cause::Rejected(rejection, _) = &self.cause { Some(rejection) } else { None }
    }

    /// Whether the store turned the request down for good, without saying why.
    pub(super) fn is_unexplained(&self) -> bool {
        self.rejection().is_some_and(|it| matches!(it.status, Some(..500)) && it.code.is_empty())
    }

    /// Whether the store denied this request, as opposed to the credentials.
    pub(super) fn may_hide_missing_key(&self) -> bool {
        self.rejection().is_some_and(|it| it.status == Some(403) && matches!(&*it.code, "AccessDenied" | ""))
    }

    /// Whether the answer is a 404 that names no cause, as a gateway gives for a route that it lacks.
    pub(super) fn is_bare_not_found(&self) -> bool {
        self.rejection().is_some_and(|it| it.status == Some(404) && it.code.is_empty())
    }

    /// Whether the answer is a 500 that names no cause, as a server gives for a case that it did not foresee.
    pub(super) fn is_bare_server_error(&self) -> bool {
        self.rejection().is_some_and(|it| it.status == Some(500) && it.code.is_empty())
    }

    /// Whether the store lacks a feature that the request uses, so that it took no effect.
    pub(super) fn is_not_implemented(&self) -> bool {
        self.rejection().is_some_and(|it| it.status == Some(501) || it.code == "NotImplemented")
    }

    /// Whether the store turned the request down for its form.
    pub(super) fn is_bad_request(&self) -> bool {
        self.rejection().is_some_and(|it| it.kind() == ErrorKind::Other)
    }

    /// Whether the store turned the request down for good, though not because the file is missing.
    pub(super) fn is_final(&self) -> bool {
        self.rejection().is_some_and(|it| matches!(it.kind(), ErrorKind::Denied | ErrorKind::Other))
    }

    /// Whether the request was not sent, for want of the right to it.
    pub(super) fn is_unsigned(&self) -> bool {
        matches!(&self.cause, Cause::Local(error) if error.kind() == ErrorKind::Denied)
    }

    pub(super) fn is_out_of_range(&self) -> bool {
        self.rejection().is_some_and(|it| it.status == Some(416))
    }

    pub(super) fn is_missing_upload(&self) -> bool {
        self.rejection().is_some_and(|it| it.code == "NoSuchUpload")
    }

    pub(super) fn is_unreachable(&self) -> bool {
        matches!(self.cause, Cause::Unanswered(HttpErrorKind::Connect | HttpErrorKind::Timeout, _))
    }

    /// For a request that reads or deletes one file, which may turn out to be missing.
    pub(super) fn of_file(&self, path: &str) -> PortError {
        match &self.cause {
            Cause::Rejected(rejection, _) if rejection.is_missing_key() => PortError::not_found(path),
            _ => self.of_request(path),
        }
    }

    /// For any other request. Its 404 is about the bucket or the endpoint.
    pub(super) fn of_request(&self, subject: &str) -> PortError {
        match &self.cause {
            Cause::Rejected(rejection, credentials_hint) => rejection.to_error(subject, credentials_hint),
            Cause::Unanswered(HttpErrorKind::Connect, message) if message.contains("certificate") => {
                PortError::new(ErrorKind::Config, subject, format!("cannot trust {message}"))
                    .with_hint("If a private authority signed the store's certificate, set ssl.cabundle to its PEM file.")
            }
            Cause::Unanswered(HttpErrorKind::Connect, message) => {
                let error = PortError::new(ErrorKind::Transient, subject, format!("cannot connect to {message}"));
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
        if let Some(Rejection { status: Some(status @ (304 | 409 | 412)), code, .. }) = self.rejection() {
            // S3's 409 only says that another write was under way.
            let is_certain = *status != 409 || code == "BlobAlreadyExists";
            return Ok(if is_certain { Created::Existed } else { Created::ExistedOnRetry });
        }
        Err(self.of_write(path))
    }

    /// Retryable if the write may have succeeded.
    pub(super) fn of_write(&self, path: &str) -> PortError {
        let error = self.of_request(path);
        if !self.in_doubt || error.is_retryable() {
            return error;
        }
        PortError::new(
            ErrorKind::Transient,
            path,
            format!("the write may have succeeded: {}", error.message()),
        )
    }
}

impl Rejection {
    /// Takes the code and the message only. The rest of an error document quotes signatures and tokens.
    pub(super) fn new(error: &Element, secrets: &RequestSecrets) -> Self {
        let line = |name| error.text_of(name).and_then(|text| text.lines().next()).unwrap_or_default();
        Self {
            status: None,
            code: line("Code").to_owned(),
            message: secrets.hide(line("Message")),
            retry_after: None,
        }
    }

    pub(super) fn is_missing_key(&self) -> bool {
        matches!(self.code.as_str(), "NoSuchKey" | "BlobNotFound" | "PathNotFound")
    }

    /// Never [`ErrorKind::NotFound`].
    fn kind(&self) -> ErrorKind {
        match (self.code.as_str(), self.status) {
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
        }
    }

    pub(super) fn to_error(&self, subject: &str, credentials_hint: &str) -> PortError {
        let kind = self.kind();
        let status = self.status.map(|status| format!("HTTP {status}")).unwrap_or_default();
        let parts = [status.as_str(), &self.code, &self.message];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        let error = PortError::new(kind, subject, format!("the store answered {}", parts.join(": ")));
        let error = calve_retry::with_retry_after(error, self.retry_after.as_deref());
        match kind {
            ErrorKind::Denied => error.with_hint(credentials_hint),
            ErrorKind::Config => {
                error.with_hint("Check the name of the bucket, the endpoint and the region.")
            }
            _ => error,
        }
    }
}
