//! Sends to a topic that may not be configured, through a producer that is made when first needed.

use flow_connector_kafka::Cluster;
use flow_connector_kafka::engine::{Delivery, Messenger};

use crate::Result;

pub(crate) const KEY_SIZE: usize = uuid::fmt::Hyphenated::LENGTH;

pub(crate) struct Outbox<'a> {
    cluster: &'a Cluster,
    topic: Option<&'a str>,
    messenger: Option<Messenger>,
}

impl<'a> Outbox<'a> {
    pub(crate) fn new(cluster: &'a Cluster, topic: Option<&'a str>) -> Self {
        Self { cluster, topic, messenger: None }
    }

    pub(crate) fn topic(&self) -> Option<&'a str> {
        self.topic
    }

    /// Fails unless the topic exists.
    pub(crate) fn open(&mut self) -> Result<&mut Messenger> {
        Ok(match &mut self.messenger {
            Some(messenger) => messenger,
            none => none.insert(Messenger::new(self.cluster, self.topic.unwrap_or_default())?),
        })
    }

    /// Waits for the broker's acknowledgement, and returns the record's random key.
    pub(crate) fn send(&mut self, value: &[u8]) -> Result<(String, Delivery)> {
        let key = uuid::Uuid::new_v4().to_string();
        let delivery = self.open()?.send(key.as_bytes(), value)?;
        Ok((key, delivery))
    }

    pub(crate) fn send_if_configured(&mut self, value: &[u8]) -> Result<()> {
        if self.topic.is_some() { self.send(value).map(drop) } else { Ok(()) }
    }
}
