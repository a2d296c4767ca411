//! The small XML documents of the clouds.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

/// No reply nests half as deep, and dropping a deeper tree would take as much stack.
const MAX_DEPTH: usize = 16;

/// An element whose text is byte for byte what was sent. `quick-xml`'s serde layer would trim keys.
#[derive(Default)]
pub(super) struct Element {
    pub(super) name: String,
    pub(super) text: String,
    /// Azure percent-encodes a name that XML cannot carry, and flags it.
    pub(super) is_encoded: bool,
    children: Vec<Element>,
}

impl Element {
    /// `None` unless the document is well formed up to the end of its root.
    pub(super) fn parse(document: &[u8]) -> Option<Self> {
        let mut reader = Reader::from_reader(document);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<Self> = Vec::new();
        loop {
            match (reader.read_event().ok()?, open.last_mut()) {
                (Event::Start(tag), _) => {
                    let name = String::from_utf8_lossy(tag.local_name().as_ref()).into_owned();
                    let encoded = tag.try_get_attribute("Encoded").ok().flatten();
                    let is_encoded = encoded.is_some_and(|flag| *flag.value == *b"true");
                    open.push(Self { name, is_encoded, ..Self::default() });
                    if open.len() > MAX_DEPTH {
                        return None;
                    }
                }
                (Event::End(_), _) => {
                    let closed = open.pop()?;
                    let Some(parent) = open.last_mut() else { return Some(closed) };
                    parent.children.push(closed);
                }
                (Event::Text(text), Some(element)) => element.text += &String::from_utf8_lossy(&text),
                (Event::CData(text), Some(element)) => element.text += &String::from_utf8_lossy(&text),
                (Event::GeneralRef(name), Some(element)) => {
                    let reference = format!("&{};", String::from_utf8_lossy(&name));
                    element.text += &unescape(&reference).unwrap_or("\u{fffd}".into());
                }
                (Event::Eof, _) => return None,
                _ => {}
            }
        }
    }

    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub(super) fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name.eq_ignore_ascii_case(name))
    }

    /// `None` if the child is absent or empty.
    pub(super) fn text_of(&self, name: &str) -> Option<&str> {
        self.child(name).map(|child| child.text.as_str()).filter(|text| !text.is_empty())
    }
}
