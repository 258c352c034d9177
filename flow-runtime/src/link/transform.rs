//! A stateless step: one dynamic call for a batch, and a monomorphised loop inside it.

use std::sync::Arc;

use flow_core::engine::catch_panic;
use flow_core::{BadRow, BoxError, Error, ErrorKind, Fallible, Message, Record, Result, Timestamp};

use super::{Downstream, Link, Next, Signal};
use crate::live::Recorder;
use crate::monitor::Counter;

const PASS_ON_AT: usize = 4096;
const PASS_ON_AT_BYTES: usize = 512 << 10;

pub(crate) struct Transform<F, U> {
    pub(crate) name: Arc<str>,
    pub(crate) apply: Arc<F>,
    pub(crate) entered: Counter,
    pub(crate) out: Emitter<U>,
    pub(crate) errors: Option<(Next<BadRow>, Counter)>,
    pub(crate) recorder: Recorder,
}

/// Collects what a stateless step makes of a batch.
pub(crate) struct Emitter<U> {
    messages: Vec<Message<U>>,
    /// What they weigh, if the step says.
    bytes: usize,
    next: Next<U>,
    emitted: Counter,
}

impl<U> Emitter<U> {
    pub(crate) fn new(next: Next<U>, emitted: Counter) -> Self {
        Self { messages: Vec::new(), bytes: 0, next, emitted }
    }

    #[inline]
    pub(crate) fn emit(&mut self, time: Timestamp, value: U) {
        self.messages.push(Message::new(time, value));
    }

    /// For a step that may make any number of messages from one.
    #[inline]
    pub(crate) fn pass_on_if_many(&mut self) -> Result<()> {
        if self.messages.len() >= PASS_ON_AT { self.pass_on() } else { Ok(()) }
    }

    /// Call it with the weight of the message that was just emitted.
    #[inline]
    pub(crate) fn pass_on_if_heavy(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        if self.bytes >= PASS_ON_AT_BYTES { self.pass_on() } else { Ok(()) }
    }

    fn pass_on(&mut self) -> Result<()> {
        self.bytes = 0;
        self.emitted.add(self.messages.len());
        self.next.push(&mut self.messages)
    }
}

impl<F: Send + Sync, U: Record> Link for Transform<F, U> {
    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        self.errors.iter_mut().try_for_each(|(errors, _)| errors.signal(signal))?;
        self.out.next.signal(signal)
    }

    fn has_room(&mut self) -> bool {
        self.errors.as_mut().is_none_or(|(errors, _)| errors.has_room()) & self.out.next.has_room()
    }

    fn credit(&self) -> usize {
        self.errors.iter().map(|(errors, _)| errors.credit()).fold(self.out.next.credit(), usize::min)
    }
}

impl<T, U: Record, F> Downstream<T> for Transform<F, U>
where
    F: Fn(Message<T>, &mut Emitter<U>) -> Fallible + Send + Sync,
{
    fn push(&mut self, messages: &mut Vec<Message<T>>) -> Result<()> {
        self.entered.add(messages.len());
        let apply_all = || {
            for message in messages.drain(..) {
                let time = message.time;
                if let Err(error) = (self.apply)(message, &mut self.out) {
                    set_aside(error, time, &mut self.errors, &self.recorder)?;
                }
            }
            Ok(())
        };
        catch_panic(apply_all).map_err(|error| error.in_step(&self.name))?;
        if self.out.messages.is_empty() { Ok(()) } else { self.out.pass_on() }
    }
}

#[cold]
fn set_aside(
    error: BoxError,
    time: Timestamp,
    errors: &mut Option<(Next<BadRow>, Counter)>,
    recorder: &Recorder,
) -> Result<()> {
    match (error.downcast::<BadRow>(), errors) {
        (Ok(row), Some((errors, counter))) => {
            counter.add(1);
            let mut rows = vec![Message::new(time, *row)];
            recorder.bad(&rows);
            errors.push(&mut rows)
        }
        (Ok(row), None) => Err((*row).into()),
        (Err(error), _) => Err(Error::from_boxed(error, ErrorKind::Failed)),
    }
}
