//! Finds the header and its separator, below any title lines.

use flow_core::did_you_mean;
use serde::{Deserialize, Serialize};

use super::CsvRows;
use super::split::Splitter;
use crate::error::FormatError;
use crate::schema::SourceSchema;

/// Stored in positions.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) separator: u8,
    pub(super) names: Vec<String>,
    /// How many of them are quoted. Positions of version 1 do not say.
    pub(super) quoted: Option<usize>,
}

impl Header {
    /// Reads the record that `text` starts with by the separator that finds the most columns in it, and then the
    /// most cells. Returns that, its length, and the number of columns.
    pub(super) fn best_reading(text: &[u8], format: &CsvRows, file: &str) -> Option<(Self, usize, usize)> {
        let read = |separator| {
            let mut splitter = Splitter::new(separator, format.quote.unwrap_or(Some(b'"')));
            let len = splitter.split(text, true)?;
            let names: Vec<String> = splitter
                .cells()
                .take(super::split::MAX_CELLS + 1)
                .map(|cell| String::from_utf8_lossy(cell).into_owned())
                .collect();
            let found: std::collections::BTreeSet<_> =
                names.iter().filter_map(|name| Some(format.columns.find(name)?.0)).collect();
            Some((Self { separator, names, quoted: Some(splitter.quoted_cells()) }, len, found.len()))
        };
        // Of equals the last wins.
        let usual = if file.to_lowercase().contains(".tsv") { b"|;,\t" } else { b"|\t;," };
        let separators = format.separator.map_or(usual.to_vec(), |separator| vec![separator]);
        separators.into_iter().filter_map(read).max_by_key(|(header, _, found)| (*found, header.names.len()))
    }

    /// Whether the splitter's record has these names as its cells.
    pub(super) fn is_spelled_by(&self, splitter: &Splitter) -> bool {
        splitter.cells().eq(self.names.iter().map(String::as_bytes))
    }

    /// The header that the splitter's record is, if it names every column as this one does, in any order.
    pub(super) fn named_by(&self, splitter: &Splitter, places: &[usize]) -> Option<Self> {
        let bare =
            |name: &'_ [u8]| name.strip_prefix("\u{feff}".as_bytes()).unwrap_or(name).trim_ascii().to_vec();
        let is_named = |&place: &usize| {
            let name = self.names[place].trim_ascii().as_bytes();
            splitter.cells().any(|cell| cell.trim_ascii().ends_with(name) && bare(cell) == name)
        };
        places.iter().all(is_named).then(|| Self {
            separator: self.separator,
            names: splitter.cells().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect(),
            quoted: Some(splitter.quoted_cells()),
        })
    }

    /// The cell of each column.
    pub(super) fn places(&self, columns: &SourceSchema) -> Result<Vec<usize>, FormatError> {
        let missing = |slot| match self.names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            true => FormatError::NotUtf8,
            false => FormatError::MissingColumn {
                hint: did_you_mean(
                    &columns.name(slot),
                    self.names.iter().filter(|name| columns.find(name).is_none()),
                ),
                column: columns.name(slot),
            },
        };
        columns
            .place(&self.names, false)?
            .into_iter()
            .enumerate()
            .map(|(slot, place)| place.ok_or_else(|| missing(slot)))
            .collect()
    }
}
