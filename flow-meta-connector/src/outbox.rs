//! Sends to a topic that may not be configured, through a producer that is made when first needed.

use flow_connector_kafka::Cluster;
use flow_connector_kafka::engine::{Delivery, Messenger};

use serde_json::json;

use crate::Result;
use crate::object::Place;
use crate::rejection::Rejection;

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

    /// Logs the error message of a bad record, and sends it if there is a topic.
    pub(crate) fn report(&mut self, rejection: &Rejection, place: Place<'_>) -> Result<()> {
        let Place { topic, partition, offset } = place;
        let message = json!({
            "id": place.to_string(), "code": rejection.code(), "topic": topic, "partition": partition, "offset": offset,
            "errors": rejection.violations(),
        });
        tracing::warn!("invalid record: {message}");
        if self.topic.is_some() { self.send(message.to_string().as_bytes()).map(drop) } else { Ok(()) }
    }
}
