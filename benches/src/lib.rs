//! What calve's benchmarks share: generated manifests and tables, and a clock that a busy machine disturbs less.

mod generated;
mod manifests;
mod tables;
mod thread_cpu;

pub use generated::Generated;
pub use manifests::{COLUMNS, data_path, manifest, manifest_list};
pub use tables::History;
pub use thread_cpu::ThreadCpu;
