//! Writes JSON.

use std::any::Any;

use flow_core::{Fallible, Row, Schema, Value};
use serde::Serialize;

use crate::Encoder;

/// Writes any serde type, rows included, as JSON on one line.
///
/// A row has every column, nulls as `null`. JSON has no number for a double that is not finite, so a row's is
/// written as the text `"NaN"`, `"inf"` or `"-inf"`, which reads back as it was.
#[derive(Clone, Default)]
pub struct JsonEncoder {
    /// What goes before each value of the schema that came last.
    leads: Option<(Schema, Vec<Vec<u8>>)>,
}

flow_core::debug_by_name!(for JsonEncoder);

impl JsonEncoder {
    /// The encoder. It has no options.
    pub fn new() -> Self {
        Self::default()
    }

    fn row(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        let leads = match &mut self.leads {
            Some((schema, leads)) if *schema == row.schema() => leads,
            other => {
                let lead = |(index, column): (usize, &flow_core::Column)| {
                    format!(
                        "{}{}:",
                        if index == 0 { "" } else { "," },
                        serde_json::Value::from(column.name())
                    )
                    .into_bytes()
                };
                &mut other
                    .insert((row.schema(), row.schema().columns().iter().enumerate().map(lead).collect()))
                    .1
            }
        };
        out.push(b'{');
        for (lead, value) in leads.iter().zip(row.values()) {
            out.extend_from_slice(lead);
            match value {
                Value::Int64(number) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
                Value::String(text) => write_text(text, out)?,
                _ => serde_json::to_writer(&mut *out, value)?,
            }
        }
        out.push(b'}');
        Ok(())
    }
}

impl<T: Serialize + 'static> Encoder<T> for JsonEncoder {
    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        match (record as &dyn Any).downcast_ref() {
            Some(row) => self.row(row, out),
            None => Ok(serde_json::to_writer(out, record)?),
        }
    }
}

/// Most text needs no escapes, which can be told many bytes at a time.
#[inline]
pub(crate) fn write_text(text: &str, out: &mut Vec<u8>) -> serde_json::Result<()> {
    if text.bytes().fold(false, |any, byte| any | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        return serde_json::to_writer(out, text);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
    Ok(())
}
