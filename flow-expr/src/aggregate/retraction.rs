//! How a row is taken back from an aggregator.

use std::borrow::Cow;

use flow_core::{Timestamp, Value};

use super::aggregator::{of_quarters, to_quarters};
use super::cell::{halves, total};
use super::{Aggregator, Cell, Kind};
use crate::error::EvalError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retraction {
    /// Its cell is merged with the [inverse](Aggregator::inverse) of the row's.
    Inverse,
    /// The result is the least of the values that are left.
    Least,
    Greatest,
    /// The result is that of the first row that is left.
    First,
    Last,
    /// The result must be worked out again from all rows that are left.
    Replay,
}

impl Aggregator {
    pub fn retraction(&self) -> Retraction {
        match self.kind {
            Kind::Count | Kind::Distinct | Kind::Sum | Kind::Variance { .. } => Retraction::Inverse,
            Kind::Min => Retraction::Least,
            Kind::Max => Retraction::Greatest,
            Kind::MinBy if self.by.is_none() => Retraction::First,
            Kind::Last => Retraction::Last,
            _ => Retraction::Replay,
        }
    }

    /// Whether its result over no rows is zero.
    pub fn counts(&self) -> bool {
        matches!(self.kind, Kind::Count | Kind::Distinct | Kind::ApproximateDistinct)
            && self.result != flow_core::Type::Double
    }

    /// If it takes each value once: the aggregator that gives the same, if it is given each value once.
    pub fn after_distinct(&self) -> Option<Self> {
        match self.kind {
            Kind::Distinct => Some(Self { kind: Kind::Count, ..self.clone() }),
            _ => self.is_distinct.then(|| Self { is_distinct: false, ..self.clone() }),
        }
    }

    /// The value of a row that it [takes](Self::takes), and what that is ordered by. None if either is null.
    #[inline]
    pub fn argument(&self, row: &[Value]) -> Result<Option<(Value, Value)>, EvalError> {
        let value = self.value.value(&[row, &[]])?;
        let by = self.by.as_ref().map(|by| by.value(&[row, &[]])).transpose()?;
        let is_taken = !value.is_null() && by.as_ref().is_none_or(|by| !by.is_null());
        Ok(is_taken.then(|| (value.into_owned(), by.map(Cow::into_owned).unwrap_or_default())))
    }

    #[inline]
    pub fn of_argument(&self, (value, by): (Value, Value)) -> Result<Cell, EvalError> {
        self.of_value(Cow::Owned(value), by, Timestamp::default())
    }

    /// Adds a row that it [takes](Self::takes) without making a cell of it, which works for counts and for integers of a plain
    /// column once `cell` has begun. It says whether it has.
    #[inline]
    pub fn add_in_place(&self, cell: &mut Cell, row: &[Value]) -> bool {
        match (&self.kind, cell, self.value.plain(&[row, &[]])) {
            (Kind::Count, Cell::Count(count), Some(value)) if !value.is_null() => *count += 1,
            (Kind::Sum, Cell::Sum(high, low), Some(&Value::Int64(number))) => {
                (*high, *low) = halves(total(*high, *low) + i128::from(number))
            }
            (Kind::Min, Cell::Value(Value::Int64(least)), Some(&Value::Int64(number))) => {
                *least = number.min(*least)
            }
            (Kind::Max, Cell::Value(Value::Int64(most)), Some(&Value::Int64(number))) => {
                *most = number.max(*most)
            }
            _ => return false,
        }
        true
    }

    /// What undoes the merging of `cell`.
    #[inline]
    pub fn inverse(cell: Cell) -> Cell {
        match cell {
            Cell::Count(count) => Cell::Count(-count),
            Cell::Sum(high, low) => Cell::sum(-total(high, low)),
            Cell::WideSum(sum) => Cell::WideSum(Box::new(to_quarters(-of_quarters(&sum)))),
            Cell::Value(Value::Double(sum)) => Cell::Value(Value::Double(-sum)),
            Cell::Moments(moments) => Cell::Moments(Box::new(moments.negated())),
            other => other,
        }
    }

    /// What it keeps, in words that checkpoints hold. `column` names the columns that it reads.
    pub fn describe(&self, column: &dyn Fn(usize, usize) -> String) -> String {
        let name = match &self.kind {
            Kind::Count | Kind::Distinct => "count".to_owned(),
            Kind::Sum => "sum".to_owned(),
            Kind::Min => "min".to_owned(),
            Kind::Max => "max".to_owned(),
            Kind::MinBy => "first".to_owned(),
            Kind::MaxBy => "max_by".to_owned(),
            Kind::Last => "last".to_owned(),
            Kind::List => "list".to_owned(),
            Kind::Nth { count, from_end } => format!("{}_{count}", if *from_end { "last" } else { "first" }),
            Kind::Variance { is_of_sample } => format!("var_{}", if *is_of_sample { "samp" } else { "pop" }),
            Kind::ApproximateDistinct => "approx_count_distinct".to_owned(),
            Kind::Percentile(fraction) => format!("percentile_{fraction}"),
            Kind::Custom(_) => self.sql.split('(').next().unwrap_or_default().to_owned(),
        };
        let distinct = if self.after_distinct().is_some() { "DISTINCT " } else { "" };
        let by = self.by.iter().map(|by| format!(" BY {}", by.describe(column))).collect::<String>();
        let filter = self
            .filter
            .iter()
            .map(|filter| format!(" WHERE {}", filter.describe(column)))
            .collect::<String>();
        format!("{name}({distinct}{}{by}{filter})", self.value.describe(column))
    }
}
