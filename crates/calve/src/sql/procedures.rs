//! Spark's procedures: their parameters in order, and what each one sets.

use calve_core::merge::MergeOptions;
use calve_core::{CallerSetting, OrphanOptions, PortError};
use calve_engine::ExpireOptions;
use jiff::Timestamp;

use super::arguments::{Argument, Call};
use super::{Procedure, Rewrite, Statement, bad, predicate};
use crate::Namespace;
use crate::open::sweep_location;

const EXPIRE_SNAPSHOTS: &[&str] = &[
    "table",
    "older_than",
    "retain_last",
    "max_concurrent_deletes",
    "stream_results",
    "snapshot_ids",
    "clean_expired_metadata",
];
const REMOVE_ORPHAN_FILES: &[&str] = &[
    "table",
    "older_than",
    "location",
    "dry_run",
    "max_concurrent_deletes",
    "file_list_view",
    "equal_schemes",
    "equal_authorities",
    "prefix_mismatch_mode",
    "prefix_listing",
    "stream_results",
    "prefix_listing_max_seed_depth",
];
const REWRITE_MANIFESTS: &[&str] = &["table", "use_caching", "spec_id", "sort_by"];
const REWRITE_DATA_FILES: &[&str] = &["table", "strategy", "sort_order", "options", "where", "branch"];
const REWRITE_POSITION_DELETE_FILES: &[&str] = &["table", "options", "where"];
/// With `stream_results`, Spark's orphan removal returns at most this many rows.
const STREAMED_ROWS: usize = 20_000;

/// A statement expires the snapshots that it expires in its own engine.
pub(super) fn expiry_by_commit_time() -> ExpireOptions {
    let mut options = ExpireOptions::default();
    options.retention.by_commit_time = true;
    options
}

/// Spark and Trino order entries by partition.
pub(super) fn clustering() -> MergeOptions {
    let mut options = MergeOptions::default();
    options.cluster = true;
    options
}

pub(super) fn bind(catalog: Option<String>, call: Call) -> Result<Statement, PortError> {
    let (parameters, procedure) = match call.procedure.to_ascii_lowercase().as_str() {
        "expire_snapshots" => (EXPIRE_SNAPSHOTS, Procedure::ExpireSnapshots(expiry_by_commit_time())),
        "remove_orphan_files" => {
            (REMOVE_ORPHAN_FILES, Procedure::RemoveOrphanFiles(OrphanOptions::default()))
        }
        "rewrite_manifests" => (REWRITE_MANIFESTS, Procedure::RewriteManifests(clustering())),
        "rewrite_data_files" => (REWRITE_DATA_FILES, Procedure::RewriteFiles(Rewrite::new(false))),
        "rewrite_position_delete_files" => {
            (REWRITE_POSITION_DELETE_FILES, Procedure::RewriteFiles(Rewrite::new(true)))
        }
        _ => {
            return Err(bad(call.procedure, "calve has no such procedure").with_hint(
                "It has expire_snapshots, remove_orphan_files, rewrite_manifests, rewrite_data_files and \
                 rewrite_position_delete_files.",
            ));
        }
    };
    let (mut statement, name, now) = (Statement::new(catalog, procedure), call.procedure.clone(), call.now);
    call.bind(parameters)?.iter().try_for_each(|argument| statement.set(argument, now))?;
    if statement.table.is_empty() {
        return Err(bad(name, "the argument `table` is missing"));
    }
    Ok(statement)
}

impl Statement {
    fn set(&mut self, it: &Argument, now: Timestamp) -> Result<(), PortError> {
        use Procedure::{
            ExpireSnapshots as Expire, RemoveOrphanFiles as Sweep, RewriteFiles as Compact,
            RewriteManifests as Merge,
        };
        match (it.name, &mut self.procedure) {
            ("table", _) => {
                let mut parts = it.table(self.catalog.as_deref())?;
                self.table = parts.pop().unwrap_or_default();
                self.namespace = Namespace::new(parts);
            }
            ("max_concurrent_deletes", _) => self.concurrency = Some(it.number(1)?),
            ("older_than", Expire(options)) => options.retention.older_than = Some(it.time()?),
            ("retain_last", Expire(options)) => options.retention.retain_last = Some(it.number(1)?),
            ("snapshot_ids", Expire(options)) => options.retention.snapshot_ids = it.snapshot_ids()?,
            ("clean_expired_metadata", Expire(options)) => options.clean_expired_metadata = it.boolean()?,
            ("older_than", Sweep(options)) => options.older_than = it.time()?,
            ("location", Sweep(options)) => options.location = Some(sweep_location(it.text()?)?),
            ("dry_run", _) => self.dry_run = it.boolean()?,
            ("equal_schemes", _) => self.paths.equal_schemes = it.pairs()?,
            ("equal_authorities", _) => self.paths.equal_authorities = it.pairs()?,
            ("prefix_mismatch_mode", Sweep(options)) => options.prefix_mismatch = it.mode()?,
            ("prefix_listing_max_seed_depth", Sweep(options)) => options.seed_depth = Some(it.number(0)?),
            ("stream_results", Sweep(_)) => self.most_rows = it.boolean()?.then_some(STREAMED_ROWS),
            ("spec_id", Merge(options)) => options.spec_id = Some(it.number(0)?),
            ("sort_by", Merge(options)) => options.sort_by = it.names()?,
            ("options", Compact(rewrite)) => self.tuning.extend(rewrite.set_options(&it.options()?)?),
            ("where", Compact(rewrite)) => rewrite.filter = Some(predicate::parse_text(it.text()?, now)?),
            ("branch", Compact(rewrite)) => rewrite.options.branch = it.text()?.to_owned(),
            ("strategy", _) if it.text()?.eq_ignore_ascii_case("binpack") => {}
            ("strategy" | "sort_order", _) => {
                return Err(bad(it.name, "calve only has the strategy 'binpack'")
                    .with_hint("Leave it out to pack small files, or sort the table with Spark."));
            }
            ("stream_results" | "prefix_listing" | "use_caching", _) => {
                it.boolean()?;
                self.tuning.push(it.name);
            }
            ("file_list_view", _) => {
                return Err(bad(it.name, "calve cannot read a Spark view").with_setting_hint(
                    "Export it as CSV, and give that to ",
                    CallerSetting::Inventory,
                    ".",
                ));
            }
            _ => return Err(bad(it.name, "calve cannot honour this argument")),
        }
        Ok(())
    }
}
