//! Reads a row as a user's serde type, matching columns to fields by name.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Error;

use crate::{Row, Value};

pub(crate) struct RowReader<'a>(pub(crate) &'a Row);

macro_rules! from_only_column {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.0.values() {
                [only] => ValueReader(only).$method(visitor),
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for RowReader<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let names = self.0.schema().columns().iter().map(|column| column.name());
        visitor.visit_map(MapDeserializer::new(names.zip(self.0.values().iter().map(ValueReader))))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        SeqDeserializer::new(self.0.values().iter().map(ValueReader)).deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    // A row of one column is also that column's value: a word, a number, or the bytes of a `Proto`.
    from_only_column! {
        deserialize_bool deserialize_i32 deserialize_i64 deserialize_u32 deserialize_u64 deserialize_f64
        deserialize_str deserialize_string deserialize_bytes deserialize_byte_buf
    }

    forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u128 f32 char option unit unit_struct seq tuple_struct map struct enum identifier
        ignored_any
    }
}

struct ValueReader<'a>(&'a Value);

impl<'de> IntoDeserializer<'de, Error> for ValueReader<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for ValueReader<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Boolean(flag) => visitor.visit_bool(*flag),
            Value::Int64(number) => visitor.visit_i64(*number),
            Value::UInt64(number) => visitor.visit_u64(*number),
            Value::Double(number) => visitor.visit_f64(*number),
            Value::Timestamp(time) => visitor.visit_i64(time.as_millis()),
            Value::Float(number) => visitor.visit_f32(*number),
            Value::Interval(span) => visitor.visit_i64(span.as_millis()),
            Value::Months(months) => visitor.visit_i32(*months),
            Value::Decimal(_)
            | Value::Date(_)
            | Value::Time(_)
            | Value::NanoTimestamp(_)
            | Value::DateTime(_) => visitor.visit_string(self.0.to_string()),
            Value::Struct(fields) => RowReader(fields).deserialize_any(visitor),
            Value::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| (ValueReader(key), ValueReader(value)));
                MapDeserializer::new(entries).deserialize_any(visitor)
            }
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Value::Json(text) => serde_json::Deserializer::from_str(text).deserialize_any(visitor),
            Value::List(items) => {
                SeqDeserializer::new(items.iter().map(ValueReader)).deserialize_any(visitor)
            }
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Timestamp(_) | Value::Json(_) => visitor.visit_string(self.0.to_string()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Decimal(number) => visitor.visit_f64(number.to_f64()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Bytes(bytes) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::String(text) => visitor.visit_enum(text.as_str().into_deserializer()),
            Value::Json(text) => {
                serde_json::Deserializer::from_str(text).deserialize_enum(name, variants, visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 char bytes byte_buf unit unit_struct tuple
        tuple_struct map struct identifier ignored_any
    }
}
