//! A source's columns, and how the names in its input are matched to them.

pub(crate) mod cell;

use flow_core::{Error, Result, Schema, Type};

use crate::error::FormatError;
use crate::schema::cell::Cell;
use crate::times::{Counts, TimeSpelling};

/// A schema, with how each of its times is spelled. The readers of rows take one in place of a plain [`Schema`].
///
/// ```
/// use flow_core::Schema;
/// use flow_format::{Decoder, JsonRows, SourceSchema, TimeSpelling, TimeUnit};
///
/// let schema = SourceSchema::from(Schema::parse([("meta", "struct<at timestamp>")])?);
/// let schema = schema.time(&["meta", "at"], TimeSpelling::new().unit(TimeUnit::Seconds))?;
/// let row = JsonRows::new(schema).decode(br#"{"meta": {"at": 1769851800.25}}"#)?;
/// assert_eq!(row.to_string(), r#"{"meta":{"at":"2026-01-31T09:30:00.250Z"}}"#);
/// # Ok::<(), flow_core::BoxError>(())
/// ```
#[derive(Clone)]
pub struct SourceSchema {
    pub(crate) schema: Schema,
    pub(crate) cells: Vec<Cell>,
    /// Whether a field's name must be its column's to the letter.
    pub(crate) is_exact: bool,
    /// With rules of its own: what a datetime has between its date and its time.
    pub(crate) clock_separator: Option<u8>,
}

flow_core::debug_by_name!(for SourceSchema);

#[derive(Debug, thiserror::Error)]
#[error("column `{column}` cannot have {what}: {reason}")]
struct BadSpelling {
    column: String,
    what: String,
    reason: &'static str,
}

impl From<Schema> for SourceSchema {
    fn from(schema: Schema) -> Self {
        Self {
            schema,
            is_exact: false,
            clock_separator: None,
            cells: schema.columns().iter().map(|column| Cell::new(column.kind())).collect(),
        }
    }
}

impl SourceSchema {
    /// The columns.
    pub fn schema(&self) -> Schema {
        self.schema
    }

    /// Says how the time at `path` is spelled. The path is a column and then fields; lists and maps need no step in it.
    pub fn time(mut self, path: &[&str], spelling: TimeSpelling) -> Result<Self> {
        let cell = self.cell_mut(path)?;
        let refuse = |reason| BadSpelling { column: path.join("."), what: spelling.to_string(), reason };
        spelling.check(&cell.kind).map_err(refuse).map_err(Error::invalid)?;
        cell.time = spelling;
        Ok(self)
    }

    /// Lets every string take an object or an array of JSON as its text, for a front end that has no type `json`.
    #[doc(hidden)]
    #[must_use]
    pub fn nested_as_text(mut self, is_wanted: bool) -> Self {
        for cell in self.cells.iter_mut().map(Cell::innermost_mut) {
            cell.takes_nested = is_wanted && cell.kind == flow_core::Type::String;
            if let Some(fields) = cell.fields_mut() {
                *fields = fields.clone().nested_as_text(is_wanted);
            }
        }
        self
    }

    pub(crate) fn read_by(schema: Schema, rules: &cell::ReadJson, clock_separator: u8) -> Self {
        let mut columns = Self { is_exact: true, clock_separator: Some(clock_separator), ..schema.into() };
        columns.cells.iter_mut().for_each(|cell| cell.own_rules = Some(rules.clone()));
        columns
    }

    /// Like `time`, for a `format` alone.
    pub(crate) fn time_format(self, column: &str, format: &str) -> Result<Self> {
        self.time(&[column], TimeSpelling::new().format(format))
    }

    /// The columns of `part`, each spelled as it is here.
    #[must_use]
    pub fn select(&self, part: Schema) -> Self {
        let cell = |column: &flow_core::Column| {
            let own = self.schema.index_of(column.name()).map(|slot| &self.cells[slot]);
            own.filter(|own| own.kind == *column.kind()).cloned().unwrap_or_else(|| Cell::new(column.kind()))
        };
        Self { schema: part, cells: part.columns().iter().map(cell).collect(), ..*self }
    }

    /// What each timestamp has learned about its counts, by its path.
    #[doc(hidden)]
    pub fn counts(&self) -> Vec<(String, Counts)> {
        let mut all = Vec::new();
        for (column, cell) in self.schema.columns().iter().zip(&self.cells) {
            let cell = cell.innermost();
            let inner = cell.fields().into_iter().flat_map(Self::counts);
            all.extend(inner.map(|(path, counts)| (format!("{}.{path}", column.name()), counts)));
            all.extend(
                cell.kind.fraction_digits().map(|_| (column.name().to_owned(), cell.time.counts.clone())),
            );
        }
        all
    }

    fn cell_mut(&mut self, path: &[&str]) -> Result<&mut Cell> {
        let (name, rest) = path.split_first().unwrap_or((&"", &[]));
        let cell = self.cells[self.schema.require(name)?].innermost_mut();
        if rest.is_empty() {
            return Ok(cell);
        }
        let reason = "it is not a struct";
        let refusal =
            BadSpelling { column: (*name).to_owned(), what: format!("the field `{}`", rest[0]), reason };
        cell.fields_mut().ok_or_else(|| Error::invalid(refusal))?.cell_mut(rest)
    }

    #[inline]
    pub(crate) fn kind(&self, slot: usize) -> &Type {
        &self.cells[slot].kind
    }

    /// The column that a field of this name is, and whether the name is exactly the column's.
    pub(crate) fn find(&self, name: &str) -> Option<(usize, bool)> {
        self.schema.index_of(name).map(|slot| (slot, true)).or_else(|| {
            let loose = (!self.is_exact).then(|| name.trim().to_lowercase())?;
            let mut names = self.schema.columns().iter().map(|column| column.name());
            Some((names.position(|known| known.trim().to_lowercase() == loose)?, false))
        })
    }

    /// The column whose name differs from that of a field, which is no column, only in case and punctuation.
    pub(crate) fn resembled_by(&self, field: &str) -> Option<usize> {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
        }
        let slot =
            self.schema.columns().iter().position(|column| letters(column.name()).eq(letters(field)))?;
        (!self.is_exact && self.find(field).is_none()).then_some(slot)
    }

    /// For each column, which of `names` it is. An exact name wins over one that differs in case or spaces. With
    /// `may_repeat`, the last counts of a name that comes twice.
    pub(crate) fn place(
        &self,
        names: &[impl AsRef<str>],
        may_repeat: bool,
    ) -> Result<Vec<Option<usize>>, FormatError> {
        let found: Vec<_> = names.iter().map(|name| self.find(name.as_ref())).collect();
        let mut places = vec![None; self.schema.len()];
        for (slot, place) in places.iter_mut().enumerate() {
            let best = Some((slot, found.contains(&Some((slot, true)))));
            let mut candidates = (0..names.len()).rev().filter(|&index| found[index] == best);
            *place = candidates.next();
            let Some(last) = place.map(|last| names[last].as_ref()) else { continue };
            if let Some(other) =
                candidates.map(|index| names[index].as_ref()).find(|other| !may_repeat || *other != last)
            {
                return Err(FormatError::Twice {
                    column: self.name(slot),
                    first: other.to_owned(),
                    second: last.to_owned(),
                });
            }
        }
        Ok(places)
    }

    pub(crate) fn name(&self, slot: usize) -> String {
        self.schema.columns()[slot].name().to_owned()
    }
}
