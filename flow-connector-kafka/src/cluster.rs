//! How to reach a cluster.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use flow_core::Result;
use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::BaseConsumer;

use crate::error::KafkaFault;
use crate::events::Events;

const GUARANTEED: [&str; 17] = [
    "allow.auto.create.topics",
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
    /// How long one request may take before it is reported, and perhaps made again.
    pub(crate) patience: Duration,
}

impl Cluster {
    /// The cluster that has these brokers.
    pub fn new(brokers: impl Into<String>) -> Self {
        Self { brokers: brokers.into(), properties: BTreeMap::new(), patience: Duration::from_secs(15) }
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

    /// Refuses settings for TLS or a login that librdkafka would ignore, speaking plain text. Making a client does so too.
    pub fn check(&self) -> Result<()> {
        let is_for_security = |name: &&String| {
            name.starts_with("ssl.") || name.starts_with("sasl.") || name.starts_with("enable.ssl.")
        };
        match self.properties.keys().find(is_for_security) {
            Some(name) if !self.properties.contains_key("security.protocol") => {
                Err(KafkaFault::NoProtocol { name: name.clone() }.into())
            }
            _ => Ok(()),
        }
    }

    /// librdkafka forgets `brokers` once it has learned the advertised addresses, and all of those may have changed since.
    pub(crate) fn return_to_brokers_if_lost(&self, client: &rdkafka::client::Client<Events>) {
        if client.context().is_time_to_retry(flow_core::Span::seconds(5)) {
            crate::native::add_brokers(client, &self.brokers);
        }
    }

    #[doc(hidden)]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub(crate) fn number(&self, property: &str) -> Option<usize> {
        self.properties.get(property)?.parse().ok()
    }

    #[doc(hidden)]
    pub fn is_secret(property: &str) -> bool {
        let parts = ["password", "secret", "key.pem", "jaas", "token", "oauthbearer.config", "passphrase"];
        parts.iter().any(|part| property.contains(part)) && !property.ends_with("endpoint.url")
    }

    pub(crate) fn events(&self) -> Events {
        let secrets =
            self.properties.iter().filter(|(name, value)| Self::is_secret(name) && !value.is_empty());
        Events::new(secrets.map(|(_, value)| value.clone()).collect())
    }

    /// The user's properties come after `usual`. They cannot name any of `fixed`.
    pub(crate) fn client<C: FromClientConfigAndContext<Events>>(
        &self,
        usual: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Result<C> {
        self.check()?;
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
            // librdkafka's own way back to `brokers` reconnects with no pause, and can leave a transaction stuck. So that
            // is left to `return_to_brokers_if_lost`.
            ("metadata.recovery.strategy", "none"),
        ];
        let own = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut config = ClientConfig::new();
        for (name, value) in
            common.into_iter().chain(usual.iter().copied()).chain(own).chain(fixed.iter().copied())
        {
            config.set(name, value);
        }
        // Java's client needs no word for it, and librdkafka would otherwise wait for a token that never comes.
        if self.properties.contains_key("sasl.oauthbearer.token.endpoint.url")
            && config.get("sasl.oauthbearer.method").is_none()
        {
            config.set("sasl.oauthbearer.method", "oidc");
        }
        // The OpenSSL of the release archive knows only where the system that built it keeps its certificates.
        if !self.properties.keys().any(|name| name.starts_with("ssl.ca"))
            && std::env::var_os("SSL_CERT_DIR").is_none()
            && let Some(certificates) = openssl_probe::probe().cert_file
        {
            config.set("ssl.ca.location", certificates.to_string_lossy());
        }
        let level = if self.properties.contains_key("debug") {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Error
        };
        let refuse = |error| KafkaFault::Client { reason: self.events().describe(&error) }.into();
        config.set_log_level(level).create_with_context(self.events()).map_err(refuse)
    }

    /// It never joins its group, and never commits or moves by itself. Each partition's queue is bounded.
    pub(crate) fn consumer(&self, group: Option<&str>) -> Result<BaseConsumer<Events>> {
        self.consumer_with(group, crate::prefetch::Prefetch::LARGE)
    }

    pub(crate) fn consumer_with(
        &self,
        group: Option<&str>,
        prefetch: crate::prefetch::Prefetch,
    ) -> Result<BaseConsumer<Events>> {
        // A commit waits for its coordinator for as long as a session lasts.
        let session = self.patience.as_millis().to_string();
        let usual = [
            ("queued.max.messages.kbytes", prefetch.kbytes),
            ("queued.min.messages", prefetch.records),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "50"),
            ("check.crcs", "true"),
            ("session.timeout.ms", &session),
        ];
        let fixed = [
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "error"),
            ("isolation.level", "read_committed"),
            ("enable.partition.eof", "true"),
        ];
        self.client(
            &usual,
            &group.map(|group| ("group.id", group)).into_iter().chain(fixed).collect::<Vec<_>>(),
        )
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
