//! Numbers, times and foreign text, for people.

use std::borrow::Cow;

use calve::Tally;
use calve::internal::secrets::redact_paths;
use calve::internal::visible::is_invisible;
use indicatif::{BinaryBytes, HumanCount};

/// `1 file`, or `1,200 files`.
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

pub(crate) fn bytes(bytes: u64) -> String {
    BinaryBytes(bytes).to_string()
}

/// `3 files (1.50 KiB)`.
pub(crate) fn files(tally: Tally) -> String {
    format!("{} ({})", count(tally.count, "file"), bytes(tally.bytes))
}

/// In UTC, and in a form that `--older-than` takes.
pub(crate) fn time(time_ms: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(time_ms);
    time.map_or_else(|_| format!("{time_ms} ms after 1970"), |time| time.strftime("%F %T UTC").to_string())
}

/// Names come from tables, and must neither steer the terminal nor show a path's credentials.
pub fn printable(text: &str) -> Cow<'_, str> {
    let text = redact_paths(text);
    if !text.contains(is_invisible) {
        return text;
    }
    text.chars()
        .map(|c| if is_invisible(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A word that a shell takes as it is.
pub(crate) fn shell_word(word: &str) -> Cow<'_, str> {
    // shlex would also quote the `=` and the `,` of an ordinary setting.
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "/:=._-@%+,".contains(c)) {
        return word.into();
    }
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or(word.into())
}

pub(crate) fn unmatched_checkpoint_key(key: &str) -> String {
    format!(
        "no snapshot has the checkpoint key {key:?} in its summary, so the key keeps nothing; check its spelling"
    )
}
