//! Copies of the fixtures in a SQLite catalog.

use std::process::Command;

use sqlx::Connection;

use crate::support::{Fixture, Run, calve};

pub(crate) struct Warehouse {
    /// `db.v1`, `db.sales` and `logs.v3`.
    pub(crate) tables: [Fixture; 3],
}

impl Warehouse {
    pub(crate) fn new() -> Self {
        let warehouse = Self { tables: ["v1", "v2", "v3"].map(Fixture::new) };
        warehouse.execute(
            "CREATE TABLE iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, \
             previous_metadata_location)",
            &[],
        );
        for (at, (namespace, name)) in [("db", "v1"), ("db", "sales"), ("logs", "v3")].into_iter().enumerate()
        {
            warehouse.register(namespace, name, &warehouse.metadata_location(at));
        }
        warehouse
    }

    pub(crate) fn home(&self) -> &std::path::Path {
        self.tables[0].scratch.path()
    }

    pub(crate) fn metadata_location(&self, table: usize) -> String {
        format!("{}/{}", self.tables[table].location(), self.tables[table].metadata_file())
    }

    pub(crate) fn register(&self, namespace: &str, name: &str, file: &str) {
        self.execute(
            "INSERT INTO iceberg_tables VALUES ('lake', $1, $2, $3, NULL)",
            &[namespace, name, file],
        );
    }

    pub(crate) fn execute(&self, sql: &'static str, values: &[&str]) {
        let uri = format!("sqlite://{}/catalog.db?mode=rwc", self.home().display());
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut connection = sqlx::SqliteConnection::connect(&uri).await.unwrap();
            let query = values.iter().fold(sqlx::query(sql), |query, value| query.bind(*value));
            query.execute(&mut connection).await.unwrap();
            connection.close().await.unwrap();
        });
    }

    /// With the path maps that the copies need, but without `--catalog`.
    pub(crate) fn command(&self, words: &[&str]) -> Command {
        let mut command = calve(self.home());
        let map = |table: &Fixture| format!("--map-path={}={}", table.location(), table.root.display());
        command.args(words).args(self.tables.iter().map(map));
        command
    }

    pub(crate) fn run(&self, words: &[&str]) -> Run {
        Run::of(self.command(words).arg("--catalog=sqlite:///catalog.db"))
    }
}
