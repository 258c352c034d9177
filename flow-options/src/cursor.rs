//! Reads a tree by hand. Variables are expanded as text is read, so a part that is never read needs none set.

use std::borrow::Cow;
use std::collections::BTreeMap;

use flow_core::BoxError;
use serde::de::DeserializeOwned;

use crate::error::{Checked, Fault, PlacedError};
use crate::node::{Content, Entry, Node, Scalar};

/// Values that come before the environment's.
pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub node: &'a Node,
    /// None where `${` is just text.
    pub variables: Option<&'a Variables>,
}

impl<'a> Cursor<'a> {
    pub fn at(self, node: &'a Node) -> Self {
        Self { node, ..self }
    }

    /// The same node, with `${` as plain text.
    pub fn verbatim(self) -> Self {
        Self { variables: None, ..self }
    }

    /// The items of a list, or the values of a map.
    pub fn children(self) -> Vec<Self> {
        match &*self.node.content {
            Content::List(_) => self.items(),
            Content::Map(entries) => entries.iter().map(|entry| self.at(&entry.value)).collect(),
            _ => Vec::new(),
        }
    }

    pub fn fault(self, fault: impl Into<BoxError>) -> PlacedError {
        self.node.place.fault(fault)
    }

    pub fn expected(self, wanted: impl ToString) -> PlacedError {
        let found = match &*self.node.content {
            Content::Null => "nothing".to_owned(),
            Content::Scalar(_, text) => format!("`{text:.80}`"),
            Content::Bytes(_) => "text that is not UTF-8".to_owned(),
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a map".to_owned(),
        };
        self.fault(Fault::expected(wanted, found))
    }

    pub fn is_map(self) -> bool {
        matches!(*self.node.content, Content::Map(_))
    }

    /// Nothing counts as an empty map, as in `stdout:`.
    pub fn entries(self) -> Checked<&'a [Entry]> {
        match &*self.node.content {
            Content::Map(entries) => Ok(entries),
            Content::Null => Ok(&[]),
            _ => Err(self.expected("keys with values")),
        }
    }

    /// The keys and values of the map under `key`, if there is one.
    pub fn members(self, key: &str) -> Checked<Vec<(&'a str, Self)>> {
        let entries = self.get(key).map_or(Ok(&[][..]), Self::entries)?;
        Ok(entries.iter().map(|entry| (entry.key.as_str(), self.at(&entry.value))).collect())
    }

    /// A single value counts as a list of one.
    pub fn items(self) -> Vec<Self> {
        match &*self.node.content {
            Content::List(items) => items.iter().map(|item| self.at(item)).collect(),
            _ => vec![self],
        }
    }

    /// Fails at the first key that is not among `known`.
    pub fn allow(self, known: &[&str]) -> Checked<Self> {
        match self.entries()?.iter().find(|entry| !known.contains(&entry.key.as_str())) {
            Some(entry) => Err(entry.place.fault(Fault::unknown("key", &entry.key, known))),
            None => Ok(self),
        }
    }

    /// Fails if any of `keys` is there.
    pub fn forbid(self, keys: &[&str], rule: &'static str) -> Checked<()> {
        match self.entries()?.iter().find(|entry| keys.contains(&entry.key.as_str())) {
            Some(entry) => Err(entry.place.fault(Fault::Misplaced { key: entry.key.clone(), rule })),
            None => Ok(()),
        }
    }

    /// Which one of `keys` is there, if any.
    pub fn one_of(self, keys: &[&str]) -> Checked<Option<(&'a str, Self)>> {
        let mut found = self.entries()?.iter().filter(|entry| keys.contains(&entry.key.as_str()));
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => Err(second
                .place
                .fault(Fault::expected(format_args!("`{}` or `{}`", first.key, second.key), "both"))),
            (only, _) => Ok(only.map(|entry| (entry.key.as_str(), self.at(&entry.value)))),
        }
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.entries().ok()?.iter().find(|entry| entry.key == key).map(|entry| self.at(&entry.value))
    }

    pub fn require(self, key: &str) -> Checked<Self> {
        self.entries()?;
        self.get(key).ok_or_else(|| self.fault(Fault::Missing { key: key.to_owned() }))
    }

    pub fn read<T: DeserializeOwned>(self) -> Checked<T> {
        T::deserialize(self).map_err(|error| self.place_error(error))
    }

    pub fn optional<T: DeserializeOwned>(self, key: &str) -> Checked<Option<T>> {
        self.get(key).map(Self::read).transpose()
    }

    pub(crate) fn place_error(self, error: PlacedError) -> PlacedError {
        match (&*self.node.content, self.text()) {
            (Content::Scalar(_, written), Ok(expanded)) => error.hiding(&expanded, written),
            _ => error,
        }
        .or_at(self.node.place)
    }

    /// Any scalar as text, with `${NAME}` and `${NAME:-default}` expanded. `$${` stands for `${`.
    pub fn text(self) -> Checked<Cow<'a, str>> {
        let Content::Scalar(kind, written) = &*self.node.content else { return Err(self.expected("text")) };
        let Some(variables) = self.variables.filter(|_| *kind == Scalar::Text && written.contains("${"))
        else {
            return Ok(written.into());
        };
        let (mut expanded, mut rest) = (String::new(), written.as_str());
        while let Some((before, after)) = rest.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            let (inside, after) =
                after.split_once('}').ok_or_else(|| self.expected("a `}` after each `${`"))?;
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
            let value = variables
                .get(name)
                .cloned()
                .or_else(|| std::env::var(name).ok())
                .filter(|value| !value.is_empty() || default.is_none());
            expanded.push_str(
                value
                    .as_deref()
                    .or(default)
                    .ok_or_else(|| self.fault(Fault::Variable { name: name.to_owned() }))?,
            );
            rest = after;
        }
        Ok((expanded + rest).into())
    }
}
