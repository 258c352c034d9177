//! What a checkpoint holds of a computation on one worker, beside the files of its keyed state.

use std::collections::BTreeMap;
use std::ops::Range;

use flow_checkpoint::engine::Piece;
use flow_core::TimeDomain;
use flow_core::engine::shape::Shape;
use flow_core::engine::{Declarations, stable_hash};
use prost::Message;

use super::{COMPUTATION, piece};

/// The setting that marks a union.
pub(crate) const UNION: &str = "(union)";
pub(crate) const WORKER_STATE: &str = "worker";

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
    pub(crate) fn changed_setting<'a>(&'a self, declared: &'a Declarations) -> Option<&'a String> {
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

    pub(crate) fn is_empty(&self) -> bool {
        self.keys == 0 && self.worker_states.is_empty()
    }
}

/// Ends a setting that is stored without its secrets, so that a change of those is still noticed.
fn mark_of_secret(value: &str) -> String {
    format!(" #{:08x}", stable_hash(value) as u32)
}
