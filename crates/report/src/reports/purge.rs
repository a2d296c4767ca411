//! The files of a dropped table, before and after a purge.

use calve::{OrphanReport, PurgePlan};
use serde::Serialize;

use super::cleanup::{self, Deleted};
use super::ending::Ending;
use super::files::{self, PlannedFiles};
use crate::failure::Failure;
use crate::fields::{Status, Time};
use crate::text::Text;
use crate::words;

#[derive(Serialize)]
pub(crate) struct Purging {
    location: String,
    table_uuid: Option<String>,
    cutoff: Time,
    last_write: Option<Time>,
    #[serde(flatten)]
    stage: Stage,
    #[serde(skip)]
    pub(crate) failure: Option<Failure>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Stage {
    Planned(PlannedFiles),
    Applied {
        status: Status,
        #[serde(flatten)]
        deleted: Deleted,
    },
}

impl Purging {
    pub(crate) fn preview(plan: &PurgePlan) -> Self {
        Self {
            location: plan.location().to_owned(),
            table_uuid: plan.metadata().uuid().map(str::to_owned),
            cutoff: Time(plan.cutoff_ms()),
            last_write: plan.last_write_ms().map(Time),
            stage: Stage::Planned(PlannedFiles::new(plan.garbage())),
            failure: None,
        }
    }

    pub(crate) fn applied(self, report: &OrphanReport) -> Self {
        let failure = cleanup::of_orphans(report);
        let stage = Stage::Applied {
            status: Status::Done.unless(failure.as_ref()),
            deleted: Deleted::new(&report.deletions),
        };
        Self { stage, failure, ..self }
    }

    pub(crate) fn write(&self, text: &mut Text) {
        text.line(format!("UUID       {}", self.table_uuid.as_deref().unwrap_or("none")));
        self.last_write.iter().for_each(|time| text.line(format!("Written    {time}")));
        match &self.stage {
            Stage::Planned(planned) => {
                files::table(text, "To delete", &planned.files.0);
                files::write_kept(text, &planned.kept);
                text.gap();
                text.line("None of the given catalogs has this table. calve cannot tell whether some other catalog has it.");
            }
            Stage::Applied { deleted, .. } => deleted.write(text),
        }
    }

    pub(crate) fn ending(&self) -> Ending {
        match &self.stage {
            Stage::Planned(planned) => {
                Ending::Preview(Some(format!("delete {}", words::files(planned.files.0.total()))))
            }
            Stage::Applied { deleted, .. } => {
                Ending::Applied(vec![format!("Deleted {}.", words::files(deleted.total()))])
            }
        }
    }
}
