//! Where a table's bytes are, with bar charts for a terminal.

use calve::Tally;
use calve::inspect::{RefUsage, Usage, UsagePoint};
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::files::json_tally;
use super::{advice, intents, words};
use crate::output::Output;

const BAR_WIDTH: u128 = 24;
const LABEL_WIDTH: usize = 26;
const MOST_ROWS: usize = 12;

/// The parts that add up to the total.
pub(super) fn parts(usage: &Usage) -> [(&'static str, Tally); 4] {
    [
        ("current snapshot", usage.current),
        ("other branches and tags", usage.other_refs),
        ("history only", usage.history_only),
        ("pending cleanups", usage.pending),
    ]
}

/// The refs that hold the most come first.
pub(super) fn largest_refs(usage: &Usage) -> Vec<&RefUsage> {
    let mut refs = Vec::from_iter(&usage.refs);
    refs.sort_by_key(|it| std::cmp::Reverse(it.held.bytes));
    refs
}

/// At most `most` points by time, evenly spread, with the first and the last.
pub(super) fn sample(usage: &Usage, most: usize) -> Vec<&UsagePoint> {
    let mut points = Vec::from_iter(&usage.history);
    points.sort_by_key(|point| point.snapshot.timestamp_ms());
    if points.len() <= most {
        return points;
    }
    (0..most).map(|index| points[index * (points.len() - 1) / (most - 1)]).collect()
}

/// The earliest `--older-than` that lets the point's snapshot go.
pub(super) fn cutoff(point: &UsagePoint) -> String {
    advice::exact_time(point.snapshot.timestamp_ms().saturating_add(1))
}

pub(crate) fn report(table: &str, usage: &Usage) -> Output {
    let mut output = Output::default();
    fields(&mut output, usage);
    output.line(format!("Table      {table}"));
    output.line(format!("Data       {}", words::files(usage.total())));
    output.line(format!("Metadata   {}", words::files(usage.metadata)));

    let whole = usage.total().bytes;
    chart(
        &mut output,
        "Data, by what holds it",
        parts(usage).map(|(label, tally)| (label.to_owned(), tally)),
        whole,
    );
    let refs = largest_refs(usage);
    let label = |it: &RefUsage| format!("{} {}", intents::ref_kind(it.kind), it.name);
    chart(
        &mut output,
        "Beyond the current snapshot",
        refs.iter().take(MOST_ROWS).map(|it| (label(it), it.held)),
        whole,
    );
    if refs.len() > MOST_ROWS {
        output.line(format!("  and {} more; see --json", refs.len() - MOST_ROWS));
    }
    let points = sample(usage, MOST_ROWS).into_iter().map(|point| (cutoff(point), point.freed_by_cutoff));
    chart(&mut output, "Freed by --older-than", points, whole);

    output.gap();
    if usage.undeletable.count > 0 {
        output.line(undeletable(usage));
    }
    output.line(conclusion(usage));
    output
}

pub(super) fn undeletable(usage: &Usage) -> String {
    let files = words::files(usage.undeletable);
    format!("No expiry deletes {files}: they lie outside the table's folders, or it has gc.enabled=false.")
}

pub(super) fn conclusion(usage: &Usage) -> String {
    let (cutoff, freed) = (words::time(usage.cutoff_ms), words::files(usage.freed_by_policy));
    format!("With the cutoff {cutoff}, an expiry frees {freed} of data.")
}

/// All charts share one scale, on which a full bar is `whole`.
fn chart(output: &mut Output, title: &str, rows: impl IntoIterator<Item = (String, Tally)>, whole: u64) {
    for (index, (label, tally)) in rows.into_iter().enumerate() {
        if index == 0 {
            output.gap();
            output.line(format!("{title:<width$}{:>11}{:>13}", "files", "size", width = LABEL_WIDTH + 2));
        }
        let label = words::printable(&label);
        let ellipsis = (console::measure_text_width(&label) > LABEL_WIDTH).then_some("…");
        let label = console::pad_str(&label, LABEL_WIDTH, console::Alignment::Left, ellipsis);
        let (count, size) = (HumanCount(tally.count).to_string(), words::bytes(tally.bytes));
        output.line(format!("  {label}{count:>11}{size:>13}  {}", bar(tally.bytes, whole)).trim_end());
    }
}

/// In eighths of a cell, rounded up so that something never looks like nothing.
fn bar(bytes: u64, whole: u64) -> String {
    let eighths = (u128::from(bytes.min(whole)) * BAR_WIDTH * 8).div_ceil(whole.max(1).into()) as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

fn fields(output: &mut Output, usage: &Usage) {
    let tallies = [
        ("total", usage.total()),
        ("current", usage.current),
        ("other_refs", usage.other_refs),
        ("history_only", usage.history_only),
        ("pending", usage.pending),
        ("undeletable", usage.undeletable),
        ("metadata", usage.metadata),
        ("freed_by_cutoff", usage.freed_by_policy),
    ];
    tallies.into_iter().for_each(|(name, tally)| output.field(name, json_tally(tally)));
    output.field("cutoff", words::json_time(usage.cutoff_ms));
    let of_ref = |it: &RefUsage| {
        json!({
            "name": it.name,
            "type": intents::ref_kind(it.kind),
            "snapshot_id": it.snapshot_id.to_string(),
            "held": json_tally(it.held),
            "exclusive": json_tally(it.exclusive),
        })
    };
    output.field("refs", Value::from_iter(usage.refs.iter().map(of_ref)));
    let of_point = |point: &UsagePoint| {
        json!({
            "snapshot_id": point.snapshot.id().to_string(),
            "files": point.freed.count,
            "bytes": point.freed.bytes,
            "cutoff": cutoff(point),
            "freed_by_cutoff": json_tally(point.freed_by_cutoff),
        })
    };
    output.field("history", Value::from_iter(usage.history.iter().map(of_point)));
}
