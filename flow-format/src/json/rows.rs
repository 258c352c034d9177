//! JSON objects as rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use flow_core::{Fallible, Result, Row, Schema};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::frame::{self, LineDecoder};
use super::quick::Quick;
use super::value::{checked_text, convert};
use crate::cell::Columns;
use crate::error::FormatError;
use crate::text::TextReader;
use crate::{Decoder, Limits, TextFormat};

/// Reads JSON objects as rows of a schema.
///
/// Fields outside the schema are ignored. A name may differ from its column's in case or surrounding spaces,
/// and a number may be written as text. An object with `amountCents` where the column is `amount_cents` is refused.
#[derive(Clone)]
pub struct JsonRows {
    columns: Columns,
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
    pub fn new(schema: Schema) -> Self {
        let columns = (0..schema.len()).map(|_| AtomicBool::new(false)).collect();
        let seen = Arc::new(Seen { any_field: AtomicBool::new(false), columns });
        Self { columns: Columns::new(schema), limits: Limits::default(), quick: Quick::new(schema), seen }
    }

    /// Reads a timestamp column by the codes of `strftime`, such as `%d/%m/%Y`, in UTC unless they give an offset.
    pub fn time_format(mut self, column: &str, format: &str) -> Result<Self> {
        self.columns.set_time_format(column, format).map(|()| self)
    }

    /// With other limits.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The reading that counts. The quick one must agree with it, or give up.
    fn decode_carefully(&self, message: &[u8]) -> Fallible<Row> {
        let text = checked_text(message, self.limits)?;
        if !text.trim_start().starts_with('{') {
            serde_json::from_str::<&RawValue>(text).or(Err(FormatError::NoJsonAtAll))?;
            return Err(FormatError::NotAnObject.into());
        }
        let Fields(names, values) = serde_json::from_str(text).map_err(FormatError::from)?;
        let mut row = Row::nulls(self.columns.schema);
        let places = self.columns.place(&names)?;
        for field in names.iter().filter(|_| places.contains(&None)) {
            if let Some(slot) = self.columns.resembled_by(field).filter(|&slot| places[slot].is_none()) {
                return Err(
                    FormatError::Misspelt { column: self.columns.name(slot), field: field.clone() }.into()
                );
            }
        }
        for (slot, place) in places.into_iter().enumerate() {
            self.seen.note(place.map(|_| slot));
            if let Some(json) = place.map(|place| values[place].get()) {
                row.values_mut()[slot] =
                    convert(json, self.columns.kind(slot), self.columns.time_format(slot))
                        .map_err(|advice| self.columns.refuse(slot, json.trim_matches('"'), advice))?;
            }
        }
        row.check_required()?;
        Ok(row)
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

    fn warnings(&self) -> Vec<String> {
        let unseen =
            |slot: &usize| self.seen.any_field.load(Relaxed) && !self.seen.columns[*slot].load(Relaxed);
        let warn =
            |slot| format!("no row had the field `{}`, so that column is all null", self.columns.name(slot));
        (0..self.columns.schema.len()).filter(unseen).map(warn).collect()
    }
}

impl LineDecoder for JsonRows {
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

/// Each field costs far more memory than its shortest text does.
const MAX_FIELDS: usize = 100_000;

/// An object's names and values, repeats included.
#[derive(Default)]
pub(crate) struct Fields<'a>(pub(crate) Vec<String>, pub(crate) Vec<&'a RawValue>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry()? {
            if self.0.len() == MAX_FIELDS {
                return Err(serde::de::Error::custom(format_args!(
                    "an object may have {MAX_FIELDS} fields at most"
                )));
            }
            self.0.push(name);
            self.1.push(value);
        }
        Ok(self)
    }
}
