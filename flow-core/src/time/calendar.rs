//! Dates, times of day, and instants that are finer than a millisecond.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use jiff::{SignedDuration, civil};
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::{EPOCH, TimeError, Timestamp};

const NANOS_PER_MILLI: i128 = 1_000_000;
const MILLIS_PER_DAY: i64 = 86_400_000;
const NANOS_PER_DAY: i64 = MILLIS_PER_DAY * NANOS_PER_MILLI as i64;

/// A day of the calendar, in no zone. It is written `2026-01-31`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date(i32);

/// A time of day, to the nanosecond. It is written `09:30:00`, with a fraction if it has one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

/// An instant, to the nanosecond. It is written like a [`Timestamp`], with three, six or nine digits of fraction.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NanoTimestamp {
    millis: i64,
    /// Below a million.
    nanos: u32,
}

/// What a calendar and a clock show, in no zone. It is written `2026-01-31T09:30:00.000`.
///
/// It holds the instant at which the clocks of UTC show it. A [`Zone`](super::Zone) gives the instant elsewhere.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DateTime(NanoTimestamp);

impl Date {
    /// The day so many after 1 January 1970.
    pub const fn from_days(days: i32) -> Self {
        Self(days)
    }

    /// Days since 1 January 1970.
    pub const fn as_days(self) -> i32 {
        self.0
    }

    /// That day at `time`.
    pub fn at(self, time: Time) -> DateTime {
        DateTime(NanoTimestamp::from_nanos(
            i128::from(self.0) * i128::from(NANOS_PER_DAY) + i128::from(time.0),
        ))
    }
}

impl Time {
    /// The time so many nanoseconds after a midnight. Whole days are left out.
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos.rem_euclid(NANOS_PER_DAY))
    }

    /// Nanoseconds since midnight.
    pub const fn as_nanos(self) -> i64 {
        self.0
    }
}

impl NanoTimestamp {
    /// The instant `nanos` after 1970. It saturates at the ends of time.
    pub fn from_nanos(nanos: i128) -> Self {
        let millis = nanos.div_euclid(NANOS_PER_MILLI).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        Self { millis, nanos: nanos.rem_euclid(NANOS_PER_MILLI) as u32 }
    }

    /// Nanoseconds since 1970.
    pub fn as_nanos(self) -> i128 {
        i128::from(self.millis) * NANOS_PER_MILLI + i128::from(self.nanos)
    }

    /// The start of its millisecond, which is the event time that it stands for.
    #[inline]
    pub const fn floor(self) -> Timestamp {
        Timestamp::from_millis(self.millis)
    }

    /// How many nanoseconds it comes after the start of its millisecond.
    #[inline]
    pub const fn nanos_of_milli(self) -> u32 {
        self.nanos
    }

    /// The same with at most `digits` digits in its fraction of a second.
    #[must_use]
    #[inline]
    pub fn truncated(self, digits: u8) -> Self {
        match u32::from(digits) {
            9.. => self,
            3 => Self { nanos: 0, ..self },
            digits @ 4.. => Self { nanos: self.nanos - self.nanos % 10_u32.pow(9 - digits), ..self },
            digits => {
                let excess = self.millis.rem_euclid(10_i64.pow(3 - digits));
                Self { millis: self.millis.saturating_sub(excess), nanos: 0 }
            }
        }
    }
}

impl From<Timestamp> for NanoTimestamp {
    #[inline]
    fn from(time: Timestamp) -> Self {
        Self { millis: time.as_millis(), nanos: 0 }
    }
}

impl DateTime {
    /// What the clocks of UTC show at `instant`.
    #[inline]
    pub const fn in_utc(instant: NanoTimestamp) -> Self {
        Self(instant)
    }

    /// When the clocks of UTC show it.
    #[inline]
    pub const fn as_utc(self) -> NanoTimestamp {
        self.0
    }

    /// Its day.
    pub fn date(self) -> Date {
        Date(self.0.millis.div_euclid(MILLIS_PER_DAY).clamp(i32::MIN.into(), i32::MAX.into()) as i32)
    }

    /// Its time of day.
    pub fn time(self) -> Time {
        Time(self.0.millis.rem_euclid(MILLIS_PER_DAY) * NANOS_PER_MILLI as i64 + i64::from(self.0.nanos))
    }

    /// None unless `text` is in the usual spelling, which is quick to read.
    #[doc(hidden)]
    #[inline]
    pub fn parse_usual(text: &[u8]) -> Option<Self> {
        parse_usual(text).filter(|(_, offset)| offset.is_none()).map(|(local, _)| local)
    }

    /// None outside the years 0 to 9999.
    #[doc(hidden)]
    pub fn to_civil(self) -> Option<civil::DateTime> {
        let since =
            SignedDuration::from_millis(self.0.millis) + SignedDuration::from_nanos(self.0.nanos.into());
        EPOCH.checked_add(since).ok().filter(|_| self.0.floor().is_in_calendar())
    }

    #[doc(hidden)]
    pub fn from_civil(civil: civil::DateTime) -> Self {
        Self(NanoTimestamp::from_nanos(civil.duration_since(EPOCH).as_nanos()))
    }
}

/// Reads RFC 3339, or an ISO date with or without a time: the reading of the clock, and any offset in seconds.
#[inline]
pub(super) fn parse_iso(text: &str) -> Option<(DateTime, Option<i32>)> {
    parse_usual(text.as_bytes()).or_else(|| parse_any(text))
}

/// Reads `2026-01-31 09:30:00.25`, with a `T` or a `Z` or neither. Nearly every row has such a time, and the general
/// parser would take a tenth of the time of reading it.
#[inline]
fn parse_usual(text: &[u8]) -> Option<(DateTime, Option<i32>)> {
    let number = |digits: &[u8]| {
        digits
            .iter()
            .try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + u32::from(digit - b'0')))
    };
    let (text, offset) = text.strip_suffix(b"Z").map_or((text, None), |local| (local, Some(0)));
    let (head, tail) = text.split_first_chunk::<19>()?;
    let nanos = match ([head[4], head[7], head[10], head[13], head[16]], tail) {
        ([b'-', b'-', b' ' | b'T', b':', b':'], []) => 0,
        ([b'-', b'-', b' ' | b'T', b':', b':'], [b'.', digits @ ..]) if (1..=9).contains(&digits.len()) => {
            number(digits)? * 10_u32.pow(9 - digits.len() as u32)
        }
        _ => return None,
    };
    let pair = |at: usize| number(&head[at..at + 2]).map(|pair| pair as i8);
    let day = civil::Date::new(number(&head[..4])? as i16, pair(5)?, pair(8)?).ok()?;
    let time = civil::Time::new(pair(11)?, pair(14)?, pair(17)?, 0).ok()?;
    let clock = (i64::from(time.hour()) * 60 + i64::from(time.minute())) * 60 + i64::from(time.second());
    let millis = (day.duration_since(EPOCH.date()).as_secs() + clock) * 1000 + i64::from(nanos / 1_000_000);
    Some((DateTime(NanoTimestamp { millis, nanos: nanos % 1_000_000 }), offset))
}

fn parse_any(text: &str) -> Option<(DateTime, Option<i32>)> {
    // ISO 8601 also allows 20260131, which could as well be a count of milliseconds.
    if text.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset().map(|offset| offset.seconds());
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    (offset.is_some() || pieces.time_zone_annotation().is_none())
        .then(|| (DateTime::from_civil(civil), offset))
}

fn refusal(text: &str, wanted: &'static str) -> TimeError {
    TimeError::Calendar { text: text.chars().take(64).collect(), wanted }
}

impl FromStr for Date {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        let read = parse_iso(text).filter(|_| text.len() == "2026-01-31".len());
        read.map(|(local, _)| local.date()).ok_or_else(|| refusal(text, "a date such as 2026-01-31"))
    }
}

impl FromStr for Time {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        let is_plain =
            text.contains(':') && text.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte));
        let hour_is_short = text.find(':') == Some(1);
        let read = if hour_is_short { format!("0{text}").parse() } else { text.parse::<civil::Time>() };
        let time = read.ok().filter(|_| is_plain).ok_or_else(|| refusal(text, "a time such as 09:30:00"))?;
        Ok(Self(time.duration_since(civil::Time::midnight()).as_nanos() as i64))
    }
}

/// Reads what a [`Timestamp`] reads.
impl FromStr for NanoTimestamp {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        let refuse = || TimeError::Timestamp { text: text.chars().take(64).collect() };
        let (DateTime(local), offset) = parse_iso(text).ok_or_else(refuse)?;
        Ok(Self { millis: local.millis - i64::from(offset.unwrap_or(0)) * 1000, ..local })
    }
}

/// Text with an offset is refused, since it names an instant.
impl FromStr for DateTime {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        match parse_iso(text) {
            Some((local, None)) => Ok(local),
            _ => Err(refusal(text, "a date and a time with no offset, such as 2026-01-31 09:30:00")),
        }
    }
}

/// Writes three, six or nine digits.
fn write_fraction(f: &mut fmt::Formatter<'_>, nanos: i32) -> fmt::Result {
    match (nanos % 1_000_000, nanos % 1000) {
        (0, _) => write!(f, ".{:03}", nanos / 1_000_000),
        (_, 0) => write!(f, ".{:06}", nanos / 1000),
        _ => write!(f, ".{nanos:09}"),
    }
}

/// Outside the calendar, it writes the count of days.
impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.at(Time(0)).to_civil() {
            Some(civil) => write!(f, "{}", civil.date()),
            None => write!(f, "{}", self.0),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0 / 1_000_000_000;
        write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        match self.0 % 1_000_000_000 {
            0 => Ok(()),
            nanos => write_fraction(f, nanos as i32),
        }
    }
}

/// Outside the calendar, it writes the count of milliseconds.
impl fmt::Display for DateTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(civil) = self.to_civil() else { return write!(f, "{}", self.0.millis) };
        write!(f, "{civil:.0}")?;
        write_fraction(f, civil.subsec_nanosecond())
    }
}

impl fmt::Display for NanoTimestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nanos == 0 || !self.floor().is_in_calendar() {
            return self.floor().fmt(f);
        }
        write!(f, "{}Z", DateTime(*self))
    }
}

/// How a type is stored: as a count, and for the finer ones as a pair of that and the nanoseconds beyond it.
trait Counted: FromStr<Err = TimeError> + fmt::Display + Copy {
    fn to_counts(self) -> (i64, u32);

    fn from_counts(count: i64, nanos: u32) -> Option<Self>;
}

impl Counted for Date {
    fn to_counts(self) -> (i64, u32) {
        (self.0.into(), 0)
    }

    fn from_counts(days: i64, _: u32) -> Option<Self> {
        days.try_into().ok().map(Self)
    }
}

impl Counted for Time {
    fn to_counts(self) -> (i64, u32) {
        (self.0, 0)
    }

    fn from_counts(nanos: i64, _: u32) -> Option<Self> {
        (0..NANOS_PER_DAY).contains(&nanos).then_some(Self(nanos))
    }
}

impl Counted for NanoTimestamp {
    fn to_counts(self) -> (i64, u32) {
        (self.millis, self.nanos)
    }

    fn from_counts(millis: i64, nanos: u32) -> Option<Self> {
        (i128::from(nanos) < NANOS_PER_MILLI).then_some(Self { millis, nanos })
    }
}

impl Counted for DateTime {
    fn to_counts(self) -> (i64, u32) {
        self.0.to_counts()
    }

    fn from_counts(millis: i64, nanos: u32) -> Option<Self> {
        NanoTimestamp::from_counts(millis, nanos).map(Self)
    }
}

struct CountOrText<T>(PhantomData<T>);

impl<'de, T: Counted> Visitor<'de> for CountOrText<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a date or a time in ISO 8601")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        // A number in a user's JSON could count anything.
        if deserializer.is_human_readable() {
            deserializer.deserialize_str(self)
        } else {
            deserializer.deserialize_any(self)
        }
    }

    fn visit_i64<E: de::Error>(self, count: i64) -> Result<T, E> {
        T::from_counts(count, 0).ok_or_else(|| E::invalid_value(de::Unexpected::Signed(count), &self))
    }

    fn visit_u64<E: de::Error>(self, count: u64) -> Result<T, E> {
        self.visit_i64(count.try_into().map_err(E::custom)?)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, counts: A) -> Result<T, A::Error> {
        let (count, nanos) = Deserialize::deserialize(de::value::SeqAccessDeserializer::new(counts))?;
        T::from_counts(count, nanos).ok_or_else(|| de::Error::invalid_value(de::Unexpected::Seq, &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

macro_rules! text_or_counts {
    ($($kind:ty: $name:literal),*) => {$(
        /// Text in formats for people, and counts in the others.
        impl Serialize for $kind {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self.to_counts() {
                    _ if serializer.is_human_readable() => serializer.collect_str(self),
                    (count, 0) => serializer.serialize_i64(count),
                    counts => counts.serialize(serializer),
                }
            }
        }

        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_newtype_struct($name, CountOrText(PhantomData))
            }
        }

        impl fmt::Debug for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

text_or_counts!(Date: "flow::date", Time: "flow::time", DateTime: "flow::datetime", NanoTimestamp: "flow::nano timestamp");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_reading_of_a_time_agrees_with_the_general_one_or_gives_up() {
        flow_testkit::for_seeds(20, |random| {
            let mut read = 0;
            for _ in 0..200 {
                let [month, day, hour, minute, second] =
                    [13, 32, 24, 60, 61].map(|most| random.number(0..=most));
                let (year, between) =
                    (random.pick(&[0, 1900, 1969, 2000, 2026, 9999]), random.pick(&["T", " "]));
                let end = random.pick(&[
                    "",
                    "Z",
                    ".5",
                    ".250Z",
                    ".000001",
                    ".123456789",
                    ".1234567891",
                    ".",
                    "+01:00",
                ]);
                let mut text =
                    format!("{year:04}-{month:02}-{day:02}{between}{hour:02}:{minute:02}:{second:02}{end}");
                if random.chance(0.2) {
                    let at = random.size(0..=text.len() - 1);
                    text.replace_range(at..=at, random.pick(&["-", "x", " ", "7", ""]));
                }
                if let Some(quick) = parse_usual(text.as_bytes()) {
                    assert_eq!(Some(quick), parse_any(&text), "{text}");
                    read += 1;
                }
            }
            assert!(read > 40);
            Ok(())
        });
    }
}
