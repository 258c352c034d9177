//! Columns whose values are in the names of folders, as in `day=2026-01-31/part-1`.

use std::fmt::Write;

use flow_core::{Fallible, Row, Schema, Type, Value};

use crate::{Decoder, Encoder, Lines};

/// What stands for null, and for empty text.
const DEFAULT: &str = "__DEFAULT_PARTITION__";

#[derive(Debug, thiserror::Error)]
enum FolderError {
    #[error("no folder above the file is named `{column}=VALUE`")]
    Missing { column: &'static str },
    #[error("the folder `{column}={text:.80}` has no {kind} as its value")]
    Unfit { column: &'static str, text: String, kind: &'static Type },
}

/// A decoder or an encoder of the columns that are in a file, as one of all columns.
#[derive(Clone)]
pub struct InFolders<C> {
    inner: C,
    inside: Schema,
    /// Where the columns of `inside` are among all.
    places: Vec<usize>,
    file: String,
    /// A row with the values of that file's folders.
    template: Row,
}

impl<C> InFolders<C> {
    pub fn new(inner: C, inside: Schema, all: Schema) -> Self {
        let places = inside.columns().iter().filter_map(|column| all.index_of(column.name())).collect();
        Self { inner, inside, places, file: String::new(), template: Row::nulls(all) }
    }

    fn whole(&self, part: Row) -> Row {
        let mut row = self.template.clone();
        self.places
            .iter()
            .zip(part.into_values())
            .for_each(|(&place, value)| row.values_mut()[place] = value);
        row
    }
}

impl<D: Decoder<Record = Row>> Decoder for InFolders<D> {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        self.inner.decode(message).map(|part| self.whole(part))
    }

    fn decode_all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        let start = rows.len();
        self.inner.decode_all(message, rows)?;
        rows[start..]
            .iter_mut()
            .for_each(|row| *row = self.whole(std::mem::replace(row, Row::nulls(self.inside))));
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        self.inner.warnings()
    }

    fn lines(&self) -> Lines {
        self.inner.lines()
    }

    fn enter_file(&mut self, name: &str) -> Fallible {
        if self.file == name {
            return Ok(());
        }
        let columns = self.template.schema().columns();
        for place in (0..columns.len()).filter(|place| !self.places.contains(place)) {
            let (column, kind) = (columns[place].name(), columns[place].kind());
            let mut folders = name.rsplit('/').skip(1).filter_map(|folder| folder.split_once('='));
            let (_, escaped) =
                folders.find(|(name, _)| unescaped(name) == column).ok_or(FolderError::Missing { column })?;
            let text = unescaped(escaped);
            self.template.values_mut()[place] = match crate::engine::read_text(&text, kind) {
                _ if text == DEFAULT => Value::Null,
                value => value.ok_or(FolderError::Unfit { column, text, kind })?,
            };
        }
        name.clone_into(&mut self.file);
        Ok(())
    }
}

impl<E: Encoder<Row>> Encoder<Row> for InFolders<E> {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        self.inner.encode(
            &Row::of_values(self.inside, self.places.iter().map(|&place| row.values()[place].clone())),
            out,
        )
    }

    fn start_file(&mut self, _: &Row, out: &mut Vec<u8>) {
        self.inner.start_file(&Row::nulls(self.inside), out);
    }

    fn delimit(&mut self, start: usize, out: &mut Vec<u8>) -> Fallible {
        self.inner.delimit(start, out)
    }
}

fn unescaped(name: &str) -> String {
    percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned()
}

/// Appends the folders of the columns at `places`, each with a slash after it. Hive's escapes keep a value inside its own folder.
pub fn append_folders(row: &Row, places: &[usize], path: &mut String) {
    let escape = |text: &str, path: &mut String| {
        for letter in text.chars() {
            match letter.is_ascii_control() || "\"#%'*/:=?\\{}[]^".contains(letter) {
                true => drop(write!(path, "%{:02X}", letter as u8)),
                false => path.push(letter),
            }
        }
    };
    for &place in places {
        escape(row.schema().columns()[place].name(), path);
        path.push('=');
        let text = row.values()[place].to_string();
        escape(if text.trim().is_empty() { DEFAULT } else { &text }, path);
        path.push('/');
    }
}
