//! All that a task emits into, and how it answers a barrier.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use flow_checkpoint::engine::{PendingPiece, Report};
use flow_core::engine::{Locking, Payload, SideOutput};
use flow_core::{BadRow, DROPPED, Message, Record, Result, Timestamp};

use super::late::LateBatch;
use crate::controls::Controls;
use crate::link::{Link, Next, Port, Signal};
use crate::live::Recorder;
use crate::mark::{Barrier, Mark};
use crate::monitor::{Counted, Counter};
use crate::run::Wiring;

/// Of the bad rows that nothing reads, so many are logged between two checkpoints.
const LOGGED_BAD_ROWS: usize = 10;

/// The side outputs of one step that something reads.
#[derive(Clone, Default)]
pub(crate) struct SidePorts(Arc<Mutex<BTreeMap<String, SidePort>>>);

type MakeSideLink = Arc<dyn Fn(&mut Wiring<'_>) -> Result<Box<dyn SideLink>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct SidePort {
    port: Arc<dyn Any + Send + Sync>,
    is_read: Arc<dyn Fn() -> bool + Send + Sync>,
    link: MakeSideLink,
}

impl SidePorts {
    pub(crate) fn port(&self, name: &str, create: impl FnOnce() -> SidePort) -> Arc<dyn Any + Send + Sync> {
        self.0.locked().entry(name.to_owned()).or_insert_with(create).port.clone()
    }

    /// None unless something reads it.
    pub(crate) fn get(&self, name: &str) -> Option<SidePort> {
        self.0.locked().get(name).filter(|port| (port.is_read)()).cloned()
    }
}

impl SidePort {
    pub(crate) fn typed<T: Record>(port: Port<T>) -> Self {
        Self::new(port, |buffer| buffer.downcast_mut().map(std::mem::take).unwrap_or_default())
    }

    pub(crate) fn boxed(port: Port<Payload>, take: Take<Payload>) -> Self {
        Self::new(port, take)
    }

    fn new<T: Record>(port: Port<T>, take: Take<T>) -> Self {
        let watched = port.clone();
        Self {
            port: Arc::new(port.clone()),
            is_read: Arc::new(move || watched.is_read()),
            link: Arc::new(move |wiring| Ok(Box::new((port.link(wiring)?, take)))),
        }
    }
}

type Take<T> = fn(&mut dyn Any) -> Vec<Message<T>>;

trait SideLink: Send {
    fn link(&mut self) -> &mut dyn Link;
    fn push(&mut self, buffer: &mut dyn Any) -> Result<()>;
}

impl<T> SideLink for (Next<T>, Take<T>) {
    fn link(&mut self) -> &mut dyn Link {
        &mut *self.0
    }

    fn push(&mut self, buffer: &mut dyn Any) -> Result<()> {
        self.0.push(&mut self.1(buffer))
    }
}

struct Side {
    declared: SideOutput,
    link: Option<Box<dyn SideLink>>,
    is_late: bool,
    dropped: Counter,
}

pub(super) struct Outputs<T> {
    main: Next<T>,
    emitted: Counter,
    /// When the task last yielded, if it had no room then.
    blocked_since: Option<Timestamp>,
    had_room: bool,
    blocked_millis: Counter,
    errors: Option<Next<BadRow>>,
    bad: Counter,
    /// For bad rows that nothing reads: the step's name, and how many more are logged before the next checkpoint.
    log: (String, usize),
    recorder: Recorder,
    sides: Vec<Side>,
    sent: Option<Mark>,
    task: usize,
    controls: Arc<Controls>,
    /// A last barrier has passed, after which a task only passes barriers.
    pub(super) frozen: bool,
}

impl<T: Record> Outputs<T> {
    pub(super) fn new(
        step: &str,
        stage: usize,
        main: &Port<T>,
        errors: &Port<BadRow>,
        tolerates_bad_rows: bool,
        wiring: &mut Wiring<'_>,
    ) -> Result<Self> {
        let (controls, counters) = (wiring.run.controls.clone(), &wiring.run.counters);
        let errors = errors.link_if_read(wiring)?;
        Ok(Self {
            bad: counters.get_if(errors.is_some() || tolerates_bad_rows, Counted::Bad, step),
            log: (step.to_owned(), LOGGED_BAD_ROWS),
            recorder: Recorder::new(&controls.live, step),
            emitted: counters.get(Counted::Emitted(stage), step),
            blocked_since: None,
            had_room: true,
            blocked_millis: counters.get(Counted::BlockedMillis, step),
            main: main.link(wiring)?,
            errors,
            sides: Vec::new(),
            sent: None,
            task: controls.add_task(),
            controls,
            frozen: false,
        })
    }

    pub(super) fn add_sides(
        &mut self,
        step: &str,
        declared: &[SideOutput],
        ports: &SidePorts,
        wiring: &mut Wiring<'_>,
    ) -> Result<()> {
        for declared in declared {
            let link = ports.get(&declared.name).map(|port| (port.link)(wiring)).transpose()?;
            let is_dropped = declared.name.split('.').next() == Some(DROPPED);
            let dropped = wiring.run.counters.get_if(is_dropped, Counted::Dropped, step);
            self.sides.push(Side { declared: declared.clone(), link, is_late: declared.is_late(), dropped });
        }
        Ok(())
    }

    pub(super) fn errors_are_read(&self) -> bool {
        self.errors.is_some()
    }

    pub(super) fn push(&mut self, messages: &mut Vec<Message<T>>) -> Result<()> {
        self.emitted.add(messages.len());
        self.main.push(messages)
    }

    pub(super) fn push_errors(&mut self, rows: &mut Vec<Message<BadRow>>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.bad.add(rows.len());
        self.recorder.bad(rows);
        if let Some(link) = &mut self.errors {
            return link.push(rows);
        }
        let (step, left) = &mut self.log;
        for row in rows.drain(..).take(*left) {
            *left -= 1;
            tracing::warn!(step, "passed over a bad row: {}", row.value);
        }
        Ok(())
    }

    pub(super) fn push_sides(&mut self, buffers: &mut [Box<dyn Any + Send>]) -> Result<LateBatch> {
        let mut late = LateBatch::default();
        for (side, buffer) in self.sides.iter_mut().zip(buffers) {
            let count = (side.declared.len)(&**buffer);
            if count == 0 {
                continue;
            }
            side.dropped.add(count);
            if side.is_late {
                late.count += count;
                self.recorder.late(&side.declared, &**buffer);
            }
            match &mut side.link {
                Some(link) => link.push(&mut **buffer)?,
                None => {
                    if side.is_late {
                        late.earliest_dropped = (side.declared.earliest)(&**buffer);
                    }
                    (side.declared.clear)(&mut **buffer);
                }
            }
        }
        Ok(late)
    }

    pub(super) fn has_room(&mut self) -> bool {
        self.had_room = self.links().fold(true, |room, link| link.has_room() & room);
        self.had_room
    }

    /// How many messages to emit at most before asking for room again.
    pub(super) fn credit(&mut self) -> usize {
        self.links().map(|link| link.credit()).fold(usize::MAX, usize::min)
    }

    /// Says how many bytes each of the messages has that the next ones are made from.
    pub(super) fn weight(&mut self, bytes: usize) -> Result<()> {
        self.signal(Signal::Weight(bytes))
    }

    pub(super) fn sent(&self) -> Option<Mark> {
        self.sent
    }

    /// Sends `mark` unless it is what was sent last.
    pub(super) fn mark(&mut self, mark: Mark) -> Result<()> {
        if self.sent == Some(mark) || self.sent == Some(Mark::END) {
            return Ok(());
        }
        self.sent = Some(mark);
        self.signal(Signal::Mark(mark))?;
        if mark == Mark::END {
            self.controls.task_ended();
        }
        Ok(())
    }

    pub(super) fn flush(&mut self, now: Timestamp) -> Result<()> {
        if let Some(since) = std::mem::replace(&mut self.blocked_since, (!self.had_room).then_some(now)) {
            self.blocked_millis.add((now - since).as_millis().max(0) as usize);
        }
        self.signal(Signal::Flush(now))
    }

    /// Passes `barrier` on, takes the task's snapshot, and tells the coordinator.
    pub(super) fn barrier(
        &mut self,
        barrier: Barrier,
        snapshot: impl FnOnce() -> Result<Option<PendingPiece>>,
    ) -> Result<()> {
        let mut work = Vec::new();
        self.signal(Signal::Barrier(barrier, &mut work))?;
        self.frozen |= barrier.last;
        self.log.1 = LOGGED_BAD_ROWS;
        let piece = snapshot()?;
        self.controls.report(Report::Acknowledged {
            checkpoint: barrier.checkpoint,
            task: self.task,
            piece,
            work,
        });
        Ok(())
    }

    fn signal(&mut self, mut signal: Signal<'_>) -> Result<()> {
        self.links().try_for_each(|link| link.signal(&mut signal))
    }

    fn links(&mut self) -> impl Iterator<Item = &mut dyn Link> {
        let errors = self.errors.iter_mut().map(|link| &mut **link as &mut dyn Link);
        let sides = self.sides.iter_mut().filter_map(|side| side.link.as_mut()).map(|side| side.link());
        std::iter::once(&mut *self.main as &mut dyn Link).chain(errors).chain(sides)
    }
}
