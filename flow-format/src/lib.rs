//! Bytes to records and back. Nothing here knows where the bytes come from.
//!
//! A [`Decoder`] or an [`Encoder`] handles one whole message. A [`TextFormat`] also finds where each record
//! ends in a file.
//!
//! ```
//! use flow_core::Schema;
//! use flow_format::{Decoder, JsonRows};
//!
//! let mut json = JsonRows::new(Schema::parse([("id", "int64")])?);
//! assert_eq!(json.decode(br#"{"ID": "12", "other": [1]}"#)?.get::<i64>("id")?, 12);
//! # Ok::<(), flow_core::BoxError>(())
//! ```

mod container;
mod csv;
mod delimited;
mod error;
#[doc(hidden)]
mod flink;
#[doc(hidden)]
mod folders;
#[doc(hidden)]
mod infer;
mod json;
#[doc(hidden)]
mod logical;
mod mapping;
mod messages;
mod numbers;
mod schema;
#[doc(hidden)]
mod text;
mod times;

use flow_core::{Fallible, Record};

pub use container::{Chunk, Chunks, ContainerFormat, FileBytes, RowsOfFile, Stage, Staging};
pub use csv::{CsvEncoder, CsvMessages, CsvRows};
pub use delimited::Delimited;
use delimited::Lines;
pub use error::NotReady;
pub use json::{Json, JsonEncoder, JsonRows};
pub use mapping::RowMapping;
#[cfg(feature = "protobuf")]
pub use messages::ProtoRows;
#[cfg(feature = "json-schema")]
pub use messages::SchemaChecked;
pub use messages::{BigEndian, Protobuf, Unframed, Whole};
pub use schema::SourceSchema;
pub use text::{Limits, TextFormat};
pub use times::{TimeSpelling, TimeUnit};

/// What Flow's own crates need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    use flow_core::{Type, Value};

    pub use crate::delimited::Lines;
    pub use crate::error::reason_of;
    pub use crate::flink::{
        CHANGE_COLUMN, ChangeReader, CsvDialect, DEBEZIUM_METADATA, Debezium, DebeziumOptions, FlinkCsv,
        FlinkJson, FlinkJsonEncoder, FlinkStyle, PASSED_OVER,
    };
    pub use crate::folders::{InFolders, Inside, append_folders, completion, values_in_folders};
    pub use crate::infer::{Inference, csv_header};
    pub use crate::json::{canonical_json, without_spaces};
    pub use crate::logical::{Logical, Sightings, Unfit, convert, decimal_bytes};
    #[cfg(feature = "protobuf")]
    pub use crate::messages::ProtoFile;
    #[cfg(feature = "json-schema")]
    pub use crate::messages::compile_json_schema;
    pub use crate::messages::unframed_json;
    use crate::schema::cell::Cell;
    pub use crate::text::{NESTING, ROW_SIZE, Text, TextReader};
    pub use crate::times::{Counts, Doubt, check_time_format, formatted_time};

    /// Reads values of one type in their plain spellings, as a cast does.
    #[derive(Clone)]
    pub struct ValueReader(Cell);

    impl ValueReader {
        pub fn new(kind: &Type) -> Self {
            Self(Cell::strict(kind))
        }

        /// Reads text as a cell of a file would be read.
        pub fn text(&self, text: &str) -> Option<Value> {
            crate::json::convert_text(text, &self.0).ok()
        }

        /// Reads JSON as a field of a row would be read.
        pub fn json(&self, json: &str) -> Option<Value> {
            let checked: &serde_json::value::RawValue = serde_json::from_str(json).ok()?;
            crate::json::convert(checked.get(), &self.0).ok()
        }
    }

    pub fn read_text(text: &str, kind: &Type) -> Option<Value> {
        ValueReader::new(kind).text(text)
    }

    pub fn read_json(json: &str, kind: &Type) -> Option<Value> {
        ValueReader::new(kind).json(json)
    }
}

/// Reads one message at a time. Each partition works on a clone of its own.
pub trait Decoder: Clone + Send + Sync + 'static {
    /// What it yields.
    type Record: Record;

    /// Reads a whole message. An error makes it a bad row, unless it is a [`flow_core::Error`], which says that
    /// the message is not to blame, and fails the job. After [`NotReady`], a topic keeps the message and asks again.
    fn decode(&mut self, message: &[u8]) -> Fallible<Self::Record>;

    /// Appends the records of a message that may hold any number of them. Connectors that take a format by its name call
    /// this, and throw away what it has appended if it fails.
    #[inline]
    fn decode_all(&mut self, message: &[u8], records: &mut Vec<Self::Record>) -> Fallible {
        self.decode(message).map(|record| records.push(record))
    }

    /// The record that `text` starts with and its length, if it can be had without finding the line's end first. It has no
    /// line end in it.
    #[doc(hidden)]
    #[inline]
    fn decode_start(&mut self, _text: &[u8]) -> Option<(Self::Record, usize)> {
        None
    }

    /// What this and its clones found worth telling, such as a column that no message had.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// For protobuf: where its message type stands in its `.proto` file, as a registry's frame says it.
    #[doc(hidden)]
    fn message_indexes(&self) -> Vec<u64> {
        vec![0]
    }

    /// How a file with its messages one a line is divided.
    #[doc(hidden)]
    fn lines(&self) -> Lines {
        Lines::default()
    }
}

/// Writes one record at a time. Each worker works on a clone of its own.
pub trait Encoder<T>: Clone + Send + Sync + 'static {
    /// Appends `record`, with no line end.
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible;

    /// Called by a topic's sink before the job is claimed, and in a dry run, so it must change nothing. `subject` is `TOPIC-key` or
    /// `TOPIC-value`. It may block.
    fn check_start(&self, _subject: &str) -> Fallible {
        Ok(())
    }

    /// Called by a topic's sink before this or any clone of it encodes, to register a schema. It may block.
    fn open(&self, _subject: &str) -> Fallible {
        Ok(())
    }

    /// Appends what a file must start with, line end included, given its first record.
    fn start_file(&mut self, _first: &T, _out: &mut Vec<u8>) {}

    /// Sets the record that `out` has from `start` on apart from the next in a file: with a line end, unless this is overridden.
    #[inline]
    fn delimit(&mut self, _start: usize, out: &mut Vec<u8>) -> Fallible {
        out.push(b'\n');
        Ok(())
    }
}
