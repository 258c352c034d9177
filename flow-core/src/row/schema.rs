//! Columns and schemas.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{PoisonError, RwLock};

use super::kind::{MAX_DEPTH, TypeReader};
use super::{RowError, Type, unknown_column};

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
    /// How deep its types nest.
    depth: usize,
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
        let depth = columns.iter().map(|column| column.kind.depth()).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(RowError::TooDeep { limit: MAX_DEPTH });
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
        let schema = Self(Box::leak(Box::new(Shared { columns, required, stored, depth })));
        schemas.insert(&schema.0.stored, schema);
        Ok(schema)
    }

    /// A schema of nullable columns from their names and type names.
    pub fn parse<'a>(columns: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, RowError> {
        let columns = columns.into_iter().map(|(name, kind)| Ok(Column::new(name, kind.parse()?)));
        Self::new(columns.collect::<Result<Vec<_>, _>>()?)
    }

    /// Reads what a schema displays. None if that is not possible, as with a comma in a name.
    #[doc(hidden)]
    pub fn from_displayed(text: &str) -> Option<Self> {
        let mut depth = 0;
        let ends_column = |letter: char| {
            depth += i32::from(matches!(letter, '<' | '(')) - i32::from(matches!(letter, '>' | ')'));
            letter == ',' && depth == 0
        };
        let column = |text: &str| {
            let (name, kind) = text.strip_prefix(' ')?.rsplit_once(": ")?;
            let required = kind.strip_suffix(" (required)");
            Some(Column::new(name, required.unwrap_or(kind).parse().ok()?).required(required.is_some()))
        };
        let listed = text.strip_prefix('{')?.strip_suffix(" }")?.split_terminator(ends_column);
        Self::new(listed.map(column).collect::<Option<Vec<_>>>()?)
            .ok()
            .filter(|schema| schema.to_string() == text)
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

    pub(super) fn depth(self) -> usize {
        self.0.depth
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
            let mut reader = TypeReader::new(rest);
            let kind = reader.kind(0).ok()?;
            let (mark, rest) = reader.rest.split_once(',')?;
            columns.push(Column::new(name, kind).required(mark == "!"));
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

impl Hash for Schema {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.stored.hash(state);
    }
}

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
