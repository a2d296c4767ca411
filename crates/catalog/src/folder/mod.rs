//! Tables without a catalog: file-system tables, and bare metadata files.

mod listing;
pub(crate) mod table;

use std::sync::Arc;

use calve_core::{MetadataSource, PortError, TableMetadata, async_trait};
use calve_store::Storage;

use crate::files::MetadataFiles;
use crate::versions::{self, file_name};
use crate::{OpenedTable, Settings, config, placement};

/// Opens the file-system table in the folder `path`, or the one state in the metadata file `path`.
///
/// The path says where the table is found, so [`Settings::path_map`] does not apply to it. A copied table,
/// and a folder that a catalog owns, are [refused](calve_core::ErrorKind::Refused).
pub async fn open_path(path: &str, settings: &Settings) -> Result<OpenedTable, PortError> {
    // Other paths are built from this one, and a store would take a signed query for part of the key.
    if path.contains("://") && calve_store::internal::secrets::holds_secret(path) {
        let hint = "Give the plain path, and the secret as a property such as adls.sas-token.";
        return Err(crate::errors::config(
            path,
            "a table's path cannot hold a password or a signature",
            hint,
        ));
    }
    let properties = config::given_properties(settings);
    config::warn_of_unknown(&properties);
    let storage = Storage::new(properties.clone())?;
    let files = MetadataFiles::new(storage.clone(), &settings.path_map);
    let path = placement::absolute(path);

    if versions::stem(&path).is_some() || path.ends_with(".json") {
        let metadata = read_found(&files, &path, None).await?;
        let source = Arc::new(BareFile(metadata.clone(), files));
        return Ok(OpenedTable { source, committer: None, refusal: None, storage, properties, metadata });
    }
    let (table, metadata) = table::FolderTable::open(files, &path).await?;
    Ok(OpenedTable::new(table, storage, properties, metadata))
}

/// Reads the file at the resolved `path`, and names it as the table would. `likely` saves a second parse.
async fn read_found(
    files: &MetadataFiles,
    path: &str,
    likely: Option<&str>,
) -> Result<TableMetadata, PortError> {
    let stored = files.read_stored(path).await?;
    let metadata = files.decode(path, likely.unwrap_or(path), &stored)?;
    let folder = placement::recorded_folder(&metadata, path, &files.rules).await?;
    let file = format!("{folder}/{}", file_name(path));
    if metadata.file() == file { Ok(metadata) } else { files.decode(path, &file, &stored) }
}

/// One state, which never changes.
struct BareFile(TableMetadata, MetadataFiles);

#[async_trait]
impl MetadataSource for BareFile {
    async fn load(&self) -> Result<TableMetadata, PortError> {
        Ok(self.0.clone())
    }

    async fn load_version(&self, path: &str) -> Result<TableMetadata, PortError> {
        self.1.read_as(path, path).await
    }

    async fn read_version_hint(&self, path: &str) -> Result<Option<String>, PortError> {
        self.1.read_hint(path).await.map(Some)
    }
}
