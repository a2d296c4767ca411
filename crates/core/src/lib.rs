//! The model, the ports and every decision of calve, the garbage collector for Apache Iceberg tables.
//!
//! Nothing here does I/O or reads a clock. An engine embeds calve by implementing [`MetadataSource`],
//! [`ManifestReader`] and [`FileDeleter`], and handing them to `calve-engine`.

mod bounds;
mod error;
mod files;
pub mod fleet;
pub mod inspect;
mod intent;
mod key_space;
mod limits;
pub mod merge;
mod metadata;
mod paths;
pub mod planner;
mod ports;
mod refusal;
mod retention;
pub mod sweep;

pub use async_trait::async_trait;
pub use bounds::{Bounds, ShownFiles};
pub use error::{ErrorKind, PortError};
pub use files::{
    FileBatch, FileKind, FileRef, ManifestContent, ManifestEntries, ManifestFile, ManifestList, Manifests,
};
pub use intent::*;
pub use key_space::KeySpace;
pub use limits::{FileTotals, Limit, Limits, Tally, check_clock, check_metadata_folder, check_same_table};
pub use metadata::*;
pub use paths::{Location, PathMap, PathRules, Roots};
pub use planner::{CleanupLevel, KeptReason, SnapshotRoot};
pub use ports::*;
pub use refusal::Refusal;
pub use retention::*;
pub use sweep::{Funnel, OrphanOptions, PrefixMismatch};
