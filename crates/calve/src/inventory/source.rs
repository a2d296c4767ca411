//! Opens the files of an inventory, on disk or in a bucket.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use calve_core::{ErrorKind, Location, PortError};
use calve_engine::{Cancel, Error};
use calve_store::Storage;
use tokio::runtime::{Builder, Runtime};

use super::Problem;

/// A file that is on its way. Calling it waits for the file.
pub(super) type Pending = Box<dyn FnOnce() -> Result<File, PortError> + Send>;

pub(super) enum Source {
    Disk(PathBuf),
    Bucket(String, Downloads),
}

impl Source {
    pub(super) fn new(
        path: &Path,
        properties: &BTreeMap<String, String>,
        cancel: &Cancel,
    ) -> Result<Self, PortError> {
        let Some(text) = path.to_str() else { return Ok(Self::Disk(path.to_owned())) };
        let location = Location::parse(text);
        // A scheme of one letter is a drive.
        if location.scheme.len() == 1 {
            return Ok(Self::Disk(path.to_owned()));
        }
        if location.is_local() {
            return Ok(Self::Disk(location.path.into()));
        }
        if location.authority.is_empty() || location.scheme.starts_with("http") {
            let hint = "Write it as s3://bucket/key, gs://bucket/key or \
                        abfss://container@account.dfs.core.windows.net/key.";
            return Err(PortError::new(ErrorKind::Config, text, "is no location in a bucket").with_hint(hint));
        }
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| Problem::unreadable(error).in_file(text))?;
        let storage = Storage::new(properties.clone())?;
        Ok(Self::Bucket(
            text.to_owned(),
            Downloads { runtime: Some(runtime), storage, cancel: cancel.clone() },
        ))
    }

    /// The file that the caller named.
    pub(super) fn open(&self) -> Result<File, PortError> {
        match self {
            Self::Disk(path) => {
                File::open(path).map_err(|error| Problem::unreadable(error).in_file(&self.name()))
            }
            Self::Bucket(location, downloads) => downloads.start(location.clone())().map_err(|error| {
                if error.is_not_found() { error.with_hint("Check the name of the file list.") } else { error }
            }),
        }
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Disk(path) => path.display().to_string(),
            Self::Bucket(location, _) => location.clone(),
        }
    }

    /// Where the part that a manifest calls `key` is, and the part. A key without a folder is beside its manifest.
    pub(super) fn part(&self, key: &str) -> (String, Pending) {
        match self {
            Self::Disk(manifest) => {
                // A copy has lost the start of its keys. S3 keeps its parts in `data`, beside the manifest's folder.
                let name = Path::new(key).file_name().unwrap_or_default();
                let places = ["", "data", "../data"].map(|folder| manifest.with_file_name(folder).join(name));
                let path = places.iter().find(|path| path.is_file()).unwrap_or(&places[0]).clone();
                let name = path.display().to_string();
                let opened = File::open(path).map_err(|error| match error.kind() {
                    io::ErrorKind::NotFound => PortError::not_found(&name),
                    _ => Problem::unreadable(error).in_file(&name),
                });
                (name, Box::new(move || opened))
            }
            Self::Bucket(manifest, downloads) => {
                let Location { scheme, authority, .. } = Location::parse(manifest);
                let location = match manifest.rsplit_once('/') {
                    Some((folder, _)) if !key.contains('/') => format!("{folder}/{key}"),
                    _ => format!("{scheme}://{authority}/{key}"),
                };
                (location.clone(), downloads.start(location))
            }
        }
    }
}

/// An inventory is an iterator, which blocks the caller's runtime. So its downloads need one of their own.
pub(super) struct Downloads {
    runtime: Option<Runtime>,
    storage: Storage,
    cancel: Cancel,
}

impl Downloads {
    fn start(&self, location: String) -> Pending {
        let (storage, cancel) = (self.storage.clone(), self.cancel.clone());
        let interrupted = PortError::new(ErrorKind::Other, &location, "the download was interrupted");
        let (sender, receiver) = mpsc::channel();
        if let Some(runtime) = &self.runtime {
            runtime.spawn(async move {
                let download =
                    async { Ok::<_, Error>(calve_store::internal::download(&storage, &location).await) };
                cancel.or(download).await.map(|outcome| sender.send(outcome).is_ok())
            });
        }
        Box::new(move || receiver.recv().unwrap_or(Err(interrupted)))
    }
}

impl Drop for Downloads {
    fn drop(&mut self) {
        // Waiting for it would panic inside the caller's runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
