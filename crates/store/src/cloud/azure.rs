//! Azure Blob Storage and ADLS Gen2, through the blob endpoint.
//!
//! Two requests are built here. A listing asks for metadata, which is all that tells Hadoop's folder
//! markers from empty files. A delete names one blob, since a batch needs rights on the whole container.

use async_trait::async_trait;
use calve_core::{Location, PortError};
use http::Method;
use jiff::fmt::rfc2822::DateTimeParser;
use object_store::azure::{AzureAuthorizer, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector, HttpRequestBody};
use reqwest::Url;
use tokio::sync::Semaphore;

use super::azure_account::{Account, CREDENTIALS_HINT};
use super::failure::Failure;
use super::page::PageBuilder;
use super::tap::{self, TapConnector, Trace};
use super::xml::Element;
use super::{Cloud, SINGLE_DELETES_IN_FLIGHT, bucket_name, client_options, delete_singly, raw_key, retries};
use crate::properties::{Properties, bad_setting};
use crate::remote::{Listing, PageRequest};

pub(crate) struct Azure {
    store: MicrosoftAzure,
    http: HttpClient,
    account: Account,
    container: String,
    delete_slots: Semaphore,
}

pub(crate) fn connect(location: Location<'_>, properties: Properties<'_>) -> Result<Azure, PortError> {
    let (container, host) = match location.authority.split_once('@') {
        Some((container, host)) => (container, Some(host)),
        None => (location.authority, None),
    };
    let container = bucket_name(location, container)?.to_owned();
    let account = Account::new(location, host, properties)?;
    let options = client_options(Some(&account.endpoint));
    let unusable = |error| bad_setting(location.authority, error);
    let store = MicrosoftAzureBuilder::new()
        .with_account(&account.name)
        .with_container_name(&container)
        .with_endpoint(account.endpoint.as_str().trim_end_matches('/').to_owned())
        .with_credentials(account.credentials.clone())
        .with_client_options(options.clone())
        .with_retry(retries())
        .with_http_connector(TapConnector)
        .build()
        .map_err(unusable)?;
    let http = TapConnector.connect(&options).map_err(unusable)?;
    Ok(Azure { store, http, account, container, delete_slots: Semaphore::new(SINGLE_DELETES_IN_FLIGHT) })
}

impl Azure {
    fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.account.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push(&self.container).extend(segments);
        }
        url
    }

    async fn send(&self, method: Method, url: Url) -> Result<Trace, Failure> {
        let call = async {
            let credential = self.account.credentials.get_credential().await?;
            let mut request =
                http::Request::builder().method(method).uri(url.as_str()).body(HttpRequestBody::empty())?;
            AzureAuthorizer::new(&credential, &self.account.name).try_authorize(&mut request)?;
            let status = self.http.execute(request).await?.status();
            let outcome: Result<(), Box<dyn std::error::Error + Send + Sync>> =
                if status.is_success() { Ok(()) } else { Err(status.to_string().into()) };
            outcome
        };
        match tap::observe(Some(""), call).await {
            (Ok(()), trace) => Ok(trace),
            (Err(error), trace) => Err(Failure::new(&*error, trace, CREDENTIALS_HINT)),
        }
    }
}

#[async_trait]
impl Cloud for Azure {
    type Store = MicrosoftAzure;

    const CREDENTIALS_HINT: &str = CREDENTIALS_HINT;

    fn store(&self) -> MicrosoftAzure {
        self.store.clone()
    }

    async fn delete(&self, paths: &[&str]) -> Vec<Result<(), PortError>> {
        let delete = |key: object_store::path::Path| {
            let url = self.url(key.as_ref().split('/'));
            async move { self.send(Method::DELETE, url).await.map(drop) }
        };
        delete_singly(paths, &self.delete_slots, delete).await
    }

    async fn list(&self, request: &PageRequest) -> Result<Listing, PortError> {
        let mut url = self.url([]);
        url.query_pairs_mut()
            .extend_pairs([("restype", "container"), ("comp", "list"), ("include", "metadata")])
            .extend_pairs(Some(("prefix", raw_key(&request.prefix))).filter(|(_, prefix)| !prefix.is_empty()))
            .extend_pairs(request.delimited.then_some(("delimiter", "/")))
            .extend_pairs(request.token.iter().map(|token| ("marker", token)));
        let trace =
            self.send(Method::GET, url).await.map_err(|failure| failure.of_request(&request.prefix))?;
        let mut page = PageBuilder::new(&request.prefix);
        let result = page.parse(trace.body(), "EnumerationResults")?;
        let blobs = result.child("Blobs").ok_or_else(|| page.invalid("has no list of blobs"))?;
        for blob in blobs.all("Blob").filter(|blob| !is_folder(blob)) {
            let property = |name| blob.child("Properties")?.text_of(name);
            let modified =
                property("Last-Modified").and_then(|time| DateTimeParser::new().parse_timestamp(time).ok());
            page.add_object(blob.child("Name"), property("Content-Length"), modified)?;
        }
        for prefix in blobs.all("BlobPrefix") {
            page.add_prefix(prefix.child("Name"))?;
        }
        Ok(page.finish(result.text_of("NextMarker")))
    }
}

fn is_folder(blob: &Element) -> bool {
    let says = |group, name, value: &str| {
        blob.child(group)
            .and_then(|group| group.text_of(name))
            .is_some_and(|text| text.eq_ignore_ascii_case(value))
    };
    says("Properties", "ResourceType", "directory") || says("Metadata", "hdi_isfolder", "true")
}
