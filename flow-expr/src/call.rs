//! A call of a function in a checked expression, and the arguments that the function sees.

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{DateTime, Type, Value};

use crate::arithmetic::wide;
use crate::calendar::to_local;
use crate::error::Outcome;
use crate::settings::Settings;

pub(crate) type Run = fn(&Arguments<'_>) -> Outcome;

/// Something that takes long to make from an argument's text, such as a regular expression.
pub(crate) type Prepared = Arc<dyn Any + Send + Sync>;
pub(crate) type Prepare = fn(&str, &Settings) -> Outcome<Prepared>;

/// So many of the patterns that come with the rows are kept ready.
const KEPT_PATTERNS: usize = 16;
const LONGEST_KEPT_PATTERN: usize = 4096;

/// When a function is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Calling {
    /// It is null if any argument is, and so never sees one.
    Strict,
    WithNulls,
    /// It is strict, and may give another value each time.
    Volatile,
}

pub struct Call {
    pub name: Cow<'static, str>,
    pub(crate) run: Run,
    pub(crate) calling: Calling,
    pub(crate) result: Type,
    pub(crate) settings: Arc<Settings>,
    /// Made once, from a literal or for the call as a whole.
    pub(crate) fixed: Option<Prepared>,
    recent: Mutex<BTreeMap<String, Prepared>>,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.result == other.result
    }
}

impl Call {
    pub(crate) fn new(
        name: impl Into<Cow<'static, str>>,
        run: Run,
        result: Type,
        settings: &Arc<Settings>,
    ) -> Self {
        let settings = settings.clone();
        Self {
            name: name.into(),
            run,
            calling: Calling::Strict,
            result,
            settings,
            fixed: None,
            recent: Mutex::default(),
        }
    }

    pub(crate) fn calling(self, calling: Calling) -> Self {
        Self { calling, ..self }
    }

    pub(crate) fn with_fixed(self, fixed: Option<Prepared>) -> Self {
        Self { fixed, ..self }
    }

    pub(crate) fn is_volatile(&self) -> bool {
        self.calling == Calling::Volatile
    }

    pub(crate) fn apply(&self, values: &[Cow<'_, Value>]) -> Outcome {
        if self.calling != Calling::WithNulls && values.iter().any(|value| value.is_null()) {
            return Ok(Value::Null);
        }
        let result = (self.run)(&Arguments { values, call: self, settings: &self.settings })?;
        self.settings.room_for(result.heap_size()).map(|()| result)
    }
}

/// The arguments have the types of the function's signature. One that was left out reads as null, and null as empty or zero.
pub(crate) struct Arguments<'a> {
    pub(crate) values: &'a [Cow<'a, Value>],
    pub(crate) call: &'a Call,
    pub(crate) settings: &'a Settings,
}

static NULL: Value = Value::Null;

impl<'a> Arguments<'a> {
    pub(crate) fn value(&self, index: usize) -> &'a Value {
        self.values.get(index).map_or(&NULL, |value| value)
    }

    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = &'a Value> + Clone + use<'a> {
        self.values.iter().map(|value| &**value)
    }

    pub(crate) fn has(&self, index: usize) -> bool {
        !self.value(index).is_null()
    }

    pub(crate) fn text(&self, index: usize) -> &'a str {
        text(self.value(index))
    }

    pub(crate) fn text_or(&self, index: usize, usual: &'a str) -> &'a str {
        if self.has(index) { self.text(index) } else { usual }
    }

    /// Of text, its UTF-8.
    pub(crate) fn bytes(&self, index: usize) -> &'a [u8] {
        if let Value::Bytes(bytes) = self.value(index) { bytes } else { self.text(index).as_bytes() }
    }

    pub(crate) fn int(&self, index: usize) -> i64 {
        self.int_or(index, 0)
    }

    pub(crate) fn int_or(&self, index: usize, usual: i64) -> i64 {
        wide(self.value(index)).map_or(usual, |number| number.try_into().unwrap_or(i64::MAX))
    }

    /// A negative one counts as zero.
    pub(crate) fn count(&self, index: usize) -> usize {
        self.int(index).try_into().unwrap_or(0)
    }

    pub(crate) fn double(&self, index: usize) -> f64 {
        if let Value::Double(number) = self.value(index) { *number } else { 0.0 }
    }

    pub(crate) fn list(&self, index: usize) -> &'a [Value] {
        if let Value::List(items) = self.value(index) { items } else { &[] }
    }

    pub(crate) fn map(&self, index: usize) -> &'a [(Value, Value)] {
        if let Value::Map(entries) = self.value(index) { entries } else { &[] }
    }

    pub(crate) fn local(&self, index: usize) -> DateTime {
        to_local(self.value(index), &self.settings.zone).unwrap_or_default()
    }

    /// Fails unless the result may have `bytes`.
    pub(crate) fn room_for(&self, bytes: usize) -> Outcome<()> {
        self.settings.room_for(bytes)
    }

    /// Joins `parts`, and stops as soon as they are too many.
    pub(crate) fn concat<S: AsRef<str>>(&self, parts: impl IntoIterator<Item = S>) -> Outcome {
        let mut whole = String::new();
        for part in parts {
            self.room_for(whole.len() + part.as_ref().len())?;
            whole += part.as_ref();
        }
        Ok(whole.into())
    }

    /// Makes a list of `items`, and stops as soon as they are too many.
    pub(crate) fn collect(&self, items: impl IntoIterator<Item = Value>) -> Outcome {
        let mut size = 0;
        let checked = items.into_iter().map(|item| {
            size += size_of::<Value>() + item.heap_size();
            self.room_for(size).map(|()| item)
        });
        checked.collect::<Outcome<_>>().map(Value::List)
    }

    /// What was made for the call as a whole.
    pub(crate) fn fixed<T: Any>(&self) -> &'a T {
        self.call
            .fixed
            .as_deref()
            .and_then(<dyn Any + Send + Sync>::downcast_ref)
            .unwrap_or_else(|| unreachable!("binding made it"))
    }

    /// Calls `work` with what `prepare` makes of `pattern`. That was done beforehand if the pattern is a literal.
    pub(crate) fn with_prepared<T: Any, R>(
        &self,
        pattern: &str,
        prepare: Prepare,
        work: impl FnOnce(&T) -> Outcome<R>,
    ) -> Outcome<R> {
        if self.call.fixed.is_some() {
            return work(self.fixed());
        }
        let known = self.call.recent.locked().get(pattern).cloned();
        let prepared = known
            .map_or_else(|| prepare(pattern, self.settings).inspect(|made| self.keep(pattern, made)), Ok)?;
        work(prepared.downcast_ref().unwrap_or_else(|| unreachable!("a function prepares one type")))
    }

    fn keep(&self, pattern: &str, prepared: &Prepared) {
        let mut recent = self.call.recent.locked();
        if recent.len() >= KEPT_PATTERNS {
            recent.pop_first();
        }
        if pattern.len() <= LONGEST_KEPT_PATTERN {
            recent.insert(pattern.to_owned(), prepared.clone());
        }
    }
}

pub(crate) fn text(value: &Value) -> &str {
    match value {
        Value::String(text) => text,
        Value::Json(text) => text,
        _ => "",
    }
}
