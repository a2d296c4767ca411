//! What calve's benchmarks share: generated manifests, and a clock that a busy machine disturbs less.

mod manifests;
mod thread_cpu;

pub use manifests::{COLUMNS, data_path, manifest, manifest_list};
pub use thread_cpu::ThreadCpu;
