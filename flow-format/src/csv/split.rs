//! Splits one record into cells.

use csv_core::{ReadRecordResult, ReaderBuilder};

/// Six times what a spreadsheet can have. Each cell costs far more memory than its separator does.
pub(crate) const MAX_CELLS: usize = 100_000;

pub(crate) struct Splitter {
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    cells: usize,
    separator: u8,
    quote: Option<u8>,
    /// Which cells of the record are quoted. It may be shorter than the record.
    quoted: Vec<bool>,
    /// Whether a quoted cell goes on after its closing quote. The parser lets that pass, though it means that a stray
    /// quote may have swallowed other rows.
    pub(crate) has_stray_quote: bool,
}

impl Splitter {
    pub(crate) fn new(separator: u8, quote: Option<u8>) -> Self {
        Self {
            parser: ReaderBuilder::new()
                .delimiter(separator)
                .quoting(quote.is_some())
                .quote(quote.unwrap_or(b'"'))
                .build(),
            quote,
            quoted: Vec::new(),
            has_stray_quote: false,
            bytes: vec![0; 1024],
            ends: vec![0; 32],
            cells: 0,
            separator,
        }
    }

    /// Reads the record that `text` starts with, and returns its length without the line end. There is none if
    /// more may come or, once the text has `ended`, if a quote is still open.
    pub(crate) fn split(&mut self, text: &[u8], ended: bool) -> Option<usize> {
        self.parser.reset();
        self.cells = 0;
        let (mut read, mut written) = (0, 0);
        loop {
            let input = match text.get(read..)? {
                [] if ended => b"\n",
                [] => return None,
                rest => rest,
            };
            let (result, took, wrote, cells) =
                self.parser.read_record(input, &mut self.bytes[written..], &mut self.ends[self.cells..]);
            (read, written, self.cells) = (read + took, written + wrote, self.cells + cells);
            match result {
                ReadRecordResult::Record | ReadRecordResult::End => {
                    self.find_quotes(&text[..read.saturating_sub(1)]);
                    return Some(read.saturating_sub(1));
                }
                ReadRecordResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                // The record is still read to its end, so that the next one can be found.
                ReadRecordResult::OutputEndsFull if self.cells > MAX_CELLS + 1 => self.cells = MAX_CELLS + 1,
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                ReadRecordResult::InputEmpty => {}
            }
        }
    }

    fn find_quotes(&mut self, record: &[u8]) {
        self.quoted.clear();
        self.has_stray_quote = false;
        let Some(quote) = self.quote.filter(|&quote| memchr::memchr(quote, record).is_some()) else { return };
        // The parser passes over a byte-order mark, which files that were joined end to end have in the middle.
        let mut rest = Some(record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record));
        while let Some(mut cell) = rest.filter(|_| self.quoted.len() <= MAX_CELLS) {
            let is_quoted = cell.first() == Some(&quote);
            while let Some(inside) = cell.strip_prefix(&[quote]) {
                cell = memchr::memchr(quote, inside).map_or(&[], |close| &inside[close + 1..]);
            }
            let end = memchr::memchr(self.separator, cell);
            self.has_stray_quote |=
                is_quoted && cell[..end.unwrap_or(cell.len())].iter().any(|&byte| byte != b' ');
            self.quoted.push(is_quoted);
            rest = end.map(|end| &cell[end + 1..]);
        }
    }

    #[inline]
    pub(crate) fn is_quoted(&self, index: usize) -> bool {
        self.quoted.get(index).is_some_and(|quoted| *quoted)
    }

    pub(crate) fn quoted_cells(&self) -> usize {
        self.quoted.iter().filter(|quoted| **quoted).count()
    }

    pub(crate) fn len(&self) -> usize {
        self.cells
    }

    pub(crate) fn cell(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.cells).map(|index| self.cell(index))
    }
}
