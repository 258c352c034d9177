//! A parsed schema. Its types are in one list and name each other by their places, so a record may contain itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::Result;
use flow_format::engine::Logical;
use serde_json::Value as Json;

use crate::error::AvroError;

pub(crate) type Id = usize;

#[derive(Debug)]
pub(crate) enum Node {
    Null,
    Boolean,
    Int(Logical),
    Long(Logical),
    Float,
    Double,
    Bytes(Logical),
    String(Logical),
    Fixed(usize, Logical),
    Enum(Vec<String>),
    Array(Id),
    Map(Id),
    Union(Vec<Id>),
    Record(Vec<Field>),
    /// Debezium's record of a scale and the bytes of a decimal.
    VariableDecimal,
}

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) aliases: Vec<String>,
    pub(crate) node: Id,
    pub(crate) default: Option<Json>,
}

/// An Avro schema. It is cheap to clone.
#[derive(Debug, Clone)]
pub struct AvroSchema {
    text: Arc<str>,
    pub(crate) nodes: Arc<[Node]>,
    pub(crate) root: Id,
}

impl AvroSchema {
    /// Reads a schema's JSON.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with_references(text, [])
    }

    /// The same for a schema that uses the named types of others. Each of those comes after any that it uses itself.
    pub fn parse_with_references<'a>(
        text: &str,
        references: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self> {
        let mut parser = Parser::default();
        let mut parse = |text: &str| {
            let json =
                serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(AvroError::schema)?;
            parser.node(&json, "").map(|root| (root, json))
        };
        references.into_iter().try_for_each(|reference| parse(reference).map(drop))?;
        let (root, _) = parse(text)?;
        Ok(Self { text: text.trim_start_matches('\u{feff}').into(), nodes: parser.nodes.into(), root })
    }

    /// Its JSON.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The node itself, or the branches of a union other than null.
    pub(crate) fn branches(&self, id: Id) -> Vec<Id> {
        match &self.nodes[id] {
            Node::Union(all) => {
                all.iter().copied().filter(|&one| !matches!(self.nodes[one], Node::Null)).collect()
            }
            _ => vec![id],
        }
    }

    /// Those of a record, or of all records in a union.
    pub(crate) fn fields(&self, id: Id) -> impl Iterator<Item = &Field> {
        self.branches(id)
            .into_iter()
            .flat_map(|one| if let Node::Record(fields) = &self.nodes[one] { &fields[..] } else { &[] })
    }

    pub(crate) fn has_record(&self, id: Id) -> bool {
        self.branches(id).into_iter().any(|one| matches!(self.nodes[one], Node::Record(_)))
    }
}

/// It recurses as the JSON does, which `serde_json` keeps to 128 levels.
#[derive(Default)]
struct Parser {
    nodes: Vec<Node>,
    named: BTreeMap<String, Id>,
}

impl Parser {
    fn add(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn node(&mut self, json: &Json, namespace: &str) -> Result<Id, AvroError> {
        let name = match json {
            Json::Array(branches) if !branches.iter().any(Json::is_array) => {
                let branches =
                    branches.iter().map(|branch| self.node(branch, namespace)).collect::<Result<_, _>>()?;
                return Ok(self.add(Node::Union(branches)));
            }
            Json::String(name) => name,
            _ => match &json["type"] {
                Json::String(name) => name,
                inner @ (Json::Object(_) | Json::Array(_)) => return self.node(inner, namespace),
                _ => return Err(AvroError::schema(format_args!("{json} is not a type"))),
            },
        };
        let logical = logical(json);
        let of_bytes = if matches!(logical, Logical::Decimal { .. }) { logical } else { Logical::Plain };
        let node = match name.as_str() {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" => Node::Int(logical),
            "long" => Node::Long(logical),
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" => Node::Bytes(of_bytes),
            "string" => Node::String(if of_bytes == Logical::Plain { logical } else { Logical::Plain }),
            "array" if json.is_object() => Node::Array(self.node(&json["items"], namespace)?),
            "map" if json.is_object() => Node::Map(self.node(&json["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" if json.is_object() => {
                return self.define(json, name, namespace);
            }
            _ => {
                let known = self.named.get(&format!("{namespace}.{name}")).or(self.named.get(name));
                return known
                    .copied()
                    .ok_or_else(|| AvroError::schema(format_args!("the type `{name}` is not defined")));
            }
        };
        Ok(self.add(node))
    }

    fn define(&mut self, json: &Json, kind: &str, outer: &str) -> Result<Id, AvroError> {
        let lacks = |part: &str| AvroError::schema(format_args!("a {kind} needs its `{part}`"));
        let name = json["name"].as_str().ok_or_else(|| lacks("name"))?;
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((json["namespace"].as_str().unwrap_or(outer), name));
        let full_name = if namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") };
        let id = self.add(Node::Null);
        self.named.insert(full_name.clone(), id);

        let texts =
            |list: &Json| list.as_array()?.iter().map(|text| text.as_str().map(str::to_owned)).collect();
        self.nodes[id] = match kind {
            "enum" => Node::Enum(Option::ok_or_else(texts(&json["symbols"]), || lacks("symbols"))?),
            "fixed" => {
                Node::Fixed(json["size"].as_u64().ok_or_else(|| lacks("size"))? as usize, logical(json))
            }
            _ => {
                let field = |field: &Json| {
                    Ok(Field {
                        name: field["name"].as_str().ok_or_else(|| lacks("fields' names"))?.to_owned(),
                        aliases: Option::unwrap_or_default(texts(&field["aliases"])),
                        node: self.node(&field["type"], namespace)?,
                        default: field.get("default").cloned(),
                    })
                };
                let fields = json["fields"].as_array().ok_or_else(|| lacks("fields"))?;
                let fields: Vec<_> = fields.iter().map(field).collect::<Result<_, AvroError>>()?;
                let is_decimal = full_name == "io.debezium.data.VariableScaleDecimal"
                    && matches!(&fields[..], [scale, value]
                        if matches!((&self.nodes[scale.node], &self.nodes[value.node]), (Node::Int(_), Node::Bytes(_))));
                if is_decimal { Node::VariableDecimal } else { Node::Record(fields) }
            }
        };
        Ok(id)
    }
}

fn logical(json: &Json) -> Logical {
    match json["logicalType"].as_str().unwrap_or_default() {
        "date" => Logical::Date,
        "time-millis" => Logical::Time(3),
        "time-micros" => Logical::Time(6),
        "timestamp-millis" => Logical::Instant(3),
        "timestamp-micros" => Logical::Instant(6),
        "timestamp-nanos" => Logical::Instant(9),
        "local-timestamp-millis" => Logical::Local(3),
        "local-timestamp-micros" => Logical::Local(6),
        "local-timestamp-nanos" => Logical::Local(9),
        "uuid" => Logical::Uuid,
        "decimal" => Logical::Decimal {
            precision: json["precision"].as_u64().unwrap_or(38).min(1000) as u32,
            scale: json["scale"].as_i64().unwrap_or(0).clamp(-1000, 1000) as i32,
        },
        _ => Logical::of_connect(json["connect.name"].as_str().unwrap_or_default()),
    }
}
