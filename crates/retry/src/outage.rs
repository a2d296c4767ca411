//! How long each service has been failing. Times are milliseconds, and come from the caller.

use std::collections::HashMap;
use std::time::Duration;

/// An attempt that fails after longer than this was at work for the rest of its time, as a large download is.
const LONGEST_SILENCE_MS: i64 = 60_000;
/// After this many lines about one service, they come at [`LATER_LOG_INTERVAL_MS`].
const FIRST_LINES: u32 = 20;
const LOG_INTERVAL_MS: i64 = 1_000;
const LATER_LOG_INTERVAL_MS: i64 = 30_000;

/// The kind of a request. A service may fail one kind while it answers the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    /// A load, a listing or a download.
    Read,
    /// A commit or an upload.
    Write,
    /// The delete of one of calve's own files.
    Delete,
    /// The delete of a batch of garbage, which may lie under another prefix or in another bucket.
    DeleteBatch,
}

pub(crate) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

/// An attempt that failed.
#[derive(Clone, Copy)]
pub(crate) struct Failed {
    pub(crate) started_ms: i64,
    pub(crate) now_ms: i64,
    /// Whether it was the first of its request.
    pub(crate) is_first: bool,
}

impl Failed {
    pub(crate) fn since_ms(self) -> i64 {
        self.started_ms.max(self.now_ms - LONGEST_SILENCE_MS)
    }
}

/// Failures without an answer between them.
#[derive(Clone, Copy)]
struct Outage {
    since_ms: i64,
    /// When its first and its last failure became known.
    first_ms: i64,
    last_ms: i64,
    /// The time past the limit that was lost on requests which began when it was known.
    lost_ms: i64,
}

#[derive(Default)]
struct Health {
    answered_ms: Option<i64>,
    outage: Option<Outage>,
}

impl Health {
    fn answer(&mut self, now_ms: i64) {
        *self = Self { answered_ms: Some(now_ms), outage: None };
    }

    /// Returns when the outage began.
    fn fail(&mut self, failed: Failed, limit_ms: i64) -> i64 {
        let since_ms = failed.since_ms().max(self.answered_ms.unwrap_or(i64::MIN));
        // Nothing is known of a service that was left alone for long.
        let known = self.outage.filter(|outage| failed.started_ms - outage.last_ms <= limit_ms);
        let mut outage =
            known.unwrap_or(Outage { since_ms, first_ms: failed.now_ms, last_ms: failed.now_ms, lost_ms: 0 });
        outage.last_ms = failed.now_ms;
        if failed.is_first && failed.started_ms >= outage.first_ms {
            outage.lost_ms += (failed.now_ms - failed.started_ms.max(outage.since_ms + limit_ms)).max(0);
        }
        self.outage.insert(outage).since_ms
    }

    /// Past the limit, each new request still gets one attempt, since only one table may have been at fault. That
    /// ends for a while when those attempts fail too, and cost time.
    fn is_dead(&self, now_ms: i64, limit_ms: i64) -> bool {
        self.outage.is_some_and(|it| it.lost_ms > limit_ms / 5 && now_ms - it.last_ms < limit_ms / 2)
    }
}

#[derive(Default)]
pub(crate) struct Service {
    whole: Health,
    by_request: [Health; 4],
    /// Whether a connection was ever made.
    pub(crate) was_reached: bool,
    quiet_until_ms: Option<i64>,
    lines: u32,
    unlogged_waits: u64,
}

impl Service {
    /// If this wait is to be logged, how many were not since the last line. One line stands for all waits that
    /// begin during its own.
    pub(crate) fn log_wait(&mut self, now_ms: i64, wait_ms: i64) -> Option<u64> {
        if self.quiet_until_ms.is_some_and(|until_ms| now_ms < until_ms) {
            self.unlogged_waits += 1;
            return None;
        }
        self.lines = self.lines.saturating_add(1);
        let interval_ms = if self.lines < FIRST_LINES { LOG_INTERVAL_MS } else { LATER_LOG_INTERVAL_MS };
        self.quiet_until_ms = Some(now_ms + wait_ms.max(interval_ms));
        Some(std::mem::take(&mut self.unlogged_waits))
    }
}

/// What one run knows of its services.
#[derive(Default)]
pub(crate) struct Outages {
    /// Of all services together, so that a broken network is waited for once.
    network: Health,
    services: HashMap<String, Service>,
}

impl Outages {
    pub(crate) fn service(&mut self, name: &str) -> &mut Service {
        self.services.entry(name.to_owned()).or_default()
    }

    pub(crate) fn answer(&mut self, name: &str, request: Request, now_ms: i64) {
        self.network.answer(now_ms);
        let service = self.service(name);
        service.was_reached = true;
        service.whole.answer(now_ms);
        service.by_request[request as usize].answer(now_ms);
    }

    /// Returns when the longest outage that concerns this request began.
    pub(crate) fn fail(&mut self, name: &str, request: Request, failed: Failed, limit_ms: i64) -> i64 {
        let of_network = self.network.fail(failed, limit_ms);
        let service = self.service(name);
        let of_request = service.by_request[request as usize].fail(failed, limit_ms);
        of_network.min(of_request).min(service.whole.fail(failed, limit_ms))
    }

    pub(crate) fn is_dead(&self, name: &str, request: Request, now_ms: i64, limit_ms: i64) -> bool {
        let healths = self.services.get(name).map(|it| [&it.whole, &it.by_request[request as usize]]);
        healths.into_iter().flatten().any(|health| health.is_dead(now_ms, limit_ms))
    }
}
