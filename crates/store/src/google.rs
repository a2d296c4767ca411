//! Google's access tokens, for GCS and for REST catalogs. Google's own library fetches and renews them.

use std::time::Duration;

use calve_core::{ErrorKind, PortError};
use calve_retry::LoginHistory;
use google_cloud_auth::credentials::service_account::AccessSpecifier;
use google_cloud_auth::credentials::{
    AccessTokenCredentials, Builder, external_account, external_account_authorized_user, impersonated,
    service_account, user_account,
};
use serde_json::Value;

use crate::properties::bad_setting;
use crate::secrets::redact;

/// The scope that leaves every limit to the account's roles.
pub const CLOUD_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";

const SUBJECT: &str = "Google credentials";
const HINT: &str = "Set GOOGLE_APPLICATION_CREDENTIALS to the file of a service account or of a workload identity \
                    federation, or run `gcloud auth application-default login`.";
const TOKEN_TIME: Duration = Duration::from_secs(30);

/// Who calls Google.
pub struct GoogleLogin {
    credentials: AccessTokenCredentials,
    logins: LoginHistory,
}

/// The parser's own message may quote the key.
fn unreadable<E>(_: E) -> PortError {
    bad_setting(SUBJECT, "cannot be read as those of a service account, a user or a federation")
        .with_hint(HINT)
}

impl GoogleLogin {
    fn of(credentials: AccessTokenCredentials) -> Self {
        Self { credentials, logins: LoginHistory::default() }
    }

    /// The credentials in the file at `path`, or the application default credentials.
    pub fn new(path: Option<&str>, scopes: Vec<String>) -> Result<Self, PortError> {
        match path {
            Some(path) => {
                let json = std::fs::read_to_string(path)
                    .map_err(|it| bad_setting(&redact(path), it).with_hint(HINT))?;
                Self::of_json(&json, scopes)
            }
            None => Builder::default()
                .with_scopes(scopes)
                .build_access_token_credentials()
                .map(Self::of)
                .map_err(unreadable),
        }
    }

    /// The credentials in `json`. Those of a federation can name a file to read and a program to run, so it must
    /// come from the user.
    pub fn of_json(json: &str, scopes: Vec<String>) -> Result<Self, PortError> {
        let json: Value = serde_json::from_str(json).map_err(unreadable)?;
        let credentials = match json["type"].as_str().unwrap_or_default() {
            "authorized_user" => {
                user_account::Builder::new(json).with_scopes(scopes).build_access_token_credentials()
            }
            "external_account" => {
                external_account::Builder::new(json).with_scopes(scopes).build_access_token_credentials()
            }
            "external_account_authorized_user" => {
                external_account_authorized_user::Builder::new(json).build_access_token_credentials()
            }
            "impersonated_service_account" => {
                impersonated::Builder::new(json).with_scopes(scopes).build_access_token_credentials()
            }
            _ => return Self::of_service_account(&json.to_string(), scopes),
        };
        credentials.map(Self::of).map_err(unreadable)
    }

    /// The credentials in the key of a service account.
    pub(crate) fn of_service_account(json: &str, scopes: Vec<String>) -> Result<Self, PortError> {
        let builder = service_account::Builder::new(serde_json::from_str(json).map_err(unreadable)?);
        let builder = builder.with_access_specifier(AccessSpecifier::from_scopes(scopes));
        builder.build_access_token_credentials().map(Self::of).map_err(unreadable)
    }

    /// A token that has not expired.
    pub async fn token(&self) -> Result<String, PortError> {
        let cause = match tokio::time::timeout(TOKEN_TIME, self.credentials.access_token()).await {
            Ok(Ok(answer)) => {
                self.logins.succeeded();
                return Ok(answer.token);
            }
            Ok(Err(error)) => crate::remote::causes(&error).replace(char::is_control, " "),
            Err(_) => format!("no answer for {} s", TOKEN_TIME.as_secs()),
        };
        let kind = self.logins.kind_of_failure(ErrorKind::Denied);
        Err(PortError::new(kind, SUBJECT, format!("found no usable ones: {cause}")).with_hint(HINT))
    }
}
