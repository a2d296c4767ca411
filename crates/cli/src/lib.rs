//! The calve command.
