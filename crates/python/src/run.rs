//! Running a command, and what it answers.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use calve::{Garbage, GarbageFile, PortError, Table};
use calve_cli::host::{self, Host, Pending, kind_name};
use pyo3::exceptions::{PyOSError, PyRuntimeError};
use pyo3::prelude::*;

use crate::caller::{Caller, lock};
use crate::deleter::{Choice, Deleter};
use crate::executors::PyExecutors;

/// Runs the command line `args`. With `jobs`, on a cluster.
#[pyfunction]
pub(crate) fn run(py: Python<'_>, args: Vec<String>, jobs: Option<Py<PyAny>>) -> PyResult<Answer> {
    let context = Context::default();
    let mut host = context.host();
    if let Some(jobs) = jobs {
        let parallelism = jobs.bind(py).getattr("parallelism")?.extract()?;
        let executors = PyExecutors { caller: context.caller.clone(), jobs: Arc::new(jobs), parallelism };
        host.executors = Some(Arc::new(executors));
    }
    context.answer(py, async move || host::run(args, host).await)
}

/// Opens a table. With `snapshot_ids`, it also finds the files that only those reach.
#[pyfunction]
pub(crate) fn open(py: Python<'_>, args: Vec<String>, snapshot_ids: Option<Vec<i64>>) -> PyResult<Answer> {
    let context = Context::default();
    let host = context.host();
    context.answer(py, async move || host::open(args, snapshot_ids, host).await)
}

/// What a plan and its application share.
#[derive(Clone, Default)]
struct Context {
    caller: Arc<Caller>,
    deleter: Choice,
}

impl Context {
    fn host(&self) -> Host {
        let Self { caller, deleter } = self.clone();
        let adapt = move |table: Table| {
            let otherwise = table.deleter();
            table.with_deleter(Arc::new(Deleter {
                caller: caller.clone(),
                callable: deleter.clone(),
                otherwise,
            }))
        };
        Host { cancel: self.caller.cancel.clone(), executors: None, adapt: Box::new(adapt) }
    }

    fn answer(
        self,
        py: Python<'_>,
        work: impl AsyncFnOnce() -> host::Answer + Send + 'static,
    ) -> PyResult<Answer> {
        let (host::Answer { text, json, state, garbage, plan }, interrupt) = self.caller.wait(py, work)?;
        let interrupt = interrupt.map(|error| error.into_value(py).into_any());
        Ok(Answer { text, json, state, interrupt, garbage, plan: Mutex::new(plan.map(|plan| (plan, self))) })
    }
}

/// See [`host::Answer`].
#[pyclass(frozen, module = "calve._native")]
pub(crate) struct Answer {
    #[pyo3(get)]
    text: String,
    #[pyo3(get)]
    json: String,
    #[pyo3(get)]
    state: Option<&'static str>,
    /// The exception that asked the run to stop.
    #[pyo3(get)]
    interrupt: Option<Py<PyAny>>,
    garbage: Vec<Garbage>,
    plan: Mutex<Option<(Pending, Context)>>,
}

#[pymethods]
impl Answer {
    fn apply(&self, py: Python<'_>, deleter: Option<Py<PyAny>>, list: Option<PathBuf>) -> PyResult<Self> {
        let plan = lock(&self.plan).take();
        let (plan, context) =
            plan.ok_or_else(|| PyRuntimeError::new_err("a plan is applied once; make a new one"))?;
        if let Some(deleter) = deleter {
            context.deleter.get_or_init(|| deleter);
        }
        context.answer(py, async move || plan.apply(list.as_deref()).await)
    }

    fn files(&self) -> Files {
        Files(Mutex::new(Box::new(self.garbage.clone().into_iter().flat_map(|garbage| garbage.files()))))
    }
}

#[pyclass(frozen, module = "calve._native")]
struct Files(Mutex<Box<dyn Iterator<Item = Result<GarbageFile, PortError>> + Send>>);

#[pymethods]
impl Files {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&self) -> PyResult<Option<(String, &'static str, u64)>> {
        let file = lock(&self.0).next().transpose().map_err(|error| PyOSError::new_err(error.to_string()))?;
        Ok(file.map(|file| (file.path, kind_name(file.kind), file.bytes)))
    }
}
