//! Container files: a header with the schema, and then blocks of rows, each followed by the file's own 16 bytes.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::Arc;

use flow_core::{Fallible, Row, Schema};
use flow_format::engine::Sightings;
use flow_format::{Chunks, ContainerFormat, FileBytes, Limits, RowMapping, RowsOfFile, Staging};
use serde::Deserialize;

use crate::binary::{Input, put_bytes, put_long};
use crate::decode::AvroDecoder;
use crate::encode::AvroEncoder;
use crate::error::AvroError;
use crate::schema::AvroSchema;

const MAGIC: &[u8] = b"Obj\x01";
const BLOCK_BYTES: usize = 256 << 10;
const READ_SIZE: usize = 1 << 20;
const LARGEST_HEADER: usize = 16 << 20;
/// A block may be this large, or else four times the largest row.
const LARGEST_BLOCK: usize = 256 << 20;

/// How the blocks of a container file are compressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AvroCodec {
    /// Not at all.
    #[serde(alias = "null")]
    None,
    /// By Deflate, which every reader knows.
    Deflate,
    /// By Snappy.
    #[default]
    Snappy,
    /// By Zstandard.
    #[serde(alias = "zstandard")]
    Zstd,
}

const CODECS: [(&str, AvroCodec); 4] = [
    ("null", AvroCodec::None),
    ("deflate", AvroCodec::Deflate),
    ("snappy", AvroCodec::Snappy),
    ("zstandard", AvroCodec::Zstd),
];

fn crc(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_be_bytes()
}

impl AvroCodec {
    fn pack(self, block: &[u8]) -> Fallible<Vec<u8>> {
        let mut packed = Vec::new();
        match self {
            Self::None => packed.extend_from_slice(block),
            Self::Deflate => {
                _ = flate2::read::DeflateEncoder::new(block, Default::default()).read_to_end(&mut packed)?
            }
            Self::Snappy => {
                packed = [snap::raw::Encoder::new().compress_vec(block)?, crc(block).into()].concat()
            }
            Self::Zstd => packed = zstd::bulk::compress(block, 3)?,
        }
        Ok(packed)
    }

    fn unpack(self, packed: &[u8], limit: usize) -> Fallible<Vec<u8>> {
        let mut block = Vec::new();
        let most = limit as u64 + 1;
        match self {
            Self::None => block.extend_from_slice(packed),
            Self::Deflate => {
                _ = flate2::read::DeflateDecoder::new(packed).take(most).read_to_end(&mut block)?
            }
            Self::Zstd => _ = zstd::Decoder::new(packed)?.take(most).read_to_end(&mut block)?,
            Self::Snappy => {
                let (packed, checksum) = packed.split_last_chunk().ok_or("a block has no checksum")?;
                if snap::raw::decompress_len(packed)? > limit {
                    return Err(AvroError::TooLarge { limit }.into());
                }
                block = snap::raw::Decoder::new().decompress_vec(packed)?;
                if crc(&block) != *checksum {
                    return Err("a block fails its checksum".into());
                }
            }
        }
        if block.len() > limit { Err(AvroError::TooLarge { limit }.into()) } else { Ok(block) }
    }
}

/// Avro's container files, for the file connector's `StoreSource` and `StoreSink`.
#[derive(Clone, Default)]
#[must_use]
pub struct AvroFiles {
    codec: AvroCodec,
    schema: Option<AvroSchema>,
    has_flink_times: bool,
    sightings: Sightings,
}

flow_core::debug_by_name!(for AvroFiles);

impl AvroFiles {
    /// Writes with Snappy, and with a schema that is made from the columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// How to compress what is written.
    pub fn codec(self, codec: AvroCodec) -> Self {
        Self { codec, ..self }
    }

    pub(crate) fn flink_times(self, has_flink_times: bool) -> Self {
        Self { has_flink_times, ..self }
    }

    /// Writes with this schema, and reads with its aliases and defaults.
    pub fn schema(self, schema: AvroSchema) -> Self {
        Self { schema: Some(schema), ..self }
    }
}

impl ContainerFormat for AvroFiles {
    fn extension(&self) -> &str {
        "avro"
    }

    fn schema_of(&self, file: Arc<dyn FileBytes>) -> Fallible<Schema> {
        Ok(Blocks::open(file)?.1.columns()?)
    }

    fn read(
        &self,
        file: Arc<dyn FileBytes>,
        schema: Schema,
        limits: Limits,
        skip: u64,
    ) -> Fallible<RowsOfFile> {
        let (blocks, writer) = Blocks::open(file)?;
        let decoder = AvroDecoder::resolving(
            &writer,
            self.schema.as_ref(),
            RowMapping::rows(schema),
            self.sightings.clone(),
        )?;
        let limit = LARGEST_BLOCK.max(limits.max_row_size().saturating_mul(4));
        let mut rows = Rows {
            blocks,
            decoder: decoder.limits(limits),
            limit,
            skip,
            block: Vec::new(),
            taken: 0,
            left: 0,
        };
        Ok(Box::new(std::iter::from_fn(move || {
            rows.next().unwrap_or_else(|source| {
                Some(Err(AvroError::Damaged { offset: rows.blocks.offset, source }.fatal()))
            })
        })))
    }

    fn staging(&self, columns: Schema) -> Fallible<Staging> {
        let schema = self
            .schema
            .clone()
            .map_or_else(|| crate::derive::schema_of(columns, self.has_flink_times), Ok)?;
        let encoder = AvroEncoder::new(&schema, RowMapping::rows(columns))?;
        Ok(Staging::new(schema.text().to_owned(), Arc::new(move |row, out| encoder.write_row(row, out))))
    }

    fn assemble(&self, layout: &str, chunks: &mut Chunks<'_>, out: &mut (dyn Write + Send)) -> Fallible {
        let sync = xxhash_rust::xxh3::xxh3_128(layout.as_bytes()).to_le_bytes();
        let codec = CODECS.iter().find(|(_, codec)| *codec == self.codec).map_or("null", |(name, _)| name);
        let mut header = MAGIC.to_vec();
        put_long(2, &mut header);
        ["avro.schema", layout, "avro.codec", codec]
            .iter()
            .for_each(|text| put_bytes(text.as_bytes(), &mut header));
        out.write_all(&[&header[..], &[0], &sync].concat())?;

        let mut chunks = chunks.peekable();
        let mut block = Vec::new();
        let mut rows = 0;
        while let Some(chunk) = chunks.next().transpose()? {
            block.extend(chunk.bytes);
            rows += chunk.rows;
            if block.len() >= BLOCK_BYTES || chunks.peek().is_none() {
                let mut framed = Vec::new();
                put_long(std::mem::take(&mut rows) as i64, &mut framed);
                put_bytes(&self.codec.pack(&std::mem::take(&mut block))?, &mut framed);
                framed.extend(sync);
                out.write_all(&framed)?;
            }
        }
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        self.sightings.warnings()
    }
}

struct Blocks {
    file: Arc<dyn FileBytes>,
    /// That of what has not been taken yet.
    offset: u64,
    /// The bytes from `buffer_offset` on.
    buffer: Vec<u8>,
    buffer_offset: u64,
    codec: AvroCodec,
    sync: [u8; 16],
}

impl Blocks {
    fn open(file: Arc<dyn FileBytes>) -> Fallible<(Self, AvroSchema)> {
        let mut blocks = Self {
            file,
            offset: 0,
            buffer: Vec::new(),
            buffer_offset: 0,
            codec: AvroCodec::None,
            sync: [0; 16],
        };
        if !blocks.peek(MAGIC.len())?.starts_with(MAGIC) {
            return Err(AvroError::NotAContainer.fatal());
        }
        let header = blocks.header(READ_SIZE).or_else(|_| blocks.header(LARGEST_HEADER));
        let mut metadata = header.map_err(|source| AvroError::Damaged { offset: 0, source }.fatal())?;
        let codec = metadata.remove("avro.codec").unwrap_or_else(|| "null".to_owned());
        let known = CODECS.iter().find(|(name, _)| *name == codec);
        blocks.codec =
            known.ok_or_else(|| AvroError::Codec { codec: codec.chars().take(40).collect() }.fatal())?.1;
        Ok((blocks, AvroSchema::parse(&metadata.remove("avro.schema").unwrap_or_default())?))
    }

    fn header(&mut self, len: usize) -> Fallible<BTreeMap<String, String>> {
        let bytes = self.peek(len)?;
        let mut input = Input::new(&bytes[MAGIC.len()..], len);
        let mut metadata = BTreeMap::new();
        input.items(|input| {
            let mut text = || input.bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            metadata.insert(text()?, text()?);
            Ok::<_, AvroError>(())
        })?;
        let sync = input.array()?;
        self.offset = (bytes.len() - input.rest.len()) as u64;
        self.sync = sync;
        Ok(metadata)
    }

    /// At least `len` bytes, or as many as are left.
    fn peek(&mut self, len: usize) -> Fallible<&[u8]> {
        let left = usize::try_from(self.file.size().saturating_sub(self.offset)).unwrap_or(usize::MAX);
        if self.offset + len.min(left) as u64 > self.buffer_offset + self.buffer.len() as u64 {
            self.buffer = self.file.read_at(self.offset, len.max(READ_SIZE).min(left))?;
            self.buffer_offset = self.offset;
        }
        Ok(&self.buffer[(self.offset - self.buffer_offset) as usize..])
    }

    /// The number of rows in the next block, and its size.
    fn start(&mut self) -> Fallible<Option<(u64, usize)>> {
        let bytes = self.peek(20)?;
        if bytes.is_empty() {
            return Ok(None);
        }
        let mut input = Input::new(bytes, 0);
        let rows = u64::try_from(input.long()?)?;
        let size = usize::try_from(input.long()?)?;
        self.offset += (bytes.len() - input.rest.len()) as u64;
        match self.file.size().checked_sub(self.offset + 16).is_some_and(|left| size as u64 <= left) {
            true => Ok(Some((rows, size))),
            false => Err("a block is longer than the file".into()),
        }
    }
}

struct Rows {
    blocks: Blocks,
    decoder: AvroDecoder<Row>,
    limit: usize,
    skip: u64,
    block: Vec<u8>,
    taken: usize,
    /// The rows of the block that have not been taken.
    left: u64,
}

impl Rows {
    /// The outer error is the file's, and the inner one the row's.
    fn next(&mut self) -> Fallible<Option<Fallible<Row>>> {
        loop {
            while self.left == 0 {
                if !self.next_block()? {
                    return Ok(None);
                }
            }
            self.left -= 1;
            let mut rest = &self.block[self.taken..];
            let row = (self.skip == 0).then(|| self.decoder.read_row(&mut rest));
            if !matches!(row, Some(Ok(_))) {
                let mut input = Input::new(rest, self.limit);
                input.skip(&self.decoder.writer, self.decoder.writer.root, 0)?;
                rest = input.rest;
            }
            self.taken = self.block.len() - rest.len();
            match row {
                Some(row) => return Ok(Some(row)),
                None => self.skip -= 1,
            }
        }
    }

    fn next_block(&mut self) -> Fallible<bool> {
        if self.taken < self.block.len() {
            return Err("a block has more bytes than its rows take".into());
        }
        let Some((rows, size)) = self.blocks.start()? else { return Ok(false) };
        if size > self.limit || rows > self.limit as u64 {
            return Err(AvroError::TooLarge { limit: self.limit }.into());
        }
        if rows > 0 && rows <= self.skip {
            self.skip -= rows;
        } else {
            let Blocks { codec, sync, .. } = self.blocks;
            let (packed, after) = self.blocks.peek(size + 16)?.split_at(size);
            if !after.starts_with(&sync) {
                return Err("a block does not end where its size says".into());
            }
            self.block = codec.unpack(packed, self.limit)?;
            self.taken = 0;
            self.left = rows;
        }
        self.blocks.offset += size as u64 + 16;
        Ok(true)
    }
}
