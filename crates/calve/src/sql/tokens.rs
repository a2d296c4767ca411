//! From text to words, strings and signs.

use std::fmt;
use std::iter::Peekable;
use std::str::Chars;

use calve_core::PortError;

use super::bad;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Token {
    /// A keyword, a name or a number.
    Word(String),
    /// Text within this quote. Double quotes hold a string in Spark, and a name in Dremio.
    Quoted(char, String),
    Arrow,
    Sign(char),
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => write!(f, "`{word}`"),
            Self::Quoted(quote, text) => write!(f, "{quote}{text}{quote}"),
            Self::Arrow => f.write_str("`=>`"),
            Self::Sign(sign) => write!(f, "`{sign}`"),
        }
    }
}

pub(super) fn split(text: &str) -> Result<Vec<Token>, PortError> {
    let is_word = |c: &char| c.is_alphanumeric() || *c == '_';
    let (mut chars, mut tokens) = (text.chars().peekable(), Vec::new());
    while let Some(first) = chars.next() {
        match first {
            '-' if chars.next_if_eq(&'-').is_some() => _ = chars.find(|c| *c == '\n'),
            '/' if chars.next_if_eq(&'*').is_some() => {
                let mut last = ' ';
                let end = chars.find(|&c| std::mem::replace(&mut last, c) == '*' && c == '/');
                end.ok_or_else(|| bad("the statement", "a comment is not closed"))?;
            }
            '=' if chars.next_if_eq(&'>').is_some() => tokens.push(Token::Arrow),
            '\'' | '"' | '`' => tokens.push(Token::Quoted(first, quoted(&mut chars, first)?)),
            _ if first.is_whitespace() || first == '\u{feff}' => {}
            _ if is_word(&first) => {
                let rest = std::iter::from_fn(|| chars.next_if(is_word));
                tokens.push(Token::Word([first].into_iter().chain(rest).collect()));
            }
            _ => tokens.push(Token::Sign(first)),
        }
    }
    Ok(tokens)
}

fn quoted(chars: &mut Peekable<Chars<'_>>, quote: char) -> Result<String, PortError> {
    let mut text = String::new();
    loop {
        match chars.next().ok_or_else(|| bad("the statement", format!("a {quote} quote is not closed")))? {
            c if c == quote && chars.next_if_eq(&quote).is_none() => return Ok(text),
            '\\' if quote != '`' => {
                text.push(chars.next_if(|c| matches!(c, '\\' | '\'' | '"')).ok_or_else(|| {
                    bad(
                        "the statement",
                        "in a string, a backslash may only stand before a quote or a backslash",
                    )
                })?)
            }
            c => text.push(c),
        }
    }
}
