//! Local disk and object storage for calve.
