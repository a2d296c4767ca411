//! From a name or a URI to the kind and the properties of a catalog.

mod known;
mod sources;
#[cfg(test)]
mod tests;
mod yaml;

use calve_core::{CallerSetting, PortError};

pub(crate) use self::known::warn_of_unknown;
pub(crate) use self::sources::Environment;
use self::sources::Sources;
use crate::Settings;
use crate::errors::{config, refused};
use crate::table::Properties;

const READ_ONLY_WAY: &str = "calve has REST, Glue, Hive and SQL (SQLite, PostgreSQL, MySQL) catalogs. For \
                             previews and read-only commands, name the table's current .metadata.json file instead.";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Sqlite,
    Postgres,
    Mysql,
    Rest,
    Glue,
    Hive,
}

impl Kind {
    pub(crate) fn not_built(self) -> PortError {
        let feature = format!("{self:?}").to_lowercase();
        let hint = format!("Build calve with the cargo feature `{feature}`.");
        config(feature, "this build leaves that kind of catalog out", hint)
    }
}

pub(crate) struct CatalogConfig {
    /// Its name in the configuration. A catalog that was given by its URI has none.
    pub(crate) name: Option<String>,
    pub(crate) kind: Kind,
    pub(crate) properties: Properties,
}

impl CatalogConfig {
    pub(crate) fn resolve(
        name_or_uri: Option<&str>,
        settings: &Settings,
        environment: &Environment,
    ) -> Result<Self, PortError> {
        let mut given = given_properties(settings);
        if let Some(uri) = name_or_uri.filter(|text| text.contains(':')) {
            given.insert("uri".into(), uri.to_owned());
            let kind = kind(&given, |_| String::new()).map_err(about_the_catalog)?;
            return Ok(Self { name: None, kind, properties: given });
        }

        let sources = Sources::read(environment)?;
        let name = name_or_uri.or(sources.default_catalog()).unwrap_or("default");
        let mut properties = sources.properties(name);
        let is_configured = !properties.is_empty();
        properties.extend(given.clone());

        let says_kind = ["type", "uri", "catalog-impl"].iter().any(|key| properties.contains_key(*key));
        if !says_kind && name.eq_ignore_ascii_case("glue") {
            properties.insert("type".into(), "glue".into());
        } else if !says_kind && !is_configured {
            return Err(unknown_catalog(name_or_uri.or(sources.default_catalog()), &sources));
        }
        let origin = |key: &str| match sources.origin(name, key) {
            Some(origin) if !given.contains_key(key) => origin.to_owned(),
            _ => format!("catalog {name}"),
        };
        let kind = kind(&properties, origin)?;
        Ok(Self { name: is_configured.then(|| name.to_owned()), kind, properties })
    }

    pub(crate) fn uri(&self) -> Result<&str, PortError> {
        self.properties.get("uri").map(|uri| uri.trim()).ok_or_else(|| {
            let name = self.name.as_deref().unwrap_or_default();
            config(format!("catalog {name}").trim(), "it has no `uri`", "Set `uri` to the catalog's address.")
        })
    }
}

/// The properties of `settings`, with keys in lower case as in the file. Hadoop's own keys keep their case.
pub(crate) fn given_properties(settings: &Settings) -> Properties {
    let key = |key: &str| match ["hadoop.", "dfs.", "fs."].iter().any(|prefix| key.starts_with(prefix)) {
        true => key.to_owned(),
        false => key.to_lowercase(),
    };
    settings.properties.iter().map(|(name, value)| (key(name.trim()), value.clone())).collect()
}

/// A boolean property, in any of the forms that pyiceberg accepts.
pub(crate) fn flag(properties: &Properties, key: &str) -> Result<Option<bool>, PortError> {
    let parse = |value: &String| match value.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" | "t" | "y" => Ok(true),
        "false" | "no" | "off" | "0" | "f" | "n" => Ok(false),
        _ => Err(config(key, format!("{value:?} is neither true nor false"), "Write true or false.")),
    };
    properties.get(key).map(parse).transpose()
}

fn unknown_catalog(name: Option<&str>, sources: &Sources) -> PortError {
    let names = sources.catalog_names().join(", ");
    let error = |subject: &str, message: &str| config(subject, message, "");
    let error = match (name, &sources.file) {
        (Some(name), Some(file)) => error(name, &format!("no such catalog in {file} or the environment")),
        (Some(name), None) => error(name, "no such catalog is configured"),
        (None, _) => about_the_catalog(error("", "no catalog was named, and no default is configured")),
    };
    if let Some(file) = name.filter(|name| [".db", ".sqlite"].iter().any(|ending| name.ends_with(ending))) {
        let uri = CallerSetting::Catalog(Some(format!("sqlite:///{file}")));
        return error.with_setting_hint("For an SQLite file, write ", uri, "");
    }
    let choices = match &sources.file {
        _ if !names.is_empty() => format!(" a URI, or one of these names: {names}."),
        Some(file) => format!(" a URI, or add the catalog under `catalog:` in {file}."),
        None => " a URI (sqlite:///…, postgresql://…, https://…, thrift://…, glue), or describe the \
                 catalog in ~/.pyiceberg.yaml."
            .to_owned(),
    };
    error.with_setting_hint("Give ", CallerSetting::Catalog(None), &choices)
}

fn about_the_catalog(error: PortError) -> PortError {
    error.with_setting_subject(CallerSetting::Catalog(None))
}

/// Decides as pyiceberg and Java do. `origin` says where a property was set. A URI is never echoed.
fn kind(properties: &Properties, origin: impl Fn(&str) -> String) -> Result<Kind, PortError> {
    let get = |key: &'static str| Some((key, properties.get(key)?.trim().to_lowercase()));
    let uri = get("uri").map(|(_, uri)| uri).unwrap_or_default();
    let scheme = uri.trim_start_matches("jdbc:").split_once(':').map_or("", |(scheme, _)| scheme);
    let scheme = scheme.split('+').next().unwrap_or_default();

    let class = |(key, class): (&'static str, String)| {
        (key, class.rsplit('.').next().unwrap_or_default().trim_end_matches("catalog").to_owned())
    };
    let stated = get("type").or_else(|| get("catalog-impl").or_else(|| get("py-catalog-impl")).map(class));
    let (key, name) = stated.as_ref().map_or(("uri", scheme), |(key, name)| (*key, name.as_str()));
    let (key, name) = match name {
        "sql" | "jdbc" if !matches!(scheme, "http" | "https") => ("uri", scheme),
        _ => (key, name),
    };
    match name {
        "rest" | "http" | "https" => Ok(Kind::Rest),
        "glue" => Ok(Kind::Glue),
        "sqlite" => Ok(Kind::Sqlite),
        "postgresql" | "postgres" => Ok(Kind::Postgres),
        "mysql" | "mariadb" => Ok(Kind::Mysql),
        "thrift" | "hive" => Ok(Kind::Hive),
        "nessie" => Err(own_branching(origin(key), "Nessie")),
        "hadoop" => Err(config(origin(key), "a Hadoop catalog is only a tree of folders", "")
            .with_setting_hint(
                "Leave out ",
                CallerSetting::Catalog(None),
                " and name the table's folder, WAREHOUSE/NAMESPACE/TABLE.",
            )),
        "" => Err(config(
            origin(key),
            "cannot tell what kind of catalog this is",
            "Set `uri` to https://…, thrift://…, postgresql://… or sqlite:///…, or `type` to glue.",
        )),
        other => Err(config(origin(key), format!("{other:?} catalogs are not supported"), READ_ONLY_WAY)),
    }
}

/// The refusal of a catalog whose other branches use files that no one table's metadata shows.
pub(crate) fn own_branching(subject: impl std::fmt::Display, product: &str) -> PortError {
    refused(
        subject,
        format!(
            "{product} has branches of its own, which may need files that look unreferenced from this branch"
        ),
        format!("Use the garbage collector that comes with {product}."),
    )
}
