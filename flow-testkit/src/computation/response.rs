//! What came of a request.

use std::fmt;

use flow_core::engine::{Payload, short_type_name};
use flow_core::{Data, Message, Result, Row, Timestamp};

use super::StateView;
use crate::error::HarnessError;
use crate::{PendingTimer, TestOutput};

/// One message of a [`Response`].
#[derive(Clone)]
pub struct EmittedMessage {
    pub(super) stream: String,
    pub(super) message: Message<Payload>,
    /// The same as a row, if the stream has a schema.
    pub(super) row: Option<Row>,
}

impl EmittedMessage {
    /// The stream that it went to.
    pub fn stream(&self) -> &str {
        &self.stream
    }

    /// Its event time.
    pub fn time(&self) -> Timestamp {
        self.message.time
    }

    /// Its payload. A typed one can also be had as a [`Row`], and a row as a type with the same fields.
    pub fn payload<T: Data>(&self) -> Result<T> {
        let (payload, as_row) = (&self.message.value, self.row.clone().map(Payload::new));
        let typed =
            [Some(payload), as_row.as_ref()].into_iter().flatten().find_map(Payload::get::<T>).cloned();
        let wrong = || HarnessError::Type {
            stream: self.stream.clone(),
            wanted: payload.type_name(),
            found: format!("asked for as {}", short_type_name::<T>()),
        };
        Ok(typed.or_else(|| payload.get::<Row>()?.read_as().ok()).ok_or_else(wrong)?)
    }
}

impl fmt::Debug for EmittedMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} at {}: {}",
            self.stream,
            self.time(),
            self.row.as_ref().map_or_else(|| self.message.value.type_name(), Row::to_string)
        )
    }
}

/// The messages emitted, the timers set, and the state afterwards.
#[derive(Debug, Clone)]
pub struct Response {
    pub(super) messages: Vec<EmittedMessage>,
    pub(super) streams: Vec<String>,
    pub(super) timers: Vec<PendingTimer>,
    pub(super) full: StateView,
    pub(super) modified: StateView,
}

impl Response {
    /// The messages of all output streams. Those of one stream are in order.
    pub fn messages(&self) -> &[EmittedMessage] {
        &self.messages
    }

    /// The messages of one output stream.
    pub fn stream<T: Data>(&self, name: &str) -> Result<TestOutput<T>> {
        if !self.streams.iter().any(|known| known == name) {
            return Err(HarnessError::unknown("output stream", name, &self.streams));
        }
        self.messages
            .iter()
            .filter(|emitted| emitted.stream == name)
            .map(|emitted| Ok(Message::new(emitted.time(), emitted.payload()?)))
            .collect()
    }

    /// The timers that were set and not cancelled again, earliest first.
    pub fn timers(&self) -> &[PendingTimer] {
        &self.timers
    }

    /// The starting state with the changes laid over it. It can start the next request.
    pub fn state(&self) -> &StateView {
        &self.full
    }

    /// Only the keys that were written or cleared.
    pub fn modified(&self) -> &StateView {
        &self.modified
    }
}
