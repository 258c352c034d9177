//! The types of arithmetic, on numbers and on times, and of paths into nested values.

use std::sync::Arc;

use flow_core::{DateTime, Fallible, Span, Time, Type, Value};

use crate::arithmetic::{Arithmetic, Operator, digits_of, is_number, wide};
use crate::calendar::{NANOS_PER_MILLI, civil, has_date, in_calendar, of_local, outside_calendar};
use crate::call::Arguments;
use crate::error::{Failure, Outcome, SqlError};
use crate::expr::Op;
use crate::typed::{Typed, Typing};

fn is_interval(kind: &Type) -> bool {
    matches!(kind, Type::Interval | Type::Months)
}

impl Typing {
    pub fn arithmetic(&self, operator: Operator, left: Typed, right: Typed) -> Fallible<Typed> {
        let is_about_time = |side: &Typed| {
            side.kind.as_ref().is_some_and(|kind| has_date(kind) || is_interval(kind) || *kind == Type::Time)
        };
        if is_about_time(&left) || is_about_time(&right) {
            return self.time_arithmetic(operator, left, right);
        }
        let what = format_args!("`{}`", operator.symbol());
        let sides = self.adapted(vec![
            left.require(is_number, "a number", what)?,
            right.require(is_number, "a number", what)?,
        ]);
        let common =
            self.common_of(sides.iter().filter_map(|side| side.kind.as_ref()))?.unwrap_or(Type::Int64);
        let digits = |side: &Typed| digits_of(side.kind.as_ref().unwrap_or(&common)).unwrap_or_default();
        let result = match (&common, self.settings.is_flink()) {
            (Type::Decimal { .. }, _) => operator.decimal_type(digits(&sides[0]), digits(&sides[1])),
            (Type::Float, false) => Type::Double,
            (Type::Int8 | Type::Int16 | Type::Int32, false) => Type::Int64,
            (_, true) if operator == Operator::Remainder && common.integer_range().is_some() => {
                sides[1].kind.clone().unwrap_or(common)
            }
            _ => common,
        };
        let sides = if matches!(result, Type::Double | Type::Float) {
            sides.into_iter().map(|side| self.cast(side, &result)).collect::<Fallible<_>>()?
        } else {
            self.keyed_alike(sides)?
        };
        Ok(self.with_result(operator, sides, result))
    }

    /// The sides must be alike, as [`Arithmetic`] says.
    pub(crate) fn with_result(&self, operator: Operator, sides: Vec<Typed>, result: Type) -> Typed {
        let arithmetic = Arithmetic { operator, result: result.clone(), settings: self.settings.clone() };
        Typed::new(
            Op::Arithmetic(Arc::new(arithmetic)).of(sides.into_iter().map(|side| side.expr)).folded(),
            result,
        )
    }

    pub(crate) fn negated(&self, value: Typed) -> Fallible<Typed> {
        let kind = match value.kind.clone() {
            Some(kind) if is_interval(&kind) => {
                return self.time_arithmetic(Operator::Multiply, value, Typed::literal(-1, Type::Int64));
            }
            Some(kind) if self.settings.is_flink() || kind.integer_range().is_none() => kind,
            _ => Type::Int64,
        };
        let negate = |of: &Arguments<'_>| match *of.value(0) {
            Value::Double(number) => Ok(if of.settings.is_flink() { -number } else { 0.0 - number }.into()),
            Value::Float(number) => Ok(if of.settings.is_flink() { -number } else { 0.0 - number }.into()),
            Value::Decimal(number) => Ok((-number).into()),
            ref integer => {
                of.settings.integer(-wide(integer).unwrap_or(0), &of.call.result, || format!("-({integer})"))
            }
        };
        Ok(self.call("$negate", negate, [value.require(is_number, "a number", "`-`")?], kind))
    }

    fn time_arithmetic(&self, operator: Operator, left: Typed, right: Typed) -> Fallible<Typed> {
        use Operator::*;
        let [first, second] = [&left, &right].map(|side| side.kind.clone().unwrap_or(Type::Interval));
        let is_moment = |kind: &Type| has_date(kind) || *kind == Type::Time;
        Ok(match operator {
            Add if is_interval(&first) && is_moment(&second) => {
                return self.time_arithmetic(Add, right, left);
            }
            Multiply if is_number(&first) && is_interval(&second) => {
                return self.time_arithmetic(Multiply, right, left);
            }
            Subtract if is_interval(&second) => {
                return self.time_arithmetic(Add, left, self.negated(self.cast(right, &second)?)?);
            }
            Add if first == second && is_interval(&first) => {
                self.call("$add_intervals", add_intervals, [left, right], first)
            }
            Add if (has_date(&first) && is_interval(&second))
                || (first == Type::Time && second == Type::Interval) =>
            {
                let is_in_days = |span: &Value| matches!(span, Value::Interval(span) if span.as_millis() % 86_400_000 == 0);
                let result = match first {
                    Type::Date
                        if second == Type::Interval
                            && !self.settings.is_flink()
                            && right.as_literal().is_some_and(|span| !is_in_days(span)) =>
                    {
                        Type::DateTime(3)
                    }
                    same => same,
                };
                self.call(SHIFT, shift, [left, right], result)
            }
            Multiply | Divide if is_interval(&first) && is_number(&second) => {
                let right = self.cast(right, &Type::Double)?;
                match operator {
                    Multiply => self.call(
                        "$multiply_interval",
                        |of| scaled(of, |count| count * of.double(1)),
                        [left, right],
                        first,
                    ),
                    _ => self.call("$divide_interval", divide_interval, [left, right], first),
                }
            }
            Subtract if has_date(&first) && has_date(&second) && !self.settings.is_flink() => {
                self.call("$elapsed", elapsed, self.unified(vec![left, right])?.0, Type::Interval)
            }
            _ => {
                let rule = "has no meaning; a time takes an interval, as in t + INTERVAL '1' HOUR";
                return Err(SqlError::Misplaced {
                    name: format!("{first} {} {second}", operator.symbol()),
                    rule,
                }
                .into());
            }
        })
    }

    pub(crate) fn field(&self, value: Typed, name: &str) -> Fallible<Typed> {
        match &value.kind {
            Some(Type::Struct(fields)) => {
                let names = fields.columns().iter().map(|field| field.name());
                let index = fields
                    .index_of(name)
                    .ok_or_else(|| flow_options::engine::Fault::unknown("field", name, names))?;
                Ok(Typed::new(
                    Op::Field(index).of([value.expr]).folded(),
                    fields.columns()[index].kind().clone(),
                ))
            }
            Some(Type::Json) => self.item(value, Typed::literal(name, Type::String)),
            _ => Err(SqlError::Type {
                what: format!("`.{name}`"),
                wanted: "a struct",
                found: value.column_type(),
            }
            .into()),
        }
    }

    pub(crate) fn item(&self, value: Typed, subscript: Typed) -> Fallible<Typed> {
        let is_integer = |kind: &Type| kind.integer_range().is_some();
        let (subscript, kind) = match value.column_type() {
            Type::List(_) if subscript.as_literal() == Some(&Value::Int64(0)) => {
                return Err(SqlError::Literal {
                    literal: "0".to_owned(),
                    wanted: "a position in a list, whose first item is [1]",
                }
                .into());
            }
            Type::List(item) => (subscript.require(is_integer, "an integer", "a list's `[]`")?, *item),
            Type::Map(key, item) => {
                let pair = self.keyed_alike(vec![Typed::slot(0, 0, *key.clone()), subscript.clone()])?;
                let is_as_stored = pair[0].kind.as_ref() == Some(&*key)
                    && matches!(pair[0].expr, crate::expr::Expr::Slot { .. });
                (if is_as_stored { pair[1].clone() } else { self.cast(subscript, &key)? }, *item)
            }
            Type::Json => {
                let subscript = subscript.require(
                    |kind| is_integer(kind) || *kind == Type::String,
                    "an integer or a string",
                    "`[]`",
                )?;
                return Ok(self.call("$json_item", json_item, [value, subscript], Type::Json));
            }
            found => {
                return Err(
                    SqlError::Type { what: "`[]`".to_owned(), wanted: "a list or a map", found }.into()
                );
            }
        };
        Ok(Typed::new(Op::Item.of([value.expr, subscript.expr]).folded(), kind))
    }
}

fn json_item(of: &Arguments<'_>) -> Outcome {
    use crate::json_path::Step;
    let step = match of.value(1) {
        Value::String(name) => Some(Step::Field(name.to_string())),
        _ => of.count(1).checked_sub(1).map(Step::Index),
    };
    let found = step.and_then(|step| step.apply(of.text(0)).pop()).filter(|json| *json != "null");
    Ok(found.map_or(Value::Null, |json| Value::Json(json.into())))
}

/// The name of the call that adds an interval to a time.
pub(crate) const SHIFT: &str = "$shift";

fn shift(of: &Arguments<'_>) -> Outcome {
    shifted(of.value(0), of.value(1), of)
}

/// A day is always 24 hours. A month keeps the day of the month, or else takes the last.
pub(crate) fn shifted(time: &Value, by: &Value, of: &Arguments<'_>) -> Outcome {
    let result = &of.call.result;
    let zone = &of.settings.zone;
    let local = || crate::calendar::to_local(time, zone).unwrap_or_default();
    match (time, by) {
        (Value::Time(time), Value::Interval(span)) => {
            Ok(Time::from_nanos(time.as_nanos() + span.as_millis() % 86_400_000 * NANOS_PER_MILLI as i64)
                .into())
        }
        (_, Value::Interval(span)) => {
            // Flink moves a date by whole days only.
            let dropped = if *result == Type::Date && of.settings.is_flink() {
                span.as_millis() % 86_400_000
            } else {
                0
            };
            let nanos = i128::from(span.as_millis() - dropped) * NANOS_PER_MILLI;
            Ok(match time.as_instant() {
                Some(instant) => Value::instant(in_calendar(instant.as_nanos() + nanos)?, result),
                None => of_local(
                    DateTime::in_utc(in_calendar(local().as_utc().as_nanos() + nanos)?),
                    result,
                    zone,
                ),
            })
        }
        (_, Value::Months(months)) => {
            let later = jiff::Span::new()
                .try_months(*months)
                .ok()
                .and_then(|span| local().to_civil()?.checked_add(span).ok());
            let later = DateTime::from_civil(later.ok_or_else(outside_calendar)?);
            civil(later).map(|_| of_local(later, result, zone))
        }
        _ => Ok(Value::Null),
    }
}

fn elapsed(of: &Arguments<'_>) -> Outcome {
    let [later, earlier] =
        [0, 1].map(|side| of.value(side).as_instant().unwrap_or_else(|| of.local(side).as_utc()).as_nanos());
    interval((later - earlier) / NANOS_PER_MILLI, of)
}

fn count_of(interval: &Value) -> i128 {
    match *interval {
        Value::Interval(span) => span.as_millis().into(),
        Value::Months(months) => months.into(),
        _ => 0,
    }
}

fn interval(count: i128, of: &Arguments<'_>) -> Outcome {
    let value = match of.call.result {
        Type::Months => count.try_into().map(Value::Months),
        _ => count.try_into().map(|millis| Span::millis(millis).into()),
    };
    value.map_err(|_| Failure::Overflow.into())
}

fn add_intervals(of: &Arguments<'_>) -> Outcome {
    interval(count_of(of.value(0)) + count_of(of.value(1)), of)
}

fn scaled(of: &Arguments<'_>, scale: impl FnOnce(f64) -> f64) -> Outcome {
    let count = scale(count_of(of.value(0)) as f64);
    interval(if count.is_finite() { count as i128 } else { i128::MAX }, of)
}

fn divide_interval(of: &Arguments<'_>) -> Outcome {
    if of.double(1) == 0.0 {
        Err(Failure::DivisionByZero.into())
    } else {
        scaled(of, |count| count / of.double(1))
    }
}
