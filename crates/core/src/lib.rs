//! The model, the ports and every decision of calve, the garbage collector for Apache Iceberg tables.
//!
//! Nothing here does I/O or reads a clock. An engine embeds calve by implementing [`MetadataSource`],
//! [`ManifestReader`] and [`FileDeleter`], and handing them to `calve-engine`.

mod error;
mod files;
mod metadata;
mod paths;
mod ports;

pub use async_trait::async_trait;
pub use error::{ErrorKind, PortError};
pub use files::{FileBatch, FileKind, FileRef, ManifestContent, ManifestFile, ManifestList, Manifests};
pub use metadata::*;
pub use paths::{Location, PathMap, PathRules, Roots};
pub use ports::*;
