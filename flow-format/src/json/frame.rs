//! Finds the objects in a JSON file: one a line, spread over lines, or in one array. The first decides.

use flow_core::{Fallible, Fetch};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::respell::outside_strings;
use crate::error::FormatError;
use crate::text::{Text, TextReader};
use crate::{Decoder, Limits};

/// These names are stored in positions.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Layout {
    Unknown,
    Lines,
    RestOfLargeLine,
    Spread,
    ArrayBeforeItem,
    ArrayAfterItem,
    AfterArray,
}

struct Reader<D> {
    decoder: D,
    limits: Limits,
    layout: Layout,
}

pub(super) fn reader<D: Decoder>(
    decoder: D,
    limits: Limits,
    memory: Option<&str>,
) -> Fallible<Box<dyn TextReader<D::Record>>> {
    let layout =
        memory.map_or(Ok(Layout::Unknown), serde_json::from_str).or(Err(FormatError::OtherFormat))?;
    Ok(Box::new(Reader { decoder, limits, layout }))
}

impl<D: Decoder> TextReader<D::Record> for Reader<D> {
    fn read(&mut self, text: &mut Text<'_>, fetch: &mut Fetch<'_, D::Record>) -> Fallible {
        while !fetch.is_full() {
            if self.layout == Layout::Lines
                && let Some((record, len)) = self.decoder.decode_start(text.rest)
                && let [b'\n', after @ ..] | [b'\r', b'\n', after @ ..] = &text.rest[len..]
            {
                text.hand_over(len, Ok(record), fetch)?;
                (text.rest, text.line) = (after, text.line + 1);
            } else if !self.step(text, fetch)? {
                break;
            }
        }
        Ok(())
    }

    fn memory(&self) -> String {
        serde_json::to_string(&self.layout).unwrap_or_default()
    }
}

impl<D: Decoder> Reader<D> {
    /// Takes one record or one piece of punctuation, and says whether there was enough text for that.
    fn step(&mut self, text: &mut Text<'_>, fetch: &mut Fetch<'_, D::Record>) -> Fallible<bool> {
        use Layout::*;
        if self.layout == RestOfLargeLine {
            let found = text.skip_while(|byte| !matches!(byte, b'\n' | b'\r'));
            self.layout = if found { Lines } else { RestOfLargeLine };
            return Ok(found);
        }
        let broken = |text: &Text<'_>, what| Err(text.broken(FormatError::Structure { what }));
        let before = text.rest.len();
        if !text.skip_while(u8::is_ascii_whitespace) {
            let cut_short = text.ended && matches!(self.layout, ArrayBeforeItem | ArrayAfterItem);
            return if cut_short { broken(text, "the array has no closing `]`") } else { Ok(false) };
        }
        let (layout, len) = match (self.layout, text.rest[0]) {
            _ if text.rest.len() < before => (self.layout, 0),
            // A line such as `[INFO] started` is a bad row, not the start of an array.
            (Unknown, b'[')
                if let Some(next) = text.rest[1..].trim_ascii_start().first()
                    && !b"{]".contains(next) =>
            {
                (Lines, 0)
            }
            (Unknown, b'[')
                if text.rest[1..].trim_ascii().is_empty()
                    && !text.ended
                    && text.rest.len() <= self.limits.row_size =>
            {
                return Ok(false);
            }
            (Unknown | AfterArray, b'[') | (ArrayAfterItem, b',') => (ArrayBeforeItem, 1),
            (ArrayBeforeItem | ArrayAfterItem, b']') => (AfterArray, 1),
            (ArrayAfterItem, _) => return broken(text, "a `,` or a `]` is missing"),
            (AfterArray, _) => return broken(text, "there is text after the array"),
            (Unknown, _) => match self.layout_of(text) {
                Some(layout) => (layout, 0),
                None => return Ok(false),
            },
            (Lines | RestOfLargeLine, _) => return self.line(text, fetch),
            (Spread | ArrayBeforeItem, _) => return self.item(text, fetch),
        };
        self.layout = layout;
        text.skip(len);
        Ok(true)
    }

    /// Only a valid object over several lines makes a file spread: a broken first line is just a bad row.
    fn layout_of(&self, text: &Text<'_>) -> Option<Layout> {
        let mut values = serde_json::Deserializer::from_slice(text.rest).into_iter::<IgnoredAny>();
        match values.next()? {
            Ok(_) if text.line_len().is_some_and(|len| len < values.byte_offset()) => Some(Layout::Spread),
            Err(error) if error.is_eof() && !text.ended && text.rest.len() <= self.limits.row_size => None,
            // No bad row of a file of lines is a lone brace, and its other lines are not rows.
            Err(_) if text.line_len().is_some_and(|len| text.rest[..len].trim_ascii() == b"{") => {
                Some(Layout::Spread)
            }
            _ => Some(Layout::Lines),
        }
    }

    fn line(&mut self, text: &mut Text<'_>, fetch: &mut Fetch<'_, D::Record>) -> Fallible<bool> {
        if let Some(len) = glued_len(text.rest).filter(|len| *len <= self.limits.row_size) {
            text.hand_over(len, self.decoder.decode(&text.rest[..len]), fetch)?;
            text.skip(len);
            return Ok(true);
        }
        match text.line_len() {
            Some(len) if len <= self.limits.row_size => {
                text.hand_over(len, self.decoder.decode(&text.rest[..len]), fetch)?;
                let line_end = text.rest.get(len) == Some(&b'\n');
                (text.rest, text.line) =
                    (&text.rest[len + usize::from(line_end)..], text.line + u64::from(line_end));
            }
            None if text.rest.len() <= self.limits.row_size => return Ok(false),
            len => {
                text.reject_too_large(len.unwrap_or(text.rest.len()), self.limits.row_size, fetch)?;
                self.layout = Layout::RestOfLargeLine;
            }
        }
        Ok(true)
    }

    fn item(&mut self, text: &mut Text<'_>, fetch: &mut Fetch<'_, D::Record>) -> Fallible<bool> {
        let len = item_len(text.rest);
        let cut_at = (self.layout == Layout::Spread)
            .then(|| cut_short_at(&text.rest[..len.unwrap_or(text.rest.len())]));
        let Some(len) = cut_at.flatten().or(len) else {
            return match text.rest.len() > self.limits.row_size {
                true => Err(text.broken(FormatError::TooLarge { limit: self.limits.row_size })),
                false if text.ended => {
                    Err(text.broken(FormatError::Structure { what: "a bracket or a quote is not closed" }))
                }
                false => Ok(false),
            };
        };
        text.hand_over(len, self.decoder.decode(&text.rest[..len]), fetch)?;
        text.skip(len);
        if self.layout == Layout::ArrayBeforeItem {
            self.layout = Layout::ArrayAfterItem;
        }
        Ok(true)
    }
}

/// The length of an object that another follows on the same line, as in the files of Amazon Data Firehose.
fn glued_len(text: &[u8]) -> Option<usize> {
    let mut depth = 0_usize;
    let mut marks = outside_strings(text).take_while(|(_, byte)| !matches!(byte, b'\n' | b'\r'));
    let (end, _) = marks.find(|&(_, byte)| {
        depth = (depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        depth == 0
    })?;
    let is_on_one_line = || memchr::memchr2(b'\n', b'\r', &text[..end]).is_none();
    let next = marks.find(|(_, byte)| !matches!(byte, b' ' | b'\t'))?;
    (text[0] == b'{' && next.1 == b'{' && is_on_one_line()).then_some(end + 1)
}

/// The objects of a message that is an array of them, or has several in a row.
pub(super) fn objects_in(message: &[u8]) -> Option<Vec<&[u8]>> {
    let whole = message.trim_ascii();
    let inside = whole.strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]"));
    let mut rest = inside.unwrap_or(whole).trim_ascii_start();
    let mut objects = Vec::new();
    while rest.first() == Some(&b'{') {
        let (object, after) = rest.split_at(item_len(rest)?);
        objects.push(object);
        rest = after.trim_ascii_start();
        if inside.is_some() && !rest.is_empty() {
            rest = rest.strip_prefix(b",")?.trim_ascii_start();
        }
    }
    (rest.is_empty() && (inside.is_some() || objects.len() > 1)).then_some(objects)
}

/// Where an object that was never closed is followed by the next: at a line that starts with `{` where no value may stand.
/// Without this, it would take in all that a followed file gets from then on.
fn cut_short_at(text: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(text, b"\n{")
        .find(|&at| text[..at].trim_ascii_end().last().is_some_and(|last| !b":,[".contains(last)))
}

/// Goes by brackets alone, so that a row with a fault inside is still one bad row.
fn item_len(text: &[u8]) -> Option<usize> {
    let mut depth = 0_usize;
    outside_strings(text).find_map(|(at, byte)| match (byte, depth) {
        (b']' | b'}', 1) => Some(at + 1),
        (b']' | b'}' | b',' | b'\n', 0) => Some(at.max(1)),
        _ => {
            depth =
                depth + usize::from(matches!(byte, b'[' | b'{')) - usize::from(matches!(byte, b']' | b'}'));
            None
        }
    })
}
