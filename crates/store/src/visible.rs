//! Names come from tables and buckets, and must not steer a terminal or reorder what a reviewer reads.

use std::borrow::Cow;

use crate::secrets::redact_paths;

/// Whether `c` is a control character, a mark or override of direction, or a separator of lines.
pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{061C}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Serialized JSON, fit to be shown: invisible characters are escaped, and a path's credentials masked.
pub fn json(json: &str) -> Cow<'_, str> {
    // The serializer has escaped those below the space, and the others can only stand inside a string.
    let needs_escape = |c: char| c > ' ' && is_invisible(c);
    let masked = redact_paths(json);
    if !masked.contains(needs_escape) {
        return masked;
    }
    let escape = |c: char| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    masked.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn json_shows_every_character_and_parses_back_exactly() {
        let all = String::from_iter(('\0'..='\u{2100}').chain(['🧊']));
        let value = json!({&all: [&all, "\\\u{202e}"]});
        let pretty = serde_json::to_string_pretty(&value).unwrap();
        let shown = super::json(&pretty);
        assert!(!shown.contains(|c| c != '\n' && is_invisible(c)));
        for kept in [r"\u007f", r"\u009b", r"\u061c", r"\u200f", r"\u2028", r"\u202e", r"\u2069", "é", "🧊"]
        {
            assert!(shown.contains(kept), "{kept}");
        }
        assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), value);
    }

    #[test]
    fn a_mask_stays_inside_its_string() {
        let value = json!(["s3://a:b", "c@d", "s3://k:hunter2@b/\"", "/f?sig=hunter2\"", "/f?sig=", "x"]);
        let masked = json!(["s3://a:b", "c@d", "s3://k:***@b/\"", "/f?sig=***\"", "/f?sig=", "x"]);
        assert_eq!(super::json(&value.to_string()), masked.to_string());
    }
}
