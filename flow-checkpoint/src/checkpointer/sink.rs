//! A sink of a checkpointer: its one writer, which the user and the checkpointer share.

use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{
    Attachment, Barrier, Claim, Clock, Error, ErrorKind, Fallible, JobOrigin, Message, Record, Result, Sink,
    SinkContext, SinkStart, SinkWriter, Span, SystemClock, Timestamp,
};
use tokio::runtime::Handle;

use super::error::CheckpointerError;
use crate::session::{Attached, Committer, attached};

const TICK_EVERY: Span = Span::millis(100);
const BATCH: usize = 1024;

/// Writes to one sink of a [`Checkpointer`](crate::Checkpointer). Clones are the same writer.
#[derive(Clone)]
pub struct SinkHandle<T>(Arc<TwoPhase<T>>);

flow_core::debug_by_name!(<T> for SinkHandle<T>);

impl<T: Record> SinkHandle<T> {
    pub(super) fn new(name: &str, sink: impl Sink<T>) -> Self {
        Self(Arc::new(TwoPhase { name: name.to_owned(), sink: Box::new(sink), writing: Mutex::new(None) }))
    }

    pub(super) fn as_any_sink(&self) -> Arc<dyn AnySink> {
        self.0.clone()
    }

    /// Writes a record that happened at `time`. The next checkpoint covers it.
    ///
    /// After an error, that checkpoint fails, since the sink may have lost earlier records too.
    pub fn write(&self, time: Timestamp, record: T) -> Result<()> {
        self.write_all([Message::new(time, record)])
    }

    /// The same for many records, which is faster.
    pub fn write_all(&self, messages: impl IntoIterator<Item = Message<T>>) -> Result<()> {
        let mut messages = messages.into_iter().peekable();
        let mut batch = Vec::new();
        while messages.peek().is_some() {
            batch.extend(messages.by_ref().take(BATCH));
            self.0.with_writer(|writer| writer.write((&mut batch).into()))?;
        }
        Ok(())
    }
}

struct TwoPhase<T> {
    name: String,
    sink: Box<dyn Sink<T>>,
    /// None while it takes no records.
    writing: Mutex<Option<Writing<T>>>,
}

struct Writing<T> {
    writer: Box<dyn SinkWriter<T>>,
    ticked_at: Timestamp,
    /// A job calls writers inside a runtime, so they may count on one.
    tokio: Handle,
}

impl<T> TwoPhase<T> {
    /// The writer is put back only if `call` went well.
    fn with_writer<R>(&self, call: impl FnOnce(&mut dyn SinkWriter<T>) -> Fallible<R>) -> Result<R> {
        let failed = |error| Error::from_boxed(error, ErrorKind::Failed).in_step(&self.name);
        let mut slot = self.writing.locked();
        let mut writing =
            slot.take().ok_or_else(|| Error::from(CheckpointerError::NotWriting).in_step(&self.name))?;
        let inside = writing.tokio.enter();
        let now = SystemClock.monotonic();
        if writing.ticked_at + TICK_EVERY <= now {
            writing.ticked_at = now;
            writing.writer.tick(now).map_err(failed)?;
        }
        let outcome = call(&mut *writing.writer).map_err(failed)?;
        drop(inside);
        *slot = Some(writing);
        Ok(outcome)
    }
}

/// A sink, whatever its type of record.
pub(super) trait AnySink: Committer {
    fn check_start(&self, start: &SinkStart) -> Fallible;
    fn open(&self, context: &SinkContext, claim: &Claim) -> Fallible;
    /// Call it inside the runtime, once all that the checkpoint covers is committed.
    fn start_writing(&self, context: &SinkContext) -> Fallible;
    fn prepare(&self, barrier: &Barrier) -> Result<Vec<Attached>>;
    fn stop_writing(&self);
}

impl<T: Record> Committer for TwoPhase<T> {
    fn persist(&self, prepared: &[u8]) -> Fallible {
        self.sink.persist(prepared)
    }

    fn commit(&self, prepared: &[u8], attachment: Option<&dyn Attachment>) -> Fallible {
        match attachment {
            Some(attachment) => self.sink.commit_attached(prepared, attachment),
            None => self.sink.commit(prepared),
        }
    }
}

impl<T: Record> AnySink for TwoPhase<T> {
    fn check_start(&self, start: &SinkStart) -> Fallible {
        if *start.origin() == JobOrigin::Nothing {
            self.sink.check_unused()?;
        }
        self.sink.check_start(start)
    }

    fn open(&self, context: &SinkContext, claim: &Claim) -> Fallible {
        self.sink.open(context, claim)
    }

    fn start_writing(&self, context: &SinkContext) -> Fallible {
        self.sink.abort_uncovered(context)?;
        let writer = self.sink.writer(context)?;
        *self.writing.locked() =
            Some(Writing { writer, ticked_at: Timestamp::MIN, tokio: Handle::current() });
        Ok(())
    }

    fn prepare(&self, barrier: &Barrier) -> Result<Vec<Attached>> {
        let prepared = self.with_writer(|writer| writer.prepare(barrier))?;
        Ok(prepared.iter().map(|one| attached(&self.name, barrier.checkpoint(), 0, one)).collect())
    }

    fn stop_writing(&self) {
        self.writing.locked().take();
    }
}
