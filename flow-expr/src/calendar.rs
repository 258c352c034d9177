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
pub(crate) fn parse_sql(text: &str, excess: ExcessDays) -> Option<DateTime> {
    let format = if text.contains(' ') { "%Y-%m-%d %H:%M:%S%.f" } else { "%Y-%m-%d" };
    let fields = jiff::fmt::strtime::parse(format, text).ok()?;
    let date = excess.date(fields.year()?, fields.month()?, fields.day()?)?;
    Some(DateTime::from_civil(date.to_datetime(fields.to_time().unwrap_or_default())))
}

/// What becomes of a day such as 30 February. Flink's functions differ in that, as Java's parsers do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ExcessDays {
    Refused,
    /// It is the month's last day.
    Cut,
    /// It is a day of the next month.
    Carried,
}

impl ExcessDays {
    /// A document refuses them all.
    pub(crate) fn in_scripts(self, settings: &crate::settings::Settings) -> Self {
        if settings.is_flink() { self } else { Self::Refused }
    }

    pub(crate) fn date(self, year: i16, month: i8, day: i8) -> Option<jiff::civil::Date> {
        let first = jiff::civil::Date::new(year, month, 1).ok()?;
        match self {
            Self::Refused => jiff::civil::Date::new(year, month, day).ok(),
            Self::Cut => jiff::civil::Date::new(year, month, day.min(first.days_in_month())).ok(),
            Self::Carried => first.checked_add(jiff::Span::new().days(day - 1)).ok(),
        }
    }
}
