//! A plan between its making and its end: a preview, or a real run.

use std::path::PathBuf;
use std::sync::Arc;

use calve::{ExpiryPlan, Garbage, MergePlan, OrphanPlan, PendingIntent, ResumePlan, Table};

use crate::failure::Failure;
use crate::output::Output;
use crate::render::{expiry, files, merge, orphans, resume};
use crate::watcher::Watcher;

pub(crate) enum Plan {
    Expiry(ExpiryPlan),
    Resume(ResumePlan),
    Abandon(PendingIntent),
    Sweep(OrphanPlan),
    /// With its branch.
    Merge(MergePlan, String),
}

pub(crate) struct Planned {
    /// The table as the user named it.
    name: String,
    table: Table,
    pub(crate) watcher: Arc<Watcher>,
    plan: Plan,
    /// Where it was saved, and the flags that `apply` needs again.
    saved: Option<(PathBuf, Vec<String>)>,
    /// The earlier cleanups that an expiry would also finish, once a preview has looked.
    earlier: Option<ResumePlan>,
}

impl Planned {
    pub(crate) fn new(name: &str, table: Table, watcher: Arc<Watcher>, plan: Plan) -> Self {
        Self { name: name.to_owned(), table, watcher, plan, saved: None, earlier: None }
    }

    pub(crate) fn saved_as(self, saved: Option<(PathBuf, Vec<String>)>) -> Self {
        Self { saved, ..self }
    }

    /// Applies the plan if `yes`, and else previews it.
    pub(crate) async fn conclude(mut self, yes: bool) -> Result<Output, Failure> {
        if yes { self.apply().await } else { self.preview().await }
    }

    /// The files that a preview shows.
    pub(crate) fn garbage(&self) -> impl Iterator<Item = &Garbage> {
        let own = match &self.plan {
            Plan::Expiry(plan) => Some(plan.garbage()),
            Plan::Resume(plan) => Some(plan.garbage()),
            Plan::Sweep(plan) => Some(plan.garbage()),
            Plan::Abandon(_) | Plan::Merge(..) => None,
        };
        own.into_iter().chain(self.earlier.as_ref().map(ResumePlan::garbage))
    }

    pub(crate) async fn preview(&mut self) -> Result<Output, Failure> {
        let (mut output, is_read_only) = (self.heading(), self.table.is_read_only());
        match &self.plan {
            Plan::Expiry(plan) => {
                self.earlier = plan.earlier_cleanups().await?;
                expiry::preview(&mut output, plan, self.earlier.as_ref(), is_read_only);
            }
            Plan::Resume(plan) => resume::preview(&mut output, plan, is_read_only),
            Plan::Abandon(intent) => resume::preview_abandon(&mut output, intent, is_read_only),
            Plan::Sweep(plan) => orphans::preview(&mut output, plan, is_read_only),
            Plan::Merge(plan, _) => merge::preview(&mut output, plan, is_read_only),
        }
        self.garbage().try_for_each(|garbage| self.watcher.list_planned(garbage))?;
        self.saved.iter().for_each(|(path, flags)| files::saved_ending(&mut output, path, flags));
        Ok(output)
    }

    pub(crate) async fn apply(self) -> Result<Output, Failure> {
        let (mut output, mut deferred) = (self.heading(), None);
        match self.plan {
            Plan::Expiry(plan) => {
                let report = plan.apply().await?;
                expiry::report(&mut output, &report);
                deferred = report.deferred;
            }
            Plan::Resume(plan) => resume::report(&mut output, &plan.apply().await?),
            Plan::Abandon(intent) => resume::abandoned(&mut output, &self.table.abandon(&intent.id).await?),
            Plan::Sweep(plan) => orphans::report(&mut output, &plan.apply().await?),
            Plan::Merge(plan, _) => merge::report(&mut output, &plan.apply().await?),
        }
        self.watcher.finish_list(deferred.as_ref());
        Ok(output)
    }

    /// What a preview and a real run both start with.
    fn heading(&self) -> Output {
        let mut output = Output::default();
        output.line(format!("Table      {}", self.name));
        match &self.plan {
            Plan::Expiry(plan) => expiry::selection(&mut output, plan),
            Plan::Sweep(plan) => orphans::funnel(&mut output, plan),
            Plan::Merge(_, branch) => merge::branch(&mut output, branch),
            Plan::Resume(_) | Plan::Abandon(_) => {}
        }
        output
    }
}
