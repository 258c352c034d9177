//! A configuration that has been checked, with its schemas compiled. Every operation works from this.

use std::sync::Arc;

use flow_connector_kafka::Cluster;
use flow_connector_kafka::engine::TopicReader;
use flow_core::{Clock, SystemClock};

use crate::partitions::Partitions;
use crate::validation::Schema;
use crate::{Configuration, Result, Validator};

pub(crate) struct Settings {
    pub(crate) configuration: Configuration,
    pub(crate) cluster: Cluster,
    pub(crate) partitions: Partitions,
    pub(crate) validator: Validator,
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
        Ok(Self {
            cluster: configuration.cluster()?,
            partitions: Partitions::new(&configuration)?,
            validator: Validator::new(configuration.rules())?,
            verification: verification.transpose()?,
            clock: Arc::new(SystemClock),
            configuration,
        })
    }

    pub(crate) fn group_reader(&self) -> Result<TopicReader> {
        Ok(TopicReader::new(
            &self.cluster,
            &self.configuration.consumer_name_of_topic,
            Some(&self.configuration.consumer_group_id),
        )?)
    }
}
