//! calve's own adapters on the machines of a cluster. It serves `calve.spark`, and is no part of the stable API.

use std::sync::Arc;

use calve_avro::AvroReader;
use calve_core::{ErrorKind, MetadataSource, PortError, TableMetadata, async_trait};
use calve_engine::Table;
pub use calve_engine::cluster::*;
use calve_store::Storage;

/// A [`Cluster`] whose workers need credentials.
#[async_trait]
pub trait Executors: Send + Sync {
    /// See [`Cluster::parallelism`].
    fn parallelism(&self) -> usize;

    /// Runs `job`. `credentials` go to [`worker`], and must stay out of logs.
    async fn run(&self, job: Job, credentials: Vec<u8>) -> Result<Done, PortError>;
}

/// The worker for one job.
pub fn worker(terms: &[u8], credentials: &[u8]) -> Result<Worker, PortError> {
    let storage = Storage::take_over(credentials)?;
    let (reader, storage) = (Arc::new(AvroReader::new(storage.clone())), Arc::new(storage));
    Worker::new(Table::new(Arc::new(NoCatalog), reader, storage.clone()).with_lister(storage), terms)
}

/// Gives each job the credentials of its moment.
pub(crate) struct WithCredentials(pub(crate) Arc<dyn Executors>, pub(crate) Storage);

#[async_trait]
impl Cluster for WithCredentials {
    fn parallelism(&self) -> usize {
        self.0.parallelism()
    }

    async fn run(&self, job: Job) -> Result<Done, PortError> {
        self.0.run(job, self.1.hand_over().await?).await
    }
}

struct NoCatalog;

#[async_trait]
impl MetadataSource for NoCatalog {
    async fn load(&self) -> Result<TableMetadata, PortError> {
        Err(PortError::new(ErrorKind::Other, "cluster", "only the driver talks to the catalog"))
    }
}
