//! Values in the text that PostgreSQL reads and writes, and rows in the text format of `COPY`.
//!
//! Text lets the server convert to any type that a column has, such as an enum or a `uuid`.

use std::borrow::Cow;
use std::fmt::Write;

use flow_core::{DateTime, Fallible, Row, Schema, Type, Value};
use flow_format::engine::{Logical, Unfit, convert};
use serde_json::value::RawValue;

use crate::table::TableColumn;

/// Appends a value that is not null, for a column of the type `theirs`.
#[inline]
pub(crate) fn write(value: &Value, theirs: &Type, out: &mut String) -> Fallible {
    match value {
        Value::String(text) => out.push_str(text),
        Value::Json(json) => out.push_str(json),
        _ if *theirs == Type::Json => out.push_str(&serde_json::to_string(value)?),
        Value::Bytes(bytes) => write!(out, "\\x{}", hex::encode(bytes))?,
        Value::Interval(span) => write!(out, "{} milliseconds", span.as_millis())?,
        Value::Months(months) => write!(out, "{months} months")?,
        Value::List(items) => {
            out.push('{');
            for (place, item) in items.iter().enumerate() {
                out.extend((place > 0).then_some(','));
                match item {
                    Value::Null => out.push_str("NULL"),
                    Value::List(_) => write(item, theirs, out)?,
                    _ => {
                        let mut text = String::new();
                        write(item, crate::table::innermost(theirs), &mut text)?;
                        write!(out, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))?;
                    }
                }
            }
            out.push('}');
        }
        _ => write!(out, "{value}")?,
    }
    Ok(())
}

/// Appends one field of a line of `COPY`.
#[inline]
pub(crate) fn put_field(text: Option<&str>, out: &mut Vec<u8>) {
    let Some(text) = text else { return out.extend_from_slice(b"\\N") };
    let mut rest = text.as_bytes();
    while let Some(at) = rest.iter().position(|byte| matches!(byte, b'\\' | b'\n' | b'\r' | b'\t')) {
        let letter = match rest[at] {
            b'\n' => b'n',
            b'\r' => b'r',
            b'\t' => b't',
            same => same,
        };
        out.extend_from_slice(&rest[..at]);
        out.extend([b'\\', letter]);
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
}

/// The fields of a line of `COPY` that has no line end.
pub(crate) fn fields(line: &str) -> impl Iterator<Item = Option<Cow<'_, str>>> {
    line.split('\t').map(|field| match field {
        "\\N" => None,
        _ if field.contains('\\') => Some(unescaped(field).into()),
        _ => Some(field.into()),
    })
}

fn unescaped(field: &str) -> String {
    let mut letters = field.chars();
    let next = || match letters.next()? {
        '\\' => letters.next().map(|escaped| match escaped {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\u{b}',
            same => same,
        }),
        letter => Some(letter),
    };
    std::iter::from_fn(next).collect()
}

/// The expression that gives a column of the table `t` as the text that [`row`] reads.
pub(crate) fn selected(column: &TableColumn) -> String {
    match column.kind {
        Type::List(_) => format!("to_json(t.{})", column.quoted()),
        _ => format!("t.{}", column.quoted()),
    }
}

pub(crate) fn row(
    schema: Schema,
    theirs: &[TableColumn],
    texts: impl Iterator<Item = Option<impl AsRef<str>>>,
) -> Fallible<Row> {
    let mut row = Row::nulls(schema);
    for (((slot, own), theirs), text) in
        row.values_mut().iter_mut().zip(schema.columns()).zip(theirs).zip(texts)
    {
        if let Some(text) = text {
            *slot = read(text.as_ref(), &theirs.kind, own.kind())
                .map_err(|error| Unfit::inside(error, own.name()))?;
        }
    }
    row.check_required()?;
    Ok(row)
}

#[inline]
fn read(text: &str, theirs: &Type, own: &Type) -> Fallible<Value> {
    let natural = match (theirs, own) {
        (Type::Boolean, _) => Some(text.starts_with('t').into()),
        (_, Type::String) => return Ok(text.into()),
        (Type::Int16 | Type::Int32 | Type::Int64, _) => text.parse().ok().map(Value::Int64),
        (Type::Float, _) => text.parse().ok().map(Value::Float),
        (Type::Double, _) | (Type::Decimal { .. }, Type::Double) => text.parse().ok().map(Value::Double),
        (Type::Decimal { .. }, _) => text.parse().ok().map(Value::Decimal),
        (Type::Bytes, _) => text
            .strip_prefix("\\x")
            .and_then(|digits| hex::decode(digits).ok())
            .map(|bytes| Value::Bytes(bytes.into())),
        (Type::Date, _) => text.parse().ok().map(Value::Date),
        (Type::Time, _) => text.parse().ok().map(Value::Time),
        (Type::List(item), Type::List(own_item)) => {
            let read_item = |json: &RawValue| match json.get() {
                "null" => Ok(Value::Null),
                inner if inner.starts_with('[') && matches!(**own_item, Type::List(_)) => {
                    read(inner, theirs, own_item)
                }
                quoted if quoted.starts_with('"') && **item != Type::Json => {
                    read(&serde_json::from_str::<String>(quoted)?, item, own_item)
                }
                bare => read(bare, item, own_item),
            };
            return serde_json::from_str::<Vec<&RawValue>>(text)?
                .into_iter()
                .map(read_item)
                .collect::<Fallible<_>>()
                .map(Value::List);
        }
        (Type::Json | Type::List(_), _) => Logical::Json.read_bytes(text.as_bytes(), true, &Type::Json).ok(),
        _ if theirs.fraction_digits().is_some() => {
            let clock = text.strip_suffix("+00").or(text.strip_suffix("+00:00")).unwrap_or(text);
            clock.parse::<DateTime>().ok().map(|time| Value::instant(time.as_utc(), theirs))
        }
        _ => Some(text.into()),
    };
    Ok(convert(natural.ok_or_else(|| Unfit::new(format_args!("{text:?}"), own, ""))?, own)?)
}
