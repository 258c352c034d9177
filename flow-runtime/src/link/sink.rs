//! The end of a chain: one worker's writer of a sink.

use std::marker::PhantomData;

use flow_checkpoint::engine::{Committer, Work};
use flow_core::engine::catch_panic;
use flow_core::{
    Attachment, Claim, Error, ErrorKind, Fallible, Message, Record, Result, Sink, SinkContext, SinkWriter,
};

use super::{Downstream, Link, Signal};
use crate::graph::{SinkStep, Wiring};
use crate::job::{Counted, Counter};

pub(crate) struct SinkNode<S, T>(pub(crate) S, pub(crate) PhantomData<fn(T)>);

impl<T, S: Sink<T>> Committer for SinkNode<S, T> {
    fn persist(&self, prepared: &[u8]) -> Fallible {
        self.0.persist(prepared)
    }

    fn commit(&self, prepared: &[u8], attachment: Option<&dyn Attachment>) -> Fallible {
        attachment.map_or_else(
            || self.0.commit(prepared),
            |attachment| self.0.commit_attached(prepared, attachment),
        )
    }
}

impl<T, S: Sink<T>> SinkStep for SinkNode<S, T> {
    fn open(&self, context: &SinkContext, claim: &Claim) -> Fallible {
        self.0.open(context, claim)
    }

    fn check_unused(&self) -> Fallible {
        self.0.check_unused()
    }

    fn abort_uncovered(&self, context: &SinkContext) -> Fallible {
        self.0.abort_uncovered(context)
    }
}

pub(crate) struct SinkLink<T> {
    name: String,
    writer: Box<dyn SinkWriter<T>>,
    worker: u32,
    written: Counter,
}

fn guarded<R>(name: &str, call: impl FnOnce() -> Fallible<R>) -> Result<R> {
    catch_panic(|| call().map_err(|error| Error::from_boxed(error, ErrorKind::Failed)))
        .map_err(|error| error.in_step(name))
}

impl<T: Record> SinkLink<T> {
    pub(crate) fn new(name: &str, sink: &impl Sink<T>, wiring: &Wiring<'_>) -> Result<Self> {
        let writer = guarded(name, || sink.writer(&wiring.run.sink_context(name, wiring.worker)))?;
        Ok(Self {
            name: name.to_owned(),
            writer,
            worker: wiring.worker as u32,
            written: wiring.run.counters.get(Counted::Written, name),
        })
    }
}

impl<T> Link for SinkLink<T> {
    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        match signal {
            Signal::Mark(_) => Ok(()),
            Signal::Flush(now) => guarded(&self.name, || self.writer.tick(*now)),
            Signal::Barrier(barrier, work) => {
                let prepared = guarded(&self.name, || self.writer.prepare(barrier.checkpoint, barrier.last))?;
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
        guarded(&self.name, || self.writer.write(&mut messages.drain(..)))
    }
}
