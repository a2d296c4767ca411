//! The order of an account: the tables, one listing, and then the folders that no table has claimed.

use calve_core::internal::warehouse::Ledger;
use calve_core::warehouse::Account;
use calve_core::{HiddenObjects, ListedFile, PortError};
use futures::{StreamExt, TryStreamExt};

use super::catalogs::{Catalog, Catalogs};
use super::claiming::{Depth, read_dropped, read_live};
use super::reading::identify;
use super::spread;
use crate::listing::list_files;
use crate::services::Services;
use crate::spool::SpooledListing;
use crate::{Error, Notice, Phase};

pub(crate) async fn account(
    services: &Services,
    (prefix, catalogs): (&str, &[Box<dyn Catalog>]),
    inventory: Option<impl Iterator<Item = Result<ListedFile, PortError>> + Send>,
) -> Result<Account, Error> {
    let (runtime, catalogs) = (&services.runtime, Catalogs { services, all: catalogs });
    let (entries, live, _) = catalogs.list(&mut Vec::new()).await?;
    let mut ledger = Ledger::new(prefix, live, &runtime.rules, runtime.clock.now_ms());

    let mut unclaimed = SpooledListing::new(runtime.memory_limit);
    let has_inventory = inventory.is_some();
    match services.executor.claim_matcher().filter(|_| !has_inventory) {
        Some(matcher) => {
            spread::match_listing((catalogs, &entries), (matcher, prefix), &mut ledger, &mut unclaimed)
                .await?
        }
        None => {
            let mut answers =
                catalogs.read_each(&entries, |at, opened| read_live(opened, at, Depth::Manifests));
            for entry in &entries {
                let Some(answer) = answers.next().await else { break };
                ledger.add_table((entry.catalog, &entry.table), entry.outcome(answer)?.map(|it| it.0));
            }
            ledger.end_tables();
            let add = |file: &ListedFile| if ledger.add_listed(file) { Ok(()) } else { unclaimed.push(file) };
            visit_listing(services, prefix, inventory, add).await?;
        }
    }

    ledger.follow_links(&|folder| services.files.real_path(folder));
    identify(services, ledger.end_listing().collect()).await?;
    let mut of_dropped = Vec::new();
    for (at, metadata) in ledger.end_folders()? {
        of_dropped.push(read_dropped(services, metadata, at).await?);
    }
    ledger.add_dropped_claims(of_dropped);
    unclaimed.for_each(|file| ledger.add_unclaimed(file))?;
    let mut account = ledger.finish();
    account.hidden = match &services.files.lister {
        Some(lister) if !has_inventory => runtime.retrying(|| lister.hidden_objects(prefix)).await?,
        _ => HiddenObjects::default(),
    };
    Ok(account)
}

async fn visit_listing(
    services: &Services,
    prefix: &str,
    inventory: Option<impl Iterator<Item = Result<ListedFile, PortError>>>,
    mut visit: impl FnMut(&ListedFile) -> Result<(), PortError>,
) -> Result<(), Error> {
    let runtime = &services.runtime;
    runtime.observer.start(Phase::List, None);
    let Some(rows) = inventory else {
        let mut pages =
            list_files(services.files.lister_for("an account")?, prefix, None, runtime.concurrency);
        while let Some(page) = pages.try_next().await? {
            runtime.observer.advance(page.files.len() as u64);
            page.files.iter().try_for_each(&mut visit)?;
            page.skipped.into_iter().for_each(|path| runtime.observer.notice(Notice::NotCounted(path)));
        }
        return Ok(());
    };
    for file in rows {
        let file = file?;
        let relative = runtime.rules.relative_to(&file.path, prefix);
        if let Some(relative) = relative.filter(|it| !it.is_empty() && !file.path.ends_with('/')) {
            visit(&ListedFile::new(format!("{prefix}{relative}"), file.bytes, file.modified_ms))?;
        }
        if runtime.cancel.is_cancelled() {
            return Err(Error::Interrupted);
        }
    }
    Ok(())
}
