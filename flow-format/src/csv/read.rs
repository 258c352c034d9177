//! Reads the rows of a CSV file.

use std::sync::atomic::Ordering::Relaxed;

use flow_core::{Fallible, Fetch, Row};
use serde::{Deserialize, Serialize};

use super::CsvRows;
use super::body::Body;
use super::header::Header;
use super::quoting::{Evidence, evidence};
use super::split::MAX_CELLS;
use crate::error::FormatError;
use crate::text::{Text, TextReader};

const MAX_TITLE_LINES: usize = 100;
/// Each separator is tried on the header, and every position stores it.
const MAX_HEADER_MIB: usize = 2;

pub(super) struct Reader {
    format: CsvRows,
    memory: Memory,
    body: Option<Body>,
}

/// Stored in positions.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    header: Option<Header>,
    decimal: Option<char>,
    /// Whether a file with tabs quotes its cells, once it has shown that.
    #[serde(skip_serializing_if = "Option::is_none")]
    is_quoted: Option<bool>,
    /// In a file of one column, where a blank line is an empty row: the last line that is accounted for.
    #[serde(skip_serializing_if = "Option::is_none")]
    counted_to: Option<u64>,
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

impl Reader {
    pub(super) fn new(format: CsvRows, memory: Option<&str>) -> Result<Self, FormatError> {
        let memory =
            memory.map_or(Ok(Memory::default()), serde_json::from_str).or(Err(FormatError::OtherFormat))?;
        let mut reader = Self { format, memory, body: None };
        reader.start_body().map(|()| reader)
    }

    fn start_body(&mut self) -> Result<(), FormatError> {
        let quote = self.format.quote.unwrap_or((self.memory.is_quoted != Some(false)).then_some(b'"'));
        self.body =
            self.memory.header.clone().map(|header| Body::new(header, &self.format, quote)).transpose()?;
        Ok(())
    }

    /// Takes the header and the title lines above it, and says whether there was enough text for that.
    fn look_for_header(&mut self, text: &mut Text<'_>) -> Fallible<bool> {
        let (wanted, mut ahead, mut titles) = (self.format.columns.schema.len(), *text, Vec::new());
        // A name may have a line end in its quotes; a title may have a stray quote.
        let partial_line =
            text.rest.iter().rev().take_while(|byte| !text.ended && !is_line_end(byte)).count();
        let (header, len) = loop {
            if titles.len() > MAX_TITLE_LINES || (!ahead.skip_while(is_line_end) && text.ended) {
                return Err(text.broken(self.no_header()));
            }
            let Some(line_len) = ahead.line_len().filter(|len| *len > 0) else {
                return self.wait_for_more(&ahead);
            };
            if line_len > MAX_HEADER_MIB << 20 {
                return Err(ahead.broken(FormatError::LongHeader { limit_mib: MAX_HEADER_MIB }));
            }
            match Header::best_reading(
                &ahead.rest[..ahead.rest.len() - partial_line],
                &self.format,
                text.name,
            ) {
                Some((header, ..)) if header.names.len() > MAX_CELLS => {
                    return Err(ahead.broken(FormatError::TooWide { limit: MAX_CELLS }));
                }
                // With most of the columns it is the header, and one that lacks the others is at fault.
                Some((header, len, found))
                    if found == wanted
                        || (found * 2 >= wanted && header.names.len() >= wanted)
                        || (found > 1 && found * 2 > wanted) =>
                {
                    break (header, len);
                }
                _ if text.rest.len() - ahead.rest.len() > self.format.limits.row_size => {
                    return Err(text.broken(self.no_header()));
                }
                _ => titles.push(Text { rest: &ahead.rest[..line_len], ..ahead }),
            }
            ahead.skip(line_len);
        };
        self.memory.is_quoted = header.quoted.is_some_and(|quoted| quoted > 0).then_some(true);
        self.memory.header = Some(header);
        self.start_body().map_err(|fault| ahead.broken(fault))?;
        for title in titles {
            if let Some(body) = &mut self.body
                && body.splitter.split(title.rest, true).is_some()
                && body.is_like_a_row(&self.format)
            {
                return Err(title.broken(FormatError::RowAboveHeader { header: ahead.line }));
            }
        }
        ahead.skip(len);
        *text = ahead;
        Ok(true)
    }

    fn no_header(&self) -> FormatError {
        let columns = self.format.columns.schema.columns().iter();
        let names: Vec<_> = columns.map(|column| format!("`{}`", column.name())).collect();
        FormatError::NoHeader { columns: names.join(", "), lines: MAX_TITLE_LINES }
    }

    fn wait_for_more(&self, text: &Text<'_>) -> Fallible<bool> {
        match text.rest.len() > self.format.limits.row_size {
            true => Err(text.broken(FormatError::TooLarge { limit: self.format.limits.row_size })),
            false if text.ended => Err(text.broken(FormatError::Structure { what: "a quote is not closed" })),
            false => Ok(false),
        }
    }

    /// Finds out whether a file with tabs quotes, if its next record depends on that. False if more text is needed.
    fn settle_quoting(&mut self, text: &Text<'_>) -> Fallible<bool> {
        let is_open = self.format.quote.is_none() && self.memory.is_quoted.is_none();
        let Some(header) = self.memory.header.as_ref().filter(|header| is_open && header.separator == b'\t')
        else {
            return Ok(true);
        };
        self.memory.is_quoted = match evidence(text, header, self.format.limits.row_size) {
            Evidence::None => return Ok(true),
            Evidence::Pending => return self.wait_for_more(text),
            Evidence::Doubt => return Err(text.broken(FormatError::DoubtfulQuote)),
            Evidence::Quoted => Some(true),
            Evidence::Plain => Some(false),
        };
        self.start_body()?;
        Ok(true)
    }

    /// Says whether anything but line ends is at hand.
    fn skip_line_ends(&mut self, text: &mut Text<'_>) -> bool {
        let last_record = text.line;
        let has_more = text.skip_while(is_line_end);
        if self.body.as_ref().is_some_and(|body| body.header.names.len() == 1) {
            let counted_to = self.memory.counted_to.unwrap_or(last_record);
            self.format.passed_over.empty_rows.fetch_add(text.line.saturating_sub(counted_to + 1), Relaxed);
            self.memory.counted_to = Some(counted_to.max(text.line - 1));
        }
        has_more
    }
}

impl TextReader<Row> for Reader {
    fn read(&mut self, text: &mut Text<'_>, fetch: &mut Fetch<'_, Row>) -> Fallible {
        while !fetch.is_full() && self.skip_line_ends(text) && self.settle_quoting(text)? {
            let Some(body) = &mut self.body else {
                if self.look_for_header(text)? { continue } else { break }
            };
            let Some(len) = body.splitter.split(text.rest, text.ended) else {
                return self.wait_for_more(text).map(drop);
            };
            if len > self.format.limits.row_size {
                text.reject_too_large(len, self.format.limits.row_size, fetch)?;
            } else if body.splitter.len() > MAX_CELLS {
                text.hand_over(len, Err(FormatError::TooWide { limit: MAX_CELLS }.into()), fetch)?;
            } else if body.splitter.has_stray_quote {
                text.hand_over(len, Err(FormatError::StrayQuote.into()), fetch)?;
            } else {
                match body.row(&self.format, &mut self.memory.decimal) {
                    row if body.is_at_empty_row(&row) => {
                        _ = self.format.passed_over.empty_rows.fetch_add(1, Relaxed)
                    }
                    row if let Some(header) = body.next_header(&row) => {
                        self.format.passed_over.headers.fetch_add(1, Relaxed);
                        if !body.header.is_spelled_by(&body.splitter) {
                            self.memory.header = Some(header);
                            self.start_body().map_err(|fault| text.broken(fault))?;
                        }
                    }
                    row => text.hand_over(len, row, fetch)?,
                }
            }
            text.skip(len);
            self.memory.counted_to = None;
        }
        Ok(())
    }

    fn memory(&self) -> String {
        serde_json::to_string(&self.memory).unwrap_or_default()
    }
}
