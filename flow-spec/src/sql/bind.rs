//! Checks the types of an expression, and resolves its names.

use flow_core::{Fallible, Type, Value};
use sqlparser::ast::{self, BinaryOperator, CastKind, UnaryOperator};

use super::numbers::{self, Arithmetic};
use super::parse::operands;
use super::typed::{BOOLEAN, NUMBER, STRING, Wanted};
use super::{Expr, Scope, SqlError, Typed, text, unify};
use crate::error::Fault;

pub(crate) struct Binder<'a> {
    pub(super) scope: &'a mut dyn Scope,
    pub(super) nesting: usize,
    depth: usize,
}

pub(super) fn unsupported(sql: &impl ToString) -> flow_core::BoxError {
    SqlError::Unsupported { sql: sql.to_string() }.into()
}

pub(super) fn fixed<const N: usize>(operands: Vec<Expr>) -> Box<[Expr; N]> {
    operands.try_into().unwrap_or_else(|_| unreachable!("`unify` gives back as many operands as it took"))
}

fn boolean(expr: Expr, negated: bool) -> Typed {
    Typed::new(if negated { Expr::Not(Box::new(expr)) } else { expr }, Type::Boolean)
}

impl<'a> Binder<'a> {
    pub(crate) fn new(scope: &'a mut dyn Scope, nesting: usize) -> Self {
        Self { scope, nesting, depth: 0 }
    }

    pub(crate) fn bind(&mut self, tree: &ast::Expr) -> Fallible<Typed> {
        if self.depth > self.nesting {
            return Err(Fault::TooDeep { what: "expression", limit: self.nesting }.into());
        }
        self.depth += 1;
        let bound = self.node(tree);
        self.depth -= 1;
        bound
    }

    pub(crate) fn condition(&mut self, tree: &ast::Expr) -> Fallible<Expr> {
        Ok(self.bind(tree)?.require(BOOLEAN, "a condition")?.expr)
    }

    pub(super) fn all<'t>(&mut self, trees: impl IntoIterator<Item = &'t ast::Expr>) -> Fallible<Vec<Typed>> {
        trees.into_iter().map(|tree| self.bind(tree)).collect()
    }

    fn all_of<'t>(
        &mut self,
        trees: impl IntoIterator<Item = &'t ast::Expr>,
        wanted: Wanted,
        what: &str,
    ) -> Fallible<Vec<Expr>> {
        trees.into_iter().map(|tree| Ok(self.bind(tree)?.require(wanted, what)?.expr)).collect()
    }

    fn comparable<'t>(&mut self, trees: impl IntoIterator<Item = &'t ast::Expr>) -> Fallible<Vec<Expr>> {
        Ok(unify(self.all(trees)?, true)?.0)
    }

    fn node(&mut self, tree: &ast::Expr) -> Fallible<Typed> {
        use ast::Expr as Tree;
        Ok(match tree {
            Tree::Nested(inner) => self.bind(inner)?,
            Tree::Identifier(name) => self.scope.column(None, &name.value)?,
            Tree::CompoundIdentifier(parts) if parts.len() == 2 => {
                self.scope.column(Some(&parts[0].value), &parts[1].value)?
            }
            Tree::Value(value) => literal(&value.value, "")?,
            Tree::UnaryOp { op: UnaryOperator::Not, expr } => boolean(self.condition(expr)?, true),
            Tree::UnaryOp { op: UnaryOperator::Plus, expr } => self.bind(expr)?.require(NUMBER, "`+`")?,
            Tree::UnaryOp { op: UnaryOperator::Minus, expr } => self.negation(expr)?,
            Tree::BinaryOp { left, op, right } => self.binary(tree, op, [left, right])?,
            Tree::IsNull(operand) | Tree::IsNotNull(operand) => {
                boolean(Expr::IsNull(Box::new(self.bind(operand)?.expr)), matches!(tree, Tree::IsNotNull(_)))
            }
            Tree::IsTrue(operand)
            | Tree::IsNotTrue(operand)
            | Tree::IsFalse(operand)
            | Tree::IsNotFalse(operand) => {
                let wanted = Expr::Literal(matches!(tree, Tree::IsTrue(_) | Tree::IsNotTrue(_)).into());
                boolean(
                    Expr::Same(Box::new([self.condition(operand)?, wanted])),
                    matches!(tree, Tree::IsNotTrue(_) | Tree::IsNotFalse(_)),
                )
            }
            Tree::IsDistinctFrom(left, right) | Tree::IsNotDistinctFrom(left, right) => boolean(
                Expr::Same(fixed(self.comparable([&**left, right])?)),
                matches!(tree, Tree::IsDistinctFrom(..)),
            ),
            Tree::Between { expr, negated, low, high } => {
                boolean(Expr::Between(fixed(self.comparable([&**expr, low, high])?)), *negated)
            }
            Tree::In { expr, target: ast::InTarget::List(list), negated, .. } => {
                boolean(self.membership(expr, list)?, *negated)
            }
            Tree::Like { negated, any: false, expr, pattern, escape_char } => {
                let operands = self.all_of(
                    [&**expr, pattern].into_iter().chain(escape_char.as_deref()),
                    STRING,
                    "LIKE",
                )?;
                boolean(Expr::Call(text::like, operands), *negated)
            }
            Tree::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Tree::Cast { kind, expr, data_type, format: None, .. } => {
                self.bind(expr)?.cast(type_named(&data_type.to_string())?, *kind == CastKind::TryCast)?
            }
            Tree::Substring { expr, substring_from, substring_for, .. } if substring_from.is_some() => self
                .scalar_call(
                "substring",
                &[Some(expr), substring_from.as_ref(), substring_for.as_ref()]
                    .into_iter()
                    .flatten()
                    .map(|tree| &**tree)
                    .collect::<Vec<_>>(),
            )?,
            Tree::Function(function) => self.call(function)?,
            _ => return Err(unsupported(tree)),
        })
    }

    fn negation(&mut self, operand: &ast::Expr) -> Fallible<Typed> {
        if let ast::Expr::Value(ast::ValueWithSpan { value: number @ ast::Value::Number(..), .. }) = operand {
            return literal(number, "-");
        }
        let Typed { expr, kind } = self.bind(operand)?.require(NUMBER, "`-`")?;
        Ok(Typed::new(
            Expr::Call(numbers::negate, vec![expr]),
            kind.filter(|kind| *kind == Type::Double).unwrap_or(Type::Int64),
        ))
    }

    fn binary(
        &mut self,
        tree: &ast::Expr,
        operator: &BinaryOperator,
        sides: [&ast::Expr; 2],
    ) -> Fallible<Typed> {
        use BinaryOperator::*;
        let arithmetic = match operator {
            And | Or => {
                return Ok(boolean(
                    Expr::Logic {
                        decisive: *operator == Or,
                        operands: self.all_of(operands(tree, operator), BOOLEAN, "AND or OR")?,
                    },
                    false,
                ));
            }
            Eq | NotEq | Lt | LtEq | Gt | GtEq => {
                let holds = [
                    matches!(operator, NotEq | Lt | LtEq),
                    matches!(operator, Eq | LtEq | GtEq),
                    matches!(operator, NotEq | Gt | GtEq),
                ];
                return Ok(boolean(Expr::Compare { holds, operands: fixed(self.comparable(sides)?) }, false));
            }
            StringConcat => {
                let parts = self.all_of(operands(tree, operator), STRING, "`||`")?;
                return Ok(Typed::new(Expr::Call(text::concat, parts), Type::String));
            }
            Plus => Arithmetic::Add,
            Minus => Arithmetic::Subtract,
            Multiply => Arithmetic::Multiply,
            Divide => Arithmetic::Divide,
            Modulo => Arithmetic::Remainder,
            _ => return Err(unsupported(operator)),
        };
        let numbers = self
            .all(sides)?
            .into_iter()
            .map(|side| side.require(NUMBER, format_args!("`{operator}`")))
            .collect::<Fallible<_>>()?;
        let (operands, kind) = unify(numbers, true)?;
        let unsigned = kind == Some(Type::UInt64);
        Ok(Typed::new(
            Expr::Arithmetic { operator: arithmetic, operands: fixed(operands), unsigned },
            kind.unwrap_or(Type::Int64),
        ))
    }

    fn membership(&mut self, operand: &ast::Expr, list: &[ast::Expr]) -> Fallible<Expr> {
        let mut others = self.comparable([operand].into_iter().chain(list))?;
        let (operand, mut sorted_literals) = (Box::new(others.remove(0)), Vec::new());
        others.retain(|other| match other {
            Expr::Literal(value) if !value.is_null() => {
                sorted_literals.push(value.clone());
                false
            }
            _ => true,
        });
        sorted_literals.sort();
        Ok(Expr::In { operand, sorted_literals, others })
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        arms: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Fallible<Typed> {
        let tests = arms.iter().map(|arm| &arm.condition);
        let mut whens = if operand.is_some() {
            self.comparable(tests.chain(operand))?
        } else {
            self.all_of(tests, BOOLEAN, "WHEN")?
        };
        let (mut thens, kind) = unify(self.all(arms.iter().map(|arm| &arm.result).chain(otherwise))?, false)?;
        let operand = operand.and_then(|_| whens.pop()).map(Box::new);
        let otherwise = Box::new(otherwise.and_then(|_| thens.pop()).unwrap_or(Expr::Literal(Value::Null)));
        Ok(Typed {
            expr: Expr::Case { operand, arms: whens.into_iter().zip(thens).collect(), otherwise },
            kind,
        })
    }
}

fn literal(value: &ast::Value, sign: &str) -> Fallible<Typed> {
    let (value, kind) = match value {
        ast::Value::Null => return Ok(Typed { expr: Expr::Literal(Value::Null), kind: None }),
        ast::Value::Boolean(flag) => ((*flag).into(), Type::Boolean),
        ast::Value::SingleQuotedString(text) => (text.as_str().into(), Type::String),
        ast::Value::Number(digits, false) => {
            let literal = format!("{sign}{digits}");
            match (literal.parse(), literal.parse(), literal.parse::<f64>()) {
                (Ok(signed), ..) => (Value::Int64(signed), Type::Int64),
                (_, Ok(unsigned), _) => (Value::UInt64(unsigned), Type::UInt64),
                (.., Ok(double)) if literal.contains(['.', 'e', 'E']) && double.is_finite() => {
                    (double.into(), Type::Double)
                }
                _ => {
                    return Err(SqlError::Literal { literal, wanted: "a number that fits in 64 bits" }.into());
                }
            }
        }
        other => return Err(unsupported(other)),
    };
    Ok(Typed::new(Expr::Literal(value), kind))
}

fn type_named(name: &str) -> Fallible<Type> {
    Ok(match name.to_lowercase().as_str() {
        "bigint" => Type::Int64,
        "varchar" | "text" => Type::String,
        own => own.parse()?,
    })
}
