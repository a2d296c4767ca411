//! Where recorded paths are really found.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::location::{Location, strip_folder};

/// Sends recorded paths to where the files are now, for copied, restored or mounted tables.
///
/// ```
/// let map = calve_core::PathMap::new([("s3://old/t", "/mnt/t")]);
/// assert_eq!(map.resolve("s3://old/t/data/f"), "/mnt/t/data/f");
/// assert_eq!(map.resolve("s3://old/t2/f"), "s3://old/t2/f");
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(String, String)>", into = "Vec<(String, String)>")]
pub struct PathMap {
    /// Longest `from` first, without trailing slashes.
    rules: Vec<(String, String)>,
}

impl PathMap {
    /// Each `from` is matched as text at a `/` boundary, longest first.
    pub fn new<S: AsRef<str>>(rules: impl IntoIterator<Item = (S, S)>) -> Self {
        let trim = |text: S| text.as_ref().trim_end_matches('/').to_owned();
        let mut rules: Vec<_> = rules.into_iter().map(|(from, to)| (trim(from), trim(to))).collect();
        rules.sort_by(|a, b| b.0.len().cmp(&a.0.len()).then_with(|| a.0.cmp(&b.0)));
        rules.dedup();
        Self { rules }
    }

    /// The `(from, to)` pairs.
    pub fn rules(&self) -> impl Iterator<Item = (&str, &str)> {
        self.rules.iter().map(|(from, to)| (from.as_str(), to.as_str()))
    }

    /// Where the file recorded as `path` is. Apply it once: a resolved path may match a rule again.
    pub fn resolve<'a>(&self, path: &'a str) -> Cow<'a, str> {
        self.rules()
            .find_map(|(from, to)| {
                let rest =
                    strip_folder(path, from).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
                Some(Cow::Owned(format!("{to}{rest}")))
            })
            .unwrap_or(Cow::Borrowed(path))
    }

    /// Where `path` would be if it were another form of a path that a rule maps.
    pub(super) fn resolve_loosely(&self, path: &str) -> Vec<String> {
        if self.rules.is_empty() {
            return Vec::new();
        }
        let path = Location::parse(path).loose_path();
        self.rules()
            .filter_map(|(from, to)| {
                let rest = strip_folder(&path, &Location::parse(from).loose_path())?;
                Some(format!("{to}/{rest}"))
            })
            .collect()
    }
}

impl From<Vec<(String, String)>> for PathMap {
    fn from(rules: Vec<(String, String)>) -> Self {
        Self::new(rules)
    }
}

impl From<PathMap> for Vec<(String, String)> {
    fn from(map: PathMap) -> Self {
        map.rules
    }
}
