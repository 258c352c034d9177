//! Reads YAML, JSON and YSON, which all spell one tree.

mod json;
mod yaml;
mod yson;

pub(crate) use flow_options::engine::{Content, Cursor, Entry, Located, Node, Scalar, Variables};
pub(crate) use json::from_value;

use crate::error::{Checked, Place};

/// The most that `limits.nesting` can allow, so that parsers need no more stack than they have.
pub(crate) const MAX_NESTING: usize = 250;

pub(crate) fn parse(text: &str, syntax: Syntax) -> Checked<Node> {
    match syntax {
        Syntax::Yaml => yaml::parse(text),
        Syntax::Json => json::parse(text),
        Syntax::Yson => yson::parse(text),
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
