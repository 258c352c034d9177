//! JSON objects as rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use flow_core::{Fallible, Result, Row};
use serde_json::value::RawValue;

use super::frame::{self};
use super::quick::Quick;
use super::respell::with_quoted_non_numbers;
use super::value::{checked_text, object};
use crate::error::FormatError;
use crate::schema::SourceSchema;
use crate::text::TextReader;
use crate::{Decoder, Limits, TextFormat};

/// Reads JSON objects as rows of a schema.
///
/// Fields outside the schema are ignored. A name may differ from its column's in case or surrounding spaces,
/// and a number may be written as text. Of a field that comes twice, the last counts. An object with `amountCents` where the column is `amount_cents` is refused.
#[derive(Clone)]
pub struct JsonRows {
    columns: SourceSchema,
    limits: Limits,
    quick: Quick,
    seen: Arc<Seen>,
}

flow_core::debug_by_name!(for JsonRows);

/// Shared by all clones.
pub(super) struct Seen {
    any_field: AtomicBool,
    columns: Vec<AtomicBool>,
}

impl Seen {
    pub(super) fn note(&self, slot: Option<usize>) {
        for flag in [Some(&self.any_field), slot.map(|slot| &self.columns[slot])].into_iter().flatten() {
            // Reading first keeps the cache line shared between workers.
            if !flag.load(Relaxed) {
                flag.store(true, Relaxed);
            }
        }
    }
}

impl JsonRows {
    /// Reads rows of `schema`.
    pub fn new(schema: impl Into<SourceSchema>) -> Self {
        let spelled: SourceSchema = schema.into();
        let schema = spelled.schema;
        let columns = (0..schema.len()).map(|_| AtomicBool::new(false)).collect();
        let seen = Arc::new(Seen { any_field: AtomicBool::new(false), columns });
        Self { columns: spelled, limits: Limits::default(), quick: Quick::new(schema), seen }
    }

    /// Reads a timestamp column by the codes of `strftime`, such as `%d/%m/%Y`, in UTC unless they give an offset.
    pub fn time_format(self, column: &str, format: &str) -> Result<Self> {
        Ok(Self { columns: self.columns.time_format(column, format)?, ..self })
    }

    /// With other limits.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// None if the message needs a careful reading.
    #[inline]
    pub(crate) fn decode_quickly(&mut self, message: &[u8]) -> Option<Row> {
        self.decode_start(message).filter(|(_, len)| *len == message.len()).map(|(row, _)| row)
    }

    /// The reading that counts. The quick one must agree with it, or give up.
    fn decode_carefully(&self, message: &[u8]) -> Fallible<Row> {
        let text = checked_text(message, self.limits)?;
        if !text.trim_start().starts_with('{') {
            serde_json::from_str::<&RawValue>(text).or(Err(FormatError::NoJsonAtAll))?;
            return Err(FormatError::NotAnObject.into());
        }
        let quoted;
        let fields = match serde_json::from_str(text) {
            Ok(fields) => fields,
            Err(error) => {
                quoted = with_quoted_non_numbers(text).unwrap_or_default();
                serde_json::from_str(&quoted).or(Err(FormatError::from(error)))?
            }
        };
        Ok(object(&fields, &self.columns, |slot| self.seen.note(slot))?)
    }
}

impl Decoder for JsonRows {
    type Record = Row;

    #[inline]
    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let mut row = Row::nulls(self.columns.schema);
        match self.quick.read(message, &mut row, &self.columns, self.limits, &self.seen) {
            Some(len) if len == message.len() => Ok(row),
            _ => self.decode_carefully(message),
        }
    }

    /// A message may also be an array of objects, or objects that follow each other.
    #[inline]
    fn decode_all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        let error = match self.decode(message) {
            Ok(row) => {
                rows.push(row);
                return Ok(());
            }
            Err(error) => error,
        };
        let objects =
            frame::objects_in(message).filter(|_| message.len() <= self.limits.row_size).ok_or(error)?;
        objects.into_iter().try_for_each(|object| self.decode(object).map(|row| rows.push(row)))
    }

    fn warnings(&self) -> Vec<String> {
        let unseen =
            |slot: &usize| self.seen.any_field.load(Relaxed) && !self.seen.columns[*slot].load(Relaxed);
        let warn =
            |slot| format!("no row had the field `{}`, so that column is all null", self.columns.name(slot));
        (0..self.columns.schema.len()).filter(unseen).map(warn).collect()
    }
    #[inline]
    fn decode_start(&mut self, text: &[u8]) -> Option<(Row, usize)> {
        let mut row = Row::nulls(self.columns.schema);
        let len = self.quick.read(text, &mut row, &self.columns, self.limits, &self.seen)?;
        Some((row, len))
    }
}

impl crate::text::sealed::Sealed for JsonRows {}

impl TextFormat for JsonRows {
    type Record = Row;

    fn reader(&self, memory: Option<&str>) -> Fallible<Box<dyn TextReader<Row>>> {
        frame::reader(self.clone(), self.limits, memory)
    }

    fn file_warnings(&self) -> Vec<String> {
        self.warnings()
    }
}
