//! Tokens from Google and from Microsoft Entra ID, which their own libraries fetch and renew.

// A build with neither login has no value of this type.
#![cfg_attr(not(any(feature = "google", feature = "entra")), allow(unused, unreachable_code))]

use calve_core::PortError;
use reqwest::header::HeaderValue;

use super::auth::{first_of, header, kind};
use crate::table::Properties;

pub(super) enum CloudLogin {
    #[cfg(feature = "google")]
    Google(calve_store::internal::google::GoogleLogin),
    #[cfg(feature = "entra")]
    Entra(super::entra::EntraLogin),
}

fn scopes(list: Option<String>, default: &str) -> Vec<String> {
    let scopes = list.as_deref().unwrap_or(default).split([',', ' ']);
    scopes.filter(|scope| !scope.is_empty()).map(str::to_owned).collect()
}

impl CloudLogin {
    /// `own` must be the user's properties alone. No server may ask for the host's cloud identity.
    pub(super) fn new(own: &Properties) -> Result<Option<Self>, PortError> {
        let get = |keys: &[&str]| first_of(own, keys);
        match kind(own).as_str() {
            #[cfg(feature = "google")]
            "google" => {
                use calve_store::internal::google::{CLOUD_PLATFORM, GoogleLogin};
                let scopes = scopes(get(&["auth.google.scopes", "gcp.auth.scopes"]), CLOUD_PLATFORM);
                let path = get(&["auth.google.credentials-path", "gcp.auth.credentials-path"]);
                let login = match get(&["gcp.auth.credentials-json"]) {
                    Some(json) => GoogleLogin::of_json(&json, scopes),
                    None => GoogleLogin::new(path.as_deref(), scopes),
                };
                login.map(Self::Google).map(Some)
            }
            #[cfg(feature = "entra")]
            "entra" => {
                let scopes = scopes(get(&["auth.entra.scopes"]), "https://storage.azure.com/.default");
                let client_id = get(&["auth.entra.managed-identity-client-id"]);
                super::entra::EntraLogin::new(scopes, client_id).map(Self::Entra).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) async fn header(&self) -> Result<HeaderValue, PortError> {
        let token: String = match *self {
            #[cfg(feature = "google")]
            Self::Google(ref login) => login.token().await?,
            #[cfg(feature = "entra")]
            Self::Entra(ref login) => login.token().await?,
        };
        header("Bearer", &token)
    }
}
