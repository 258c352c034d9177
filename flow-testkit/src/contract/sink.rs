//! Takes a sink through three starts of one job, with repeated commits and an owner that has been replaced.

use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use flow_core::engine::{claim, sink_context, sink_start};
use flow_core::{
    Barrier, Clock, Error, ErrorKind, Fallible, JobOrigin, Message, Prepared, Record, Sink, SinkContext,
    SinkWriter, SystemClock,
};

use crate::diff::diff_unordered;

#[derive(Debug, thiserror::Error)]
enum Breach {
    #[error("the check needs at least three records")]
    TooFewRecords,
    #[error("the sink's output is wrong {when}:\n{difference}")]
    Output { when: &'static str, difference: String },
    #[error("the sink has failed {when}: {source}")]
    Failed { when: &'static str, source: flow_core::BoxError },
}

/// Checks that a sink is exactly once: nothing shows before its commit, a commit may be repeated by any process, work that no
/// checkpoint covers never shows, and an owner that was replaced cannot harm its successor's work.
///
/// `create` makes sinks for the same empty destination. `records` are at least three. `committed` reads back all that a reader
/// of the destination would see, in any order.
pub fn check_sink<T: Record + Debug, S: Sink<T>>(
    create: impl Fn() -> S,
    records: impl IntoIterator<Item = T>,
    committed: impl Fn() -> Fallible<Vec<T>>,
) -> Fallible {
    let records: Vec<_> = records.into_iter().collect();
    let third = records.len() / 3;
    if third == 0 {
        return Err(Breach::TooFewRecords.into());
    }
    let expect = |count: usize, when: &'static str| -> Fallible {
        let lines = |records: &[T]| records.iter().map(|record| format!("{record:?}")).collect();
        match diff_unordered(lines(&records[..count]), lines(&committed()?)) {
            Some(difference) => Err(Breach::Output { when, difference }.into()),
            None => Ok(()),
        }
    };
    let job = Job { id: format!("{:016x}", RandomState::new().hash_one(())), newest_claim: Arc::default() };

    let mut old = job.start(create(), 0, &[]).map_err(failed("at the first start"))?;
    let mut first = old.prepare(1, &records[..third])?;
    expect(0, "before any commit")?;
    first.retain(|work| !work.is_open());
    commit(&old.sink, &first).map_err(failed("at a commit"))?;
    commit(&old.sink, &first).map_err(failed("when a commit was repeated"))?;
    let second = old.prepare(2, &records[third..2 * third])?;
    // The third checkpoint is never stored.
    old.prepare(3, &records[2 * third..])?;

    let pending = [first, second].concat();
    let mut new = job.start(create(), 2, &pending).map_err(failed("when a new process repeated a commit"))?;
    expect(2 * third, "after repeated commits and a restart")?;
    let last = new.prepare(3, &records[2 * third..])?;

    // The old owner wakes up. It may fail, but must change nothing.
    let closed: Vec<_> = pending.into_iter().filter(|work| !work.is_open()).collect();
    drop(commit(&old.sink, &closed));
    drop(old.sink.abort_uncovered(&old.context));
    expect(2 * third, "after a replaced owner has committed again")?;
    drop((old, new));

    let stale = "after a replaced owner has cleaned up, which must spare the work of a higher claim";
    let _resumed = job.start(create(), 3, &last).map_err(failed(stale))?;
    expect(records.len(), stale)
}

/// Checks that an owner which has been replaced commits nothing, not even work that a checkpoint covers and that its successor has
/// not got to yet. It takes what [`check_sink`] takes.
#[doc(hidden)]
pub fn check_fencing<T: Record + Debug + PartialEq, S: Sink<T>>(
    create: impl Fn() -> S,
    records: &[T],
    committed: impl Fn() -> Fallible<Vec<T>>,
) -> Fallible {
    let job = Job { id: format!("{:016x}", RandomState::new().hash_one(())), newest_claim: Arc::default() };
    let mut old = job.start(create(), 0, &[])?;
    let work = old.prepare(1, records)?;
    let (new, ..) = job.open(create(), 1)?;
    assert!(commit(&old.sink, &work).is_err(), "the replaced owner has committed");
    assert_eq!(committed()?, []);
    commit(&new, &work)?;
    drop(commit(&old.sink, &work));
    crate::TestOutput::from(committed()?).assert_unordered(records.iter().cloned());
    Ok(())
}

fn failed(when: &'static str) -> impl FnOnce(flow_core::BoxError) -> Breach {
    move |source| Breach::Failed { when, source }
}

fn commit<T>(sink: &impl Sink<T>, work: &[Prepared]) -> Fallible {
    work.iter().try_for_each(|one| match one.attachment() {
        Some(attachment) => sink.commit_attached(one.bytes(), &**attachment),
        None => sink.commit(one.bytes()),
    })
}

struct Job {
    id: String,
    newest_claim: Arc<AtomicU64>,
}

/// One process of the job.
struct Owner<S, T> {
    writer: Box<dyn SinkWriter<T>>,
    sink: S,
    context: SinkContext,
}

impl Job {
    fn start<T, S: Sink<T>>(&self, sink: S, checkpoint: u64, pending: &[Prepared]) -> Fallible<Owner<S, T>> {
        let (sink, context) = self.open(sink, checkpoint)?;
        commit(&sink, pending)?;
        sink.abort_uncovered(&context)?;
        Ok(Owner { writer: sink.writer(&context)?, sink, context })
    }

    /// Takes the job over, and opens the sink.
    fn open<T, S: Sink<T>>(&self, sink: S, checkpoint: u64) -> Fallible<(S, SinkContext)> {
        let origin = if checkpoint == 0 { JobOrigin::Nothing } else { JobOrigin::Checkpoint };
        if origin == JobOrigin::Nothing {
            sink.check_unused()?;
        }
        sink.check_start(&sink_start("out", origin, false))?;
        let number = self.newest_claim.fetch_add(1, SeqCst) + 1;
        let newest = self.newest_claim.clone();
        let hold = claim(move || match newest.load(SeqCst) == number {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Replaced, "another process has taken the job over")),
        });
        let context = sink_context(&self.id, "out", number, checkpoint, 0);
        sink.open(&context, &hold)?;
        Ok((sink, context))
    }
}

impl<T: Record, S: Sink<T>> Owner<S, T> {
    fn prepare(&mut self, checkpoint: u64, records: &[T]) -> Fallible<Vec<Prepared>> {
        let now = SystemClock.now();
        let mut messages: Vec<_> = records.iter().map(|record| Message::new(now, record.clone())).collect();
        self.writer.tick(SystemClock.monotonic())?;
        self.writer.write((&mut messages).into())?;
        let work = self.writer.prepare(&Barrier::new(checkpoint, false))?;
        work.iter().try_for_each(|one| self.sink.persist(one.bytes()))?;
        Ok(work)
    }
}
