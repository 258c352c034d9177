//! Looking into JSON text, and making it.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::{Fallible, Type, Value};
use flow_format::engine::{canonical_json, read_json};
use serde::de::IgnoredAny;

use super::Body::*;
use super::with_pattern;
use crate::call::{Arguments, Call, Calling, Prepared, Run};
use crate::error::{Outcome, SqlError, bad_argument, bad_pattern};
use crate::expr::{Expr, Op};
use crate::json_path::Path;
use crate::settings::Settings;
use crate::typed::{Typed, Typing};

functions! {
    "json_value(j string|json, path string) -> string":
        "The scalar there, as text, and otherwise null. It takes `RETURNING TYPE`, `DEFAULT x ON EMPTY` and `DEFAULT x ON ERROR`",
        r#"json_value('{"a": [1, 2]}', '$.a[1]' RETURNING int64) + 1"# => "3", Pattern(1, path, value);
    "json_query(j string|json, path string) -> json":
        "The object or array there, with its fields sorted. It takes `WITH ARRAY WRAPPER` and `EMPTY ARRAY ON EMPTY`",
        r#"json_query('[{"n": 1}, {"n": 2}]', '$[*].n')"# => "[1,2]", Pattern(1, path, query);
    "json_exists(j string|json, path string) -> boolean": "Whether anything but null is there", r#"json_exists('{"a": 1}', '$.b')"# => "false",
        Pattern(1, path, exists);
    "json_object(pairs... any) -> json": "Its fields are sorted. It keeps nulls, unless `ABSENT ON NULL` follows",
        "json_object('b' VALUE 1, 'a' VALUE json_array(2))" => r#"{"a":[2],"b":1}"#, Bound(|typing, of, result| building(typing, "json_object", |of| object(of, true), of, result));
    "json_array(items... any) -> json": "It leaves nulls out, unless `NULL ON NULL` follows", "json_array(1, NULL, 'a')" => r#"[1,"a"]"#,
        Bound(|typing, of, result| building(typing, "json_array", |of| array(of, false), of, result));
    "json_string(value any) -> string": "Any value as JSON", "json_string(ARRAY[1, 2])" => "[1,2]", Strict(|of| text_of(of, |out| write(of.value(0), of.settings, out)));
    "json_quote(s string) -> string": "As a JSON string, in ASCII", "json_quote('é')" => r#""\u00e9""#, Strict(quote);
    "json_unquote(s string) -> string": "The text of a JSON string, and anything else as it is", r#"json_unquote('"a"')"# => "a",
        Strict(|of| Ok(serde_json::from_str::<String>(of.text(0)).map_or_else(|_| of.value(0).clone(), Value::from)));
    "$json_value(j string|json, path string, kind any, on_empty string, empty any, on_error string, error any) -> any": "", "" => "", Bound(value_with_clauses);
    "$json_query(j string|json, path string, wrapper string, on_empty string, on_error string) -> json": "", "" => "", Pattern(1, path, query);
    "$json_exists(j string|json, path string, on_error string) -> boolean": "", "" => "", Pattern(1, path, exists);
    "$json_object_without_nulls(pairs... any) -> json": "", "" => "", Bound(|typing, of, result| building(typing, "json_object absent", |of| object(of, false), of, result));
    "$json_array_with_nulls(items... any) -> json": "", "" => "", Bound(|typing, of, result| building(typing, "json_array null", |of| array(of, true), of, result));
    "$is_json(j string|json, test string) -> boolean": "", "" => "", WithNulls(is_json);
}

fn path(text: &str, _: &Settings) -> Outcome<Prepared> {
    Ok(Arc::new(
        Path::parse(text)
            .ok_or_else(|| bad_pattern(text, "a path", "write one such as '$.a.b[0]' or '$.a[*]'"))?,
    ))
}

/// Why a path gives nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lack {
    Empty,
    Error,
}

/// Calls `take` with what the path leads to, which is an array if it has a `*`. In a lax path any lack counts as empty.
fn found<T>(of: &Arguments<'_>, take: impl FnOnce(&str) -> Option<T>) -> Outcome<Result<T, Lack>> {
    of.with_prepared(of.text(1), path, |path: &Path| {
        let taken = path.find(of.text(0)).and_then(|found| match found[..] {
            _ if !path.is_definite() => take(&format!("[{}]", found.join(","))),
            [only] if only != "null" => take(only),
            _ => None,
        });
        Ok(taken.ok_or(if path.is_lax { Lack::Empty } else { Lack::Error }))
    })
}

const NOTHING_THERE: &str =
    "a JSON path leads to nothing of the kind that is wanted, and `ERROR` is asked for then";

fn value(of: &Arguments<'_>) -> Outcome {
    if !of.has(0) || !of.has(1) {
        return Ok(Value::Null);
    }
    let scalar = found(of, |json| Some(json.to_owned()).filter(|json| !json.starts_with(['{', '['])))?;
    match scalar.and_then(|json| read_json(&json, &of.call.result).ok_or(Lack::Error)) {
        Ok(value) => Ok(value),
        Err(lack) => {
            let clause = if lack == Lack::Empty { 3 } else { 5 };
            if of.text(clause) == "ERROR" {
                Err(bad_argument(NOTHING_THERE))
            } else {
                Ok(of.value(clause + 1).clone())
            }
        }
    }
}

fn value_with_clauses(typing: &Typing, mut of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    let result = of[2].column_type();
    for place in [4, 6] {
        of[place] = typing.cast(of[place].clone(), &result)?;
    }
    let call = Call::new("$json_value", value, result, &typing.settings).calling(Calling::WithNulls);
    Ok(typing.apply(with_pattern(call, of.get(1), path)?, of))
}

fn query(of: &Arguments<'_>) -> Outcome {
    let json = found(of, |json| match (of.text_or(2, "WITHOUT"), json.starts_with('[')) {
        ("WITHOUT", _) => json.starts_with(['{', '[']).then(|| canonical_json(json)),
        ("WITH CONDITIONAL", true) => Some(canonical_json(json)),
        _ => Some(format!("[{}]", canonical_json(json))),
    })?;
    let json = match json.map_err(|lack| of.text(if lack == Lack::Empty { 3 } else { 4 })) {
        Ok(json) => json,
        Err("EMPTY ARRAY") => "[]".to_owned(),
        Err("EMPTY OBJECT") => "{}".to_owned(),
        Err("ERROR") => return Err(bad_argument(NOTHING_THERE)),
        Err(_) => return Ok(Value::Null),
    };
    Ok(as_result(of, json))
}

fn exists(of: &Arguments<'_>) -> Outcome {
    match (found(of, |_| Some(()))?, of.text(2)) {
        (Ok(()), _) | (Err(Lack::Error), "TRUE") => Ok(true.into()),
        (Err(Lack::Error), "UNKNOWN") => Ok(Value::Null),
        (Err(Lack::Error), "ERROR") => Err(bad_argument(NOTHING_THERE)),
        _ => Ok(false.into()),
    }
}

fn is_json(of: &Arguments<'_>) -> Outcome {
    let json = of.text(0).trim_start();
    let has_shape = match of.text(1) {
        "JSON OBJECT" => json.starts_with('{'),
        "JSON ARRAY" => json.starts_with('['),
        "JSON SCALAR" => !json.starts_with(['{', '[']),
        _ => true,
    };
    Ok((has_shape && serde_json::from_str::<IgnoredAny>(json).is_ok()).into())
}

fn quote(of: &Arguments<'_>) -> Outcome {
    let quoted = serde_json::Value::from(of.text(0)).to_string();
    of.concat(quoted.chars().map(|letter| match letter {
        '/' if of.settings.is_flink() => "\\/".to_owned(),
        _ if letter.is_ascii() => letter.to_string(),
        _ => letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    }))
}

/// In a script these functions give text, which stays JSON only where one of them is an argument of another.
fn building(typing: &Typing, name: &'static str, run: Run, of: Vec<Typed>, result: Type) -> Fallible<Typed> {
    let is_built = |argument: &Typed| matches!(&argument.expr, Expr::Apply(Op::Call(call), _) if call.name.starts_with("json_object") || call.name.starts_with("json_array"));
    if name.starts_with("json_object")
        && (!of.len().is_multiple_of(2) || of.iter().step_by(2).any(|key| key.kind != Some(Type::String)))
    {
        return Err(SqlError::Arguments {
            function: "json_object".to_owned(),
            wanted: "a string before each VALUE".to_owned(),
        }
        .into());
    }
    let of = of
        .into_iter()
        .map(|argument| if is_built(&argument) { typing.cast(argument, &Type::Json) } else { Ok(argument) });
    let call = Call::new(name, run, result.clone(), &typing.settings).calling(Calling::WithNulls);
    // It is not folded, since a literal would no longer show what made it.
    Ok(Typed::new(
        Op::Call(Arc::new(call))
            .of(of.collect::<Fallible<Vec<_>>>()?.into_iter().map(|argument| argument.expr)),
        result,
    ))
}

fn as_result(of: &Arguments<'_>, json: String) -> Value {
    if of.call.result == Type::Json { Value::Json(json.into()) } else { json.into() }
}

fn text_of(of: &Arguments<'_>, write: impl FnOnce(&mut String) -> Outcome<()>) -> Outcome {
    let mut json = String::new();
    write(&mut json).map(|()| as_result(of, json))
}

fn object(of: &Arguments<'_>, keeps_nulls: bool) -> Outcome {
    object_of(
        of,
        of.all()
            .step_by(2)
            .zip(of.all().skip(1).step_by(2))
            .filter(|(_, value)| keeps_nulls || !value.is_null()),
    )
}

pub(crate) fn object_of<'a>(
    of: &Arguments<'_>,
    pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
) -> Outcome {
    let field = |(key, value): (&Value, _)| {
        if key.is_null() {
            Err(bad_argument("the key of a JSON object is null"))
        } else {
            Ok((key.to_string(), value))
        }
    };
    let fields = pairs.map(field).collect::<Outcome<_>>()?;
    text_of(of, |out| write_object(fields, of.settings, out))
}

fn array(of: &Arguments<'_>, keeps_nulls: bool) -> Outcome {
    array_of(of, of.all().filter(|item| keeps_nulls || !item.is_null()))
}

pub(crate) fn array_of<'a>(of: &Arguments<'_>, items: impl Iterator<Item = &'a Value>) -> Outcome {
    text_of(of, |out| write_array(items, of.settings, out))
}

fn write_array<'a>(
    items: impl Iterator<Item = &'a Value>,
    settings: &Settings,
    out: &mut String,
) -> Outcome<()> {
    out.push('[');
    for (place, item) in items.enumerate() {
        out.extend((place > 0).then_some(','));
        write(item, settings, out)?;
    }
    out.push(']');
    Ok(())
}

fn write_object(fields: BTreeMap<String, &Value>, settings: &Settings, out: &mut String) -> Outcome<()> {
    out.push('{');
    for (place, (name, value)) in fields.into_iter().enumerate() {
        out.extend([if place > 0 { "," } else { "" }, &serde_json::Value::from(name).to_string(), ":"]);
        write(value, settings, out)?;
    }
    out.push('}');
    Ok(())
}

fn write(value: &Value, settings: &Settings, out: &mut String) -> Outcome<()> {
    match value {
        Value::List(items) => write_array(items.iter(), settings, out)?,
        Value::Map(entries) => write_object(
            entries.iter().map(|(key, value)| (key.to_string(), value)).collect(),
            settings,
            out,
        )?,
        Value::Struct(row) => {
            let names = row.schema().columns().iter().map(|field| field.name().to_owned());
            write_object(names.zip(row.values()).collect(), settings, out)?;
        }
        Value::Double(number) if settings.is_flink() && number.is_finite() => {
            *out += &crate::cast::flink_text(value, &Type::Double, &settings.zone)
        }
        _ if settings.is_flink() && value.as_instant().is_some() => {
            *out += &format!("\"{}\"", as_java_writes(value))
        }
        _ => *out += &serde_json::to_string(value).unwrap_or_default(),
    }
    settings.room_for(out.len())
}

/// Java leaves out a fraction of zero, and for a time in no zone also seconds of zero.
fn as_java_writes(time: &Value) -> String {
    let text = time.to_string();
    if let Some(bare) = text.strip_suffix('Z').filter(|bare| bare.contains('.')) {
        return format!("{}Z", bare.trim_end_matches('0').trim_end_matches('.'));
    }
    text.strip_suffix(":00.000").or(text.strip_suffix(".000")).unwrap_or(&text).to_owned()
}
