//! The taps that clients have open in this process.

use std::collections::BTreeMap;
use std::sync::Mutex;

use flow_core::engine::Locking;
use flow_core::{Clock, Error, Result, Row, Span, SystemClock, Timestamp, Type, Value};
use flow_expr::{Expression, Functions};
use flow_runtime::{LiveJob, Tap};

use super::protocol::{TapRequest, Tapped};

/// A client may be killed at any time, so a tap that it has not asked for so long is closed.
const LEASE: Span = Span::seconds(3);

#[derive(Debug, thiserror::Error)]
enum ConditionError {
    #[error("the job does not know the columns of `{stream}`, so leave out `--where`")]
    NoColumns { stream: String },
    #[error("`--where` must be a condition, and this is of type {kind}")]
    Type { kind: Type },
    #[error("in `--where`: {fault}")]
    Sql { fault: Error },
}

/// Each with when it was last asked for.
#[derive(Default)]
pub(super) struct Taps(Mutex<BTreeMap<TapRequest, (Tap, Timestamp)>>);

impl Taps {
    pub(super) fn take(&self, live: &LiveJob, request: &TapRequest) -> Result<Tapped> {
        let known = self.0.locked().remove(request);
        let tap = known.map_or_else(|| open(live, request), |(tap, _)| Ok(tap))?;
        let sample = tap.take();
        self.0.locked().insert(request.clone(), (tap, SystemClock.monotonic()));
        Ok(Tapped {
            rows: sample.records.into_iter().map(|row| row.value).collect(),
            has_gaps: sample.has_gaps,
        })
    }

    pub(super) fn close_the_abandoned(&self) {
        let now = SystemClock.monotonic();
        self.0.locked().retain(|_, (_, asked_at)| now < *asked_at + LEASE);
    }
}

fn open(live: &LiveJob, TapRequest { stream, condition, .. }: &TapRequest) -> Result<Tap> {
    let (Some(sql), Some(schema)) = (condition, live.streams().get(&**stream).copied()) else {
        return live.tap(stream);
    };
    let schema =
        schema.ok_or_else(|| Error::invalid(ConditionError::NoColumns { stream: stream.clone() }))?;
    let condition = Expression::compile(sql, schema, &Functions::default());
    let condition = condition.map_err(|fault| Error::invalid(ConditionError::Sql { fault }))?;
    if condition.kind() != Type::Boolean {
        return Err(Error::invalid(ConditionError::Type { kind: condition.kind() }));
    }
    live.tap_where(stream, move |row: &Row| matches!(condition.evaluate(row), Ok(Value::Boolean(true))))
}
