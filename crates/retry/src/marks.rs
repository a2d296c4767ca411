//! What an error says about trying again. It travels as the error's source.

use std::error::Error;
use std::time::{Duration, SystemTime};

use calve_core::PortError;

#[derive(Debug, thiserror::Error)]
enum Mark {
    #[error("the service asked for a wait of {} s", .0.as_secs())]
    RetryAfter(Duration),
    #[error("no connection could be made")]
    Unreachable,
    #[error("no attempt is left")]
    GivenUp(#[source] PortError),
}

fn marks(error: &PortError) -> impl Iterator<Item = &Mark> {
    std::iter::successors(error.source(), |&cause| cause.source()).filter_map(|cause| cause.downcast_ref())
}

/// Adds the value of a `Retry-After` header, which is a number of seconds or a date.
pub fn with_retry_after(error: PortError, header: Option<&str>) -> PortError {
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    let parse = |text: &str| match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(text).ok().map(until),
    };
    match header.map(str::trim).and_then(parse) {
        Some(wait) => error.with_source(Mark::RetryAfter(wait)),
        None => error,
    }
}

/// Says that no connection could be made. If the service has never answered, its address or its certificate is
/// most likely wrong, and the error is not waited out.
pub fn unreachable(error: PortError) -> PortError {
    error.with_source(Mark::Unreachable)
}

/// Whether the request has had all of its attempts.
pub fn is_given_up(error: &PortError) -> bool {
    marks(error).any(|mark| matches!(mark, Mark::GivenUp(_)))
}

/// Whether the fault may pass, and has not been waited for yet.
pub fn is_worth_repeating(error: &PortError) -> bool {
    error.is_retryable() && !is_given_up(error)
}

pub(crate) fn given_up(error: PortError) -> PortError {
    error.clone().with_source(Mark::GivenUp(error))
}

pub(crate) fn is_unreachable(error: &PortError) -> bool {
    marks(error).any(|mark| matches!(mark, Mark::Unreachable))
}

pub(crate) fn retry_after(error: &PortError) -> Option<Duration> {
    marks(error).find_map(|mark| if let Mark::RetryAfter(wait) = mark { Some(*wait) } else { None })
}
