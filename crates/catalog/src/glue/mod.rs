//! The AWS Glue Data Catalog.

mod client;

use std::collections::HashSet;
use std::sync::Arc;

use calve_core::{CommitOutcome, ListedTable, PortError, TableMetadata, async_trait};
use calve_store::Storage;
use serde_json::{Value, json};

use self::client::Client;
use crate::catalog::Backend;
use crate::config::{CatalogConfig, flag};
use crate::errors::{config, is_a_view, refused};
use crate::files::MetadataFiles;
use crate::other_entries::{LOCATION_TEMPLATE, has_files, projected_location};
use crate::pointer::{self, Move, Pointer, PointerTable};
use crate::table::Properties;
use crate::{Namespace, OpenedTable, Settings, TableName, http};

/// The fields of a `Table` that a `TableInput` lacks. All others go back as they came, future ones too.
const READ_ONLY: [&str; 12] = [
    "CatalogId",
    "CreateTime",
    "CreatedBy",
    "DatabaseName",
    "IcebergTableMetadata",
    "IsMaterializedView",
    "IsMultiDialectView",
    "IsRegisteredWithLakeFormation",
    "RLSProperties",
    "Status",
    "UpdateTime",
    "VersionId",
];

pub(crate) struct GlueCatalog {
    client: Arc<Client>,
    skip_archive: bool,
    files: MetadataFiles,
    properties: Properties,
}

impl GlueCatalog {
    pub(crate) async fn connect(catalog: CatalogConfig, settings: &Settings) -> Result<Self, PortError> {
        let properties = catalog.properties;
        let storage = Storage::new(properties.clone())?;
        Ok(Self {
            skip_archive: flag(&properties, "glue.skip-archive")?.unwrap_or(true),
            client: Arc::new(Client::new(&properties, calve_store::internal::retries(&storage)).await?),
            files: MetadataFiles::new(storage, &settings.path_map),
            properties,
        })
    }

    fn pointer(&self, table: &TableName) -> Result<GluePointer, PortError> {
        Ok(GluePointer {
            client: self.client.clone(),
            database: table.namespace().database("Glue")?.to_owned(),
            table: table.clone(),
            skip_archive: self.skip_archive,
        })
    }

    /// What `pick` makes of the items in `list`, over all pages.
    async fn items<T>(
        &self,
        action: &str,
        subject: &str,
        mut input: Value,
        list: &str,
        pick: impl Fn(&Value) -> Option<T>,
    ) -> Result<Vec<T>, PortError> {
        let (mut items, mut seen) = (Vec::new(), HashSet::new());
        loop {
            let page = self.client.call(action, subject, input.clone()).await.map_err(|fault| fault.error)?;
            items.extend(page[list].as_array().into_iter().flatten().filter_map(&pick));
            match page["NextToken"].as_str() {
                None | Some("") => return Ok(items),
                Some(token) if seen.insert(token.to_owned()) => input["NextToken"] = token.into(),
                Some(_) => return Err(http::unexpected(subject, "the same page twice")),
            }
        }
    }
}

fn table_type(table: &Value) -> String {
    table["Parameters"]["table_type"].as_str().unwrap_or_default().to_lowercase()
}

fn listed(namespace: &Namespace, table: &Value) -> Option<ListedTable> {
    if table_type(table) != "iceberg" || table["TargetTable"].is_object() {
        return None;
    }
    let mut listed = ListedTable::new(TableName::new(namespace.clone(), table["Name"].as_str()?).to_string());
    let text = |value: &Value| {
        value.as_str().filter(|text| !text.is_empty()).map(|text| text.trim_end_matches('/').to_owned())
    };
    listed.metadata_file = text(&table["Parameters"]["metadata_location"]);
    // Java records a table's data and metadata paths here. Without the field, they are unknown.
    let storage = &table["StorageDescriptor"];
    // A table that has moved, or whose metadata lies apart, may have files that these fields do not show.
    let files =
        ["metadata_location", "previous_metadata_location"].map(|name| text(&table["Parameters"][name]));
    if let (Some(location), Some(others)) =
        (text(&storage["Location"]), storage["AdditionalLocations"].as_array())
        && files.iter().flatten().all(|file| file.starts_with(&format!("{location}/")))
    {
        listed.locations = [location].into_iter().chain(others.iter().filter_map(text)).collect();
    }
    Some(listed)
}

/// The folders in which a table or a partition has files.
fn locations(entry: &Value) -> Vec<String> {
    let storage = &entry["StorageDescriptor"];
    // Spark keeps the location of a data source's table, such as Delta's, among the serializer's parameters.
    let main = [&storage["Location"], &storage["SerdeInfo"]["Parameters"]["path"]];
    let all = main.into_iter().chain(storage["AdditionalLocations"].as_array().into_iter().flatten());
    let mut locations =
        Vec::from_iter(all.filter_map(Value::as_str).filter(|it| !it.is_empty()).map(str::to_owned));
    locations.dedup();
    locations
}

/// An entry that has files, and is no Iceberg table of this catalog.
fn other(namespace: &Namespace, table: &Value, region: &str) -> Option<ListedTable> {
    // A resource link within the catalog is only a second name for an entry that is listed too.
    let target = &table["TargetTable"];
    if target.is_object()
        && target["CatalogId"] == table["CatalogId"]
        && target["Region"].as_str().is_none_or(|it| it == region)
    {
        return None;
    }
    let mut listed = ListedTable::new(TableName::new(namespace.clone(), table["Name"].as_str()?).to_string());
    listed.metadata_file = table["Parameters"]["metadata_location"].as_str().map(str::to_owned);
    listed.locations = locations(table);
    listed.locations.extend(table["Parameters"][LOCATION_TEMPLATE].as_str().and_then(projected_location));
    listed.is_partitioned = table["PartitionKeys"].as_array().is_some_and(|keys| !keys.is_empty());
    has_files(&listed).then_some(listed)
}

#[async_trait]
impl Backend for GlueCatalog {
    async fn open(&self, table: &TableName) -> Result<OpenedTable, PortError> {
        PointerTable::open(self.pointer(table)?, &self.files, &self.properties).await
    }

    async fn read(&self, table: &TableName) -> Result<TableMetadata, PortError> {
        pointer::read_at(&self.files, &self.pointer(table)?.get().await?.0).await
    }

    async fn locate(&self, table: &ListedTable) -> Result<TableMetadata, PortError> {
        pointer::locate(self, &self.files, table).await
    }

    async fn namespaces(&self) -> Result<Vec<Namespace>, PortError> {
        let pick = |database: &Value| Some(Namespace::new([database["Name"].as_str()?]));
        self.items("GetDatabases", "Glue", json!({}), "DatabaseList", pick).await
    }

    async fn tables(&self, namespace: &Namespace) -> Result<Vec<ListedTable>, PortError> {
        self.entries(namespace).await.map(|[tables, _]| tables)
    }

    async fn entries(&self, namespace: &Namespace) -> Result<[Vec<ListedTable>; 2], PortError> {
        let (input, mut entries) =
            (json!({"DatabaseName": namespace.database("Glue")?}), [Vec::new(), Vec::new()]);
        let pick = |table: &Value| {
            listed(namespace, table)
                .map(|it| (0, it))
                .or_else(|| Some((1, other(namespace, table, &self.client.region)?)))
        };
        for (at, table) in self.items("GetTables", &namespace.to_string(), input, "TableList", pick).await? {
            entries[at].push(table);
        }
        Ok(entries)
    }

    async fn partition_locations(&self, table: &TableName) -> Result<Vec<String>, PortError> {
        let input = json!({
            "DatabaseName": table.namespace().database("Glue")?,
            "TableName": table.name(),
            "ExcludeColumnSchema": true,
            "MaxResults": 1000,
        });
        let pick = |partition: &Value| Some(locations(partition));
        let partitions = self.items("GetPartitions", &table.to_string(), input, "Partitions", pick).await?;
        Ok(partitions.into_iter().flatten().collect())
    }
}

struct GluePointer {
    client: Arc<Client>,
    database: String,
    table: TableName,
    skip_archive: bool,
}

#[async_trait]
impl Pointer for GluePointer {
    /// Glue's whole `Table`, since an update replaces all of it.
    type Entry = Value;

    async fn get(&self) -> Result<(String, Value), PortError> {
        let (subject, input) =
            (self.table.to_string(), json!({"DatabaseName": self.database, "Name": self.table.name()}));
        let answer = self.client.call("GetTable", &subject, input).await.map_err(|fault| fault.error)?;
        let table = answer.get("Table").ok_or_else(|| http::unexpected(&subject, "no `Table`"))?;
        if table["TargetTable"].is_object() {
            let hint = "Name the table that it links to, with its account as `glue.id`.";
            return Err(config(subject, "this is a resource link", hint));
        }
        match (&*table_type(table), table["Parameters"]["metadata_location"].as_str()) {
            ("iceberg", Some(location)) if !location.is_empty() => Ok((location.to_owned(), table.clone())),
            (kind, _) if kind == "iceberg-view" || table["TableType"] == "VIRTUAL_VIEW" => {
                Err(is_a_view(subject))
            }
            _ => Err(PortError::invalid(subject, "this is not an Iceberg table").with_hint(
                "In Glue, an Iceberg table has the parameters table_type=ICEBERG and metadata_location.",
            )),
        }
    }

    async fn swap(
        &self,
        mut table: Value,
        Move { from, to, .. }: Move<'_>,
    ) -> Result<CommitOutcome, PortError> {
        let Some(version) = table["VersionId"].as_str().map(str::to_owned) else {
            return Err(refused(
                &self.table,
                "Glue gave no VersionId, so a commit could overwrite another writer's",
                "Use an endpoint that versions its tables.",
            ));
        };
        table["Parameters"]["metadata_location"] = to.into();
        table["Parameters"]["previous_metadata_location"] = from.into();
        if let Some(fields) = table.as_object_mut() {
            fields.retain(|name, _| !READ_ONLY.contains(&name.as_str()));
        }
        let input = json!({
            "DatabaseName": self.database,
            "TableInput": table,
            "VersionId": version,
            "SkipArchive": self.skip_archive,
        });
        match self.client.call("UpdateTable", &self.table.to_string(), input).await {
            Ok(_) => Ok(CommitOutcome::Committed),
            Err(fault) if fault.code == "ConcurrentModificationException" => Ok(CommitOutcome::Conflict),
            Err(fault) if fault.is_unclear => Ok(CommitOutcome::Unknown(fault.error)),
            Err(fault) => Err(fault.error),
        }
    }
}
