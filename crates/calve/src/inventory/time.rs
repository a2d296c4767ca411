//! Times as tools and spreadsheets write them. A misread time could make a recent file look old.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use regex_lite::Regex;

use super::{Problem, quoted};

/// The dates besides ISO 8601's. One that two of them read differently is ambiguous.
const DATES: [&str; 15] = [
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%Y %b %d",
    "%Y %B %d",
    "%Y-%m-%d",
];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
/// From 1989 to 2286. The same span in each finer unit has three more digits, so none overlap.
const EPOCH_SECONDS: std::ops::Range<i64> = 600_000_000..10_000_000_000;

const NOT_A_TIME: &str = "is not a time";
const DAY_COUNT: &str = "is ambiguous: it looks like a spreadsheet's count of days, from 1900 or 1904";
const DAY_OR_MONTH: &str = "is ambiguous: the day or the month may come first";
const SHORT_YEAR: &str = "is ambiguous: it has no four-digit year";

/// The time of day and its zone, which may stand before the year.
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) (?: (?: [t_] | \b ) (?<clock> \d\d?:\d\d (?: :\d\d (?:[.,]\d+)? )? (?: \s* [ap]\.?m\.? )? ) | \s utc | \s gmt )
          \s* (?: z | utc | gmt )? \s* (?: (?<sign>[+-]) (?<offset> \d\d:?\d\d | \d\d? (?::\d\d)? ) )? (?: [\s,] | $ )",
    )
});
/// What a date with a month's name says no more with. It is replaced by the group that matched, and a space.
static FILLER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|at|of|the)\b|(\d)(?:st|nd|rd|th)\b|(sep)t\b|[-/.,]")
});

#[allow(clippy::expect_used, reason = "the patterns are constants, which the tests use")]
pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Milliseconds since the epoch. `None` for the epoch itself, which is what tools write for "unknown".
pub(super) fn parse(text: &str) -> Result<Option<i64>, Problem> {
    let time = since_epoch(text).or_else(|| iso(text).map(Ok)).unwrap_or_else(|| spelled(text));
    let hint = "Write times like 2024-06-01T12:00:00Z, or as seconds or milliseconds since 1970.";
    let time = time.map_err(|flaw| Problem::new(format!("{} {flaw}", quoted(text)), hint))?;
    Ok((time > 0).then_some(time))
}

fn since_epoch(text: &str) -> Option<Result<i64, &'static str>> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let thousandths: i128 = format!("{whole}{fraction:0<3.3}").parse().ok()?;
    let mut units = (0..4).filter_map(|step| i64::try_from(thousandths / 1000_i128.pow(step)).ok());
    let time = units.find(|ms| thousandths == 0 || EPOCH_SECONDS.contains(&(ms / 1000)));
    time.map(Ok).or((whole.len() == 5).then_some(Err(DAY_COUNT)))
}

fn iso(text: &str) -> Option<i64> {
    let pieces = Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset();
    // A zone in brackets needs its offset; dropping it would shift the time silently.
    if offset.is_none() && pieces.time_zone_annotation().is_some() {
        return None;
    }
    instant(pieces.date(), pieces.time(), offset)
}

fn spelled(text: &str) -> Result<i64, &'static str> {
    let text = text.to_lowercase().replace(char::is_whitespace, " ");
    let found = CLOCK.captures(&text);
    let part = |name| Some(found.as_ref()?.name(name)?.as_str());
    let date = date(&CLOCK.replace(&text, " "))?;
    let time = part("clock").map(|clock| time_of_day(clock).ok_or(NOT_A_TIME)).transpose()?;
    let offset = part("sign").zip(part("offset")).map(|(sign, size)| offset(sign, size).ok_or(NOT_A_TIME));
    instant(date, time, offset.transpose()?).ok_or(NOT_A_TIME)
}

/// A date without a time means the end of that day, so that the file never looks older than it is.
fn instant(date: Date, time: Option<Time>, offset: Option<Offset>) -> Option<i64> {
    let instant = offset.unwrap_or(Offset::UTC).to_timestamp(date.to_datetime(time.unwrap_or(Time::MAX)));
    instant.ok().filter(|_| date.year() >= 1900).map(Timestamp::as_millisecond)
}

fn date(text: &str) -> Result<Date, &'static str> {
    let words = text.contains(|c: char| c.is_ascii_alphabetic()).then(|| FILLER.replace_all(text, "$1$2 "));
    let text = words.as_deref().unwrap_or(text).trim_matches([' ', ',']);
    // ISO 8601 pads its day, so `2024-06-2` has lost a digit.
    let formats = DATES.iter().filter(|format| **format != "%Y-%m-%d" || text.len() == 10);
    let readings = formats.filter_map(|format| Date::strptime(format, text).ok());
    let (dates, short): (Vec<_>, Vec<_>) = readings.partition(|date| date.year() >= 100);
    match dates[..] {
        [date, ..] if dates.iter().all(|other| *other == date) => Ok(date),
        [_, ..] => Err(DAY_OR_MONTH),
        [] if short.is_empty() => Err(NOT_A_TIME),
        [] => Err(SHORT_YEAR),
    }
}

fn time_of_day(text: &str) -> Option<Time> {
    let text = text.replace(',', ".").replace(".m", "m");
    CLOCKS.iter().find_map(|format| Time::strptime(format, text.trim_end_matches('.')).ok())
}

/// `size` is `2`, `02`, `0530`, `5:30` or `05:30`.
fn offset(sign: &str, size: &str) -> Option<Offset> {
    let minutes = if size.len() <= 2 { "00" } else { "" };
    let digits = size.replace(':', "") + minutes;
    strtime::parse("%z", format!("{sign}{digits:0>4}")).ok()?.offset()
}
