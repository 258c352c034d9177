//! Parquet files as rows, for the file connector's `StoreSource` and `StoreSink`.
//!
//! It uses the column readers and writers of the `parquet` crate, and not Arrow. Only the columns that are asked for are fetched, a
//! few pages at a time.
//!
//! ```
//! use flow_core::{Row, Schema};
//! use flow_format::{Chunk, ContainerFormat, Limits};
//! use flow_format_parquet::Parquet;
//!
//! let schema = Schema::parse([("id", "int64"), ("tags", "list<string>")])?;
//! let row = Row::builder(schema).set("id", 7).set("tags", vec!["a", "b"]).build()?;
//!
//! let staging = Parquet::new().staging(schema)?;
//! let mut chunk = Chunk::new(1, Vec::new());
//! (staging.stage)(&row, &mut chunk.bytes)?;
//! let mut file = Vec::new();
//! Parquet::new().assemble(&staging.layout, &mut [Ok(chunk)].into_iter(), &mut file)?;
//!
//! let mut rows = Parquet::new().read(std::sync::Arc::new(file), schema, Limits::default(), 0)?;
//! assert_eq!(rows.next().transpose()?, Some(row));
//! # Ok::<(), flow_core::BoxError>(())
//! ```

mod error;
mod read;
mod write;

use std::io::Write;
use std::sync::Arc;

use flow_connector::{AnyDecoder, AnyEncoder, Connection, Connectors, Format};
use flow_core::{Fallible, Schema};
use flow_format::engine::Sightings;
use flow_format::{Chunks, ContainerFormat, FileBytes, Limits, RowsOfFile, Staging};
use parquet::basic::Compression;
use serde::Deserialize;

/// How the pages of a file are compressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ParquetCodec {
    /// Not at all.
    #[serde(alias = "uncompressed")]
    None,
    /// By Snappy, which every reader knows.
    #[default]
    Snappy,
    /// By gzip.
    Gzip,
    /// By LZ4.
    #[serde(alias = "lz4_raw")]
    Lz4,
    /// By Zstandard.
    Zstd,
}

/// The format. A column takes the field of its name, or else of its name in another case. One with no field is null.
#[derive(Clone, Default)]
#[must_use]
pub struct Parquet {
    codec: ParquetCodec,
    sightings: Sightings,
}

flow_core::debug_by_name!(for Parquet);

impl Parquet {
    /// Writes with Snappy.
    pub fn new() -> Self {
        Self::default()
    }

    /// How to compress what is written.
    pub fn codec(self, codec: ParquetCodec) -> Self {
        Self { codec, ..self }
    }
}

impl ContainerFormat for Parquet {
    fn extension(&self) -> &str {
        "parquet"
    }

    fn schema_of(&self, file: Arc<dyn FileBytes>) -> Fallible<Schema> {
        read::schema_of(file)
    }

    fn read(
        &self,
        file: Arc<dyn FileBytes>,
        schema: Schema,
        limits: Limits,
        skip: u64,
    ) -> Fallible<RowsOfFile> {
        read::rows(file, schema, limits, skip, &self.sightings)
    }

    fn staging(&self, schema: Schema) -> Fallible<Staging> {
        write::staging(schema)
    }

    fn assemble(&self, layout: &str, chunks: &mut Chunks<'_>, out: &mut (dyn Write + Send)) -> Fallible {
        let compression = match self.codec {
            ParquetCodec::None => Compression::UNCOMPRESSED,
            ParquetCodec::Snappy => Compression::SNAPPY,
            ParquetCodec::Gzip => Compression::GZIP(Default::default()),
            ParquetCodec::Lz4 => Compression::LZ4_RAW,
            ParquetCodec::Zstd => Compression::ZSTD(Default::default()),
        };
        write::assemble(layout, compression, chunks, out)
    }

    fn warnings(&self) -> Vec<String> {
        self.sightings.warnings()
    }
}

/// The format `parquet`, for files.
pub fn connectors() -> Connectors {
    Connectors::new().format("parquet", ByOptions)
}

struct ByOptions;

impl Format for ByOptions {
    fn decoder(&self, _: &Connection<'_>) -> Fallible<AnyDecoder> {
        Err(error::ParquetError::OnlyFiles.into())
    }

    fn encoder(&self, _: &Connection<'_>) -> Fallible<AnyEncoder> {
        Err(error::ParquetError::OnlyFiles.into())
    }

    fn container(&self, connection: &Connection<'_>) -> Fallible<Option<Arc<dyn ContainerFormat>>> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Options {
            #[serde(default)]
            compression: ParquetCodec,
        }
        Ok(Some(Arc::new(Parquet::new().codec(connection.options::<Options>()?.compression))))
    }
}
