//! Where a table's bytes are, with bar charts for a terminal.

use calve::Tally;
use calve::inspect::Usage;
use indicatif::HumanCount;
use serde::Serialize;

use super::advice::{self, Advice};
use super::intents;
use crate::fields::{Id, Status, Time};
use crate::output::Report;
use crate::syntax::{Setting, phrase};
use crate::text::Text;
use crate::words;

const BAR_WIDTH: u128 = 24;
const LABEL_WIDTH: usize = 26;
const MAX_ROWS: usize = 12;
pub(super) const COMPACT_ADVICE: &str = "A compaction may speed up queries. Preview it with:";

#[derive(Serialize)]
pub(crate) struct UsageReport {
    #[serde(skip)]
    pub(super) table: String,
    pub(super) total: Tally,
    current: Tally,
    other_refs: Tally,
    history_only: Tally,
    pending: Tally,
    pub(super) undeletable: Tally,
    pub(super) metadata: Tally,
    metadata_files: Tally,
    target_file_size: u64,
    small_files: Tally,
    delete_files: Tally,
    /// The arguments of a preview, if a compaction is worth it.
    compact_command: Option<Vec<String>>,
    freed_by_cutoff: Tally,
    cutoff: Time,
    refs: Vec<Ref>,
    history: Vec<Point>,
    /// Only there if the page could not be written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) status: Option<Status>,
    /// The file that the page was written to.
    #[serde(skip)]
    pub(crate) page: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Ref {
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    snapshot_id: Id,
    pub(super) held: Tally,
    exclusive: Tally,
}

impl Ref {
    pub(super) fn label(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }
}

#[derive(Serialize)]
pub(super) struct Point {
    snapshot_id: Id,
    #[serde(skip)]
    pub(super) timestamp_ms: i64,
    files: u64,
    bytes: u64,
    /// The earliest cutoff that lets the snapshot go.
    pub(super) cutoff: String,
    pub(super) freed_by_cutoff: Tally,
}

impl UsageReport {
    pub(crate) fn new(table: &str, usage: &Usage, advice: &Advice) -> Self {
        let small = usage.small_files;
        let flags = (small.deletes.count > 0).then(|| "--apply-deletes".to_owned());
        let refs = usage.refs.iter().map(|it| Ref {
            name: it.name.clone(),
            kind: intents::ref_kind(it.kind),
            snapshot_id: Id(it.snapshot_id),
            held: it.held,
            exclusive: it.exclusive,
        });
        let history = usage.history.iter().map(|point| Point {
            snapshot_id: Id(point.snapshot.id()),
            timestamp_ms: point.snapshot.timestamp_ms(),
            files: point.freed.count,
            bytes: point.freed.bytes,
            cutoff: advice::exact_time(point.snapshot.timestamp_ms().saturating_add(1)),
            freed_by_cutoff: point.freed_by_cutoff,
        });
        Self {
            table: table.to_owned(),
            total: usage.total(),
            current: usage.current,
            other_refs: usage.other_refs,
            history_only: usage.history_only,
            pending: usage.pending,
            undeletable: usage.undeletable,
            metadata: usage.metadata,
            metadata_files: usage.metadata_files,
            target_file_size: small.target_size,
            small_files: small.data,
            delete_files: small.deletes,
            compact_command: small.is_worth_compacting.then(|| advice.preview("compact", flags)),
            freed_by_cutoff: usage.freed_by_policy,
            cutoff: Time(usage.cutoff_ms),
            refs: refs.collect(),
            history: history.collect(),
            status: None,
            page: None,
        }
    }

    /// The parts that add up to the total.
    pub(super) fn parts(&self) -> [(&'static str, Tally); 4] {
        [
            ("current snapshot", self.current),
            ("other branches and tags", self.other_refs),
            ("history only", self.history_only),
            ("pending cleanups", self.pending),
        ]
    }

    /// The parts of the current snapshot that a compaction is for.
    pub(super) fn compactable(&self) -> [(String, Tally); 2] {
        let small = format!("small (target {})", words::bytes(self.target_file_size));
        [(small, self.small_files), ("delete files".into(), self.delete_files)]
    }

    pub(super) fn compact_line(&self) -> Option<String> {
        self.compact_command.as_deref().map(advice::command_line)
    }

    /// The refs that hold the most come first.
    pub(super) fn largest_refs(&self) -> Vec<&Ref> {
        let mut refs = Vec::from_iter(&self.refs);
        refs.sort_by_key(|it| std::cmp::Reverse(it.held.bytes));
        refs
    }

    /// At most `max` points by time, evenly spread, with the first and the last.
    pub(super) fn sample(&self, max: usize) -> Vec<&Point> {
        let mut points = Vec::from_iter(&self.history);
        points.sort_by_key(|point| point.timestamp_ms);
        if points.len() <= max {
            return points;
        }
        (0..max).map(|index| points[index * (points.len() - 1) / (max - 1)]).collect()
    }

    pub(super) fn undeletable_note(&self) -> String {
        let files = words::files(self.undeletable);
        format!(
            "No expiry deletes {files}: they lie outside the table's locations, or the table has gc.enabled=false."
        )
    }

    pub(super) fn conclusion(&self) -> String {
        format!(
            "With the cutoff {}, an expiry frees {} of data.",
            self.cutoff,
            words::files(self.freed_by_cutoff)
        )
    }
}

impl Report for UsageReport {
    fn write(&self, text: &mut Text) {
        text.line(format!("Table      {}", self.table));
        text.line(format!("Data       {}", words::files(self.total)));
        text.line(format!("Metadata   {}", words::files(self.metadata)));

        let whole = self.total.bytes;
        chart(
            text,
            "Data, by what holds it",
            self.parts().map(|(label, tally)| (label.to_owned(), tally)),
            whole,
        );
        chart(text, "In the current snapshot", self.compactable(), whole);
        let refs = self.largest_refs();
        chart(
            text,
            "Beyond the current snapshot",
            refs.iter().take(MAX_ROWS).map(|it| (it.label(), it.held)),
            whole,
        );
        if refs.len() > MAX_ROWS {
            text.line(phrase![format!("  and {} more; see ", refs.len() - MAX_ROWS), Setting::Json]);
        }
        let points =
            self.sample(MAX_ROWS).into_iter().map(|point| (point.cutoff.clone(), point.freed_by_cutoff));
        let title = phrase!["Freed by ", Setting::Name("older_than")].spell(text.syntax);
        chart(text, &title, points, whole);

        text.gap();
        if self.undeletable.count > 0 {
            text.line(self.undeletable_note());
        }
        text.line(self.conclusion());
        if let Some(command) = self.compact_line() {
            text.line(format!("{COMPACT_ADVICE} {command}"));
        }
        self.page.iter().for_each(|file| text.line(format!("Wrote {file}.")));
    }
}

/// All charts share one scale, on which a full bar is `whole`.
pub(super) fn chart(
    text: &mut Text,
    title: &str,
    rows: impl IntoIterator<Item = (String, Tally)>,
    whole: u64,
) {
    for (index, (label, tally)) in rows.into_iter().enumerate() {
        if index == 0 {
            text.gap();
            text.line(format!("{title:<width$}{:>11}{:>13}", "files", "size", width = LABEL_WIDTH + 2));
        }
        let label = words::printable(&label);
        let ellipsis = (console::measure_text_width(&label) > LABEL_WIDTH).then_some("…");
        let label = console::pad_str(&label, LABEL_WIDTH, console::Alignment::Left, ellipsis);
        let (count, size) = (HumanCount(tally.count).to_string(), words::bytes(tally.bytes));
        text.line(format!("  {label}{count:>11}{size:>13}  {}", bar(tally.bytes, whole)).trim_end());
    }
}

/// In eighths of a cell, rounded up so that something never looks like nothing.
fn bar(bytes: u64, whole: u64) -> String {
    let eighths = (u128::from(bytes.min(whole)) * BAR_WIDTH * 8).div_ceil(whole.max(1).into()) as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}
