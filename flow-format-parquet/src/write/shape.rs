//! How each type of column is stored.

use std::sync::Arc;

use flow_core::{Fallible, Schema, Type};
use flow_format::engine::Logical;
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::Type as Field;

use crate::error::ParquetError;

/// A column, or a part of one.
pub(super) struct Shape {
    pub(super) kind: Type,
    pub(super) is_required: bool,
    pub(super) form: Form,
    /// The file's columns that hold it.
    pub(super) leaves: std::ops::Range<usize>,
}

pub(super) enum Form {
    Leaf(Physical, Logical),
    Struct(Vec<Shape>),
    /// A list has one part in each item, and a map two.
    Repeated(Vec<Shape>),
}

/// The shape of each column, and the file's schema.
pub(super) fn of_schema(schema: Schema) -> Fallible<(Vec<Shape>, Field)> {
    let (shapes, fields) = of_columns(schema, &mut 0)?;
    Ok((shapes, Field::group_type_builder("schema").with_fields(fields).build()?))
}

fn of_columns(schema: Schema, leaves: &mut usize) -> Fallible<(Vec<Shape>, Vec<Arc<Field>>)> {
    if schema.is_empty() {
        return Err(ParquetError::NoColumns.into());
    }
    schema
        .columns()
        .iter()
        .map(|column| of_type(column.name(), column.kind(), column.is_required(), leaves))
        .collect()
}

fn of_type(name: &str, kind: &Type, is_required: bool, leaves: &mut usize) -> Fallible<(Shape, Arc<Field>)> {
    let repetition = if is_required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let group = || Field::group_type_builder(name).with_repetition(repetition);
    let repeated = |logical, inner, parts: Vec<(Shape, Arc<Field>)>| {
        let (shapes, fields) = parts.into_iter().unzip();
        let items = Field::group_type_builder(inner)
            .with_repetition(Repetition::REPEATED)
            .with_fields(fields)
            .build()?;
        Fallible::Ok((
            Form::Repeated(shapes),
            group().with_logical_type(Some(logical)).with_fields(vec![Arc::new(items)]).build()?,
        ))
    };
    let first = *leaves;
    let (form, field) = match kind {
        Type::Struct(schema) => {
            let (shapes, fields) = of_columns(*schema, leaves)?;
            (Form::Struct(shapes), group().with_fields(fields).build()?)
        }
        Type::List(item) => {
            repeated(LogicalType::List, "list", vec![of_type("element", item, false, leaves)?])?
        }
        Type::Map(key, value) => {
            let parts = vec![of_type("key", key, true, leaves)?, of_type("value", value, false, leaves)?];
            repeated(LogicalType::Map, "key_value", parts)?
        }
        _ => {
            *leaves += 1;
            let (physical, annotation, logical) = of_scalar(kind);
            let mut field = Field::primitive_type_builder(name, physical)
                .with_repetition(repetition)
                .with_logical_type(annotation);
            if let Type::Decimal { precision, scale } = *kind {
                field = field.with_precision(precision.into()).with_scale(scale.into());
            }
            if physical == Physical::FIXED_LEN_BYTE_ARRAY {
                field = field.with_length(16);
            }
            (Form::Leaf(physical, logical), field.build()?)
        }
    };
    Ok((Shape { kind: kind.clone(), is_required, form, leaves: first..*leaves }, Arc::new(field)))
}

fn of_scalar(kind: &Type) -> (Physical, Option<LogicalType>, Logical) {
    let plain = |physical, annotation| (physical, annotation, Logical::Plain);
    match *kind {
        Type::Boolean => plain(Physical::BOOLEAN, None),
        Type::Int8 => plain(Physical::INT32, Some(LogicalType::integer(8, true))),
        Type::Int16 => plain(Physical::INT32, Some(LogicalType::integer(16, true))),
        Type::Int32 | Type::Months => plain(Physical::INT32, None),
        Type::Int64 | Type::Interval => plain(Physical::INT64, None),
        Type::UInt64 => plain(Physical::INT64, Some(LogicalType::integer(64, false))),
        Type::Float => plain(Physical::FLOAT, None),
        Type::Double => plain(Physical::DOUBLE, None),
        Type::Bytes => plain(Physical::BYTE_ARRAY, None),
        Type::Json => plain(Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        Type::Decimal { precision, scale } => {
            let physical = match precision {
                ..=9 => Physical::INT32,
                10..=18 => Physical::INT64,
                _ => Physical::FIXED_LEN_BYTE_ARRAY,
            };
            plain(physical, Some(LogicalType::decimal(scale.into(), precision.into())))
        }
        Type::Date => (Physical::INT32, Some(LogicalType::Date), Logical::Date),
        Type::Time => (Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS)), Logical::Time(6)),
        _ if let Some(digits) = kind.fraction_digits() => {
            let (unit, digits) = match digits {
                ..=3 => (TimeUnit::MILLIS, 3),
                4..=6 => (TimeUnit::MICROS, 6),
                _ => (TimeUnit::NANOS, 9),
            };
            (
                Physical::INT64,
                Some(LogicalType::timestamp(!matches!(kind, Type::DateTime(_)), unit)),
                Logical::Instant(digits),
            )
        }
        _ => plain(Physical::BYTE_ARRAY, Some(LogicalType::String)),
    }
}
