//! What casts and functions share about times: each is read as what some clock shows.

use flow_core::{Date, DateTime, NanoTimestamp, Time, Type, Value, Zone};

use crate::error::{Outcome, bad_argument};

pub(crate) const NANOS_PER_MILLI: i128 = 1_000_000;

/// Whether it is a date, a datetime or a timestamp.
pub(crate) fn has_date(kind: &Type) -> bool {
    *kind == Type::Date || kind.fraction_digits().is_some()
}

pub(crate) fn is_instant(kind: &Type) -> bool {
    matches!(kind, Type::Timestamp | Type::NanoTimestamp(_))
}

/// A date counts as its midnight, a time as on 1 January 1970, and an instant as the clocks of `zone` show it.
pub(crate) fn to_local(value: &Value, zone: &Zone) -> Option<DateTime> {
    match *value {
        Value::Date(day) => Some(day.at(Time::default())),
        Value::Time(time) => Some(Date::default().at(time)),
        Value::DateTime(local) => Some(local),
        _ => value.as_instant().map(|instant| zone.clock_at(instant)),
    }
}

/// The inverse of [`to_local`].
pub(crate) fn of_local(local: DateTime, kind: &Type, zone: &Zone) -> Value {
    match kind {
        Type::Date => local.date().into(),
        Type::Time => local.time().into(),
        Type::DateTime(_) => Value::instant(local.as_utc(), kind),
        _ => Value::instant(zone.instant_of(local), kind),
    }
}

pub(crate) fn civil(local: DateTime) -> Outcome<jiff::civil::DateTime> {
    local.to_civil().ok_or_else(outside_calendar)
}

/// The instant `nanos` after 1970.
pub(crate) fn in_calendar(nanos: i128) -> Outcome<NanoTimestamp> {
    Some(NanoTimestamp::from_nanos(nanos))
        .filter(|time| time.floor().is_in_calendar())
        .ok_or_else(outside_calendar)
}

pub(crate) fn outside_calendar() -> crate::error::EvalError {
    bad_argument("a time is outside the years 0 to 9999")
}

/// Reads SQL's `2026-01-31 09:30:00.5`, in which the time may be missing and a field may have one digit.
pub(crate) fn parse_sql(text: &str) -> Option<DateTime> {
    let format = if text.contains(' ') { "%Y-%m-%d %H:%M:%S%.f" } else { "%Y-%m-%d" };
    Some(DateTime::from_civil(jiff::fmt::strtime::parse(format, text).ok()?.to_datetime().ok()?))
}
