//! How a cell is made from a row, merged with another, and turned into a value.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use ethnum::I256;
use flow_core::{BoxError, Decimal, Timestamp, Type, Value};

use super::cell::{Cell, CustomAggregate, total};
use super::sketches::{Distincts, Moments, Quantiles};
use crate::arithmetic::wide;
use crate::error::{EvalError, Failure, Outcome};
use crate::expr::Expr;
use crate::settings::Settings;

#[derive(Clone)]
pub(crate) enum Kind {
    Count,
    /// A count of distinct values.
    Distinct,
    Sum,
    Min,
    Max,
    /// Of ties, the earliest. With nothing to order by, that is `first`.
    MinBy,
    MaxBy,
    Last,
    List,
    /// It keeps the first so many values, or the last, and gives the one of those that is furthest from that end.
    Nth {
        count: usize,
        from_end: bool,
    },
    Variance {
        is_of_sample: bool,
    },
    ApproximateDistinct,
    Percentile(f64),
    Custom(Arc<dyn CustomAggregate>),
}

#[derive(Clone)]
pub struct Aggregator {
    pub(crate) kind: Kind,
    pub input: Type,
    pub result: Type,
    /// A row for which it is null is skipped.
    pub value: Expr,
    pub by: Option<Expr>,
    pub filter: Option<Expr>,
    /// Whether it takes each value once. It then keeps a list, and works its result out at the end.
    pub is_distinct: bool,
    /// The call that it serves, in one spelling.
    pub sql: String,
    pub(crate) settings: Arc<Settings>,
}

pub(super) fn to_quarters(sum: I256) -> [u64; 4] {
    let (high, low) = sum.into_words();
    [(high >> 64) as u64, high as u64, (low >> 64) as u64, low as u64]
}

pub(super) fn of_quarters(quarters: &[u64; 4]) -> I256 {
    I256::from_words(total(quarters[0] as i64, quarters[1]), total(quarters[2] as i64, quarters[3]))
}

impl Aggregator {
    /// Whether what it keeps grows with its input.
    pub fn collects(&self) -> bool {
        self.is_list() || matches!(self.kind, Kind::Distinct)
    }

    /// Whether it keeps every value.
    pub fn is_list(&self) -> bool {
        self.is_distinct || matches!(self.kind, Kind::List)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        std::mem::discriminant(&self.kind) == std::mem::discriminant(&other.kind)
            && self.sql == other.sql
            && self.value == other.value
    }

    /// The expressions that it evaluates for each row.
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        [&mut self.value].into_iter().chain(&mut self.by).chain(&mut self.filter)
    }

    /// Whether its cell stays small, and is the same wherever its rows are cut into parts that are then merged.
    pub fn merges_exactly(&self) -> bool {
        let is_exact = match self.kind {
            Kind::Count | Kind::Min | Kind::Max | Kind::MinBy | Kind::MaxBy | Kind::Last => true,
            Kind::Sum => self.input != Type::Double,
            _ => false,
        };
        is_exact && !self.is_distinct
    }

    /// Whether `row` passes its `FILTER`.
    #[inline]
    pub fn takes(&self, row: &[Value]) -> Result<bool, EvalError> {
        self.filter.as_ref().map_or(Ok(true), |filter| Ok(filter.truth(&[row, &[]])? == Some(true)))
    }

    /// Whether a sum of its decimals could outgrow 128 bits.
    pub(super) fn is_wide(&self) -> bool {
        matches!(self.input, Type::Decimal { precision: 19.., .. })
    }

    #[cold]
    fn failed(&self, source: BoxError) -> EvalError {
        Failure::Registered { function: self.sql.split('(').next().unwrap_or_default().to_owned(), source }
            .into()
    }

    /// The state for one row alone, which is empty if the row is skipped.
    #[inline]
    pub fn of_row(&self, row: &[Value], time: Timestamp) -> Result<Cell, EvalError> {
        // Flink's aggregates go by arrival, which is how rows of one time are taken.
        let (rows, time) = ([row, &[]], if self.settings.is_flink() { Timestamp::default() } else { time });
        if !self.takes(row)? {
            return Ok(Cell::EMPTY);
        }
        let value = self.value.value(&rows)?;
        match self.by.as_ref().filter(|_| !value.is_null()).map(|by| by.value(&rows)).transpose()? {
            _ if value.is_null() => Ok(Cell::EMPTY),
            _ if self.is_distinct => Ok(Cell::List(Box::new(vec![(time, value.into_owned())]))),
            Some(by) if by.is_null() => Ok(Cell::EMPTY),
            by => self.of_value(value, by.map(Cow::into_owned).unwrap_or_default(), time),
        }
    }

    #[inline]
    pub(super) fn of_value(&self, value: Cow<'_, Value>, by: Value, time: Timestamp) -> Outcome<Cell> {
        Ok(match (&self.kind, &*value) {
            (Kind::Count, _) => Cell::Count(1),
            (Kind::Sum, Value::Decimal(number)) if self.is_wide() => {
                Cell::WideSum(Box::new(to_quarters(number.units().into())))
            }
            (Kind::Sum, Value::Decimal(number)) => Cell::sum(number.units()),
            (Kind::Sum, number) if let Some(number) = wide(number) => Cell::sum(number),
            (Kind::Sum | Kind::Min | Kind::Max, _) => Cell::Value(value.into_owned()),
            (Kind::Distinct, _) => Cell::Distinct(Box::new([value.into_owned()].into())),
            (Kind::List | Kind::Nth { .. }, _) => Cell::List(Box::new(vec![(time, value.into_owned())])),
            (Kind::MinBy | Kind::MaxBy | Kind::Last, _) => {
                Cell::Best(Box::new((value.into_owned(), by, time)))
            }
            (Kind::Variance { .. }, Value::Double(number)) => Cell::Moments(Box::new(Moments::of(*number))),
            (Kind::Percentile(_), Value::Double(number)) if !number.is_nan() => {
                Cell::Quantiles(Box::new(Quantiles::of(*number)))
            }
            (Kind::Variance { .. } | Kind::Percentile(_), _) => Cell::EMPTY,
            (Kind::ApproximateDistinct, value) => Cell::Distincts(Box::new(Distincts::of(value))),
            (Kind::Custom(custom), arguments) => custom
                .of_row(arguments, time)
                .map_err(|error| self.failed(error))?
                .map_or(Cell::EMPTY, |state| Cell::Custom(Box::new(state))),
        })
    }

    /// Adds the state of rows that came later. Only a registered aggregate can fail here.
    #[inline]
    pub fn merge(&self, cell: &mut Cell, later: &Cell) -> Result<(), EvalError> {
        let mut replaces = false;
        match (&mut *cell, later) {
            (Cell::Count(count), Cell::Count(more)) => *count += more,
            (Cell::Sum(high, low), Cell::Sum(other_high, other_low)) => {
                *cell = Cell::sum(total(*high, *low) + total(*other_high, *other_low))
            }
            (Cell::Unknown(()), _) | (_, Cell::Value(Value::Null)) => {}
            (Cell::Value(Value::Null), _) | (_, Cell::Unknown(())) => replaces = true,
            (Cell::Value(Value::Double(sum)), Cell::Value(Value::Double(more)))
                if matches!(self.kind, Kind::Sum) =>
            {
                *sum += more
            }
            (Cell::Value(old), Cell::Value(new)) => {
                replaces = if matches!(self.kind, Kind::Min) { new < old } else { new > old }
            }
            (Cell::Best(old), Cell::Best(new)) => {
                replaces = match self.kind {
                    Kind::MinBy => (&new.1, new.2) < (&old.1, old.2),
                    Kind::MaxBy => (&new.1, old.2) > (&old.1, new.2),
                    _ => new.2 >= old.2,
                }
            }
            (Cell::Distinct(values), Cell::Distinct(more)) => values.extend(more.iter().cloned()),
            (Cell::List(values), Cell::List(more)) => {
                values.extend_from_slice(more);
                match self.kind {
                    Kind::Nth { count, from_end: true } => {
                        drop(values.drain(..values.len().saturating_sub(count)))
                    }
                    Kind::Nth { count, .. } => values.truncate(count),
                    _ => {}
                }
            }
            (Cell::WideSum(sum), Cell::WideSum(more)) => {
                **sum = to_quarters(of_quarters(sum) + of_quarters(more))
            }
            (Cell::Moments(moments), Cell::Moments(more)) => moments.merge(more),
            (Cell::Distincts(sketch), Cell::Distincts(more)) => sketch.merge(more),
            (Cell::Quantiles(sketch), Cell::Quantiles(more)) => sketch.merge(more),
            (Cell::Custom(state), Cell::Custom(more)) if let Kind::Custom(custom) = &self.kind => {
                custom.merge(state, more).map_err(|error| self.failed(error))?;
            }
            (Cell::Parted(parted), Cell::Parted(more)) => {
                parted.0.extend(&more.0);
                self.merge(&mut parted.1, &more.1)?;
            }
            (Cell::Parted(parted), _) => self.merge(&mut parted.1, later)?,
            (_, Cell::Parted(_)) => {
                *cell = Cell::Parted(Box::new((Vec::new(), std::mem::replace(cell, Cell::EMPTY))));
                self.merge(cell, later)?;
            }
            _ => unreachable!("a job refuses to resume with other aggregates"),
        }
        if replaces {
            cell.clone_from(later);
        }
        Ok(())
    }

    #[inline]
    pub fn finish(&self, cell: Cell) -> Result<Value, EvalError> {
        let as_double = self.result == Type::Double;
        Ok(match (cell, &self.kind) {
            (Cell::Count(count), _) if as_double => (count as f64).into(),
            (Cell::Count(count), _) => count.into(),
            (Cell::Value(Value::Null), Kind::Count | Kind::Distinct | Kind::ApproximateDistinct)
                if !as_double =>
            {
                Value::Int64(0)
            }
            (Cell::Value(Value::Null), Kind::List) => Value::List([].into()),
            (Cell::Value(Value::Null), Kind::Custom(custom)) => {
                custom.finish(None).map_err(|error| self.failed(error))?
            }
            (Cell::Value(value), _) => value,
            (Cell::Sum(high, low), _) if as_double => (total(high, low) as f64).into(),
            (Cell::Sum(high, low), _) => self.exact_sum(Some(total(high, low)))?,
            (Cell::WideSum(sum), _) => self.exact_sum(of_quarters(&sum).try_into().ok())?,
            (Cell::Best(best), _) => best.0,
            (Cell::Distinct(values), _) => Value::Int64(values.len() as i64),
            (Cell::List(mut values), &Kind::Nth { count, from_end }) => match values.len() == count {
                true => values.swap_remove(if from_end { 0 } else { count - 1 }).1,
                false => Value::Null,
            },
            (Cell::List(mut values), _) => {
                values.sort_by_key(|(time, _)| *time);
                if self.is_distinct {
                    self.of_distinct(&values)?
                } else {
                    Value::List(values.into_iter().map(|(_, value)| value).collect())
                }
            }
            (Cell::Moments(moments), Kind::Variance { is_of_sample }) => {
                moments.variance(*is_of_sample).into()
            }
            (Cell::Distincts(sketch), _) => sketch.estimate().into(),
            (Cell::Quantiles(sketch), Kind::Percentile(fraction)) => sketch.at(*fraction).into(),
            (Cell::Custom(state), Kind::Custom(custom)) => {
                custom.finish(Some(*state)).map_err(|error| self.failed(error))?
            }
            (Cell::Unknown(()), _) => Value::Null,
            _ => unreachable!("a window gathers its parts before it fires, and each kind has its own cell"),
        })
    }

    fn exact_sum(&self, units: Option<i128>) -> Outcome {
        let values = || format!("the value of {}", self.sql);
        match self.result {
            Type::Decimal { scale, .. } => self.settings.decimal(
                units.and_then(|units| Decimal::new(units, scale)),
                &self.result,
                values,
            ),
            _ => self.settings.integer(units.unwrap_or(i128::MAX), &self.result, values),
        }
    }

    fn of_distinct(&self, values: &[(Timestamp, Value)]) -> Outcome {
        let plain = Self { is_distinct: false, ..self.clone() };
        let mut seen = BTreeSet::new();
        let mut cell = Cell::EMPTY;
        for (time, value) in values.iter().filter(|(_, value)| seen.insert(value)) {
            plain.merge(&mut cell, &plain.of_value(Cow::Borrowed(value), Value::Null, *time)?)?;
        }
        plain.finish(cell)
    }
}
