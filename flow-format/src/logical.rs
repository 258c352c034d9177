//! What the formats with schemas of their own have in common: the meaning of a stored number, and the way from the type that a value
//! has there to the type of its column.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{BoxError, Date, DateTime, Decimal, NanoTimestamp, Span, Time, Type, Value};

const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// What a stored integer, or a string of bytes, stands for. A unit is so many digits after the second: 3, 6 or 9.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Logical {
    #[default]
    Plain,
    Date,
    Time(u8),
    Instant(u8),
    Local(u8),
    Duration(u8),
    Decimal {
        precision: u32,
        scale: i32,
    },
    Uuid,
    Json,
    /// An instant in ISO 8601.
    InstantText,
}

/// A value that its column cannot hold.
#[derive(Debug, thiserror::Error)]
#[error("column `{column}` is {kind}, but holds {found}{advice}")]
pub struct Unfit {
    column: String,
    kind: String,
    found: String,
    advice: &'static str,
}

impl Unfit {
    #[cold]
    pub fn new(found: impl std::fmt::Display, kind: &Type, advice: &'static str) -> Self {
        Self {
            column: String::new(),
            kind: kind.to_string(),
            found: format!("{:.100}", found.to_string()),
            advice,
        }
    }

    #[cold]
    pub fn null() -> Self {
        let advice = "; give it a value with COALESCE, or let the schema take null";
        Self { column: String::new(), kind: "required".to_owned(), found: "null".to_owned(), advice }
    }

    /// Puts the name of a column or a field before the path of what was wrong inside it.
    #[cold]
    pub fn inside(mut error: BoxError, name: &str) -> BoxError {
        if let Some(Self { column, .. }) = error.downcast_mut() {
            *column = if column.is_empty() { name.to_owned() } else { format!("{name}.{column}") };
        }
        error
    }
}

impl Logical {
    /// By the name that Kafka Connect or Debezium gives a type. A decimal's scale is elsewhere.
    pub fn of_connect(name: &str) -> Self {
        let prefixes = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
        match prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or_default() {
            "Date" => Self::Date,
            "Time" => Self::Time(3),
            "MicroTime" => Self::Time(6),
            "NanoTime" => Self::Time(9),
            "Timestamp" => Self::Local(3),
            "MicroTimestamp" => Self::Local(6),
            "NanoTimestamp" => Self::Local(9),
            "MicroDuration" => Self::Duration(6),
            "ZonedTimestamp" => Self::InstantText,
            "Json" => Self::Json,
            _ => Self::Plain,
        }
    }

    /// The type that holds its values, unless that is the stored one.
    pub fn kind(self) -> Option<Type> {
        Some(match self {
            Self::Plain => return None,
            Self::Date => Type::Date,
            Self::Time(_) => Type::Time,
            Self::Instant(digits) => Type::timestamp(digits),
            Self::InstantText => Type::timestamp(6),
            Self::Local(digits) => Type::DateTime(digits),
            Self::Duration(_) => Type::Interval,
            Self::Decimal { precision, scale } => {
                let scale = scale.clamp(0, 38) as u8;
                Type::Decimal { precision: precision.clamp(scale.max(1).into(), 38) as u8, scale }
            }
            Self::Uuid => Type::String,
            Self::Json => Type::Json,
        })
    }

    /// A stored integer as a value of `kind`. An integer column gets the count of a time as it is.
    #[inline]
    pub fn read_integer(self, number: i64, kind: &Type) -> Result<Value, Unfit> {
        let nanos = |digits: u8| i128::from(number) * 10_i128.pow(u32::from(9 - digits));
        let instant = |digits| {
            // Far outside the calendar, the count would not fit an instant.
            let time = NanoTimestamp::from_nanos(nanos(digits).clamp(-1 << 72, 1 << 72));
            time.floor().is_in_calendar().then_some(time)
        };
        let natural = match self {
            Self::Plain | Self::Uuid | Self::Json | Self::InstantText => Some(Value::Int64(number)),
            Self::Decimal { scale, .. } => scaled(number.into(), scale),
            _ if kind.integer_range().is_some() => Some(Value::Int64(number)),
            Self::Date => date(number),
            Self::Time(digits) => i64::try_from(nanos(digits)).ok().and_then(time_of_day),
            Self::Instant(digits) => {
                instant(digits).map(|time| Value::instant(time, &Type::timestamp(digits)))
            }
            Self::Local(digits) => instant(digits).map(|time| DateTime::in_utc(time).into()),
            Self::Duration(digits) => {
                i64::try_from(nanos(digits) / 1_000_000).ok().map(|millis| Span::millis(millis).into())
            }
        };
        convert(natural.ok_or_else(|| Unfit::new(number, kind, ", which is out of range"))?, kind)
    }

    /// Stored bytes as a value of `kind`. With `is_text`, they are UTF-8.
    #[inline]
    pub fn read_bytes(self, bytes: &[u8], is_text: bool, kind: &Type) -> Result<Value, Unfit> {
        let natural = match self {
            _ if *kind == Type::Bytes => bytes.into(),
            Self::Decimal { scale, .. } => {
                let too_long = || Unfit::new("a decimal of more than 38 digits", kind, "");
                units_of(bytes).and_then(|units| scaled(units, scale)).ok_or_else(too_long)?
            }
            Self::Uuid if !is_text && let Ok(uuid) = uuid::Uuid::from_slice(bytes) => uuid.to_string().into(),
            _ if is_text || *kind == Type::String => {
                let text =
                    str::from_utf8(bytes).map_err(|_| Unfit::new("bytes that are not UTF-8", kind, ""))?;
                if self == Self::Json && *kind == Type::Json {
                    return crate::engine::read_json(text, kind).ok_or_else(|| Unfit::new(text, kind, ""));
                }
                text.into()
            }
            _ => bytes.into(),
        };
        convert(natural, kind)
    }

    /// The integer that stores a date, a time or a duration. None if the value is none of those, or would lose digits.
    #[inline]
    pub fn count_of(self, value: &Value) -> Option<i64> {
        let (nanos, digits) = match (self, value) {
            (Self::Date, Value::Date(day)) => return Some(day.as_days().into()),
            (Self::Instant(3), Value::Timestamp(time)) => return Some(time.as_millis()),
            (Self::Time(digits), Value::Time(time)) => (time.as_nanos().into(), digits),
            (Self::Duration(digits), Value::Interval(span)) => {
                (i128::from(span.as_millis()) * 1_000_000, digits)
            }
            (Self::Instant(digits) | Self::Local(digits), _) => (value.as_instant()?.as_nanos(), digits),
            _ => return None,
        };
        let unit = 10_i128.pow(u32::from(9 - digits));
        (nanos % unit == 0).then(|| (nanos / unit).try_into().ok())?
    }
}

fn date(days: i64) -> Option<Value> {
    (-719_528..=2_932_896).contains(&days).then(|| Date::from_days(days as i32).into())
}

fn time_of_day(nanos: i64) -> Option<Value> {
    (0..NANOS_PER_DAY).contains(&nanos).then(|| Time::from_nanos(nanos).into())
}

fn scaled(units: i128, scale: i32) -> Option<Value> {
    let decimal = match u8::try_from(scale) {
        Ok(scale @ ..=Decimal::MAX_DIGITS) => Decimal::new(units, scale),
        _ => format!("{units}e{}", -i64::from(scale)).parse().ok(),
    };
    decimal.map(Value::Decimal)
}

/// Reads two's complement, with the most significant byte first.
fn units_of(bytes: &[u8]) -> Option<i128> {
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { 0xff } else { 0 };
    let (padding, digits) = bytes.split_at(bytes.len().saturating_sub(16));
    let mut all = [sign; 16];
    all[16 - digits.len()..].copy_from_slice(digits);
    let units = i128::from_be_bytes(all);
    (padding.iter().all(|byte| *byte == sign) && (units < 0) == (sign == 0xff)).then_some(units)
}

/// The fewest bytes of two's complement that hold `units`, at the end of sixteen.
pub fn decimal_bytes(units: i128) -> ([u8; 16], usize) {
    let spare_bits = if units < 0 { units.leading_ones() } else { units.leading_zeros() } - 1;
    (units.to_be_bytes(), (spare_bits / 8) as usize)
}

/// A value as one of `kind`. Only the fraction of a second may be cut, and a number be rounded to a floating-point one.
#[inline]
pub fn convert(value: Value, kind: &Type) -> Result<Value, Unfit> {
    match (&value, kind) {
        (Value::Int64(_), Type::Int64)
        | (Value::String(_), Type::String)
        | (Value::Timestamp(_), Type::Timestamp) => Ok(value),
        _ => value.fit(kind).or_else(|other| converted(&other, kind).ok_or_else(|| unfit(&other, kind))),
    }
}

fn unfit(value: &Value, kind: &Type) -> Unfit {
    Unfit::new(format_args!("the {} {:?}", value.type_name(), value.to_string()), kind, "")
}

fn converted(value: &Value, kind: &Type) -> Option<Value> {
    let as_text = || crate::engine::read_text(&value.to_string(), kind);
    match (value, kind) {
        (_, Type::Json) => serde_json::to_string(value).ok().map(|json| Value::Json(json.into())),
        (Value::Json(json), Type::String) => Some((**json).into()),
        (Value::Json(json), _) => crate::engine::read_json(json, kind),
        (Value::String(text), Type::Bytes) => Some(text.as_bytes().into()),
        (Value::String(text), Type::Decimal { .. }) => Value::Decimal(text.parse().ok()?).fit(kind).ok(),
        (Value::String(text), Type::DateTime(_)) => {
            as_text().or_else(|| converted(&crate::engine::read_text(text, &Type::NanoTimestamp(9))?, kind))
        }
        (Value::String(_), _) => as_text(),
        (Value::List(_) | Value::Map(_) | Value::Struct(_) | Value::Bytes(_), _) => None,
        (_, Type::String) => Some(value.to_string().into()),
        (_, Type::Timestamp | Type::NanoTimestamp(_) | Type::DateTime(_))
            if let Some(time) = value.as_instant() =>
        {
            Some(Value::instant(time, kind))
        }
        (Value::Int64(_), Type::Timestamp | Type::NanoTimestamp(_) | Type::DateTime(_)) => {
            converted(&crate::engine::read_text(&value.to_string(), &Type::Timestamp)?, kind)
        }
        (Value::Int64(days), Type::Date) => date(*days),
        (Value::Int64(millis), Type::Time) => time_of_day(millis.checked_mul(1_000_000)?),
        (Value::Int64(millis), Type::Interval) => Some(Span::millis(*millis).into()),
        (Value::Int64(months), Type::Months) => i32::try_from(*months).ok().map(Value::Months),
        (
            Value::Int64(_) | Value::UInt64(_) | Value::Decimal(_) | Value::Double(_),
            Type::Double | Type::Float,
        ) => as_text(),
        (Value::UInt64(number), Type::Decimal { .. }) => {
            Value::Decimal(Decimal::new((*number).into(), 0)?).fit(kind).ok()
        }
        (Value::Double(_) | Value::Float(_), Type::Decimal { .. }) => {
            Value::Decimal(value.to_string().parse().ok()?).fit(kind).ok()
        }
        (Value::Decimal(number), _) if number.normalized().scale() == 0 => {
            Value::integer(number.normalized().units(), kind)
        }
        _ => None,
    }
}

/// Which columns have been found in any of the schemas that were read. Clones share it.
#[derive(Clone, Default)]
pub struct Sightings(Arc<Mutex<BTreeMap<String, bool>>>);

impl Sightings {
    pub fn note(&self, column: &str, is_found: bool) {
        *self.0.locked().entry(column.to_owned()).or_default() |= is_found;
    }

    pub fn warnings(&self) -> Vec<String> {
        let all = self.0.locked();
        let absent = all.iter().filter(|(_, is_found)| !**is_found);
        absent
            .map(|(column, _)| {
                format!("no schema that was read has a field `{column}`; check the column's name")
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_takes_the_fewest_bytes_and_comes_back() {
        for (units, len) in
            [(0, 1), (127, 1), (128, 2), (-128, 1), (-129, 2), (i128::MAX, 16), (i128::MIN, 16)]
        {
            let (bytes, start) = decimal_bytes(units);
            assert_eq!((units_of(&bytes[start..]), 16 - start), (Some(units), len));
        }
        assert_eq!(units_of(&[0xff; 20]), Some(-1));
        assert_eq!(units_of(&[&[0][..], &[0xff; 16]].concat()), None);
    }

    #[test]
    fn a_value_that_would_lose_digits_is_refused() {
        let cents = Type::Decimal { precision: 5, scale: 2 };
        let thousandths = Logical::Decimal { precision: 9, scale: 3 };
        assert_eq!(thousandths.read_integer(1230, &cents).unwrap().to_string(), "1.23");
        assert!(thousandths.read_integer(1234, &cents).is_err());
        assert!(Logical::Plain.read_integer(300, &Type::Int8).is_err());
        assert!(Logical::Instant(3).read_integer(i64::MAX, &Type::Timestamp).is_err());
        assert!(convert(1.5.into(), &Type::Int64).is_err());
    }
}
