//! The thin shell of I/O around the [`Coordinator`], for one run of a job.

mod direct;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flow_core::engine::{FileContent, PendingSnapshot, SnapshotFile};
use flow_core::{Attachment, Error, ErrorKind, Fallible, Prepared, Result, Span, Timestamp};
use futures::future::{BoxFuture, Either, select};
use futures::lock::Mutex;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, Stream, StreamExt, TryFutureExt};

use crate::chain::Chain;
use crate::coordinator::{Action, Coordinator, Event, Policy};
use crate::copies::LocalCopies;
use crate::error::CheckpointError;
use crate::executor::{Executor, blocking};
use crate::files::{Uploader, download_attachment};
use crate::manifest::{Manifest, Piece, Status, Work};
use crate::retention::Retention;
use crate::storage::Storage;
use crate::writing::{Draft, Writing};

/// Clean-up lists the storage, which at short intervals would cost more than the checkpoints.
const CLEAN_UP_EVERY: Span = Span::seconds(1);

/// A start that fails begins again with the first pending work. With no second try, a sink that fails now and then would
/// never get through a long list of it.
const RECOVERY_RETRIES: usize = 3;

/// The second phase of a sink.
pub trait Committer: Send + Sync {
    fn persist(&self, prepared: &[u8]) -> Fallible;
    fn commit(&self, prepared: &[u8], attachment: Option<&dyn Attachment>) -> Fallible;
}

/// The running job, as the coordinator sees it.
pub trait Participants: Send + Sync {
    fn trigger(&self, checkpoint: u64, last: bool);
    /// What every checkpoint holds of the job as a whole.
    fn own_piece(&self) -> Piece;

    /// The work that is not yet committed, and whether sources must wait for it.
    fn backlog(&self, pending: &[Work], pauses_sources: bool);
    /// An attempt has ended: well, or in an outage that the job waits out.
    fn attempted(&self, attempt: Attempt<'_>, outage: Option<&Error>);
    /// A checkpoint has become durable.
    fn settled(&self, checkpoint: Settled<'_>);
}

/// Each reads as what it means for it to fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Attempt<'a> {
    #[error("a step is slow or stuck")]
    Collect,
    #[error("cannot store a checkpoint")]
    Store,
    #[error("cannot commit")]
    Commit { sink: &'a str },
}

pub struct Settled<'a> {
    pub manifest: &'a Manifest,
    pub uploaded_bytes: u64,
    pub took: Span,
}

/// A piece whose files may still be in the making.
pub struct PendingPiece {
    pub piece: Piece,
    pub files: Option<PendingSnapshot>,
}

/// Work, and what its sink has attached to it.
pub type Attached = (Work, Option<Arc<dyn Attachment>>);

/// What one worker's writer of `sink` has prepared at `checkpoint`, as a manifest holds it.
pub fn attached(sink: &str, checkpoint: u64, worker: u32, prepared: &Prepared) -> Attached {
    let work = Work {
        sink: sink.to_owned(),
        checkpoint,
        prepared: prepared.bytes().to_vec(),
        still_open: prepared.is_open(),
        worker,
        attachment: None,
    };
    (work, prepared.attachment().cloned())
}

/// The attachments of pending work, by its sink, checkpoint, worker and description.
type Attachments = BTreeMap<(String, u64, u32, Vec<u8>), Arc<dyn Attachment>>;

fn id_of(work: &Work) -> (String, u64, u32, Vec<u8>) {
    (work.sink.clone(), work.checkpoint, work.worker, work.prepared.clone())
}

fn attachment_name(work: &Work, attachment: &dyn Attachment) -> String {
    match attachment.lineage() {
        Some(lineage) => crate::files::name_in_lineage(lineage, attachment.size()),
        None => {
            format!("{}-{}-{:x}", work.checkpoint, work.worker, xxhash_rust::xxh3::xxh3_64(&work.prepared))
        }
    }
}

/// What the job tells the coordinator.
pub enum Report {
    Acknowledged { checkpoint: u64, task: usize, piece: Option<PendingPiece>, work: Vec<Attached> },
    CheckpointWanted,
    InputEnded,
    StopRequested,
    Failed(Error),
}

pub struct Session {
    writing: Arc<Mutex<Writing>>,
    executor: Arc<dyn Executor>,
    sinks: Arc<BTreeMap<String, Arc<dyn Committer>>>,
    policy: Policy,
    /// Held while one clean-up deletes, which does not keep the next checkpoint waiting.
    cleaning: Mutex<()>,
    resumed: u64,
}

enum Outcome {
    Stored(Result<()>),
    Committed(Work, Result<()>),
    Tick,
}

/// An error that waiting will not mend, whatever its kind.
struct Fatal(Error);

impl Session {
    /// `keep` is how many manifests clean-up leaves.
    pub fn new(
        chain: Chain,
        executor: Arc<dyn Executor>,
        sinks: BTreeMap<String, Arc<dyn Committer>>,
        policy: Policy,
        keep: usize,
        copies: Option<LocalCopies>,
        upload_memory: usize,
    ) -> Self {
        let mut uploader = Uploader::new(
            chain.storage.clone(),
            executor.clone(),
            chain.writer().data_prefix(),
            copies,
            upload_memory,
        );
        uploader.keep_only(chain.latest());
        let resumed = chain.latest().checkpoint;
        let (retention, cleaned_at) = (Retention::new(keep), Timestamp::MIN);
        let writing = Writing { chain, uploader, retention, cleaned_at, may_have_litter: true, unchanged: 0 };
        let (writing, cleaning) = (Arc::new(Mutex::new(writing)), Mutex::new(()));
        Self { writing, executor, sinks: Arc::new(sinks), policy, cleaning, resumed }
    }

    /// Commits the work that the claimed checkpoint covers, and records that it is done.
    pub async fn recover(&self) -> Result<()> {
        let mut writing = self.writing.lock().await;
        let pending = writing.chain.latest().pending.clone();
        // Work of a sink that is gone was refused, or dropped on purpose, before the claim.
        for work in pending.iter().filter(|work| self.sinks.contains_key(&work.sink)) {
            for retries_left in (0..=RECOVERY_RETRIES).rev() {
                match self.commit_stored(work, &*writing.chain.storage).await {
                    Err(error) if retries_left > 0 && error.kind() == ErrorKind::Unavailable => {
                        tracing::debug!("trying a pending commit again: {error}")
                    }
                    outcome => {
                        outcome?;
                        break;
                    }
                }
            }
        }
        if !pending.is_empty() {
            let settled = Manifest { pending: Vec::new(), ..writing.chain.latest().clone() };
            writing.chain.append(settled).await?;
        }
        let (storage, claim) = (writing.chain.storage.clone(), writing.chain.latest().claim());
        blocking(&*self.executor, move || {
            storage.sweep("", claim);
            Ok(())
        })
        .await?;
        drop(writing);
        // What an earlier owner left half uploaded may be what fills the disk.
        if claim > 1 {
            self.clean_up(true).await;
        }
        Ok(())
    }

    async fn commit_stored(&self, work: &Work, storage: &dyn Storage) -> Result<()> {
        let attachment = match &work.attachment {
            Some(file) => Some(Arc::new(download_attachment(storage, file).await?) as _),
            None => None,
        };
        self.commit(work, attachment).await
    }

    /// Coordinates `tasks` until the job has finished, stopped or failed.
    pub async fn run(
        &self,
        job: &dyn Participants,
        tasks: BTreeSet<usize>,
        reports: &mut (impl Stream<Item = Report> + Unpin + Send),
    ) -> Result<Status> {
        let mut coordinator = Coordinator::new(self.policy, tasks, self.resumed, self.executor.monotonic());
        let mut under_way = FuturesUnordered::<BoxFuture<'_, Result<Outcome, Fatal>>>::new();
        let (mut pieces, mut collecting, mut started) = (Vec::new(), 0, self.executor.monotonic());
        let (mut last_error, mut attachments) = (None, Attachments::new());
        loop {
            let mut tick = self.executor.sleep_until(coordinator.next_tick());
            let next = std::future::poll_fn(|cx| match (reports.poll_next_unpin(cx), &mut under_way) {
                (std::task::Poll::Ready(report), _) => Either::Left(report).into(),
                (_, under_way) => match under_way.poll_next_unpin(cx) {
                    std::task::Poll::Ready(Some(outcome)) => Either::Right(outcome).into(),
                    _ => tick.poll_unpin(cx).map(|()| Either::Right(Ok(Outcome::Tick))),
                },
            });
            let event = match next.await {
                Either::Left(Some(Report::Acknowledged { checkpoint, task, piece, work })) => {
                    pieces.extend(piece.filter(|_| checkpoint == collecting));
                    attachments.extend(
                        work.iter().filter_map(|(work, attachment)| Some((id_of(work), attachment.clone()?))),
                    );
                    Event::Acknowledged {
                        checkpoint,
                        task,
                        work: work.into_iter().map(|(work, _)| work).collect(),
                    }
                }
                Either::Left(Some(Report::CheckpointWanted)) => Event::CheckpointWanted,
                Either::Left(Some(Report::InputEnded)) => Event::InputEnded,
                Either::Left(Some(Report::StopRequested)) => Event::StopRequested,
                Either::Left(Some(Report::Failed(error))) | Either::Right(Err(Fatal(error))) => {
                    return Err(error);
                }
                Either::Left(None) => {
                    return Err(Error::new(ErrorKind::Failed, "the job's workers are gone"));
                }
                Either::Right(Ok(Outcome::Tick)) => Event::Tick,
                Either::Right(Ok(Outcome::Stored(outcome))) => {
                    let durable = tolerate(outcome, Attempt::Store, job, &mut last_error)?;
                    // A failed upload leaves parts behind, which would keep a full disk full.
                    under_way.push(self.clean_up(false).map(|()| Ok(Outcome::Tick)).boxed());
                    Event::Stored { durable }
                }
                Either::Right(Ok(Outcome::Committed(work, outcome))) => {
                    let done = tolerate(outcome, Attempt::Commit { sink: &work.sink }, job, &mut last_error)?;
                    if done {
                        attachments.remove(&id_of(&work));
                    }
                    Event::Committed { sink: work.sink, done }
                }
            };
            for action in coordinator.handle(event, self.executor.monotonic()) {
                match action {
                    Action::Trigger { checkpoint, last } => {
                        (collecting, started) = (checkpoint, self.executor.monotonic());
                        job.trigger(checkpoint, last);
                    }
                    Action::Abandon { checkpoint } => {
                        (pieces, collecting) = (Vec::new(), 0);
                        tolerate(Err(self.timed_out(checkpoint)), Attempt::Collect, job, &mut last_error)?;
                    }
                    Action::Store { checkpoint, pending, status, deadline } => {
                        // Work that was still open at an earlier checkpoint is never committed.
                        let needed: BTreeSet<_> = pending.iter().map(id_of).collect();
                        attachments.retain(|id, _| needed.contains(id));
                        let taken_at = self.executor.now() - (self.executor.monotonic() - started);
                        let (taken_at_millis, status) = (taken_at.as_millis(), status.into());
                        let outline =
                            Manifest { checkpoint, pending, status, taken_at_millis, ..Manifest::default() };
                        let pieces = std::mem::take(&mut pieces);
                        let store = self.store(
                            outline,
                            attachments.clone(),
                            pieces,
                            job.own_piece(),
                            started..deadline,
                            |done| job.settled(done),
                        );
                        under_way.push(store.map_ok(Outcome::Stored).boxed());
                    }
                    Action::Commit(work) => {
                        let commit = self.commit(&work, attachments.get(&id_of(&work)).cloned());
                        under_way.push(commit.map(|outcome| Ok(Outcome::Committed(work, outcome))).boxed());
                    }
                    Action::Close => {
                        under_way.push(self.close().map(|outcome| Ok(Outcome::Stored(outcome))).boxed())
                    }
                    Action::Exit(status) => {
                        drop(under_way);
                        self.clean_up(true).await;
                        return Ok(status);
                    }
                    Action::GiveUp => return Err(last_error.unwrap_or_else(|| self.timed_out(collecting))),
                }
            }
            job.backlog(coordinator.pending(), coordinator.is_backlogged());
        }
    }

    async fn store(
        &self,
        outline: Manifest,
        attachments: Attachments,
        mut pieces: Vec<PendingPiece>,
        own_piece: Piece,
        std::ops::Range { start: started, end: deadline }: std::ops::Range<Timestamp>,
        settled: impl FnOnce(Settled<'_>),
    ) -> Result<Result<()>, Fatal> {
        let checkpoint = outline.checkpoint;
        pieces.sort_by(|a, b| (&a.piece.step, a.piece.worker).cmp(&(&b.piece.step, b.piece.worker)));
        let durable = self.writing.lock().await.chain.latest().checkpoint;
        // After a failed sync or a failed write to RocksDB, nothing says what reached the disk, so these are fatal.
        let new_work = outline.pending.iter().filter(|work| work.checkpoint > durable);
        let persisted: Vec<_> =
            new_work.map(|work| self.call_sink(work, |sink, prepared| sink.persist(prepared))).collect();
        let mut snapshots = Vec::new();
        for PendingPiece { piece, files } in pieces {
            let snapshot = match files {
                Some(files) => {
                    blocking(&*self.executor, files).await.map_err(|e| Fatal(e.in_step(&piece.step)))?
                }
                None => Default::default(),
            };
            snapshots.push((piece, snapshot));
        }
        futures::future::try_join_all(persisted).await.map_err(Fatal)?;

        snapshots.push((own_piece, Default::default()));
        let as_file = |work: &Work| {
            let attachment = attachments.get(&id_of(work))?.clone();
            let name = attachment_name(work, &*attachment);
            Some(SnapshotFile { name, immutable: true, content: FileContent::Attached(attachment) })
        };
        let draft = Draft { attachments: outline.pending.iter().map(as_file).collect(), outline, snapshots };
        let write = async {
            let mut writing = self.writing.lock().await;
            let before = writing.uploader.bytes_uploaded;
            let manifest = &writing.store(&draft).await?;
            let (uploaded_bytes, took) =
                (writing.uploader.bytes_uploaded - before, self.executor.monotonic() - started);
            settled(Settled { manifest, uploaded_bytes, took });
            Ok(())
        };
        Ok(self.within(deadline, checkpoint, write).await)
    }

    async fn close(&self) -> Result<()> {
        let mut writing = self.writing.lock().await;
        let latest = writing.chain.latest().clone();
        if latest.pending.is_empty() {
            return Ok(());
        }
        let (checkpoint, deadline) = (latest.checkpoint, self.executor.monotonic() + self.policy.time_limit);
        self.within(deadline, checkpoint, writing.chain.append(Manifest { pending: Vec::new(), ..latest }))
            .await
    }

    async fn clean_up(&self, regardless_of_time: bool) {
        let Some(_only_one) = self.cleaning.try_lock() else { return };
        let mut writing = self.writing.lock().await;
        let now = self.executor.monotonic();
        if !regardless_of_time && (!writing.may_have_litter || now < writing.cleaned_at + CLEAN_UP_EVERY) {
            return;
        }
        (writing.cleaned_at, writing.may_have_litter) = (now, false);
        let (storage, checkpoint) = (writing.chain.storage.clone(), writing.chain.latest().checkpoint);
        let clean = async move {
            let Writing { chain, uploader, retention, .. } = &mut *writing;
            let unneeded = retention.unneeded(chain, uploader, now).await?;
            drop(writing);
            unneeded.delete(&*storage).await
        };
        if let Err(error) = self.within(now + self.policy.time_limit, checkpoint, clean).await {
            tracing::warn!("old checkpoints stay for now: {error}");
        }
    }

    async fn within(
        &self,
        deadline: Timestamp,
        checkpoint: u64,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        match select(std::pin::pin!(work), self.executor.sleep_until(deadline)).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(self.timed_out(checkpoint)),
        }
    }

    fn timed_out(&self, checkpoint: u64) -> Error {
        CheckpointError::TimedOut { checkpoint, limit: self.policy.time_limit }.into()
    }

    fn commit(&self, work: &Work, attachment: Option<Arc<dyn Attachment>>) -> BoxFuture<'static, Result<()>> {
        self.call_sink(work, move |sink, prepared| sink.commit(prepared, attachment.as_deref()))
    }

    fn call_sink(
        &self,
        work: &Work,
        call: impl FnOnce(&dyn Committer, &[u8]) -> Fallible + Send + 'static,
    ) -> BoxFuture<'static, Result<()>> {
        let (sink, prepared, name) =
            (self.sinks.get(&work.sink).cloned(), work.prepared.clone(), work.sink.clone());
        let called = blocking(&*self.executor, move || {
            sink.map_or(Ok(()), |sink| call(&*sink, &prepared))
                .map_err(|error| Error::from_boxed(error, ErrorKind::Unavailable))
        });
        called.map(move |outcome| outcome.map_err(|error| error.in_step(&name))).boxed()
    }
}

/// Whether it went well. An outage is logged and remembered; any other error ends the job.
fn tolerate(
    outcome: Result<()>,
    attempt: Attempt<'_>,
    job: &dyn Participants,
    last_error: &mut Option<Error>,
) -> Result<bool> {
    job.attempted(attempt, outcome.as_ref().err());
    match outcome {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            tracing::warn!("{attempt}, and will try again; nothing is lost: {error}");
            *last_error = Some(error);
            Ok(false)
        }
        Err(error) => Err(error),
    }
}
