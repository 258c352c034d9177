//! What objects look like, going by their JSON Schema.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value as Json;

use crate::ObjectClass;
use crate::object::{AttributeType, ERRORS, RESERVED};

/// References can double the work at each level, so a description ends after this many schemas.
const MAX_VISITS: usize = 100_000;
const MAX_DEPTH: usize = 64;

/// The attributes of a class of objects.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ObjectClassInfo {
    /// The class.
    pub object_class: ObjectClass,
    /// Those that the schema names, and the connector's own.
    pub attributes: BTreeMap<String, AttributeInfo>,
}

/// One attribute.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AttributeInfo {
    /// The type of its values.
    #[serde(rename = "type")]
    pub kind: AttributeType,
    /// Whether every valid object has it.
    pub required: bool,
    /// Whether it may have several values.
    pub multi_valued: bool,
}

impl ObjectClassInfo {
    pub(crate) fn of(class: &ObjectClass, schema: &Json) -> Self {
        let mut walk = Walk { root: schema, path: Vec::new(), visits: 0, attributes: BTreeMap::new() };
        walk.visit(
            schema,
            "",
            AttributeInfo { kind: AttributeType::Any, required: true, multi_valued: false },
        );
        let own = RESERVED.map(|(name, kind)| {
            (
                name.to_owned(),
                AttributeInfo {
                    kind,
                    required: !name.starts_with("meta.error"),
                    multi_valued: name == ERRORS,
                },
            )
        });
        walk.attributes.extend(own);
        Self { object_class: class.clone(), attributes: walk.attributes }
    }
}

struct Walk<'a> {
    root: &'a Json,
    /// The schemas around this one, to stop at a recursive reference.
    path: Vec<&'a Json>,
    visits: usize,
    attributes: BTreeMap<String, AttributeInfo>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, schema: &'a Json, name: &str, info: AttributeInfo) {
        self.visits += 1;
        if self.visits > MAX_VISITS
            || self.path.len() > MAX_DEPTH
            || self.path.iter().any(|outer| std::ptr::eq(*outer, schema))
        {
            return;
        }
        self.path.push(schema);
        let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        let referred =
            schema["$ref"].as_str().and_then(|target| self.root.pointer(target.strip_prefix('#')?));
        let mut inner: Vec<_> =
            referred.into_iter().chain(list("allOf")).map(|part| (part, name.to_owned(), info)).collect();
        let optional = AttributeInfo { required: false, ..info };
        inner.extend(
            list("anyOf")
                .chain(list("oneOf"))
                .filter(|choice| choice["type"] != "null")
                .map(|choice| (choice, name.to_owned(), optional)),
        );
        inner.extend(schema.get("items").map(|items| {
            (
                items,
                name.to_owned(),
                AttributeInfo {
                    multi_valued: true,
                    required: info.required && items.get("properties").is_none(),
                    ..info
                },
            )
        }));
        for (field, part) in schema["properties"].as_object().into_iter().flatten() {
            let required = info.required && list("required").any(|one| one == field);
            inner.push((
                part,
                if name.is_empty() { field.clone() } else { format!("{name}.{field}") },
                AttributeInfo { required, ..info },
            ));
        }
        if inner.is_empty() && !name.is_empty() && *schema != false {
            let found = AttributeInfo {
                kind: type_of(schema),
                multi_valued: info.multi_valued || schema["type"] == "array",
                ..info
            };
            let known = self.attributes.entry(name.to_owned()).or_insert(found);
            known.kind = if known.kind == found.kind { known.kind } else { AttributeType::Any };
            (known.required, known.multi_valued) =
                (known.required || found.required, known.multi_valued || found.multi_valued);
        }
        inner.into_iter().for_each(|(part, name, info)| self.visit(part, &name, info));
        self.path.pop();
    }
}

fn type_of(schema: &Json) -> AttributeType {
    let named = &schema["type"];
    let names = named.as_array().map_or(std::slice::from_ref(named), Vec::as_slice);
    match names.iter().filter_map(Json::as_str).filter(|name| *name != "null").collect::<Vec<_>>()[..] {
        ["string"] => AttributeType::String,
        ["integer"] => AttributeType::Integer,
        ["number"] => AttributeType::Number,
        ["boolean"] => AttributeType::Boolean,
        [] if schema["enum"].as_array().is_some_and(|choices| choices.iter().all(Json::is_string)) => {
            AttributeType::String
        }
        _ => AttributeType::Any,
    }
}
