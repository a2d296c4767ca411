//! The policy, on a clock that only waits and slow requests move.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use calve_core::{Clock, ErrorKind, PortError, async_trait};
use futures::FutureExt;
use futures::channel::oneshot;
use futures::executor::block_on;

use super::*;
use crate::outage::{Service, millis};

#[derive(Default)]
struct Virtual(AtomicI64);

#[async_trait]
impl Clock for Virtual {
    fn now_ms(&self) -> i64 {
        self.0.load(SeqCst)
    }

    async fn sleep(&self, duration: Duration) {
        self.0.fetch_add(millis(duration), SeqCst);
    }

    fn random(&self) -> u64 {
        self.now_ms().unsigned_abs() * 7919
    }
}

struct Run {
    clock: Arc<Virtual>,
    retries: Retries,
    attempts: Cell<u32>,
}

impl Run {
    fn new() -> Self {
        let clock = Arc::new(Virtual::default());
        Self { retries: Retries::default().on(clock.clone()), clock, attempts: Cell::new(0) }
    }

    fn seconds(&self) -> i64 {
        self.clock.now_ms() / 1000
    }

    /// A request whose every attempt takes `seconds`.
    fn ask(&self, to: (&str, Request), seconds: u64, answer: impl Fn() -> Result<(), PortError>) -> bool {
        let attempt = || async {
            self.attempts.set(self.attempts.get() + 1);
            self.clock.sleep(Duration::from_secs(seconds)).await;
            answer()
        };
        block_on(self.retries.run(to.0, to.1, attempt)).is_ok()
    }
}

const STORE: (&str, Request) = ("S3", Request::Read);
const DELETES: (&str, Request) = ("S3", Request::DeleteBatch);
const CATALOG: (&str, Request) = ("catalog", Request::Read);

fn busy() -> PortError {
    PortError::new(ErrorKind::Throttled, "s3://b/k", "SlowDown")
}

#[test]
fn each_outage_of_a_minute_is_ridden_out() {
    let run = Run::new();
    for _ in 0..3 {
        let end = run.seconds() + 70;
        assert!(run.ask(STORE, 0, || if run.seconds() < end { Err(busy()) } else { Ok(()) }));
    }
    assert!(run.attempts.get() < 3 * 25, "{}", run.attempts.get());
}

#[test]
fn a_dead_or_silent_service_costs_a_run_about_two_minutes_in_all() {
    for (silence, most) in [(0, 75), (1, 95), (30, 125), (45, 140)] {
        for failing in [STORE, DELETES] {
            let run = Run::new();
            for _ in 0..1000 {
                // Other requests work all the while.
                assert!(run.ask(if failing == STORE { CATALOG } else { STORE }, 0, || Ok(())));
                assert!(!run.ask(failing, silence, || Err(busy())));
            }
            assert!((75..=most).contains(&run.seconds()), "{silence}: {}", run.seconds());
        }
    }
}

#[test]
fn commits_that_meet_silence_end_after_the_second() {
    let run = Run::new();
    for _ in 0..1000 {
        assert!(run.ask(CATALOG, 0, || Ok(())));
        if let Ok(mut commit) = run.retries.begin("catalog", Request::Write) {
            block_on(run.clock.sleep(Duration::from_secs(60)));
            assert!(is_given_up(&commit.end(busy())));
        }
    }
    assert_eq!(run.seconds(), 120);
}

#[test]
fn a_broken_network_is_waited_for_once() {
    let run = Run::new();
    assert!([DELETES, CATALOG, STORE].iter().all(|to| !run.ask(*to, 0, || Err(busy()))));
    assert_eq!(run.seconds(), 75);
}

#[test]
fn one_request_that_hangs_does_not_condemn_its_service() {
    let run = Run::new();
    assert!(!run.ask(CATALOG, 45, || Err(busy())));
    assert!(run.ask(CATALOG, 0, || Ok(())));
    let end = run.seconds() + 60;
    assert!(run.ask(CATALOG, 0, || if run.seconds() < end { Err(busy()) } else { Ok(()) }));
}

#[test]
fn a_service_that_was_found_dead_is_tried_again_later() {
    let run = Run::new();
    (0..2).for_each(|_| assert!(!run.ask(STORE, 30, || Err(busy()))));
    assert!(!run.ask(STORE, 0, || panic!("it is dead")));
    block_on(run.clock.sleep(Duration::from_secs(80)));
    let end = run.seconds() + 60;
    assert!(run.ask(STORE, 0, || if run.seconds() < end { Err(busy()) } else { Ok(()) }));
}

#[test]
fn a_long_download_that_is_cut_is_tried_again() {
    let run = Run::new();
    assert!(run.ask(STORE, 600, || if run.attempts.get() == 1 { Err(busy()) } else { Ok(()) }));
}

#[test]
fn layers_do_not_stack() {
    let (run, outer) = (Run::new(), Cell::new(0));
    let inner = || {
        outer.set(outer.get() + 1);
        run.retries.run("S3", Request::Read, || async { Err::<(), _>(busy()) })
    };
    let error = block_on(Retries::default().run("table", Request::Read, inner)).unwrap_err();
    assert_eq!((outer.get(), run.seconds(), is_given_up(&error), error), (1, 75, true, busy()));
}

#[test]
fn a_lasting_error_is_not_repeated() {
    let run = Run::new();
    assert!(!run.ask(STORE, 0, || Err(PortError::not_found("s3://b/k"))));
    assert_eq!(run.attempts.get(), 1);
}

#[test]
fn a_wrong_address_fails_at_once_but_a_restart_is_waited_for() {
    let run = Run::new();
    assert!(!run.ask(CATALOG, 0, || Err(unreachable(busy()))));
    assert_eq!((run.attempts.get(), run.seconds()), (3, 0));
    assert!(run.ask(CATALOG, 0, || Ok(())));
    assert!(run.ask(CATALOG, 0, || if run.seconds() < 60 { Err(unreachable(busy())) } else { Ok(()) }));
}

#[test]
fn retry_after_is_obeyed_or_ends_the_request() {
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(100));
    for (header, waited) in
        [("30", Some(30..=30)), (" 120 ", Some(120..=120)), (&date, Some(40..=100)), ("soon", Some(0..=0))]
            .into_iter()
            .chain([("-1", Some(0..=0)), ("3600", None), ("1e18", None)])
    {
        let run = Run::new();
        let once =
            || if run.attempts.get() == 1 { Err(with_retry_after(busy(), Some(header))) } else { Ok(()) };
        assert_eq!(run.ask(STORE, 0, once), waited.is_some(), "{header}");
        assert!(waited.unwrap_or(0..=0).contains(&run.seconds()), "{header}: {}", run.seconds());
    }
}

#[test]
fn a_signal_ends_a_wait_but_no_request() {
    let (sender, receiver) = oneshot::channel();
    let (signal, retries) = (receiver.shared(), Retries::default());
    let slow = || async { Err::<(), _>(with_retry_after(busy(), Some("100"))) };
    let mut waiting = Box::pin(ending_waits_on(&signal, retries.run("S3", Request::Read, slow)));
    assert!((&mut waiting).now_or_never().is_none());
    drop(sender);
    assert_eq!(waiting.now_or_never(), Some(Err(busy())));

    let works = retries.run("S3", Request::Read, || async { Ok(()) });
    assert_eq!(ending_waits_on(&signal, works).now_or_never(), Some(Ok(())));
    assert!(retries.run("S3", Request::Read, slow).now_or_never().is_none(), "the signal is not this call's");
}

#[test]
fn many_requests_that_wait_together_share_their_lines() {
    let mut service = Service::default();
    let hour = (0..3_600_000).step_by(100).flat_map(|now_ms| [now_ms; 64]);
    let lines = Vec::from_iter(hour.filter_map(|now_ms| service.log_wait(now_ms, 100)));
    assert_eq!((lines.len(), &lines[..2]), (139, &[0, 639][..]));
}

#[test]
fn the_limit_is_a_property() {
    let with = |value: &str| Retries::new(&[(LIMIT_PROPERTY.to_owned(), value.to_owned())].into());
    for (value, seconds) in [("0", 0), (" 300000", 300), ("", 75)] {
        let mut run = Run::new();
        run.retries = with(value).unwrap().on(run.clock.clone());
        assert!(!run.ask(STORE, 0, || Err(busy())));
        assert_eq!(run.seconds(), seconds);
    }
    for value in ["-1", "1s", "86400001"] {
        assert_eq!(with(value).err().unwrap().subject(), LIMIT_PROPERTY);
    }
}
