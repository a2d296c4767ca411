//! The contract of the ports, on each kind of table.

use calve_fake::conformance::{catalog, sample_metadata};

use super::*;

async fn check(table: &OpenedTable) {
    catalog(&*table.source, table.committer.as_deref().unwrap()).await;
}

fn write_sample(disk: &Disk, name: &str) -> String {
    disk.write(&format!("t/metadata/{name}"), String::from_utf8(sample_metadata(&disk.path("t"))).unwrap())
}

#[tokio::test]
async fn a_file_system_table_conforms() {
    let disk = Disk::new();
    write_sample(&disk, "v1.metadata.json");
    check(&crate::open_path(&disk.path("t"), &settings(&[])).await.unwrap()).await;
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn both_sqlite_layouts_conform() {
    for has_types in [false, true] {
        let disk = Disk::new();
        let mut db = super::sql::Db::new(&disk, has_types).await;
        db.register(["lake", "db", "t", &write_sample(&disk, "00000-a.metadata.json")]).await;
        check(&open(&db.uri, &settings(&[])).await.unwrap()).await;
    }
}

/// Lists and changes a scratch v1 or v2 table with at least two snapshots that no ref points at.
///
/// | Variable | Value |
/// |---|---|
/// | `CALVE_TEST_CATALOG` | What `--catalog` would be: a URI, or `glue` |
/// | `CALVE_TEST_TABLE` | `namespace.table` |
/// | `CALVE_TEST_PROPERTIES` | Catalog and storage properties, as a JSON object of strings |
#[tokio::test]
#[ignore = "needs a server, which the interop suite starts"]
async fn conformance_on_a_real_server() {
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
    let properties = serde_json::from_str(&variable("CALVE_TEST_PROPERTIES")).unwrap();
    let settings = Settings { properties, ..Settings::default() };
    let catalog = connect(&variable("CALVE_TEST_CATALOG"), &settings).await.unwrap();
    let name = TableName::parse(&variable("CALVE_TEST_TABLE")).unwrap();

    assert!(catalog.namespaces().await.unwrap().contains(name.namespace()));
    assert!(catalog.tables(name.namespace()).await.unwrap().contains(&name));
    assert!(catalog.all_tables().await.unwrap().contains(&name));
    let absent = TableName::new(name.namespace().clone(), "no_such_table");
    assert_eq!(catalog.open(&absent).await.unwrap_err().kind(), calve_core::ErrorKind::NotFound);
    check(&catalog.open(&name).await.unwrap()).await;
}
