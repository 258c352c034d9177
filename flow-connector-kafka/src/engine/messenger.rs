//! Sends one record at a time, and waits for the broker's word.

use flow_core::Result;

use crate::Cluster;
use crate::events::Delivery;
use crate::sink::{Sender, Stored, max_record_size};

pub struct Messenger {
    sender: Sender,
    max_size: usize,
}

impl Messenger {
    /// Fails unless the topic exists.
    pub fn new(cluster: &Cluster, topic: &str) -> Result<Self> {
        let sender = Sender::impatient(cluster, topic)?;
        sender.check_topic().map(|()| Self { sender, max_size: max_record_size(cluster) })
    }

    /// The most that a key and a value may have together.
    pub fn max_size(&self) -> usize {
        self.max_size
    }

    pub fn send(&mut self, key: &[u8], value: &[u8]) -> Result<Delivery> {
        let record = Stored {
            has_key: true,
            key: key.to_vec(),
            has_value: true,
            value: value.to_vec(),
            ..Stored::default()
        };
        let sent = self.sender.send(&record).and_then(|()| self.sender.drain());
        sent.map(|()| self.sender.last_delivery()).map_err(|error| self.sender.failure("produce", &error))
    }
}
