//! Loads and commits Iceberg tables for calve: file system, SQL, REST and Glue.
