//! Column types and schemas.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::{PoisonError, RwLock};

use super::{RowError, unknown_column};
use crate::hint::did_you_mean;

/// The type of a column.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A signed integer.
    Int64,
    /// An unsigned integer.
    UInt64,
    /// A 64-bit floating-point number.
    Double,
    /// True or false.
    Boolean,
    /// UTF-8 text.
    String,
    /// Any bytes; base64 in text formats.
    Bytes,
    /// A [`Timestamp`](crate::Timestamp).
    Timestamp,
    /// Any JSON value.
    Json,
    /// A list of one type.
    List(Box<Type>),
}

const SCALARS: [(&str, Type); 8] = [
    ("int64", Type::Int64),
    ("uint64", Type::UInt64),
    ("double", Type::Double),
    ("boolean", Type::Boolean),
    ("string", Type::String),
    ("bytes", Type::Bytes),
    ("timestamp", Type::Timestamp),
    ("json", Type::Json),
];

impl FromStr for Type {
    type Err = RowError;

    fn from_str(text: &str) -> Result<Self, RowError> {
        let (mut name, mut depth) = (text.trim(), 0);
        while let Some(item) = name.strip_prefix("list<").and_then(|rest| rest.strip_suffix('>'))
            && depth < 32
        {
            (name, depth) = (item.trim(), depth + 1);
        }
        match SCALARS.iter().find(|(known, _)| *known == name) {
            Some((_, scalar)) => Ok((0..depth).fold(scalar.clone(), |item, _| Self::List(Box::new(item)))),
            None => Err(RowError::UnknownType {
                name: name.to_owned(),
                hint: did_you_mean(name, SCALARS.iter().map(|(known, _)| *known).chain(["list<T>"])),
            }),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(item) => write!(f, "list<{item}>"),
            scalar => f.write_str(SCALARS.iter().find(|(_, known)| known == scalar).ok_or(fmt::Error)?.0),
        }
    }
}

/// A column's name and type, and whether it may be null.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Column {
    name: String,
    kind: Type,
    required: bool,
}

impl Column {
    /// A column that may be null.
    pub fn new(name: impl Into<String>, kind: Type) -> Self {
        Self { name: name.into(), kind, required: false }
    }

    /// Sets whether null is forbidden.
    #[must_use]
    pub fn required(self, required: bool) -> Self {
        Self { required, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type.
    #[inline]
    pub fn kind(&self) -> &Type {
        &self.kind
    }

    /// Whether null is forbidden.
    pub fn is_required(&self) -> bool {
        self.required
    }
}

/// The columns of a [`Row`](super::Row).
///
/// Equal schemas share one allocation that lasts as long as the process, so that a row refers to its
/// schema without counting references. Make them when a job is built, not from the data.
#[derive(Clone, Copy)]
pub struct Schema(&'static Shared);

struct Shared {
    columns: Vec<Column>,
    required: Vec<usize>,
    stored: String,
}

static SCHEMAS: RwLock<BTreeMap<&'static str, Schema>> = RwLock::new(BTreeMap::new());

impl Schema {
    /// The schema of `columns`, whose names must differ.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Result<Self, RowError> {
        let columns: Vec<Column> = columns.into_iter().collect();
        let mut names = std::collections::BTreeSet::new();
        if let Some(twice) = columns.iter().find(|column| !names.insert(&column.name)) {
            return Err(RowError::DuplicateColumn { column: twice.name.clone() });
        }
        let stored: String = columns
            .iter()
            .map(|column| {
                let mark = if column.required { "!" } else { "" };
                format!("{}:{}{}{mark},", column.name.len(), column.name, column.kind)
            })
            .collect();
        let mut schemas = SCHEMAS.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = schemas.get(stored.as_str()) {
            return Ok(*known);
        }
        let required = (0..columns.len()).filter(|&index| columns[index].required).collect();
        let schema = Self(Box::leak(Box::new(Shared { columns, required, stored })));
        schemas.insert(&schema.0.stored, schema);
        Ok(schema)
    }

    /// A schema of nullable columns from their names and type names.
    pub fn parse<'a>(columns: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, RowError> {
        let columns = columns.into_iter().map(|(name, kind)| Ok(Column::new(name, kind.parse()?)));
        Self::new(columns.collect::<Result<Vec<_>, _>>()?)
    }

    /// The columns, in order.
    #[inline]
    pub fn columns(self) -> &'static [Column] {
        &self.0.columns
    }

    /// How many columns there are.
    #[inline]
    pub fn len(self) -> usize {
        self.0.columns.len()
    }

    /// Whether there are no columns.
    pub fn is_empty(self) -> bool {
        self.0.columns.is_empty()
    }

    /// Where `column` is, if anywhere.
    pub fn index_of(self, column: &str) -> Option<usize> {
        self.0.columns.iter().position(|known| known.name == column)
    }

    /// Where `column` is, or an error with the nearest name.
    pub fn require(self, column: &str) -> Result<usize, RowError> {
        self.index_of(column).ok_or_else(|| unknown_column(column, self))
    }

    #[inline]
    pub(super) fn required(self) -> &'static [usize] {
        &self.0.required
    }

    /// The text that a stored row carries: `LENGTH:NAMETYPE[!],` for each column.
    pub(super) fn stored(self) -> &'static str {
        &self.0.stored
    }

    pub(super) fn from_stored(mut text: &str) -> Option<Self> {
        if let Some(known) = SCHEMAS.read().unwrap_or_else(PoisonError::into_inner).get(text) {
            return Some(*known);
        }
        let mut columns = Vec::new();
        while let Some((length, rest)) = text.split_once(':') {
            let (name, rest) = rest.split_at_checked(length.parse().ok()?)?;
            let (kind, rest) = rest.split_once(',')?;
            columns.push(
                Column::new(name, kind.trim_end_matches('!').parse().ok()?).required(kind.ends_with('!')),
            );
            text = rest;
        }
        Self::new(columns).ok().filter(|_| text.is_empty())
    }
}

impl PartialEq for Schema {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Schema {}

/// Writes `{ id: int64 (required), card: string }`.
impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (index, column) in self.columns().iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            let mark = if column.required { " (required)" } else { "" };
            write!(f, "{comma} {}: {}{mark}", column.name, column.kind)?;
        }
        f.write_str(" }")
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
