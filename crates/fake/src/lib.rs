//! An in-memory Iceberg table with fault injection, and a conformance suite for calve's adapters.
