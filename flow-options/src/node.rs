//! The tree of options, with the place of each node.

use std::collections::HashSet;
use std::sync::Arc;

use crate::error::{Checked, Fault, Place};

/// Cheap to clone, so an alias costs nothing until the limits are known.
#[derive(Debug, Clone)]
pub struct Node {
    pub place: Place,
    pub content: Arc<Content>,
    /// About how long its text would be with aliases expanded.
    pub size: usize,
    pub depth: usize,
}

#[derive(Debug)]
pub enum Content {
    Null,
    /// Kept as text, so that `007` can be a name as well as a number.
    Scalar(Scalar, String),
    Bytes(Vec<u8>),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    Boolean,
    Number,
    Text,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub place: Place,
    pub value: Node,
}

impl Node {
    pub fn new(place: Place, content: Content) -> Self {
        let add = |(size, depth): (usize, usize), (key, node): (usize, &Self)| {
            (size.saturating_add(node.size).saturating_add(key), depth.max(node.depth + 1))
        };
        let (size, depth) = match &content {
            Content::Null => (1, 0),
            Content::Scalar(_, text) => (text.len() + 1, 0),
            Content::Bytes(bytes) => (bytes.len() + 1, 0),
            Content::List(items) => items.iter().map(|item| (0, item)).fold((1, 1), add),
            Content::Map(entries) => {
                entries.iter().map(|entry| (entry.key.len(), &entry.value)).fold((1, 1), add)
            }
        };
        Self { place, content: Arc::new(content), size, depth }
    }

    pub fn scalar(place: Place, kind: Scalar, text: impl Into<String>) -> Self {
        Self::new(place, Content::Scalar(kind, text.into()))
    }

    pub fn map(place: Place, entries: Vec<Entry>) -> Checked<Self> {
        let mut keys = HashSet::new();
        match entries.iter().find(|entry| !keys.insert(&entry.key)) {
            Some(twice) => Err(twice.place.fault(Fault::Twice { key: twice.key.clone() })),
            None => Ok(Self::new(place, Content::Map(entries))),
        }
    }
}
