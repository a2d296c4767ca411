//! The inventories that S3, GCS and Azure deliver: a manifest, and the parts that it names.

mod csv_part;
mod manifest;
mod row;

#[cfg(test)]
mod tests;

use calve_core::{ListedFile, PortError};

pub(super) use self::manifest::{Manifest, is_manifest};
use super::Problem;
use super::records::{self, Records};
use super::source::{Pending, Source};
use super::text::{self, Content};

const COPY_AGAIN: &str =
    "Copy the inventory again with all of its parts, or name its manifest in the bucket.";

/// The files in all parts.
pub(super) struct Parts {
    manifest: Manifest,
    source: Source,
    /// The part that downloads while the current one is read.
    ahead: Option<(usize, String, Pending)>,
    current: Option<OpenPart>,
    rows: u64,
}

struct OpenPart {
    name: String,
    records: Box<dyn Records>,
    row: u64,
    /// Whether the manifest has its size, which shows that its last row is whole.
    is_measured: bool,
}

impl Parts {
    pub(super) fn new(manifest: Manifest, source: Source) -> Self {
        let mut parts = Self { manifest, source, ahead: None, current: None, rows: 0 };
        parts.fetch(0);
        parts
    }

    pub(super) fn next_file(&mut self) -> Result<Option<ListedFile>, PortError> {
        loop {
            let Some(part) = &mut self.current else {
                let Some((index, name, pending)) = self.ahead.take() else { return self.finish() };
                self.current = Some(self.open(index, name, pending)?);
                continue;
            };
            part.row += 1;
            let named = |problem: Problem| problem.on_row(part.row).in_file(&part.name);
            let Some(record) = part.records.next_record().map_err(named)? else {
                self.current = None;
                continue;
            };
            self.rows += 1;
            if let Some(mut file) = self.manifest.cloud.file(&record).map_err(named)? {
                if !part.is_measured && !part.records.is_whole() {
                    file.modified_ms = None;
                    tracing::warn!("{}: the last row may be cut short, so its file stays", part.name);
                }
                return Ok(Some(file));
            }
        }
    }

    fn fetch(&mut self, index: usize) {
        self.ahead = self.manifest.parts.get(index).map(|part| {
            let (name, pending) = self.source.part(&part.key);
            (index, name, pending)
        });
    }

    fn open(&mut self, index: usize, name: String, pending: Pending) -> Result<OpenPart, PortError> {
        let file = pending().map_err(|error| match error.is_not_found() {
            true => Problem::new("this part of the inventory is missing", COPY_AGAIN).in_file(&name),
            false => error,
        })?;
        self.fetch(index + 1);
        let Manifest { cloud, csv, parts, .. } = &self.manifest;
        let expected = parts[index].size;
        let records = || {
            let found = file.metadata().map_err(Problem::unreadable)?.len();
            if let Some(expected) = expected.filter(|expected| *expected != found) {
                let message = format!("has {found} bytes, and the inventory's manifest says {expected}");
                return Err(Problem::new(message, COPY_AGAIN));
            }
            let choose = |names: &[String]| cloud.columns(names);
            match text::unpack(file)? {
                Content::Parquet(file) => records::of_parquet(file, &choose),
                Content::Text(text) => match csv {
                    Some(layout) => csv_part::open(text, layout, &choose),
                    None => Err(Problem::new("is not Parquet, as the inventory's manifest says", COPY_AGAIN)),
                },
            }
        };
        let records = records().map_err(|problem| problem.in_file(&name))?;
        Ok(OpenPart { name, records, row: 0, is_measured: expected.is_some() })
    }

    fn finish(&self) -> Result<Option<ListedFile>, PortError> {
        let Some(expected) = self.manifest.rows.filter(|expected| self.rows < *expected) else {
            return Ok(None);
        };
        let message = format!("counts {expected} objects, and its parts hold only {}", self.rows);
        Err(Problem::new(message, COPY_AGAIN).in_file(&self.source.name()))
    }
}
