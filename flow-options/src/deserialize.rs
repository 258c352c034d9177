//! Reads a tree with serde, giving each error the place of the node that it is about.

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use crate::cursor::Cursor;
use crate::error::{Checked, Place, PlacedError};
use crate::node::{Content, Entry, Node, Scalar};

/// Text and its place, for what is checked after it has been read.
#[derive(Debug, Clone)]
pub struct Located {
    pub place: Place,
    pub text: String,
    /// The same with no variable expanded, for messages.
    pub written: String,
}

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct LocatedText(usize, usize, String, String);
        let LocatedText(line, column, text, written) = LocatedText::deserialize(deserializer)?;
        Ok(Self { place: Place { line, column }, text, written })
    }
}

/// Text is read as what is wanted, since a variable is always text, and YSON may spell `%true` as `true`.
macro_rules! parsed {
    ($($method:ident: $visit:ident, $kind:ty, $wanted:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
            let text = if matches!(*self.node.content, Content::Scalar(..)) { self.text()? } else { "".into() };
            visitor.$visit(text.trim().to_lowercase().parse::<$kind>().map_err(|_| self.expected($wanted))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Cursor<'_> {
    type Error = PlacedError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        match &*self.node.content {
            Content::Null => visitor.visit_unit(),
            Content::Scalar(Scalar::Boolean, _) => self.deserialize_bool(visitor),
            Content::Scalar(Scalar::Number, text) => match (text.parse(), text.parse()) {
                (Ok(signed), _) => visitor.visit_i64(signed),
                (_, Ok(unsigned)) => visitor.visit_u64(unsigned),
                _ => self.deserialize_f64(visitor),
            },
            Content::Scalar(Scalar::Text, _) => self.deserialize_str(visitor),
            Content::Bytes(bytes) => visitor.visit_bytes(bytes),
            Content::List(_) => self.deserialize_seq(visitor),
            Content::Map(_) => self.deserialize_map(visitor),
        }
    }

    parsed! {
        deserialize_bool: visit_bool, bool, "true or false";
        deserialize_i32: visit_i32, i32, "a whole number";
        deserialize_i64: visit_i64, i64, "a whole number";
        deserialize_u16: visit_u16, u16, "a whole number from 0 to 65535";
        deserialize_u32: visit_u32, u32, "a whole number, zero or more";
        deserialize_u64: visit_u64, u64, "a whole number, zero or more";
        deserialize_f64: visit_f64, f64, "a number";
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        visitor.visit_str(&self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        if matches!(*self.node.content, Content::Null) {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Checked<V::Value> {
        // A bare number would be milliseconds, which is seldom what its writer meant.
        if name == "Span" { self.deserialize_str(visitor) } else { visitor.visit_newtype_struct(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        let Content::List(items) = &*self.node.content else { return Err(self.expected("a list")) };
        visitor.visit_seq(Items(self, items.iter()))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Checked<V::Value> {
        if self.items().len() == len {
            self.deserialize_seq(visitor)
        } else {
            Err(self.expected(format_args!("a list of exactly {len}")))
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        len: usize,
        visitor: V,
    ) -> Checked<V::Value> {
        if name != "LocatedText" {
            return self.deserialize_tuple(len, visitor);
        }
        let Place { line, column } = self.node.place;
        serde_json::json!([line, column, self.text()?, self.verbatim().text()?])
            .deserialize_any(visitor)
            .map_err(de::Error::custom)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Checked<V::Value> {
        visitor.visit_map(Entries(self, self.entries()?.iter()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Checked<V::Value> {
        match &*self.node.content {
            Content::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Entries(self, entries.iter())))
            }
            _ => visitor.visit_enum(StrDeserializer::new(&self.text()?)),
        }
    }

    forward_to_deserialize_any! { i8 i16 i128 u8 u128 f32 char bytes byte_buf unit unit_struct identifier ignored_any }
}

fn placed<'de, S: DeserializeSeed<'de>>(seed: S, cursor: Cursor<'_>) -> Checked<S::Value> {
    seed.deserialize(cursor).map_err(|error| cursor.place_error(error))
}

struct Items<'a>(Cursor<'a>, std::slice::Iter<'a, Node>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = PlacedError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Checked<Option<S::Value>> {
        self.1.next().map(|item| placed(seed, self.0.at(item))).transpose()
    }
}

/// The cursor is at the value of the key that was read last.
struct Entries<'a>(Cursor<'a>, std::slice::Iter<'a, Entry>);

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = PlacedError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Checked<Option<S::Value>> {
        let Some(entry) = self.1.next() else { return Ok(None) };
        self.0 = self.0.at(&entry.value);
        seed.deserialize(StrDeserializer::<PlacedError>::new(&entry.key))
            .map(Some)
            .map_err(|error| error.or_at(entry.place))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Checked<S::Value> {
        placed(seed, self.0)
    }
}
