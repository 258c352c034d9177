//! JSON, as rows of a schema or as serde types.

mod encode;
mod frame;
mod lead;
mod quick;
mod respell;
mod rows;
mod scan;
mod typed;
mod value;

use std::marker::PhantomData;

use flow_core::{Fallible, Record};
use serde::de::DeserializeOwned;

pub use encode::JsonEncoder;
pub(crate) use encode::write_text;
pub use respell::{canonical_json, without_spaces};
pub use rows::JsonRows;
pub(crate) use value::{Fields, checked_text, convert, convert_text};

use crate::error::FormatError;
use crate::text::TextReader;
use crate::{Decoder, Limits, TextFormat};

/// Reads JSON objects as a serde type, by serde's rules.
pub struct Json<T> {
    limits: Limits,
    expected: typed::Expected,
    record: PhantomData<fn() -> T>,
}

flow_core::debug_by_name!(<T> for Json<T>);

impl<T> Json<T> {
    /// With the default limits.
    pub fn new() -> Self {
        Self { limits: Limits::default(), expected: typed::Expected::default(), record: PhantomData }
    }

    /// With other limits. Serde itself reads no deeper than 128 levels.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }
}

impl<T> Default for Json<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Json<T> {
    fn clone(&self) -> Self {
        Self::new().limits(self.limits)
    }
}

impl<T: Record + DeserializeOwned> Decoder for Json<T> {
    type Record = T;

    #[inline]
    fn decode(&mut self, message: &[u8]) -> Fallible<T> {
        match typed::read(message, self.limits, &mut self.expected) {
            Some((record, len)) if len == message.len() => Ok(record),
            _ => Ok(serde_json::from_str(value::checked_text(message, self.limits)?)
                .map_err(FormatError::from)?),
        }
    }
    #[inline]
    fn decode_start(&mut self, text: &[u8]) -> Option<(T, usize)> {
        typed::read(text, self.limits, &mut self.expected)
    }
}

impl<T> crate::text::sealed::Sealed for Json<T> {}

impl<T: Record + DeserializeOwned> TextFormat for Json<T> {
    type Record = T;

    fn reader(&self, memory: Option<&str>) -> Fallible<Box<dyn TextReader<T>>> {
        frame::reader(self.clone(), self.limits, memory)
    }

    fn file_warnings(&self) -> Vec<String> {
        Vec::new()
    }
}
