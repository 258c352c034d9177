//! The first phase of exactly once: records go into a file that the checkpoint takes.

use flow_checkpoint::Spill;
use flow_core::{Barrier, Fallible, Messages, Prepared, SinkContext, SinkWriter, Span, Timestamp};
use prost::Message as _;

use super::batch::Batch;
use super::outgoing::Encoding;

/// Brokers forget a group's offsets after seven days by default, so a quiet job commits an empty batch this often.
const REFRESH_MARKER_EVERY: Span = Span::hours(1);

pub(super) struct WriteAhead<T> {
    encoding: Encoding<T>,
    worker: u64,
    spill: Spill,
    encoded: Vec<u8>,
    now: Timestamp,
    last_batch_at: Timestamp,
}

impl<T> WriteAhead<T> {
    pub(super) fn new(encoding: Encoding<T>, context: &SinkContext) -> Self {
        Self {
            encoding,
            worker: context.worker() as u64,
            spill: Spill::new(),
            encoded: Vec::new(),
            now: Timestamp::MIN,
            last_batch_at: Timestamp::MIN,
        }
    }
}

impl<T> SinkWriter<T> for WriteAhead<T> {
    fn write(&mut self, messages: Messages<'_, T>) -> Fallible {
        self.encoded.clear();
        for message in messages {
            self.encoding
                .encode(&message.value)?
                .map_or(Ok(()), |record| record.encode_length_delimited(&mut self.encoded))?;
        }
        Ok(self.spill.append(&self.encoded)?)
    }

    fn tick(&mut self, now: Timestamp) -> Fallible {
        if std::mem::replace(&mut self.now, now) == Timestamp::MIN {
            self.last_batch_at = now;
        }
        Ok(())
    }

    fn prepare(&mut self, barrier: &Barrier) -> Fallible<Vec<Prepared>> {
        let checkpoint = barrier.checkpoint();
        let is_stale = self.worker == 0 && self.now - self.last_batch_at >= REFRESH_MARKER_EVERY;
        if self.spill.is_empty() && !is_stale {
            return Ok(Vec::new());
        }
        self.last_batch_at = self.now;
        Ok(vec![
            Prepared::new(Batch { checkpoint, worker: self.worker }.to_bytes())
                .attach(std::mem::take(&mut self.spill)),
        ])
    }
}
