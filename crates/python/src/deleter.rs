//! A Python callable as the deleter.

use std::sync::{Arc, OnceLock};

use calve::{DeleteBatch, ErrorKind, FileDeleter, PortError, async_trait};
use pyo3::prelude::*;

use crate::caller::Caller;

/// A table gets its deleter when it is opened, and the callable only comes with `apply`.
pub(crate) type Choice = Arc<OnceLock<Py<PyAny>>>;

pub(crate) struct Deleter {
    pub(crate) caller: Arc<Caller>,
    pub(crate) callable: Choice,
    pub(crate) otherwise: Arc<dyn FileDeleter>,
}

#[async_trait]
impl FileDeleter for Deleter {
    async fn delete(&self, batch: &DeleteBatch) -> Vec<Result<(), PortError>> {
        if self.callable.get().is_none() {
            return self.otherwise.delete(batch).await;
        }
        let (callable, paths) = (self.callable.clone(), batch.paths().to_vec());
        let outcomes = self.caller.call(move |py, caller| {
            let delete = |path: &String| {
                let failed = |message: String| Err(PortError::new(ErrorKind::Other, path, message));
                match callable.get().filter(|_| !caller.cancel.is_cancelled()).map(|it| it.call1(py, (path,)))
                {
                    None => failed("interrupted".into()),
                    Some(Ok(_)) => Ok(()),
                    Some(Err(error)) => failed(caller.explain(py, error)),
                }
            };
            paths.iter().map(delete).collect()
        });
        outcomes.await.unwrap_or_default()
    }

    fn keeps_deleted(&self, path: &str) -> bool {
        self.otherwise.keeps_deleted(path)
    }

    async fn check_allowed(&self, path: &str) -> Result<(), PortError> {
        if self.callable.get().is_none() { self.otherwise.check_allowed(path).await } else { Ok(()) }
    }
}
