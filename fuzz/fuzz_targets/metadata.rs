//! Metadata that parses can be expired: the next version parses too, and has lost only what was selected.
#![no_main]

use calve_core::{Change, Commit, MAIN_BRANCH, Retention, Selection, TableMetadata};

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(metadata) = TableMetadata::parse("v1.metadata.json", json) else { return };
    for now_ms in [metadata.last_updated_ms(), 4_000_000_000_000] {
        let Ok(policy) = Retention::default().policy(&metadata, now_ms) else { return };
        let Ok(selection) = Selection::new(&metadata, &policy) else { continue };
        assert!(!selection.removed_refs.contains_key(MAIN_BRANCH));
        for (name, head) in metadata.refs() {
            assert!(
                selection.removed_refs.contains_key(name) || !selection.expired.contains(&head.snapshot_id)
            );
        }

        let Ok(json) = metadata.apply(&Commit::new("id", now_ms, Change::Remove(selection.removal()))) else {
            continue;
        };
        let next = TableMetadata::parse("v2.metadata.json", &json).expect("an applied change parses");
        let kept = metadata.snapshots().iter().filter(|snapshot| !selection.expired.contains(&snapshot.id()));
        assert!(kept.eq(next.snapshots()));
        assert!(
            metadata
                .refs()
                .iter()
                .filter(|(name, _)| !selection.removed_refs.contains_key(*name))
                .eq(next.refs())
        );
    }
});
