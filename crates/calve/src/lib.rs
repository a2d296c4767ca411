//! The garbage collector for Apache Iceberg tables.

mod inventory;

pub use inventory::read_inventory;
