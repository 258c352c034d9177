//! How rows wait for their files, and become files: those of a container format, and text.

use std::any::Any;
use std::io::Write;
use std::sync::Arc;

use flow_core::{Fallible, Record, Row, Schema};
use flow_format::engine::append_folders;
use flow_format::{Chunks, ContainerFormat, Encoder, RowMapping, Staging};
use serde::Deserialize;

pub(super) trait Stager<T>: Send {
    /// Appends the folders that `record` goes to, each with a slash after it, and the bytes that it waits as.
    fn stage(&mut self, record: &T, folders: &mut String, out: &mut Vec<u8>) -> Fallible;

    fn layout(&self) -> String;
}

pub(super) trait Output<T>: Send + Sync {
    fn extension(&self) -> &str;

    /// The columns of its records, if they have any.
    fn schema(&self) -> Option<Schema>;

    /// `folders` are the places of the columns that name folders.
    fn stager(&self, folders: &[usize]) -> Fallible<Box<dyn Stager<T>>>;

    fn assemble(&self, layout: &str, chunks: &mut Chunks<'_>, out: &mut (dyn Write + Send)) -> Fallible;
}

pub(super) struct Container<T> {
    pub(super) format: Arc<dyn ContainerFormat>,
    pub(super) mapping: RowMapping<T>,
}

struct RowStager<T> {
    mapping: RowMapping<T>,
    folders: Vec<usize>,
    inside: Schema,
    staging: Staging,
}

impl<T: Record> Output<T> for Container<T> {
    fn extension(&self) -> &str {
        self.format.extension()
    }

    fn schema(&self) -> Option<Schema> {
        Some(self.mapping.schema())
    }

    fn stager(&self, folders: &[usize]) -> Fallible<Box<dyn Stager<T>>> {
        let all = self.mapping.schema().columns().iter().enumerate();
        let inside =
            Schema::new(all.filter(|(place, _)| !folders.contains(place)).map(|(_, column)| column.clone()))?;
        Ok(Box::new(RowStager {
            mapping: self.mapping,
            folders: folders.to_vec(),
            inside,
            staging: self.format.staging(inside)?,
        }))
    }

    fn assemble(&self, layout: &str, chunks: &mut Chunks<'_>, out: &mut (dyn Write + Send)) -> Fallible {
        self.format.assemble(layout, chunks, out)
    }
}

impl<T> Stager<T> for RowStager<T> {
    fn stage(&mut self, record: &T, folders: &mut String, out: &mut Vec<u8>) -> Fallible {
        let row = self.mapping.to_row(record)?;
        if self.folders.is_empty() {
            return (self.staging.stage)(&row, out);
        }
        append_folders(&row, &self.folders, folders);
        let inside = row.values().iter().enumerate().filter(|(place, _)| !self.folders.contains(place));
        (self.staging.stage)(&Row::of_values(self.inside, inside.map(|(_, value)| value.clone())), out)
    }

    fn layout(&self) -> String {
        self.staging.layout.clone()
    }
}

/// How a file of text is compressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// By gzip. Its name ends in `.gz`.
    Gzip,
    /// By Zstandard. Its name ends in `.zst`.
    Zstd,
}

/// Its layout is what each file starts with.
#[derive(Clone)]
pub(super) struct Text<E> {
    encoder: E,
    extension: String,
    compression: Compression,
    /// That of the records, if they are rows. The encoder then leaves the columns of the folders out.
    pub(super) schema: Option<Schema>,
    folders: Vec<usize>,
    header: Option<String>,
}

impl<E> Text<E> {
    pub(super) fn new(extension: &str, encoder: E, compression: Compression) -> Self {
        let suffix = match compression {
            Compression::None => "",
            Compression::Gzip => ".gz",
            Compression::Zstd => ".zst",
        };
        Self {
            encoder,
            extension: format!("{extension}{suffix}"),
            compression,
            schema: None,
            folders: Vec::new(),
            header: None,
        }
    }
}

impl<T: Record, E: Encoder<T>> Output<T> for Text<E> {
    fn extension(&self) -> &str {
        &self.extension
    }

    fn schema(&self) -> Option<Schema> {
        self.schema
    }

    fn stager(&self, folders: &[usize]) -> Fallible<Box<dyn Stager<T>>> {
        Ok(Box::new(Self { folders: folders.to_vec(), ..self.clone() }))
    }

    fn assemble(&self, layout: &str, chunks: &mut Chunks<'_>, out: &mut (dyn Write + Send)) -> Fallible {
        let mut copy = |out: &mut dyn Write| {
            out.write_all(layout.as_bytes())?;
            for chunk in &mut *chunks {
                out.write_all(&chunk?.bytes)?;
            }
            std::io::Result::Ok(())
        };
        match self.compression {
            Compression::None => copy(out)?,
            Compression::Gzip => {
                let mut packed = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                copy(&mut packed).and_then(|()| packed.try_finish())?;
            }
            Compression::Zstd => {
                let mut packed = zstd::Encoder::new(out, 3)?;
                copy(&mut packed).and_then(|()| packed.do_finish())?;
            }
        }
        Ok(())
    }
}

impl<T: Record, E: Encoder<T>> Stager<T> for Text<E> {
    fn stage(&mut self, record: &T, folders: &mut String, out: &mut Vec<u8>) -> Fallible {
        if self.header.is_none() {
            let mut header = Vec::new();
            self.encoder.start_file(record, &mut header);
            self.header = Some(String::from_utf8(header)?);
        }
        (record as &dyn Any).downcast_ref().inspect(|row| append_folders(row, &self.folders, folders));
        self.encoder.encode(record, out)?;
        self.encoder.delimit(0, out)
    }

    fn layout(&self) -> String {
        self.header.clone().unwrap_or_default()
    }
}
