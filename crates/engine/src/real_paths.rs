//! Where tables really are. On local disk, symbolic links can give one folder several paths.

use calve_core::internal::TableLocations;
use calve_core::internal::metadata_files::split;
use calve_core::{ListedTable, TableMetadata};

use crate::files::Files;

impl Files {
    /// The real path of the `resolved` folder, if that folder is reached through a link.
    pub(crate) fn real_path(&self, resolved: &str) -> Option<String> {
        self.lister.as_ref()?.linked_folder(resolved)
    }

    /// The resolved path and the real path of each linked place among the table's location and the folders that it
    /// writes to.
    pub(crate) fn links_of(&self, metadata: &TableMetadata) -> Vec<(String, String)> {
        let places =
            [metadata.location().to_owned()].into_iter().chain(TableLocations::written_folders(metadata));
        let link = |place: String| self.real_path(&place).map(|real| (place, real));
        places.map(|place| self.runtime.resolve(&place)).filter_map(link).collect()
    }

    pub(crate) fn with_real_paths(&self, locations: TableLocations) -> TableLocations {
        locations.with_real_paths(&|folder| self.real_path(folder), &self.runtime.rules)
    }

    /// [`TableLocations::new`], with real paths.
    pub(crate) fn locations(&self, metadata: &TableMetadata) -> TableLocations {
        self.with_real_paths(TableLocations::new(metadata, &self.runtime.rules))
    }

    /// [`TableLocations::of_run`], with real paths.
    pub(crate) fn locations_of_run(&self, metadata: &TableMetadata) -> TableLocations {
        self.with_real_paths(TableLocations::of_run(metadata, &self.runtime.rules))
    }

    /// The real paths of those recorded `folders` that are reached through a link.
    pub(crate) fn real_paths(&self, folders: &[String]) -> Vec<String> {
        folders.iter().filter_map(|folder| self.real_path(&self.runtime.resolve(folder))).collect()
    }

    /// An entry of a listing that calve cannot open, with real paths.
    pub(crate) fn real_entry(&self, entry: &ListedTable) -> ListedTable {
        let (mut real, real_path) =
            (entry.clone(), |folder: &str| self.real_path(&self.runtime.resolve(folder)));
        real.locations.extend(self.real_paths(&entry.locations));
        let file = entry.metadata_file.as_deref().map(split);
        let real_file = file.and_then(|(folder, name)| Some(format!("{}/{name}", real_path(folder)?)));
        real.metadata_file = real_file.or(real.metadata_file);
        real
    }
}
