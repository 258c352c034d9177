//! Writes in two steps. A worker *stages* each row, which finds any value that Parquet cannot hold. Once there are enough, the staged
//! rows are split into columns, a row group at a time.
//!
//! A staged value starts with a byte that says whether it is there. Then come an integer as a zigzag varint, a floating-point number
//! in little-endian order, bytes after their length, a struct's fields, or the items of a list or a map after their number.

mod shape;

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use flow_core::{Fallible, Row, Schema, Type, Value};
use flow_format::engine::{Logical, Unfit};
use flow_format::{Chunks, Staging};
use integer_encoding::VarInt;
use parquet::basic::{Compression, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use shape::{Form, Shape};

use crate::error::ParquetError;

/// What the layout starts with. The columns follow, as the name of a struct's type.
const VERSION: &str = "1 ";
/// About the memory that a row group takes before it is written.
const ROW_GROUP_BYTES: usize = 48 << 20;

pub(crate) fn staging(schema: Schema) -> Fallible<Staging> {
    let (shapes, _) = shape::of_schema(schema)?;
    let layout = format!("{VERSION}{}", Type::Struct(schema));
    Ok(Staging::new(layout, Arc::new(move |row, out| stage_fields(&shapes, row, out))))
}

fn stage_fields(shapes: &[Shape], row: &Row, out: &mut Vec<u8>) -> Fallible {
    for (place, (shape, value)) in shapes.iter().zip(row.values()).enumerate() {
        stage(shape, value, out)
            .map_err(|error| Unfit::inside(error, row.schema().columns()[place].name()))?;
    }
    Ok(())
}

#[inline]
fn put_integer(number: i64, out: &mut Vec<u8>) {
    let mut bytes = [0; 10];
    let len = number.encode_var(&mut bytes);
    out.extend_from_slice(&bytes[..len]);
}

#[inline]
fn stage(shape: &Shape, value: &Value, out: &mut Vec<u8>) -> Fallible {
    let unfit = || {
        Unfit::new(
            value,
            &shape.kind,
            ", which Parquet cannot hold; cast it to fewer digits after the second",
        )
    };
    out.push((!value.is_null()).into());
    match (&shape.form, value) {
        (_, Value::Null) if shape.is_required => return Err(Unfit::null().into()),
        (_, Value::Null) => {}
        (Form::Leaf(physical, logical), _) => {
            stage_scalar(*physical, *logical, &shape.kind, value, out).ok_or_else(unfit)?
        }
        (Form::Struct(fields), Value::Struct(row)) if row.values().len() == fields.len() => {
            stage_fields(fields, row, out)?
        }
        (Form::Repeated(parts), Value::List(items)) if parts.len() == 1 => {
            put_integer(items.len() as i64, out);
            items.iter().try_for_each(|item| stage(&parts[0], item, out))?;
        }
        (Form::Repeated(parts), Value::Map(entries)) if parts.len() == 2 => {
            put_integer(entries.len() as i64, out);
            entries.iter().try_for_each(|(key, value)| {
                stage(&parts[0], key, out).and_then(|()| stage(&parts[1], value, out))
            })?;
        }
        _ => return Err(unfit().into()),
    }
    Ok(())
}

#[inline]
fn stage_scalar(
    physical: Physical,
    logical: Logical,
    kind: &Type,
    value: &Value,
    out: &mut Vec<u8>,
) -> Option<()> {
    let mut put_bytes = |bytes: &[u8]| {
        put_integer(bytes.len() as i64, out);
        out.extend_from_slice(bytes);
    };
    let units = || match (value, kind) {
        (Value::Decimal(number), Type::Decimal { scale, .. }) => Some(number.rescale(*scale)?.units()),
        _ => None,
    };
    match (physical, value) {
        (Physical::BYTE_ARRAY, Value::String(text)) => put_bytes(text.as_bytes()),
        (Physical::BYTE_ARRAY, Value::Json(json)) => put_bytes(json.as_bytes()),
        (Physical::BYTE_ARRAY, Value::Bytes(bytes)) => put_bytes(bytes),
        (Physical::FIXED_LEN_BYTE_ARRAY, _) => put_bytes(&units()?.to_be_bytes()),
        (Physical::BOOLEAN, Value::Boolean(flag)) => out.push((*flag).into()),
        (Physical::FLOAT, Value::Float(number)) => out.extend(number.to_le_bytes()),
        (Physical::DOUBLE, Value::Double(number)) => out.extend(number.to_le_bytes()),
        (Physical::INT32 | Physical::INT64, _) => {
            let number = match value {
                Value::Int64(number) => *number,
                Value::UInt64(number) => number.cast_signed(),
                Value::Months(months) => (*months).into(),
                Value::Interval(span) => span.as_millis(),
                Value::Decimal(_) => units()?.try_into().ok()?,
                _ => logical.count_of(value)?,
            };
            put_integer(
                (physical == Physical::INT64 || i32::try_from(number).is_ok()).then_some(number)?,
                out,
            );
        }
        _ => return None,
    }
    Some(())
}

/// One of the file's columns. Only the list for its physical type is used.
#[derive(Default)]
struct Leaf {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    flags: Vec<bool>,
    ints: Vec<i32>,
    longs: Vec<i64>,
    floats: Vec<f32>,
    doubles: Vec<f64>,
    strings: Vec<ByteArray>,
    fixed: Vec<FixedLenByteArray>,
}

/// Where a value stands, in Parquet's terms.
#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    /// How many lists and maps it is inside of.
    depth: i16,
}

struct Splitter<'a> {
    chunk: &'a Bytes,
    rest: &'a [u8],
    leaves: &'a mut [Leaf],
    /// About what has been added to the leaves.
    bytes: usize,
}

impl Splitter<'_> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest.split_off(..N)?.try_into().ok()
    }

    fn integer(&mut self) -> Option<i64> {
        let (number, len) = i64::decode_var(self.rest)?;
        self.rest = &self.rest[len..];
        Some(number)
    }

    fn string(&mut self) -> Option<ByteArray> {
        let len = usize::try_from(self.integer()?).ok()?;
        self.bytes += size_of::<ByteArray>();
        Some(self.chunk.slice_ref(self.rest.split_off(..len)?).into())
    }

    fn mark(&mut self, shape: &Shape, levels: Levels) {
        for leaf in &mut self.leaves[shape.leaves.clone()] {
            leaf.definitions.push(levels.definition);
            leaf.repetitions.push(levels.repetition);
            self.bytes += 12;
        }
    }

    fn split(&mut self, shape: &Shape, mut levels: Levels) -> Option<()> {
        if self.array()? == [0] {
            self.mark(shape, levels);
            return Some(());
        }
        levels.definition += i16::from(!shape.is_required);
        match &shape.form {
            Form::Struct(fields) => fields.iter().try_for_each(|field| self.split(field, levels))?,
            Form::Repeated(parts) => {
                let count = self.integer()?;
                if count == 0 {
                    self.mark(shape, levels);
                }
                levels.definition += 1;
                levels.depth += 1;
                for _ in 0..count {
                    parts.iter().try_for_each(|part| self.split(part, levels))?;
                    levels.repetition = levels.depth;
                }
            }
            Form::Leaf(physical, _) => {
                self.mark(shape, levels);
                let leaf = shape.leaves.start;
                match physical {
                    Physical::BOOLEAN => self.array().map(|[flag]| self.leaves[leaf].flags.push(flag != 0)),
                    Physical::INT32 => {
                        self.integer().map(|number| self.leaves[leaf].ints.push(number as i32))
                    }
                    Physical::INT64 => self.integer().map(|number| self.leaves[leaf].longs.push(number)),
                    Physical::FLOAT => {
                        self.array().map(|bytes| self.leaves[leaf].floats.push(f32::from_le_bytes(bytes)))
                    }
                    Physical::DOUBLE => {
                        self.array().map(|bytes| self.leaves[leaf].doubles.push(f64::from_le_bytes(bytes)))
                    }
                    Physical::BYTE_ARRAY => self.string().map(|bytes| self.leaves[leaf].strings.push(bytes)),
                    _ => self.string().map(|bytes| self.leaves[leaf].fixed.push(bytes.into())),
                }?;
            }
        }
        Some(())
    }
}

pub(crate) fn assemble(
    layout: &str,
    compression: Compression,
    chunks: &mut Chunks<'_>,
    out: &mut (dyn Write + Send),
) -> Fallible {
    let Some(Ok(Type::Struct(schema))) = layout.strip_prefix(VERSION).map(str::parse) else {
        return Err(ParquetError::Staged.fatal());
    };
    let (shapes, root) = shape::of_schema(schema)?;
    let properties = WriterProperties::builder().set_compression(compression).build();
    let mut file = SerializedFileWriter::new(out, Arc::new(root), Arc::new(properties))?;
    let mut chunks = chunks.peekable();
    while chunks.peek().is_some() {
        let mut leaves: Vec<_> = (0..file.schema_descr().num_columns()).map(|_| Leaf::default()).collect();
        let mut bytes = 0;
        while bytes < ROW_GROUP_BYTES
            && let Some(chunk) = chunks.next().transpose()?
        {
            let staged = Bytes::from(chunk.bytes);
            let mut splitter =
                Splitter { chunk: &staged, rest: &staged, leaves: &mut leaves, bytes: staged.len() };
            (0..chunk.rows)
                .try_for_each(|_| {
                    shapes.iter().try_for_each(|shape| splitter.split(shape, Levels::default()))
                })
                .filter(|()| splitter.rest.is_empty())
                .ok_or_else(|| ParquetError::Staged.fatal())?;
            bytes += splitter.bytes;
        }
        let mut group = file.next_row_group()?;
        for leaf in leaves {
            let mut column = group.next_column()?.ok_or("the file has fewer columns than its schema")?;
            let definitions = Some(&leaf.definitions[..]);
            let repetitions = Some(&leaf.repetitions[..]);
            match column.untyped() {
                ColumnWriter::BoolColumnWriter(own) => own.write_batch(&leaf.flags, definitions, repetitions),
                ColumnWriter::Int32ColumnWriter(own) => own.write_batch(&leaf.ints, definitions, repetitions),
                ColumnWriter::Int64ColumnWriter(own) => {
                    own.write_batch(&leaf.longs, definitions, repetitions)
                }
                ColumnWriter::FloatColumnWriter(own) => {
                    own.write_batch(&leaf.floats, definitions, repetitions)
                }
                ColumnWriter::DoubleColumnWriter(own) => {
                    own.write_batch(&leaf.doubles, definitions, repetitions)
                }
                ColumnWriter::ByteArrayColumnWriter(own) => {
                    own.write_batch(&leaf.strings, definitions, repetitions)
                }
                ColumnWriter::FixedLenByteArrayColumnWriter(own) => {
                    own.write_batch(&leaf.fixed, definitions, repetitions)
                }
                ColumnWriter::Int96ColumnWriter(_) => unreachable!("no shape is stored as INT96"),
            }?;
            column.close()?;
        }
        group.close()?;
    }
    file.close()?;
    Ok(())
}
