//! Database URIs, as SQLAlchemy and JDBC write them.

use calve_core::PortError;

use crate::errors::config;
use crate::table::Properties;

/// The file that an SQLite URI names, which must exist.
#[cfg(feature = "sqlite")]
pub(super) fn sqlite_file(uri: &str) -> Result<std::path::PathBuf, PortError> {
    use std::path::{Path, PathBuf};

    let is_jdbc = uri.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("jdbc:"));
    let rest = uri.splitn(if is_jdbc { 3 } else { 2 }, ':').last().unwrap_or_default();
    if rest
        .strip_prefix("//")
        .and_then(|rest| rest.split('/').next())
        .is_some_and(|login| login.contains('@'))
    {
        return Err(config(
            "",
            "an SQLite database with a password is not supported",
            "Name a plain one: sqlite:////path/to.db",
        )
        .with_setting_subject(calve_core::CallerSetting::Catalog(None)));
    }
    let path = if is_jdbc { rest } else { rest.strip_prefix("///").unwrap_or(rest.trim_start_matches("//")) };
    let path = path.strip_prefix("file:").unwrap_or(path);
    let bare = path.split_once('?').map_or(path, |(bare, _)| bare);
    if matches!(bare, "" | ":memory:") {
        return Err(config(
            uri,
            "a database in memory holds no tables",
            "Name a file: sqlite:////path/to.db",
        ));
    }
    // SQLAlchemy takes `sqlite:///tmp/x.db` for a relative path, which is seldom what was meant.
    let home = bare.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let rooted = (!is_jdbc).then(|| Path::new("/").join(bare));
    let mut spellings = [PathBuf::from(path), PathBuf::from(bare)].into_iter().chain(home).chain(rooted);
    let file = spellings.find(|file| file.is_file()).ok_or_else(|| {
        crate::errors::missing(
            bare,
            "no such SQLite database",
            "Check the path. An absolute one has four slashes: sqlite:////path/to.db",
        )
    })?;
    Ok(std::path::absolute(&file).unwrap_or(file))
}

/// A server's URI under the `scheme` that sqlx knows, and its parameters after those of the `jdbc.*` properties.
#[cfg(any(feature = "postgres", feature = "mysql"))]
fn split(scheme: &str, uri: &str, properties: &Properties) -> Option<(url::Url, Vec<(String, String)>)> {
    // libpq lets a user name stand before an empty host, which a URL does not.
    let rest = uri.split_once("://")?.1.replacen("@/", "@localhost/", 1);
    let url = url::Url::parse(&format!("{scheme}://{rest}")).ok()?;
    let jdbc =
        properties.iter().filter_map(|(key, value)| Some((key.strip_prefix("jdbc.")?.into(), value.into())));
    let pairs =
        jdbc.chain(url.query_pairs()).map(|(key, value)| (key.to_ascii_lowercase(), value.into_owned()));
    let pairs = Vec::from_iter(pairs);
    // An unencoded `/`, `?` or `#` in the password would turn part of it into the name that is printed.
    let is_sound = !url.path().contains('@')
        // Connector/J's `(host=…,password=…)` would go to the name server.
        && !url.host_str().unwrap_or_default().contains('=')
        && url.fragment().is_none()
        && pairs.iter().all(|(key, _)| !key.contains('@'));
    is_sound.then_some((url, pairs))
}

#[cfg(any(feature = "postgres", feature = "mysql"))]
fn malformed(product: &str, example: &str) -> PortError {
    let hint = format!("Write {example}, and percent-encode the password.");
    config("uri", format!("cannot read the {product} URI"), hint)
}

/// The options in a MySQL or MariaDB URI, and a name for the database that holds no password.
#[cfg(feature = "mysql")]
pub(super) fn mysql_options(
    uri: &str,
    properties: &Properties,
) -> Result<(sqlx::mysql::MySqlConnectOptions, String), PortError> {
    use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode as Tls};

    let malformed = || malformed("MySQL", "mysql://user:password@host:3306/database");
    let (mut url, pairs) = split("mysql", uri, properties).ok_or_else(malformed)?;
    url.set_query(None);
    let mut options: MySqlConnectOptions = url.as_str().parse().map_err(|_| malformed())?;
    // The drivers have several names for each of these. The strictest wins.
    let mut modes = Vec::new();
    for (key, value) in pairs {
        match (&*key.replace(['-', '_'], ""), &*value.to_ascii_lowercase().replace('-', "_")) {
            ("user", _) => options = options.username(&value),
            ("password", _) => options = options.password(&value),
            ("socket" | "unixsocket", _) => options = options.socket(&value),
            ("sslca" | "serversslcert", _) => {
                options = options.ssl_ca(&value);
                modes.push(Tls::VerifyCa);
            }
            ("sslcert", _) => options = options.ssl_client_cert(&value),
            ("sslkey", _) => options = options.ssl_client_key(&value),
            // Not `useSSL=false`, which many URIs carry by habit: MySQL's default login needs TLS.
            ("sslmode", "disabled" | "disable") | ("ssldisabled", "true") => modes.push(Tls::Disabled),
            ("sslmode", "preferred") => modes.push(Tls::Preferred),
            ("sslmode", "required" | "trust") | ("usessl" | "requiressl", "true") => {
                modes.push(Tls::Required)
            }
            ("sslmode", "verify_ca") | ("sslverifycert" | "verifyservercertificate", "true") => {
                modes.push(Tls::VerifyCa)
            }
            ("sslmode", "verify_identity" | "verify_full")
            | ("sslverifyidentity" | "sslcheckhostname", "true") => modes.push(Tls::VerifyIdentity),
            ("sslmode", _) => {
                let hint = "Write DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY.";
                return Err(config("sslMode", "there is no such mode", hint));
            }
            _ => {}
        }
    }
    let options = options.ssl_mode(modes.into_iter().max_by_key(|mode| *mode as u8).unwrap_or_default());
    let database = options.get_database().unwrap_or_default();
    let name = format!("mysql://{}:{}/{database}", options.get_host(), options.get_port());
    Ok((options, name))
}

/// The options in a PostgreSQL URI, and a name for the database that holds no password.
#[cfg(feature = "postgres")]
pub(super) fn postgres_options(
    uri: &str,
    properties: &Properties,
) -> Result<(sqlx::postgres::PgConnectOptions, String), PortError> {
    let malformed = || malformed("PostgreSQL", "postgresql://user:password@host:5432/database");
    let (mut url, given) = split("postgresql", uri, properties).ok_or_else(malformed)?;
    let mut pairs: Vec<(&str, String)> = Vec::new();
    for (key, value) in given {
        const PASSED_ON: [&str; 12] = [
            "user",
            "password",
            "host",
            "hostaddr",
            "port",
            "dbname",
            "options",
            "application_name",
            "sslmode",
            "sslrootcert",
            "sslcert",
            "sslkey",
        ];
        match key.as_str() {
            "currentschema" => {
                let schemas = value.replace('\\', r"\\").replace(' ', r"\ ");
                pairs.push(("options", format!("-c search_path={schemas}")));
            }
            // JDBC's meaning. It goes first, so that `sslmode` beats it.
            "ssl" if value != "false" => pairs.insert(0, ("sslmode", "verify-full".into())),
            key => pairs.extend(PASSED_ON.iter().find(|known| **known == key).map(|key| (*key, value))),
        }
    }
    url.query_pairs_mut().clear().append_pair("application_name", "calve").extend_pairs(pairs);

    let options: sqlx::postgres::PgConnectOptions = url.as_str().parse().map_err(|_| malformed())?;
    let database = options.get_database().unwrap_or_default();
    let name = format!("postgresql://{}:{}/{database}", options.get_host(), options.get_port());
    Ok((options, name))
}

#[cfg(all(test, feature = "postgres"))]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling_of_a_postgres_uri() {
        let jdbc = [("jdbc.user".to_owned(), "ann".to_owned())].into();
        for (uri, properties) in [
            ("postgresql://ann:s%40cret@127.0.0.1:6543/ice", &Default::default()),
            ("postgresql+psycopg2://ann:secret@127.0.0.1:6543/ice?connect_timeout=3", &Default::default()),
            ("jdbc:postgresql://127.0.0.1:6543/ice?user=ann&password=secret", &Default::default()),
            ("jdbc:postgresql://127.0.0.1:6543/ice", &jdbc),
        ] {
            let (options, name) = postgres_options(uri, properties).unwrap();
            assert_eq!((options.get_username(), &*name), ("ann", "postgresql://127.0.0.1:6543/ice"));
        }
        let (options, _) =
            postgres_options("jdbc:postgresql://127.0.0.1/d?currentSchema=ice", &jdbc).unwrap();
        assert_eq!(options.get_options(), Some("-c search_path=ice"));
    }

    #[cfg(feature = "mysql")]
    #[test]
    fn reads_every_form_of_a_mysql_uri_and_never_weakens_its_tls() {
        for (uri, tls) in [
            ("mysql+pymysql://ann:s%40cret@127.0.0.1:6543/ice?charset=utf8mb4", "Preferred"),
            ("mariadb://ann@127.0.0.1:6543/ice?ssl_ca=/ca.pem&ssl_verify_identity=true", "VerifyIdentity"),
            ("jdbc:mysql://127.0.0.1:6543/ice?user=ann&password=secret&sslMode=DISABLED", "Disabled"),
            ("jdbc:mariadb://127.0.0.1:6543/ice?user=ann&sslMode=verify-ca&useSSL=true", "VerifyCa"),
        ] {
            let (options, name) = mysql_options(uri, &Default::default()).unwrap();
            assert_eq!((options.get_username(), &*name), ("ann", "mysql://127.0.0.1:6543/ice"));
            assert_eq!(format!("{:?}", options.get_ssl_mode()), tls);
        }
    }

    #[test]
    fn an_unencoded_password_is_never_echoed() {
        for password in ["se/cret", "12/secret", "12#secret", "12?secret"] {
            let uri = format!("postgresql://ann:{password}@127.0.0.1/ice");
            let error = postgres_options(&uri, &Default::default()).err().unwrap();
            assert!(!format!("{error:?}").contains("cret"), "{password}");
        }
        let of_connector_j = "jdbc:mysql://(host=127.0.0.1,user=ann,password=secret)/ice";
        assert!(
            !format!("{:?}", mysql_options(of_connector_j, &Default::default()).err().unwrap())
                .contains("cret")
        );
    }
}
