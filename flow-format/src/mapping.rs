//! Records of a Rust type as rows, for the connectors and formats that work by columns.

use std::borrow::Cow;

use flow_core::engine::codec;
use flow_core::{Column, Data, Error, Fallible, Result, Row, Schema, Type, Value};
use serde_value::Value as Serde;

use crate::logical::{Unfit, convert};

/// Says which columns the records of a type have.
///
/// ```
/// use flow_format::RowMapping;
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Payment {
///     id: i64,
///     amount: flow_core::Decimal,
/// }
///
/// let mapping = RowMapping::<Payment>::of().column("amount", "decimal(12,2)")?;
/// let row = mapping.to_row(&Payment { id: 1, amount: "2.5".parse()? })?.into_owned();
/// assert_eq!(row.to_string(), r#"{"id":1,"amount":2.50}"#);
/// # Ok::<(), flow_core::BoxError>(())
/// ```
pub struct RowMapping<T> {
    schema: Schema,
    to_row: for<'a> fn(&'a T, Schema) -> Fallible<Cow<'a, Row>>,
    from_row: fn(Row) -> Fallible<T>,
}

flow_core::debug_by_name!(<T> for RowMapping<T>);

impl<T> Clone for RowMapping<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for RowMapping<T> {}

#[derive(Debug, thiserror::Error)]
enum MappingError {
    #[error("a row of {found} came where rows of {wanted} are written")]
    OtherSchema { wanted: Schema, found: Schema },
    #[error("the record has a field `{field}`, which is none of the columns {schema}")]
    StrayField { field: String, schema: Schema },
}

impl RowMapping<Row> {
    /// For records that are rows of `schema` already.
    pub fn rows(schema: Schema) -> Self {
        Self { schema, to_row: checked, from_row: Ok }
    }
}

impl<T: Data> RowMapping<T> {
    /// A column for each field, as [`Schema::of`] gives them.
    pub fn of() -> Self {
        Self { schema: Schema::of::<T>(), to_row: serialized, from_row: |row| row.read_as() }
    }
}

impl<T> RowMapping<T> {
    /// Gives a column another type, named as in documents. A value that would lose digits in it is an error.
    pub fn column(self, name: &str, kind: &str) -> Result<Self> {
        let mut columns = self.schema.columns().to_vec();
        let column = &mut columns[self.schema.require(name)?];
        *column = Column::new(name, kind.parse()?).required(column.is_required());
        Ok(Self { schema: Schema::new(columns).map_err(Error::invalid)?, ..self })
    }

    /// The columns.
    pub fn schema(&self) -> Schema {
        self.schema
    }

    /// A record as a row.
    #[inline]
    pub fn to_row<'a>(&self, record: &'a T) -> Fallible<Cow<'a, Row>> {
        (self.to_row)(record, self.schema)
    }

    /// A row as a record.
    #[inline]
    pub fn to_record(&self, row: Row) -> Fallible<T> {
        (self.from_row)(row)
    }
}

fn checked(row: &Row, schema: Schema) -> Fallible<Cow<'_, Row>> {
    match row.schema() == schema {
        true => Ok(Cow::Borrowed(row)),
        false => Err(MappingError::OtherSchema { wanted: schema, found: row.schema() }.into()),
    }
}

fn serialized<T: Data>(record: &T, schema: Schema) -> Fallible<Cow<'_, Row>> {
    let row = match serde_value::to_value(record)? {
        Serde::Map(fields) => row_of(fields, schema)?,
        only => row_of([(Serde::String("value".to_owned()), only)], schema)?,
    };
    Ok(Cow::Owned(row))
}

fn row_of(fields: impl IntoIterator<Item = (Serde, Serde)>, schema: Schema) -> Fallible<Row> {
    let mut row = Row::nulls(schema);
    for (name, field) in fields {
        let name: String = name.deserialize_into()?;
        let place =
            schema.index_of(&name).ok_or_else(|| MappingError::StrayField { field: name.clone(), schema })?;
        row.values_mut()[place] =
            value_of(field, schema.columns()[place].kind()).map_err(|error| Unfit::inside(error, &name))?;
    }
    row.check_required()?;
    Ok(row)
}

fn value_of(field: Serde, kind: &Type) -> Fallible<Value> {
    let natural = match (field, kind) {
        (Serde::Unit | Serde::Option(None), _) => return Ok(Value::Null),
        (Serde::Option(Some(inner)) | Serde::Newtype(inner), _) => return value_of(*inner, kind),
        (any, Type::Json) => return Ok(Value::Json(serde_json::to_string(&any)?.into())),
        (Serde::Map(fields), Type::Struct(schema)) => return row_of(fields, *schema).map(Value::from),
        (Serde::Map(entries), Type::Map(key_type, value_type)) => {
            let entry = |(key, value)| Ok((value_of(key, key_type)?, value_of(value, value_type)?));
            return entries.into_iter().map(entry).collect::<Fallible<Vec<_>>>().map(Value::map);
        }
        (Serde::Seq(items), Type::List(item)) => {
            return items
                .into_iter()
                .map(|one| value_of(one, item))
                .collect::<Fallible<_>>()
                .map(Value::List);
        }
        (bytes @ Serde::Seq(_), Type::Bytes) => Value::Bytes(bytes.deserialize_into::<Vec<u8>>()?.into()),
        (Serde::String(text), Type::Interval) => text.parse::<flow_core::Span>()?.into(),
        (Serde::String(text), _) => text.into(),
        (Serde::I64(number), _) => number.into(),
        (nested @ (Serde::Map(_) | Serde::Seq(_)), _) => Value::Json(serde_json::to_string(&nested)?.into()),
        (scalar, _) => codec::decode(&codec::to_bytes(&scalar)?)?,
    };
    Ok(convert(natural, kind)?)
}
