//! Tells a count of milliseconds from the other numbers that people store as times.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use flow_core::Timestamp;

/// No count has come yet.
const UNKNOWN: u8 = 0;
/// The first count was small, so the column counts milliseconds from some start of its own.
const FROM_ZERO: u8 = 1;
const FROM_EPOCH: u8 = 2;
/// The job has read counts before, and did not note what they were.
const FORGOTTEN: u8 = 3;

/// As seconds, these are the years 2001 to 5138. As milliseconds, they end in March 1973.
const LIKE_SECONDS: std::ops::Range<i64> = 1_000_000_000..100_000_000_000;

/// What a count that has no unit looks like, if not like milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    /// Seconds since 1970.
    Seconds,
    /// Micro- or nanoseconds.
    Finer,
    /// Such as 20260131, or 20260131093000.
    Digits,
}

/// What a column has shown about its counts. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Counts(Arc<AtomicU8>);

impl Counts {
    /// Takes `count` for milliseconds, unless it looks like something else.
    #[inline]
    pub fn as_millis(&self, count: i64) -> Result<Timestamp, Doubt> {
        match self.0.load(Relaxed) {
            FROM_EPOCH if (LIKE_SECONDS.end..10_000_000_000_000).contains(&count) => {
                Ok(Timestamp::from_millis(count))
            }
            FROM_ZERO if (0..10_000_000_000_000).contains(&count) => Ok(Timestamp::from_millis(count)),
            known => self.judge(count, known),
        }
    }

    #[cold]
    fn judge(&self, count: i64, known: u8) -> Result<Timestamp, Doubt> {
        let is_date = is_compact_date(count);
        if known == UNKNOWN || known == FORGOTTEN {
            let is_small = if known == UNKNOWN {
                count < LIKE_SECONDS.start && !is_date
            } else {
                count < LIKE_SECONDS.end
            };
            // A date of birth before 1970 says nothing about where the column counts from.
            let found = if is_small && count > -LIKE_SECONDS.start { FROM_ZERO } else { FROM_EPOCH };
            let _ = self.0.compare_exchange(known, found, Relaxed, Relaxed);
        }
        let time = Timestamp::from_millis(count);
        match self.0.load(Relaxed) {
            _ if !time.is_in_calendar() => Err(Doubt::Finer),
            _ if is_compact_date(count / 1_000_000) => Err(Doubt::Digits),
            FROM_EPOCH if is_date => Err(Doubt::Digits),
            FROM_EPOCH if LIKE_SECONDS.contains(&count) => Err(Doubt::Seconds),
            _ => Ok(time),
        }
    }

    /// Whether the column began with small counts, once it has begun. A checkpoint keeps this.
    pub fn is_from_zero(&self) -> Option<bool> {
        Some(self.0.load(Relaxed))
            .filter(|known| matches!(*known, FROM_ZERO | FROM_EPOCH))
            .map(|known| known == FROM_ZERO)
    }

    /// Goes on from a checkpoint. One of a release that kept nothing gives `None`, and the next count then decides.
    pub fn resume(&self, is_from_zero: Option<bool>) {
        match is_from_zero {
            Some(true) => self.0.store(FROM_ZERO, Relaxed),
            Some(false) => drop(self.0.compare_exchange(UNKNOWN, FROM_EPOCH, Relaxed, Relaxed)),
            None => drop(self.0.compare_exchange(UNKNOWN, FORGOTTEN, Relaxed, Relaxed)),
        }
    }
}

fn is_compact_date(count: i64) -> bool {
    (1900..=2100).contains(&(count / 10_000))
        && jiff::civil::Date::new((count / 10_000) as i16, (count / 100 % 100) as i8, (count % 100) as i8)
            .is_ok()
}
