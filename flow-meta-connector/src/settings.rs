//! A configuration that has been checked, with its schemas compiled. Every operation works from this.

use std::sync::Arc;

use flow_connector_kafka::engine::TopicReader;
use flow_connector_kafka::{Cluster, Incoming};
use flow_core::{Clock, SystemClock};

use crate::change::{Change, DeleteRule};
use crate::object::{ConnectorObject, Place};
use crate::partitions::Partitions;
use crate::rejection::Rejection;
use crate::schema::Layout;
use crate::validation::Schema;
use crate::{Configuration, Identity, Result, Validator};

pub(crate) struct Settings {
    pub(crate) configuration: Configuration,
    pub(crate) cluster: Cluster,
    pub(crate) partitions: Partitions,
    pub(crate) validator: Validator,
    pub(crate) layout: Layout,
    pub(crate) deletes: Option<DeleteRule>,
    pub(crate) verification: Option<Schema>,
    pub(crate) clock: Arc<dyn Clock>,
}

impl Settings {
    pub(crate) fn new(configuration: Configuration) -> Result<Self> {
        configuration.check()?;
        let verification = configuration
            .verification_schema
            .as_ref()
            .map(|schema| Schema::load("verificationSchema", schema, &configuration.base));
        let validator = Validator::new(configuration.rules())?;
        Ok(Self {
            cluster: configuration.cluster()?,
            partitions: Partitions::new(&configuration)?,
            layout: Layout::of(validator.schema()),
            validator,
            deletes: configuration.delete_when.as_ref().map(DeleteRule::new).transpose()?,
            verification: verification.transpose()?,
            clock: Arc::new(SystemClock),
            configuration,
        })
    }

    pub(crate) fn topic(&self) -> &str {
        &self.configuration.consumer_name_of_topic
    }

    pub(crate) fn place_of(&self, record: &Incoming<'_>) -> Place<'_> {
        Place { topic: self.topic(), partition: record.partition(), offset: record.offset() }
    }

    pub(crate) fn change_in(&self, record: &Incoming<'_>) -> Result<Change, Rejection> {
        Change::of(record, &self.validator, self.deletes.as_ref(), self.clock.now())
    }

    pub(crate) fn object(&self, identity: Identity, place: Place<'_>) -> ConnectorObject {
        ConnectorObject::valid(&self.configuration.object_class, identity, &self.layout, place)
    }

    /// It can only ask questions, and leaves no trace at the broker.
    pub(crate) fn inquirer(&self) -> Result<TopicReader> {
        Ok(TopicReader::new(&self.cluster, self.topic(), None)?)
    }

    pub(crate) fn group_reader(&self) -> Result<TopicReader> {
        Ok(TopicReader::new(
            &self.cluster,
            &self.configuration.consumer_name_of_topic,
            Some(&self.configuration.consumer_group_id),
        )?)
    }
}
