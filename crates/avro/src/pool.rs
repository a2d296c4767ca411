//! The threads that decode and encode: one for each core, away from the caller's reactor.

use std::sync::OnceLock;

use calve_core::{ErrorKind, PortError};
use tokio::runtime::{Builder, Runtime};

/// Runs `work` on the pool. `path` names the file if the pool itself fails.
///
/// The queue is inside the pool, so a thread takes its next job without a round trip through the caller.
pub(crate) async fn run<T: Send + 'static>(
    path: &str,
    work: impl FnOnce() -> Result<T, PortError> + Send + 'static,
) -> Result<T, PortError> {
    // Only this runtime's blocking pool is used. Its threads start on demand and end when idle.
    static POOL: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let pool = POOL.get_or_init(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Builder::new_current_thread().max_blocking_threads(cores).thread_name("calve-avro").build()
    });
    let pool = pool.as_ref().map_err(|error| PortError::new(ErrorKind::Other, path, error))?;
    pool.spawn_blocking(work).await.map_err(|error| PortError::new(ErrorKind::Other, path, error))?
}
