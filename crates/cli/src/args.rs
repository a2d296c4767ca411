//! The flags that commands share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use calve::fleet::TablePattern;
use calve::{Cutoff, Limits, Retention};
use calve_report::internal::values::{self, Choice, age, at_least_one, memory_limit, percent, size, when};
use calve_report::internal::{Access, TableAccess};
use calve_report::{Exit, Failure};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct OutputArgs {
    /// Print the result as one JSON object, even if the command fails
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Print only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub(crate) quiet: bool,
    /// Also print each step and each retry
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub(crate) verbose: u8,
    /// Log each step on stderr, with its time and table [default: text for `maintain`, unless stderr is a terminal]
    #[arg(long, global = true, value_name = "FORMAT")]
    pub(crate) log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub(crate) struct TableArgs {
    /// The table: NAMESPACE.TABLE in a catalog, a table location, or a metadata file (read-only)
    pub(crate) table: String,
    #[command(flatten)]
    pub(crate) access: AccessArgs,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Access to the table")]
pub(crate) struct AccessArgs {
    /// The catalog: a name from .pyiceberg.yaml, sqlite:///…, postgresql://…, mysql://…, thrift://…,
    /// http(s)://… or glue
    #[arg(long, value_name = "NAME|URI")]
    pub(crate) catalog: Option<String>,
    #[command(flatten)]
    pub(crate) store: StoreArgs,
    /// Allow calve to delete files under this prefix, as well as in the table's own locations
    #[arg(long, value_name = "PREFIX", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) allow_root: Vec<String>,
    /// Allow calve to delete the files of the dropped table with this UUID. With the table's own UUID, allow
    /// it to delete the files of commits that the catalog does not have
    #[arg(long, value_name = "UUID")]
    pub(crate) ignore_table_uuid: Vec<String>,
    /// The directory or bucket where calve caches summaries of manifests
    /// [default: $CALVE_CACHE_DIR, or the user's cache directory]
    #[arg(long, value_name = "DIR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) cache_dir: Option<String>,
    /// The maximum size of the manifest cache [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = calve_report::internal::values::size)]
    pub(crate) cache_size: Option<u64>,
    /// Do not read or write the manifest cache
    #[arg(long)]
    pub(crate) no_cache: bool,
}

/// The settings that reach a catalog and its store, with or without a table.
#[derive(Args, Default)]
pub(crate) struct StoreArgs {
    /// The name of the SQL catalog, if several catalogs in one database have the table
    #[arg(long, value_name = "NAME")]
    pub(crate) catalog_name: Option<String>,
    /// A catalog or storage property, such as s3.endpoint=http://localhost:9000
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) property: Vec<String>,
    /// For a copied, moved or mounted table: replace the prefix FROM with TO in the paths that the table's
    /// metadata records
    #[arg(long, value_name = "FROM=TO", value_parser = path_pair)]
    pub(crate) map_path: Vec<(String, String)>,
    /// Continue even if other tables that match this glob cannot be loaded. Use this flag only for tables
    /// that share no files with the table being cleaned up
    #[arg(long, value_name = "PATTERN", value_parser = TablePattern::parse)]
    pub(crate) ignore_table: Vec<TablePattern>,
    /// The maximum number of concurrent requests [default: 64]
    #[arg(long, value_name = "N", value_parser = values::concurrency)]
    pub(crate) concurrency: Option<usize>,
    /// The memory budget for planning. If a table needs more, calve reads its manifests in several passes
    /// [default: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = memory_limit)]
    pub(crate) memory_limit: Option<u64>,
}

impl TableArgs {
    pub(crate) fn target(&self) -> Result<TableAccess, Failure> {
        Ok(TableAccess { name: self.table.clone(), access: self.access.access()? })
    }
}

impl AccessArgs {
    pub(crate) fn access(&self) -> Result<Access, Failure> {
        let mut access = self.store.access()?;
        let options = &mut access.options;
        options.catalog.clone_from(&self.catalog);
        options.paths.allowed_roots.clone_from(&self.allow_root);
        options.ignored.uuids.clone_from(&self.ignore_table_uuid);
        options.cache.dir.clone_from(&self.cache_dir);
        (options.cache.size, options.cache.is_off) = (self.cache_size, self.no_cache);
        Ok(access)
    }
}

impl StoreArgs {
    pub(crate) fn access(&self) -> Result<Access, Failure> {
        let mut options = calve::OpenOptions::default();
        options.catalog_name.clone_from(&self.catalog_name);
        // Not a clap parser, whose error would print what may be a secret.
        for property in &self.property {
            let missing = || Failure::new(Exit::Usage, "--property takes KEY=VALUE, but one has no `=`");
            let (key, value) = property.split_once('=').ok_or_else(missing)?;
            options.properties.insert(key.trim().to_owned(), value.to_owned());
        }
        options.ignored.names.clone_from(&self.ignore_table);
        options.concurrency = self.concurrency;
        options.memory_limit = self.memory_limit;
        Ok(Access { options, map_path: self.map_path.clone() })
    }
}

#[derive(Args)]
pub(crate) struct RetentionArgs {
    /// Expire snapshots older than this: an age such as 7d, or a UTC time such as 2024-06-01
    /// [default: the table's setting, or 5d]
    #[arg(long, value_name = "WHEN", value_parser = when)]
    older_than: Option<Cutoff>,
    /// Keep the newest N snapshots of each branch, whatever their age [default: the table's setting, or 1]
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    retain_last: Option<u64>,
    /// Keep the last checkpoint snapshot of each Flink or Kafka Connect writer until the snapshot is this old
    /// [default: 7d]
    #[arg(long, value_name = "AGE", value_parser = age)]
    writer_pin: Option<Duration>,
    /// Treat the newest snapshot whose summary has KEY as a streaming writer's checkpoint (see --writer-pin).
    /// A * in KEY stands for any text
    #[arg(long, value_name = "KEY")]
    checkpoint_key: Vec<String>,
    /// Measure a snapshot's age from its commit, as Iceberg's Java library does, and not from the time when
    /// it stopped being the head of its branch
    #[arg(long)]
    by_commit_time: bool,
}

impl RetentionArgs {
    pub(crate) fn retention(&self) -> Retention {
        let mut retention = Retention::default();
        (retention.older_than, retention.retain_last) = (self.older_than, self.retain_last);
        retention.writer_pin = self.writer_pin.unwrap_or(retention.writer_pin);
        retention.checkpoint_keys.clone_from(&self.checkpoint_key);
        retention.by_commit_time = self.by_commit_time;
        retention
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Preview or apply")]
pub(crate) struct ConsentArgs {
    /// Make the changes. Without this flag, the command only prints a preview
    #[arg(short, long, conflicts_with = "dry_run")]
    pub(crate) yes: bool,
    /// Print a preview and change nothing. This is the default
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Preview or apply")]
pub(crate) struct SaveArgs {
    /// Save the plan to FILE, so that you can review it and then run it with `calve apply`
    #[arg(long, value_name = "FILE", conflicts_with = "yes")]
    pub(crate) save_plan: Option<PathBuf>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Output")]
pub(crate) struct ListArgs {
    /// Write each unreferenced file and its outcome (planned, deleted, kept or failed) to FILE, as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub(crate) list: Option<PathBuf>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Safety checks")]
pub(crate) struct LimitArgs {
    /// Refuse to run if the plan would delete more than N files
    #[arg(long, value_name = "N")]
    max_files: Option<u64>,
    /// Refuse to run if the plan would delete more than SIZE, such as 500GB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_bytes: Option<u64>,
    /// Refuse to run if the plan would delete more than P percent of the bytes in the table's data and delete
    /// files
    #[arg(long, value_name = "P", value_parser = percent)]
    max_percent: Option<f64>,
}

impl LimitArgs {
    pub(crate) fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        (limits.max_files, limits.max_bytes, limits.max_percent) =
            (self.max_files, self.max_bytes, self.max_percent);
        limits
    }
}

/// `args` without the value in a mistyped `--property KEY VALUE`, which clap would print as unexpected. The key
/// is then refused for its missing `=`.
pub(crate) fn without_stray_secrets(args: &[OsString]) -> impl Iterator<Item = &OsString> {
    let is_bare_key = |arg: &OsString| !arg.to_string_lossy().contains('=');
    let is_stray = move |at: usize| match &args[..at] {
        [.., flag, key] if flag == "--property" => is_bare_key(key),
        [.., flag, key, sign] if flag == "--property" && sign == "=" => is_bare_key(key),
        [.., joined] => {
            joined.to_string_lossy().strip_prefix("--property=").is_some_and(|key| !key.contains('='))
        }
        _ => false,
    };
    args.iter().enumerate().filter(move |(at, _)| !is_stray(*at)).map(|(_, arg)| arg)
}

/// Takes one of `choices`, and lists them in the help.
pub(crate) fn one_of<T: Copy + Send + Sync>(
    choices: &'static [Choice<T>],
) -> impl TypedValueParser<Value = T> {
    let names = choices.iter().map(|it| PossibleValue::new(it.name).aliases(it.alias).help(it.help));
    // Clap has checked the name by then, in any letter case if the flag allows that.
    PossibleValuesParser::new(names).try_map(move |name| values::choose(choices, &name.to_lowercase()))
}

/// The name of the library's own default among `choices`.
pub(crate) fn default_of<T: Default + PartialEq>(choices: &[Choice<T>]) -> &'static str {
    choices.iter().find(|it| it.value == T::default()).map_or("", |it| it.name)
}

/// Folders such as `p=1` hold a `=` too, so prefer the one before an absolute target.
fn path_pair(text: &str) -> Result<(String, String), String> {
    let splits = || text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..]));
    let is_absolute = |to: &str| !calve::Location::parse(to).is_relative();
    let (from, to) = splits().find(|(_, to)| is_absolute(to)).or_else(|| splits().next()).unwrap_or_default();
    values::path_pair(from, to)
}
