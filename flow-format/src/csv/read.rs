//! Reads the rows of a CSV file.

use std::borrow::Cow;

use flow_core::{Fallible, Fetch, Row, Type, Value};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::header::Header;
use super::split::Splitter;
use super::{CsvRows, numbers};
use crate::cell::{Advice, scalar};
use crate::error::FormatError;
use crate::json;
use crate::text::{Text, TextReader};

const MAX_TITLE_LINES: usize = 100;

pub(super) struct Reader {
    format: CsvRows,
    memory: Memory,
    body: Option<Body>,
}

/// Stored in positions.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    header: Option<Header>,
    title_lines: usize,
    decimal: Option<char>,
}

struct Body {
    header: Header,
    splitter: Splitter,
    places: Vec<usize>,
    /// Whether a space follows each separator, as in `a, b`.
    padded: bool,
}

impl Reader {
    pub(super) fn new(format: CsvRows, memory: Option<&str>) -> Result<Self, FormatError> {
        let memory: Memory =
            memory.map_or(Ok(Memory::default()), serde_json::from_str).or(Err(FormatError::OtherFormat))?;
        let mut reader = Self { format, memory, body: None };
        reader.memory.header.clone().map_or(Ok(()), |header| reader.start_body(header)).map(|()| reader)
    }

    fn start_body(&mut self, header: Header) -> Result<(), FormatError> {
        let (splitter, places) = (Splitter::new(header.separator), header.places(&self.format.columns)?);
        self.memory.header = Some(header.clone());
        let padded = header.names.len() > 1
            && !header.names[0].starts_with(' ')
            && header.names[1..].iter().all(|name| name.starts_with(' '));
        self.body = Some(Body { header, splitter, places, padded });
        Ok(())
    }

    /// Takes a title line or the header, and says whether there was enough text for that.
    fn look_for_header(&mut self, text: &mut Text<'_>) -> Fallible<bool> {
        let Some(line_len) = text.line_len() else { return self.wait_for_more(text) };
        let wanted = self.format.columns.schema.len();
        // A name may have a line end in its quotes; a title may have a stray quote.
        let whole_lines =
            memchr::memrchr2(b'\n', b'\r', text.rest).filter(|_| !text.ended).unwrap_or(text.rest.len());
        match Header::best_reading(&text.rest[..whole_lines], &self.format) {
            // With most of the columns it is the header, and one that lacks the others is at fault.
            Some((header, len, found))
                if found == wanted || (found * 2 >= wanted && header.names.len() >= wanted) =>
            {
                self.start_body(header).map_err(|fault| text.broken(fault))?;
                text.skip(len);
            }
            Some((header, _, found)) if found > 1 && found * 2 > wanted => {
                return self.start_body(header).map(|()| true).map_err(|fault| text.broken(fault));
            }
            _ if self.memory.title_lines >= MAX_TITLE_LINES => return Err(text.broken(self.no_header())),
            _ => {
                self.memory.title_lines += 1;
                text.skip(line_len);
            }
        }
        Ok(true)
    }

    fn no_header(&self) -> FormatError {
        let names: Vec<_> = self
            .format
            .columns
            .schema
            .columns()
            .iter()
            .map(|column| format!("`{}`", column.name()))
            .collect();
        FormatError::NoHeader { columns: names.join(", "), lines: MAX_TITLE_LINES }
    }

    fn wait_for_more(&self, text: &Text<'_>) -> Fallible<bool> {
        match text.rest.len() > self.format.limits.row_size {
            true => Err(text.broken(FormatError::TooLarge { limit: self.format.limits.row_size })),
            false if text.ended => Err(text.broken(FormatError::Structure { what: "a quote is not closed" })),
            false => Ok(false),
        }
    }
}

impl TextReader<Row> for Reader {
    fn read(&mut self, text: &mut Text<'_>, fetch: &mut Fetch<'_, Row>) -> Fallible {
        while !fetch.is_full() {
            if !text.skip_while(|byte| matches!(byte, b'\n' | b'\r')) {
                let never_found = text.ended && self.body.is_none() && self.memory.title_lines > 0;
                return if never_found { Err(text.broken(self.no_header())) } else { Ok(()) };
            }
            let Some(body) = &mut self.body else {
                if self.look_for_header(text)? { continue } else { break }
            };
            let Some(len) = body.splitter.split(text.rest, text.ended) else {
                return self.wait_for_more(text).map(drop);
            };
            if len > self.format.limits.row_size {
                text.reject_too_large(len, self.format.limits.row_size, fetch)?;
            } else if body.splitter.has_stray_quote(&text.rest[..len]) {
                text.hand_over(len, Err(FormatError::StrayQuote.into()), fetch)?;
            } else if !body.splitter.cells().all(|cell| cell.trim_ascii().is_empty()) && !body.is_at_header()
            {
                text.hand_over(len, body.row(&self.format, &mut self.memory.decimal), fetch)?;
            }
            text.skip(len);
        }
        Ok(())
    }

    fn memory(&self) -> String {
        serde_json::to_string(&self.memory).unwrap_or_default()
    }
}

/// After a space, the parser has not taken a quote for one.
fn unpadded(cell: &str) -> Cow<'_, str> {
    let Some(bare) = cell.strip_prefix(' ') else { return cell.into() };
    bare.strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .map_or(bare.into(), |inside| inside.replace("\"\"", "\"").into())
}

impl Body {
    /// Files that were joined end to end repeat it. With one column, that cannot be told from a value.
    fn is_at_header(&self) -> bool {
        self.header.names.len() > 1
            && self.splitter.cells().eq(self.header.names.iter().map(String::as_bytes))
    }

    fn row(&self, format: &CsvRows, decimal: &mut Option<char>) -> Fallible<Row> {
        let (found, expected) = (self.splitter.len(), self.header.names.len());
        // Only cells that have no name and no value may be missing or extra.
        let named = || self.header.names.iter().skip(found).any(|name| !name.trim().is_empty());
        if found != expected && (named() || self.splitter.cells().skip(expected).any(|cell| !cell.is_empty()))
        {
            return Err(FormatError::CellCount { found, expected }.into());
        }
        let mut row = Row::nulls(format.columns.schema);
        for (slot, (value, &place)) in row
            .values_mut()
            .iter_mut()
            .zip(&self.places)
            .enumerate()
            .filter(|(_, (_, place))| **place < found)
        {
            let text = str::from_utf8(self.splitter.cell(place)).or(Err(FormatError::NotUtf8))?;
            let text = if self.padded && place > 0 { unpadded(text) } else { text.into() };
            let text = &*text;
            *value = self
                .value(text, slot, format, decimal)
                .map_err(|advice| format.columns.refuse(slot, text, advice))?;
        }
        row.check_required()?;
        Ok(row)
    }

    fn value(
        &self,
        text: &str,
        slot: usize,
        format: &CsvRows,
        decimal: &mut Option<char>,
    ) -> Result<Value, Advice> {
        let (kind, bare) = (format.columns.kind(slot), text.trim());
        let is_usual_null = || ["", "NA", "N/A", "NULL"].iter().any(|null| bare.eq_ignore_ascii_case(null));
        match kind {
            _ if text.is_empty() || format.nulls.iter().any(|null| null == bare) => Ok(Value::Null),
            Type::String => Ok(text.into()),
            _ if is_usual_null() => Ok(Value::Null),
            Type::Int64 | Type::UInt64 | Type::Double => {
                let plain = match format.decimal {
                    Some(mark) => numbers::with_known_mark(bare, mark)?,
                    None => {
                        numbers::with_found_mark(bare, *kind != Type::Double, self.header.separator, decimal)?
                    }
                };
                if format.decimal.is_none() && *kind == Type::Double {
                    format.doubt.note(bare, self.header.separator);
                }
                scalar(&plain, kind, None)
            }
            Type::Json | Type::List(_) => json::convert(
                serde_json::from_str::<&RawValue>(text).or(Err(", which is not JSON"))?.get(),
                kind,
                None,
            ),
            _ => scalar(text, kind, format.columns.time_format(slot)),
        }
    }
}
