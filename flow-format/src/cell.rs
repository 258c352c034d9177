//! Text to a column's value: the rules that JSON and CSV share.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flow_core::{Result, Schema, Timestamp, Type, Value};
use jiff::fmt::strtime;
use jiff::tz::Offset;

use crate::error::FormatError;

/// Why a text is not of a type, worded as the end of a sentence. Often there is nothing to add.
pub(crate) type Advice = &'static str;

/// A schema, and how its timestamps are spelled.
#[derive(Clone)]
pub(crate) struct Columns {
    pub(crate) schema: Schema,
    time_formats: Vec<Option<String>>,
}

#[derive(Debug, thiserror::Error)]
#[error("column `{column}` cannot have the format {format:?}: {reason}")]
struct BadTimeFormat {
    column: String,
    format: String,
    reason: &'static str,
}

impl Columns {
    pub(crate) fn new(schema: Schema) -> Self {
        Self { schema, time_formats: vec![None; schema.len()] }
    }

    pub(crate) fn set_time_format(&mut self, column: &str, format: &str) -> Result<()> {
        let slot = self.schema.require(column)?;
        let reason = if *self.kind(slot) != Type::Timestamp {
            "only a timestamp has one"
        } else if let Err(advice) = check_time_format(format) {
            advice
        } else {
            self.time_formats[slot] = Some(format.to_owned());
            return Ok(());
        };
        Err(flow_core::Error::invalid(BadTimeFormat { column: column.into(), format: format.into(), reason }))
    }

    #[inline]
    pub(crate) fn kind(&self, slot: usize) -> &'static Type {
        self.schema.columns()[slot].kind()
    }

    pub(crate) fn time_format(&self, slot: usize) -> Option<&str> {
        self.time_formats[slot].as_deref()
    }

    /// The column that a field of this name is, and whether the name is exactly the column's.
    pub(crate) fn find(&self, name: &str) -> Option<(usize, bool)> {
        self.schema.index_of(name).map(|slot| (slot, true)).or_else(|| {
            let loose = name.trim().to_lowercase();
            let mut names = self.schema.columns().iter().map(|column| column.name());
            Some((names.position(|known| known.trim().to_lowercase() == loose)?, false))
        })
    }

    /// The column whose name differs from that of a field, which is no column, only in case and punctuation.
    pub(crate) fn resembled_by(&self, field: &str) -> Option<usize> {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
        }
        let slot =
            self.schema.columns().iter().position(|column| letters(column.name()).eq(letters(field)))?;
        self.find(field).is_none().then_some(slot)
    }

    /// For each column, which of `names` it is. An exact name wins over one that differs in case or spaces.
    pub(crate) fn place(&self, names: &[impl AsRef<str>]) -> Result<Vec<Option<usize>>, FormatError> {
        let found: Vec<_> = names.iter().map(|name| self.find(name.as_ref())).collect();
        let mut places = vec![None; self.schema.len()];
        for (slot, place) in places.iter_mut().enumerate() {
            let best = Some((slot, found.contains(&Some((slot, true)))));
            let mut candidates = (0..names.len()).filter(|&index| found[index] == best);
            *place = candidates.next();
            if let (Some(first), Some(second)) = (*place, candidates.next()) {
                let [first, second] = [first, second].map(|index| names[index].as_ref().to_owned());
                return Err(FormatError::Twice { column: self.name(slot), first, second });
            }
        }
        Ok(places)
    }

    pub(crate) fn name(&self, slot: usize) -> String {
        self.schema.columns()[slot].name().to_owned()
    }

    #[cold]
    pub(crate) fn refuse(&self, slot: usize, text: &str, advice: Advice) -> FormatError {
        let text = text.chars().take(80).collect();
        FormatError::Cell { column: self.name(slot), kind: self.kind(slot).clone(), text, advice }
    }
}

/// Reads any type but `json` and lists.
pub(crate) fn scalar(text: &str, kind: &Type, time_format: Option<&str>) -> Result<Value, Advice> {
    const RANGE: Advice = ", which is out of its range";
    let bare = text.trim();
    match kind {
        Type::String => Ok(text.into()),
        Type::Int64 => integer(bare)?.try_into().map(Value::Int64).or(Err(RANGE)),
        Type::UInt64 => integer(bare)?.try_into().map(Value::UInt64).or(Err(RANGE)),
        Type::Double => match bare.parse::<f64>() {
            Ok(number) if number.is_infinite() && bare.ends_with(|c: char| c.is_ascii_digit()) => Err(RANGE),
            Ok(number) => Ok(number.into()),
            Err(_) => Err(PLAIN_NUMBER),
        },
        Type::Boolean if bare.eq_ignore_ascii_case("true") || bare == "1" => Ok(true.into()),
        Type::Boolean if bare.eq_ignore_ascii_case("false") || bare == "0" => Ok(false.into()),
        Type::Boolean => Err("; write true or false"),
        Type::Timestamp => timestamp(bare, time_format).map(Value::Timestamp),
        Type::Bytes => {
            BASE64_STANDARD.decode(bare).map(|bytes| bytes[..].into()).or(Err(", which is not base64"))
        }
        _ => Err(""),
    }
}

const YEAR_100: Timestamp = Timestamp::from_seconds(-59_011_459_200);
const PLAIN_NUMBER: Advice = "; write a plain number, with no unit and no separator of thousands";

/// Reads `12`, `12.0` or `1.2e1` exactly, which a detour through a double would not.
fn integer(text: &str) -> Result<i128, Advice> {
    if let Ok(number) = text.parse::<i64>() {
        return Ok(number.into());
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let exponent = exponent.parse::<i16>().or(Err(PLAIN_NUMBER))?;
    let fraction = fraction.trim_end_matches('0');
    if !fraction.bytes().all(|digit| digit.is_ascii_digit()) {
        return Err(PLAIN_NUMBER);
    }
    let digits: i128 = format!("{whole}{fraction}").parse().or(Err(PLAIN_NUMBER))?;
    let shift = i64::from(exponent) - fraction.len() as i64;
    let scale = 10_i128.saturating_pow(shift.unsigned_abs().min(99) as u32);
    match shift {
        0.. => Ok(digits.saturating_mul(scale)),
        _ if digits % scale == 0 => Ok(digits / scale),
        _ => Err(", which is not a whole number; make the column a double"),
    }
}

fn timestamp(text: &str, format: Option<&str>) -> Result<Timestamp, Advice> {
    if let Some(format) = format {
        return match formatted_time(text, format) {
            Ok(time) if time < YEAR_100 && !text.contains("000") => {
                Err(", whose year is too short for `%Y`; use `%y` for two digits")
            }
            read => read.or(Err(", which does not fit the column's `format`")),
        };
    }
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    let millis = integer(text).ok().and_then(|millis| millis.try_into().ok());
    millis.map(Timestamp::from_millis).ok_or(
        "; write whole milliseconds or 2026-01-31T09:30:00Z, or give the column a `format` such as \"%d/%m/%Y\"",
    )
}

/// Whether text of this format gives a whole date.
pub fn check_time_format(format: &str) -> Result<(), &'static str> {
    let sample = strtime::format(format, &jiff::ZonedDateTime::default());
    let read = sample.and_then(|sample| formatted_time(&sample, format));
    read.map(drop).or(Err("write a whole date with the codes of strftime, as in \"%d/%m/%Y %H:%M\""))
}

/// In UTC, unless the format has an offset.
pub fn formatted_time(text: &str, format: &str) -> Result<Timestamp, jiff::Error> {
    let parsed = strtime::parse(format, text)?;
    let in_utc = |_| Offset::UTC.to_timestamp(parsed.to_datetime()?);
    let nanos = parsed.to_timestamp().or_else(in_utc)?.as_nanosecond();
    Ok(Timestamp::from_millis(nanos.div_euclid(1_000_000) as i64))
}
