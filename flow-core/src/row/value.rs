//! The value of one column.

use std::cmp::Ordering;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Row, Text, Type};
use crate::{Date, DateTime, Decimal, NanoTimestamp, Span, Time, Timestamp};

/// The value of one column. Values are totally ordered: null first, text by code point, NaN last.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// A `boolean`.
    Boolean(bool),
    /// An `int64`, or a narrower integer.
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
    /// A `float`.
    Float(f32),
    /// A `decimal(P,S)`, with the scale S.
    Decimal(Decimal),
    /// A `date`.
    Date(Date),
    /// A `time`.
    Time(Time),
    /// A `timestamp(N)`, where N is not 3.
    NanoTimestamp(NanoTimestamp),
    /// A `datetime`.
    DateTime(DateTime),
    /// An `interval`.
    Interval(Span),
    /// `months`.
    Months(i32),
    /// A `struct`.
    Struct(Box<Row>),
    /// A `map`, sorted by its keys, which all differ. [`Value::map`] makes one.
    Map(Box<[(Value, Value)]>),
}

// Rows are moved far more often than they are read.
const _: () = assert!(size_of::<Value>() <= 24);

impl Value {
    /// A map of `entries`. Of those with equal keys, the last counts.
    pub fn map(entries: impl IntoIterator<Item = (Self, Self)>) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.reverse();
        entries.sort_by(|(first, _), (second, _)| first.cmp(second));
        entries.dedup_by(|(earlier, _), (kept, _)| earlier == kept);
        Self::Map(entries.into())
    }

    /// An integer as a value of `kind`, if that is an integer type with room for it.
    #[inline]
    #[doc(hidden)]
    pub fn integer(number: i128, kind: &Type) -> Option<Self> {
        match kind {
            Type::Int64 => number.try_into().ok().map(Self::Int64),
            Type::UInt64 => number.try_into().ok().map(Self::UInt64),
            _ => kind.integer_range()?.contains(&number).then_some(Self::Int64(number as i64)),
        }
    }

    /// An instant as a value of `kind`, which is a timestamp or a datetime, cut to its digits. A datetime is in UTC.
    #[inline]
    #[doc(hidden)]
    pub fn instant(time: NanoTimestamp, kind: &Type) -> Self {
        match *kind {
            Type::NanoTimestamp(digits) => Self::NanoTimestamp(time.truncated(digits)),
            Type::DateTime(digits) => Self::DateTime(DateTime::in_utc(time.truncated(digits))),
            _ => Self::Timestamp(time.floor()),
        }
    }

    /// The instant of a timestamp, or of a datetime in UTC.
    #[inline]
    pub fn as_instant(&self) -> Option<NanoTimestamp> {
        match self {
            Self::Timestamp(time) => Some((*time).into()),
            Self::NanoTimestamp(time) => Some(*time),
            Self::DateTime(time) => Some(time.as_utc()),
            _ => None,
        }
    }
    /// Roughly how much memory it owns.
    #[doc(hidden)]
    #[inline]
    pub fn heap_size(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Null | Self::Int64(_) | Self::Timestamp(_) | Self::DateTime(_) => 0,
            _ => self.heap_size_of_any(),
        }
    }

    /// It is apart since a function that calls itself is not inlined.
    fn heap_size_of_any(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Json(text) => text.len(),
            Self::List(items) => items.iter().map(Self::whole_size).sum(),
            Self::Struct(fields) => {
                size_of::<Row>() + fields.values().iter().map(Self::whole_size).sum::<usize>()
            }
            Self::Map(entries) => {
                entries.iter().map(|(key, value)| key.whole_size() + value.whole_size()).sum()
            }
            _ => 0,
        }
    }

    fn whole_size(&self) -> usize {
        size_of::<Self>() + self.heap_size()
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
            Self::Float(_) => "float",
            Self::Decimal(_) => "decimal",
            Self::Date(_) => "date",
            Self::Time(_) => "time",
            Self::NanoTimestamp(_) => "timestamp",
            Self::DateTime(_) => "datetime",
            Self::Interval(_) => "interval",
            Self::Months(_) => "months",
            Self::Struct(_) => "struct",
            Self::Map(_) => "map",
        }
    }

    /// This value as one of type `kind`, if nothing is lost; otherwise the value that does not fit.
    #[doc(hidden)]
    pub fn fit(self, kind: &Type) -> Result<Self, Self> {
        let exactly = |number: Decimal, precision, scale| {
            number
                .rescale(scale)
                .filter(|scaled| *scaled == number && scaled.fits(precision))
                .map(Self::Decimal)
        };
        let fitted = match (self, kind) {
            (Self::List(items), Type::List(item)) => {
                return items
                    .into_iter()
                    .map(|value| value.fit(item))
                    .collect::<Result<_, _>>()
                    .map(Self::List);
            }
            (Self::Map(entries), Type::Map(key_type, value_type))
                if entries.iter().all(|(key, _)| !key.is_null()) =>
            {
                let fit = |(key, value): (Self, Self)| Ok((key.fit(key_type)?, value.fit(value_type)?));
                return entries.into_iter().map(fit).collect::<Result<Vec<_>, _>>().map(Self::map);
            }
            (Self::Struct(fields), Type::Struct(schema)) if fields.schema() == *schema => {
                Self::Struct(fields)
            }
            (value @ Self::Int64(number), &Type::Decimal { precision, scale }) => {
                exactly(number.into(), precision, scale).ok_or(value)?
            }
            (value @ Self::Decimal(number), &Type::Decimal { precision, scale }) => {
                exactly(number, precision, scale).ok_or(value)?
            }
            (value @ Self::Int64(number), _) => Self::integer(number.into(), kind).ok_or(value)?,
            (value @ Self::UInt64(number), _) => Self::integer(number.into(), kind).ok_or(value)?,
            (Self::Float(number), Type::Double) => Self::Double(number.into()),
            (
                value @ (Self::Timestamp(_) | Self::NanoTimestamp(_)),
                Type::Timestamp | Type::NanoTimestamp(_),
            )
            | (value @ Self::DateTime(_), Type::DateTime(_)) => {
                let cut = value.as_instant().map(|time| Self::instant(time, kind));
                cut.filter(|cut| cut.as_instant() == value.as_instant()).ok_or(value)?
            }
            (value @ Self::Null, _)
            | (value @ Self::Boolean(_), Type::Boolean)
            | (value @ Self::Double(_), Type::Double)
            | (value @ Self::Float(_), Type::Float)
            | (value @ Self::String(_), Type::String)
            | (value @ Self::Bytes(_), Type::Bytes)
            | (value @ Self::Json(_), Type::Json)
            | (value @ Self::Date(_), Type::Date)
            | (value @ Self::Time(_), Type::Time)
            | (value @ Self::Interval(_), Type::Interval)
            | (value @ Self::Months(_), Type::Months) => value,
            (value, _) => return Err(value),
        };
        Ok(fitted)
    }

    /// Each arm names one variant on the left, so that a new one cannot be forgotten and compare as equal.
    fn cmp_any(&self, other: &Self) -> Ordering {
        macro_rules! with {
            ($($pattern:pat => $order:expr),*) => {
                match other {
                    $($pattern => Some($order),)*
                    _ => None,
                }
            };
        }
        let of_floats = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
        let within_type = match self {
            Self::Null => return if other.is_null() { Ordering::Equal } else { Ordering::Less },
            _ if other.is_null() => return Ordering::Greater,
            Self::Boolean(a) => with!(Self::Boolean(b) => a.cmp(b)),
            Self::Int64(a) => {
                with!(Self::Int64(b) => a.cmp(b), Self::UInt64(b) => i128::from(*a).cmp(&(*b).into()))
            }
            Self::UInt64(a) => {
                with!(Self::UInt64(b) => a.cmp(b), Self::Int64(b) => i128::from(*a).cmp(&(*b).into()))
            }
            Self::Double(a) => with!(Self::Double(b) => of_floats(*a, *b)),
            Self::Float(a) => with!(Self::Float(b) => of_floats((*a).into(), (*b).into())),
            Self::Decimal(a) => with!(Self::Decimal(b) => a.cmp(b)),
            Self::Timestamp(a) => {
                with!(Self::Timestamp(b) => a.cmp(b), Self::NanoTimestamp(b) => NanoTimestamp::from(*a).cmp(b))
            }
            Self::NanoTimestamp(a) => {
                with!(Self::NanoTimestamp(b) => a.cmp(b), Self::Timestamp(b) => a.cmp(&(*b).into()))
            }
            Self::DateTime(a) => with!(Self::DateTime(b) => a.cmp(b)),
            Self::Date(a) => with!(Self::Date(b) => a.cmp(b)),
            Self::Time(a) => with!(Self::Time(b) => a.cmp(b)),
            Self::Interval(a) => with!(Self::Interval(b) => a.cmp(b)),
            Self::Months(a) => with!(Self::Months(b) => a.cmp(b)),
            Self::String(a) => with!(Self::String(b) => a.cmp(b)),
            Self::Bytes(a) => with!(Self::Bytes(b) => a.cmp(b)),
            Self::Json(a) => with!(Self::Json(b) => a.cmp(b)),
            Self::List(a) => with!(Self::List(b) => a.cmp(b)),
            Self::Struct(a) => with!(Self::Struct(b) => a.values().cmp(b.values())),
            Self::Map(a) => with!(Self::Map(b) => a.cmp(b)),
        };
        // Both kinds of integer must sort to the same place among the other types.
        within_type.unwrap_or_else(|| {
            self.type_name().trim_start_matches('u').cmp(other.type_name().trim_start_matches('u'))
        })
    }
}

impl Ord for Value {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int64(a), Self::Int64(b)) => a.cmp(b),
            (Self::DateTime(a), Self::DateTime(b)) => a.cmp(b),
            _ => self.cmp_any(other),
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

/// Writes the value as a CSV cell holds it: text bare, bytes in base64, times and intervals in ISO 8601, nested
/// values as JSON, null as nothing.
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
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Decimal(number) => write!(f, "{number}"),
            Self::Date(day) => write!(f, "{day}"),
            Self::Time(time) => write!(f, "{time}"),
            Self::NanoTimestamp(time) => write!(f, "{time}"),
            Self::DateTime(time) => write!(f, "{time}"),
            Self::Interval(span) => write!(f, "{}", jiff::SignedDuration::from_millis(span.as_millis())),
            Self::Months(months) => {
                write!(f, "{}P{}M", if *months < 0 { "-" } else { "" }, months.unsigned_abs())
            }
            Self::List(_) | Self::Struct(_) | Self::Map(_) => {
                f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
            }
        }
    }
}
