//! How far a sink's output has got. It is the metadata of an offset in a group of the sink's own, committed in the
//! same transaction as the records.

use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::batch::Batch;
use crate::error::KafkaFault;

const VERSION: u8 = 1;

/// All batches before this one are in the topic, and so much of this one. Batches are committed in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Marker {
    pub(super) checkpoint: u64,
    worker: u64,
    pub(super) bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Metadata {
    version: u8,
    job: String,
    #[serde(flatten)]
    marker: Marker,
}

impl Marker {
    pub(super) fn within(batch: Batch, bytes: u64) -> Self {
        Self { checkpoint: batch.checkpoint, worker: batch.worker, bytes }
    }

    /// Past all the batches of `checkpoint`.
    pub(super) fn after(checkpoint: u64) -> Self {
        Self { checkpoint, worker: u32::MAX.into(), bytes: 0 }
    }

    pub(super) fn to_offsets(self, job: &str, topic: &str) -> KafkaResult<TopicPartitionList> {
        let mut offsets = TopicPartitionList::new();
        let mut only = offsets.add_partition(topic, 0);
        only.set_offset(Offset::Offset(self.checkpoint as i64))?;
        only.set_metadata(
            serde_json::to_string(&Metadata { version: VERSION, job: job.to_owned(), marker: self })
                .unwrap_or_default(),
        );
        Ok(offsets)
    }

    /// None if it is not this job's.
    pub(super) fn from_metadata(text: &str, job: &str) -> Result<Option<Self>, KafkaFault> {
        if !serde_json::from_str::<serde_json::Value>(text).is_ok_and(|metadata| metadata["job"] == job) {
            return Ok(None);
        }
        let known =
            serde_json::from_str::<Metadata>(text).ok().filter(|metadata| metadata.version == VERSION);
        known
            .map(|metadata| Some(metadata.marker))
            .ok_or(KafkaFault::Unreadable { what: "a Kafka sink's marker" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens_for_its_own_job_only() {
        let sample = r#"{"version":1,"job":"8ef5","checkpoint":3,"worker":1,"bytes":272}"#;
        assert_eq!(
            Marker::from_metadata(sample, "8ef5").unwrap(),
            Some(Marker { checkpoint: 3, worker: 1, bytes: 272 })
        );
        assert_eq!(Marker::from_metadata(sample, "other").unwrap(), None);
        let newer = Marker::from_metadata(r#"{"version":2,"job":"8ef5"}"#, "8ef5");
        flow_testkit::assert_mentions(newer.unwrap_err(), &["cannot read"]);
    }
}
