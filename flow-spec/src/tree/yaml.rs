//! YAML 1.2, with aliases and merge keys.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Marker, Parser, ScalarStyle};

use super::{Content, Entry, Node, Scalar, check_depth};
use crate::error::{Checked, Fault, Place};

/// Merging copies entries, which an alias otherwise does not.
const MAX_MERGED: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("not valid YAML: {reason}{advice}")]
struct NotYaml {
    reason: String,
    advice: &'static str,
}

struct Open {
    place: Place,
    anchor: usize,
    items: Vec<Node>,
}

fn place_of(marker: &Marker) -> Place {
    Place { line: marker.line(), column: marker.col() + 1 }
}

pub(super) fn parse(text: &str) -> Checked<Node> {
    let (mut open, mut anchors, mut root, mut merged) =
        (Vec::<Open>::new(), HashMap::<usize, Node>::new(), None, 0);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            // The scanner looks ahead, and so meets its own limit before the events reach ours.
            if error.info().contains("recursion limit")
                && let Err(too_deep) = check_depth(usize::MAX, place_of(error.marker()))
            {
                return too_deep;
            }
            let line = text.lines().nth(error.marker().line().saturating_sub(1)).unwrap_or_default();
            let advice = if line.contains(['*', '$', '"', '\'']) || line.matches(['[', '{']).count() > 1 {
                "; put quotes around a whole value that has *, ${, [ or a quote in it"
            } else {
                ""
            };
            place_of(error.marker()).fault(NotYaml { reason: error.info().to_owned(), advice })
        })?;
        let place = place_of(&span.start);
        let (node, anchor) = match event {
            Event::Scalar(text, ScalarStyle::Plain, anchor, None) => (plain(place, &text), anchor),
            Event::Scalar(text, _, anchor, tag) if tag.as_ref().is_none_or(|tag| tag.suffix == "str") => {
                (Node::scalar(place, Scalar::Text, text), anchor)
            }
            Event::Scalar(..) => {
                return Err(place.fault(Fault::expected(
                    "a value without a tag (put quotes around text that starts with !)",
                    "one with a tag",
                )));
            }
            Event::Alias(anchor) => (
                anchors.get(&anchor).cloned().ok_or_else(|| {
                    place.fault(Fault::expected("an alias of an earlier value", "one inside its own"))
                })?,
                0,
            ),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push(Open { place, anchor, items: Vec::new() });
                check_depth(open.len(), place)?;
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { place, anchor, items }) = open.pop() else { continue };
                (
                    if event == Event::MappingEnd {
                        map(place, &items, &mut merged)?
                    } else {
                        Node::new(place, Content::List(items))
                    },
                    anchor,
                )
            }
            _ => continue,
        };
        check_depth(node.depth, place)?;
        anchors.extend((anchor > 0).then(|| (anchor, node.clone())));
        match open.last_mut() {
            Some(parent) => parent.items.push(node),
            None if root.is_none() => root = Some(node),
            None if matches!(*node.content, Content::Null) => {}
            None => {
                return Err(node
                    .place
                    .fault(Fault::expected("one document in the file", "another after ---")));
            }
        }
    }
    Ok(root.unwrap_or_else(|| Node::new(Place { line: 1, column: 1 }, Content::Null)))
}

fn plain(place: Place, text: &str) -> Node {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Node::new(place, Content::Null),
        "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => Node::scalar(place, Scalar::Boolean, text),
        _ if text.ends_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok() => {
            Node::scalar(place, Scalar::Number, text)
        }
        _ => Node::scalar(place, Scalar::Text, text),
    }
}

/// Inside `{ }`, YAML ends a value at a comma. This gives a type such as `decimal(12,2)` its rest back.
fn completed_type(last: &Entry, rest: &str) -> Option<Node> {
    let Content::Scalar(_, start) = &*last.value.content else { return None };
    let is_type = ["decimal(", "list<", "map<", "struct<"].iter().any(|word| start.starts_with(word));
    let is_open = is_type
        && start.len() < 1 << 16
        && start.matches(['(', '<']).count() > start.matches([')', '>']).count();
    is_open.then(|| Node::scalar(last.value.place, Scalar::Text, format!("{start}, {rest}")))
}

fn map(place: Place, items: &[Node], merged: &mut usize) -> Checked<Node> {
    let (mut entries, mut bases) = (Vec::<Entry>::new(), Vec::new());
    for [key, value] in items.as_chunks().0 {
        match (&*key.content, &*value.content) {
            (Content::Scalar(_, rest), Content::Null)
                if let Some(whole) = entries.last().and_then(|last| completed_type(last, rest)) =>
            {
                entries.last_mut().into_iter().for_each(|last| last.value = whole.clone());
            }
            (Content::Scalar(_, name), Content::List(maps)) if name == "<<" => bases.extend(maps),
            (Content::Scalar(_, name), _) if name == "<<" => bases.push(value),
            (Content::Scalar(_, name), _) => {
                entries.push(Entry { key: name.clone(), place: key.place, value: value.clone() })
            }
            _ => {
                return Err(key
                    .place
                    .fault(Fault::expected("a name as a key", "something else; put quotes around it")));
            }
        }
    }
    let mut keys: HashSet<String> =
        entries.iter().filter(|_| !bases.is_empty()).map(|entry| entry.key.clone()).collect();
    for base in bases {
        let Content::Map(inherited) = &*base.content else {
            return Err(base.place.fault(Fault::expected("a map after <<", "something else")));
        };
        *merged += inherited.iter().map(|entry| entry.key.len() / 16 + 1).sum::<usize>();
        if *merged > MAX_MERGED {
            return Err(place.fault(Fault::expected("at most a million keys merged with <<", "more")));
        }
        entries.extend(inherited.iter().filter(|entry| keys.insert(entry.key.clone())).cloned());
    }
    Node::map(place, entries)
}
