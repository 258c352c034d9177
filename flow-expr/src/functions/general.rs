//! Choices, and functions of any type.

use flow_core::{Column, Decimal, Fallible, Row, Schema, Type, Value};

use super::Body::*;
use crate::arithmetic::decimal_type_of;
use crate::call::Arguments;
use crate::error::{Outcome, SqlError};
use crate::expr::Op;
use crate::syntax::flink_name;
use crate::typed::{Typed, Typing};

functions! {
    "coalesce(first T, others... T) -> T": "The first that is not null. The later ones are not evaluated",
        "coalesce(NULL, 2, 1 / 0)" => "2", Bound(|_, of, kind| Ok(lazily(Op::Coalesce, of, kind)));
    "ifnull(value T, otherwise T) -> T": "The same for two",
        "ifnull(NULL, 'none')" => "none", Bound(|_, of, kind| Ok(lazily(Op::Coalesce, of, kind)));
    "nullif(value T, unwanted T) -> T": "Null if the two are equal, and otherwise the first",
        "nullif(0, 0)" => "null", Bound(|_, of, kind| Ok(lazily(Op::NullIf, of, kind)));
    "if(condition boolean, then T, otherwise T) -> T": "A null condition counts as false",
        "if(1 < 2, 'yes', 'no')" => "yes", Bound(|_, of, kind| Ok(lazily(Op::Case { has_value: false }, of, kind)));
    "greatest(first T, others... T) -> T": "Null if any is",
        "greatest(1, 2.5)" => "2.5", Strict(|of| Ok(of.all().max().cloned().unwrap_or_default()));
    "least(first T, others... T) -> T": "Null if any is",
        "least('b', 'a')" => "a", Strict(|of| Ok(of.all().min().cloned().unwrap_or_default()));
    "typeof(value any) -> string": "The name of its type",
        "typeof(DECIMAL '1.50' * 3)" => "decimal(5,2)", Bound(type_of);
    "named_struct(name string, value any, others... any) -> struct": "A struct of names, which are literals, and values",
        "named_struct('id', 7, 'ok', true)" => r#"{"id":7,"ok":true}"#, Bound(named_struct);
    "row(first any, others... any) -> struct": "A struct whose fields a cast can name",
        "CAST(row(7, 'x') AS struct<id int32, tag string>)" => r#"{"id":7,"tag":"x"}"#,
        Bound(|typing, of, _| struct_of(typing, (0..).map(|place| format!("EXPR${place}")), of));
    "uuid() -> string": "A random UUID. A row that is read again after a crash gets another",
        "length(uuid())" => "36", Volatile(|_| Ok(uuid::Uuid::new_v4().to_string().into()));
    "$copies(count integer) -> list<boolean>": "", "" => "", Strict(|of| of.collect(std::iter::repeat_n(true.into(), of.count(0))));
"$numbered(items list) -> list": "", "" => "", Bound(numbered);
"$not_null(value T, column string) -> T": "", "" => "", WithNulls(not_null);
"$literal(kind string, text string) -> any": "", "" => "", Bound(typed_literal);
}

/// Each item in a struct with its position.
fn numbered(typing: &Typing, of: Vec<Typed>, list: Type) -> Fallible<Typed> {
    let Type::List(item) = list else { return Ok(Typed::NULL) };
    let pair = Schema::new([Column::new("item", *item), Column::new("position", Type::Int32)])?;
    let run = |of: &Arguments<'_>| match &of.call.result {
        Type::List(item) if let Type::Struct(pair) = **item => Ok(Value::List(
            of.list(0)
                .iter()
                .zip(1..)
                .map(|(item, position): (_, i64)| {
                    Row::of_values(pair, [item.clone(), position.into()]).into()
                })
                .collect(),
        )),
        _ => Ok(Value::Null),
    };
    Ok(typing.call("$numbered", run, of, Type::List(Box::new(Type::Struct(pair)))))
}

fn not_null(of: &Arguments<'_>) -> Outcome {
    if of.has(0) {
        Ok(of.value(0).clone())
    } else {
        Err(crate::error::Failure::Null { column: of.text(1).to_owned() }.into())
    }
}

fn lazily(op: Op, operands: Vec<Typed>, kind: Type) -> Typed {
    let has_type = operands.iter().any(|operand| operand.kind.is_some());
    Typed {
        kind: has_type.then_some(kind),
        ..Typed::NULL.with(op.of(operands.into_iter().map(|operand| operand.expr)))
    }
}

fn type_of(typing: &Typing, of: Vec<Typed>, result: Type) -> Fallible<Typed> {
    let name = match &of[0].kind {
        Some(kind)
            if typing.settings.is_flink() && of[0].as_literal().is_some_and(|value| !value.is_null()) =>
        {
            format!("{} NOT NULL", flink_name(kind))
        }
        Some(kind) if typing.settings.is_flink() => flink_name(kind),
        kind => kind.as_ref().map_or("NULL".to_owned(), Type::to_string),
    };
    Ok(Typed::literal(name, result))
}

fn named_struct(typing: &Typing, of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    let wrong = || SqlError::Arguments {
        function: "named_struct".to_owned(),
        wanted: "a name in quotes before each value".to_owned(),
    };
    let field = |pair: &[Typed]| match (pair[0].as_literal(), pair.get(1)) {
        (Some(Value::String(name)), Some(value)) => Ok((name.to_string(), value.clone())),
        _ => Err(wrong()),
    };
    let (names, values): (Vec<_>, Vec<_>) = of.chunks(2).map(field).collect::<Result<_, _>>()?;
    struct_of(typing, names, values)
}

fn struct_of(
    typing: &Typing,
    names: impl IntoIterator<Item = String>,
    values: Vec<Typed>,
) -> Fallible<Typed> {
    let fields = Schema::new(
        names.into_iter().zip(&values).map(|(name, value)| Column::new(name, value.column_type())),
    )?;
    Ok(typing.call_with_nulls("$struct", make_struct, values, Type::Struct(fields)))
}

fn make_struct(of: &Arguments<'_>) -> Outcome {
    let Type::Struct(fields) = of.call.result else { return Ok(Value::Null) };
    of.room_for(of.all().map(Value::heap_size).sum())?;
    Ok(Row::of_values(fields, of.all().cloned()).into())
}

/// `DATE '2026-01-31'` and its like. A timestamp has the digits that it is written with.
fn typed_literal(typing: &Typing, mut of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    let [word, text] = [0, 1].map(|place| of[place].as_literal().map(Value::to_string).unwrap_or_default());
    let digits = text
        .split_once('.')
        .map_or(0, |(_, fraction)| fraction.bytes().take_while(u8::is_ascii_digit).count().min(9))
        as u8;
    let kind = match word.as_str() {
        "date" => Type::Date,
        "time" => Type::Time,
        "decimal" => decimal_type_of(text.parse::<Decimal>()?),
        _ if typing.settings.is_flink() => Type::DateTime(digits),
        "datetime" => Type::DateTime(digits.max(3)),
        _ => Type::timestamp(digits.max(3)),
    };
    let value = Some(typing.cast(of.remove(1), &kind)?).filter(|value| value.as_literal().is_some());
    value.ok_or_else(|| {
        SqlError::Literal {
            literal: format!("'{text}'"),
            wanted: "like '2026-01-31', '09:30:00' or '2026-01-31 09:30:00'",
        }
        .into()
    })
}
