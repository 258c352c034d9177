//! A sink that is a function over a batch of records.

use std::sync::Arc;

use crate::{Barrier, Fallible, Messages, Prepared, Record, Sink, SinkContext, SinkWriter, Span, Timestamp};

type Flush<T> = Arc<dyn Fn(Vec<T>) -> Fallible + Send + Sync>;

/// Collects each worker's records and hands them to a function: when there are enough, when the oldest is old
/// enough, before each checkpoint, and at the end.
///
/// It is at least once: after a crash, the records since the last checkpoint come again. The function runs on
/// the worker's thread, and an error from it fails the job.
pub struct BatchingSink<T> {
    flush: Flush<T>,
    max_size: usize,
    max_age: Span,
}

crate::debug_by_name!(<T> for BatchingSink<T>);

impl<T: Record> BatchingSink<T> {
    /// Batches of up to 1,000 records and one second.
    pub fn new(flush: impl Fn(Vec<T>) -> Fallible + Send + Sync + 'static) -> Self {
        Self { flush: Arc::new(flush), max_size: 1000, max_age: Span::seconds(1) }
    }

    /// The most records in one batch.
    #[must_use]
    pub fn max_size(self, records: usize) -> Self {
        Self { max_size: records.max(1), ..self }
    }

    /// How long a record may wait for its batch to fill.
    #[must_use]
    pub fn max_age(self, max_age: Span) -> Self {
        Self { max_age, ..self }
    }
}

impl<T: Record> Sink<T> for BatchingSink<T> {
    fn writer(&self, _: &SinkContext) -> Fallible<Box<dyn SinkWriter<T>>> {
        let sink = Self { flush: self.flush.clone(), ..*self };
        Ok(Box::new(Batcher { sink, batch: Vec::new(), due: None }))
    }

    fn for_slot(&self, _: crate::Slot) -> Option<Self> {
        Some(Self { flush: self.flush.clone(), ..*self })
    }
}

struct Batcher<T> {
    sink: BatchingSink<T>,
    batch: Vec<T>,
    due: Option<Timestamp>,
}

impl<T> Batcher<T> {
    fn flush(&mut self) -> Fallible {
        self.due = None;
        if self.batch.is_empty() { Ok(()) } else { (self.sink.flush)(std::mem::take(&mut self.batch)) }
    }
}

impl<T: Record> SinkWriter<T> for Batcher<T> {
    fn write(&mut self, messages: Messages<'_, T>) -> Fallible {
        for message in messages {
            self.batch.push(message.value);
            if self.batch.len() >= self.sink.max_size {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn tick(&mut self, now: Timestamp) -> Fallible {
        if !self.batch.is_empty() && *self.due.get_or_insert(now + self.sink.max_age) <= now {
            self.flush()?;
        }
        Ok(())
    }

    fn prepare(&mut self, _: &Barrier) -> Fallible<Vec<Prepared>> {
        self.flush().map(|()| Vec::new())
    }
}
