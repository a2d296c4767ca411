use std::io;
use std::path::Path;
use std::time::Duration;

use calve::{Cutoff, ExpireOptions, OpenOptions, PathMap, Tally};
use include_dir::{Dir, include_dir};

use crate::failure::{Exit, Failure};
use crate::output::Output;
use crate::render::{expiry, files, words};
use crate::session::Session;

pub(super) const TABLE_NAME: &str = "orders";
/// A week of orders that Iceberg's Java library wrote, at this location.
const LOCATION: &str = "/warehouse/fixtures/v2";
static TABLE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/demo-table");

pub(super) async fn run(session: &Session) -> Result<Output, Failure> {
    let scratch = tempfile::Builder::new().prefix("calve-demo-").tempdir().map_err(scratch_failure)?;
    TABLE.extract(&scratch).map_err(scratch_failure)?;
    let folder = scratch.path().to_string_lossy();
    let before = measure(scratch.path()).map_err(scratch_failure)?;

    let mut open = OpenOptions::default();
    open.paths.map = PathMap::new([(LOCATION, &*folder)]);
    let table = session.open_with(&folder, &open, true, &session.watcher(None)?).await?;
    let mut options = ExpireOptions::default();
    options.retention.older_than = Some(Cutoff::Age(Duration::ZERO));
    let plan = table.expire(&options).await?;
    let snapshots_before = plan.metadata().snapshots().len();

    let mut output = Output::default();
    output.line("On a scratch copy of a table that Iceberg's Java library wrote, this runs:");
    output.line(format!("  calve expire {TABLE_NAME} --older-than 0s --yes"));
    output.gap();
    output.line(format!("Table      {TABLE_NAME}"));
    expiry::selection(&mut output, &plan);
    expiry::report(&mut output, &plan.apply().await?);

    let after = measure(scratch.path()).map_err(scratch_failure)?;
    let snapshots_after = table.metadata().await?.snapshots().len();
    output.gap();
    output.line(files::heading("On disk"));
    for (when, snapshots, on_disk) in
        [("before", snapshots_before, before), ("after", snapshots_after, after)]
    {
        output.line(files::row(&format!("{when}, {}", words::count(snapshots, "snapshot")), on_disk));
        output.field(when, files::json_tally(on_disk));
    }
    output.gap();
    output.line("Next, preview one of your own: calve expire db.orders --catalog prod --older-than 7d");
    Ok(output)
}

fn measure(folder: &Path) -> io::Result<Tally> {
    std::fs::read_dir(folder)?.try_fold(Tally::default(), |sum, entry| {
        let entry = entry?;
        let metadata = entry.metadata()?;
        Ok(sum.plus(if metadata.is_dir() {
            measure(&entry.path())?
        } else {
            Tally { count: 1, bytes: metadata.len() }
        }))
    })
}

fn scratch_failure(error: io::Error) -> Failure {
    Failure::new(
        Exit::Failed,
        format!("{}: cannot use a scratch folder: {error}", std::env::temp_dir().display()),
    )
    .with_hint("Point TMPDIR at a writable folder.")
}
