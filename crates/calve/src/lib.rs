//! The garbage collector for Apache Iceberg tables.
