//! Times as tools and spreadsheets spell them. A misread one could make a young file look old.

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::Offset;

use super::{Problem, quoted};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// From 1989 to 2286. The same span in each finer unit has three more digits, so none overlap.
const EPOCH_SECONDS: std::ops::Range<i128> = 600_000_000..10_000_000_000;

enum Flaw {
    Unreadable,
    DayOrMonth,
    ShortYear,
    DayCount,
}

/// Milliseconds since the epoch. `None` for the epoch itself, which is what tools write for "unknown".
pub(super) fn parse(text: &str) -> Result<Option<i64>, Problem> {
    let exact = text.parse().ok().map(Timestamp::as_millisecond).or_else(|| since_epoch(text));
    let problem = |flaw| match flaw {
        Flaw::Unreadable => "is not a time",
        Flaw::DayCount => "is ambiguous: it looks like a spreadsheet's count of days, from 1900 or 1904",
        Flaw::DayOrMonth => "is ambiguous: the day or the month may come first",
        Flaw::ShortYear => "is ambiguous: it has no four-digit year",
    };
    let hint = "Write times like 2024-06-01T12:00:00Z, or as seconds or milliseconds since 1970.";
    let time = exact.map_or_else(|| spelled(text), Ok);
    let time = time.map_err(|flaw| Problem::new(format!("{} {}", quoted(text), problem(flaw)), hint))?;
    Ok((time > 0).then_some(time))
}

fn since_epoch(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let thousandths =
        number::<i128>(whole)?.checked_mul(1000)?.checked_add(milliseconds(fraction)?.into())?;
    let mut units = [1, 1000, 1_000_000, 1_000_000_000].into_iter().map(|unit| thousandths / unit);
    units.find(|ms| thousandths == 0 || EPOCH_SECONDS.contains(&(ms / 1000)))?.try_into().ok()
}

fn spelled(text: &str) -> Result<i64, Flaw> {
    let text = with_spaces(&text.to_ascii_lowercase());
    let (mut date, mut clock, mut afternoon, mut offset) = (Vec::new(), None, None, None);
    for word in text.split_whitespace().map(|word| word.trim_matches(',')) {
        match word {
            "am" | "a.m." | "pm" | "p.m." => afternoon = Some(word.starts_with('p')),
            "z" | "utc" | "gmt" | "at" | "of" => {}
            _ if position(&WEEKDAYS, word.trim_end_matches('.')).is_some() => {}
            _ if word.starts_with(['+', '-']) && offset.is_none() => {
                offset = Some(zone(word).ok_or(Flaw::Unreadable)?)
            }
            _ if word.contains(':') && clock.is_none() => clock = Some(word),
            _ => date
                .extend(word.split(['-', '/', '.', ',', '年', '月', '日']).filter(|part| !part.is_empty())),
        }
    }
    let date = calendar_date(&date, is_dotted(&text))?;
    // With no time of day, the file counts as the youngest that it may be.
    let time =
        clock.map_or(Some(Time::MAX), |clock| time_of_day(clock, afternoon)).ok_or(Flaw::Unreadable)?;
    let instant = offset.unwrap_or(Offset::UTC).to_timestamp(date.to_datetime(time));
    instant.map(Timestamp::as_millisecond).map_err(|_| Flaw::Unreadable)
}

/// Sets apart what is glued to the time of day: `01t12:00pm+02` becomes `01 12:00 pm +02`.
fn with_spaces(text: &str) -> String {
    let Some(colon) = text.find(':') else { return text.to_owned() };
    let (before, rest) = text.split_at(text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let (clock, after) =
        rest.split_at(rest.find(|c| !matches!(c, '0'..='9' | ':' | '.' | ',')).unwrap_or(rest.len()));
    let after = after.replace('+', " +").replace('-', " -");
    format!("{} {clock} {after}", before.trim_end_matches(['t', '_']))
}

/// No locale writes `01.02.2024` with the month first.
fn is_dotted(text: &str) -> bool {
    text.split_whitespace()
        .any(|word| word.matches('.').count() == 2 && word.starts_with(|c: char| c.is_ascii_digit()))
}

fn calendar_date(parts: &[&str], day_first: bool) -> Result<Date, Flaw> {
    let is_year = |part: &str| part.len() == 4 && number::<i16>(part).is_some();
    let month_name = |part| position(&MONTHS, part).map(|index| index as i8 + 1);
    let day = |part: &str| {
        number::<i8>(["st", "nd", "rd", "th"].iter().find_map(|end| part.strip_suffix(end)).unwrap_or(part))
    };
    let (year, month, day) = match *parts {
        [digits] if digits.len() == 8 && digits.is_ascii() => {
            (&digits[..4], number(&digits[4..6]), number(&digits[6..]))
        }
        [year, a, b] if is_year(year) => (year, month_name(a).or(number(a)), day(b)),
        [a, b, year] if is_year(year) => {
            match (month_name(a), month_name(b), number::<i8>(a), number::<i8>(b)) {
                (Some(month), ..) => (year, Some(month), day(b)),
                (_, Some(month), ..) => (year, Some(month), day(a)),
                (.., Some(a), Some(b)) if day_first || a > 12 || a == b => (year, Some(b), Some(a)),
                (.., Some(a), Some(b)) if b > 12 => (year, Some(a), Some(b)),
                (.., Some(_), Some(_)) => return Err(Flaw::DayOrMonth),
                _ => return Err(Flaw::Unreadable),
            }
        }
        [days] | [days, _] if days.len() == 5 && number::<i32>(days).is_some() => return Err(Flaw::DayCount),
        [_, _, year] if number::<i8>(year).is_some() => return Err(Flaw::ShortYear),
        _ => return Err(Flaw::Unreadable),
    };
    let date = || Date::new(number(year).filter(|year| *year >= 1900)?, month?, day?).ok();
    date().ok_or(Flaw::Unreadable)
}

fn time_of_day(clock: &str, afternoon: Option<bool>) -> Option<Time> {
    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
    let (hour, minute, second) = match clock.split(':').map(number).collect::<Option<Vec<i8>>>()?[..] {
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = match afternoon {
        Some(afternoon) => (1..=12).contains(&hour).then_some(hour % 12 + if afternoon { 12 } else { 0 })?,
        None => hour,
    };
    Time::new(hour, minute, second, milliseconds(fraction)? * 1_000_000).ok()
}

/// `+2`, `+02`, `+0530` or `-05:30`.
fn zone(word: &str) -> Option<Offset> {
    let digits = word[1..].replace(':', "");
    let value: i32 = number::<i16>(&digits)?.into();
    let minutes = if digits.len() <= 2 { value * 60 } else { value / 100 * 60 + value % 100 };
    Offset::from_seconds(if word.starts_with('-') { -60 } else { 60 } * minutes).ok()
}

fn milliseconds(fraction: &str) -> Option<i32> {
    fraction.bytes().all(|byte| byte.is_ascii_digit()).then(|| number(&format!("{fraction:0<3.3}")))?
}

/// Digits only.
fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Of the name that `word` spells or abbreviates.
fn position(names: &[&str], word: &str) -> Option<usize> {
    names.iter().position(|name| word.len() >= 3 && name.starts_with(word))
}
