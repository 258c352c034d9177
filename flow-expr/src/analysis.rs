//! What a planner can tell of a checked expression without evaluating it.

use flow_core::{Span, Type, Value};

use crate::arithmetic::decimal_type_of;
use crate::call::Calling;
use crate::expr::{Expr, Op};
use crate::operators::SHIFT;

impl Expr {
    /// A type that holds its values, given those of the slots by their indexes. It may be narrower or wider than the one that
    /// binding gave it.
    pub fn kind(&self, slot: &dyn Fn(usize) -> Option<Type>) -> Option<Type> {
        let (op, of) = match self {
            Self::Literal(Value::Decimal(number)) => return Some(decimal_type_of(*number)),
            Self::Literal(value) => return value.type_name().parse().ok(),
            Self::Slot { index, .. } => return slot(*index),
            Self::Apply(op, operands) => (op, operands),
        };
        let widest = |kind| match kind {
            Type::Int8 | Type::Int16 | Type::Int32 => Type::Int64,
            Type::Decimal { scale, .. } => Type::Decimal { precision: 38, scale },
            other => other,
        };
        match (op, of.first()) {
            (Op::Arithmetic(arithmetic), _) => Some(arithmetic.result.clone()),
            (Op::Cast(cast), _) => Some(cast.to.clone()),
            (Op::Call(call), _) => Some(call.result.clone()),
            (Op::Coalesce | Op::NullIf, _) => of.iter().find_map(|operand| operand.kind(slot)).map(widest),
            (Op::Case { has_value }, _) => {
                let results = of.iter().skip(usize::from(*has_value) + 1).step_by(2).chain(of.last());
                results.into_iter().find_map(|result| result.kind(slot)).map(widest)
            }
            (Op::Field(_) | Op::Item, Some(whole)) => match (whole.kind(slot)?, op) {
                (Type::Struct(fields), Op::Field(index)) => Some(fields.columns()[*index].kind().clone()),
                (Type::List(item) | Type::Map(_, item), _) => Some(*item),
                _ => None,
            },
            _ => Some(Type::Boolean),
        }
    }

    /// Whether, as a condition, it cannot hold while the slots of these indexes are null.
    pub fn rejects_nulls(&self, is_null: &dyn Fn(usize) -> bool) -> bool {
        match self {
            Self::Apply(Op::And, of) => of.iter().any(|part| part.rejects_nulls(is_null)),
            Self::Apply(Op::Or, of) => of.iter().all(|part| part.rejects_nulls(is_null)),
            Self::Apply(Op::Between, of) => of.iter().any(|part| part.is_null_with(is_null)),
            Self::Apply(Op::Not, of) if let Self::Apply(Op::IsNull, tested) = &of[0] => {
                tested[0].is_null_with(is_null)
            }
            _ => self.is_null_with(is_null),
        }
    }

    fn is_null_with(&self, is_null: &dyn Fn(usize) -> bool) -> bool {
        let any = |operands: &[Self]| operands.iter().any(|operand| operand.is_null_with(is_null));
        match self {
            Self::Slot { index, .. } => is_null(*index),
            Self::Apply(
                Op::Arithmetic(_) | Op::Compare(_) | Op::Not | Op::Cast(_) | Op::Field(_) | Op::Item,
                of,
            ) => any(of),
            Self::Apply(Op::In(_) | Op::Between | Op::NullIf, of) => any(&of[..1]),
            Self::Apply(Op::Call(call), of) => call.calling != Calling::WithNulls && any(of),
            _ => false,
        }
    }

    /// If it is a slot plus or minus fixed spans of time: the slot's index, and their sum.
    pub fn as_shifted_slot(&self) -> Option<(usize, Span)> {
        match self {
            Self::Slot { index, .. } => Some((*index, Span::ZERO)),
            Self::Apply(Op::Call(call), of)
                if call.name == SHIFT
                    && let Self::Literal(Value::Interval(span)) = of[1] =>
            {
                let (index, so_far) = of[0].as_shifted_slot()?;
                Some((index, Span::millis(so_far.as_millis().checked_add(span.as_millis())?)))
            }
            _ => None,
        }
    }

    /// Whether it is `PROCTIME()`.
    pub fn is_processing_time(&self) -> bool {
        matches!(self, Self::Apply(Op::Call(call), _) if call.name.starts_with("proctime("))
    }
}
