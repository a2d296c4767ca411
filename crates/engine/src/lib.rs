//! The workflows of calve, the garbage collector for Apache Iceberg tables.
//!
//! A workflow is one maintenance task, such as expiring snapshots or removing orphan files. Build a `Table`
//! from your implementations of the ports, which are the catalog and storage traits of `calve-core`. Then
//! call a workflow on the table to get a plan, and call the plan's `apply` to carry it out. An engine that
//! commits its own expiry can call `clean_up` afterwards instead.
//!
//! The workflows never spawn a task, so they run under any async executor.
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

/// Documentation lines for a running example. Its `table` has every port on `fake`, where the snapshot `first`
/// added `old.parquet`, and days ago a second one replaced it by `new.parquet`.
macro_rules! example {
    ($($line:literal),* $(,)?) => {
        concat!(
            "\n```\n",
            "# use calve_core::*; use calve_engine::*; use calve_fake::{FakeTable, Write};\n",
            "# futures::executor::block_on(async {\n",
            "# let fake = std::sync::Arc::new(FakeTable::new());\n",
            "# let first = fake.write(Write::main().add(\"old.parquet\"));\n",
            "# fake.write(Write::main().remove(\"old.parquet\").add(\"new.parquet\"));\n",
            "# fake.put_file(\"stray.parquet\", 1);\n",
            "# fake.advance(std::time::Duration::from_secs(10 * 86_400));\n",
            "# let table = Table::new(fake.clone(), fake.clone(), fake.clone()).with_committer(fake.clone())\n",
            "#     .with_journal(fake.clone()).with_lister(fake.clone()).with_writer(fake.clone())\n",
            "#     .with_clock(fake.clone());\n",
            $($line, "\n",)*
            "# Ok::<(), Error>(()) }).unwrap();\n```",
        )
    };
}

// Each module only imports those above it, and CI checks that no import runs in a circle.
mod cache;
mod cancel;
mod clock;
mod error;
mod spool;

mod garbage;
mod observer;

mod deletions;
pub mod listing;
mod real_paths;
mod runtime;

mod files;
mod journal;

mod drive;
mod state;

mod executor;

mod distributed;
mod services;

mod commit;
mod delete;
mod ownership;

mod workflows;

mod table;

#[doc(hidden)]
pub mod internal;

#[doc(inline)]
pub use calve_core::planner::Strategy;
pub use cancel::Cancel;
pub use clock::SystemClock;
pub use deletions::Deletions;
pub use error::Error;
pub use garbage::{Garbage, GarbageFile, KeptFiles};
pub use observer::{Notice, Observer, Outcome, Phase};
pub use table::{
    Prefix, Table, Warehouse, clean_up, clean_up_with, maintain, unreferenced_files, unreferenced_files_with,
};
pub use workflows::cleanup::{CleanupOptions, CleanupReport, ResumeOptions, ResumePlan, Status};
pub use workflows::compact::{CompactPlan, CompactReport};
pub use workflows::erase::{EraseOptions, ErasePlan, EraseReport, EraseStep};
pub use workflows::expire::{ExpireOptions, ExpiryPlan, ExpiryReport};
pub use workflows::inspect::AuditOptions;
pub use workflows::maintain::{
    MaintainOptions, MaintenanceReport, Step, StepObserver, TableHealth, TableReport,
};
pub use workflows::merge::{ManifestMergeManager, MergePlan, MergeReport, NewManifest};
pub use workflows::orphans::{OrphanPlan, OrphanReport};
pub use workflows::repair::{RepairPlan, RepairReport};
pub use workflows::undo::{UndoPlan, UndoReport};
pub use workflows::warehouse::PurgePlan;
