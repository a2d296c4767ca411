use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Run, masked};
use crate::warehouse::Warehouse;

#[test]
fn sparks_and_dremios_statements_work_as_typed() {
    let warehouse = Warehouse::new();
    let spark = "CALL catalog_name.system.expire_snapshots(table =>'db.sales', \
                 older_than =>TIMESTAMP '2024-06-01 00:00:00.000', retain_last =>20);";
    let dremio =
        "VACUUM TABLE s3.sales EXPIRE SNAPSHOTS older_than '2024-06-01 00:00:00.000' retain_last 20;";
    for statement in [spark, dremio] {
        let result = warehouse.run(&["sql", statement, "--yes", "--json"]).exits(0).json();
        assert_eq!([&result["table"], &result["cutoff"]], ["db.sales", "2024-06-01T00:00:00Z"]);
    }
    let mut named = warehouse.command(&["sql", dremio, "--catalog-name=lake"]);
    Run::of(named.env("PYICEBERG_CATALOG__S3__URI", "sqlite:///catalog.db")).exits(0);
}

#[test]
fn an_expiry_needs_yes_and_reports_sparks_columns() {
    let _masked = masked();
    let warehouse = Warehouse::new();
    let (table, statement) = (&warehouse.tables[1], "CALL c.system.expire_snapshots('db.sales', now())");
    let before = table.files();
    assert_snapshot!(warehouse.run(&["sql", statement]).screen());
    assert_eq!(table.files(), before);

    let result = warehouse.run(&["sql", statement, "--yes", "--json"]).exits(0).json();
    let counted: u64 = result["rows"][0].as_object().unwrap().values().filter_map(|it| it.as_u64()).sum();
    assert_eq!(counted, table.expected("deleted_files").len() as u64);
    assert!(table.files().is_disjoint(&table.expected("deleted_files")));
}

#[test]
fn dry_run_beats_yes() {
    let warehouse = Warehouse::new();
    let table = &warehouse.tables[1];
    table.write("data/stray", "x");
    for dry_run in [true, false] {
        let statement = format!(
            "CALL c.system.remove_orphan_files('sales', dry_run => {dry_run}, prefix_listing_max_seed_depth => 1)"
        );
        let result = warehouse.run(&["sql", &statement, "--yes", "--json"]).exits(0).json();
        assert_eq!(result["rows"], json!([{"orphan_file_location": table.root.join("data/stray")}]));
        assert_eq!(table.files().contains("data/stray"), dry_run);
    }
}

#[test]
fn manifests_are_rewritten() {
    let _masked = masked();
    assert_snapshot!(
        Warehouse::new().run(&["sql", "CALL c.system.rewrite_manifests('db.sales')", "--yes"]).screen()
    );
}

#[test]
fn a_namespace_is_never_dropped_as_if_it_were_a_catalog() {
    let run = Warehouse::new().run(&["sql", "VACUUM TABLE logs.sales EXPIRE SNAPSHOTS", "--yes"]).exits(2);
    assert!(run.stderr.contains("also a namespace"), "{}", run.stderr);
}
