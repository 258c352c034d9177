//! Claims a location, and finishes what its last owner has left.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use flow_core::engine::{sink_context, sink_start};
use flow_core::{Error, ErrorKind, Fallible, JobOrigin, Record, Result, Sink, Span};

use super::Checkpointer;
use super::error::CheckpointerError;
use super::sink::{AnySink, SinkHandle};
use crate::chain::{Chain, Writer, claim_of};
use crate::coordinator::Policy;
use crate::executor::blocking;
use crate::manifest::{Manifest, OWN_BYTES, Status};
use crate::session::{Committer, Session};
use crate::storage::{Location, Storage};
use crate::threads::Threads;

/// The caller chooses when to checkpoint, so only the time limit counts.
const POLICY: Policy = Policy { interval: Span::ZERO, time_limit: Span::minutes(10), origin: None };
const KEPT_MANIFESTS: usize = 2;
const UPLOAD_MEMORY: usize = 16 << 20;

/// The sinks and the options of a [`Checkpointer`].
#[must_use]
pub struct CheckpointerBuilder {
    name: String,
    sinks: BTreeMap<String, Arc<dyn AnySink>>,
    repeated_name: Option<String>,
    is_fresh: bool,
}

flow_core::debug_by_name!(for CheckpointerBuilder);

impl CheckpointerBuilder {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), sinks: BTreeMap::new(), repeated_name: None, is_fresh: false }
    }

    /// Adds a sink, whose work a later start finds again by `name`. Write through the handle once the location is claimed.
    pub fn sink<T: Record>(&mut self, name: &str, sink: impl Sink<T>) -> SinkHandle<T> {
        let handle = SinkHandle::new(name, sink);
        if self.sinks.insert(name.to_owned(), handle.as_any_sink()).is_some() {
            self.repeated_name = Some(name.to_owned());
        }
        handle
    }

    /// Starts over in place of resuming. Sinks may refuse to mix the output with what they hold.
    pub fn fresh(self, is_fresh: bool) -> Self {
        Self { is_fresh, ..self }
    }

    /// Takes `location` over from any earlier owner, commits what its last checkpoint covers, and throws away what it wrote
    /// after that. Whatever can be refused is refused first, and leaves a running owner alone.
    pub fn claim(self, location: &Location) -> Result<Checkpointer> {
        if let Some(name) = self.repeated_name {
            return Err(CheckpointerError::SameName { name }.into());
        }
        let threads = Threads::start()?;
        threads.block_on(|| self.start(location, &threads))
    }

    async fn start(self, location: &Location, threads: &Arc<Threads>) -> Result<Checkpointer> {
        let storage = location.open()?;
        let chain = self.take_over(&storage, threads).await?;
        let claimed = chain.latest().clone();
        let committers =
            self.sinks.iter().map(|(name, sink)| (name.clone(), sink.clone() as Arc<dyn Committer>));
        // If anything below fails, dropping this keeps the sinks that were opened from taking records.
        let checkpointer = Checkpointer {
            session: Session::new(
                chain,
                threads.clone(),
                committers.collect(),
                POLICY,
                KEPT_MANIFESTS,
                None,
                UPLOAD_MEMORY,
            ),
            storage: storage.clone(),
            sinks: self.sinks.clone(),
            last_checkpoint: claimed.checkpoint,
            claimed: claimed.clone(),
            has_failed: false,
            threads: threads.clone(),
        };

        let number = claimed.claim();
        let context = move |name: &str| sink_context(&claimed.job_id, name, number, claimed.checkpoint, 0);
        let hold = claim_of(storage, number);
        let same_context = context.clone();
        self.each_sink(threads, ErrorKind::Unavailable, move |name, sink| {
            sink.open(&same_context(name), &hold)
        })
        .await?;
        checkpointer.session.recover().await?;
        self.each_sink(threads, ErrorKind::Unavailable, move |name, sink| sink.start_writing(&context(name)))
            .await?;
        Ok(checkpointer)
    }

    async fn take_over(&self, storage: &Arc<dyn Storage>, threads: &Threads) -> Result<Chain> {
        // The sinks' checks may take longer than a live owner's checkpoints do, so a second try for the claim goes without.
        let sinks_are_checked = AtomicBool::new(false);
        let contents = async |newest: Option<Manifest>, writer: Writer| {
            let resumed = self.to_resume(newest, storage.name_of(""))?;
            if !sinks_are_checked.swap(true, Relaxed) {
                let origin = if resumed.is_some() { JobOrigin::Checkpoint } else { JobOrigin::Nothing };
                let is_fresh = self.is_fresh;
                let check = move |name: &str, sink: &dyn AnySink| {
                    sink.check_start(&sink_start(name, origin.clone(), is_fresh))
                };
                self.each_sink(threads, ErrorKind::Invalid, check).await?;
            }
            let job_id = format!("{:016x}", writer.token);
            Ok(Some(resumed.unwrap_or(Manifest {
                job_name: self.name.clone(),
                job_id,
                ..Manifest::default()
            })))
        };
        // The standard library seeds its hashers from the operating system.
        let token = RandomState::new().hash_one(std::process::id());
        let chain = Chain::claim(storage.clone(), token, self.is_fresh, &contents).await?;
        Ok(chain.unwrap_or_else(|| unreachable!("`contents` never leaves the location alone")))
    }

    /// The manifest to go on from, if there is one and nothing in it would be lost.
    fn to_resume(&self, newest: Option<Manifest>, location: String) -> Result<Option<Manifest>> {
        let Some(newest) = newest else { return Ok(None) };
        let foreign = |what: String| Err(CheckpointerError::Foreign { location, what }.into());
        if newest.status() == Status::Savepoint {
            return foreign("a savepoint".to_owned());
        }
        if !newest.is_of_checkpointer() {
            return foreign(format!("the checkpoints of the pipeline `{}`", newest.job_name));
        }
        if self.is_fresh {
            return Ok(None);
        }
        if newest.job_name != self.name {
            return foreign(format!("the checkpoints of `{}`, not of `{}`", newest.job_name, self.name));
        }
        if let Some(piece) = newest.pieces.iter().find(|piece| piece.kind != OWN_BYTES) {
            return Err(CheckpointerError::Unreadable { kind: piece.kind.clone() }.into());
        }
        match newest.pending.iter().find(|work| !self.sinks.contains_key(&work.sink)) {
            Some(work) => Err(CheckpointerError::UnknownSink { name: work.sink.clone() }.into()),
            None => Ok(Some(newest)),
        }
    }

    /// Makes a call that may block. An error of the sink's own gets `kind`.
    async fn each_sink(
        &self,
        threads: &Threads,
        kind: ErrorKind,
        call: impl Fn(&str, &dyn AnySink) -> Fallible + Clone + Send + 'static,
    ) -> Result<()> {
        for (name, sink) in &self.sinks {
            let (own_name, sink, call) = (name.clone(), sink.clone(), call.clone());
            let called = blocking(threads, move || {
                call(&own_name, &*sink).map_err(|error| Error::from_boxed(error, kind))
            });
            called.await.map_err(|error| error.in_step(name))?;
        }
        Ok(())
    }
}
