//! From columns to an Avro schema, and back.

use flow_core::{Column, Result, Schema, Type};
use serde_json::{Value as Json, json};

use crate::error::AvroError;
use crate::schema::{AvroSchema, Id, Node};

/// A schema with more fields than this, nested ones included, gets `json` for the rest.
const MOST_FIELDS: usize = 10_000;
const DEEPEST: usize = 16;

impl AvroSchema {
    /// A record with a field for each column. One that is not required may be null, which is also its default.
    pub fn of(columns: Schema) -> Result<Self> {
        schema_of(columns, false)
    }

    /// A column for each field. A schema that is no record has the one column `value`. A union of several types is `json`, and so
    /// is a record inside itself.
    pub fn columns(&self) -> Result<Schema> {
        let mut walk = Walk { schema: self, outer: Vec::new(), fields: 0 };
        match self.has_record(self.root) {
            true => walk.columns(self.root),
            false => Ok(Schema::new([Column::new("value", walk.kind(self.root)?)])?),
        }
    }
}

/// The names are those that Flink gives, so that the two can write to one subject. With `is_flink`, so are the types of times.
pub fn schema_of(columns: Schema, is_flink: bool) -> Result<AvroSchema> {
    let mut json = record(columns, "record", is_flink)?;
    json["namespace"] = "org.apache.flink.avro.generated".into();
    AvroSchema::parse(&json.to_string())
}

fn record(columns: Schema, name: &str, is_flink: bool) -> Result<Json, AvroError> {
    let field = |column: &Column| {
        let own = column.name();
        let is_name = own.starts_with(|first: char| !first.is_ascii_digit())
            && own.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if !is_name {
            return Err(AvroError::Name { name: own.to_owned() });
        }
        let kind = avro_type(column.kind(), &format!("{name}_{own}"), is_flink)?;
        Ok(match column.is_required() {
            true => json!({ "name": own, "type": kind }),
            false => json!({ "name": own, "type": ["null", kind], "default": null }),
        })
    };
    let fields = columns.columns().iter().map(field).collect::<Result<Vec<_>, _>>()?;
    Ok(json!({ "type": "record", "name": name, "fields": fields }))
}

fn avro_type(kind: &Type, name: &str, is_flink: bool) -> Result<Json, AvroError> {
    let logical = |base: &str, logical: &str| json!({ "type": base, "logicalType": logical });
    let decimal = |precision, scale| json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale });
    let unit = |digits: u8| ["millis", "micros", "nanos"][usize::from(digits.saturating_sub(1) / 3)];
    Ok(match kind {
        Type::Boolean => "boolean".into(),
        Type::Int8 | Type::Int16 | Type::Int32 | Type::Months => "int".into(),
        Type::Int64 | Type::Interval => "long".into(),
        Type::UInt64 => decimal(20, 0),
        Type::Decimal { precision, scale } => decimal(*precision, *scale),
        Type::Float => "float".into(),
        Type::Double => "double".into(),
        Type::Bytes => "bytes".into(),
        // Avro has no mark of its own for text that is JSON.
        Type::Json => json!({ "type": "string", "connect.name": "io.debezium.data.Json" }),
        Type::Date => logical("int", "date"),
        Type::Time if is_flink => logical("int", "time-millis"),
        Type::Time => logical("long", "time-micros"),
        Type::DateTime(digits) if !is_flink => logical("long", &format!("local-timestamp-{}", unit(*digits))),
        _ if let Some(digits) = kind.fraction_digits() => {
            logical("long", &format!("timestamp-{}", unit(digits)))
        }
        Type::List(item) => json!({ "type": "array", "items": ["null", avro_type(item, name, is_flink)?] }),
        Type::Map(_, value) => {
            json!({ "type": "map", "values": ["null", avro_type(value, name, is_flink)?] })
        }
        Type::Struct(fields) => record(*fields, name, is_flink)?,
        _ => "string".into(),
    })
}

struct Walk<'a> {
    schema: &'a AvroSchema,
    /// The types that the walk is inside of.
    outer: Vec<Id>,
    fields: usize,
}

impl Walk<'_> {
    fn columns(&mut self, id: Id) -> Result<Schema> {
        let depth = self.outer.len();
        self.outer.extend(self.schema.branches(id));
        let mut columns: Vec<Column> = Vec::new();
        for field in self.schema.fields(id) {
            self.fields += 1;
            let kind = self.kind(field.node)?;
            match columns.iter_mut().find(|column| column.name() == field.name) {
                Some(same) if *same.kind() == kind => {}
                Some(other) => *other = Column::new(&field.name, Type::Json),
                None => columns.push(Column::new(&field.name, kind)),
            }
        }
        self.outer.truncate(depth);
        Ok(Schema::new(columns)?)
    }

    fn kind(&mut self, id: Id) -> Result<Type> {
        let [id] = self.schema.branches(id)[..] else { return Ok(Type::Json) };
        if self.outer.contains(&id) || self.outer.len() >= DEEPEST || self.fields > MOST_FIELDS {
            return Ok(Type::Json);
        }
        let schema = &*self.schema.nodes;
        let mut inner = |item| {
            self.outer.push(id);
            let kind = self.kind(item).map(Box::new);
            self.outer.pop();
            kind
        };

        Ok(match &schema[id] {
            Node::Array(item) => Type::List(inner(*item)?),
            Node::Map(value) => Type::Map(Box::new(Type::String), inner(*value)?),
            Node::Record(_) => Type::Struct(self.columns(id)?),
            scalar => scalar_type(scalar),
        })
    }
}

pub(crate) fn scalar_type(node: &Node) -> Type {
    match node {
        Node::Boolean => Type::Boolean,
        Node::Int(logical) => logical.kind().unwrap_or(Type::Int32),
        Node::Long(logical) => logical.kind().unwrap_or(Type::Int64),
        Node::Float => Type::Float,
        Node::Double => Type::Double,
        Node::Bytes(logical) | Node::Fixed(_, logical) => logical.kind().unwrap_or(Type::Bytes),
        Node::String(logical) => logical.kind().unwrap_or(Type::String),
        Node::VariableDecimal => Type::Decimal { precision: 38, scale: 10 },
        _ => Type::String,
    }
}
