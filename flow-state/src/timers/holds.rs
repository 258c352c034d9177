//! The event times at which pending timers keep a step's watermark.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use flow_core::engine::TimerEntry;
use flow_core::{Span, TimeDomain, Timestamp};

#[derive(Default)]
pub(crate) struct Holds(BTreeMap<Timestamp, u64>);

impl Holds {
    #[inline]
    pub(crate) fn add(&mut self, domain: TimeDomain, timer: TimerEntry) {
        if holds(domain, timer) {
            *self.0.entry(timer.event_time).or_default() += 1;
        }
    }

    #[inline]
    pub(crate) fn remove(&mut self, domain: TimeDomain, timer: TimerEntry) {
        if holds(domain, timer)
            && let Entry::Occupied(mut count) = self.0.entry(timer.event_time)
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    pub(crate) fn earliest(&self) -> Timestamp {
        self.0.first_key_value().map_or(Timestamp::MAX, |(time, _)| *time)
    }
}

/// While an event-time timer waits, the watermark is before its trigger anyway.
#[inline]
fn holds(domain: TimeDomain, timer: TimerEntry) -> bool {
    match domain {
        TimeDomain::EventTime => timer.event_time < timer.trigger - Span::TICK,
        TimeDomain::WallClock => timer.event_time != Timestamp::MAX,
    }
}
