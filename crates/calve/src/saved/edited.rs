//! Turns a plan that a reviewer has edited back into JSON, and keeps every line where it is.

use std::io::{self, BufRead, BufReader, Cursor, Read};

/// The text without comments, Markdown fences, and the comma that is left when the last item of a list is struck
/// out. Outside of strings, a no-break space becomes a space.
pub(super) struct Edited<R> {
    source: BufReader<R>,
    ready: Cursor<Vec<u8>>,
    scan: Scan,
}

#[derive(Default)]
struct Scan {
    place: Place,
    /// Whether a comma waits to see if an item follows it.
    has_comma: bool,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Between,
    InString,
    AfterBackslash,
    InRemark,
    /// After the first byte of `//` or of a no-break space.
    After(u8),
}

impl<R: Read> Edited<R> {
    pub(super) fn new(source: R) -> Self {
        Self { source: BufReader::new(source), ready: Cursor::default(), scan: Scan::default() }
    }
}

impl<R: Read> Read for Edited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            let bytes = self.source.fill_buf()?;
            if bytes.is_empty() {
                break;
            }
            let (length, mut json) = (bytes.len(), Vec::with_capacity(bytes.len() + 2));
            bytes.iter().for_each(|byte| self.scan.take(*byte, &mut json));
            self.source.consume(length);
            self.ready = Cursor::new(json);
        }
        self.ready.read(buffer)
    }
}

impl Scan {
    fn take(&mut self, byte: u8, json: &mut Vec<u8>) {
        use Place::{After, AfterBackslash, Between, InRemark, InString};
        let (place, bytes): (_, &[u8]) = match (self.place, byte) {
            (InString, b'\\') => (AfterBackslash, &[byte]),
            (InString, b'"') | (InRemark, b'\n') => (Between, &[byte]),
            (InString | AfterBackslash, _) => (InString, &[byte]),
            (InRemark, _) | (After(b'/'), b'/') | (Between, b'#' | b'`') => (InRemark, &[]),
            (After(0xc2), 0xa0) => (Between, b" "),
            (After(first), _) => (Between, &[first, byte]),
            (Between, b'/' | 0xc2) => (After(byte), &[]),
            (Between, b' ' | b'\t' | b'\n') => (Between, &[byte]),
            (Between, _) => {
                if std::mem::replace(&mut self.has_comma, byte == b',') && !matches!(byte, b']' | b'}') {
                    json.push(b',');
                }
                (if byte == b'"' { InString } else { Between }, if byte == b',' { b" " } else { &[byte] })
            }
        };
        self.place = place;
        json.extend_from_slice(bytes);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(text: &str) -> serde_json::Result<Value> {
        serde_json::from_reader(Edited::new(text.as_bytes()))
    }

    #[test]
    fn edits_go_and_strings_stay() {
        let text = "```json\n{\"a\": [\n\u{a0}\"\\\",] // #\u{a0}\\\\\",\n// \"b\",\n# \"c\"\n],\n}\n```\n";
        assert_eq!(read(text).unwrap(), json!({"a": ["\",] // #\u{a0}\\"]}));
    }

    #[test]
    fn other_mistakes_stay_on_their_line() {
        for text in ["[1,\n,2]", "[1\n2]", "[1,\n/ 2]", "[1,\n2,"] {
            assert_eq!(read(text).unwrap_err().line(), 2, "{text}");
        }
    }
}
