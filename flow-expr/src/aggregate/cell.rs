//! What one aggregator keeps.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;

use flow_core::{Fallible, Timestamp, Value};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::sketches::{Distincts, Moments, Quantiles};

/// It is stored under these one-letter names, and is no larger than a value.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub enum Cell {
    /// A least or greatest value, or a sum of doubles. Null is the empty state of every kind.
    #[serde(rename = "v")]
    Value(Value),
    #[serde(rename = "n")]
    Count(i64),
    /// The halves of 128 bits, so that whether a sum overflows does not depend on the order of its rows.
    #[serde(rename = "s")]
    Sum(i64, u64),
    /// A value, what it is ordered by, and its time.
    #[serde(rename = "b")]
    Best(Box<(Value, Value, Timestamp)>),
    #[serde(rename = "d")]
    Distinct(Box<BTreeSet<Value>>),
    #[serde(rename = "l")]
    List(Box<Vec<(Timestamp, Value)>>),
    /// Distinct values or a list of which the bulk is in these parts of the step's overflow, and then the rest.
    #[serde(rename = "p")]
    Parted(Box<(Vec<u64>, Self)>),
    /// The quarters of 256 bits, from the highest, for a sum of decimals of more than 18 digits.
    #[serde(rename = "w")]
    WideSum(Box<[u64; 4]>),
    #[serde(rename = "m")]
    Moments(Box<Moments>),
    #[serde(rename = "h")]
    Distincts(Box<Distincts>),
    #[serde(rename = "q")]
    Quantiles(Box<Quantiles>),
    #[serde(rename = "c")]
    Custom(Box<Custom>),
    /// The aggregate was added to the job after the window had opened, so rows are missing from it.
    #[serde(rename = "x")]
    Unknown(()),
}

impl Serialize for Cell {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Cell {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(NamingFirstKinds(deserializer))
    }
}

/// Reads any cell, but names only the first kinds to whoever asks for the shape of the type. That shape is part of the hash by
/// which the processes of a job know each other, so a new kind of cell must not change it.
struct NamingFirstKinds<D>(D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for NamingFirstKinds<D> {
    type Error = D::Error;

    #[inline]
    fn deserialize_any<V: serde::de::Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_enum("Cell", &["v", "n", "s", "b", "d", "l", "p"], visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl Cell {
    pub const EMPTY: Self = Self::Value(Value::Null);
    pub const UNKNOWN: Self = Self::Unknown(());

    #[inline]
    pub(super) fn sum(total: i128) -> Self {
        let (high, low) = halves(total);
        Self::Sum(high, low)
    }
}

#[inline]
pub(super) fn halves(total: i128) -> (i64, u64) {
    ((total >> 64) as i64, total as u64)
}

#[inline]
pub(super) fn total(high: i64, low: u64) -> i128 {
    i128::from(high) << 64 | i128::from(low)
}

/// The accumulator of a registered aggregate. What is read from storage stays bytes until its aggregate looks at it.
pub enum Custom {
    Stored(Box<[u8]>),
    Live(Box<dyn CustomState>),
}

pub trait CustomState: Any + Send {
    fn encoded(&self) -> Fallible<Vec<u8>>;
    fn copy(&self) -> Box<dyn CustomState>;
}

/// A registered aggregate, with its types forgotten.
pub(crate) trait CustomAggregate: Send + Sync {
    /// The state of one row alone, given its arguments as a struct.
    fn of_row(&self, arguments: &Value, time: Timestamp) -> Fallible<Option<Custom>>;
    fn merge(&self, state: &mut Custom, later: &Custom) -> Fallible;
    fn finish(&self, state: Option<Custom>) -> Fallible<Value>;
}

impl Clone for Custom {
    fn clone(&self) -> Self {
        match self {
            Self::Stored(bytes) => Self::Stored(bytes.clone()),
            Self::Live(state) => Self::Live(state.copy()),
        }
    }
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Custom")
    }
}

impl Serialize for Custom {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Stored(bytes) => serializer.serialize_bytes(bytes),
            Self::Live(state) => {
                serializer.serialize_bytes(&state.encoded().map_err(serde::ser::Error::custom)?)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Custom {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bytes(bytes) => Ok(Self::Stored(bytes)),
            _ => Err(serde::de::Error::custom("the state of a registered aggregate is not bytes")),
        }
    }
}

#[cfg(test)]
mod tests {
    use flow_core::engine::codec;

    use super::Cell;
    use crate::aggregate::tally::Tally;

    #[test]
    fn the_samples_that_no_checkpoint_has_open() -> flow_core::Fallible {
        let (added_later, registered) = (b"\x81\xa1x\xc0", b"\x81\xa1c\xc4\x01\x07");
        assert!(matches!(codec::decode(added_later)?, Cell::Unknown(())));
        assert_eq!(codec::to_bytes(&codec::decode::<Cell>(registered)?)?, registered);
        assert_eq!(codec::to_bytes(&codec::decode::<Tally>(b"\xc2")?)?, b"\xc2");
        Ok(())
    }
}
