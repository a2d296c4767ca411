//! The attempts of one request, and the waits between them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use calve_core::{Clock, ErrorKind, Location, PortError};

use crate::clock::Stopwatch;
use crate::marks::{given_up, is_given_up, is_unreachable, retry_after};
use crate::outage::{Failed, Outages, Request, millis};
use crate::stop::outlasts;

/// The property that says for how long a failing service is tried.
pub const LIMIT_PROPERTY: &str = "retry.total-timeout-ms";

/// More than a minute, and about two with a last attempt that meets silence.
const DEFAULT_LIMIT_MS: i64 = 75_000;
const LONGEST_LIMIT_MS: i64 = 86_400_000;
const FIRST_WAIT_MS: i64 = 100;
const LONGEST_WAIT_MS: i64 = 10_000;
/// For a service that has never taken a connection.
const ATTEMPTS_TO_REACH: u32 = 3;

/// The retry policy, with what one run has seen of its services. Clones share that.
#[derive(Clone)]
pub struct Retries {
    clock: Arc<dyn Clock>,
    limit_ms: i64,
    outages: Arc<Mutex<Outages>>,
}

impl Default for Retries {
    fn default() -> Self {
        Self {
            clock: Arc::new(Stopwatch(Instant::now())),
            limit_ms: DEFAULT_LIMIT_MS,
            outages: Arc::default(),
        }
    }
}

impl Retries {
    /// The policy with the limit that [`LIMIT_PROPERTY`] sets, if it is among `properties`.
    pub fn new(properties: &BTreeMap<String, String>) -> Result<Self, PortError> {
        let given = properties.get(LIMIT_PROPERTY).map(|text| text.trim()).filter(|text| !text.is_empty());
        let Some(given) = given else { return Ok(Self::default()) };
        let limit_ms =
            given.parse().ok().filter(|ms| (0..=LONGEST_LIMIT_MS).contains(ms)).ok_or_else(|| {
                PortError::new(
                    ErrorKind::Config,
                    LIMIT_PROPERTY,
                    "must be a number of milliseconds, up to a day",
                )
            })?;
        Ok(Self { limit_ms, ..Self::default() })
    }

    /// The same policy on another clock, for a run that has seen nothing yet.
    #[must_use]
    pub fn on(&self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, limit_ms: self.limit_ms, outages: Arc::default() }
    }

    /// Makes a request that is safe to repeat, and repeats it while its fault may pass.
    pub async fn run<T, F>(
        &self,
        service: &str,
        request: Request,
        call: impl Fn() -> F,
    ) -> Result<T, PortError>
    where
        F: Future<Output = Result<T, PortError>>,
    {
        let mut attempts = self.begin(service, request)?;
        loop {
            match call().await {
                Ok(answer) => {
                    attempts.answered();
                    return Ok(answer);
                }
                Err(error) => attempts.wait_after(error).await?,
            }
        }
    }

    /// Starts the first attempt of a request whose caller decides what may be repeated. It fails if `service`
    /// has been found dead.
    pub fn begin<'a>(&'a self, service: &'a str, request: Request) -> Result<Attempts<'a>, PortError> {
        let started_ms = self.clock.now_ms();
        if self.outages().is_dead(service, request, started_ms, self.limit_ms) {
            let message = format!("not tried, since it has been failing for over {} s", self.limit_ms / 1000);
            return Err(given_up(PortError::new(ErrorKind::Transient, service, message)));
        }
        Ok(Attempts {
            retries: self,
            service,
            request,
            started_ms,
            since_ms: None,
            failures: 0,
            waited_ms: 0,
        })
    }

    fn outages(&self) -> MutexGuard<'_, Outages> {
        self.outages.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One request. After each attempt, call one of its methods.
pub struct Attempts<'a> {
    retries: &'a Retries,
    service: &'a str,
    request: Request,
    /// When the latest attempt began.
    started_ms: i64,
    /// Since when it has been failing.
    since_ms: Option<i64>,
    failures: u32,
    /// It ends the attempts even if the clock stands still.
    waited_ms: i64,
}

impl Attempts<'_> {
    /// The service has done the request or a part of it, or has turned it down for good.
    pub fn answered(&mut self) {
        self.started_ms = self.retries.clock.now_ms();
        self.retries.outages().answer(self.service, self.request, self.started_ms);
        (self.since_ms, self.waited_ms) = (None, 0);
    }

    /// The attempt has failed, and must not be repeated.
    pub fn end(&mut self, error: PortError) -> PortError {
        match self.take_note(&error) {
            Some(_) => given_up(error),
            None => error,
        }
    }

    /// The attempt has failed. This waits until the next one is due, or returns the error if there is none.
    pub async fn wait_after(&mut self, error: PortError) -> Result<(), PortError> {
        let Some(failing_ms) = self.take_note(&error) else { return Err(error) };
        let Retries { clock, limit_ms, .. } = self.retries;
        let was_reached = self.retries.outages().service(self.service).was_reached;
        let left_ms = limit_ms - failing_ms.max(self.waited_ms);
        if left_ms <= 0 || (!was_reached && self.failures >= ATTEMPTS_TO_REACH) {
            return Err(given_up(error));
        }
        let longest_ms = (FIRST_WAIT_MS << (self.failures - 1).min(16)).min(LONGEST_WAIT_MS);
        let jitter_ms = (clock.random() % (longest_ms as u64 / 2)) as i64;
        let asked_ms = retry_after(&error).map_or(0, millis);
        // A wait that the service asks for may pass the limit, by as much as a silent attempt does.
        if asked_ms > left_ms + limit_ms * 3 / 5 {
            tracing::warn!(
                "{} asks for a wait of {} s, which {LIMIT_PROPERTY} forbids",
                self.service,
                asked_ms / 1000
            );
            return Err(given_up(error));
        }
        let wait_ms = (longest_ms - jitter_ms).min(left_ms).max(asked_ms);
        let sleep = async {
            self.log(&error, wait_ms, was_reached);
            clock.sleep(Duration::from_millis(wait_ms.unsigned_abs())).await;
        };
        if !outlasts(sleep).await {
            return Err(given_up(error));
        }
        (self.started_ms, self.waited_ms) = (clock.now_ms(), self.waited_ms + wait_ms);
        Ok(())
    }

    /// For how long the request or its service has been failing, if this is a fault to wait for.
    fn take_note(&mut self, error: &PortError) -> Option<i64> {
        // It is about another service, or about a request that this one is made of.
        if is_given_up(error) {
            return None;
        }
        if !error.is_retryable() {
            self.answered();
            return None;
        }
        self.failures += 1;
        let now_ms = self.retries.clock.now_ms();
        let failed = Failed { started_ms: self.started_ms, now_ms, is_first: self.failures == 1 };
        let mut outages = self.retries.outages();
        outages.service(self.service).was_reached |= !is_unreachable(error);
        let since_ms = outages.fail(self.service, self.request, failed, self.retries.limit_ms);
        Some(now_ms - since_ms.min(*self.since_ms.get_or_insert(failed.since_ms())))
    }

    fn log(&self, error: &PortError, wait_ms: i64, was_reached: bool) {
        let (seconds, now_ms) = (wait_ms as f64 / 1000.0, self.retries.clock.now_ms());
        let others =
            was_reached.then(|| self.retries.outages().service(self.service).log_wait(now_ms, wait_ms));
        match others.flatten() {
            None => tracing::debug!("waiting {seconds:.1} s to try again: {error}"),
            Some(0) => tracing::warn!("waiting {seconds:.1} s to try again: {error}"),
            Some(others) => {
                tracing::warn!("waiting {seconds:.1} s to try again, after {others} more waits: {error}")
            }
        }
    }
}

/// The name of the service that holds `path`. The buckets of one cloud fail together.
pub fn store_of(path: &str) -> String {
    let location = Location::parse(path);
    match location.scheme.to_ascii_lowercase().as_str() {
        _ if location.is_local() => "the local disk".to_owned(),
        "s3" | "s3a" | "s3n" => "S3".to_owned(),
        "gs" | "gcs" => "GCS".to_owned(),
        scheme => format!("{scheme}://{}", location.authority.rsplit('@').next().unwrap_or_default()),
    }
}
