//! The end of a chain: one worker's writer of a sink.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use flow_checkpoint::engine::{Committer, Work};
use flow_core::engine::catch_panic;
use flow_core::{
    Attachment, Claim, Error, ErrorKind, Fallible, JobOrigin, Message, Messages, Prepared, Record, Result,
    Sink, SinkContext, SinkStart, SinkWriter, Slot,
};

use super::{Downstream, Link, Signal};
use crate::graph::SinkStep;
use crate::monitor::{Counter, Pulse};
use crate::run::Run;

type ForSlot<T> = Box<dyn Fn(Slot) -> Option<Arc<dyn Sink<T>>> + Send + Sync>;

pub(crate) struct SinkNode<T> {
    sink: Arc<dyn Sink<T>>,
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

    fn local_file(&self) -> Option<PathBuf> {
        self.sink.local_file()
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

pub(crate) struct SinkLink<T> {
    name: String,
    writer: Box<dyn SinkWriter<T>>,
    worker: u32,
    written: Counter,
    pulse: Arc<Pulse>,
}

fn guarded<R>(name: &str, call: impl FnOnce() -> Fallible<R>) -> Result<R> {
    catch_panic(|| call().map_err(|error| Error::from_boxed(error, ErrorKind::Failed)))
        .map_err(|error| error.in_step(name))
}

impl<T: Record> SinkLink<T> {
    /// A writer of the run's sink of this name.
    pub(crate) fn new(name: &str, worker: usize, written: Counter, run: &Run) -> Result<Self> {
        let Some(SinkNode::<T> { sink, .. }) =
            run.graph.sinks.get(name).and_then(|node| (&**node as &dyn Any).downcast_ref())
        else {
            unreachable!("the builder gives a sink and its stream one type")
        };
        let writer = guarded(name, || sink.writer(&run.sink_context(name, worker)))?;
        // A slot has one worker, whatever number its shuffles give themselves.
        let pulse = run.controls.pulse(worker % run.workers).clone();
        Ok(Self { name: name.to_owned(), writer, worker: worker as u32, written, pulse })
    }
}

impl<T> Link for SinkLink<T> {
    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        match signal {
            Signal::Mark(_) | Signal::Weight(_) => Ok(()),
            Signal::Flush(now) => guarded(&self.name, || self.writer.tick(*now)),
            Signal::Barrier(barrier, work) => {
                let passing = flow_core::Barrier::new(barrier.checkpoint, barrier.last);
                let prepared =
                    self.pulse.in_sink(|| guarded(&self.name, || self.writer.prepare(&passing)))?;
                work.extend(prepared.iter().map(|prepared| {
                    let work = Work {
                        sink: self.name.clone(),
                        checkpoint: barrier.checkpoint,
                        prepared: prepared.bytes().to_vec(),
                        still_open: prepared.is_open(),
                        worker: self.worker,
                        attachment: None,
                    };
                    (work, prepared.attachment().cloned())
                }));
                Ok(())
            }
        }
    }

    fn has_room(&mut self) -> bool {
        true
    }
}

impl<T> Downstream<T> for SinkLink<T> {
    fn push(&mut self, messages: &mut Vec<Message<T>>) -> Result<()> {
        self.written.add(messages.len());
        self.pulse.in_sink(|| guarded(&self.name, || self.writer.write(messages.into())))
    }
}
