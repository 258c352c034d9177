//! Time zones, from a copy of the IANA database that is built in.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Deserializer};

use super::calendar::parse_iso;
use super::{DateTime, NanoTimestamp, Span, TimeError, Timestamp};
use crate::hint::nearest;

/// The machine's own data is never used, so that all machines of a job agree.
static DATABASE: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// A time zone: one with a name, such as `America/New_York`, or a fixed offset, such as `+05:30`. The default is UTC.
///
/// ```
/// use flow_core::Zone;
///
/// let new_york: Zone = "America/New_York".parse()?;
/// let instant = new_york.instant_of("2026-01-31 09:30:00".parse()?);
/// assert_eq!(instant.to_string(), "2026-01-31T14:30:00.000Z");
/// # Ok::<(), flow_core::TimeError>(())
/// ```
#[derive(Clone)]
pub struct Zone {
    name: Arc<str>,
    rules: TimeZone,
    fixed_offset: Option<Span>,
}

fn span_of(offset: Offset) -> Span {
    Span::seconds(offset.seconds().into())
}

fn shifted(time: NanoTimestamp, by: Span) -> NanoTimestamp {
    NanoTimestamp::from_nanos(time.as_nanos() + i128::from(by.as_millis()) * 1_000_000)
}

/// jiff's instants end a day before the calendar does. No zone changes its clocks there.
fn to_jiff(time: Timestamp) -> jiff::Timestamp {
    let millis =
        time.as_millis().clamp(jiff::Timestamp::MIN.as_millisecond(), jiff::Timestamp::MAX.as_millisecond());
    jiff::Timestamp::from_millisecond(millis).unwrap_or_default()
}

impl Zone {
    fn new(name: &str, rules: TimeZone) -> Self {
        let never_changes = rules.following(jiff::Timestamp::MIN).next().is_none();
        let fixed_offset = never_changes.then(|| span_of(rules.to_offset(jiff::Timestamp::UNIX_EPOCH)));
        Self { name: name.into(), rules, fixed_offset }
    }

    /// How far its clocks are ahead of UTC, if that never changes.
    pub fn fixed_offset(&self) -> Option<Span> {
        self.fixed_offset
    }

    /// What its clocks show at `instant`.
    pub fn clock_at(&self, instant: NanoTimestamp) -> DateTime {
        let offset =
            self.fixed_offset.unwrap_or_else(|| span_of(self.rules.to_offset(to_jiff(instant.floor()))));
        DateTime::in_utc(shifted(instant, offset))
    }

    /// When its clocks show `local`. Of a time that they show twice, it gives the first. One that they skip is read as
    /// though they had not been set forward yet.
    pub fn instant_of(&self, local: DateTime) -> NanoTimestamp {
        shifted(local.as_utc(), -self.offsets_of(local)[0])
    }

    /// The same, but of a time that they show twice, the second.
    #[doc(hidden)]
    pub fn last_instant_of(&self, local: DateTime) -> NanoTimestamp {
        let [before, after] = self.offsets_of(local);
        shifted(local.as_utc(), -before.min(after))
    }

    /// The instants from when its clocks first reach `start`, until they have passed `end` for good.
    pub fn range_of(&self, start: DateTime, end: DateTime) -> std::ops::Range<Timestamp> {
        let last = DateTime::in_utc((end.as_utc().floor() - Span::TICK).into());
        let first = match self.offsets_of(start) {
            [before, after] if before < after => self.change_after(start.as_utc().floor() - after),
            [before, _] => start.as_utc().floor() - before,
        };
        let beyond = match self.offsets_of(last) {
            [before, after] if before < after => self.change_after(last.as_utc().floor() - after),
            [_, after] => end.as_utc().floor() - after,
        };
        first..beyond
    }

    /// Reads RFC 3339, or else an ISO date with or without a time as its clocks show it.
    #[doc(hidden)]
    pub fn parse_instant(&self, text: &str) -> Option<NanoTimestamp> {
        let (local, offset) = parse_iso(text)?;
        Some(offset.map_or_else(
            || self.instant_of(local),
            |seconds| shifted(local.as_utc(), -Span::seconds(seconds.into())),
        ))
    }

    /// The offsets before and after the change of clocks that `local` falls in. Without one they are equal.
    fn offsets_of(&self, local: DateTime) -> [Span; 2] {
        if let Some(offset) = self.fixed_offset {
            return [offset; 2];
        }
        let civil = Offset::UTC.to_datetime(to_jiff(local.as_utc().floor()));
        match self.rules.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } => [span_of(offset); 2],
            AmbiguousOffset::Gap { before, after } | AmbiguousOffset::Fold { before, after } => {
                [before, after].map(span_of)
            }
        }
    }

    fn change_after(&self, time: Timestamp) -> Timestamp {
        let change = self.rules.following(to_jiff(time)).next();
        change.map_or(time, |change| Timestamp::from_millis(change.timestamp().as_millisecond()))
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self::new("UTC", TimeZone::UTC)
    }
}

/// Reads `+8`, `+05:30` or `-0330`, also after `UTC` or `GMT`.
fn offset_named(name: &str) -> Option<Offset> {
    let signed = name.strip_prefix("UTC").or(name.strip_prefix("GMT")).unwrap_or(name);
    let digits = signed.strip_prefix(['+', '-'])?;
    let (hours, minutes) = digits.split_once(':').or(digits.split_at_checked(2)).unwrap_or((digits, ""));
    let minutes =
        if minutes.is_empty() { 0 } else { minutes.parse::<u8>().ok().filter(|minutes| *minutes < 60)? };
    let seconds = i32::from(hours.parse::<u8>().ok()?) * 3600 + i32::from(minutes) * 60;
    Offset::from_seconds(if signed.starts_with('-') { -seconds } else { seconds }).ok()
}

impl FromStr for Zone {
    type Err = TimeError;

    fn from_str(name: &str) -> Result<Self, TimeError> {
        if let Some(offset) = offset_named(name).or((name == "Z").then_some(Offset::UTC)) {
            return Ok(Self::new(name, TimeZone::fixed(offset)));
        }
        match DATABASE.get(name) {
            Ok(rules) => Ok(Self::new(rules.iana_name().unwrap_or(name), rules.clone())),
            Err(_) => {
                let names: Vec<String> = DATABASE.available().map(|known| known.to_string()).collect();
                let city = |known: &&String| {
                    known
                        .rsplit('/')
                        .next()
                        .is_some_and(|city| city.eq_ignore_ascii_case(&name.replace(' ', "_")))
                };
                let like = names
                    .iter()
                    .find(city)
                    .or(nearest(name, &names))
                    .map_or("America/New_York", String::as_str);
                Err(TimeError::Zone { text: name.chars().take(64).collect(), like: like.to_owned() })
            }
        }
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Zone {}

/// Writes its name.
impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
