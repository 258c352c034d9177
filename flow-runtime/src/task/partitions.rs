//! The partitions of one source on one worker: which to read next, and what their watermark is.

use std::collections::VecDeque;
use std::task::Waker;

use flow_core::engine::Staged;
use flow_core::{Fallible, Message, Partition, Progress, Source, SourceContext, Span, Timestamp};

use super::resting::Resting;
use super::source_node::SourceSettings;
use crate::mark::Mark;
use crate::monitor::PartitionReading;
use crate::stored::StoredPartition;

/// Where there is room for it, a partition that has had rows stays open for this long, since more are likely.
const STAYS_AWAKE: Span = Span::seconds(5);

pub(super) struct Partitions<T> {
    /// Those that have never been read. They wait here so that each fetch need not look at them all.
    untouched: VecDeque<Reading<T>>,
    reading: Vec<Reading<T>>,
    resting: Resting<T>,
    /// The latest event time of any partition that has ended, or rests and is idle.
    reached: i64,
    pub(super) finished: Vec<StoredPartition>,
    out_of_order: Span,
    max_open: usize,
    /// More may come, so having none does not end the source.
    unbounded: bool,
    /// For a test that stops where its input ends: a finished partition goes on holding the watermark.
    pub(super) waits_for_finished: bool,
}

pub(super) struct Reading<T> {
    /// Its position is out of date while it is open.
    pub(super) stored: StoredPartition,
    open: Option<Box<dyn Partition<T>>>,
    /// When to poll it next; the start of time while it has unread data.
    pub(super) poll_at: Timestamp,
    last_row_at: Timestamp,
    caught_up_since: Option<Timestamp>,
    /// Whether it has been read to its end once in this run.
    has_caught_up: bool,
    /// Whether its last poll found that it has no more.
    is_caught_up: bool,
    /// Whether its last poll found more, or that more is on its way.
    is_behind: bool,
    /// Since when its polls have been unable to tell whether it has more.
    in_doubt_since: Option<Timestamp>,
    /// Whether its records are on their way, and too few have come yet to make up for opening it.
    is_loading: bool,
    rows: u64,
    rows_when_opened: u64,
    rows_at_barrier: u64,
}

pub(super) fn is_caught_up(progress: Progress) -> bool {
    matches!(progress, Progress::CaughtUp | Progress::Idle | Progress::Vanishing)
}

impl<T> Reading<T> {
    fn latest(&self) -> Timestamp {
        Timestamp::from_millis(self.stored.latest)
    }

    fn has_unread_data(&self) -> bool {
        self.poll_at == Timestamp::MIN
    }

    /// Reopening may mean decompressing from the start. Reading at least as much each time as was read before
    /// keeps the total linear.
    fn may_close(&self) -> bool {
        self.takes_a_place()
            && !self.is_loading
            && (!self.has_unread_data() || self.rows >= 2 * self.rows_when_opened)
    }

    fn takes_a_place(&self) -> bool {
        self.open.as_ref().is_some_and(|open| !open.stays_open())
    }

    fn current(&self) -> StoredPartition {
        let position =
            self.open.as_ref().map(|open| open.position()).or_else(|| self.stored.position.clone());
        StoredPartition { position, ..self.stored.clone() }
    }
}

impl<T> Partitions<T> {
    pub(super) fn new(out_of_order: Span, max_open: usize, unbounded: bool) -> Self {
        Self {
            untouched: VecDeque::new(),
            reading: Vec::new(),
            resting: Resting::new(),
            reached: i64::MIN,
            finished: Vec::new(),
            out_of_order,
            max_open,
            unbounded,
            waits_for_finished: false,
        }
    }

    pub(super) fn add(&mut self, mut stored: StoredPartition, now: Timestamp) {
        if stored.finished {
            self.reached = self.reached.max(stored.latest);
            return self.finished.push(stored);
        }
        let poll_at = Timestamp::MIN;
        // Rows may have come while the job was down, so it is idle again only once a poll has found none.
        let (was_idle, is_untouched) = (std::mem::take(&mut stored.idle), stored.position.is_none());
        let reading = Reading {
            stored,
            open: None,
            poll_at,
            last_row_at: now,
            caught_up_since: was_idle.then_some(Timestamp::MIN),
            has_caught_up: false,
            is_caught_up: false,
            is_behind: true,
            in_doubt_since: None,
            is_loading: false,
            rows: 0,
            rows_when_opened: 0,
            rows_at_barrier: 0,
        };
        if is_untouched {
            self.untouched.push_back(reading);
        } else if self.unbounded && self.reading.len() >= self.max_open {
            let name = reading.stored.name.clone();
            self.resting.add(Reading { poll_at: now, ..reading }, None);
            self.resting.wake(name);
        } else {
            self.reading.push(reading);
        }
    }

    pub(super) fn wake(&mut self, name: String) {
        self.resting.wake(name);
    }

    pub(super) fn wake_the_overdue(&mut self, now: Timestamp) {
        self.resting.wake_the_overdue(now);
    }

    /// With more partitions than may be open, polling a quiet one would mean opening it each time.
    fn rest_if_crowded(&mut self, index: usize, idle_after: Option<Span>, now: Timestamp) {
        let awake = self.reading.len() + self.untouched.len() + self.resting.woken();
        let reading = &self.reading[index];
        let is_crowded = awake > self.max_open
            || (awake + self.resting.len() > self.max_open && reading.last_row_at + STAYS_AWAKE <= now);
        if is_crowded && reading.open.as_ref().is_some_and(|open| open.may_rest()) {
            let reading = self.reading.swap_remove(index);
            let idle_at = reading.caught_up_since.zip(idle_after).map(|(since, quiet)| since + quiet);
            if reading.stored.idle {
                self.reached = self.reached.max(reading.stored.latest);
            }
            self.resting.add(Reading { stored: reading.current(), open: None, ..reading }, idle_at);
        }
    }

    pub(super) fn watermark(&self, index: usize) -> Timestamp {
        self.reading[index].latest() - self.out_of_order
    }

    /// The mark of all partitions, or of all but one.
    pub(super) fn mark(&self, except: Option<usize>) -> Mark {
        if !self.untouched.is_empty() {
            return Mark::START;
        }
        let others = self.reading.iter().enumerate().filter(|(index, _)| Some(*index) != except);
        let marks = others.map(|(index, reading)| Mark::new(self.watermark(index), reading.stored.idle));
        // What a finished partition reached still counts if all that are left go idle.
        let resting = self.resting.furthest_behind().map(|latest| Mark::active(latest - self.out_of_order));
        let finished = if self.waits_for_finished { &self.finished[..] } else { &[] };
        let finished = finished
            .iter()
            .map(|done| Mark::new(Timestamp::from_millis(done.latest) - self.out_of_order, done.idle));
        match Mark::of_all(marks.chain(resting).chain(finished)) {
            mark if self.unbounded && (mark == Mark::END || mark.idle) => {
                mark.meet(Mark::new(Timestamp::from_millis(self.reached) - self.out_of_order, true))
            }
            mark => mark,
        }
    }

    pub(super) fn have_all_caught_up(&self) -> bool {
        self.untouched.is_empty()
            && self.reading.iter().chain(self.resting.iter()).all(|reading| reading.has_caught_up)
    }

    /// Whether each had no more at its last poll, and none is due for another.
    pub(super) fn are_caught_up(&self, now: Timestamp) -> bool {
        self.first_due() > now && self.reading.iter().all(|reading| reading.is_caught_up)
    }

    pub(super) fn have_all_finished(&self) -> bool {
        !self.unbounded && self.untouched.is_empty() && self.reading.is_empty()
    }

    pub(super) fn least_unread(&self) -> Timestamp {
        let unread =
            self.reading.iter().chain(self.untouched.front()).filter(|reading| reading.has_unread_data());
        unread.map(|reading| reading.latest() - self.out_of_order).min().unwrap_or(Timestamp::MAX)
    }

    /// Like [`Self::least_unread`], and with those whose rows are still on the network.
    pub(super) fn least_behind(&self) -> Timestamp {
        let behind = self.reading.iter().chain(self.untouched.front()).filter(|reading| reading.is_behind);
        behind.map(|reading| reading.latest() - self.out_of_order).min().unwrap_or(Timestamp::MAX)
    }

    /// When to go on, if none could be chosen.
    pub(super) fn next_poll(&self, now: Timestamp) -> Timestamp {
        // Others may be due, and waiting for its place.
        if self.reading.iter().any(|reading| reading.is_loading && reading.takes_a_place()) {
            return self.first_due().max(now + Span::TICK);
        }
        self.first_due().max(now)
    }

    fn first_due(&self) -> Timestamp {
        if self.resting.woken() > 0 {
            return Timestamp::MIN;
        }
        self.reading
            .iter()
            .chain(self.untouched.front())
            .map(|reading| reading.poll_at)
            .min()
            .unwrap_or(Timestamp::MAX)
    }

    pub(super) fn poll_all_by(&mut self, now: Timestamp) {
        self.reading.iter_mut().for_each(|reading| reading.poll_at = reading.poll_at.min(now));
    }

    /// The partition that is furthest behind, of those that are due and can be opened.
    pub(super) fn choose(&mut self, now: Timestamp) -> Option<usize> {
        if self.reading.iter().all(|one| one.open.is_some() || one.stored.position.is_some()) {
            self.reading.extend(self.untouched.pop_front().or_else(|| self.resting.next_woken()));
        }
        let furthest_behind = |reading: &[Reading<T>], open_only: bool| {
            let due = reading
                .iter()
                .enumerate()
                .filter(|(_, one)| one.poll_at <= now && (!open_only || one.open.is_some()));
            due.min_by_key(|(_, one)| (one.stored.latest, one.rows)).map(|(index, _)| index)
        };
        let best = furthest_behind(&self.reading, false)?;
        if self.reading[best].open.is_some()
            || self.reading.iter().filter(|one| one.takes_a_place()).count() < self.max_open
        {
            return Some(best);
        }
        match self
            .reading
            .iter_mut()
            .filter(|one| one.may_close())
            .max_by_key(|one| (!one.has_unread_data(), one.stored.latest))
        {
            Some(spare) => {
                (spare.stored, spare.open) = (spare.current(), None);
                Some(best)
            }
            None => furthest_behind(&self.reading, true),
        }
    }

    pub(super) fn open(
        &mut self,
        index: usize,
        source: &impl Source<Record = T>,
        waker: &Waker,
    ) -> Fallible<&mut dyn Partition<T>> {
        let reading = &mut self.reading[index];
        match &mut reading.open {
            Some(open) => Ok(&mut **open),
            closed => {
                let context =
                    SourceContext::new(&reading.stored.name, reading.stored.position.as_deref(), waker);
                reading.rows_when_opened = reading.rows;
                Ok(&mut **closed.insert(source.open(&context)?))
            }
        }
    }

    /// Drops the rows that come before the first one of the time from which the source is read again.
    pub(super) fn skip_early_rows(&mut self, index: usize, rows: &mut Vec<Message<T>>) {
        let skips_until = &mut self.reading[index].stored.skips_until;
        if let Some(time) = *skips_until {
            let first = rows.iter().position(|row| row.time.as_millis() >= time);
            rows.drain(..first.unwrap_or(rows.len()));
            skips_until.take_if(|_| first.is_some());
        }
    }

    pub(super) fn saw_rows(&mut self, index: usize, rows: usize, latest: Timestamp, now: Timestamp) {
        let reading = &mut self.reading[index];
        reading.rows += rows as u64;
        reading.stored.latest = reading.stored.latest.max(latest.as_millis());
        (reading.stored.idle, reading.last_row_at, reading.caught_up_since) = (false, now, None);
    }

    pub(super) fn reach(&mut self, index: usize, time: Timestamp) {
        let latest = &mut self.reading[index].stored.latest;
        *latest = time.as_millis().max(*latest);
    }

    /// Does at once what a test case's watermark or silence would do.
    pub(super) fn act_out(&mut self, index: usize, staged: Staged, settings: &SourceSettings<T>) {
        let latest = self.reading[index].latest();
        match staged {
            Staged::Watermark(watermark) => {
                self.reach(index, watermark + self.out_of_order);
                self.reading[index].stored.idle = false;
            }
            Staged::Silence(span) => {
                self.reach(index, settings.advances_after().map_or(latest, |after| latest + span - after));
                self.reading[index].stored.idle = settings.idle_after.is_some_and(|after| after <= span);
            }
        }
    }

    /// Only time spent caught up counts towards idleness, and only a poll can find that, so back pressure cannot.
    /// Returns the name of a partition that has been removed.
    pub(super) fn polled(
        &mut self,
        index: usize,
        progress: Progress,
        idle_after: Option<Span>,
        now: Timestamp,
    ) -> Option<String> {
        // The longer a partition has been quiet, and the more of them there are, the less often it is polled.
        let longest = (self.reading.len() as i64 / 4).max(100);
        let reading = &mut self.reading[index];
        reading.poll_at =
            now + Span::millis(((now - reading.last_row_at).as_millis() / 16).clamp(1, longest));
        reading.is_loading = progress == Progress::Waiting && reading.rows <= 2 * reading.rows_when_opened;
        reading.is_caught_up = is_caught_up(progress);
        reading.is_behind = matches!(progress, Progress::More | Progress::Waiting);
        reading.has_caught_up |= reading.is_caught_up;
        let is_in_doubt = matches!(progress, Progress::Waiting | Progress::HeldBack);
        reading.in_doubt_since = reading.in_doubt_since.or(Some(now)).filter(|_| is_in_doubt);
        match progress {
            Progress::More => reading.poll_at = Timestamp::MIN,
            Progress::HeldBack => (reading.stored.idle, reading.caught_up_since) = (false, None),
            Progress::Idle => reading.stored.idle = true,
            Progress::CaughtUp | Progress::Vanishing => {
                let since = *reading.caught_up_since.get_or_insert(now);
                reading.stored.idle |= idle_after.is_some_and(|quiet| since + quiet <= now);
            }
            Progress::Finished | Progress::Removed => {
                let done = self.reading.swap_remove(index);
                self.reached = self.reached.max(done.stored.latest);
                if progress == Progress::Removed && self.unbounded {
                    return Some(done.stored.name);
                }
                self.finished.push(StoredPartition { finished: true, ..done.current() });
            }
            _ => reading.caught_up_since = None,
        }
        if matches!(progress, Progress::CaughtUp | Progress::Idle) {
            self.rest_if_crowded(index, idle_after, now);
        }
        None
    }

    pub(super) fn passed_barrier(&mut self) {
        self.reading
            .iter_mut()
            .chain(self.resting.iter_mut())
            .for_each(|reading| reading.rows_at_barrier = reading.rows);
    }

    pub(super) fn has_rows_since_barrier(&self, index: usize) -> bool {
        self.reading[index].rows > self.reading[index].rows_at_barrier
    }

    pub(super) fn to_readings(&self) -> Vec<PartitionReading> {
        let read = |reading: &Reading<T>| {
            let StoredPartition { name, position, idle, .. } = reading.current();
            let mark = Mark::new(reading.latest() - self.out_of_order, idle);
            PartitionReading {
                name,
                position,
                mark,
                quiet_since: (!reading.has_unread_data()).then_some(reading.last_row_at),
                in_doubt_since: reading.in_doubt_since.map(|since| since.max(reading.last_row_at)),
            }
        };
        self.reading.iter().chain(&self.untouched).chain(self.resting.iter()).map(read).collect()
    }

    pub(super) fn to_stored(&self) -> Vec<StoredPartition> {
        self.reading
            .iter()
            .chain(&self.untouched)
            .chain(self.resting.iter())
            .map(Reading::current)
            .chain(self.finished.iter().cloned())
            .collect()
    }
}
