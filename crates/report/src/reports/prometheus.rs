//! A maintenance run in Prometheus's text format.

use std::io::{self, Write};
use std::time::Duration;

use calve::TableHealth;
use calve::internal::visible::is_invisible;

use super::maintain::MaintainedTable;
use crate::failure::Exit;

type Gauge = (&'static str, &'static str, fn(&MaintainedTable) -> u64);

/// A table that lacks the figure has no sample.
type HealthGauge = (&'static str, &'static str, fn(&TableHealth) -> Option<u64>);

const HEALTH_GAUGES: [HealthGauge; 9] = [
    ("snapshots", "Snapshots that the table has.", |it| Some(it.snapshots)),
    ("oldest_snapshot_timestamp_seconds", "When the oldest one was committed.", |it| {
        u64::try_from(it.oldest_snapshot_ms? / 1000).ok()
    }),
    ("overdue_seconds", "For how long a snapshot has waited to expire.", |it| Some(it.overdue_ms / 1000)),
    ("manifests", "Manifests of the current snapshot.", |it| it.manifests),
    ("small_files", "Its data files that are small enough to compact.", |it| Some(it.small_files?.count)),
    ("small_file_bytes", "Their size.", |it| Some(it.small_files?.bytes)),
    ("delete_files", "Its delete files.", |it| Some(it.delete_files?.count)),
    ("pending_files", "Files that only pending cleanups hold.", |it| Some(it.pending?.count)),
    ("pending_bytes", "Their size.", |it| Some(it.pending?.bytes)),
];

const TABLE_GAUGES: [Gauge; 18] = [
    ("postponed", "1 if work is left for the next run.", |table| table.postponed.into()),
    ("exit_code", "The table's exit code.", |table| table.exit_code.into()),
    ("compacted_files", "Data files that were rewritten.", |table| table.compaction.rewritten.count),
    ("compacted_bytes", "Their size.", |table| table.compaction.rewritten.bytes),
    ("written_files", "Data files that took their place.", |table| table.compaction.written.count),
    ("removed_delete_files", "Delete files that no longer apply.", |table| {
        table.compaction.delete_files_removed
    }),
    ("removed_rows", "Deleted rows that were left out.", |table| table.compaction.rows_removed),
    ("skipped_files", "Data files that cannot be rewritten.", |table| table.compaction.skipped.len() as u64),
    ("merged_manifests", "Manifests that were replaced.", |table| table.manifests_replaced as u64),
    ("expired_snapshots", "Snapshots that expired.", |table| table.snapshots_expired as u64),
    ("deleted_files", "Files that were deleted.", |table| table.deleted.total().count),
    ("deleted_bytes", "Their size.", |table| table.deleted.total().bytes),
    ("not_freed_files", "Deleted files that the bucket keeps.", |table| table.deleted.not_freed.count),
    ("not_freed_bytes", "Their size.", |table| table.deleted.not_freed.bytes),
    ("failed_files", "Files that could not be deleted.", |table| table.deleted.failed.count),
    ("pending_cleanups", "Cleanups that are left.", |table| table.intents.len() as u64),
    ("kept_files", "Garbage that is left outside the table's locations.", |table| table.remembered.count),
    ("kept_bytes", "Its size.", |table| table.remembered.bytes),
];

pub(crate) struct Run<'a> {
    pub(crate) tables: &'a [MaintainedTable],
    pub(crate) is_applied: bool,
    pub(crate) exit: Exit,
    pub(crate) ended_ms: i64,
    pub(crate) duration: Duration,
}

impl Run<'_> {
    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        for (name, help, value) in [
            ("exit_code", "The worst exit code.", f64::from(self.exit as u8)),
            ("preview", "1 if the numbers are only planned.", f64::from(!self.is_applied)),
            ("tables", "Tables that matched.", self.tables.len() as f64),
            ("duration_seconds", "How long the run took.", self.duration.as_secs_f64()),
            ("last_run_timestamp_seconds", "When it ended.", (self.ended_ms / 1000) as f64),
        ] {
            let name = format!("calve_maintain_{name}");
            writeln!(out, "# HELP {name} {help}\n# TYPE {name} gauge\n{name} {value}")?;
        }
        for (name, help, value) in TABLE_GAUGES {
            self.write_gauge(out, name, help, |table| Some(value(table)))?;
        }
        for (name, help, value) in HEALTH_GAUGES {
            self.write_gauge(out, name, help, |table| value(table.health.as_ref()?))?;
        }
        self.write_gauge(out, "problems", "Damage that the verify step found.", |table| table.problems)
    }

    fn write_gauge(
        &self,
        out: &mut dyn Write,
        name: &str,
        help: &str,
        value: impl Fn(&MaintainedTable) -> Option<u64>,
    ) -> io::Result<()> {
        let name = format!("calve_table_{name}");
        writeln!(out, "# HELP {name} {help}\n# TYPE {name} gauge")?;
        let mut samples = self.tables.iter().filter_map(|table| Some((label(&table.table), value(table)?)));
        samples.try_for_each(|(table, value)| writeln!(out, "{name}{{table=\"{table}\"}} {value}"))
    }
}

/// The format can only escape a line feed, so the value itself holds `\u202e` for any other invisible character.
fn label(text: &str) -> String {
    let escape = |(at, c): (usize, char)| match c {
        '\n' => r"\n".to_owned(),
        '"' => r#"\""#.to_owned(),
        // A name's own `\u` must not pass for such an escape.
        '\\' if !text[at + 1..].starts_with('u') => r"\\".to_owned(),
        _ if c == '\\' || is_invisible(c) => format!(r"\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    text.char_indices().map(escape).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_leave_its_label() {
        assert_eq!(super::label("a\\\"} 1\nb"), r#"a\\\"} 1\nb"#);
    }

    #[test]
    fn an_invisible_character_is_spelt_out_and_two_names_never_share_a_label() {
        assert_eq!(super::label("é\r\u{1b}\u{9b}\u{202e}"), r"é\\u000d\\u001b\\u009b\\u202e");
        assert_eq!(super::label(r"\u202e"), r"\\u005cu202e");
    }
}
