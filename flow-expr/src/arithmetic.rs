//! Arithmetic on numbers, and the types of its results.

use std::sync::Arc;

use flow_core::{Decimal, Type, Value};

use crate::error::{Failure, Outcome};
use crate::settings::Settings;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    const SYMBOLS: [(&str, Self); 5] = [
        ("+", Self::Add),
        ("-", Self::Subtract),
        ("*", Self::Multiply),
        ("/", Self::Divide),
        ("%", Self::Remainder),
    ];

    pub(crate) fn of(symbol: &str) -> Option<Self> {
        Self::SYMBOLS.iter().find(|(own, _)| *own == symbol).map(|(_, operator)| *operator)
    }

    pub(crate) fn symbol(self) -> &'static str {
        Self::SYMBOLS[self as usize].0
    }

    /// The type of its result on two decimals, each given as its precision and its scale. These are Flink's rules.
    pub(crate) fn decimal_type(self, left: (u8, u8), right: (u8, u8)) -> Type {
        let [(p1, s1), (p2, s2)] =
            [left, right].map(|(precision, scale)| (i32::from(precision), i32::from(scale)));
        let (whole, scale) = match self {
            Self::Add | Self::Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
            Self::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
            Self::Divide => (p1 - s1 + s2, 6.max(s1 + p2 + 1)),
            Self::Remainder => ((p1 - s1).min(p2 - s2), s1.max(s2)),
        };
        // Beyond 38 digits the fraction gives way, but keeps six.
        let scale = if whole + scale > 38 { (38 - whole).max(scale.min(6)) } else { scale };
        Type::Decimal { precision: (whole + scale).clamp(1, 38) as u8, scale: scale as u8 }
    }
}

/// One operator, on operands that are both integers, both decimals, or both of the type of its result.
pub struct Arithmetic {
    pub operator: Operator,
    pub(crate) result: Type,
    pub(crate) settings: Arc<Settings>,
}

impl PartialEq for Arithmetic {
    fn eq(&self, other: &Self) -> bool {
        self.operator == other.operator && self.result == other.result
    }
}

macro_rules! checked {
    ($operator:expr, $left:expr, $right:expr) => {
        match $operator {
            Operator::Add => $left.checked_add($right),
            Operator::Subtract => $left.checked_sub($right),
            Operator::Multiply => $left.checked_mul($right),
            Operator::Divide => $left.checked_div($right),
            Operator::Remainder => $left.checked_rem($right),
        }
    };
}

macro_rules! floating {
    ($operator:expr, $left:expr, $right:expr) => {
        match $operator {
            Operator::Add => $left + $right,
            Operator::Subtract => $left - $right,
            Operator::Multiply => $left * $right,
            Operator::Divide => $left / $right,
            Operator::Remainder => $left % $right,
        }
    };
}

impl Arithmetic {
    #[inline]
    pub(crate) fn apply(&self, left: &Value, right: &Value) -> Outcome {
        if let (Value::Int64(left), Value::Int64(right), Type::Int64) = (left, right, &self.result)
            && let Some(result) = checked!(self.operator, left, *right)
        {
            return Ok(Value::Int64(result));
        }
        self.apply_to_any(left, right)
    }

    fn apply_to_any(&self, left: &Value, right: &Value) -> Outcome {
        let Self { operator, result, settings } = self;
        let values = || format!("{left} {} {right}", operator.symbol());
        let by_zero = match right {
            _ if left.is_null() || !matches!(operator, Operator::Divide | Operator::Remainder) => false,
            Value::Double(0.0) | Value::Float(0.0) => !settings.is_flink(),
            Value::Decimal(number) => number.units() == 0,
            other => wide(other) == Some(0),
        };
        match (left, right) {
            _ if by_zero => Err(Failure::DivisionByZero.into()),
            (Value::Double(left), Value::Double(right)) => Ok(floating!(operator, left, right).into()),
            (Value::Float(left), Value::Float(right)) => Ok(floating!(operator, left, right).into()),
            (&Value::Decimal(left), &Value::Decimal(right)) => {
                settings.decimal(self.of_decimals(left, right), result, values)
            }
            _ => match wide(left).zip(wide(right)).map(|(left, right)| checked!(operator, left, right)) {
                Some(Some(exact)) => settings.integer(exact, result, values),
                Some(None) => Err(settings.overflow(values(), result)),
                None => Ok(Value::Null),
            },
        }
    }

    fn of_decimals(&self, left: Decimal, right: Decimal) -> Option<Decimal> {
        let Type::Decimal { scale, .. } = self.result else { return None };
        match self.operator {
            Operator::Add => left.add_rounded(right, scale),
            Operator::Subtract => left.add_rounded(-right, scale),
            Operator::Multiply => left.mul_rounded(right, scale),
            Operator::Divide => left.div_rounded(right, scale),
            Operator::Remainder => left.checked_rem(right),
        }
    }
}

/// An integer of either sign.
#[inline]
pub(crate) fn wide(value: &Value) -> Option<i128> {
    match *value {
        Value::Int64(number) => Some(number.into()),
        Value::UInt64(number) => Some(number.into()),
        _ => None,
    }
}

/// The precision and the scale of a decimal, or of the least that holds an integer type.
pub(crate) fn digits_of(kind: &Type) -> Option<(u8, u8)> {
    match *kind {
        Type::Decimal { precision, scale } => Some((precision, scale)),
        _ => kind.integer_range().map(|range| (range.end().ilog10() as u8 + 1, 0)),
    }
}

/// The least type that holds `number` as it is written.
pub(crate) fn decimal_type_of(number: Decimal) -> Type {
    let digits = number.units().unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    Type::Decimal { precision: digits.max(number.scale() + 1).min(38), scale: number.scale() }
}

pub(crate) fn is_number(kind: &Type) -> bool {
    digits_of(kind).is_some() || matches!(kind, Type::Double | Type::Float)
}
