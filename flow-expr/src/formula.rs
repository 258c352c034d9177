//! Whole conditions and select lists, as a step uses them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use flow_core::{BadRow, BoxError, Column, Fallible, Row, RowError, Schema, Type, Value};

use crate::error::{EvalError, Failure};
use crate::expr::{Expr, Op, Rows};

/// An expression that knows how to describe its own failure.
#[derive(Clone)]
pub struct Formula {
    pub expr: Expr,
    pub origin: Arc<Origin>,
}

pub struct Origin {
    /// As it was written.
    pub sql: String,
    pub step: String,
    pub secrets: Secrets,
}

impl Formula {
    #[must_use]
    pub fn with(&self, expr: Expr) -> Self {
        Self { expr, origin: self.origin.clone() }
    }

    /// A [`BadRow`], so that it goes to the step's `errors`.
    #[cold]
    pub fn failure(&self, error: &EvalError, raw: impl ToString) -> BoxError {
        let Origin { sql, step, secrets } = &*self.origin;
        let error = secrets.scrub(&error.to_string());
        BadRow::new(sql, format_args!("{error}, in `{step}`"), raw.to_string()).into()
    }

    #[inline]
    pub fn holds(&self, rows: &Rows<'_>, raw: impl FnOnce() -> String) -> Fallible<bool> {
        self.expr.truth(rows).map(|truth| truth == Some(true)).map_err(|error| self.failure(&error, raw()))
    }

    #[inline]
    pub fn all_hold(conditions: &[Self], rows: &Rows<'_>, raw: impl Fn() -> String) -> Fallible<bool> {
        for condition in conditions {
            if !condition.holds(rows, &raw)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Puts its value in `place`, which is null. Each move of a value through a `Result` would cost as much as an operator.
    #[inline]
    fn store(&self, rows: &Rows<'_>, place: &mut Value, raw: impl FnOnce() -> String) -> Fallible {
        match self.expr.plain(rows) {
            Some(&Value::Int64(number)) => std::mem::forget(std::mem::replace(place, Value::Int64(number))),
            Some(value) => std::mem::forget(std::mem::replace(place, value.clone())),
            None => match self.expr.value(rows) {
                Ok(Cow::Owned(ref mut value)) => std::mem::swap(place, value),
                Ok(Cow::Borrowed(value)) => *place = value.clone(),
                Err(error) => return Err(self.failure(&error, raw())),
            },
        }
        Ok(())
    }

    #[inline]
    pub fn value(&self, rows: &Rows<'_>, raw: impl FnOnce() -> String) -> Fallible<Value> {
        self.expr.value(rows).map(|value| value.into_owned()).map_err(|error| self.failure(&error, raw()))
    }
}

/// A formula for each column of a schema.
#[derive(Clone)]
pub struct Projection {
    pub schema: Schema,
    pub formulas: Vec<Formula>,
    /// The columns of any size that it computes. A chain of steps could double one again and again.
    growing: Vec<usize>,
    row_size: usize,
    /// For each column: the input's column that it may take and need not copy, since no later one is the same.
    taken: Vec<Option<usize>>,
    /// The swaps that bring the taken columns to their places in the input's own row.
    swaps: Vec<(usize, usize)>,
    /// The places of the other columns.
    computed: Vec<usize>,
}

fn swaps_for(taken: &[Option<usize>]) -> Vec<(usize, usize)> {
    let width = taken.iter().flatten().map(|column| column + 1).fold(taken.len(), usize::max);
    let (mut column_at, mut place_of): (Vec<_>, Vec<_>) = (0..width).map(|place| (place, place)).unzip();
    let swap = |(place, column): (usize, &Option<usize>)| {
        let other = place_of[(*column)?];
        place_of.swap((*column)?, column_at[place]);
        column_at.swap(place, other);
        (place != other).then_some((place, other))
    };
    taken.iter().enumerate().filter_map(swap).collect()
}

impl Projection {
    pub fn new(
        columns: impl IntoIterator<Item = (Column, Formula)>,
        row_size: usize,
    ) -> Result<Self, RowError> {
        let (columns, formulas): (Vec<Column>, Vec<Formula>) = columns.into_iter().unzip();
        let has_any_size = |kind: &Type| {
            matches!(kind, Type::String | Type::Bytes | Type::Json | Type::List(_) | Type::Map(..))
        };
        let is_computed =
            |expr: &Expr| matches!(expr, Expr::Apply(op, _) if !matches!(op, Op::Field(_) | Op::Item));
        let growing = (0..columns.len())
            .filter(|&index| columns[index].kind().has(&has_any_size) && is_computed(&formulas[index].expr));
        let growing = growing.collect();
        let mut seen = BTreeSet::new();
        let last_use = |formula: &Formula| match formula.expr {
            Expr::Slot { index, .. } => seen.insert(index).then_some(index),
            _ => None,
        };
        let mut taken: Vec<_> = formulas.iter().rev().map(last_use).collect();
        taken.reverse();
        let swaps = swaps_for(&taken);
        let computed = (0..taken.len()).filter(|&place| taken[place].is_none()).collect();
        Ok(Self { growing, schema: Schema::new(columns)?, formulas, row_size, taken, swaps, computed })
    }

    #[inline]
    pub fn row(&self, rows: &Rows<'_>, raw: impl Fn() -> String) -> Fallible<Row> {
        let mut row = Row::nulls(self.schema);
        for (value, formula) in row.values_mut().iter_mut().zip(&self.formulas) {
            formula.store(rows, value, &raw)?;
        }
        self.check_sizes(&row, raw).map(|()| row)
    }

    /// The same for one row, whose values are moved and not copied.
    #[inline]
    pub fn of_owned(&self, mut input: Row) -> Fallible<Row> {
        // A narrow row is better made anew, since it then needs no allocation.
        let (width, own_width) = (input.values().len(), self.taken.len());
        if own_width <= width
            && (own_width > 4 || width <= 4)
            && self.computed.len() <= 4
            && self.growing.is_empty()
        {
            return self.in_place(input);
        }
        // What may fail comes first, while the input is still whole for the message.
        let (mut row, rows, raw) = (Row::nulls(self.schema), [input.values(); 2], || input.to_string());
        for ((value, formula), taken) in row.values_mut().iter_mut().zip(&self.formulas).zip(&self.taken) {
            if taken.is_none() {
                formula.store(&rows, value, raw)?;
            }
        }
        self.check_sizes(&row, raw)?;
        for (value, taken) in row.values_mut().iter_mut().zip(&self.taken) {
            if let Some(own) = taken.and_then(|index| input.values_mut().get_mut(index)) {
                std::mem::swap(value, own);
            }
        }
        Ok(row)
    }

    #[inline]
    fn in_place(&self, mut row: Row) -> Fallible<Row> {
        if self.computed.is_empty() {
            self.swaps.iter().for_each(|&(place, other)| row.values_mut().swap(place, other));
            return Ok(row.with_schema(self.schema));
        }
        let mut computed = [const { Value::Null }; 4];
        for (value, &place) in computed.iter_mut().zip(&self.computed) {
            self.formulas[place].store(&[row.values(); 2], value, || row.to_string())?;
        }
        let values = row.values_mut();
        self.swaps.iter().for_each(|&(place, other)| values.swap(place, other));
        computed
            .iter_mut()
            .zip(&self.computed)
            .for_each(|(value, &place)| std::mem::swap(value, &mut values[place]));
        Ok(row.with_schema(self.schema))
    }

    #[inline]
    fn check_sizes(&self, row: &Row, raw: impl Fn() -> String) -> Fallible {
        for &index in &self.growing {
            let size = row.values()[index].heap_size();
            if size > self.row_size {
                return Err(self.formulas[index]
                    .failure(&Failure::TooLarge { size, limit: self.row_size }.into(), raw()));
            }
        }
        Ok(())
    }

    pub fn may_grow(&self) -> bool {
        !self.growing.is_empty()
    }

    /// Whether it gives a row of `input` as it is.
    pub fn keeps(&self, input: Schema) -> bool {
        let is_in_place = |(place, formula): (usize, &Formula)| formula.expr == Expr::column(place);
        self.schema == input && self.formulas.iter().enumerate().all(is_in_place)
    }
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_separator).filter(|word| !word.is_empty())
}

fn is_separator(c: char) -> bool {
    !c.is_alphanumeric() && c != '_'
}

/// The words that variables have brought into some SQL.
#[derive(Debug, Clone, Default)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    /// Of texts, each as it was written and with its variables expanded.
    pub fn of<'a>(texts: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let brought_in = |(written, expanded)| {
            let known: BTreeSet<&str> = words(written).collect();
            words(expanded).filter(move |word| !known.contains(word)).map(str::to_owned)
        };
        Self(texts.into_iter().flat_map(brought_in).collect())
    }

    /// A message that may quote parts of the SQL, with those words left out.
    pub fn scrub(&self, message: &str) -> String {
        let scrub_piece = |piece: &str| {
            let word = piece.trim_end_matches(is_separator);
            if self.0.contains(word) { format!("...{}", &piece[word.len()..]) } else { piece.to_owned() }
        };
        message.split_inclusive(is_separator).map(scrub_piece).collect()
    }
}
