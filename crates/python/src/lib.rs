//! `calve._native`: the command's own plans and words, and the workers of `calve.spark`.

mod caller;
mod deleter;
mod executors;
mod run;
mod worker;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `calve` command, and returns its exit code.
#[pyfunction]
fn main(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| calve_cli::run(args))
}

#[pymodule]
#[pyo3(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("RECEIPT", calve::cluster::Rows::RECEIPT)?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(run::run, module)?)?;
    module.add_function(wrap_pyfunction!(run::open, module)?)?;
    module.add_function(wrap_pyfunction!(worker::describe, module)?)?;
    module.add_function(wrap_pyfunction!(worker::receipt_chunk, module)?)?;
    module.add_class::<run::Answer>()?;
    module.add_class::<worker::Worker>()?;
    module.add_class::<worker::Shard>()
}
