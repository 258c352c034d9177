//! The first phase: records go into a file that the checkpoint takes.

use flow_core::{Barrier, Fallible, Messages, Prepared, SinkContext, SinkWriter, Span, Timestamp};

use super::Destination;
use super::batch::Batch;
use crate::spill::Spill;

/// A destination may forget a marker that is not written, as Kafka does after seven days. So a quiet job commits an empty batch
/// this often.
const REFRESH_MARKER_EVERY: Span = Span::hours(1);

/// Takes the records that [`Destination::encode`] makes.
#[derive(Debug, Default)]
pub struct WriteAhead {
    records: Vec<u8>,
    scratch: Vec<u8>,
}

impl WriteAhead {
    /// Adds the record that `write` appends to an empty buffer.
    #[inline]
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Fallible) -> Fallible {
        self.scratch.clear();
        write(&mut self.scratch)?;
        prost::encode_length_delimiter(self.scratch.len(), &mut self.records)?;
        self.records.extend_from_slice(&self.scratch);
        Ok(())
    }
}

pub(super) struct Writer<D> {
    destination: D,
    worker: u64,
    layout: String,
    ahead: WriteAhead,
    spill: Spill,
    now: Timestamp,
    last_batch_at: Timestamp,
}

impl<D: Destination> Writer<D> {
    pub(super) fn new(destination: D, context: &SinkContext) -> Self {
        Self {
            layout: destination.layout(context),
            destination,
            worker: context.worker() as u64,
            ahead: WriteAhead::default(),
            spill: Spill::new(),
            now: Timestamp::MIN,
            last_batch_at: Timestamp::MIN,
        }
    }
}

impl<D: Destination> SinkWriter<D::Record> for Writer<D> {
    fn write(&mut self, messages: Messages<'_, D::Record>) -> Fallible {
        self.ahead.records.clear();
        for message in messages {
            self.destination.encode(&message.value, &mut self.ahead)?;
        }
        Ok(self.spill.append(&self.ahead.records)?)
    }

    fn tick(&mut self, now: Timestamp) -> Fallible {
        if std::mem::replace(&mut self.now, now) == Timestamp::MIN {
            self.last_batch_at = now;
        }
        Ok(())
    }

    fn prepare(&mut self, barrier: &Barrier) -> Fallible<Vec<Prepared>> {
        let is_stale = self.worker == 0 && self.now - self.last_batch_at >= REFRESH_MARKER_EVERY;
        if self.spill.is_empty() && !is_stale {
            return Ok(Vec::new());
        }
        self.last_batch_at = self.now;
        let batch =
            Batch { checkpoint: barrier.checkpoint(), worker: self.worker, layout: self.layout.clone() };
        Ok(vec![Prepared::new(batch.to_bytes()).attach(std::mem::take(&mut self.spill))])
    }
}
