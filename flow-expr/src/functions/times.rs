//! The fields of a time, and sums and differences of times.

use std::sync::Arc;

use flow_core::{Clock, DateTime, Fallible, NanoTimestamp, Span, SystemClock, Type, Value, Zone};
use flow_options::engine::Fault;
use jiff::civil;

use super::Body::*;
use crate::arithmetic::Operator;
use crate::calendar::{NANOS_PER_MILLI, civil, in_calendar, is_instant, of_local, outside_calendar};
use crate::call::{Arguments, Call, Prepared, Run};
use crate::error::{Outcome, SqlError, bad_pattern};
use crate::settings::Settings;
use crate::typed::{Typed, Typing};

functions! {
    "extract(field string, t moment) -> int64":
        "`YEAR`, `QUARTER`, `MONTH`, `WEEK`, `DAY`, `DOY`, `DOW`, `ISODOW`, `ISOYEAR`, `HOUR`, `MINUTE`, `SECOND`, `MILLISECOND`, `MICROSECOND`, `NANOSECOND` or `EPOCH`",
        "extract(MILLISECOND FROM TIMESTAMP '2026-01-31 09:30:01.25')" => "250", Bound(extract);
    "year(t moment) -> int64": "", "year(DATE '2026-01-31')" => "2026", Strict(|of| field(of, "YEAR"));
    "quarter(t moment) -> int64": "", "quarter(DATE '2026-04-01')" => "2", Strict(|of| field(of, "QUARTER"));
    "month(t moment) -> int64": "", "month(DATE '2026-01-31')" => "1", Strict(|of| field(of, "MONTH"));
    "week(t moment) -> int64": "By ISO 8601", "week(DATE '2021-01-03')" => "53", Strict(|of| field(of, "WEEK"));
    "dayofyear(t moment) -> int64": "", "dayofyear(DATE '2026-02-01')" => "32", Strict(|of| field(of, "DOY"));
    "dayofmonth(t moment) -> int64": "", "dayofmonth(DATE '2026-01-31')" => "31", Strict(|of| field(of, "DAY"));
    "dayofweek(t moment) -> int64": "Sunday is 1", "dayofweek(DATE '2026-01-31')" => "7", Strict(|of| field(of, "DOW"));
    "hour(t moment) -> int64": "", "hour(TIME '09:30:00')" => "9", Strict(|of| field(of, "HOUR"));
    "minute(t moment) -> int64": "", "minute(TIME '09:30:00')" => "30", Strict(|of| field(of, "MINUTE"));
    "second(t moment) -> int64": "", "second(TIME '09:30:07')" => "7", Strict(|of| field(of, "SECOND"));
    "floor(t moment, unit string) -> moment": "The start of its unit, from `MILLISECOND` to `YEAR`. A week starts on Sunday",
        "floor(DATE '2026-02-14' TO MONTH)" => "2026-02-01", Bound(|typing, of, result| with_unit(typing, "floor", |of| rounded(of, false), of, 1, result));
    "ceil(t moment, unit string) -> moment": "The next such start, unless it is one", "ceil(TIME '09:30:00' TO HOUR)" => "10:00:00",
        Bound(|typing, of, result| with_unit(typing, "ceil", |of| rounded(of, true), of, 1, result));
    "timestampadd(unit string, count integer, t moment) -> moment": "So many units later. A month that is too short gives its last day",
        "timestampadd(MONTH, 1, DATE '2026-01-31')" => "2026-02-28", Bound(add);
    "timestampdiff(unit string, from moment, to moment) -> int": "How many whole units lie between them",
        "timestampdiff(DAY, DATE '2026-01-31', DATE '2026-03-01')" => "29", Bound(|typing, of, result| with_unit(typing, "timestampdiff", difference, of, 0, result));
    "at_zone(t timestamp, zone string) -> datetime": "What the clocks of that zone show",
        "at_zone(TIMESTAMP '2026-07-01 12:00:00', 'America/New_York')" => "2026-07-01T08:00:00.000", Bound(at_zone);
    "from_zone(local datetime, zone string) -> timestamp": "When they show that. Of a time that comes twice, the first",
        "from_zone(DATE '2026-01-31', 'Asia/Tokyo')" => "2026-01-30T15:00:00.000Z", Bound(from_zone);
    "unix_millis(t timestamp) -> int64": "Milliseconds since 1970", "unix_millis(TIMESTAMP '1970-01-01 00:00:01')" => "1000",
        Strict(|of| Ok(of.value(0).as_instant().map(|time| time.floor().as_millis()).into()));
    "now|current_timestamp|current_row_timestamp() -> timestamp": "The machine's clock. A row that is read again after a crash gets a later time",
        "now() > '2020-01-01'" => "true", Volatile(now);
    "proctime() -> timestamp": "The same. In a script it is also a time attribute, by which windows can go", "proctime() > '2020-01-01'" => "true", Volatile(now);
    "current_date() -> date": "", "current_date > '2020-01-01'" => "true", Volatile(now);
    "current_time|localtime() -> time": "", "hour(current_time) < 24" => "true", Volatile(now);
    "localtimestamp() -> datetime": "", "localtimestamp > '2020-01-01'" => "true", Volatile(now);
}

fn now(of: &Arguments<'_>) -> Outcome {
    let now = SystemClock.now();
    let zone = &of.settings.zone;
    Ok(if is_instant(&of.call.result) {
        now.into()
    } else {
        of_local(zone.clock_at(now.into()), &of.call.result, zone)
    })
}

type Field = fn(civil::DateTime) -> i64;

const FIELDS: [(&str, Field); 18] = [
    ("MILLENNIUM", |time| (i64::from(time.year()) + 999) / 1000),
    ("CENTURY", |time| (i64::from(time.year()) + 99) / 100),
    ("DECADE", |time| (time.year() / 10).into()),
    ("YEAR", |time| time.year().into()),
    ("ISOYEAR", |time| time.date().iso_week_date().year().into()),
    ("QUARTER", |time| ((time.month() + 2) / 3).into()),
    ("MONTH", |time| time.month().into()),
    ("WEEK", |time| time.date().iso_week_date().week().into()),
    ("DAY", |time| time.day().into()),
    ("DOY", |time| time.day_of_year().into()),
    ("DOW", |time| time.weekday().to_sunday_one_offset().into()),
    ("ISODOW", |time| time.weekday().to_monday_one_offset().into()),
    ("HOUR", |time| time.hour().into()),
    ("MINUTE", |time| time.minute().into()),
    ("SECOND", |time| time.second().into()),
    ("MILLISECOND", |time| time.millisecond().into()),
    ("MICROSECOND", |time| (time.subsec_nanosecond() / 1000).into()),
    ("NANOSECOND", |time| time.subsec_nanosecond().into()),
];

fn field(of: &Arguments<'_>, name: &str) -> Outcome {
    let time = civil(of.local(0))?;
    Ok(FIELDS.iter().find(|(known, _)| *known == name).map(|(_, field)| field(time)).into())
}

/// The word that an argument is, in capitals.
fn word(argument: &Typed) -> Fallible<String> {
    let not_literal = SqlError::Literal { literal: "the unit".to_owned(), wanted: "a word such as HOUR" };
    Ok(argument.as_literal().ok_or(not_literal)?.to_string().to_uppercase())
}

fn extract(typing: &Typing, of: Vec<Typed>, result: Type) -> Fallible<Typed> {
    let name = word(&of[0])?;
    if name == "EPOCH" {
        let seconds = |of: &Arguments<'_>| Ok((instant(of, 1).floor().as_millis() / 1000).into());
        return Ok(typing.call("extract", seconds, of, result));
    }
    let unknown =
        || Fault::unknown("field of a time", &name, FIELDS.iter().map(|(known, _)| *known).chain(["EPOCH"]));
    let (_, field) = FIELDS.iter().find(|(known, _)| *known == name).ok_or_else(unknown)?;
    let call = Call::new(
        "extract",
        |of| Ok(of.fixed::<Field>()(civil(of.local(1))?).into()),
        result,
        &typing.settings,
    );
    Ok(typing.apply(call.with_fixed(Some(Arc::new(*field))), of))
}

/// An instant as it is, and anything else as in UTC.
fn instant(of: &Arguments<'_>, place: usize) -> NanoTimestamp {
    of.value(place).as_instant().unwrap_or_else(|| of.local(place).as_utc())
}

#[derive(Clone, Copy)]
enum Unit {
    Millis(i64),
    Months(i32),
}

const DAY: i64 = 86_400_000;
const WEEK: i64 = 7 * DAY;

const UNITS: [(&str, Unit); 9] = [
    ("MILLISECOND", Unit::Millis(1)),
    ("SECOND", Unit::Millis(1000)),
    ("MINUTE", Unit::Millis(60_000)),
    ("HOUR", Unit::Millis(3_600_000)),
    ("DAY", Unit::Millis(DAY)),
    ("WEEK", Unit::Millis(WEEK)),
    ("MONTH", Unit::Months(1)),
    ("QUARTER", Unit::Months(3)),
    ("YEAR", Unit::Months(12)),
];

fn unit(argument: &Typed) -> Fallible<Unit> {
    let name = word(argument)?;
    let found = UNITS.iter().find(|(known, _)| *known == name.trim_start_matches("SQL_TSI_"));
    Ok(found.ok_or_else(|| Fault::unknown("unit", &name, UNITS.map(|(known, _)| known)))?.1)
}

fn with_unit(
    typing: &Typing,
    name: &'static str,
    run: Run,
    of: Vec<Typed>,
    place: usize,
    result: Type,
) -> Fallible<Typed> {
    let unit: Prepared = Arc::new(unit(&of[place])?);
    Ok(typing.apply(Call::new(name, run, result, &typing.settings).with_fixed(Some(unit)), of))
}

/// An instant keeps its own offset, as in Flink, so that the second of two like hours starts after the first.
fn rounded(of: &Arguments<'_>, is_up: bool) -> Outcome {
    let local = of.local(0).as_utc().as_nanos();
    let start = match *of.fixed::<Unit>() {
        Unit::Millis(millis) => {
            let length = i128::from(millis) * NANOS_PER_MILLI;
            // 4 January 1970 was a Sunday.
            let origin = if millis == WEEK { 3 * i128::from(DAY) * NANOS_PER_MILLI } else { 0 };
            let past = (local - origin).rem_euclid(length);
            // Flink goes by the date alone for weeks, so all of a Sunday counts as the start of one.
            let least =
                if millis == WEEK && of.settings.is_flink() { i128::from(DAY) * NANOS_PER_MILLI } else { 1 };
            local - past + if is_up && past >= least { length } else { 0 }
        }
        Unit::Months(months) => {
            let time = civil(of.local(0))?;
            let first = civil::Date::new(time.year(), time.month() - (time.month() - 1) % months as i8, 1)
                .map_err(|_| outside_calendar())?;
            let is_past = is_up && time > first.into();
            let start = first
                .checked_add(jiff::Span::new().months(if is_past { months } else { 0 }))
                .map_err(|_| outside_calendar())?;
            DateTime::from_civil(start.into()).as_utc().as_nanos()
        }
    };
    let result = &of.call.result;
    Ok(match of.value(0).as_instant() {
        Some(instant) => Value::instant(in_calendar(instant.as_nanos() + start - local)?, result),
        None => of_local(DateTime::in_utc(in_calendar(start)?), result, &of.settings.zone),
    })
}

fn add(typing: &Typing, mut of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    let mut time = of.remove(2);
    let one = match unit(&of[0])? {
        Unit::Millis(millis) if millis < DAY && time.kind == Some(Type::Date) => {
            time = typing.cast(time, &Type::DateTime(if typing.settings.is_flink() { 6 } else { 3 }))?;
            Typed::literal(Span::millis(millis), Type::Interval)
        }
        Unit::Millis(millis) => Typed::literal(Span::millis(millis), Type::Interval),
        Unit::Months(months) => Typed::literal(Value::Months(months), Type::Months),
    };
    typing.arithmetic(Operator::Add, time, typing.arithmetic(Operator::Multiply, one, of.remove(1))?)
}

fn difference(of: &Arguments<'_>) -> Outcome {
    let count = match *of.fixed::<Unit>() {
        Unit::Millis(millis) => {
            let are_instants = [1, 2]
                .iter()
                .all(|&place| matches!(of.value(place), Value::Timestamp(_) | Value::NanoTimestamp(_)));
            let [from, to] =
                [1, 2].map(|place| if are_instants { instant(of, place) } else { of.local(place).as_utc() });
            (to.as_nanos() - from.as_nanos()) / (i128::from(millis) * NANOS_PER_MILLI)
        }
        Unit::Months(months) => {
            let [from, to] = [civil(of.local(1))?, civil(of.local(2))?];
            let whole = if from <= to { whole_months(from, to) } else { -whole_months(to, from) };
            (whole / months).into()
        }
    };
    of.settings
        .integer(count, &of.call.result, || format!("the difference of {} and {}", of.value(1), of.value(2)))
}

/// The most months that can be added to `from` without passing `to`.
fn whole_months(from: civil::DateTime, to: civil::DateTime) -> i32 {
    let months = (i32::from(to.year()) - i32::from(from.year())) * 12 + i32::from(to.month() - from.month());
    months - i32::from(from.saturating_add(jiff::Span::new().months(months)) > to)
}

pub(super) fn zone(name: &str, _: &Settings) -> Outcome<Prepared> {
    Ok(Arc::new(name.parse::<Zone>().map_err(|error| bad_pattern(name, "known", error))?))
}

fn in_zone(
    typing: &Typing,
    name: &'static str,
    run: Run,
    of: Vec<Typed>,
    result: fn(u8) -> Type,
) -> Fallible<Typed> {
    let result = result(of[0].kind.as_ref().and_then(Type::fraction_digits).unwrap_or(3));
    Ok(typing
        .apply(super::with_pattern(Call::new(name, run, result, &typing.settings), of.get(1), zone)?, of))
}

fn at_zone(typing: &Typing, of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    let run: Run =
        |of| of.with_prepared(of.text(1), zone, |zone: &Zone| Ok(zone.clock_at(instant(of, 0)).into()));
    in_zone(typing, "at_zone", run, of, Type::DateTime)
}

fn from_zone(typing: &Typing, of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    let run: Run = |of| {
        of.with_prepared(of.text(1), zone, |zone: &Zone| Ok(of_local(of.local(0), &of.call.result, zone)))
    };
    in_zone(typing, "from_zone", run, of, Type::timestamp)
}
