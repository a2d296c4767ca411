use std::time::Duration;

use async_trait::async_trait;

/// Time and chance, so that a simulation can replay a run from a seed.
#[async_trait]
pub trait Clock: Send + Sync {
    /// Milliseconds since 1970, UTC.
    fn now_ms(&self) -> i64;

    /// Waits without blocking the thread.
    async fn sleep(&self, duration: Duration);

    /// Random bits, for ids and jitter.
    fn random(&self) -> u64;
}
