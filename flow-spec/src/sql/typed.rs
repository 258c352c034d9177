//! An expression with its type, and how types are brought together.

use flow_core::{Fallible, Type, Value};

use super::{Expr, SqlError, cast};

#[derive(Clone)]
pub(crate) struct Typed {
    pub(crate) expr: Expr,
    /// None for a bare `NULL`, which goes with any type.
    pub(crate) kind: Option<Type>,
}

/// The types that an operand may have, and what to call them.
pub(super) type Wanted = (&'static [Type], &'static str);

pub(super) const BOOLEAN: Wanted = (&[Type::Boolean], "a boolean");
pub(super) const INTEGER: Wanted = (&[Type::Int64, Type::UInt64], "an integer");
pub(super) const NUMBER: Wanted = (&[Type::Int64, Type::UInt64, Type::Double], "a number");
pub(super) const STRING: Wanted = (&[Type::String], "a string");

impl Typed {
    pub(crate) fn new(expr: Expr, kind: Type) -> Self {
        Self { expr, kind: Some(kind) }
    }

    pub(crate) fn slot(row: usize, index: usize, kind: Type) -> Self {
        Self::new(Expr::Slot { row, index }, kind)
    }

    /// A column of bare nulls holds text.
    pub(crate) fn column_type(&self) -> Type {
        self.kind.clone().unwrap_or(Type::String)
    }

    pub(super) fn require(self, (types, wanted): Wanted, what: impl ToString) -> Fallible<Self> {
        match &self.kind {
            Some(found) if !types.contains(found) => {
                Err(SqlError::Type { what: what.to_string(), wanted, found: found.clone() }.into())
            }
            _ => Ok(self),
        }
    }

    pub(super) fn cast(self, to: Type, or_null: bool) -> Fallible<Self> {
        let expr = match (self.kind, self.expr) {
            (Some(from), _) if !cast::is_possible(&from, &to) => {
                return Err(SqlError::Cast { from, to }.into());
            }
            (Some(from), operand) if from != to => {
                let literal =
                    if let Expr::Literal(value) = &operand { cast::convert(value, &to).ok() } else { None };
                literal.map_or_else(
                    || Expr::Cast { operand: Box::new(operand), to: to.clone(), or_null },
                    Expr::Literal,
                )
            }
            (_, unchanged) => unchanged,
        };
        Ok(Self::new(expr, to))
    }

    /// Whether it is a literal that can stand for a value of `kind`.
    fn adapts_to(&self, kind: &Type) -> bool {
        match (&self.expr, kind) {
            (Expr::Literal(Value::Int64(0..)), Type::UInt64) => true,
            (Expr::Literal(text @ Value::String(_)), Type::Timestamp) => cast::convert(text, kind).is_ok(),
            _ => false,
        }
    }
}

/// Brings operands to one type. With `mixing_integers`, signed and unsigned ones stay as they are, for operators
/// that handle both exactly.
pub(crate) fn unify(operands: Vec<Typed>, mixing_integers: bool) -> Fallible<(Vec<Expr>, Option<Type>)> {
    let has = |kind: &Type| operands.iter().any(|operand| operand.kind.as_ref() == Some(kind));
    let leading = [Type::Timestamp, Type::UInt64].into_iter().find(has);
    let mut common: Option<Type> = None;
    for operand in
        operands.iter().filter(|operand| !leading.as_ref().is_some_and(|kind| operand.adapts_to(kind)))
    {
        common = match (common, operand.kind.clone()) {
            (Some(first), Some(second)) if first != second => match [&first, &second] {
                both if !both.iter().all(|kind| NUMBER.0.contains(kind)) => {
                    return Err(SqlError::Mixed { first, second }.into());
                }
                both if both.contains(&&Type::Double) => Some(Type::Double),
                _ => Some(Type::Int64),
            },
            (first, second) => first.or(second),
        };
    }
    let convert = |operand: Typed| match &common {
        Some(kind) if !(mixing_integers && *kind == Type::Int64) => {
            Ok(operand.cast(kind.clone(), false)?.expr)
        }
        _ => Ok(operand.expr),
    };
    Ok((operands.into_iter().map(convert).collect::<Fallible<_>>()?, common))
}
