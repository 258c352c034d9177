//! Checks calls of functions and aggregates.

use flow_core::{Fallible, Type, Value};
use sqlparser::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::aggregate::Kind;
use super::bind::{fixed, unsupported};
use super::eval::Strict;
use super::numbers::{self, Arithmetic};
use super::text::{self, text};
use super::typed::{INTEGER, NUMBER, STRING, Wanted};
use super::{Aggregator, Binder, Expr, Scope, SqlError, Typed, unify};
use crate::error::Fault;

const AGGREGATES: [&str; 10] =
    ["count", "sum", "min", "max", "avg", "min_by", "max_by", "first", "last", "list"];
const OF_ONE_TYPE: [&str; 4] = ["coalesce", "nullif", "greatest", "least"];

struct Signature {
    name: &'static str,
    /// In words, for a call with too few or too many.
    takes: &'static str,
    parameters: &'static [Wanted],
    required: usize,
    /// None for the type of the first argument.
    result: Option<Type>,
    function: Strict,
}

const fn signature(
    name: &'static str,
    takes: &'static str,
    parameters: &'static [Wanted],
    required: usize,
    result: Option<Type>,
    function: Strict,
) -> Signature {
    Signature { name, takes, parameters, required, result, function }
}

const TIMESTAMP: Wanted = (&[Type::Timestamp], "a timestamp");
const JSON: Wanted = (&[Type::String, Type::Json], "json or a string");
const SIZED: Wanted = (&[Type::String, Type::Bytes], "a string, bytes or a list");

static FUNCTIONS: [Signature; 12] = [
    signature("abs", "a number", &[NUMBER], 1, None, numbers::abs),
    signature(
        "round",
        "a number, and perhaps a count of digits",
        &[NUMBER, INTEGER],
        1,
        None,
        numbers::round,
    ),
    signature("floor", "a number", &[NUMBER], 1, None, |of| Ok(numbers::on_double(&of[0], f64::floor))),
    signature("ceil", "a number", &[NUMBER], 1, None, |of| Ok(numbers::on_double(&of[0], f64::ceil))),
    signature("lower", "a string", &[STRING], 1, Some(Type::String), |of| {
        Ok(text(&of[0]).to_lowercase().into())
    }),
    signature("upper", "a string", &[STRING], 1, Some(Type::String), |of| {
        Ok(text(&of[0]).to_uppercase().into())
    }),
    signature("trim", "a string", &[STRING], 1, Some(Type::String), |of| {
        Ok(text(&of[0]).trim_matches(' ').into())
    }),
    signature("length", "a string, bytes or a list", &[SIZED], 1, Some(Type::Int64), text::length),
    signature(
        "substring",
        "a string, a start, and perhaps a length",
        &[STRING, INTEGER, INTEGER],
        2,
        Some(Type::String),
        text::substring,
    ),
    signature(
        "replace",
        "a string, what to replace, and with what",
        &[STRING, STRING, STRING],
        3,
        Some(Type::String),
        text::replace,
    ),
    signature("json_value", "JSON and a path", &[JSON, STRING], 2, Some(Type::String), text::json_value),
    signature("unix_millis", "a timestamp", &[TIMESTAMP], 1, Some(Type::Int64), |of| {
        super::cast::convert(&of[0], &Type::Int64)
    }),
];

impl Binder<'_> {
    pub(super) fn call(&mut self, function: &ast::Function) -> Fallible<Typed> {
        let (FunctionArguments::List(list), FunctionArguments::None, None) =
            (&function.args, &function.parameters, &function.over)
        else {
            return Err(unsupported(function));
        };
        let (name, distinct) = (
            function.name.to_string().to_lowercase(),
            list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
        );
        let (filter, nesting) = (function.filter.as_deref(), self.nesting);
        let sql = name.clone() + &function.to_string()[function.name.to_string().len()..];
        let mut call =
            AggregateCall { name, sql, arguments: Vec::new(), star: None, distinct, filter, nesting };
        for argument in &list.args {
            let may_be_star = call.name == "count" && list.args.len() == 1 && !distinct;
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(tree)) if list.clauses.is_empty() => {
                    call.arguments.push(tree)
                }
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if may_be_star => call.star = Some(None),
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) if may_be_star => {
                    call.star = Some(Some(super::select::unquoted(table)))
                }
                _ => return Err(unsupported(function)),
            }
        }
        match AGGREGATES.contains(&call.name.as_str()) {
            true => self.scope.aggregate(&call),
            false if distinct || filter.is_some() => Err(unsupported(function)),
            false => self.scalar_call(&call.name, &call.arguments),
        }
    }

    pub(super) fn scalar_call(&mut self, name: &str, arguments: &[&ast::Expr]) -> Fallible<Typed> {
        let takes = |wanted| Err(SqlError::Arguments { function: name.to_owned(), wanted }.into());
        if OF_ONE_TYPE.contains(&name) {
            let (operands, kind) = unify(self.all(arguments.iter().copied())?, false)?;
            let expr = match (name, operands.len()) {
                ("nullif", 2) => Expr::NullIf(fixed(operands)),
                ("nullif", _) => return takes("two values"),
                (_, 0) => return takes("one or more values"),
                ("coalesce", _) => Expr::Coalesce(operands),
                ("greatest", _) => Expr::Call(
                    |of| Ok(of.iter().max().map_or(Value::Null, |value| (**value).clone())),
                    operands,
                ),
                _ => Expr::Call(
                    |of| Ok(of.iter().min().map_or(Value::Null, |value| (**value).clone())),
                    operands,
                ),
            };
            return Ok(Typed { expr, kind });
        }
        let known = FUNCTIONS.iter().map(|signature| signature.name).chain(OF_ONE_TYPE).chain(AGGREGATES);
        let signature = FUNCTIONS
            .iter()
            .find(|signature| signature.name == name)
            .ok_or_else(|| Fault::unknown("function", name, known))?;
        if !(signature.required..=signature.parameters.len()).contains(&arguments.len()) {
            return takes(signature.takes);
        }
        let check = |(argument, wanted): (Typed, &Wanted)| match argument.kind {
            Some(Type::List(_)) if name == "length" => Ok(argument),
            _ => argument.require(*wanted, format_args!("`{name}`")),
        };
        let arguments: Vec<Typed> = self
            .all(arguments.iter().copied())?
            .into_iter()
            .zip(signature.parameters)
            .map(check)
            .collect::<Fallible<_>>()?;
        if let ("json_value", Some(Expr::Literal(Value::String(path)))) =
            (name, arguments.get(1).map(|path| &path.expr))
        {
            text::json_path(path).ok_or_else(|| SqlError::Literal {
                literal: format!("'{path}'"),
                wanted: "a path such as '$.a.b[0]'",
            })?;
        }
        let kind = signature.result.clone().or_else(|| arguments[0].kind.clone());
        Ok(Typed {
            expr: Expr::Call(
                signature.function,
                arguments.into_iter().map(|argument| argument.expr).collect(),
            ),
            kind,
        })
    }
}

/// A call of an aggregate, for the scope to bind against the rows that it ranges over.
pub(crate) struct AggregateCall<'a> {
    pub(crate) name: String,
    sql: String,
    arguments: Vec<&'a ast::Expr>,
    /// For `count(*)` or `count(TABLE.*)`.
    pub(crate) star: Option<Option<String>>,
    distinct: bool,
    filter: Option<&'a ast::Expr>,
    nesting: usize,
}

impl AggregateCall<'_> {
    /// The aggregators that it needs. [`AggregateCall::result`] puts their values together.
    pub(crate) fn aggregators(&self, rows: &mut dyn Scope) -> Fallible<Vec<Aggregator>> {
        let mut binder = Binder::new(rows, self.nesting);
        let filter = self.filter.map(|filter| binder.condition(filter)).transpose()?;
        let mut arguments = binder.all(self.arguments.iter().copied())?;
        arguments.extend(self.star.as_ref().map(|_| Typed::new(Expr::Literal(true.into()), Type::Boolean)));
        let (name, takes) = (self.name.as_str(), |wanted| {
            Err(SqlError::Arguments { function: self.name.clone(), wanted }.into())
        });
        let (value, by) =
            match (name.ends_with("_by"), arguments.pop(), arguments.pop(), arguments.is_empty()) {
                (true, Some(by), Some(value), true) => (value, Some(by.expr)),
                (true, ..) => return takes("a value, and what to order by"),
                (false, Some(value), None, _) => (value, None),
                (false, ..) => return takes("one value"),
            };
        let value = if ["sum", "avg"].contains(&name) {
            value.require(NUMBER, format_args!("`{name}`"))?
        } else {
            value
        };
        let kind = value.column_type();
        let parts = match name {
            "count" => vec![(if self.distinct { Kind::Distinct } else { Kind::Count }, Type::Int64)],
            _ if self.distinct => return takes("no DISTINCT; only `count` does"),
            "sum" => vec![(Kind::Sum, value.kind.clone().unwrap_or(Type::Int64))],
            "avg" => vec![(Kind::Sum, Type::Double), (Kind::Count, Type::Double)],
            "list" => vec![(Kind::List, Type::List(Box::new(kind)))],
            "min" => vec![(Kind::Min, kind)],
            "max" => vec![(Kind::Max, kind)],
            "min_by" | "first" => vec![(Kind::MinBy, kind)],
            "max_by" => vec![(Kind::MaxBy, kind)],
            _ => vec![(Kind::Last, kind)],
        };
        let aggregator = |(kind, result)| Aggregator {
            kind,
            input: value.column_type(),
            result,
            value: value.expr.clone(),
            by: by.clone(),
            filter: filter.clone(),
            sql: self.sql.clone(),
        };
        Ok(parts.into_iter().map(aggregator).collect())
    }

    pub(crate) fn result(mut values: Vec<Typed>) -> Typed {
        if values.len() == 1 {
            return values.remove(0);
        }
        // Over nothing the sum is null, so this never divides by zero.
        let operands = fixed(values.into_iter().map(|value| value.expr).collect());
        Typed::new(Expr::Arithmetic { operator: Arithmetic::Divide, operands, unsigned: false }, Type::Double)
    }
}
