//! Values that hold no others, from text and to it.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flow_core::{Date, DateTime, Decimal, Time, Type, Value};
use jiff::fmt::temporal::DateTimePrinter;

use super::{FlinkStyle, unfit};
use crate::error::FormatError;

const OVERFLOW: &str =
    ", which is an overflow. Widen the column, or get Flink's null with SET 'flow.overflow' = 'ignore'";

#[inline]
pub(super) fn read(text: &str, kind: &Type, style: FlinkStyle) -> Result<Value, FormatError> {
    let bare = text.trim();
    let (value, advice) = match *kind {
        Type::String => return Ok(text.into()),
        Type::Boolean => return Ok(bare.eq_ignore_ascii_case("true").into()),
        Type::Double => (bare.parse::<f64>().ok().map(Into::into), ""),
        Type::Float => (bare.parse::<f32>().ok().map(Into::into), ""),
        Type::Decimal { precision, scale } => {
            match Decimal::parse_rounded(bare, scale).filter(|number| number.fits(precision)) {
                None if bare.parse::<f64>().is_ok_and(f64::is_finite) => {
                    (style.ignores_overflow.then_some(Value::Null), OVERFLOW)
                }
                number => (number.map(Into::into), ""),
            }
        }
        Type::Bytes => {
            (BASE64_STANDARD.decode(bare).ok().map(|bytes| bytes[..].into()), ", which is not base64")
        }
        Type::Date => (bare.parse::<Date>().ok().map(Into::into), "; write 2026-01-31"),
        Type::Time => (bare.parse::<Time>().ok().map(Into::into), "; write 09:30:00"),
        Type::DateTime(_) if bare.ends_with('Z') => {
            (None, "; for a time that ends in Z, declare it TIMESTAMP_LTZ")
        }
        Type::DateTime(_) => (
            clock(bare, kind, style),
            "; write 2026-01-31 09:30:00, or with a T if `timestamp-format.standard` is ISO-8601",
        ),
        Type::Timestamp | Type::NanoTimestamp(_) => (
            bare.strip_suffix('Z').and_then(|bare| clock(bare, kind, style)),
            "; write 2026-01-31 09:30:00Z, or with a T if `timestamp-format.standard` is ISO-8601",
        ),
        Type::Json | Type::Interval | Type::Months => (crate::engine::read_text(text, kind), ""),
        _ => (bare.parse().ok().and_then(|number| Value::integer(number, kind)), ""),
    };
    value.ok_or_else(|| unfit(text, kind, advice))
}

#[inline]
fn clock(text: &str, kind: &Type, style: FlinkStyle) -> Option<Value> {
    let is_spelled_so = text.as_bytes().get(10) == Some(if style.is_iso { &b'T' } else { &b' ' });
    Some(Value::instant(text.parse::<DateTime>().ok().filter(|_| is_spelled_so)?.as_utc(), kind))
}

/// Writes it with no quotes. Fractions of a second lose the zeros at their end.
pub(super) fn write(value: &Value, is_iso: bool, out: &mut Vec<u8>) -> std::io::Result<()> {
    let infinity = |is_negative| if is_negative { "-Infinity" } else { "Infinity" };
    match value {
        Value::Double(number) if number.is_infinite() => out.write_all(infinity(*number < 0.0).as_bytes()),
        Value::Float(number) if number.is_infinite() => out.write_all(infinity(*number < 0.0).as_bytes()),
        Value::Time(time) if let Some(civil) = Date::default().at(*time).to_civil() => {
            write!(out, "{}", civil.time())
        }
        _ if let Some(civil) =
            value.as_instant().and_then(|instant| DateTime::in_utc(instant).to_civil()) =>
        {
            let printer = DateTimePrinter::new().separator(if is_iso { b'T' } else { b' ' });
            printer.print_datetime(&civil, &mut *out).map_err(std::io::Error::other)?;
            out.write_all(if matches!(value, Value::DateTime(_)) { b"" } else { b"Z" })
        }
        _ => write!(out, "{value}"),
    }
}
