//! `.pyiceberg.yaml`, as a flat list of settings. Every value stays text, so `007` keeps its zeros.

use std::collections::{HashMap, HashSet};

use calve_core::PortError;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use crate::errors::config;

const MAX_DEPTH: usize = 16;
const MAX_SETTINGS: usize = 100_000;
const NO_BREAK_SPACE: char = '\u{a0}';
const HOW: &str = "Write `key: value`, indent with spaces, and quote odd values.";

/// A value, with the lower-cased keys that lead to it.
#[derive(Clone)]
pub(super) struct Setting {
    pub(super) keys: Vec<String>,
    pub(super) value: String,
    /// Where it was said: a file and a line, or a variable.
    pub(super) origin: String,
}

/// The settings in `text`. Where two have the same keys, the later one holds.
pub(super) fn parse(file: &str, text: &str) -> Result<Vec<Setting>, PortError> {
    let error_at = |at: usize, what: &str| config(format!("{file}:{}", at + 1), what, HOW);
    // YAML takes such a line for a key further up, and says nothing.
    let is_misplaced = |line: &str| indent(line).contains(NO_BREAK_SPACE) && !line.trim().is_empty();
    if let Some(at) = text.lines().position(is_misplaced) {
        return Err(error_at(at, "the line is indented with a no-break space"));
    }
    let slip = || text.lines().enumerate().find_map(|(at, line)| Some(error_at(at, slip_in(line)?)));
    read(file, text).map_err(|error| slip().unwrap_or(error))
}

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// What pasting or an editor has done to `line`. The parser would name only a later effect of it.
fn slip_in(line: &str) -> Option<&'static str> {
    match line.split_once(':') {
        _ if line.starts_with("```") => Some("this is a Markdown fence, and no part of the settings"),
        _ if line.trim_start().starts_with('#') => None,
        Some(_) if indent(line).contains('\t') => Some("the line is indented with a tab"),
        Some((_, value)) if value.starts_with(NO_BREAK_SPACE) => Some("a no-break space follows the colon"),
        _ => None,
    }
}

fn read(file: &str, text: &str) -> Result<Vec<Setting>, PortError> {
    let parser = Parser::new_from_str(text);
    let mut reader = Reader { file, parser, line: 1, anchors: HashMap::new(), count: 0 };
    let mut settings = Vec::new();
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(settings),
            Event::StreamStart | Event::DocumentStart | Event::DocumentEnd => {}
            event => settings.extend(reader.node(event, 0)?),
        }
    }
}

struct Reader<'a> {
    file: &'a str,
    parser: Parser<std::str::Chars<'a>>,
    line: usize,
    anchors: HashMap<usize, Vec<Setting>>,
    count: usize,
}

impl Reader<'_> {
    fn next(&mut self) -> Result<Event, PortError> {
        let token = self.parser.next_token();
        self.line = token.as_ref().map_or_else(|error| error.marker().line(), |(_, marker)| marker.line());
        token.map(|(event, _)| event).map_err(|error| self.error(format!("not valid YAML: {}", error.info())))
    }

    fn origin(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    fn error(&self, message: impl std::fmt::Display) -> PortError {
        config(self.origin(), message, HOW)
    }

    /// The settings in the node that starts with `event`, with keys from that node down.
    fn node(&mut self, event: Event, depth: usize) -> Result<Vec<Setting>, PortError> {
        let origin = self.origin();
        let (settings, anchor) = match event {
            _ if depth > MAX_DEPTH => return Err(self.error("the settings are nested too deeply")),
            Event::Scalar(text, TScalarStyle::Plain, anchor, _) if is_null(&text) => (Vec::new(), anchor),
            Event::Scalar(text, style, anchor, _) => {
                let is_quoted = matches!(style, TScalarStyle::SingleQuoted | TScalarStyle::DoubleQuoted);
                let value = if is_quoted { text } else { text.trim().to_owned() };
                (vec![Setting { keys: Vec::new(), value, origin }], anchor)
            }
            Event::Alias(anchor) => (self.anchors.get(&anchor).cloned().unwrap_or_default(), 0),
            Event::MappingStart(anchor, _) => (self.mapping(depth)?, anchor),
            Event::SequenceStart(anchor, _) => (self.sequence(depth)?, anchor),
            _ => return Err(self.error("not valid YAML")),
        };
        self.count += settings.len();
        if self.count > MAX_SETTINGS {
            return Err(self.error("there are too many settings"));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, settings.clone());
        }
        Ok(settings)
    }

    fn mapping(&mut self, depth: usize) -> Result<Vec<Setting>, PortError> {
        let (mut merged, mut own, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let key = match self.next()? {
                Event::MappingEnd => break,
                Event::Scalar(key, ..) => key.trim().to_lowercase(),
                _ => return Err(self.error("a key must be plain text")),
            };
            if !seen.insert(key.clone()) {
                return Err(config(self.origin(), format!("{key:?} is set twice"), "Remove one of the two."));
            }
            let event = self.next()?;
            let mut settings = self.node(event, depth + 1)?;
            if key == "<<" {
                merged = settings;
            } else {
                settings.iter_mut().for_each(|setting| setting.keys.insert(0, key.clone()));
                own.extend(settings);
            }
        }
        merged.extend(own);
        Ok(merged)
    }

    /// A list of values is one value with commas. A list of mappings is a merge, where the first one holds.
    fn sequence(&mut self, depth: usize) -> Result<Vec<Setting>, PortError> {
        let (origin, mut items) = (self.origin(), Vec::new());
        loop {
            match self.next()? {
                Event::SequenceEnd => break,
                event => items.push(self.node(event, depth + 1)?),
            }
        }
        if items.iter().flatten().any(|setting| !setting.keys.is_empty()) {
            return Ok(items.into_iter().rev().flatten().collect());
        }
        let values: Vec<_> = items.into_iter().flatten().map(|setting| setting.value).collect();
        if values.iter().map(String::len).sum::<usize>() > MAX_SETTINGS {
            return Err(self.error("the list is too long"));
        }
        Ok(vec![Setting { keys: Vec::new(), value: values.join(","), origin }])
    }
}

fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}
