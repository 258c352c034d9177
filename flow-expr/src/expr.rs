//! A checked expression, and its value for a row.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use flow_core::Value;

use crate::arithmetic::Arithmetic;
use crate::call::Call;
use crate::cast::Cast;
use crate::error::{EvalError, Outcome};

/// What an expression reads: one row, or two for a join. An empty one reads as nulls.
pub type Rows<'a> = [&'a [Value]; 2];

/// Equal expressions have equal values for every row.
#[derive(Clone, PartialEq)]
pub enum Expr {
    Literal(Value),
    Slot { row: usize, index: usize },
    Apply(Op, Box<[Self]>),
}

/// Each evaluates an operand once at most, so that nesting them does not multiply the work.
#[derive(Clone, PartialEq)]
pub enum Op {
    Arithmetic(Arc<Arithmetic>),
    /// Whether it holds for less, equal and greater.
    Compare([bool; 3]),
    And,
    Or,
    Not,
    IsNull,
    /// Equal, or both null.
    Same,
    Between,
    NullIf,
    /// Whether the first operand is among these sorted literals, or the other operands.
    In(Arc<[Value]>),
    /// Any value to compare, then each condition or value with its result, then the result for no match.
    Case {
        has_value: bool,
    },
    Coalesce,
    Cast(Arc<Cast>),
    Field(usize),
    /// Of a list by position from 1, or of a map by key.
    Item,
    Call(Arc<Call>),
}

impl Op {
    pub const EQUAL: Self = Self::Compare([false, true, false]);

    pub fn of(self, operands: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::Apply(self, operands.into_iter().collect())
    }
}

static NULL: Value = Value::Null;

impl Expr {
    pub const NULL: Self = Self::Literal(Value::Null);

    /// A column of the first row.
    pub fn column(index: usize) -> Self {
        Self::Slot { row: 0, index }
    }

    pub fn operands(&self) -> &[Self] {
        if let Self::Apply(_, operands) = self { operands } else { &[] }
    }

    /// Calls `visit` with the row and the index of each slot that it reads.
    pub fn for_each_slot(&self, visit: &mut impl FnMut(usize, usize)) {
        match self {
            Self::Slot { row, index } => visit(*row, *index),
            _ => self.operands().iter().for_each(|operand| operand.for_each_slot(visit)),
        }
    }

    /// Whether it reads each of the two rows.
    pub fn reads(&self) -> [bool; 2] {
        let mut reads = [false; 2];
        self.for_each_slot(&mut |row, _| reads.get_mut(row).into_iter().for_each(|is_read| *is_read = true));
        reads
    }

    /// Replaces the outermost parts for which `replacement` gives something.
    #[must_use]
    pub fn replaced(&self, replacement: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        match (replacement(self), self) {
            (Some(other), _) => other,
            (None, Self::Apply(op, operands)) => {
                op.clone().of(operands.iter().map(|operand| operand.replaced(replacement)))
            }
            (None, leaf) => leaf.clone(),
        }
    }

    /// Replaces each slot, given its row and its index.
    #[must_use]
    pub fn with_slots(&self, mut replacement: impl FnMut(usize, usize) -> Self) -> Self {
        self.replaced(&mut |part| {
            if let Self::Slot { row, index } = *part { Some(replacement(row, index)) } else { None }
        })
    }

    /// Whether it may give another value for the same row, as `now()` does.
    pub fn is_volatile(&self) -> bool {
        matches!(self, Self::Apply(Op::Call(call), _) if call.is_volatile())
            || self.operands().iter().any(Self::is_volatile)
    }

    /// Its value, if its operands are literals and that is small. One that fails is left to fail for a row that reaches it.
    pub(crate) fn folded(self) -> Self {
        let is_constant = matches!(self, Self::Apply(..))
            && self.operands().iter().all(|operand| matches!(operand, Self::Literal(_)));
        match is_constant.then(|| self.value(&[&[], &[]])) {
            Some(Ok(value)) if value.heap_size() <= 64 << 10 && !self.is_volatile() => {
                Self::Literal(value.into_owned())
            }
            _ => self,
        }
    }

    #[inline]
    pub fn value<'a>(&'a self, rows: &Rows<'a>) -> Result<Cow<'a, Value>, EvalError> {
        match self {
            Self::Literal(value) => Ok(Cow::Borrowed(value)),
            Self::Slot { row, index } => Ok(Cow::Borrowed(rows[*row].get(*index).unwrap_or(&NULL))),
            Self::Apply(op, operands) => compute(op, operands, rows),
        }
    }

    /// Its value, if that needs no computing.
    #[inline]
    pub(crate) fn plain<'a>(&'a self, rows: &Rows<'a>) -> Option<&'a Value> {
        match self {
            Self::Literal(value) => Some(value),
            Self::Slot { row, index } => Some(rows[*row].get(*index).unwrap_or(&NULL)),
            Self::Apply(..) => None,
        }
    }

    /// True, false or unknown.
    #[inline]
    pub fn truth(&self, rows: &Rows<'_>) -> Result<Option<bool>, EvalError> {
        if let Self::Apply(Op::Compare(holds), operands) = self
            && let [left, right] = &**operands
            && let (Some(left), Some(right)) = (left.plain(rows), right.plain(rows))
        {
            return Ok(meets(holds, left, right));
        }
        self.truth_of_any(rows)
    }

    fn truth_of_any(&self, rows: &Rows<'_>) -> Outcome<Option<bool>> {
        match self {
            Self::Apply(Op::Compare(holds), of) => {
                Ok(meets(holds, &*of[0].value(rows)?, &*of[1].value(rows)?))
            }
            Self::Apply(op @ (Op::And | Op::Or), of) => {
                decide(matches!(op, Op::Or), of.iter().map(|operand| operand.truth(rows)))
            }
            _ => Ok(if let Value::Boolean(flag) = *self.value(rows)? { Some(flag) } else { None }),
        }
    }
}

#[inline]
fn meets(holds: &[bool; 3], left: &Value, right: &Value) -> Option<bool> {
    compare(left, right).map(|order| holds[(order as isize + 1) as usize])
}

fn compute<'a>(op: &'a Op, of: &'a [Expr], rows: &Rows<'a>) -> Outcome<Cow<'a, Value>> {
    Ok(Cow::Owned(match op {
        Op::Arithmetic(arithmetic) => arithmetic.apply(&*of[0].value(rows)?, &*of[1].value(rows)?)?,
        Op::Compare(holds) => meets(holds, &*of[0].value(rows)?, &*of[1].value(rows)?).into(),
        Op::And | Op::Or => {
            decide(matches!(op, Op::Or), of.iter().map(|operand| operand.truth(rows)))?.into()
        }
        Op::Not => of[0].truth(rows)?.map(|flag| !flag).into(),
        Op::IsNull => of[0].value(rows)?.is_null().into(),
        Op::Same => (of[0].value(rows)? == of[1].value(rows)?).into(),
        Op::Between => {
            let value = of[0].value(rows)?;
            let bounds = [(&of[1], Ordering::Less), (&of[2], Ordering::Greater)].into_iter();
            decide(
                false,
                bounds.map(|(bound, outside)| {
                    Ok(compare(&value, &*bound.value(rows)?).map(|order| order != outside))
                }),
            )?
            .into()
        }
        Op::NullIf => {
            let value = of[0].value(rows)?;
            return Ok(if value == of[1].value(rows)? { Cow::Borrowed(&NULL) } else { value });
        }
        Op::In(sorted) => match &*of[0].value(rows)? {
            Value::Null => Value::Null,
            value if sorted.binary_search(value).is_ok() => true.into(),
            value => decide(
                true,
                of[1..].iter().map(|other| Ok(compare(value, &*other.value(rows)?).map(Ordering::is_eq))),
            )?
            .into(),
        },
        Op::Case { has_value } => {
            let wanted = if *has_value { of[0].value(rows)? } else { Cow::Owned(true.into()) };
            let (arms, otherwise) = of[usize::from(*has_value)..].as_chunks();
            for [when, then] in arms {
                if compare(&wanted, &*when.value(rows)?) == Some(Ordering::Equal) {
                    return then.value(rows);
                }
            }
            return otherwise[0].value(rows);
        }
        Op::Coalesce => {
            let mut values = of.iter().map(|operand| operand.value(rows));
            return values
                .find(|value| !value.as_ref().is_ok_and(|value| value.is_null()))
                .unwrap_or(Ok(Cow::Borrowed(&NULL)));
        }
        Op::Cast(cast) => cast.apply(&*of[0].value(rows)?)?,
        Op::Field(index) => {
            return Ok(part_of(of[0].value(rows)?, |whole| {
                if let Value::Struct(row) = whole { row.values().get(*index) } else { None }
            }));
        }
        Op::Item => {
            let subscript = of[1].value(rows)?;
            return Ok(part_of(of[0].value(rows)?, |whole| item(whole, &subscript)));
        }
        // Collecting the arguments would cost more than most functions do.
        Op::Call(call) => match of {
            [only] => call.apply(&[only.value(rows)?])?,
            [first, second] => call.apply(&[first.value(rows)?, second.value(rows)?])?,
            [first, second, third] => {
                call.apply(&[first.value(rows)?, second.value(rows)?, third.value(rows)?])?
            }
            _ => {
                call.apply(&of.iter().map(|argument| argument.value(rows)).collect::<Result<Vec<_>, _>>()?)?
            }
        },
    }))
}

/// Borrows the part if the whole is borrowed, so that a path into a column copies nothing.
fn part_of<'a>(whole: Cow<'a, Value>, find: impl FnOnce(&Value) -> Option<&Value>) -> Cow<'a, Value> {
    match whole {
        Cow::Borrowed(whole) => Cow::Borrowed(find(whole).unwrap_or(&NULL)),
        Cow::Owned(whole) => Cow::Owned(find(&whole).cloned().unwrap_or_default()),
    }
}

fn item<'a>(whole: &'a Value, subscript: &Value) -> Option<&'a Value> {
    match (whole, subscript) {
        (Value::List(items), Value::Int64(position)) => {
            items.get(usize::try_from(*position).ok()?.checked_sub(1)?)
        }
        (Value::List(items), Value::UInt64(position)) => {
            items.get(usize::try_from(*position).ok()?.checked_sub(1)?)
        }
        (Value::Map(entries), key) => {
            entries.binary_search_by(|(own, _)| own.cmp(key)).ok().map(|place| &entries[place].1)
        }
        _ => None,
    }
}

#[inline]
fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    (!left.is_null() && !right.is_null()).then(|| left.cmp(right))
}

/// `AND` is decided by a false and `OR` by a true.
fn decide(decisive: bool, truths: impl Iterator<Item = Outcome<Option<bool>>>) -> Outcome<Option<bool>> {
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
