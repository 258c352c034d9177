//! Any JSON value to a column's value, through `serde_json`.

use std::borrow::Cow;

use flow_core::{Row, Type, Value};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::respell::{outside_strings, without_spaces};
use crate::Limits;
use crate::error::{Advice, FormatError};
use crate::schema::SourceSchema;
use crate::schema::cell::{Cell, Inner};

/// Converts the text of one valid JSON value.
pub(crate) fn convert(json: &str, cell: &Cell) -> Result<Value, FormatError> {
    let refuse = |advice| cell.refuse(json.trim_matches('"'), advice);
    match (json.as_bytes().first(), &cell.inner) {
        (Some(b'n'), _) => Ok(Value::Null),
        _ if let Some(read) = &cell.own_rules => read(json, &cell.kind),
        _ if cell.kind == Type::Json => Ok(Value::Json(without_spaces(json).into())),
        (Some(b'['), Inner::Item(item)) => {
            let items: Vec<&RawValue> = serde_json::from_str(json)?;
            let convert = |(number, raw): (usize, &RawValue)| {
                convert(raw.get(), item).map_err(|error| error.inside(&format!("[{number}]")))
            };
            (1..).zip(items).map(convert).collect::<Result<_, _>>().map(Value::List)
        }
        (Some(b'{'), Inner::Fields(fields)) => {
            object(&serde_json::from_str(json)?, fields, |_| {}).map(Value::from)
        }
        (Some(b'{'), Inner::KeyAndValue(parts)) => {
            let Fields(names, values) = serde_json::from_str(json)?;
            let convert = |(name, raw): (&String, &RawValue)| {
                let entry = || Ok((convert_text(name, &parts[0])?, convert(raw.get(), &parts[1])?));
                entry().map_err(|error: FormatError| error.inside(&format!("['{name:.80}']")))
            };
            names.iter().zip(values).map(convert).collect::<Result<Vec<_>, _>>().map(Value::map)
        }
        (Some(b'[' | b'{'), _) if cell.takes_nested => Ok(without_spaces(json).into()),
        (Some(b'[' | b'{'), _) => Err(refuse("; to keep a whole object or array, make the column json")),
        (Some(b'"'), _) => cell.scalar(&unquote(json).map_err(refuse)?).map_err(refuse),
        _ => cell.scalar(json).map_err(refuse),
    }
}

/// Converts text that is JSON only if the cell is nested, as in CSV.
pub(crate) fn convert_text(text: &str, cell: &Cell) -> Result<Value, FormatError> {
    if !cell.is_nested() {
        return cell.scalar(text).map_err(|advice| cell.refuse(text, advice));
    }
    let json: &RawValue = serde_json::from_str(text).map_err(|_| cell.refuse(text, ", which is not JSON"))?;
    convert(json.get(), cell)
}

/// Makes a row of an object. `note` hears of each column, with its slot if the object has it.
pub(super) fn object(
    Fields(names, values): &Fields<'_>,
    columns: &SourceSchema,
    note: impl Fn(Option<usize>),
) -> Result<Row, FormatError> {
    let mut row = Row::nulls(columns.schema);
    let places = columns.place(names, true)?;
    for field in names.iter().filter(|_| places.contains(&None)) {
        if let Some(slot) = columns.resembled_by(field).filter(|&slot| places[slot].is_none()) {
            return Err(FormatError::Misspelt { column: columns.name(slot), field: field.clone() });
        }
    }
    for (slot, (place, column)) in places.into_iter().zip(columns.schema.columns()).enumerate() {
        note(place.map(|_| slot));
        let value = place.map_or(Ok(Value::Null), |place| convert(values[place].get(), &columns.cells[slot]));
        row.values_mut()[slot] = match value.map_err(|error| error.inside(column.name()))? {
            Value::Null if column.is_required() => {
                return Err(FormatError::Required { column: columns.name(slot) });
            }
            value => value,
        };
    }
    Ok(row)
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

fn unquote(json: &str) -> Result<Cow<'_, str>, Advice> {
    if json.contains('\\') {
        serde_json::from_str(json).map(Cow::Owned).or(Err(", in which half of a \\u pair is missing"))
    } else {
        Ok(Cow::Borrowed(&json[1..json.len() - 1]))
    }
}

pub(super) fn is_deeper_than(json: &[u8], limit: usize) -> bool {
    let mut depth = 0_usize;
    json.len() > limit
        && memchr::memchr2_iter(b'[', b'{', json).nth(limit).is_some()
        && outside_strings(json).any(|(_, byte)| {
            depth += usize::from(matches!(byte, b'[' | b'{'));
            depth = depth.saturating_sub(matches!(byte, b']' | b'}').into());
            depth > limit
        })
}

/// The message as text, if it is within the limits.
#[inline]
pub(crate) fn checked_text(message: &[u8], limits: Limits) -> Result<&str, FormatError> {
    if message.len() > limits.row_size {
        return Err(FormatError::TooLarge { limit: limits.row_size });
    }
    if is_deeper_than(message, limits.nesting) {
        return Err(FormatError::TooDeep { limit: limits.nesting });
    }
    // Files that were joined end to end have a byte-order mark in the middle.
    str::from_utf8(message).map(|text| text.trim_start_matches('\u{feff}')).or(Err(FormatError::NotUtf8))
}
