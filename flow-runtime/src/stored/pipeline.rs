//! What a checkpoint records of the pipeline that wrote it, so that a later start can tell what has changed.

use std::collections::BTreeMap;

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct StoredPipeline {
    #[prost(fixed64, tag = "1")]
    pub(crate) fingerprint: u64,
    /// Tells one build of the program from another. It only ever saves a check that is made again later.
    #[prost(fixed64, tag = "2")]
    pub(crate) build: u64,
    #[prost(message, repeated, tag = "3")]
    pub(crate) descriptions: Vec<Description>,
    #[prost(string, repeated, tag = "4")]
    pub(crate) sinks: Vec<String>,
    /// By source, the `read_from` that the run was given. A restart with the same one does not go back again.
    #[prost(btree_map = "string, string", tag = "5")]
    pub(crate) read_from: BTreeMap<String, String>,
    /// The last request for a savepoint that the run had seen when it began the checkpoint.
    #[prost(fixed64, tag = "6")]
    pub(crate) request: u64,
    /// How many a slot had. With as many again, it carries on in the same files.
    #[prost(uint32, tag = "7")]
    pub(crate) workers: u32,
}

/// What a change of a [`Description`] means for stored state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub enum Aspect {
    /// Nothing: it holds from now on, as a condition does.
    Rule = 0,
    /// The step keeps values of this column, so its state would mix two meanings.
    Column = 1,
    /// The same for every step that keeps the source's event times.
    EventTime = 2,
}

/// Something about a step that its code does not show to the runtime.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Description {
    #[prost(string, tag = "1")]
    pub(crate) step: String,
    #[prost(enumeration = "Aspect", tag = "2")]
    pub(crate) aspect: i32,
    #[prost(string, tag = "3")]
    pub(crate) name: String,
    /// For people, and so without secrets.
    #[prost(string, tag = "4")]
    pub(crate) text: String,
    /// What is compared.
    #[prost(fixed64, tag = "5")]
    pub(crate) hash: u64,
}

impl Description {
    /// Describes `name` in `step`. Only `hash` is compared.
    pub fn new(step: &str, aspect: Aspect, name: &str, text: String, hash: u64) -> Self {
        // Every manifest holds it, and a condition may list thousands of values.
        let text = format!("{text:.200}");
        Self { step: step.to_owned(), aspect: aspect.into(), name: name.to_owned(), text, hash }
    }

    /// The one among `all` that is about the same thing.
    pub(crate) fn among<'a>(&self, all: &'a [Self]) -> Option<&'a Self> {
        all.iter()
            .find(|other| (&other.step, other.aspect, &other.name) == (&self.step, self.aspect, &self.name))
    }
}
