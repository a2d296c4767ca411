//! The error that every port returns.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Why a port call failed, sorted by what the caller should do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// This very file or table does not exist. Never use it for a missing bucket or host.
    NotFound,
    /// The same call may work later.
    Transient,
    /// The service asked for fewer requests.
    Throttled,
    /// Credentials or keys are missing, or lack a permission.
    Denied,
    /// The bytes were read, but are damaged or break the specification.
    Invalid,
    /// Going on would not be safe.
    Refused,
    /// A setting is missing or wrong.
    Config,
    /// Anything else. Not retried.
    Other,
}

/// A failure, with the file, table or setting that it concerns.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{subject}: {message}")]
pub struct PortError {
    kind: ErrorKind,
    subject: String,
    message: String,
    hint: Option<String>,
    table_uuid: Option<Box<str>>,
}

impl PortError {
    /// Neither `subject` nor `message` may hold a secret.
    pub fn new(kind: ErrorKind, subject: impl Into<String>, message: impl Display) -> Self {
        Self { kind, subject: subject.into(), message: message.to_string(), hint: None, table_uuid: None }
    }

    /// The file at `path` does not exist.
    pub fn not_found(path: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, path, "no such file")
    }

    /// The file at `path` is damaged or breaks the specification.
    pub fn invalid(path: impl Into<String>, message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, path, message)
    }

    /// Adds the remedy, as one sentence.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub(crate) fn of_table(self, table_uuid: Option<String>) -> Self {
        Self { table_uuid: table_uuid.map(|uuid| uuid.to_ascii_lowercase().into()), ..self }
    }

    /// For a metadata file that cannot be parsed, the table that it still says it belongs to.
    pub(crate) fn table_uuid(&self) -> Option<&str> {
        self.table_uuid.as_deref()
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file, table or setting concerned.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// What went wrong, without the subject.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The remedy, if the adapter knows one.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// Whether the subject does not exist.
    pub fn is_not_found(&self) -> bool {
        self.kind == ErrorKind::NotFound
    }

    /// Whether the same call may work later.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::Transient | ErrorKind::Throttled)
    }
}
