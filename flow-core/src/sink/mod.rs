//! Where records go, in two phases.

#[doc(hidden)]
pub(crate) mod fleet;
#[doc(hidden)]
pub(crate) mod lineage;

use std::fmt;
use std::sync::Arc;

use crate::{Fallible, Message, Result, Slot};

/// A destination that takes part in checkpoints.
///
/// Each worker writes through a [`SinkWriter`] of its own, which at a checkpoint describes its work as
/// [`Prepared`] bytes. Once a checkpoint that holds them is durable, [`Sink::commit`] makes that work
/// visible. A sink that is at least once needs only `writer`.
///
/// Everything here but `writer` runs off the workers' threads, under no lock, and may block.
pub trait Sink<T>: Send + Sync + 'static {
    /// Makes the writer of one worker.
    fn writer(&self, context: &SinkContext) -> Fallible<Box<dyn SinkWriter<T>>>;

    /// Called before a job starts from nothing. Refuse here to mix with another job's output.
    fn check_unused(&self) -> Fallible {
        Ok(())
    }

    /// Called at each start before the job is claimed, and in a dry run, so it must change nothing. Refuse here what would
    /// repeat output, or fail later: a process that still runs the job is then left alone.
    fn check_start(&self, _start: &SinkStart) -> Fallible {
        Ok(())
    }

    /// Called at each start once the job has been claimed, before any commit or writer.
    fn open(&self, _context: &SinkContext, _claim: &Claim) -> Fallible {
        Ok(())
    }

    /// Does the slow part of making prepared work survive a crash, before its checkpoint is stored. It may be
    /// called again for the same work. A failure ends the job, which can then be resumed.
    fn persist(&self, _prepared: &[u8]) -> Fallible {
        Ok(())
    }

    /// Makes prepared work visible. Calls come in the order of preparation.
    ///
    /// The same bytes may come again, to this process or another, so a repeat must change nothing. A failure
    /// is tried again later, unless it is a [`crate::Error`] of a kind other than `Unavailable`.
    fn commit(&self, _prepared: &[u8]) -> Fallible {
        Ok(())
    }

    /// Takes the place of `commit` for work that has an [attachment](Prepared::attach).
    fn commit_attached(&self, prepared: &[u8], _attachment: &dyn Attachment) -> Fallible {
        self.commit(prepared)
    }

    /// Called at the start, once all that the checkpoint covers is committed: throws away what is left
    /// of this job's work under a **lower** [`SinkContext::claim_number`]. A higher one is a successor's.
    fn abort_uncovered(&self, _context: &SinkContext) -> Fallible {
        Ok(())
    }

    /// Called once all input has ended, and a checkpoint records that all work is committed. None is committed again.
    ///
    /// With slots, each slot's sink is told when that slot is done. Once all are, so is this one, which was never opened.
    fn finish(&self, _context: &SinkContext) -> Fallible {
        Ok(())
    }

    /// A name like those of the local files that it commits, so that no source of the job reads them back.
    #[doc(hidden)]
    fn local_file(&self) -> Option<std::path::PathBuf> {
        None
    }

    /// Whether it writes to standard output, where a progress line would get in the way.
    #[doc(hidden)]
    fn is_standard_output(&self) -> bool {
        false
    }

    /// The cluster that it writes to, if slots can go through that.
    #[doc(hidden)]
    fn fleet(&self) -> Option<std::sync::Arc<dyn fleet::Fleet>> {
        None
    }

    /// A sink like this one for `slot`, to which the slot is a job with an id of its own. Give it only if any machine
    /// can commit its work. Without it, a job with slots is refused.
    fn for_slot(&self, _slot: Slot) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }
}

/// Writes one worker's share of a stream, on that worker's thread.
pub trait SinkWriter<T>: Send {
    /// Takes the next records.
    fn write(&mut self, messages: Messages<'_, T>) -> Fallible;

    /// Called when input pauses, and several times a second, with the [monotonic](crate::Clock::monotonic) time.
    fn tick(&mut self, _now: crate::Timestamp) -> Fallible {
        Ok(())
    }

    /// Ends the work since the last call.
    fn prepare(&mut self, barrier: &Barrier) -> Fallible<Vec<Prepared>>;
}

/// The records of one [`SinkWriter::write`], in order.
#[derive(Debug)]
pub struct Messages<'a, T>(std::vec::Drain<'a, Message<T>>);

/// Takes them all out of the vector.
impl<'a, T> From<&'a mut Vec<Message<T>>> for Messages<'a, T> {
    fn from(messages: &'a mut Vec<Message<T>>) -> Self {
        Self(messages.drain(..))
    }
}

impl<T> Iterator for Messages<'_, T> {
    type Item = Message<T>;

    #[inline]
    fn next(&mut self) -> Option<Message<T>> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T> ExactSizeIterator for Messages<'_, T> {}

/// The place in a stream at which a checkpoint is taken.
#[derive(Debug, Clone)]
pub struct Barrier {
    checkpoint: u64,
    is_last: bool,
}

impl Barrier {
    /// That of `checkpoint`.
    pub fn new(checkpoint: u64, is_last: bool) -> Self {
        Self { checkpoint, is_last }
    }

    /// The checkpoint's number.
    pub fn checkpoint(&self) -> u64 {
        self.checkpoint
    }

    /// Whether the job ends or stops with it, so that nothing may stay open.
    pub fn is_last(&self) -> bool {
        self.is_last
    }
}

/// A description of written work, from which any process can commit it. It is stored in the checkpoint,
/// so keep it small and start it with a version.
#[derive(Debug, Clone)]
pub struct Prepared {
    attachment: Option<Arc<dyn Attachment>>,
    bytes: Vec<u8>,
    open: bool,
}

impl Prepared {
    /// Work that is complete, to be committed once the checkpoint is durable.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), open: false, attachment: None }
    }

    /// The part so far of work that goes on. It is committed only if the job resumes from this checkpoint;
    /// the writer describes it afresh at the next.
    pub fn still_open(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), open: true, attachment: None }
    }

    /// Has the checkpoint keep the work itself, for a destination that cannot hold it uncommitted. Its
    /// description must be unlike the others of its worker and checkpoint.
    #[must_use]
    pub fn attach(self, attachment: impl Attachment) -> Self {
        Self { attachment: Some(Arc::new(attachment)), ..self }
    }

    /// What is attached.
    #[doc(hidden)]
    pub fn attachment(&self) -> Option<&Arc<dyn Attachment>> {
        self.attachment.as_ref()
    }

    /// The description.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether it came from [`Prepared::still_open`].
    #[doc(hidden)]
    pub fn is_open(&self) -> bool {
        self.open
    }
}

/// Bytes of any size that are stored with a checkpoint until their work is committed.
pub trait Attachment: fmt::Debug + Send + Sync + 'static {
    /// How many there are.
    fn size(&self) -> u64;

    /// Fills `buffer` from `offset` on.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()>;

    /// For bytes that grow from one checkpoint to the next: a name that no others of this job and sink ever have. What an earlier
    /// checkpoint has stored under it is not uploaded again.
    fn lineage(&self) -> Option<&str> {
        None
    }
}

impl Attachment for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        std::io::Read::read_exact(&mut self.get(offset as usize..).unwrap_or_default(), buffer)
    }
}

/// This process's hold on the job, for a sink that fences through its destination.
#[derive(Clone)]
pub struct Claim(pub(crate) Arc<dyn Fn() -> Result<()> + Send + Sync>);

crate::debug_by_name!(for Claim);

impl Claim {
    /// Asks the checkpoints' storage, and fails if another process has taken the job over. It blocks, so it is not
    /// for writers, and it cannot be used in a `PipelineHarness`.
    pub fn check(&self) -> Result<()> {
        self.0()
    }
}

/// What a start goes on from.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobOrigin {
    /// It is a new job, which reads its input from the beginning.
    Nothing,
    /// It is a new job, which writes all that comes after a savepoint.
    #[non_exhaustive]
    Savepoint {
        /// The job that the savepoint is of.
        job_id: String,
        /// The savepoint's number. The new job's checkpoints go on from it.
        checkpoint: u64,
    },
    /// It resumes from its own checkpoints.
    Checkpoint,
}

impl JobOrigin {
    #[doc(hidden)]
    pub fn savepoint(job_id: &str, checkpoint: u64) -> Self {
        Self::Savepoint { job_id: job_id.to_owned(), checkpoint }
    }
}

/// A start that a sink is asked about.
#[derive(Debug, Clone)]
pub struct SinkStart {
    pub(crate) step: String,
    pub(crate) origin: JobOrigin,
    pub(crate) is_fresh: bool,
    /// The id and the checkpoint of the job, if it resumes.
    pub(crate) resumed: Option<(String, u64)>,
}

impl SinkStart {
    /// The sink's name in the pipeline.
    pub fn step(&self) -> &str {
        &self.step
    }

    /// What the job goes on from.
    pub fn origin(&self) -> &JobOrigin {
        &self.origin
    }

    /// Whether the user has asked to start over. Without that, a new job may be one whose checkpoints were lost.
    pub fn is_fresh(&self) -> bool {
        self.is_fresh
    }
}

/// Who is writing. With a checkpoint's number, these make a name that no other work has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SinkContext {
    pub(crate) job_id: String,
    pub(crate) step: String,
    pub(crate) claim: u64,
    pub(crate) worker: usize,
    pub(crate) resumed_from: u64,
}

impl SinkContext {
    /// The same from a job's first start to its end, and different for every job: 16 hexadecimal digits.
    pub fn job_id(&self) -> &str {
        &self.job_id
    }

    /// The sink's name in the pipeline.
    pub fn step(&self) -> &str {
        &self.step
    }

    /// Higher at each start of the job.
    pub fn claim_number(&self) -> u64 {
        self.claim
    }

    /// The checkpoint that this start resumed from; zero if none. Committed work of a later checkpoint under a
    /// lower claim means that checkpoints were lost, and that output is about to be repeated.
    pub fn resumed_from(&self) -> u64 {
        self.resumed_from
    }

    /// The worker's index, from zero.
    pub fn worker(&self) -> usize {
        self.worker
    }
}

#[doc(hidden)]
pub fn sink_context(job_id: &str, step: &str, claim: u64, resumed_from: u64, worker: usize) -> SinkContext {
    SinkContext { job_id: job_id.to_owned(), step: step.to_owned(), claim, worker, resumed_from }
}

#[doc(hidden)]
pub fn sink_start(step: &str, origin: crate::JobOrigin, is_fresh: bool) -> crate::SinkStart {
    crate::SinkStart { step: step.to_owned(), origin, is_fresh, resumed: None }
}

#[doc(hidden)]
pub fn claim(check: impl Fn() -> crate::Result<()> + Send + Sync + 'static) -> crate::Claim {
    crate::Claim(std::sync::Arc::new(check))
}
