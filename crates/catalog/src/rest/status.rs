//! What a status code means.

use calve_core::{ErrorKind, PortError};
use serde_json::Value;

use crate::http::Reply;

/// Whether a change may have been made in spite of this answer.
pub(super) fn is_unclear(reply: &Reply) -> bool {
    reply.status.is_server_error() || matches!(reply.status.as_u16(), 302 | 303 | 408 | 499)
}

/// Whether the same request may work later.
pub(super) fn may_pass(reply: &Reply) -> bool {
    matches!(kind(reply), ErrorKind::Transient | ErrorKind::Throttled)
}

fn kind(reply: &Reply) -> ErrorKind {
    match reply.status.as_u16() {
        401 | 403 | 419 => ErrorKind::Denied,
        429 => ErrorKind::Throttled,
        408 | 500 | 502..=599 => ErrorKind::Transient,
        _ => ErrorKind::Other,
    }
}

/// The `message` of an error's body, its `type` if it has none, or nothing.
fn error_message(reply: &Reply) -> String {
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let said = [&body["error"]["message"], &body["error"]["type"], &body["message"]];
    reply.quote(said.into_iter().find_map(Value::as_str).unwrap_or_default())
}

pub(super) fn status_error(subject: &str, reply: &Reply) -> PortError {
    let hint = match reply.status.as_u16() {
        300..=399 => "Set `uri` to the address that the catalog has moved to.",
        401 | 419 => "Set `token` or `credential`, or renew the one that is set.",
        403 => "Ask the catalog's owner for the right to read and to commit to the table.",
        408 | 429 | 500..=599 => "Try again later.",
        _ => "The catalog's log may say more.",
    };
    let message = match error_message(reply) {
        said if said.is_empty() => format!("the catalog answered {}", reply.status),
        said => format!("the catalog answered {}: {said}", reply.status),
    };
    reply.error(kind(reply), subject, message).with_hint(hint)
}

/// The `type` of an error's body.
pub(super) fn error_type(reply: &Reply) -> Option<String> {
    serde_json::from_slice::<Value>(&reply.body).ok()?["error"]["type"].as_str().map(str::to_owned)
}

/// For a look at other tables, where a denial only warns. A token that has lapsed says nothing of the user's rights.
pub(super) fn unless_forbidden(error: PortError, reply: &Reply) -> PortError {
    if !matches!(reply.status.as_u16(), 401 | 419) {
        return error;
    }
    error
        .hint()
        .into_iter()
        .fold(PortError::new(ErrorKind::Other, error.subject(), error.message()), PortError::with_hint)
}
