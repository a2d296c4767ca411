//! The time of a run that was given no clock.

use std::time::{Duration, Instant};

use calve_core::{Clock, async_trait};

/// It counts from its start, so setting the host's clock does not move a limit.
pub(crate) struct Stopwatch(pub(crate) Instant);

#[async_trait]
impl Clock for Stopwatch {
    fn now_ms(&self) -> i64 {
        crate::outage::millis(self.0.elapsed())
    }

    async fn sleep(&self, duration: Duration) {
        futures_timer::Delay::new(duration).await;
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }
}
