//! What a computation has declared in its `Setup`.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::backend::StoredList;
use crate::column::Column;
use crate::dynamic::{Payload, RecordType};
use crate::encoding::codec::CodecError;
use crate::encoding::fidelity;
use crate::encoding::shape::Shape;
use crate::replica::{Entries, Replica};
use crate::upgrade::KeySpelling;
use crate::{Data, Error, KeyType, Message, Record, Span, TimeDomain, TimerStream, Timestamp, Upgrade};

/// Takes a setting's stored value.
type Upgrading = Arc<dyn Fn(&str) -> Option<Upgrade> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Declarations {
    pub states: Vec<StateDeclaration>,
    pub timers: Vec<TimerDeclaration>,
    pub worker_states: Vec<WorkerStateDeclaration>,
    pub broadcasts: Vec<BroadcastDeclaration>,
    pub outputs: Vec<SideOutput>,
    pub settings: BTreeMap<String, String>,
    /// What stands in for the settings that may hold a secret.
    pub shown_settings: BTreeMap<String, String>,
    /// By setting.
    pub upgrades: BTreeMap<String, Upgrading>,
    pub key_spelling: Option<Arc<dyn KeySpelling>>,
    /// For live reads, where no setting has them.
    pub key_columns: Option<crate::Schema>,
    pub needs_event_time: bool,
    pub looks_up_tables: bool,
    /// Its results are right even if the watermark moves only at the end of input.
    pub works_without_event_time: bool,
    pub watermark_delay: Span,
    pub drains_completely: bool,
    pub prefers_time_order: bool,
    pub tolerates_bad_rows: bool,
    /// What its output waits for, where that is not the watermark.
    pub waits_for: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("state `{name}`: {source}")]
struct UnfitState {
    name: String,
    source: CodecError,
}

/// The timer stream that every computation has.
pub(crate) const DEFAULT_TIMERS: &str = "timer";

impl Declarations {
    /// Refuses the types that can be told, with no data, not to come back from storage as they went in.
    pub fn check_types<K: KeyType>(&self) -> crate::Result<()> {
        K::check_type()?;
        let keyed = self.states.iter().map(|state| (&state.name, state.check_samples));
        let of_workers = self.worker_states.iter().map(|state| (&state.name, state.check_samples));
        let broadcast = self.broadcasts.iter().map(|state| (&state.name, state.check_samples));
        keyed.chain(of_workers).chain(broadcast).try_for_each(|(name, check)| {
            check().map_err(|source| Error::invalid(UnfitState { name: name.clone(), source }))
        })
    }
    /// Whether messages only add to its state, and so need not see what is stored.
    pub fn only_adds(&self) -> bool {
        let only_adds = |state: &StateDeclaration| state.merges_exactly == Some(true) && state.ttl.is_none();
        !self.states.is_empty() && self.states.iter().all(only_adds)
    }

    /// Describes a timer stream, a queue or a time to live that only a moving watermark brings due. The default timer
    /// stream is not one, since nothing says yet whether it is used.
    pub fn waits_for_watermark(&self) -> Option<String> {
        let expiring = self.states.iter().find(|state| matches!(state.ttl, Some((TimeDomain::EventTime, _))));
        let mut own_timers = self.timers.iter().filter(|timers| timers.name != DEFAULT_TIMERS);
        let timers = own_timers.find(|timers| timers.stream.domain() == TimeDomain::EventTime);
        expiring
            .map(|state| format!("time to live of `{}`", state.name))
            .or_else(|| timers.map(|timers| format!("timer stream or queue `{}`", timers.name)))
            .filter(|_| !self.works_without_event_time)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StateKind {
    Value,
    Map,
    List,
    External,
}

/// These words are stored.
impl fmt::Display for StateKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Value => "value",
            Self::Map => "map",
            Self::List => "list",
            Self::External => "external",
        })
    }
}

#[derive(Clone)]
pub struct StateDeclaration {
    pub name: String,
    pub id: u32,
    pub kind: StateKind,
    pub version: u32,
    pub ttl: Option<(TimeDomain, Span)>,
    pub shape: Shape,
    pub cell: TypeId,
    pub(crate) check_samples: fn() -> Result<(), CodecError>,
    pub rust_type: String,
    /// Whether it can join parts, and if so whether exactly.
    pub merges_exactly: Option<bool>,
    pub new_column: Arc<dyn Fn() -> Box<dyn Column> + Send + Sync>,
}

impl StateDeclaration {
    pub(crate) fn describe(&self) -> String {
        let version = if self.version == 1 { String::new() } else { format!(", version {}", self.version) };
        let ttl = self.ttl.map_or(String::new(), |(_, ttl)| format!(", kept for {ttl}"));
        format!("{} state of {}{version}{ttl}", self.kind, self.rust_type)
    }
}

#[derive(Debug, Clone)]
pub struct TimerDeclaration {
    pub name: String,
    pub stream: TimerStream,
}

impl TimerDeclaration {
    pub fn id(&self) -> u32 {
        self.stream.id
    }
}

#[derive(Clone)]
pub struct WorkerStateDeclaration {
    pub name: String,
    pub shape: Shape,
    pub(crate) record: RecordType,
    pub new_list: fn() -> Box<dyn StoredList>,
    check_samples: fn() -> Result<(), CodecError>,
}

impl WorkerStateDeclaration {
    pub(crate) fn of<T: Data>(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            shape: Shape::List(Box::new(Shape::of::<T>())),
            record: RecordType::of::<T>(),
            new_list: || Box::new(std::collections::VecDeque::<T>::new()),
            check_samples: fidelity::check_samples::<T>,
        }
    }
}

#[derive(Clone)]
pub struct BroadcastDeclaration {
    pub name: String,
    pub shape: Shape,
    /// That of its changes.
    pub record: RecordType,
    pub new_replica: fn() -> Box<dyn Replica>,
    check_samples: fn() -> Result<(), CodecError>,
}

impl BroadcastDeclaration {
    pub(crate) fn of<K: Data + Ord, V: Data>(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            shape: Shape::Map(Box::new([Shape::of::<K>(), Shape::of::<V>()])),
            record: RecordType::of::<(K, Option<V>)>(),
            new_replica: || Box::new(Entries::<K, V>::new()),
            // A value that is stored as a null could not be told from a removal.
            check_samples: fidelity::check_samples::<(K, Option<V>)>,
        }
    }
}

/// Takes a buffer and an index.
type MessageAt = fn(&dyn Any, usize) -> Option<(Timestamp, &dyn Any)>;

/// A side output. Its buffer is a `Vec<Message<T>>`, which these functions take as `Any`.
#[derive(Clone)]
pub struct SideOutput {
    pub name: String,
    pub record: RecordType,
    pub(crate) new_buffer: fn() -> Box<dyn Any + Send>,
    pub len: fn(&dyn Any) -> usize,
    pub earliest: fn(&dyn Any) -> Option<Timestamp>,
    pub get: MessageAt,
    pub clear: fn(&mut dyn Any),
    pub take_boxed: fn(&mut dyn Any) -> Vec<Message<Payload>>,
}

impl SideOutput {
    pub fn is_late(&self) -> bool {
        self.name.split('.').next() == Some(crate::computation::LATE)
    }
    pub(crate) fn of<T: Record>(name: &str, record: RecordType) -> Self {
        Self {
            name: name.to_owned(),
            record,
            new_buffer: || Box::new(Vec::<Message<T>>::new()),
            len: |buffer| buffer.downcast_ref::<Vec<Message<T>>>().map_or(0, Vec::len),
            earliest: |buffer| {
                buffer.downcast_ref::<Vec<Message<T>>>()?.iter().map(|message| message.time).min()
            },
            get: |buffer, index| {
                let message = buffer.downcast_ref::<Vec<Message<T>>>()?.get(index)?;
                Some((message.time, &message.value))
            },
            clear: |buffer| buffer.downcast_mut::<Vec<Message<T>>>().into_iter().for_each(Vec::clear),
            take_boxed: |buffer| {
                let messages =
                    buffer.downcast_mut::<Vec<Message<T>>>().map(std::mem::take).unwrap_or_default();
                messages
                    .into_iter()
                    .map(|message| Message::new(message.time, Payload::new(message.value)))
                    .collect()
            },
        }
    }
}
