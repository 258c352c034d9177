//! Kafka as the cluster of a job with slots: one topic carries its shuffles, and a consumer group on another, which
//! stays empty, hands the slots out.

mod group;
mod topics;

use std::sync::Arc;
use std::task::Waker;

use flow_core::engine::{Fleet, Frame, Membership, SharedJob};
use flow_core::{Fallible, Partition, Sink};

use crate::source::{log_reader, offset_in};
use crate::{Cluster, KafkaSink, MissingMarker};
use topics::Topics;

/// Room for the largest row that a document takes by default.
const MAX_FRAME_BYTES: &str = "20000000";

impl Fleet for Cluster {
    fn check_name(&self, job: &SharedJob) -> Fallible {
        Ok(Topics::new(self, job)?.refuse_namesakes(self.topics(&self.consumer(None)?)?)?)
    }

    fn join(&self, job: &SharedJob, is_new: bool) -> Fallible<Box<dyn Membership>> {
        let topics = Topics::new(self, job)?;
        if is_new {
            topics.create()?;
        }
        topics.check()?;
        Ok(Box::new(group::Member::join(self, &topics::name(job, "slots"))?))
    }

    fn sink(&self, job: &SharedJob) -> Fallible<Arc<dyn Sink<Frame>>> {
        let cluster = self
            .clone()
            .property("message.max.bytes", MAX_FRAME_BYTES)?
            .property("compression.type", "lz4")?;
        let sink = KafkaSink::new(cluster, &topics::name(job, "shuffle"), |frame: &Frame, out| {
            out.partition(frame.slot.into());
            out.value().extend_from_slice(&frame.bytes);
            Ok(())
        });
        // Readers know a repeated frame by its number.
        Ok(Arc::new(sink.missing_marker(MissingMarker::Replay)))
    }

    fn read(
        &self,
        job: &SharedJob,
        slot: u16,
        position: Option<&[u8]>,
        waker: &Waker,
    ) -> Fallible<Box<dyn Partition<Vec<u8>>>> {
        log_reader(self, &topics::name(job, "shuffle"), slot.into(), position, waker)
    }

    fn trim(&self, job: &SharedJob, slot: u16, position: &[u8]) -> Fallible {
        Ok(Topics::new(self, job)?.trim(slot.into(), offset_in(position)?)?)
    }

    fn remove(&self, job: &SharedJob) -> Fallible {
        Ok(Topics::new(self, job)?.delete()?)
    }
}
