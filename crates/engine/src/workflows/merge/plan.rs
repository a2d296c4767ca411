//! Reading a branch's head and packing its manifests. A preview ends here.

use std::sync::Arc;

use calve_core::internal::{Recount, TrueCounts, check_metadata_folder, plan_bins};
use calve_core::merge::{Bin, ManifestLayout, ManifestRow, MergeOptions, SpecCounts};
use calve_core::ownership::Action;
use calve_core::{ErrorKind, Location, ManifestWriter, PortError, Snapshot, TableMetadata};

use super::recount::true_counts;
use crate::ownership::check_ownership;
use crate::services::Services;
use crate::state::Race;
use crate::{Error, Notice, Phase};

/// What a merge would do. Nothing has changed yet; [`apply`](Self::apply) carries it out.
pub struct MergePlan {
    pub(super) services: Services,
    pub(super) writer: Arc<dyn ManifestWriter>,
    pub(super) options: MergeOptions,
    pub(super) metadata: TableMetadata,
    /// `None` for a table without snapshots.
    pub(super) head: Option<Snapshot>,
    pub(super) rows: Vec<ManifestRow>,
    pub(super) counts: TrueCounts,
    recount: Recount,
    pub(super) bins: Vec<Bin>,
}

pub(crate) async fn plan(services: &Services, options: &MergeOptions) -> Result<MergePlan, Error> {
    let no_writer = || PortError::new(ErrorKind::Config, "merge", "merging needs a manifest writer");
    let (mut services, writer) = (services.clone(), services.writer.clone().ok_or_else(no_writer)?);
    let (metadata, race) = (services.state.metadata().await?, services.state.race());
    check_ownership(&mut services, &metadata, &[], Action::Commit).await?;
    let mut plan = MergePlan {
        services,
        writer,
        options: options.clone(),
        metadata,
        head: None,
        rows: Vec::new(),
        counts: TrueCounts::default(),
        recount: Recount::default(),
        bins: Vec::new(),
    };
    plan.read_head(race).await?;
    plan.pack()?.into_iter().for_each(|why| plan.services.runtime.observer.notice(Notice::SpecSkipped(why)));
    if !plan.is_empty() {
        check_metadata_folder(&plan.metadata, &plan.services.runtime.rules)?;
    }
    Ok(plan)
}

impl MergePlan {
    /// The table as it was planned on.
    pub fn metadata(&self) -> &TableMetadata {
        &self.metadata
    }

    /// Whether nothing would improve, so that nothing would be committed.
    pub fn is_empty(&self) -> bool {
        self.bins.is_empty()
    }

    /// The manifests before and after, for each content type and partition spec.
    pub fn specs(&self) -> Vec<SpecCounts> {
        SpecCounts::planned(&self.rows, &self.bins)
    }

    /// Moves on to the table's current state, and returns whether the branch has a new head.
    pub(super) async fn refresh(&mut self) -> Result<bool, Error> {
        let before = self.head.as_ref().map(Snapshot::id);
        self.metadata = self.services.state.metadata().await?;
        self.read_head(self.services.state.race()).await?;
        Ok(before != self.head.as_ref().map(Snapshot::id))
    }

    async fn read_head(&mut self, mut race: Race) -> Result<(), Error> {
        loop {
            let Some((head, list)) = self.options.head(&self.metadata)? else {
                (self.head, self.rows) = (None, Vec::new());
                return Ok(());
            };
            if self.head.as_ref() == Some(head) {
                return Ok(());
            }
            self.services.runtime.observer.start(Phase::ReadLists, None);
            let list = self.services.runtime.rules.map.resolve(list);
            let read = async {
                let rows = self.services.runtime.retrying(|| self.writer.read_list(&list)).await?;
                let (files, table) = (&self.services.files, (&self.metadata, head));
                Ok((true_counts(files, &self.options, table, &rows, &mut self.recount).await?, rows))
            };
            match self.services.runtime.cancel.or(read).await {
                Ok((counts, rows)) => {
                    (self.head, self.rows, self.counts) = (Some(head.clone()), rows, counts);
                    return Ok(());
                }
                // The branch may have moved on, and an expiry taken the old head.
                Err(Error::Port(error) | Error::MissingRetained(error)) if error.is_not_found() => {
                    self.services.state.excuse(&mut race, Error::MissingRetained(error)).await?;
                    self.metadata = self.services.state.metadata().await?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Also makes every check that needs no manifest, so that a preview shows the refusal. Returns why
    /// each skipped spec is skipped.
    pub(super) fn pack(&mut self) -> Result<Vec<PortError>, Error> {
        let skipped;
        (self.bins, skipped) = plan_bins(&self.options, &self.metadata, &self.rows, &self.counts)?;
        let mut spec_ids: Vec<_> = self.bins.iter().map(|bin| bin.manifests[0].partition_spec_id).collect();
        spec_ids.dedup();
        for spec_id in spec_ids {
            ManifestLayout::new(&self.metadata, spec_id)?;
        }
        let file = format!("{}/", self.metadata.metadata_folder());
        if !self.bins.is_empty()
            && Location::parse(&self.services.runtime.rules.map.resolve(&file)).is_relative()
        {
            let error =
                PortError::new(ErrorKind::Refused, file, "the table's metadata folder is a relative path");
            return Err(error.with_hint("Map it to where the table is.").into());
        }
        Ok(skipped)
    }
}
