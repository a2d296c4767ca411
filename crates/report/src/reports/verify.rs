//! Whether a table is whole.

use calve::inspect::{self, Fault, Verification};
use serde::Serialize;

use super::holders;
use crate::fields::{self, Id, Time, kind_name};
use crate::output::Report;
use crate::syntax::{Setting, phrase};
use crate::text::Text;
use crate::words;

const MAX_PROBLEMS: usize = 20;
const MAX_NOTES: usize = 3;
/// Each of 10,000 problems can damage each of 100,000 snapshots.
const MAX_IDS: usize = 100;

#[derive(Serialize)]
pub(crate) struct VerifyReport {
    #[serde(skip)]
    table: String,
    status: Health,
    checked: Checked,
    problem_count: u64,
    problems: Vec<Problem>,
    notes: Vec<Problem>,
    damaged_snapshot_ids: Vec<Id>,
    damaged_refs: Vec<String>,
    /// The damaged snapshots and refs in words.
    #[serde(skip)]
    damaged: Option<String>,
    newest_whole_snapshot_id: Option<Id>,
    #[serde(skip)]
    newest_whole_time: Option<Time>,
    lost_rows: Option<u64>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Whole,
    Damaged,
}

#[derive(Serialize)]
struct Checked {
    snapshots: usize,
    manifests: u64,
    data_files: u64,
}

#[derive(Serialize)]
struct Problem {
    path: String,
    problem: String,
    code: &'static str,
    kind: &'static str,
    snapshot_count: usize,
    snapshot_ids: Vec<Id>,
    refs: Vec<String>,
    #[serde(skip)]
    holders: Option<String>,
}

impl VerifyReport {
    pub(crate) fn new(table: &str, found: &Verification) -> Self {
        Self {
            table: table.to_owned(),
            status: if found.is_whole() { Health::Whole } else { Health::Damaged },
            checked: Checked {
                snapshots: found.metadata.snapshots().len(),
                manifests: found.manifests,
                data_files: found.data_files,
            },
            problem_count: found.problems.len() as u64 + found.unnamed,
            problems: found.problems.iter().map(Problem::new).collect(),
            notes: found.notes.iter().map(Problem::new).collect(),
            damaged_snapshot_ids: fields::ids(found.damaged.ids()),
            damaged_refs: holders::ref_names(&found.damaged),
            damaged: holders::described(&found.damaged),
            newest_whole_snapshot_id: found.newest_whole.as_ref().map(|it| Id(it.id())),
            newest_whole_time: found.newest_whole.as_ref().map(|it| Time(it.timestamp_ms())),
            lost_rows: found.lost_rows,
        }
    }
}

impl Report for VerifyReport {
    fn write(&self, text: &mut Text) {
        text.line(format!("Table      {}", self.table));
        text.line(format!(
            "Checked    {}, {}, {}",
            words::count(self.checked.snapshots, "snapshot"),
            words::count(self.checked.manifests, "manifest"),
            words::count(self.checked.data_files, "data file")
        ));
        list(text, "Problems", &self.problems, self.problem_count, MAX_PROBLEMS);
        list(text, "Harmless mistakes", &self.notes, self.notes.len() as u64, MAX_NOTES);
        text.gap();
        if self.status == Health::Whole {
            return text.line("The table is whole.");
        }
        if let Some(damaged) = &self.damaged {
            text.line(format!("Damaged    {damaged}"));
            text.line(match self.newest_whole_snapshot_id.zip(self.newest_whole_time) {
                Some((Id(id), time)) => {
                    format!("Intact     the newest undamaged snapshot is {id}, of {time}").into()
                }
                None => {
                    phrase![
                        "Intact     none of the snapshots; if the table was moved, add ",
                        Setting::Name("map_path")
                    ]
                }
            });
            match self.lost_rows {
                Some(0) => text.line("Lost       no row of main"),
                Some(rows) => text.line(format!("Lost       up to {} of main", words::count(rows, "row"))),
                None => {}
            }
            text.gap();
        }
        text.line(format!("The table is damaged: {}.", words::count(self.problem_count, "problem")));
        text.line(phrase![Setting::Call("repair", vec![Setting::Table]), " shows a remedy for each."]);
    }
}

fn list(text: &mut Text, title: &str, problems: &[Problem], count: u64, max: usize) {
    let lines = problems.iter().take(max).flat_map(|it| {
        let holders = it.holders.as_ref().map(|holders| format!("    in {holders}"));
        [format!("  {}", it.path), format!("    {}", it.problem)].into_iter().chain(holders)
    });
    text.section(title, lines);
    if !problems.is_empty() && count > max as u64 {
        text.line(phrase![format!("  and {} more; see ", count - max as u64), Setting::Json]);
    }
}

impl Problem {
    fn new(problem: &inspect::Problem) -> Self {
        let code = match &problem.fault {
            Fault::Missing => "missing",
            Fault::Unreadable(_) => "unreadable",
            Fault::WrongSize { .. } => "wrong_size",
            Fault::WrongCount { .. } => "wrong_count",
            Fault::WrongTotal { .. } => "wrong_total",
            Fault::Duplicate => "duplicate",
            Fault::DanglingRef { .. } => "dangling_ref",
            Fault::Inconsistent(_) => "inconsistent",
            Fault::UntidyLog(_) => "untidy_log",
            _ => "other",
        };
        Self {
            path: problem.path.clone(),
            problem: problem.fault.to_string(),
            code,
            kind: problem.kind.map_or("metadata", kind_name),
            snapshot_count: problem.snapshots.len(),
            snapshot_ids: fields::ids(problem.snapshots.ids().take(MAX_IDS)),
            refs: match &problem.fault {
                Fault::DanglingRef { name, .. } => vec![name.clone()],
                _ => holders::ref_names(&problem.snapshots),
            },
            holders: holders::described(&problem.snapshots),
        }
    }
}
