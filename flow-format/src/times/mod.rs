//! Text and counts to times.

mod counts;
mod spellings;

use std::fmt;
use std::sync::LazyLock;

use flow_core::{Date, DateTime, Decimal, NanoTimestamp, Span, Time, Timestamp, Type, Value, Zone};
use jiff::fmt::strtime;
use serde::Deserialize;

pub use counts::{Counts, Doubt};
pub(crate) use spellings::{interval, months};

use crate::error::Advice;
use crate::numbers::integer;

static UTC: LazyLock<Zone> = LazyLock::new(Zone::default);

const YEAR_100: Timestamp = Timestamp::from_seconds(-59_011_459_200);

/// What a count of time since 1970 counts. In documents it is `s`, `ms`, `us` or `ns`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum TimeUnit {
    /// Seconds.
    #[serde(rename = "s")]
    Seconds,
    /// Milliseconds.
    #[serde(rename = "ms")]
    Milliseconds,
    /// Microseconds.
    #[serde(rename = "us")]
    Microseconds,
    /// Nanoseconds.
    #[serde(rename = "ns")]
    Nanoseconds,
}

impl TimeUnit {
    /// The instant `count` units after 1970, floored to the nanosecond. None if it is outside the years 0 to 9999.
    pub fn instant(self, count: Decimal) -> Option<NanoTimestamp> {
        let digits = match self {
            Self::Seconds => 9,
            Self::Milliseconds => 6,
            Self::Microseconds => 3,
            Self::Nanoseconds => 0,
        };
        let nanos = match i32::from(count.scale()) - digits {
            excess @ 1.. => count.units().div_euclid(10_i128.pow(excess.unsigned_abs())),
            lack => count.units().checked_mul(10_i128.pow(lack.unsigned_abs()))?,
        };
        Some(NanoTimestamp::from_nanos(nanos)).filter(|time| time.floor().is_in_calendar())
    }
}

/// How the times of a column are written, where that is not ISO 8601 or a count of milliseconds.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct TimeSpelling {
    format: Option<String>,
    zone: Option<Zone>,
    unit: Option<TimeUnit>,
    pub(crate) counts: Counts,
}

impl TimeSpelling {
    /// The usual spellings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads text by the codes of `strftime`, such as `%d/%m/%Y`. `%z` is an offset, and `%Q` the name of a zone.
    pub fn format(self, format: &str) -> Self {
        Self { format: Some(format.to_owned()), ..self }
    }

    /// Takes text that gives no offset for what the clocks of `zone` showed, and not those of UTC.
    pub fn zone(self, zone: Zone) -> Self {
        Self { zone: Some(zone), ..self }
    }

    /// Takes a number for a count of `unit`, which may have a fraction.
    pub fn unit(self, unit: TimeUnit) -> Self {
        Self { unit: Some(unit), ..self }
    }

    pub(crate) fn check(&self, kind: &Type) -> Result<(), &'static str> {
        let is_instant = matches!(kind, Type::Timestamp | Type::NanoTimestamp(_));
        match (&self.format, kind) {
            _ if self.zone.is_some() && !is_instant => Err("only a timestamp has a `zone`"),
            _ if self.unit.is_some() && kind.fraction_digits().is_none() => {
                Err("only a timestamp or a datetime has a `unit`")
            }
            (None, _) => Ok(()),
            (Some(_), _) if self.unit.is_some() => Err("give a `format` or a `unit`, not both"),
            (Some(format), Type::Time) => {
                let read =
                    sample_of(format).and_then(|sample| strtime::parse(format, sample).ok()?.to_time().ok());
                read.map(drop).ok_or("write a time of day with the codes of strftime, as in \"%I:%M %p\"")
            }
            (Some(format), _) if *kind == Type::Date || kind.fraction_digits().is_some() => {
                check_time_format(format)
            }
            _ => Err("only a timestamp, a datetime, a date or a time has one"),
        }
    }

    /// Whether a plain integer is a count with no unit.
    pub(crate) fn is_plain(&self) -> bool {
        self.format.is_none() && self.unit.is_none()
    }

    pub(crate) fn read(&self, text: &str, kind: &Type, is_lenient: bool) -> Result<Value, Advice> {
        const OTHER_FORMAT: Advice = ", which does not fit the column's `format`";
        let zone = self.zone.as_ref().unwrap_or(&UTC);
        let time = match (&self.format, kind) {
            (None, Type::Time) => {
                return text
                    .parse()
                    .map(Value::Time)
                    .or(Err("; write 09:30:00, or give the column a `format`"));
            }
            (Some(format), Type::Time) => {
                let time =
                    strtime::parse(format, text).and_then(|parsed| parsed.to_time()).or(Err(OTHER_FORMAT))?;
                return Ok(Time::from_nanos(
                    time.duration_since(jiff::civil::Time::midnight()).as_nanos() as i64
                )
                .into());
            }
            (Some(format), _) => match formatted(text, format, zone).ok_or(OTHER_FORMAT)? {
                time if time.floor() < YEAR_100 && !text.contains("000") => {
                    return Err(", whose year is too short for `%Y`; use `%y` for two digits");
                }
                time => time,
            },
            (None, Type::Date) => return date(text, is_lenient).map(Value::Date),
            (None, _) => {
                let respelled = || spellings::to_iso(text).filter(|_| is_lenient);
                let read = |text: &str| match kind {
                    Type::DateTime(_) => text.parse().ok().map(DateTime::as_utc),
                    _ => zone.parse_instant(text),
                };
                match read(text).or_else(|| read(&respelled()?)) {
                    Some(time) => time,
                    None => self.count(text, is_lenient)?,
                }
            }
        };
        Ok(if *kind == Type::Date {
            DateTime::in_utc(time).date().into()
        } else {
            Value::instant(time, kind)
        })
    }

    fn count(&self, text: &str, is_lenient: bool) -> Result<NanoTimestamp, Advice> {
        const SPELLING: Advice = "; write whole milliseconds or 2026-01-31T09:30:00Z, or give the column a `format` such as \"%d/%m/%Y\"";
        let Ok(number) = text.parse::<Decimal>() else {
            let has_offset = text.parse::<Timestamp>().is_ok();
            return Err(if has_offset {
                ", which has an offset; make the column a timestamp"
            } else {
                SPELLING
            });
        };
        if let Some(unit) = self.unit {
            return unit
                .instant(number)
                .ok_or(", which is outside the years 0 to 9999; check the column's `unit`");
        }
        let count = integer(text)
            .or(Err(", which has a fraction; if it counts seconds, give the column `unit: s`"))?;
        let count = i64::try_from(count).or(Err(SPELLING))?;
        let time = if is_lenient { self.counts.as_millis(count) } else { Ok(Timestamp::from_millis(count)) };
        time.map(Into::into).map_err(|doubt| match doubt {
            Doubt::Seconds => ", which looks like seconds since 1970; give the column `unit: s`, or `unit: ms` if it is not",
            Doubt::Finer => ", which is too large for milliseconds; give the column `unit: us` or `unit: ns`",
            Doubt::Digits => ", which looks like a date; give the column a `format` such as \"%Y%m%d\", or `unit: ms` if it is not",
        })
    }
}

/// Names what is set, for messages.
impl fmt::Display for TimeSpelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.format, &self.zone) {
            (Some(format), _) => write!(f, "the format {format:?}"),
            (None, Some(zone)) => write!(f, "the zone {zone}"),
            (None, None) => f.write_str("that unit"),
        }
    }
}

fn date(text: &str, is_lenient: bool) -> Result<Date, Advice> {
    const SPELLING: Advice = "; write 2026-01-31, or give the column a `format` such as \"%d/%m/%Y\"";
    if let Ok(date) = text.parse() {
        return Ok(date);
    }
    let compact = || {
        (text.len() == 8)
            .then(|| Some(format!("{}-{}-{}", text.get(..4)?, text.get(4..6)?, text.get(6..)?)))?
    };
    let respelled = spellings::to_iso(text).or_else(compact).filter(|_| is_lenient);
    // Programs that have no type for dates write them as midnight.
    let local =
        respelled.as_deref().unwrap_or(text).trim_end_matches('Z').parse::<DateTime>().or(Err(SPELLING))?;
    if local.time() == Time::default() {
        Ok(local.date())
    } else {
        Err(", which has a time of day; make the column a timestamp")
    }
}

fn sample_of(format: &str) -> Option<String> {
    strtime::format(format, &jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC)).ok()
}

/// Whether text of this format gives a whole date.
pub fn check_time_format(format: &str) -> Result<(), &'static str> {
    let read = sample_of(format).and_then(|sample| formatted_time(&sample, format));
    read.map(drop).ok_or("write a whole date with the codes of strftime, as in \"%d/%m/%Y %H:%M\"")
}

/// In UTC, unless the format has an offset or a zone.
pub fn formatted_time(text: &str, format: &str) -> Option<Timestamp> {
    formatted(text, format, &UTC).map(NanoTimestamp::floor)
}

fn formatted(text: &str, format: &str, zone: &Zone) -> Option<NanoTimestamp> {
    // jiff reads a zone's name under another code than the one that it writes it with.
    let renamed = format.contains("%Z").then(|| format.replace("%Z", "%Q"));
    let parsed = strtime::parse(renamed.as_deref().unwrap_or(format), text).ok()?;
    if let Some(seconds) = parsed.timestamp() {
        let fraction = i128::from(parsed.subsec_nanosecond().unwrap_or(0));
        let is_negative = seconds.as_second() < 0 || text.starts_with('-');
        return Some(NanoTimestamp::from_nanos(
            seconds.as_nanosecond() + if is_negative { -fraction } else { fraction },
        ));
    }
    let local = DateTime::from_civil(parsed.to_datetime().ok()?);
    Some(match (parsed.offset(), parsed.iana_time_zone()) {
        (Some(offset), _) => {
            let ahead = i128::from(Span::seconds(offset.seconds().into()).as_millis()) * 1_000_000;
            NanoTimestamp::from_nanos(local.as_utc().as_nanos() - ahead)
        }
        (None, Some(name)) => name.parse::<Zone>().ok()?.instant_of(local),
        (None, None) => zone.instant_of(local),
    })
}
