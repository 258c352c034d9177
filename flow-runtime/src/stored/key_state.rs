//! One key's state as JSON. The fields' names are those that `flow inspect` prints, and never change.

use std::collections::BTreeMap;

use flow_core::engine::shape::Shape;
use flow_core::engine::{pages_of, to_json, to_json_as};
use flow_core::{Key, Result, TimeDomain, Timestamp};
use flow_state::engine::{StoredKey, StoredState};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

/// All that a step has for one key.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyState {
    #[doc(hidden)]
    #[serde(skip)]
    pub raw_key: Key,
    /// The key.
    pub key: Json,
    /// What [`Computation::current`](flow_core::Computation::current) shows, such as the row of an aggregate in SQL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current: Option<Json>,
    /// Each state that is not empty, by its name. One that a checkpoint holds in parts is `{"parts": [...]}`.
    pub state: BTreeMap<String, Json>,
    /// Its timers.
    pub timers: Vec<KeyTimer>,
    /// What a live read has left out for its size, wholly or in part: the names of states, and `timers`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cut_short: Vec<String>,
}

/// One timer of a [`KeyState`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyTimer {
    /// A timer stream, or the state whose expiry it is.
    pub stream: String,
    /// `event_time` or `wall_clock`.
    pub clock: String,
    /// When it fires.
    pub trigger: Timestamp,
}

impl KeyState {
    /// `read_page` takes the key, a state's id and a page's number.
    pub(crate) fn of(
        states: &[StoredState],
        stored: StoredKey,
        mut read_page: impl FnMut(&Key, u32, u64) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let declared = |id: u32| states.iter().find(|state| state.id == id);
        let name = |id: u32| declared(id).map_or_else(|| format!("{id:08x}"), |state| state.name.clone());
        let mut state = BTreeMap::new();
        for (id, bytes) in &stored.states {
            let is_in_parts = stored.states.iter().filter(|(other, _)| other == id).nth(1).is_some();
            let page = |page| read_page(&stored.key, *id, page);
            let value =
                declared(*id).map_or_else(|| Ok(to_json(bytes)?), |state| value_of(state, bytes, page))?;
            if !is_in_parts {
                state.insert(name(*id), value);
            } else if let Json::Array(parts) =
                &mut state.entry(name(*id)).or_insert(json!({ "parts": [] }))["parts"]
            {
                parts.push(value);
            }
        }
        let timers = stored.timers.iter().map(|(domain, timer)| KeyTimer {
            stream: name(timer.stream),
            clock: if *domain == TimeDomain::EventTime { "event_time" } else { "wall_clock" }.to_owned(),
            trigger: timer.trigger,
        });
        Ok(Self {
            key: to_json(stored.key.as_bytes())?,
            current: None,
            state,
            timers: timers.collect(),
            cut_short: Vec::new(),
            raw_key: stored.key,
        })
    }
}

fn value_of(state: &StoredState, bytes: &[u8], page: impl FnMut(u64) -> Result<Vec<u8>>) -> Result<Json> {
    let shape = match (state.kind.as_str(), state.shape()) {
        ("map", shape) => shape,
        // Its items are stored under their numbers.
        ("list", Shape::List(item)) => Shape::Map(Box::new([Shape::Tuple(Vec::new()), *item])),
        ("external", _) => return Ok(to_json_as(&Shape::Plain("row".to_owned()), bytes)?),
        (_, shape) => return Ok(to_json_as(&shape, bytes)?),
    };
    let pages = match pages_of(bytes)? {
        Some(numbers) => numbers.into_iter().map(page).collect::<Result<_>>()?,
        None => vec![bytes.to_vec()],
    };
    let (mut entries, mut named) = (Vec::new(), serde_json::Map::new());
    for page in pages {
        match to_json_as(&shape, &page)? {
            Json::Object(mut more) => named.append(&mut more),
            Json::Array(more) if state.kind == "list" => {
                entries.extend(more.into_iter().map(|mut entry| entry["value"].take()))
            }
            Json::Array(more) => entries.extend(more),
            other => entries.push(other),
        }
    }
    if named.is_empty() || !entries.is_empty() {
        // A page that did not fit the shape has come as an object.
        entries.extend((!named.is_empty()).then_some(Json::Object(named)));
        return Ok(entries.into());
    }
    Ok(named.into())
}
