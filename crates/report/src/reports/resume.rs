//! Finishing or dropping the cleanups of earlier runs.

use calve::{CleanupReport, PendingIntent, ResumePlan, Tally};
use serde::Serialize;

use super::cleanup::Cleanup;
use super::ending::Ending;
use super::files::{self, PlannedFiles};
use super::intents::{self, PendingCleanup};
use crate::fields::{Files, Status};
use crate::syntax::Syntax;
use crate::text::Text;
use crate::words;

#[derive(Serialize)]
pub(crate) struct ResumePreview {
    #[serde(flatten)]
    planned: PlannedFiles,
    remembered: Tally,
    intents: Vec<PendingCleanup>,
    #[serde(skip)]
    forgets_kept: bool,
}

impl ResumePreview {
    pub(crate) fn new(plan: &ResumePlan, syntax: Syntax) -> Self {
        Self {
            planned: PlannedFiles::new(plan.garbage()),
            remembered: plan.remembered(),
            intents: intents::list(plan.intents(), syntax),
            forgets_kept: plan.forgets_kept(),
        }
    }

    pub(crate) fn write(&self, text: &mut Text) {
        files::table(text, "To delete", &self.planned.files.0);
        files::write_kept(text, &self.planned.kept);
        files::write_remembered(text, self.remembered);
        intents::write(text, &self.intents);
    }

    pub(crate) fn ending(&self) -> Ending {
        let (garbage, due) = (self.planned.files.0.total(), intents::due(&self.intents));
        let finish = format!("finish {} and delete {}", words::count(due, "cleanup"), words::files(garbage));
        let actions = [
            (self.forgets_kept && self.remembered.count > 0).then(|| "forget the kept files".to_owned()),
            (due > 0 || garbage.count > 0).then_some(finish),
        ];
        Ending::Preview(actions.into_iter().flatten().reduce(|a, b| format!("{a}, {b}")))
    }
}

#[derive(Serialize)]
pub(crate) struct ResumeResult {
    #[serde(flatten)]
    pub(crate) cleanup: Cleanup,
}

impl ResumeResult {
    pub(crate) fn new(report: &CleanupReport, syntax: Syntax) -> Self {
        Self { cleanup: Cleanup::new(report, false, syntax) }
    }

    pub(crate) fn ending(&self) -> Ending {
        let finished = words::count(self.cleanup.finished_intents.len(), "cleanup");
        Ending::Applied(vec![match self.cleanup.has_acted {
            true => {
                format!("Finished {finished} and deleted {}.", words::files(self.cleanup.deleted.total()))
            }
            false => "No cleanup is due.".to_owned(),
        }])
    }
}

#[derive(Serialize)]
pub(crate) struct AbandonPreview {
    files: Files,
    status: Status,
    intents: Vec<PendingCleanup>,
}

impl AbandonPreview {
    pub(crate) fn new(intent: &PendingIntent, syntax: Syntax) -> Self {
        let intents = intents::list(std::slice::from_ref(intent), syntax);
        Self { files: Files::default(), status: Status::Preview, intents }
    }

    pub(crate) fn write(&self, text: &mut Text) {
        intents::write(text, &self.intents);
    }

    pub(crate) fn ending() -> Ending {
        Ending::Preview(Some("drop this intent, leaving its files as orphans".into()))
    }
}

#[derive(Serialize)]
pub(crate) struct AbandonResult {
    files: Files,
    status: Status,
    abandoned: String,
}

impl AbandonResult {
    pub(crate) fn new(intent: &PendingIntent) -> Self {
        Self { files: Files::default(), status: Status::Done, abandoned: intent.id.clone() }
    }

    pub(crate) fn ending(&self) -> Ending {
        let id = &self.abandoned;
        Ending::Applied(vec![format!(
            "Dropped the intent {id}. The files that only its snapshots referenced are now orphans."
        )])
    }
}
