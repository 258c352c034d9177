//! A two-phase sink in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use flow_core::engine::Locking;
use flow_core::{
    Barrier, Error, ErrorKind, Fallible, Message, Messages, Prepared, Record, Sink, SinkContext, SinkWriter,
};

use crate::{Random, TestOutput};

/// The job's id, the claim, the checkpoint and the worker.
type WorkId = (String, u64, u64, usize);

#[derive(Debug, thiserror::Error)]
#[error("the work {id:?} was thrown away, though a checkpoint covers it")]
struct Lost {
    id: WorkId,
}

/// Collects what a job commits, exactly once. Clones are the same sink.
#[derive(Clone)]
pub struct TestSink<T>(Arc<Mutex<Store<T>>>);

flow_core::debug_by_name!(<T> for TestSink<T>);

struct Store<T> {
    prepared: BTreeMap<WorkId, Vec<Message<T>>>,
    done: BTreeSet<WorkId>,
    committed: Vec<Message<T>>,
    failures: (f64, Random),
}

impl<T: Record> Default for TestSink<T> {
    fn default() -> Self {
        let (prepared, done, committed) = Default::default();
        Self(Arc::new(Mutex::new(Store { prepared, done, committed, failures: (0.0, Random::new(0)) })))
    }
}

impl<T: Record> TestSink<T> {
    /// An empty sink.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes commits fail with this probability, half of them after they have taken effect.
    #[must_use]
    pub fn failing(self, probability: f64, seed: u64) -> Self {
        self.lock().failures = (probability, Random::new(seed));
        self
    }

    /// What has been committed so far.
    pub fn output(&self) -> TestOutput<T> {
        self.lock().committed.iter().cloned().collect()
    }

    /// For a job on real threads: waits until it has committed at least `count` records, and fails after two minutes.
    pub fn wait_for(&self, count: usize) -> Fallible {
        crate::wait_until(&format!("{count} records are committed"), || {
            Ok(self.lock().committed.len() >= count)
        })
    }

    fn lock(&self) -> MutexGuard<'_, Store<T>> {
        self.0.locked()
    }
}

impl<T: Record> Sink<T> for TestSink<T> {
    fn writer(&self, context: &SinkContext) -> Fallible<Box<dyn SinkWriter<T>>> {
        Ok(Box::new(Writer { sink: self.clone(), context: context.clone(), written: Vec::new() }))
    }

    fn commit(&self, prepared: &[u8]) -> Fallible {
        let (id, store): (WorkId, _) = (serde_json::from_slice(prepared)?, &mut *self.lock());
        let fails = store.failures.1.chance(store.failures.0);
        if (!fails || store.failures.1.chance(0.5)) && !store.done.contains(&id) {
            store.committed.extend(
                store
                    .prepared
                    .remove(&id)
                    .ok_or_else(|| Error::new(ErrorKind::Damaged, Lost { id: id.clone() }))?,
            );
            store.done.insert(id);
        }
        if fails { Err("the commit failed, as the test asked".into()) } else { Ok(()) }
    }

    fn for_slot(&self, _: flow_core::Slot) -> Option<Self> {
        Some(self.clone())
    }

    fn abort_uncovered(&self, context: &SinkContext) -> Fallible {
        self.lock()
            .prepared
            .retain(|(job, claim, ..), _| job != context.job_id() || *claim >= context.claim_number());
        Ok(())
    }
}

struct Writer<T> {
    sink: TestSink<T>,
    context: SinkContext,
    written: Vec<Message<T>>,
}

impl<T: Record> SinkWriter<T> for Writer<T> {
    fn write(&mut self, messages: Messages<'_, T>) -> Fallible {
        self.written.extend(messages);
        Ok(())
    }

    fn prepare(&mut self, barrier: &Barrier) -> Fallible<Vec<Prepared>> {
        let checkpoint = barrier.checkpoint();
        if self.written.is_empty() {
            return Ok(Vec::new());
        }
        let id = (
            self.context.job_id().to_owned(),
            self.context.claim_number(),
            checkpoint,
            self.context.worker(),
        );
        let prepared = Prepared::new(serde_json::to_vec(&id)?);
        self.sink.lock().prepared.insert(id, std::mem::take(&mut self.written));
        Ok(vec![prepared])
    }
}
