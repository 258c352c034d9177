//! JSON text to other JSON text.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// The bytes that are not inside a string, with their offsets. A string counts as its closing quote.
pub(super) fn outside_strings(json: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut inside = false;
    let mut escaped = false;
    json.iter().copied().enumerate().filter(move |&(_, byte)| {
        inside ^= byte == b'"' && !escaped;
        escaped = inside && byte == b'\\' && !escaped;
        !inside
    })
}

/// JSON on one line, with its numbers and strings as they were.
pub fn without_spaces(json: &str) -> String {
    let mut compact = String::with_capacity(json.len());
    let mut from = 0;
    for (at, _) in outside_strings(json.as_bytes()).filter(|(_, byte)| byte.is_ascii_whitespace()) {
        compact.push_str(&json[std::mem::replace(&mut from, at + 1)..at]);
    }
    compact + &json[from..]
}

/// Puts quotes around the bare `NaN`, `Infinity` and `-Infinity` that Python writes. None if there are none.
pub(super) fn with_quoted_non_numbers(json: &str) -> Option<String> {
    let mut quoted = String::new();
    let mut from = 0;
    for (at, _) in outside_strings(json.as_bytes()).filter(|(_, byte)| matches!(byte, b'N' | b'I' | b'-')) {
        if let Some(word) = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|word| at >= from && json[at..].starts_with(word))
        {
            quoted.extend([&json[from..at], "\"", word, "\""]);
            from = at + word.len();
        }
    }
    (from > 0).then(|| quoted + &json[from..])
}

/// The one text that equal JSON values have: fields sorted by name, and no escape that is not needed. Numbers stay as they
/// are written. Keys are stored in this form, so it must never change.
pub fn canonical_json(json: &str) -> String {
    let mut canonical = String::with_capacity(json.len());
    append_canonical(json.trim(), &mut canonical, 0);
    canonical
}

fn append_canonical(json: &str, out: &mut String, depth: usize) {
    // No row may nest this deep, but a text that is cast to JSON can.
    const DEEPEST: usize = 256;
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    match json.as_bytes().first().filter(|_| depth < DEEPEST) {
        Some(b'{') if let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) => {
            out.push('{');
            for (index, (name, value)) in fields.iter().enumerate() {
                out.extend([if index == 0 { "" } else { "," }, &quoted(name), ":"]);
                append_canonical(value.get(), out, depth + 1);
            }
            out.push('}');
        }
        Some(b'[') if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                append_canonical(item.get(), out, depth + 1);
            }
            out.push(']');
        }
        Some(b'"')
            if json.contains('\\')
                && let Ok(text) = serde_json::from_str::<String>(json) =>
        {
            out.push_str(&quoted(&text))
        }
        _ => out.push_str(json),
    }
}
