//! Puts rows together from the columns that they need.

mod cursor;
mod fields;
mod window;

use std::ops::Range;
use std::sync::Arc;

use cursor::Cursor;
use fields::{Field, Form, Leaf};
use flow_core::engine::catch_panic;
use flow_core::{BoxError, Error, Fallible, Row, Schema, Type, Value};
use flow_format::engine::{Sightings, Unfit, convert};
use flow_format::{FileBytes, Limits, RowsOfFile};
use parquet::column::reader::get_column_reader;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::serialized_reader::SerializedPageReader;
use window::Window;

use crate::error::ParquetError;

/// The first read takes so much of the file's end. That has most footers, and all of a small file.
const TAIL: usize = 128 << 10;
/// What is read ahead, for all columns of a file together.
const READ_AHEAD: usize = 8 << 20;
/// About the bytes of the rows that are decoded at once.
const BATCH_BYTES: i64 = 1 << 20;

/// The `parquet` crate panics at some damaged files.
fn guarded<T>(read: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
    match catch_panic(|| Ok(read())).unwrap_or_else(|panic| Err(panic.into_cause())) {
        Err(source) if !source.is::<Error>() => Err(ParquetError::Damaged { source }.fatal()),
        outcome => outcome,
    }
}

fn footer(file: Arc<dyn FileBytes>) -> Fallible<(Window, ParquetMetaData, Vec<Field>)> {
    let size = file.size();
    let tail = Window::at_end(file, TAIL)?;
    if size < 12 || !tail.at_least(size - 4, 4)?.starts_with(b"PAR") {
        return Err(ParquetError::NotParquet.fatal());
    }
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&tail.until(size, 0))?;
    let fields = fields::of_root(metadata.file_metadata().schema())?;
    Ok((tail, metadata, fields))
}

pub(crate) fn schema_of(file: Arc<dyn FileBytes>) -> Fallible<Schema> {
    guarded(|| fields::columns_of(&footer(file)?.2))
}

/// How a field becomes a value of a column's type.
struct Plan {
    defined_at: i16,
    /// Those of its leaves. There is at least one, whose levels say whether it is null.
    cursors: Range<usize>,
    step: Step,
}

enum Step {
    Leaf(Leaf, Type),
    /// A part with no place is read only for its levels.
    Struct(Schema, Vec<(Option<usize>, Plan)>),
    Repeated {
        level: i16,
        parts: Vec<Plan>,
    },
    /// It is read as it is, and then converted to this type, such as `json`.
    Converted(Box<Plan>, Type),
}

struct Planner<'a> {
    /// The file's column for each cursor.
    columns: Vec<usize>,
    sightings: &'a Sightings,
}

impl Planner<'_> {
    fn plan(&mut self, field: &Field, kind: &Type, path: &str) -> Fallible<Plan> {
        let first = self.columns.len();
        let step = match (&field.form, kind) {
            (Form::Leaf(Leaf { unsupported: Some(what), .. }), _) if *kind != Type::Bytes => {
                return Err(ParquetError::Unsupported { field: field.name.clone(), what }.fatal());
            }
            (Form::Leaf(leaf), _) => {
                self.columns.push(leaf.column);
                Step::Leaf(*leaf, kind.clone())
            }
            (Form::Struct(fields), Type::Struct(schema)) => {
                let mut parts = self.parts(fields, *schema, path)?;
                if parts.is_empty() {
                    parts.push((None, self.plan(&fields[0], &fields[0].kind()?, path)?));
                }
                Step::Struct(*schema, parts)
            }
            (Form::Repeated { level, parts }, Type::List(item)) if parts.len() == 1 => {
                Step::Repeated { level: *level, parts: vec![self.plan(&parts[0], item, path)?] }
            }
            (Form::Repeated { level, parts }, Type::Map(key, value)) if parts.len() == 2 => Step::Repeated {
                level: *level,
                parts: vec![self.plan(&parts[0], key, path)?, self.plan(&parts[1], value, path)?],
            },
            _ => Step::Converted(Box::new(self.plan(field, &field.kind()?, path)?), kind.clone()),
        };
        Ok(Plan { defined_at: field.defined_at, cursors: first..self.columns.len(), step })
    }

    fn parts(
        &mut self,
        fields: &[Field],
        schema: Schema,
        path: &str,
    ) -> Fallible<Vec<(Option<usize>, Plan)>> {
        let mut parts = Vec::new();
        for (place, column) in schema.columns().iter().enumerate() {
            let name = column.name();
            let in_other_case = |field: &&Field| {
                field.name.eq_ignore_ascii_case(name) && schema.index_of(&field.name).is_none()
            };
            let found =
                fields.iter().find(|field| field.name == name).or_else(|| fields.iter().find(in_other_case));
            self.sightings.note(&format!("{path}{name}"), found.is_some());
            if let Some(field) = found {
                parts.push((Some(place), self.plan(field, column.kind(), &format!("{path}{name}."))?));
            }
        }
        Ok(parts)
    }
}

struct Assembler {
    cursors: Vec<Cursor>,
    /// The first fault of the current row. The rest of that row is read all the same, to keep the cursors in step.
    fault: Option<BoxError>,
}

impl Assembler {
    #[inline]
    fn read(&mut self, plan: &Plan) -> Value {
        let first = plan.cursors.start;
        let definition = self.cursors[first].definition();
        let outcome = match &plan.step {
            _ if definition < plan.defined_at => {
                self.cursors[plan.cursors.clone()].iter_mut().for_each(Cursor::pass);
                return Value::Null;
            }
            Step::Leaf(leaf, kind) => self.cursors[first].take(leaf, kind),
            Step::Struct(schema, parts) => return self.row(*schema, parts).into(),
            Step::Converted(inner, kind) => convert(self.read(inner), kind),
            Step::Repeated { level, parts } => {
                let mut items = Vec::new();
                if definition == plan.defined_at {
                    self.cursors[plan.cursors.clone()].iter_mut().for_each(Cursor::pass);
                }
                while definition > plan.defined_at
                    && (items.is_empty() || self.cursors[first].repetition() >= *level)
                {
                    items.extend(parts.iter().map(|part| self.read(part)));
                }
                if parts.len() == 1 {
                    return Value::List(items.into());
                }
                let mut halves = items.into_iter();
                return Value::map(std::iter::from_fn(|| halves.next().zip(halves.next())));
            }
        };
        outcome.unwrap_or_else(|unfit| {
            self.fault.get_or_insert_with(|| unfit.into());
            Value::Null
        })
    }

    #[inline]
    fn row(&mut self, schema: Schema, parts: &[(Option<usize>, Plan)]) -> Row {
        let mut row = Row::nulls(schema);
        for (place, plan) in parts {
            let was_good = self.fault.is_none();
            let value = self.read(plan);
            if was_good && let Some(fault) = self.fault.take() {
                self.fault = place.map(|place| Unfit::inside(fault, schema.columns()[place].name()));
            }

            if let Some(place) = place {
                row.values_mut()[*place] = value;
            }
        }
        if let Err(missing) = row.check_required() {
            self.fault.get_or_insert_with(|| missing.into());
        }
        row
    }
}

struct Reader {
    tail: Window,
    metadata: ParquetMetaData,
    schema: Schema,
    parts: Vec<(Option<usize>, Plan)>,
    columns: Vec<usize>,
    assembler: Assembler,
    limit: usize,
    skip: u64,
    next_group: usize,
    left_in_group: usize,
    batch_rows: usize,
}

impl Reader {
    fn open_group(&mut self) -> Fallible {
        let group = self.metadata.row_group(self.next_group);
        let rows = usize::try_from(group.num_rows())?;
        self.next_group += 1;
        let skipped = rows.min(self.skip.try_into().unwrap_or(usize::MAX));
        self.skip -= skipped as u64;
        self.left_in_group = rows - skipped;
        self.assembler.cursors.clear();
        if self.left_in_group == 0 {
            return Ok(());
        }
        let mut bytes: i64 = 1;
        for &column in &self.columns {
            let chunk = group.column(column);
            let (start, len) = chunk.byte_range();
            let window =
                self.tail.until(start.saturating_add(len), (READ_AHEAD / self.columns.len()).max(64 << 10));
            let pages = SerializedPageReader::new(Arc::new(window), chunk, rows, None)?;
            let mut cursor = Cursor::new(get_column_reader(chunk.column_descr_ptr(), Box::new(pages)));
            cursor.skip_rows(skipped)?;
            self.assembler.cursors.push(cursor);
            let plain = chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(chunk.uncompressed_size());
            bytes = bytes
                .saturating_add(plain.max(0))
                .saturating_add(chunk.num_values().max(0).saturating_mul(24));
        }
        self.batch_rows = (BATCH_BYTES.saturating_mul(group.num_rows()) / bytes).clamp(1, 1024) as usize;
        Ok(())
    }

    /// It is empty at the end of the file.
    fn next_batch(&mut self) -> Fallible<Vec<Fallible<Row>>> {
        while self.left_in_group == 0 {
            if self.next_group == self.metadata.num_row_groups() {
                return Ok(Vec::new());
            }
            self.open_group()?;
        }
        let rows = self.batch_rows.min(self.left_in_group);
        self.left_in_group -= rows;
        self.assembler.cursors.iter_mut().try_for_each(|cursor| cursor.load(rows))?;
        let assemble = |_| {
            let row = self.assembler.row(self.schema, &self.parts);
            match self.assembler.fault.take() {
                Some(fault) => Err(fault),
                None if row.size_in_memory() > self.limit => {
                    Err(ParquetError::TooLarge { limit: self.limit }.into())
                }
                None => Ok(row),
            }
        };
        Ok((0..rows).map(assemble).collect())
    }
}

pub(crate) fn rows(
    file: Arc<dyn FileBytes>,
    schema: Schema,
    limits: Limits,
    skip: u64,
    sightings: &Sightings,
) -> Fallible<RowsOfFile> {
    let (tail, metadata, fields) = guarded(|| footer(file))?;
    let mut planner = Planner { columns: Vec::new(), sightings };
    let parts = planner.parts(&fields, schema, "")?;
    // One column may be newer than the file. If several are, and no other is read, this is a file of another table.
    if parts.is_empty() && schema.len() > 2 {
        let names: Vec<_> = fields.iter().take(20).map(|field| format!("`{}`", field.name)).collect();
        return Err(ParquetError::NothingInCommon { fields: names.join(", ") }.fatal());
    }
    let mut reader = Reader {
        tail,
        metadata,
        schema,
        parts,
        columns: planner.columns,
        assembler: Assembler { cursors: Vec::new(), fault: None },
        limit: limits.max_row_size(),
        skip,
        next_group: 0,
        left_in_group: 0,
        batch_rows: 1,
    };
    let batches = std::iter::repeat_with(move || {
        guarded(|| reader.next_batch()).unwrap_or_else(|error| vec![Err(error)])
    });
    Ok(Box::new(batches.take_while(|batch| !batch.is_empty()).flatten()))
}
