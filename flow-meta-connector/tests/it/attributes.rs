//! The attributes of objects, and the schema that describes them.

use std::collections::BTreeSet;

use flow_core::Fallible;
use flow_meta_connector::{AttributeType, Configuration, ConnectorObject, MetaConnector};
use flow_testkit::{Random, TopicRecord, for_seeds};
use serde_json::{Map, Value as Json, json};

use crate::{Topics, query};

fn objects(schema: &Json, records: &[Json]) -> Fallible<Vec<ConnectorObject>> {
    let topic = Topics::new(1)?.input;
    topic.write(records.iter().map(|record| TopicRecord::new(0, record.to_string())))?;
    query(
        Configuration::new(topic.brokers(), topic.name(), "g", schema.clone(), "id").poll_timeout_ms(30_000),
        None,
    )
}

fn described(schema: &Json) -> Fallible<flow_meta_connector::ObjectClassInfo> {
    Ok(MetaConnector::new(Configuration::new("127.0.0.1:1", "in", "g", schema.clone(), "id"))?.schema())
}

#[test]
fn the_schema_has_the_uid_and_the_name_and_requires_only_what_always_has_a_value() -> Fallible {
    let user = json!({
        "type": "object", "required": ["age", "login"],
        "properties": { "age": { "type": ["integer", "null"] }, "login": { "type": "string" }, "boss": { "$ref": "#/$defs/user" } },
    });
    let mut attributes = described(&json!({
        "required": ["id", "user", "mail", "tags"],
        "properties": {
            "id": { "type": "string" },
            "mail": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
            "tags": { "type": "array", "items": { "enum": ["a"] } },
            "user": { "$ref": "#/$defs/user" },
        },
        "$defs": { "user": user },
    }))?
    .attributes;
    assert_eq!(attributes.extract_if(.., |name, _| name.starts_with("meta.")).count(), 6);
    let attribute = |kind, required, many| json!({ "type": kind, "required": required, "multiValued": many });
    let expected = json!({
        "__UID__": attribute("string", true, false), "__NAME__": attribute("string", true, false),
        "id": attribute("string", true, false), "mail": attribute("string", false, false),
        "tags": attribute("string", false, true), "user.age": attribute("integer", false, false),
        "user.login": attribute("string", true, false), "user.boss": attribute("any", false, false),
    });
    assert_eq!(json!(attributes), expected);
    Ok(())
}

#[test]
fn the_last_role_is_seen_to_go_and_each_role_keeps_its_own_end() -> Fallible {
    let role = json!({ "type": "object", "properties": { "name": { "type": "string" }, "until": { "type": "string" } } });
    let schema = json!({ "properties": { "roles": { "type": ["array", "null"], "items": role } } });
    let records = [
        json!([{ "name": "a" }, { "until": "X", "name": "b" }]),
        json!([{ "name": "a" }]),
        json!([]),
        Json::Null,
    ];
    let records: Vec<_> = records
        .into_iter()
        .map(|roles| json!({ "id": 1, "roles": roles }))
        .chain([json!({ "id": 1 })])
        .collect();
    let roles = |object: &ConnectorObject| {
        json!(["roles", "roles.name", "roles.until"].map(|name| object.attribute(name)))
    };
    let expected = [
        json!([[r#"{"name":"a"}"#, r#"{"name":"b","until":"X"}"#], ["a", "b"], ["X"]]),
        json!([[r#"{"name":"a"}"#], ["a"], []]),
        json!([[], [], []]),
        json!([[], [], []]),
        // An event that does not speak of roles leaves them alone.
        json!([null, null, null]),
    ];
    assert_eq!(Vec::from_iter(objects(&schema, &records)?.iter().map(roles)), expected);
    Ok(())
}

/// What a field may hold. It makes both a schema and values that meet it.
enum Shape {
    Plain(Json),
    Array(Box<Shape>),
    /// Each field with whether it is required.
    Object(Vec<(String, bool, Shape)>),
    Either(Box<[Shape; 2]>),
}

impl Shape {
    /// Every field has a name of its own, so that the choices of an `Either` do not contradict each other.
    fn new(random: &mut Random, depth: usize, names: &mut impl Iterator<Item = String>) -> Self {
        match random.size(0..=if depth == 0 { 0 } else { 3 }) {
            0 => Self::Plain(random.pick(&[json!("a"), json!(1), json!(1.5), json!(true), Json::Null])),
            1 => Self::Array(Box::new(Self::new(random, depth - 1, names))),
            2 => Self::object(random, depth - 1, names),
            _ => Self::Either(Box::new([(); 2].map(|()| Self::new(random, depth - 1, names)))),
        }
    }

    fn object(random: &mut Random, depth: usize, names: &mut impl Iterator<Item = String>) -> Self {
        let field =
            |_| (names.next().unwrap_or_default(), random.chance(0.6), Self::new(random, depth, names));
        Self::Object((0..3).map(field).collect())
    }

    /// It spells the same thing in several ways.
    fn schema(&self, random: &mut Random, definitions: &mut Map<String, Json>) -> Json {
        let mut schema = match self {
            Self::Plain(value) if random.chance(0.3) => json!({ "enum": [value] }),
            Self::Plain(Json::Null) => json!({ "type": "null" }),
            Self::Plain(Json::Bool(_)) => json!({ "type": "boolean" }),
            Self::Plain(Json::Number(number)) => {
                json!({ "type": if number.is_f64() { "number" } else { "integer" } })
            }
            Self::Plain(_) => json!({ "type": ["string"] }),
            Self::Array(item) => json!({ "type": "array", "items": item.schema(random, definitions) }),
            Self::Object(fields) => {
                let properties: Map<_, _> = fields
                    .iter()
                    .map(|(name, _, field)| (name.clone(), field.schema(random, definitions)))
                    .collect();
                let required: Vec<_> =
                    fields.iter().filter(|(_, required, _)| *required).map(|(name, ..)| name).collect();
                match random.size(0..=2) {
                    0 => {
                        json!({ "allOf": [{ "type": "object", "required": required }, { "properties": properties }] })
                    }
                    1 => json!({ "properties": properties, "required": required }),
                    _ => json!({ "type": "object", "properties": properties, "required": required }),
                }
            }
            Self::Either(choices) => {
                json!({ "anyOf": choices.each_ref().map(|choice| choice.schema(random, definitions)) })
            }
        };
        if !random.chance(0.2) {
            return schema;
        }
        let number = definitions.len();
        schema["$anchor"] = format!("part{number}").into();
        definitions.insert(format!("part {number}"), schema);
        json!({ "$ref": random.pick(&[format!("#/$defs/part%20{number}"), format!("#part{number}")]) })
    }

    fn value(&self, random: &mut Random) -> Json {
        match self {
            Self::Plain(value) => value.clone(),
            Self::Array(item) => (0..random.size(0..=2)).map(|_| item.value(random)).collect(),
            Self::Object(fields) => {
                let field = |(name, required, field): &(String, bool, Self)| {
                    (*required || random.chance(0.5)).then(|| (name.clone(), field.value(random)))
                };
                Json::Object(fields.iter().filter_map(field).collect())
            }
            Self::Either(choices) => choices[random.size(0..=1)].value(random),
        }
    }
}

#[test]
fn every_declared_attribute_that_is_emitted_is_in_the_schema_as_it_comes() {
    for_seeds(4, |random| {
        // One wide record stands for many small ones, and needs only one topic.
        let mut names = (0..).map(|number| format!("f{number}"));
        let mut fields = vec![("id".to_owned(), true, Shape::Plain(json!("a")))];
        fields.extend(
            (0..80).map(|number| {
                (format!("top{number}"), random.chance(0.6), Shape::new(random, 4, &mut names))
            }),
        );
        let shape = Shape::Object(fields);
        let mut definitions = Map::new();
        let mut schema = shape.schema(random, &mut definitions);
        schema["$defs"] = definitions.into();
        let records: Vec<_> = (0..30).map(|_| shape.value(random)).collect();

        let attributes = described(&schema)?.attributes;
        let objects = objects(&schema, &records)?;
        assert_eq!(objects.len(), records.len());
        for object in objects {
            assert!(object.is_valid(), "{object:?}");
            let mut with_values = BTreeSet::from(["__UID__", "__NAME__"]);
            for (name, values) in object.attributes() {
                let info = attributes.get(name).ok_or_else(|| format!("`{name}` is not in the schema"))?;
                let fits = |value: &Json| match info.kind {
                    AttributeType::String => value.is_string(),
                    AttributeType::Integer => value.is_i64(),
                    AttributeType::Number => value.is_number(),
                    AttributeType::Boolean => value.is_boolean(),
                    _ => true,
                };
                assert!(
                    values.iter().all(fits) && (info.multi_valued || values.len() <= 1),
                    "`{name}` is {values:?}, not {info:?}"
                );
                with_values.extend((!values.is_empty()).then_some(name));
            }
            for (name, _) in attributes.iter().filter(|(_, info)| info.required) {
                assert!(with_values.contains(name.as_str()), "`{name}` is required, and has no value");
            }
        }
        Ok(())
    });
}
