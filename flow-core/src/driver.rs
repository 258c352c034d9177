//! Calls one instance of a computation. The runtime and the harnesses share this, so they cannot disagree.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use crate::backend::{Backend, StoredList, TimerEntry};
use crate::computation::{Frame, Outbox};
use crate::config::StepConfig;
use crate::declarations::{BroadcastDeclaration, Declarations};
use crate::dynamic::DynamicInput;
use crate::key::Keyed;
use crate::printable::to_json;
use crate::replica::{EntryChange, Overfull, Replica};
use crate::setup::Setup;
use crate::shared::SharedValues;
use crate::{
    BadRow, Batch, BroadcastChange, Computation, Context, Error, ErrorKind, Fallible, Key, KeyContext,
    Message, Result, RuleStatus, RuntimeContext, TimeDomain, Timer, Timestamp,
};

pub type Factory<C> = Arc<dyn Fn(&mut Setup<C>) -> Fallible<C> + Send + Sync>;

/// Where an instance runs.
#[derive(Debug, Clone)]
pub struct Placement {
    pub name: String,
    pub subtask: usize,
    pub parallelism: usize,
    pub inputs: Vec<String>,
    pub errors_are_read: bool,
    /// The side outputs that nothing reads.
    pub unread_outputs: Vec<String>,
    pub shared: SharedValues,
    pub waker: Waker,
}

impl Placement {
    /// The only instance, connected to nothing.
    pub fn alone(name: &str) -> Self {
        let waker = Waker::noop().clone();
        Self {
            name: name.to_owned(),
            subtask: 0,
            parallelism: 1,
            inputs: Vec::new(),
            errors_are_read: false,
            unread_outputs: Vec::new(),
            shared: SharedValues::default(),
            waker,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("keyed state or a timer was set in {place}, where there is no key; use `Setup::worker_state` there")]
struct NoKey {
    place: &'static str,
}

pub struct Driver<C: Computation> {
    computation: C,
    declared: Declarations,
    inputs: Vec<DynamicInput<C::Input>>,
    frame: Frame,
    outbox: Outbox<C>,
    max_iterations: u32,
}

fn failed(error: crate::BoxError) -> Error {
    Error::from_boxed(error, ErrorKind::Failed)
}

impl<C: Computation> Driver<C> {
    pub fn new(factory: &Factory<C>, config: &StepConfig, placement: Placement) -> Result<Self> {
        let shared = placement.shared;
        let mut setup = Setup { config, declared: Declarations::default(), inputs: Vec::new(), shared };
        let default_timers = setup.timers(crate::declarations::DEFAULT_TIMERS, TimeDomain::EventTime)?;
        let build = || factory(&mut setup).map_err(|error| Error::from_boxed(error, ErrorKind::Invalid));
        let computation = crate::error::catch_panic(build).map_err(|error| error.in_step(&placement.name))?;
        let Setup { declared, inputs, .. } = setup;
        let Placement { name: task_name, subtask, parallelism, .. } = placement;
        let frame = Frame {
            output_slice: OUTPUT_SLICE,
            goes_one_by_one: false,
            time: Timestamp::MIN,
            now: Timestamp::default(),
            watermark: Timestamp::MIN,
            last_watermark: Timestamp::MIN,
            in_order_before: Timestamp::MIN,
            output_watermark: Timestamp::MIN,
            hold: Timestamp::MAX,
            inputs: placement.inputs.into_iter().map(|name| (name, Timestamp::MIN)).collect(),
            input: None,
            runtime: RuntimeContext { task_name, subtask, parallelism, iteration: 0 },
            default_timers,
            sides: declared.outputs.iter().map(|output| (output.new_buffer)()).collect(),
            bad_rows: (placement.errors_are_read || declared.tolerates_bad_rows).then(Vec::new),
            sides_are_read: declared
                .outputs
                .iter()
                .map(|output| !placement.unread_outputs.contains(&output.name))
                .collect(),
            broadcasts: declared.broadcasts.iter().map(|state| (state.new_replica)()).collect(),
            worker_states: declared.worker_states.iter().map(|state| (state.new_list)()).collect(),
            waker: placement.waker,
            emitted: 0,
            may_flush_later: false,
            unflushed: VecDeque::new(),
            timer_is_due: false,
            drops_new_timers: false,
            used_key: false,
            awaits_watermark: false,
        };
        let outbox = Outbox { main: Vec::new(), feedback: VecDeque::new() };
        Ok(Self { computation, declared, inputs, frame, outbox, max_iterations: config.max_iterations })
    }

    pub fn declared(&self) -> &Declarations {
        &self.declared
    }

    pub fn dynamic_inputs(&self) -> &[DynamicInput<C::Input>] {
        &self.inputs
    }

    pub fn is_ready(&self) -> bool {
        self.computation.is_ready()
    }

    pub fn set_clock(&mut self, now: Timestamp) {
        self.frame.now = now;
    }

    pub fn watermark(&self) -> Timestamp {
        self.frame.watermark
    }

    /// The last one before the end of time.
    pub fn last_watermark(&self) -> Timestamp {
        self.frame.last_watermark
    }

    /// Pauses after about so many outputs from now on, if that is fewer than usual.
    pub fn limit_outputs(&mut self, outputs: usize) {
        self.frame.output_slice = outputs.clamp(1, OUTPUT_SLICE);
    }

    /// Whether it may be one that looks at whole batches, and is slow with small ones.
    pub fn may_take_whole_batches(&self) -> bool {
        !self.frame.goes_one_by_one
    }

    /// Raises the overall watermark. Fire timers before handling more messages.
    pub fn raise_watermark(&mut self, watermark: Timestamp) {
        self.frame.watermark = self.frame.watermark.max(watermark);
        if self.frame.watermark < Timestamp::MAX {
            self.frame.last_watermark = self.frame.watermark;
        }
    }

    /// Promises that messages before `time`, which the watermark is about to reach, come sorted.
    pub fn set_in_order_before(&mut self, time: Timestamp) {
        self.frame.in_order_before = time;
    }

    pub fn raise_input_watermark(&mut self, input: usize, watermark: Timestamp) {
        let known = &mut self.frame.inputs[input].1;
        *known = watermark.max(*known);
    }

    /// Whether the computation holds its watermark for work that is still under way.
    pub fn is_holding(&self) -> bool {
        self.frame.hold != Timestamp::MAX || !self.frame.unflushed.is_empty()
    }

    /// Whoever allows this must [flush](Self::flush) before a snapshot.
    pub fn allow_flushing_later(&mut self, is_allowed: bool) {
        self.frame.may_flush_later = is_allowed;
    }

    /// The keys that wait for `on_flush`, in order.
    pub fn unflushed(&self) -> impl ExactSizeIterator<Item = &Key> + Clone {
        self.frame.unflushed.iter().map(|(key, _)| key)
    }

    /// Calls `on_flush` for some of those keys.
    pub fn flush(&mut self, backend: &mut dyn Backend, at_most: usize) -> Result<()> {
        let was_allowed = std::mem::take(&mut self.frame.may_flush_later);
        for _ in 0..at_most {
            let Some((key, time)) = self.frame.unflushed.pop_front() else { break };
            backend.select(key)?;
            self.frame.time = time;
            self.call(backend, |computation, ctx| {
                computation.on_flush(ctx).or_else(|error| ctx.reject_if_bad_row(error))
            })?;
            if self.frame.emitted >= self.frame.output_slice || backend.is_crowded() {
                break;
            }
        }
        self.frame.may_flush_later = was_allowed;
        Ok(())
    }

    /// Whether it has set a timer that only a moving watermark brings due.
    pub fn awaits_watermark(&self) -> bool {
        self.frame.awaits_watermark && !self.declared.works_without_event_time
    }

    /// What may be promised downstream, once all due timers have fired.
    pub fn output_watermark(&mut self, backend: &dyn Backend) -> Timestamp {
        let frame = &mut self.frame;
        if !frame.unflushed.is_empty() {
            return frame.output_watermark;
        }
        let held =
            (frame.watermark - self.declared.watermark_delay).min(frame.hold).min(backend.earliest_hold());
        // What `finish` emits still needs an event time, so the end of time is not kept.
        if held != Timestamp::MAX {
            frame.output_watermark = frame.output_watermark.max(held);
        }
        held.max(frame.output_watermark)
    }

    /// Handles up to `*left` messages from the front of `queue`, and counts them off.
    #[inline]
    pub fn on_messages(
        &mut self,
        backend: &mut dyn Backend,
        input: usize,
        queue: &mut VecDeque<Keyed<C::Input>>,
        left: &mut usize,
    ) -> Result<()> {
        self.frame.input = Some(input);
        self.frame.timer_is_due = false;
        let mut paused = false;
        let ctx = Context { keyed: KeyContext { backend, frame: &mut self.frame }, outbox: &mut self.outbox };
        let batch = Batch { ctx, queue, left, paused: &mut paused, max_iterations: self.max_iterations };
        self.computation.on_batch(batch).map_err(failed)?;
        if !paused {
            queue.drain(..std::mem::take(left));
        }
        self.frame.input = None;
        Ok(())
    }

    /// Says whether the messages came in time.
    pub fn on_combined(&mut self, backend: &mut dyn Backend, combined: &crate::Combined) -> Result<bool> {
        backend.select_for_message(combined.key.clone())?;
        self.frame.time = combined.time;
        let mut is_in_time = true;
        self.call(backend, |computation, ctx| {
            computation.on_combined(combined, ctx).map(|taken| is_in_time = taken)
        })?;
        Ok(is_in_time)
    }

    pub fn into_combiner(self) -> Option<crate::Combiner<C::Input>> {
        self.computation.into_combiner()
    }

    /// Fails if a step that has no key has set keyed state or a timer.
    pub fn check_keyless(&self, place: &'static str) -> Result<()> {
        if self.frame.used_key { Err(Error::new(ErrorKind::Failed, NoKey { place })) } else { Ok(()) }
    }

    /// Fires all the timers of one key that are due, ahead of other keys'.
    pub fn fire_due_of(&mut self, backend: &mut dyn Backend, key: &Key) -> Result<()> {
        backend.select(key.clone())?;
        loop {
            let mut clocks =
                [(TimeDomain::EventTime, self.frame.watermark), (TimeDomain::WallClock, self.frame.now)]
                    .into_iter();
            let Some((domain, timer)) =
                clocks.find_map(|(domain, due)| Some((domain, backend.pop_own_timer(domain, due)?)))
            else {
                return Ok(());
            };
            self.on_timer(backend, domain, timer)?;
        }
    }

    /// Fires some of the timers that are due, and says whether that was all of them.
    pub fn fire_due(&mut self, backend: &mut dyn Backend, at_most: usize) -> Result<bool> {
        let at_end = self.frame.watermark == Timestamp::MAX;
        let clock = if at_end { Timestamp::MAX } else { self.frame.now };
        for _ in 0..at_most {
            let (domain, timer) = match backend.pop_timer(TimeDomain::EventTime, self.frame.watermark)? {
                Some(timer) => (TimeDomain::EventTime, timer),
                None => match backend.pop_timer(TimeDomain::WallClock, clock)? {
                    Some(timer) => (TimeDomain::WallClock, timer),
                    None => return Ok(true),
                },
            };
            self.frame.drops_new_timers = at_end && !self.declared.drains_completely;
            self.on_timer(backend, domain, timer)?;
            if self.frame.emitted >= self.frame.output_slice || backend.is_crowded() {
                break;
            }
        }
        Ok(false)
    }

    /// Fires one timer of the selected key.
    pub fn on_timer(
        &mut self,
        backend: &mut dyn Backend,
        domain: TimeDomain,
        timer: TimerEntry,
    ) -> Result<()> {
        let Some(declared) = self.declared.timers.iter().find(|declared| declared.id() == timer.stream)
        else {
            let expires = |state: &crate::declarations::StateDeclaration| {
                state.id == timer.stream && state.ttl.is_some_and(|(by, _)| by == domain)
            };
            self.declared.states.iter().position(expires).into_iter().for_each(|state| backend.clear(state));
            return Ok(());
        };
        let fired = Timer { stream: declared.stream, trigger: timer.trigger };
        self.frame.time =
            if timer.event_time == Timestamp::MAX { self.time_not_late() } else { timer.event_time };
        self.call(backend, |computation, ctx| {
            computation.on_timer(fired, ctx).or_else(|error| ctx.reject_if_bad_row(error))
        })
    }

    pub fn open(&mut self, backend: &mut dyn Backend) -> Result<()> {
        self.call_keyless(backend, "`open`", C::open)
    }

    pub fn on_wake(&mut self, backend: &mut dyn Backend) -> Result<()> {
        self.call_keyless(backend, "`on_wake`", C::on_wake)
    }

    pub fn finish(&mut self, backend: &mut dyn Backend) -> Result<()> {
        self.call_keyless(backend, "`finish`", C::finish)
    }

    /// Makes a change of `time` to the broadcast state at `state`, unless it is refused.
    pub fn on_broadcast(
        &mut self,
        backend: &mut dyn Backend,
        state: usize,
        time: Timestamp,
        change: &EntryChange,
    ) -> Result<()> {
        let entry = self.frame.broadcasts[state].decode(change)?;
        let position = format!("a change to `{}`", self.declared.broadcasts[state].name);
        let (room, mut is_admitted) = (self.frame.broadcasts[state].check_room(&*entry, change), false);
        self.call_keyless(backend, "`on_broadcast`", |computation, ctx| {
            let outcome = match room {
                Ok(()) => computation.on_broadcast(BroadcastChange { state, entry: &*entry }, ctx),
                Err(Overfull::History) => Err(Error::new(ErrorKind::Input, Overfull::History).into()),
                Err(full) => Err(BadRow::new(position, full, to_json(&change.key)?.to_string()).into()),
            };
            is_admitted = outcome.is_ok();
            match outcome {
                Err(error) if ctx.runtime().subtask() > 0 && error.is::<BadRow>() => Ok(()),
                outcome => outcome.or_else(|error| ctx.reject_if_bad_row(error)),
            }
        })?;
        if is_admitted {
            self.frame.broadcasts[state].apply(entry, time, change);
        }
        Ok(())
    }

    /// Nothing earlier than this will be asked of its broadcast states, but for late messages.
    pub fn settled_time(&self) -> Timestamp {
        self.frame.output_watermark
    }

    pub fn broadcasts(&mut self) -> impl Iterator<Item = (&BroadcastDeclaration, &mut Box<dyn Replica>)> {
        self.declared.broadcasts.iter().zip(&mut self.frame.broadcasts)
    }

    /// What the computation shows of the selected key.
    pub fn current(&mut self, backend: &mut dyn Backend) -> Result<Option<serde_json::Value>> {
        self.frame.time = self.frame.last_watermark;
        let mut ctx = KeyContext { backend, frame: &mut self.frame };
        self.computation.current(crate::KeyType::from_key(ctx.raw_key())?, &mut ctx).map_err(failed)
    }

    pub fn rules(&mut self, backend: &mut dyn Backend) -> Option<Vec<RuleStatus>> {
        self.computation.rules(&KeyContext { backend, frame: &mut self.frame })
    }

    /// The buffers of what was emitted, for the caller to empty.
    pub fn outputs(&mut self) -> Outputs<'_, C::Output> {
        let any = std::mem::take(&mut self.frame.emitted) > 0;
        let bad_rows = self.frame.bad_rows.as_mut();
        Outputs { any, main: &mut self.outbox.main, sides: &mut self.frame.sides, bad_rows }
    }

    pub fn worker_states(&mut self) -> impl Iterator<Item = (&str, &mut Box<dyn StoredList>)> {
        self.declared.worker_states.iter().map(|state| state.name.as_str()).zip(&mut self.frame.worker_states)
    }

    fn time_not_late(&self) -> Timestamp {
        if self.frame.output_watermark == Timestamp::MIN {
            self.frame.now
        } else {
            self.frame.output_watermark
        }
    }

    fn call_keyless(
        &mut self,
        backend: &mut dyn Backend,
        place: &'static str,
        call: impl FnOnce(&mut C, &mut Context<C>) -> Fallible,
    ) -> Result<()> {
        backend.select(Key::default())?;
        self.frame.time = self.time_not_late();
        self.frame.used_key = false;
        // There is no key to come back to.
        let was_allowed = std::mem::take(&mut self.frame.may_flush_later);
        self.call(backend, call)?;
        self.frame.may_flush_later = was_allowed;
        self.check_keyless(place)
    }

    #[inline]
    fn call(
        &mut self,
        backend: &mut dyn Backend,
        call: impl FnOnce(&mut C, &mut Context<C>) -> Fallible,
    ) -> Result<()> {
        let mut ctx =
            Context { keyed: KeyContext { backend, frame: &mut self.frame }, outbox: &mut self.outbox };
        call(&mut self.computation, &mut ctx).map_err(failed)?;
        if !ctx.outbox.feedback.is_empty() {
            let on_message = &mut |message, ctx: &mut Context<C>| self.computation.on_message(message, ctx);
            ctx.run_feedback(self.max_iterations, on_message).map_err(failed)?;
        }
        Ok(())
    }
}

pub struct Outputs<'a, T> {
    /// Whether there is anything at all.
    pub any: bool,
    pub main: &'a mut Vec<Message<T>>,
    pub sides: &'a mut [Box<dyn Any + Send>],
    pub bad_rows: Option<&'a mut Vec<Message<BadRow>>>,
}

/// A computation is paused once it has emitted this much, so that its output can be sent on.
pub(crate) const OUTPUT_SLICE: usize = 1024;
