//! The policy file of `maintain`. docs/maintain.md lists its keys.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

use calve_core::fleet::{Policy, Rules, TablePattern};
use calve_core::{CleanupLevel, Cutoff, ErrorKind, PortError};
use serde::Deserialize;
use toml::Spanned;

use crate::parse;

/// Defaults, and overrides for the tables that match a pattern. The default sets nothing.
#[derive(Debug, Clone, Default)]
pub struct PolicyFile {
    defaults: Settings,
    /// In the file's order, so that a later one wins.
    overrides: Vec<(TablePattern, Settings)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    defaults: Option<Settings>,
    #[serde(default)]
    tables: BTreeMap<Spanned<String>, Settings>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a section of settings")]
struct Settings {
    skip: Option<bool>,
    when_snapshots: Option<NonZeroU64>,
    when_manifests: Option<NonZeroU64>,
    when_oldest_snapshot: Option<Age>,
    merge: Option<bool>,
    target_size: Option<Size>,
    min_count: Option<usize>,
    cluster: Option<bool>,
    expire: Option<bool>,
    older_than: Option<When>,
    retain_last: Option<NonZeroU64>,
    cleanup: Option<CleanupLevel>,
    grace: Option<Age>,
    writer_pin: Option<Age>,
    clean_expired_metadata: Option<bool>,
    sweep: Option<bool>,
    sweep_older_than: Option<When>,
    sweep_exclude: Option<Vec<String>>,
    max_files: Option<u64>,
    max_bytes: Option<Size>,
    max_percent: Option<Percent>,
    max_snapshots: Option<u64>,
}

/// A value that is written as on the command line.
macro_rules! parsed {
    ($name:ident($value:ty), $parse:path) => {
        #[derive(Debug, Clone, Copy, Deserialize)]
        #[serde(try_from = "toml::Value")]
        struct $name($value);

        impl TryFrom<toml::Value> for $name {
            type Error = String;

            fn try_from(value: toml::Value) -> Result<Self, String> {
                let text = match value {
                    toml::Value::String(text) => text,
                    toml::Value::Integer(number) => number.to_string(),
                    toml::Value::Float(number) => number.to_string(),
                    toml::Value::Datetime(time) => time.to_string(),
                    other => return Err(format!("expected a value in quotes, found {}", other.type_str())),
                };
                $parse(&text).map(Self).map_err(|error| error.to_string())
            }
        }
    };
}

parsed!(Age(Duration), parse::age);
parsed!(When(Cutoff), when);
parsed!(Size(u64), parse::size);
parsed!(Percent(f64), percent);

fn when(text: &str) -> Result<Cutoff, String> {
    parse::cutoff(text).map_err(|error| format!("{error}. A date is written as 2024-06-01"))
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.ok_or("give a number from 0 to 100")
}

impl PolicyFile {
    /// Refuses a section that matches none of the catalog's `tables` and looks like a misspelling of one that
    /// has no section: that table would get the defaults, which may keep less.
    #[doc(hidden)]
    pub fn check_names(&self, tables: &[String]) -> Result<(), PortError> {
        let is_named = |table: &str| self.patterns().any(|pattern| pattern.as_str() == table);
        for pattern in self.patterns().filter(|it| !tables.iter().any(|table| it.matches(table))) {
            let is_near = |table: &&String| strsim::damerau_levenshtein(table, pattern.as_str()) <= 2;
            if let Some(table) = tables.iter().filter(is_near).find(|table| !is_named(table)) {
                let message = format!("this section of the policy matches no table; did you mean {table:?}?");
                return Err(PortError::new(ErrorKind::Config, pattern.as_str(), message)
                    .with_hint("Correct its name, or remove it if its table is gone."));
            }
        }
        Ok(())
    }

    /// Reads the TOML file at `path`.
    pub fn read(path: &Path) -> Result<Self, PortError> {
        let name = path.display().to_string();
        let bad = |message: String| PortError::new(ErrorKind::Config, &name, message);
        let bytes = std::fs::read(path).map_err(|error| bad(format!("cannot read the policy: {error}")))?;
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let not_text = || bad("the policy is not UTF-8 text".into()).with_hint("Save it as UTF-8.");
        Self::parse(&name, text.ok_or_else(not_text)?)
    }

    /// Reads `text`. An error names `file` and the line.
    ///
    /// ```
    /// let text = "[tables.'sales.*']\nolder-than = '30d'";
    /// let policy = calve::PolicyFile::parse("policy.toml", text)?;
    /// assert!(policy.patterns().any(|pattern| pattern.matches("sales.orders")));
    /// # Ok::<(), calve::PortError>(())
    /// ```
    pub fn parse(file: &str, text: &str) -> Result<Self, PortError> {
        let at = |offset: usize, message: &str| {
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
            PortError::new(ErrorKind::Config, format!("{file}, line {line}"), message)
        };
        let stored: Stored = toml::from_str(text).map_err(|error| {
            let (message, hint) = explain(error.message());
            at(error.span().map_or(0, |span| span.start), &message).with_hint(hint)
        })?;
        // Tables would fall back to their own retention, which may keep less than the lost policy did.
        if stored.defaults.is_none() && stored.tables.is_empty() {
            return Err(PortError::new(ErrorKind::Config, file, "the policy is empty").with_hint(
                "Restore it. To go by each table's properties, write a bare [defaults] section.",
            ));
        }
        let mut sections = Vec::from_iter(stored.tables);
        sections.sort_by_key(|(pattern, _)| pattern.span().start);
        let compile = |(text, settings): (Spanned<String>, Settings)| {
            let pattern = TablePattern::parse(text.get_ref());
            Ok((pattern.map_err(|error| at(text.span().start, &error.to_string()))?, settings))
        };
        let overrides = sections.into_iter().map(compile).collect::<Result<_, PortError>>()?;
        Ok(Self { defaults: stored.defaults.unwrap_or_default(), overrides })
    }

    /// The patterns of its overrides.
    pub fn patterns(&self) -> impl Iterator<Item = &TablePattern> {
        self.overrides.iter().map(|(pattern, _)| pattern)
    }
}

/// The message and the hint for a parser's `message`, which lists all known keys after an unknown one.
fn explain(message: &str) -> (String, String) {
    const LAYOUT: &str =
        "Settings stand under [defaults] or [tables.\"PATTERN\"], as in older-than = \"7d\".";
    let mut names = message.split('`').skip(1).step_by(2);
    let Some(key) = names.next().filter(|_| message.starts_with("unknown field")) else {
        return (message.to_owned(), LAYOUT.to_owned());
    };
    let known = Vec::from_iter(names);
    let nearest =
        known.iter().map(|name| (strsim::damerau_levenshtein(&key.to_lowercase(), name), name)).min();
    let hint = match nearest.filter(|(distance, _)| *distance <= 2) {
        Some((_, name)) => format!("Did you mean `{name}`?"),
        None => format!("{LAYOUT} The keys here are {}.", known.join(", ")),
    };
    (format!("unknown key `{key}`"), hint)
}

impl Policy for PolicyFile {
    fn rules(&self, table: &str) -> Rules {
        let mut rules = Rules::default();
        let matching = self.overrides.iter().filter(|(pattern, _)| pattern.matches(table));
        [&self.defaults].into_iter().chain(matching.map(|(_, it)| it)).for_each(|it| it.lay_over(&mut rules));
        rules
    }
}

impl Settings {
    fn lay_over(&self, rules: &mut Rules) {
        fn set<T>(setting: &mut T, value: Option<impl Into<T>>) {
            if let Some(value) = value {
                *setting = value.into();
            }
        }
        set(&mut rules.skip, self.skip);
        set(&mut rules.triggers.snapshots, self.when_snapshots.map(NonZeroU64::get));
        set(&mut rules.triggers.manifests, self.when_manifests.map(NonZeroU64::get));
        set(&mut rules.triggers.oldest_snapshot, self.when_oldest_snapshot.map(|age| age.0));
        set(&mut rules.merge, self.merge);
        set(&mut rules.merging.target_size, self.target_size.map(|size| size.0));
        set(&mut rules.merging.min_count, self.min_count);
        set(&mut rules.merging.cluster, self.cluster);
        set(&mut rules.expire, self.expire);
        set(&mut rules.retention.older_than, self.older_than.map(|when| when.0));
        set(&mut rules.retention.retain_last, self.retain_last.map(NonZeroU64::get));
        set(&mut rules.cleanup, self.cleanup);
        set(&mut rules.grace, self.grace.map(|age| age.0));
        set(&mut rules.retention.writer_pin, self.writer_pin.map(|age| age.0));
        set(&mut rules.sweeping.writer_pin, self.writer_pin.map(|age| age.0));
        set(&mut rules.clean_expired_metadata, self.clean_expired_metadata);
        set(&mut rules.sweep, self.sweep);
        set(&mut rules.sweeping.older_than, self.sweep_older_than.map(|when| when.0));
        // An override that dropped the defaults' exclusions would delete more than its author thought.
        rules.sweeping.exclude.extend(self.sweep_exclude.iter().flatten().cloned());
        set(&mut rules.limits.max_files, self.max_files);
        set(&mut rules.limits.max_bytes, self.max_bytes.map(|size| size.0));
        set(&mut rules.limits.max_percent, self.max_percent.map(|percent| percent.0));
        set(&mut rules.limits.max_snapshots, self.max_snapshots);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_sections_win_key_by_key() {
        let text = "\u{feff}[defaults]\r\nolder-than = '7d'\nretain-last = 5\nsweep-exclude = ['a']\n\
            [tables.'db.z*']\nretain-last = 9\nsweep = true\nsweep-exclude = ['b']\n\
            [tables.'db.*']\nretain-last = 2\nolder-than = 1970-01-02\n";
        let policy = PolicyFile::parse("p.toml", text).unwrap();
        let (both, neither) = (policy.rules("db.zoo"), policy.rules("other.t"));
        assert_eq!((both.retention.retain_last, both.sweep), (Some(2), true));
        assert_eq!(both.retention.older_than, Some(Cutoff::Time(86_400_000)));
        assert_eq!(both.sweeping.exclude, ["a", "b"]);
        assert_eq!((neither.retention.retain_last, neither.sweep), (Some(5), false));
    }

    #[test]
    fn mistakes_name_their_line() {
        for (text, start) in [
            ("[defaults]\n\nretain_last = 3", "p.toml, line 3: unknown key `retain_last`"),
            ("# lost\n", "p.toml: the policy is empty"),
            ("[default]", "p.toml, line 1: unknown key `default`"),
            ("#\n[tables.db.orders]\nskip = true", "p.toml, line 2: unknown key `orders`"),
            ("[defaults]\nolder-than = 7", "p.toml, line 2: \"7\": a bare number is ambiguous"),
            ("[defaults]\nretain-last = 0", "p.toml, line 2: invalid value"),
            ("[defaults]\nmax-percent = 101", "p.toml, line 2: give a number from 0 to 100"),
            ("\n[tables.'db.[']", "p.toml, line 2: db.[: not a pattern"),
        ] {
            let error = PolicyFile::parse("p.toml", text).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error}");
        }
        let error = PolicyFile::parse("p.toml", "[defaults]\nswepe = true").unwrap_err();
        assert_eq!(error.hint(), Some("Did you mean `sweep`?"));
    }
}
