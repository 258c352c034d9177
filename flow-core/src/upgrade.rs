//! How stored state goes on when a setting has changed in a harmless way.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::encoding::codec::{self, CodecError};
use crate::names::name_id;
use crate::state::pages_of;
use crate::{Data, Key, Result, Span};

type Rewrite = Arc<dyn Fn(&[u8]) -> Result<Vec<u8>, CodecError> + Send + Sync>;

/// What [`Setup::upgrade`](crate::Setup::upgrade) answers for a setting whose state can be kept: why, and how each stored
/// value changes. Values are rewritten once, when the job starts.
#[derive(Clone)]
#[must_use]
pub struct Upgrade {
    note: String,
    /// By the state's id.
    rewrites: BTreeMap<u32, Rewrite>,
}

crate::debug_by_name!(for Upgrade);

impl Upgrade {
    /// Keeps all state as it is. `note` tells the user what has changed, and what that means for it.
    pub fn new(note: impl ToString) -> Self {
        Self { note: note.to_string(), rewrites: BTreeMap::new() }
    }

    /// For two texts that differ only in spans, which are all longer in `now`, and follow the word `after`.
    pub fn if_longer(stored: &str, now: &str, after: &str) -> Option<Self> {
        let [old_words, new_words] =
            [stored, now].map(|text| text.split([' ', ',', '(', ')']).collect::<Vec<_>>());
        let is_longer = |place: usize| {
            let spans = old_words[place].parse::<Span>().ok().zip(new_words[place].parse::<Span>().ok());
            old_words[..place].last().copied().unwrap_or_default() == after
                && spans.is_some_and(|(old, new)| old < new)
        };
        let holds = old_words.len() == new_words.len()
            && (0..old_words.len()).all(|place| old_words[place] == new_words[place] || is_longer(place));
        holds.then(|| Self::new("a longer time holds from now on; what has expired already stays gone"))
    }

    /// Converts each key's value of the value state `name`.
    pub fn value<Old: Data, New: Data>(
        self,
        name: &str,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        self.rewriting(name, move |bytes| codec::to_bytes(&convert(codec::decode(bytes)?)))
    }

    /// Converts each value in the map state `name`. An event queue is a map with keys of `(Timestamp, u32)`, and a list one
    /// with keys of `u64`.
    pub fn map<K: Data + Ord, Old: Data, New: Data>(
        self,
        name: &str,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        self.rewriting(name, move |bytes| {
            // The index of a large map holds no values. Its pages come by themselves.
            if pages_of(bytes)?.is_some() {
                return Ok(bytes.to_vec());
            }
            let entries = codec::decode::<BTreeMap<K, Old>>(bytes)?.into_iter();
            codec::to_bytes(&entries.map(|(key, value)| (key, convert(value))).collect::<BTreeMap<_, _>>())
        })
    }

    fn rewriting(
        mut self,
        name: &str,
        rewrite: impl Fn(&[u8]) -> Result<Vec<u8>, CodecError> + Send + Sync + 'static,
    ) -> Self {
        self.rewrites.insert(name_id("state", name), Arc::new(rewrite));
        self
    }

    #[doc(hidden)]
    pub fn note(&self) -> &str {
        &self.note
    }

    #[doc(hidden)]
    pub fn rewritten_states(&self) -> impl Iterator<Item = u32> {
        self.rewrites.keys().copied()
    }

    /// A stored value or page of the state `id` in its new form, if that is another.
    #[doc(hidden)]
    pub fn rewrite(&self, id: u32, bytes: &[u8]) -> Result<Option<Vec<u8>>, CodecError> {
        self.rewrites.get(&id).map(|rewrite| rewrite(bytes)).transpose()
    }
}

/// Goes through all stored keys of a step.
#[doc(hidden)]
pub type KeyScan<'a> = &'a dyn Fn(&mut dyn FnMut(Key)) -> Result<()>;

/// Gives equal values one key, where the first release kept them apart by their spelling.
#[doc(hidden)]
pub trait KeySpelling: Send + Sync {
    /// Called before a run that may have keys in other spellings. A slot cannot see all keys, and gives no `scan`.
    fn resume(&self, scan: Option<KeyScan<'_>>) -> Result<()>;

    /// Whether every key in state has the one spelling of its value.
    fn is_uniform(&self) -> bool;
}
