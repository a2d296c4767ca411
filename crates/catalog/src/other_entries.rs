//! What a metastore and Glue both record about a table that is not an Iceberg table.

use calve_core::ListedTable;

/// The table parameter of partition projection, by which Athena and Trino compute each partition's location.
pub(crate) const LOCATION_TEMPLATE: &str = "storage.location.template";

/// The start of all locations that `template` can give, with a `*` for the rest.
pub(crate) fn projected_location(template: &str) -> Option<String> {
    template.split_once("${").map(|(start, _)| format!("{start}*"))
}

/// Whether an entry belongs among the [others](calve_core::TableListing::others) of a listing. A view does not.
pub(crate) fn has_files(entry: &ListedTable) -> bool {
    !entry.locations.is_empty() || entry.metadata_file.is_some() || entry.is_partitioned
}
