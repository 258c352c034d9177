//! Puts messages of any format one after another in a file.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flow_core::{Fallible, Fetch};

use crate::error::FormatError;
use crate::text::{Text, TextReader};
use crate::{Decoder, Encoder, Limits, TextFormat};

/// What a position keeps of each of the two readers. Neither JSON nor CSV stores these.
const LINES: &str = "\"text\"";
const REST_OF_LARGE_LINE: &str = "\"rest of large text\"";
const BY_LENGTH: &str = "\"by length\"";

#[derive(Debug, thiserror::Error)]
#[error(
    "a text with a line end in it would be read back as two; write it as JSON or CSV, or replace the line end"
)]
struct LineEnd;

/// Where a line of a file is no message, or is not all of one.
#[derive(Debug, Clone, Copy, Default)]
#[doc(hidden)]
pub struct Lines {
    /// A separator of cells, and a quote inside which a line end is text.
    pub csv: Option<(u8, u8)>,
    /// Whether a quote means nothing in a line that starts with `#`.
    pub allows_comments: bool,
    pub keeps_blank: bool,
}

impl Lines {
    /// The length of the next message, unless more of it may come.
    #[inline]
    fn len(self, text: &Text<'_>) -> Option<usize> {
        let line = text.line_len()?;
        match self.csv {
            Some((separator, quote))
                if text.rest[..line].contains(&quote)
                    && !(self.allows_comments && text.rest.trim_ascii_start().starts_with(b"#")) =>
            {
                crate::csv::Splitter::new(separator, Some(quote))
                    .split(text.rest, text.ended)
                    .or(text.ended.then_some(line))
            }
            _ => Some(line),
        }
    }
}

/// Makes a format for files of a [`Decoder`] or an [`Encoder`] of messages.
#[derive(Debug, Clone)]
pub struct Delimited<C> {
    inner: C,
    is_by_length: bool,
    limits: Limits,
    blank_lines: Arc<AtomicU64>,
}

impl<C> Delimited<C> {
    /// Each line is a message. Blank lines are passed over.
    pub fn lines(inner: C) -> Self {
        Self { inner, is_by_length: false, limits: Limits::default(), blank_lines: Arc::default() }
    }

    /// Each message comes after its length as a varint, as protobuf's `writeDelimitedTo` puts it.
    pub fn by_length(inner: C) -> Self {
        Self { is_by_length: true, ..Self::lines(inner) }
    }

    /// With other limits.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }
}

impl<T, E: Encoder<T>> Encoder<T> for Delimited<E> {
    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        self.inner.encode(record, out)
    }

    fn start_file(&mut self, first: &T, out: &mut Vec<u8>) {
        self.inner.start_file(first, out);
    }

    fn delimit(&mut self, start: usize, out: &mut Vec<u8>) -> Fallible {
        if self.is_by_length {
            let len = out.len() - start;
            prost::encode_length_delimiter(len, out)?;
            out[start..].rotate_left(len);
        } else if memchr::memchr2(b'\n', b'\r', &out[start..]).is_some() {
            return Err(LineEnd.into());
        } else {
            out.push(b'\n');
        }
        Ok(())
    }
}

impl<D> crate::text::sealed::Sealed for Delimited<D> {}

impl<D: Decoder> TextFormat for Delimited<D> {
    type Record = D::Record;

    fn reader(&self, memory: Option<&str>) -> Fallible<Box<dyn TextReader<D::Record>>> {
        let known: &[_] = if self.is_by_length { &[BY_LENGTH] } else { &[LINES, REST_OF_LARGE_LINE] };
        let place = known
            .iter()
            .find(|known| memory.is_none_or(|memory| memory == **known))
            .ok_or(FormatError::OtherFormat)?;
        Ok(Box::new(Reader { format: self.clone(), lines: self.inner.lines(), place, records: Vec::new() }))
    }

    fn file_warnings(&self) -> Vec<String> {
        let blank = Some(self.blank_lines.load(Relaxed)).filter(|count| *count > 0);
        self.inner
            .warnings()
            .into_iter()
            .chain(blank.map(|count| format!("blank lines passed over: {count}")))
            .collect()
    }

    fn is_binary(&self) -> bool {
        self.is_by_length
    }
}

struct Reader<D: Decoder> {
    format: Delimited<D>,
    lines: Lines,
    place: &'static str,
    records: Vec<D::Record>,
}

impl<D: Decoder> TextReader<D::Record> for Reader<D> {
    fn read(&mut self, text: &mut Text<'_>, fetch: &mut Fetch<'_, D::Record>) -> Fallible {
        let step = if self.format.is_by_length { Self::message } else { Self::line };
        while !fetch.is_full() && !text.rest.is_empty() && step(self, text, fetch)? {}
        Ok(())
    }

    fn memory(&self) -> String {
        self.place.to_owned()
    }
}

// Each of the two steps says whether there was enough text for it.
impl<D: Decoder> Reader<D> {
    fn line(&mut self, text: &mut Text<'_>, fetch: &mut Fetch<'_, D::Record>) -> Fallible<bool> {
        let limit = self.format.limits.row_size;
        if self.place != REST_OF_LARGE_LINE
            && let Some((record, len)) = self.format.inner.decode_start(text.rest)
            && let [b'\n', after @ ..] | [b'\r', b'\n', after @ ..] = &text.rest[len..]
            && len <= limit
        {
            text.hand_over(len, Ok(record), fetch)?;
            (text.rest, text.line) = (after, text.line + 1);
            return Ok(true);
        }
        // A carriage return may be half of a line end.
        let whole = self.lines.len(text).filter(|&len| text.ended || text.rest[len..] != *b"\r");
        let len = whole.unwrap_or(text.rest.len() - usize::from(text.rest.ends_with(b"\r")));
        match whole {
            _ if self.place == REST_OF_LARGE_LINE => {}
            _ if len > limit => text.reject_too_large(len, limit, fetch)?,
            None => return Ok(false),
            Some(_) if !self.lines.keeps_blank && text.rest[..len].trim_ascii().is_empty() => {
                self.format.blank_lines.fetch_add(1, Relaxed);
            }
            Some(_) => self.hand_over(text, len, fetch)?,
        }
        self.place = if whole.is_some() { LINES } else { REST_OF_LARGE_LINE };
        let line_end = if text.rest[len..].starts_with(b"\r\n") { 2 } else { usize::from(whole.is_some()) };
        text.skip((len + line_end).min(text.rest.len()));
        Ok(whole.is_some())
    }

    /// Messages count as lines, so that a bad one has a place.
    fn message(&mut self, text: &mut Text<'_>, fetch: &mut Fetch<'_, D::Record>) -> Fallible<bool> {
        let limit = self.format.limits.row_size;
        let mut body = *text;
        match prost::decode_length_delimiter(&mut body.rest) {
            Ok(len) if len > limit => return Err(text.broken(FormatError::TooLarge { limit })),
            Ok(len) if len <= body.rest.len() => {
                self.hand_over(&body, len, fetch)?;
                text.rest = &body.rest[len..];
                text.line += 1;
            }
            Err(_) if text.rest.len() >= 10 => {
                return Err(text.broken(FormatError::Structure { what: "a message has no length" }));
            }
            _ if text.ended => {
                return Err(text.broken(FormatError::Structure { what: "a message is cut short" }));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn hand_over(&mut self, text: &Text<'_>, len: usize, fetch: &mut Fetch<'_, D::Record>) -> Fallible {
        self.records.clear();
        match self.format.inner.decode_all(&text.rest[..len], &mut self.records) {
            Ok(()) => self.records.drain(..).try_for_each(|record| text.hand_over(len, Ok(record), fetch)),
            Err(error) if error.is::<flow_core::Error>() => Err(error),
            Err(error) => text.hand_over(len, Err(error), fetch),
        }
    }
}
