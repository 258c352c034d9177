//! The formats that every connector has.

mod csv;
mod debezium;
mod json;
#[cfg(feature = "protobuf")]
mod protobuf;
mod value;

use std::sync::Arc;

use flow_core::Fallible;
use serde::Deserialize;

use crate::connection::{Connection, Format, Formats};

pub(crate) fn formats() -> Formats {
    let all: &[(&str, Arc<dyn Format>)] = &[
        ("json", Arc::new(json::Json)),
        ("jsonl", Arc::new(json::Json)),
        ("ndjson", Arc::new(json::Json)),
        #[cfg(feature = "json-schema")]
        ("json_schema", Arc::new(json::Checked)),
        ("csv", Arc::new(csv::Csv { extension: "csv", separator: ',' })),
        ("tsv", Arc::new(csv::Csv { extension: "tsv", separator: '\t' })),
        #[cfg(feature = "protobuf")]
        ("protobuf", Arc::new(protobuf::Protobuf)),
        ("debezium_json", Arc::new(debezium::DebeziumJson)),
        ("text", Arc::new(value::OneValue::Text)),
        ("bytes", Arc::new(value::OneValue::Bytes)),
        ("big_endian", Arc::new(value::OneValue::BigEndian)),
    ];
    all.iter().map(|(name, format)| ((*name).to_owned(), format.clone())).collect()
}

fn refuse_options(connection: &Connection<'_>) -> Fallible {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct NoOptions {}

    connection.options::<NoOptions>().map(drop)
}
