//! What travels on a stream.

use std::ops::{Deref, DerefMut};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::encoding::codec;
use crate::printable::to_json;
use crate::{Error, ErrorKind, Timestamp};

/// What a stream can carry.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel on a stream",
    note = "a record is `Clone + Send + 'static`: derive `Clone`, and own its data"
)]
pub trait Record: Clone + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + 'static> Record for T {}

/// A record that can also be stored: in state, or on its way between machines.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored",
    note = "add `#[derive(Clone, Serialize, Deserialize)]`, or wrap a protobuf message in `Proto`"
)]
pub trait Data: Record + Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Record + Serialize + DeserializeOwned> Data for T {}

/// A record and its event time.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<T> {
    /// When the event happened.
    pub time: Timestamp,
    /// The record.
    pub value: T,
}

impl<T> Message<T> {
    /// `value`, which happened at `time`.
    #[inline]
    pub fn new(time: Timestamp, value: T) -> Self {
        Self { time, value }
    }
}

/// A row that could not be read or computed. It stops the job unless something reads the step's errors.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{position}: {error}")]
#[non_exhaustive]
pub struct BadRow {
    /// Where it is, such as `payments.jsonl:17`.
    pub position: String,
    /// What is wrong with it.
    pub error: String,
    /// The row as text. If it is not UTF-8, this is `base64:` and then its bytes in Base64; see [`BadRow::bytes`].
    pub raw: String,
}

impl BadRow {
    /// The row `raw` at `position`, which has the fault `error`.
    pub fn new(position: impl Into<String>, error: impl ToString, raw: impl Into<String>) -> Self {
        Self { position: position.into(), error: error.to_string(), raw: raw.into() }
    }

    /// The same for a record that has been read already, which is shown as JSON.
    pub fn of_record(position: impl Into<String>, error: impl ToString, record: &impl Serialize) -> Self {
        let json = codec::to_bytes(record).and_then(|bytes| to_json(&bytes));
        Self::new(position, error, json.map_or_else(|fault| fault.to_string(), |json| json.to_string()))
    }

    /// The row's bytes as they were read, for replaying it.
    pub fn bytes(&self) -> Vec<u8> {
        let encoded =
            self.raw.strip_prefix(BASE64_PREFIX).and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
        encoded.unwrap_or_else(|| self.raw.clone().into_bytes())
    }
}

const BASE64_PREFIX: &str = "base64:";

/// Bytes as text from which they can be had again: as they are if they are UTF-8, and otherwise `base64:` and their
/// Base64. Text that starts with `base64:` is encoded too.
pub fn lossless_text(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.starts_with(BASE64_PREFIX) => text.to_owned(),
        _ => format!("{BASE64_PREFIX}{}", BASE64_STANDARD.encode(bytes)),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{row}{} (to set such rows aside, read this step's `errors` stream; in a script, see TRY_CAST and the format's `ignore-parse-errors`)", excerpt(&String::from_utf8_lossy(&row.bytes())))]
struct UnreadBadRow {
    row: BadRow,
}

fn excerpt(raw: &str) -> String {
    match raw.chars().count() {
        0 => String::new(),
        1..=200 => format!("; the row is {raw}"),
        _ => format!("; the row starts {raw:.200}"),
    }
}

impl From<BadRow> for Error {
    fn from(row: BadRow) -> Self {
        Self::new(ErrorKind::Input, UnreadBadRow { row })
    }
}

/// Makes a protobuf message [`Data`]. It is stored as its protobuf bytes, so it evolves by protobuf's rules.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Proto<M>(pub M);

impl<M> Deref for Proto<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.0
    }
}

impl<M> DerefMut for Proto<M> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.0
    }
}

impl<M: prost::Message> Serialize for Proto<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0.encode_to_vec())
    }
}

impl<'de, M: prost::Message + Default> Deserialize<'de> for Proto<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes<M>(std::marker::PhantomData<M>);

        impl<M: prost::Message + Default> Visitor<'_> for Bytes<M> {
            type Value = Proto<M>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("the bytes of a protobuf message")
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Proto<M>, E> {
                M::decode(bytes).map(Proto).map_err(E::custom)
            }
        }

        deserializer.deserialize_bytes(Bytes(std::marker::PhantomData))
    }
}
