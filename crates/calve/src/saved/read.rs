//! Reading a plan that people may have edited.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;
use std::time::Duration;

use calve_core::{Bounds, CallerSetting, Cutoff, ErrorKind, OrphanOptions, PortError, PrefixMismatch};
use calve_engine::ExpireOptions;
use calve_store::internal::text::{self, NotText};

use super::edited::Edited;
use super::format::{self, Plan, StoredFlag, Time};
use super::{Flag, Operation, SavedPlan, Target};

impl SavedPlan {
    /// Reads the whole file before anything is done with it, so one that was cut off does nothing.
    pub fn read(path: &Path) -> Result<Self, PortError> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
        let plan: Plan =
            serde_json::from_reader(BufReader::new(Edited::new(text::decode(file)))).map_err(|error| {
                if error.is_io() {
                    return unreadable(&name, &error.into());
                }
                PortError::invalid(&name, format!("not a usable plan: {error}")).with_setting_hint(
                    "Correct the file, or make it again with ",
                    CallerSetting::SavePlan,
                    ".",
                )
            })?;

        let table = plan.table;
        let mut bounds = Bounds::new(table.uuid.as_deref(), &table.location);
        bounds.snapshot_ids = plan.snapshots.iter().map(|snapshot| snapshot.id.0).collect();
        bounds.refs = plan.refs.into_iter().map(|(name, id)| (name, id.0)).collect();
        (bounds.schema_ids, bounds.spec_ids, bounds.files) = (plan.schema_ids, plan.spec_ids, plan.files);
        let target = Target {
            table: table.name,
            catalog: table.catalog,
            is_catalog_withheld: table.catalog_withheld,
            catalog_name: table.catalog_name,
            needs_flags: plan
                .needs_flags
                .into_iter()
                .map(|StoredFlag { flag, value }| Flag { flag, value })
                .collect(),
        };
        Ok(Self { target, operation: operation(plan.operation), bounds })
    }
}

fn unreadable(name: &str, error: &io::Error) -> PortError {
    match NotText::behind(error) {
        Some(place) => PortError::invalid(name, place).with_hint(NotText::REMEDY),
        None => PortError::new(ErrorKind::Other, name, format!("cannot read the plan: {error}"))
            .with_setting_hint(
                "Name a file that ",
                CallerSetting::SavePlan,
                " wrote, and that you may read.",
            ),
    }
}

fn operation(stored: format::Operation) -> Operation {
    let cutoff = |time: Time| Cutoff::Time(time.0.as_millisecond());
    match stored {
        format::Operation::Expire {
            older_than,
            retain_last,
            snapshot_ids,
            writer_pin_ms,
            cleanup,
            grace_ms,
            clean_expired_metadata,
            skip_missing,
        } => {
            let mut options = ExpireOptions::default();
            options.retention.older_than = older_than.map(cutoff);
            options.retention.retain_last = retain_last;
            options.retention.snapshot_ids = snapshot_ids.into_iter().map(|id| id.0).collect();
            options.retention.writer_pin = Duration::from_millis(writer_pin_ms);
            // The plan names its snapshots, so whichever rule chose them has been applied already.
            options.retention.by_commit_time = true;
            options.cleanup = cleanup;
            options.grace = Duration::from_millis(grace_ms);
            options.clean_expired_metadata = clean_expired_metadata;
            options.skip_missing = skip_missing;
            Operation::Expire(options)
        }
        format::Operation::Orphans {
            older_than,
            allow_recent,
            location,
            exclude,
            seed_depth,
            writer_pin_ms,
            keep_prefix_mismatches,
        } => {
            let mut options = OrphanOptions::default();
            options.older_than = cutoff(older_than);
            options.allow_recent = allow_recent;
            options.location = location;
            options.exclude = exclude;
            options.seed_depth = seed_depth;
            options.writer_pin = Duration::from_millis(writer_pin_ms);
            if keep_prefix_mismatches {
                options.prefix_mismatch = PrefixMismatch::Ignore;
            }
            Operation::Sweep(options)
        }
    }
}
