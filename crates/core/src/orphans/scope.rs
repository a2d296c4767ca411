//! Where orphan removal looks, and which files it keeps whether or not they are referenced.

use glob::Pattern;
use serde::{Deserialize, Serialize};

use super::OrphanOptions;
use super::places::Places;
use crate::metadata_files::{file_name, split};
use crate::{
    Cutoff, ErrorKind, Location, Markers, OwnedLocations, PathRules, PortError, Refusal, TableMetadata,
    Writer,
};

const FLOOR_MS: i64 = 24 * 3_600_000;

/// Files that an engine needs, though no standard field names them, by how their names start.
const VENDOR_FILES: [&str; 3] = ["dremio-partitionStats", "index_block_", "version-hint."];

/// What a listed file is, going by its name and age alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListedFileClass {
    /// Its name or a folder's starts with `_` or `.`.
    Hidden,
    /// It is not older than the cutoff, or its age is unknown.
    Young,
    /// The caller excluded it, or an engine needs it.
    Excluded,
    /// An orphan, unless it is live.
    Candidate,
}

impl ListedFileClass {
    /// Every class, candidates last.
    pub const ALL: [Self; 4] = [Self::Hidden, Self::Young, Self::Excluded, Self::Candidate];
}

/// The settings that stay fixed during one orphan removal.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListingScope {
    pub(super) rules: PathRules,
    /// Resolved, and without a trailing slash, like `root`.
    pub(super) location: String,
    pub(super) root: String,
    cutoff_ms: i64,
    /// `_c=` for a partition field `_c`: such folders are not hidden.
    partition_prefixes: Vec<String>,
    /// Each with whether it is a bare name.
    excludes: Vec<(Glob, bool)>,
    includes: Vec<(Glob, bool)>,
    places: Places,
    flink_prefixes: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Glob(Pattern);

impl TryFrom<String> for Glob {
    type Error = glob::PatternError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Pattern::new(&text).map(Self)
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.0.as_str().to_owned()
    }
}

impl ListingScope {
    /// Fixes the root and the cutoff. [`check`](Self::check) says whether they are safe.
    pub fn new(
        metadata: &TableMetadata,
        rules: &PathRules,
        options: &OrphanOptions,
        now_ms: i64,
    ) -> Result<Self, PortError> {
        let location = rules.map.resolve(metadata.location()).into_owned();
        let root = options.location.as_ref().map_or(Ok(location.clone()), |it| root(it, &location, rules))?;
        let pin_cutoff_ms =
            if options.writer_pin.is_zero() { i64::MAX } else { Cutoff::Age(options.writer_pin).at(now_ms) };
        let markers = Markers::new(metadata, pin_cutoff_ms, &[]);
        let pins = metadata.refs().values().flat_map(|r| markers.pins(metadata, r.snapshot_id));
        let flink_prefix = |writer| {
            if let Writer::Flink { job_id, .. } = writer { Some(format!("{job_id}-")) } else { None }
        };
        let globs = |globs: &[String]| {
            globs
                .iter()
                .flat_map(|glob| [pattern(glob), pattern(&rules.map.resolve(glob))])
                .collect::<Result<_, _>>()
        };
        let partition_names = partition_names(metadata)?;
        let hidden_names = partition_names.iter().filter(|name| name.starts_with(['_', '.']));
        Ok(Self {
            rules: rules.clone(),
            location,
            root: root.trim_end_matches('/').to_owned(),
            cutoff_ms: options.older_than.at(now_ms),
            partition_prefixes: hidden_names.map(|name| format!("{name}=")).collect(),
            excludes: globs(&options.exclude)?,
            includes: globs(&options.include)?,
            places: Places::new(metadata, rules, &partition_names),
            flink_prefixes: pins.filter_map(|pin| flink_prefix(pin.writer)).collect(),
        })
    }

    /// Refuses a cutoff that could take a write in progress, and a root that is not the table's alone.
    pub fn check(
        &self,
        metadata: &TableMetadata,
        options: &OrphanOptions,
        now_ms: i64,
    ) -> Result<(), Refusal> {
        let is_allowed =
            || self.rules.allowed_roots.iter().any(|allowed| self.rules.is_same(allowed, &self.root));
        check_cutoff(self.cutoff_ms, options.allow_recent, now_ms)?;
        if !OwnedLocations::for_sweep(metadata, &self.rules).covers(&self.prefix()) {
            Err(Refusal::NotOwned { root: self.prefix() })
        } else if Location::parse(&self.root).loose_path().is_empty() && !is_allowed() {
            Err(Refusal::WholeStore { root: self.prefix() })
        } else {
            Ok(())
        }
    }

    /// The folder to list, with its trailing slash, so that `db/t` does not match `db/t_old`.
    pub fn prefix(&self) -> String {
        format!("{}/", self.root)
    }

    /// Only files strictly older than this are orphans.
    pub fn cutoff_ms(&self) -> i64 {
        self.cutoff_ms
    }

    /// The part of the resolved `path` below the root, if it names a file there.
    pub fn relative(&self, path: &str) -> Option<String> {
        self.rules
            .relative_to(path, &self.root)
            .filter(|relative| !relative.is_empty() && !path.ends_with('/'))
    }

    /// Whether a listing of the root could hold the resolved `path`. In a bucket, `db//t` is not `db/t`.
    pub fn could_list(&self, path: &str) -> bool {
        let (path, root) = (Location::parse(path), Location::parse(&self.root));
        let is_file_system = path.is_local() || path.is_hdfs();
        is_file_system || path.path.strip_prefix(root.path).is_some_and(|rest| rest.starts_with('/'))
    }

    /// The class of the file at `path`, whose [relative](Self::relative) path is `relative`.
    pub fn class(&self, path: &str, relative: &str, modified_ms: Option<i64>) -> ListedFileClass {
        // Some stores and inventories write 1970 for "unknown".
        let is_old = modified_ms.is_some_and(|modified_ms| 0 < modified_ms && modified_ms < self.cutoff_ms);
        if self.is_hidden(relative) || path.contains("/_calve/") {
            ListedFileClass::Hidden
        } else if !is_old {
            ListedFileClass::Young
        } else if self.is_excluded(path, relative) {
            ListedFileClass::Excluded
        } else {
            ListedFileClass::Candidate
        }
    }

    /// Whether `path` is a manifest of files that a pinned Flink job has checkpointed but not committed.
    pub fn is_pending_manifest(&self, path: &str) -> bool {
        let name = file_name(path);
        name.ends_with(".avro") && self.flink_prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    pub(crate) fn is_hidden(&self, relative: &str) -> bool {
        let is_partition = |name: &str| self.partition_prefixes.iter().any(|prefix| name.starts_with(prefix));
        relative.split('/').any(|name| name.starts_with(['_', '.']) && !is_partition(name))
    }

    fn is_excluded(&self, path: &str, relative: &str) -> bool {
        let name = file_name(relative);
        if VENDOR_FILES.iter().any(|start| name.starts_with(start)) || self.is_pending_manifest(path) {
            return true;
        }
        self.matches(&self.excludes, path, relative)
    }

    /// The folder of the resolved `path` within the location, if no writer of the table is known to use it.
    pub(crate) fn unusual_folder(&self, path: &str) -> Option<String> {
        let exact = path.strip_prefix(&self.location).and_then(|rest| rest.strip_prefix('/'));
        if exact.is_some_and(|relative| self.places.hold(relative) && !relative.contains("..")) {
            return None;
        }
        let relative = self.rules.relative_to(path, &self.location)?;
        (!self.places.hold(&relative)).then(|| split(&relative).0.to_owned())
    }

    pub(super) fn is_included(&self, path: &str, relative: &str) -> bool {
        self.matches(&self.includes, path, relative)
    }

    fn matches(&self, globs: &[(Glob, bool)], path: &str, relative: &str) -> bool {
        if globs.is_empty() {
            return false;
        }
        let in_table =
            format!("/{}/", self.rules.relative_to(path, &self.location).as_deref().unwrap_or(relative));
        let whole = format!("/{}/", Location::parse(path).loose_path());
        globs
            .iter()
            .any(|(pattern, is_a_name)| pattern.0.matches(if *is_a_name { &in_table } else { &whole }))
    }

    pub(super) fn is_spared(&self, path: &str, relative: &str) -> bool {
        self.is_hidden(relative) || self.is_excluded(path, relative)
    }

    /// A quick test that fails for most paths which are not [spared](Self::is_spared).
    pub(super) fn may_spare(&self, path: &str) -> bool {
        !self.excludes.is_empty() || path.contains("/_") || path.contains("/.")
    }
}

/// Refuses a cutoff that could take the files of a write in progress.
pub(crate) fn check_cutoff(cutoff_ms: i64, allows_recent: bool, now_ms: i64) -> Result<(), Refusal> {
    match cutoff_ms {
        _ if cutoff_ms > now_ms => Err(Refusal::FutureCutoff),
        _ if cutoff_ms > now_ms - FLOOR_MS && !allows_recent => Err(Refusal::RecentCutoff),
        _ => Ok(()),
    }
}

/// Where the folder that the caller has `given` is found, for a table at the resolved `location`.
fn root(given: &str, location: &str, rules: &PathRules) -> Result<String, PortError> {
    if rules.relative_to(given, location).is_some() {
        return Ok(given.to_owned());
    }
    let resolved = rules.map.resolve(given);
    let parts = Location::parse(&resolved);
    if !parts.scheme.is_empty() || !parts.is_relative() {
        return Ok(resolved.into_owned());
    }
    let names = Vec::from_iter(resolved.split('/').filter(|name| *name != "."));
    if names.contains(&"..") {
        let message = "a relative location starts at the table's location, and cannot hold `..`";
        return Err(
            PortError::new(ErrorKind::Config, given, message).with_hint("Give the folder's whole path.")
        );
    }
    Ok(format!("{}/{}", location.trim_end_matches('/'), names.join("/")))
}

/// A glob names a file or a directory at any depth, under any form of the scheme and authority. A bare name only
/// matches within the table's location, or `tmp` would exclude all of a table in `/tmp`.
fn pattern(glob: &str) -> Result<(Glob, bool), PortError> {
    if glob.contains('{') && glob.contains(',') {
        let error = PortError::new(ErrorKind::Config, glob, "a glob cannot list choices in braces");
        return Err(error.with_hint("Name each one by a glob of its own."));
    }
    let location = Location::parse(glob);
    // `*` already crosses folders, so `**/` only adds the case of no folder at all.
    let path = location.loose_path().replace("**/", "*");
    let is_a_name = location.is_relative() && !path.contains('/');
    let mut text = format!("*/{path}/*").replace("//", "/");
    while text.contains("**") {
        text = text.replace("**", "*");
    }
    let pattern = Pattern::new(&text)
        .map_err(|error| PortError::new(ErrorKind::Config, glob, format!("not a glob: {}", error.msg)))?;
    Ok((Glob(pattern), is_a_name))
}

fn partition_names(metadata: &TableMetadata) -> Result<Vec<String>, PortError> {
    #[derive(Deserialize)]
    struct Spec {
        fields: Vec<Field>,
    }
    #[derive(Deserialize)]
    struct Field {
        name: String,
    }
    let specs: Vec<Spec> = metadata.field("partition-specs")?.unwrap_or_default();
    let v1_fields: Vec<Field> = metadata.field("partition-spec")?.unwrap_or_default();
    let fields = specs.into_iter().flat_map(|spec| spec.fields).chain(v1_fields);
    Ok(fields.map(|field| field.name).collect())
}
