//! Manifests before and after a merge.

use calve::merge::SpecCounts;
use calve::{FileTotals, ManifestContent, MergePlan, MergeReport};
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::{files, words};
use crate::output::Output;

const NO_GAIN: &str = "Merging would improve nothing.";

pub(crate) fn branch(output: &mut Output, branch: &str) {
    output.line(format!("Branch     {branch}"));
    output.field("branch", branch);
}

pub(crate) fn preview(output: &mut Output, plan: &MergePlan, is_read_only: bool) {
    let specs = plan.specs();
    output.field("status", "preview");
    output.field("snapshot_id", Value::Null);
    table(output, &specs);
    if plan.is_empty() {
        output.line(NO_GAIN);
    }
    files::preview_ending(
        output,
        (!plan.is_empty()).then(|| format!("merge {}", change(&specs))),
        is_read_only,
    );
}

pub(crate) fn report(output: &mut Output, report: &MergeReport) {
    output.field("status", "done");
    output.field("snapshot_id", report.snapshot_id.map(|id| id.to_string()));
    table(output, &report.specs);
    match report.snapshot_id {
        Some(id) => {
            output.line(format!("Merged {}, and committed snapshot {id}.", change(&report.specs)));
            output.line("The old manifests stay until `calve expire` removes the snapshots that list them.");
        }
        None => output.line(format!("{NO_GAIN} Nothing changed.")),
    }
}

fn sum(specs: &[SpecCounts], count: fn(&SpecCounts) -> usize) -> usize {
    specs.iter().map(count).sum()
}

/// `1,200 manifests into 2`.
fn change(specs: &[SpecCounts]) -> String {
    let created = HumanCount(sum(specs, |spec| spec.created) as u64);
    format!("{} into {created}", words::count(sum(specs, |spec| spec.replaced), "manifest"))
}

fn table(output: &mut Output, specs: &[SpecCounts]) {
    let content = |spec: &SpecCounts| if spec.content == ManifestContent::Data { "data" } else { "deletes" };
    let entry = |spec: &SpecCounts| json!({"spec_id": spec.spec_id, "content": content(spec), "before": spec.before, "after": spec.after()});
    output.field("files", files::json(&FileTotals::default()));
    output.field("manifests_before", sum(specs, |spec| spec.before));
    output.field("manifests_after", sum(specs, SpecCounts::after));
    output.field("manifests_replaced", sum(specs, |spec| spec.replaced));
    output.field("manifests_created", sum(specs, |spec| spec.created));
    output.field("specs", Value::from_iter(specs.iter().map(entry)));

    output.gap();
    if !specs.is_empty() {
        output.line(format!("{:<24}{:>12}{:>13}{:>12}", "Manifests", "before", "size", "after"));
    }
    for spec in specs {
        let label = format!("spec {}, {}", spec.spec_id, content(spec));
        let [before, after] = [spec.before, spec.after()].map(|count| HumanCount(count as u64).to_string());
        output.line(format!("  {label:<22}{before:>12}{:>13}{after:>12}", words::bytes(spec.bytes_before)));
    }
    output.gap();
}
