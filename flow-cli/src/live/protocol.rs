//! The questions, and what each is answered with.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub(crate) const PATH: &str = "/live";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Question {
    /// Gives `Contents`.
    Contents,
    /// Gives a `KeyState` or null. `key` is as it was typed. With `slot`, only that one is looked in, and it must be here.
    Key { step: String, key: Vec<String>, slot: Option<u16> },
    /// Gives a `Gathered` of `SetAside`.
    SetAside,
    /// Gives a `Gathered` of `Tapped`.
    Tap(TapRequest),
    /// One process of a job with slots asks another for its own share alone.
    Local(Box<Self>),
}

/// The first one opens the tap, and each takes what has passed since the one before.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TapRequest {
    /// Chosen by the client.
    pub(crate) id: u64,
    pub(crate) stream: String,
    pub(crate) condition: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Contents {
    /// The keyed steps, each with its states.
    pub(crate) computations: BTreeMap<String, Vec<String>>,
    pub(crate) streams: Vec<String>,
}

/// What all processes of the job have said.
#[derive(Serialize, Deserialize)]
pub(crate) struct Gathered<T> {
    pub(crate) items: Vec<T>,
    /// Why some have said nothing.
    pub(crate) faults: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tapped {
    pub(crate) rows: Vec<Json>,
    pub(crate) has_gaps: bool,
}
