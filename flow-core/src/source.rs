//! Where records come from.

use std::task::Waker;

use crate::partition::Partition;
use crate::{Fallible, ReadFrom, Record, Slot};

/// A set of partitions, each a sequence of records that can be read again from a position.
///
/// The runtime deals the partitions to workers, keeps a watermark for each, and stores positions in
/// checkpoints.
pub trait Source: Send + Sync + 'static {
    /// What it yields.
    type Record: Record;

    /// The names of the partitions that exist now. A name finds its position again after a restart.
    ///
    /// Called at the start and, unless the source is bounded, about once a second after that, never on a
    /// worker's thread.
    fn partitions(&self) -> Fallible<Vec<String>>;

    /// Where a partition that was just listed for the first time starts. Give this if the start depends on when it
    /// is asked for, as "the latest" does: it is then in every checkpoint, even before the partition is opened.
    fn start_position(&self, _partition: &str) -> Option<Vec<u8>> {
        None
    }

    /// Opens a partition at a position that [`Partition::position`] gave, or else at its start.
    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<Self::Record>>>;

    /// Whether the job should end once the partitions listed at its start have ended.
    fn is_bounded(&self) -> bool;

    /// How many partitions may be open at once over all workers. Others are closed and reopened in turn.
    fn max_open(&self) -> usize {
        usize::MAX
    }

    /// Called at every start before `partitions`, with the positions that the checkpoint has; with none if it
    /// does not know this source. A start may call both twice, since it checks all it can before it takes the job over.
    fn resuming(&self, _positions: Option<&Positions<'_>>) -> Fallible {
        Ok(())
    }

    /// Called at a restart for a listed partition that had ended. Refuse here if it has changed since.
    fn check_finished(&self, _partition: &str, _position: &[u8]) -> Fallible {
        Ok(())
    }

    /// Whether what it reads is new at each start, as a pipe's input is. A finished job then cannot stand for another run.
    #[doc(hidden)]
    fn is_piped(&self, _partition: &str) -> bool {
        false
    }

    /// The position at which a listed partition, now at `current`, is read again from `place`.
    ///
    /// A source that gives none is read from its start. For a time, the runtime then passes over records until one has at
    /// least that event time. Offsets are refused.
    fn seek(
        &self,
        _partition: &str,
        _current: Option<&[u8]>,
        _place: &ReadFrom,
    ) -> Fallible<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Tells of positions that a durable checkpoint holds, for lag monitors. It must not block.
    fn checkpointed(&self, _positions: &Positions<'_>) {}

    /// How much of a partition comes after `position`, or after its start, if that is known. Metrics and progress
    /// bars ask this, several times a second at most and never on a worker's thread. It must not wait for a network.
    fn lag(&self, _partition: &str, _position: Option<&[u8]>) -> Option<Lag> {
        None
    }

    /// Something to tell the user when the job ends, such as a column that no row had.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// A source like this one that lists only the partitions of `slot`. Each must belong to exactly one, and keep its name
    /// so that a savepoint can move it to another. Give it only if any machine can go on from its positions. Without it, a
    /// job with slots is refused.
    fn for_slot(&self, _slot: Slot) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// The partitions that the last listing has found changed.
    #[doc(hidden)]
    fn stirred(&self) -> Vec<String> {
        Vec::new()
    }

    /// Called before `resuming`, with the bytes that it may take for reading ahead.
    #[doc(hidden)]
    fn set_memory(&self, _bytes: usize) {}

    /// Whether it would read a local file of this name, were there one.
    #[doc(hidden)]
    fn would_read(&self, _file: &std::path::Path) -> bool {
        false
    }

    #[doc(hidden)]
    fn fleet(&self) -> Option<std::sync::Arc<dyn crate::sink::fleet::Fleet>> {
        None
    }
}

/// Where a checkpoint has a source's partitions.
#[derive(Debug, Clone, Default)]
pub struct Positions<'a>(Vec<(&'a str, &'a [u8])>);

impl<'a> Positions<'a> {
    /// Each partition's name, and what its [`Partition::position`] gave.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        self.0.iter().copied()
    }
}

impl<'a> FromIterator<(&'a str, &'a [u8])> for Positions<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a [u8])>>(positions: I) -> Self {
        Self(positions.into_iter().collect())
    }
}

/// How much of a partition is yet to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Lag {
    /// So many records.
    Records(u64),
    /// So many bytes.
    Bytes(u64),
}

/// Which partition to open, and where.
#[derive(Debug)]
pub struct SourceContext<'a> {
    partition: &'a str,
    position: Option<&'a [u8]>,
    waker: &'a Waker,
}

impl<'a> SourceContext<'a> {
    /// Asks for `partition` at `position`.
    pub fn new(partition: &'a str, position: Option<&'a [u8]>, waker: &'a Waker) -> Self {
        Self { partition, position, waker }
    }

    /// A name from [`Source::partitions`].
    pub fn partition(&self) -> &'a str {
        self.partition
    }

    /// Where to go on from.
    pub fn position(&self) -> Option<&'a [u8]> {
        self.position
    }

    /// Wakes the worker when data arrives. A quiet partition is otherwise polled, less often the longer it is quiet.
    pub fn waker(&self) -> &'a Waker {
        self.waker
    }
}
