//! The one abstraction for everything stateful.

mod batch;
mod change;
mod combiner;
mod context;
mod output;
mod rule;
mod timer;

use crate::{Fallible, KeyType, Record};

pub use batch::Batch;
pub use change::BroadcastChange;
pub(crate) use combiner::Combine;
pub use combiner::{Combined, Combiner};
pub use context::{Context, KeyContext, RuntimeContext};
pub(crate) use context::{Frame, Outbox, foreign_handle};
pub use output::{DROPPED, LATE, Output};
pub use rule::RuleStatus;
pub use timer::{Timer, TimerStream};

/// A function over the messages and timers of one key at a time.
///
/// Each worker has an instance of its own, made by a function that takes a [`Setup`](crate::Setup) and declares there the
/// state, timers and outputs that it will use. Only declared state survives a restart; the fields of the
/// instance are for handles, parameters and clients.
///
/// ```
/// use flow_core::{Computation, Context, Fallible, Setup, ValueState};
///
/// struct WordCount {
///     count: ValueState<u64>,
/// }
///
/// impl WordCount {
///     fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
///         Ok(Self { count: setup.value("count")? })
///     }
/// }
///
/// impl Computation for WordCount {
///     type Key = String;
///     type Input = String;
///     type Output = (String, u64);
///
///     fn on_message(&mut self, word: String, ctx: &mut Context<Self>) -> Fallible {
///         let count = self.count.update(ctx, |count| *count += 1);
///         ctx.emit((word, count));
///         Ok(())
///     }
/// }
/// ```
pub trait Computation: Sized + Send + 'static {
    /// What its input is keyed by.
    type Key: KeyType;
    /// What it reads. For inputs of several types use an enum, and [`Setup::input`](crate::Setup::input).
    type Input: Record;
    /// What [`Context::emit`] takes. Further outputs come from [`Setup::output`](crate::Setup::output).
    type Output: Record;

    /// Handles one message.
    ///
    /// An error that is a [`BadRow`](crate::BadRow) is [rejected](KeyContext::reject), and what was stored or emitted before it
    /// stays. Any other error, or a panic, fails the job.
    fn on_message(&mut self, message: Self::Input, ctx: &mut Context<Self>) -> Fallible;

    /// Handles a timer that has come due. Its errors count as those of `on_message` do.
    fn on_timer(&mut self, _timer: Timer, _ctx: &mut Context<Self>) -> Fallible {
        Ok(())
    }

    /// Handles up to some hundreds of messages, of any keys, in place of `on_message`. Override it where
    /// one call for many is cheaper, as with a model or a database.
    #[inline]
    fn on_batch(&mut self, batch: Batch<Self>) -> Fallible {
        batch.one_by_one(self)
    }

    /// Emits what was put off for the current key by [`KeyContext::flush_later`]. Its errors count as those of `on_message` do.
    fn on_flush(&mut self, _ctx: &mut Context<Self>) -> Fallible {
        Ok(())
    }

    /// Called on the worker before anything else, at every start of the job. There is no key.
    fn open(&mut self, _ctx: &mut Context<Self>) -> Fallible {
        Ok(())
    }

    /// Called once all input has ended and all timers have fired, but not at a stop. There is no key.
    fn finish(&mut self, _ctx: &mut Context<Self>) -> Fallible {
        Ok(())
    }

    /// Called between batches after [`KeyContext::waker`] was woken. There is no key.
    fn on_wake(&mut self, _ctx: &mut Context<Self>) -> Fallible {
        Ok(())
    }

    /// Called on every worker before an entry of a [`BroadcastState`](crate::BroadcastState) changes. There is no key.
    ///
    /// An error that is a [`BadRow`](crate::BadRow) keeps the change out, and is rejected once for the whole job. All
    /// workers must decide alike, so go by the change alone.
    fn on_broadcast(&mut self, _change: BroadcastChange<'_>, _ctx: &mut Context<Self>) -> Fallible {
        Ok(())
    }

    /// Turns a spare instance into what sums its messages up before they cross between slots, if it has a use for
    /// [`on_combined`](Self::on_combined). That is done only while nothing reads its late messages.
    fn into_combiner(self) -> Option<Combiner<Self::Input>> {
        None
    }

    /// Takes the place of `on_message` for messages that were combined, at the time of the earliest. Says whether they
    /// came in time. If not, they are counted as late.
    fn on_combined(&mut self, _combined: &Combined, _ctx: &mut Context<Self>) -> Fallible<bool> {
        Err("the step has changed, and cannot take the combined rows that were on their way to it".into())
    }

    /// What a live read shows of the current key beside its state, such as an aggregate's result. It must change nothing.
    fn current(&mut self, _key: Self::Key, _ctx: &mut KeyContext) -> Fallible<Option<serde_json::Value>> {
        Ok(None)
    }

    /// If it is one that runs rules, those that this instance has, for the metrics and the status page. There is no key.
    fn rules(&mut self, _ctx: &KeyContext) -> Option<Vec<RuleStatus>> {
        None
    }

    /// Whether it can take more messages. While it cannot, back pressure builds until it is woken.
    fn is_ready(&self) -> bool {
        true
    }
}
