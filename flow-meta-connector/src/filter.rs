//! Which objects a query wants.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::ConnectorObject;
use crate::schema::{NAME, PARTITION, UID};

/// A condition on objects. An attribute meets a test if any of its values does; `__UID__` and `__NAME__` count as
/// attributes. `!` negates a filter.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Filter(Node);

#[derive(Debug, Clone, PartialEq)]
enum Node {
    Attribute(String, Test),
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
}

#[derive(Debug, Clone, PartialEq)]
enum Test {
    Equal(Json),
    Contains(String),
    StartsWith(String),
    EndsWith(String),
}

impl Filter {
    /// The records of one partition. It is `equal_to("meta.partition", partition)`.
    pub fn partition(partition: i32) -> Self {
        Self::equal_to(PARTITION, partition)
    }

    /// One identity. It is `equal_to("__UID__", uid)`.
    pub fn uid(uid: &str) -> Self {
        Self::equal_to(UID, uid)
    }

    /// The attribute has this value.
    pub fn equal_to(attribute: &str, value: impl Into<Json>) -> Self {
        let value = match value.into() {
            // A record may spell its UID as a number, and so may a caller.
            Json::Number(number) if attribute == UID || attribute == NAME => number.to_string().into(),
            value => value,
        };
        Self(Node::Attribute(attribute.to_owned(), Test::Equal(value)))
    }

    /// The attribute has a string with this in it.
    pub fn contains(attribute: &str, text: &str) -> Self {
        Self(Node::Attribute(attribute.to_owned(), Test::Contains(text.to_owned())))
    }

    /// The attribute has a string that starts with this.
    pub fn starts_with(attribute: &str, text: &str) -> Self {
        Self(Node::Attribute(attribute.to_owned(), Test::StartsWith(text.to_owned())))
    }

    /// The attribute has a string that ends with this.
    pub fn ends_with(attribute: &str, text: &str) -> Self {
        Self(Node::Attribute(attribute.to_owned(), Test::EndsWith(text.to_owned())))
    }

    /// All of them hold.
    pub fn and(filters: impl IntoIterator<Item = Self>) -> Self {
        Self(Node::All(filters.into_iter().collect()))
    }

    /// At least one of them holds.
    pub fn or(filters: impl IntoIterator<Item = Self>) -> Self {
        Self(Node::Any(filters.into_iter().collect()))
    }

    /// Whether it holds for `object`.
    pub fn accepts(&self, object: &ConnectorObject) -> bool {
        let decide = |name: &str, test: &Test| match name {
            UID => test.holds(&object.uid().into()),
            NAME => test.holds(&object.name().into()),
            _ => object.attribute(name).unwrap_or_default().iter().any(|value| test.holds(value)),
        };
        self.evaluate(&|name, test| Some(decide(name, test))) == Some(true)
    }

    /// Whether it holds for the records of a partition, if that alone decides.
    pub(crate) fn on_partition(&self, partition: i32) -> Option<bool> {
        self.evaluate(&|name, test| (name == PARTITION).then(|| test.holds(&partition.into())))
    }

    pub(crate) fn is_on_partitions_alone(&self) -> bool {
        self.tests().iter().all(|(name, _)| *name == PARTITION)
    }

    pub(crate) fn named_partitions(&self) -> Vec<i64> {
        let named = |(name, test): (&str, &Test)| {
            if let (PARTITION, Test::Equal(value)) = (name, test) { value.as_i64() } else { None }
        };
        self.tests().into_iter().filter_map(named).collect()
    }

    /// The only UIDs that it can hold for, if it names them.
    pub(crate) fn named_uids(&self) -> Option<BTreeSet<String>> {
        match &self.0 {
            Node::Attribute(name, Test::Equal(Json::String(uid))) if name == UID => {
                Some([uid.clone()].into())
            }
            Node::All(filters) => filters.iter().find_map(Self::named_uids),
            Node::Any(filters) if !filters.is_empty() => filters
                .iter()
                .map(Self::named_uids)
                .collect::<Option<Vec<_>>>()
                .map(|all| all.into_iter().flatten().collect()),
            _ => None,
        }
    }

    fn tests(&self) -> Vec<(&str, &Test)> {
        match &self.0 {
            Node::Attribute(name, test) => vec![(name, test)],
            Node::All(filters) | Node::Any(filters) => filters.iter().flat_map(Self::tests).collect(),
            Node::Not(filter) => filter.tests(),
        }
    }

    /// In three-valued logic.
    fn evaluate(&self, decide: &dyn Fn(&str, &Test) -> Option<bool>) -> Option<bool> {
        let unless_any_is = |decisive: bool, filters: &[Self]| {
            let answers: Vec<_> = filters.iter().map(|filter| filter.evaluate(decide)).collect();
            if answers.contains(&Some(decisive)) {
                Some(decisive)
            } else {
                (!answers.contains(&None)).then_some(!decisive)
            }
        };
        match &self.0 {
            Node::Attribute(name, test) => decide(name, test),
            Node::All(filters) => unless_any_is(false, filters),
            Node::Any(filters) => unless_any_is(true, filters),
            Node::Not(filter) => filter.evaluate(decide).map(|holds| !holds),
        }
    }
}

impl std::ops::Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self(Node::Not(Box::new(self)))
    }
}

impl Test {
    fn holds(&self, value: &Json) -> bool {
        match (self, value.as_str()) {
            (Self::Equal(wanted), _) if wanted.is_f64() || value.is_f64() => {
                wanted.as_f64() == value.as_f64()
            }
            (Self::Equal(wanted), _) => wanted == value,
            (Self::Contains(part), Some(text)) => text.contains(part),
            (Self::StartsWith(part), Some(text)) => text.starts_with(part),
            (Self::EndsWith(part), Some(text)) => text.ends_with(part),
            (_, None) => false,
        }
    }
}
