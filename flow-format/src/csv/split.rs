//! Splits one record into cells.

use csv_core::{ReadRecordResult, ReaderBuilder};

pub(super) struct Splitter {
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    cells: usize,
    separator: u8,
}

impl Splitter {
    pub(super) fn new(separator: u8) -> Self {
        Self {
            parser: ReaderBuilder::new().delimiter(separator).build(),
            bytes: vec![0; 1024],
            ends: vec![0; 32],
            cells: 0,
            separator,
        }
    }

    /// Reads the record that `text` starts with, and returns its length without the line end. There is none if
    /// more may come or, once the text has `ended`, if a quote is still open.
    pub(super) fn split(&mut self, text: &[u8], ended: bool) -> Option<usize> {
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
                ReadRecordResult::Record | ReadRecordResult::End => return Some(read.saturating_sub(1)),
                ReadRecordResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                ReadRecordResult::InputEmpty => {}
            }
        }
    }

    /// Whether a quoted cell of `record` goes on after its closing quote. The parser lets that pass, though it
    /// means that a stray quote may have swallowed other rows.
    pub(super) fn has_stray_quote(&self, record: &[u8]) -> bool {
        let mut quotes = memchr::memchr_iter(b'"', record);
        while quotes.any(|at| at == 0 || record[at - 1] == self.separator) {
            while let Some(at) = quotes.next() {
                match record[at + 1..]
                    .iter()
                    .position(|&byte| byte != b' ')
                    .map(|gap| (gap, record[at + 1 + gap]))
                {
                    Some((0, b'"')) => drop(quotes.next()),
                    Some((_, next)) if next != self.separator => return true,
                    _ => break,
                }
            }
        }
        false
    }

    pub(super) fn len(&self) -> usize {
        self.cells
    }

    pub(super) fn cell(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.cells).map(|index| self.cell(index))
    }
}
