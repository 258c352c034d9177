//! Reads what was written with one schema as the columns of another.

use std::sync::Arc;

use flow_core::{Column, Error, Fallible, Record, Result, Row, Schema, Type, Value};
use flow_format::engine::{Logical, Sightings, Unfit, convert};
use flow_format::{Decoder, Limits, RowMapping};

use crate::binary::{Input, check_depth, put_default};
use crate::derive::scalar_type;
use crate::error::AvroError;
use crate::schema::{AvroSchema, Field, Id, Node};

/// Unions of records multiply, so a small schema could need a plan of any size.
const MOST_STEPS: usize = 200_000;

/// How a value of one of the writer's types becomes one of a column's type.
enum Plan {
    Scalar(Id, Type),
    /// It goes by way of JSON, as whatever is nested does for a `json` column.
    Json(Id, Type),
    Union(Vec<Self>),
    List(Box<Self>),
    Map(Type, Box<Self>),
    Record(RecordPlan),
}

struct RecordPlan {
    /// It has the defaults of the columns that the writer has no field for.
    template: Row,
    /// One for each of the writer's fields.
    steps: Vec<Step>,
}

enum Step {
    Skip(Id),
    Read(usize, Plan),
}

struct Planner<'a> {
    writer: &'a AvroSchema,
    reader: Option<&'a AvroSchema>,
    sightings: &'a Sightings,
    steps: usize,
}

impl Planner<'_> {
    /// `declared` is the reader's type for the same value. `path` leads to it, and ends in a dot.
    fn plan(&mut self, id: Id, kind: &Type, declared: Option<Id>, path: &str) -> Fallible<Plan> {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return Err(AvroError::schema("it has too many unions of records inside each other").into());
        }
        let inner = self.reader.zip(declared).and_then(|(reader, declared)| {
            reader.branches(declared).into_iter().find_map(|branch| match reader.nodes[branch] {
                Node::Array(inner) | Node::Map(inner) => Some(inner),
                _ => None,
            })
        });
        Ok(match (&self.writer.nodes[id], kind) {
            (Node::Union(branches), _) => Plan::Union(
                branches
                    .iter()
                    .map(|branch| self.plan(*branch, kind, declared, path))
                    .collect::<Fallible<_>>()?,
            ),
            (Node::Array(item), Type::List(own)) => Plan::List(Box::new(self.plan(*item, own, inner, path)?)),
            (Node::Map(value), Type::Map(key, own)) => {
                Plan::Map((**key).clone(), Box::new(self.plan(*value, own, inner, path)?))
            }
            (Node::Record(fields), Type::Struct(schema)) => {
                Plan::Record(self.record(fields, *schema, declared, path)?)
            }
            (Node::Array(_) | Node::Map(_) | Node::Record(_), _) => Plan::Json(id, kind.clone()),
            _ => Plan::Scalar(id, kind.clone()),
        })
    }

    fn record(
        &mut self,
        fields: &[Field],
        schema: Schema,
        declared: Option<Id>,
        path: &str,
    ) -> Fallible<RecordPlan> {
        let mut steps: Vec<_> = fields.iter().map(|field| Step::Skip(field.node)).collect();
        let mut template = Row::nulls(schema);
        for (slot, column) in schema.columns().iter().enumerate() {
            let name = column.name();
            let reader = self.reader.zip(declared);
            let own = reader
                .and_then(|(reader, declared)| reader.fields(declared).find(|field| field.name == name));
            let has_alias = |field: &Field, name: &str| field.aliases.iter().any(|alias| alias == name);
            let is_renamed =
                |field: &Field| has_alias(field, name) || own.is_some_and(|own| has_alias(own, &field.name));
            let is_free = |field: &Field| schema.index_of(&field.name).is_none();
            let found = fields.iter().position(|field| field.name == name).or_else(|| {
                fields.iter().position(|field| {
                    is_free(field) && (is_renamed(field) || field.name.eq_ignore_ascii_case(name))
                })
            });
            self.sightings.note(&format!("{path}{name}"), found.is_some() || own.is_some());
            match (found, reader.zip(own)) {
                (Some(place), _) => {
                    let plan = self.plan(
                        fields[place].node,
                        column.kind(),
                        own.map(|own| own.node),
                        &format!("{path}{name}."),
                    )?;
                    steps[place] = Step::Read(slot, plan);
                }
                (None, Some(((reader, _), own))) => {
                    template.values_mut()[slot] = default_of(reader, own, column)?
                }
                (None, None) => {}
            }
        }
        Ok(RecordPlan { template, steps })
    }
}

fn default_of(reader: &AvroSchema, field: &Field, column: &Column) -> Fallible<Value> {
    let mut bytes = Vec::new();
    if field.default.as_ref().and_then(|json| put_default(reader, field.node, json, &mut bytes, 0)).is_none()
    {
        return Ok(Value::Null);
    }
    let mut planner = Planner { writer: reader, reader: None, sightings: &Sightings::default(), steps: 0 };
    let plan = planner.plan(field.node, column.kind(), None, "")?;
    read(reader, &plan, &mut Input::new(&bytes, 1 << 20)).map_err(|error| Unfit::inside(error, column.name()))
}

#[inline]
fn read(schema: &AvroSchema, plan: &Plan, input: &mut Input<'_>) -> Fallible<Value> {
    match plan {
        Plan::Scalar(id, kind) => read_scalar(&schema.nodes[*id], kind, input),
        Plan::Union(branches) => read(schema, input.choose(branches)?, input),
        Plan::Record(record) => read_record(schema, record, input).map(Value::from),
        Plan::List(item) => {
            let mut items = Vec::new();
            input.items(|input| read(schema, item, input).map(|value| items.push(value)))?;
            Ok(Value::List(items.into()))
        }
        Plan::Map(key_type, value) => {
            let mut entries = Vec::new();
            input.items(|input| {
                let key = Logical::Plain.read_bytes(input.bytes()?, true, key_type)?;
                read(schema, value, input).map(|value| entries.push((key, value)))
            })?;
            Ok(Value::map(entries))
        }
        Plan::Json(id, kind) => {
            let mut json = Vec::new();
            read_json(schema, *id, input, &mut json, 0)?;
            Ok(convert(Value::Json(String::from_utf8(json)?.into()), kind)?)
        }
    }
}

fn read_record(schema: &AvroSchema, record: &RecordPlan, input: &mut Input<'_>) -> Fallible<Row> {
    input.count(record.steps.len() as u64)?;
    let mut row = record.template.clone();
    for step in &record.steps {
        match step {
            Step::Skip(id) => input.skip(schema, *id, 0)?,
            Step::Read(slot, plan) => {
                let name = || record.template.schema().columns()[*slot].name();
                row.values_mut()[*slot] =
                    read(schema, plan, input).map_err(|error| Unfit::inside(error, name()))?;
            }
        }
    }
    row.check_required()?;
    Ok(row)
}

#[inline]
fn read_scalar(node: &Node, kind: &Type, input: &mut Input<'_>) -> Fallible<Value> {
    Ok(match node {
        Node::Int(logical) | Node::Long(logical) => logical.read_integer(input.long()?, kind)?,
        Node::String(logical) => logical.read_bytes(input.bytes()?, true, kind)?,
        Node::Bytes(logical) => logical.read_bytes(input.bytes()?, false, kind)?,
        Node::Fixed(size, logical) => logical.read_bytes(input.take(*size)?, false, kind)?,
        Node::Boolean => match input.array()? {
            [flag @ (0 | 1)] => convert((flag == 1).into(), kind)?,
            _ => return Err(AvroError::malformed("a boolean is neither 0 nor 1").into()),
        },
        Node::Float => convert(f32::from_le_bytes(input.array()?).into(), kind)?,
        Node::Double => convert(f64::from_le_bytes(input.array()?).into(), kind)?,
        Node::Enum(symbols) => convert(input.choose(symbols)?.as_str().into(), kind)?,
        Node::VariableDecimal => {
            let scale = input.long()?.clamp(-1000, 1000) as i32;
            Logical::Decimal { precision: 38, scale }.read_bytes(input.bytes()?, false, kind)?
        }
        _ => Value::Null,
    })
}

/// A union is its value alone, with no name of a type around it.
fn read_json(
    schema: &AvroSchema,
    id: Id,
    input: &mut Input<'_>,
    out: &mut Vec<u8>,
    depth: usize,
) -> Fallible {
    check_depth(depth)?;
    let member = |name: Option<&str>, id, input: &mut Input<'_>, out: &mut Vec<u8>| {
        out.extend((!matches!(out.last(), Some(b'[' | b'{'))).then_some(b','));
        if let Some(name) = name {
            serde_json::to_writer(&mut *out, name)?;
            out.push(b':');
        }
        read_json(schema, id, input, out, depth + 1)
    };
    match &schema.nodes[id] {
        Node::Union(branches) => return read_json(schema, *input.choose(branches)?, input, out, depth),
        Node::Array(item) => {
            out.push(b'[');
            input.items(|input| member(None, *item, input, out))?;
            out.push(b']');
        }
        Node::Map(value) => {
            out.push(b'{');
            input.items(|input| member(Some(str::from_utf8(input.bytes()?)?), *value, input, out))?;
            out.push(b'}');
        }
        Node::Record(fields) => {
            input.count(fields.iter().map(|field| 1 + field.name.len() as u64 / 8).sum())?;
            out.push(b'{');
            fields.iter().try_for_each(|field| member(Some(&field.name), field.node, input, out))?;
            out.push(b'}');
        }
        scalar => {
            let kind = if matches!(scalar, Node::VariableDecimal) { Type::Json } else { scalar_type(scalar) };
            serde_json::to_writer(out, &read_scalar(scalar, &kind, input)?)?;
        }
    }
    Ok(())
}

/// Reads messages that were written with one schema, and that have no frame.
///
/// A column takes the field of its name, or else one that has it as an alias or in another case. A column with no field is null.
pub struct AvroDecoder<T> {
    pub(crate) writer: AvroSchema,
    plan: Arc<Plan>,
    mapping: RowMapping<T>,
    limit: usize,
    sightings: Sightings,
}

flow_core::debug_by_name!(<T> for AvroDecoder<T>);

impl<T> Clone for AvroDecoder<T> {
    fn clone(&self) -> Self {
        Self {
            writer: self.writer.clone(),
            plan: self.plan.clone(),
            sightings: self.sightings.clone(),
            ..*self
        }
    }
}

impl<T> AvroDecoder<T> {
    /// Reads what `writer` describes as the columns of `mapping`.
    pub fn new(writer: &AvroSchema, mapping: RowMapping<T>) -> Result<Self> {
        Self::resolving(writer, None, mapping, Sightings::default())
    }

    /// The same with the aliases and the defaults of `reader`. `sightings` may be shared with the decoders of other schemas.
    #[doc(hidden)]
    pub fn resolving(
        writer: &AvroSchema,
        reader: Option<&AvroSchema>,
        mapping: RowMapping<T>,
        sightings: Sightings,
    ) -> Result<Self> {
        let mut planner = Planner { writer, reader, sightings: &sightings, steps: 0 };
        let kind = match mapping.schema().columns() {
            [only] if !writer.has_record(writer.root) => only.kind().clone(),
            _ => Type::Struct(mapping.schema()),
        };
        let plan =
            planner.plan(writer.root, &kind, reader.map(|reader| reader.root), "").map_err(Error::invalid)?;
        // One column may be newer than the schema. If several are, and no other is read, this is another kind of record.
        if let Plan::Record(record) = &plan
            && mapping.schema().len() > 2
            && record.steps.iter().all(|step| matches!(step, Step::Skip(_)))
        {
            let names: Vec<_> =
                writer.fields(writer.root).take(20).map(|field| format!("`{}`", field.name)).collect();
            return Err(AvroError::NothingInCommon { fields: names.join(", ") }.into());
        }
        Ok(Self {
            writer: writer.clone(),
            plan: Arc::new(plan),
            mapping,
            limit: Limits::default().max_row_size(),
            sightings,
        })
    }

    /// With another limit on the size of a message.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limit: limits.max_row_size(), ..self }
    }

    /// Reads the row that `bytes` start with, and moves past it.
    #[inline]
    pub(crate) fn read_row(&self, bytes: &mut &[u8]) -> Fallible<Row> {
        let schema = self.mapping.schema();
        let mut input = Input::new(bytes, self.limit);
        let row = match &*self.plan {
            Plan::Record(record) => read_record(&self.writer, record, &mut input)?,
            other => match read(&self.writer, other, &mut input)? {
                Value::Struct(row) if row.schema() == schema => *row,
                value => Row::of_values(schema, [value]),
            },
        };
        if bytes.len() - input.rest.len() > self.limit {
            return Err(AvroError::TooLarge { limit: self.limit }.into());
        }
        *bytes = input.rest;
        Ok(row)
    }
}

impl<T: Record> Decoder for AvroDecoder<T> {
    type Record = T;

    #[inline]
    fn decode(&mut self, mut message: &[u8]) -> Fallible<T> {
        let row = self.read_row(&mut message)?;
        if !message.is_empty() {
            return Err(AvroError::malformed(
                "bytes are left over; was it written with another schema, or through a registry?",
            )
            .into());
        }
        self.mapping.to_record(row)
    }

    fn warnings(&self) -> Vec<String> {
        self.sightings.warnings()
    }
}
