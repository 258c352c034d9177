//! From columns to a JSON Schema and back, and rows that are checked against one.

use flow_core::{Column, Fallible, Row, Schema, Type};
use flow_format::engine::Sightings;
use flow_format::{Encoder, JsonEncoder, SchemaChecked};
use serde_json::{Map, Value as Json, json};

use crate::client::Definition;

/// It is closed to other fields, since only then does a registry take a new column as a compatible change.
pub(crate) fn schema_of(columns: Schema) -> String {
    let mut schema = object(columns);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "record".into();
    schema.to_string()
}

fn object(columns: Schema) -> Json {
    let property = |column: &Column| (column.name().to_owned(), of_type(column.kind(), column.is_required()));
    let properties: Map<_, _> = columns.columns().iter().map(property).collect();
    let required: Vec<_> =
        columns.columns().iter().filter(|column| column.is_required()).map(Column::name).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn of_type(kind: &Type, is_required: bool) -> Json {
    let mut schema = match kind {
        Type::Json => return json!({}),
        Type::Boolean => json!({ "type": "boolean" }),
        Type::Float | Type::Double | Type::Decimal { .. } => json!({ "type": "number" }),
        Type::Date => json!({ "type": "string", "format": "date" }),
        Type::Timestamp | Type::NanoTimestamp(_) => json!({ "type": "string", "format": "date-time" }),
        Type::List(item) => json!({ "type": "array", "items": of_type(item, false) }),
        Type::Map(_, value) => json!({ "type": "object", "additionalProperties": of_type(value, false) }),
        Type::Struct(fields) => object(*fields),
        _ if kind.integer_range().is_some() => json!({ "type": "integer" }),
        _ => json!({ "type": "string" }),
    };
    if !is_required {
        schema["type"] = json!([schema["type"], "null"]);
    }
    schema
}

/// A column for each property. What has no plain type, such as a `$ref`, is `json`.
pub(crate) fn columns_of(text: &str) -> Fallible<Schema> {
    properties(&serde_json::from_str(text)?, 0)
}

fn properties(schema: &Json, depth: usize) -> Fallible<Schema> {
    let column = |(name, own): (&String, &Json)| Ok(Column::new(name, type_of(own, depth + 1)?));
    Ok(Schema::new(
        schema["properties"].as_object().into_iter().flatten().map(column).collect::<Fallible<Vec<_>>>()?,
    )?)
}

fn type_of(schema: &Json, depth: usize) -> Fallible<Type> {
    let choices = schema["oneOf"].as_array().or(schema["anyOf"].as_array()).into_iter().flatten();
    if let [only] = choices.filter(|choice| choice["type"] != "null").collect::<Vec<_>>()[..] {
        return type_of(only, depth);
    }
    let names = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let names: Vec<_> = names.iter().filter_map(Json::as_str).filter(|name| *name != "null").collect();
    Ok(match (&names[..], schema["format"].as_str()) {
        _ if depth > 16 => Type::Json,
        (["boolean"], _) => Type::Boolean,
        (["integer"], _) => Type::Int64,
        (["number"], _) => Type::Double,
        (["string"], Some("date")) => Type::Date,
        (["string"], Some("date-time")) => Type::timestamp(6),
        (["string"], _) => Type::String,
        (["array"], _) => Type::List(Box::new(type_of(&schema["items"], depth + 1)?)),
        (["object"], _) if schema["properties"].is_object() => Type::Struct(properties(schema, depth)?),
        _ => Type::Json,
    })
}

/// A schema that does not list its properties may have any.
pub(crate) fn note_fields(text: &str, columns: Schema, sightings: &Sightings) {
    let listed = columns_of(text).ok().filter(|listed| !listed.is_empty());
    for name in columns.columns().iter().map(Column::name) {
        let has =
            |listed: Schema| listed.columns().iter().any(|field| field.name().eq_ignore_ascii_case(name));
        sightings.note(name, listed.is_none_or(has));
    }
}

/// Writes JSON, and fails for a row that the schema does not allow.
#[derive(Clone)]
pub(crate) struct Checking {
    encoder: JsonEncoder,
    schema: SchemaChecked<()>,
}

#[derive(Debug, thiserror::Error)]
#[error("the JSON Schema allows no property for the column `{column}`")]
struct NoProperty {
    column: &'static str,
}

impl Checking {
    pub(crate) fn new(definition: &Definition, columns: Schema) -> Fallible<Self> {
        let json: Json = serde_json::from_str(&definition.text)?;
        let is_closed = json["additionalProperties"] == false && json["patternProperties"].is_null();
        let mut names = columns.columns().iter().map(Column::name);
        if let Some(column) = names.find(|name| is_closed && json["properties"].get(name).is_none()) {
            return Err(NoProperty { column }.into());
        }
        Ok(Self {
            encoder: JsonEncoder::new(),
            schema: SchemaChecked::with_references((), &definition.text, &definition.references)?,
        })
    }
}

impl Encoder<Row> for Checking {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        let start = out.len();
        self.encoder.encode(row, out)?;
        self.schema.validate(&out[start..]).or_else(|error| {
            // Many schemas let a property be left out, and not be null.
            let mut json: Map<String, Json> = serde_json::from_slice(&out[start..])?;
            json.retain(|_, value| !value.is_null());
            let kept = row
                .schema()
                .columns()
                .iter()
                .zip(row.values())
                .filter(|(column, _)| json.contains_key(column.name()));
            out.truncate(start);
            serde::Serializer::collect_map(
                &mut serde_json::Serializer::new(&mut *out),
                kept.map(|(column, value)| (column.name(), value)),
            )?;
            self.schema.validate(&out[start..]).map_err(|_| error)
        })
    }
}
