//! Patterns for times, such as `yyyy-MM-dd HH:mm`, which are Java's and are run as those of `strftime`.

use std::cell::RefCell;
use std::sync::Arc;

use flow_core::{DateTime, NanoTimestamp, Span, Text, Zone};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use thread_local::ThreadLocal;

use crate::calendar::{ExcessDays, civil};
use crate::call::Prepared;
use crate::error::{Outcome, bad_argument, bad_pattern};
use crate::settings::Settings;

const MILLIS_PER_DAY: i64 = 86_400_000;

pub(super) struct TimePattern {
    codes: String,
    /// Java's `X` writes no offset as `Z`.
    writes_z: bool,
    /// The milliseconds for which its text stays the same, unless it shows fractions of a second.
    grain: Option<i64>,
    /// Each worker's last text, since rows that follow each other are near in time.
    last: ThreadLocal<RefCell<Option<(Moment, Text)>>>,
}

/// A number of grains since 1970, and an offset from UTC.
type Moment = (i64, Span);

fn grain_of(codes: &str) -> Option<i64> {
    let codes = codes.replace("%%", "");
    let mut grains =
        codes.split('%').skip(1).map(|code| match code.chars().find(char::is_ascii_alphabetic)? {
            'Y' | 'y' | 'q' | 'm' | 'b' | 'B' | 'd' | 'j' | 'a' | 'A' | 'z' => Some(MILLIS_PER_DAY),
            'H' | 'I' | 'p' | 'M' => Some(60_000),
            'S' => Some(1000),
            _ => None,
        });
    grains.try_fold(MILLIS_PER_DAY, |least, grain| Some(least.min(grain?)))
}

/// A document may also give the codes of `strftime`, as it does for a column.
pub(super) fn prepare(pattern: &str, settings: &Settings) -> Outcome<Prepared> {
    let is_strftime = pattern.contains('%') && !settings.is_flink();
    let codes = if is_strftime { Ok(pattern.replace("%Z", "%Q")) } else { from_java(pattern) };
    let refuse = |reason| bad_pattern(pattern, "a pattern for times", reason);
    let (codes, writes_z) = (codes.map_err(refuse)?, !is_strftime && pattern.ends_with('X'));
    let prepared = TimePattern { grain: grain_of(&codes), codes, writes_z, last: ThreadLocal::new() };
    prepared
        .format(DateTime::default(), Span::ZERO)
        .map_err(|_| refuse("it has an unknown code".to_owned()))?;
    Ok(Arc::new(prepared))
}

fn from_java(pattern: &str) -> Result<String, String> {
    let mut codes = String::new();
    let mut rest = pattern;
    let mut is_quoted = false;
    while let Some(letter) = rest.chars().next() {
        let mut len = letter.len_utf8();
        match letter {
            '\'' if rest.starts_with("''") => {
                codes.push('\'');
                len = 2;
            }
            '\'' => is_quoted = !is_quoted,
            '%' => codes += "%%",
            '[' | ']' if !is_quoted => return Err("optional parts are not supported".to_owned()),
            _ if is_quoted || !letter.is_ascii_alphabetic() => codes.push(letter),
            _ => {
                len = rest.bytes().take_while(|&byte| char::from(byte) == letter).count();
                codes += &code_of(letter, len).ok_or_else(|| {
                    format!("`{}` is not supported; put plain letters in quotes", &rest[..len])
                })?;
            }
        }
        rest = &rest[len..];
    }
    Ok(codes)
}

fn code_of(letter: char, count: usize) -> Option<String> {
    let number = |code: char| (count <= 2).then(|| format!("%{}{code}", if count == 1 { "-" } else { "" }));
    let code = match (letter, count) {
        ('y' | 'u', 2) => "%y",
        ('y' | 'u', 1..=4) => "%Y",
        ('M' | 'L', 3) => "%b",
        ('M' | 'L', 4) => "%B",
        ('M' | 'L', _) => return number('m'),
        ('d', _) => return number('d'),
        ('H', _) => return number('H'),
        ('h', _) => return number('I'),
        ('m', _) => return number('M'),
        ('s', _) => return number('S'),
        ('S', 1..=9) => return Some(format!("%{count}f")),
        ('D', 1) => "%-j",
        ('D', 3) => "%j",
        ('Q', 1) => "%q",
        ('E', 1..=3) => "%a",
        ('E', 4) => "%A",
        ('a', 1) => "%p",
        ('Z', 1..=3) | ('X' | 'x', 2) => "%z",
        ('X' | 'x', 3) => "%:z",
        ('X' | 'x', 1) => "%:::z",
        _ => return None,
    };
    Some(code.to_owned())
}

impl TimePattern {
    /// Writes what a clock shows that is `ahead` of UTC.
    pub(super) fn format(&self, local: DateTime, ahead: Span) -> Outcome<Text> {
        let Some(grain) = self.grain else { return self.write(local, ahead).map(Text::from) };
        let moment = (local.as_utc().floor().as_millis().div_euclid(grain), ahead);
        Ok(match &mut *self.last.get_or_default().borrow_mut() {
            Some((known, text)) if *known == moment => text.clone(),
            last => last.insert((moment, self.write(local, ahead)?.into())).1.clone(),
        })
    }

    fn write(&self, local: DateTime, ahead: Span) -> Outcome<String> {
        let mut fields = BrokenDownTime::from(civil(local)?);
        fields.set_offset(Offset::from_seconds((ahead.as_millis() / 1000) as i32).ok());
        let text = fields
            .to_string(&self.codes)
            .map_err(|_| bad_argument("the time cannot be written in this pattern"))?;
        Ok(match text.rsplit_once('+').filter(|_| self.writes_z && ahead == Span::ZERO) {
            Some((before, _)) => format!("{before}Z"),
            None => text,
        })
    }

    /// What the clock showed, and the instant by the text's own offset or zone, or else by `zone`. Fields that the pattern
    /// lacks are those of the start of 1970. With `may_go_on`, text after the pattern is passed over.
    ///
    /// `Carried` stands for Java's old parser, which also takes the later instant of a time that the clocks show twice.
    pub(super) fn parse(
        &self,
        text: &str,
        zone: &Zone,
        may_go_on: bool,
        excess: ExcessDays,
    ) -> Option<(DateTime, NanoTimestamp)> {
        let with_offset = text
            .strip_suffix('Z')
            .filter(|_| self.writes_z)
            .map(|rest| format!("{rest}{}", if self.codes.ends_with("%z") { "+0000" } else { "+00:00" }));
        let text = with_offset.as_deref().unwrap_or(text);
        let (fields, _) = BrokenDownTime::parse_prefix(&self.codes, text)
            .ok()
            .filter(|(_, len)| may_go_on || *len == text.len())?;
        if let Some(instant) = fields.timestamp().map(|time| NanoTimestamp::from_nanos(time.as_nanosecond()))
        {
            return Some((zone.clock_at(instant), instant));
        }
        let year = fields
            .year()
            .map_or(1970, |year| if self.codes.contains("%y") { 2000 + year % 100 } else { year });
        let date = match fields.day_of_year() {
            Some(_) => fields.to_date().ok()?,
            None => excess.date(year, fields.month().unwrap_or(1), fields.day().unwrap_or(1))?,
        };
        let local = DateTime::from_civil(date.to_datetime(if fields.hour().is_some() {
            fields.to_time().ok()?
        } else {
            jiff::civil::Time::midnight()
        }));
        let instant = match (fields.offset(), fields.iana_time_zone()) {
            (Some(offset), _) => NanoTimestamp::from_nanos(
                local.as_utc().as_nanos() - i128::from(offset.seconds()) * 1_000_000_000,
            ),
            (None, Some(name)) => name.parse::<Zone>().ok()?.instant_of(local),
            (None, None) if excess == ExcessDays::Carried => zone.last_instant_of(local),
            (None, None) => zone.instant_of(local),
        };
        Some((local, instant))
    }
}
