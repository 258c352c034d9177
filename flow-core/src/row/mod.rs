//! Records whose columns are known only at run time.

mod derive;
mod encoding;
mod from_value;
mod kind;
mod reader;
mod schema;
mod text;
mod value;

use std::fmt;

use smallvec::SmallVec;

use crate::hint::did_you_mean;
use crate::{Error, ErrorKind};

pub use from_value::FromValue;
pub use kind::Type;
pub use schema::{Column, Schema};
pub use text::Text;
pub use value::Value;

/// A row or a schema that does not hold together.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum RowError {
    #[error("there is no column `{column}`; {hint}")]
    #[non_exhaustive]
    UnknownColumn { column: String, hint: String },
    #[error("there are two columns named `{column}`; rename one")]
    #[non_exhaustive]
    DuplicateColumn { column: String },
    #[error("column `{column}` holds {holds}, not {other}")]
    #[non_exhaustive]
    WrongType { column: String, holds: Type, other: String },
    #[error("column `{column}` is required, but has no value")]
    #[non_exhaustive]
    Required { column: String },
    #[error("column `{column}` is null; read it as an `Option`")]
    #[non_exhaustive]
    Null { column: String },
    #[error("`{name}` is not a type; {hint}")]
    #[non_exhaustive]
    UnknownType { name: String, hint: String },
    #[error("a type is nested deeper than {limit} levels; make the inner part json")]
    #[non_exhaustive]
    TooDeep { limit: usize },
}

impl From<RowError> for Error {
    fn from(error: RowError) -> Self {
        Self::new(ErrorKind::Invalid, error)
    }
}

/// One value for each column of a [`Schema`].
///
/// ```
/// use flow_core::{Row, Schema};
///
/// let schema = Schema::parse([("card", "string"), ("cents", "int64")])?;
/// let row = Row::builder(schema).set("card", "4000").set("cents", 250).build()?;
/// assert_eq!(row.get::<i64>("cents")?, 250);
/// assert!(row.get::<bool>("cents").is_err());
/// # Ok::<(), flow_core::RowError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Row {
    schema: Schema,
    // Narrow rows, the common kind, need no allocation.
    values: SmallVec<[Value; 4]>,
}

impl Row {
    /// Starts a row whose names and types are checked against `schema`.
    pub fn builder(schema: Schema) -> RowBuilder {
        RowBuilder(Ok(Self::nulls(schema)))
    }

    /// A row of nulls, for a decoder to fill through [`Row::values_mut`].
    #[inline]
    pub fn nulls(schema: Schema) -> Self {
        let values = match schema.len() {
            len @ ..=4 => SmallVec::from_buf_and_len([const { Value::Null }; 4], len),
            len => SmallVec::from_vec(std::iter::repeat_with(|| Value::Null).take(len).collect()),
        };
        Self { schema, values }
    }

    /// A row of `values`, in the schema's order, with no check of their types. Columns beyond them are null.
    #[inline]
    pub fn of_values(schema: Schema, values: impl IntoIterator<Item = Value>) -> Self {
        let mut row = Self::nulls(schema);
        // Each slot is null, which the compiler cannot know, so an assignment would call the drop of any value.
        let mut slots = row.values.iter_mut();
        values.into_iter().for_each(|value| {
            if let Some(slot) = slots.next() {
                std::mem::forget(std::mem::replace(slot, value));
            }
        });
        row
    }

    /// Its first values, as a row of a schema that is no wider.
    #[doc(hidden)]
    #[inline]
    #[must_use]
    pub fn with_schema(mut self, schema: Schema) -> Self {
        self.values.truncate(schema.len());
        self.schema = schema;
        self
    }

    /// Its values, in the memory that they have.
    #[doc(hidden)]
    #[inline]
    pub fn into_tuple(self) -> SmallVec<[Value; 4]> {
        self.values
    }

    /// Its columns.
    #[inline]
    pub fn schema(&self) -> Schema {
        self.schema
    }

    /// The value of `column` as a `T`. Ask for an `Option` where it may be null.
    pub fn get<'a, T: FromValue<'a>>(&'a self, column: &str) -> Result<T, RowError> {
        let index = self.schema.require(column)?;
        let value = &self.values[index];
        T::from_value(value).ok_or_else(|| match value {
            Value::Null => RowError::Null { column: column.to_owned() },
            _ => RowError::WrongType {
                column: column.to_owned(),
                holds: self.schema.columns()[index].kind().clone(),
                other: crate::names::short_type_name::<T>(),
            },
        })
    }

    /// The row as a serde type whose fields are named like its columns.
    pub fn read_as<T: serde::de::DeserializeOwned>(&self) -> crate::Fallible<T> {
        Ok(T::deserialize(reader::RowReader(self))?)
    }

    /// Changes the value of `column`, checking its type.
    pub fn set(&mut self, column: &str, value: impl Into<Value>) -> Result<(), RowError> {
        let index = self.schema.require(column)?;
        let declared = &self.schema.columns()[index];
        let value = value.into().fit(declared.kind()).map_err(|value| RowError::WrongType {
            column: column.to_owned(),
            holds: declared.kind().clone(),
            other: value.type_name().to_owned(),
        })?;
        if value.is_null() && declared.is_required() {
            return Err(RowError::Required { column: column.to_owned() });
        }
        self.values[index] = value;
        Ok(())
    }

    /// The values, in the schema's order.
    #[inline]
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// The values, to change without checks. The caller keeps each of its column's type.
    #[inline]
    pub fn values_mut(&mut self) -> &mut [Value] {
        &mut self.values
    }

    /// Its values, in the schema's order.
    #[inline]
    pub fn into_values(self) -> impl ExactSizeIterator<Item = Value> {
        self.values.into_iter()
    }

    /// About how many bytes of memory it takes.
    #[doc(hidden)]
    pub fn size_in_memory(&self) -> usize {
        size_of::<Self>()
            + self.values.iter().map(|value| size_of::<Value>() + value.heap_size()).sum::<usize>()
    }

    /// Fails if a required column is null.
    #[inline]
    pub fn check_required(&self) -> Result<(), RowError> {
        match self.schema.required().iter().find(|&&index| self.values[index].is_null()) {
            Some(&index) => {
                Err(RowError::Required { column: self.schema.columns()[index].name().to_owned() })
            }
            None => Ok(()),
        }
    }
}

/// Writes the row as a JSON object.
impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Builds a [`Row`], and reports the first mistake at the end.
#[derive(Debug, Clone)]
#[must_use]
pub struct RowBuilder(Result<Row, RowError>);

impl RowBuilder {
    /// Gives `column` a value. Columns left out are null.
    pub fn set(self, column: &str, value: impl Into<Value>) -> Self {
        Self(self.0.and_then(|mut row| row.set(column, value).map(|()| row)))
    }

    /// The row, unless a name or a type was wrong or a required column was left out.
    pub fn build(self) -> Result<Row, RowError> {
        self.0.and_then(|row| row.check_required().map(|()| row))
    }
}

impl From<Row> for RowBuilder {
    fn from(row: Row) -> Self {
        Self(Ok(row))
    }
}

fn unknown_column(column: &str, schema: Schema) -> RowError {
    let hint = did_you_mean(column, schema.columns().iter().map(Column::name));
    RowError::UnknownColumn { column: column.to_owned(), hint }
}
