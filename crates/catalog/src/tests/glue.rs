use calve_core::ErrorKind;

use super::server::{HANG_UP, Server};
use super::*;

fn fault(status: u16, name: &str) -> (u16, Value) {
    (status, json!({"__type": format!("com.amazonaws.glue#{name}"), "Message": "no"}))
}

fn entry(file: &str) -> Value {
    json!({
        "Name": "t", "DatabaseName": "db", "VersionId": "41", "CreateTime": 1.5, "CatalogId": "007",
        "Owner": "ann", "LastAccessTime": 1_700_000_000.25, "AddedNextYear": {"a": [1]},
        "StorageDescriptor": {"Columns": [{"Name": "id", "Type": "int", "Comment": "key"}]},
        "Parameters": {"table_type": "ICEBERG", "metadata_location": file, "team": "sales"},
    })
}

/// Glue with one table. Each update gets the next answer, and takes effect if its flag is set.
async fn serve(disk: &Disk, updates: Vec<(bool, (u16, Value))>) -> (Server, OpenedTable) {
    let mut table = entry(&disk.write("t/metadata/00001-a.metadata.json", table_json(&disk.path("t"), 3)));
    let mut updates = updates.into_iter();
    let server = Server::start(move |seen| {
        if seen.header("x-amz-target") == "AWSGlue.GetTable" {
            return (200, json!({"Table": table}));
        }
        let (lands, answer) = updates.next().unwrap();
        if lands {
            table["Parameters"] = seen.json()["TableInput"]["Parameters"].clone();
        }
        answer
    })
    .await;
    let table = open("glue", &settings(&[("glue.endpoint", &server.uri), ("glue.id", "007")])).await.unwrap();
    (server, table)
}

#[tokio::test]
async fn an_update_holds_the_version_and_every_field_of_the_table() {
    let disk = Disk::new();
    let (server, table) =
        serve(&disk, vec![(false, fault(400, "ThrottlingException")), (true, (200, json!({})))]).await;
    let after = expire(&table, 1).await;

    let mut input = entry(after.file());
    input["Parameters"]["previous_metadata_location"] = table.metadata.file().into();
    for read_only in ["DatabaseName", "VersionId", "CreateTime", "CatalogId"] {
        input.as_object_mut().unwrap().remove(read_only);
    }
    let update = server
        .seen("POST")
        .into_iter()
        .rfind(|seen| seen.header("x-amz-target").ends_with("UpdateTable"))
        .unwrap();
    let expected = json!({"CatalogId": "007", "DatabaseName": "db", "TableInput": input, "VersionId": "41", "SkipArchive": true});
    assert_eq!(update.json(), expected);
    assert!(update.header("authorization").contains("/us-east-1/glue/aws4_request"));
}

#[tokio::test]
async fn h20_the_new_file_is_removed_only_when_it_can_never_be_the_table() {
    let rival = || fault(400, "ConcurrentModificationException");
    for (lands, answer, expected, files) in [
        (false, rival(), "Ok(Conflict)", 1),
        (true, rival(), "Ok(Committed)", 2),
        (false, fault(400, "AccessDeniedException"), "Err(PortError { kind: Denied", 1),
        (false, fault(400, "OperationTimeoutException"), "Ok(Unknown", 2),
        (false, fault(500, "InternalServiceException"), "Ok(Unknown", 2),
        (true, fault(HANG_UP, ""), "Ok(Unknown", 2),
    ] {
        let disk = Disk::new();
        let (_server, table) = serve(&disk, vec![(lands, answer)]).await;
        let outcome = format!("{:?}", commit(&table, &expiry(1)).await);
        assert!(outcome.starts_with(expected), "{outcome}");
        assert_eq!(disk.names("t/metadata").len(), files, "{outcome}");
    }
}

#[tokio::test]
async fn lists_only_iceberg_tables_and_says_what_the_others_are() {
    let server = Server::start(|seen| {
        let (view, csv) = (json!({"Name": "v", "TableType": "VIRTUAL_VIEW"}), json!({"Name": "csv"}));
        let input = seen.json();
        let argument = input["NextToken"].as_str().or(input["Name"].as_str());
        let body = match (seen.header("x-amz-target").trim_start_matches("AWSGlue."), argument) {
            ("GetDatabases", None) => json!({"DatabaseList": [], "NextToken": "2"}),
            ("GetDatabases", _) => json!({"DatabaseList": [{"Name": "db"}]}),
            ("GetTables", None) => json!({"TableList": [view, csv], "NextToken": "2"}),
            ("GetTables", _) => json!({"TableList": [entry("f")]}),
            (_, Some("v")) => json!({"Table": view}),
            (_, Some("csv")) => json!({"Table": csv}),
            _ => return fault(400, "EntityNotFoundException"),
        };
        (200, body)
    })
    .await;
    let catalog = connect("glue", &settings(&[("glue.endpoint", &server.uri)])).await.unwrap();
    assert_eq!(texts(catalog.all_tables().await), ["db.t"]);
    let open = async |name| catalog.open(&TableName::parse(name).unwrap()).await.unwrap_err();
    assert!(open("db.v").await.message().contains("a view"));
    assert!(open("db.csv").await.message().contains("not an Iceberg table"));
    assert!(open("db.nope").await.is_not_found());
    assert_eq!(open("a.b.t").await.kind(), ErrorKind::Config);
}

#[tokio::test]
async fn the_listing_has_every_place_where_other_entries_keep_files() {
    let server = Server::start(|seen| {
        let storage =
            json!({"Location": "s3://b/place", "SerdeInfo": {"Parameters": {"path": "s3://b/delta"}}});
        let link = |name: &str, catalog: &str, region: Option<&str>| {
            let target = json!({"CatalogId": catalog, "Region": region, "Name": "t"});
            json!({"Name": name, "CatalogId": "007", "TargetTable": target, "StorageDescriptor": storage})
        };
        let tables = [
            json!({"Name": "delta", "StorageDescriptor": storage}),
            json!({"Name": "untyped", "Parameters": {"metadata_location": "s3://b/t/metadata/1.json"}}),
            json!({"Name": "spread", "StorageDescriptor": {"AdditionalLocations": ["s3://b/more"]}}),
            json!({"Name": "view", "TableType": "VIRTUAL_VIEW"}),
            json!({"Name": "projected", "Parameters": {"storage.location.template": "s3://b/${app}/day=${day}/"}}),
            link("alias", "007", None),
            link("near", "007", Some("us-east-1")),
            link("far", "007", Some("ap-south-1")),
            link("shared", "008", None),
        ];
        match seen.header("x-amz-target") {
            "AWSGlue.GetDatabases" => (200, json!({"DatabaseList": [{"Name": "db"}]})),
            _ => (200, json!({"TableList": tables})),
        }
    })
    .await;
    let catalog = connect("glue", &settings(&[("glue.endpoint", &server.uri)])).await.unwrap();
    let others = catalog.0.listing(&[]).await.unwrap().others;
    let places = others.iter().map(|it| (&*it.name, it.locations.join(" "), it.metadata_file.as_deref()));
    let both = "s3://b/place s3://b/delta".to_owned();
    assert_eq!(
        Vec::from_iter(places),
        [
            ("db.delta", both.clone(), None),
            ("db.untyped", String::new(), Some("s3://b/t/metadata/1.json")),
            ("db.spread", "s3://b/more".to_owned(), None),
            ("db.projected", "s3://b/*/day=*/".to_owned(), None),
            ("db.far", both.clone(), None),
            ("db.shared", both, None)
        ]
    );
}
