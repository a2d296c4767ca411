//! Entries of a catalog that calve cannot open, and whose files lie where the listing does not show.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use calve_core::fleet::{Budget, Rules, TablePattern};
use calve_core::warehouse::{NotDropped, PurgeOptions};
use calve_core::{
    ErrorKind, KeptReason, ListedTable, OrphanOptions, PortError, Refusal, Siblings, TableListing,
    TableMetadata, async_trait,
};
use calve_engine::{Error, MaintainOptions, Prefix, Table, Warehouse, maintain};
use calve_fake::FakeTable;
use futures::executor::block_on;

use crate::support::*;
use crate::warehouse::{DROPPED, put_dropped};

/// A catalog with the fake as `db.t`, and the Hive table `db.hive`, which lies far away.
#[derive(Clone)]
struct Metastore {
    fake: FakeTable,
    partitions: Arc<Mutex<Result<Vec<String>, PortError>>>,
    reads: Arc<AtomicUsize>,
    read_time: Duration,
    /// Whether the table is `db.before` until its partitions are first read.
    is_renamed: bool,
}

impl Metastore {
    fn new(fake: &FakeTable, partitions: Result<Vec<String>, PortError>) -> Self {
        Self {
            fake: fake.clone(),
            partitions: Arc::new(partitions.into()),
            reads: Arc::default(),
            read_time: Duration::ZERO,
            is_renamed: false,
        }
    }

    fn table(&self) -> Table {
        wire(&self.fake).with_siblings(Arc::new(self.clone()))
    }

    fn purge(&self) -> Result<(), Error> {
        let prefix = Prefix::new(DROPPED, wire(&self.fake), vec![Arc::new(self.clone())]);
        block_on(prefix.purge(&PurgeOptions::default())).map(drop)
    }
}

#[async_trait]
impl Siblings for Metastore {
    async fn names(&self) -> Result<Vec<String>, PortError> {
        Ok(Vec::new())
    }

    async fn load(&self, name: &str) -> Result<TableMetadata, PortError> {
        Err(PortError::not_found(name))
    }

    async fn list(&self) -> Result<TableListing, PortError> {
        let name =
            if self.is_renamed && self.reads.load(Ordering::Relaxed) == 0 { "db.before" } else { "db.hive" };
        let (mut listing, mut hive) = (TableListing::default(), ListedTable::new(name));
        (hive.locations, hive.is_partitioned) = (vec!["s3://elsewhere/hive".into()], true);
        listing.others.push(hive);
        Ok(listing)
    }

    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, PortError> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        self.fake.advance(self.read_time);
        if table.name == "db.before" {
            Err(PortError::not_found(&table.name))
        } else {
            self.partitions.lock().unwrap().clone()
        }
    }
}

#[async_trait]
impl Warehouse for Metastore {
    async fn table_names(&self) -> Result<Vec<String>, Error> {
        Ok(vec!["db.t".into()])
    }

    async fn open_table(&self, _: &str, _: Budget) -> Result<(Table, TableMetadata), Error> {
        Ok((wire(&self.fake), self.fake.metadata()))
    }

    async fn list_tables(&self) -> Result<TableListing, Error> {
        let mut listing = self.list().await?;
        listing.tables.push(ListedTable::new("db.t"));
        Ok(listing)
    }

    async fn partition_locations(&self, table: &ListedTable) -> Result<Vec<String>, Error> {
        Ok(Siblings::partition_locations(self, table).await?)
    }
}

fn data_folder() -> Vec<String> {
    vec![format!("{}/data", FakeTable::LOCATION)]
}

#[test]
fn a_partition_keeps_its_files_in_an_expiry_and_in_maintain() {
    for (partitions, is_kept) in [(data_folder(), true), (vec!["s3://elsewhere/day=1".into()], false)] {
        let fake = overwritten().0;
        _ = block_on(run_expiry(Metastore::new(&fake, Ok(partitions.clone())).table(), everything()))
            .unwrap();
        assert_eq!((fake.snapshot_ids().len(), fake.exists("old")), (1, is_kept));

        let (fake, mut rules) = (overwritten().0, Rules::default());
        rules.retention = everything().retention;
        let mut options = MaintainOptions::new(vec![TablePattern::parse("*").unwrap()]);
        options.apply = true;
        block_on(maintain(&Metastore::new(&fake, Ok(partitions)), &|_: &str| rules.clone(), &options))
            .unwrap();
        assert_eq!((fake.snapshot_ids().len(), fake.exists("old")), (1, is_kept));
    }
}

#[test]
fn partitions_that_cannot_be_read_stop_an_expiry_unless_they_are_forbidden_gone_or_ignored() {
    use ErrorKind::{Denied, NotFound, Other, Transient};
    for (kind, is_refused) in [(Transient, true), (Other, true), (Denied, false), (NotFound, false)] {
        let fake = overwritten().0;
        let metastore = Metastore::new(&fake, Err(PortError::new(kind, "db.hive", "no partitions")));
        let refusal = is_refused.then(|| Refusal::OverlapUnknown { table: "db.hive".into() }.into());
        assert_eq!(block_on(run_expiry(metastore.table(), everything())).err(), refusal);
        assert_eq!(fake.exists("old"), is_refused);

        let reads = metastore.reads.load(Ordering::Relaxed);
        _ = block_on(run_expiry(metastore.table().ignoring(&ignoring("db.hive")), everything())).unwrap();
        assert_eq!((fake.exists("old"), metastore.reads.load(Ordering::Relaxed)), (false, reads));
    }
}

#[test]
fn a_run_reads_the_partitions_again_unless_that_would_take_much_of_its_time() {
    for (pause, reads) in [(5, 1), (15, 2)] {
        let fake = overwritten().0;
        let metastore =
            Metastore { read_time: Duration::from_secs(1), ..Metastore::new(&fake, Ok(Vec::new())) };
        let plan = block_on(metastore.table().expire(&everything())).unwrap();
        *metastore.partitions.lock().unwrap() = Ok(data_folder());
        fake.advance(Duration::from_secs(pause));
        _ = block_on(plan.apply()).unwrap();
        assert_eq!((metastore.reads.load(Ordering::Relaxed), fake.exists("old")), (reads, reads == 2));
    }
}

#[test]
fn a_partition_that_has_come_since_the_plan_keeps_its_orphans() {
    for (partitions, is_kept) in [(data_folder(), true), (Vec::new(), false)] {
        let fake = overwritten().0;
        fake.put_file("theirs", 1);
        fake.advance(9 * DAY);
        let metastore = Metastore::new(&fake, Ok(Vec::new()));
        let plan = block_on(metastore.table().orphans(&OrphanOptions::default())).unwrap();
        *metastore.partitions.lock().unwrap() = Ok(partitions);
        _ = block_on(plan.apply()).unwrap();
        assert_eq!(fake.exists("theirs"), is_kept);
    }
}

#[test]
fn a_table_that_is_renamed_while_its_partitions_are_read_keeps_its_files() {
    let fake = overwritten().0;
    let metastore = Metastore { is_renamed: true, ..Metastore::new(&fake, Ok(data_folder())) };
    let plan = block_on(metastore.table().expire(&everything())).unwrap();
    let kept = Vec::from_iter(plan.garbage().kept().iter().map(|kept| kept.reason().clone()));
    assert_eq!(kept, [KeptReason::OtherTable("db.hive".into())]);
}

#[test]
fn a_purge_is_refused_for_a_partition_in_its_location_and_for_partitions_that_cannot_be_read() {
    let fake = overwritten().0;
    put_dropped(&fake, 1);
    fake.advance(9 * DAY);
    let refusal = |reason| Err(Refusal::NotDropped { location: DROPPED.into(), reason }.into());
    for (partitions, outcome) in [
        (Ok(vec![format!("{DROPPED}/data/day=1")]), refusal(NotDropped::Listed("db.hive".into()))),
        (
            Err(PortError::new(ErrorKind::Denied, "db.hive", "no")),
            refusal(NotDropped::Unchecked("db.hive".into())),
        ),
        (Ok(data_folder()), Ok(())),
    ] {
        assert_eq!(Metastore::new(&fake, partitions).purge(), outcome);
    }
}
