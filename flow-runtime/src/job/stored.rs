//! What tasks write into a checkpoint's pieces.

use std::collections::BTreeMap;
use std::ops::Range;

use flow_checkpoint::engine::Piece;
use flow_core::engine::shape::Shape;
use flow_core::engine::{Declarations, stable_hash};
use flow_core::{Error, ErrorKind, Positions, Result, TimeDomain};
use prost::Message;

use super::outline::StoredPipeline;
use crate::slots::{SHUFFLE, StoredInbound};

const PIPELINE: &str = "pipeline/1";
const SOURCE: &str = "source/2";
const COMPUTATION: &str = "computation/2";
const INBOUND: &str = "shuffles/1";
/// The setting that marks a union.
pub(crate) const UNION: &str = "(union)";
pub(super) const WORKER_STATE: &str = "worker";

#[derive(Debug, thiserror::Error)]
#[error(
    "the checkpoint holds a piece of the kind `{kind}` that this release cannot read; use the release that wrote it"
)]
struct Unreadable {
    kind: String,
}

pub(crate) enum Stored {
    Pipeline(StoredPipeline),
    Source(StoredSource),
    Step(StoredStep),
    Inbound(StoredInbound),
}

impl Stored {
    pub(crate) fn from_piece(piece: &Piece) -> Result<Self> {
        let stored = match piece.kind.as_str() {
            PIPELINE => Message::decode(&piece.contents[..]).ok().map(Self::Pipeline),
            // Version 2 of these only added fields, whose defaults are right for version 1.
            SOURCE | "source/1" => Message::decode(&piece.contents[..]).ok().map(Self::Source),
            COMPUTATION | "computation/1" => Message::decode(&piece.contents[..]).ok().map(Self::Step),
            INBOUND => Message::decode(&piece.contents[..]).ok().map(Self::Inbound),
            _ => None,
        };
        stored.ok_or_else(|| {
            Error::new(ErrorKind::Damaged, Unreadable { kind: piece.kind.clone() }).in_step(&piece.step)
        })
    }
}

fn piece(step: &str, worker: usize, kind: &str, contents: &impl Message) -> Piece {
    let (step, kind) = (step.to_owned(), kind.to_owned());
    Piece { step, worker: worker as u32, kind, contents: contents.encode_to_vec(), ..Piece::default() }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredSource {
    #[prost(message, repeated, tag = "1")]
    pub(crate) partitions: Vec<StoredPartition>,
}

impl StoredPipeline {
    pub(crate) fn to_piece(&self) -> Piece {
        piece("", 0, PIPELINE, self)
    }
}

impl StoredInbound {
    pub(crate) fn into_piece(self) -> Piece {
        piece(SHUFFLE, 0, INBOUND, &self)
    }
}

impl StoredSource {
    pub(crate) fn into_piece(self, step: &str, worker: usize) -> Piece {
        piece(step, worker, SOURCE, &self)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredPartition {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub(crate) position: Option<Vec<u8>>,
    /// The latest event time read from it.
    #[prost(sint64, tag = "3")]
    pub(crate) latest: i64,
    #[prost(bool, tag = "4")]
    pub(crate) idle: bool,
    #[prost(bool, tag = "5")]
    pub(crate) finished: bool,
    /// Its rows are passed over until one has at least this event time.
    #[prost(sint64, optional, tag = "6")]
    pub(crate) skips_until: Option<i64>,
}

impl StoredPartition {
    pub(crate) fn positions(all: &[Self]) -> Positions<'_> {
        all.iter().filter_map(|one| Some((one.name.as_str(), one.position.as_deref()?))).collect()
    }

    pub(crate) fn unread(name: &str, source: &dyn crate::graph::SourceStep) -> Self {
        Self {
            name: name.to_owned(),
            position: source.start_position(name),
            latest: i64::MIN,
            ..Self::default()
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredStep {
    #[prost(uint32, tag = "1")]
    pub(crate) first_group: u32,
    #[prost(uint32, tag = "2")]
    pub(crate) end_group: u32,
    #[prost(sint64, tag = "3")]
    pub(crate) watermark: i64,
    /// Whether `finish` has run.
    #[prost(bool, tag = "4")]
    pub(crate) finished: bool,
    #[prost(uint64, tag = "5")]
    pub(crate) keys: u64,
    #[prost(btree_map = "string, string", tag = "6")]
    pub(crate) settings: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "7")]
    pub(crate) states: Vec<StoredState>,
    #[prost(btree_map = "string, bytes", tag = "8")]
    pub(crate) worker_states: BTreeMap<String, Vec<u8>>,
    /// Since the job began.
    #[prost(uint64, tag = "9")]
    pub(crate) late_rows: u64,
}

/// A state or a timer stream.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredState {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    /// What marks its values in the files; zero for a worker's state.
    #[prost(fixed32, tag = "2")]
    pub(crate) id: u32,
    #[prost(string, tag = "3")]
    pub(crate) kind: String,
    #[prost(uint32, tag = "4")]
    pub(crate) version: u32,
    /// A `Shape`, as JSON.
    #[prost(string, tag = "5")]
    pub(crate) shape: String,
}

impl StoredState {
    fn new(name: &str, id: u32, kind: impl ToString, version: u32, shape: &Shape) -> Self {
        let shape = serde_json::to_string(shape).unwrap_or_default();
        Self { name: name.to_owned(), id, kind: kind.to_string(), version, shape }
    }

    pub(crate) fn shape(&self) -> Shape {
        serde_json::from_str(&self.shape).unwrap_or_default()
    }

    pub(crate) fn is_timers(&self) -> bool {
        self.kind.ends_with("timers")
    }

    pub(crate) fn is_keyed(&self) -> bool {
        self.kind != WORKER_STATE && !self.is_timers()
    }

    pub(crate) fn describe(&self) -> String {
        match self.shape() {
            Shape::Any if self.is_timers() => self.kind.clone(),
            shape => format!("{} state of {shape}, version {}", self.kind, self.version),
        }
    }
}

impl StoredStep {
    /// All that does not change while a task runs.
    pub(crate) fn outline(declared: &Declarations, groups: Range<u16>) -> Self {
        let keyed = declared
            .states
            .iter()
            .map(|state| StoredState::new(&state.name, state.id, state.kind, state.version, &state.shape));
        let timers = declared.timers.iter().map(|timers| {
            let kind = if timers.stream.domain() == TimeDomain::EventTime {
                "event-time timers"
            } else {
                "wall-clock timers"
            };
            StoredState::new(&timers.name, timers.id(), kind, 1, &Shape::Any)
        });
        let workers = declared
            .worker_states
            .iter()
            .map(|state| StoredState::new(&state.name, 0, WORKER_STATE, 1, &state.shape));
        let stored_setting = |(name, value): (&String, &String)| match declared.shown_settings.get(name) {
            Some(shown) => (name.clone(), format!("{shown}{}", mark_of_secret(value))),
            None => (name.clone(), value.clone()),
        };
        Self {
            first_group: groups.start.into(),
            end_group: groups.end.into(),
            settings: declared.settings.iter().map(stored_setting).collect(),
            states: keyed.chain(timers).chain(workers).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn into_piece(self, step: &str, worker: usize) -> Piece {
        piece(step, worker, COMPUTATION, &self)
    }

    /// The name of a setting that `declared` has another value for.
    pub(super) fn changed_setting<'a>(&'a self, declared: &'a Declarations) -> Option<&'a String> {
        let differs = |name: &&String| match (self.settings.get(*name), declared.settings.get(*name)) {
            (Some(stored), Some(now)) => stored != now && !stored.ends_with(&mark_of_secret(now)),
            _ => true,
        };
        self.settings.keys().chain(declared.settings.keys()).find(differs)
    }

    /// A step's settings and states, as text to hash.
    pub(crate) fn summary(declared: &Declarations) -> String {
        let outline = Self::outline(declared, 0..0);
        let states = outline.states.iter().map(|state| {
            [&state.name, &state.kind, &state.version.to_string(), &state.shape].map(String::as_str).join(" ")
        });
        declared
            .settings
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .chain(states)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Such a step only aligns its inputs, and is not one that users have named.
    pub(crate) fn is_union(&self) -> bool {
        self.settings.contains_key(UNION)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys == 0 && self.worker_states.is_empty()
    }
}

/// Ends a setting that is stored without its secrets, so that a change of those is still noticed.
fn mark_of_secret(value: &str) -> String {
    format!(" #{:08x}", stable_hash(value) as u32)
}
