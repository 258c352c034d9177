//! What a checkpoint holds of a computation on one worker, beside the files of its keyed state.

use std::collections::BTreeMap;
use std::ops::Range;

use flow_checkpoint::engine::Piece;
use flow_core::engine::Declarations;
use flow_state::engine::{StoredBroadcast, StoredState, stored_settings};
use prost::Message;

use super::{COMPUTATION, piece};

/// The setting that marks a step which only merges streams: a union, or the one that orders a broadcast's changes.
pub(crate) const UNION: &str = "(union)";
/// In the latter, the name of the step that gets the changes.
pub(crate) const FEEDS: &str = "(feeds)";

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
    /// Whether each key with JSON in it is known to have the one spelling of its value.
    #[prost(bool, tag = "10")]
    pub(crate) has_uniform_keys: bool,
    /// Only the first worker stores them.
    #[prost(message, repeated, tag = "11")]
    pub(crate) broadcasts: Vec<StoredBroadcast>,
    /// Whether a slot has it straight from a savepoint.
    #[prost(bool, tag = "12")]
    pub(crate) has_other_slots_keys: bool,
    #[prost(bool, tag = "13")]
    pub(crate) is_keyed: bool,
}

impl StoredStep {
    /// All that does not change while a task runs.
    pub(crate) fn outline(declared: &Declarations, groups: Range<u16>) -> Self {
        Self {
            first_group: groups.start.into(),
            end_group: groups.end.into(),
            settings: stored_settings(declared),
            states: StoredState::all_of(declared),
            has_uniform_keys: declared.key_spelling.as_ref().is_some_and(|spelling| spelling.is_uniform()),
            ..Self::default()
        }
    }

    pub(crate) fn into_piece(self, step: &str, worker: usize) -> Piece {
        piece(step, worker, COMPUTATION, &self)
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
