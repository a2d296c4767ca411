//! Random histories: what writers do to a table.

use calve_core::{FileKind, MAIN_BRANCH, RefKind, SnapshotId, SnapshotRef};
use proptest::prelude::*;

use crate::state::{Entry, LOCATION, State, object_key};
use crate::{FakeTable, Write};

/// Something that a writer does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Adds new data files.
    Append,
    /// Replaces a live file.
    Overwrite,
    /// Adds back a file that some snapshot still references, perhaps under another form of its path.
    ReAdd,
    /// Removes a file and adds it back in one commit.
    Respell,
    /// Merges the manifests.
    RewriteManifests,
    /// Adds an equality delete file, or a Puffin file with two deletion vectors.
    AddDeletes,
    /// Gives a snapshot statistics, perhaps in another snapshot's file.
    AddStatistics,
    /// Tags a snapshot, perhaps with an age limit.
    Tag,
    /// Points a side branch at a snapshot, perhaps with a minimum of its own.
    Branch,
    /// Removes a tag or the side branch.
    RemoveRef,
    /// Points `main` at any snapshot.
    Rollback,
    /// Writes a snapshot that no ref points at.
    Stage,
    /// Adds to a branch the files of any snapshot that it lacks.
    CherryPick,
}

const ACTIONS: [Action; 16] = {
    use Action::*;
    [
        Append,
        Append,
        Overwrite,
        Overwrite,
        Overwrite,
        ReAdd,
        Respell,
        RewriteManifests,
        AddDeletes,
        AddStatistics,
        Tag,
        Branch,
        RemoveRef,
        Rollback,
        Stage,
        CherryPick,
    ]
};
const SIDE_BRANCH: &str = "side";

/// An [`Action`], with the bits that choose its snapshot, its file and its variant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Step(pub Action, pub [u8; 3]);

/// Histories of up to `steps` steps.
pub fn histories(steps: usize) -> impl Strategy<Value = Vec<Step>> {
    let step =
        (prop::sample::select(&ACTIONS[..]), any::<[u8; 3]>()).prop_map(|(action, bits)| Step(action, bits));
    prop::collection::vec(step, 1..=steps)
}

fn pick<T: Clone>(items: &[T], bits: u8) -> Option<T> {
    items.get(usize::from(bits).checked_rem(items.len())?).cloned()
}

fn entries(state: &State, id: Option<SnapshotId>) -> Vec<Entry> {
    let rows = id
        .and_then(|id| state.current().snapshot(id))
        .map(|snapshot| state.rows(snapshot))
        .unwrap_or_default();
    rows.iter().flat_map(|row| state.live_entries(&row.path)).cloned().collect()
}

fn spell(path: &str, variant: u8) -> String {
    let key = object_key(path);
    match variant % 4 {
        0 => key.replacen("s3:", "s3a:", 1),
        1 => key.replacen("/data/", "//data/", 1),
        _ => key.into_owned(),
    }
}

impl Step {
    /// A step chosen by random `bits`.
    pub fn random(bits: u64) -> Self {
        let [action, a, b, c, ..] = bits.to_le_bytes();
        Self(ACTIONS[usize::from(action) % ACTIONS.len()], [a, b, c])
    }

    /// Does it in one atomic commit, or not at all where the table offers nothing to do it to.
    pub fn apply(self, table: &FakeTable) {
        let Self(action, [which_snapshot, which_file, variant]) = self;
        let snapshot = pick(&table.snapshot_ids(), which_snapshot);
        let mut state = table.state();
        let new = spell(&format!("{LOCATION}/data/f{}", state.next_name()), which_file / 4);
        let refs = &state.current().refs;
        let branch = if variant >= 192 && refs.contains_key(SIDE_BRANCH) { SIDE_BRANCH } else { MAIN_BRANCH };
        let live = entries(&state, refs.get(branch).map(|head| head.snapshot_id));
        let is_absent =
            |entry: &Entry| !live.iter().any(|other| object_key(&other.path) == object_key(&entry.path));
        let absent: Vec<_> = match action {
            Action::ReAdd | Action::CherryPick => {
                entries(&state, snapshot).into_iter().filter(is_absent).collect()
            }
            _ => Vec::new(),
        };
        let statistics: Vec<_> = state.current().statistics.iter().map(|entry| entry.1.clone()).collect();
        drop(state);

        let tag = format!("tag{}", which_file % 2);
        let on = Write::on(branch);
        let write = match (action, snapshot, pick(&live, which_file), pick(&absent, which_file)) {
            (Action::Overwrite, _, Some(file), _) => on.remove(&file.path).add(&new),
            (Action::ReAdd, _, _, Some(file)) => on.add_as(&spell(&file.path, variant), file.kind),
            (Action::Respell, _, Some(file), _) => {
                on.remove(&file.path).add_as(&spell(&file.path, variant), file.kind)
            }
            (Action::RewriteManifests, Some(_), ..) => on.merging(),
            (Action::AddDeletes, ..) if variant % 2 == 0 => on.add_as(&new, FileKind::EqualityDeletes),
            (Action::AddDeletes, ..) => {
                on.add_as(&new, FileKind::PositionDeletes).add_as(&new, FileKind::PositionDeletes)
            }
            (Action::Stage, Some(_), ..) => Write::staged().add(&new),
            (Action::CherryPick, _, _, Some(_)) => {
                absent.iter().fold(on, |on, file| on.add_as(&file.path, file.kind))
            }
            (Action::AddStatistics, Some(id), ..) => {
                let shared = pick(&statistics, which_file).filter(|_| variant % 2 == 0);
                return table.add_statistics(
                    id,
                    &shared.unwrap_or(object_key(&new).replace("/data/", "/metadata/")),
                    variant % 3 == 0,
                );
            }
            (Action::Tag, Some(id), ..) => {
                let mut tagged = SnapshotRef::new(RefKind::Tag, id);
                tagged.max_ref_age_ms = (variant % 4 == 0).then_some(5);
                return table.set_ref(&tag, tagged);
            }
            (Action::Branch, Some(id), ..) => {
                let mut side = SnapshotRef::new(RefKind::Branch, id);
                side.min_snapshots_to_keep = (variant % 4 == 0).then_some(2);
                return table.set_ref(SIDE_BRANCH, side);
            }
            (Action::RemoveRef, Some(_), ..) => {
                return table.remove_ref(if variant % 3 == 0 { SIDE_BRANCH } else { &tag });
            }
            (Action::Rollback, Some(id), ..) => return table.branch(MAIN_BRANCH, id),
            _ if variant % 8 == 0 => on.add(&new).without_counts(),
            _ => on.add(&new).add(&format!("{new}b")),
        };
        table.write(write);
    }
}
