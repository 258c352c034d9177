//! The timers of one key in one time domain.

use std::collections::VecDeque;

use flow_core::Timestamp;
use flow_core::engine::TimerEntry;

#[derive(Default)]
pub(crate) struct KeyTimers {
    timers: Timers,
    pub(crate) armed: Armed,
}

/// The wake-up that covers a key's timers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Armed {
    #[default]
    No,
    /// In the index of cached keys, at exactly this time.
    Hot(Timestamp),
    /// In the index of evicted keys, at this time or before.
    Cold(Timestamp),
}

impl Armed {
    #[inline]
    pub(crate) fn covers(self, trigger: Timestamp) -> bool {
        matches!(self, Self::Hot(at) | Self::Cold(at) if at <= trigger)
    }
}

/// Sorted. Most keys have one timer, which needs no allocation.
#[derive(Default)]
enum Timers {
    #[default]
    None,
    One {
        trigger: Timestamp,
        stream: u32,
        event_time: Timestamp,
    },
    #[expect(clippy::box_collection, reason = "keeps every cached key a word smaller")]
    Many(Box<VecDeque<TimerEntry>>),
}

impl KeyTimers {
    #[inline]
    pub(crate) fn first(&self) -> Option<TimerEntry> {
        match self.timers {
            Timers::None => None,
            Timers::One { trigger, stream, event_time } => Some(TimerEntry { trigger, stream, event_time }),
            Timers::Many(ref many) => many.front().copied(),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = TimerEntry> {
        let rest = match &self.timers {
            Timers::Many(many) => Some(many.iter().skip(1).copied()),
            _ => None,
        };
        self.first().into_iter().chain(rest.into_iter().flatten())
    }

    pub(crate) fn heap_size(&self) -> usize {
        match &self.timers {
            Timers::Many(many) => {
                size_of::<VecDeque<TimerEntry>>() + many.capacity() * size_of::<TimerEntry>()
            }
            _ => 0,
        }
    }

    /// Adds a timer, or returns the one that has its stream and trigger already.
    #[inline]
    pub(crate) fn insert(&mut self, timer: TimerEntry) -> Option<TimerEntry> {
        let TimerEntry { trigger, stream, event_time } = timer;
        match (self.first(), &mut self.timers) {
            (_, Timers::Many(many)) => match position(many, stream, trigger) {
                Ok(found) => return Some(many[found]),
                Err(place) => many.insert(place, timer),
            },
            (None, none) => *none = Timers::One { trigger, stream, event_time },
            (Some(only), _) if (only.trigger, only.stream) == (trigger, stream) => return Some(only),
            (Some(only), one) => {
                let mut many = VecDeque::with_capacity(4);
                many.extend([only.min(timer), only.max(timer)]);
                *one = Timers::Many(Box::new(many));
            }
        }
        None
    }

    #[inline]
    pub(crate) fn remove(&mut self, stream: u32, trigger: Timestamp) -> Option<TimerEntry> {
        if let Timers::Many(many) = &mut self.timers {
            return many.remove(position(many, stream, trigger).ok()?);
        }
        let only = self.first().filter(|only| (only.trigger, only.stream) == (trigger, stream))?;
        self.timers = Timers::None;
        Some(only)
    }
}

fn position(timers: &VecDeque<TimerEntry>, stream: u32, trigger: Timestamp) -> Result<usize, usize> {
    timers.binary_search_by_key(&(trigger, stream), |timer| (timer.trigger, timer.stream))
}
