//! Formats whose records follow each other in a file.

use std::sync::Arc;

use flow_core::{Error, Fallible, Fetch, Origin, Record};

use crate::error::{BrokenFile, FormatError};

pub const ROW_SIZE: usize = 16 << 20;
pub const NESTING: usize = 128;

/// How much of a row that is too large goes to the `errors` stream.
const KEPT_OF_LARGE_ROW: usize = 4096;

/// What a row may not exceed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(crate) row_size: usize,
    pub(crate) nesting: usize,
}

/// 16 MiB, and 128 levels.
impl Default for Limits {
    fn default() -> Self {
        Self { row_size: ROW_SIZE, nesting: NESTING }
    }
}

impl Limits {
    /// The most bytes in a row.
    pub fn row_size(self, row_size: usize) -> Self {
        Self { row_size, ..self }
    }

    /// What [`Self::row_size`] has set.
    pub fn max_row_size(self) -> usize {
        self.row_size
    }

    /// The most levels of arrays and objects in a row.
    pub fn nesting(self, nesting: usize) -> Self {
        Self { nesting, ..self }
    }
}

/// A format for files: [`Json`](crate::Json), [`JsonRows`](crate::JsonRows) or [`CsvRows`](crate::CsvRows).
/// It cannot be implemented outside this crate, but [`Delimited`](crate::Delimited) makes one of any decoder.
pub trait TextFormat: sealed::Sealed + Send + Sync + 'static {
    /// What it yields.
    type Record: Record;

    /// A reader for the start of a file or, given what one remembered, for the place where that one stopped.
    #[doc(hidden)]
    fn reader(&self, memory: Option<&str>) -> Fallible<Box<dyn TextReader<Self::Record>>>;

    #[doc(hidden)]
    fn file_warnings(&self) -> Vec<String>;

    /// Whether its files are bytes, which have no encoding and no byte-order mark.
    #[doc(hidden)]
    fn is_binary(&self) -> bool {
        false
    }
}

impl<T> sealed::Sealed for Arc<dyn TextFormat<Record = T>> {}

impl<T: Record> TextFormat for Arc<dyn TextFormat<Record = T>> {
    type Record = T;

    fn reader(&self, memory: Option<&str>) -> Fallible<Box<dyn TextReader<T>>> {
        (**self).reader(memory)
    }

    fn file_warnings(&self) -> Vec<String> {
        (**self).file_warnings()
    }

    fn is_binary(&self) -> bool {
        (**self).is_binary()
    }
}

pub(crate) mod sealed {
    pub trait Sealed {}
}

pub trait TextReader<T>: Send {
    /// Takes whole records from `text` until `fetch` is full or there is none left.
    fn read(&mut self, text: &mut Text<'_>, fetch: &mut Fetch<'_, T>) -> Fallible;

    /// What it has learned from the file so far, such as its header.
    fn memory(&self) -> String;
}

/// The unread part of a file that is at hand, in UTF-8.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub name: &'a str,
    pub rest: &'a [u8],
    /// The line on which `rest` starts, from one.
    pub line: u64,
    /// Whether the file ends with `rest`.
    pub ended: bool,
}

/// The first `len` bytes of a text.
struct Place<'a>(&'a Text<'a>, usize);

impl Origin for Place<'_> {
    fn place(&self) -> String {
        format!("{}:{}", self.0.name, self.0.line)
    }

    fn raw(&self) -> String {
        flow_core::engine::lossless_text(&self.0.rest[..self.1])
    }
}

impl Text<'_> {
    /// Hands over a record, or the reason why the next `len` bytes are not one. It does not move on.
    #[inline]
    pub(crate) fn hand_over<T>(&self, len: usize, record: Fallible<T>, fetch: &mut Fetch<'_, T>) -> Fallible {
        match record {
            Ok(record) => fetch.push(record, len, &Place(self, len)),
            Err(_) if self.starts_with_nul() => fetch.reject(FormatError::Nul, &Place(self, len)),
            Err(error) => fetch.reject(error, &Place(self, len)),
        }
    }

    pub(crate) fn reject_too_large<T>(&self, len: usize, limit: usize, fetch: &mut Fetch<'_, T>) -> Fallible {
        let starts_character = |at: &usize| self.rest.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
        let kept = (0..=len.min(KEPT_OF_LARGE_ROW)).rev().find(starts_character).unwrap_or(0);
        fetch.reject(FormatError::TooLarge { limit }, &Place(self, kept))
    }

    fn starts_with_nul(&self) -> bool {
        self.rest.iter().take(2).any(|&byte| byte == 0)
    }

    pub(crate) fn broken(&self, fault: FormatError) -> flow_core::BoxError {
        let fault = if self.starts_with_nul() { FormatError::Nul } else { fault };
        Error::from(BrokenFile { position: Place(self, 0).place(), fault }).into()
    }

    /// Moves past `len` bytes, counting the lines in them.
    pub(crate) fn skip(&mut self, len: usize) {
        let ends = memchr::memchr2_iter(b'\n', b'\r', &self.rest[..len]);
        self.line += ends.filter(|&at| !self.rest[at..].starts_with(b"\r\n")).count() as u64;
        self.rest = &self.rest[len..];
    }

    /// Moves past bytes that are `blank`, and says whether anything else is at hand.
    #[inline]
    pub(crate) fn skip_while(&mut self, blank: impl Fn(&u8) -> bool) -> bool {
        match self.rest.iter().position(|byte| !blank(byte)) {
            Some(0) => {}
            Some(len) => self.skip(len),
            None => {
                // A carriage return may be half of a line end.
                self.skip(self.rest.len() - usize::from(!self.ended && self.rest.ends_with(b"\r")));
                return false;
            }
        }
        true
    }

    /// The length of the next line without its end, unless more of it may come.
    pub(crate) fn line_len(&self) -> Option<usize> {
        memchr::memchr2(b'\n', b'\r', self.rest).or(self.ended.then_some(self.rest.len()))
    }
}
