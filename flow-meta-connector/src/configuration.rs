//! The connector's settings.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use flow_connector_kafka::Cluster;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::change::DeleteWhen;
use crate::{ConnectorError, ObjectClass, Result, Rules, VersionRule};

/// The connector's settings. Deserialize it from the keys in `docs/meta-connector.md`, or build it. It is checked by
/// [`MetaConnector::new`](crate::MetaConnector::new).
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[must_use]
pub struct Configuration {
    bootstrap_servers: String,
    pub(crate) consumer_name_of_topic: String,
    pub(crate) consumer_group_id: String,
    message_schema: Json,
    unique_attribute: String,
    name_attribute: Option<String>,
    #[serde(default = "ObjectClass::account")]
    pub(crate) object_class: ObjectClass,
    pub(crate) consumer_partition_of_topic: Option<String>,
    pub(crate) producer_name_of_topic: Option<String>,
    pub(crate) verification_result_topic: Option<String>,
    pub(crate) verification_schema: Option<Json>,
    check_offset_value: Option<bool>,
    #[serde(default)]
    pub(crate) auto_commit: bool,
    consumer_max_records: Option<u64>,
    poll_timeout_ms: Option<u32>,
    request_timeout_ms: Option<u32>,
    date_field: Option<String>,
    date_format: Option<String>,
    date_max_age_sec: Option<u32>,
    date_max_future_sec: Option<u32>,
    #[serde(default)]
    version_rules: Vec<VersionRule>,
    pub(crate) delete_when: Option<DeleteWhen>,
    #[serde(default)]
    pub(crate) allow_partial_topic: bool,
    #[serde(default)]
    kafka_properties: Properties,
    #[serde(skip)]
    pub(crate) base: PathBuf,
}

#[derive(Clone, Default)]
struct Properties(BTreeMap<String, String>);

/// serde's own message would quote a value, which may be a secret.
impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wrong = |_| {
            serde::de::Error::custom("`kafkaProperties` must be a map from each property's name to its text")
        };
        BTreeMap::deserialize(deserializer).map(Self).map_err(wrong)
    }
}

/// Leaves the values out.
impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.keys().fmt(f)
    }
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $kind:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(self, value: $kind) -> Self {
            Self { $name: Some(value.into()), ..self }
        }
    )*};
}

impl Configuration {
    /// The required settings. `message_schema` is a JSON Schema, or the path of one as a string.
    pub fn new(
        bootstrap_servers: &str,
        topic: &str,
        group: &str,
        message_schema: impl Into<Json>,
        unique_attribute: &str,
    ) -> Self {
        Self {
            bootstrap_servers: bootstrap_servers.to_owned(),
            consumer_name_of_topic: topic.to_owned(),
            consumer_group_id: group.to_owned(),
            message_schema: message_schema.into(),
            unique_attribute: unique_attribute.to_owned(),
            name_attribute: None,
            object_class: ObjectClass::account(),
            consumer_partition_of_topic: None,
            producer_name_of_topic: None,
            verification_result_topic: None,
            verification_schema: None,
            check_offset_value: None,
            auto_commit: false,
            consumer_max_records: None,
            poll_timeout_ms: None,
            request_timeout_ms: None,
            date_field: None,
            date_format: None,
            date_max_age_sec: None,
            date_max_future_sec: None,
            version_rules: Vec::new(),
            delete_when: None,
            allow_partial_topic: false,
            kafka_properties: Properties::default(),
            base: PathBuf::new(),
        }
    }

    setters! {
        /// The field that gives an object's name: its UID unless set.
        name_attribute: &str,
        /// The partitions to read, such as `1,3-5`: all unless set.
        consumer_partition_of_topic: &str,
        /// Where error messages and a script's messages go.
        producer_name_of_topic: &str,
        /// Where a script's verification results go.
        verification_result_topic: &str,
        /// The JSON Schema of those, or its path.
        verification_schema: impl Into<Json>,
        /// Whether a position past a partition's end is moved to the end: yes unless set.
        check_offset_value: bool,
        /// The most records that one call reads: 500 unless set.
        consumer_max_records: u64,
        /// The silence that ends a call: 2,000 unless set.
        poll_timeout_ms: u32,
        /// How long one request may take: 10,000 unless set.
        request_timeout_ms: u32,
        /// A field that must hold a date near the present.
        date_field: &str,
        /// Its spelling, in the codes of strftime: RFC 3339 unless set.
        date_format: &str,
        /// How old it may be: any age unless set.
        date_max_age_sec: u32,
        /// How far ahead it may be: 300 unless set.
        date_max_future_sec: u32,
    }

    /// The class of the objects: `__ACCOUNT__` unless set.
    pub fn object_class(self, object_class: ObjectClass) -> Self {
        Self { object_class, ..self }
    }

    /// Whether a query commits past the records that it has handled: no unless set.
    pub fn auto_commit(self, auto_commit: bool) -> Self {
        Self { auto_commit, ..self }
    }

    /// Makes a delete of each event whose `field` has one of `values`. Such an event needs nothing else but its UID.
    pub fn delete_when(self, field: &str, values: impl IntoIterator<Item = impl Into<Json>>) -> Self {
        let values = values.into_iter().map(Into::into).collect();
        Self { delete_when: Some(DeleteWhen { field: field.to_owned(), values }), ..self }
    }

    /// Whether lookups and listings go by what is left of a topic that retention has deleted from: no unless set. An identity
    /// whose records have all expired then counts as deleted.
    pub fn allow_partial_topic(self, allow_partial_topic: bool) -> Self {
        Self { allow_partial_topic, ..self }
    }

    /// Adds a rule for a field that holds a version.
    pub fn version_rule(mut self, rule: VersionRule) -> Self {
        self.version_rules.push(rule);
        self
    }

    /// Sets a property of librdkafka, such as `security.protocol`.
    pub fn kafka_property(mut self, name: &str, value: impl Into<String>) -> Self {
        self.kafka_properties.0.insert(name.to_owned(), value.into());
        self
    }

    /// Makes the paths of schemas start at `folder`.
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { base: folder.into(), ..self }
    }

    /// The settings by which records are validated.
    pub fn rules(&self) -> Rules {
        let Self {
            message_schema,
            unique_attribute,
            name_attribute,
            date_field,
            date_format,
            date_max_age_sec,
            date_max_future_sec,
            version_rules,
            base,
            ..
        } = self.clone();
        Rules {
            message_schema,
            unique_attribute,
            name_attribute,
            date_field,
            date_format,
            date_max_age_sec,
            date_max_future_sec,
            version_rules,
            base,
        }
    }

    pub(crate) fn repairs_offsets(&self) -> bool {
        self.check_offset_value.unwrap_or(true)
    }

    pub(crate) fn max_records(&self) -> u64 {
        self.consumer_max_records.unwrap_or(500)
    }

    pub(crate) fn poll_timeout(&self) -> Duration {
        Duration::from_millis(self.poll_timeout_ms.unwrap_or(2000).into())
    }

    pub(crate) fn cluster(&self) -> Result<Cluster> {
        // A little is kept back for making and closing the client.
        let patience = Duration::from_millis(self.request_timeout_ms.unwrap_or(10_000).into()) / 10 * 9;
        let cluster = Cluster::new(&self.bootstrap_servers).patience(patience);
        Ok(self
            .kafka_properties
            .0
            .iter()
            .try_fold(cluster, |cluster, (name, value)| cluster.property(name, value))?)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let is_input = |topic: &Option<String>| topic.as_ref() == Some(&self.consumer_name_of_topic);
        let (empty, zero, looped) = (
            "must not be empty",
            "must be more than zero",
            "must differ from `consumerNameOfTopic`, or the connector would read its own messages",
        );
        let faults = [
            ("bootstrapServers", empty, self.bootstrap_servers.trim().is_empty()),
            ("consumerNameOfTopic", empty, self.consumer_name_of_topic.is_empty()),
            ("consumerGroupId", empty, self.consumer_group_id.trim().is_empty()),
            ("objectClass", empty, self.object_class.name().trim().is_empty()),
            ("producerNameOfTopic", looped, is_input(&self.producer_name_of_topic)),
            ("verificationResultTopic", looped, is_input(&self.verification_result_topic)),
            ("consumerMaxRecords", zero, self.consumer_max_records == Some(0)),
            ("pollTimeoutMs", zero, self.poll_timeout_ms == Some(0)),
            (
                "requestTimeoutMs",
                "must be from 100 to 300000",
                self.request_timeout_ms.is_some_and(|millis| !(100..=300_000).contains(&millis)),
            ),
        ];
        faults
            .into_iter()
            .find(|(.., holds)| *holds)
            .map_or(Ok(()), |(key, problem, _)| Err(ConnectorError::setting(key, problem)))
    }
}
