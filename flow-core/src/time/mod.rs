//! Instants and lengths of time, both in whole milliseconds.

mod calendar;
mod zone;

use std::fmt;
use std::ops::{Add, Neg, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::de::{Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer, de};

pub use calendar::{Date, DateTime, NanoTimestamp, Time};
pub use zone::Zone;

/// Text that is not a time or a duration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TimeError {
    /// Not one of the spellings that [`Timestamp`] reads.
    #[error("{text:?} is not a timestamp: write it as 2026-01-31T09:30:00Z or 2026-01-31 09:30:00")]
    #[non_exhaustive]
    Timestamp {
        /// What was read.
        text: String,
    },
    /// Not a [`Date`], a [`Time`] or a [`DateTime`].
    #[error("{text:?} is not {wanted}")]
    #[non_exhaustive]
    Calendar {
        /// What was read.
        text: String,
        /// What it should have been.
        wanted: &'static str,
    },
    /// Not the name of a [`Zone`].
    #[error("{text:?} is not a time zone: write a name such as {like}, or an offset such as +05:30")]
    #[non_exhaustive]
    Zone {
        /// What was read.
        text: String,
        /// The nearest name.
        like: String,
    },
    /// Not a number and a unit.
    #[error(
        "{text:?} is not a duration: give a number and a unit (ms, s, m, h or d), as in 30s, that come to whole milliseconds"
    )]
    #[non_exhaustive]
    Span {
        /// What was read.
        text: String,
    },
}

/// Milliseconds since 1970 in UTC. Arithmetic saturates, and the two ends of time absorb it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// Before everything: the watermark of a stream that has promised nothing yet.
    pub const MIN: Self = Self(i64::MIN);
    /// The end of time: the watermark of a stream that has ended.
    pub const MAX: Self = Self(i64::MAX);

    /// The instant `millis` after 1970.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// The instant `seconds` after 1970.
    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    /// Milliseconds since 1970.
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// Whether this lies in the years 0 to 9999, as an event time must.
    #[doc(hidden)]
    pub const fn is_in_calendar(self) -> bool {
        -62_167_219_200_000 <= self.0 && self.0 <= 253_402_300_799_999
    }
}

const EPOCH: jiff::civil::DateTime = jiff::civil::DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

impl Add<Span> for Timestamp {
    type Output = Self;

    #[inline]
    fn add(self, span: Span) -> Self {
        if self == Self::MIN || self == Self::MAX { self } else { Self(self.0.saturating_add(span.0)) }
    }
}

impl Sub<Span> for Timestamp {
    type Output = Self;

    #[inline]
    fn sub(self, span: Span) -> Self {
        self + -span
    }
}

impl Sub for Timestamp {
    type Output = Span;

    #[inline]
    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

/// Reads RFC 3339, or an ISO date with or without a time, as UTC.
impl FromStr for Timestamp {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        text.parse().map(NanoTimestamp::floor)
    }
}

/// Writes `2026-01-31T09:30:00.000Z`; outside the calendar, the count of milliseconds.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let civil = EPOCH.checked_add(jiff::SignedDuration::from_millis(self.0)).ok();
        match (*self, civil.filter(|_| self.is_in_calendar())) {
            (Self::MIN, _) => f.write_str("the start of time"),
            (Self::MAX, _) => f.write_str("the end of time"),
            (_, None) => write!(f, "{}", self.0),
            (_, Some(civil)) => {
                let mut text = *b"0000-00-00T00:00:00.000Z";
                let mut put = |place: std::ops::Range<usize>, mut number: i16| {
                    for digit in text[place].iter_mut().rev() {
                        *digit = b'0' + (number % 10) as u8;
                        number /= 10;
                    }
                };
                put(0..4, civil.year());
                put(5..7, civil.month().into());
                put(8..10, civil.day().into());
                put(11..13, civil.hour().into());
                put(14..16, civil.minute().into());
                put(17..19, civil.second().into());
                put(20..23, civil.millisecond());
                f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
            }
        }
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// RFC 3339 in formats for people, milliseconds in the others.
impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() && self.is_in_calendar() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_i64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct("Timestamp", MillisOrText(Self))
    }
}

/// A signed length of time.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(i64);

const UNITS: [(&str, i64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

impl Span {
    /// No time at all.
    pub const ZERO: Self = Self(0);
    /// One millisecond, the step between neighbouring timestamps.
    pub const TICK: Self = Self(1);

    /// So many milliseconds.
    pub const fn millis(count: i64) -> Self {
        Self(count)
    }

    /// So many seconds.
    pub const fn seconds(count: i64) -> Self {
        Self(count.saturating_mul(1000))
    }

    /// So many minutes.
    pub const fn minutes(count: i64) -> Self {
        Self(count.saturating_mul(60_000))
    }

    /// So many hours.
    pub const fn hours(count: i64) -> Self {
        Self(count.saturating_mul(3_600_000))
    }

    /// So many days of 24 hours.
    pub const fn days(count: i64) -> Self {
        Self(count.saturating_mul(86_400_000))
    }

    /// The length in milliseconds.
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// The same length, or zero if this is negative.
    pub const fn to_duration(self) -> Duration {
        Duration::from_millis(if self.0 < 0 { 0 } else { self.0 as u64 })
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

impl Neg for Span {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

impl Add for Span {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// Reads a number and a unit: `250ms`, `1.5s`, `-8h`.
impl FromStr for Span {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        let (sign, length) = text.trim().strip_prefix('-').map_or((1, text), |length| (-1, length));
        // `humantime` would also take months and years, as averages that no calendar has.
        let is_ours = |unit: &str| unit.is_empty() || UNITS.iter().any(|(name, _)| *name == unit);
        humantime::parse_duration(length)
            .ok()
            .filter(|_| length.split(|letter: char| !letter.is_alphabetic()).all(is_ours))
            .filter(|duration| duration.subsec_nanos().is_multiple_of(1_000_000))
            .and_then(|duration| i64::try_from(duration.as_millis()).ok())
            .map(|millis| Self(sign * millis))
            .ok_or_else(|| TimeError::Span { text: text.to_owned() })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, scale)| self.0 != 0 && self.0 % scale == 0) {
            Some((unit, scale)) => write!(f, "{}{unit}", self.0 / scale),
            None => f.write_str("0s"),
        }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_i64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct("Span", MillisOrText(Self))
    }
}

struct MillisOrText<T>(fn(i64) -> T);

impl<'de, T: FromStr<Err = TimeError>> Visitor<'de> for MillisOrText<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time, as text or in milliseconds")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_any(self)
    }

    fn visit_i64<E: de::Error>(self, millis: i64) -> Result<T, E> {
        Ok(self.0(millis))
    }

    fn visit_u64<E: de::Error>(self, millis: u64) -> Result<T, E> {
        millis.try_into().map(self.0).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// Which clock a timer goes by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TimeDomain {
    /// The watermark.
    EventTime,
    /// The machine's clock.
    WallClock,
}
