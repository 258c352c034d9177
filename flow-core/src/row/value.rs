//! The value of one column.

use std::cmp::Ordering;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Text, Type};
use crate::Timestamp;

/// The value of one column. Values are totally ordered: null first, text by code point, NaN last.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// A `boolean`.
    Boolean(bool),
    /// An `int64`.
    Int64(i64),
    /// A `uint64`.
    UInt64(u64),
    /// A `double`.
    Double(f64),
    /// A `timestamp`.
    Timestamp(Timestamp),
    /// A `string`.
    String(Text),
    /// `bytes`.
    Bytes(Box<[u8]>),
    /// `json`, as valid JSON text on one line.
    Json(Box<str>),
    /// A `list`.
    List(Box<[Value]>),
}

impl Value {
    /// Roughly how much memory it owns.
    #[doc(hidden)]
    #[inline]
    pub fn heap_size(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Json(text) => text.len(),
            Self::List(items) => items.iter().map(|item| size_of::<Self>() + item.heap_size()).sum(),
            _ => 0,
        }
    }
    /// Whether it is null.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The name of its type, for messages.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean(_) => "boolean",
            Self::Int64(_) => "int64",
            Self::UInt64(_) => "uint64",
            Self::Double(_) => "double",
            Self::Timestamp(_) => "timestamp",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Json(_) => "json",
            Self::List(_) => "list",
        }
    }

    /// This value as one of type `kind`, if nothing is lost; otherwise the value that does not fit.
    pub(super) fn fit(self, kind: &Type) -> Result<Self, Self> {
        match (self, kind) {
            (Self::Int64(number @ 0..), Type::UInt64) => Ok(Self::UInt64(number as u64)),
            (Self::UInt64(number), Type::Int64) => {
                number.try_into().map(Self::Int64).or(Err(Self::UInt64(number)))
            }
            (Self::List(items), Type::List(item)) => {
                items.into_iter().map(|value| value.fit(item)).collect::<Result<_, _>>().map(Self::List)
            }
            (value @ Self::Null, _)
            | (value @ Self::Boolean(_), Type::Boolean)
            | (value @ Self::Int64(_), Type::Int64)
            | (value @ Self::UInt64(_), Type::UInt64)
            | (value @ Self::Double(_), Type::Double)
            | (value @ Self::Timestamp(_), Type::Timestamp)
            | (value @ Self::String(_), Type::String)
            | (value @ Self::Bytes(_), Type::Bytes)
            | (value @ Self::Json(_), Type::Json) => Ok(value),
            (value, _) => Err(value),
        }
    }

    fn cmp_other_than_integers(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Null, Self::Null) => Ordering::Equal,
            (Self::Null, _) => Ordering::Less,
            (_, Self::Null) => Ordering::Greater,
            (Self::Boolean(a), Self::Boolean(b)) => a.cmp(b),
            (Self::UInt64(a), Self::UInt64(b)) => a.cmp(b),
            (Self::Int64(a), Self::UInt64(b)) => i128::from(*a).cmp(&i128::from(*b)),
            (Self::UInt64(a), Self::Int64(b)) => i128::from(*a).cmp(&i128::from(*b)),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan())),
            (Self::Timestamp(a), Self::Timestamp(b)) => a.cmp(b),
            (Self::String(a), Self::String(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::Json(a), Self::Json(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => a.cmp(b),
            // Both kinds of integer must sort to the same place among the other types.
            _ => self.type_name().trim_start_matches('u').cmp(other.type_name().trim_start_matches('u')),
        }
    }
}

impl Ord for Value {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int64(a), Self::Int64(b)) => a.cmp(b),
            _ => self.cmp_other_than_integers(other),
        }
    }
}

impl PartialOrd for Value {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

/// Writes the value as a CSV cell holds it: text bare, bytes in base64, lists as JSON, null as nothing.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Boolean(flag) => write!(f, "{flag}"),
            Self::Int64(number) => f.write_str(itoa::Buffer::new().format(*number)),
            Self::UInt64(number) => f.write_str(itoa::Buffer::new().format(*number)),
            Self::Double(number) => write!(f, "{number:?}"),
            Self::Timestamp(time) => write!(f, "{time}"),
            Self::String(text) => f.write_str(text),
            Self::Bytes(bytes) => f.write_str(&BASE64_STANDARD.encode(bytes)),
            Self::Json(text) => f.write_str(text),
            Self::List(_) => f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?),
        }
    }
}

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
    &str => String, String => String, &[u8] => Bytes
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
    Timestamp: Value::Timestamp(time) => *time,
    &'a str: Value::String(text) => text,
    String: Value::String(text) => text.as_str().to_owned(),
    &'a [u8]: Value::Bytes(bytes) => bytes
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
