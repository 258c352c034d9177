//! What `SET` can change. Most of Flink's keys only tune Flink, and are passed over.

use flow_core::{Fallible, Span, Zone};
use flow_expr::engine::{Dialect, Settings};
use flow_options::Size;

use crate::error::{invalid, unknown, unsupported};
use crate::syntax::Setting;

#[derive(Clone, PartialEq)]
pub(crate) struct Config {
    pub(crate) zone: Zone,
    pub(crate) ignores_overflow: bool,
    pub(crate) row_size: usize,
    pub(crate) partial_matches: usize,
    pub(crate) ttl: Option<Span>,
    pub(crate) idle_after: Option<Span>,
    pub(crate) advance_when_idle: bool,
    pub(crate) has_mini_batches: bool,

    /// Whether a row with a null for a sink's `NOT NULL` is dropped, and does not fail the job.
    pub(crate) drops_nulls: bool,
    /// Whether a sink's keys are settled. None is where the query's key is another.
    pub(crate) settles: Option<bool>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            zone: Zone::default(),
            ignores_overflow: false,
            row_size: flow_format::engine::ROW_SIZE,
            partial_matches: 100_000,
            ttl: None,
            idle_after: None,
            advance_when_idle: true,
            has_mini_batches: true,

            drops_nulls: false,
            settles: None,
        }
    }
}

const OWN_KEYS: [&str; 4] =
    ["flow.advance_when_idle", "flow.overflow", "flow.limits.row_size", "flow.limits.partial_matches"];

const FOLLOWED: [&str; 7] = [
    "table.exec.mini-batch.enabled",
    "table.local-time-zone",
    "table.exec.state.ttl",
    "table.exec.source.idle-timeout",
    "table.exec.source.cdc-events-duplicate",
    "table.exec.sink.not-null-enforcer",
    "table.exec.sink.upsert-materialize",
];

fn is_misspelling(key: &str, known: &str) -> bool {
    key.len().abs_diff(known.len()) <= 2 && strsim::osa_distance(key, known) <= 2
}

/// The keys that would change a result, each with the one value that Flow follows.
const FIXED: [(&str, &str); 12] = [
    ("execution.runtime-mode", "streaming"),
    ("table.sql-dialect", "default"),
    ("table.exec.legacy-cast-behaviour", "disabled"),
    ("table.exec.sink.type-length-enforcer", "ignore"),
    ("table.exec.sink.nested-constraint-enforcer", "ignore"),
    ("table.exec.emit.early-fire.enabled", "false"),
    ("table.exec.emit.late-fire.enabled", "false"),
    ("table.exec.emit.allow-lateness", "0"),
    ("table.dynamic-table-options.enabled", "true"),
    ("table.column-expansion-strategy", ""),
    ("execution.savepoint.path", ""),
    ("execution.state-recovery.path", ""),
];

impl Config {
    pub(crate) fn set(&mut self, setting: &Setting) -> Fallible {
        let Setting { at, key, value } = setting;
        let wrong = |wanted: &str| invalid(*at, format_args!("'{key}'"), format_args!("must be {wanted}"));
        let choice = |choices: &[&str]| {
            choices
                .iter()
                .position(|choice| choice.eq_ignore_ascii_case(value))
                .ok_or_else(|| wrong(&choices.join(" or ")))
        };
        match key.as_str() {
            "table.local-time-zone" => self.zone = zone(value).map_err(|fault| at.fault(fault))?,
            "table.exec.state.ttl" => self.ttl = limit_in_time(setting)?,
            "table.exec.source.idle-timeout" => self.idle_after = limit_in_time(setting)?,
            // A table with a primary key always goes by it.
            "table.exec.source.cdc-events-duplicate" => _ = choice(&["false", "true"])?,
            "table.exec.mini-batch.enabled" => self.has_mini_batches = choice(&["false", "true"])? == 1,
            "table.exec.sink.not-null-enforcer" => self.drops_nulls = choice(&["ERROR", "DROP"])? == 1,
            "table.exec.sink.upsert-materialize" => {
                self.settles = [None, Some(false), Some(true)][choice(&["AUTO", "NONE", "FORCE"])?]
            }
            "flow.advance_when_idle" => self.advance_when_idle = choice(&["false", "true"])? == 1,
            "flow.overflow" => self.ignores_overflow = choice(&["fail", "ignore"])? == 1,
            "flow.limits.row_size" => {
                self.row_size = value.parse::<Size>().map_err(|fault| at.fault(fault))?.bytes()
            }
            "flow.limits.partial_matches" => {
                self.partial_matches = value.parse().map_err(|_| wrong("a whole number"))?
            }
            _ if key.starts_with("flow.") => return Err(unknown(*at, "key", key, OWN_KEYS)),
            _ if FIXED.iter().any(|(fixed, only)| fixed == key && !only.eq_ignore_ascii_case(value)) => {
                return Err(unsupported(*at, format_args!("'{key}' = '{value:.80}'"), ""));
            }
            // Flink passes over a misspelt key, and the job then runs with no time to live, or in another zone.
            _ if FOLLOWED.iter().any(|known| is_misspelling(key, known)) => {
                return Err(unknown(*at, "key", key, FOLLOWED));
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings {
            zone: self.zone.clone(),
            ignores_overflow: self.ignores_overflow,
            row_size: self.row_size,
            ..Settings::new(Dialect::Flink)
        }
    }
}

/// Java writes a fixed offset as `GMT+08:00`.
fn zone(name: &str) -> Fallible<Zone> {
    let offset =
        name.strip_prefix("GMT").filter(|offset| offset.starts_with(['+', '-']) && offset.contains(':'));
    Ok(if name == "default" { Zone::default() } else { offset.unwrap_or(name).parse()? })
}

pub(crate) const DURATION: &str = "a duration such as 500 ms, 10 s, 5 min, 36 h or 7 d";

/// Zero means no limit.
pub(crate) fn limit_in_time(Setting { at, key, value }: &Setting) -> Fallible<Option<Span>> {
    let span = duration(value)
        .ok_or_else(|| invalid(*at, format_args!("'{key}'"), format_args!("must be {DURATION}")))?;
    Ok(Some(span).filter(|span| *span > Span::ZERO))
}

/// A whole number and a unit, of which the lower case is given.
pub(crate) fn amount(text: &str) -> Option<(i64, String)> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.trim().to_lowercase()))
}

/// As Flink's options spell it. A bare number counts milliseconds.
pub(crate) fn duration(text: &str) -> Option<Span> {
    let Some((count, unit)) = amount(text) else {
        let span = text.parse::<jiff::SignedDuration>().ok()?;
        return span.as_millis().try_into().ok().filter(|millis| *millis >= 0).map(Span::millis);
    };
    let length = match unit.as_str() {
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 1,
        "s" | "sec" | "secs" | "second" | "seconds" => 1000,
        "m" | "min" | "minute" | "minutes" => 60_000,
        "h" | "hour" | "hours" => 3_600_000,
        "d" | "day" | "days" => 86_400_000,
        _ => return None,
    };
    count.checked_mul(length).map(Span::millis)
}
