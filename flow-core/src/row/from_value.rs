//! Rust's types to values, and back.

use std::collections::BTreeMap;

use super::{Row, Value};
use crate::{Date, DateTime, Decimal, NanoTimestamp, Span, Time, Timestamp};

macro_rules! value_from {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            #[inline]
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(
    bool => Boolean, i32 => Int64, i64 => Int64, u32 => UInt64, u64 => UInt64, f64 => Double, Timestamp => Timestamp,
    &str => String, String => String, &[u8] => Bytes, f32 => Float, Decimal => Decimal, Date => Date, Time => Time,
    NanoTimestamp => NanoTimestamp, DateTime => DateTime, Span => Interval, Row => Struct
);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<K: Into<Value>, V: Into<Value>> From<BTreeMap<K, V>> for Value {
    fn from(entries: BTreeMap<K, V>) -> Self {
        Self::map(entries.into_iter().map(|(key, value)| (key.into(), value.into())))
    }
}

/// What [`Row::get`](super::Row::get) can read a column as.
pub trait FromValue<'a>: Sized {
    /// `None` if `value` is of another type.
    fn from_value(value: &'a Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($to:ty: $pattern:pat => $result:expr),*) => {$(
        impl<'a> FromValue<'a> for $to {
            fn from_value(value: &'a Value) -> Option<Self> {
                match value {
                    $pattern => Some($result),
                    _ => None,
                }
            }
        }
    )*};
}

from_value!(
    bool: Value::Boolean(flag) => *flag,
    i64: Value::Int64(number) => *number,
    u64: Value::UInt64(number) => *number,
    f64: Value::Double(number) => *number,
    f32: Value::Float(number) => *number,
    Decimal: Value::Decimal(number) => *number,
    Timestamp: Value::Timestamp(time) => *time,
    NanoTimestamp: Value::NanoTimestamp(time) => *time,
    DateTime: Value::DateTime(time) => *time,
    Date: Value::Date(day) => *day,
    Time: Value::Time(time) => *time,
    Span: Value::Interval(span) => *span,
    &'a str: Value::String(text) => text,
    String: Value::String(text) => text.as_str().to_owned(),
    &'a [u8]: Value::Bytes(bytes) => bytes,
    &'a Row: Value::Struct(fields) => fields
);

impl<'a> FromValue<'a> for &'a Value {
    fn from_value(value: &'a Value) -> Option<Self> {
        Some(value)
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: &'a Value) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Vec<T> {
    fn from_value(value: &'a Value) -> Option<Self> {
        match value {
            Value::List(items) => items.iter().map(T::from_value).collect(),
            _ => None,
        }
    }
}

impl<'a, K: FromValue<'a> + Ord, V: FromValue<'a>> FromValue<'a> for BTreeMap<K, V> {
    fn from_value(value: &'a Value) -> Option<Self> {
        match value {
            Value::Map(entries) => {
                entries.iter().map(|(key, value)| K::from_value(key).zip(V::from_value(value))).collect()
            }
            _ => None,
        }
    }
}
