//! Merges one bin in memory, and checks what comes back from storage.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use calve_core::merge::{
    EntryHeader, Inheritance, ManifestRow, MergeJob, PartitionValue, RowBuilder, cut_by_partition,
};
use calve_core::{ManifestContent, PortError};

use super::entries::{self, EntrySchema, Level};
use super::field_ids::with_field_ids;
use super::file::FileWriter;
use super::transcode::Transcoder;
use super::{differs, digest, schemas};
use crate::container::Container;
use crate::damage::{Damage, Result};
use crate::schema::Dialect;

pub(super) struct Output {
    pub(super) file: Vec<u8>,
    pub(super) expected: Expected,
}

/// What a new manifest must hold, as seen in its inputs.
pub(super) struct Expected {
    pub(super) row: ManifestRow,
    format_version: u8,
    dialect: Dialect,
    entries: Vec<(EntryHeader, u64)>,
}

struct Entry {
    header: EntryHeader,
    partition: Vec<PartitionValue>,
    /// Of the entry in its input.
    digest: u64,
    /// Where it is in [`Merged::encoded`].
    bytes: Range<usize>,
}

struct Merged<'a> {
    job: &'a MergeJob,
    schema: String,
    dialect: Dialect,
    entries: Vec<Entry>,
    encoded: Vec<u8>,
}

/// `files` holds the inputs of `job`, which has at least one output.
pub(super) fn merge(job: &MergeJob, files: Vec<Bytes>) -> std::result::Result<Vec<Output>, PortError> {
    let open =
        |(row, file): (&ManifestRow, _)| Container::open(file).map_err(|damage| damage.in_file(&row.path));
    let containers = job.inputs.iter().zip(files.iter().map(|file| &file[..])).map(open);
    let mut containers = containers.collect::<std::result::Result<Vec<_>, _>>()?;
    let with_ids = Vec::from_iter(containers.iter().map(|it| with_field_ids(it.schema, &job.layout)));
    containers.iter_mut().zip(&with_ids).for_each(|(container, schema)| container.schema = schema);

    let dialect = common_dialect(job, &containers)?;
    let mut schemas: Vec<(&[u8], Arc<EntrySchema>, &str)> = Vec::new();
    let mut inputs = Vec::new();
    for ((row, file), container) in job.inputs.iter().zip(&files).zip(containers) {
        let in_file = |damage: Damage| damage.in_file(&row.path);
        let known = schemas.iter().position(|(json, ..)| *json == container.schema);
        let position = known.unwrap_or(schemas.len());
        if known.is_none() {
            schemas.push((
                container.schema,
                EntrySchema::of(container.schema, dialect).map_err(in_file)?,
                &row.path,
            ));
        }
        inputs.push((row, container, position, file.len()));
    }

    let schema =
        schemas::manifest(&job.layout, &schemas.iter().map(|(_, schema, _)| &**schema).collect::<Vec<_>>())
            .to_string();
    let output =
        EntrySchema::of(schema.as_bytes(), dialect).map_err(|damage| damage.in_file(&job.outputs[0]))?;
    let transcoders = schemas.into_iter().map(|(_, input, path)| {
        Transcoder::new(input, &output, &job.layout).map_err(|damage| damage.in_file(path))
    });
    let transcoders = transcoders.collect::<std::result::Result<Vec<_>, _>>()?;
    let mut merged = Merged { job, schema, dialect, entries: Vec::new(), encoded: Vec::new() };
    for (row, container, position, size) in inputs {
        merged.add(row, (&container, size), &transcoders[position])?;
    }
    drop(files);

    if job.cluster {
        merged.entries.sort_by(|a, b| a.partition.cmp(&b.partition));
    }
    let runs = cut_by_partition(&merged.entries, job.outputs.len(), |entry| &entry.partition);
    let write = |(run, path): (_, &String)| merged.write(run, path).map_err(|damage| damage.in_file(path));
    runs.into_iter().zip(&job.outputs).map(write).collect()
}

/// An engine reads only its own dialect, so the output keeps that of the inputs.
fn common_dialect(job: &MergeJob, inputs: &[Container<'_>]) -> std::result::Result<Dialect, PortError> {
    let mut common = None;
    for (row, container) in job.inputs.iter().zip(inputs) {
        if let Some(dialect) = entries::dialect(container).map_err(|damage| damage.in_file(&row.path))?
            && *common.get_or_insert(dialect) != dialect
        {
            let problem = "it encodes partition values of type fixed differently from other manifests";
            return Err(Damage::unmergeable(problem).in_file(&row.path));
        }
    }
    Ok(common.unwrap_or_default())
}

const FILE_FORMAT: i32 = 101;

impl Merged<'_> {
    fn add(
        &mut self,
        row: &ManifestRow,
        (container, size): (&Container<'_>, usize),
        transcoder: &Transcoder,
    ) -> std::result::Result<(), PortError> {
        let format_version = self.job.layout.format_version;
        let mut inheritance = Inheritance::new(self.job, row);
        let mut refusal = None;
        // Moonlink keeps its indexes in data manifests of their own, and tells them apart by the first entry.
        let file_format = transcoder
            .input
            .position(Level::File, FILE_FORMAT)
            .filter(|_| row.content == ManifestContent::Data);
        let read = container.for_each_record(|cursor| {
            let (header, leaves) = transcoder.input.read(cursor, format_version)?;
            if file_format.is_some_and(|at| leaves[at].to_ascii_lowercase().ends_with(b"puffin")) {
                return Err(Damage::unmergeable(
                    "it lists Puffin files as data, which only its writer understands",
                ));
            }
            let carried = inheritance.carry(header).map_err(|error| Damage::new(refusal.insert(error)))?;
            if let Some(header) = carried {
                let start = self.encoded.len();
                transcoder.write(&header, &leaves, &mut self.encoded)?;
                self.entries.push(Entry {
                    header,
                    partition: transcoder.partition(&leaves)?,
                    digest: digest::of_entry(&transcoder.input, &leaves, format_version)?,
                    bytes: start..self.encoded.len(),
                });
            }
            Ok(())
        });
        let blocks = read.map_err(|damage| refusal.unwrap_or_else(|| damage.in_file(&row.path)))?;
        inheritance.finish_file(size as u64, blocks.has_last_block())
    }

    fn write(&self, run: Range<usize>, path: &str) -> Result<Output> {
        let (layout, entries) = (&self.job.layout, &self.entries[run]);
        let content = if self.job.content == ManifestContent::Data { "data" } else { "deletes" };
        let header = [
            ("schema", layout.schema_json.clone()),
            ("schema-id", layout.schema_id.to_string()),
            ("partition-spec", layout.spec_json.clone()),
            ("partition-spec-id", layout.spec_id.to_string()),
            ("format-version", layout.format_version.to_string()),
            ("content", content.to_owned()),
        ];
        let mut file = FileWriter::new(path, &self.schema, &header, layout.compression)?;
        let mut row = RowBuilder::new(self.job);
        for entry in entries {
            file.push(&self.encoded[entry.bytes.clone()])?;
            row.add(&entry.header, &entry.partition);
        }
        let file = file.finish()?;
        let expected = Expected {
            row: row.finish(path, file.len() as u64),
            format_version: layout.format_version,
            dialect: self.dialect,
            entries: entries.iter().map(|entry| (entry.header, entry.digest)).collect(),
        };
        Ok(Output { file, expected })
    }
}

impl Expected {
    /// The manifest's row, if `stored` is that manifest.
    pub(super) fn check(self, stored: &[u8]) -> std::result::Result<ManifestRow, PortError> {
        match self.compare(stored) {
            Ok(()) => Ok(self.row),
            Err(damage) => Err(differs(&self.row.path, &damage)),
        }
    }

    fn compare(&self, stored: &[u8]) -> Result<()> {
        let container = Container::open(stored)?;
        let schema = EntrySchema::of(container.schema, self.dialect)?;
        let mut position = 0;
        container.for_each_record(|cursor| {
            let (header, leaves) = schema.read(cursor, self.format_version)?;
            let digest = digest::of_entry(&schema, &leaves, self.format_version)?;
            if self.entries.get(position) != Some(&(header, digest)) {
                return Err(Damage::new(format_args!("entry {position} differs from its input")));
            }
            position += 1;
            Ok(())
        })?;
        if position != self.entries.len() || stored.len() as u64 != self.row.length {
            return Err(Damage::new("it is not as long as what was written"));
        }
        Ok(())
    }
}
