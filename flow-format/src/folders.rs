//! Columns whose values are in the names of folders, as in `day=2026-01-31/part-1`.

use std::borrow::Cow;
use std::sync::Arc;

use flow_core::engine::Complete;
use flow_core::{Fallible, Fetch, Row, Schema, Type, Value};

use crate::error::FormatError;
use crate::text::{Text, TextReader};
use crate::{Encoder, TextFormat};

/// What Flink writes for null, and for empty text.
const DEFAULT: &str = "__DEFAULT_PARTITION__";
/// What Hive, Spark and Arrow write for null.
const HIVE_DEFAULT: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Debug, thiserror::Error)]
enum FolderError {
    #[error("no folder above the file is named `{column}=VALUE`")]
    Missing { column: &'static str },
    #[error("the folder `{column}={text:.80}` has no {kind} as its value")]
    Unfit { column: &'static str, text: String, kind: &'static Type },
}

/// Makes a row of `all` columns from one of those `inside` the file at `path`.
pub fn completion(path: &str, inside: Schema, all: Schema) -> Fallible<Complete<Row>> {
    let places: Vec<_> = inside.columns().iter().filter_map(|column| all.index_of(column.name())).collect();
    let folders = values_in_folders(path);
    let mut template = Row::nulls(all);
    for place in (0..all.len()).filter(|place| !places.contains(place)) {
        let column = all.columns()[place].name();
        let kind = all.columns()[place].kind();
        let (_, text) =
            folders.iter().rfind(|(name, _)| name == column).ok_or(FolderError::Missing { column })?;
        if let Some(text) = text {
            let unfit = || FolderError::Unfit { column, text: text.clone(), kind };
            template.values_mut()[place] = crate::engine::read_text(text, kind).ok_or_else(unfit)?;
        }
    }
    Ok(Arc::new(move |part: Row| {
        let mut row = template.clone();
        places.iter().zip(part.into_values()).for_each(|(&place, value)| row.values_mut()[place] = value);
        row
    }))
}

/// The column and the value of each folder above a file that has them.
pub fn values_in_folders(path: &str) -> Vec<(String, Option<String>)> {
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
    let pair = |(name, value)| {
        (unescaped(name), Some(unescaped(value)).filter(|text| text != DEFAULT && text != HIVE_DEFAULT))
    };
    folders.split('/').filter_map(|folder| folder.split_once('=')).map(pair).collect()
}

/// A format for the columns that are `inside` a file, as one for `all` columns.
#[derive(Clone)]
pub struct InFolders {
    pub format: Arc<dyn TextFormat<Record = Row>>,
    pub inside: Schema,
    pub all: Schema,
}

impl crate::text::sealed::Sealed for InFolders {}

impl TextFormat for InFolders {
    type Record = Row;

    fn reader(&self, memory: Option<&str>) -> Fallible<Box<dyn TextReader<Row>>> {
        Ok(Box::new(Reader { inner: self.format.reader(memory)?, columns: self.clone(), complete: None }))
    }

    fn file_warnings(&self) -> Vec<String> {
        self.format.file_warnings()
    }

    fn is_binary(&self) -> bool {
        self.format.is_binary()
    }
}

struct Reader {
    inner: Box<dyn TextReader<Row>>,
    columns: InFolders,
    complete: Option<Complete<Row>>,
}

impl TextReader<Row> for Reader {
    fn read(&mut self, text: &mut Text<'_>, fetch: &mut Fetch<'_, Row>) -> Fallible {
        let complete = match &self.complete {
            Some(complete) => complete.clone(),
            None => completion(text.name, self.columns.inside, self.columns.all)
                .map_err(|fault| text.broken(FormatError::Folder { reason: fault.to_string() }))?,
        };
        self.complete = Some(complete.clone());
        fetch.finishing_with(complete, |fetch| self.inner.read(text, fetch))
    }

    fn memory(&self) -> String {
        self.inner.memory()
    }
}

/// An encoder of the columns that are in a file, as one of all columns.
#[derive(Clone)]
pub struct Inside<E> {
    inner: E,
    inside: Schema,
    /// Where the columns of `inside` are among all.
    places: Vec<usize>,
}

impl<E> Inside<E> {
    pub fn new(inner: E, inside: Schema, all: Schema) -> Self {
        let places = inside.columns().iter().filter_map(|column| all.index_of(column.name())).collect();
        Self { inner, inside, places }
    }
}

impl<E: Encoder<Row>> Encoder<Row> for Inside<E> {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        let part = Row::of_values(self.inside, self.places.iter().map(|&place| row.values()[place].clone()));
        self.inner.encode(&part, out)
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
            let is_sign = matches!(
                letter,
                '"' | '#' | '%' | '\'' | '*' | '/' | ':' | '=' | '?' | '\\' | '{' | '}' | '[' | ']' | '^'
            );
            match letter.is_ascii_control() || is_sign {
                true => path.push_str(percent_encoding::percent_encode_byte(letter as u8)),
                false => path.push(letter),
            }
        }
    };
    for &place in places {
        escape(row.schema().columns()[place].name(), path);
        path.push('=');
        let text = match &row.values()[place] {
            Value::String(text) => Cow::Borrowed(text.as_str()),
            other => other.to_string().into(),
        };
        escape(if text.trim().is_empty() { DEFAULT } else { &text }, path);
        path.push('/');
    }
}
