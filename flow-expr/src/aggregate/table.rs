//! The built-in aggregates. In the examples, `n` is 1, 2, 2 and null in four rows, and `s` is 'a', 'b', 'c' and 'd'.

use flow_core::{Fallible, Type, Value};

use super::AggregateCall;
use super::aggregator::{Aggregator, Kind};
use crate::arithmetic::Operator;
use crate::call::{Arguments, text};
use crate::error::{Outcome, SqlError};
use crate::expr::{Expr, Op};
use crate::functions::Entry;
use crate::functions::{self, Signature, array_of, object_of};
use crate::typed::{Typed, Typing};

pub(crate) struct BuiltIn {
    pub(crate) entry: Entry,
    /// It gets the arguments, and the type that the signature gives.
    bind: fn(&mut Parts<'_>, Vec<Typed>, Type) -> Fallible<Typed>,
}

macro_rules! aggregates {
    ($($signature:literal: $help:literal, $example:literal => $result:literal, $bind:expr;)*) => {
        pub(crate) const TABLE: &[BuiltIn] =
            &[$(BuiltIn { entry: Entry { signature: $signature, help: $help, example: $example, result: $result }, bind: $bind }),*];
    };
}

aggregates! {
    "count(value any, others... any) -> int64": "The rows in which none is null. `count(*)` counts all", "count(DISTINCT n)" => "2", count;
    "sum(x number) -> number": "A decimal gets 38 digits. Only the final value can overflow", "sum(n)" => "5", sum;
    "avg(x number) -> number": "A double, or a decimal with at least six digits after the point", "avg(DISTINCT n)" => "1.5", mean;
    "min(value T) -> T": "", "min(n)" => "1", |parts, of, kind| Ok(parts.of_all(Kind::Min, &of[0], None, kind));
    "max(value T) -> T": "", "max(s) FILTER (WHERE n = 2)" => "c", |parts, of, kind| Ok(parts.of_all(Kind::Max, &of[0], None, kind));
    "min_by(value T, by any) -> T": "The value with the least `by`. Of ties, the earliest", "min_by(s, n)" => "a",
        |parts, of, kind| Ok(parts.of_all(Kind::MinBy, &of[0], of.get(1), kind));
    "max_by(value T, by any) -> T": "The value with the greatest `by`. Of ties, the earliest", "max_by(s, n)" => "b",
        |parts, of, kind| Ok(parts.of_all(Kind::MaxBy, &of[0], of.get(1), kind));
    "first|first_value(value T) -> T": "By event time", "first(s)" => "a", |parts, of, kind| Ok(parts.of_all(Kind::MinBy, &of[0], None, kind));
    "last|last_value(value T) -> T": "By event time", "last(n)" => "2", |parts, of, kind| Ok(parts.of_all(Kind::Last, &of[0], None, kind));
    "list(value T) -> list<T>": "By event time. Over no rows it is empty", "list(n)" => "[1,2,2]", |parts, of, _| Ok(parts.list(&of[0]));
    "array_agg(value T) -> list<T>": "The same with the nulls, unless `IGNORE NULLS` follows. Over no rows it is null", "array_agg(n)" => "[1,2,2,null]", array;
    "listagg(s string, separator? string) -> string": "Joined by a literal, or else by commas", "listagg(s, '-')" => "a-b-c-d", joined;
    "collect(value T) -> map": "How often each value came", "collect(n)" => r#"{"1":1,"2":2}"#, counted;
    "json_objectagg(key string, value any) -> json": "An object with its fields sorted. It keeps nulls, unless `ABSENT ON NULL` follows",
        "json_objectagg(s VALUE n ABSENT ON NULL)" => r#"{"a":1,"b":2,"c":2}"#, |parts, of, kind| object(parts, of, kind, true);
    "json_arrayagg(value any) -> json": "An array of those that are not null", "json_arrayagg(n)" => "[1,2,2]", json_array;
    "var_pop(x number) -> double": "The variance", "round(var_pop(n), 4)" => "0.2222", |parts, of, _| spread(parts, of, false, false);
    "var_samp|variance(x number) -> double": "That of a sample", "round(var_samp(n), 4)" => "0.3333", |parts, of, _| spread(parts, of, true, false);
    "stddev_pop(x number) -> double": "The standard deviation", "round(stddev_pop(n), 4)" => "0.4714", |parts, of, _| spread(parts, of, false, true);
    "stddev_samp|stddev(x number) -> double": "That of a sample", "round(stddev_samp(n), 4)" => "0.5774", |parts, of, _| spread(parts, of, true, true);
    "approx_count_distinct(value any) -> int64": "Exact up to 1,024. Beyond that it keeps 16 KiB, and has a standard error of 0.81%",
        "approx_count_distinct(n)" => "2", |parts, of, kind| Ok(parts.of_all(Kind::ApproximateDistinct, &parts.typing.by_value(of[0].clone()), None, kind));
    "approx_percentile(x double, fraction double) -> double": "Within 1% of the least value that this fraction of all, a literal, are at or below",
        "round(approx_percentile(n, 0.5))" => "2.0", percentile;
    "$from_first(value T, offset integer) -> T": "", "" => "", |parts, of, kind| nth(parts, of, kind, false);
"$from_last(value T, offset integer) -> T": "", "" => "", |parts, of, kind| nth(parts, of, kind, true);
"$json_objectagg_without_nulls(key string, value any) -> json": "", "" => "", |parts, of, kind| object(parts, of, kind, false);
}

pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> {
    TABLE.iter().flat_map(|row| Signature(row.entry.signature).names()).map(|name| -> &str { name })
}

/// Makes the aggregators of one call, and has the scope place each.
pub(crate) struct Parts<'a> {
    typing: &'a Typing,
    call: &'a AggregateCall<'a>,
    filter: Option<Expr>,
    place: &'a mut dyn FnMut(Aggregator) -> Expr,
}

impl<'a> Parts<'a> {
    /// Takes the condition of any `FILTER` off the end of `arguments`.
    pub(crate) fn new(
        typing: &'a Typing,
        call: &'a AggregateCall<'a>,
        arguments: &mut Vec<Typed>,
        place: &'a mut dyn FnMut(Aggregator) -> Expr,
    ) -> Self {
        Self {
            typing,
            call,
            filter: call.filter.and_then(|_| arguments.pop()).map(|filter| filter.expr),
            place,
        }
    }

    fn add(
        &mut self,
        kind: Kind,
        value: &Typed,
        by: Option<&Typed>,
        is_distinct: bool,
        result: Type,
    ) -> Typed {
        let aggregator = Aggregator {
            kind,
            input: value.column_type(),
            result: result.clone(),
            value: if is_distinct { self.typing.by_value(value.clone()).expr } else { value.expr.clone() },
            by: by.map(|by| by.expr.clone()),
            filter: self.filter.clone(),
            is_distinct,
            sql: self.call.sql.clone(),
            settings: self.typing.settings.clone(),
        };
        Typed::new((self.place)(aggregator), result)
    }

    /// An aggregator for which repeats make no difference.
    fn of_all(&mut self, kind: Kind, value: &Typed, by: Option<&Typed>, result: Type) -> Typed {
        self.add(kind, value, by, false, result)
    }

    pub(crate) fn of(&mut self, kind: Kind, value: &Typed, result: Type) -> Typed {
        self.add(kind, value, None, self.call.is_distinct, result)
    }

    fn list(&mut self, value: &Typed) -> Typed {
        self.of(Kind::List, value, Type::List(Box::new(value.column_type())))
    }

    fn refuse(&self, wanted: &str) -> flow_core::BoxError {
        SqlError::Arguments { function: self.call.name.clone(), wanted: wanted.to_owned() }.into()
    }
}

/// The value of a call, given its arguments and then any condition.
pub(crate) fn bind(
    typing: &Typing,
    call: &AggregateCall<'_>,
    mut arguments: Vec<Typed>,
    place: &mut dyn FnMut(Aggregator) -> Expr,
) -> Fallible<Typed> {
    let mut parts = Parts::new(typing, call, &mut arguments, place);
    let rows = TABLE.iter().map(|row| (Signature(row.entry.signature), row));
    let overloads: Vec<_> =
        rows.filter(|(signature, _)| signature.names().any(|name| name == call.name)).collect();
    let (row, arguments, result) = Signature::choose(typing, &call.name, &overloads, arguments)?;
    (row.bind)(&mut parts, arguments, result)
}

fn count(parts: &mut Parts<'_>, mut of: Vec<Typed>, result: Type) -> Fallible<Typed> {
    let together = |of: &Arguments<'_>| of.collect(of.all().cloned());
    let value = if of.len() == 1 {
        of.remove(0)
    } else {
        parts.typing.call("$tuple", together, of, Type::List(Box::new(Type::Json)))
    };
    Ok(match parts.call.is_distinct {
        true => parts.of_all(Kind::Distinct, &parts.typing.by_value(value), None, result),
        false => parts.of_all(Kind::Count, &value, None, result),
    })
}

/// The value in the type that it is added up in, and the type of that sum.
fn addend(parts: &Parts<'_>, value: Typed) -> Fallible<(Typed, Type)> {
    Ok(match value.kind.clone().unwrap_or(Type::Int64) {
        Type::Float | Type::Double => (parts.typing.cast(value, &Type::Double)?, Type::Double),
        Type::Decimal { scale, .. } => (value, Type::Decimal { precision: 38, scale }),
        Type::UInt64 => (value, Type::UInt64),
        _ => (value, Type::Int64),
    })
}

/// In Flink, sums, means and spreads of anything but decimals have the type of their input.
fn as_input(parts: &Parts<'_>, result: Typed, input: Option<Type>) -> Fallible<Typed> {
    match input.filter(|kind| parts.typing.settings.is_flink() && !matches!(kind, Type::Decimal { .. })) {
        Some(kind) => parts.typing.cast(result, &kind),
        None => Ok(result),
    }
}

fn sum(parts: &mut Parts<'_>, mut of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    let input = of[0].kind.clone();
    let (value, result) = addend(parts, of.remove(0))?;
    let sum = parts.of(Kind::Sum, &value, result);
    as_input(parts, sum, input)
}

/// Over nothing the sum is null, so this never divides by zero.
fn mean(parts: &mut Parts<'_>, mut of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    let typing = parts.typing;
    let input = of[0].kind.clone();
    let (value, sum_type) = addend(parts, of.remove(0))?;
    let (sum_type, count_type, result) = match sum_type {
        Type::Decimal { precision, scale } => {
            (sum_type, Type::Int64, Type::Decimal { precision, scale: scale.max(6) })
        }
        Type::Int64 if typing.settings.is_flink() => (Type::Int64, Type::Int64, Type::Int64),
        _ => (Type::Double, Type::Double, Type::Double),
    };
    let sides = typing.keyed_alike(vec![
        parts.of(Kind::Sum, &value, sum_type),
        parts.of(Kind::Count, &value, count_type),
    ])?;
    as_input(parts, typing.with_result(Operator::Divide, sides, result), input)
}

fn spread(
    parts: &mut Parts<'_>,
    mut of: Vec<Typed>,
    is_of_sample: bool,
    takes_root: bool,
) -> Fallible<Typed> {
    let typing = parts.typing;
    let value = of.remove(0);
    let input = value.kind.clone();
    let is_whole = typing.settings.is_flink() && value.is(|kind| kind.integer_range().is_some());
    let mut variance = match is_whole {
        true => whole_variance(parts, typing.cast(value, &Type::Int64)?, is_of_sample)?,
        false => parts.of(Kind::Variance { is_of_sample }, &typing.cast(value, &Type::Double)?, Type::Double),
    };
    if takes_root {
        variance = functions::call(typing, "sqrt", vec![variance])?;
    }
    match input {
        Some(Type::Decimal { scale, .. }) if typing.settings.is_flink() => {
            typing.cast(variance, &Type::Decimal { precision: 38, scale: scale.max(6) })
        }
        _ => as_input(parts, variance, input),
    }
}

/// Flink works in integers throughout, and each division drops its remainder.
fn whole_variance(parts: &mut Parts<'_>, value: Typed, is_of_sample: bool) -> Fallible<Typed> {
    use Operator::*;
    let typing = parts.typing;
    let squares =
        parts.of(Kind::Sum, &typing.arithmetic(Multiply, value.clone(), value.clone())?, Type::Int64);
    let sum = parts.of(Kind::Sum, &value, Type::Int64);
    let count = parts.of(Kind::Count, &value, Type::Int64);
    let excess = typing.arithmetic(Divide, typing.arithmetic(Multiply, sum.clone(), sum)?, count.clone())?;
    let freedom = typing.arithmetic(Subtract, count, Typed::literal(i64::from(is_of_sample), Type::Int64))?;
    let freedom = freedom.with(Op::NullIf.of([freedom.expr.clone(), Expr::Literal(0.into())]));
    typing.arithmetic(Divide, typing.arithmetic(Subtract, squares, excess)?, freedom)
}

fn percentile(parts: &mut Parts<'_>, of: Vec<Typed>, result: Type) -> Fallible<Typed> {
    match of[1].as_literal() {
        Some(&Value::Double(fraction @ 0.0..=1.0)) => {
            Ok(parts.of(Kind::Percentile(fraction), &of[0], result))
        }
        _ => Err(parts.refuse("a number from 0 to 1 as its fraction")),
    }
}

/// Aggregators skip nulls, so values whose nulls count are each put in a list of their own.
fn wrapped(typing: &Typing, values: Vec<Typed>) -> Typed {
    let kind = Type::List(Box::new(values[values.len() - 1].column_type()));
    typing.call_with_nulls("$wrap", |of| of.collect(of.all().cloned()), values, kind)
}

fn inside(wrapped: &Value) -> &[Value] {
    if let Value::List(values) = wrapped { values } else { &[] }
}

fn unless_empty(of: &Arguments<'_>, result: impl FnOnce() -> Outcome) -> Outcome {
    if of.list(0).is_empty() { Ok(Value::Null) } else { result() }
}

fn array(parts: &mut Parts<'_>, of: Vec<Typed>, result: Type) -> Fallible<Typed> {
    let typing = parts.typing;
    Ok(match parts.call.ignores_nulls {
        true => typing.call(
            "$unless_empty",
            |of| unless_empty(of, || Ok(of.value(0).clone())),
            [parts.list(&of[0])],
            result,
        ),
        false => {
            let unwrap = |of: &Arguments<'_>| {
                unless_empty(of, || of.collect(of.list(0).iter().flat_map(inside).cloned()))
            };
            typing.call("$unwrap", unwrap, [parts.list(&wrapped(typing, of))], result)
        }
    })
}

/// The value so many rows from one end, null or not.
fn nth(parts: &mut Parts<'_>, mut of: Vec<Typed>, result: Type, from_end: bool) -> Fallible<Typed> {
    let Some(&Value::Int64(offset @ 0..=10_000)) = of.remove(1).as_literal() else {
        return Err(parts.refuse("a literal from 0 to 10,000 as its offset"));
    };
    let value = wrapped(parts.typing, of);
    let kept =
        parts.of_all(Kind::Nth { count: offset as usize + 1, from_end }, &value, None, value.column_type());
    Ok(Typed::new(Op::Item.of([kept.expr, Expr::Literal(1.into())]), result))
}

fn joined(parts: &mut Parts<'_>, of: Vec<Typed>, result: Type) -> Fallible<Typed> {
    let separator = of.get(1).cloned().unwrap_or(Typed::literal(",", Type::String));
    separator.as_literal().ok_or_else(|| parts.refuse("a literal as its separator"))?;
    let join = |of: &Arguments<'_>| {
        unless_empty(of, || of.concat(of.list(0).iter().flat_map(|item| [of.text(1), text(item)]).skip(1)))
    };
    Ok(parts.typing.call("$listagg", join, [parts.list(&of[0]), separator], result))
}

fn counted(parts: &mut Parts<'_>, of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    let result = Type::Map(Box::new(of[0].column_type()), Box::new(parts.typing.settings.int()));
    let count = |of: &Arguments<'_>| {
        let mut counts = std::collections::BTreeMap::<&Value, i64>::new();
        of.list(0).iter().for_each(|value| *counts.entry(value).or_default() += 1);
        Ok(Value::map(counts.into_iter().map(|(value, count)| (value.clone(), count.into()))))
    };
    Ok(parts.typing.call("$collect", count, [parts.list(&of[0])], result))
}

fn object(parts: &mut Parts<'_>, of: Vec<Typed>, result: Type, keeps_nulls: bool) -> Fallible<Typed> {
    let build = |of: &Arguments<'_>| {
        let pairs =
            of.list(0).iter().filter_map(|pair| inside(pair).first_chunk().map(|[key, value]| (key, value)));
        object_of(of, pairs.filter(|(_, value)| !value.is_null() || *of.value(1) == Value::Boolean(true)))
    };
    let pairs = parts.list(&wrapped(parts.typing, of));
    Ok(parts.typing.call(
        "json_objectagg",
        build,
        [pairs, Typed::literal(keeps_nulls, Type::Boolean)],
        result,
    ))
}

fn json_array(parts: &mut Parts<'_>, of: Vec<Typed>, result: Type) -> Fallible<Typed> {
    let build = |of: &Arguments<'_>| array_of(of, of.list(0).iter());
    Ok(parts.typing.call("json_arrayagg", build, [parts.list(&of[0])], result))
}
