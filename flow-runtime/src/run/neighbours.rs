//! What a slot knows of the other slots, and has to tell them.
//!
//! One log carries all of a slot's shuffles, so a sender that waited for room could wait for itself. Only sources are
//! held back, then: for a slot that has not taken its rows, for one that lags in event time, and for tables.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Mutex, MutexGuard};

use flow_checkpoint::engine::Policy;
use flow_core::engine::Locking;
use flow_core::{Slot, Span, Timestamp};

/// By how many periods a slot may be ahead of another. Rows take one to arrive, and the news of that takes one more.
pub(crate) const PERIODS_AHEAD: usize = 4;
/// A period is a checkpoint interval, but not less than a checkpoint and its commit may well take.
const SHORTEST_PERIOD: Span = Span::millis(250);

/// What one slot tells another at a checkpoint.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct News {
    /// The newest of the receiver's checkpoints that the sender has taken a frame of.
    #[prost(uint64, tag = "1")]
    pub(crate) taken: u64,
    /// By source: the least watermark of the sender's partitions that have a backlog, or the end of time.
    #[prost(sint64, repeated, tag = "2")]
    pub(crate) behind: Vec<i64>,
    /// 1 once the sender has read its tables, and one more for each shuffle that all tables' rows have passed.
    #[prost(uint32, tag = "3")]
    pub(crate) loaded: u32,
    /// The sender's checkpoint if it has only just started, and otherwise zero. Output has been waiting for that.
    #[prost(uint64, tag = "4")]
    pub(crate) restart: u64,
}

pub(crate) struct Neighbours {
    own: usize,
    policy: Policy,
    /// The value of [`News::loaded`] that says all is done. It is zero without tables.
    all_loaded: u32,
    known: Mutex<Known>,
}

struct Known {
    slots: Vec<Neighbour>,
    /// By source and worker, for [`News::behind`].
    behind: Vec<Vec<Timestamp>>,
    /// The least that all slots have said they have loaded, and the first barrier that follows the rows behind that.
    loaded: (u32, u64),
    /// What follows from `slots`, since sources ask before each fetch.
    one_is_behind: bool,
    slowest: Vec<Timestamp>,
}

#[derive(Clone, Default)]
struct Neighbour {
    /// The last periods with rows for it that it has not taken, each with its last checkpoint.
    untaken: VecDeque<(i64, u64)>,
    /// Its newest checkpoint that this slot has taken a frame of.
    taken: u64,
    behind: Vec<i64>,
    loaded: u32,
}

impl Neighbours {
    pub(crate) fn new(
        slot: Slot,
        policy: Policy,
        (sources, workers): (usize, usize),
        all_loaded: u32,
    ) -> Self {
        let known = Known {
            slots: vec![Neighbour::default(); slot.count().into()],
            behind: vec![vec![Timestamp::MAX; workers]; sources],
            loaded: (0, 0),
            one_is_behind: false,
            slowest: vec![Timestamp::MAX; sources],
        };
        Self { own: slot.index().into(), policy, all_loaded, known: Mutex::new(known) }
    }

    pub(crate) fn period(&self, now: Timestamp) -> i64 {
        let length = self.policy.interval.max(SHORTEST_PERIOD);
        (now - self.policy.origin.unwrap_or_default()).as_millis().div_euclid(length.as_millis())
    }

    /// Whether a slot has so many rows of this one before it that no source should be read.
    pub(crate) fn one_is_behind(&self) -> bool {
        self.lock().one_is_behind
    }

    /// Whether `source` may be read at `watermark`, going by how far its `peers` have got in the other slots. The slot that
    /// is furthest behind always may, so they cannot wait for each other.
    pub(crate) fn have_reached(&self, watermark: Timestamp, source: usize, peers: &BTreeSet<usize>) -> bool {
        let known = self.lock();
        let own = known.behind[source].iter().copied().fold(watermark, Timestamp::min);
        peers.iter().all(|&peer| own <= known.slowest[peer])
    }

    /// Those that have too many of this slot's rows before them.
    pub(crate) fn slow_slots(&self) -> Vec<u16> {
        let known = self.lock();
        let is_slow = |slot: &u16| known.slots[usize::from(*slot)].untaken.len() == PERIODS_AHEAD;
        (0..if known.one_is_behind { known.slots.len() as u16 } else { 0 }).filter(is_slow).collect()
    }

    pub(crate) fn have_loaded_tables(&self) -> bool {
        self.lock().loaded.0 >= self.all_loaded
    }

    pub(crate) fn post(&self, source: usize, worker: usize, behind: Timestamp) {
        self.lock().behind[source][worker] = behind;
    }

    /// `checkpoint` has rows for `slot`.
    pub(crate) fn sent_rows(&self, slot: usize, checkpoint: u64, now: Timestamp) {
        let (known, period) = (&mut *self.lock(), self.period(now));
        let untaken = &mut known.slots[slot].untaken;
        untaken.pop_back_if(|(last, _)| *last == period);
        untaken.push_back((period, checkpoint));
        untaken.drain(..untaken.len().saturating_sub(PERIODS_AHEAD));
        known.one_is_behind |= untaken.len() == PERIODS_AHEAD;
    }

    pub(crate) fn took(&self, slot: usize, checkpoint: u64) {
        let taken = &mut self.lock().slots[slot].taken;
        *taken = checkpoint.max(*taken);
    }

    /// Says whether tables have got further, which the checkpoint of `next_barrier` can pass on.
    pub(crate) fn hear(&self, slot: usize, news: News, next_barrier: u64) -> bool {
        let known = &mut *self.lock();
        let neighbour = &mut known.slots[slot];
        neighbour.untaken.retain(|&(_, checkpoint)| checkpoint > news.taken);
        neighbour.loaded = neighbour.loaded.max(news.loaded);
        if slot != self.own {
            neighbour.behind = news.behind;
        }
        known.one_is_behind = known.slots.iter().any(|one| one.untaken.len() == PERIODS_AHEAD);
        for (source, slowest) in known.slowest.iter_mut().enumerate() {
            let least = known.slots.iter().filter_map(|one| one.behind.get(source)).min();
            *slowest = least.copied().map_or(Timestamp::MAX, Timestamp::from_millis);
        }
        let loaded = known.slots.iter().map(|one| one.loaded).min().unwrap_or(0);
        let has_risen = loaded > known.loaded.0;
        if has_risen {
            known.loaded = (loaded, next_barrier);
        }
        has_risen && loaded < self.all_loaded
    }

    /// By slot, what each has said it has loaded.
    pub(crate) fn loaded(&self) -> Vec<u32> {
        self.lock().slots.iter().map(|one| one.loaded).collect()
    }

    /// What to tell each slot at `barrier`.
    pub(crate) fn news(&self, barrier: u64, has_read_tables: bool, is_restarting: bool) -> Vec<News> {
        let known = self.lock();
        let least = |workers: &Vec<Timestamp>| {
            workers.iter().copied().fold(Timestamp::MAX, Timestamp::min).as_millis()
        };
        let (by_all, from_barrier) = known.loaded;
        let loaded = if has_read_tables && from_barrier <= barrier { by_all + 1 } else { by_all };
        let common = News {
            taken: 0,
            behind: known.behind.iter().map(least).collect(),
            loaded: loaded.min(self.all_loaded),
            restart: if is_restarting { barrier } else { 0 },
        };
        known.slots.iter().map(|one| News { taken: one.taken, ..common.clone() }).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.locked()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of two slots, with one source on one worker, and a table that passes one shuffle.
    fn first_of_two() -> Neighbours {
        let policy = Policy { interval: Span::seconds(1), time_limit: Span::seconds(9), origin: None };
        Neighbours::new(Slot::all(2).next().unwrap(), policy, (1, 1), 2)
    }

    #[test]
    fn sources_wait_from_the_fourth_period_that_a_slot_has_not_taken() {
        let neighbours = first_of_two();
        for (checkpoint, millis) in [(1, 0), (2, 500), (3, 1000), (4, 2000), (5, 7000)] {
            assert!(!neighbours.one_is_behind());
            neighbours.sent_rows(1, checkpoint, Timestamp::from_millis(millis));
        }
        let held = [(0, 5), (1, 1), (1, 2)].map(|(slot, taken)| {
            neighbours.hear(slot, News { taken, ..News::default() }, 6);
            neighbours.one_is_behind()
        });
        assert_eq!(held, [true, true, false]);
    }

    #[test]
    fn the_slot_that_is_furthest_behind_reads_even_a_partition_that_is_ahead() {
        let (neighbours, at) = (first_of_two(), Timestamp::from_millis);
        neighbours.hear(1, News { behind: vec![50], ..News::default() }, 1);
        assert!(neighbours.have_reached(at(50), 0, &[0].into()));
        assert!(!neighbours.have_reached(at(90), 0, &[0].into()));
        neighbours.post(0, 0, at(10));
        assert!(neighbours.have_reached(at(90), 0, &[0].into()));
    }

    #[test]
    fn tables_are_loaded_once_a_barrier_has_followed_their_rows_in_every_slot() {
        let neighbours = first_of_two();
        let hear = |slot, loaded| neighbours.hear(slot, News { loaded, ..News::default() }, 5);
        assert_eq!([false, true].map(|has_read| neighbours.news(1, has_read, false)[0].loaded), [0, 1]);
        assert_eq!([hear(0, 1), hear(1, 1)], [false, true]);
        assert_eq!([4, 5].map(|barrier| neighbours.news(barrier, true, false)[0].loaded), [1, 2]);
        hear(0, 2);
        assert!(!neighbours.have_loaded_tables());
        hear(1, 2);
        assert!(neighbours.have_loaded_tables());
    }
}
