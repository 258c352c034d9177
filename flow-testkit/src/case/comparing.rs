//! When an expected value and a found one are the same.

use flow_core::{Decimal, Type};
use flow_format::engine::read_json;
use serde_json::Value as Json;

/// The one form that all spellings of a value of `kind` have.
pub(super) fn canonical(json: &Json, kind: &Type) -> Json {
    let text = || json.as_str().map_or_else(|| json.to_string(), str::to_owned);
    match (json, kind) {
        (Json::Null, _) => Json::Null,
        (_, Type::Decimal { .. }) if let Ok(exact) = text().parse::<Decimal>() => {
            exact.normalized().to_string().into()
        }
        (Json::String(digits), Type::Double | Type::Float) if let Ok(number) = digits.parse::<f64>() => {
            if number.is_finite() {
                rounded(number)
            } else {
                number.to_string().into()
            }
        }
        (
            _,
            Type::Date
            | Type::Time
            | Type::NanoTimestamp(_)
            | Type::DateTime(_)
            | Type::Interval
            | Type::Months,
        ) if let Some(value) = read_json(&json.to_string(), kind) => value.to_json(),
        (Json::Number(number), _) if number.is_f64() => rounded(number.as_f64().unwrap_or_default()),
        (Json::Array(items), _) => {
            let item = if let Type::List(item) = kind { item } else { &Type::Json };
            items.iter().map(|value| canonical(value, item)).collect()
        }
        (Json::Object(fields), _) => fields
            .iter()
            .map(|(name, value)| (name.clone(), canonical(value, type_of_field(kind, name))))
            .collect(),
        _ => json.clone(),
    }
}

/// The same for a row of a script, which may leave out what is null, and spell an instant as Flink does.
pub(super) fn of_script(row: &Json, schema: flow_core::Schema) -> Json {
    without_nulls(canonical(row, &Type::Struct(schema)), &Type::Struct(schema))
}

fn without_nulls(json: Json, kind: &Type) -> Json {
    match (json, kind) {
        (Json::Object(fields), _) => {
            let kept =
                fields.into_iter().filter(|(_, value)| !value.is_null() || matches!(kind, Type::Map(..)));
            kept.map(|(name, value)| (name.clone(), without_nulls(value, type_of_field(kind, &name))))
                .collect()
        }
        (Json::Array(items), Type::List(item)) => {
            items.into_iter().map(|value| without_nulls(value, item)).collect()
        }
        (text @ Json::String(_), Type::Timestamp) => {
            read_json(&text.to_string(), kind).map_or(text, |time| time.to_json())
        }
        (other, _) => other,
    }
}

fn type_of_field<'a>(whole: &'a Type, name: &str) -> &'a Type {
    match whole {
        Type::Struct(fields) if let Some(index) = fields.index_of(name) => fields.columns()[index].kind(),
        Type::Map(_, value) => value,
        _ => &Type::Json,
    }
}

/// Doubles count to nine digits, and a whole one equals the integer.
fn rounded(number: f64) -> Json {
    let rounded: f64 = format!("{number:.8e}").parse().unwrap_or_default();
    if rounded.fract() == 0.0 && rounded.abs() < 9e18 { (rounded as i64).into() } else { rounded.into() }
}

/// Takes out of `found` the fields that none of `expected` names, at any depth.
pub(super) fn keep_named(found: &mut Json, expected: &[&Json]) {
    let expected: Vec<_> = expected.iter().filter_map(|one| one.as_object()).collect();
    if let Some(fields) = found.as_object_mut().filter(|_| !expected.is_empty()) {
        fields.retain(|name, value| {
            let inner: Vec<_> = expected.iter().filter_map(|one| one.get(name)).collect();
            keep_named(value, &inner);
            !inner.is_empty()
        });
    }
}
