//! An expression with its type, and how types are brought together.

use std::sync::Arc;

use flow_core::{Column, Decimal, Fallible, Schema, Type, Value};

use crate::arithmetic::{decimal_type_of, digits_of, is_number};
use crate::calendar::{has_date, is_instant};
use crate::call::{Call, Calling, Run};
use crate::cast::Cast;
use crate::error::SqlError;
use crate::expr::{Expr, Op};
use crate::settings::Settings;
use crate::syntax::Length;

#[derive(Clone)]
pub struct Typed {
    pub expr: Expr,
    /// None for a bare `NULL`, which goes with any type.
    pub kind: Option<Type>,
    /// A document's number as it was written. Beside a decimal it is that, and no double.
    pub(crate) exact: Option<Decimal>,
}

impl Typed {
    pub const NULL: Self = Self { expr: Expr::NULL, kind: None, exact: None };

    pub fn new(expr: Expr, kind: Type) -> Self {
        Self { expr, kind: Some(kind), exact: None }
    }

    pub fn slot(row: usize, index: usize, kind: Type) -> Self {
        Self::new(Expr::Slot { row, index }, kind)
    }

    pub fn literal(value: impl Into<Value>, kind: Type) -> Self {
        Self::new(Expr::Literal(value.into()), kind)
    }

    /// Another expression of the same type.
    #[must_use]
    pub fn with(&self, expr: Expr) -> Self {
        Self { expr, kind: self.kind.clone(), exact: None }
    }

    /// A column of bare nulls holds text.
    pub fn column_type(&self) -> Type {
        self.kind.clone().unwrap_or(Type::String)
    }

    pub fn as_literal(&self) -> Option<&Value> {
        if let Expr::Literal(value) = &self.expr { Some(value) } else { None }
    }

    /// Whether its type meets `condition`, or it has none.
    pub(crate) fn is(&self, condition: impl FnOnce(&Type) -> bool) -> bool {
        self.kind.as_ref().is_none_or(condition)
    }

    pub(crate) fn require(
        self,
        condition: impl FnOnce(&Type) -> bool,
        wanted: &'static str,
        what: impl ToString,
    ) -> Fallible<Self> {
        if self.is(condition) {
            return Ok(self);
        }
        Err(SqlError::Type { what: what.to_string(), wanted, found: self.column_type() }.into())
    }
}

/// Makes checked expressions by the rules of one document or script.
#[derive(Clone)]
pub struct Typing {
    pub settings: Arc<Settings>,
}

impl Typing {
    pub fn cast(&self, value: Typed, to: &Type) -> Fallible<Typed> {
        self.cast_with(value, to, None, false)
    }

    pub(crate) fn cast_with(
        &self,
        value: Typed,
        to: &Type,
        length: Option<Length>,
        or_null: bool,
    ) -> Fallible<Typed> {
        let value = if matches!(to, Type::Decimal { .. }) { as_written(value) } else { value };
        let Some(from) = value.kind.filter(|from| length.is_some() || !is_held_as(from, to)) else {
            return Ok(Typed::new(value.expr, to.clone()));
        };
        let cast =
            Cast::new(&from, to, &self.settings).ok_or_else(|| SqlError::Cast { from, to: to.clone() })?;
        Ok(Typed::new(Op::Cast(Arc::new(cast.with(length, or_null))).of([value.expr]).folded(), to.clone()))
    }

    /// A call of a function that is null if any argument is.
    pub(crate) fn call(
        &self,
        name: &'static str,
        run: Run,
        arguments: impl IntoIterator<Item = Typed>,
        result: Type,
    ) -> Typed {
        self.apply(Call::new(name, run, result, &self.settings), arguments)
    }

    pub(crate) fn call_with_nulls(
        &self,
        name: &'static str,
        run: Run,
        arguments: impl IntoIterator<Item = Typed>,
        result: Type,
    ) -> Typed {
        self.apply(Call::new(name, run, result, &self.settings).calling(Calling::WithNulls), arguments)
    }

    pub(crate) fn apply(&self, call: Call, arguments: impl IntoIterator<Item = Typed>) -> Typed {
        let result = call.result.clone();
        Typed::new(
            Op::Call(Arc::new(call)).of(arguments.into_iter().map(|argument| argument.expr)).folded(),
            result,
        )
    }

    /// The type that holds the values of both, if there is one.
    pub fn common(&self, first: &Type, second: &Type) -> Option<Type> {
        let is_either = |kind: Type| *first == kind || *second == kind;
        Some(match (first, second) {
            _ if first == second => first.clone(),
            _ if let Some((first, second)) = first.integer_range().zip(second.integer_range()) => {
                let widths = [Type::Int16, Type::Int32].into_iter();
                let holds_both = |kind: &Type| {
                    kind.integer_range().is_some_and(|range| range.end() >= first.end().max(second.end()))
                };
                widths.into_iter().find(holds_both).unwrap_or(Type::Int64)
            }
            _ if let Some(((p1, s1), (p2, s2))) = digits_of(first).zip(digits_of(second)) => {
                let whole = (p1 - s1).max(p2 - s2);
                let scale = s1.max(s2).min(38 - whole);
                Type::Decimal { precision: whole + scale, scale }
            }
            _ if is_number(first) && is_number(second) => {
                let has_integer = first.integer_range().or(second.integer_range()).is_some();
                if self.settings.is_flink() && is_either(Type::Float) && has_integer {
                    Type::Float
                } else {
                    Type::Double
                }
            }
            _ if has_date(first) && has_date(second) => {
                let digits = first.fraction_digits().max(second.fraction_digits())?;
                let has_local = matches!(first, Type::DateTime(_)) || matches!(second, Type::DateTime(_));
                match is_instant(first) || is_instant(second) {
                    // A document has no zone by which a datetime would be an instant.
                    true if has_local && !self.settings.is_flink() => return None,
                    true => Type::timestamp(digits),
                    false => Type::DateTime(digits),
                }
            }
            (Type::List(first), Type::List(second)) => Type::List(Box::new(self.common(first, second)?)),
            (Type::Map(first_key, first), Type::Map(second_key, second)) => Type::Map(
                Box::new(self.common(first_key, second_key)?),
                Box::new(self.common(first, second)?),
            ),
            (Type::Struct(first), Type::Struct(second)) if first.len() == second.len() => {
                let pairs = first.columns().iter().zip(second.columns());
                // Fields go by position, so in a document the same names in another order would be mixed up.
                if !self.settings.is_flink()
                    && pairs.clone().any(|(one, other)| {
                        one.name() != other.name() && second.index_of(one.name()).is_some()
                    })
                {
                    return None;
                }
                let fields = pairs.map(|(one, other)| {
                    Some(Column::new(one.name(), self.common(one.kind(), other.kind())?))
                });
                Type::Struct(Schema::new(fields.collect::<Option<Vec<_>>>()?).ok()?)
            }
            _ => return None,
        })
    }

    /// Gives literals the type of the other operands where they can stand for such a value.
    pub(crate) fn adapted(&self, operands: Vec<Typed>) -> Vec<Typed> {
        let find = |condition: &dyn Fn(&Type) -> bool| {
            operands.iter().filter_map(|operand| operand.kind.clone()).find(|kind| condition(kind))
        };
        let time = find(&|kind| has_date(kind) || *kind == Type::Time);
        let has_decimal = find(&|kind| matches!(kind, Type::Decimal { .. })).is_some();
        let has_unsigned = find(&|kind| *kind == Type::UInt64).is_some();
        let adapt = |operand: Typed| match (operand.as_literal(), &time) {
            (Some(Value::String(_)), Some(time)) => {
                // Text may be finer than the value that it is compared with, and is not cut.
                let finest = match time {
                    Type::DateTime(_) => Type::DateTime(9),
                    Type::NanoTimestamp(_) => Type::NanoTimestamp(9),
                    other => other.clone(),
                };
                let [own, finest] = [time, &finest].map(|kind| {
                    self.cast(operand.clone(), kind).ok().filter(|cast| cast.as_literal().is_some())
                });
                own.filter(|own| finest.as_ref().is_none_or(|finest| own.expr == finest.expr))
                    .or(finest)
                    .unwrap_or(operand)
            }
            _ if has_decimal => as_written(operand),
            (Some(&Value::Int64(number @ 0..)), _) if has_unsigned => {
                Typed::literal(number as u64, Type::UInt64)
            }
            _ => operand,
        };
        operands.into_iter().map(adapt).collect()
    }

    pub(crate) fn common_of<'a>(&self, kinds: impl IntoIterator<Item = &'a Type>) -> Fallible<Option<Type>> {
        kinds.into_iter().try_fold(None, |so_far: Option<Type>, kind| match so_far {
            None => Ok(Some(kind.clone())),
            Some(first) => Ok(Some(
                self.common(&first, kind).ok_or_else(|| SqlError::Mixed { first, second: kind.clone() })?,
            )),
        })
    }

    /// Brings operands to one type, which is none if all are bare nulls.
    pub fn unified(&self, operands: Vec<Typed>) -> Fallible<(Vec<Typed>, Option<Type>)> {
        let operands = self.adapted(operands);
        let Some(common) = self.common_of(operands.iter().filter_map(|operand| operand.kind.as_ref()))?
        else {
            return Ok((operands, None));
        };
        Ok((
            operands.into_iter().map(|operand| self.cast(operand, &common)).collect::<Fallible<_>>()?,
            Some(common),
        ))
    }

    /// Brings operands to types whose equal values are equal keys. Integers of any sign, and decimals of any scale, are so
    /// already, and a cast could overflow. JSON is left as it is written.
    pub fn keyed_alike(&self, operands: Vec<Typed>) -> Fallible<Vec<Typed>> {
        let operands = self.adapted(operands);
        let common = self.common_of(operands.iter().filter_map(|operand| operand.kind.as_ref()))?;
        let convert = |operand: Typed| match (&common, operand.kind.as_ref().and_then(digits_of)) {
            (Some(Type::Decimal { .. }), Some((precision, scale))) => {
                self.cast(operand, &Type::Decimal { precision, scale })
            }
            (Some(common), _) if common.integer_range().is_none() => self.cast(operand, common),
            _ => Ok(operand),
        };
        operands.into_iter().map(convert).collect()
    }

    /// The same, and JSON compares by its value.
    pub(crate) fn comparable(&self, operands: Vec<Typed>) -> Fallible<Vec<Expr>> {
        Ok(self.keyed_alike(operands)?.into_iter().map(|operand| self.by_value(operand).expr).collect())
    }

    /// With any JSON in it in the one spelling that equal values have.
    pub(crate) fn by_value(&self, value: Typed) -> Typed {
        match value.kind.clone().filter(has_json) {
            Some(kind) => self.call("$canonical", |of| Ok(canonical(of.value(0))), [value], kind),
            None => value,
        }
    }
}

pub fn has_json(kind: &Type) -> bool {
    kind.has(&|part| *part == Type::Json)
}

/// `value` with any JSON in it in the one spelling that equal values have.
pub fn canonical(value: &Value) -> Value {
    match value {
        Value::Json(json) => Value::Json(flow_format::engine::canonical_json(json).into()),
        Value::List(items) => Value::List(items.iter().map(canonical).collect()),
        Value::Map(entries) => {
            Value::map(entries.iter().map(|(key, value)| (canonical(key), canonical(value))))
        }
        Value::Struct(fields) => {
            flow_core::Row::of_values(fields.schema(), fields.values().iter().map(canonical)).into()
        }
        other => other.clone(),
    }
}

fn as_written(value: Typed) -> Typed {
    value.exact.map_or(value, |exact| Typed::literal(exact, decimal_type_of(exact)))
}

/// Whether every value of `from` is a value of `to` as it stands.
fn is_held_as(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::UInt64, _) | (_, Type::UInt64) => from == to,
        (Type::Decimal { precision, scale }, Type::Decimal { precision: wider, scale: same }) => {
            scale == same && precision <= wider
        }
        (Type::DateTime(digits), Type::DateTime(more))
        | (Type::NanoTimestamp(digits), Type::NanoTimestamp(more)) => digits <= more,
        (Type::List(from), Type::List(to)) => is_held_as(from, to),
        _ => {
            from == to
                || from
                    .integer_range()
                    .zip(to.integer_range())
                    .is_some_and(|(from, to)| from.end() <= to.end())
        }
    }
}
