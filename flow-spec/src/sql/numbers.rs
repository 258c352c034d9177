//! Arithmetic and rounding.

use std::borrow::Cow;

use flow_core::Value;

use super::EvalError;
use super::error::Failure;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[inline]
pub(super) fn wide(value: &Value) -> Option<i128> {
    match *value {
        Value::Int64(number) => Some(number.into()),
        Value::UInt64(number) => Some(number.into()),
        _ => None,
    }
}

pub(super) fn narrow(number: Option<i128>, unsigned: bool) -> Result<Value, EvalError> {
    let fitted = number.and_then(|number| {
        if unsigned {
            number.try_into().ok().map(Value::UInt64)
        } else {
            number.try_into().ok().map(Value::Int64)
        }
    });
    fitted.ok_or_else(|| Failure::Overflow.into())
}

macro_rules! checked {
    ($operator:expr, $left:expr, $right:expr) => {
        match $operator {
            Arithmetic::Add => $left.checked_add($right),
            Arithmetic::Subtract => $left.checked_sub($right),
            Arithmetic::Multiply => $left.checked_mul($right),
            Arithmetic::Divide => $left.checked_div($right),
            Arithmetic::Remainder => $left.checked_rem($right),
        }
    };
}

/// Both are doubles, or both are integers, unless one is null.
#[inline]
pub(super) fn apply(
    operator: Arithmetic,
    left: &Value,
    right: &Value,
    unsigned: bool,
) -> Result<Value, EvalError> {
    if let (Value::Int64(left), Value::Int64(right)) = (left, right)
        && let Some(result) = checked!(operator, left, *right)
    {
        return Ok(Value::Int64(result));
    }
    let divides = matches!(operator, Arithmetic::Divide | Arithmetic::Remainder);
    match (left, right, wide(left).zip(wide(right))) {
        (_, _, Some((_, 0))) | (Value::Double(_), Value::Double(0.0), _) if divides => {
            Err(Failure::DivisionByZero.into())
        }
        (_, _, Some((left, right))) => narrow(checked!(operator, left, right), unsigned),
        (Value::Double(left), Value::Double(right), _) => Ok(Value::Double(match operator {
            Arithmetic::Add => left + right,
            Arithmetic::Subtract => left - right,
            Arithmetic::Multiply => left * right,
            Arithmetic::Divide => left / right,
            Arithmetic::Remainder => left % right,
        })),
        _ => Ok(Value::Null),
    }
}

pub(super) fn negate(arguments: &[Cow<'_, Value>]) -> Result<Value, EvalError> {
    match *arguments[0] {
        Value::Double(number) => Ok((0.0 - number).into()),
        ref integer => narrow(wide(integer).map(|number| -number), false),
    }
}

pub(super) fn abs(arguments: &[Cow<'_, Value>]) -> Result<Value, EvalError> {
    match *arguments[0] {
        Value::Int64(number) => narrow(Some(i128::from(number).abs()), false),
        _ => Ok(on_double(&arguments[0], f64::abs)),
    }
}

/// Leaves an integer as it is.
pub(super) fn on_double(value: &Value, change: fn(f64) -> f64) -> Value {
    // Adding zero turns -0.0 into 0.0.
    if let Value::Double(number) = value { (change(*number) + 0.0).into() } else { value.clone() }
}

/// Rounds the number as it is written, so 2.675 gives 2.68 though the nearest double is just below it.
pub(super) fn round(arguments: &[Cow<'_, Value>]) -> Result<Value, EvalError> {
    let digits = arguments.get(1).and_then(|digits| wide(digits)).unwrap_or(0).clamp(-400, 400) as i32;
    match *arguments[0] {
        Value::Double(number) if digits == 0 || !number.is_finite() => {
            Ok(on_double(&arguments[0], f64::round))
        }
        Value::Double(number) => {
            let written = format!("{number:e}");
            let (mantissa, exponent) = written.split_once('e').unwrap_or((&written, "0"));
            let fraction_len = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
            let exponent = exponent.parse::<i32>().unwrap_or(0) - fraction_len;
            let rounded = round_off(mantissa.replace('.', "").parse().unwrap_or(0), -digits - exponent);
            Ok(format!("{rounded}e{exponent}").parse().unwrap_or(number).into())
        }
        ref integer => narrow(
            wide(integer).map(|number| round_off(number, -digits)),
            matches!(integer, Value::UInt64(_)),
        ),
    }
}

/// Zeroes the last `places` digits, halves going away from zero.
fn round_off(number: i128, places: i32) -> i128 {
    let unit = 10_i128.pow(places.clamp(0, 30) as u32);
    (number + number.signum() * (unit / 2)) / unit * unit
}
