//! Numbers, bytes and intervals as they are written.

use flow_core::{Decimal, Fallible, Span, Type, Value};

use crate::arithmetic::decimal_type_of;
use crate::error::SqlError;
use crate::typed::Typed;

pub(super) fn number(literal: String, is_flink: bool) -> Fallible<Typed> {
    let exact = literal.parse::<Decimal>().ok();
    let has_exponent = literal.contains(['e', 'E']);
    Ok(match (literal.parse::<i64>(), exact, literal.parse::<f64>()) {
        (Ok(whole), ..) if is_flink => {
            Typed::literal(whole, if i32::try_from(whole).is_ok() { Type::Int32 } else { Type::Int64 })
        }
        (Ok(whole), ..) => Typed { exact, ..Typed::literal(whole, Type::Int64) },
        _ if !is_flink && let Ok(unsigned) = literal.parse::<u64>() => {
            Typed { exact, ..Typed::literal(unsigned, Type::UInt64) }
        }
        (_, Some(exact), _) if !has_exponent && (is_flink || !literal.contains('.')) => {
            Typed::literal(exact, decimal_type_of(exact))
        }
        (.., Ok(double)) if (has_exponent || literal.contains('.')) && double.is_finite() => {
            Typed { exact: exact.filter(|_| !is_flink), ..Typed::literal(double, Type::Double) }
        }
        _ => return Err(SqlError::Literal { literal, wanted: "a number of at most 38 digits" }.into()),
    })
}

pub(super) fn bytes(digits: &str) -> Fallible<Typed> {
    let bytes = hex::decode(digits).map_err(|_| SqlError::Literal {
        literal: format!("X'{digits}'"),
        wanted: "pairs of hexadecimal digits",
    })?;
    Ok(Typed::literal(&bytes[..], Type::Bytes))
}

/// Each unit with its length, in months for the first two and in milliseconds for the others.
const FIELDS: [&[(&str, i64)]; 4] = [
    &[("YEAR", 12), ("MONTH", 1)],
    &[("QUARTER", 3)],
    &[("WEEK", 604_800_000)],
    &[("DAY", 86_400_000), ("HOUR", 3_600_000), ("MINUTE", 60_000), ("SECOND", 1000)],
];

/// Reads `'90' MINUTE`, `'1-6' YEAR TO MONTH` or `'1 02:30:00.5' DAY TO SECOND`.
pub(super) fn interval(text: &str, units: &[&str]) -> Fallible<Typed> {
    let is_months = ["YEAR", "QUARTER", "MONTH"].contains(&units[0]);
    let count = |family: &[(&str, i64)]| {
        let place = |unit: &str| family.iter().position(|(name, _)| *name == unit);
        let fields = family.get(place(units[0])?..=place(units[units.len() - 1])?)?;
        let unsigned = text.trim().trim_start_matches(['-', '+']);
        let numbers: Vec<&str> = unsigned.split([' ', ':', '-']).collect();
        let mut total = 0_i64;
        for (number, (unit, length)) in numbers.iter().zip(fields) {
            let number =
                number.parse::<Decimal>().ok().filter(|number| number.scale() == 0 || *unit == "SECOND")?;
            let part = number.checked_mul((*length).into())?;
            total = total.checked_add((part.units() / 10_i128.pow(part.scale().into())).try_into().ok()?)?;
        }
        (numbers.len() == fields.len()).then_some(if text.trim().starts_with('-') { -total } else { total })
    };
    let value = FIELDS.into_iter().find_map(count).and_then(|count| match is_months {
        true => Some(Typed::literal(Value::Months(count.try_into().ok()?), Type::Months)),
        false => Some(Typed::literal(Span::millis(count), Type::Interval)),
    });
    let literal = format!("INTERVAL '{text}' {}", units.join(" TO "));
    value.ok_or_else(|| {
        SqlError::Literal {
            literal,
            wanted: "an interval such as INTERVAL '90' MINUTE or INTERVAL '1 02:30' DAY TO MINUTE",
        }
        .into()
    })
}
