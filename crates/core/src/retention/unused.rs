//! Schemas and partition specs that nothing uses any more.

use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;

use crate::merge::layout::schemas_of_specs;
use crate::{PortError, Removal, TableMetadata};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Ids {
    schema_id: Option<i32>,
    spec_id: Option<i32>,
}

/// Adds to `removal` the schemas and specs that no snapshot left by it uses.
///
/// `used_spec_ids` holds the `partition_spec_id` of every row in the lists of those snapshots.
pub fn unused_metadata(
    metadata: &TableMetadata,
    mut removal: Removal,
    used_spec_ids: &BTreeSet<i32>,
) -> Result<Removal, PortError> {
    let removed: HashSet<_> = removal.snapshot_ids.iter().collect();
    let retained: Vec<_> = metadata.snapshots().iter().filter(|s| !removed.contains(&s.id())).collect();
    let items = |name| metadata.field::<Vec<Ids>>(name).map(Option::unwrap_or_default);

    // A snapshot that does not name its schema, or its manifests' specs, might use any.
    let used_schema_ids: Option<BTreeSet<_>> = retained.iter().map(|snapshot| snapshot.schema_id()).collect();
    if let (Some(used), Some(current)) = (used_schema_ids, metadata.field::<i32>("current-schema-id")?) {
        let ids = items("schemas")?.into_iter().filter_map(|ids| ids.schema_id);
        removal.schema_ids = ids.filter(|id| *id != current && !used.contains(id)).collect();
    }
    let specs_are_known = retained.iter().all(|snapshot| snapshot.manifest_list().is_some());
    if let Some(default) = metadata.field::<i32>("default-spec-id")?.filter(|_| specs_are_known) {
        let ids = items("partition-specs")?.into_iter().filter_map(|ids| ids.spec_id);
        removal.spec_ids = ids.filter(|id| *id != default && !used_spec_ids.contains(id)).collect();
    }
    if !removal.schema_ids.is_empty() {
        // A dropped column can still be the source of a spec, and only its schema has the partition's type.
        let specs = items("partition-specs")?.into_iter().filter_map(|ids| ids.spec_id);
        let sources = schemas_of_specs(metadata, specs.filter(|id| !removal.spec_ids.contains(id)))?;
        removal.schema_ids.retain(|id| !sources.contains(&(*id).into()));
    }
    Ok(removal)
}
