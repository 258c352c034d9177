//! A JSON Schema boiled down to types and fields, with its references and its choices worked in.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

/// References can double the work at each level, so fields are followed for only so many schemas.
const MAX_VISITS: usize = 100_000;
const MAX_DEPTH: usize = 64;

/// A set of JSON's types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Types(u8);

impl Types {
    pub(super) const NONE: Self = Self(0);
    const NULL: Self = Self(1);
    pub(super) const BOOLEAN: Self = Self(2);
    pub(super) const INTEGER: Self = Self(4);
    pub(super) const FRACTION: Self = Self(8);
    pub(super) const STRING: Self = Self(16);
    pub(super) const OBJECT: Self = Self(32);
    pub(super) const ARRAY: Self = Self(64);
    pub(super) const NUMBER: Self = Self::INTEGER.or(Self::FRACTION);
    pub(super) const SCALAR: Self = Self::NUMBER.or(Self::BOOLEAN).or(Self::STRING);
    pub(super) const ANY: Self = Self(127);

    pub(super) const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(super) fn has(self, other: Self) -> bool {
        self.and(other) != Self::NONE
    }

    fn named(name: &Json) -> Self {
        match name.as_str() {
            Some("null") => Self::NULL,
            Some("boolean") => Self::BOOLEAN,
            Some("integer") => Self::INTEGER,
            Some("number") => Self::NUMBER,
            Some("string") => Self::STRING,
            Some("object") => Self::OBJECT,
            Some("array") => Self::ARRAY,
            _ => Self::ANY,
        }
    }

    fn of_value(value: &Json) -> Self {
        match value {
            Json::Null => Self::NULL,
            Json::Bool(_) => Self::BOOLEAN,
            Json::Number(number) if number.is_f64() => Self::NUMBER,
            Json::Number(_) => Self::INTEGER,
            Json::String(_) => Self::STRING,
            Json::Array(_) => Self::ARRAY,
            Json::Object(_) => Self::OBJECT,
        }
    }

    /// What a schema's `type`, `enum` and `const` allow.
    fn of_schema(schema: &Json) -> Self {
        let any_of =
            |items: &[Json], each: fn(&Json) -> Self| items.iter().map(each).fold(Self::NONE, Self::or);
        let named = schema["type"]
            .as_array()
            .map_or(Self::named(&schema["type"]), |names| any_of(names, Self::named));
        let listed = schema["enum"].as_array().map_or(Self::ANY, |values| any_of(values, Self::of_value));
        let constant = schema.get("const").map_or(Self::ANY, Self::of_value);
        if *schema == false { Self::NONE } else { named.and(listed).and(constant) }
    }
}

/// What a schema allows at one place in a record.
#[derive(Clone)]
pub(super) struct Node {
    pub(super) types: Types,
    /// Those that it has if it is an object.
    pub(super) fields: BTreeMap<String, Node>,
    pub(super) required: BTreeSet<String>,
    /// Those that it has if it is an array; none if they are not described.
    pub(super) items: Option<Box<Node>>,
}

impl Node {
    pub(super) fn of(schema: &Json) -> Self {
        let mut anchors = BTreeMap::new();
        collect_anchors(schema, &mut anchors);
        Walk { root: schema, anchors, path: Vec::new(), visits: 0 }.visit(schema)
    }

    pub(super) fn none() -> Self {
        Self::of_types(Types::NONE)
    }

    fn of_types(types: Types) -> Self {
        Self { types, fields: BTreeMap::new(), required: BTreeSet::new(), items: None }
    }

    /// What its arrays hold, with arrays in those flattened. None if it cannot be an array.
    pub(super) fn elements(&self) -> Option<Self> {
        if !self.types.has(Types::ARRAY) {
            return None;
        }
        Some(match &self.items {
            Some(items) => items.elements().into_iter().fold((**items).clone(), Self::or),
            None => Self::of_types(Types::ANY),
        })
    }

    /// What meets both.
    fn and(mut self, other: Self) -> Self {
        self.types = self.types.and(other.types);
        self.required.extend(other.required);
        self.merge_parts(other.fields, other.items, Self::and)
    }

    /// What meets either. A field that only one of them declares is taken to be as that one says.
    pub(super) fn or(mut self, other: Self) -> Self {
        match (self.types.has(Types::OBJECT), other.types.has(Types::OBJECT)) {
            (true, true) => self.required.retain(|name| other.required.contains(name)),
            (false, true) => self.required = other.required,
            (_, false) => {}
        }
        self.types = self.types.or(other.types);
        self.merge_parts(other.fields, other.items, Self::or)
    }

    fn merge_parts(
        mut self,
        fields: BTreeMap<String, Self>,
        items: Option<Box<Self>>,
        merge: fn(Self, Self) -> Self,
    ) -> Self {
        for (name, field) in fields {
            let merged = self.fields.remove(&name).into_iter().fold(field, merge);
            self.fields.insert(name, merged);
        }
        self.items = self.items.into_iter().chain(items).map(|items| *items).reduce(merge).map(Box::new);
        self
    }
}

/// Finds the parts of a schema that have a name, by how a reference spells it. The parser has bounded the depth.
fn collect_anchors<'a>(schema: &'a Json, anchors: &mut BTreeMap<String, &'a Json>) {
    anchors.extend(schema["$id"].as_str().map(|id| (id.to_owned(), schema)));
    anchors.extend(schema["$anchor"].as_str().map(|anchor| (format!("#{anchor}"), schema)));
    let parts = schema
        .as_object()
        .into_iter()
        .flat_map(|members| members.values())
        .chain(schema.as_array().into_iter().flatten());
    parts.for_each(|part| collect_anchors(part, anchors));
}

struct Walk<'a> {
    root: &'a Json,
    anchors: BTreeMap<String, &'a Json>,
    /// The schemas around this one, to stop at a recursive reference.
    path: Vec<&'a Json>,
    visits: usize,
}

impl<'a> Walk<'a> {
    fn resolve(&self, reference: &str) -> Option<&'a Json> {
        self.anchors.get(reference).copied().or_else(|| {
            let (document, pointer) = reference.split_once('#')?;
            let document = if document.is_empty() { self.root } else { self.anchors.get(document)? };
            document.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8().ok()?)
        })
    }

    fn visit(&mut self, schema: &'a Json) -> Node {
        let mut node = Node::of_types(Types::of_schema(schema));
        self.visits += 1;
        if self.visits > MAX_VISITS
            || self.path.len() > MAX_DEPTH
            || self.path.iter().any(|outer| std::ptr::eq(*outer, schema))
        {
            return node;
        }
        self.path.push(schema);
        let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        let members = |keyword: &str| schema[keyword].as_object().into_iter().flatten();
        node.fields = members("properties").map(|(name, field)| (name.clone(), self.visit(field))).collect();
        node.required = list("required").filter_map(Json::as_str).map(str::to_owned).collect();
        // Before the draft of 2020, `items` could be a list.
        let all_items = schema
            .get("items")
            .filter(|items| !items.is_array())
            .into_iter()
            .chain(list("items"))
            .chain(list("prefixItems"));
        node.items = all_items.map(|items| self.visit(items)).reduce(Node::or).map(Box::new);

        let referred = schema["$ref"].as_str().and_then(|target| self.resolve(target));
        for part in referred.into_iter().chain(list("allOf")) {
            node = node.and(self.visit(part));
        }
        for keyword in ["anyOf", "oneOf"] {
            node = list(keyword)
                .map(|choice| self.visit(choice))
                .reduce(Node::or)
                .into_iter()
                .fold(node, Node::and);
        }
        // These apply only to some records, so they can add fields, and say nothing of the others.
        let conditional = ["then", "else"].into_iter().filter_map(|keyword| schema.get(keyword));
        let conditional = conditional.chain(members("dependentSchemas").map(|(_, part)| part));
        for (name, field) in
            conditional.map(|part| self.visit(part)).reduce(Node::or).into_iter().flat_map(|part| part.fields)
        {
            node.fields.entry(name).or_insert(field);
        }
        self.path.pop();
        node
    }
}
