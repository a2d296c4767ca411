//! The read-only questions.

mod audit;
mod properties;
mod verify;
mod why;
