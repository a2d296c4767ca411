//! Reads and writes Iceberg manifests and manifest lists.
//!
//! [`AvroReader`] is calve's [`ManifestReader`](calve_core::ManifestReader). Under it is a decoder that
//! steps over every field that a collector does not need; [`decode_manifest`] and [`decode_manifest_list`]
//! offer it for bytes in memory. A file is decoded whole or is an error, within fixed limits on its size.
//!
//! [`AvroWriter`] is the [`ManifestWriter`](calve_core::ManifestWriter) that merges manifests.

mod blocks;
mod codec;
#[cfg(test)]
mod conformance;
mod container;
mod cursor;
mod damage;
mod decode;
mod encryption;
mod limits;
mod pool;
mod reader;
mod schema;
#[cfg(test)]
mod testing;
mod write;

pub use decode::{decode_manifest, decode_manifest_list};
pub use reader::AvroReader;
pub use write::AvroWriter;
