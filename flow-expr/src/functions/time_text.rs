//! Times to text and counts, and back.

use flow_core::{
    Clock, DateTime, Decimal, Fallible, NanoTimestamp, Span, SystemClock, Timestamp, Type, Value, Zone,
};
use flow_format::TimeUnit;

use super::Body::*;
use super::time_patterns::{TimePattern, prepare};
use super::with_pattern;
use crate::arithmetic::wide;
use crate::calendar::{ExcessDays, in_calendar, parse_sql};
use crate::call::{Arguments, Call};
use crate::error::{Outcome, SqlError, bad_argument, bad_pattern};
use crate::typed::{Typed, Typing};

const USUAL: &str = "yyyy-MM-dd HH:mm:ss";

functions! {
    "date_format(t moment, pattern string) -> string": "", "date_format(DATE '2026-01-31', 'EEE d MMM yyyy')" => "Sat 31 Jan 2026",
        Pattern(1, prepare, |of| format(of, of.local(0), of.value(0).as_instant().filter(|_| !matches!(of.value(0), Value::DateTime(_)))));
    "date_format(s string, pattern string) -> string": "The same for text like `2026-01-31 09:30:00`",
        "date_format(concat('2026-01-31', ' 09:30:00'), 'HH:mm')" => "09:30",
        Pattern(1, prepare, |of| parse_sql(of.text(0), ExcessDays::Carried.in_scripts(of.settings)).map_or(Ok(Value::Null), |local| format(of, local, None)));
    "to_date(s string, pattern? string) -> date": "Null if it does not fit", "to_date('31/01/2026', 'dd/MM/yyyy')" => "2026-01-31",
        Pattern(1, prepare, |of| Ok(parse(of, &of.settings.zone)?.map(|(local, _)| local.date()).into()));
    "to_timestamp(s string, pattern? string) -> timestamp": "Null if it does not fit. In a script it is a `TIMESTAMP(3)`",
        "to_timestamp('31/Jan/2026:10:30:00 +0100', 'dd/MMM/yyyy:HH:mm:ss Z')" => "2026-01-31T09:30:00.000Z", Bound(to_timestamp);
    "to_timestamp_ltz(count number, digits? integer) -> timestamp": "From seconds since 1970 with 0, and milli-, micro- or nanoseconds with 3, 6 or 9",
        "to_timestamp_ltz(1769851800.25, 0)" => "2026-01-31T09:30:00.250Z", Bound(of_count);
    "to_timestamp_ltz(s string, pattern? string, zone? string) -> timestamp": "From what the clocks of a zone show",
        "to_timestamp_ltz('2026-01-31 10:30', 'yyyy-MM-dd HH:mm', 'Europe/Berlin')" => "2026-01-31T09:30:00.000Z", Pattern(1, prepare, in_zone);
    "from_unixtime(seconds number, pattern? string) -> string": "", "from_unixtime(1769851800)" => "2026-01-31 09:30:00", Pattern(1, prepare, from_seconds);
    "unix_timestamp() -> int64": "The machine's clock, in seconds since 1970", "unix_timestamp() > 1600000000" => "true",
        Volatile(|_| Ok((SystemClock.now().as_millis() / 1000).into()));
    "unix_timestamp(s string, pattern? string) -> int64": "Seconds since 1970. If it does not fit: null, and in a script the least `BIGINT`",
        "unix_timestamp('2026-01-31 09:30:00')" => "1769851800", Pattern(1, prepare, to_seconds);
    "convert_tz(s string, from string, to string) -> string": "What the clocks of the second zone show",
        "convert_tz('2026-01-31 09:30:00', 'UTC', 'Asia/Tokyo')" => "2026-01-31 18:30:00", Strict(convert);
}

fn with_time_pattern<T>(of: &Arguments<'_>, work: impl FnOnce(&TimePattern) -> Outcome<T>) -> Outcome<T> {
    // No code writes more than this many bytes for each of its own.
    of.room_for(of.text(1).len().saturating_mul(64))?;
    of.with_prepared(of.text_or(1, USUAL), prepare, work)
}

fn format(of: &Arguments<'_>, local: DateTime, instant: Option<NanoTimestamp>) -> Outcome {
    let ahead = instant.map_or(Span::ZERO, |instant| local.as_utc().floor() - instant.floor());
    with_time_pattern(of, |pattern| pattern.format(local, ahead)).map(Value::String)
}

/// With no pattern, a document takes RFC 3339 too.
fn parse(of: &Arguments<'_>, zone: &Zone) -> Outcome<Option<(DateTime, NanoTimestamp)>> {
    let (text, is_date) = (of.text(0), of.call.result == Type::Date);
    let excess =
        if is_date && !of.has(1) { ExcessDays::Refused } else { ExcessDays::Cut.in_scripts(of.settings) };
    if of.has(1) {
        let found = with_time_pattern(of, |pattern| Ok(pattern.parse(text, zone, false, excess)))?;
        // Where the pattern does not fit, Flink tries the usual one.
        if found.is_some() || is_date || !of.settings.is_flink() {
            return Ok(found);
        }
    }
    let iso = || {
        zone.parse_instant(text)
            .filter(|_| !of.settings.is_flink())
            .map(|instant| (zone.clock_at(instant), instant))
    };
    Ok(parse_sql(text, excess).map(|local| (local, zone.instant_of(local))).or_else(iso))
}

fn to_timestamp(typing: &Typing, of: Vec<Typed>, result: Type) -> Fallible<Typed> {
    let run = |of: &Arguments<'_>| {
        let time = parse(of, &of.settings.zone)?
            .map(|(local, instant)| if of.settings.is_flink() { local.as_utc() } else { instant });
        Ok(time.map(|time| Value::instant(time, &of.call.result)).unwrap_or_default())
    };
    let result = if typing.settings.is_flink() { Type::DateTime(3) } else { result };
    Ok(typing.apply(
        with_pattern(Call::new("to_timestamp", run, result, &typing.settings), of.get(1), prepare)?,
        of,
    ))
}

fn zone_named(name: &str) -> Outcome<Zone> {
    name.parse().map_err(|error| bad_pattern(name, "known", error))
}

fn in_zone(of: &Arguments<'_>) -> Outcome {
    let zone = if of.has(2) { zone_named(of.text(2))? } else { of.settings.zone.clone() };
    Ok(parse(of, &zone)?.map(|(_, instant)| instant.floor()).into())
}

fn as_decimal(number: &Value) -> Option<Decimal> {
    match number {
        Value::Decimal(exact) => Some(*exact),
        _ => wide(number)
            .map_or_else(|| Decimal::parse_rounded(&number.to_string(), 9), |whole| Decimal::new(whole, 0)),
    }
}

fn of_count(typing: &Typing, of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    let digits = of
        .get(1)
        .map_or(Some(3), |digits| digits.as_literal().and_then(wide))
        .filter(|digits| [0, 3, 6, 9].contains(digits));
    let wrong = SqlError::Arguments {
        function: "to_timestamp_ltz".to_owned(),
        wanted: "0, 3, 6 or 9 after a number".to_owned(),
    };
    let run = |of: &Arguments<'_>| {
        if let (&Value::Int64(millis), 3) = (of.value(0), of.int_or(1, 3))
            && Timestamp::from_millis(millis).is_in_calendar()
        {
            return Ok(Timestamp::from_millis(millis).into());
        }
        let units =
            [TimeUnit::Seconds, TimeUnit::Milliseconds, TimeUnit::Microseconds, TimeUnit::Nanoseconds];
        let time =
            as_decimal(of.value(0)).and_then(|count| units[of.int_or(1, 3) as usize / 3].instant(count));
        Ok(time.map(|time| Value::instant(time, &of.call.result)).unwrap_or_default())
    };
    Ok(typing.call("to_timestamp_ltz", run, of, Type::timestamp(digits.ok_or(wrong)?.max(3) as u8)))
}

fn from_seconds(of: &Arguments<'_>) -> Outcome {
    let seconds = as_decimal(of.value(0))
        .ok_or_else(|| bad_argument("the seconds in `from_unixtime` are not a finite number"))?;
    let instant =
        in_calendar((seconds.units() / 10_i128.pow(seconds.scale().into())).saturating_mul(1_000_000_000))?;
    format(of, of.settings.zone.clock_at(instant), Some(instant))
}

fn to_seconds(of: &Arguments<'_>) -> Outcome {
    let time = with_time_pattern(of, |pattern| {
        Ok(pattern.parse(
            of.text(0),
            &of.settings.zone,
            of.settings.is_flink(),
            ExcessDays::Carried.in_scripts(of.settings),
        ))
    })?;
    Ok(time
        .map(|(_, instant)| instant.floor().as_millis() / 1000)
        .or(of.settings.is_flink().then_some(i64::MIN))
        .into())
}

fn convert(of: &Arguments<'_>) -> Outcome {
    let [from, to] = [zone_named(of.text(1))?, zone_named(of.text(2))?];
    of.with_prepared(USUAL, prepare, |pattern: &TimePattern| {
        let converted = pattern
            .parse(of.text(0), &from, true, ExcessDays::Carried.in_scripts(of.settings))
            .map(|(_, instant)| pattern.format(to.clock_at(instant), Span::ZERO));
        Ok(converted.transpose()?.map_or(Value::Null, Value::String))
    })
}
