//! Loads and commits Iceberg tables for calve: file system, SQL, REST, Glue and Hive.
//!
//! [`open_path`] opens a table by its folder or a metadata file, and [`Catalog`] by its name. Both give an
//! [`OpenedTable`], which holds the adapters for the ports of `calve-core`. They need a Tokio runtime.
//!
//! ```no_run
//! # async fn run() -> Result<(), calve_core::PortError> {
//! use calve_catalog::{Catalog, Settings, TableName};
//!
//! let catalog = Catalog::connect(Some("prod"), &Settings::default()).await?;
//! let table = catalog.open(&TableName::parse("db.orders")?).await?;
//! println!("{} snapshots", table.metadata.snapshots().len());
//! # Ok(())
//! # }
//! ```
//!
//! The cargo features `sqlite`, `postgres`, `mysql`, `rest`, `glue` and `hive` each add one kind of catalog.
//! `google` and `entra` add logins to REST catalogs. All are default.

#![cfg_attr(
    not(all(
        feature = "sqlite",
        feature = "postgres",
        feature = "google",
        feature = "glue",
        feature = "hive"
    )),
    allow(dead_code, unused_imports, reason = "what the catalogs share is unused without them")
)]

mod catalog;
mod codec;
mod config;
mod errors;
mod files;
mod folder;
#[cfg(feature = "glue")]
mod glue;
#[cfg(feature = "hive")]
mod hive;
#[cfg(any(feature = "glue", feature = "hive", feature = "rest"))]
mod http;
#[doc(hidden)]
pub mod internal;
mod journal;
mod name;
#[cfg(any(feature = "glue", feature = "hive"))]
mod other_entries;
mod placement;
mod pointer;
#[cfg(feature = "rest")]
mod rest;
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]
mod sql;
mod table;
#[cfg(test)]
mod tests;

use calve_core::internal::metadata_files as versions;
pub use catalog::Catalog;
pub use folder::open_path;
pub use name::{Namespace, TableName};
pub use table::{OpenedTable, Settings};
