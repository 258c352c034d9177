//! Any JSON value to a column's value, through `serde_json`.

use std::borrow::Cow;

use flow_core::{Type, Value};
use serde_json::value::RawValue;

use crate::Limits;
use crate::cell::{Advice, scalar};
use crate::error::FormatError;

/// Converts the text of one valid JSON value.
pub(crate) fn convert(json: &str, kind: &Type, time_format: Option<&str>) -> Result<Value, Advice> {
    match (json.as_bytes().first(), kind) {
        (Some(b'n'), _) => Ok(Value::Null),
        (_, Type::Json) => Ok(Value::Json(without_spaces(json).into())),
        (Some(b'['), Type::List(item)) => {
            let items: Vec<&RawValue> = serde_json::from_str(json).or(Err(""))?;
            items.iter().map(|raw| convert(raw.get(), item, None)).collect::<Result<_, _>>().map(Value::List)
        }
        (Some(b'[' | b'{'), _) => Err("; to keep a whole object or array, make the column json"),
        (Some(b'"'), _) => scalar(&unquote(json)?, kind, time_format),
        _ => scalar(json, kind, time_format),
    }
}

fn unquote(json: &str) -> Result<Cow<'_, str>, Advice> {
    if json.contains('\\') {
        serde_json::from_str(json).map(Cow::Owned).or(Err(", in which half of a \\u pair is missing"))
    } else {
        Ok(Cow::Borrowed(&json[1..json.len() - 1]))
    }
}

/// The bytes that are not inside a string, with their offsets. A string counts as its closing quote.
pub(super) fn outside_strings(json: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let (mut inside, mut escaped) = (false, false);
    json.iter().copied().enumerate().filter(move |&(_, byte)| {
        inside ^= byte == b'"' && !escaped;
        escaped = inside && byte == b'\\' && !escaped;
        !inside
    })
}

/// JSON on one line, with its numbers and strings as they were.
pub fn without_spaces(json: &str) -> String {
    let (mut compact, mut from) = (String::with_capacity(json.len()), 0);
    for (at, _) in outside_strings(json.as_bytes()).filter(|(_, byte)| byte.is_ascii_whitespace()) {
        compact.push_str(&json[std::mem::replace(&mut from, at + 1)..at]);
    }
    compact + &json[from..]
}

pub(super) fn is_deeper_than(json: &[u8], limit: usize) -> bool {
    let mut depth = 0_usize;
    json.len() > limit
        && memchr::memchr2_iter(b'[', b'{', json).nth(limit).is_some()
        && outside_strings(json).any(|(_, byte)| {
            depth += usize::from(matches!(byte, b'[' | b'{'));
            depth = depth.saturating_sub(matches!(byte, b']' | b'}').into());
            depth > limit
        })
}

/// The message as text, if it is within the limits.
#[inline]
pub(super) fn checked_text(message: &[u8], limits: Limits) -> Result<&str, FormatError> {
    if message.len() > limits.row_size {
        return Err(FormatError::TooLarge { limit: limits.row_size });
    }
    if is_deeper_than(message, limits.nesting) {
        return Err(FormatError::TooDeep { limit: limits.nesting });
    }
    // Files that were joined end to end have a byte-order mark in the middle.
    str::from_utf8(message).map(|text| text.trim_start_matches('\u{feff}')).or(Err(FormatError::NotUtf8))
}
