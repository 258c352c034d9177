//! Schemas made from other things.

use serde::de::DeserializeOwned;

use super::{Column, Schema, Type};
use crate::encoding::shape::Shape;

impl Schema {
    /// The schema of a serde type: a column for each field of a struct, required unless it is an `Option`. Any
    /// other type has the one column `value`. Nested structs, maps and tuples are `json`, enums are `string`, and a
    /// [`Decimal`](crate::Decimal) is `decimal(38,18)`.
    pub fn of<T: DeserializeOwned>() -> Self {
        let fields = match Shape::with_signs::<T>() {
            Shape::Struct(fields) => fields,
            other => vec![("value".to_owned(), other)],
        };
        let column = |(name, shape): (String, Shape)| {
            Column::new(name, type_of(&shape)).required(!matches!(shape, Shape::Optional(_) | Shape::Any))
        };
        Self::new(fields.into_iter().map(column))
            .unwrap_or_else(|_| unreachable!("a struct's fields have different names"))
    }

    /// The same columns, none of them required.
    #[must_use]
    #[doc(hidden)]
    pub fn all_nullable(self) -> Self {
        Self::new(self.columns().iter().map(|column| column.clone().required(false))).unwrap_or(self)
    }
}

fn type_of(shape: &Shape) -> Type {
    match shape {
        Shape::Plain(name) => match name.as_str() {
            "bool" => Type::Boolean,
            "integer" => Type::Int64,
            "unsigned" => Type::UInt64,
            "f32" | "f64" => Type::Double,
            "string" | "span" => Type::String,
            "bytes" => Type::Bytes,
            "timestamp" => Type::Timestamp,
            "decimal" => Type::Decimal { precision: 38, scale: 18 },
            "date" => Type::Date,
            "time" => Type::Time,
            "datetime" => Type::DateTime(9),
            "nano timestamp" => Type::NanoTimestamp(9),
            _ => Type::Json,
        },
        Shape::Optional(inner) => type_of(inner),
        Shape::List(item) => Type::List(Box::new(type_of(item))),
        Shape::Enum(_) => Type::String,
        Shape::Any | Shape::Map(_) | Shape::Tuple(_) | Shape::Struct(_) => Type::Json,
    }
}
