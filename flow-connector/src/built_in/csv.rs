//! `csv` and `tsv`.

use std::sync::Arc;

use flow_core::{Fallible, Row};
use flow_format::{CsvEncoder, CsvMessages, CsvRows, TextFormat};
use flow_options::engine::Fault;
use serde::Deserialize;

use crate::abilities::Abilities;
use crate::any::{AnyDecoder, AnyEncoder};
use crate::connection::{Connection, Format};

pub(super) struct Csv {
    pub(super) extension: &'static str,
    /// For what is written, and for messages. A file's header shows its own.
    pub(super) separator: char,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReadOptions {
    separator: Option<String>,
    decimal: Option<String>,
    quote: Option<String>,
    nulls: Option<Vec<Option<String>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WriteOptions {
    separator: Option<String>,
    #[serde(default)]
    for_spreadsheet: bool,
}

impl Format for Csv {
    fn abilities(&self) -> Abilities {
        Abilities { is_text: true, ..Abilities::default() }
    }

    fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        let rows = configured(connection.csv()?.separator(self.separator)?, connection)?;
        Ok(AnyDecoder::new(CsvMessages::from(rows)))
    }

    fn encoder(&self, connection: &Connection<'_>) -> Fallible<AnyEncoder> {
        let options: WriteOptions = connection.options()?;
        let separator =
            options.separator.map_or(Ok(self.separator), |text| character(connection, "separator", &text))?;
        let encoder =
            CsvEncoder::new().separator(separator).map_err(|error| connection.refuse("separator", error))?;
        Ok(AnyEncoder::new(encoder.for_spreadsheet(options.for_spreadsheet)))
    }

    fn extension(&self) -> Option<&str> {
        Some(self.extension)
    }

    fn file_reader(
        &self,
        connection: &Connection<'_>,
    ) -> Fallible<Option<Arc<dyn TextFormat<Record = Row>>>> {
        Ok(Some(Arc::new(configured(connection.csv()?, connection)?)))
    }

    /// A line end inside quotes does not end a row.
    fn file_encoder(&self, connection: &Connection<'_>) -> Fallible<Option<AnyEncoder>> {
        self.encoder(connection).map(Some)
    }
}

fn configured(rows: CsvRows, connection: &Connection<'_>) -> Fallible<CsvRows> {
    let options: ReadOptions = connection.options()?;
    // YAML reads a bare NULL in the list as nothing.
    let nulls = options
        .nulls
        .iter()
        .flatten()
        .flat_map(|null| null.as_deref().map_or(vec!["NULL", "null"], |text| vec![text]));
    let mut rows = rows.nulls(nulls);
    if let Some(separator) = &options.separator {
        let separator = character(connection, "separator", separator)?;
        rows = rows.separator(separator).map_err(|error| connection.refuse("separator", error))?;
    }
    if let Some(mark) = &options.decimal {
        rows = rows
            .decimal(character(connection, "decimal", mark)?)
            .map_err(|error| connection.refuse("decimal", error))?;
    }
    if let Some(quote) = &options.quote {
        let wrong = || {
            connection.refuse(
                "quote",
                Fault::Misplaced { key: "quote".to_owned(), rule: "must be one character, or `none`" },
            )
        };
        let quote = (quote != "none").then(|| quote.parse().map_err(|_| wrong())).transpose()?;
        rows = rows.quote(quote).map_err(|error| connection.refuse("quote", error))?;
    }
    Ok(rows)
}

fn character(connection: &Connection<'_>, option: &str, text: &str) -> Fallible<char> {
    let wrong = |_| {
        connection.refuse(option, Fault::Misplaced { key: option.to_owned(), rule: "must be one character" })
    };
    if ["tab", "\\t"].contains(&text) { Ok('\t') } else { text.parse().map_err(wrong) }
}
