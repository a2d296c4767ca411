//! A statement's result set, in Spark's columns.

use serde_json::{Map, Value, json};

use crate::output::Output;

/// One row, a column to a line, since Spark's names are too wide for a terminal.
pub(crate) fn record(output: &mut Output, columns: &[(&str, u64)]) {
    let row = Map::from_iter(columns.iter().map(|(name, value)| ((*name).to_owned(), json!(value))));
    output.field("columns", Value::from_iter(columns.iter().map(|(name, _)| *name)));
    output.field("rows", json!([row]));
    before_ending(output, columns.iter().map(|(name, value)| format!("{name:<37}{value:>12}")));
}

/// One column.
pub(crate) fn column(output: &mut Output, name: &str, values: Vec<String>) {
    output.field("columns", json!([name]));
    output.field("rows", Value::from_iter(values.iter().map(|value| json!({name: value}))));
    before_ending(output, [name.to_owned()].into_iter().chain(values));
}

/// The last paragraph says whether anything changed, and stays last.
fn before_ending(output: &mut Output, lines: impl Iterator<Item = String>) {
    let at = output.lines.iter().rposition(String::is_empty).unwrap_or(output.lines.len());
    output.lines.splice(at..at, [String::new()].into_iter().chain(lines));
}
