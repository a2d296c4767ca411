use std::collections::HashSet;

use super::names::Names;
use super::pack::{FileVersion, Key, PackWriter, Summaries};
use super::*;
use crate::{FileKind, ListedFile, ManifestFile, ManifestTotals, PathMap};

fn files(paths: &[&str]) -> FileBatch {
    let mut files = FileBatch::default();
    paths.iter().for_each(|path| files.push(path, FileKind::Data, 1));
    files.set_source_size(50);
    files.set_source_totals(ManifestTotals { records: 7, has_last_block: true, ..Default::default() });
    files
}

fn listed(path: &str) -> ListedFile {
    ListedFile::new(path, 50, Some(1000))
}

fn key(path: &str) -> Key {
    Key::new("t", &ManifestFile::without_counts(path), &listed(path)).unwrap()
}

fn pack(manifests: &[&str]) -> Vec<u8> {
    let mut writer = PackWriter::default();
    manifests.iter().for_each(|path| writer.add_files(key(path), &files(&["/t/secret-name", path])));
    writer.take(0).unwrap()
}

/// Also what is to be written in the pack's place, if it is replaced.
fn open(bytes: Vec<u8>, exist: &[&str]) -> (Summaries, Option<Vec<u8>>) {
    let exist = HashSet::from_iter(exist.iter().map(|path| FileVersion::of("t", &listed(path)).unwrap()));
    let (mut summaries, mut writer) = (Summaries::default(), PackWriter::default());
    let is_replaced = summaries.add_pack(bytes, &exist, false, &mut writer);
    (summaries, is_replaced.then(|| writer.take(0).unwrap_or_default()))
}

#[test]
fn a_summary_may_name_a_file_in_any_form_of_its_path() {
    let summary = ManifestSummary::of(&files(&["s3a://b/t//data/./a.parquet", "/old/name.parquet"]));
    let rules =
        PathRules { map: PathMap::new([("/old/name.parquet", "/t/b.parquet")]), ..Default::default() };
    let may_name = |path, rules| {
        let mut names = Names::new(rules);
        names.add(path);
        names.finish().may_be_in(&summary)
    };
    let plain = PathRules::default();
    assert!(may_name("s3://b/t/data/a.parquet", &plain) && may_name("/t/b.parquet", &rules));
    assert!(!may_name("/t/b.parquet", &plain));
}

#[test]
fn an_entry_comes_back_whole_and_holds_no_name() {
    let bytes = pack(&["m"]);
    assert!(!String::from_utf8_lossy(&bytes).contains("secret"));
    let (summaries, replacement) = open(bytes, &["m"]);
    let (stored, fresh) =
        (summaries.get(&key("m")).unwrap(), ManifestSummary::of(&files(&["/t/secret-name", "m"])));
    assert_eq!((stored.counts, replacement), (fresh.counts, None));
    assert!(stored.names().eq(fresh.names()));
}

#[test]
fn any_changed_or_missing_byte_loses_the_entry() {
    let whole = pack(&["m"]);
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 0x80;
        for bytes in [changed, whole[..at].to_vec()] {
            let (summaries, replacement) = open(bytes, &["m"]);
            assert!(summaries.get(&key("m")).is_none() && replacement == Some(Vec::new()), "{at}");
        }
    }
}

#[test]
fn an_entry_is_bound_to_its_table_row_and_version() {
    let (row, file) = (ManifestFile::without_counts("m"), listed("m"));
    let others = [
        Key::new("u", &row, &file),
        Key::new("t", &row, &listed("n")),
        Key::new("t", &ManifestFile { length: 1, ..row.clone() }, &file),
        Key::new("t", &ManifestFile { live_files_count: Some(2), ..row.clone() }, &file),
        Key::new("t", &row, &ListedFile { bytes: 51, ..file.clone() }),
        Key::new("t", &row, &ListedFile { modified_ms: Some(1001), ..file.clone() }),
    ];
    assert!(others.iter().all(|other| other.is_some_and(|other| other != key("m"))));

    assert_eq!(Key::new("t", &row, &ListedFile { modified_ms: None, ..file.clone() }), None);
    assert_eq!(Key::new("t", &ManifestFile { key_metadata: Some([1].into()), ..row.clone() }, &file), None);
    let mut writer = PackWriter::default();
    writer.add_files(Key::new("t", &row, &ListedFile { bytes: 99, ..file }).unwrap(), &files(&["a"]));
    assert_eq!(writer.take(0), None, "the read gave another file than the listing");
}

#[test]
fn the_entries_of_deleted_manifests_go() {
    assert_eq!(open(pack(&["a", "b", "c"]), &["a", "c"]).1, Some(pack(&["a", "c"])));
}
