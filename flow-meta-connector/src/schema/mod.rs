//! The attributes that objects have, going by their JSON Schema.
//!
//! Objects are flattened by the same [`Layout`] that describes them, so every declared attribute that one has is described.

mod node;

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::Serialize;
use serde_json::Value as Json;

use node::{Node, Types};

pub(crate) const UID: &str = "__UID__";
pub(crate) const NAME: &str = "__NAME__";
pub(crate) const VALID: &str = "meta.valid";
pub(crate) const PARTITION: &str = "meta.partition";
pub(crate) const TOPIC: &str = "meta.topic";
pub(crate) const OFFSET: &str = "meta.offset";
pub(crate) const ERROR_CODE: &str = "meta.errorCode";
pub(crate) const ERRORS: &str = "meta.errors";

/// The connector's own attributes. A payload's field of such a name is left out, so that it cannot pose as one.
pub(crate) const RESERVED: [(&str, AttributeType); 6] = [
    (VALID, AttributeType::Boolean),
    (TOPIC, AttributeType::String),
    (PARTITION, AttributeType::Integer),
    (OFFSET, AttributeType::Integer),
    (ERROR_CODE, AttributeType::String),
    (ERRORS, AttributeType::String),
];

/// The type of an attribute's values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum AttributeType {
    /// Text. For an array of objects, that is each element as JSON.
    String,
    /// A whole number.
    Integer,
    /// Any number.
    Number,
    /// True or false.
    Boolean,
    /// The schema allows several, or does not say.
    Any,
}

/// One attribute.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AttributeInfo {
    /// The type of its values.
    #[serde(rename = "type")]
    pub kind: AttributeType,
    /// Whether every valid object has a value for it. One that may be null or an empty array is not required.
    pub required: bool,
    /// Whether it may have several values.
    pub multi_valued: bool,
}

/// The attributes that a schema declares, by their dotted names.
pub(crate) struct Layout(BTreeMap<String, AttributeInfo>);

/// What the fields around a field mean for it.
#[derive(Clone, Copy)]
struct Surroundings {
    is_always_there: bool,
    is_in_array: bool,
}

impl Layout {
    pub(crate) fn of(schema: &Json) -> Self {
        let mut layout = Self(BTreeMap::new());
        // Only an object can have a UID, whatever else the schema allows.
        layout.add_fields("", &Node::of(schema), Surroundings { is_always_there: true, is_in_array: false });
        layout
    }

    /// With the UID, the name, and the connector's own.
    pub(crate) fn attributes(&self) -> BTreeMap<String, AttributeInfo> {
        let identifiers = [UID, NAME].map(|name| (name, AttributeType::String));
        let own = RESERVED.into_iter().chain(identifiers).map(|(name, kind)| {
            let required = name != ERROR_CODE && name != ERRORS;
            (name.to_owned(), AttributeInfo { kind, required, multi_valued: name == ERRORS })
        });
        self.0.clone().into_iter().chain(own).collect()
    }

    pub(crate) fn is_declared(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Whether it is a declared object, whose fields are the attributes.
    pub(crate) fn is_only_a_parent(&self, name: &str) -> bool {
        !self.is_declared(name) && self.declared_below(name).next().is_some()
    }

    pub(crate) fn declared_below(&self, name: &str) -> impl Iterator<Item = &str> {
        // A slash is the character after a dot.
        let below = (Bound::Included(format!("{name}.")), Bound::Excluded(format!("{name}/")));
        self.0.range::<String, _>(below).map(|(inner, _)| inner.as_str())
    }

    fn add_fields(&mut self, prefix: &str, object: &Node, around: Surroundings) {
        for (name, field) in &object.fields {
            let is_always_there = around.is_always_there && object.required.contains(name);
            self.add(format!("{prefix}{name}"), field, Surroundings { is_always_there, ..around });
        }
    }

    fn add(&mut self, name: String, field: &Node, around: Surroundings) {
        if field.types == Types::NONE {
            return;
        }
        let elements = field.elements();
        // A schema that has `properties` and no `type` allows any value, but means an object.
        let is_array = field.types.has(Types::ARRAY)
            && (field.types != Types::ANY || field.fields.is_empty() || field.items.is_some());
        let inside = Surroundings {
            is_always_there: around.is_always_there && field.types == Types::OBJECT,
            is_in_array: around.is_in_array || is_array,
        };
        let mut all = if field.types.has(Types::OBJECT) { field.clone() } else { Node::none() };
        all = elements.iter().fold(all, |all, element| all.or(element.clone()));
        self.add_fields(&format!("{name}."), &all, inside);

        let mut values = field.types.and(Types::SCALAR);
        if let Some(elements) = &elements {
            values = values.or(elements.types.and(Types::SCALAR));
            values = values.or(if elements.types.has(Types::OBJECT) { Types::STRING } else { Types::NONE });
        }
        if values != Types::NONE || elements.is_some() || self.declared_below(&name).next().is_none() {
            let required = around.is_always_there && field.types.and(Types::SCALAR) == field.types;
            self.declare(
                name,
                AttributeInfo { kind: type_of(values), required, multi_valued: inside.is_in_array },
            );
        }
    }

    /// A field `a.b` and the field `b` of `a` are one attribute.
    fn declare(&mut self, name: String, new: AttributeInfo) {
        let merge = |known: &mut AttributeInfo| {
            let kind = if known.kind == new.kind { new.kind } else { AttributeType::Any };
            *known = AttributeInfo { kind, required: known.required || new.required, multi_valued: true };
        };
        self.0.entry(name).and_modify(merge).or_insert(new);
    }
}

fn type_of(values: Types) -> AttributeType {
    match values {
        Types::STRING => AttributeType::String,
        Types::INTEGER => AttributeType::Integer,
        Types::FRACTION | Types::NUMBER => AttributeType::Number,
        Types::BOOLEAN => AttributeType::Boolean,
        _ => AttributeType::Any,
    }
}
