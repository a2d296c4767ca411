//! What a metastore and Glue both record about a table that is not an Iceberg table.

use calve_core::ListedTable;

/// The table parameter of partition projection, by which Athena and Trino compute each partition's location.
pub(crate) const LOCATION_TEMPLATE: &str = "storage.location.template";

/// All locations that `template` can give, with a `*` for each placeholder.
pub(crate) fn projected_location(template: &str) -> Option<String> {
    let mut parts = template.split("${");
    let start = parts.next().filter(|_| template.contains("${"))?;
    let after_placeholders = parts.map(|part| part.split_once('}').map_or("", |(_, rest)| rest));
    Some(Vec::from_iter([start].into_iter().chain(after_placeholders)).join("*"))
}

/// Whether an entry belongs among the [others](calve_core::TableListing::others) of a listing. A view does not.
pub(crate) fn has_files(entry: &ListedTable) -> bool {
    !entry.locations.is_empty() || entry.metadata_file.is_some() || entry.is_partitioned
}
