//! What a computation is called with.

use flow_core::engine::{EntryChange, Payload, RecordType, codec, state_name};
use flow_core::{Data, Error, Key, Message, Result, Row, Timestamp};
use serde::Serialize;

use super::StateView;

pub(super) struct Given {
    pub(super) stream: String,
    pub(super) key: Option<Key>,
    pub(super) message: Message<Payload>,
    pub(super) record: RecordType,
}

/// Messages, timers, watermarks and the state to start from. Times are milliseconds.
///
/// A key is the value of the one key column, a tuple of several, or a row of the group-by schema.
#[must_use]
pub struct Request {
    pub(super) computation: String,
    pub(super) messages: Vec<Given>,
    pub(super) timers: Vec<(String, Key, Timestamp)>,
    pub(super) watermarks: Vec<(String, Timestamp)>,
    /// A key that has been reset has no bytes.
    pub(super) states: Vec<(String, Key, Vec<u8>)>,
    pub(super) broadcasts: Vec<(String, EntryChange)>,
    pub(super) first_error: Option<Error>,
}

flow_core::debug_by_name!(for Request);

impl Request {
    /// An empty request for one computation.
    pub fn new(computation: &str) -> Self {
        let (messages, timers, watermarks, states, broadcasts) = Default::default();
        Self {
            computation: computation.to_owned(),
            messages,
            timers,
            watermarks,
            states,
            broadcasts,
            first_error: None,
        }
    }

    /// Adds a message, typed or a [`Row`], whose key is computed from it.
    pub fn message<T: Data>(mut self, stream: &str, time: i64, payload: T) -> Self {
        let message = Message::new(Timestamp::from_millis(time), Payload::new(payload));
        self.messages.push(Given {
            stream: stream.to_owned(),
            key: None,
            message,
            record: RecordType::serializable::<T>(),
        });
        self
    }

    /// Adds a message under a given key.
    pub fn keyed_message<T: Data>(self, stream: &str, key: impl Serialize, time: i64, payload: T) -> Self {
        let mut request = self.message(stream, time, payload);
        let key = request.checked(Key::of(&key));
        request.messages.last_mut().into_iter().for_each(|given| given.key = Some(key.clone()));
        request
    }

    /// Adds a timer to fire. The stream that every computation has is `timer`.
    pub fn timer(mut self, stream: &str, key: impl Serialize, trigger: i64) -> Self {
        let key = self.checked(Key::of(&key));
        self.timers.push((stream.to_owned(), key, Timestamp::from_millis(trigger)));
        self
    }

    /// Sets one input's watermark. The computation's is the least of all inputs', each the start of time unless set.
    pub fn watermark(mut self, stream: &str, time: i64) -> Self {
        self.watermarks.push((stream.to_owned(), Timestamp::from_millis(time)));
        self
    }

    /// Gives a key's row in an external state.
    pub fn external_state(self, name: &str, key: impl Serialize, row: Row) -> Self {
        self.internal_state(name, key, row)
    }

    /// Gives a key's value in an internal state: for a map a `BTreeMap`, and for a list one whose keys count from 0.
    pub fn internal_state(mut self, name: &str, key: impl Serialize, value: impl Serialize) -> Self {
        let state = (
            state_name(name).to_owned(),
            self.checked(Key::of(&key)),
            self.checked(codec::to_bytes(&value).map_err(Error::from)),
        );
        self.states.push(state);
        self
    }

    /// Gives a key's value in an internal state of a protobuf message, as its bytes.
    pub fn protobuf_state(self, name: &str, key: impl Serialize, bytes: &[u8]) -> Self {
        self.internal_state(name, key, flow_core::Value::from(bytes))
    }

    /// Gives an entry of a broadcast state. A response's state has no such entries, so give them to each request.
    pub fn broadcast(mut self, name: &str, key: impl Serialize, value: impl Serialize) -> Self {
        let change = self.checked(EntryChange::new(&key, Some(&value)).map_err(Error::from));
        self.broadcasts.push((name.to_owned(), change));
        self
    }

    /// Starts from an earlier response's state.
    pub fn state(mut self, state: &StateView) -> Self {
        for (name, keys) in &state.states {
            self.states.extend(keys.iter().map(|(key, bytes)| (name.clone(), key.clone(), bytes.clone())));
        }
        self
    }

    fn checked<T: Default>(&mut self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| {
            self.first_error.get_or_insert(error);
            T::default()
        })
    }
}
