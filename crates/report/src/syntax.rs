//! Sentences that name settings, and how those settings are written in a shell and in Python.

use calve::CallerSetting;

use crate::words::shell_word;

/// The language in which the reader gives settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Syntax {
    /// Flags, as in `--map-path a=b`.
    Command,
    /// Keywords, as in `map_path={"a": "b"}`.
    Python,
}

/// Something that the reader can type. A name is that of the keyword, and the flag has `-` for `_`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setting {
    /// A setting without its value.
    Name(&'static str),
    /// A switch that is turned on.
    On(&'static str),
    /// A setting with one value.
    Is(&'static str, String),
    /// A setting with several values.
    Each(&'static str, Vec<String>),
    /// A setting with `A=B` pairs.
    Pairs(&'static str, Vec<(String, String)>),
    /// Another value for the setting that was named last.
    Value(&'static str),
    /// The way to apply a plan.
    Apply,
    /// The way to write every file's outcome to a file.
    List,
    /// The way to get the result as JSON.
    Json,
    /// In a [`Setting::Call`], the place of the table.
    Table,
    /// A whole workflow with its settings, in backticks.
    Call(&'static str, Vec<Setting>),
}

impl Setting {
    pub(crate) fn spell(&self, syntax: Syntax) -> String {
        match syntax {
            Syntax::Command => self.as_flag(),
            Syntax::Python => self.as_keyword(),
        }
    }

    fn as_flag(&self) -> String {
        let flag = |name: &str| match name {
            "properties" => "--property".to_owned(),
            _ => format!("--{}", name.replace('_', "-")),
        };
        let with = |name: &str, value: &str| format!("{} {}", flag(name), shell_word(value));
        match self {
            Self::Name(name) | Self::On(name) => flag(name),
            Self::Is(name, value) => with(name, value),
            Self::Each(name, values) => joined(values, " ", |value| with(name, value)),
            Self::Pairs(name, pairs) => joined(pairs, " ", |(a, b)| with(name, &format!("{a}={b}"))),
            Self::Value(value) => (*value).to_owned(),
            Self::Apply => "--yes".into(),
            Self::List => "--list".into(),
            Self::Json => "--json".into(),
            Self::Table => "TABLE".into(),
            Self::Call(name, settings) => {
                format!("`calve {name}{}`", joined(settings, "", |it| format!(" {}", it.as_flag())))
            }
        }
    }

    /// `None` for a setting that `maintain` takes itself.
    fn as_policy_key(&self) -> Option<String> {
        let (Self::Name(name) | Self::On(name) | Self::Is(name, _)) = self else { return None };
        let key = match *name {
            "exclude" | "include" => format!("sweep-{name}"),
            "equal_scheme" => "equal-schemes".into(),
            "equal_authority" => "equal-authorities".into(),
            "allow_recent"
            | "cleanup"
            | "ignore_summary_totals"
            | "max_snapshots"
            | "prefix_mismatch"
            | "skip_missing"
            | "skip_ref_check"
            | "writer_pin" => name.replace('_', "-"),
            _ => return None,
        };
        Some(match self {
            Self::On(_) => format!("the policy key `{key} = true`"),
            Self::Is(_, value) => format!("the policy key `{key} = {value:?}`"),
            _ => format!("the policy key `{key}`"),
        })
    }

    fn as_keyword(&self) -> String {
        // Python reads every escape that JSON writes.
        let literal = |text: &str| serde_json::Value::from(text).to_string();
        match self {
            Self::Name(name) => (*name).to_owned(),
            Self::On(name) => format!("{name}=True"),
            Self::Is(name, value) => format!("{name}={}", literal(value)),
            Self::Each(name, values) => format!("{name}=[{}]", joined(values, ", ", |it| literal(it))),
            Self::Pairs(name, pairs) => {
                format!(
                    "{name}={{{}}}",
                    joined(pairs, ", ", |(a, b)| format!("{}: {}", literal(a), literal(b)))
                )
            }
            Self::Value(value) => literal(value),
            Self::Apply => "apply()".into(),
            Self::List => "apply(list=...)".into(),
            Self::Json => "to_dict()".into(),
            Self::Table => "table".into(),
            Self::Call(name, settings) => {
                let keywords =
                    Vec::from_iter(settings.iter().filter(|it| !matches!(it, Self::Table | Self::Apply)));
                let apply = if settings.contains(&Self::Apply) { ".apply()" } else { "" };
                format!("`table.{name}({}){apply}`", joined(&keywords, ", ", |it| it.as_keyword()))
            }
        }
    }
}

impl Syntax {
    /// Settings that are given together.
    pub(crate) fn together(self, settings: &[Setting]) -> String {
        joined(settings, if self == Self::Command { " " } else { ", " }, |it| it.spell(self))
    }
}

fn joined<T>(items: &[T], separator: &str, spell: impl Fn(&T) -> String) -> String {
    Vec::from_iter(items.iter().map(spell)).join(separator)
}

/// Text with settings in it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Phrase(Vec<Part>);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Part {
    Text(String),
    /// Settings that are given together.
    Settings(Vec<Setting>),
}

/// Joins text, settings and phrases into a [`Phrase`].
macro_rules! phrase {
    ($($part:expr),* $(,)?) => { $crate::syntax::Phrase::default()$(.then($part))* };
}
pub(crate) use phrase;

impl Phrase {
    /// This phrase, followed by `more`.
    #[must_use]
    pub fn then(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }

    /// The same phrase for `maintain`, which takes from its policy what other workflows take as settings.
    pub(crate) fn for_policy(self) -> Self {
        let in_policy = |part| match &part {
            Part::Settings(settings) => match &settings[..] {
                [setting] => setting.as_policy_key().map_or(part, Part::Text),
                _ => part,
            },
            Part::Text(_) => part,
        };
        Self(self.0.into_iter().map(in_policy).collect())
    }

    pub(crate) fn spell(&self, syntax: Syntax) -> String {
        joined(&self.0, "", |part| match part {
            Part::Text(text) => text.clone(),
            Part::Settings(settings) => syntax.together(settings),
        })
    }
}

impl From<String> for Phrase {
    fn from(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }
}

impl From<&str> for Phrase {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Vec<Setting>> for Phrase {
    fn from(settings: Vec<Setting>) -> Self {
        Self(vec![Part::Settings(settings)])
    }
}

impl From<Setting> for Phrase {
    fn from(setting: Setting) -> Self {
        vec![setting].into()
    }
}

impl From<&CallerSetting> for Phrase {
    fn from(setting: &CallerSetting) -> Self {
        use Setting::{Call, Is, Name, Pairs};
        match setting {
            CallerSetting::Catalog(None) => Name("catalog").into(),
            CallerSetting::Catalog(Some(value)) => Is("catalog", value.clone()).into(),
            CallerSetting::CatalogName => Name("catalog_name").into(),
            CallerSetting::PathMap(rules) => Pairs("map_path", rules.clone()).into(),
            CallerSetting::Property(key, value) => {
                Pairs("properties", vec![(key.clone(), value.clone())]).into()
            }
            CallerSetting::MemoryLimit => Name("memory_limit").into(),
            CallerSetting::Repair => Call("repair", vec![Setting::Table]).into(),
            CallerSetting::SavePlan => Name("save_plan").into(),
            CallerSetting::Inventory => Call("orphans", vec![Name("file_list")]).into(),
            // Only the command runs statements.
            CallerSetting::SqlHelp => "`calve sql --help`".into(),
            other => other.to_string().into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Setting::*;
    use super::*;

    #[test]
    fn each_caller_gets_its_own_spelling() {
        let pairs = vec![("my wh".into(), "/b".into()), ("c\"\\".into(), "/d".into())];
        let cases = [
            (On("skip_missing"), "--skip-missing", "skip_missing=True"),
            (Is("writer_pin", "0s".into()), "--writer-pin 0s", r#"writer_pin="0s""#),
            (
                Each("allow_root", vec!["/a".into(), "/b".into()]),
                "--allow-root /a --allow-root /b",
                r#"allow_root=["/a", "/b"]"#,
            ),
            (
                Pairs("properties", vec![("k".into(), "v".into())]),
                "--property k=v",
                r#"properties={"k": "v"}"#,
            ),
            (
                Call("resume", vec![Table, Is("abandon", "7".into()), Apply]),
                "`calve resume TABLE --abandon 7 --yes`",
                r#"`table.resume(abandon="7").apply()`"#,
            ),
        ];
        for (setting, flag, keyword) in cases {
            assert_eq!([setting.spell(Syntax::Command), setting.spell(Syntax::Python)], [flag, keyword]);
        }
        let map = Pairs("map_path", pairs);
        assert_eq!(map.spell(Syntax::Python), r#"map_path={"my wh": "/b", "c\"\\": "/d"}"#);
        assert_eq!(
            shlex::split(&map.spell(Syntax::Command)).unwrap(),
            ["--map-path", "my wh=/b", "--map-path", "c\"\\=/d"]
        );
    }
}
