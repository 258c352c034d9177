//! Looks inside a running job: one key's state, a sample of a stream, and the rows that were set aside.
//!
//! Nothing here makes a worker wait. A question goes into a mailbox that the worker empties between batches, and rows
//! go into buffers that drop what does not fit.

mod mailbox;
mod set_aside;
mod tap;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use flow_core::engine::{Declarations, Locking, RecordType, short_type_name};
use flow_core::{BadRow, Error, ErrorKind, Key, Result, Schema, did_you_mean};
use flow_state::engine::StoredState;
use serde::Serialize;

pub(crate) use mailbox::{Answer, Mailbox};
pub(crate) use set_aside::Recorder;
pub use set_aside::SetAside;
pub(crate) use tap::TapPoint;
pub use tap::{Sample, Tap};

use crate::stored::{KeyState, StoredStep};

/// How long a read waits for its worker, which may be storing a full cache.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
enum LiveError {
    #[error("the job has no {what} `{name}`; {hint}")]
    Unknown { what: &'static str, name: String, hint: String },
    #[error("stream `{name}` carries {has}, and the condition is for {wanted}")]
    Type { name: String, has: String, wanted: String },
    #[error("no worker of this process has that key now: the job is starting, or the key is another slot's")]
    NotHere,
    #[error("the key's worker has not answered, since it is busy or has ended; try again")]
    NoAnswer,
    #[error("stream `{name}` has {limit} taps already; end one")]
    TooManyTaps { name: String, limit: usize },
}

impl From<LiveError> for Error {
    fn from(error: LiveError) -> Self {
        let is_wrong = matches!(error, LiveError::Unknown { .. } | LiveError::Type { .. });
        Self::new(if is_wrong { ErrorKind::Invalid } else { ErrorKind::Unavailable }, error)
    }
}

fn unknown<'a>(what: &'static str, name: &str, known: impl IntoIterator<Item = &'a String>) -> Error {
    LiveError::Unknown { what, name: name.to_owned(), hint: did_you_mean(name, known) }.into()
}

/// A keyed step, as a live read needs to know it.
#[doc(hidden)]
pub struct LiveStep {
    pub settings: BTreeMap<String, String>,
    pub key_columns: Option<Schema>,
    pub states: Vec<StoredState>,
}

/// The inside of a running job, from [`RunningJob::live`](crate::RunningJob::live). Clones are the same.
///
/// What it shows is not committed yet, so after a crash the job may go back and give something else. With slots, it knows
/// only those of this process.
#[derive(Clone)]
pub struct LiveJob(Arc<Inside>);

flow_core::debug_by_name!(for LiveJob);

struct Inside {
    is_on: AtomicBool,
    steps: BTreeMap<String, LiveStep>,
    streams: BTreeMap<String, Arc<TapPoint>>,
    /// Each step's `errors` and `late`, which can be tapped whether or not they are read.
    set_aside_streams: BTreeMap<String, Arc<TapPoint>>,
    set_aside: set_aside::Latest,
    /// One goes when its task does, as when a slot moves to another process.
    mailboxes: Mutex<Vec<Weak<Mailbox>>>,
}

impl LiveJob {
    /// What the keyed step `step` has for `key`, if anything. It blocks for five seconds at most, and never holds the job up.
    ///
    /// A key of several columns is a tuple.
    pub fn read(&self, step: &str, key: &impl Serialize) -> Result<Option<KeyState>> {
        self.read_key(step, Key::of(key)?)
    }

    /// Starts to sample a stream that has been made [tappable](crate::Stream::tappable), or a step's `STEP.errors` or
    /// `STEP.late`. Every stream of a document or a script is tappable.
    pub fn tap(&self, stream: &str) -> Result<Tap> {
        self.tap_point(stream)?.open(stream, Box::new(|_| true))
    }

    /// The same for the records that pass `keep`, which runs on the workers.
    pub fn tap_where<T: 'static>(
        &self,
        stream: &str,
        keep: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> Result<Tap> {
        let point = self.tap_point(stream)?;
        if point.record.id != std::any::TypeId::of::<T>() {
            let (name, has) = (stream.to_owned(), point.record.name.clone());
            return Err(LiveError::Type { name, has, wanted: short_type_name::<T>() }.into());
        }
        point.open(stream, Box::new(move |record: &dyn Any| record.downcast_ref().is_some_and(&keep)))
    }

    /// The latest twenty late rows and twenty bad rows of each step, oldest first.
    pub fn set_aside(&self) -> Vec<SetAside> {
        self.0.set_aside.all()
    }

    #[doc(hidden)]
    pub fn read_key(&self, step: &str, key: Key) -> Result<Option<KeyState>> {
        let states =
            &self.0.steps.get(step).ok_or_else(|| unknown("keyed step", step, self.0.steps.keys()))?.states;
        let answer = self.mailbox(step, &key).ok_or(LiveError::NotHere)?.ask(key);
        let answer =
            answer.and_then(|answer| answer.recv_timeout(PATIENCE).ok()).ok_or(LiveError::NoAnswer)?;
        answer?.into_state(states)
    }

    #[doc(hidden)]
    pub fn owns(&self, step: &str, key: &Key) -> bool {
        self.mailbox(step, key).is_some()
    }

    #[doc(hidden)]
    pub fn steps(&self) -> &BTreeMap<String, LiveStep> {
        &self.0.steps
    }

    /// The names of the streams that can be tapped, each with its schema if it has one.
    #[doc(hidden)]
    pub fn streams(&self) -> BTreeMap<&str, Option<Schema>> {
        let all = self.0.set_aside_streams.iter().chain(&self.0.streams);
        all.map(|(name, point)| (name.as_str(), point.schema)).collect()
    }

    /// `computations` has each one's name, what it has declared, and whether it is keyed.
    pub(crate) fn new<'a>(
        names: impl Iterator<Item = &'a str>,
        computations: impl Iterator<Item = (&'a str, &'a Declarations, bool)>,
        streams: BTreeMap<String, Arc<TapPoint>>,
    ) -> Self {
        let of_errors =
            |step| (format!("{step}.errors"), TapPoint::new(RecordType::serializable::<BadRow>(), None));
        let (mut set_aside_streams, mut steps) = (BTreeMap::from_iter(names.map(of_errors)), BTreeMap::new());
        for (name, declared, is_keyed) in computations {
            for late in declared.outputs.iter().filter(|output| output.is_late()) {
                set_aside_streams
                    .insert(format!("{name}.{}", late.name), TapPoint::new(late.record.clone(), None));
            }
            let outline = StoredStep::outline(declared, 0..0);
            if is_keyed && !outline.is_union() {
                let StoredStep { settings, states, .. } = outline;
                steps.insert(
                    name.to_owned(),
                    LiveStep { settings, key_columns: declared.key_columns, states },
                );
            }
        }
        let (is_on, set_aside, mailboxes) = Default::default();
        Self(Arc::new(Inside { is_on, steps, streams, set_aside_streams, set_aside, mailboxes }))
    }

    pub(crate) fn switched_on(&self) -> Self {
        self.0.is_on.store(true, Relaxed);
        self.clone()
    }

    pub(crate) fn add_mailbox(&self, mailbox: &Arc<Mailbox>) {
        let mut all = self.0.mailboxes.locked();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(mailbox));
    }

    fn mailbox(&self, step: &str, key: &Key) -> Option<Arc<Mailbox>> {
        self.0
            .mailboxes
            .locked()
            .iter()
            .rev()
            .filter_map(Weak::upgrade)
            .find(|mailbox| mailbox.serves(step, key))
    }

    fn tap_point(&self, stream: &str) -> Result<&Arc<TapPoint>> {
        let Inside { streams, set_aside_streams, .. } = &*self.0;
        let point = streams.get(stream).or(set_aside_streams.get(stream));
        point.ok_or_else(|| {
            unknown("stream to tap named", stream, streams.keys().chain(set_aside_streams.keys()))
        })
    }
}
