use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::Duration;

use calve_core::{Cutoff, PathRules, PortError, Siblings, Snapshot, SnapshotId, TableMetadata, async_trait};
use calve_engine::{
    CleanupReport, Error, ExpireOptions, ExpiryReport, Garbage, Notice, Observer, ResumeOptions, Table,
};
use calve_fake::{Call, FakeTable, Fault, Write};
use futures::executor::block_on;

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const DAY: Duration = Duration::from_secs(86_400);

/// A table with every port on `fake`.
pub(crate) fn wire(fake: &FakeTable) -> Table {
    let fake = Arc::new(fake.clone());
    Table::new(fake.clone(), fake.clone(), fake.clone())
        .with_committer(fake.clone())
        .with_journal(fake.clone())
        .with_lister(fake.clone())
        .with_clock(fake)
}

/// Expires all that no ref points at.
pub(crate) fn everything() -> ExpireOptions {
    let mut options = ExpireOptions::default();
    options.retention.older_than = Some(Cutoff::Age(Duration::ZERO));
    options
}

/// Expires only these snapshots.
pub(crate) fn only(ids: &[SnapshotId]) -> ExpireOptions {
    let mut options = ExpireOptions::default();
    options.retention.older_than = Some(Cutoff::Time(0));
    options.retention.snapshot_ids = ids.to_vec();
    options
}

pub(crate) async fn run_expiry(table: Table, options: ExpireOptions) -> Result<ExpiryReport, Error> {
    table.expire(&options).await?.apply().await
}

pub(crate) fn expire(fake: &FakeTable, options: &ExpireOptions) -> Result<ExpiryReport, Error> {
    block_on(run_expiry(wire(fake), options.clone()))
}

pub(crate) async fn run_resume(table: Table) -> Result<CleanupReport, Error> {
    table.resume(&ResumeOptions::default()).await?.apply().await
}

pub(crate) fn resume(fake: &FakeTable) -> CleanupReport {
    block_on(run_resume(wire(fake))).unwrap()
}

/// Two snapshots, of which the first alone holds the file `old`.
pub(crate) fn overwritten() -> (FakeTable, SnapshotId, SnapshotId) {
    let fake = FakeTable::new();
    let first = fake.write(Write::main().add("old").add("both"));
    let second = fake.write(Write::main().remove("old").add("new"));
    (fake, first, second)
}

/// Nothing live is gone, nothing dead is left, and no intent waits.
#[track_caller]
pub(crate) fn assert_clean(fake: &FakeTable) {
    assert_eq!(fake.files(), fake.reachable(fake.snapshot_ids()));
    assert_eq!(fake.intent_ids(), [""; 0]);
}

pub(crate) fn paths(fake: &FakeTable, garbage: &Garbage) -> BTreeSet<String> {
    garbage.files().map(|file| fake.path(&file.unwrap().path)).collect()
}

/// The table through ports that call `act` before the first `times` calls that `when` accepts.
pub(crate) fn on_call(
    fake: &FakeTable,
    when: impl Fn(&Call) -> bool + Send + Sync + 'static,
    times: usize,
    act: impl Fn(&FakeTable) -> Option<Fault> + Send + Sync + 'static,
) -> FakeTable {
    let (plain, seen) = (fake.clone(), AtomicUsize::new(0));
    fake.with_faults(move |call| {
        (when(call) && seen.fetch_add(1, Ordering::Relaxed) < times).then(|| act(&plain)).flatten()
    })
}

/// Does `act` between the run's last reload and its commit.
pub(crate) fn before_commit(fake: &FakeTable, act: impl Fn(&FakeTable) + Send + Sync + 'static) -> FakeTable {
    on_call(
        fake,
        |call| *call == Call::Commit,
        1,
        move |fake| {
            act(fake);
            None
        },
    )
}

pub(crate) fn is_delete(call: &Call) -> bool {
    matches!(call, Call::Delete(_))
}

pub(crate) fn with_grace() -> ExpireOptions {
    let mut options = everything();
    options.grace = HOUR;
    options
}

pub(crate) fn die_before_commit(fake: &FakeTable, options: ExpireOptions) {
    let intents = fake.intent_ids().len();
    assert!(crash_when(run_expiry(wire(fake), options), || fake.intent_ids().len() > intents));
}

/// Runs `act` at the run's first load after its commit.
pub(crate) fn after_commit(fake: &FakeTable, act: impl Fn(&FakeTable) + Send + Sync + 'static) -> FakeTable {
    let (plain, count) = (fake.clone(), fake.snapshot_ids().len());
    on_call(
        fake,
        move |call| *call == Call::Load && plain.snapshot_ids().len() < count,
        1,
        move |fake| {
            act(fake);
            None
        },
    )
}

/// The table through ports that log their calls.
pub(crate) fn logged(fake: &FakeTable) -> (FakeTable, Arc<Mutex<Vec<Call>>>) {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let log = calls.clone();
    let table = fake.with_faults(move |call| {
        log.lock().unwrap().push(call.clone());
        None
    });
    (table, calls)
}

/// Polls a run until `is_time` says so, and then drops it, as `kill -9` would. False if it ended first.
pub(crate) fn crash_when(run: impl Future, mut is_time: impl FnMut() -> bool) -> bool {
    let mut run = std::pin::pin!(run);
    while !is_time() {
        if run.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            return false;
        }
    }
    true
}

#[derive(Default)]
pub(crate) struct Notices(pub(crate) Mutex<Vec<Notice>>);

impl Observer for Notices {
    fn notice(&self, notice: Notice) {
        self.0.lock().unwrap().push(notice);
    }
}

/// The other tables of a catalog. A test changes them while a run is under way.
#[derive(Clone, Default)]
pub(crate) struct Others(pub(crate) Arc<Mutex<BTreeMap<String, Result<TableMetadata, PortError>>>>);

impl Others {
    pub(crate) fn with(self, name: &str, table: Result<TableMetadata, PortError>) -> Self {
        self.0.lock().unwrap().insert(name.to_owned(), table);
        self
    }

    pub(crate) fn beside(&self, fake: &FakeTable) -> Table {
        wire(fake).with_siblings(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Siblings for Others {
    async fn names(&self) -> Result<Vec<String>, PortError> {
        Ok(self.0.lock().unwrap().keys().cloned().collect())
    }

    async fn load(&self, name: &str) -> Result<TableMetadata, PortError> {
        self.0.lock().unwrap().get(name).cloned().unwrap_or_else(|| Err(PortError::not_found(name)))
    }
}

/// Another table, which writes into the fake's data folder and has these of its snapshots.
pub(crate) fn borrower(snapshots: &[Snapshot]) -> TableMetadata {
    let json = serde_json::json!({
        "format-version": 2, "table-uuid": "11111111-2222-4333-8444-555555555555", "location": "s3://bucket/borrower",
        "last-updated-ms": 1, "snapshots": snapshots, "properties": {"write.data.path": format!("{}/data", FakeTable::LOCATION)},
    });
    TableMetadata::parse("s3://bucket/borrower/metadata/1-a.metadata.json", json.to_string().as_bytes())
        .unwrap()
}

pub(crate) fn ignoring(name: &str) -> calve_core::IgnoredTables {
    let mut ignored = calve_core::IgnoredTables::default();
    ignored.names.push(calve_core::fleet::TablePattern::parse(name).unwrap());
    ignored
}

pub(crate) fn allowing(table: Table, root: &str) -> Table {
    let mut rules = PathRules::default();
    rules.allowed_roots = vec![root.into()];
    table.with_path_rules(rules)
}
