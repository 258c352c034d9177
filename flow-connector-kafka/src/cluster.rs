//! How to reach a cluster.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use flow_core::Result;
use rdkafka::ClientConfig;
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;

use crate::error::KafkaFault;
use crate::events::Events;

/// How long one request may take before it is reported, and perhaps made again.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);

const GUARANTEED: [&str; 16] = [
    "acks",
    "auto.commit.enable",
    "auto.offset.reset",
    "delivery.report.only.error",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "isolation.level",
    "message.send.max.retries",
    "message.timeout.ms",
    "queuing.strategy",
    "request.required.acks",
    "retries",
    "transactional.id",
    "group.instance.id",
];

/// Brokers, and librdkafka's properties for their clients. Plain text will do for one: `"a:9092,b:9092"`.
#[derive(Clone)]
#[must_use]
pub struct Cluster {
    pub(crate) brokers: String,
    properties: BTreeMap<String, String>,
}

impl Cluster {
    /// The cluster that has these brokers.
    pub fn new(brokers: impl Into<String>) -> Self {
        Self { brokers: brokers.into(), properties: BTreeMap::new() }
    }

    /// Sets a property, such as `security.protocol`. One that is unknown, or would break a guarantee, is refused.
    pub fn property(mut self, name: &str, value: impl Into<String>) -> Result<Self> {
        self.properties.insert(name.to_owned(), value.into());
        let reason = match name.trim_start_matches("topic.") {
            bare if GUARANTEED.contains(&bare) => "Flow's guarantees depend on it".to_owned(),
            "group.id" => "use the source's `group`".to_owned(),
            "bootstrap.servers" | "metadata.broker.list" => "use `brokers`".to_owned(),
            _ => match ClientConfig::new().set(name, &self.properties[name]).create_native_config() {
                Ok(_) => return Ok(self),
                Err(error) => self.events().describe(&error),
            },
        };
        Err(KafkaFault::Property { name: name.to_owned(), reason }.into())
    }

    pub(crate) fn number(&self, property: &str) -> Option<usize> {
        self.properties.get(property)?.parse().ok()
    }

    fn events(&self) -> Events {
        let is_secret = |name: &str| {
            ["password", "secret", "key.pem", "jaas", "token", "oauthbearer.config", "passphrase"]
                .iter()
                .any(|part| name.contains(part))
        };
        let secrets = self.properties.iter().filter(|(name, value)| is_secret(name) && !value.is_empty());
        Events::new(secrets.map(|(_, value)| value.clone()).collect())
    }

    /// The user's properties come after `usual`. They cannot name any of `fixed`.
    pub(crate) fn client<C: FromClientConfigAndContext<Events>>(
        &self,
        usual: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Result<C> {
        if self.brokers.trim().is_empty() || self.brokers.contains('@') {
            return Err(KafkaFault::Client {
                reason: "`brokers` must be HOST:PORT, with any login in `properties`".to_owned(),
            }
            .into());
        }
        let common = [
            ("bootstrap.servers", &*self.brokers),
            ("client.id", "flow"),
            ("allow.auto.create.topics", "false"),
            ("socket.keepalive.enable", "true"),
            ("reconnect.backoff.max.ms", "2000"),
        ];
        let own = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut config = ClientConfig::new();
        for (name, value) in
            common.into_iter().chain(usual.iter().copied()).chain(own).chain(fixed.iter().copied())
        {
            config.set(name, value);
        }
        let level = if self.properties.contains_key("debug") {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Error
        };
        let refuse = |error| KafkaFault::Client { reason: self.events().describe(&error) }.into();
        config.set_log_level(level).create_with_context(self.events()).map_err(refuse)
    }

    /// The partitions of `topic`. `poll` lets the client deliver the events that explain a failure.
    pub(crate) fn partitions_of(
        &self,
        client: &Client<Events>,
        topic: &str,
        poll: impl Fn(),
    ) -> Result<Vec<i32>> {
        if !(1..=249).contains(&topic.len())
            || !topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        {
            return Err(KafkaFault::TopicName { name: topic.to_owned() }.into());
        }
        let fetched = client.fetch_metadata(Some(topic), PATIENCE);
        poll();
        let metadata = fetched.map_err(|error| self.unreachable("reach Kafka", client, &error))?;
        client.context().note_contact();
        let refuse = |reason: String| {
            KafkaFault::Topic { topic: topic.to_owned(), brokers: self.brokers.clone(), reason }.into()
        };
        match metadata.topics().first().map(|found| (found.error(), found.partitions())) {
            Some((Some(code), _)) => Err(refuse(rdkafka::error::RDKafkaErrorCode::from(code).to_string())),
            Some((None, partitions)) if !partitions.is_empty() => {
                Ok(partitions.iter().map(|partition| partition.id()).collect())
            }
            _ => Err(refuse("it has no partitions".to_owned())),
        }
    }

    pub(crate) fn unreachable(
        &self,
        action: &'static str,
        client: &Client<Events>,
        error: &KafkaError,
    ) -> flow_core::Error {
        let reason = client.context().trouble().unwrap_or_else(|| client.context().describe(error));
        KafkaFault::Unreachable { action, brokers: self.brokers.clone(), reason }.into()
    }
}

impl From<&str> for Cluster {
    fn from(brokers: &str) -> Self {
        Self::new(brokers)
    }
}

/// Leaves the properties' values out.
impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("brokers", &self.brokers)
            .field("properties", &self.properties.keys())
            .finish()
    }
}
