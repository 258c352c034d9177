//! What slows a source down on purpose: a rate limit, and its peers in event time, here and in other slots.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{Span, Timestamp};

use crate::run::{Neighbours, PERIODS_AHEAD, SourceWatermarks};

/// How many fetches a task may be ahead of the slowest of its peers. Counting fetches rather than time bounds
/// the extra state whatever the rate of events.
const LEAD: usize = 24;

/// A rate limit that a source's tasks share.
#[derive(Default)]
pub(crate) struct Pace(Mutex<Option<(Timestamp, f64)>>);

impl Pace {
    /// Takes leave for up to `wanted` rows, or says when there will be any.
    pub(super) fn take(&self, per_second: f64, wanted: usize, now: Timestamp) -> Result<usize, Timestamp> {
        let mut bucket = self.0.locked();
        let (filled_at, credit) = bucket.get_or_insert((now, 0.0));
        let earned = (now - *filled_at).as_millis().max(0) as f64 * per_second / 1000.0;
        // A pause is not made up for with a burst.
        (*filled_at, *credit) = (now.max(*filled_at), (*credit + earned).min(per_second / 20.0 + 1.0));
        match (*credit as usize).min(wanted) {
            0 => Err(now + Span::millis(((1.0 - *credit) * 1000.0 / per_second).ceil().max(1.0) as i64)),
            granted => {
                *credit -= granted as f64;
                Ok(granted)
            }
        }
    }

    pub(super) fn give_back(&self, unused: usize) {
        if let Some((_, credit)) = &mut *self.0.locked() {
            *credit += unused as f64;
        }
    }
}

/// Holds a task back while it is far ahead, so that a backfill's state stays as small as a live run's.
pub(super) struct Alignment {
    source_watermarks: Arc<SourceWatermarks>,
    own: usize,
    peers: Vec<usize>,
    /// Where it stood before each of its last fetches.
    recent: VecDeque<Timestamp>,
}

impl Alignment {
    pub(super) fn new(
        source_watermarks: Arc<SourceWatermarks>,
        own: usize,
        peers: impl Iterator<Item = usize>,
    ) -> Self {
        Self {
            source_watermarks,
            own,
            peers: peers.filter(|&peer| peer != own).collect(),
            recent: VecDeque::new(),
        }
    }

    /// With no unread data, post the end of time: a quiet partition must not pause the others.
    pub(super) fn post(&self, watermark: Timestamp) {
        self.source_watermarks.set(self.own, watermark);
    }

    /// Whether a partition at `watermark` may be read now. The one that is furthest behind always may.
    pub(super) fn allows(&self, watermark: Timestamp) -> bool {
        let earlier = self
            .recent
            .front()
            .filter(|_| self.recent.len() == LEAD)
            .map_or(Timestamp::MIN, |&at| at.min(watermark));
        self.peers.iter().all(|&peer| earlier <= self.source_watermarks.get(peer))
    }

    pub(super) fn fetched_at(&mut self, watermark: Timestamp) {
        if self.recent.len() == LEAD {
            self.recent.pop_front();
        }
        self.recent.push_back(watermark);
    }
}

/// The same between slots. They hear of each other only at checkpoints, so the lead is counted in those.
pub(super) struct SlotAlignment {
    pub(super) neighbours: Arc<Neighbours>,
    source: usize,
    worker: usize,
    peers: BTreeSet<usize>,
    /// The last periods in which it fetched, and where it stood at the start of each.
    recent: VecDeque<(i64, Timestamp)>,
    behind_since: Option<i64>,
}

impl SlotAlignment {
    pub(super) fn new(
        neighbours: Arc<Neighbours>,
        source: usize,
        worker: usize,
        peers: BTreeSet<usize>,
    ) -> Self {
        Self { neighbours, source, worker, peers, recent: VecDeque::new(), behind_since: None }
    }

    /// Whether a partition at `watermark` may be read now.
    pub(super) fn allows(&self, watermark: Timestamp) -> bool {
        let earlier = self.recent.front().filter(|_| self.recent.len() > PERIODS_AHEAD);
        earlier.is_none_or(|&(_, stood)| {
            self.neighbours.have_reached(stood.min(watermark), self.source, &self.peers)
        })
    }

    pub(super) fn fetched_at(&mut self, watermark: Timestamp, now: Timestamp) {
        let period = self.neighbours.period(now);
        if self.recent.back().is_none_or(|&(last, _)| last != period) {
            self.recent.push_back((period, watermark));
            self.recent.drain(..self.recent.len().saturating_sub(PERIODS_AHEAD + 1));
        }
    }

    /// A live source has unread rows every so often. Only one that has had some for a whole period holds others back.
    pub(super) fn post(&mut self, least_behind: Timestamp, now: Timestamp) {
        let period = self.neighbours.period(now);
        self.behind_since = self.behind_since.or(Some(period)).filter(|_| least_behind != Timestamp::MAX);
        let lags = self.behind_since.is_some_and(|since| since + 1 < period);
        self.neighbours.post(self.source, self.worker, if lags { least_behind } else { Timestamp::MAX });
    }
}
