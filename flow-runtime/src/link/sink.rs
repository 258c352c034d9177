//! The end of a chain: one worker's writer of a sink.

use std::sync::Arc;

use flow_checkpoint::engine::attached;
use flow_core::engine::catch_panic;
use flow_core::{Error, ErrorKind, Fallible, Message, Record, Result, SinkWriter};

use super::sink_step::SinkNode;
use super::{Downstream, Link, Signal};
use crate::monitor::{Counter, Heartbeat};
use crate::run::RunContext;

pub(crate) struct SinkLink<T> {
    name: String,
    writer: Box<dyn SinkWriter<T>>,
    worker: u32,
    written: Counter,
    heartbeat: Arc<Heartbeat>,
}

fn guarded<R>(name: &str, call: impl FnOnce() -> Fallible<R>) -> Result<R> {
    catch_panic(|| call().map_err(|error| Error::from_boxed(error, ErrorKind::Failed)))
        .map_err(|error| error.in_step(name))
}

impl<T: Record> SinkLink<T> {
    /// A writer of the run's sink of this name.
    pub(crate) fn new(name: &str, worker: usize, written: Counter, run: &RunContext) -> Result<Self> {
        let Some(SinkNode::<T> { sink, .. }) = run.sinks.get(name).and_then(|node| node.downcast_ref())
        else {
            unreachable!("the builder gives a sink and its stream one type")
        };
        let writer = guarded(name, || sink.writer(&run.sink_context(name, worker)))?;
        // To their sink, each of a slot's shuffles is a worker. They take turns at the real ones.
        let heartbeat = run.controls.heartbeat(worker % run.workers).clone();
        Ok(Self { name: name.to_owned(), writer, worker: worker as u32, written, heartbeat })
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
                    self.heartbeat.in_sink(|| guarded(&self.name, || self.writer.prepare(&passing)))?;
                work.extend(
                    prepared.iter().map(|one| attached(&self.name, barrier.checkpoint, self.worker, one)),
                );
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
        self.heartbeat.in_sink(|| guarded(&self.name, || self.writer.write(messages.into())))
    }
}
