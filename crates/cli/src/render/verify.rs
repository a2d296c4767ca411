//! Whether a table is whole.

use calve::inspect::{Fault, Problem, Verification};
use serde_json::{Value, json};

use super::{files, holders, words};
use crate::failure::Exit;
use crate::output::Output;

const MOST_PROBLEMS: usize = 20;
const MOST_NOTES: usize = 3;
/// Each of 10,000 problems can damage each of 100,000 snapshots.
const MOST_IDS: usize = 100;

pub(crate) fn report(table: &str, found: &Verification) -> Output {
    let mut output = Output::default();
    let count = found.problems.len() as u64 + found.unnamed;
    let snapshots = found.metadata.snapshots().len();
    output.field("status", if found.is_whole() { "whole" } else { "damaged" });
    output.field(
        "checked",
        json!({"snapshots": snapshots, "manifests": found.manifests, "data_files": found.data_files}),
    );
    output.field("problem_count", count);
    output.field("problems", Value::from_iter(found.problems.iter().map(json)));
    output.field("notes", Value::from_iter(found.notes.iter().map(json)));
    output.field("damaged_snapshot_ids", words::json_ids(found.damaged.ids()));
    output.field("damaged_refs", holders::json_refs(&found.damaged));
    output.field("newest_whole_snapshot_id", found.newest_whole.as_ref().map(|it| it.id().to_string()));

    output.line(format!("Table      {table}"));
    output.line(format!(
        "Checked    {}, {}, {}",
        words::count(snapshots, "snapshot"),
        words::count(found.manifests, "manifest"),
        words::count(found.data_files, "data file")
    ));
    list(&mut output, "Problems", &found.problems, count, MOST_PROBLEMS);
    list(&mut output, "Harmless mistakes", &found.notes, found.notes.len() as u64, MOST_NOTES);
    output.gap();
    if found.is_whole() {
        output.line("The table is whole.");
        return output;
    }
    output.exit = Some(Exit::Failed);
    if !found.damaged.is_empty() {
        output.line(format!("Damaged    {}", holders::described(&found.damaged)));
        output.line(match &found.newest_whole {
            Some(it) => format!(
                "Whole      the newest is snapshot {}, of {}",
                it.id(),
                words::time(it.timestamp_ms())
            ),
            None => "Whole      no snapshot; if the table was moved, add --map-path".into(),
        });
        output.gap();
    }
    output.line(format!("The table is damaged: {}.", words::count(count, "problem")));
    output
}

fn list(output: &mut Output, title: &str, problems: &[Problem], count: u64, most: usize) {
    if problems.is_empty() {
        return;
    }
    output.gap();
    output.line(title);
    for problem in problems.iter().take(most) {
        output.line(format!("  {}", problem.path));
        output.line(format!("    {}", problem.fault));
        if !problem.snapshots.is_empty() {
            output.line(format!("    in {}", holders::described(&problem.snapshots)));
        }
    }
    if count > most as u64 {
        output.line(format!("  and {} more; see --json", count - most as u64));
    }
}

fn json(problem: &Problem) -> Value {
    let (code, refs) = match &problem.fault {
        Fault::Missing => ("missing", None),
        Fault::Unreadable(_) => ("unreadable", None),
        Fault::WrongSize { .. } => ("wrong_size", None),
        Fault::WrongCount { .. } => ("wrong_count", None),
        Fault::WrongTotal { .. } => ("wrong_total", None),
        Fault::Duplicate => ("duplicate", None),
        Fault::DanglingRef { name, .. } => ("dangling_ref", Some(json!([name]))),
        Fault::Inconsistent(_) => ("inconsistent", None),
        Fault::UntidyLog(_) => ("untidy_log", None),
        _ => ("other", None),
    };
    json!({
        "path": problem.path,
        "problem": problem.fault.to_string(),
        "code": code,
        "kind": problem.kind.map_or("metadata", files::kind_name),
        "snapshot_count": problem.snapshots.len(),
        "snapshot_ids": words::json_ids(problem.snapshots.ids().take(MOST_IDS)),
        "refs": refs.unwrap_or_else(|| holders::json_refs(&problem.snapshots)),
    })
}
