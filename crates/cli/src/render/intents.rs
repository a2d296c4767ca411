//! Unfinished cleanups, and what each one waits for.

use calve::{CleanupLevel, Intent, IntentProblem, IntentState, PendingIntent, RefKind};
use serde_json::{Value, json};

use super::words::{self, shell_word};
use crate::failure::{Exit, Failure};
use crate::output::Output;

pub(crate) fn level_name(level: CleanupLevel) -> &'static str {
    match level {
        CleanupLevel::None => "none",
        CleanupLevel::Metadata => "metadata",
        CleanupLevel::All => "all",
    }
}

pub(crate) fn ref_kind(kind: RefKind) -> &'static str {
    match kind {
        RefKind::Branch => "branch",
        RefKind::Tag => "tag",
    }
}

pub(crate) fn list(output: &mut Output, intents: &[PendingIntent]) {
    output.field("intents", Value::from_iter(intents.iter().map(json)));
    if intents.is_empty() {
        return;
    }
    output.gap();
    output.line("Pending cleanups");
    for pending in intents {
        let size = pending
            .intent
            .as_ref()
            .map(|intent| format!("{}, ", words::count(intent.snapshots.len(), "snapshot")));
        output.line(format!("  {}  {}{}", pending.id, size.unwrap_or_default(), state(pending).1));
    }
}

fn json(pending: &PendingIntent) -> Value {
    let (name, detail) = state(pending);
    let mut entry = json!({"id": pending.id, "path": pending.path, "state": name, "detail": detail});
    if let Ok(intent) = &pending.intent {
        entry["cleanup"] = level_name(intent.level).into();
        entry["deadline"] = words::json_time(intent.deadline_ms);
        entry["snapshot_ids"] = words::json_ids(intent.snapshot_ids());
        entry["lost_refs"] = intent.lost_refs.iter().map(|lost| lost.name.as_str()).collect();
    }
    entry
}

/// The state's name in JSON, and its words.
fn state(pending: &PendingIntent) -> (&'static str, String) {
    let intent = match &pending.intent {
        Ok(intent) => intent,
        Err(problem) => return ("unusable", format!("ignored, because {problem}")),
    };
    match pending.state {
        IntentState::Due => ("due", "due now".into()),
        IntentState::InGrace { deadline_ms } => ("in_grace", format!("due at {}", words::time(deadline_ms))),
        IntentState::NeedsFlags => ("needs_flags", format!("waits for a run with {}", flags(intent))),
        IntentState::OutsidePlan => ("outside_plan", "not in this plan; `calve resume` finishes it".into()),
        IntentState::GcDisabled => {
            ("gc_disabled", "waits, because the table now has gc.enabled=false".into())
        }
        IntentState::HoldsLostRefs => {
            ("holds_lost_refs", format!("keeps the files of the dropped {}", lost_refs(intent)))
        }
        _ => ("waiting", "waits for a run that has not committed; dropped once it is a day old".into()),
    }
}

fn flags(intent: &Intent) -> String {
    let roots = intent.allowed_roots.iter().map(|root| format!("--allow-root {}", shell_word(root)));
    let maps = intent
        .path_map
        .rules()
        .map(|(from, to)| format!("--map-path {}", shell_word(&format!("{from}={to}"))));
    Vec::from_iter(roots.chain(maps)).join(" ")
}

fn lost_refs(intent: &Intent) -> String {
    let names = intent
        .lost_refs
        .iter()
        .map(|lost| format!("{} {:?} (snapshot {})", ref_kind(lost.kind), lost.name, lost.snapshot_id));
    Vec::from_iter(names).join(", ")
}

/// The first intent that time alone will not finish, with the way out.
pub(crate) fn failure(intents: &[PendingIntent]) -> Option<Failure> {
    let pending = intents
        .iter()
        .filter(|it| it.state.needs_attention())
        .min_by_key(|it| it.state != IntentState::HoldsLostRefs)?;
    let abandon = format!("`calve resume TABLE --abandon {} --yes`", shell_word(&pending.id));
    let lost =
        pending.intent.as_ref().ok().and_then(|intent| Some((lost_refs(intent), intent.lost_refs.first()?)));
    if let Some((names, first)) = lost {
        let message = format!(
            "the catalog dropped the {names}, made while the expiry was being committed; its files are kept"
        );
        return Some(Failure::new(Exit::Refused, message).with_hint(format!(
            "To get the data back, register {} as another table (register_table in Spark or pyiceberg), and copy \
             the ref's rows from there; never expire or purge that table. Afterwards, run {abandon}.",
            first.metadata_file
        )));
    }
    let first_choice = match pending.state {
        IntentState::NeedsFlags => "If you trust those flags, add them",
        IntentState::GcDisabled => "If no other table shares its files, set gc.enabled=true",
        _ if matches!(pending.intent, Err(IntentProblem::Foreign(_))) => {
            "If that table still exists, finish the intent there"
        }
        _ => "If a newer calve wrote it, finish it with that",
    };
    let failure =
        Failure::new(Exit::Refused, format!("{}: this intent {}", pending.path, described(pending)));
    Some(failure.with_hint(format!(
        "{first_choice}. Otherwise drop it with {abandon}, which leaves its files as orphans."
    )))
}

fn described(pending: &PendingIntent) -> String {
    format!("{}{}", if pending.intent.is_err() { "is " } else { "" }, state(pending).1)
}
