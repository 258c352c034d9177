//! `json` and `json_schema`.

use std::sync::Arc;

use flow_core::{Fallible, Row};
use flow_format::{JsonEncoder, JsonRows, TextFormat, Unframed};

use crate::abilities::Abilities;
use crate::any::{AnyDecoder, AnyEncoder};
use crate::connection::{Connection, Format};

pub(super) struct Json;

fn rows(connection: &Connection<'_>) -> Fallible<JsonRows> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Options {
        #[serde(default)]
        nested_as_text: bool,
    }

    let columns = connection.source_schema().nested_as_text(connection.options::<Options>()?.nested_as_text);
    Ok(JsonRows::new(columns).limits(connection.limits()))
}

impl Format for Json {
    fn abilities(&self) -> Abilities {
        Abilities { skips_columns: true, is_text: true, ..Abilities::default() }
    }

    fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        Ok(AnyDecoder::new(Unframed::json(rows(connection)?)))
    }

    fn encoder(&self, connection: &Connection<'_>) -> Fallible<AnyEncoder> {
        rows(connection).map(|_| AnyEncoder::new(JsonEncoder::new()))
    }

    fn extension(&self) -> Option<&str> {
        Some("jsonl")
    }

    fn file_reader(
        &self,
        connection: &Connection<'_>,
    ) -> Fallible<Option<Arc<dyn TextFormat<Record = Row>>>> {
        Ok(Some(Arc::new(rows(connection)?)))
    }

    /// JSON has no line ends to look for.
    fn file_encoder(&self, connection: &Connection<'_>) -> Fallible<Option<AnyEncoder>> {
        self.encoder(connection).map(Some)
    }
}

/// Its one option is the path of the schema.
#[cfg(feature = "json-schema")]
pub(super) struct Checked;

#[cfg(feature = "json-schema")]
impl Format for Checked {
    fn abilities(&self) -> Abilities {
        Json.abilities()
    }

    fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        #[derive(Debug, thiserror::Error)]
        #[error("cannot read {}: {source}", path.display())]
        struct Unreadable {
            path: std::path::PathBuf,
            source: std::io::Error,
        }

        let path: std::path::PathBuf = connection.options()?;
        let schema = std::fs::read_to_string(connection.base().join(&path))
            .map_err(|source| Unreadable { path, source })?;
        Ok(AnyDecoder::new(Unframed::json(flow_format::SchemaChecked::new(connection.json()?, &schema)?)))
    }
}
