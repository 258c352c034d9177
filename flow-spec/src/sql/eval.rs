//! A checked expression, and its value for a row.

use std::borrow::Cow;
use std::cmp::Ordering;

use flow_core::{Type, Value};
use smallvec::SmallVec;

use super::numbers::{self, Arithmetic};
use super::{EvalError, cast};

/// What an expression reads: one row, or two for a join. An empty one reads as nulls.
pub(crate) type Rows<'a> = [&'a [Value]; 2];

/// A function that is null if any argument is, and so never sees one.
pub(crate) type Strict = fn(&[Cow<'_, Value>]) -> Result<Value, EvalError>;

#[derive(Clone)]
pub(crate) enum Expr {
    Literal(Value),
    Slot {
        row: usize,
        index: usize,
    },
    Arithmetic {
        operator: Arithmetic,
        operands: Box<[Self; 2]>,
        unsigned: bool,
    },
    /// Whether it holds for less, equal and greater.
    Compare {
        holds: [bool; 3],
        operands: Box<[Self; 2]>,
    },
    /// `AND` stops at a false and `OR` at a true.
    Logic {
        decisive: bool,
        operands: Vec<Self>,
    },
    Not(Box<Self>),
    IsNull(Box<Self>),
    /// Equal, or both null.
    Same(Box<[Self; 2]>),
    /// Each operand is evaluated once, so that nesting these does not multiply the work.
    Between(Box<[Self; 3]>),
    NullIf(Box<[Self; 2]>),
    In {
        operand: Box<Self>,
        sorted_literals: Vec<Value>,
        others: Vec<Self>,
    },
    /// Without an operand, each arm has a condition in place of a value to compare.
    Case {
        operand: Option<Box<Self>>,
        arms: Vec<(Self, Self)>,
        otherwise: Box<Self>,
    },
    Coalesce(Vec<Self>),
    Cast {
        operand: Box<Self>,
        to: Type,
        or_null: bool,
    },
    Call(Strict, Vec<Self>),
}

static NULL: Value = Value::Null;

impl Expr {
    #[inline]
    pub(crate) fn value<'a>(&'a self, rows: &Rows<'a>) -> Result<Cow<'a, Value>, EvalError> {
        match self {
            Self::Literal(value) => Ok(Cow::Borrowed(value)),
            Self::Slot { row, index } => Ok(Cow::Borrowed(rows[*row].get(*index).unwrap_or(&NULL))),
            _ => self.compute(rows),
        }
    }

    /// True, false or unknown.
    #[inline]
    pub(crate) fn truth(&self, rows: &Rows<'_>) -> Result<Option<bool>, EvalError> {
        if let Self::Compare { holds, operands } = self {
            return Ok(compare(&*operands[0].value(rows)?, &*operands[1].value(rows)?)
                .map(|order| holds[(order as isize + 1) as usize]));
        }
        Ok(if let Value::Boolean(flag) = *self.value(rows)? { Some(flag) } else { None })
    }

    fn compute<'a>(&'a self, rows: &Rows<'a>) -> Result<Cow<'a, Value>, EvalError> {
        Ok(Cow::Owned(match self {
            Self::Literal(_) | Self::Slot { .. } => return self.value(rows),
            Self::Arithmetic { operator, operands, unsigned } => {
                numbers::apply(*operator, &*operands[0].value(rows)?, &*operands[1].value(rows)?, *unsigned)?
            }
            Self::Compare { .. } => self.truth(rows)?.into(),
            Self::Logic { decisive, operands } => {
                decide(*decisive, operands.iter().map(|operand| operand.truth(rows)))?.into()
            }
            Self::Not(operand) => operand.truth(rows)?.map(|flag| !flag).into(),
            Self::IsNull(operand) => operand.value(rows)?.is_null().into(),
            Self::Same(operands) => (operands[0].value(rows)? == operands[1].value(rows)?).into(),
            Self::Between(operands) => {
                let value = operands[0].value(rows)?;
                let bounds = [(&operands[1], Ordering::Less), (&operands[2], Ordering::Greater)];
                decide(
                    false,
                    bounds.into_iter().map(|(bound, outside)| {
                        Ok(compare(&value, &*bound.value(rows)?).map(|order| order != outside))
                    }),
                )?
                .into()
            }
            Self::NullIf(operands) => {
                let value = operands[0].value(rows)?;
                return Ok(if value == operands[1].value(rows)? { Cow::Borrowed(&NULL) } else { value });
            }
            Self::In { operand, sorted_literals, others } => match &*operand.value(rows)? {
                Value::Null => Value::Null,
                value if sorted_literals.binary_search(value).is_ok() => true.into(),
                value => decide(
                    true,
                    others.iter().map(|other| Ok(compare(value, &*other.value(rows)?).map(Ordering::is_eq))),
                )?
                .into(),
            },
            Self::Case { operand, arms, otherwise } => {
                let wanted =
                    operand.as_ref().map_or(Ok(Cow::Owned(true.into())), |operand| operand.value(rows))?;
                for (when, then) in arms {
                    if compare(&wanted, &*when.value(rows)?) == Some(Ordering::Equal) {
                        return then.value(rows);
                    }
                }
                return otherwise.value(rows);
            }
            Self::Coalesce(operands) => {
                let mut values = operands.iter().map(|operand| operand.value(rows));
                return values
                    .find(|value| !value.as_ref().is_ok_and(|value| value.is_null()))
                    .unwrap_or(Ok(Cow::Borrowed(&NULL)));
            }
            Self::Cast { operand, to, or_null } => cast::convert(&*operand.value(rows)?, to)
                .or_else(|error| if *or_null { Ok(Value::Null) } else { Err(error) })?,
            Self::Call(function, arguments) => {
                let values: SmallVec<[_; 3]> =
                    arguments.iter().map(|argument| argument.value(rows)).collect::<Result<_, _>>()?;
                if values.iter().any(|value| value.is_null()) { Value::Null } else { function(&values)? }
            }
        }))
    }
}

#[inline]
fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    (!left.is_null() && !right.is_null()).then(|| left.cmp(right))
}

fn decide(
    decisive: bool,
    truths: impl Iterator<Item = Result<Option<bool>, EvalError>>,
) -> Result<Option<bool>, EvalError> {
    let mut so_far = Some(!decisive);
    for truth in truths {
        match truth? {
            Some(flag) if flag == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => so_far = None,
        }
    }
    Ok(so_far)
}
