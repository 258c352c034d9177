//! The running state of SQL's aggregates.

use std::borrow::Cow;
use std::collections::BTreeSet;

use flow_core::{Timestamp, Type, Value};
use serde::{Deserialize, Serialize};

use super::numbers::{narrow, wide};
use super::{EvalError, Expr};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Count,
    Distinct,
    Sum,
    Min,
    Max,
    /// Of ties, the earliest. With nothing to order by, that is `first`.
    MinBy,
    MaxBy,
    Last,
    List,
}

#[derive(Clone)]
pub(crate) struct Aggregator {
    pub(super) kind: Kind,
    pub(crate) input: Type,
    pub(crate) result: Type,
    pub(super) value: Expr,
    pub(super) by: Option<Expr>,
    pub(super) filter: Option<Expr>,
    /// The call that it serves, in one spelling.
    pub(crate) sql: String,
}

/// What one aggregator keeps. It is stored under these one-letter names, and is no larger than a value.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Cell {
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
    #[expect(clippy::box_collection, reason = "keeps every cell a word smaller")]
    Distinct(Box<BTreeSet<Value>>),
    #[serde(rename = "l")]
    #[expect(clippy::box_collection, reason = "keeps every cell a word smaller")]
    List(Box<Vec<(Timestamp, Value)>>),
    /// Distinct values or a list of which the bulk is in these parts of the step's overflow, and then the rest.
    #[serde(rename = "p")]
    Parted(Box<(Vec<u64>, Self)>),
}

impl Cell {
    pub(crate) const EMPTY: Self = Self::Value(Value::Null);

    #[inline]
    fn sum(total: i128) -> Self {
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

impl Aggregator {
    /// Whether what it keeps grows with its input.
    pub(crate) fn collects(&self) -> bool {
        matches!(self.kind, Kind::Distinct | Kind::List)
    }

    pub(crate) fn is_list(&self) -> bool {
        self.kind == Kind::List
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.kind == other.kind && self.sql == other.sql
    }

    #[inline]
    pub(super) fn takes(&self, row: &[Value]) -> Result<bool, EvalError> {
        self.filter.as_ref().map_or(Ok(true), |filter| Ok(filter.truth(&[row, &[]])? == Some(true)))
    }

    /// The state for one row alone, which is empty if the row is skipped.
    #[inline]
    pub(crate) fn of_row(&self, row: &[Value], time: Timestamp) -> Result<Cell, EvalError> {
        let rows = [row, &[]];
        if !self.takes(row)? {
            return Ok(Cell::EMPTY);
        }
        let value = self.value.value(&rows)?;
        Ok(match self.kind {
            _ if value.is_null() => Cell::EMPTY,
            Kind::Count => Cell::Count(1),
            Kind::Sum if let Some(number) = wide(&value) => Cell::sum(number),
            Kind::Sum | Kind::Min | Kind::Max => Cell::Value(value.into_owned()),
            Kind::Distinct => Cell::Distinct(Box::new([value.into_owned()].into())),
            Kind::List => Cell::List(Box::new(vec![(time, value.into_owned())])),
            Kind::MinBy | Kind::MaxBy | Kind::Last => {
                match self.by.as_ref().map(|by| by.value(&rows)).transpose()? {
                    Some(by) if by.is_null() => Cell::EMPTY,
                    by => Cell::Best(Box::new((
                        value.into_owned(),
                        by.map(Cow::into_owned).unwrap_or_default(),
                        time,
                    ))),
                }
            }
        })
    }

    /// Adds the state of rows that came later.
    #[inline]
    pub(crate) fn merge(&self, cell: &mut Cell, later: &Cell) {
        let replaces = match (&mut *cell, later) {
            (Cell::Count(count), Cell::Count(more)) => return *count += more,
            (Cell::Sum(high, low), Cell::Sum(other_high, other_low)) => {
                return *cell = Cell::sum(total(*high, *low) + total(*other_high, *other_low));
            }
            (_, Cell::Value(Value::Null)) => false,
            (Cell::Value(Value::Null), _) => true,
            (Cell::Value(Value::Double(sum)), Cell::Value(Value::Double(more))) if self.kind == Kind::Sum => {
                return *sum += more;
            }
            (Cell::Value(old), Cell::Value(new)) => {
                if self.kind == Kind::Min {
                    new < old
                } else {
                    new > old
                }
            }
            (Cell::Best(old), Cell::Best(new)) => match self.kind {
                Kind::MinBy => (&new.1, new.2) < (&old.1, old.2),
                Kind::MaxBy => (&new.1, old.2) > (&old.1, new.2),
                _ => new.2 >= old.2,
            },
            (Cell::Distinct(values), Cell::Distinct(more)) => return values.extend(more.iter().cloned()),
            (Cell::List(values), Cell::List(more)) => return values.extend_from_slice(more),
            (Cell::Parted(parted), Cell::Parted(more)) => {
                parted.0.extend(&more.0);
                return self.merge(&mut parted.1, &more.1);
            }
            (Cell::Parted(parted), _) => return self.merge(&mut parted.1, later),
            (_, Cell::Parted(_)) => {
                *cell = Cell::Parted(Box::new((Vec::new(), std::mem::replace(cell, Cell::EMPTY))));
                return self.merge(cell, later);
            }
            _ => unreachable!("a job refuses to resume with other aggregates"),
        };
        if replaces {
            cell.clone_from(later);
        }
    }

    #[inline]
    pub(crate) fn finish(&self, cell: Cell) -> Result<Value, EvalError> {
        let as_double = self.result == Type::Double;
        Ok(match cell {
            Cell::Value(Value::Null) if matches!(self.kind, Kind::Count | Kind::Distinct) && !as_double => {
                Value::Int64(0)
            }
            Cell::Value(Value::Null) if self.kind == Kind::List => Value::List([].into()),
            Cell::Value(value) => value,
            Cell::Count(count) => {
                if as_double {
                    (count as f64).into()
                } else {
                    count.into()
                }
            }
            Cell::Sum(high, low) if as_double => (total(high, low) as f64).into(),
            Cell::Sum(high, low) => narrow(Some(total(high, low)), self.result == Type::UInt64)?,
            Cell::Parted(_) => unreachable!("a window gathers its parts before it fires"),
            Cell::Best(best) => best.0,
            Cell::Distinct(values) => Value::Int64(values.len() as i64),
            Cell::List(mut values) => {
                values.sort_by_key(|(time, _)| *time);
                Value::List(values.into_iter().map(|(_, value)| value).collect())
            }
        })
    }
}
