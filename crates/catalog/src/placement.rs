//! Telling a table from a copy of it, whose paths still lead to the original's files.

use std::borrow::Cow;
use std::collections::BTreeSet;

use calve_core::{CallerSetting, ErrorKind, Location, PathMap, PathRules, PortError, TableMetadata};

use crate::versions::split;

/// The directory of the metadata file found at the resolved `path`, in the form that `metadata` records.
pub(crate) async fn recorded_folder(
    metadata: &TableMetadata,
    path: &str,
    rules: &PathRules,
) -> Result<String, PortError> {
    let found = absolute(split(path).0);
    let (location, writes_to) = (metadata.location(), metadata.metadata_folder());
    for recorded in [writes_to.clone(), format!("{location}/metadata")] {
        if !is_same_folder(&rules.map.resolve(&recorded), &found, rules).await {
            continue;
        }
        // Half a map would join the copy's metadata to the original's files.
        let is_mapped = |path: &str| matches!(rules.map.resolve(path), Cow::Owned(_));
        let needed = [(location, metadata.data_folder()), (&writes_to, writes_to.clone())];
        let unmapped = needed.iter().find(|(folder, inner)| !is_mapped(folder) && !is_mapped(inner));
        return match unmapped {
            Some((folder, _)) if is_mapped(&recorded) => {
                let message = format!("the table's metadata files are mapped, but {folder} is not");
                Err(PortError::new(ErrorKind::Refused, path, message).with_setting_hint(
                    "Add ",
                    path_map([(*folder, "TO")]),
                    ", with the place where this table's files are as TO.",
                ))
            }
            _ => Ok(with_slashes_of(&found, recorded, &rules.map)),
        };
    }
    Err(copied(metadata, &found, rules))
}

/// In a bucket, `t//metadata` is another folder than `t/metadata`, and a file's name must lead to that very file.
fn with_slashes_of(found: &str, recorded: String, map: &PathMap) -> String {
    let (found, (parent, name)) = (Location::parse(found), split(&recorded));
    let store = &recorded[..recorded.len() - Location::parse(&recorded).path.len()];
    let spellings = [recorded.clone(), format!("{parent}//{name}"), format!("{store}{}", found.path)];
    let leads_there =
        |folder: &String| !found.is_local() && Location::parse(&map.resolve(folder)).path == found.path;
    spellings.into_iter().find(leads_there).unwrap_or(recorded)
}

async fn is_same_folder(recorded: &str, found: &str, rules: &PathRules) -> bool {
    let (a, b) = (Location::parse(recorded), Location::parse(found));
    if a.is_relative() {
        return false;
    }
    if rules.is_same(recorded, found) {
        return true;
    }
    let real = async |folder: Location<'_>| match folder.is_local() {
        true => tokio::fs::canonicalize(folder.path).await.ok(),
        false => None,
    };
    matches!((real(a).await, real(b).await), (Some(a), Some(b)) if a == b)
}

fn copied(metadata: &TableMetadata, found: &str, rules: &PathRules) -> PortError {
    let (location, folder) = (metadata.location(), metadata.metadata_folder());
    let tail = folder.strip_prefix(location).filter(|tail| tail.starts_with('/'));
    let root = [tail, Some("/metadata")].into_iter().flatten().find_map(|tail| found.strip_suffix(tail));
    let Some(root) = root else {
        let message = format!("a metadata file was found here, but the table keeps them in {folder}");
        return PortError::new(ErrorKind::Refused, found, message).with_setting_hint(
            "Name the file in its own place. For a copy of the table, add ",
            path_map([(folder.as_str(), found)]),
            &format!(" and map {location} to the copy too."),
        );
    };

    // A path map matches text, so each form of the location needs its own map.
    let lists = metadata.snapshots().iter().filter_map(|snapshot| snapshot.manifest_list());
    let others: BTreeSet<_> = lists
        .filter_map(|list| split(list).0.strip_suffix("/metadata"))
        .filter(|other| *other != location)
        .filter(|other| rules.is_same(other, location) || Location::parse(other).is_relative())
        .collect();
    let mut maps: Vec<_> = [location].into_iter().chain(others).map(|from| (from, root)).collect();
    if tail.is_none() {
        maps.push((&folder, found));
    }
    let message = match Location::parse(location).is_relative() {
        true => format!("the table records the relative location {location}, which could be anywhere"),
        false => format!("this is a copy: the table records its location as {location}"),
    };
    PortError::new(ErrorKind::Refused, root, message).with_setting_hint(
        "To work on the files here, add ",
        path_map(maps),
        "",
    )
}

pub(crate) fn path_map<'a>(rules: impl IntoIterator<Item = (&'a str, &'a str)>) -> CallerSetting {
    CallerSetting::PathMap(rules.into_iter().map(|(from, to)| (from.to_owned(), to.to_owned())).collect())
}

/// Quotes a word for a shell, if it needs it.
pub(crate) fn quote(word: &str) -> String {
    if word.chars().all(|char| char.is_alphanumeric() || "/:=._-@%+,".contains(char)) {
        return word.to_owned();
    }
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), Cow::into_owned)
}

/// `path`, with a relative local one taken from the working directory.
pub(crate) fn absolute(path: &str) -> String {
    let location = Location::parse(path);
    if !location.is_local() || !location.is_relative() {
        return path.to_owned();
    }
    // Through the disk where it can, since `..` after a link is not the text's parent.
    let relative = std::path::Path::new(".").join(location.path);
    let climbs = location.path.split('/').any(|name| name == "..");
    let real = climbs.then(|| relative.canonicalize().ok()).flatten();
    let full = real.or_else(|| std::path::absolute(&relative).ok());
    full.and_then(|full| Some(full.to_str()?.trim_end_matches('/').to_owned()))
        .unwrap_or_else(|| path.to_owned())
}

/// The name of the file at a catalog's `pointer`, such that mapping it once leads to the file.
///
/// That is the pointer itself, unless it leads straight into a copy that lies inside its original.
pub(crate) fn as_recorded(pointer: &str, map: &PathMap) -> String {
    let below = |path: &'_ str, folder: &str| {
        path.strip_prefix(folder).filter(|rest| rest.starts_with('/')).map(str::to_owned)
    };
    map.rules()
        .filter(|(from, to)| below(to, from).is_some())
        .find_map(|(from, to)| Some(format!("{from}{}", below(pointer, to)?)))
        .unwrap_or_else(|| pointer.to_owned())
}
