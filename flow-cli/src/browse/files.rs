//! Files, on this machine or in S3. Each shows its own format.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use flow_connector_file::{Store, StoreSource};
use flow_core::{BadRow, Column, Error, ErrorKind, Fallible, Record, Row, Schema, Type};
use flow_format::engine::{Inference, csv_header, values_in_folders, without_spaces};
use flow_format::{ContainerFormat, CsvRows, Delimited, Json, Limits, TextFormat, Whole};
use serde_json::value::RawValue;

use super::script::{Definition, SAMPLED};
use super::{BrowseError, Browsed, Cat, Format, Init, Item, Place, SAMPLE, Visit, go_on_if, read_all};

/// Of a folder with more, `flow init` opens so many, spread from the last to the first.
const SAMPLED_FILES: usize = 20;

#[derive(Debug, thiserror::Error)]
enum FileError {
    #[error("{file}: {source}")]
    In { file: String, source: flow_core::BoxError },
    #[error(
        "{file} is not text in UTF-8, nor Parquet or Avro; give its --encoding, such as windows-1252, or its --format"
    )]
    Unknown { file: String },
}

pub(super) struct Files<'a> {
    place: &'a Place,
    store: Store,
    names: Vec<String>,
}

impl<'a> Files<'a> {
    pub(super) fn new(place: &'a Place) -> Fallible<Self> {
        let store = Store::parse(&place.location)?;
        Ok(Self { names: store.file_names()?, place, store })
    }

    fn read_text<T: Record>(
        &self,
        name: &str,
        format: impl TextFormat<Record = T>,
        visit: impl FnMut(Result<T, BadRow>) -> Fallible<ControlFlow<()>>,
    ) -> Fallible<ControlFlow<()>> {
        let source = StoreSource::text(self.store.clone(), format).only(name);
        read_all(self.place.encoding.iter().try_fold(source, |source, label| source.encoding(label))?, visit)
    }

    fn read_lines(
        &self,
        name: &str,
        mut visit: impl FnMut(Result<String, BadRow>) -> Fallible<ControlFlow<()>>,
    ) -> Fallible<ControlFlow<()>> {
        let lines = Delimited::lines(Whole::new(Schema::parse([("line", "string")])?)?);
        self.read_text(name, lines, |line| visit(line.map(|row| row.values()[0].to_string())))
    }

    fn first_lines(&self, name: &str) -> Fallible<Vec<String>> {
        let mut lines = Vec::new();
        _ = self.read_lines(name, |line| match line {
            Ok(line) => {
                lines.push(line);
                go_on_if(lines.len() < 30)
            }
            // A whole file of JSON may be one line.
            Err(bad) if bad.raw.starts_with(['[', '{']) && bad.error.contains("larger") => {
                lines.push(bad.raw);
                go_on_if(false)
            }
            Err(_) => Err(FileError::Unknown { file: name.to_owned() }.into()),
        })?;
        Ok(lines)
    }

    /// None for a file with nothing in it.
    fn format_of(&self, name: &str) -> Fallible<Option<Format>> {
        let file = self.store.file(name)?;
        Ok(match &file.read_at(0, file.size().min(4) as usize)?[..] {
            b"" => None,
            _ if self.place.format.is_some() => self.place.format,
            b"PAR1" => Some(Format::Parquet),
            b"Obj\x01" => Some(Format::Avro),
            _ if self.place.message.is_some() => Some(Format::Protobuf),
            _ => {
                let lines = self.first_lines(name)?;
                let is_named_csv =
                    [".csv", ".tsv"].iter().any(|extension| name.to_lowercase().contains(extension));
                lines.first().map(|first| match first.trim_start().starts_with(['{', '[']) {
                    true if !is_named_csv => Format::Json,
                    _ if is_named_csv || csv_header(&lines).len() > 1 => Format::Csv,
                    _ => Format::Text,
                })
            }
        })
    }

    fn container(format: Format) -> Fallible<Arc<dyn ContainerFormat>> {
        match format {
            #[cfg(feature = "avro")]
            Format::Avro => Ok(Arc::new(flow_format_avro::AvroFiles::new())),
            #[cfg(feature = "parquet")]
            Format::Parquet => Ok(Arc::new(flow_format_parquet::Parquet::new())),
            _ => Err(BrowseError::NotBuilt {
                feature: if format == Format::Avro { "avro" } else { "parquet" },
            }
            .boxed()),
        }
    }

    fn read_file(&self, name: &str, format: Format, visit: Visit<'_>) -> Fallible<ControlFlow<()>> {
        match format {
            Format::Json => self.read_text(name, Json::<Box<RawValue>>::new(), |json| {
                visit(json.map(|json| {
                    RawValue::from_string(without_spaces(json.get())).map_or(Item::Json(json), Item::Json)
                }))
            }),
            Format::Text => self.read_lines(name, |line| visit(line.map(Item::Text))),
            Format::Csv => {
                let columns = Schema::new(
                    csv_header(&self.first_lines(name)?)
                        .into_iter()
                        .map(|name| Column::new(name, Type::String)),
                )?;
                self.read_text(name, CsvRows::new(columns), |row| visit(row.map(Item::Row)))
            }
            #[cfg(feature = "protobuf")]
            Format::Protobuf => self.read_text(name, Delimited::by_length(self.place.protobuf()?.0), |row| {
                visit(row.map(Item::Row))
            }),
            #[cfg(not(feature = "protobuf"))]
            Format::Protobuf => Err(BrowseError::NotBuilt { feature: "protobuf" }.boxed()),
            Format::Avro | Format::Parquet => {
                let container = Self::container(format)?;
                let file = self.store.file(name)?;
                let columns = container.schema_of(file.clone()).map_err(in_file(name))?;
                for (row, number) in
                    container.read(file, columns, Limits::default(), 0).map_err(in_file(name))?.zip(1_u64..)
                {
                    let row = match row {
                        Err(error) if error.is::<Error>() => return Err(in_file(name)(error)),
                        row => row.map_err(|error| BadRow::new(format!("{name}, row {number}"), error, "")),
                    };
                    if visit(row.map(Item::Row))?.is_break() {
                        return go_on_if(false);
                    }
                }
                go_on_if(true)
            }
        }
    }

    /// The columns in the names of the folders.
    fn folder_columns(&self) -> Option<Schema> {
        let mut inference = Inference::default();
        let all = self.names.iter().flat_map(|name| values_in_folders(name));
        all.for_each(|(column, text)| inference.add_cell(&column, text.as_deref()));
        inference.columns()
    }

    fn sample(&self, names: &[&String], format: Format) -> Fallible<Option<Schema>> {
        let mut inference = Inference::default();
        for name in names {
            let mut count = 0;
            _ = self.read_file(name, format, &mut |item| {
                match item.map_err(|bad| Error::new(ErrorKind::Input, bad))? {
                    Item::Json(json) => inference.add_json(json.get())?,
                    Item::Row(row) => {
                        let names = row.schema().columns().iter().map(Column::name);
                        names.for_each(|name| inference.add_cell(name, row.get::<&str>(name).ok()));
                    }
                    Item::Text(_) => {}
                }
                count += 1;
                go_on_if(count < SAMPLE / names.len())
            })?;
        }
        Ok(inference.columns())
    }
}

fn in_file(name: &str) -> impl Fn(flow_core::BoxError) -> flow_core::BoxError {
    |source| FileError::In { file: name.to_owned(), source }.into()
}

/// Adds the values in the names of a file's folders to one of its records.
fn with_folders(item: Item, folders: &[(String, Option<String>)]) -> Fallible<Item> {
    let text = match &item {
        Item::Json(json) if !folders.is_empty() && json.get().starts_with('{') => json.get().to_owned(),
        // As in a job, a folder's value counts in place of the file's own.
        Item::Row(row) if !folders.is_empty() => {
            let cells = row.schema().columns().iter().zip(row.values());
            let own = cells.filter(|(column, _)| folders.iter().all(|(name, _)| name != column.name()));
            let (columns, values): (Vec<_>, Vec<_>) =
                own.map(|(column, value)| (column.clone(), value.clone())).unzip();
            Row::of_values(Schema::new(columns)?, values).to_string()
        }
        _ => return Ok(item),
    };
    let mut text = text[..text.len() - 1].to_owned();
    for (column, value) in folders {
        text += &format!(
            "{}{}:{}",
            if text.len() > 1 { "," } else { "" },
            serde_json::to_string(column)?,
            serde_json::to_string(value)?
        );
    }
    Ok(Item::Json(RawValue::from_string(text + "}")?))
}

impl Browsed for Files<'_> {
    fn read(&self, options: &Cat, visit: Visit<'_>) -> Fallible {
        if options.follow || options.metadata {
            return Err(BrowseError::Usage { wanted: "--follow and --metadata are for topics" }.boxed());
        }
        for name in &self.names {
            let folders = values_in_folders(name);
            let mut visit = |item: Result<Item, BadRow>| match item {
                Ok(item) => visit(Ok(with_folders(item, &folders)?)),
                bad => visit(bad),
            };
            if self.format_of(name)?.map(|format| self.read_file(name, format, &mut visit)).transpose()?
                == Some(ControlFlow::Break(()))
            {
                break;
            }
        }
        Ok(())
    }

    fn define(&self, options: &Init) -> Fallible<Definition> {
        let location = &self.place.location;
        let plain =
            location.split('/').rfind(|part| !part.is_empty() && !part.contains(['*', '?', '[', '=']));
        let mut definition =
            Definition::new(plain.unwrap_or_default().split('.').next().unwrap_or_default(), "filesystem");
        match location.contains("://") {
            true => definition.option("path", location),
            false => definition.path_option("path", Path::new(location), options.output.as_deref()),
        }
        let mut formats = Vec::new();
        for name in self.names.iter().rev().step_by(self.names.len().div_ceil(SAMPLED_FILES).max(1)) {
            formats.extend(self.format_of(name)?.map(|format| (name, format)));
        }
        let &(_, format) = formats.first().ok_or(BrowseError::Empty)?;
        if formats.iter().any(|(_, other)| *other != format) {
            return Err(BrowseError::Usage {
                wanted: "the files have several formats; choose those of one with a glob, in quotes",
            }
            .boxed());
        }
        let names: Vec<_> = formats.into_iter().map(|(name, _)| name).collect();
        match format {
            Format::Json | Format::Csv => {
                definition.option("format", if format == Format::Json { "flow-json" } else { "flow-csv" });
                definition.add_columns(self.sample(&names, format)?.ok_or(BrowseError::Empty)?);
                definition.note = Some(SAMPLED);
            }
            Format::Text => {
                definition.option("format", "raw");
                definition.add_columns(Schema::parse([("line", "string")])?);
            }
            Format::Avro | Format::Parquet => {
                let container = Self::container(format)?;
                definition.option("format", container.extension());
                if names.len() < self.names.len() {
                    definition.note =
                        Some("The columns are those of a sample of the files. Add any that it lacked.");
                }
                for name in names {
                    definition
                        .add_columns(container.schema_of(self.store.file(name)?).map_err(in_file(name))?);
                }
            }
            Format::Protobuf => self.place.define_protobuf(&mut definition, options)?,
        }
        self.place.encoding.iter().for_each(|label| definition.option("source.encoding", label));
        if let Some(folders) = self.folder_columns() {
            definition.partitioned_by =
                folders.columns().iter().map(|column| column.name().to_owned()).collect();
            definition.add_columns(folders);
        }
        Ok(definition)
    }
}
