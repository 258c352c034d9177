//! JSON. `serde_json` hands out each value's own text, and where that lies is its place.

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::{Content, Entry, Lines, Node, Scalar, check_depth};
use crate::error::{Checked, DocumentError, Place};

#[derive(Debug, thiserror::Error)]
#[error("not valid JSON: {reason}")]
struct NotJson {
    reason: String,
}

fn not_json(error: &serde_json::Error, place: Place) -> DocumentError {
    place.fault(NotJson { reason: flow_format::engine::reason_of(error) })
}

pub(super) fn parse(text: &str) -> Checked<Node> {
    let root = serde_json::from_str(text)
        .map_err(|error| not_json(&error, Place { line: error.line(), column: error.column().max(1) }))?;
    node(root, &mut Lines::new(text), 0)
}

fn place_of(raw: &RawValue, lines: &mut Lines<'_>) -> Place {
    lines.place(raw.get().as_ptr().addr() - lines.text.as_ptr().addr())
}

fn node(raw: &RawValue, lines: &mut Lines<'_>, depth: usize) -> Checked<Node> {
    let (place, text) = (place_of(raw, lines), raw.get());
    let refuse = |error| not_json(&error, place);
    check_depth(depth, place)?;
    Ok(match text.as_bytes().first() {
        Some(b'{') => {
            let pairs = serde_json::Deserializer::from_str(text).deserialize_map(Pairs).map_err(refuse)?;
            let entry = |(key, value): (&RawValue, _)| {
                let (place, key) = (place_of(key, lines), serde_json::from_str(key.get()).map_err(refuse)?);
                Ok(Entry { key, place, value: node(value, lines, depth + 1)? })
            };
            Node::map(place, pairs.into_iter().map(entry).collect::<Checked<_>>()?)?
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(refuse)?;
            Node::new(
                place,
                Content::List(
                    items.into_iter().map(|item| node(item, lines, depth + 1)).collect::<Checked<_>>()?,
                ),
            )
        }
        Some(b'"') => {
            Node::scalar(place, Scalar::Text, serde_json::from_str::<String>(text).map_err(refuse)?)
        }
        Some(b'n') => Node::new(place, Content::Null),
        Some(b't' | b'f') => Node::scalar(place, Scalar::Boolean, text),
        _ => Node::scalar(place, Scalar::Number, text),
    })
}

struct Pairs;

impl<'de> Visitor<'de> for Pairs {
    type Value = Vec<(&'de RawValue, &'de RawValue)>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

pub(crate) fn from_value(value: &Json) -> Node {
    let place = Place::default();
    let entry = |(key, value): (&String, _)| Entry { key: key.clone(), place, value: from_value(value) };
    match value {
        Json::Null => Node::new(place, Content::Null),
        Json::Bool(flag) => Node::scalar(place, Scalar::Boolean, flag.to_string()),
        Json::Number(number) => Node::scalar(place, Scalar::Number, number.to_string()),
        Json::String(text) => Node::scalar(place, Scalar::Text, text),
        Json::Array(items) => Node::new(place, Content::List(items.iter().map(from_value).collect())),
        Json::Object(fields) => Node::new(place, Content::Map(fields.iter().map(entry).collect())),
    }
}
