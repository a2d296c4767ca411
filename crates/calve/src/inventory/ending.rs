//! A last row without a line break, which may be whole or may have been cut inside its last value.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::time::pattern;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Whole,
    Cut,
    /// Nothing tells, so the file must stay.
    Unsure,
}

/// A path never counts as whole, because an old file's path, once cut, may be the path of a recent file.
pub(super) fn of_path(path: &str, path_above: &str) -> Ending {
    let is_start = path.len() < path_above.len() && path_above.starts_with(path);
    if is_start && !path.ends_with('/') { Ending::Cut } else { Ending::Unsure }
}

/// A time still reads well without its offset, its `PM` or the last digit of its day, but as an earlier one.
pub(super) fn of_time(time: &str, time_above: &str) -> Ending {
    /// A count since 1970 that lost digits is either the same second or no time at all.
    static CLOSED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^\d{9}|(?:\dz|\]|:\d\d.*[+-]\d\d?:?\d\d)$"));
    static FRACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(:\d\d)[.,]\d+"));
    static PART: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d+|[A-Za-z]+"));
    let parts = |time| {
        let time = FRACTION.replace(time, "$1");
        Vec::from_iter(PART.find_iter(&time).map(|part| part.as_str().to_owned()))
    };
    let (own, above) = (parts(time), parts(time_above));
    let last_width = |parts: &[String]| parts.last().map_or(0, String::len);
    match own.len().cmp(&above.len()) {
        _ if CLOSED.is_match(time) => Ending::Whole,
        std::cmp::Ordering::Less => Ending::Cut,
        // `-08` may be the start of `-0830`, and a day of `2` the start of `21`.
        std::cmp::Ordering::Equal if last_width(&own) >= last_width(&above).max(2) => Ending::Whole,
        _ => Ending::Unsure,
    }
}
