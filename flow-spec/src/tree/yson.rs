//! YSON text. The `yson-rs` crate is not used because it misreads `\u` escapes and accepts malformed lists.
//!
//! A value with attributes becomes the map `{ $attributes, $value }`.

use std::collections::HashMap;

use super::{Content, Entry, Lines, Node, Scalar, check_depth};
use crate::error::{Checked, DocumentError, Place};

#[derive(Debug, thiserror::Error)]
#[error("not valid YSON: expected {wanted}")]
struct NotYson {
    wanted: &'static str,
}

struct Parser<'a> {
    rest: &'a [u8],
    lines: Lines<'a>,
}

pub(super) fn parse(text: &str) -> Checked<Node> {
    let mut parser = Parser { rest: text.as_bytes(), lines: Lines::new(text) };
    let root = parser.value(0)?;
    if parser.rest.trim_ascii().is_empty() { Ok(root) } else { Err(parser.refuse("the end of the text")) }
}

impl<'a> Parser<'a> {
    /// The place of the next token.
    fn place(&mut self) -> Place {
        self.rest = self.rest.trim_ascii_start();
        self.lines.place(self.lines.text.len() - self.rest.len())
    }

    fn refuse(&mut self, wanted: &'static str) -> DocumentError {
        self.place().fault(NotYson { wanted })
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.trim_ascii_start().strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, at_most: usize, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let len = self.rest.iter().take(at_most).take_while(|byte| wanted(byte)).count();
        str::from_utf8(self.rest.split_off(..len).unwrap_or_default()).unwrap_or_default()
    }

    fn word(&mut self, marks: &[u8]) -> &'a str {
        self.take(usize::MAX, |byte| byte.is_ascii_alphanumeric() || marks.contains(byte))
    }

    fn value(&mut self, depth: usize) -> Checked<Node> {
        let place = self.place();
        check_depth(depth, place)?;
        let attributes = if self.eat(b'<') { self.entries(b'>', depth)? } else { Vec::new() };
        let (has_none, value) = (attributes.is_empty(), self.bare_value(depth)?);
        let parts = [("$attributes", Node::new(place, Content::Map(attributes))), ("$value", value.clone())];
        if has_none {
            Ok(value)
        } else {
            Node::map(place, parts.map(|(key, value)| Entry { key: key.to_owned(), place, value }).into())
        }
    }

    fn bare_value(&mut self, depth: usize) -> Checked<Node> {
        let place = self.place();
        let content = if self.eat(b'{') {
            Content::Map(self.entries(b'}', depth)?)
        } else if self.eat(b'[') {
            Content::List(self.items(b']', |parser| parser.value(depth + 1))?)
        } else if self.eat(b'#') {
            Content::Null
        } else if self.eat(b'%') {
            match self.word(b"+-") {
                word @ ("true" | "false") => Content::Scalar(Scalar::Boolean, word.to_owned()),
                word @ ("nan" | "inf" | "+inf" | "-inf") => Content::Scalar(Scalar::Number, word.to_owned()),
                _ => return Err(place.fault(NotYson { wanted: "%true, %false, %nan or %inf" })),
            }
        } else if let [b'0'..=b'9' | b'+' | b'-', ..] = self.rest {
            Content::Scalar(
                Scalar::Number,
                number(self.word(b"+-."))
                    .ok_or_else(|| place.fault(NotYson { wanted: "a number of 64 bits" }))?,
            )
        } else {
            String::from_utf8(self.string("a value")?).map_or_else(
                |not| Content::Bytes(not.into_bytes()),
                |text| Content::Scalar(Scalar::Text, text),
            )
        };
        Ok(Node::new(place, content))
    }

    fn items<T>(&mut self, end: u8, mut item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(b';') && self.rest.trim_ascii_start().first() != Some(&end) {
                return Err(self.refuse("`;` or a closing bracket"));
            }
        }
        Ok(items)
    }

    /// Of two with one key the last counts, as in YTsaurus.
    fn entries(&mut self, end: u8, depth: usize) -> Checked<Vec<Entry>> {
        let entries = self.items(end, |parser| {
            let place = parser.place();
            let key = String::from_utf8(parser.string("a key")?)
                .map_err(|_| place.fault(NotYson { wanted: "a key in UTF-8" }))?;
            if parser.eat(b'=') {
                Ok(Entry { key, place, value: parser.value(depth + 1)? })
            } else {
                Err(parser.refuse("`=`"))
            }
        })?;
        let last: HashMap<&str, usize> =
            entries.iter().enumerate().map(|(index, entry)| (entry.key.as_str(), index)).collect();
        Ok(entries
            .iter()
            .enumerate()
            .filter(|(index, entry)| last[entry.key.as_str()] == *index)
            .map(|(_, entry)| entry.clone())
            .collect())
    }

    fn string(&mut self, wanted: &'static str) -> Checked<Vec<u8>> {
        if let [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] = self.rest {
            return Ok(self.word(b"_.%-").into());
        }
        let (place, mut bytes) = (self.place(), Vec::new());
        if !self.eat(b'"') {
            return Err(self.refuse(wanted));
        }
        loop {
            match self.rest.split_off_first() {
                Some(b'"') => return Ok(bytes),
                Some(b'\\') => {
                    self.escape(&mut bytes).ok_or_else(|| self.refuse("a valid escape before this"))?
                }
                Some(&byte) => bytes.push(byte),
                None => return Err(place.fault(NotYson { wanted: "a quote that closes this string" })),
            }
        }
    }

    fn escape(&mut self, bytes: &mut Vec<u8>) -> Option<()> {
        if let [first @ b'0'..=b'7', ..] = self.rest {
            let digits = self.take(if *first < b'4' { 3 } else { 2 }, |byte| matches!(byte, b'0'..=b'7'));
            bytes.push(u8::from_str_radix(digits, 8).ok()?);
            return Some(());
        }
        match *self.rest.split_off_first()? {
            b'x' => bytes.push(u8::from_str_radix(self.take(2, u8::is_ascii_hexdigit), 16).ok()?),
            letter @ (b'u' | b'U') => {
                let len = if letter == b'u' { 4 } else { 8 };
                let digits =
                    Some(self.take(len, u8::is_ascii_hexdigit)).filter(|digits| digits.len() == len)?;
                bytes.extend(char::from_u32(u32::from_str_radix(digits, 16).ok()?)?.to_string().bytes());
            }
            other => bytes.push(
                b"abfnrtv"
                    .iter()
                    .position(|&letter| letter == other)
                    .map_or(other, |at| b"\x07\x08\x0c\n\r\t\x0b"[at]),
            ),
        }
        Some(())
    }
}

fn number(word: &str) -> Option<String> {
    match word.strip_suffix('u') {
        Some(digits) => digits.parse::<u64>().ok().map(|number| number.to_string()),
        None if word.contains(['.', 'e', 'E']) => {
            word.parse::<f64>().ok().map(|number| format!("{number:?}"))
        }
        None => word.parse::<i64>().ok().map(|number| number.to_string()),
    }
}
