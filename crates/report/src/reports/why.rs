//! What keeps a file, and what would free it.

use calve::inspect::{Explanation, Fate, Keeper};
use calve::{Cutoff, KeepRule, MAIN_BRANCH, OrphanOptions, Retention};
use serde::Serialize;

use super::advice::{self, Advice};
use super::expiry::{self, MAX_TAGS};
use super::holders;
use super::intents::{self, PendingCleanup};
use crate::fields::{self, Id, Time, kind_name};
use crate::output::Report;
use crate::syntax::{Setting, Syntax, phrase};
use crate::text::Text;
use crate::words;

#[derive(Serialize)]
pub(crate) struct WhyReport {
    status: &'static str,
    path: String,
    kind: Option<&'static str>,
    bytes: Option<u64>,
    cutoff: Time,
    snapshot_ids: Vec<Id>,
    refs: Vec<String>,
    /// The snapshots and refs in words.
    #[serde(skip)]
    holders: Option<String>,
    rules: Vec<Rule>,
    intents: Vec<PendingCleanup>,
    verdict: String,
    command: Option<Vec<String>>,
}

#[derive(Serialize)]
struct Rule {
    reason: String,
    snapshot_ids: Vec<Id>,
    until: Option<Time>,
    release: String,
    #[serde(skip)]
    is_tag: bool,
}

impl WhyReport {
    pub(crate) fn new(found: &Explanation, advice: &Advice, retention: &Retention, syntax: Syntax) -> Self {
        let (status, verdict, command) = verdict(found, advice, retention, syntax);
        let rule = |keeper: &Keeper| Rule {
            reason: expiry::reason(&keeper.rule, syntax),
            snapshot_ids: fields::ids(keeper.snapshot_ids.iter().copied()),
            until: keeper.until_ms.map(Time),
            release: release(keeper, advice, syntax),
            is_tag: expiry::is_tag(&keeper.rule),
        };
        Self {
            status,
            path: found.path.clone(),
            kind: found.file.map(|(kind, _)| kind_name(kind)),
            bytes: found.file.map(|(_, bytes)| bytes),
            cutoff: Time(found.cutoff_ms),
            snapshot_ids: fields::ids(found.snapshots.ids()),
            refs: holders::ref_names(&found.snapshots),
            holders: holders::described(&found.snapshots),
            rules: found.keepers.iter().map(rule).collect(),
            intents: intents::list(&found.intents, syntax),
            verdict,
            command,
        }
    }

    fn write_rules(&self, text: &mut Text) {
        let mut tags = 0;
        let shown = self.rules.iter().filter(|rule| {
            tags += usize::from(rule.is_tag);
            !rule.is_tag || tags <= MAX_TAGS
        });
        let lines = shown.flat_map(|rule| {
            [
                format!("  {:>6}  {}", rule.snapshot_ids.len(), rule.reason),
                format!("          {}", rule.release),
            ]
        });
        text.section("Snapshots that stay", lines);
        if tags > MAX_TAGS {
            text.line(phrase![format!("  {:>6}  more tags; see ", tags - MAX_TAGS), Setting::Json]);
        }
    }
}

impl Report for WhyReport {
    fn write(&self, text: &mut Text) {
        text.line(format!("File       {}", self.path));
        if let Some((kind, bytes)) = self.kind.zip(self.bytes) {
            text.line(format!("Kind       {}, {}", kind.replace('_', " "), words::bytes(bytes)));
        }
        if let Some(holders) = &self.holders {
            text.line(format!("Held by    {holders}"));
            text.line(format!("Cutoff     {}", self.cutoff));
        }
        self.write_rules(text);
        intents::write(text, &self.intents);
        text.gap();
        text.line(self.verdict.as_str());
        self.command.iter().for_each(|command| text.line(format!("  {}", advice::command_line(command))));
    }
}

/// When or how one rule lets go.
fn release(keeper: &Keeper, advice: &Advice, syntax: Syntax) -> String {
    let setting = |name| Setting::Name(name).spell(syntax);
    let action = match &keeper.rule {
        KeepRule::Ref { name, .. } if name == MAIN_BRANCH => "a commit replaces or removes the file".into(),
        KeepRule::Ref { name, kind } => format!("you run: {}", advice.drop_ref(*kind, name)),
        KeepRule::RetainLast { own_setting: false, .. } => {
            format!("later commits take their place, or {} is lower", setting("retain_last"))
        }
        KeepRule::RetainLast { .. } => "later commits take their place, or the branch keeps fewer".into(),
        KeepRule::Young { own_setting: true, .. } | KeepRule::RecentHead { own_setting: true, .. } => {
            "the branch keeps less history".into()
        }
        KeepRule::WriterPin { .. } => {
            format!("the writer commits again, or {} is shorter", setting("writer_pin"))
        }
        _ => "the cutoff is later".to_owned(),
    };
    match keeper.until_ms {
        Some(until_ms) => format!("until {}, or until {action}", words::time(until_ms)),
        None => format!("until {action}"),
    }
}

/// The status in JSON, the last line, and the command that removes the file.
fn verdict(
    found: &Explanation,
    advice: &Advice,
    retention: &Retention,
    syntax: Syntax,
) -> (&'static str, String, Option<Vec<String>>) {
    let setting = |name| Setting::Name(name).spell(syntax);
    let outside = format!(
        "it lies outside the table's locations, so an expiry deletes it only with {}",
        setting("allow_root")
    );
    let obstacle = match (found.is_gc_disabled, found.is_outside) {
        (true, _) => Some("no expiry deletes it while the table has gc.enabled=false"),
        (_, true) => Some(outside.as_str()),
        _ => None,
    };
    let (status, text, command) = match &found.fate {
        Fate::Metadata => {
            ("metadata", "The table's metadata names it. It stays as long as that does.".into(), None)
        }
        Fate::Kept => {
            let until_ms =
                found.keepers.iter().try_fold(i64::MIN, |latest, it| Some(it.until_ms?.max(latest)));
            let when = until_ms.map_or("every rule above lets go".into(), words::time);
            let then = obstacle.map_or(
                "The first expiry after that deletes it, unless another table needs it".into(),
                |it| format!("Even then, {it}"),
            );
            ("kept", format!("It stays until {when}. {then}."), None)
        }
        Fate::Expiring => match obstacle {
            Some(obstacle) => ("undeletable", format!("No rule keeps it, but {obstacle}."), None),
            None => {
                let command = advice.command("expire", retention_flags(retention));
                ("expiring", "No rule keeps it. The next expiry deletes it:".into(), Some(command))
            }
        },
        Fate::Pending => {
            let is_left =
                |it: &calve::PendingIntent| it.intent.as_ref().is_ok_and(|it| it.level < needed_level(found));
            let text = match obstacle {
                Some(obstacle) => format!("An unfinished cleanup holds it, and {obstacle}."),
                None if found.intents.iter().any(is_left) => {
                    format!(
                        "An unfinished cleanup holds it, and at its {} level leaves it as an orphan:",
                        setting("cleanup")
                    )
                }
                None => "An unfinished cleanup holds it, and deletes it once that is due:".into(),
            };
            ("pending", text, obstacle.is_none().then(|| advice.command("resume", [])))
        }
        Fate::Orphan { modified_ms } => {
            // The default cutoff, counted from 1970, is the default age negated.
            let due_ms =
                modified_ms.map(|time_ms| time_ms.saturating_sub(OrphanOptions::default().older_than.at(0)));
            let when = due_ms
                .map_or("3 days old".into(), |due_ms| format!("3 days old, from {}", words::time(due_ms)));
            let text = format!("Nothing keeps it. Orphan removal deletes it once it is {when}:");
            ("orphan", text, Some(advice.command("orphans", [])))
        }
        Fate::LeftAlone(reason) => {
            let guess = "it is hidden, a link, an engine's own, in a nested table, or of unknown age";
            let reason = reason.as_ref().map_or(guess.into(), ToString::to_string);
            (
                "left_alone",
                format!("No snapshot references it, but orphan removal leaves it alone: {reason}."),
                None,
            )
        }
        Fate::Unsweepable(refusal) => (
            "left_alone",
            format!("No snapshot references it, but calve refuses to remove orphans there: {refusal}."),
            None,
        ),
        Fate::Absent => ("absent", "No snapshot has it, and there is no such file.".into(), None),
        other => ("other", format!("{other:?}"), None),
    };
    (status, text, command)
}

fn needed_level(found: &Explanation) -> calve::CleanupLevel {
    let is_content = found.file.is_some_and(|(kind, _)| kind.is_content());
    if is_content { calve::CleanupLevel::All } else { calve::CleanupLevel::Metadata }
}

fn retention_flags(retention: &Retention) -> Vec<String> {
    let age = |age: std::time::Duration| match age.as_secs() {
        seconds @ 1.. if seconds % 86_400 == 0 => format!("{}d", seconds / 86_400),
        seconds => format!("{seconds}s"),
    };
    let cutoff = retention.older_than.map(|cutoff| match cutoff {
        Cutoff::Age(duration) => age(duration),
        Cutoff::Time(time_ms) => advice::exact_time(time_ms),
    });
    let pin = Some(retention.writer_pin).filter(|pin| *pin != Retention::default().writer_pin).map(age);
    let flags = [
        ("--older-than", cutoff),
        ("--retain-last", retention.retain_last.map(|n| n.to_string())),
        ("--writer-pin", pin),
    ];
    let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten();
    let keys =
        retention.checkpoint_keys.iter().map(|key| format!("--checkpoint-key {}", words::shell_word(key)));
    flags.chain(keys).chain(retention.by_commit_time.then(|| "--by-commit-time".into())).collect()
}
