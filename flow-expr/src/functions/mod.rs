//! The built-in functions. Each is a row of its family's table, from which the manual's reference and its tests are made.

/// Rows of a signature, a line of help, an example with its value, and a [`Body`].
macro_rules! functions {
    ($($signature:literal: $help:literal, $example:literal => $result:literal, $body:expr;)*) => {
        pub(super) const TABLE: &[super::BuiltIn] = &[$(super::BuiltIn {
            entry: crate::functions::Entry { signature: $signature, help: $help, example: $example, result: $result },
            body: $body,
        }),*];
    };
}

mod collections;
mod encodings;
mod general;
mod json;
mod like;
mod numbers;
mod printf;
mod regexes;
mod signature;
mod text;
mod time_patterns;
mod time_text;
mod times;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use flow_core::{Fallible, Type, Value};

pub(crate) use json::{array_of, object_of};
pub use signature::Entry;
pub(crate) use signature::Signature;

use crate::call::{Call, Calling, Prepare, Run};
use crate::typed::{Typed, Typing};

pub(crate) struct BuiltIn {
    pub(crate) entry: Entry,
    body: Body,
}

enum Body {
    /// Null if any argument is.
    Strict(Run),
    WithNulls(Run),
    /// It may give another value each time.
    Volatile(Run),
    /// Strict, with a pattern at this place among the arguments. A literal one is checked and prepared once.
    Pattern(usize, Prepare, Run),
    /// It makes its expression itself, from the arguments and the type that the signature gives.
    Bound(fn(&Typing, Vec<Typed>, Type) -> Fallible<Typed>),
}

pub(crate) const FAMILIES: [(&str, &[BuiltIn]); 9] = [
    ("General", general::TABLE),
    ("Numbers", numbers::TABLE),
    ("Text", text::TABLE),
    ("Regular expressions", regexes::TABLE),
    ("Encodings, hashes and URLs", encodings::TABLE),
    ("Time", times::TABLE),
    ("Time as text", time_text::TABLE),
    ("Lists and maps", collections::TABLE),
    ("JSON", json::TABLE),
];

/// Each name with its overloads.
static BY_NAME: LazyLock<BTreeMap<&str, Vec<(Signature, &BuiltIn)>>> = LazyLock::new(|| {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for row in FAMILIES.iter().flat_map(|(_, table)| *table) {
        let signature = Signature(row.entry.signature);
        signature.names().for_each(|name| all.entry(name).or_default().push((signature, row)));
    }
    all
});

pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> {
    BY_NAME.keys().map(|name| -> &str { name })
}

/// A call of the built-in function `name`.
pub(crate) fn call(typing: &Typing, name: &str, arguments: Vec<Typed>) -> Fallible<Typed> {
    let overloads = BY_NAME.get(name).map_or(&[][..], Vec::as_slice);
    let (row, arguments, result) = Signature::choose(typing, name, overloads, arguments)?;
    let call = |run| Call::new(row.entry.signature, run, result.clone(), &typing.settings);
    let call = match row.body {
        Body::Strict(run) => call(run),
        Body::WithNulls(run) => call(run).calling(Calling::WithNulls),
        Body::Volatile(run) => call(run).calling(Calling::Volatile),
        Body::Pattern(place, prepare, run) => with_pattern(call(run), arguments.get(place), prepare)?,
        Body::Bound(bind) => return bind(typing, arguments, result),
    };
    Ok(typing.apply(call, arguments))
}

fn with_pattern(call: Call, pattern: Option<&Typed>, prepare: Prepare) -> Fallible<Call> {
    let Some(Value::String(literal)) = pattern.and_then(Typed::as_literal) else { return Ok(call) };
    let prepared = prepare(literal, &call.settings)?;
    Ok(call.with_fixed(Some(prepared)))
}
