//! Topics as a source.

mod feed;
mod incoming;
mod losses;
mod partition;
mod position;
mod rations;
mod session;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use flow_core::engine::{Fleet, Locking};
use flow_core::{
    Fallible, Fetch, Lag, Partition, Positions, ReadFrom, Record, Slot, Source, SourceContext, Timestamp,
};
use flow_format::{Decoder, Json, Unframed};
use serde::de::DeserializeOwned;

use crate::Cluster;
use crate::error::KafkaFault;
use crate::questions::Offsets;
use position::Position;
use session::Session;

pub use incoming::Incoming;

/// Where a new job starts. A partition that appears later is read from its first record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the first record that is kept.
    #[default]
    Earliest,
    /// After the last.
    Latest,
    /// At the group's committed offsets or, where it has none, at the first record.
    Committed,
    /// The same, but after the last record where the group has none.
    CommittedOrLatest,
    /// At the first record with this timestamp or a later one.
    At(Timestamp),
}

/// Where a bounded read ends. That is fixed when the job is new.
#[derive(Clone)]
pub(crate) enum Stop {
    End,
    Committed,
    /// Before the first record with this timestamp or a later one.
    At(Timestamp),
    /// Before these, by partition.
    Offsets(Offsets),
}

/// Hands over what a record holds, or the record as a bad row.
type Read<T> = Box<dyn FnMut(&Incoming<'_>, &mut Fetch<'_, T>) -> Fallible + Send>;

#[derive(Clone)]
struct Options {
    cluster: Cluster,
    topics: Vec<String>,
    /// If there is one, it takes the place of `topics`.
    pattern: Option<regex::Regex>,
    group: Option<String>,
    start: Start,
    /// For the partitions that it has, it takes the place of `start`.
    start_offsets: Offsets,
    stop: Option<Stop>,
    accepted_losses: Vec<String>,
    slot: Option<Slot>,
}

/// Reads the committed records of one or more topics. Offsets are kept in checkpoints, and each partition has its
/// own watermark.
#[must_use]
pub struct KafkaSource<T> {
    options: Options,
    reader: Arc<dyn Fn() -> Read<T> + Send + Sync>,
    warnings: Arc<dyn Fn() -> Vec<String> + Send + Sync>,
    /// The bytes that it may read ahead.
    memory: AtomicUsize,
    /// That of the current run.
    session: Mutex<Option<Arc<Session>>>,
}

flow_core::debug_by_name!(<T> for KafkaSource<T>);

impl KafkaSource<()> {
    /// Reads JSON values as `T`. A tombstone reads as `null`, so it is `None` for an `Option` and otherwise a bad row.
    pub fn json<T: Record + DeserializeOwned>(cluster: impl Into<Cluster>, topic: &str) -> KafkaSource<T> {
        let mut json = Unframed::json(Json::new());
        KafkaSource::new(cluster, topic, move |record| json.decode(record.value().unwrap_or(b"null")))
    }
}

impl<T: Record> KafkaSource<T> {
    /// Makes each record a `T` with `read`, of which each partition gets a clone. An error makes the record a bad
    /// row, unless it is a [`flow_core::Error`], which fails the job.
    pub fn new(
        cluster: impl Into<Cluster>,
        topic: &str,
        mut read: impl FnMut(&Incoming<'_>) -> Fallible<T> + Clone + Send + Sync + 'static,
    ) -> Self {
        Self::flat(cluster, topic, move |record, values| read(record).map(|value| values.push(value)))
    }

    /// Reads values with `decoder`, and passes over tombstones.
    pub fn decoded(cluster: impl Into<Cluster>, topic: &str, decoder: impl Decoder<Record = T>) -> Self {
        let mut own = decoder.clone();
        let read = move |record: &Incoming<'_>, values: &mut Vec<T>| {
            record.value().map_or(Ok(()), |value| own.decode_all(value, values))
        };
        Self::flat(cluster, topic, read).warnings_of(decoder)
    }

    /// Like [`new`](Self::new), where a record holds any number of `T`, which `read` appends. If it fails, none of them counts.
    pub fn flat(
        cluster: impl Into<Cluster>,
        topic: &str,
        read: impl FnMut(&Incoming<'_>, &mut Vec<T>) -> Fallible + Clone + Send + Sync + 'static,
    ) -> Self {
        let reader = move || -> Read<T> {
            let mut read = read.clone();
            let mut values = Vec::new();
            Box::new(move |record, fetch| {
                values.clear();
                match read(record, &mut values) {
                    Ok(()) => {
                        let size = record.value().map_or(0, <[u8]>::len) / values.len().max(1);
                        values.drain(..).try_for_each(|value| fetch.push(value, size, record))
                    }
                    Err(error) if error.is::<flow_core::Error>() => Err(error),
                    Err(error) => fetch.reject(error, record),
                }
            })
        };
        Self {
            options: Options {
                cluster: cluster.into(),
                topics: vec![topic.to_owned()],
                group: None,
                start: Start::default(),
                start_offsets: Offsets::new(),
                pattern: None,
                stop: None,
                accepted_losses: Vec::new(),
                slot: None,
            },
            reader: Arc::new(reader),
            warnings: Arc::new(Vec::new),
            memory: AtomicUsize::new(0),
            session: Mutex::default(),
        }
    }

    /// Reads another topic too.
    pub fn and_topic(mut self, topic: &str) -> Self {
        self.options.topics.push(topic.to_owned());
        self
    }

    /// Commits each checkpoint's offsets to this group, for lag monitors and [`Start::Committed`]. A job resumes
    /// from its checkpoints, never from the group.
    pub fn group(mut self, group: &str) -> Self {
        self.options.group = Some(group.to_owned());
        self
    }

    /// Where a new job starts.
    pub fn start(mut self, start: Start) -> Self {
        self.options.start = start;
        self
    }

    /// Ends at the offsets at which the topics ended when the job was new. It waits for transactions that were open then.
    pub fn stop_at_end(mut self, stop: bool) -> Self {
        self.options.stop = stop.then_some(Stop::End);
        self
    }

    pub(crate) fn within(mut self, start_offsets: Offsets, stop: Option<Stop>) -> Self {
        (self.options.start_offsets, self.options.stop) = (start_offsets, stop);
        self
    }

    pub(crate) fn topics_like(mut self, pattern: Option<regex::Regex>) -> Self {
        self.options.pattern = pattern;
        self
    }

    /// Goes on past one loss of unread records, named as the job's error has named it. Any other loss still stops the job.
    pub fn skip_lost(mut self, loss: &str) -> Self {
        self.options.accepted_losses.push(loss.to_owned());
        self
    }

    /// Puts what `decoder` and its clones have found into the job's summary.
    pub fn warnings_of(self, decoder: impl Decoder) -> Self {
        Self { warnings: Arc::new(move || decoder.warnings()), ..self }
    }

    fn session(&self) -> Fallible<Arc<Session>> {
        match &mut *self.session.locked() {
            Some(session) => Ok(session.clone()),
            none => Ok(none
                .insert(Arc::new(Session::new(self.options.clone(), self.memory.load(Relaxed), None)?))
                .clone()),
        }
    }
}

impl<T: Record> Source for KafkaSource<T> {
    type Record = T;

    fn resuming(&self, positions: Option<&Positions<'_>>) -> Fallible {
        if matches!(self.options.start, Start::Committed | Start::CommittedOrLatest)
            && self.options.group.is_none()
        {
            return Err(KafkaFault::NoGroup.boxed());
        }
        *self.session.locked() =
            Some(Arc::new(Session::new(self.options.clone(), self.memory.load(Relaxed), positions)?));
        Ok(())
    }

    fn set_memory(&self, bytes: usize) {
        self.memory.store(bytes, Relaxed);
    }

    fn partitions(&self) -> Fallible<Vec<String>> {
        Ok(self.session()?.list()?)
    }

    fn start_position(&self, partition: &str) -> Option<Vec<u8>> {
        Some(self.session().ok()?.start_of(partition)?.to_bytes())
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<T>>> {
        Ok(Box::new(partition::KafkaPartition::open(self.session()?, (self.reader)(), context)?))
    }

    fn seek(&self, partition: &str, _: Option<&[u8]>, place: &ReadFrom) -> Fallible<Option<Vec<u8>>> {
        Ok(Some(self.session()?.seek(partition, place)?.to_bytes()))
    }

    fn check_finished(&self, partition: &str, position: &[u8]) -> Fallible {
        let (topic, _) = position::parts_of(partition).map_err(KafkaFault::boxed)?;
        let stored = Position::from_bytes(position).map_err(KafkaFault::boxed)?;
        match stored.topic_id.zip(self.session()?.topic_id(topic)) {
            Some((old, new)) if old != new => {
                let reason = "the topic was made anew after this partition was read; read it with `--read-from SOURCE=start`";
                Err(KafkaFault::Read {
                    partition: partition.to_owned(),
                    offset: stored.next,
                    reason: reason.to_owned(),
                }
                .boxed())
            }
            _ => Ok(()),
        }
    }

    fn is_bounded(&self) -> bool {
        self.options.stop.is_some()
    }

    fn checkpointed(&self, positions: &Positions<'_>) {
        self.session().into_iter().for_each(|session| session.commit_for_monitors(positions));
    }

    fn lag(&self, partition: &str, position: Option<&[u8]>) -> Option<Lag> {
        self.session.locked().clone()?.lag(partition, position).map(Lag::Records)
    }

    fn warnings(&self) -> Vec<String> {
        (self.warnings)()
    }

    fn for_slot(&self, slot: Slot) -> Option<Self> {
        let options = Options { slot: Some(slot), ..self.options.clone() };
        Some(Self {
            options,
            reader: self.reader.clone(),
            warnings: self.warnings.clone(),
            memory: AtomicUsize::new(0),
            session: Mutex::default(),
        })
    }

    fn fleet(&self) -> Option<Arc<dyn Fleet>> {
        Some(Arc::new(self.options.cluster.clone()))
    }
}

/// Reads the values of one partition that nothing but this reader's checkpoints may trim.
pub(crate) fn log_reader(
    cluster: &Cluster,
    topic: &str,
    partition: i32,
    position: Option<&[u8]>,
    waker: &std::task::Waker,
) -> Fallible<Box<dyn Partition<Vec<u8>>>> {
    let source =
        KafkaSource::new(cluster.clone(), topic, |record| Ok(record.value().unwrap_or_default().to_vec()));
    let (name, start) = (position::name(topic, partition), Position::default().to_bytes());
    source.open(&SourceContext::new(&name, position.or(Some(&start)), waker))
}

pub(crate) fn offset_in(position: &[u8]) -> flow_core::Result<i64> {
    Ok(Position::from_bytes(position)?.next)
}
