//! The remedies of a repair, and what they lose.

use calve::merge::{PartitionType, PartitionValue};
use calve::repair::{self, Action, PartitionRange, Remedy, RepairOptions, Unrepaired};
use calve::{RepairPlan, RepairReport};
use serde::Serialize;

use super::ending::Ending;
use crate::failure::{Exit, Failure};
use crate::fields::{self, Id, Status};
use crate::remedy;
use crate::syntax::{Setting, Syntax, phrase};
use crate::text::Text;
use crate::words;

#[derive(Serialize)]
pub(crate) struct Repairing {
    branch: String,
    status: Status,
    snapshot_id: Option<Id>,
    actions: Vec<Step>,
    lost_rows: u64,
    is_lost_rows_exact: bool,
    unrepaired: Vec<Left>,
    unattached_files: Vec<String>,
    cut_off_snapshot_ids: Vec<Id>,
    #[serde(skip)]
    earlier_unattached: usize,
    #[serde(skip)]
    may_undelete: bool,
    #[serde(skip)]
    options: RepairOptions,
    #[serde(skip)]
    syntax: Syntax,
    #[serde(skip)]
    pub(crate) failure: Option<Failure>,
}

#[derive(Serialize)]
struct Step {
    action: &'static str,
    subject: String,
    snapshot_ids: Vec<Id>,
    lost_rows: u64,
    partition: Option<String>,
    #[serde(skip)]
    line: String,
}

#[derive(Serialize)]
struct Left {
    subject: String,
    problem: String,
    hint: String,
}

/// What a plan knows and its report does not repeat.
pub(crate) struct Planning(RepairOptions, usize, Vec<Id>);

impl Planning {
    pub(crate) fn of(plan: &RepairPlan) -> Self {
        Self(plan.options().clone(), plan.earlier_unattached_files().len(), fields::ids(plan.cut_off()))
    }
}

impl Repairing {
    pub(crate) fn preview(plan: &RepairPlan, syntax: Syntax) -> Self {
        let found = (plan.remedies(), plan.unrepaired(), plan.unattached_files());
        Self { may_undelete: plan.may_undelete(), ..Self::new(Planning::of(plan), found, syntax) }
    }

    pub(crate) fn result(planning: Planning, report: &RepairReport, syntax: Syntax) -> Self {
        let has_changed = !report.remedies.is_empty();
        let left = report.unrepaired.first().map(|first| {
            let exit = if has_changed { Exit::Incomplete } else { Exit::Refused };
            Failure::new(exit, first.to_string()).with_hint(remedy::of_unrepaired(first))
        });
        let failure = report.error.clone().map(|error| Failure::from(error).after_change()).or(left);
        Self {
            status: Status::Done.unless(failure.as_ref()),
            snapshot_id: report.snapshot_id.map(Id),
            failure,
            ..Self::new(planning, (&report.remedies, &report.unrepaired, &report.unattached_files), syntax)
        }
    }

    fn new(
        Planning(options, earlier_unattached, cut_off_snapshot_ids): Planning,
        (remedies, unrepaired, unattached): (&[Remedy], &[Unrepaired], &[String]),
        syntax: Syntax,
    ) -> Self {
        let left = |it: &Unrepaired| Left {
            subject: it.subject.clone(),
            problem: it.cause.to_string(),
            hint: remedy::of_unrepaired(it).spell(syntax),
        };
        Self {
            branch: options.branch.clone(),
            status: Status::Preview,
            snapshot_id: None,
            actions: remedies.iter().map(Step::new).collect(),
            lost_rows: repair::lost_rows(remedies),
            is_lost_rows_exact: remedies.iter().all(|remedy| remedy.is_exact),
            unrepaired: unrepaired.iter().map(left).collect(),
            unattached_files: unattached.to_vec(),
            cut_off_snapshot_ids,
            earlier_unattached,
            may_undelete: false,
            options,
            syntax,
            failure: None,
        }
    }

    pub(crate) fn write(&self, text: &mut Text) {
        let is_preview = self.status == Status::Preview;
        text.line(format!("Branch     {}", self.branch));
        if self.lost_rows > 0 {
            text.line(format!("Lost       {}", rows(self.lost_rows, self.is_lost_rows_exact)));
        }
        text.first_of(
            if is_preview { "Remedies" } else { "Done" },
            self.actions.iter().map(|it| format!("  {}", it.line)),
        );
        let left = self.unrepaired.iter().map(|it| format!("  {}: {}. {}", it.subject, it.problem, it.hint));
        text.first_of("Not repaired", left);
        let files = self.unattached_files.iter().map(|path| format!("  {path}"));
        text.first_of("These files may hold the lost rows, so calve will not delete them", files);
        if !self.unattached_files.is_empty() {
            text.line(
                "They may also hold rows that were deleted on purpose. Check the rows before you import any.",
            );
        }
        super::cut_off::write(text, self.cut_off_snapshot_ids.len());
        text.gap();
        if is_preview && self.actions.iter().any(|step| step.action == "undelete") {
            text.line("Once these files are back, the table is checked again, and any other problem gets its remedy.");
        }
        if self.may_undelete {
            text.line(phrase![
                "The bucket still has old versions of missing files. Try ",
                Setting::On("undelete"),
                " first."
            ]);
        }
        if self.earlier_unattached > 0 && !self.options.forget_unattached {
            let files = words::count(self.earlier_unattached, "file");
            let forget = Setting::On("forget_unattached");
            text.line(phrase![
                format!("calve keeps {files} for earlier repairs. To let orphan removal delete them, add "),
                forget,
                "."
            ]);
        }
        if self.actions.is_empty() && self.unrepaired.is_empty() {
            text.line("The table is whole.");
        }
    }

    pub(crate) fn ending(&self) -> Ending {
        let forgotten = if self.options.forget_unattached { self.earlier_unattached } else { 0 };
        let files = words::count(forgotten, "unattached file");
        if self.status != Status::Preview {
            let committed =
                self.snapshot_id.map(|Id(id)| format!(", and committed snapshot {id}")).unwrap_or_default();
            let repaired = match self.actions.len() {
                0 if forgotten == 0 => Some("Nothing changed.".to_owned()),
                0 => None,
                count => {
                    Some(format!("Took {}{committed}. No file was deleted.", words::count(count, "action")))
                }
            };
            return Ending::Applied(
                repaired.into_iter().chain((forgotten > 0).then(|| format!("Forgot {files}."))).collect(),
            );
        }
        let consent = Setting::On("accept_data_loss").spell(self.syntax);
        Ending::Preview(match self.actions.len() {
            0 => (forgotten > 0).then(|| format!("forget {files}")),
            _ if self.lost_rows > 0 && !self.options.accept_data_loss => {
                Some(format!("repair the table; since rows are lost, that also needs {consent}"))
            }
            _ => Some("repair the table".into()),
        })
    }
}

pub(super) fn rows(count: u64, is_exact: bool) -> String {
    format!("{}{}", if is_exact { "" } else { "at most " }, words::count(count, "row"))
}

impl Step {
    fn new(remedy: &Remedy) -> Self {
        let (subject, mut snapshot_ids) = (&remedy.subject, Vec::new());
        let (action, what) = match &remedy.action {
            Action::Undelete => ("undelete", format!("Undelete {subject}")),
            Action::RemoveStatistics => {
                ("remove_statistics", format!("Remove the entry of the statistics file {subject}"))
            }
            Action::RemoveRef => ("remove_ref", format!("Remove the ref {subject}, whose snapshot is gone")),
            Action::TrimSnapshotLog => {
                ("trim_snapshot_log", "Cut the snapshot log after its last wrong entry".into())
            }
            Action::Expire(ids) => {
                snapshot_ids = fields::ids(ids.iter().copied());
                (
                    "expire_snapshots",
                    format!("Expire {}, and leave the files", words::count(ids.len(), "damaged snapshot")),
                )
            }
            Action::Rebuild => ("rebuild", format!("Rebuild {subject} from other manifests")),
            Action::RollBack => ("roll_back", format!("Go back to the files from before {subject}")),
            Action::DropDuplicate => ("drop_duplicate", format!("Keep one entry of {subject}")),
            Action::DropDataFile => ("drop_data_file", format!("Remove the data file {subject}")),
            Action::DropDeleteFile => {
                ("drop_delete_file", format!("Remove {subject}, which applies to no data file"))
            }
            Action::DropManifest => ("drop_manifest", format!("Give up the entries that only {subject} had")),
            other => ("other", format!("{other:?} {subject}")),
        };
        let ranges = Vec::from_iter(remedy.partition.iter().map(range));
        let partition = (!ranges.is_empty()).then(|| ranges.join("/"));
        let line = match (remedy.lost_rows, &partition) {
            (0, _) => what,
            (lost, None) => format!("{what}: loses {}", rows(lost, remedy.is_exact)),
            (lost, Some(partition)) => {
                format!("{what}: loses {} in {partition}", rows(lost, remedy.is_exact))
            }
        };
        Self { action, subject: subject.clone(), snapshot_ids, lost_rows: remedy.lost_rows, partition, line }
    }
}

fn range(PartitionRange { field, lower, upper, .. }: &PartitionRange) -> String {
    let [lower, upper] = [lower, upper].map(|it| value(it, field.result_type, &field.transform));
    if lower == upper {
        format!("{}={lower}", field.name)
    } else {
        format!("{}={lower}..{upper}", field.name)
    }
}

/// A partition value as it stands in a file's path.
fn value(value: &PartitionValue, ty: PartitionType, transform: &str) -> String {
    let time = |number: i128, unit_ns: i128, format: &str| {
        let time = number.checked_mul(unit_ns).and_then(|ns| jiff::Timestamp::from_nanosecond(ns).ok());
        time.map_or_else(|| number.to_string(), |time| time.strftime(format).to_string())
    };
    const HOUR_NS: i128 = 3_600_000_000_000;
    match (value, ty, transform) {
        (PartitionValue::Null, ..) => "null".into(),
        (PartitionValue::Float(float), ..) => float.to_string(),
        (PartitionValue::Bytes(bytes), PartitionType::String, _) => {
            String::from_utf8_lossy(bytes).into_owned()
        }
        (PartitionValue::Bytes(bytes), ..) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        (PartitionValue::Integer(n), _, "year") => n.saturating_add(1970).to_string(),
        (PartitionValue::Integer(n), _, "month") => {
            format!("{}-{:02}", 1970 + n.div_euclid(12), n.rem_euclid(12) + 1)
        }
        (PartitionValue::Integer(n), _, "hour") => time(*n, HOUR_NS, "%F-%H"),
        (PartitionValue::Integer(n), PartitionType::Date, _) => time(*n, 24 * HOUR_NS, "%F"),
        (PartitionValue::Integer(n), PartitionType::Time, _) => time(*n, 1000, "%T%.f"),
        (PartitionValue::Integer(n), PartitionType::Timestamp { nanos, .. }, _) => {
            time(*n, if nanos { 1 } else { 1000 }, "%FT%T%.f")
        }
        (PartitionValue::Integer(n), PartitionType::Boolean, _) => (*n != 0).to_string(),
        (PartitionValue::Integer(n), PartitionType::Decimal { scale: scale @ 1.., .. }, _) => {
            let digits = format!("{:0>width$}", n.unsigned_abs(), width = usize::from(scale) + 1);
            let (whole, fraction) = digits.split_at(digits.len() - usize::from(scale));
            format!("{}{whole}.{fraction}", if *n < 0 { "-" } else { "" })
        }
        (PartitionValue::Integer(n), ..) => n.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partition_values_read_as_they_do_in_paths() {
        let decimal = PartitionType::Decimal { precision: 9, scale: 2 };
        let cases = [
            (54, PartitionType::Int, "year", "2024"),
            (-1, PartitionType::Int, "month", "1969-12"),
            (19_724, PartitionType::Date, "day", "2024-01-02"),
            (25, PartitionType::Int, "hour", "1970-01-02-01"),
            (
                1_500_000,
                PartitionType::Timestamp { zoned: true, nanos: false },
                "identity",
                "1970-01-01T00:00:01.5",
            ),
            (-5, decimal, "identity", "-0.05"),
            (i128::MAX, PartitionType::Date, "day", "170141183460469231731687303715884105727"),
        ];
        for (number, ty, transform, text) in cases {
            assert_eq!(value(&PartitionValue::Integer(number), ty, transform), text);
        }
    }
}
