//! A metastore's `Table`, and the calls that read one.

use calve_core::{ListedTable, PortError};

use super::client::Client;
use super::thrift::{Parameters, Struct, Value};
use crate::errors::{is_a_view, no_such_table};
use crate::other_entries::{LOCATION_TEMPLATE, projected_location};
use crate::{Namespace, TableName, http};

/// Field numbers of `Table`.
const NAME: i16 = 1;
const DATABASE: i16 = 2;
const STORAGE: i16 = 7;
const PARTITION_KEYS: i16 = 8;
const PARAMETERS: i16 = 9;
const TYPE: i16 = 12;
/// Field number of `Partition`.
const PARTITION_STORAGE: i16 = 6;

/// A server leaves out or refuses insert-only tables unless the client has this capability.
const INSERT_ONLY_TABLES: i32 = 2;
const TABLES_PER_CALL: usize = 100;
const ALL_PARTITIONS: i16 = -1;
/// As in Hive's own client.
const PARTITIONS_PER_CALL: usize = 300;

/// Every field as it came, since an update replaces them all.
#[derive(Clone)]
pub(super) struct Table {
    fields: Struct,
    pub(super) parameters: Parameters,
}

impl Table {
    fn new(fields: &Struct) -> Self {
        Self { parameters: fields.parameters(PARAMETERS), fields: fields.clone() }
    }

    /// The names of its database and of itself, in the letter case of the server.
    pub(super) fn key(&self) -> (&str, &str) {
        (self.fields.text(DATABASE).unwrap_or_default(), self.fields.text(NAME).unwrap_or_default())
    }

    pub(super) fn name(&self) -> TableName {
        TableName::new(Namespace::new([self.key().0]), self.key().1)
    }

    pub(super) fn parameter(&self, key: &str) -> Option<&str> {
        text(&self.parameters, key)
    }

    pub(super) fn into_fields(self) -> Struct {
        self.fields.with(PARAMETERS, self.parameters)
    }

    /// The current metadata file, if this is an Iceberg table.
    pub(super) fn pointer(&self) -> Result<&str, PortError> {
        let kind = self.parameter("table_type").unwrap_or_default().to_lowercase();
        match self.parameter("metadata_location") {
            Some(location) if kind == "iceberg" => Ok(location),
            _ if kind == "iceberg-view" || self.fields.text(TYPE) == Some("VIRTUAL_VIEW") => {
                Err(is_a_view(self.name()))
            }
            None if kind == "iceberg" => {
                Err(PortError::invalid(self.name().to_string(), "the metastore has no metadata_location for it")
                    .with_hint("If it only stands for a file-system table, name that table's folder."))
            }
            _ => Err(PortError::invalid(self.name().to_string(), "this is not an Iceberg table").with_hint(
                "In a metastore, an Iceberg table has the parameters table_type=ICEBERG and metadata_location.",
            )),
        }
    }

    /// An Iceberg table with its metadata file, or as `Err` any other with its locations.
    pub(super) fn listed(&self) -> Result<ListedTable, ListedTable> {
        let mut listed = ListedTable::new(self.name().to_string());
        listed.metadata_file = self.parameter("metadata_location").map(str::to_owned);
        if self.pointer().is_ok() {
            return Ok(listed);
        }
        let storage = self.fields.child(STORAGE);
        // Spark keeps the location of a data source's table, such as Delta's, among the serializer's parameters.
        let of_serializer = storage.and_then(|it| it.child(7)).map(|it| it.parameters(3)).unwrap_or_default();
        let locations = [storage.and_then(|it| it.text(2)), text(&of_serializer, "path")];
        listed
            .locations
            .extend(locations.into_iter().flatten().filter(|it| !it.is_empty()).map(str::to_owned));
        listed.locations.dedup();
        listed.locations.extend(self.parameter(LOCATION_TEMPLATE).and_then(projected_location));
        listed.is_partitioned = self.fields.items(PARTITION_KEYS).is_some_and(|keys| !keys.is_empty());
        Err(listed)
    }
}

fn text<'a>(parameters: &'a Parameters, key: &str) -> Option<&'a str> {
    str::from_utf8(parameters.get(key.as_bytes())?).ok().filter(|text| !text.is_empty())
}

impl Client {
    /// A database's name for the calls that have no field for the catalog.
    pub(super) fn qualified(&self, database: &str) -> String {
        self.settings.catalog.as_ref().map_or(database.to_owned(), |catalog| format!("@{catalog}#{database}"))
    }

    /// A `GetTableRequest` or a `GetTablesRequest`. Hive 4 has dropped the calls that take none.
    fn request(&self, database: &str, tables: Value) -> Struct {
        let capabilities = Struct::of(Value::list([INSERT_ONLY_TABLES]));
        let request = Struct::of(database).with(2, tables).with(3, capabilities);
        Struct::of(self.settings.catalog.iter().fold(request, |request, name| request.with(4, name.as_str())))
    }

    fn no_result(&self) -> PortError {
        http::unexpected(&self.settings.name, "no result")
    }

    pub(super) async fn table(&self, (database, name): (&str, &str)) -> Result<Table, PortError> {
        let subject = TableName::new(Namespace::new([database]), name).to_string();
        let result =
            self.read("get_table_req", self.request(database, name.into()), &subject, Some(2)).await?;
        let result = result.ok_or_else(|| no_such_table(subject, &self.settings.name))?;
        result.child(0).and_then(|it| it.child(1)).map(Table::new).ok_or_else(|| self.no_result())
    }

    async fn names(&self, method: &str, arguments: Struct, subject: &str) -> Result<Vec<String>, PortError> {
        let result = self.read(method, arguments, subject, None).await?.unwrap_or_default();
        let names = result.items(0).ok_or_else(|| self.no_result())?.iter();
        Ok(names.filter_map(Value::text).map(str::to_owned).collect())
    }

    pub(super) async fn databases(&self) -> Result<Vec<String>, PortError> {
        match self.settings.catalog {
            Some(_) => {
                self.names("get_databases", Struct::of(&*self.qualified("")), &self.settings.name).await
            }
            None => self.names("get_all_databases", Struct::default(), &self.settings.name).await,
        }
    }

    /// The [listed](Table::listed) tables of a database, or `None` if there is no such database.
    ///
    /// This reads every table, since the server's filter on `table_type` misses other forms of that value.
    pub(super) async fn tables(
        &self,
        database: &str,
    ) -> Result<Option<Vec<Result<ListedTable, ListedTable>>>, PortError> {
        let argument = Struct::of(&*self.qualified(database));
        let names = self.names("get_all_tables", argument.clone(), database).await;
        // Versions differ in what they say of a database that is not there.
        if names.as_ref().map_or_else(|error| !error.is_retryable(), Vec::is_empty)
            && self.read("get_database", argument, database, Some(1)).await?.is_none()
        {
            return Ok(None);
        }
        let mut tables = Vec::new();
        for names in names?.chunks(TABLES_PER_CALL) {
            let request = self.request(database, Value::list(names.iter().map(String::as_str)));
            let Some(result) = self.read("get_table_objects_by_name_req", request, database, Some(3)).await?
            else {
                return Ok(None);
            };
            let found = result.child(0).and_then(|it| it.items(1)).ok_or_else(|| self.no_result())?;
            tables.extend(found.iter().filter_map(Value::fields).map(|it| Table::new(it).listed()));
        }
        Ok(Some(tables))
    }

    /// The locations of all partitions of a table.
    pub(super) async fn partition_locations(&self, table: (&str, &str)) -> Result<Vec<String>, PortError> {
        let answer = self.read_partitions(table).await;
        if answer.as_ref().is_err_and(PortError::is_retryable) {
            return answer;
        }
        // For a table that has been renamed, some versions give no partitions and others an error.
        self.table(table).await.err().filter(PortError::is_not_found).map_or(answer, Err)
    }

    async fn read_partitions(&self, (database, name): (&str, &str)) -> Result<Vec<String>, PortError> {
        let subject = TableName::new(Namespace::new([database]), name).to_string();
        let (table, mut locations) = (Struct::of(&*self.qualified(database)).with(2, name), Vec::new());
        let names =
            self.names("get_partition_names", table.clone().with(3, ALL_PARTITIONS), &subject).await?;
        let (mut rest, mut per_call) = (&names[..], PARTITIONS_PER_CALL);
        while !rest.is_empty() {
            let (names, later) = rest.split_at(per_call.min(rest.len()));
            let request = table.clone().with(3, Value::list(names.iter().map(String::as_str)));
            let result = match self.read("get_partitions_by_names", request, &subject, None).await {
                // The server's `metastore.limit.partition.request` is lower.
                Err(error) if names.len() > 1 && error.message().contains("exceeds limit") => {
                    per_call = names.len() / 2;
                    continue;
                }
                result => result?.unwrap_or_default(),
            };
            rest = later;
            let found = result.items(0).ok_or_else(|| self.no_result())?.iter().filter_map(Value::fields);
            let found = found.filter_map(|partition| partition.child(PARTITION_STORAGE)?.text(2));
            locations.extend(found.filter(|it| !it.is_empty()).map(str::to_owned));
        }
        Ok(locations)
    }
}
