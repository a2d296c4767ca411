//! Reads manifest lists and manifests: `FileIO` fetches and decrypts them, and calve decodes them.

use calve_avro::{decode_manifest, decode_manifest_list};
use calve_core::{
    ErrorKind, FileBatch, ManifestFile, ManifestList, ManifestReader, Manifests, PortError, async_trait,
};
use iceberg::encryption::{EncryptedInputFile, StandardKeyMetadata};

use crate::Adapter;
use crate::errors::{port_error, read_error};

#[async_trait]
impl ManifestReader for Adapter {
    async fn manifests(&self, list: &ManifestList) -> Result<Manifests, PortError> {
        let (plain, size) = self.read(&list.path, self.list_key(list).await?).await?;
        let mut manifests = decode_manifest_list(&list.path, &plain)?;
        manifests.file_size = size;
        Ok(manifests)
    }

    async fn live_files(&self, manifest: &ManifestFile) -> Result<FileBatch, PortError> {
        let (plain, size) = self.read(&manifest.path, manifest_key(manifest)?).await?;
        let mut files = decode_manifest(&manifest.path, &plain)?;
        files.set_source_size(size);
        Ok(files)
    }

    async fn check_exists(&self, manifest: &ManifestFile) -> Result<(), PortError> {
        let path = &manifest.path;
        let exists = self.file_io().exists(path).await.map_err(|error| port_error(path, error))?;
        exists.then_some(()).ok_or_else(|| PortError::not_found(path))
    }
}

impl Adapter {
    /// The plain content of a file, and its size in storage.
    async fn read(&self, path: &str, key: Option<StandardKeyMetadata>) -> Result<(Vec<u8>, u64), PortError> {
        let (io, size) = (self.file_io(), key.as_ref().and_then(StandardKeyMetadata::file_length));
        let plain = async {
            match key {
                Some(key) => EncryptedInputFile::new(io.new_input(path)?, key).read().await,
                None => io.new_input(path)?.read().await,
            }
        };
        match plain.await {
            Ok(plain) => {
                let size = size.unwrap_or(plain.len() as u64);
                Ok((plain.into(), size))
            }
            Err(error) => Err(read_error(&io, path, error).await),
        }
    }

    async fn list_key(&self, list: &ManifestList) -> Result<Option<StandardKeyMetadata>, PortError> {
        let Some(id) = list.keys.first().map(|key| key.key_id.as_str()) else { return Ok(None) };
        let tables = [self.latest(), self.initial.clone()];
        let holder = tables.iter().find(|table| table.metadata().encryption_key(id).is_some());
        let manager = holder.and_then(|table| table.encryption_manager()).ok_or_else(|| {
            PortError::new(
                ErrorKind::Denied,
                &list.path,
                format!("is encrypted, and the table cannot open the key `{id}`"),
            )
            .with_hint("Load the table from a catalog that has a KMS client.")
        })?;
        let key = manager.decrypt_manifest_list_key_metadata(id).await;
        key.map(Some).map_err(|error| port_error(&list.path, error))
    }
}

fn manifest_key(manifest: &ManifestFile) -> Result<Option<StandardKeyMetadata>, PortError> {
    let Some(encoded) = manifest.key_metadata.as_deref().filter(|it| !it.is_empty()) else { return Ok(None) };
    let key = StandardKeyMetadata::decode(encoded).map_err(|error| port_error(&manifest.path, error))?;
    // Some writers record the length only in the manifest list.
    let length = key.file_length().unwrap_or(manifest.length);
    Ok(Some(key.with_file_length(length)))
}
