//! Works out where an Azure storage account is, and how to sign for it.

use std::sync::Arc;

use calve_core::{ErrorKind, Location, PortError};
use object_store::StaticCredentialProvider;
use object_store::azure::{
    AzureAccessKey, AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder, split_sas,
};
use reqwest::Url;

use super::{bucket_name, header_safe, parse_endpoint, token_retries};
use crate::properties::{Properties, bad_setting, environment};
use crate::unsupported;

pub(super) const CREDENTIALS_HINT: &str = "Set adls.sas-token, adls.account-key or the AZURE_* variables \
    (AZURE_USE_AZURE_CLI=true uses `az login`), for someone who may read, write, delete and list blobs.";

/// The blob service of one account.
pub(super) struct Account {
    pub(super) name: String,
    pub(super) endpoint: Url,
    pub(super) credentials: AzureCredentialProvider,
}

struct Settings<'a> {
    properties: Properties<'a>,
    connection_string: String,
    /// The host in the form that the location gives, if the location names one.
    host: Option<&'a str>,
    name: String,
}

impl Account {
    pub(super) fn new(
        location: Location<'_>,
        host: Option<&str>,
        properties: Properties<'_>,
    ) -> Result<Self, PortError> {
        unsupported::refuse(properties, unsupported::AZURE)?;
        let connection_string = properties.get("adls.connection-string").map(str::to_owned);
        let connection_string = connection_string.or_else(|| environment("AZURE_STORAGE_CONNECTION_STRING"));
        let connection_string = connection_string.unwrap_or_default();
        let configured = (properties.first(&["adls.account-name", "adls.auth.shared-key.account.name"]))
            .or(field(&connection_string, "AccountName"))
            .map(str::to_owned);
        let name = host.and_then(|host| host.split('.').next()).map(str::to_owned);
        let name = name.or(configured.clone()).or_else(|| environment("AZURE_STORAGE_ACCOUNT_NAME"));
        let name = name.ok_or_else(|| {
            bad_setting("adls.account-name", "must be set, since the location names no account")
        })?;
        bucket_name(location, host.unwrap_or(&name))?;
        let settings = Settings { properties, connection_string, host, name };
        let shared_endpoint = settings.shared_endpoint();
        let own_endpoint = settings.for_account("adls.connection-string");
        // That endpoint may well hold a container of the same name, with other files in it.
        if let Some(configured) = configured.filter(|configured| *configured != settings.name)
            && own_endpoint.is_none()
            && (shared_endpoint.is_some() || properties.get("adls.account-host").is_some())
        {
            let message = format!("the configured endpoint is that of the account `{configured}`");
            return Err(PortError::new(ErrorKind::Config, location.authority, message).with_hint(format!(
                "Set adls.connection-string.{} to this account's endpoint.",
                settings.name
            )));
        }
        let endpoint =
            own_endpoint.map(str::to_owned).or(shared_endpoint).unwrap_or_else(|| settings.blob_host());
        let endpoint = parse_endpoint("Azure endpoint", &endpoint.replacen(".dfs.", ".blob.", 1))?;
        let credentials = match settings.fixed_credential()? {
            Some(credential) => Arc::new(StaticCredentialProvider::new(credential)),
            // An empty signature adds nothing to a request.
            None if properties.flag("adls.anon")? == Some(true) => {
                Arc::new(StaticCredentialProvider::new(AzureCredential::SASToken(Vec::new())))
            }
            None => settings.identity(&endpoint)?,
        };
        Ok(Self { name: settings.name, endpoint, credentials })
    }
}

impl Settings<'_> {
    /// Java's properties end with the account's host, or in older versions its name.
    fn for_account(&self, property: &str) -> Option<&str> {
        let (dfs, blob) = (
            self.usual_host().replacen(".blob.", ".dfs.", 1),
            self.usual_host().replacen(".dfs.", ".blob.", 1),
        );
        [&dfs, &blob, &self.name]
            .into_iter()
            .find_map(|account| self.properties.get(&format!("{property}.{account}")))
    }

    fn usual_host(&self) -> String {
        let suffix = field(&self.connection_string, "EndpointSuffix").unwrap_or("core.windows.net");
        let host = self.host.filter(|host| host.contains('.'));
        host.map_or_else(|| format!("{}.blob.{suffix}", self.name), str::to_owned)
    }

    /// pyiceberg names another host in two ways, one for each of its clients.
    fn blob_host(&self) -> String {
        let authority = self.properties.get("adls.blob-storage-authority").map(|authority| {
            match authority.starts_with('.') {
                true => format!("{}{authority}", self.name),
                false => format!("{authority}/{}", self.name),
            }
        });
        let host = self.properties.get("adls.account-host").map(str::to_owned).or(authority);
        let scheme = self.properties.get("adls.blob-storage-scheme").unwrap_or("https");
        format!("{scheme}://{}", host.unwrap_or_else(|| self.usual_host()))
    }

    fn shared_endpoint(&self) -> Option<String> {
        let endpoint =
            self.properties.get("adls.endpoint").or(field(&self.connection_string, "BlobEndpoint"));
        endpoint.map(str::to_owned).or_else(|| environment("AZURE_STORAGE_ENDPOINT"))
    }

    fn fixed_credential(&self) -> Result<Option<AzureCredential>, PortError> {
        let signature = |text: &str| {
            let pairs =
                split_sas(text).map_err(|_| bad_setting("Azure SAS token", "is not a query string"))?;
            Ok(AzureCredential::SASToken(pairs))
        };
        let key = |text: &str| {
            let key = AzureAccessKey::try_new(text)
                .map_err(|_| bad_setting("Azure account key", "is not base64"))?;
            Ok(AzureCredential::AccessKey(key))
        };
        let bearer = |text| Ok(AzureCredential::BearerToken(header_safe("adls.token", text)?.to_owned()));
        let properties = self.properties;
        (self.for_account("adls.sas-token").or(properties.get("adls.sas-token")).map(signature))
            .or_else(|| properties.get("adls.token").map(bearer))
            .or_else(|| properties.first(&["adls.account-key", "adls.auth.shared-key.account.key"]).map(key))
            .or_else(|| field(&self.connection_string, "AccountKey").map(key))
            .or_else(|| field(&self.connection_string, "SharedAccessSignature").map(signature))
            .or_else(|| {
                environment("AZURE_STORAGE_ACCOUNT_KEY")
                    .or_else(|| environment("AZURE_STORAGE_KEY"))
                    .as_deref()
                    .map(key)
            })
            .or_else(|| environment("AZURE_STORAGE_SAS_TOKEN").as_deref().map(signature))
            .transpose()
    }

    /// A service principal, a workload identity, the Azure CLI or a managed identity.
    fn identity(&self, endpoint: &Url) -> Result<AzureCredentialProvider, PortError> {
        unsupported::refuse(self.properties, unsupported::AZURE_WITHOUT_KEYS)?;
        if endpoint.scheme() == "http" {
            let message = "none were found that may be sent over plain HTTP";
            return Err(PortError::new(ErrorKind::Denied, "Azure credentials", message)
                .with_hint("Set adls.account-key or adls.sas-token."));
        }
        let mut builder =
            MicrosoftAzureBuilder::from_env().with_account(&self.name).with_container_name("any");
        if let Some(id) = self.properties.get("adls.client-id") {
            builder = builder.with_client_id(id);
        }
        if let Some(secret) = self.properties.get("adls.client-secret") {
            builder = builder.with_client_secret(secret);
        }
        if let Some(id) = self.properties.get("adls.tenant-id") {
            builder = builder.with_tenant_id(id);
        }
        let store = builder.with_retry(token_retries()).build();
        let store =
            store.map_err(|error| bad_setting("Azure credentials", error).with_hint(CREDENTIALS_HINT))?;
        Ok(store.credentials().clone())
    }
}

fn field<'a>(connection_string: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = connection_string.split(';').filter_map(|field| field.split_once('='));
    fields.find(|(field, _)| field.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}
