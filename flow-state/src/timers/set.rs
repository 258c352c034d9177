//! The timers of one key in one time domain.

use std::collections::VecDeque;

use flow_core::engine::TimerEntry;
use flow_core::{Span, Timestamp};

/// Three words, so that with its key it fills one line of the processor's cache.
pub(crate) struct KeyTimers {
    timers: Timers,
    armed_at: Timestamp,
}

/// The wake-up that covers a key's timers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Armed {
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

/// [`Armed`] without its time. It sits in the padding of [`Timers`].
#[derive(Clone, Copy)]
enum Index {
    None,
    Hot,
    Cold,
}

/// Sorted. Most keys have one timer with a usual event time, which needs no allocation.
enum Timers {
    None(Index),
    One(Index, UsualTime, u32, Timestamp),
    #[expect(clippy::box_collection, reason = "keeps every cached key smaller")]
    Many(Index, Box<VecDeque<TimerEntry>>),
}

#[derive(Clone, Copy)]
enum UsualTime {
    Trigger,
    TickBefore,
    EndOfTime,
}

impl UsualTime {
    #[inline]
    fn of(timer: TimerEntry) -> Option<Self> {
        let all = [Self::Trigger, Self::TickBefore, Self::EndOfTime];
        all.into_iter().find(|usual| usual.at(timer.trigger) == timer.event_time)
    }

    #[inline]
    fn at(self, trigger: Timestamp) -> Timestamp {
        match self {
            Self::Trigger => trigger,
            Self::TickBefore => trigger - Span::TICK,
            Self::EndOfTime => Timestamp::MAX,
        }
    }
}

impl Default for KeyTimers {
    fn default() -> Self {
        Self { timers: Timers::None(Index::None), armed_at: Timestamp::MIN }
    }
}

impl KeyTimers {
    #[inline]
    fn index(&self) -> Index {
        let (Timers::None(index) | Timers::One(index, ..) | Timers::Many(index, _)) = self.timers;
        index
    }

    #[inline]
    pub(crate) fn armed(&self) -> Armed {
        match self.index() {
            Index::None => Armed::No,
            Index::Hot => Armed::Hot(self.armed_at),
            Index::Cold => Armed::Cold(self.armed_at),
        }
    }

    #[inline]
    pub(crate) fn set_armed(&mut self, armed: Armed) {
        let (Timers::None(index) | Timers::One(index, ..) | Timers::Many(index, _)) = &mut self.timers;
        (*index, self.armed_at) = match armed {
            Armed::No => (Index::None, Timestamp::MIN),
            Armed::Hot(at) => (Index::Hot, at),
            Armed::Cold(at) => (Index::Cold, at),
        };
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<TimerEntry> {
        match self.timers {
            Timers::None(_) => None,
            Timers::One(_, usual, stream, trigger) => {
                Some(TimerEntry { trigger, stream, event_time: usual.at(trigger) })
            }
            Timers::Many(_, ref many) => many.front().copied(),
        }
    }

    #[inline]
    pub(crate) fn first_of(&self, stream: u32) -> Option<Timestamp> {
        match &self.timers {
            Timers::None(_) => None,
            Timers::One(_, _, own, trigger) => (*own == stream).then_some(*trigger),
            Timers::Many(_, many) => {
                many.iter().find(|timer| timer.stream == stream).map(|timer| timer.trigger)
            }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = TimerEntry> {
        let rest = match &self.timers {
            Timers::Many(_, many) => Some(many.iter().skip(1).copied()),
            _ => None,
        };
        self.first().into_iter().chain(rest.into_iter().flatten())
    }

    pub(crate) fn heap_size(&self) -> usize {
        match &self.timers {
            Timers::Many(_, many) => {
                size_of::<VecDeque<TimerEntry>>() + many.capacity() * size_of::<TimerEntry>()
            }
            _ => 0,
        }
    }

    /// Adds a timer, or returns the one that has its stream and trigger already.
    #[inline]
    pub(crate) fn insert(&mut self, timer: TimerEntry) -> Option<TimerEntry> {
        let (TimerEntry { trigger, stream, .. }, index) = (timer, self.index());
        match (self.first(), &mut self.timers) {
            (_, Timers::Many(_, many)) => match position(many, stream, trigger) {
                Ok(found) => return Some(many[found]),
                Err(place) => many.insert(place, timer),
            },
            (None, none) if let Some(usual) = UsualTime::of(timer) => {
                *none = Timers::One(index, usual, stream, trigger)
            }
            (Some(only), _) if (only.trigger, only.stream) == (trigger, stream) => return Some(only),
            (only, few) => {
                let mut many = VecDeque::with_capacity(2);
                many.extend(only.into_iter().chain([timer]));
                many.make_contiguous().sort_unstable();
                *few = Timers::Many(index, Box::new(many));
            }
        }
        None
    }

    #[inline]
    pub(crate) fn remove(&mut self, stream: u32, trigger: Timestamp) -> Option<TimerEntry> {
        if let Timers::Many(_, many) = &mut self.timers {
            return many.remove(position(many, stream, trigger).ok()?);
        }
        let only = self.first().filter(|only| (only.trigger, only.stream) == (trigger, stream))?;
        self.timers = Timers::None(self.index());
        Some(only)
    }
}

fn position(timers: &VecDeque<TimerEntry>, stream: u32, trigger: Timestamp) -> Result<usize, usize> {
    timers.binary_search_by_key(&(trigger, stream), |timer| (timer.trigger, timer.stream))
}
