//! A sink's marker is the metadata of an offset, in a group of the sink's own.

use flow_checkpoint::Marker;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use crate::error::KafkaFault;

const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
struct Metadata {
    version: u8,
    job: String,
    #[serde(flatten)]
    marker: Marker,
}

pub(super) fn to_offsets(marker: Marker, job: &str, topic: &str) -> KafkaResult<TopicPartitionList> {
    let mut offsets = TopicPartitionList::new();
    let mut only = offsets.add_partition(topic, 0);
    only.set_offset(Offset::Offset(marker.checkpoint() as i64))?;
    let metadata = Metadata { version: VERSION, job: job.to_owned(), marker };
    only.set_metadata(serde_json::to_string(&metadata).unwrap_or_default());
    Ok(offsets)
}

/// None if it is not this job's.
pub(super) fn from_metadata(text: &str, job: &str) -> Result<Option<Marker>, KafkaFault> {
    if !serde_json::from_str::<serde_json::Value>(text).is_ok_and(|metadata| metadata["job"] == job) {
        return Ok(None);
    }
    let known = serde_json::from_str::<Metadata>(text).ok().filter(|metadata| metadata.version == VERSION);
    known
        .map(|metadata| Some(metadata.marker))
        .ok_or(KafkaFault::Unreadable { what: "a Kafka sink's marker" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens_for_its_own_job_only() {
        let sample = r#"{"version":1,"job":"8ef5","checkpoint":3,"worker":1,"bytes":272}"#;
        assert_eq!(from_metadata(sample, "8ef5").unwrap(), Some("v1-3-1-272".parse().unwrap()));
        assert_eq!(from_metadata(sample, "other").unwrap(), None);
        let newer = from_metadata(r#"{"version":2,"job":"8ef5"}"#, "8ef5");
        flow_testkit::assert_mentions(newer.unwrap_err(), &["cannot read"]);
    }
}
