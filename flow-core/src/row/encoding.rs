//! Rows and values in serde. Formats for people get a plain object; stored formats get a form that
//! keeps every type and the schema, so that a row comes back as it was.

use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, SerializeMap};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Row, Schema, Value};

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn tagged<S: Serializer>(serializer: S, tag: char, value: impl Serialize) -> Result<S::Ok, S::Error> {
            let mut map = serializer.serialize_map(Some(1))?;
            map.serialize_entry(&tag, &value)?;
            map.end()
        }

        match (self, serializer.is_human_readable()) {
            (Self::Null, _) => serializer.serialize_unit(),
            (Self::Boolean(flag), _) => serializer.serialize_bool(*flag),
            (Self::Int64(number), _) => serializer.serialize_i64(*number),
            (Self::Double(number), true) if !number.is_finite() => serializer.collect_str(self),
            (Self::Double(number), _) => serializer.serialize_f64(*number),
            (Self::String(text), _) => serializer.serialize_str(text),
            (Self::List(items), _) => items.serialize(serializer),
            (Self::UInt64(number), true) => serializer.serialize_u64(*number),
            (Self::Timestamp(time), true) => time.serialize(serializer),
            (Self::Bytes(_), true) => serializer.collect_str(self),
            (Self::Json(text), true) => {
                serde_json::from_str::<&RawValue>(text).map_err(ser::Error::custom)?.serialize(serializer)
            }
            (Self::Float(number), true) if !number.is_finite() => serializer.collect_str(self),
            (Self::Float(number), _) => serializer.serialize_f32(*number),
            (Self::Decimal(number), true) => {
                RawValue::from_string(number.to_string()).map_err(ser::Error::custom)?.serialize(serializer)
            }
            (
                Self::Date(_)
                | Self::Time(_)
                | Self::NanoTimestamp(_)
                | Self::DateTime(_)
                | Self::Interval(_)
                | Self::Months(_),
                true,
            ) => serializer.collect_str(self),
            (Self::Struct(fields), true) => fields.serialize(serializer),
            (Self::Map(entries), true) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key.to_string(), value)))
            }
            (Self::Decimal(number), false) => tagged(serializer, 'n', number),
            (Self::Date(day), false) => tagged(serializer, 'd', day),
            (Self::Time(time), false) => tagged(serializer, 'c', time),
            (Self::NanoTimestamp(time), false) => tagged(serializer, 'f', time),
            (Self::DateTime(time), false) => tagged(serializer, 'l', time),
            (Self::Interval(span), false) => tagged(serializer, 'i', span),
            (Self::Months(months), false) => tagged(serializer, 'o', months),
            (Self::Struct(fields), false) => tagged(serializer, 's', fields),
            (Self::Map(entries), false) => tagged(serializer, 'm', entries),
            (Self::UInt64(number), false) => tagged(serializer, 'u', number),
            (Self::Timestamp(time), false) => tagged(serializer, 't', time),
            (Self::Bytes(bytes), false) => serializer.serialize_bytes(bytes),
            (Self::Json(text), false) => tagged(serializer, 'j', text),
        }
    }
}

/// Reads the stored form only: text needs a schema to say which type is meant.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StoredValue)
    }
}

struct StoredValue;

impl<'de> Visitor<'de> for StoredValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a stored value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.try_into().map_or(Value::UInt64(number), Value::Int64))
    }

    fn visit_f32<E>(self, number: f32) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Value, E> {
        Ok(bytes.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        Deserialize::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        match map.next_key()? {
            Some('u') => map.next_value().map(Value::UInt64),
            Some('t') => map.next_value().map(Value::Timestamp),
            Some('j') => map.next_value().map(Value::Json),
            Some('n') => map.next_value().map(Value::Decimal),
            Some('d') => map.next_value().map(Value::Date),
            Some('c') => map.next_value().map(Value::Time),
            Some('f') => map.next_value().map(Value::NanoTimestamp),
            Some('l') => map.next_value().map(Value::DateTime),
            Some('i') => map.next_value().map(Value::Interval),
            Some('o') => map.next_value().map(Value::Months),
            Some('s') => map.next_value().map(Value::Struct),
            Some('m') => map.next_value().map(Value::Map),
            _ => Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
        }
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer
                .collect_map(self.schema.columns().iter().map(|column| column.name()).zip(self.values()))
        } else {
            (self.schema.stored(), self.values()).serialize(serializer)
        }
    }
}

/// Reads the stored form only: text needs a schema to say which types are meant.
impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct("Row", StoredRow)
    }
}

struct StoredRow;

impl<'de> Visitor<'de> for StoredRow {
    type Value = Row;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a stored row; to read rows from text, use a format with a schema")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<Row, D::Error> {
        deserializer.deserialize_tuple(2, self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Row, A::Error> {
        let schema = parts.next_element::<&str>()?.and_then(Schema::from_stored);
        match (schema, parts.next_element::<smallvec::SmallVec<_>>()?) {
            (Some(schema), Some(values)) if schema.len() == values.len() => Ok(Row { schema, values }),
            _ => Err(de::Error::custom("a stored row does not match its schema")),
        }
    }
}

impl Value {
    /// The value in JSON's data model. A decimal is text there if a double would not hold its digits.
    #[doc(hidden)]
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Decimal(number) if !number.normalized().fits(15) => number.to_string().into(),
            Self::Float(number) if number.is_finite() => self.to_string().parse::<f64>().ok().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Struct(fields) => fields.to_json(),
            Self::Map(entries) => {
                entries.iter().map(|(key, value)| (key.to_string(), value.to_json())).collect()
            }
            _ => serde_json::to_value(self).unwrap_or_else(|_| self.to_string().into()),
        }
    }
}

impl Row {
    #[doc(hidden)]
    pub fn to_json(&self) -> serde_json::Value {
        let fields = self.schema.columns().iter().zip(self.values());
        fields.map(|(column, value)| (column.name(), value.to_json())).collect()
    }
}
