//! Stored values as JSON, for people.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Value as Json, json};

use serde::Deserialize;

use crate::encoding::codec::{self, CodecError};
use crate::encoding::shape::Shape;
use crate::{Date, DateTime, NanoTimestamp, Row, Span, Time, Timestamp, Value};

/// Any stored value: bytes in base64, and a map's keys as text.
pub fn to_json(bytes: &[u8]) -> Result<Json, CodecError> {
    codec::decode_with(bytes, Printer(&Shape::Any))
}

/// The same with times and rows written out where `shape` has them, and a map whose keys are neither text nor numbers
/// as a list of entries.
pub fn to_json_as(shape: &Shape, bytes: &[u8]) -> Result<Json, CodecError> {
    // A type with serde code of its own may store something other than its shape.
    codec::decode_with(bytes, Printer(shape)).or_else(|_| to_json(bytes))
}

#[derive(Clone, Copy)]
struct Printer<'a>(&'a Shape);

impl<'de> DeserializeSeed<'de> for Printer<'_> {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, stored: D) -> Result<Json, D::Error> {
        let printed = match self.0 {
            Shape::Plain(name) if name == "timestamp" => {
                serde_json::to_value(Timestamp::deserialize(stored)?)
            }
            Shape::Plain(name) if name == "span" => serde_json::to_value(Span::deserialize(stored)?),
            Shape::Plain(name) if name == "row" => Ok(Row::deserialize(stored)?.to_json()),
            Shape::Plain(name) if name == "date" => serde_json::to_value(Date::deserialize(stored)?),
            Shape::Plain(name) if name == "time" => serde_json::to_value(Time::deserialize(stored)?),
            Shape::Plain(name) if name == "datetime" => serde_json::to_value(DateTime::deserialize(stored)?),
            Shape::Plain(name) if name == "nano timestamp" => {
                serde_json::to_value(NanoTimestamp::deserialize(stored)?)
            }
            Shape::Plain(name) if name == "i128" => Ok(wide(i128::deserialize(stored)?)),
            Shape::Plain(name) if name == "u128" => Ok(wide(u128::deserialize(stored)?)),
            Shape::Optional(inner) => return stored.deserialize_option(Printer(inner)),
            _ => return stored.deserialize_any(self),
        };
        printed.map_err(D::Error::custom)
    }
}

fn wide(number: impl TryInto<i64> + ToString + Copy) -> Json {
    number.try_into().map_or_else(|_| number.to_string().into(), Json::from)
}

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {$(
        fn $visit<E: Error>(self, value: $kind) -> Result<Json, E> {
            serde_json::to_value(Value::from(value)).map_err(E::custom)
        }
    )*};
}

impl<'de> Visitor<'de> for Printer<'_> {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str, visit_bytes: &[u8]);

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_none<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, stored: D) -> Result<Json, D::Error> {
        self.deserialize(stored)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        let shape_at = |index| match self.0 {
            Shape::List(item) => item,
            Shape::Tuple(parts) => parts.get(index).unwrap_or(&Shape::Any),
            _ => &Shape::Any,
        };
        (0_usize..).map_while(|index| items.next_element_seed(Printer(shape_at(index))).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let (mut entries, key_shape) =
            (Vec::new(), if let Shape::Map(pair) = self.0 { &pair[0] } else { &Shape::Any });
        while let Some(key) = map.next_key_seed(Printer(key_shape))? {
            let shape = match self.0 {
                Shape::Map(pair) => Some(&pair[1]),
                Shape::Struct(fields) => {
                    fields.iter().find(|(name, _)| key == **name).map(|(_, shape)| shape)
                }
                _ => None,
            };
            entries.push((key, map.next_value_seed(Printer(shape.unwrap_or(&Shape::Any)))?));
        }
        let as_text = |key: Json| key.as_str().map_or_else(|| key.to_string(), str::to_owned);
        Ok(match key_shape {
            Shape::Any | Shape::Plain(_) => {
                entries.into_iter().map(|(key, value)| (as_text(key), value)).collect()
            }
            _ => entries.into_iter().map(|(key, value)| json!({ "key": key, "value": value })).collect(),
        })
    }
}
