//! What the name of a metadata file says.

const ENDINGS: [&str; 6] = [
    ".gz.metadata.json",
    ".zst.metadata.json",
    ".zstd.metadata.json",
    ".metadata.json",
    ".metadata.json.gz",
    ".metadata.json.zst",
];

/// The folder and the name. A path without a slash has an empty folder.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub(crate) fn file_name(path: &str) -> &str {
    split(path).1
}

/// The path of the file `name` beside `path`, in the same spelling.
pub(crate) fn sibling(path: &str, name: &str) -> String {
    format!("{}{name}", &path[..path.len() - file_name(path).len()])
}

/// The name without its ending, if it is a metadata file's.
pub(crate) fn stem(path: &str) -> Option<&str> {
    ENDINGS.iter().find_map(|ending| file_name(path).strip_suffix(ending))
}

/// `N` in a file-system table's `vN.metadata.json`.
pub(crate) fn folder_version(path: &str) -> Option<u64> {
    number(stem(path)?.strip_prefix('v')?)
}

/// `N` in a catalog's `N-uuid.metadata.json`.
pub(crate) fn catalog_version(path: &str) -> Option<u64> {
    // Java's file-system commits go through `uuid.metadata.json`, and a UUID may start with digits.
    let stem = stem(path).filter(|stem| uuid::Uuid::try_parse(stem).is_err())?;
    number(stem.split_once('-')?.0)
}

pub(crate) fn number(digits: &str) -> Option<u64> {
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
}
