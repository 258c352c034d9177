//! The other ways to write a date that can mean only one thing, and intervals.

use flow_core::Span;
use jiff::fmt::strtime::BrokenDownTime;

use crate::error::Advice;

/// With dots the day comes first wherever people write them. With slashes it may as well be the month.
const DATES: [&str; 8] =
    ["%Y/%m/%d", "%d.%m.%Y", "%Y.%m.%d", "%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%B %d, %Y", "%b %d, %Y"];

/// Rewrites the date that `text` starts with as ISO 8601 does, and keeps any time after it.
pub(super) fn to_iso(text: &str) -> Option<String> {
    let rewrite = |format| {
        let (parsed, len) = BrokenDownTime::parse_prefix(format, text).ok()?;
        // `%Y` also takes two digits, which could stand for any century.
        let date = parsed.to_date().ok().filter(|date| date.year() >= 1000)?;
        match text.get(len..)? {
            "" => Some(date.to_string()),
            rest => {
                let time = rest.strip_prefix([' ', 'T', ','])?.trim_start();
                Some(format!("{date}T{}{time}", if time.find(':') == Some(1) { "0" } else { "" }))
            }
        }
    };
    DATES.into_iter().find_map(rewrite)
}

/// Reads `PT1H30M`, `90m` or `01:30:00`.
pub(crate) fn interval(text: &str) -> Result<Span, Advice> {
    let with_days =
        || text.parse::<jiff::Span>().ok()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok();
    let in_millis = || {
        let exact = text.parse::<jiff::SignedDuration>().ok().or_else(with_days)?;
        exact.as_millis().try_into().ok().filter(|_| exact.subsec_nanos() % 1_000_000 == 0).map(Span::millis)
    };
    text.parse().ok().or_else(in_millis).ok_or("; write whole milliseconds as PT1H30M, 90m or 01:30:00")
}

/// Reads `P1Y6M`, `18 months` or `18`.
pub(crate) fn months(text: &str) -> Result<i32, Advice> {
    let of_span = || {
        let span = text.parse::<jiff::Span>().ok()?;
        span.years(0).months(0).is_zero().then(|| i32::from(span.get_years()) * 12 + span.get_months())
    };
    text.parse().ok().or_else(of_span).ok_or("; write years and months as P1Y6M")
}
