//! What an orphan removal listed, and its result.

use calve::{OrphanPlan, OrphanReport, Tally};
use serde::Serialize;

use super::cleanup::{self, Deleted};
use super::ending::Ending;
use super::files::{self, PlannedFiles};
use crate::failure::Failure;
use crate::fields::{Status, Time};
use crate::syntax::{Phrase, Setting, phrase};
use crate::text::Text;
use crate::words;

const EXAMPLES: usize = 5;

#[derive(Serialize)]
pub(crate) struct Listing {
    location: String,
    cutoff: Time,
    funnel: ListedFiles,
    largest_folders: Vec<Folder>,
    nested_tables: Vec<String>,
    sharing_tables: Vec<String>,
    sharing_table_uuids: Vec<String>,
    skipped: Vec<String>,
}

#[derive(Serialize)]
struct ListedFiles {
    listed: Tally,
    live: Tally,
    hidden: Tally,
    too_young: Tally,
    excluded: Tally,
    orphaned: Tally,
}

#[derive(Serialize)]
struct Folder {
    folder: String,
    #[serde(flatten)]
    files: Tally,
}

impl Listing {
    pub(crate) fn new(plan: &OrphanPlan) -> Self {
        let found = plan.funnel();
        let largest = found.largest_folders(EXAMPLES).into_iter();
        Self {
            location: plan.root(),
            cutoff: Time(plan.cutoff_ms()),
            funnel: ListedFiles {
                listed: found.listed(),
                live: found.live,
                hidden: found.hidden,
                too_young: found.too_young,
                excluded: found.excluded,
                orphaned: found.orphaned,
            },
            largest_folders: largest
                .map(|(folder, files)| Folder { folder: folder.to_owned(), files })
                .collect(),
            nested_tables: plan.nested_tables().to_vec(),
            sharing_tables: plan.sharing_tables().to_vec(),
            sharing_table_uuids: plan.sharing_uuids().to_vec(),
            skipped: plan.skipped().to_vec(),
        }
    }

    fn write(&self, text: &mut Text) {
        text.line(format!("Location   {}", self.location));
        text.line(format!("Cutoff     {}", self.cutoff));
        let stages = [
            ("listed", self.funnel.listed),
            ("live", self.funnel.live),
            ("hidden", self.funnel.hidden),
            ("too recent", self.funnel.too_young),
            ("excluded", self.funnel.excluded),
            ("orphaned", self.funnel.orphaned),
        ];
        text.section(&files::heading("Found"), stages.map(|(name, tally)| files::row(name, tally)));
        let row = |it: &Folder| files::row(if it.folder.is_empty() { "./" } else { &it.folder }, it.files);
        text.section(&files::heading("Largest folders"), self.largest_folders.iter().map(row));
        left_alone(text, "Counted as live, since these tables keep files here too", &self.sharing_tables);
        if self.sharing_table_uuids.len() > self.sharing_tables.len() {
            left_alone(text, "The files of the tables with these UUIDs stay", &self.sharing_table_uuids);
            text.line(phrase![
                "  To delete those of a dropped one, add ",
                Setting::Name("ignore_table_uuid"),
                "."
            ]);
        }
        left_alone(text, "Left alone, as other tables", &self.nested_tables);
        left_alone(text, "Left alone, as links or keys that cannot be named exactly", &self.skipped);
    }
}

fn left_alone(text: &mut Text, title: &str, paths: &[String]) {
    text.section(title, paths.iter().take(EXAMPLES).map(|path| Phrase::from(format!("  {path}"))));
    if paths.len() > EXAMPLES {
        text.line(phrase![format!("  and {} more, which ", paths.len() - EXAMPLES), Setting::Json, " names"]);
    }
}

#[derive(Serialize)]
pub(crate) struct OrphanPreview {
    #[serde(flatten)]
    listing: Listing,
    #[serde(flatten)]
    planned: PlannedFiles,
}

impl OrphanPreview {
    pub(crate) fn new(plan: &OrphanPlan) -> Self {
        Self { listing: Listing::new(plan), planned: PlannedFiles::new(plan.garbage()) }
    }

    pub(crate) fn write(&self, text: &mut Text) {
        self.listing.write(text);
        files::write_kept(text, &self.planned.kept);
    }

    pub(crate) fn ending(&self) -> Ending {
        let orphans = self.listing.funnel.orphaned;
        Ending::Preview((orphans.count > 0).then(|| format!("delete {}", words::files(orphans))))
    }
}

#[derive(Serialize)]
pub(crate) struct OrphanResult {
    #[serde(flatten)]
    listing: Listing,
    status: Status,
    #[serde(flatten)]
    deleted: Deleted,
    #[serde(skip)]
    pub(crate) failure: Option<Failure>,
}

impl OrphanResult {
    pub(crate) fn new(listing: Listing, report: &OrphanReport) -> Self {
        let failure = cleanup::of_orphans(report);
        Self {
            listing,
            status: Status::Done.unless(failure.as_ref()),
            deleted: Deleted::new(&report.deletions),
            failure,
        }
    }

    pub(crate) fn write(&self, text: &mut Text) {
        self.listing.write(text);
        self.deleted.write(text);
    }

    pub(crate) fn ending(&self) -> Ending {
        Ending::Applied(vec![format!("Deleted {}.", words::files(self.deleted.total()))])
    }
}
