//! Functions of text. They count in code points.

use std::borrow::Cow;
use std::collections::BTreeMap;

use flow_core::Value;
use serde_json::value::RawValue;

use super::EvalError;
use super::error::Failure;
use super::numbers::wide;

/// Nested calls of `replace` or `||` could otherwise fill the memory from one short row.
const LONGEST_RESULT: usize = 256 << 20;

pub(super) fn text(value: &Value) -> &str {
    match value {
        Value::String(text) => text,
        Value::Json(text) => text,
        _ => "",
    }
}

pub(super) fn length(arguments: &[Cow<'_, Value>]) -> Result<Value, EvalError> {
    Ok(Value::Int64(match &*arguments[0] {
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.len(),
        other => text(other).chars().count(),
    } as i64))
}

/// Positions start at 1. As in Flink, 0 is the start too, and a negative one counts from the end.
pub(super) fn substring(arguments: &[Cow<'_, Value>]) -> Result<Value, EvalError> {
    let (whole, start) = (text(&arguments[0]), wide(&arguments[1]).unwrap_or(1));
    let skipped = if start < 0 { whole.chars().count() as i128 + start } else { (start - 1).max(0) };
    let len = arguments.get(2).and_then(|len| wide(len)).unwrap_or(u32::MAX.into());
    if len < 0 {
        return Err(Failure::Argument { what: "the length in `substring` is negative" }.into());
    }
    let chars = whole.chars().skip(skipped.try_into().unwrap_or(usize::MAX));
    Ok(Value::String(chars.take(len.try_into().unwrap_or(usize::MAX)).collect()))
}

pub(super) fn concat(parts: &[Cow<'_, Value>]) -> Result<Value, EvalError> {
    if parts.iter().map(|part| text(part).len()).sum::<usize>() > LONGEST_RESULT {
        return Err(Failure::Argument { what: "the result of `||` is longer than 256 MiB" }.into());
    }
    Ok(Value::String(parts.iter().map(|part| text(part)).collect()))
}

pub(super) fn replace(arguments: &[Cow<'_, Value>]) -> Result<Value, EvalError> {
    let [whole, from, to] = [0, 1, 2].map(|index| text(&arguments[index]));
    match from {
        "" => Ok(whole.into()),
        _ if whole.len().saturating_mul(to.len()) > LONGEST_RESULT
            && whole.matches(from).count() * to.len() > LONGEST_RESULT =>
        {
            Err(Failure::Argument { what: "the result of `replace` is longer than 256 MiB" }.into())
        }
        _ => Ok(whole.replace(from, to).into()),
    }
}

/// Goes back only to the last `%`, so no pattern takes exponential time. Plain text after a `%` is searched for in linear
/// time. What has a `_` or an escape is tried at each place, for as long as that stays near linear.
pub(super) fn like(arguments: &[Cow<'_, Value>]) -> Result<Value, EvalError> {
    let escape = arguments.get(2).and_then(|escape| text(escape).chars().next());
    let (mut rest, mut pattern, mut retry) = (text(&arguments[0]).chars(), text(&arguments[1]).chars(), None);
    for _ in 0..(1 << 22) + 32 * (rest.as_str().len() + pattern.as_str().len()) {
        let fits = match pattern.next() {
            mark @ Some(_) if mark == escape => {
                let literal = pattern
                    .next()
                    .ok_or(Failure::Argument { what: "a LIKE pattern ends with its escape character" })?;
                rest.next() == Some(literal)
            }
            Some('%') => {
                let (all, value) = (pattern.as_str(), rest.as_str());
                let plain = &all[..all
                    .find(|letter| letter == '%' || letter == '_' || Some(letter) == escape)
                    .unwrap_or(all.len())];
                match all[plain.len()..].chars().next() {
                    None => return Ok(value.ends_with(plain).into()),
                    Some('%') if escape != Some('%') => {
                        let Some(at) = value.find(plain) else { return Ok(false.into()) };
                        (rest, pattern) = (value[at + plain.len()..].chars(), all[plain.len()..].chars());
                    }
                    _ => retry = Some((rest.clone(), pattern.clone())),
                }
                true
            }
            Some('_') => rest.next().is_some(),
            Some(literal) => rest.next() == Some(literal),
            None if rest.as_str().is_empty() => return Ok(true.into()),
            None => false,
        };
        if !fits {
            let Some(again) = retry.as_mut().and_then(|again| again.0.next().map(|_| again.clone())) else {
                return Ok(false.into());
            };
            (rest, pattern) = again;
        }
    }
    Err(Failure::Argument {
        what: "the LIKE pattern nearly fits at too many places of this value; use fewer `_` after its `%`",
    }
    .into())
}

pub(super) enum PathStep<'a> {
    Field(&'a str),
    Index(usize),
}

/// Reads `$.a.b[0]` or `$['a b']`.
pub(super) fn json_path(path: &str) -> Option<Vec<PathStep<'_>>> {
    let (mut rest, mut steps) = (path.trim().trim_start_matches("lax ").strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let quoted = [("['", "']"), ("[\"", "\"]"), (".\"", "\"")]
            .iter()
            .find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close));
        let (step, after) = if let Some((name, after)) = quoted {
            (PathStep::Field(name), after)
        } else if let Some((index, after)) = rest.strip_prefix('[').and_then(|inside| inside.split_once(']'))
        {
            (PathStep::Index(index.trim().parse().ok()?), after)
        } else {
            let names = rest.strip_prefix('.')?;
            let (name, after) = names.split_at(names.find(['.', '[']).unwrap_or(names.len()));
            (PathStep::Field(Some(name).filter(|name| !["", "*"].contains(name))?), after)
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// The scalar at a path, as text. Anything else, text that is not JSON included, gives null.
pub(super) fn json_value(arguments: &[Cow<'_, Value>]) -> Result<Value, EvalError> {
    let path = json_path(text(&arguments[1]))
        .ok_or(Failure::Argument { what: "the path in `json_value` is not like $.a.b[0]" })?;
    let root = serde_json::from_str::<&RawValue>(text(&arguments[0])).ok();
    let found = root.and_then(|root| {
        path.iter().try_fold(root.get(), |json, step| match step {
            PathStep::Field(name) => serde_json::from_str::<BTreeMap<String, &RawValue>>(json)
                .ok()?
                .remove(*name)
                .map(RawValue::get),
            PathStep::Index(index) => {
                serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(*index).copied().map(RawValue::get)
            }
        })
    });
    Ok(match found {
        Some(json) if json.starts_with('"') => serde_json::from_str::<String>(json).ok().into(),
        other => other.filter(|json| !json.starts_with(['{', '[', 'n'])).into(),
    })
}
