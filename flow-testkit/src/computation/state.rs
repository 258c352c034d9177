//! State as a response shows it.

use std::collections::BTreeMap;
use std::fmt;

use flow_core::engine::{codec, state_name};
use flow_core::{Data, Key, Result, Value};
use serde::Serialize;

use super::keys::KeyColumns;

/// Internal and external state, by name and key. A key that was cleared stays in it, marked as reset. An unknown
/// name or key is simply empty.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct StateView {
    /// A key that has been reset has no bytes.
    pub(super) states: BTreeMap<String, BTreeMap<Key, Vec<u8>>>,
    pub(super) key_columns: KeyColumns,
}

impl StateView {
    /// A key's value. That of an external state is a [`Row`](flow_core::Row), and that of a map or a list a
    /// `BTreeMap`. It is an error only if the value is not a `T`.
    pub fn get<T: Data>(&self, name: &str, key: impl Serialize) -> Result<Option<T>> {
        Ok(self.bytes(name, &key).filter(|bytes| !bytes.is_empty()).map(codec::decode).transpose()?)
    }

    /// The bytes of a key's protobuf message.
    pub fn protobuf_bytes(&self, name: &str, key: impl Serialize) -> Option<Vec<u8>> {
        if let Ok(Some(Value::Bytes(bytes))) = self.get(name, key) { Some(bytes.into()) } else { None }
    }

    /// Whether a key was cleared.
    pub fn is_reset(&self, name: &str, key: impl Serialize) -> bool {
        self.bytes(name, &key).is_some_and(<[u8]>::is_empty)
    }

    /// All keys of a state, with `None` for those that were reset.
    pub fn all<K: Data + Ord, T: Data>(&self, name: &str) -> Result<BTreeMap<K, Option<T>>> {
        let entry = |(key, bytes): (&Key, &Vec<u8>)| {
            Ok((
                codec::decode(key.as_bytes())?,
                (!bytes.is_empty()).then(|| codec::decode(bytes)).transpose()?,
            ))
        };
        self.states.get(state_name(name)).into_iter().flatten().map(entry).collect()
    }

    /// How many keys a state has, counting those that were reset.
    pub fn len(&self, name: &str) -> usize {
        self.states.get(state_name(name)).map_or(0, BTreeMap::len)
    }

    /// Whether no state has any key.
    pub fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    fn bytes(&self, name: &str, key: &impl Serialize) -> Option<&[u8]> {
        Some(self.states.get(state_name(name))?.get(&self.key_columns.canonical(Key::of(key).ok()?))?)
    }

    pub(super) fn insert(&mut self, name: &str, key: Key, bytes: Vec<u8>) {
        self.states.entry(name.to_owned()).or_default().insert(key, bytes);
    }
}

impl fmt::Debug for StateView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for (name, (key, bytes)) in
            self.states.iter().flat_map(|(name, keys)| keys.iter().map(move |entry| (name, entry)))
        {
            map.entry(
                &format_args!("{name}[{key}]"),
                &format_args!("{}", flow_core::engine::to_json(bytes).unwrap_or_else(|_| "reset".into())),
            );
        }
        map.finish()
    }
}
