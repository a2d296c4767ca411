//! What a row of each cloud's inventory means.

use calve_core::ListedFile;
use percent_encoding::percent_decode_str;

use super::COPY_AGAIN;
use crate::inventory::records::Record;
use crate::inventory::{Problem, listed_file, plain_name, quoted, time, unless_blank};

pub(super) enum Cloud {
    /// Its CSV has URL-encoded keys, and its Parquet has plain ones.
    S3 {
        is_encoded: bool,
    },
    Gcs,
    Azure {
        host: String,
    },
}

impl Cloud {
    /// The columns that a file needs, and then the optional ones. Each may have several names.
    fn fields(&self) -> (&[&[&str]], &[&[&str]]) {
        match self {
            Self::S3 { .. } => (
                &[&["Bucket"], &["Key"], &["LastModifiedDate"]],
                &[&["Size"], &["IsLatest"], &["IsDeleteMarker"]],
            ),
            Self::Gcs => {
                (&[&["bucket"], &["name"], &["updated", "timeCreated"]], &[&["size"], &["timeDeleted"]])
            }
            Self::Azure { .. } => (
                &[&["Name"], &["Last-Modified"], &["Content-Length"]],
                &[&["hdi_isfolder"], &["Deleted"], &["Snapshot"], &["VersionId"], &["IsCurrentVersion"]],
            ),
        }
    }

    /// Where its [fields](Self::fields) are among `names`.
    pub(super) fn columns(&self, names: &[String]) -> Result<Vec<Option<usize>>, Problem> {
        let names = Vec::from_iter(names.iter().map(|name| plain_name(name)));
        let find = |spellings: &&[&str]| {
            spellings.iter().find_map(|spelling| names.iter().position(|name| *name == plain_name(spelling)))
        };
        let (needed, optional) = self.fields();
        if let Some(missing) = needed.iter().find(|field| find(field).is_none()) {
            let hint = "Add that field to the inventory's configuration, and use the next report.";
            return Err(Problem::new(format!("has no field {}", missing[0]), hint));
        }
        Ok(needed.iter().chain(optional).map(find).collect())
    }

    /// `None` for an old version, a snapshot, a delete marker, a soft-deleted blob or a folder.
    pub(super) fn file(&self, record: &Record) -> Result<Option<ListedFile>, Problem> {
        match self {
            Self::S3 { is_encoded } => {
                let [bucket, key, time, size, is_latest, is_delete_marker] = values(record);
                if flag(is_latest)? == Some(false) || flag(is_delete_marker)? == Some(true) {
                    return Ok(None);
                }
                let key = if *is_encoded { &decoded(key)? } else { key };
                listed_file(&format!("s3://{bucket}/{key}"), time, size).map(Some)
            }
            Self::Gcs => {
                let [bucket, name, time, size, deleted] = values(record);
                if unless_blank(deleted).map(time::parse).transpose()?.flatten().is_some() {
                    return Ok(None);
                }
                listed_file(&format!("gs://{bucket}/{name}"), time, size).map(Some)
            }
            Self::Azure { host } => {
                let [name, time, size, is_folder, is_deleted, snapshot, version, is_current] = values(record);
                let [_, _, _, tells_folders, .., tells_versions] = present::<8>(record);
                // A blob from before versioning was turned on has neither a version nor the flag.
                let is_old =
                    tells_versions && unless_blank(version).is_some() && flag(is_current)? != Some(true);
                let is_gone = is_old || unless_blank(snapshot).is_some() || flag(is_deleted)? == Some(true);
                let is_folder = flag(is_folder)? == Some(true);
                let Some((container, blob)) = name.split_once('/').filter(|_| !is_gone && !is_folder) else {
                    return Ok(None);
                };
                let mut file = listed_file(&format!("abfss://{container}@{host}/{blob}"), time, size)?;
                // Without the column, a folder looks like an empty blob.
                if !tells_folders && file.bytes == 0 {
                    file.modified_ms = None;
                }
                Ok(Some(file))
            }
        }
    }
}

fn values<const N: usize>(record: &Record) -> [&str; N] {
    std::array::from_fn(|index| record[index].as_deref().unwrap_or_default())
}

fn present<const N: usize>(record: &Record) -> [bool; N] {
    std::array::from_fn(|index| record[index].is_some())
}

fn flag(text: &str) -> Result<Option<bool>, Problem> {
    let parse = |text: &str| text.to_ascii_lowercase().parse();
    let flag = unless_blank(text).map(parse).transpose();
    flag.map_err(|_| Problem::new(format!("{} is neither true nor false", quoted(text)), COPY_AGAIN))
}

/// S3 writes a space as `+`, and a plus as `%2B`.
fn decoded(key: &str) -> Result<String, Problem> {
    let spaced = key.replace('+', " ");
    let text = percent_decode_str(&spaced).decode_utf8();
    text.map(Into::into)
        .map_err(|_| Problem::new(format!("the key {} is not UTF-8", quoted(key)), COPY_AGAIN))
}
