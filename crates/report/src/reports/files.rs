//! Files and bytes, by kind.

use calve::{FileKind, FileTotals, Garbage, KeptReason, Tally};
use indicatif::HumanCount;
use serde::Serialize;

use crate::fields::{Files, Status};
use crate::syntax::Setting::{Apply, Call, List, Name, On, Table};
use crate::syntax::{Phrase, phrase};
use crate::text::Text;
use crate::words;

fn label(kind: FileKind) -> &'static str {
    match kind {
        FileKind::Data => "data files",
        FileKind::PositionDeletes => "position deletes",
        FileKind::EqualityDeletes => "equality deletes",
        FileKind::Manifest => "manifests",
        FileKind::ManifestList => "manifest lists",
        FileKind::Statistics => "statistics",
        FileKind::PartitionStatistics => "partition statistics",
        FileKind::Orphan => "orphans",
        _ => "other files",
    }
}

/// One line of a table with the columns of [`heading`].
pub(crate) fn row(label: &str, tally: Tally) -> String {
    format!("  {label:<22}{:>12}{:>13}", HumanCount(tally.count).to_string(), words::bytes(tally.bytes))
}

pub(crate) fn heading(title: &str) -> String {
    format!("{title:<24}{:>12}{:>13}", "files", "size")
}

/// Nothing, if there are no files.
pub(crate) fn table(text: &mut Text, title: &str, totals: &FileTotals) {
    let kinds = Vec::from_iter(FileKind::ALL.into_iter().filter(|kind| totals.of(*kind).count > 0));
    let rows = kinds.iter().map(|&kind| row(label(kind), totals.of(kind)));
    text.section(&heading(title), rows.chain((kinds.len() > 1).then(|| row("total", totals.total()))));
}

/// What a plan would delete and keep.
#[derive(Serialize)]
pub(crate) struct PlannedFiles {
    pub(crate) status: Status,
    pub(crate) files: Files,
    pub(crate) kept: Vec<Kept>,
}

impl PlannedFiles {
    pub(crate) fn new(garbage: &Garbage) -> Self {
        let kept = Kept::in_order(garbage.kept().iter().map(|kept| (kept.reason(), kept.tally())));
        Self { status: Status::Preview, files: Files(*garbage.totals()), kept }
    }
}

/// The unreferenced files that stay for one reason.
#[derive(Serialize)]
pub(crate) struct Kept {
    code: &'static str,
    pub(crate) reason: String,
    #[serde(flatten)]
    pub(crate) files: Tally,
    #[serde(skip)]
    remedy: Phrase,
}

impl Kept {
    /// The reasons arrive in the order in which a run happened to meet them.
    pub(crate) fn in_order<'a>(kept: impl Iterator<Item = (&'a KeptReason, Tally)>) -> Vec<Self> {
        let mut kept = Vec::from_iter(kept.map(|(reason, files)| Self::new(reason, files)));
        kept.sort_by(|a, b| (a.code, &a.reason).cmp(&(b.code, &b.reason)));
        kept
    }

    fn new(reason: &KeptReason, files: Tally) -> Self {
        let remedy = match reason {
            KeptReason::NotOwned => {
                phrase![" ", List, " names them, and ", Name("allow_root"), " lets calve delete there."]
            }
            KeptReason::NotShown => {
                phrase![" ", Call("orphans", vec![]), " finds these files later."]
            }
            KeptReason::BehindLink => {
                phrase![" If the link is the table's own, give it as ", Name("allow_root"), "."]
            }
            KeptReason::OtherProgram => {
                phrase![" ", List, " names them, and ", Name("include"), " lets calve delete them."]
            }
            KeptReason::Unattached => {
                let forget = vec![Table, On("forget_unattached"), Apply];
                phrase![" If you no longer need their rows, run ", Call("repair", forget), "."]
            }
            KeptReason::OtherTable(_) => {
                phrase![
                    " If that table does not need them, drop it without purging it, or name it with ",
                    Name("ignore_table"),
                    "."
                ]
            }
            KeptReason::OtherFormat(_) => " Its own tools delete them.".into(),
            _ => Phrase::default(),
        };
        Self { code: kept_code(reason), reason: reason.to_string(), files, remedy }
    }
}

pub(crate) fn write_kept(text: &mut Text, kept: &[Kept]) {
    if !kept.is_empty() {
        text.gap();
    }
    for kept in kept {
        text.line(phrase![
            format!("Keeping {}: {}.", words::files(kept.files), kept.reason),
            kept.remedy.clone()
        ]);
    }
}

/// The deleted files that a store keeps, as old versions or by soft delete.
pub(crate) fn write_not_freed(text: &mut Text, files: Tally) {
    if files.count > 0 {
        text.gap();
        text.line(format!(
            "The bytes of {} are not freed yet: the bucket keeps deleted files until its own rules remove them.",
            words::files(files)
        ));
    }
}

/// What scripts match on, since the words may change.
fn kept_code(reason: &KeptReason) -> &'static str {
    match reason {
        KeptReason::NotOwned => "not_owned",
        KeptReason::LiveElsewhere(_) => "live_elsewhere",
        KeptReason::Namesake => "namesake",
        KeptReason::BehindLink => "behind_link",
        KeptReason::Revived => "revived",
        KeptReason::Unaddressable => "unaddressable",
        KeptReason::HeldBack => "held_back",
        KeptReason::NotShown => "not_shown",
        KeptReason::OtherFormat(_) => "other_format",
        KeptReason::OtherTable(_) => "other_table",
        KeptReason::OtherProgram => "other_program",
        KeptReason::Unattached => "unattached",
        KeptReason::Imported => "imported",
        KeptReason::OutsidePurge => "not_owned",
        _ => "other",
    }
}

pub(crate) fn remembered_warning(tally: Tally) -> Phrase {
    phrase![
        format!("garbage is left outside the table's locations: {}. ", words::files(tally)),
        Call("audit", vec![]),
        " names the directories, ",
        Call("resume", vec![]),
        " deletes it once ",
        Name("allow_root"),
        " gives them, and ",
        Call("resume", vec![On("forget_kept")]),
        " leaves it for good"
    ]
}

/// In a preview, the garbage that earlier cleanups had to keep.
pub(crate) fn write_remembered(text: &mut Text, tally: Tally) {
    if tally.count > 0 {
        text.gap();
        text.line(format!("Earlier cleanups kept {} outside the table's locations.", words::files(tally)));
    }
}
