//! A new job looks for the markers of earlier ones, since it may be one of them that has lost its checkpoints. A job that
//! resumes looks for that of a later one, which has started from its savepoint.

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
        _ => return check_not_succeeded(options, start),
    };
    let Options { cluster, topic, .. } = options;
    let consumer = cluster.consumer(None)?;
    let partitions =
        cluster.partitions_of(consumer.client(), topic, || drop(consumer.poll(Duration::ZERO)))?;
    if cluster.high_watermarks(topic, &partitions)?.values().all(|end| *end == 0) {
        return Ok(());
    }
    match markers(options, start, |_| true)?.into_iter().find(|other| other.checkpoint > reached) {
        Some(Written { group, .. }) => {
            Err(KafkaFault::EarlierOutput { group, topic: topic.clone(), when }.boxed())
        }
        None => Ok(()),
    }
}

fn check_not_succeeded(options: &Options, start: &SinkStart) -> Fallible {
    let relatives = markers(options, start, |job| start.is_related_to(job))?;
    relatives.iter().try_for_each(|other| start.check_not_succeeded_by(&other.job, other.checkpoint))
}

/// How far one job has written to the topic.
struct Written {
    group: String,
    job: String,
    checkpoint: u64,
}

/// Those that sinks of this name have left, in the jobs that are `wanted`.
fn markers(options: &Options, start: &SinkStart, wanted: impl Fn(&str) -> bool) -> Fallible<Vec<Written>> {
    let Options { cluster, topic, id_prefix, .. } = options;
    let consumer = cluster.consumer(None)?;
    let failed = |error| cluster.failure("look for earlier output", consumer.client(), &error);
    let suffix = format!("-{}", start.step());
    let mut found = Vec::new();
    for group in
        cluster.until_settled(|| native::groups(consumer.client(), cluster.patience)).map_err(failed)?
    {
        let job = group.strip_prefix(id_prefix).and_then(|rest| rest.strip_suffix(&suffix));
        let Some(job) = job.filter(|job| wanted(job)).map(str::to_owned) else { continue };
        let metadata = cluster
            .until_settled(|| native::committed_metadata(consumer.client(), &group, topic, cluster.patience));
        let marker = marker::from_metadata(&String::from_utf8_lossy(&metadata.map_err(failed)?), &job);
        let marker = marker.map_err(KafkaFault::boxed)?;
        found.extend(marker.map(|marker| Written { group, job, checkpoint: marker.checkpoint() }));
    }
    Ok(found)
}
