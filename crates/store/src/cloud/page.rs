//! Turns the reply to a list request into a page, whatever its keys look like.

use calve_core::{ErrorKind, ListPage, ListedFile, PortError};
use http::Method;
use jiff::Timestamp;

use super::request::Request;
use super::xml::Element;
use super::{Cloud, Page, raw_key, send};
use crate::key::is_bucket_key;
use crate::remote::PageRequest;

/// Lists a page with S3's protocol, which GCS speaks too.
pub(super) async fn list_bucket(cloud: &impl Cloud, request: &PageRequest) -> Result<Page, PortError> {
    let listing = Request::of_bucket(Method::GET)
        .parameter("list-type", "2")
        .parameter("prefix", raw_key(&request.prefix))
        .parameter("delimiter", request.delimited.then_some("/"))
        .parameter("start-after", request.after.as_deref().map(raw_key))
        .parameter("continuation-token", request.token.as_deref());
    let reply = send(cloud, &listing).await.map_err(|failure| failure.of_request(&request.prefix))?;
    let mut page = PageBuilder::new(&request.prefix);
    let result = page.parse(&reply.body, "ListBucketResult")?;
    for object in result.all("Contents") {
        let modified = object.text_of("LastModified").and_then(|time| time.trim().parse().ok());
        page.add_object(object.child("Key"), object.text_of("Size"), modified)?;
    }
    for prefix in result.all("CommonPrefixes").flat_map(|group| group.all("Prefix")) {
        page.add_prefix(Some(prefix))?;
    }
    let token = match (result.text_of("IsTruncated").map(str::trim), result.text_of("NextContinuationToken"))
    {
        (Some("false"), _) => None,
        (Some(_), None) => return Err(page.invalid("is cut short, with no token for the rest")),
        (_, token) => token,
    };
    Ok(page.finish(token))
}

pub(super) struct PageBuilder<'a> {
    prefix: &'a str,
    key_prefix: &'a str,
    page: ListPage,
}

impl<'a> PageBuilder<'a> {
    pub(super) fn new(prefix: &'a str) -> Self {
        Self { prefix, key_prefix: raw_key(prefix), page: ListPage::default() }
    }

    /// A proxy's login page must not pass for an empty listing.
    pub(super) fn parse(&self, body: &[u8], root: &str) -> Result<Element, PortError> {
        let message = "the store's reply is not a whole listing";
        let document = Element::parse(body).filter(|document| document.name == root);
        document.ok_or_else(|| PortError::new(ErrorKind::Transient, self.prefix, message))
    }

    pub(super) fn add_object(
        &mut self,
        key: Option<&Element>,
        size: Option<&str>,
        modified: Option<Timestamp>,
    ) -> Result<(), PortError> {
        let Some((key, path)) = self.locate(key)? else { return Ok(()) };
        let bytes = size.and_then(|size| size.trim().parse().ok());
        let bytes = bytes.ok_or_else(|| self.invalid(&format!("gives no size for `{key}`")))?;
        let is_marker = bytes == 0 && (key.ends_with('/') || key.ends_with("_$folder$"));
        if !is_marker && is_bucket_key(key) {
            self.page.files.push(ListedFile::new(path, bytes, modified.map(Timestamp::as_millisecond)));
        } else if !is_marker {
            self.page.skipped.push(path);
        }
        Ok(())
    }

    pub(super) fn add_prefix(&mut self, name: Option<&Element>) -> Result<(), PortError> {
        // Some stores name the listed folder among its own children, which would be walked for ever.
        let path = self.locate(name)?.map(|(_, path)| path).filter(|path| path != self.prefix);
        self.page.prefixes.extend(path);
        Ok(())
    }

    /// The key and its path, unless the store had to change the key to send it.
    fn locate<'e>(&mut self, name: Option<&'e Element>) -> Result<Option<(&'e str, String)>, PortError> {
        let name = name.ok_or_else(|| self.invalid("has an entry without a name"))?;
        let rest = name.text.strip_prefix(self.key_prefix);
        if name.is_encoded || name.text.contains(char::REPLACEMENT_CHARACTER) {
            self.page.skipped.push(format!("{}{}", self.prefix, rest.unwrap_or(&name.text)));
            return Ok(None);
        }
        let rest =
            rest.ok_or_else(|| self.invalid(&format!("holds `{}`, which lies elsewhere", name.text)))?;
        Ok(Some((&name.text, format!("{}{rest}", self.prefix))))
    }

    pub(super) fn invalid(&self, problem: &str) -> PortError {
        PortError::invalid(self.prefix, format!("the store's listing {problem}"))
    }

    pub(super) fn finish(self, token: Option<&str>) -> Page {
        (self.page, token.map(str::to_owned))
    }
}
