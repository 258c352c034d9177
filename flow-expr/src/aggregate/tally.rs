//! Aggregates that fit in two words: counts, and sums, least and greatest values of numbers and timestamps. Most
//! windows have no others, and their state is then smaller and owns no memory.

use flow_core::{Decimal, Timestamp, Type, Value};
use serde::{Deserialize, Serialize};

use super::aggregator::{Aggregator, Kind};
use super::cell::{Cell, halves, total};
use crate::error::EvalError;

/// The halves of an `i128`, whose own alignment would pad every key's state. High halves that no sum can reach mark
/// an empty one, an [unknown](Cell::Unknown) one, and the bits of a double.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Tally(i64, u64);

const DOUBLE: i64 = i64::MIN + 1;

/// A plain number wherever that can hold it, so that `flow inspect` shows one.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Whole(i64),
    Empty,
    Wide(i64, u64),
    Double(f64),
    Unknown(bool),
}

impl From<Tally> for Stored {
    #[inline]
    fn from(tally: Tally) -> Self {
        match tally {
            Tally::EMPTY => Self::Empty,
            Tally::UNKNOWN => Self::Unknown(false),
            Tally(DOUBLE, _) => Self::Double(tally.double()),
            Tally(high, low) => tally.whole().try_into().map_or(Self::Wide(high, low), Self::Whole),
        }
    }
}

impl From<Stored> for Tally {
    #[inline]
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Whole(number) => Self::of(number),
            Stored::Empty => Self::EMPTY,
            Stored::Unknown(_) => Self::UNKNOWN,
            Stored::Wide(high, low) => Self(high, low),
            Stored::Double(number) => Self::of_double(number),
        }
    }
}

impl Tally {
    pub const EMPTY: Self = Self(i64::MIN, 0);
    pub const UNKNOWN: Self = Self(i64::MIN, 1);

    #[inline]
    fn of(number: impl Into<i128>) -> Self {
        let (high, low) = halves(number.into());
        Self(high, low)
    }

    #[inline]
    fn of_double(number: f64) -> Self {
        Self(DOUBLE, number.to_bits())
    }

    #[inline]
    fn whole(self) -> i128 {
        total(self.0, self.1)
    }

    #[inline]
    fn double(self) -> f64 {
        f64::from_bits(self.1)
    }
}

impl Aggregator {
    /// Stored state depends on this, so the answer for an aggregate must never change.
    pub fn is_tally(&self) -> bool {
        let is_number = self.input.integer_range().is_some()
            || matches!(self.input, Type::Double | Type::Timestamp | Type::Decimal { .. });
        let fits = match self.kind {
            Kind::Count => true,
            Kind::Sum | Kind::Min | Kind::Max => is_number && !self.is_wide(),
            _ => false,
        };
        fits && !self.is_distinct
    }

    /// As [`Self::of_row`].
    #[inline]
    pub fn tally_of(&self, row: &[Value]) -> Result<Tally, EvalError> {
        if !self.takes(row)? {
            return Ok(Tally::EMPTY);
        }
        Ok(match *self.value.value(&[row, &[]])? {
            Value::Null => Tally::EMPTY,
            _ if matches!(self.kind, Kind::Count) => Tally::of(1),
            Value::Int64(number) => Tally::of(number),
            Value::UInt64(number) => Tally::of(number),
            Value::Timestamp(time) => Tally::of(time.as_millis()),
            Value::Double(number) => Tally::of_double(number),
            Value::Decimal(number) => Tally::of(number.units()),
            _ => unreachable!("the expression's type was checked"),
        })
    }

    /// As [`Self::merge`].
    #[inline]
    pub fn merged(&self, earlier: Tally, later: Tally) -> Tally {
        let is_double = self.input == Type::Double && !matches!(self.kind, Kind::Count);
        let order = || match is_double {
            true => Value::Double(later.double()).cmp(&Value::Double(earlier.double())),
            false => later.whole().cmp(&earlier.whole()),
        };
        match self.kind {
            _ if earlier.0 == i64::MIN => {
                if earlier == Tally::EMPTY {
                    later
                } else {
                    earlier
                }
            }
            _ if later.0 == i64::MIN => {
                if later == Tally::EMPTY {
                    earlier
                } else {
                    later
                }
            }
            Kind::Min => {
                if order().is_lt() {
                    later
                } else {
                    earlier
                }
            }
            Kind::Max => {
                if order().is_gt() {
                    later
                } else {
                    earlier
                }
            }
            _ if is_double => Tally::of_double(earlier.double() + later.double()),
            _ => Tally::of(earlier.whole() + later.whole()),
        }
    }

    #[inline]
    pub fn cell_of(&self, tally: Tally) -> Cell {
        let Tally(high, low) = tally;
        match (&self.kind, &self.input) {
            _ if tally == Tally::EMPTY => Cell::EMPTY,
            _ if tally == Tally::UNKNOWN => Cell::UNKNOWN,
            (Kind::Count, _) => Cell::Count(low as i64),
            (_, Type::Double) => Cell::Value(Value::Double(tally.double())),
            (Kind::Sum, _) => Cell::Sum(high, low),
            (_, Type::Decimal { scale, .. }) => Cell::Value(Decimal::new(tally.whole(), *scale).into()),
            (_, Type::UInt64) => Cell::Value(Value::UInt64(low)),
            (_, Type::Timestamp) => Cell::Value(Timestamp::from_millis(low as i64).into()),
            _ => Cell::Value(Value::Int64(low as i64)),
        }
    }
}
