//! A deleter for calve that records what it is asked to delete.
