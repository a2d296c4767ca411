//! What the name of a metadata file says.

const ENDINGS: [&str; 6] = [
    ".gz.metadata.json",
    ".zst.metadata.json",
    ".zstd.metadata.json",
    ".metadata.json",
    ".metadata.json.gz",
    ".metadata.json.zst",
];

/// The file that tells readers without a catalog which metadata file is current.
pub const VERSION_HINT: &str = "version-hint.text";

/// The folder and the name. A path without a slash has an empty folder.
pub fn split(path: &str) -> (&str, &str) {
    // It runs for every path of a table, and the standard library's search is not vectorised.
    memchr::memrchr(b'/', path.as_bytes()).map_or(("", path), |at| (&path[..at], &path[at + 1..]))
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    split(path).1
}

/// The path of the file `name` in the directory of `path`. The directory keeps the form that it has in `path`.
pub fn sibling(path: &str, name: &str) -> String {
    format!("{}{name}", &path[..path.len() - file_name(path).len()])
}

/// The name without its ending, if it is a metadata file's.
pub fn stem(path: &str) -> Option<&str> {
    let name = file_name(path);
    ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))
}

/// `N` in a file-system table's `vN.metadata.json`.
pub fn folder_version(path: &str) -> Option<u64> {
    number(stem(path)?.strip_prefix('v')?)
}

/// `N` in a catalog's `N-uuid.metadata.json`.
pub fn catalog_version(path: &str) -> Option<u64> {
    // Java's file-system commits go through `uuid.metadata.json`, and a UUID may start with digits.
    let is_uuid = |stem: &str| stem.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    number(stem(path).filter(|stem| !is_uuid(stem))?.split_once('-')?.0)
}

/// The version that the text of a version hint gives as a number. A garbled hint gives none.
pub fn hinted_version(hint: &str) -> Option<u64> {
    let hint = trimmed(hint);
    folder_version(hint).or_else(|| number(hint.trim_start_matches('v')))
}

/// Whether the text of a version hint names the metadata file at `path`, by its number or by its name.
pub fn is_hinted(hint: &str, path: &str) -> bool {
    let named = file_name(trimmed(hint));
    let has_number = |version| [folder_version(path), catalog_version(path)].contains(&Some(version));
    stem(path).is_some_and(|own| own == stem(named).unwrap_or(named))
        || hinted_version(hint).is_some_and(has_number)
}

fn trimmed(hint: &str) -> &str {
    hint.trim_start_matches('\u{FEFF}').trim()
}

fn number(digits: &str) -> Option<u64> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_versions_from_names() {
        for (name, folder, catalog) in [
            ("t/metadata/v7.metadata.json", Some(7), None),
            ("v2.gz.metadata.json", Some(2), None),
            ("v2.metadata.json.gz", Some(2), None),
            ("v100000000000.metadata.json", Some(100_000_000_000), None),
            ("v3.1.metadata.json", None, None),
            ("v+3.metadata.json", None, None),
            ("vfinal.metadata.json", None, None),
            (".v1.metadata.json.crc", None, None),
            ("a-b/00012-0e059d4b-e5e8-41af-a763-76cbf3a3d0bc.gz.metadata.json", None, Some(12)),
            ("12345678-e5e8-41af-a763-76cbf3a3d0bc.metadata.json", None, None),
        ] {
            assert_eq!((folder_version(name), catalog_version(name)), (folder, catalog), "{name}");
        }
    }

    #[test]
    fn a_hint_names_a_file_by_number_stem_or_name() {
        for hint in ["7", "v7\n", "\u{FEFF}7", "v7.metadata.json"] {
            assert!(
                is_hinted(hint, "t/v7.gz.metadata.json") && !is_hinted(hint, "t/v70.metadata.json"),
                "{hint}"
            );
        }
        for hint in ["00003-a", "00003-a.metadata.json", "s3://b/t/00003-a.metadata.json", "3"] {
            assert!(
                is_hinted(hint, "t/00003-a.metadata.json") && !is_hinted(hint, "t/00004-a.metadata.json")
            );
        }
        assert!(!is_hinted("", "t/v7.metadata.json"));
    }
}
