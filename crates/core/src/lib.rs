//! The model, ports and I/O-free decisions of calve, the garbage collector for Apache Iceberg tables.
