//! A checked expression in words, for plans. A script's checkpoints hold these, so they must never change.

use flow_core::Value;

use crate::expr::{Expr, Op};

impl Expr {
    /// `column` names a slot, given its row and its index.
    pub fn describe(&self, column: &dyn Fn(usize, usize) -> String) -> String {
        let (op, operands) = match self {
            Self::Literal(Value::Null) => return "NULL".to_owned(),
            Self::Literal(value) => return literal(value),
            Self::Slot { row, index } => return column(*row, *index),
            Self::Apply(op, operands) => (op, operands),
        };
        let of: Vec<String> = operands.iter().map(|operand| operand.describe(column)).collect();
        let call = |name: &str| format!("{name}({})", of.join(", "));
        let infix = |symbol: &str| format!("({})", of.join(&format!(" {symbol} ")));
        match op {
            Op::Arithmetic(arithmetic) => infix(arithmetic.operator.symbol()),
            Op::Compare([less, equal, greater]) => infix(
                &[(less, "<"), (greater, ">"), (equal, "=")]
                    .map(|(holds, mark)| if *holds { mark } else { "" })
                    .concat(),
            ),
            Op::And => infix("AND"),
            Op::Or => infix("OR"),
            Op::Same => infix("IS NOT DISTINCT FROM"),
            Op::Not => format!("NOT {}", of[0]),
            Op::IsNull => format!("{} IS NULL", of[0]),
            Op::Between => format!("({} BETWEEN {} AND {})", of[0], of[1], of[2]),
            Op::In(literals) => format!(
                "{} IN ({})",
                of[0],
                literals.iter().map(literal).chain(of[1..].iter().cloned()).collect::<Vec<_>>().join(", ")
            ),
            Op::NullIf => call("nullif"),
            Op::Case { .. } => call("case"),
            Op::Coalesce => call("coalesce"),
            Op::Cast(cast) => cast.describe(&of[0]),
            Op::Field(index) => format!("{}.{}", of[0], index + 1),
            Op::Item => format!("{}[{}]", of[0], of[1]),
            Op::Call(called) => {
                call(called.name.split(['(', '|']).next().unwrap_or_default().trim_start_matches('$'))
            }
        }
    }
}

fn literal(value: &Value) -> String {
    if let Value::String(text) = value {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        value.to_string()
    }
}
