//! Reads and writes Iceberg manifests and manifest lists.
