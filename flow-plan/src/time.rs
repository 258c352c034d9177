//! Where a row has its event time.

use flow_core::{Decimal, Fallible, NanoTimestamp, Row, Span, Timestamp, Type, Value};
use flow_expr::engine::{Expr, Projection};
use flow_format::TimeUnit;
use flow_format::engine::{Counts, Doubt};
use flow_options::engine::Place;

/// A source's event time, and how its watermark follows that.
pub struct EventTime {
    pub of_row: RowTime,
    /// The column or expression, for messages.
    pub shown: String,
    pub out_of_order: Option<Span>,
    pub idle_after: Option<Span>,
    pub advance_when_idle: bool,
    pub max_ahead: Option<Span>,
    pub place: Place,
}

/// A time, or a number that counts from 1970.
#[derive(Clone, PartialEq)]
pub struct RowTime {
    pub expr: Expr,
    pub kind: Type,
    /// An integer with none counts milliseconds, unless it looks like something else.
    pub unit: Option<TimeUnit>,
}

#[derive(Debug, thiserror::Error)]
enum TimeError {
    #[error("it has no event time, as `{column}` is null or missing")]
    Missing { column: String },
    #[error("its event time, `{column}`, is {count}, which {advice}")]
    Doubtful { column: String, count: String, advice: &'static str },
}

const OUTSIDE: &str = "is outside the years 0 to 9999; check `time.unit`";

fn advice(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::Seconds => {
            "looks like seconds since 1970; give `time` the key `unit: s`, or `unit: ms` if it is not"
        }
        Doubt::Finer => "is too large for milliseconds; give `time` the key `unit: us` or `unit: ns`",
        Doubt::Digits => {
            "looks like a date; make the column a timestamp with a `format` such as \"%Y%m%d\", or give `time` the key `unit: ms` if it is not"
        }
    }
}

impl RowTime {
    /// Whether it can tell the rows of one millisecond apart, and gives the same each time.
    pub(crate) fn is_fine(&self) -> bool {
        let has_fraction = match (&self.kind, self.unit) {
            (_, Some(TimeUnit::Microseconds | TimeUnit::Nanoseconds)) => true,
            (kind, Some(_)) => kind.integer_range().is_none(),
            (kind, None) => kind.fraction_digits().is_some_and(|digits| digits > 3),
        };
        has_fraction && !self.expr.is_volatile()
    }

    pub(crate) fn reads(&self, column: usize) -> bool {
        let mut reads = false;
        self.expr.for_each_slot(&mut |_, index| reads |= index == column);
        reads
    }

    /// The same in the rows that `projection` makes, if it keeps the time or all that goes into it.
    pub(crate) fn after(self, projection: &Projection) -> Option<Self> {
        let mut is_lost = false;
        let expr = self.expr.replaced(&mut |part| {
            let kept = projection.formulas.iter().position(|formula| formula.expr == *part);
            is_lost |= kept.is_none() && matches!(part, Expr::Slot { .. });
            kept.map(Expr::column)
        });
        (!is_lost).then_some(Self { expr, ..self })
    }

    fn instant(&self, value: &Value) -> Option<NanoTimestamp> {
        let count = match value {
            Value::Int64(count) => Decimal::new((*count).into(), 0),
            Value::UInt64(count) => Decimal::new((*count).into(), 0),
            Value::Decimal(count) => Some(*count),
            // By its shortest digits, so that .123 seconds are 123 ms and not a little less.
            Value::Double(count) => count.to_string().parse().ok(),
            other => return other.as_instant(),
        };
        self.unit?.instant(count?)
    }

    /// By how many nanoseconds `row` is past its event time.
    pub(crate) fn nanos_of(&self, row: &Row) -> u32 {
        let instant = self.expr.value(&[row.values(); 2]).ok().and_then(|value| self.instant(&value));
        instant.map_or(0, |instant| instant.as_nanos().rem_euclid(1_000_000) as u32)
    }

    /// `counts` is what earlier rows have shown of a count with no unit.
    #[inline]
    pub(crate) fn of(&self, row: &Row, counts: &Counts, shown: &str) -> Fallible<Timestamp> {
        let value = self.expr.value(&[row.values(); 2])?;
        let time = match (&*value, self.unit) {
            (Value::Timestamp(time), _) => Ok(*time),
            (Value::Int64(count), None) => counts.as_millis(*count).map_err(advice),
            (Value::UInt64(count), None) => {
                counts.as_millis((*count).try_into().unwrap_or(i64::MAX)).map_err(advice)
            }
            (Value::Int64(count), Some(TimeUnit::Milliseconds)) => Ok(Timestamp::from_millis(*count)),
            (Value::Null, _) => return Err(TimeError::Missing { column: shown.to_owned() }.into()),
            (other, _) => self.instant(other).map(NanoTimestamp::floor).ok_or(OUTSIDE),
        };
        time.map_err(|advice| {
            TimeError::Doubtful { column: shown.to_owned(), count: value.to_string(), advice }.into()
        })
    }
}
