//! Reads a source's partitions on one worker, and starts watermarks and barriers on their way.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use flow_checkpoint::engine::{PendingPiece, Report};
use flow_core::engine::{FetchLimits, fetch};
use flow_core::{Error, ErrorKind, Message, Progress, Result, Source, Span, Timestamp};

use super::meter::{LONGEST_TURN, Meter};
use super::outputs::Outputs;
use super::pace::{Alignment, Pace, SlotAlignment};
use super::partitions::{Partitions, is_caught_up};
use super::silence::Silence;
use super::source_node::{SourceNode, SourceSettings, USUAL_MAX_AHEAD};
use crate::controls::Controls;
use crate::graph::Graph;
use crate::link::LEAST_CREDIT;
use crate::mark::Mark;
use crate::monitor::{Counted, Counter, Publisher, SourceTime, Work};
use crate::run::{Directory, Tables, Wiring};
use crate::stored::{StoredMemory, StoredSource};
use crate::worker::Task;

const FETCH_BYTES: usize = 256 << 10;
/// News of other slots comes only with their checkpoints.
const LOOK_AT_SLOTS_EVERY: Span = Span::millis(20);
/// Open partitions hold buffers, so a worker has at most this many of a source that can close them.
const MAX_OPEN_PER_WORKER: usize = 32;

pub(super) struct SourceTask<S: Source> {
    name: String,
    source: Arc<S>,
    settings: SourceSettings<S::Record>,
    partitions: Partitions<S::Record>,
    /// With the version last looked at.
    directory: (Arc<Directory>, u64),
    pace: Arc<Pace>,
    alignment: Alignment,
    /// In a slot that has shuffles.
    slot_alignment: Option<SlotAlignment>,
    outputs: Outputs<S::Record>,
    controls: Arc<Controls>,
    tables: Arc<Tables>,
    is_loading: bool,
    waits_for_tables: bool,
    /// If event time goes on by the clock while it has nothing to read.
    silence: Option<Silence>,
    takes_bad_rows: bool,
    /// For a run that stops at the end of its input, until this task is there: how many tasks of sources the run has.
    stops_with: Option<usize>,
    last_barrier: u64,
    has_read_rows: bool,
    clock: Arc<dyn flow_core::Clock>,
    /// It counts the stateless steps and the sinks that follow too.
    meter: Meter,
    waker: Waker,
    woken: Arc<AtomicBool>,
    worker: usize,
    fetch_rows: usize,
    fetches_per_step: usize,
    fetched: Vec<Message<S::Record>>,
    slice: Vec<Message<S::Record>>,
    read: Counter,
    publisher: Publisher,
}

impl<S: Source> Task for SourceTask<S> {
    fn name(&self) -> &str {
        &self.name
    }

    fn open(&mut self, now: Timestamp) -> Result<()> {
        self.take_new_partitions(now);
        self.alignment.post(self.partitions.least_unread());
        Ok(())
    }

    fn step(&mut self, now: Timestamp) -> Result<Timestamp> {
        if self.outputs.sent().is_none() {
            self.send_mark()?;
        }
        if self.silence.as_mut().is_some_and(|silence| silence.look(&self.directory.0, now)) {
            self.partitions.poll_all_by(now);
        }
        self.take_new_partitions(now);
        self.publisher.publish(&self.name, now, || {
            let time = self.settings.time_of.as_ref().map(|_| SourceTime {
                out_of_order: self.settings.out_of_order,
                idle_after: self.settings.idle_after,
                advances_when_idle: self.silence.is_some(),
            });
            let mut mark = self.partitions.mark(None);
            if let Some(silence) =
                self.silence.as_ref().filter(|_| mark.idle && mark.watermark != Timestamp::MIN)
            {
                // That is about where the steps after it stand, which add up the silence themselves.
                mark.watermark = mark.watermark + silence.span();
            }
            (mark, Work::of_source(&self.source, time, self.partitions.to_readings()))
        });
        if self.woken.swap(false, Ordering::AcqRel) {
            self.partitions.poll_all_by(now);
        }
        self.partitions.wake_the_overdue(now);
        let (mut again, turn_ends) = (now, self.clock.monotonic() + LONGEST_TURN);
        for _ in 0..self.fetches_per_step {
            again = if self.outputs.has_room() { self.work(now)? } else { Timestamp::MAX };
            if again > now || self.controls.is_asked(self.worker) || self.clock.monotonic() >= turn_ends {
                break;
            }
        }
        self.outputs.flush(now)?;
        Ok(again)
    }
}

impl<S: Source> SourceTask<S> {
    /// `index` is the source's place in `graph`.
    pub(super) fn new(
        node: &SourceNode<S>,
        index: usize,
        graph: &Graph,
        wiring: &mut Wiring<'_>,
    ) -> Result<Self> {
        let &mut Wiring { run, worker, .. } = wiring;
        let mut settings = node.settings();
        let fed = graph.only_broadcast_to(index);
        // A change may be planned far ahead, since it cannot make any row late.
        settings.max_ahead = settings.max_ahead.or(fed.is_empty().then_some(USUAL_MAX_AHEAD));
        if !fed.is_empty() {
            // Changes are rare, so waiting for the next would hold the steps that they feed back for ever.
            (settings.idle_after, settings.advances_when_idle) = (Some(Span::ZERO), false);
        }
        let tolerates_bad_rows = !fed.is_empty() && fed.iter().all(|step| step.declared().tolerates_bad_rows);
        let peers =
            graph.peers_of(index).into_iter().flat_map(|peer| peer * run.workers..(peer + 1) * run.workers);
        let max_open = match node.source.max_open() {
            usize::MAX => usize::MAX,
            in_all => (in_all / run.workers).clamp(1, MAX_OPEN_PER_WORKER),
        };
        let woken = Arc::new(AtomicBool::new(false));
        let (is_loading, is_bounded) = (graph.is_loaded_first(index), node.source.is_bounded());
        let mut partitions =
            Partitions::new(settings.out_of_order.unwrap_or_default(), max_open, !is_bounded);
        partitions.waits_for_finished = run.stops_at_end && !is_loading;
        Ok(Self {
            tables: run.tables.clone(),
            is_loading,
            waits_for_tables: graph.waits_for_tables(index),
            silence: settings.advances_after().map(|idle_after| Silence::new(idle_after, !is_bounded)),
            takes_bad_rows: tolerates_bad_rows || node.socket.errors.is_read(),
            stops_with: run.stops_at_end.then_some(graph.sources.len() * run.workers),
            name: node.socket.name.clone(),
            source: node.source.clone(),
            partitions,
            settings,
            directory: (run.directories[index].clone(), 0),
            pace: node.socket.pace.clone(),
            alignment: Alignment::new(run.source_watermarks.clone(), index * run.workers + worker, peers),
            slot_alignment: (run.neighbours.clone())
                .map(|neighbours| SlotAlignment::new(neighbours, index, worker, graph.peers_of(index))),
            outputs: Outputs::new(
                &node.socket.name,
                node.socket.stage,
                &node.socket.main,
                &node.socket.errors,
                tolerates_bad_rows,
                wiring,
            )?,
            controls: run.controls.clone(),
            last_barrier: run.resumed_from,
            has_read_rows: false,
            clock: run.clock.clone(),
            meter: Meter::new(),
            waker: run.controls.flagging_waker(worker, woken.clone()),
            woken,
            worker,
            fetch_rows: run.fetch_rows,
            // With many workers, it takes more rows to fill a packet for each.
            fetches_per_step: (2 * run.workers).clamp(4, 32),
            fetched: Vec::new(),
            slice: Vec::new(),
            publisher: run.controls.monitor.add_task(),
            read: run.counters.get(Counted::Read, &node.socket.name),
        })
    }
    /// Passes a barrier or reads once, and says when to go on.
    fn work(&mut self, now: Timestamp) -> Result<Timestamp> {
        // Every barrier is sent, even one that was given up on, so that all queues carry the same sequence.
        if let Some(barrier) = self.controls.barrier_after(self.last_barrier) {
            self.last_barrier = barrier.checkpoint;
            self.partitions.passed_barrier();
            if self.has_read_rows {
                self.controls.checkpoint_has_rows(barrier.checkpoint);
            }
            let memory = self.settings.memory.as_ref().map(|memory| StoredMemory { flags: memory.flags() });
            let piece = StoredSource { partitions: self.partitions.to_stored(), memory }
                .into_piece(&self.name, self.worker);
            return self
                .outputs
                .barrier(barrier, || Ok(Some(PendingPiece { piece, files: None })))
                .map(|()| now);
        }
        if self.is_loading && self.partitions.have_all_caught_up() {
            self.is_loading = false;
            if self.tables.one_has_caught_up(|| self.controls.newest_barrier().max(self.last_barrier) + 1) {
                self.controls.report(Report::CheckpointWanted);
                self.controls.wake_all();
            }
        }
        let neighbours = self.slot_alignment.as_ref().map(|alignment| &alignment.neighbours);
        self.waits_for_tables = self.waits_for_tables
            && !neighbours
                .map_or_else(|| self.tables.are_loaded_by(self.last_barrier), |all| all.have_loaded_tables());
        let is_held = self.controls.is_draining() || neighbours.is_some_and(|all| all.one_is_behind());
        if let Some(tasks) =
            self.stops_with.take_if(|_| !self.outputs.frozen && self.partitions.have_all_finished())
        {
            self.controls.source_is_exhausted(tasks);
        }
        if self.outputs.frozen || self.waits_for_tables || is_held || self.controls.sources_are_paused() {
            return Ok(Timestamp::MAX);
        }
        let Some(index) = self.partitions.choose(now) else {
            if let Some(silence) = self.silence.as_mut().filter(|_| self.partitions.are_caught_up(now)) {
                silence.confirm(now);
                self.send_mark()?;
            }
            return Ok(self.partitions.next_poll(now));
        };
        // A table that is loading must not wait for the streams that wait for it.
        if !self.is_loading && !self.alignment.allows(self.partitions.watermark(index)) {
            return Ok(now + Span::TICK);
        }
        if !self.is_loading
            && self
                .slot_alignment
                .as_ref()
                .is_some_and(|slots| !slots.allows(self.partitions.watermark(index)))
        {
            return Ok(now + LOOK_AT_SLOTS_EVERY);
        }
        let wanted =
            self.fetch_rows.min(self.outputs.credit()).min(self.meter.rows_per_moment().max(LEAST_CREDIT));
        let pace =
            self.settings.max_rate.or(self.controls.max_rate()).map(|rate| self.pace.take(rate, wanted, now));
        let allowed = match pace.unwrap_or(Ok(wanted)) {
            Ok(allowed) => allowed,
            Err(later) => return Ok(later),
        };
        let began = self.clock.monotonic();
        let rows = self.read(index, self.controls.limit_fetch(allowed), now)?;
        if rows > 0 {
            self.meter.add(rows, self.clock.monotonic() - began);
        }
        if pace.is_some() {
            self.pace.give_back(allowed.saturating_sub(rows));
        }
        self.alignment.post(self.partitions.least_unread());
        self.slot_alignment.iter_mut().for_each(|slots| slots.post(self.partitions.least_behind(), now));
        self.send_mark().map(|()| now)
    }

    fn send_mark(&mut self) -> Result<()> {
        let mark = self.partitions.mark(None);
        let silence = self.silence.as_ref().filter(|_| mark.idle).map_or(Span::ZERO, Silence::span);
        self.outputs.mark(Mark { silence, ..mark })
    }

    fn take_new_partitions(&mut self, now: Timestamp) {
        let (directory, seen) = &mut self.directory;
        if std::mem::replace(seen, directory.version()) != *seen {
            directory.pick_up(self.worker).into_iter().for_each(|stored| self.partitions.add(stored, now));
            directory.take_stirred(self.worker).into_iter().for_each(|name| self.partitions.wake(name));
            if !self.source.is_bounded() {
                directory.forget_unlisted(&mut self.partitions.finished);
            }
        }
    }

    fn read(&mut self, index: usize, at_most: usize, now: Timestamp) -> Result<usize> {
        let input = |error| Error::from_boxed(error, ErrorKind::Input);
        let wall_clock = self.clock.now();
        let latest_time = self.settings.max_ahead.map_or(Timestamp::MAX, |ahead| wall_clock + ahead);
        let limits = FetchLimits { rows: at_most, bytes: FETCH_BYTES, latest_time };
        let time_of_reading = |_: &S::Record| Ok(wall_clock);
        let time_of =
            self.settings.time_of.as_deref().map_or(&time_of_reading as &dyn Fn(&_) -> _, |time_of| time_of);
        let mut bad_rows = Vec::new();
        let mut fetch =
            fetch(&mut self.fetched, self.takes_bad_rows.then_some(&mut bad_rows), time_of, limits)
                .expanding(self.settings.expand.as_deref());
        let partition = self.partitions.open(index, &*self.source, &self.waker).map_err(input)?;
        let progress = partition.poll(&mut fetch).map_err(input)?;

        let bytes = fetch.bytes_taken();
        let (reached, staged) = (fetch.time_reached(), fetch.staged());
        let rows = self.fetched.len() + bad_rows.len();
        if let Some(silence) = self.silence.as_mut().filter(|_| rows > 0 || !is_caught_up(progress)) {
            silence.end();
        }
        if let Some(weight) = bytes.checked_div(rows) {
            self.outputs.weight(weight)?;
            self.has_read_rows = true;
            self.read.add(rows);
            self.controls.count_rows(rows);
            self.alignment.fetched_at(self.partitions.watermark(index));
            self.slot_alignment
                .iter_mut()
                .for_each(|slots| slots.fetched_at(self.partitions.watermark(index), now));
            // A bad row has no time of its own, so it gets one that is not late.
            let time = self.outputs.sent().map(|mark| mark.watermark).filter(|&at| at != Timestamp::MIN);
            let time = time.or(self.fetched.first().map(|message| message.time)).unwrap_or(wall_clock);
            self.outputs
                .push_errors(&mut bad_rows.into_iter().map(|row| Message::new(time, row)).collect())?;
            self.partitions.skip_early_rows(index, &mut self.fetched);
            let latest = self.send_fetched(index)?;
            self.partitions.saw_rows(index, rows, latest, now);
            self.send_mark()?;
        }
        if self.settings.time_of.is_some() {
            self.partitions.reach(index, reached);
            if let Some(staged) = staged {
                self.partitions.act_out(index, staged, &self.settings);
                self.send_mark()?;
            }
        }
        if matches!(progress, Progress::Vanishing | Progress::Removed)
            && self.partitions.has_rows_since_barrier(index)
        {
            self.controls.report(Report::CheckpointWanted);
        }
        if let Some(removed) = self.partitions.polled(index, progress, self.settings.idle_after, now) {
            self.directory.0.forget(&removed);
        }
        Ok(rows)
    }

    /// Sends the rows with the same effect as a watermark after each, and returns their latest time. Only a row
    /// at or behind the watermark can tell the difference, so only before such a row is one sent.
    fn send_fetched(&mut self, index: usize) -> Result<Timestamp> {
        if self.settings.time_of.is_none() {
            return self.outputs.push(&mut self.fetched).map(|()| Timestamp::MIN);
        }
        let (others, mut own) = (self.partitions.mark(Some(index)), self.partitions.watermark(index));
        let limit = if others.idle { Timestamp::MAX } else { others.watermark };
        let mut sent = own.min(limit);
        self.outputs.mark(Mark::active(sent))?;

        let (mut cuts, mut latest, mut since_cut) = (Vec::new(), Timestamp::MIN, 0);
        for message in &self.fetched {
            if message.time <= own.min(limit) && sent < own.min(limit) {
                sent = own.min(limit);
                cuts.push((std::mem::take(&mut since_cut), sent));
            }
            since_cut += 1;
            if message.time > latest {
                latest = message.time;
                own = own.max(latest - self.settings.out_of_order.unwrap_or_default());
            }
        }
        if cuts.is_empty() {
            return self.outputs.push(&mut self.fetched).map(|()| latest);
        }
        let mut rows = self.fetched.drain(..);
        for (count, watermark) in cuts.into_iter().chain([(since_cut, sent)]) {
            self.slice.extend(rows.by_ref().take(count));
            self.outputs.push(&mut self.slice)?;
            self.outputs.mark(Mark::active(watermark))?;
        }
        Ok(latest)
    }
}
