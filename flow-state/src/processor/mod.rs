//! One computation with its state and timers, driven by the caller's own loop.
//!
//! When a call returns `Ok`, every timer that is due has fired and all output has been handed over. So a snapshot between
//! two calls is whole, with nothing in flight.

mod builder;
mod emitted;
mod error;
mod folder;
mod snapshot;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use flow_core::engine::{Backend, Declarations, Driver, EntryChange, Keyed, codec, state_name};
use flow_core::{
    Clock, Computation, Data, Error, ErrorKind, Fallible, KeyType, Message, Result, Setup, TimeDomain,
    Timestamp,
};

use crate::keyed::KeyedState;
use crate::outline::StoredBroadcast;
use crate::resources::Resources;
pub use builder::KeyedProcessorBuilder;
use emitted::Emit;
pub use emitted::{Emitted, SideRecord};
use error::ProcessorError;
use snapshot::Contents;
pub use snapshot::ProcessorSnapshot;

/// Runs one [`Computation`] on the calling thread, with keyed state and timers that may be larger than memory.
///
/// Each call hands what comes out to `emit`, a piece at a time, so that a million timers need no list of a million results.
/// An error from `emit` ends the call.
///
/// ```
/// use flow_core::{Computation, Context, Fallible, Setup, Timestamp, ValueState};
/// use flow_state::{Emitted, KeyedProcessor, StateBackend};
///
/// struct Total(ValueState<i64>);
///
/// impl Computation for Total {
///     type Key = String;
///     type Input = i64;
///     type Output = i64;
///
///     fn on_message(&mut self, cents: i64, ctx: &mut Context<Self>) -> Fallible {
///         let total = self.0.update(ctx, |total| *total += cents);
///         ctx.emit(total);
///         Ok(())
///     }
/// }
///
/// let create = |setup: &mut Setup<Total>| Ok(Total(setup.value("total")?));
/// let mut totals = KeyedProcessor::builder(create).state(StateBackend::Memory).open()?;
/// for cents in [5, 2] {
///     totals.push("card".into(), Timestamp::from_seconds(1), cents, |emitted| {
///         if let Emitted::Output(total) = emitted {
///             println!("{}", total.value);
///         }
///         Ok(())
///     })?;
/// }
/// assert_eq!(totals.get("total", "card".into())?, Some(7));
/// # Ok::<(), flow_core::Error>(())
/// ```
pub struct KeyedProcessor<C: Computation> {
    driver: Driver<C>,
    state: KeyedState,
    resources: Resources,
    clock: Arc<dyn Clock>,
    /// Each with its watermark.
    inputs: Vec<(String, Timestamp)>,
    side_outputs: Vec<Arc<str>>,
    /// Holds one message during a call. It is kept so that a call allocates nothing.
    queue: VecDeque<Keyed<C::Input>>,
    /// How many more keys are checked to decode to what was encoded.
    keys_to_check: usize,
    woken: Arc<AtomicBool>,
    /// The last watermark that was handed over.
    sent: Timestamp,
    /// What its snapshots have in common.
    outline: Contents,
    condition: Condition,
    has_finished: bool,
    /// A test may want a message that is late for every window.
    takes_messages_after_end: bool,
}

flow_core::debug_by_name!(<C: Computation> for KeyedProcessor<C>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    /// Restored timers may be due, and `open` may have emitted something.
    Opened,
    Settled,
    /// A call has failed or panicked, and may have left a key half changed.
    Failed,
}

impl<C: Computation> KeyedProcessor<C> {
    /// Starts a processor for the computation that `create` makes.
    pub fn builder(
        create: impl Fn(&mut Setup<C>) -> Fallible<C> + Send + Sync + 'static,
    ) -> KeyedProcessorBuilder<C> {
        KeyedProcessorBuilder::new(Arc::new(create))
    }

    /// Hands over a message of the first input that happened at `time`, and fires the timers that it makes due.
    pub fn push(
        &mut self,
        key: C::Key,
        time: Timestamp,
        message: C::Input,
        mut emit: impl FnMut(Emitted<C::Output>) -> Fallible,
    ) -> Result<()> {
        self.handle(0, key, Message::new(time, message), &mut emit)
    }

    /// The same for one of its [`inputs`](KeyedProcessorBuilder::inputs).
    pub fn push_to(
        &mut self,
        input: &str,
        key: C::Key,
        time: Timestamp,
        message: C::Input,
        mut emit: impl FnMut(Emitted<C::Output>) -> Fallible,
    ) -> Result<()> {
        self.handle(self.input(input)?, key, Message::new(time, message), &mut emit)
    }

    /// Gives `key` a value in the broadcast state `state` from `time` on, or with none removes it.
    pub fn broadcast<K: Data, V: Data>(
        &mut self,
        state: &str,
        time: Timestamp,
        (key, value): (K, Option<V>),
        mut emit: impl FnMut(Emitted<C::Output>) -> Fallible,
    ) -> Result<()> {
        let names = || self.driver.declared().broadcasts.iter().map(|declared| declared.name.as_str());
        let index = names().position(|known| known == state);
        let index = index.ok_or_else(|| ProcessorError::unknown("broadcast state", state, names()))?;
        let is_late = time < self.driver.watermark();
        let change = EntryChange { is_late, ..EntryChange::new(&key, value.as_ref())? };
        self.watch_for_failure(|this| {
            this.settle(&mut emit)?;
            let settled = this.driver.settled_time();
            this.driver.broadcasts().for_each(|(_, replica)| replica.forget_before(settled));
            this.driver.on_broadcast(&mut this.state, index, time, &change)?;
            this.settle(&mut emit)
        })
    }

    /// Says that nothing earlier than `time` is expected on any input, and fires the timers up to it.
    pub fn advance_watermark(
        &mut self,
        time: Timestamp,
        emit: impl FnMut(Emitted<C::Output>) -> Fallible,
    ) -> Result<()> {
        self.raise_watermarks(0..self.inputs.len(), time);
        self.poll(emit)
    }

    /// The same for one input. Timers go by the least watermark of all inputs.
    pub fn advance_watermark_of(
        &mut self,
        input: &str,
        time: Timestamp,
        emit: impl FnMut(Emitted<C::Output>) -> Fallible,
    ) -> Result<()> {
        self.raise_watermarks([self.input(input)?], time);
        self.poll(emit)
    }

    /// Fires the wall-clock timers that are due, and lets a computation that was woken go on. Every other call does that
    /// too, so this is for a loop that has no input.
    pub fn poll(&mut self, mut emit: impl FnMut(Emitted<C::Output>) -> Fallible) -> Result<()> {
        self.driver.set_clock(self.clock.now());
        self.watch_for_failure(|this| this.settle(&mut emit))
    }

    /// Ends the input: all timers fire, and then [`Computation::finish`] runs. No message is taken after that.
    pub fn end_input(&mut self, emit: impl FnMut(Emitted<C::Output>) -> Fallible) -> Result<()> {
        self.advance_watermark(Timestamp::MAX, emit)
    }

    /// What [`Computation::is_ready`] says. While it is not, [poll](Self::poll) in place of pushing more.
    pub fn is_ready(&self) -> bool {
        self.driver.is_ready()
    }

    /// A copy of one key's state. A map or a list is read as a `BTreeMap`, a list's keys being `u64`s in its order.
    pub fn get<T: Data>(&mut self, state: &str, key: C::Key) -> Result<Option<T>> {
        let names = || self.driver.declared().states.iter().map(|state| state.name.as_str());
        let index = names().position(|known| known == state_name(state));
        let index = index.ok_or_else(|| ProcessorError::unknown("state", state, names()))?;
        self.state.select(key.into_key()?)?;
        let bytes = self.state.export(index)?;
        // Reading brings the key into the cache.
        self.state.tidy()?;
        Ok((!bytes.is_empty()).then(|| codec::decode(&bytes)).transpose()?)
    }

    /// The state, the timers and the watermark as they are now. It costs what has changed since the last one.
    ///
    /// `position` is stored with it, and should say how far the input has been pushed. It is refused after a call has failed.
    pub fn snapshot(&mut self, position: impl Into<Vec<u8>>) -> Result<ProcessorSnapshot> {
        if self.condition == Condition::Failed {
            return Err(ProcessorError::FailedBefore.into());
        }
        let mut contents = self.outline.clone();
        for (name, list) in self.driver.worker_states() {
            let bytes = list.encode()?;
            if !bytes.is_empty() {
                contents.worker_states.insert(name.to_owned(), bytes);
            }
        }
        contents.broadcasts = StoredBroadcast::all_of(&mut self.driver)?;
        contents.position = position.into();
        contents.watermark = self.driver.watermark().as_millis();
        contents.input_watermarks =
            self.inputs.iter().map(|(name, time)| (name.clone(), time.as_millis())).collect();
        contents.taken_at = self.clock.now().as_millis();
        contents.has_finished = self.has_finished;
        let files = self.state.snapshot()?()?;
        Ok(ProcessorSnapshot::of_processor(contents, files, self.resources.clone()))
    }

    /// For the harness, which looks at all keys and timers.
    #[doc(hidden)]
    pub fn parts(&mut self) -> (&Declarations, &mut KeyedState) {
        (self.driver.declared(), &mut self.state)
    }

    fn input(&self, name: &str) -> Result<usize> {
        let names = || self.inputs.iter().map(|(known, _)| known.as_str());
        names().position(|known| known == name).ok_or_else(|| ProcessorError::unknown("input", name, names()))
    }

    fn raise_watermarks(&mut self, inputs: impl IntoIterator<Item = usize>, time: Timestamp) {
        for input in inputs {
            self.inputs[input].1 = self.inputs[input].1.max(time);
            self.driver.raise_input_watermark(input, time);
        }
        let least = self.inputs.iter().map(|(_, watermark)| *watermark).min();
        self.driver.raise_watermark(least.unwrap_or(time));
    }

    fn handle(
        &mut self,
        input: usize,
        key: C::Key,
        message: Message<C::Input>,
        emit: Emit<'_, C::Output>,
    ) -> Result<()> {
        if self.driver.watermark() == Timestamp::MAX && !self.takes_messages_after_end {
            return Err(ProcessorError::AfterEnd.into());
        }
        let key = if self.keys_to_check > 0 { key.into_checked_key()? } else { key.into_key()? };
        self.keys_to_check = self.keys_to_check.saturating_sub(1);
        let now = self.clock.now();
        self.driver.set_clock(now);
        // As in a job, a timer that is due comes before the next message.
        let has_due_timers = self.condition != Condition::Settled
            || self.state.next_wake_up(TimeDomain::WallClock).is_some_and(|due| due <= now);
        self.watch_for_failure(|this| {
            if has_due_timers {
                this.settle(emit)?;
            }
            this.queue.clear();
            this.queue.push_back(Keyed { key, message });
            this.driver.on_messages(&mut this.state, input, &mut this.queue, &mut 1)?;
            this.settle(emit)
        })
    }

    fn watch_for_failure(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let before = std::mem::replace(&mut self.condition, Condition::Failed);
        work(self)?;
        if before != Condition::Failed {
            self.condition = Condition::Settled;
        }
        Ok(())
    }

    fn settle(&mut self, emit: Emit<'_, C::Output>) -> Result<()> {
        loop {
            // Each timer may bring a key into the cache, so they fire in slices that fit.
            let slice = self.state.rows_between_tidying();
            let all_have_fired = self.driver.fire_due(&mut self.state, slice)?;
            let is_woken = all_have_fired && self.woken.swap(false, SeqCst);
            if is_woken {
                self.driver.on_wake(&mut self.state)?;
            }
            self.hand_over(emit)?;
            if all_have_fired && !is_woken {
                break;
            }
        }
        let watermark = self.driver.output_watermark(&self.state);
        if watermark == Timestamp::MAX && !std::mem::replace(&mut self.has_finished, true) {
            self.driver.finish(&mut self.state)?;
            self.hand_over(emit)?;
        }
        if watermark > self.sent {
            self.sent = watermark;
            emit(Emitted::Watermark(watermark))
                .map_err(|error| Error::from_boxed(error, ErrorKind::Failed))?;
        }
        Ok(())
    }

    fn hand_over(&mut self, emit: Emit<'_, C::Output>) -> Result<()> {
        let emitted = emitted::hand_over(&mut self.driver, &self.side_outputs, emit);
        emitted.map_err(|error| Error::from_boxed(error, ErrorKind::Failed))?;
        self.state.tidy()
    }
}
