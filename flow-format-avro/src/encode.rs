//! Writes rows with a schema. What can be known not to fit is refused before the first row.

use std::sync::Arc;

use flow_core::{Decimal, Fallible, Record, Result, Row, Schema, Type, Value, did_you_mean};
use flow_format::engine::{Logical, Unfit, decimal_bytes};
use flow_format::{Encoder, RowMapping};

use crate::binary::{put_bytes, put_default, put_long};
use crate::error::AvroError;
use crate::schema::{AvroSchema, Field, Id, Node};

enum Plan {
    Scalar(Id, Type),
    /// The index of the branch for null, and that of the branch for all else.
    Union(Option<i64>, i64, Box<Self>),
    List(Box<Self>),
    Map(Box<Self>),
    Record(Vec<Part>),
}

enum Part {
    Column(usize, Plan),
    Default(Vec<u8>),
}

fn plan(schema: &AvroSchema, id: Id, kind: &Type, column: &str) -> Result<Plan, AvroError> {
    let unfit = || AvroError::Unfit { column: column.to_owned(), kind: kind.clone() };
    Ok(match (&schema.nodes[id], kind) {
        (Node::Union(branches), _) => {
            let null = branches.iter().position(|&branch| matches!(schema.nodes[branch], Node::Null));
            let mut choices: Vec<_> = (0..branches.len()).filter(|&index| Some(index) != null).collect();
            choices.sort_by_key(|&index| crate::derive::scalar_type(&schema.nodes[branches[index]]) != *kind);
            let mut outcome = Err(unfit());
            for index in choices {
                outcome = outcome
                    .or_else(|_| plan(schema, branches[index], kind, column).map(|plan| (index, plan)));
            }
            let (index, plan) = outcome?;
            Plan::Union(null.map(|index| index as i64), index as i64, Box::new(plan))
        }
        (Node::Array(item), Type::List(own)) => Plan::List(Box::new(plan(schema, *item, own, column)?)),
        (Node::Map(value), Type::Map(_, own)) => Plan::Map(Box::new(plan(schema, *value, own, column)?)),
        (Node::Record(fields), Type::Struct(columns)) => Plan::Record(parts(schema, fields, *columns)?),
        (scalar, _) if takes(scalar, kind) => Plan::Scalar(id, kind.clone()),
        _ => return Err(unfit()),
    })
}

fn parts(schema: &AvroSchema, fields: &[Field], columns: Schema) -> Result<Vec<Part>, AvroError> {
    let names = || fields.iter().map(|field| field.name.as_str());
    if let Some(column) = columns.columns().iter().find(|column| !names().any(|name| name == column.name())) {
        return Err(AvroError::NoField {
            column: column.name().to_owned(),
            hint: did_you_mean(column.name(), names()),
        });
    }
    let part = |field: &Field| match columns.index_of(&field.name) {
        Some(slot) => {
            Ok(Part::Column(slot, plan(schema, field.node, columns.columns()[slot].kind(), &field.name)?))
        }
        None => {
            let mut bytes = Vec::new();
            put_default(schema, field.node, field.default.as_ref().unwrap_or_default(), &mut bytes, 0)
                .ok_or_else(|| AvroError::NoColumn { field: field.name.clone() })?;
            Ok(Part::Default(bytes))
        }
    };
    fields.iter().map(part).collect()
}

fn takes(node: &Node, kind: &Type) -> bool {
    let is_integer = kind.integer_range().is_some();
    match (node, kind) {
        (Node::Bytes(Logical::Decimal { scale, .. }) | Node::Fixed(_, Logical::Decimal { scale, .. }), _) => {
            match kind {
                Type::Decimal { scale: own, .. } => (i32::from(*own)..=38).contains(scale),
                _ => is_integer && (0..=38).contains(scale),
            }
        }
        (Node::Int(logical) | Node::Long(logical), _) => match (logical, kind) {
            (Logical::Plain, Type::Interval | Type::Months) | (Logical::Date, Type::Date) => true,
            (Logical::Time(_), Type::Time) | (Logical::Duration(_), Type::Interval) => true,
            (Logical::Instant(unit) | Logical::Local(unit), _)
                if let Some(digits) = kind.fraction_digits() =>
            {
                digits <= *unit
            }
            _ => is_integer,
        },
        (Node::Boolean, Type::Boolean)
        | (Node::Float, Type::Float)
        | (Node::Double, Type::Float | Type::Double) => true,
        (Node::Bytes(_) | Node::Fixed(..), Type::Bytes)
        | (Node::Enum(_) | Node::Fixed(16, Logical::Uuid), Type::String) => true,
        (Node::String(Logical::InstantText), Type::Timestamp | Type::NanoTimestamp(_)) => true,
        (Node::String(_), Type::String | Type::Json) => true,
        _ => false,
    }
}

#[inline]
fn write(schema: &AvroSchema, plan: &Plan, value: &Value, out: &mut Vec<u8>) -> Fallible {
    match (plan, value) {
        (Plan::Union(Some(null), ..), Value::Null) => put_long(*null, out),
        (_, Value::Null) => return Err(Unfit::null().into()),
        (Plan::Union(_, index, inner), _) => {
            put_long(*index, out);
            write(schema, inner, value, out)?;
        }
        (Plan::Scalar(id, kind), _) => write_scalar(&schema.nodes[*id], value, out)
            .ok_or_else(|| Unfit::new(value, kind, ", which its field in the Avro schema cannot hold"))?,
        (Plan::List(item), Value::List(items)) => {
            if !items.is_empty() {
                put_long(items.len() as i64, out);
            }
            items.iter().try_for_each(|one| write(schema, item, one, out))?;
            out.push(0);
        }
        (Plan::Map(inner), Value::Map(entries)) => {
            if !entries.is_empty() {
                put_long(entries.len() as i64, out);
            }
            for (key, one) in entries {
                put_bytes(key.to_string().as_bytes(), out);
                write(schema, inner, one, out)?;
            }
            out.push(0);
        }
        (Plan::Record(parts), Value::Struct(row)) => write_record(schema, parts, row, out)?,
        _ => return Err(format!("a nested column holds a {}", value.type_name()).into()),
    }
    Ok(())
}

fn write_record(schema: &AvroSchema, parts: &[Part], row: &Row, out: &mut Vec<u8>) -> Fallible {
    for part in parts {
        match part {
            Part::Default(bytes) => out.extend_from_slice(bytes),
            Part::Column(slot, plan) => write(schema, plan, &row.values()[*slot], out)
                .map_err(|error| Unfit::inside(error, row.schema().columns()[*slot].name()))?,
        }
    }
    Ok(())
}

#[inline]
fn write_scalar(node: &Node, value: &Value, out: &mut Vec<u8>) -> Option<()> {
    let count = |logical: Logical| match value {
        Value::Int64(number) => Some(*number),
        Value::UInt64(number) => (*number).try_into().ok(),
        Value::Months(months) => Some((*months).into()),
        Value::Interval(span) if logical == Logical::Plain => Some(span.as_millis()),
        _ => logical.count_of(value),
    };
    let decimal = |precision: u32, scale: i32| {
        let number = match value {
            Value::Decimal(number) => *number,
            Value::UInt64(number) => Decimal::new((*number).into(), 0)?,
            _ => count(Logical::Plain)?.into(),
        };
        number
            .rescale(scale as u8)
            .filter(|scaled| scaled.fits(precision.min(38) as u8))
            .map(|scaled| decimal_bytes(scaled.units()))
    };
    match (node, value) {
        (Node::Long(logical), _) => put_long(count(*logical)?, out),
        (Node::Int(logical), _) => put_long(i32::try_from(count(*logical)?).ok()?.into(), out),
        (Node::String(_), Value::String(text)) => put_bytes(text.as_bytes(), out),
        (Node::String(_), _) => put_bytes(value.to_string().as_bytes(), out),
        (Node::Boolean, Value::Boolean(flag)) => out.push((*flag).into()),
        (Node::Float, Value::Float(number)) => out.extend(number.to_le_bytes()),
        (Node::Double, Value::Float(number)) => out.extend(f64::from(*number).to_le_bytes()),
        (Node::Double, Value::Double(number)) => out.extend(number.to_le_bytes()),
        (Node::Bytes(_), Value::Bytes(bytes)) => put_bytes(bytes, out),
        (Node::Fixed(size, _), Value::Bytes(bytes)) if bytes.len() == *size => out.extend_from_slice(bytes),
        (Node::Fixed(_, Logical::Uuid), Value::String(text)) => {
            out.extend(uuid::Uuid::try_parse(text).ok()?.as_bytes())
        }
        (Node::Enum(symbols), Value::String(text)) => {
            put_long(symbols.iter().position(|symbol| **symbol == **text)? as i64, out)
        }
        (&Node::Bytes(Logical::Decimal { precision, scale }), _) => {
            let (bytes, start) = decimal(precision, scale)?;
            put_bytes(&bytes[start..], out);
        }
        (&Node::Fixed(size @ ..=64, Logical::Decimal { precision, scale }), _) => {
            let (bytes, start) = decimal(precision, scale)?;
            let sign = if bytes[0] >= 0x80 { 0xff } else { 0 };
            out.extend(
                std::iter::repeat_n(sign, size.checked_sub(16 - start)?)
                    .chain(bytes[start..].iter().copied()),
            );
        }
        _ => return None,
    }
    Some(())
}

/// Writes messages with no frame. Each column goes to the field of its name, and a field with no column gets its default.
pub struct AvroEncoder<T> {
    schema: AvroSchema,
    plan: Arc<Plan>,
    mapping: RowMapping<T>,
}

flow_core::debug_by_name!(<T> for AvroEncoder<T>);

impl<T> Clone for AvroEncoder<T> {
    fn clone(&self) -> Self {
        Self { schema: self.schema.clone(), plan: self.plan.clone(), mapping: self.mapping }
    }
}

impl<T> AvroEncoder<T> {
    /// Refuses a column that `schema` has no field for, or whose digits its field would cut.
    pub fn new(schema: &AvroSchema, mapping: RowMapping<T>) -> Result<Self> {
        let plan = match mapping.schema().columns() {
            [only] if !schema.has_record(schema.root) => plan(schema, schema.root, only.kind(), only.name())?,
            _ => plan(schema, schema.root, &Type::Struct(mapping.schema()), "*")?,
        };
        Ok(Self { schema: schema.clone(), plan: Arc::new(plan), mapping })
    }

    #[inline]
    pub(crate) fn write_row(&self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        match &*self.plan {
            Plan::Record(parts) => write_record(&self.schema, parts, row, out),
            plan if self.schema.has_record(self.schema.root) => {
                write(&self.schema, plan, &row.clone().into(), out)
            }
            plan => write(&self.schema, plan, &row.values()[0], out)
                .map_err(|error| Unfit::inside(error, row.schema().columns()[0].name())),
        }
    }
}

impl<T: Record> Encoder<T> for AvroEncoder<T> {
    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        self.write_row(&*self.mapping.to_row(record)?, out)
    }
}
