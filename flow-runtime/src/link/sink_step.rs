//! A sink as the graph and the coordinator see it, whatever its type of record.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use flow_checkpoint::engine::Committer;
use flow_core::{
    Attachment, Claim, Fallible, JobOrigin, Messages, Prepared, Record, Sink, SinkContext, SinkStart,
    SinkWriter, Slot,
};

type ForSlot<T> = Box<dyn Fn(Slot) -> Option<Arc<dyn Sink<T>>> + Send + Sync>;

pub(crate) struct SinkNode<T> {
    pub(super) sink: Arc<dyn Sink<T>>,
    for_slot: Option<ForSlot<T>>,
}

impl<T: Record> SinkNode<T> {
    pub(crate) fn new(sink: impl Sink<T>) -> Self {
        let sink = Arc::new(sink);
        Self {
            sink: sink.clone(),
            for_slot: Some(Box::new(move |slot| Some(Arc::new(sink.for_slot(slot)?)))),
        }
    }

    pub(crate) fn of_one_run(sink: Arc<dyn Sink<T>>) -> Self {
        Self { sink, for_slot: None }
    }
}

impl<T: Record> Committer for SinkNode<T> {
    fn persist(&self, prepared: &[u8]) -> Fallible {
        self.sink.persist(prepared)
    }

    fn commit(&self, prepared: &[u8], attachment: Option<&dyn Attachment>) -> Fallible {
        attachment.map_or_else(
            || self.sink.commit(prepared),
            |attachment| self.sink.commit_attached(prepared, attachment),
        )
    }
}

impl<T: Record> SinkStep for SinkNode<T> {
    fn for_slot(&self, slot: Slot) -> Option<Arc<dyn SinkStep>> {
        Some(Arc::new(Self::of_one_run(self.for_slot.as_ref()?(slot)?)))
    }

    fn open(&self, context: &SinkContext, claim: &Claim) -> Fallible {
        self.sink.open(context, claim)
    }

    fn check_start(&self, start: &SinkStart) -> Fallible {
        if *start.origin() == JobOrigin::Nothing {
            self.sink.check_unused()?;
        }
        self.sink.check_start(start)
    }

    fn abort_uncovered(&self, context: &SinkContext) -> Fallible {
        self.sink.abort_uncovered(context)
    }

    fn finish(&self, context: &SinkContext) -> Fallible {
        self.sink.finish(context)
    }

    fn fleet(&self) -> Option<Arc<dyn flow_core::engine::Fleet>> {
        self.sink.fleet()
    }

    fn local_file(&self) -> Option<PathBuf> {
        self.sink.local_file()
    }

    fn is_standard_output(&self) -> bool {
        self.sink.is_standard_output()
    }

    fn record_type(&self) -> String {
        flow_core::engine::short_type_name::<T>()
    }

    fn discarding(&self) -> Arc<dyn SinkStep> {
        Arc::new(Self::new(Discard))
    }
}

struct Discard;

impl<T> Sink<T> for Discard {
    fn writer(&self, _: &SinkContext) -> Fallible<Box<dyn SinkWriter<T>>> {
        Ok(Box::new(Self))
    }

    fn for_slot(&self, _: Slot) -> Option<Self> {
        Some(Self)
    }
}

impl<T> SinkWriter<T> for Discard {
    fn write(&mut self, _: Messages<'_, T>) -> Fallible {
        Ok(())
    }

    fn prepare(&mut self, _: &flow_core::Barrier) -> Fallible<Vec<Prepared>> {
        Ok(Vec::new())
    }
}

pub(crate) trait SinkStep: Committer + Any {
    fn for_slot(&self, slot: Slot) -> Option<Arc<dyn SinkStep>>;
    fn open(&self, context: &SinkContext, claim: &flow_core::Claim) -> Fallible;
    fn check_start(&self, start: &SinkStart) -> Fallible;
    fn finish(&self, context: &SinkContext) -> Fallible;
    fn fleet(&self) -> Option<Arc<dyn flow_core::engine::Fleet>>;
    fn local_file(&self) -> Option<PathBuf>;
    fn is_standard_output(&self) -> bool;
    fn record_type(&self) -> String;
    /// A sink of the same type of record that keeps nothing.
    fn discarding(&self) -> Arc<dyn SinkStep>;
    fn abort_uncovered(&self, context: &SinkContext) -> Fallible;
}
