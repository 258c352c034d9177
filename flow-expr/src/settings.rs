//! What an expression's meaning depends on, beside its text.

use flow_core::{Type, Value, Zone};

use crate::error::{EvalError, Failure, Outcome};

/// Whose rules hold where the two front ends differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// `1` is an int64, `1.5` a double and `timestamp` an instant. Hardly any word is reserved.
    Document,
    /// Apache Flink's types, casts and reserved words.
    Flink,
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub dialect: Dialect,
    /// Whose clocks functions read an instant by.
    pub zone: Zone,
    /// Whether a number that overflows wraps around or becomes null, as in Flink.
    pub ignores_overflow: bool,
    /// The most bytes in a result.
    pub row_size: usize,
    pub nesting: usize,
}

impl Settings {
    pub fn new(dialect: Dialect) -> Self {
        use flow_format::engine::{NESTING, ROW_SIZE};
        Self { dialect, zone: Zone::default(), ignores_overflow: false, row_size: ROW_SIZE, nesting: NESTING }
    }

    pub(crate) fn is_flink(&self) -> bool {
        self.dialect == Dialect::Flink
    }

    /// The type of small counts and positions.
    pub(crate) fn int(&self) -> Type {
        if self.is_flink() { Type::Int32 } else { Type::Int64 }
    }

    /// `number` as a value of the integer type `kind`. `values` says what it came from.
    #[inline]
    pub(crate) fn integer(&self, number: i128, kind: &Type, values: impl FnOnce() -> String) -> Outcome {
        match (Value::integer(number, kind), kind) {
            (Some(value), _) => Ok(value),
            _ if !self.ignores_overflow => Err(self.overflow(values(), kind)),
            (_, Type::Int8) => Ok(Value::Int64((number as i8).into())),
            (_, Type::Int16) => Ok(Value::Int64((number as i16).into())),
            (_, Type::Int32) => Ok(Value::Int64((number as i32).into())),
            (_, Type::UInt64) => Ok(Value::UInt64(number as u64)),
            _ => Ok(Value::Int64(number as i64)),
        }
    }

    /// `number`, which is none if it has outgrown 38 digits, as a value of the decimal type `kind`.
    #[inline]
    pub(crate) fn decimal(
        &self,
        number: Option<flow_core::Decimal>,
        kind: &Type,
        values: impl FnOnce() -> String,
    ) -> Outcome {
        let &Type::Decimal { precision, scale } = kind else { return Ok(number.into()) };
        match number.and_then(|number| number.rescale(scale)).filter(|number| number.fits(precision)) {
            None if !self.ignores_overflow => Err(self.overflow(values(), kind)),
            fitting => Ok(fitting.into()),
        }
    }

    #[cold]
    pub(crate) fn overflow(&self, values: String, kind: &Type) -> EvalError {
        if self.is_flink() {
            Failure::OverflowInScript { values, kind: kind.clone() }
        } else {
            Failure::Overflow
        }
        .into()
    }

    /// Fails if a result of `size` bytes would be too large. Functions ask this before they allocate.
    #[inline]
    pub(crate) fn room_for(&self, size: usize) -> Outcome<()> {
        if size > self.row_size {
            Err(Failure::TooLarge { size, limit: self.row_size }.into())
        } else {
            Ok(())
        }
    }
}
