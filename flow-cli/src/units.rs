//! Numbers as people read them.

use flow_core::{Lag, Span, Timestamp};
use indicatif::{HumanBytes, HumanCount};

/// `1 row`, `2 rows`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `12,345`.
pub(crate) fn number(count: u64) -> String {
    HumanCount(count).to_string()
}

pub(crate) fn bytes(count: u64) -> String {
    HumanBytes(count).to_string()
}

pub(crate) fn rate(per_second: f64) -> String {
    if 0.0 < per_second && per_second < 9.95 {
        format!("{per_second:.1}/s")
    } else {
        format!("{}/s", number(per_second.round() as u64))
    }
}

/// In the largest unit that it has two of.
pub(crate) fn roughly(span: Span) -> String {
    let millis = span.as_millis().max(0);
    match millis {
        0..2_000 => format!("{millis} ms"),
        2_000..120_000 => format!("{} s", millis / 1000),
        120_000..7_200_000 => format!("{} min", millis / 60_000),
        7_200_000..172_800_000 => format!("{} h", millis / 3_600_000),
        _ => format!("{} days", number(millis as u64 / 86_400_000)),
    }
}

pub(crate) fn watermark(time: Timestamp) -> String {
    match time {
        Timestamp::MIN => "no watermark yet".to_owned(),
        Timestamp::MAX => "input ended".to_owned(),
        _ => time.to_string(),
    }
}

pub(crate) fn lag(lag: Lag) -> String {
    match lag {
        Lag::Records(1) => "1 record".to_owned(),
        Lag::Records(records) => format!("{} records", number(records)),
        Lag::Bytes(count) => bytes(count),
        _ => "an unknown amount".to_owned(),
    }
}
