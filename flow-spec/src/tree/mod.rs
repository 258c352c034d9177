//! The tree that YAML, JSON and YSON all spell, with the place of each node.

mod cursor;
mod deserialize;
mod json;
mod yaml;
mod yson;

use std::collections::HashSet;
use std::sync::Arc;

pub(crate) use cursor::{Cursor, Variables};
pub(crate) use deserialize::Located;
pub(crate) use json::from_value;

use crate::error::{Checked, Fault, Place};

/// The most that `limits.nesting` can allow, so that parsers need no more stack than they have.
pub(crate) const MAX_NESTING: usize = 250;

/// Cheap to clone, so an alias costs nothing until the limits are known.
#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub(crate) place: Place,
    pub(crate) content: Arc<Content>,
    /// About how long its text would be with aliases expanded.
    pub(crate) size: usize,
    pub(crate) depth: usize,
}

#[derive(Debug)]
pub(crate) enum Content {
    Null,
    /// Kept as text, so that `007` can be a name as well as a number.
    Scalar(Scalar, String),
    Bytes(Vec<u8>),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scalar {
    Boolean,
    Number,
    Text,
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) place: Place,
    pub(crate) value: Node,
}

impl Node {
    pub(crate) fn parse(text: &str, syntax: Syntax) -> Checked<Self> {
        match syntax {
            Syntax::Yaml => yaml::parse(text),
            Syntax::Json => json::parse(text),
            Syntax::Yson => yson::parse(text),
        }
    }

    pub(crate) fn new(place: Place, content: Content) -> Self {
        let add = |(size, depth): (usize, usize), (key, node): (usize, &Self)| {
            (size.saturating_add(node.size).saturating_add(key), depth.max(node.depth + 1))
        };
        let (size, depth) = match &content {
            Content::Null => (1, 0),
            Content::Scalar(_, text) => (text.len() + 1, 0),
            Content::Bytes(bytes) => (bytes.len() + 1, 0),
            Content::List(items) => items.iter().map(|item| (0, item)).fold((1, 1), add),
            Content::Map(entries) => {
                entries.iter().map(|entry| (entry.key.len(), &entry.value)).fold((1, 1), add)
            }
        };
        Self { place, content: Arc::new(content), size, depth }
    }

    fn scalar(place: Place, kind: Scalar, text: impl Into<String>) -> Self {
        Self::new(place, Content::Scalar(kind, text.into()))
    }

    fn map(place: Place, entries: Vec<Entry>) -> Checked<Self> {
        let mut keys = HashSet::new();
        match entries.iter().find(|entry| !keys.insert(&entry.key)) {
            Some(twice) => Err(twice.place.fault(Fault::Twice { key: twice.key.clone() })),
            None => Ok(Self::new(place, Content::Map(entries))),
        }
    }
}

fn check_depth(depth: usize, place: Place) -> Checked<()> {
    #[derive(Debug, thiserror::Error)]
    #[error("the document is nested too deep; `limits.nesting` is 128 unless set, and {MAX_NESTING} at most")]
    struct FarTooDeep;
    if depth > MAX_NESTING { Err(place.fault(FarTooDeep)) } else { Ok(()) }
}

/// Turns offsets into places, going forward only.
struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    place: Place,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, place: Place { line: 1, column: 1 } }
    }

    fn place(&mut self, offset: usize) -> Place {
        for byte in self.text.get(self.offset..offset).unwrap_or_default() {
            match byte {
                b'\n' => self.place = Place { line: self.place.line + 1, column: 1 },
                0x80..0xc0 => {}
                _ => self.place.column += 1,
            }
        }
        self.offset = self.offset.max(offset);
        self.place
    }
}

/// How a document is spelled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Syntax {
    /// YAML 1.2.
    Yaml,
    /// JSON.
    Json,
    /// YSON text.
    Yson,
}
