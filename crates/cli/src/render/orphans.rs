//! A sweep's funnel and its result.

use calve::{OrphanPlan, OrphanReport};
use serde_json::{Map, Value, json};

use super::{cleanup, files, words};
use crate::failure::Failure;
use crate::output::Output;

const EXAMPLES: usize = 5;

pub(crate) fn funnel(output: &mut Output, plan: &OrphanPlan) {
    output.field("location", plan.root());
    output.field("cutoff", words::json_time(plan.cutoff_ms()));
    output.line(format!("Location   {}", plan.root()));
    output.line(format!("Cutoff     {}", words::time(plan.cutoff_ms())));

    let funnel = plan.funnel();
    let stages = [
        ("listed", funnel.listed()),
        ("live", funnel.live),
        ("hidden", funnel.hidden),
        ("too young", funnel.too_young),
        ("excluded", funnel.excluded),
        ("orphaned", funnel.orphaned),
    ];
    output.field(
        "funnel",
        Map::from_iter(stages.map(|(name, tally)| (name.replace(' ', "_"), files::json_tally(tally)))),
    );
    output.gap();
    output.line(files::heading("Found"));
    stages.iter().for_each(|(name, tally)| output.line(files::row(name, *tally)));

    let largest = funnel.largest_folders(EXAMPLES);
    let entries = largest
        .iter()
        .map(|(folder, tally)| json!({"folder": folder, "count": tally.count, "bytes": tally.bytes}));
    output.field("largest_folders", Value::from_iter(entries));
    if !largest.is_empty() {
        output.gap();
        output.line(files::heading("Largest folders"));
    }
    largest.iter().for_each(|(folder, tally)| {
        output.line(files::row(if folder.is_empty() { "./" } else { folder }, *tally))
    });

    left_alone(output, "nested_tables", "Left alone, as other tables", plan.nested_tables());
    left_alone(
        output,
        "skipped",
        "Left alone, as links or keys that cannot be named exactly",
        plan.skipped(),
    );
}

fn left_alone(output: &mut Output, field: &str, title: &str, paths: &[String]) {
    output.field(field, paths);
    if paths.is_empty() {
        return;
    }
    output.gap();
    output.line(title);
    paths.iter().take(EXAMPLES).for_each(|path| output.line(format!("  {path}")));
    if paths.len() > EXAMPLES {
        output.line(format!("  and {} more, which --json names", paths.len() - EXAMPLES));
    }
}

pub(crate) fn preview(output: &mut Output, plan: &OrphanPlan, is_read_only: bool) {
    files::planned_fields(output, plan.garbage());
    let orphans = plan.funnel().orphaned;
    files::preview_ending(
        output,
        (orphans.count > 0).then(|| format!("delete {}", words::files(orphans))),
        is_read_only,
    );
}

pub(crate) fn report(output: &mut Output, report: &OrphanReport) {
    output.field("status", "done");
    let undeleted = cleanup::deletions(output, &report.deletions);
    output.gap();
    output.line(format!("Deleted {}.", words::files(report.deletions.deleted.total())));
    if let Some(failure) = report.error.clone().map(Failure::from).or(undeleted) {
        output.fail(failure.after_change());
    }
}
