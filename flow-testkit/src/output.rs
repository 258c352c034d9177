//! The one collector of what a test's subject emits.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};

use flow_core::engine::{Payload, short_type_name};
use flow_core::{Message, Record, Timestamp, did_you_mean};

use crate::diff::{diff, diff_unordered};

/// Messages, side outputs and watermarks, with assertions that print a diff. Values are compared by their `Debug`
/// text, so they need no `PartialEq`.
#[derive(Clone)]
pub struct TestOutput<T> {
    pub(crate) messages: Vec<Message<T>>,
    pub(crate) sides: BTreeMap<String, Vec<Message<Payload>>>,
    pub(crate) watermarks: Vec<Timestamp>,
}

impl<T> TestOutput<T> {
    /// The messages, in the order of their emission.
    pub fn messages(&self) -> &[Message<T>] {
        &self.messages
    }

    /// Copies of their values.
    pub fn values(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.messages.iter().map(|message| message.value.clone()).collect()
    }

    /// Each watermark that was sent downstream.
    pub fn watermarks(&self) -> &[Timestamp] {
        &self.watermarks
    }

    /// A side output. Bad rows are in `errors`.
    ///
    /// # Panics
    /// If no such output is declared, or it carries another type.
    #[track_caller]
    pub fn side_output<U: Record>(&self, name: &str) -> TestOutput<U> {
        let Some(messages) = self.sides.get(name) else {
            panic!("there is no side output `{name}`; {}", did_you_mean(name, self.sides.keys()))
        };
        if let Some(other) = messages.iter().find(|message| message.value.get::<U>().is_none()) {
            panic!(
                "side output `{name}` carries {}, not {}",
                other.value.type_name(),
                short_type_name::<U>()
            );
        }
        messages
            .iter()
            .filter_map(|message| Some(Message::new(message.time, message.value.get::<U>()?.clone())))
            .collect()
    }

    /// The same messages with changed values, to assert on only a part of each.
    pub fn map<U>(&self, change: impl Fn(&T) -> U) -> TestOutput<U> {
        self.messages.iter().map(|message| Message::new(message.time, change(&message.value))).collect()
    }
}

fn lines(items: impl IntoIterator<Item = impl Debug>) -> Vec<String> {
    items.into_iter().map(|item| format!("{item:?}")).collect()
}

#[track_caller]
fn assert_none(difference: Option<String>) {
    if let Some(difference) = difference {
        panic!("{difference}");
    }
}

impl<T: Debug> TestOutput<T> {
    /// Asserts the values, in order.
    #[track_caller]
    pub fn assert_values(&self, expected: impl IntoIterator<Item = T>) {
        assert_none(diff(&lines(expected), &lines(self.messages.iter().map(|message| &message.value))));
    }

    /// Asserts the values, in any order.
    #[track_caller]
    pub fn assert_unordered(&self, expected: impl IntoIterator<Item = T>) {
        assert_none(diff_unordered(
            lines(expected),
            lines(self.messages.iter().map(|message| &message.value)),
        ));
    }

    /// Asserts the event times, in milliseconds, and the values, in order.
    #[track_caller]
    pub fn assert_timed(&self, expected: impl IntoIterator<Item = (i64, T)>) {
        assert_none(diff(
            &lines(expected),
            &lines(self.messages.iter().map(|message| (message.time.as_millis(), &message.value))),
        ));
    }

    /// Asserts that there is no message.
    #[track_caller]
    pub fn assert_empty(&self) {
        self.assert_values([]);
    }
}

impl<T> FromIterator<Message<T>> for TestOutput<T> {
    fn from_iter<I: IntoIterator<Item = Message<T>>>(messages: I) -> Self {
        Self { messages: messages.into_iter().collect(), sides: BTreeMap::new(), watermarks: Vec::new() }
    }
}

/// Plain values, for what has no event time. Each gets the time zero.
impl<T> From<Vec<T>> for TestOutput<T> {
    fn from(values: Vec<T>) -> Self {
        values.into_iter().map(|value| Message::new(Timestamp::default(), value)).collect()
    }
}

impl<T: Debug> Debug for TestOutput<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.messages.iter().map(|message| (message.time, &message.value))).finish()
    }
}
