//! The partitions that the connector may read.

use std::ops::RangeInclusive;

use flow_connector_kafka::engine::TopicReader;

use crate::error::Fault;
use crate::{Configuration, ConnectorError, Result};

pub(crate) struct Partitions {
    topic: String,
    /// None for all.
    chosen: Option<Vec<RangeInclusive<i32>>>,
}

impl Partitions {
    pub(crate) fn new(configuration: &Configuration) -> Result<Self> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
                .filter(|range: &RangeInclusive<i32>| !range.is_empty())
        };
        let parse = |text: &str| {
            let wrong = || {
                ConnectorError::setting(
                    "consumerPartitionOfTopic",
                    format_args!("must be numbers and rising ranges, as in 1,3-5, not {text:.80?}"),
                )
            };
            text.split(',').map(range).collect::<Option<_>>().ok_or_else(wrong)
        };
        let chosen = configuration.consumer_partition_of_topic.as_deref().map(parse).transpose()?;
        Ok(Self { topic: configuration.consumer_name_of_topic.clone(), chosen })
    }

    /// Fails if one that is configured does not exist.
    pub(crate) fn list(&self, reader: &TopicReader) -> Result<Vec<i32>> {
        let mut all = reader.partitions()?;
        all.sort_unstable();
        if let Some(chosen) = &self.chosen {
            chosen.iter().try_for_each(|range| self.require((*range.end()).into(), &all))?;
            all.retain(|partition| chosen.iter().any(|range| range.contains(partition)));
        }
        Ok(all)
    }

    pub(crate) fn require(&self, partition: i64, known: &[i32]) -> Result<()> {
        if known.iter().any(|&one| i64::from(one) == partition) {
            return Ok(());
        }
        Err(Fault::NoPartition { topic: self.topic.clone(), partition, known: known.to_vec() }.into())
    }
}
