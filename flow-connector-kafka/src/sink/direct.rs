//! At least once: records go straight to the topic, and a checkpoint waits until they are there.

use flow_core::{Barrier, Fallible, Messages, Prepared, SinkWriter, Timestamp};

use super::outgoing::Encoding;
use super::sender::Sender;

pub(super) struct Direct<T> {
    pub(super) encoding: Encoding<T>,
    pub(super) sender: Sender,
}

impl<T> SinkWriter<T> for Direct<T> {
    fn write(&mut self, messages: Messages<'_, T>) -> Fallible {
        for message in messages {
            if let Some(record) = self.encoding.encode(&message.value)? {
                self.sender.send(record).map_err(|error| self.sender.failure("produce", &error))?;
            }
        }
        Ok(())
    }

    fn tick(&mut self, _: Timestamp) -> Fallible {
        Ok(self.sender.serve_reports().map_err(|error| self.sender.failure("produce", &error))?)
    }

    fn prepare(&mut self, _: &Barrier) -> Fallible<Vec<Prepared>> {
        self.sender.drain().map_err(|error| self.sender.failure("produce", &error))?;
        Ok(Vec::new())
    }
}
