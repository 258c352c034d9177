//! Windows, joins, deduplication and calls to outside services.
//!
//! Import [`KeyedOperators`] and [`StreamOperators`] to get them as methods of streams. Each is an ordinary
//! [`Computation`](flow_core::Computation), so it can also be made by its `new` and driven by a harness.

mod aggregates;
mod async_map;
mod closure;
mod dedupe;
mod join;
mod lookup;
mod streams;
mod window;

pub use aggregates::{BoxedAggregate, Collect, Count, DoubleSum, Max, Mean, Min, Reduce, Sum};
pub use async_map::AsyncOptions;
pub use dedupe::Dedupe;
pub use join::{Join, JoinKind, JoinOperator, Side};
pub use lookup::{LookupCache, LookupJoin};
pub use streams::{KeyedOperators, StreamOperators};
#[doc(hidden)]
pub use window::Overflow;
pub use window::{Fire, Firing, Trigger, TriggerContext, Window, WindowOperator, WindowResult, Windows};

use flow_core::{Error, Result, Span};

/// Longer than the calendar, and short enough that no sum of a few overflows.
const LONGEST: Span = Span::days(10_000 * 366);

#[derive(Debug, thiserror::Error)]
#[error("{what} must be {wanted}")]
struct BadSetting {
    what: &'static str,
    wanted: &'static str,
}

fn require(holds: bool, what: &'static str, wanted: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(BadSetting { what, wanted })) }
}

fn require_positive(span: Span, what: &'static str) -> Result<()> {
    require(Span::ZERO < span && span <= LONGEST, what, "more than zero, and at most 10,000 years")
}
