//! The wall clock, passed in so that tests can replace it.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::{Span, Timestamp};

/// Tells the wall-clock time. Flow reads it once a batch, never once a row.
pub trait Clock: Send + Sync + 'static {
    /// The time now.
    fn now(&self) -> Timestamp;
}

/// The machine's clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    #[expect(clippy::disallowed_methods, reason = "the one place that reads the machine's clock")]
    fn now(&self) -> Timestamp {
        match SystemTime::now().duration_since(UNIX_EPOCH) {
            Ok(since) => Timestamp::default() + Span::from(since),
            Err(before) => Timestamp::default() - Span::from(before.duration()),
        }
    }
}
