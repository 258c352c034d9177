//! Checkpoints and two-phase commit for a loop of the caller's own.
//!
//! It follows the protocol of a job with one worker, so every sink works as it does there. After any failure it takes no
//! more checkpoints, since a sink may have lost what was written since the last one.

mod builder;
mod error;
mod sink;

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::{Barrier, ErrorKind, Result};

use crate::chain::check_claim;
use crate::manifest::{Manifest, OWN_BYTES, Piece, Status};
use crate::session::Session;
use crate::storage::Storage;
use crate::threads::Threads;
pub use builder::CheckpointerBuilder;
use error::CheckpointerError;
use sink::AnySink;
pub use sink::SinkHandle;

/// The contents are a part of the manifest, which is written whole at each checkpoint.
const MAX_CONTENTS: usize = 16 << 20;

/// Stores some bytes of yours together with what you have written to sinks, so that both count or neither does.
///
/// Put into the bytes how far you have read, and whatever you need to go on from there. After a crash, go on from
/// [`restored`](Self::restored), and each record reaches an exactly-once sink once. One process owns a location at a time: a
/// later claim makes this one's next checkpoint fail with [`ErrorKind::Replaced`]. Its calls block.
///
/// ```
/// use flow_checkpoint::{Checkpointer, Location};
/// use flow_core::Timestamp;
///
/// let (location, sink) = (Location::in_memory(), flow_testkit::TestSink::new());
/// let mut builder = Checkpointer::builder("numbers");
/// let out = builder.sink("out", sink.clone());
/// let mut checkpointer = builder.claim(&location)?;
///
/// out.write(Timestamp::default(), 1)?;
/// sink.output().assert_empty();
/// checkpointer.checkpoint("next: 2")?;
/// sink.output().assert_values([1]);
///
/// let mut successor = Checkpointer::builder("numbers");
/// successor.sink("out", sink.clone());
/// assert_eq!(successor.claim(&location)?.restored(), Some(&b"next: 2"[..]));
/// # Ok::<(), flow_core::Error>(())
/// ```
pub struct Checkpointer {
    session: Session,
    storage: Arc<dyn Storage>,
    sinks: BTreeMap<String, Arc<dyn AnySink>>,
    claimed: Manifest,
    last_checkpoint: u64,
    has_failed: bool,
    threads: Arc<Threads>,
}

flow_core::debug_by_name!(for Checkpointer);

impl Checkpointer {
    /// Starts one. Its checkpoints carry `name`, so that another program cannot resume from them by mistake.
    pub fn builder(name: &str) -> CheckpointerBuilder {
        CheckpointerBuilder::new(name)
    }

    /// The contents of the checkpoint that it resumed from, all of whose output is committed. None at the first start.
    pub fn restored(&self) -> Option<&[u8]> {
        self.claimed.own_bytes()
    }

    /// Stores `contents`, of up to 16 MiB, with all that has been written to the sinks, and then commits that.
    ///
    /// It tries for some seconds to get over an outage. After an error, claim the location again: only that can tell whether
    /// this checkpoint counts.
    pub fn checkpoint(&mut self, contents: impl Into<Vec<u8>>) -> Result<()> {
        self.take(contents.into(), Status::Running)
    }

    /// Takes a last checkpoint, which also commits what a sink keeps open, such as a file that is not yet due to roll.
    ///
    /// Dropping a checkpointer is safe too, but is like a crash: what came after its last checkpoint does not count.
    pub fn close(mut self, contents: impl Into<Vec<u8>>) -> Result<()> {
        self.take(contents.into(), Status::Stopped)
    }

    fn take(&mut self, contents: Vec<u8>, status: Status) -> Result<()> {
        if contents.len() > MAX_CONTENTS {
            return Err(CheckpointerError::TooLarge { bytes: contents.len(), limit: MAX_CONTENTS }.into());
        }
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(CheckpointerError::FailedBefore.into());
        }
        self.last_checkpoint += 1;
        let Err(error) = self.prepare_and_store(contents, status) else {
            self.has_failed = false;
            return Ok(());
        };
        self.sinks.values().for_each(|sink| sink.stop_writing());
        // A successor cleans up under a stale owner, so for that any error is a mere symptom.
        match self.threads.block_on(|| check_claim(&*self.storage, self.claimed.claim())) {
            Err(replaced) if replaced.kind() == ErrorKind::Replaced => Err(replaced),
            _ => Err(error),
        }
    }

    fn prepare_and_store(&self, contents: Vec<u8>, status: Status) -> Result<()> {
        let barrier = Barrier::new(self.last_checkpoint, status != Status::Running);
        let mut work = Vec::new();
        for sink in self.sinks.values() {
            work.extend(sink.prepare(&barrier)?);
        }
        let piece = Piece { kind: OWN_BYTES.to_owned(), contents, ..Piece::default() };
        self.threads.block_on(|| self.session.store_and_commit(self.last_checkpoint, status, piece, work))
    }
}

/// Nothing that is written from now on could be committed, so a handle must not take it.
impl Drop for Checkpointer {
    fn drop(&mut self) {
        self.sinks.values().for_each(|sink| sink.stop_writing());
    }
}
