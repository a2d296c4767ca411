//! Reads and writes Iceberg manifests and manifest lists for calve.
