//! What a computation sees while it runs.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::task::Waker;

use crate::backend::{Backend, StoredList};
use crate::replica::Replica;
use crate::{BadRow, Computation, Fallible, Key, KeyType, Message, Result, TimerStream, Timestamp};

/// The current key's state and timers, the clocks, and the outputs.
///
/// All that does not depend on the computation's types is in [`KeyContext`], which this dereferences to.
pub struct Context<'a, C: Computation> {
    pub(crate) keyed: KeyContext<'a>,
    pub(crate) outbox: &'a mut Outbox<C>,
}

crate::debug_by_name!(<C: Computation> for Context<'_, C>);

pub(crate) struct Outbox<C: Computation> {
    pub(crate) main: Vec<Message<C::Output>>,
    /// Messages fed back, each with its round.
    pub(crate) feedback: VecDeque<(Message<C::Input>, u32)>,
}

impl<C: Computation> Context<'_, C> {
    /// The current key, decoded.
    pub fn key(&self) -> Result<C::Key> {
        C::Key::from_key(self.raw_key())
    }

    /// Emits to the main output, with the event time of the current message or timer.
    #[inline]
    pub fn emit(&mut self, value: C::Output) {
        self.emit_at(self.time(), value);
    }

    /// Emits to the main output with another event time.
    #[inline]
    pub fn emit_at(&mut self, time: Timestamp, value: C::Output) {
        self.keyed.frame.emitted += 1;
        self.outbox.main.push(Message::new(time, value));
    }

    /// Hands `message` back to `on_message` under the same key, in the next round. All rounds end before the
    /// next message, and [`RuntimeContext::iteration`] counts them.
    pub fn feed_back(&mut self, message: C::Input) {
        let frame = &self.keyed.frame;
        self.outbox.feedback.push_back((Message::new(frame.time, message), frame.runtime.iteration + 1));
    }

    // These repeat `KeyContext`'s because through `DerefMut` their arguments could not read the context.

    /// See [`KeyContext::set_timer`].
    #[inline]
    pub fn set_timer(&mut self, trigger: Timestamp) {
        self.keyed.set_timer(trigger);
    }

    /// See [`KeyContext::cancel_timer`].
    #[inline]
    pub fn cancel_timer(&mut self, trigger: Timestamp) {
        self.keyed.cancel_timer(trigger);
    }
}

impl<'a, C: Computation> Deref for Context<'a, C> {
    type Target = KeyContext<'a>;

    #[inline]
    fn deref(&self) -> &KeyContext<'a> {
        &self.keyed
    }
}

impl<C: Computation> DerefMut for Context<'_, C> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.keyed
    }
}

/// The part of a [`Context`] that is the same for every computation. Handles and helper functions take this.
pub struct KeyContext<'a> {
    pub(crate) backend: &'a mut dyn Backend,
    pub(crate) frame: &'a mut Frame,
}

crate::debug_by_name!(for KeyContext<'_>);

/// What the driver knows about the call in progress.
pub(crate) struct Frame {
    /// After so many outputs, a batch pauses for them to be sent.
    pub(crate) output_slice: usize,
    /// Whether the computation has been seen to take its batches a message at a time.
    pub(crate) goes_one_by_one: bool,
    pub(crate) time: Timestamp,
    pub(crate) now: Timestamp,
    pub(crate) watermark: Timestamp,
    pub(crate) last_watermark: Timestamp,
    pub(crate) in_order_before: Timestamp,
    pub(crate) output_watermark: Timestamp,
    pub(crate) hold: Timestamp,
    pub(crate) inputs: Vec<(String, Timestamp)>,
    pub(crate) input: Option<usize>,
    pub(crate) runtime: RuntimeContext,
    pub(crate) default_timers: TimerStream,
    /// A `Vec<Message<T>>` for each side output.
    pub(crate) sides: Vec<Box<dyn Any + Send>>,
    pub(crate) bad_rows: Option<Vec<Message<BadRow>>>,
    /// For each side output, whether anything reads it.
    pub(crate) sides_are_read: Vec<bool>,
    pub(crate) worker_states: Vec<Box<dyn StoredList>>,
    pub(crate) broadcasts: Vec<Box<dyn Replica>>,
    pub(crate) waker: Waker,
    /// Messages emitted since the outputs were last taken.
    pub(crate) emitted: usize,
    pub(crate) may_flush_later: bool,
    /// The keys that wait for `on_flush`, each with the time of the message that asked.
    pub(crate) unflushed: VecDeque<(Key, Timestamp)>,
    pub(crate) timer_is_due: bool,
    pub(crate) drops_new_timers: bool,
    /// Set by every change to keyed state or timers, to catch those made where there is no key.
    pub(crate) used_key: bool,
    /// Set by an event-time timer for anything but the end of input, to catch those that can never come due.
    pub(crate) awaits_watermark: bool,
}

impl KeyContext<'_> {
    /// The current key, as the engine holds it.
    #[inline]
    pub fn raw_key(&self) -> &Key {
        self.backend.key()
    }

    /// The event time of the current message or timer.
    #[inline]
    pub fn time(&self) -> Timestamp {
        self.frame.time
    }

    /// No event earlier than this is expected on any input.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.frame.watermark
    }

    /// The watermark of one input stream, if there is one of that name.
    pub fn watermark_of(&self, stream: &str) -> Option<Timestamp> {
        self.frame.inputs.iter().find(|(name, _)| name == stream).map(|(_, watermark)| *watermark)
    }

    /// Whether the current message is earlier than the watermark.
    #[inline]
    pub fn is_late(&self) -> bool {
        self.frame.time < self.frame.watermark
    }

    /// After [`Setup::prefer_time_order`](crate::Setup::prefer_time_order): whether every message that is earlier and not
    /// late has been handed over. If so, and the key has none waiting, this one can be handled at once.
    #[inline]
    pub fn is_in_time_order(&self) -> bool {
        self.frame.time < self.frame.in_order_before
    }

    /// The watermark or, once input has ended, the last one before that. Output at this time is not late.
    pub fn last_watermark(&self) -> Timestamp {
        self.frame.last_watermark
    }

    /// The input stream that the current message came on; none for a timer or for feedback.
    pub fn stream(&self) -> Option<&str> {
        Some(&self.frame.inputs.get(self.frame.input?)?.0)
    }

    /// The wall-clock time, read at the start of this batch.
    #[inline]
    pub fn now(&self) -> Timestamp {
        self.frame.now
    }

    /// Where this instance runs.
    pub fn runtime(&self) -> &RuntimeContext {
        &self.frame.runtime
    }

    /// Sets a timer on the stream `timer`, which every computation has and which goes by event time.
    #[inline]
    pub fn set_timer(&mut self, trigger: Timestamp) {
        self.frame.default_timers.set(self, trigger);
    }

    /// Cancels what [`KeyContext::set_timer`] set.
    #[inline]
    pub fn cancel_timer(&mut self, trigger: Timestamp) {
        self.frame.default_timers.cancel(self, trigger);
    }

    /// Sends a row to the step's `errors` stream. If nothing reads that, the returned error fails the job.
    pub fn reject(&mut self, row: BadRow) -> Fallible {
        match &mut self.frame.bad_rows {
            Some(bad_rows) => bad_rows.push(Message::new(self.frame.time, row)),
            None => return Err(crate::Error::from(row).into()),
        }
        self.frame.emitted += 1;
        Ok(())
    }

    /// [Rejects](Self::reject) an error that is a [`BadRow`], and returns any other.
    #[cold]
    pub fn reject_if_bad_row(&mut self, error: crate::BoxError) -> Fallible {
        self.reject(*error.downcast()?)
    }

    /// Keeps this worker's output watermark at or before `time`, until the next call; `None` lets it go.
    /// After a restart, set it again in `open` from [`WorkerState`](crate::WorkerState).
    pub fn hold_watermark(&mut self, time: Option<Timestamp>) {
        self.frame.hold = time.unwrap_or(Timestamp::MAX);
    }

    /// Asks for one call of [`Computation::on_flush`] with the current key, so that a key's many messages can share one result.
    ///
    /// It says whether there will be one, which is only in a job, and only while messages come quickly. The call comes within
    /// about 50 ms, and before any checkpoint. The watermark waits for it.
    #[inline]
    pub fn flush_later(&mut self) -> bool {
        if self.frame.may_flush_later {
            self.frame.unflushed.push_back((self.backend.key().clone(), self.frame.time));
        }
        self.frame.may_flush_later
    }

    /// Waking this, from any thread, makes the worker call [`Computation::on_wake`].
    pub fn waker(&self) -> &Waker {
        &self.frame.waker
    }
}

/// Where an instance of a computation runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RuntimeContext {
    pub(crate) task_name: String,
    pub(crate) subtask: usize,
    pub(crate) parallelism: usize,
    pub(crate) iteration: u32,
}

impl RuntimeContext {
    /// The step's name.
    pub fn task_name(&self) -> &str {
        &self.task_name
    }

    /// This instance's index, from zero.
    pub fn subtask(&self) -> usize {
        self.subtask
    }

    /// How many instances there are.
    pub fn parallelism(&self) -> usize {
        self.parallelism
    }

    /// The round of feedback: zero for a message from outside or a timer.
    pub fn iteration(&self) -> u32 {
        self.iteration
    }
}

#[cold]
pub(crate) fn foreign_handle() -> ! {
    panic!("a handle from one computation's `Setup` was used in another computation")
}
