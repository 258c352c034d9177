//! A new job looks for the markers of earlier ones, since it may be one of them that has lost its checkpoints.

use std::time::Duration;

use flow_core::{Fallible, JobOrigin, SinkStart};

use rdkafka::consumer::Consumer;

use super::{Options, marker};
use crate::error::KafkaFault;
use crate::native;

pub(super) fn check_start(options: &Options, start: &SinkStart) -> Fallible {
    let (reached, when) = match start.origin() {
        _ if start.is_fresh() => return Ok(()),
        JobOrigin::Nothing => (0, ""),
        JobOrigin::Savepoint { checkpoint, .. } => (*checkpoint, " past the savepoint"),
        _ => return Ok(()),
    };
    let Options { cluster, topic, id_prefix, .. } = options;
    let consumer = cluster.consumer(None)?;
    let partitions =
        cluster.partitions_of(consumer.client(), topic, || drop(consumer.poll(Duration::ZERO)))?;
    if cluster.high_watermarks(topic, &partitions)?.values().all(|end| *end == 0) {
        return Ok(());
    }
    let failed = |error| cluster.failure("look for earlier output", consumer.client(), &error);
    let suffix = format!("-{}", start.step());
    for group in
        cluster.until_settled(|| native::groups(consumer.client(), cluster.patience)).map_err(failed)?
    {
        let job = group.strip_prefix(id_prefix).and_then(|rest| rest.strip_suffix(&suffix));
        let Some(job) = job else { continue };
        let metadata = cluster
            .until_settled(|| native::committed_metadata(consumer.client(), &group, topic, cluster.patience));
        let marker = marker::from_metadata(&String::from_utf8_lossy(&metadata.map_err(failed)?), job);
        if marker.map_err(KafkaFault::boxed)?.is_some_and(|marker| marker.checkpoint() > reached) {
            return Err(KafkaFault::EarlierOutput { group, topic: topic.clone(), when }.boxed());
        }
    }
    Ok(())
}
