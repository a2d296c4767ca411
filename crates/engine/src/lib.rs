//! The workflows of calve, the garbage collector for Apache Iceberg tables.
//!
//! They order calls to the ports of `calve-core`, and never spawn, so they run under any executor.
//!
//! ```
//! # use std::{sync::Arc, time::Duration};
//! use calve_core::{Cutoff, FileKind};
//! use calve_engine::{ExpireOptions, Table};
//! use calve_fake::{FakeTable, Write};
//!
//! # futures::executor::block_on(async {
//! let fake = Arc::new(FakeTable::new());
//! fake.write(Write::main().add("old.parquet"));
//! fake.write(Write::main().remove("old.parquet").add("new.parquet"));
//! let table = Table::new(fake.clone(), fake.clone(), fake.clone()).with_committer(fake.clone());
//!
//! let mut options = ExpireOptions::default();
//! options.retention.older_than = Some(Cutoff::Age(Duration::from_secs(3600)));
//! let plan = table.expire(&options).await?;
//! assert_eq!(plan.garbage().totals().of(FileKind::Data).count, 1);
//!
//! plan.apply().await?;
//! assert!(!fake.exists("old.parquet") && fake.exists("new.parquet"));
//! # Ok::<(), calve_engine::Error>(())
//! # }).unwrap();
//! ```

mod cancel;
mod cleanup;
mod clock;
mod delete;
mod error;
mod expire;
mod garbage;
mod inspect;
pub mod listing;
mod maintain;
mod merge;
mod observer;
mod orphans;
mod scan;
mod spool;
mod table;
mod view;

pub use cancel::Cancel;
pub use cleanup::{CleanupReport, ResumeOptions, ResumePlan, Status, clean_up, unreferenced_files};
pub use clock::SystemClock;
pub use delete::Deletions;
pub use error::Error;
pub use expire::{ExpireOptions, ExpiryPlan, ExpiryReport, Strategy};
pub use garbage::{Garbage, GarbageFile, KeptFiles};
pub use inspect::AuditOptions;
pub use maintain::{MaintainOptions, MaintenanceReport, Step, TableReport, Warehouse, maintain};
pub use merge::{ManifestMergeManager, MergePlan, MergeReport, NewManifest};
pub use observer::{Notice, Observer, Outcome, Phase};
pub use orphans::{OrphanPlan, OrphanReport};
pub use table::Table;
